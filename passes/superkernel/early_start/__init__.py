import itertools
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import IndexType, ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from ....analysis.module_target import target_of
from ....analysis.superkernel.sequence import Step, SuperKernel, from_block, insert, superkernels
from ....dialects import aicore, model
from ....dialects.aicore import Pipe, Unit, barriers
from ....dialects.aicore.barriers import Signal
from ....dialects.aicore.flag_ids import free_flag_id
from ....dialects.common.editing import erase_unused, inserter_before
from ....dialects.common.kernels import unused_symbol
from ....dialects.common.syntax import Item, integers
from .late_wait import wait_inside
from .run_ahead import find_run_ahead

_LOADS_TO_STORES = {(Pipe.MTE2, pipe) for pipe in barriers.STORING_PIPE.values()}
"""The pairs of pipes between which a split barrier needs a flag of its own."""

_Waits = dict[Unit, tuple[Signal, ...]]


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
    their own group, until they touch what another may have written.
    """

    name = "superkernel-early-start"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for merged in superkernels(op):
            flag_id = free_flag_id(_LOADS_TO_STORES, merged.code, target_of(op).sync.flag_ids)
            if flag_id is not None:
                _Splitter(op, merged, flag_id).run()


def _programs(kernel: aicore.KernelOp) -> dict[Unit, Block]:
    """Each kind of core's own part of a sub-kernel, if it is divided that plainly."""
    if kernel.unit.data is not Unit.MIX:
        return {kernel.unit.data: kernel.body.block}
    ops = list(kernel.body.ops)
    parts = {op.unit.data: op.body.block for op in ops if isinstance(op, aicore.OnOp)}
    return parts if len(parts) == len(ops) else {}


def _operations(kind: Unit, signals: Sequence[Signal]) -> list[Operation]:
    return [signal.operation(kind) for signal in signals]


class _Splitter:
    def __init__(self, module: ModuleOp, merged: SuperKernel, flag_id: int):
        self.flag_id = flag_id
        self.module = module
        self.merged = merged
        self.sharers = target_of(module).chip.vector_cores_per_cube
        self.written = {x for step in merged.steps for x in merged.footprint(step).writes}
        self.variants: dict[Hashable, str] = {}

    def run(self) -> None:
        steps = self.merged.steps
        found = {step: step.barrier for step in steps}
        waits: dict[Step, _Waits] = {step: {} for step in steps}
        for index, step in enumerate(steps):
            if found[step]:
                unordered = itertools.takewhile(
                    lambda later: found[later] == {}, steps[index + 1 :]
                )
                self.split(step, [step, *unordered], waits)
        for step in sorted(steps, key=lambda step: not waits[step]):
            self.redirect(step, waits[step])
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
            if signals[count:] and first is not None and kind in _programs(first.callee):
                waits[first][kind] = tuple(signals[count:])
            else:
                rest += barriers.on(kind, unit, _operations(kind, signals[count:]))
        self.merged.replace_boundary(step, [*sets, aicore.PipeBarrierOp(Pipe.ALL), *rest])

    def redirect(self, step: Step, waits: _Waits) -> None:
        """A call with nothing to wait for takes a variant too, whose code may be in the ICache."""
        merged = self.merged
        call = step.call
        if waits:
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
            skipping = from_block(call.blocks, False, _operations(kind, signals), sharers)
            insert(barriers.on(kind, merged.unit, skipping), InsertPoint.before(call), call)
        call.callee = SymbolRefAttr(self.variants[key])
        call.literals = integers([*call.numbers, int(bool(waits))])

    def is_settled(self, argument: Item) -> bool:
        return (
            isinstance(argument, SSAValue)
            and argument not in self.written
            and not isinstance(argument.owner, model.PlaceOp | model.AllocOp)
        )

    def variant(self, original: aicore.KernelOp, settled: Sequence[int], waits: _Waits) -> str:
        kernel = original.clone()
        name = unused_symbol(self.module, f"{original.sym_name.data}.early")
        kernel.sym_name = StringAttr(name)
        body = kernel.body.block
        kernel.early_variant_of = StringAttr(original.reported_name)
        inserter_before(original)(kernel)
        flag = body.insert_arg(IndexType(), len(body.args))
        flag.name_hint = "waits"
        parameters = {body.args[index] for index in settled}
        programs = _programs(kernel)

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
        return name
