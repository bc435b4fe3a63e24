"""Where the valid part of each tile ends, in terms of the kernel's indices.

The rule for a tile that a loop carries tells two kinds of limit apart. A fixed limit is the same in
every trip, and cuts the loop's result. Any other is a tail, past which the tile keeps its value.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias, TypeVar, cast

from xdsl.dialects import scf
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, Operation, SSAValue

from ..common import scalars
from ..common.syntax import Item
from .bits import BitwiseOp
from .compute import BroadcastOp, ElementwiseOp, FromIndexOp, MatmulOp, ReduceOp, TransposeOp
from .memory import FreshViewOp, LoadOp, PackedViewOp, StoreOp, UncachedOp, ViewOp
from .pieces import AssembleOp
from .steered import GatherOp, LookupOp, StackOp
from .types import TileOp, TileType, tile_type
from .windows import PaddedLoadOp, PatchesOp, RowsOp

_Number = TypeVar("_Number")


@dataclass(frozen=True)
class Limit:
    """At most `end` less the sum of `starts` rows, or columns, are valid."""

    end: Item
    starts: tuple[Item, ...] = ()
    is_repeated: bool = False
    """Whether it limits an axis of size 1 that was broadcast, and so leaves all or nothing."""


Limits: TypeAlias = tuple[Limit, ...]


def _joined(*groups: Iterable[Limit]) -> Limits:
    return tuple(dict.fromkeys(limit for group in groups for limit in group))


def _from_position(limits: Limits, position: Item) -> Limits:
    if position == 0:
        return limits
    return tuple(
        limit if limit.is_repeated else replace(limit, starts=(*limit.starts, position))
        for limit in limits
    )


def _is_fixed(item: Item, loop: Operation) -> bool:
    """Whether an index is defined before `loop`, or is plain arithmetic on such indices."""
    pending = [item]
    seen: set[Item] = set()
    while pending:
        value = pending.pop()
        if isinstance(value, int) or value in seen:
            continue
        seen.add(value)
        if isinstance(value.type, TileType):
            return False
        if not loop.is_ancestor(value.owner):
            continue
        if isinstance(value.owner, Block) or not _is_plain_arithmetic(value.owner):
            return False
        pending += value.owner.operands
    return True


def _is_plain_arithmetic(op: Operation) -> bool:
    if op.result_types != (IndexType(),):
        return False
    kind = scalars.binary_kind(op)
    if kind in scalars.DIVISIONS:
        # Any other division could fault, so it cannot be computed for a loop with no trips.
        divisor = op.operands[1].owner
        return isinstance(divisor, Operation) and (scalars.constant_value(divisor) or 0) > 0
    return kind is not None or scalars.constant_value(op) is not None


def _is_visible(value: SSAValue, op: Operation) -> bool:
    """Whether `value` is defined in one of the blocks around `op`."""
    block = value.owner if isinstance(value.owner, Block) else value.owner.parent
    return block is not None and block.is_ancestor(op)


def _fixed(limits: Limits, loop: Operation) -> Limits:
    return tuple(
        limit
        for limit in limits
        if all(_is_fixed(item, loop) for item in (limit.end, *limit.starts))
    )


class KernelLimits:
    """The limits of the rows (axis 0) and columns (axis 1) of all the tiles in a kernel's body."""

    def __init__(self, body: Block):
        self._limits: dict[Item, Sequence[Limits]] = {}
        self._fixed: dict[SSAValue, Sequence[Limits]] = {}
        self._with_tails: set[SSAValue] = set()
        self._visit(body)

    def fixed_extent(
        self,
        result: SSAValue,
        axis: int,
        index: Callable[[Item], _Number],
        compute: Callable[[str, _Number, _Number], _Number],
    ) -> _Number:
        """How many rows or columns the fixed limits leave of the result of a loop or a stack.

        `index` gives the value of a literal, or of an index that is defined before the loop.
        `compute` applies a function of `scalars.BINARY`.
        """
        loop = cast(Operation, result.owner)
        inside: dict[Item, _Number] = {}

        def value_of(item: Item) -> _Number:
            if isinstance(item, int) or _is_visible(item, loop):
                return index(item)
            if item not in inside:
                op = cast(Operation, item.owner)
                kind = scalars.binary_kind(op)
                if kind is None:
                    inside[item] = index(cast(int, scalars.constant_value(op)))
                else:
                    inside[item] = compute(kind, *map(value_of, op.operands))
            return inside[item]

        capacity = index(tile_type(result).shape[axis])
        extent = capacity
        for limit in self._fixed[result][axis]:
            room = value_of(limit.end)
            for start in limit.starts:
                room = compute("subi", room, value_of(start))
            if limit.is_repeated:
                room = compute("muli", compute("minsi", room, index(1)), capacity)
            extent = compute("minsi", extent, room)
        return compute("maxsi", extent, index(0))

    def has_tail(self, result: SSAValue) -> bool:
        """Whether the trips of the loop that gives `result` may yield different valid parts."""
        return result in self._with_tails

    def _visit(self, block: Block) -> None:
        for op in block.ops:
            if isinstance(op, scf.ForOp):
                self._visit_loop(op)
                continue
            for region in op.regions:
                for inner in region.blocks:
                    self._visit(inner)
            if isinstance(op, StoreOp) and op.resizes_scratch:
                value, view = op.operands[:2]
                self._limits[view] = self._of_all([view, value])
            for result in op.results:
                self._limits[result] = self._of_result(op, result)

    def _of(self, value: Item) -> Sequence[Limits]:
        return self._limits.get(value, ((), ()))

    def _of_all(self, values: Sequence[SSAValue]) -> list[Limits]:
        return [_joined(*(self._of(value)[axis] for value in values)) for axis in (0, 1)]

    def _visit_loop(self, loop: scf.ForOp) -> None:
        body = loop.body.block
        for argument, initial in zip(body.args[1:], loop.iter_args, strict=True):
            self._limits[argument] = self._of(initial)
        self._visit(body)
        yielded = cast(Operation, body.last_op).operands
        for initial, last, result in zip(loop.iter_args, yielded, loop.results, strict=True):
            fixed = [_fixed(limits, loop) for limits in self._of(last)]
            self._fixed[result] = fixed
            self._limits[result] = [_joined(self._of(initial)[a], fixed[a]) for a in (0, 1)]
            if fixed != list(self._of(last)):
                self._with_tails.add(result)

    def _of_result(self, op: Operation, result: SSAValue) -> Sequence[Limits]:
        match op:
            case ViewOp() | PackedViewOp():
                return [(Limit(size),) for size in op.shape[-2:]]
            case FreshViewOp():
                return [(Limit(size),) for size in op.holds.shape]
            case UncachedOp():
                return self._of(op.operands[0])
            case TileOp():
                return [self._along(op, axis) for axis in (0, 1)]
            case _:
                # No index tells the valid part of a tile that a branch gives.
                return [(Limit(result),)] * 2

    def _along(self, op: TileOp, axis: int) -> Limits:
        match op:
            case LoadOp():
                return self._loaded(op, axis) if op.padding is None else ()
            case GatherOp():
                indices = _from_position(self._of(op.indices)[0], op.indices_position[-2])
                return _joined(self._loaded(op, axis), indices if axis == 0 else ())
            case StackOp():
                columns = _fixed(self._of(op.piece.result)[1], op)
                self._fixed[op.result] = ((Limit(op.bound),), columns)
                return self._fixed[op.result][axis]
            case AssembleOp():
                return (Limit(op.size[axis]),) if op.padding is None else ()
            case PatchesOp() | PaddedLoadOp():
                return (Limit(op.size[axis]),)
            case RowsOp():
                return _from_position(self._of(op.source)[axis], (op.first, 0)[axis])
            case LookupOp():
                limiting = op.operands[:2] if axis == 0 else [op.indices]
                return _joined(*(self._repeated(value, op, axis) for value in limiting))
            case ElementwiseOp() | BitwiseOp():
                return _joined(*(self._repeated(value, op, axis) for value in op.operands))
            case BroadcastOp():
                return _joined(self._repeated(op.source, op, axis), [Limit(op.size[axis])])
            case TransposeOp():
                return self._of(op.source)[1 - axis]
            case MatmulOp():
                return self._of_all([op.operands[axis], op.accumulator])[axis]
            case ReduceOp() if op.type.shape[axis] < tile_type(op.source).shape[axis]:
                return ()
            case _ if op.operands and not isinstance(op, FromIndexOp):
                return self._of(op.operands[0])[axis]
            case _:
                return ()

    def _loaded(self, op: LoadOp | GatherOp, axis: int) -> Limits:
        edges = _from_position(self._of(op.view)[axis], op.position[axis - 2])
        return _joined([Limit(op.size[axis])], edges)

    def _repeated(self, operand: SSAValue, op: TileOp, axis: int) -> Limits:
        limits = self._of(operand)[axis]
        if tile_type(operand).shape[axis] == op.type.shape[axis]:
            return limits
        return tuple(replace(limit, is_repeated=True) for limit in limits)
