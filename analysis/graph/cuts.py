"""Finds what must be cut for each chip to compute only its part of a tensor.

The search goes back from that tensor. Each operation says which cut of its operands gives the cut
of its result, until weights and inputs are reached.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.dialects import func
from xdsl.ir import BlockArgument, Operation, SSAValue

from ...dialects import graph
from ...dialects.common import sizes
from ...dialects.graph.builder import shape_of
from ...dialects.model import ConstantOp, WeightOp

_BROADCASTING = (
    graph.ElementwiseOp,
    graph.CastOp,
    graph.BroadcastOp,
    graph.GeluOp,
    graph.SwigluOp,
    graph.PowOp,
    graph.SplatOp,
)
_ALONG_THE_LAST_AXIS = (graph.RopeOp, graph.RmsNormOp, graph.LayerNormOp)
_ALONG_AN_AXIS = (graph.SoftmaxOp, graph.ReduceOp, graph.MeanOp, graph.ConcatOp)


@dataclass(frozen=True)
class Cut:
    """Equal runs of an axis."""

    axis: int
    parts: int


class CannotCut(Exception):
    """Some operation mixes the parts, or needs a cut tensor whole."""


@dataclass
class Region:
    """The tensors that are cut together."""

    cuts: dict[SSAValue, Cut] = field(default_factory=dict[SSAValue, Cut])
    readers: dict[tuple[Operation, int], SSAValue] = field(
        default_factory=dict[tuple[Operation, int], SSAValue]
    )
    """The operands that take a part."""

    def uneven(self) -> list[tuple[SSAValue, Cut]]:
        """The cuts whose parts do not divide their axis."""
        return [
            (value, cut)
            for value, cut in self.cuts.items()
            if sizes.exact_quotient(shape_of(value)[cut.axis], cut.parts) is None
        ]


def region_behind(op: Operation, wanted: Sequence[Cut | None]) -> Region:
    """For `op` to get these cuts of its operands. Raises CannotCut."""
    region = Region()
    pending = [(op, wanted)]
    while pending:
        reader, cuts = pending.pop()
        for index, (value, cut) in enumerate(zip(reader.operands, cuts, strict=True)):
            if cut is None:
                continue
            region.readers[reader, index] = value
            if value not in region.cuts:
                region.cuts[value] = cut
                if not isinstance(value, BlockArgument):
                    assert isinstance(value.owner, Operation)
                    pending.append((value.owner, operand_cuts(value.owner, cut)))
            elif region.cuts[value] != cut:
                raise CannotCut
    for value in region.cuts:
        is_wanted_whole = any(
            (use.operation, use.index) not in region.readers
            and not isinstance(use.operation, func.ReturnOp)
            for use in value.uses
        )
        if is_wanted_whole and not is_made_anew(value, region):
            raise CannotCut
    return region


def is_made_anew(value: SSAValue, region: Region) -> bool:
    """A number, or a broadcast of a whole tensor, costs nothing to have in both sizes."""
    op = value.owner
    return isinstance(op, graph.SplatOp | graph.BroadcastOp) and (op, 0) not in region.readers


def operand_cuts(op: Operation, cut: Cut) -> Sequence[Cut | None]:
    """None stands for an operand that each chip needs whole. Raises CannotCut."""
    if isinstance(op, ConstantOp):
        return []
    if isinstance(op, WeightOp):
        if op.packed is not None or op.quantized is not None or len(op.keys) > 1:
            raise CannotCut
        return []
    if not isinstance(op, graph.GraphOp):
        raise CannotCut
    axis = cut.axis
    rank = len(op.type.shape)
    if (
        isinstance(op, _BROADCASTING)
        or (isinstance(op, _ALONG_THE_LAST_AXIS) and axis != rank - 1)
        or (isinstance(op, _ALONG_AN_AXIS) and axis != op.along)
    ):
        return [_broadcast_cut(operand, rank, cut) for operand in op.operands]
    match op:
        case graph.TransposeOp():
            return [Cut(op.order.get_values()[axis], cut.parts)]
        case graph.ReshapeOp():
            return [Cut(same_axis(op.type.shape, axis, op.input_type().shape), cut.parts)]
        case graph.SliceOp() if op.input_type().shape[axis] == op.type.shape[axis]:
            return [cut]
        case graph.MatmulOp():
            left, right = (_broadcast_cut(operand, rank, cut) for operand in op.operands)
            return [None if axis == rank - 1 else left, None if axis == rank - 2 else right]
        case graph.GatherOp():
            indices = len(op.input_type(1).shape)
            if op.along <= axis < op.along + indices:
                return [None, Cut(axis - op.along, cut.parts)]
            return [Cut(axis if axis < op.along else axis - indices + 1, cut.parts), None]
        case graph.LookupOp():
            table, indices = (_broadcast_cut(operand, rank, cut) for operand in op.operands)
            return [None if axis == rank - 1 else table, indices]
        case graph.ImageOp() if axis == 0:
            return [cut, *[None] * (len(op.operands) - 1)]
        case graph.ScatterOp() if axis >= rank - len(op.row_shape):
            return [cut, None, _broadcast_cut(op.updates, rank, cut)]
        case graph.WidenGroupsOp():
            # Its operands have the groups along k before the rows.
            own = {rank - 1: rank - 2, rank - 2: rank - 1}.get(axis, axis)
            return [Cut(own, cut.parts)] * len(op.operands)
        case graph.AttentionOp() if axis == 1:
            heads = [_cut_of_shared_heads(x, 1, cut.parts) for x in op.operands[1:3]]
            return [cut, *heads, *(_broadcast_cut(mask, rank, cut) for mask in op.operands[3:])]
        case graph.PagedAttentionOp() if axis == 1 and not op.has_byte_caches:
            heads = [_cut_of_shared_heads(x, 2, cut.parts) for x in op.operands[1:3]]
            return [cut, *heads, None, None]
        case _:
            raise CannotCut


def _broadcast_cut(operand: SSAValue, rank: int, cut: Cut) -> Cut | None:
    shape = shape_of(operand)
    axis = cut.axis - (rank - len(shape))
    return None if axis < 0 or shape[axis] == 1 else Cut(axis, cut.parts)


def same_axis(shape: sizes.Shape, axis: int, other: sizes.Shape) -> int:
    """The axis of a reshape's other side that starts where this one does. Raises CannotCut."""
    before = sizes.product(shape[:axis])
    for own, size in enumerate(other):
        if size != 1 and sizes.product(other[:own]) == before:
            return own
    raise CannotCut


def _cut_of_shared_heads(keys: SSAValue, axis: int, parts: int) -> Cut | None:
    """With fewer heads of keys than chips, the chips whose queries share one each have a copy."""
    heads = shape_of(keys)[axis]
    if isinstance(heads, int) and heads and parts % heads == 0:
        return None if heads == 1 else Cut(axis, heads)
    return Cut(axis, parts)
