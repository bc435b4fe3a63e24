"""Finds the blocks in which rows are sorted by expert, worked on, and gathered back."""

from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from ...dialects import graph
from ...dialects.common.traversal import users
from ...dialects.graph.builder import shape_of
from .cuts import CannotCut, Cut, operand_cuts

_ROWS = Cut(0, 1)


@dataclass(frozen=True)
class Mixture:
    places: graph.SortedPlacesOp
    sizes: graph.GroupSizesOp
    placing: graph.PlaceRowsOp
    on_rows: list[graph.GraphOp]
    """The operations between, each of whose rows comes from the same row of its operands."""
    gathering: graph.GatherOp

    @property
    def experts(self) -> int:
        return self.places.groups.value.data

    @property
    def matmuls(self) -> list[graph.GroupedMatmulOp]:
        return [op for op in self.on_rows if isinstance(op, graph.GroupedMatmulOp)]

    @property
    def operations(self) -> list[Operation]:
        return [self.places, self.sizes, self.placing, *self.on_rows, self.gathering]


def mixtures(function: func.FuncOp) -> list[Mixture]:
    found = (_mixture(op) for op in function.body.ops if isinstance(op, graph.SortedPlacesOp))
    return [mixture for mixture in found if mixture is not None]


def _mixture(places: graph.SortedPlacesOp) -> Mixture | None:
    readers = sorted(users(places.result), key=lambda op: op.name)
    sizes = [op for op in users(places.source) if isinstance(op, graph.GroupSizesOp)]
    match (*readers, *sizes):
        case (graph.GatherOp(along=0) as gathering, graph.PlaceRowsOp() as placing, counting):
            assert isinstance(counting, graph.GroupSizesOp)
        case _:
            return None
    rows: list[SSAValue] = [placing.result]
    on_rows: list[graph.GraphOp] = []
    for value in rows:
        for op in users(value):
            if isinstance(op, graph.GraphOp) and op is not gathering and op not in on_rows:
                on_rows.append(op)
                rows.append(op.result)
            elif not isinstance(op, graph.GraphOp):
                return None
    is_closed = gathering.table in rows and set(users(counting.result)) <= set(on_rows)
    if is_closed and all(_works_on_rows(op, rows, counting) for op in on_rows):
        return Mixture(places, counting, placing, on_rows, gathering)
    return None


def _works_on_rows(op: graph.GraphOp, rows: list[SSAValue], sizes: graph.GroupSizesOp) -> bool:
    if isinstance(op, graph.GroupedMatmulOp):
        return op.table is sizes.result
    if shape_of(op.result)[:1] != shape_of(rows[0])[:1]:
        return False
    try:
        cuts = operand_cuts(op, _ROWS)
    except CannotCut:
        return False
    pairs = zip(op.operands, cuts, strict=True)
    return all(cut == (_ROWS if operand in rows else None) for operand, cut in pairs)
