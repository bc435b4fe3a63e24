"""Finds the dimension that replicas of a model can share, and checks that nothing mixes it."""

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from ...dialects import graph, model
from ...dialects.common import sizes
from ...dialects.common.sizes import Size
from ...dialects.graph.builder import shape_of
from ...dialects.model import interface
from .cuts import CannotCut, Cut, operand_cuts
from .mixtures import mixtures

_ALONG_AN_AXIS = (graph.ArgmaxOp, graph.TopKOp, graph.PickOp)


def batch_dimension(function: func.FuncOp) -> str | None:
    """The name on the first axis of the first input."""
    shapes = [port.type.shape for port in interface.inputs(function)]
    return sizes.dimension_name(shapes[0][0]) if shapes and shapes[0] else None


def mixing_operation(function: func.FuncOp, batch: str) -> Operation | None:
    """The first operation whose result for one entry of the batch may depend on the others."""
    ports = (*interface.inputs(function), *interface.outputs(function))
    for port in ports:
        named = [size for size in port.type.shape if _mentions(size, batch)]
        if named not in ([], [sizes.dimension(batch)]):
            return function
    sorting = {op for mixture in mixtures(function) for op in mixture.operations}
    for op in function.body.ops:
        is_a_fact = not op.results and op.dialect_name() in ("model", "func")
        if op not in sorting and not is_a_fact and not _keeps_entries_apart(op, batch):
            return op
    return None


def _mentions(size: Size, batch: str) -> bool:
    return batch in sizes.dimensions_of(size)


def _batch_axes(value: SSAValue, batch: str) -> list[int]:
    if not isinstance(value.type, model.TensorType):
        return []
    return [axis for axis, size in enumerate(shape_of(value)) if _mentions(size, batch)]


def _keeps_entries_apart(op: Operation, batch: str) -> bool:
    shapes = (x.data for x in op.properties.values() if isinstance(x, model.ShapeAttr))
    if any(_mentions(size, batch) for shape in shapes for size in shape):
        return False
    given = [_batch_axes(operand, batch) for operand in op.operands]
    results = [axis for result in op.results for axis in _batch_axes(result, batch)]
    if isinstance(op, graph.ScatterOp) and not results:
        # Each entry writes slots of its own, if the model says that it has a paged cache.
        function = op.parent_op()
        assert isinstance(function, func.FuncOp)
        return not any(given) or any(port.role for port in interface.inputs(function))
    if len(results) != 1:
        return not results and not any(given)
    (axis,) = results
    if isinstance(op, _ALONG_AN_AXIS):
        return axis != op.along and all(own == [axis] for own in given)
    if isinstance(op, graph.AttentionOp | graph.PagedAttentionOp):
        return axis == 0 and all(own in ([], [0]) for own in given)
    if isinstance(op, graph.WindowsOp):
        return axis == 0 and op.along != 0
    try:
        cuts = operand_cuts(op, Cut(axis, 1))
    except CannotCut:
        return False
    return given == [[] if cut is None else [cut.axis] for cut in cuts]
