import itertools
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import IndexType, ModuleOp, StringAttr
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ....analysis.module_target import target_of
from ....analysis.superkernel.counter_plan import NO_COUNTER
from ....analysis.superkernel.handovers import programs_of
from ....analysis.superkernel.sequence import Step, SuperKernel, insert, on_blocks, superkernels
from ....dialects import aicore, model
from ....dialects.aicore import Memory, Pipe, Unit, barriers
from ....dialects.aicore.barriers import Signal
from ....dialects.aicore.flag_ids import free_flag_id
from ....dialects.aicore.structure import unit_around
from ....dialects.common.editing import erase_unused, inserter_before
from ....dialects.common.kernels import unused_symbol
from ....dialects.common.syntax import Item
from ....dialects.common.traversal import walk
from .early_raise import find_raise_after, first_closing_wait, leave_to_vector_cores, raise_inside
from .late_wait import wait_inside
from .run_ahead import find_run_ahead

_LOADS_TO_STORES = {(Pipe.MTE2, pipe) for pipe in barriers.STORING_PIPE.values()}
"""The pairs of pipes between which a split barrier needs a flag of its own."""

_Waits = dict[Unit, tuple[Signal, ...]]
_Counters = dict[Unit, list[tuple[Item, Item]]]
"""For each kind of core, the id and the pause of each wait for a counter."""
_GROUP_WAITS: _Waits = {
    Unit.CUBE: tuple(barriers.WITHIN_GROUPS[Unit.CUBE]),
    Unit.VECTOR: (Signal(barriers.CUBE_TO_VECTORS),),
}
"""What is left of a group's flags once the vector cores' set has moved up."""


@dataclass(frozen=True)
class EarlyStartPass(ModulePass):
    """Split each barrier. Its set queues behind the last store, and its wait moves into the next
    sub-kernel, past the scalar set-up and the loads of weights and inputs.

        call @a                         call @a
        pipe_barrier all                set_cross_flag fix
        set_cross_flag fix         ->   pipe_barrier all
        wait_cross_flag                 call @b.early   // set-up, weight, wait, a's result
        call @b

    A core drains its own pipes after the set, while the signal travels. That frees all its buffers
    and flag ids for the next sub-kernel. Cores that skip a call wait outside it. A boundary with a
    notify stays as it is. Vector cores that prepare a weight for their cube core wait only for
    their own group, until they touch what another may have written. A call's waits for counters
    move into it in the same way, and it gets their ids as arguments. So does the raise of a mix
    call's cube core, which then need not wait for the vector cores.
    """

    name = "superkernel-early-start"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for merged in superkernels(op):
            flag_id = free_flag_id(_LOADS_TO_STORES, merged.code, target_of(op).sync.flag_ids)
            if flag_id is not None:
                _Splitter(op, merged, flag_id).run()


def _operations(kind: Unit, signals: Sequence[Signal]) -> list[Operation]:
    return [signal.operation(kind) for signal in signals]


def _counter_waits(waits: Sequence[tuple[Item, Item]]) -> list[Operation]:
    return [aicore.WaitCounterOp(id, pause) for id, pause in waits]


def _take_counter_waits(step: Step) -> _Counters:
    """Erase the waits that can move into the sub-kernel, and return their ids."""
    ids: _Counters = {}
    for holder in step.counter_waits:
        waits = [op for op in walk(holder) if isinstance(op, aicore.WaitCounterOp)]
        kind = unit_around(waits[0]) if waits else None
        if kind is not None and kind in programs_of(step.callee):
            ids.setdefault(kind, []).extend((wait.id, wait.pause) for wait in waits)
            Rewriter.erase_op(holder)
    return ids


def _group_operations(kernel: aicore.KernelOp) -> set[Operation]:
    """The cross-core flags, and the transfers between a core and scratch."""
    return {
        op
        for op in walk(kernel)
        if isinstance(op, aicore.SetCrossFlagOp | aicore.WaitCrossFlagOp)
        or (
            isinstance(op, aicore.Instruction)
            and Memory.GM not in map(aicore.memory_of, op.buffers)
        )
    }


class _Splitter:
    def __init__(self, module: ModuleOp, merged: SuperKernel, flag_id: int):
        self.flag_id = flag_id
        self.module = module
        self.merged = merged
        self.sharers = target_of(module).chip.vector_cores_per_cube
        self.written = {x for step in merged.steps for x in merged.footprint(step).writes}
        self.variants: dict[Hashable, str] = {}
        self.most_counters: defaultdict[aicore.KernelOp, dict[Unit, int]] = defaultdict(dict)
        """How many counters each kind of core waits for in any call of a kernel."""
        self.raising_early = {
            step.callee
            for step in merged.steps
            if first_closing_wait(step.callee) and find_raise_after(step)
        }

    def run(self) -> None:
        steps = self.merged.steps
        found = {step: step.barrier for step in steps}
        waits: dict[Step, _Waits] = {step: {} for step in steps}
        for index, step in enumerate(steps):
            if found[step]:
                unordered = itertools.takewhile(
                    lambda later: found[later] == {} and not later.follows_counter,
                    steps[index + 1 :],
                )
                self.split(step, [step, *unordered], waits)
        counters = {step: _take_counter_waits(step) for step in steps}
        for step in steps:
            for kind, ids in counters[step].items():
                self.most_counters[step.callee][kind] = max(
                    self.most_counters[step.callee].get(kind, 0), len(ids)
                )
        for step in sorted(steps, key=lambda step: not (waits[step] or counters[step])):
            self.redirect(step, waits[step], counters[step])
        erase_unused(self.module, {step.callee for step in steps})

    def split(self, step: Step, following: Sequence[Step], waits: dict[Step, _Waits]) -> None:
        unit = self.merged.unit
        sets: list[Operation] = []
        rest: list[Operation] = []
        for kind, signals in (step.barrier or {}).items():
            count = next((i for i, s in enumerate(signals) if s.mode is None), len(signals))
            if count:
                # The loads must be over too, since the next sub-kernel may overwrite their source.
                pipes = Pipe.MTE2, barriers.STORING_PIPE[kind]
                loaded = (
                    aicore.SetFlagOp(*pipes, self.flag_id),
                    aicore.WaitFlagOp(*pipes, self.flag_id),
                )
                sets += barriers.on(kind, unit, [*loaded, *_operations(kind, signals[:count])])
            first = next((later for later in following if kind in later.kinds), None)
            if signals[count:] and first is not None and kind in programs_of(first.callee):
                waits[first][kind] = tuple(signals[count:])
            else:
                rest += barriers.on(kind, unit, _operations(kind, signals[count:]))
        self.merged.replace_boundary(step, [*sets, aicore.PipeBarrierOp(Pipe.ALL), *rest])

    def redirect(self, step: Step, waits: _Waits, counters: _Counters) -> None:
        """A call with nothing to wait for takes a variant too, whose code may be in the ICache."""
        merged = self.merged
        call = step.call
        if waits or counters:
            settled = tuple(
                i for i, x in enumerate(call.arguments) if self.is_settled(merged.outside.get(x, x))
            )
            key = step.callee, settled, frozenset(waits.items())
            if key not in self.variants:
                self.variants[key] = self.variants[step.callee] = self.variant(
                    step.callee, settled, waits
                )
        elif (key := step.callee) not in self.variants:
            return
        for kind, signals in waits.items():
            sharers = barriers.cores_in_a_block(step.callee.unit.data, merged.unit, self.sharers)
            skipping = on_blocks(
                call.first_block, call.blocks, False, _operations(kind, signals), sharers
            )
            insert(barriers.on(kind, merged.unit, skipping), InsertPoint.before(call), call)
        arguments = call.arguments
        for kind, count in self.most_counters[step.callee].items():
            own = counters.get(kind, [])
            for id, pause in [*own, *[(NO_COUNTER, 0)] * (count - len(own))]:
                arguments += [id, pause]
        if step.callee in self.raising_early:
            arguments.append(leave_to_vector_cores(find_raise_after(step)))
        arguments.append(int(bool(waits or counters)))
        merged.replace_call(step, self.variants[key], arguments, call.blocks, call.first_block)

    def is_settled(self, argument: Item) -> bool:
        return (
            isinstance(argument, SSAValue)
            and argument not in self.written
            and not isinstance(argument.owner, model.PlaceOp)
        )

    def variant(self, original: aicore.KernelOp, settled: Sequence[int], waits: _Waits) -> str:
        kernel = original.clone()
        name = unused_symbol(self.module, f"{original.sym_name.data}.early")
        kernel.sym_name = StringAttr(name)
        body = kernel.body.block
        kernel.early_variant_of = StringAttr(original.reported_name)
        inserter_before(original)(kernel)
        ids: _Counters = {}
        for kind, count in self.most_counters[original].items():
            for _ in range(count):
                id = body.insert_arg(IndexType(), len(body.args))
                id.name_hint = "counter"
                pause = body.insert_arg(IndexType(), len(body.args))
                pause.name_hint = "pause"
                ids.setdefault(kind, []).append((id, pause))
        raised = None
        if original in self.raising_early:
            raised = body.insert_arg(IndexType(), len(body.args))
            raised.name_hint = "raised"
        flag = body.insert_arg(IndexType(), len(body.args))
        flag.name_hint = "waits"
        parameters = {body.args[index] for index in settled}
        programs = programs_of(kernel)

        def place(kind: Unit, signals: Sequence[Signal], exempt: Collection[Operation]) -> None:
            if signals:
                make = partial(_operations, kind, signals)
                wait_inside(programs[kind], flag, make, parameters, exempt)

        if (ahead := find_run_ahead(programs, waits, parameters)) is None:
            for kind, signals in waits.items():
                place(kind, signals, ())
        else:
            place(Unit.VECTOR, waits[Unit.VECTOR], ahead.exempt)
            place(Unit.CUBE, waits[Unit.CUBE][ahead.within_group :], ahead.exempt)
            place(Unit.CUBE, waits[Unit.CUBE][: ahead.within_group], ())

        # A group's own flags guard its scratch, and leave only the tensors to the counters.
        within_group = _group_operations(kernel) if waits == _GROUP_WAITS else ()
        for kind, own in ids.items():
            make = partial(_counter_waits, own)
            wait_inside(programs[kind], flag, make, parameters, within_group)
        if raised is not None:
            raise_inside(kernel, raised)
        return name
