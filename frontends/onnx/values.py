"""Values during an import: tensors of the graph, or arrays that are known already.

A known array of dtype `object` holds sizes, some of them symbolic. That is how shape arithmetic
folds into expressions.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import Block, SSAValue

from ...dialects import model, sizes
from ...dialects.elements import Array, Element
from ...dialects.functions import FUNCTIONS
from ...dialects.graph import GraphBuilder, MeanOp
from ...dialects.graph.primitives import with_size
from ...dialects.model import TensorType, tensor_type
from ...dialects.sizes import Shape, Size
from ...errors import InputError
from .bands import as_band

Value: TypeAlias = SSAValue | Array

_MAX_INLINE_ELEMENTS = 16
_MAX_FOLDED_BROADCAST = 4096


def _truncating_divide(a: Size, b: Size) -> Size:
    if isinstance(a, int) and isinstance(b, int):
        return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else 0
    return a // b


def _surely(holds: bool, fails: bool) -> bool:
    if not (holds or fails):
        raise InputError(
            "it compares sizes whose order depends on the dimensions; fix them with --dim"
        )
    return holds


def _less_equal(a: Size, b: Size) -> bool:
    return _surely(sizes.surely_at_most(a, b), sizes.surely_at_most(b + 1, a))


_ON_SIZES: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "neg": np.negative,
    "where": np.where,
    "div": np.frompyfunc(_truncating_divide, 2, 1),
    "min": np.frompyfunc(sizes.minimum, 2, 1),
    "max": np.frompyfunc(sizes.maximum, 2, 1),
    "less_equal": np.frompyfunc(_less_equal, 2, 1),
    "less": np.frompyfunc(lambda a, b: _less_equal(a + 1, b), 2, 1),
    "equal": np.frompyfunc(lambda a, b: a == b or (_less_equal(a, b) and _less_equal(b, a)), 2, 1),
}


def known_sizes(values: Any) -> Array:
    array = np.array(values, object)
    return array.astype(np.int64) if all(isinstance(x, int) for x in array.flat) else array


def shape_of(value: Value) -> Shape:
    return tensor_type(value).shape if isinstance(value, SSAValue) else value.shape


def element_of(value: Value) -> Element:
    if isinstance(value, SSAValue):
        return tensor_type(value).element
    return Element.I64 if value.dtype == object else element_for(value.dtype)


def element_for(dtype: np.dtype[Any]) -> Element:
    # ONNX's casts to f8 saturate, and ours do not.
    if (element := Element.of(dtype)) is None or element is Element.F8:
        names = ", ".join(element.dtype.name for element in Element if element is not Element.F8)
        raise InputError(f"the type {dtype.name} is not supported, only {names}")
    return element


def _static(shape: Sequence[Size]) -> list[int] | None:
    known = [size for size in shape if isinstance(size, int)]
    return known if len(known) == len(shape) else None


class Values:
    """The graph's operations, each of which folds if its operands are known."""

    def __init__(self, block: Block):
        self.build = GraphBuilder(block.add_op)
        self.weights: dict[str, Array] = {}
        self.node_name = ""
        self.names: dict[int, str] = {}
        """The ONNX name of each known array, by its id."""
        self._tensors: dict[int, tuple[Array, SSAValue]] = {}
        self._required: set[tuple[Size, Size]] = set()

    def tensor(self, value: Value) -> SSAValue:
        if isinstance(value, SSAValue):
            return value
        if id(value) not in self._tensors:
            self._tensors[id(value)] = value, self._materialise(value)
        return self._tensors[id(value)][1]

    def _materialise(self, array: Array) -> SSAValue:
        build, type = self.build, TensorType.of(element_of(array), array.shape)
        if array.dtype == object:
            parts = [build.reshape(build.size(size, Element.I64), [1]) for size in array.flat]
            return build.reshape(build.concat(parts, 0), array.shape)
        if (
            type.element is Element.I64
            and array.size
            and not -(2**31) <= array.min() <= array.max() < 2**31
        ):
            raise InputError("it needs an integer beyond 32 bits, in which the chip computes")
        if array.size <= 1:
            return build.splat(float(array.flat[0]) if array.size else 0, type.element, array.shape)
        if array.size <= _MAX_INLINE_ELEMENTS:
            return build.add(model.ConstantOp(array, type))
        if (mask := as_band(build, array, type.element)) is not None:
            return mask
        name = self.names.get(id(array), f"{self.node_name}.constant")
        while name in self.weights or name == "__metadata__":
            name += "_"
        self.weights[name] = np.ascontiguousarray(array)
        return build.add(model.WeightOp(name, type))

    def require(self, low: Size, high: Size) -> None:
        if not sizes.surely_at_most(low, high) and (low, high) not in self._required:
            self._required.add((low, high))
            op = model.RequireOp(low, high, f"node '{self.node_name}'")
            op.location = self.build.location
            self.build.insert(op)

    def agree(self, a: Size, b: Size) -> Size:
        """One expression for two sizes that must be equal. Each run checks that they are."""
        if a == b:
            return a
        if sizes.surely_at_most(a + 1, b) or sizes.surely_at_most(b + 1, a):
            raise InputError(f"the sizes {a} and {b} do not agree")
        simple, other = sorted((a, b), key=lambda size: (not isinstance(size, int), len(str(size))))
        for bound in sizes.minimum_operands(other):
            self.require(simple, bound)
        self.require(other, simple)
        return simple

    def resize(self, value: Value, axis: int, size: Size) -> Value:
        """The same axis under an expression that `agree` has tied to its own."""
        return self.slice(value, axis, 0, size, 1)

    def align(self, values: Sequence[Value], skip: int = 0) -> list[Value]:
        """Make the sizes agree that broadcasting will pair, but for the last `skip` axes."""
        aligned = list(values)
        for back in range(skip + 1, max(len(shape_of(value)) for value in values) + 1):
            having = [
                i
                for i, v in enumerate(aligned)
                if len(shape_of(v)) >= back and shape_of(v)[-back] != 1
            ]
            common: Size = shape_of(aligned[having[0]])[-back] if having else 1
            for index in having:
                try:
                    common = self.agree(common, shape_of(aligned[index])[-back])
                except InputError:
                    shapes = " and ".join(sizes.format_shape(shape_of(value)) for value in values)
                    raise InputError(f"the shapes {shapes} do not broadcast") from None
            for index in having:
                aligned[index] = self.resize(
                    aligned[index], len(shape_of(aligned[index])) - back, common
                )
        return aligned

    def apply(self, function: str, *operands: Value) -> Value:
        known = [x for x in operands if not isinstance(x, SSAValue)]
        if len(known) < len(operands) or (
            any(x.dtype == object for x in known) and function not in _ON_SIZES
        ):
            return self.build.apply(function, *map(self.tensor, self.align(operands)))
        is_comparison, last = FUNCTIONS[function].is_comparison, known[-1]
        if any(x.dtype == object for x in known) or (function == "div" and last.dtype.kind in "iu"):
            result = known_sizes(_ON_SIZES[function](*(x.astype(object) for x in known)))
            if result.dtype == object:
                return result
            return result.astype(bool if is_comparison else element_of(last).dtype)
        with np.errstate(all="ignore"):
            return np.asarray(
                FUNCTIONS[function].reference(*known), bool if is_comparison else last.dtype
            )

    def cast(self, x: Value, dtype: np.dtype[Any]) -> Value:
        if isinstance(x, SSAValue) or (x.dtype == object and dtype.kind != "i"):
            return self.build.cast(self.tensor(x), element_for(dtype))
        with np.errstate(all="ignore"):
            return x if x.dtype == object else x.astype(dtype, copy=False)

    def reshape(self, x: Value, shape: Sequence[Size]) -> Value:
        if (
            not isinstance(x, SSAValue)
            and (known := _static(shape)) is not None
            and sizes.product(known) == x.size
        ):
            return x.reshape(known)
        return self.build.reshape(self.tensor(x), shape)

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        return self.build.transpose(x, order) if isinstance(x, SSAValue) else x.transpose(order)

    def broadcast(self, x: Value, shape: Sequence[Size]) -> Value:
        known = _static(shape)
        if (
            not isinstance(x, SSAValue)
            and known is not None
            and np.prod(known) <= _MAX_FOLDED_BROADCAST
        ):
            return np.broadcast_to(x, known)
        return self.build.broadcast(self.tensor(x), shape)

    def slice(self, x: Value, axis: int, start: Size, count: Size, step: int) -> Value:
        if (start, count, step) == (0, shape_of(x)[axis], 1):
            return x
        if (
            isinstance(start, int)
            and isinstance(count, int)
            and (step < 0 or not isinstance(x, SSAValue))
        ):
            return self.gather(x, start + step * np.arange(count), axis)
        if step < 0:
            raise InputError("a negative step needs fixed sizes; fix them with --dim")
        return self.build.slice(self.tensor(x), axis, start, count, step if count != 1 else 1)

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        known = [part for part in parts if not isinstance(part, SSAValue)]
        if len(known) == len(parts):
            return np.concatenate(known, axis)
        shape = list(shape_of(parts[0]))
        for other in range(len(shape)):
            for part in parts if other != axis else ():
                shape[other] = self.agree(shape[other], shape_of(part)[other])
            parts = [
                part if other == axis else self.resize(part, other, shape[other]) for part in parts
            ]
        return self.build.concat([self.tensor(part) for part in parts], axis)

    def gather(self, table: Value, indices: Value, axis: int) -> Value:
        whole = shape_of(table)
        if not isinstance(indices, SSAValue) and indices.dtype != object:
            low, high = int(indices.min(initial=0)), int(indices.max(initial=-1))
            if isinstance(limit := whole[axis], int) and not -limit <= low <= high + 1 <= limit:
                raise InputError(
                    f"index {low if low < -limit else high} is outside an axis of size {limit}"
                )
            self.require(max(-low, high + 1), limit)
            if not isinstance(table, SSAValue):
                picked: Any = np.take(table, indices, axis)
                return known_sizes(picked) if table.dtype == object else np.asarray(picked)
            if indices.size == 1:
                index = int(indices.flat[0])
                one = self.build.slice(table, axis, index if index >= 0 else limit + index, 1)
                return self.reshape(one, (*whole[:axis], *indices.shape, *whole[axis + 1 :]))
        return self.build.gather(self.tensor(table), self.tensor(indices), axis)

    def reduce(self, kind: str, x: Value, axes: Sequence[int]) -> Value:
        """Neighbouring axes are reduced as one. All stay in the result, with size 1."""
        pending, value = sorted(axes), self.tensor(x)
        while pending:
            first = last = pending.pop()
            while pending and pending[-1] == first - 1:
                first = pending.pop()
            shape = shape_of(value)
            flat = self.build.reshape(
                value, (*shape[:first], sizes.product(shape[first : last + 1]), *shape[last + 1 :])
            )
            if kind == "mean":
                type = TensorType.of(element_of(flat), with_size(shape_of(flat), first, 1))
                value = self.build.add(MeanOp([flat], type, axis=first))
            else:
                value = self.build.reduce(kind, flat, first)
            value = self.build.reshape(
                value, (*shape[:first], *(1,) * (last + 1 - first), *shape[last + 1 :])
            )
        return value
