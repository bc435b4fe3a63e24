"""Builds graph operations and works out their result types."""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import LocationAttr, UnknownLoc
from xdsl.ir import Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from ...errors import InputError
from ..common import sizes
from ..common.elements import Element
from ..common.functions import FUNCTIONS
from ..common.operations import SyntaxOp
from ..common.sizes import Shape, Size
from ..model import RequireOp, ShapeAttr, TensorType, tensor_type
from . import primitives as graph
from .indexed import IotaOp, LookupOp
from .primitives import broadcast_shape, with_size

Operand = SSAValue | float


def shape_of(value: SSAValue) -> Shape:
    return tensor_type(value).shape


def element_of(value: SSAValue) -> Element:
    return tensor_type(value).element


class GraphBuilder:
    """Hands each new operation, verified and at `location`, to `insert`.

    With `widen`, computed floats are typed f32, as the inside of a composite needs.
    """

    def __init__(
        self,
        insert: Callable[[Operation], object],
        location: LocationAttr | None = None,
        widen: bool = False,
    ):
        self.insert = insert
        self.location = location or UnknownLoc()
        self.widen = widen

    def add(self, op: SyntaxOp) -> SSAValue:
        op.location = self.location
        op.verify_own_rules()
        self.insert(op)
        return op.results[0]

    def state(self, fact: SyntaxOp) -> None:
        """Add an operation that has no result."""
        fact.location = self.location
        self.insert(fact)

    def require(self, low: Size, high: Size, reason: str) -> None:
        """Refuse a run in which the first size is above the second."""
        if not sizes.surely_at_most(low, high):
            self.state(RequireOp(low, high, reason))

    def _computed(self, element: Element) -> Element:
        return Element.F32 if self.widen and element.is_float else element

    def splat(self, value: float, element: Element, shape: Shape = ()) -> SSAValue:
        return self.add(graph.SplatOp([], TensorType.of(element, shape), value=float(value)))

    def size(self, size: Size, element: Element) -> SSAValue:
        if isinstance(size, int):
            return self.splat(size, element)
        op = graph.SizeOp([], TensorType.of(Element.I64, ()), expression=ShapeAttr((size,)))
        return self.cast(self.add(op), element)

    def iota(self, count: Size, element: Element = Element.I32) -> SSAValue:
        return self.add(IotaOp([], TensorType.of(element, (count,))))

    def apply(self, function: str, *operands: Operand) -> SSAValue:
        """An elementwise function. Numbers take the type of the other operands."""
        if function not in FUNCTIONS:
            raise InputError(f"'{function}' is no elementwise function; use {', '.join(FUNCTIONS)}")
        typed = operands[1:] if function == "where" else operands
        elements = [element_of(x) for x in typed if isinstance(x, SSAValue)]
        element = self._computed(elements[0] if elements else Element.F32)
        values = [x if isinstance(x, SSAValue) else self.splat(x, element) for x in operands]
        shape = broadcast_shape([shape_of(value) for value in values]) or ()
        result = Element.BOOL if FUNCTIONS[function].is_comparison else element
        return self.add(graph.ELEMENTWISE[function](values, TensorType.of(result, shape)))

    def cast(self, x: SSAValue, element: Element) -> SSAValue:
        if element_of(x) == element:
            return x
        return self.add(graph.CastOp([x], TensorType.of(element, shape_of(x))))

    def reduce(self, kind: str, x: SSAValue, axis: int) -> SSAValue:
        axis += len(shape_of(x)) if axis < 0 else 0
        type = TensorType.of(self._computed(element_of(x)), with_size(shape_of(x), axis, 1))
        return self.add(graph.ReduceOp([x], type, kind=kind, axis=axis))

    def reduce_away(self, kind: str, x: SSAValue) -> SSAValue:
        """A reduction along the last axis, which the result lacks."""
        return self.reshape(self.reduce(kind, x, -1), shape_of(x)[:-1])

    def matmul(self, a: SSAValue, b: SSAValue) -> SSAValue:
        left = shape_of(a)
        right = shape_of(b)
        shape = (*(broadcast_shape([left[:-2], right[:-2]]) or ()), *left[-2:-1], *right[-1:])
        element = self._computed(element_of(a)) if element_of(a).is_float else Element.I32
        return self.add(graph.MatmulOp([a, b], TensorType.of(element, shape)))

    def gather(self, table: SSAValue, indices: SSAValue, axis: int) -> SSAValue:
        whole = shape_of(table)
        shape = (*whole[:axis], *shape_of(indices), *whole[axis + 1 :])
        type = TensorType.of(element_of(table), shape)
        return self.add(graph.GatherOp([table, indices], type, axis=axis))

    def lookup(self, table: SSAValue, indices: SSAValue) -> SSAValue:
        rows = broadcast_shape([shape_of(table)[:-1], shape_of(indices)[:-1]]) or ()
        type = TensorType.of(element_of(table), (*rows, *shape_of(indices)[-1:]))
        return self.add(LookupOp([table, indices], type))

    def reshape(self, x: SSAValue, shape: Sequence[Size]) -> SSAValue:
        if shape_of(x) == tuple(shape):
            return x
        return self.add(graph.ReshapeOp([x], TensorType.of(element_of(x), shape)))

    def broadcast(self, x: SSAValue, shape: Sequence[Size]) -> SSAValue:
        if shape_of(x) == tuple(shape):
            return x
        return self.add(graph.BroadcastOp([x], TensorType.of(element_of(x), shape)))

    def transpose(self, x: SSAValue, order: Sequence[int]) -> SSAValue:
        whole = shape_of(x)
        if sorted(order) != list(range(len(whole))):
            raise VerifyException(f"{list(order)} is not an order of {len(whole)} axes")
        type = TensorType.of(element_of(x), [whole[axis] for axis in order])
        return self.add(graph.TransposeOp([x], type, order=order))

    def slice(self, x: SSAValue, axis: int, start: Size, count: Size, step: int = 1) -> SSAValue:
        whole = shape_of(x)
        if (start, count, step) == (0, whole[axis], 1):
            return x
        type = TensorType.of(element_of(x), with_size(whole, axis, count))
        starts = ShapeAttr(with_size((0,) * len(whole), axis, start))
        steps = [step if index == axis else 1 for index in range(len(whole))]
        return self.add(graph.SliceOp([x], type, starts=starts, steps=steps))

    def concat(self, parts: Sequence[SSAValue], axis: int) -> SSAValue:
        total: Size = 0
        for part in parts:
            total = total + sizes.product(shape_of(part)[axis : axis + 1])
        type = TensorType.of(element_of(parts[0]), with_size(shape_of(parts[0]), axis, total))
        return self.add(graph.ConcatOp(parts, type, axis=axis))


def number_of(value: SSAValue) -> float | None:
    return value.owner.number if isinstance(value.owner, graph.SplatOp) else None
