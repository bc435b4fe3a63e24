import itertools
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block, Operation, Region
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from ...analysis.cost.prices import (
    barrier_us,
    closing_counters_us,
    counter_us,
    flags_launch_us,
    long_call_bytes,
    poll_pause_cycles,
)
from ...analysis.module_target import cube_cores_of, target_of
from ...analysis.superkernel.counter_plan import NO_COUNTER, CounterPlan, Signal, plan_counters
from ...analysis.superkernel.handovers import prepares_an_operand
from ...analysis.superkernel.sequence import (
    BEFORE_POLLING,
    FOR_NEXT_CALL,
    Step,
    SuperKernel,
    insert,
    superkernels,
)
from ...dialects import aicore
from ...dialects.aicore import Pipe, Unit, barriers
from ...dialects.aicore.hardware import COUNTER_IDS
from ...dialects.aicore.sync import CUBE_AND_VECTORS
from ...dialects.common.editing import inserter_before
from ...dialects.common.emitter import Emitter, Int, bounds, compute, item
from ...dialects.common.scalar_facts import ScalarFacts
from ...dialects.common.sizes import Size
from ...dialects.common.syntax import Item
from ...dialects.common.traversal import walk
from ...dialects.model import tensor_type
from ...dialects.model.builder import HostBuilder
from ...targets import Target

_WAKE = barriers.Signal(barriers.AWAKE, CUBE_AND_VECTORS)
_SLEEP = barriers.Signal(barriers.AWAKE)


@dataclass(frozen=True)
class CounterSyncPass(ModulePass):
    """Replace barriers by counters, so that a core waits only for the calls whose results it needs.

        call @norm blocks 1              call @norm blocks 1
        barrier                    ->    its core: pipe_barrier all; raise_counter id 1
        call @matmul blocks 12           expect_counter id 1 raises 1
                                         its cores: wait_counter id 1
                                         call @matmul blocks 12

    A call waits for those that write what it touches, or read what it writes, unless another wait
    implies that. A barrier stays where the target makes it cheaper, and at a notify. The layers of
    a model count on in the same counters, and the last call's cores reset them. Vector cores that
    prepare an operand get their group's flags for the scratch, and so need not wait for a counter
    until they touch a result.

    It leaves combined cores alone, which have no atomic scalar store. Run it after
    `superkernel-dataflow-sync`, and before the other passes that change barriers.
    """

    name = "superkernel-counter-sync"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op)
        for merged in superkernels(op):
            if merged.unit is not Unit.COMBINED and _has_plain_boundaries(merged):
                replaced = _Choice(merged, target, cube_cores_of(op, target)).dearer_barriers()
                if replaced:
                    _replace(merged, replaced, target)


def _has_plain_boundaries(merged: SuperKernel) -> bool:
    plain: list[barriers.Barrier] = [barriers.full(merged.unit), barriers.WITHIN_GROUPS, {}]
    has_counters = any(isinstance(op, aicore.CounterOp) for x in merged.code for op in walk(x))
    return not has_counters and all(x.barrier in plain or x.has_notify for x in merged.steps[1:])


class _Choice:
    def __init__(self, merged: SuperKernel, target: Target, cubes: int):
        self.merged = merged
        self.target = target
        self.cubes = cubes
        self.facts = ScalarFacts()

    def block_range(self, step: Step) -> tuple[float, float]:
        blocks = step.call.blocks
        low, high = bounds(self.facts.of(self.merged.outside.get(blocks, blocks)))
        is_vector = step.kinds == (Unit.VECTOR,)
        return low, min(high, self.cubes * (self.sharers if is_vector else 1))

    @property
    def sharers(self) -> int:
        return self.target.chip.vector_cores_per_cube

    def dearer_barriers(self) -> list[Step]:
        """The steps whose barrier costs more than a counter would."""
        steps = self.merged.steps
        starts = [0, *(at for at, step in enumerate(steps) if step.follows_barrier), len(steps)]
        phases = [steps[start:stop] for start, stop in itertools.pairwise(starts)]
        gains = {
            after[0]: self.gain_us(*pair)
            for pair in itertools.pairwise(phases)
            for after in pair[1:]
        }
        replaced = [step for step, gain in gains.items() if gain > 0]
        if replaced and replaced[-1] is phases[-1][0]:
            # A last barrier would let the counters be reset without a further wait.
            gain = gains[replaced[-1]] - closing_counters_us(self.target)
            if self.merged.unit is not Unit.MIX and len(replaced) == len(gains):
                gain += flags_launch_us(self.target)
            if gain <= 0:
                replaced.pop()
        return replaced

    def gain_us(self, before: Sequence[Step], after: Sequence[Step]) -> float:
        # A call on no blocks would not pass on what it has waited for.
        if after[0].has_notify or any(self.block_range(x)[0] < 1 for x in (*before, *after)):
            return 0.0
        raisers = max(
            self.block_range(x)[1] * (self.sharers if len(x.kinds) > 1 else 1) for x in before
        )
        pollers = max(self.block_range(x)[1] for x in after)
        if self.merged.unit is Unit.MIX:
            meeting = self.cubes
            hops = 1 + sum(any(Unit.VECTOR in x.kinds for x in side) for side in (before, after))
        else:
            meeting = max(self.block_range(step)[1] for step in self.merged.steps)
            hops = 1
        # Cores arrive at different times, so about half of their signals are served already.
        return barrier_us(self.target, int(meeting) // 2, hops) - counter_us(
            self.target, raisers, pollers
        )


def _replace(merged: SuperKernel, replaced: Sequence[Step], target: Target) -> None:
    prepares = cache(prepares_an_operand)
    before = {step: step.barrier for step in merged.steps}
    for step in replaced:
        merged.set_barrier(step, {})
    scratch_is_in_use = False
    for step in merged.steps:
        scratch_is_in_use &= not step.follows_barrier
        if scratch_is_in_use and prepares(step.callee):
            merged.set_barrier(step, barriers.WITHIN_GROUPS)
        scratch_is_in_use |= len(step.kinds) > 1

    plan = plan_counters(merged, set(replaced))
    if plan.highest < COUNTER_IDS:
        _Writer(merged, target).write(plan)
        return
    for step, barrier in before.items():
        if barrier is not None:
            merged.set_barrier(step, barrier)


class _Writer:
    def __init__(self, merged: SuperKernel, target: Target):
        self.merged = merged
        self.target = target
        self.pollers: dict[Signal, Int] = {}
        self.sharers = target.chip.vector_cores_per_cube
        self.shared: list[Operation] = []
        """The scalar code that tells a core its calls. It runs once, before the first."""
        self.scalars = Emitter(self.shared.append)
        self.value = cache(self._value)
        self.host = HostBuilder(lambda op: inserter_before(merged.launch)(op))
        self.is_long = cache(self._is_long)

    def _value(self, of: Item) -> Int:
        return of if isinstance(of, int) else self.scalars.index(of, 0)

    def own_block(self, step: Step) -> Int:
        """This core's block in the call. It is out of range if the core skips the call."""
        number: Int = self.scalars.shared(aicore.BlockIdOp, 0, aicore.BlockIdOp, 0)
        if self.merged.unit is Unit.MIX and step.kinds == (Unit.VECTOR,):
            own = self.scalars.shared(aicore.SubBlockIdOp, 0, aicore.SubBlockIdOp, 0)
            number = number * self.sharers + own
        return number - self.value(step.call.first_block)

    def on_blocks(
        self, step: Step, kind: Unit | None, ops: Sequence[Operation], blocks: Item | None = None
    ) -> list[Operation]:
        """`ops` on the call's cores of this kind or, with None, of all its kinds."""
        own = self.own_block(step)
        count = self.value(step.call.blocks if blocks is None else blocks)
        if step.call.first_block != 0:
            own = self.scalars.select(compute("slt", own, 0), count, own)
        is_inside = compute("slt", own, count)
        branch = scf.IfOp(self.scalars.value(is_inside), [], Region(Block([*ops, scf.YieldOp()])))
        if kind is None and len(step.kinds) > 1:
            return [branch]
        return barriers.on(kind or step.callee.unit.data, self.merged.unit, [branch])

    def count_pollers(self, plan: CounterPlan) -> None:
        groups: defaultdict[Signal, dict[Hashable, Int]] = defaultdict(dict)
        for step, own in zip(self.merged.steps, plan.calls, strict=True):
            for kind, signals in own.waits.items():
                in_a_block = barriers.cores_in_a_block(kind, step.callee.unit.data, self.sharers)
                for signal in signals:
                    groups[signal][kind, step.cores] = self.value(step.call.blocks) * in_a_block
        self.pollers = {signal: sum(cores.values()) for signal, cores in groups.items()}

    def waits(self, signals: Sequence[Signal]) -> list[Operation]:
        pauses = (poll_pause_cycles(self.target, self.pollers.get(x, 1)) for x in signals)
        return [
            aicore.WaitCounterOp(x.id, item(pause))
            for x, pause in zip(signals, pauses, strict=True)
        ]

    def write(self, plan: CounterPlan) -> None:
        self.count_pollers(plan)
        last_of_long = self.sleeping_through(plan)
        for step, own in zip(self.merged.steps, plan.calls, strict=True):
            for kind, signals in own.waits.items():
                if signals:
                    (waiting,) = self.on_blocks(step, kind, self.waits(signals))
                    waiting.attributes[FOR_NEXT_CALL] = UnitAttr()
                    insert([waiting], InsertPoint.before(step.call), step.call)
            ops: list[Operation] = []
            if own.late_waits:
                ops += self.on_blocks(step, Unit.VECTOR, self.waits(own.late_waits))
            if step is self.merged.steps[-1]:
                ops += self.shared_resets(step, plan.finished)
            if own.raises is not None:
                ops += self.raising(step, own.raises.id)
                if step in last_of_long:
                    ops += self.waking(last_of_long[step])
            if step is self.merged.steps[-1] and plan.closing:
                resets = map(aicore.ResetCounterOp, range(plan.finished + 1, plan.highest + 1))
                ops += self.on_blocks(step, step.kinds[-1], [*self.waits(plan.closing), *resets], 1)
            insert(ops, InsertPoint.after(step.call), step.call)
        body = self.merged.kernel.body.block
        insert(self.shared, InsertPoint.at_start(body), self.merged.kernel)

    def sleeping_through(self, plan: CounterPlan) -> dict[Step, Int]:
        """The calls of one kind of core for which the other kind waits, each with 1 if it is long.

        To poll for so long would slow the call's own loads. So each core sleeps until a flag says
        that its own group is done.
        """
        steps = self.merged.steps
        found: dict[Step, Int] = {}
        for number, (step, own) in enumerate(zip(steps, plan.calls, strict=True)):
            if own.raises is None or number + 1 not in own.raises.waiters or step is steps[-1]:
                continue
            raisers = [steps[at] for at in own.raises.steps]
            kinds = {kind for raiser in raisers for kind in raiser.kinds}
            waiting = {kind for kind, signals in plan.calls[number + 1].waits.items() if signals}
            if len(kinds) == 1 and waiting - kinds:
                tensors = {x for raiser in raisers for x in self.merged.footprint(raiser).touched}
                found[step] = self.is_long(sum(tensor_type(x).size_bytes for x in tensors))
        return found

    def _is_long(self, touched_bytes: Size) -> Int:
        shortest = long_call_bytes(self.target)
        on_host = compute("sge", self.host.size(touched_bytes), shortest)
        if isinstance(on_host, int):
            return on_host
        given = self.merged.pass_in(self.host.value(self.host.select(on_host, 1, 0)), "is_long")
        return compute("ne", self.value(given), 0)

    def waking(self, is_long: Int) -> list[Operation]:
        if is_long == 0:
            return []
        ops: list[Operation] = [
            *barriers.on(
                Unit.VECTOR, Unit.MIX, [_WAKE.operation(Unit.VECTOR), _SLEEP.operation(Unit.VECTOR)]
            ),
            *barriers.on(
                Unit.CUBE, Unit.MIX, [_SLEEP.operation(Unit.CUBE), _WAKE.operation(Unit.CUBE)]
            ),
        ]
        if not isinstance(is_long, int):
            ops = [scf.IfOp(is_long.value, [], Region(Block([*ops, scf.YieldOp()])))]
        for op in ops:
            op.attributes[BEFORE_POLLING] = UnitAttr()
        return ops

    def raising(self, step: Step, id: int) -> list[Operation]:
        raising = [aicore.PipeBarrierOp(Pipe.ALL), aicore.RaiseCounterOp(id)]
        cores_in_a_block = 1 + self.sharers if len(step.kinds) > 1 else 1
        raises = self.value(step.call.blocks) * cores_in_a_block
        return [*self.on_blocks(step, None, raising), aicore.ExpectCounterOp(id, item(raises))]

    def shared_resets(self, step: Step, count: int) -> list[Operation]:
        """They run while the call's last stores are still under way."""
        if count == 0:
            return []
        first = self.own_block(step) + (NO_COUNTER + 1)
        limits = map(self.scalars.value, (first, count + 1, self.value(step.call.blocks)))
        body = Block(arg_types=[self.scalars.value(first).type])
        body.add_ops([aicore.ResetCounterOp(body.args[0]), scf.YieldOp()])
        start, stop, stride = limits
        return self.on_blocks(step, step.kinds[-1], [scf.ForOp(start, stop, stride, [], body)])
