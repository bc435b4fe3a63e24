from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ...analysis.graph.fusions import blaming, sources_of
from ...analysis.graph.indexing import Access
from ...analysis.planning.program import ProgramPlanning
from ...analysis.planning.vector import VectorPlanner
from ...dialects import graph
from ...dialects.common.emitter import aligned, known
from ...dialects.model import interface

_FEW_ITEMS = 128
"""With more work than this, a barrier costs little beside it."""
_MAX_CHANGE = 4
"""A step this many times larger or smaller than its own would cost more than a barrier does."""


@dataclass(frozen=True)
class AlignPartitionsPass(ModulePass):
    """Schedule a small vector fusion so that each core reads what it wrote in the fusion before.

        %a = graph.fusion  tile = [4, 384]        %a = graph.fusion  tile = [4, 384]
        %b = graph.fusion  (no schedule)     ->   %b = graph.fusion  tile = [1, 1536]

    `superkernel-dataflow-sync` can then drop the barrier between the two. The pass starts from the
    cost model's tile, and changes it only as far as that is about as fast. It takes fusions of
    fixed sizes that have no schedule, so run it before `graph-choose-schedules`.
    """

    name = "graph-align-partitions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in interface.functions(op):
            _align(ProgramPlanning(function))


@dataclass(frozen=True)
class _Run:
    """A tile that is one run of consecutive elements of a tensor."""

    side: int
    """The side along which the tiles follow each other."""
    elements_per_step: int


def _align(planning: ProgramPlanning) -> None:
    chunks: dict[SSAValue, int] = {}
    """For a tensor whose producer deals it out in equal runs, their elements."""
    aligned_already: dict[Hashable, tuple[graph.Schedule, int | None] | None] = {}
    for fusion, traced in planning.traced.items():
        is_one_vector_space = len(traced.spaces) == 1 and traced.spaces[0].kind == "vector"
        row = (1, *fusion.outputs[0].type.shape)[-1]
        if fusion.schedule is not None or not is_one_vector_space or not isinstance(row, int):
            continue
        given = tuple(chunks.get(value) for value in sources_of(fusion, traced))
        key = traced, given, row
        if key not in aligned_already:
            planner = planning.planner(fusion)
            assert isinstance(planner, VectorPlanner)
            with blaming(fusion):
                aligned_already[key] = _aligned_schedule(planner, given, row)
        if (found := aligned_already[key]) is not None:
            schedule, chunk = found
            fusion.set_schedules([schedule])
            if chunk is not None:
                chunks[fusion.outputs[0]] = chunk


def _aligned_schedule(
    planner: VectorPlanner, chunks: Sequence[int | None], row: int
) -> tuple[graph.Schedule, int | None] | None:
    """The schedule, and the chunks of its result. None if the fusion is no candidate."""
    space = planner.space
    if not all(isinstance(extent, int) for extent in space.extents):
        return None
    schedule = planner.choose()
    tiling = planner.tilings(schedule)[-1]
    if schedule.step != "whole" or tiling.streams or known(tiling.items) > _FEW_ITEMS:
        return None
    largest = planner.finder.largest_tiles()[-1]
    steps = list(schedule.tile)
    result = space.stores[0].access

    if _run_of(planner, result, steps) == _Run(1, 1):
        # Take whole rows of the result, which is how a reduction would read it.
        whole_rows = aligned(steps[1], row)
        if whole_rows <= min(largest[1], 2 * steps[1]):
            steps[1] = whole_rows

    for node in space.nodes:
        chunk = chunks[node.source] if node.kind == "load" else None
        run = _run_of(planner, node.access, steps)
        if chunk is None or run is None or chunk % run.elements_per_step:
            continue
        step = chunk // run.elements_per_step
        own = steps[run.side]
        if own <= _MAX_CHANGE * step and step <= min(largest[run.side], _MAX_CHANGE * own):
            steps[run.side] = step
            break

    run = _run_of(planner, result, steps)
    chunk = None if run is None else steps[run.side] * run.elements_per_step
    return replace(schedule, tile=tuple(steps)), chunk


def _run_of(planner: VectorPlanner, access: Access, steps: Sequence[int]) -> _Run | None:
    space = planner.space
    roles = planner.roles
    rows, columns = planner.extents
    if roles.outer or access.offset != 0 or access.stride(roles.columns) != 1:
        return None
    if rows == 1 and roles.columns != space.inner:
        return _Run(1, 1)
    is_dense = access.stride(roles.rows) == columns == steps[1]
    return _Run(0, steps[1]) if is_dense and roles.rows != space.inner else None
