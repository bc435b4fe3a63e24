from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from ...analysis.footprints import Footprints
from ...analysis.live_ranges import LiveRange, lowest_address
from ...dialects import model, tile
from ...dialects.common import sizes
from ...dialects.common.editing import inserter_before, remove_dead_code, replace_by
from ...dialects.common.emitter import Int, aligned, maximum, round_up
from ...dialects.common.kernels import InvocationBase
from ...dialects.common.traversal import users
from ...dialects.model import interface
from ...dialects.model.builder import HostBuilder

_MOST_STEPS_BACK = 2
"""A launch that moved further would keep its result alive, and out of L2, for long."""


@dataclass(frozen=True)
class PlanMemoryPass(ModulePass):
    """Place intermediate tensors in one workspace, sharing bytes where lifetimes do not overlap.

        %t = model.alloc : f32[n, 64]   ->   %t = model.place %offset : f32[n, 64]

    Which tensor lies above which is fixed now. The offsets follow from the sizes, so scalar code
    computes them at launch if sizes are symbolic. The model's outputs keep memory of their own,
    and so does a tiling, which may be written while any kernel runs.

    `concurrent` prepares for `superkernel-dataflow-sync`. Independent launches move next to each
    other, and their tensors share no bytes.
    """

    name = "tile-plan-memory"

    concurrent: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in interface.functions(op):
            _plan(function, self.concurrent)


def _in_steps(function: func.FuncOp) -> dict[Operation, int]:
    """Sort the launches into steps, within which none needs another."""
    launches = [op for op in function.walk() if isinstance(op, InvocationBase)]
    if any(op.parent is not function.body.block for op in launches):
        return {}
    footprints, steps = Footprints(), dict[Operation, int]()
    last_write: dict[SSAValue, int] = {}
    last_use: dict[SSAValue, int] = {}
    latest = 0
    for op in launches:
        own = footprints.of(op)
        needs = [
            *(last_write.get(x, -1) for x in own.reads),
            *(last_use.get(x, -1) for x in own.writes),
        ]
        earliest = 0 if isinstance(op, tile.TilingOp) else max(latest - _MOST_STEPS_BACK, 0)
        steps[op] = step = max(earliest, *(need + 1 for need in needs), 0)
        last_write.update(dict.fromkeys(own.writes, step))
        last_use.update((x, max(step, last_use.get(x, 0))) for x in own.touched)
        latest = max(latest, step)
    for op in sorted(launches, key=lambda op: (steps[op], not isinstance(op, tile.TilingOp))):
        op.detach()
        inserter_before(interface.returned(function))(op)
    return steps


def _plan(function: func.FuncOp, concurrent: bool) -> None:
    block, alignment = function.body.block, model.PlaceOp.ALIGNMENT_BYTES
    if any(isinstance(op, model.PlaceOp) for op in block.ops):
        return
    position = {op: index for index, op in enumerate(block.ops)}
    position.update(steps := _in_steps(function) if concurrent else {})
    kept_apart = {
        x for op in block.ops if isinstance(op, tile.TilingOp) for x in Footprints().of(op).writes
    }
    live_ranges: dict[model.AllocOp, LiveRange] = {}
    for op in block.ops:
        if (
            isinstance(op, model.AllocOp)
            and op.result not in kept_apart
            and interface.returned(function) not in users(op.result)
        ):
            uses = [
                position[block.find_ancestor_op_in_block(user) or op] for user in users(op.result)
            ]
            size = aligned(max(sizes.nominal(op.result.type.size_bytes), 1), alignment)
            live_ranges[op] = LiveRange(size, min(uses, default=0), max(uses, default=0))
    if not live_ranges:
        return
    placed: list[LiveRange] = []
    for live_range in sorted(live_ranges.values(), key=lambda live_range: -live_range.size_bytes):
        live_range.address = lowest_address(live_range, placed, alignment)
        placed.append(live_range)
    host = HostBuilder(inserter_before(next(iter(live_ranges))))
    ends: dict[LiveRange, Int] = {}
    offsets: dict[model.AllocOp, Int] = {}
    for op, live_range in sorted(live_ranges.items(), key=lambda entry: entry[1].address):
        host.location = op.location
        offsets[op] = maximum(
            0, *dict.fromkeys(end for other, end in ends.items() if other.meets(live_range))
        )
        ends[live_range] = offsets[op] + round_up(host.size(op.result.type.size_bytes), alignment)
    places = {
        op: model.PlaceOp(
            host.value(offsets[op]), op.result.type, (t.first, t.last) if steps else ()
        )
        for op, t in live_ranges.items()
    }
    for op, place in places.items():
        place.location, place.result.name_hint = op.location, op.result.name_hint
        inserter_before(op)(place)
        replace_by(op, place.result)
    remove_dead_code(block)
