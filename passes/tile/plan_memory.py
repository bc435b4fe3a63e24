from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from ...analysis.footprints import Footprints, footprint
from ...analysis.live_ranges import LiveRange, lowest_address, neighbours_of
from ...dialects import model, tile
from ...dialects.common import sizes
from ...dialects.common.editing import inserter_before, replace_by
from ...dialects.common.emitter import Int, aligned, maximum, round_up
from ...dialects.common.kernels import InvocationBase
from ...dialects.common.traversal import users, walk
from ...dialects.model import interface
from ...dialects.model.builder import HostBuilder

_ALIGNMENT = model.PlaceOp.ALIGNMENT_BYTES
_MAX_STEPS_BACK = 2
"""A launch that moved further would keep its result alive, and out of L2, for long."""


@dataclass(frozen=True)
class PlanMemoryPass(ModulePass):
    """Place intermediate tensors in one workspace, sharing bytes where lifetimes do not overlap.

        %t = model.alloc : f32[n, 64]   ->   %t = model.place %offset : f32[n, 64]

    Which tensor lies above which is fixed now. The offsets follow from the sizes, so scalar code
    computes them at launch if sizes are symbolic. The model's outputs keep memory of their own,
    and so do a tiling, which may be written while any kernel runs, `model.choices`, which a
    timing run fills before it starts, and what a loop carries.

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
    launches = [op for op in walk(function) if isinstance(op, InvocationBase)]
    if any(op.parent is not function.body.block for op in launches):
        return {}
    footprints = Footprints()
    steps: dict[Operation, int] = {}
    last_write: dict[SSAValue, int] = {}
    last_use: dict[SSAValue, int] = {}
    latest = 0
    for op in launches:
        own = footprints.of(op)
        needs = [
            *(last_write.get(x, -1) for x in own.reads),
            *(last_use.get(x, -1) for x in own.writes),
        ]
        earliest = 0 if isinstance(op, tile.TilingOp) else max(latest - _MAX_STEPS_BACK, 0)
        steps[op] = step = max(earliest, *(need + 1 for need in needs), 0)
        last_write.update(dict.fromkeys(own.writes, step))
        last_use.update((x, max(step, last_use.get(x, 0))) for x in own.touched)
        latest = max(latest, step)
    for op in sorted(launches, key=lambda op: (steps[op], not isinstance(op, tile.TilingOp))):
        op.detach()
        inserter_before(interface.returned(function))(op)
    return steps


def _plan(function: func.FuncOp, concurrent: bool) -> None:
    block = function.body.block
    if any(isinstance(op, model.PlaceOp) for op in block.ops):
        return
    position = {op: index for index, op in enumerate(block.ops)}
    steps = _in_steps(function) if concurrent else {}
    position.update(steps)
    live_ranges = _live_ranges(function, position)
    if not live_ranges:
        return

    host = HostBuilder(inserter_before(next(iter(live_ranges))))
    offsets = _offsets(host, live_ranges)
    values = {op: host.value(offsets[op]) for op in live_ranges}
    for op, live_range in live_ranges.items():
        during = (live_range.first, live_range.last) if steps else ()
        place = model.PlaceOp(values[op], op.result.type, during)
        place.location = op.location
        place.result.name_hint = op.result.name_hint
        inserter_before(op)(place)
        replace_by(op, place.result)


def _live_ranges(
    function: func.FuncOp, position: Mapping[Operation, int]
) -> dict[model.AllocOp, LiveRange]:
    """Of the tensors that go into the workspace. A named dimension counts as its nominal size."""
    block = function.body.block
    kept_apart = set(interface.returned(function).operands)
    for op in block.ops:
        if isinstance(op, tile.TilingOp):
            kept_apart |= footprint(op).writes
        elif isinstance(op, model.ChoicesOp | model.CountsOp):
            kept_apart.add(op.tensor)
        elif isinstance(op, scf.ForOp):
            # These go on under other names, in the loop and after it.
            kept_apart.update(
                x for inner in walk(op) if isinstance(inner, scf.ForOp) for x in inner.iter_args
            )
    live_ranges: dict[model.AllocOp, LiveRange] = {}
    for op in block.ops:
        if isinstance(op, model.AllocOp) and op.result not in kept_apart:
            touching = [*users(op.result), *_producers_for_a_collective(op.result)]
            uses = [position[block.find_ancestor_op_in_block(x) or op] for x in touching]
            size = aligned(max(sizes.nominal(op.result.type.size_bytes), 1), _ALIGNMENT)
            live_ranges[op] = LiveRange(size, min(uses, default=0), max(uses, default=0))
    return live_ranges


def _producers_for_a_collective(tensor: SSAValue) -> Iterator[Operation]:
    """A collective's result counts as live from the time when its operand is made.

    If it took the bytes of what the kernels beside that producer read, it would wait for them all.
    """
    for op in users(tensor):
        has_a_window = any(isinstance(x.owner, model.WindowOp) for x in op.operands)
        if has_a_window and tensor in footprint(op).writes:
            source = op.operands[0]
            if isinstance(source.owner, model.AllocOp):
                yield from users(source)


def _offsets(
    host: HostBuilder, live_ranges: Mapping[model.AllocOp, LiveRange]
) -> dict[model.AllocOp, Int]:
    neighbours = neighbours_of(live_ranges.values())
    # A layout at nominal sizes decides which tensor lies above which.
    placed: set[LiveRange] = set()
    for live_range in sorted(live_ranges.values(), key=lambda live_range: -live_range.size_bytes):
        others = [other for other in neighbours[live_range] if other in placed]
        live_range.address = lowest_address(live_range, others, _ALIGNMENT)
        placed.add(live_range)

    # At the real sizes, each one starts where the highest of those below it ends.
    ends: dict[LiveRange, Int] = {}
    offsets: dict[model.AllocOp, Int] = {}
    rank: dict[LiveRange, int] = {}
    for op, live_range in sorted(live_ranges.items(), key=lambda entry: entry[1].address):
        host.location = op.location
        below = sorted((x for x in neighbours[live_range] if x in rank), key=rank.__getitem__)
        offsets[op] = maximum(0, *dict.fromkeys(ends[other] for other in below))
        ends[live_range] = offsets[op] + round_up(host.size(op.result.type.size_bytes), _ALIGNMENT)
        rank[live_range] = len(rank)
    return offsets
