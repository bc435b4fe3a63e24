from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ...analysis.cost.gathers import Picks, gather_cycles, lookup_cycles
from ...analysis.cost.prices import further_kernel_cycles
from ...analysis.cost.trials import Dimensions, least_regret, trial_dimensions
from ...analysis.module_target import cube_cores_of, target_of
from ...dialects import graph
from ...dialects.common import sizes
from ...dialects.common.editing import inserter_before, remove_dead_code, replace_by
from ...dialects.common.elements import Element
from ...dialects.common.sizes import Shape
from ...dialects.graph.builder import GraphBuilder, element_of, shape_of
from ...dialects.model import interface
from ...targets import Target

_TRIAL_SIZES = (64, 512)
_LONGEST_RUN = 32
"""A gather of longer runs keeps its transfers, which then leave the vector unit free."""
_MARGIN = 1.25
"""The model is rough, so the other form must promise to be this many times as fast."""


@dataclass(frozen=True)
class PlanGathersPass(ModulePass):
    """Choose between a transfer for each index, and a table in UB that the vector unit picks from.

        graph.gather [32, 8] by [512, 512] axis 0   ->   graph.lookup [8, 32] by [1, 262144]

    The first form is `graph.gather` and the second `graph.lookup`, and the cost model turns each
    into the other, between views. A lookup wins with many indices, short runs and a small table.
    A named size is tried at 64 and at 512. A gather of i64 stays, since UB would narrow its table.
    """

    name = "graph-plan-gathers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op)
        cores = cube_cores_of(op, target) * target.chip.vector_cores_per_cube
        for function in interface.functions(op):
            for inner in list(function.body.ops):
                build = GraphBuilder(inserter_before(inner), inner.location)
                if isinstance(inner, graph.GatherOp) and _is_better_in_ub(inner, target, cores):
                    result = _as_lookup(inner, build)
                elif isinstance(inner, graph.LookupOp) and _is_better_moved(inner, target, cores):
                    result = _as_gather(inner, build)
                else:
                    continue
                replace_by(inner, build.add(graph.ReshapeOp([result], inner.type)))
            remove_dead_code(function.body.block)


def _sides(op: graph.GatherOp) -> Shape:
    """The tables before its axis, the entries along it, the run behind it, and the indices."""
    whole = op.input_type().shape
    before = sizes.product(whole[: op.along])
    run = sizes.product(whole[op.along + 1 :])
    return before, whole[op.along], run, op.input_type(1).count


def _is_better_in_ub(op: graph.GatherOp, target: Target, cores: int) -> bool:
    sides = _sides(op)
    _, _, run, indices = sides
    is_wide = op.type.element is Element.I64 and not isinstance(op.table.owner, graph.IotaOp)
    if is_wide or indices == 1 or not isinstance(run, int) or run > _LONGEST_RUN:
        return False

    def costs(dimensions: Dimensions) -> list[float]:
        numbers = (sizes.evaluate(side, dimensions) for side in sides)
        picks = Picks(*numbers, element_bytes=op.type.element.size_bytes)
        return [gather_cycles(target, cores, picks), _MARGIN * lookup_cycles(target, cores, picks)]

    return least_regret(costs, trial_dimensions(sides, _TRIAL_SIZES)) == 1


def _as_lookup(op: graph.GatherOp, build: GraphBuilder) -> SSAValue:
    before, entries, run, count = _sides(op)
    table = build.transpose(build.reshape(op.table, (before, entries, run)), (0, 2, 1))
    picked = build.lookup(table, build.reshape(op.indices, (1, 1, count)))
    return build.transpose(picked, (0, 2, 1))


@dataclass(frozen=True)
class _Axes:
    """The leading axes of a lookup, by which of its operands change along them."""

    of_both: list[int]
    of_table: list[int]
    of_indices: list[int]

    @staticmethod
    def of(op: graph.LookupOp) -> "_Axes":
        axes = _Axes([], [], [])
        pairs = zip(op.input_type(0).shape[:-1], op.input_type(1).shape, strict=False)
        for axis, (in_table, in_indices) in enumerate(pairs):
            if in_table == 1:
                axes.of_indices.append(axis)
            else:
                (axes.of_table if in_indices == 1 else axes.of_both).append(axis)
        return axes


def _count(shape: Shape, axes: list[int]) -> sizes.Size:
    return sizes.product(shape[axis] for axis in axes)


def _is_better_moved(op: graph.LookupOp, target: Target, cores: int) -> bool:
    shape = op.type.shape
    if shape[-1] == 1:
        return True  # No instruction of the vector unit would have more than one lane.
    axes = _Axes.of(op)
    sides = (
        _count(shape, axes.of_both),
        op.input_type().shape[-1],
        _count(shape, axes.of_table),
        _count(shape, [*axes.of_indices, -1]),
    )

    def costs(dimensions: Dimensions) -> list[float]:
        numbers = (sizes.evaluate(side, dimensions) for side in sides)
        picks = Picks(*numbers, element_bytes=op.type.element.size_bytes)
        flat = replace(picks, tables=1, indices=picks.tables * picks.indices)
        moving = gather_cycles(target, cores, flat)
        if axes.of_both:
            checking = replace(flat, run=1, element_bytes=4)
            moving += gather_cycles(target, cores, checking) + further_kernel_cycles(target, cores)
        return [lookup_cycles(target, cores, picks), _MARGIN * moving]

    return least_regret(costs, trial_dimensions(sides, _TRIAL_SIZES)) == 1


def _as_gather(op: graph.LookupOp, build: GraphBuilder) -> SSAValue:
    """The tables are laid end to end, and each index moves on to its own."""
    shape = op.type.shape
    axes = _Axes.of(op)
    last = len(shape) - 1
    tables = _count(shape, axes.of_both)
    entries = shape_of(op.table)[-1]
    table = build.transpose(op.table, [*axes.of_indices, *axes.of_both, last, *axes.of_table])
    table = build.reshape(table, (tables * entries, _count(shape, axes.of_table)))
    order = [*axes.of_both, *axes.of_indices, last, *axes.of_table]
    indices = build.transpose(op.indices, order)
    indices = build.reshape(indices, (tables, _count(shape, [*axes.of_indices, last])))
    if axes.of_both:
        element = element_of(indices)
        # A gather of the positions wraps a negative index, and reports one that is outside.
        checked = build.gather(build.iota(entries, element), indices, 0)
        starts = build.apply("mul", build.iota(tables, element), build.size(entries, element))
        indices = build.apply("add", checked, build.reshape(starts, (tables, 1)))
    picked = build.reshape(build.gather(table, indices, 0), [shape[axis] for axis in order])
    return build.transpose(picked, [order.index(axis) for axis in range(len(shape))])
