"""Works out which values an integer input may have, so that seeded inputs are valid and typical."""

from collections.abc import Iterator
from dataclasses import replace

from xdsl.ir import SSAValue

from ..dialects import graph, sizes
from ..dialects.interface import Port
from ..dialects.sizes import Size


def with_valid_range(port: Port, argument: SSAValue) -> Port:
    """A limit that the port has already stays."""
    ranges = [found for found in _ranges(argument) if found[0] != 0]
    if port.limit is not None or not ranges:
        return port
    limit, example = min(ranges, key=lambda found: sizes.nominal(found[0]))
    return replace(port, limit=limit, example=port.example or example)


def _ranges(value: SSAValue) -> Iterator[tuple[Size, str | None]]:
    """For each use as an index, directly or through views and casts: the limit and the example."""
    for use in value.uses:
        op, index = use.operation, use.index
        if isinstance(op, graph.GatherOp) and index == 1:
            size = op.input_type().shape[op.along]
            yield size if isinstance(size, int) else 1, None
        elif isinstance(op, graph.ScatterOp) and index == 1:
            yield op.slot_count, "distinct"
        elif isinstance(op, graph.PagesOp | graph.PagedAttentionOp):
            table = len(op.operands) - 2
            blocks, size = op.input_type(table - 1).shape[:2]
            if index == table:
                yield blocks, "distinct"
            elif index == table + 1:
                yield op.input_type(table).shape[1] * size + 1, "largest"
        elif isinstance(op, graph.ViewOp | graph.CastOp) and not op.type.element.is_float:
            yield from _ranges(op.result)
