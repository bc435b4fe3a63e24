"""Builds tile operations and works out their result types."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager

from xdsl.dialects.builtin import IndexType
from xdsl.ir import SSAValue

from ..common.elements import Element
from ..common.emitter import Emitter, Index, Int, item
from .bits import BitcastOp
from .compute import ELEMENTWISE, BroadcastOp, CastOp, MatmulOp, ReduceOp, SplatOp, TransposeOp
from .memory import LoadOp, StoreOp, ViewOp
from .structure import GridOp
from .types import TileType, tile_type, view_type
from .windows import RowsOp


class TileBuilder(Emitter):
    """Hands each new operation, at `location`, to `insert`.

    An `Int` is a Python integer or a run-time index, such as one from `grid` or `index(value)`.
    """

    def view(
        self, pointer: SSAValue, offset: Int, shape: Sequence[Int], strides: Sequence[Int]
    ) -> SSAValue:
        """Equal views are built once, outside the loops that they do not depend on."""
        numbers = offset, *shape, *strides
        depth = max((x.depth for x in numbers if isinstance(x, Index)), default=0)

        def build() -> ViewOp:
            return ViewOp(pointer, item(offset), list(map(item, shape)), list(map(item, strides)))

        return self.shared(("view", pointer, *map(item, numbers)), depth, build).value

    def load(
        self,
        view: SSAValue,
        position: Sequence[Int],
        shape: Sequence[int],
        size: Sequence[Int] = (),
    ) -> SSAValue:
        """A tile of `shape`, of which at most `size` is read."""
        type = TileType.of(view_type(view).element_attr.data, shape)
        return self.emit(LoadOp([view, *map(item, position)], list(map(item, size)), type)).result

    def store(self, value: SSAValue, view: SSAValue, position: Sequence[Int]) -> None:
        self.emit(StoreOp([value, view, *map(item, position)]))

    def splat(self, number: float, element: Element, shape: Sequence[int] = (1, 1)) -> SSAValue:
        return self.emit(SplatOp(number, TileType.of(element, shape))).result

    def apply(self, function: str, *operands: SSAValue | float) -> SSAValue:
        """An elementwise function. Numbers take the type of the other operands."""
        types = [tile_type(x) for x in operands if isinstance(x, SSAValue)]
        element = types[0].element
        shape = [max(type.shape[side] for type in types) for side in (0, 1)]
        values = [x if isinstance(x, SSAValue) else self.splat(x, element) for x in operands]
        return self.emit(ELEMENTWISE[function](values, TileType.of(element, shape))).result

    def cast(self, value: SSAValue, element: Element) -> SSAValue:
        type = tile_type(value)
        if type.element == element:
            return value
        return self.emit(CastOp([value], TileType.of(element, type.shape))).result

    def bitcast(self, value: SSAValue, element: Element) -> SSAValue:
        type = tile_type(value)
        if type.element == element:
            return value
        return self.emit(BitcastOp([value], TileType.of(element, type.shape))).result

    def rows(self, value: SSAValue, first: int, count: int) -> SSAValue:
        type = tile_type(value)
        if count == type.shape[0]:
            return value
        part = TileType.of(type.element, (count, type.shape[1]))
        return self.emit(RowsOp(value, first, part)).result

    def broadcast(
        self, value: SSAValue, shape: Sequence[int], size: Sequence[Int] = ()
    ) -> SSAValue:
        type = TileType.of(tile_type(value).element, shape)
        return self.emit(BroadcastOp([value], list(map(item, size)), type)).result

    def reduce(self, kind: str, value: SSAValue, axis: int) -> SSAValue:
        type = tile_type(value)
        shape = list(type.shape)
        shape[axis] = 1
        return self.emit(ReduceOp(kind, value, TileType.of(type.element, shape))).result

    def transpose(self, value: SSAValue) -> SSAValue:
        type = tile_type(value)
        return self.emit(TransposeOp([value], TileType.of(type.element, type.shape[::-1]))).result

    def matmul(self, a: SSAValue, b: SSAValue, sums: SSAValue) -> SSAValue:
        return self.emit(MatmulOp([a, b, sums], tile_type(sums))).result

    @contextmanager
    def grid(self, bounds: Sequence[Int], steps: Sequence[Int]) -> Generator[list[Int]]:
        """Open a grid. An axis with a single step gets the index 0 and no place in it."""
        kept = [
            axis
            for axis, (bound, step) in enumerate(zip(bounds, steps, strict=True))
            if not (isinstance(bound, int) and isinstance(step, int) and 0 < bound <= step)
        ]
        indices: list[Int] = [0] * len(bounds)
        with self.block([IndexType()] * len(kept)) as block:
            for axis, argument in zip(kept, block.args, strict=True):
                argument.name_hint = "i"
                indices[axis] = self.counter(argument, 0, bounds[axis], steps[axis])
            yield indices
        self.emit(GridOp([item(bounds[a]) for a in kept], [item(steps[a]) for a in kept], block))
