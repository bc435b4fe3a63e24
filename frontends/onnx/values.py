"""Values during an import: tensors of the graph, or arrays that are known already.

A known array of dtype `object` holds sizes, some of them symbolic. That is how shape arithmetic
folds into expressions.
"""

import math
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeGuard

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Block, SSAValue

from ...dialects import model
from ...dialects.common import sizes
from ...dialects.common.elements import Array, Element
from ...dialects.common.functions import FUNCTIONS, REDUCTIONS
from ...dialects.common.kernels import unused_name
from ...dialects.common.sizes import Shape, Size
from ...dialects.graph import GeluOp, GraphBuilder, GraphOp, MeanOp, PowOp
from ...dialects.graph.primitives import Setting, broadcast_shape, with_size
from ...dialects.model import TensorType, tensor_type
from ...errors import InputError
from .bands import as_band
from .doubles import Doubles
from .refusals import BeyondChip, NeedsSizes
from .size_arithmetic import ON_SIZES
from .wide_integers import INT32_MAX, INT32_MIN, StandIns, beyond_chip

Value: TypeAlias = SSAValue | Array

_MAX_INLINE_ELEMENTS = 16
_MAX_FOLDED_BROADCAST = 4096
_MAX_SYMBOLIC_ELEMENTS = 64
"""Each symbolic element may become an operation, so longer arrays are computed on the chip."""
MAX_KNOWN_ELEMENTS = 2**28
BYTES = (Element.I8, Element.U8)
_WRAPPING = ("add", "sub", "mul", "neg", "abs")
"""The functions whose result may not fit the integer type of their operands."""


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


def known_sizes(values: Any, element: Element = Element.I64) -> Array:
    """Sizes as a known array, whose dtype remembers the integer type if some are symbolic."""
    array = np.array(values, object)
    if all(isinstance(x, int) for x in array.flat):
        return array.astype(element.dtype)
    return array.astype(np.dtype(object, metadata={"element": element}))


def map_sizes(function: Callable[..., Any], operands: Sequence[Array], element: Element) -> Array:
    """Apply a function of sizes to known arrays, which broadcast."""
    expect_small(np.broadcast_shapes(*(x.shape for x in operands)))
    for_each = np.frompyfunc(function, len(operands), 1)
    return known_sizes(for_each(*(x.astype(object) for x in operands)), element)


def is_symbolic(value: Value) -> bool:
    """Whether this is a known array with a size that depends on named dimensions."""
    return not isinstance(value, SSAValue) and value.dtype == object


def is_constant(value: Value | None) -> TypeGuard[Array]:
    """Whether this is a known array of plain numbers."""
    return isinstance(value, np.ndarray) and value.dtype != object


def fits_chip(array: Array) -> Array:
    """For each integer, whether the chip's 32 bits hold it."""
    return (array >= INT32_MIN) & (array <= INT32_MAX)


def shape_of(value: Value) -> Shape:
    return tensor_type(value).shape if isinstance(value, SSAValue) else value.shape


def element_of(value: Value) -> Element:
    if isinstance(value, SSAValue):
        return tensor_type(value).element
    if is_symbolic(value):
        return (value.dtype.metadata or {}).get("element", Element.I64)
    return element_for(value.dtype)


def dtype_of(value: Value) -> np.dtype[Any]:
    """Unlike `element_of`, this takes a known array of a type that the chip lacks."""
    if isinstance(value, SSAValue) or is_symbolic(value):
        return element_of(value).dtype
    return value.dtype


def is_float(value: Value) -> bool:
    return dtype_of(value) == np.float64 or (
        dtype_of(value).kind not in "iub" and element_of(value).is_float
    )


def element_for(dtype: np.dtype[Any]) -> Element:
    # ONNX's casts to f8 saturate, and ours do not.
    if (element := Element.of(dtype)) is None or element is Element.F8:
        names = ", ".join(element.dtype.name for element in Element if element is not Element.F8)
        name = "string" if dtype.kind in "OU" else dtype.name
        raise BeyondChip(f"the type {name} is not supported, only {names}")
    return element


def _turns_for_nothing(shape: Shape, rank: int) -> bool:
    _, channels, *pixels = (1,) * (rank - len(shape)) + shape
    return channels == 1 or sizes.product(pixels) == 1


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
        self.has_assumptions = False
        self.stand_ins = StandIns()
        self.doubles = Doubles(self.build)
        self.divisors: set[SSAValue] = set()
        """The integer tensors that the model divides by."""
        self._turned: dict[SSAValue, SSAValue] = {}
        """For an image that is a transposed view, the tensor that has its channels last."""
        self.loop_bodies: list[func.FuncOp] = []
        self.dimensions: set[str] = set()
        """The names that are taken."""
        self._trips: list[str] = []
        """The dimensions that count the trips of the loops around the node in hand."""

    def unused_dimension(self, stem: str) -> str:
        name = unused_name(stem, self.dimensions)
        self.dimensions.add(name)
        return name

    @contextmanager
    def inside_loop(self, block: Block, trip: str) -> Generator[None]:
        """New operations go to the block. Nothing that is made there is remembered afterwards."""
        outer = self.build.insert, self._tensors, self._required
        place = self.node_name, self.build.location
        self.build.insert, self._tensors, self._required = block.add_op, {}, set()
        self._trips.append(trip)
        try:
            yield
        finally:
            self._trips.pop()
            self.build.insert, self._tensors, self._required = outer
            self.node_name, self.build.location = place

    def counts_trips(self, size: Size) -> bool:
        return not sizes.dimensions_of(size).isdisjoint(self._trips)

    @staticmethod
    def type_of(value: Value) -> TensorType:
        return TensorType.of(element_of(value), shape_of(value))

    def tensor(self, value: Value) -> SSAValue:
        if isinstance(value, SSAValue):
            return value
        if id(value) not in self._tensors:
            self._tensors[id(value)] = value, self._materialise(value)
        return self._tensors[id(value)][1]

    def _materialise(self, array: Array) -> SSAValue:
        build = self.build
        type = TensorType.of(element_of(array), array.shape)
        if is_symbolic(array):
            numbers = np.array([size for size in array.flat if isinstance(size, int)])
            if not fits_chip(numbers).all():
                raise BeyondChip(beyond_chip(numbers[~fits_chip(numbers)][0]))
            parts = [build.reshape(build.size(size, type.element), [1]) for size in array.flat]
            return build.reshape(build.concat(parts, 0), array.shape)
        if type.element is Element.I64 and not fits_chip(array).all():
            narrowed, ends = self.stand_ins.narrow(array)
            tensor = self.tensor(narrowed)
            self.stand_ins.add_constant(tensor, ends)
            return tensor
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

    def assume(self, low: Size, high: Size) -> None:
        """Convert for the usual case that `low <= high`, although the node is valid otherwise.

        A run that breaks the assumption has the model converted again, with its sizes fixed.
        """
        if not sizes.surely_at_most(low, high):
            self.has_assumptions = True
            self.require(low, high)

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

    def agree_to_broadcast(self, a: Size, b: Size) -> Size:
        """As `agree`, for sizes of which one may also be 1 in some run."""
        for small, large in ((a, b), (b, a)):
            may_be_one = isinstance(small, sizes.Symbolic) and not sizes.surely_at_most(2, small)
            if may_be_one and sizes.surely_at_most(small + 1, large):
                raise NeedsSizes(f"the sizes {a} and {b} broadcast only if {small} is 1")
        return self.agree(a, b)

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
                    common = self.agree_to_broadcast(common, shape_of(aligned[index])[-back])
                except InputError:
                    shapes = " and ".join(sizes.format_shape(shape_of(value)) for value in values)
                    raise InputError(f"the shapes {shapes} do not broadcast") from None
            for index in having:
                aligned[index] = self.resize(
                    aligned[index], len(shape_of(aligned[index])) - back, common
                )
        return aligned

    def apply(self, function: str, *operands: Value) -> Value:
        if (turned := self.with_channels_last(operands)) is not None:
            return self.channels_first(self.apply(function, *turned))
        known = [x for x in operands if not isinstance(x, SSAValue)]
        is_comparison = FUNCTIONS[function].is_comparison
        if len(known) == len(operands) and not any(map(is_symbolic, known)):
            expect_small(np.broadcast_shapes(*(x.shape for x in known)))
            result = FUNCTIONS[function].reference(*known)
            return np.asarray(result, bool if is_comparison else known[-1].dtype)
        element = element_of(operands[-1])
        folds = len(known) == len(operands) and function in ON_SIZES
        # A symbolic result that reaches the chip becomes a concat, with a part for each element.
        if folds and np.broadcast(*known).size <= _MAX_SYMBOLIC_ELEMENTS:
            try:
                return map_sizes(
                    ON_SIZES[function], known, Element.BOOL if is_comparison else element
                )
            except NeedsSizes:
                # No run fixes a loop's counter, so the chip must compare it.
                if not any(
                    self.counts_trips(size) for x in known for size in x.astype(object).flat
                ):
                    raise
        if element in BYTES and function in _WRAPPING:
            widened = [self.cast(x, Element.I32.dtype) for x in operands]
            return self.cast(self.apply(function, *widened), element.dtype)
        return self.build.apply(function, *map(self.tensor, self.align(operands)))

    def composite(
        self, kind: type[GraphOp], operands: Sequence[Value], **settings: Setting
    ) -> Value:
        is_elementwise = kind in (GeluOp, PowOp)
        if is_elementwise and (turned := self.with_channels_last(operands)) is not None:
            return self.channels_first(self.composite(kind, turned, **settings))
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

    @staticmethod
    def axis_with_channels_last(image: Value, axis: int) -> int:
        rank = len(shape_of(image))
        return [0, rank - 1, *range(1, rank - 1)][axis]

    def has_channels_last(self, x: Value) -> bool:
        """Whether it is a transposed view of an image."""
        return isinstance(x, SSAValue) and x in self._turned

    def with_channels_last(self, operands: Sequence[Value]) -> list[Value] | None:
        """If an operand is a transposed view of an image, and the others turn for nothing.

        Those are such views too, or known, or have only channels or only pixels.
        """
        rank = max(len(shape_of(x)) for x in operands)
        images = [x for x in operands if self.has_channels_last(x) and len(shape_of(x)) == rank]
        others = [
            x for x in operands if isinstance(x, SSAValue) and not any(x is y for y in images)
        ]
        if not images or not all(_turns_for_nothing(shape_of(x), rank) for x in others):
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
        if isinstance(x, SSAValue) and x in self._turned:
            own = self.axis_with_channels_last(x, axis)
            return self.channels_first(self.padded(self._turned[x], own, before, after, fill))

        def margin(count: int) -> list[SSAValue]:
            shape = with_size(shape_of(x), axis, count)
            return [self.build.broadcast(self.tensor(fill), shape)] if count else []

        return self.concat([*margin(before), x, *margin(after)], axis)

    def cast(self, x: Value, dtype: np.dtype[Any]) -> Value:
        if isinstance(x, SSAValue) and dtype == np.float64:
            return self.doubles.of(x)
        if isinstance(x, SSAValue) and x in self.doubles:
            x = self.doubles.plain(x)
        if isinstance(x, SSAValue) and x in self._turned:
            return self.channels_first(self.cast(self._turned[x], dtype))
        if not isinstance(x, SSAValue) and not is_symbolic(x):
            # NumPy's own types convert as ONNX's do. The small types of ml_dtypes do not.
            is_numpys = dtype.kind in "biuf" and dtype.isbuiltin == 1
            return x.astype(dtype if is_numpys else element_for(dtype).dtype, copy=False)
        if is_symbolic(x) and Element.of(dtype) is None:
            raise NeedsSizes(f"it casts a size to {dtype.name}")
        source = element_of(x)
        element = element_for(dtype)
        if is_symbolic(x) and element in (Element.I32, Element.I64):
            return known_sizes(x, element)
        if element in BYTES and source is not element and source.dtype.kind in "iu":
            return self._low_byte(self.tensor(x), element)
        return self.build.cast(self.tensor(x), element)

    def _low_byte(self, x: SSAValue, element: Element) -> SSAValue:
        """ONNX drops an integer's higher bits, whereas the chip's conversions saturate."""
        f = self.build.apply
        cast = self.build.cast
        x = cast(x, Element.I32)
        # Taking off a nearby multiple of 256 leaves a number that f32 holds exactly.
        multiples = f("min", f("mul", cast(x, Element.F32), 1 / 256), 2**23 - 1)
        small = cast(f("sub", x, f("mul", cast(multiples, Element.I32), 256)), Element.F32)
        middle = -0.5 if element is Element.I8 else 127.5
        turns = f("round", f("mul", f("sub", small, middle), 1 / 256))
        return cast(f("sub", small, f("mul", turns, 256)), element)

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
            and math.prod(known) <= _MAX_FOLDED_BROADCAST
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
        if isinstance(x, SSAValue) and x in self._turned:
            own = self.axis_with_channels_last(x, axis)
            return self.channels_first(self.slice(self._turned[x], own, start, count, step))
        if step < 0:
            raise NeedsSizes("a negative step needs fixed sizes")
        return self.build.slice(self.tensor(x), axis, start, count, step if count != 1 else 1)

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        known = [part for part in parts if not isinstance(part, SSAValue)]
        if len(known) == len(parts):
            expect_small([sum(part.size for part in known)])
            joined = np.concatenate(known, axis)
            return known_sizes(joined, element_of(known[0])) if is_symbolic(joined) else joined
        if (turned := self.with_channels_last(parts)) is not None:
            own = self.axis_with_channels_last(parts[0], axis)
            return self.channels_first(self.concat(turned, own))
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
        if isinstance(indices, np.ndarray) and is_symbolic(indices) and indices.size == 1:
            index = indices.flat[0]
            if self.counts_trips(index):
                self.assume(0, index)
                self.assume(index + 1, whole[axis])
                one = self.build.slice(self.tensor(table), axis, index, 1)
                return self.reshape(one, (*whole[:axis], *indices.shape, *whole[axis + 1 :]))
        if not isinstance(indices, SSAValue) and indices.dtype != object:
            low = int(indices.min(initial=0))
            high = int(indices.max(initial=-1))
            if isinstance(limit := whole[axis], int) and not -limit <= low <= high + 1 <= limit:
                raise InputError(
                    f"index {low if low < -limit else high} is outside an axis of size {limit}"
                )
            self.require(max(-low, high + 1), limit)
            if not isinstance(table, SSAValue):
                expect_small([indices.size, table.size // max(table.shape[axis], 1)])
                picked: Any = np.take(table, indices, axis)
                if is_symbolic(table):
                    return known_sizes(picked, element_of(table))
                return np.asarray(picked)
            if indices.size == 1:
                index = int(indices.flat[0])
                one = self.build.slice(table, axis, index if index >= 0 else limit + index, 1)
                return self.reshape(one, (*whole[:axis], *indices.shape, *whole[axis + 1 :]))
        return self.build.gather(self.tensor(table), self.tensor(indices), axis)

    def lookup(self, table: Value, indices: Value, axis: int) -> Value:
        """As `numpy.take_along_axis`."""
        if is_constant(table) and is_constant(indices):
            return np.take_along_axis(table, indices, axis)
        order = list(range(len(shape_of(table))))
        order[axis], order[-1] = order[-1], order[axis]
        operands = (self.tensor(self.transpose(x, order)) for x in (table, indices))
        return self.transpose(self.build.lookup(*operands), order)

    def reduce(self, kind: str, x: Value, axes: Sequence[int]) -> Value:
        """Neighbouring axes are reduced as one. All stay in the result, with size 1."""
        if not axes:
            return x
        if not isinstance(x, SSAValue) and x.size and dtype_of(x).kind in "iu":
            return self._reduce_integers(kind, x, axes)
        pending = sorted(axes)
        value = self.tensor(x)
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

    def _reduce_integers(self, kind: str, x: Array, axes: Sequence[int]) -> Array:
        """Fold a reduction of known integers, whose result may be part of a shape."""
        function = REDUCTIONS[kind]
        if not is_symbolic(x):
            join: Any = FUNCTIONS[function].reference
            return np.asarray(join.reduce(x, tuple(axes), x.dtype, keepdims=True))
        join = np.frompyfunc(ON_SIZES[function], 2, 1)
        result = x
        for axis in axes:
            result = join.reduce(result, axis, keepdims=True)
        return known_sizes(result, element_of(x))
