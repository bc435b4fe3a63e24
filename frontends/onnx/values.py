"""Values during an import: tensors of the graph, or arrays that are known already.

A known array of dtype `object` holds sizes, some of them symbolic. That is how shape arithmetic
folds into expressions.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import Block, SSAValue

from ...dialects import model, sizes
from ...dialects.elements import Array, Element
from ...dialects.functions import FUNCTIONS
from ...dialects.graph import GraphBuilder, GraphOp, MeanOp
from ...dialects.graph.primitives import Setting, broadcast_shape, with_size
from ...dialects.model import TensorType, tensor_type
from ...dialects.sizes import Shape, Size
from ...errors import InputError
from .bands import as_band

Value: TypeAlias = SSAValue | Array

_MAX_INLINE_ELEMENTS = 16
_MAX_FOLDED_BROADCAST = 4096
MAX_KNOWN_ELEMENTS = 2**28


class NeedsSizes(Exception):
    """An operation cannot be converted while these dimensions are named."""


def fixed(size: Size) -> int:
    if isinstance(size, sizes.Symbolic):
        raise NeedsSizes(f"it needs a number for the size {size}")
    if type(size) is not int:
        raise InputError(f"it needs a whole number, not {size!r}")
    return size


def expect_small(shape: Sequence[int]) -> None:
    if (count := math.prod(shape)) > MAX_KNOWN_ELEMENTS:
        raise InputError(
            f"it makes a constant of {count} elements, over the limit of {MAX_KNOWN_ELEMENTS}"
        )


def _truncating_divide(a: Size, b: Size) -> Size:
    if isinstance(a, int) and isinstance(b, int):
        return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else 0
    return a // b


def _surely(holds: bool, fails: bool) -> bool:
    if not (holds or fails):
        raise NeedsSizes("it compares sizes whose order depends on the dimensions")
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
        self._turned: dict[SSAValue, SSAValue] = {}
        """For an image that is a transposed view, the tensor that has its channels last."""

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
        if (turned := self._with_channels_last(operands)) is not None:
            return self.channels_first(self.apply(function, *turned))
        if len(known) < len(operands) or (
            any(x.dtype == object for x in known) and function not in _ON_SIZES
        ):
            return self.build.apply(function, *map(self.tensor, self.align(operands)))
        expect_small(np.broadcast_shapes(*(x.shape for x in known)))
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

    def composite(
        self, kind: type[GraphOp], operands: Sequence[Value], **settings: Setting
    ) -> Value:
        tensors = [self.tensor(operand) for operand in self.align(operands)]
        shape = broadcast_shape([shape_of(tensor) for tensor in tensors]) or ()
        return self.build.add(
            kind(tensors, TensorType.of(element_of(tensors[0]), shape), **settings)
        )

    def channels_last(self, x: Value) -> Value:
        if isinstance(x, SSAValue) and x in self._turned:
            return self._turned[x]
        return self.transpose(x, [0, *range(2, len(shape_of(x))), 1])

    def channels_first(self, x: Value) -> Value:
        rank = len(shape_of(x))
        view = self.transpose(x, [0, rank - 1, *range(1, rank - 1)])
        if isinstance(x, SSAValue) and isinstance(view, SSAValue):
            self._turned[view] = x
        return view

    def _with_channels_last(self, operands: Sequence[Value]) -> list[Value] | None:
        """If an operand is a transposed view of an image, and the others are too or are known."""
        tensors = [x for x in operands if isinstance(x, SSAValue)]
        rank = max(len(shape_of(x)) for x in operands)
        if not tensors or not all(x in self._turned and len(shape_of(x)) == rank for x in tensors):
            return None
        return [
            self.channels_last(self.reshape(x, (*(1,) * (rank - len(shape_of(x))), *shape_of(x))))
            for x in operands
        ]

    def positions(self, shape: Shape, axis: int, on_chip: bool = False) -> Value:
        """0, 1, 2 and so on along one axis of `shape`, with size 1 along the others."""
        count = shape[axis]
        if isinstance(count, int) and not on_chip:
            expect_small([count])
            along = np.arange(count)
        else:
            along = self.build.iota(count, Element.I64)
        return self.reshape(along, with_size((1,) * len(shape), axis, count))

    def padded(self, x: Value, axis: int, before: int, after: int, fill: Value) -> Value:
        if not (before or after):
            return x
        shapes = (with_size(shape_of(x), axis, count) for count in (before, after))
        first, last = (self.build.broadcast(self.tensor(fill), shape) for shape in shapes)
        return self.concat([*[first] * bool(before), x, *[last] * bool(after)], axis)

    def cast(self, x: Value, dtype: np.dtype[Any]) -> Value:
        if isinstance(x, SSAValue) and x in self._turned:
            return self.channels_first(self.cast(self._turned[x], dtype))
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
            expect_small([count])
            return self.gather(x, start + step * np.arange(count), axis)
        if step < 0:
            raise NeedsSizes("a negative step needs fixed sizes")
        return self.build.slice(self.tensor(x), axis, start, count, step if count != 1 else 1)

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        known = [part for part in parts if not isinstance(part, SSAValue)]
        if len(known) == len(parts):
            expect_small([sum(part.size for part in known)])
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
                expect_small([indices.size, table.size // max(table.shape[axis], 1)])
                picked: Any = np.take(table, indices, axis)
                return known_sizes(picked) if table.dtype == object else np.asarray(picked)
            if indices.size == 1:
                index = int(indices.flat[0])
                one = self.build.slice(table, axis, index if index >= 0 else limit + index, 1)
                return self.reshape(one, (*whole[:axis], *indices.shape, *whole[axis + 1 :]))
        return self.build.gather(self.tensor(table), self.tensor(indices), axis)

    def reduce(self, kind: str, x: Value, axes: Sequence[int]) -> Value:
        """Neighbouring axes are reduced as one. All stay in the result, with size 1."""
        if not axes:
            return x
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
