from dataclasses import dataclass
from functools import cache, partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from ...analysis.module_target import target_of
from ...analysis.superkernel.code_size import code_lines, icache_lines
from ...analysis.superkernel.sequence import Step, SuperKernel, insert, superkernels
from ...dialects import aicore
from ...dialects.aicore import Unit, barriers
from ...dialects.common.traversal import walk
from ...targets import Target

_ENTRY_LINES = 1


@dataclass(frozen=True)
class ICachePreloadPass(ModulePass):
    """Fetch each sub-kernel's code while the one before it runs.

                                  aicore.preload @b blocks 24 lines 3
        aicore.call @a       ->   aicore.call @a
        aicore.call @b            aicore.call @b

    It asks only for what the ICache holds beside the running sub-kernel, and for the rest once that
    has been issued. Code that is still there from an earlier call is not asked for. Run it last,
    when the code has its final size.
    """

    name = "superkernel-icache-preload"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op)
        for merged in superkernels(op):
            if not any(isinstance(inner, aicore.PreloadOp) for inner in walk(merged.kernel)):
                for kind in barriers.kinds_of(merged.unit):
                    _preload(merged, kind, target)


def _preload(merged: SuperKernel, kind: Unit, target: Target) -> None:
    room = icache_lines(kind, target) - _ENTRY_LINES
    lines_of = cache(partial(code_lines, kind=kind, target=target))

    def ask(step: Step, lines: int, point: InsertPoint) -> None:
        preload = aicore.PreloadOp(
            step.callee.sym_name.data, step.call.blocks, lines, step.call.first_block
        )
        ops: list[Operation] = [preload]
        insert(
            barriers.on(kind, merged.unit, ops) if len(step.kinds) > 1 else ops, point, step.call
        )

    recent: list[Step] = []
    for step in (step for step in merged.steps if kind in step.kinds):
        lines = min(lines_of(step.callee), room)
        used = 0
        resident: list[Step] = []
        for earlier in reversed(recent):
            used += lines_of(earlier.callee)
            if used <= room:
                resident.append(earlier)
        # A call on other blocks leaves the code on other cores.
        if lines > 0 and not any(
            x.callee is step.callee and x.cores == step.cores for x in resident
        ):
            if not recent:
                ask(step, lines, InsertPoint.at_start(merged.kernel.body.block))
            else:
                beside = min(lines, room - lines_of(recent[-1].callee))
                if beside > 0:
                    ask(step, beside, InsertPoint.before(recent[-1].call))
                if beside < lines:
                    ask(step, lines, InsertPoint.after(recent[-1].call))
        recent = [*(x for x in resident[::-1] if x.callee is not step.callee), step]
