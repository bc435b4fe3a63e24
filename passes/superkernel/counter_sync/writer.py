"""Writes the raises, waits and resets of a plan into a SuperKernel."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import cache

from xdsl.dialects import scf
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Operation, Region
from xdsl.rewriter import InsertPoint

from ....analysis.cost.prices import (
    long_call_bytes,
    poll_pause_cycles,
)
from ....analysis.superkernel.counter_plan import (
    EVERY_BLOCK,
    NO_COUNTER,
    CounterPlan,
    CounterRound,
    PerBlock,
)
from ....analysis.superkernel.sequence import (
    BEFORE_POLLING,
    FOR_NEXT_CALL,
    Step,
    SuperKernel,
    insert,
)
from ....dialects import aicore
from ....dialects.aicore import Pipe, Unit, barriers
from ....dialects.aicore.sync import CUBE_AND_VECTORS
from ....dialects.common.editing import inserter_before
from ....dialects.common.emitter import Emitter, Int, compute, item, maximum
from ....dialects.common.sizes import Size
from ....dialects.common.syntax import Item
from ....dialects.model import tensor_type
from ....dialects.model.builder import HostBuilder
from ....targets import Target

_WAKE = barriers.Signal(barriers.AWAKE, CUBE_AND_VECTORS)
_SLEEP = barriers.Signal(barriers.AWAKE)


class Writer:
    def __init__(self, merged: SuperKernel, target: Target):
        self.merged = merged
        self.target = target
        self.pollers: dict[CounterRound, Int] = {}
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
            number = number * self.sharers + self.own_sub_block()
        return number - self.value(step.call.first_block)

    def own_sub_block(self) -> Int:
        return self.scalars.shared(aicore.SubBlockIdOp, 0, aicore.SubBlockIdOp, 0)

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
        groups: defaultdict[CounterRound, dict[Hashable, Int]] = defaultdict(dict)
        for step, own in zip(self.merged.steps, plan.calls, strict=True):
            for kind, waits in own.waits.items():
                in_a_block = barriers.cores_in_a_block(kind, step.callee.unit.data, self.sharers)
                for wait in waits:
                    for signal, blocks in wait.items():
                        groups[signal][kind, step.cores] = self.count(step, blocks) * in_a_block
        self.pollers = {signal: sum(cores.values()) for signal, cores in groups.items()}

    def count(self, step: Step, blocks: int) -> Int:
        return self.value(step.call.blocks) if blocks == EVERY_BLOCK else blocks.bit_count()

    def own_id(self, step: Step, signals: PerBlock) -> Item:
        """The id of the signal that this core's block has."""
        id: Int = NO_COUNTER
        for signal, blocks in signals.items():
            if blocks == EVERY_BLOCK:
                return signal.id
            bit = compute("andi", compute("shrsi", blocks, maximum(self.own_block(step), 0)), 1)
            id = self.scalars.select(compute("ne", bit, 0), signal.id, id)
        return item(id)

    def own_raised_id(self, step: Step, signals: PerBlock) -> Item:
        """As `own_id`, but the further vector cores of a crowded call have ids of their own."""
        id = self.own_id(step, signals)
        for signal in signals:
            if signal.sub_block is not None and signal.sub_block > 0:
                is_own = compute("eq", self.own_sub_block(), signal.sub_block)
                id = item(self.scalars.select(is_own, signal.id, self.value(id)))
        return id

    def waits(self, step: Step, waits: Sequence[PerBlock]) -> list[Operation]:
        ops: list[Operation] = []
        for wait in waits:
            pollers = maximum(*(self.pollers.get(signal, 1) for signal in wait))
            pause = poll_pause_cycles(self.target, pollers)
            ops.append(aicore.WaitCounterOp(self.own_id(step, wait), item(pause)))
        return ops

    def write(self, plan: CounterPlan) -> None:
        self.count_pollers(plan)
        last_of_long = self.long_call_conditions(plan)
        for step, own in zip(self.merged.steps, plan.calls, strict=True):
            for kind, signals in own.waits.items():
                if signals:
                    (waiting,) = self.on_blocks(step, kind, self.waits(step, signals))
                    waiting.attributes[FOR_NEXT_CALL] = UnitAttr()
                    insert([waiting], InsertPoint.before(step.call), step.call)
            ops: list[Operation] = []
            if own.late_waits:
                ops += self.on_blocks(step, Unit.VECTOR, self.waits(step, own.late_waits))
            if step is self.merged.steps[-1]:
                ops += self.shared_resets(step, plan.last_finished_id)
            if own.raises:
                ops += self.raising(step, own.raises)
                if step in last_of_long:
                    ops += self.waking(last_of_long[step])
            if step is self.merged.steps[-1] and plan.closing:
                resets = map(
                    aicore.ResetCounterOp, range(plan.last_finished_id + 1, plan.highest_id + 1)
                )
                closing = [*self.waits(step, plan.closing), *resets]
                ops += self.on_blocks(step, step.kinds[-1], closing, 1)
            insert(ops, InsertPoint.after(step.call), step.call)
        body = self.merged.kernel.body.block
        insert(self.shared, InsertPoint.at_start(body), self.merged.kernel)

    def long_call_conditions(self, plan: CounterPlan) -> dict[Step, Int]:
        """The calls of one kind of core for which the other kind waits, each with 1 if it is long.

        To poll for so long would slow the call's own loads. So each core sleeps until a flag says
        that its own group is done.
        """
        steps = self.merged.steps
        found: dict[Step, Int] = {}
        for number, (step, own) in enumerate(zip(steps, plan.calls, strict=True)):
            signal = next(iter(own.raises), None)
            if signal is None or number + 1 not in signal.waiting_calls or step is steps[-1]:
                continue
            raisers = [steps[at] for at in signal.steps]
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

    def raising(self, step: Step, signals: PerBlock) -> list[Operation]:
        id = self.own_raised_id(step, signals)
        ops = self.on_blocks(
            step, None, [aicore.PipeBarrierOp(Pipe.ALL), aicore.RaiseCounterOp(id)]
        )
        for signal, blocks in signals.items():
            raises = self.count(step, blocks) * self.raisers_in_a_block(step, signal)
            ops.append(aicore.ExpectCounterOp(signal.id, item(raises)))
        return ops

    def raisers_in_a_block(self, step: Step, signal: CounterRound) -> int:
        if signal.sub_block is not None:
            has_cube_core = signal.sub_block == 0
            return 2 if has_cube_core else 1
        return 1 + self.sharers if len(step.kinds) > 1 else 1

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
