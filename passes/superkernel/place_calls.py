from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ...analysis.module_target import target_of
from ...analysis.superkernel.sequence import Step, SuperKernel, superkernels
from ...dialects.aicore import Unit, barriers
from ...dialects.common.editing import inserter_before
from ...dialects.common.emitter import Emitter, Int, compute
from ...dialects.common.scalars import constant_of
from ...dialects.common.syntax import Item


@dataclass(frozen=True)
class PlaceCallsPass(ModulePass):
    """Give independent calls cores of their own, so that narrow ones run side by side.

        aicore.call @rope blocks 9           aicore.call @rope blocks 9
        aicore.call @scatter blocks 3   ->   aicore.call @scatter blocks 3 from 9

    A call takes the cores behind those of the independent calls just before it. If the launch has
    too few left, it starts from the first again. The host works that out if a count depends on
    named sizes. If one of the independent calls is a mix call or has a `from`, they all stay where
    they are. Run it before `superkernel-dataflow-sync`, which removes the barriers between them.
    """

    name = "superkernel-place-calls"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        sharers = target_of(op).chip.vector_cores_per_cube
        for merged in superkernels(op):
            if all(
                step.barrier == barriers.full(merged.unit) or step.has_notify
                for step in merged.steps[1:]
            ):
                _Placer(merged, sharers).run()


def _independent_runs(merged: SuperKernel) -> Iterator[list[Step]]:
    run: list[Step] = []
    for step in merged.steps:
        own = merged.footprint(step)
        if step.has_notify or any(own.may_conflict_with(merged.footprint(x)) for x in run):
            yield run
            run = []
        run.append(step)
    yield run


class _Placer:
    def __init__(self, merged: SuperKernel, sharers: int):
        self.merged = merged
        self.sharers = sharers
        self.host = Emitter(inserter_before(merged.launch), merged.launch.location)
        self.on_host: dict[SSAValue, Int] = {}

    def run(self) -> None:
        for run in list(_independent_runs(self.merged)):
            if all(len(step.kinds) == 1 and step.call.first_block == 0 for step in run):
                for kind in barriers.kinds_of(self.merged.unit):
                    self.place([step for step in run if step.kinds == (kind,)], kind)

    def host_value(self, value: Item) -> Int:
        if isinstance(value, int):
            return value
        if value not in self.on_host:
            number = constant_of(value)
            self.on_host[value] = self.host.index(value, 0) if number is None else number
        return self.on_host[value]

    def place(self, steps: Sequence[Step], kind: Unit) -> None:
        merged = self.merged
        given = [merged.outside.get(step.call.blocks) for step in steps]
        counts = [
            step.call.blocks if x is None else x for step, x in zip(steps, given, strict=True)
        ]
        is_on_host = all(
            x is not None or isinstance(n, int) for x, n in zip(given, counts, strict=True)
        )
        if len(steps) < 2 or not is_on_host:
            return
        in_a_block = barriers.cores_in_a_block(kind, merged.unit, self.sharers)
        available = self.host_value(merged.launch.blocks) * in_a_block
        free: Int = self.host_value(counts[0])
        for step, count in zip(steps[1:], map(self.host_value, counts[1:]), strict=True):
            first = self.host.select(compute("sle", free + count, available), free, 0)
            free = first + count
            if first != 0:
                callee = step.callee.sym_name.data
                inside = first if isinstance(first, int) else merged.pass_in(first.value, "first")
                merged.replace_call(step, callee, step.call.arguments, step.call.blocks, inside)
