"""Moves a broadcast behind the work on it, so that each value is computed once."""

from xdsl.ir import SSAValue

from ..common.sizes import Shape
from ..model import TensorType
from . import primitives as graph
from .builder import GraphBuilder, element_of, number_of, shape_of


def behind_the_work(op: graph.GraphOp, build: GraphBuilder) -> SSAValue | None:
    """The operation's result as a broadcast of a smaller tensor, if its operands allow that."""
    if not any(isinstance(operand.owner, graph.BroadcastOp) for operand in op.operands):
        return None
    match op:
        case graph.ElementwiseOp() | graph.CastOp():
            small = _elementwise(op, build)
        case graph.BroadcastOp():
            small = _unrepeated(op.source, build)
        case graph.ReshapeOp():
            small = _with_other_unit_axes(op, build)
        case graph.GatherOp() if isinstance(op.indices.owner, graph.BroadcastOp):
            indices = build.reshape(_unrepeated(op.indices, build), _own_shape(op.indices))
            small = build.gather(op.table, indices, op.along)
        case _:
            return None
    return None if small is None else build.add(graph.BroadcastOp([small], op.type))


def _own_shape(value: SSAValue) -> Shape:
    """Its shape, with 1 for each axis along which it only repeats."""
    rank = len(shape_of(value))
    if isinstance(value.owner, graph.BroadcastOp):
        own = shape_of(value.owner.source)
        return (1,) * (rank - len(own)) + own
    return shape_of(value) if number_of(value) is None else (1,) * rank


def _unrepeated(value: SSAValue, build: GraphBuilder) -> SSAValue:
    if isinstance(value.owner, graph.BroadcastOp):
        return value.owner.source
    number = number_of(value)
    return value if number is None else build.splat(number, element_of(value))


def _elementwise(op: graph.GraphOp, build: GraphBuilder) -> SSAValue | None:
    if graph.broadcast_shape(list(map(_own_shape, op.operands))) == op.type.shape:
        return None
    operands = [_unrepeated(operand, build) for operand in op.operands]
    shape = graph.broadcast_shape(list(map(shape_of, operands))) or ()
    return build.add(op.__class__(operands, TensorType.of(op.type.element, shape)))


def _with_other_unit_axes(op: graph.ReshapeOp, build: GraphBuilder) -> SSAValue | None:
    whole = shape_of(op.source)
    if [size for size in whole if size != 1] != [size for size in op.type.shape if size != 1]:
        return None
    kept = (own for own, size in zip(_own_shape(op.source), whole, strict=True) if size != 1)
    shape = [1 if size == 1 else next(kept) for size in op.type.shape]
    return build.reshape(_unrepeated(op.source, build), shape)
