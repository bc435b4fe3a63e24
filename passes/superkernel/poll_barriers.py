from collections.abc import Callable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...analysis.module_target import target_of
from ...analysis.superkernel.sequence import Step, SuperKernel, first_free_event, superkernels
from ...dialects import aicore
from ...dialects.aicore import Unit
from ...dialects.aicore.hardware import EVENT_IDS
from ...dialects.common.diagnostics import error_at
from ...dialects.common.editing import inserter_before
from ...dialects.common.emitter import Emitter, Int, item
from ...dialects.common.traversal import walk


@dataclass(frozen=True)
class PollBarriersPass(ModulePass):
    """Make each barrier of combined cores from words of global memory, since they have no flags.

        aicore.set_cross_flag mte3 mode 0 id 14        aicore.notify mte3 id (8 + own block)
        aicore.wait_cross_flag id 14              ->   for each block: aicore.wait_event id (8 + it)

    Each barrier has words of its own, so none needs clearing. A sub-kernel that waits inside gets
    its barrier's first word as its last argument. Other kinds of kernel stay as they are. Run it
    after the passes that change barriers or add events.
    """

    name = "superkernel-poll-barriers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op)
        if not target.features.combined_core:
            return
        for merged in superkernels(op):
            if merged.unit is Unit.COMBINED:
                _poll(merged, target.chip.cube_cores)


def _replace(op: Operation, build: Callable[[Emitter], object]) -> None:
    body = Emitter(inserter_before(op), op.location)
    build(body)
    Rewriter.erase_op(op)


def _wait_for_all(body: Emitter, first: Int, blocks: Int) -> None:
    with body.loop(first, first + blocks) as id:
        body.emit(aicore.WaitEventOp(item(id)))


def _poll(merged: SuperKernel, cores: int) -> None:
    first = first_free_event(merged) + 1 - cores  # A first word of 0 would mean no wait.
    waiting_inside: set[aicore.KernelOp] = set()
    steps = {step.call: step for step in merged.steps}
    for op in walk(merged.kernel):
        if isinstance(op, aicore.SetCrossFlagOp):
            first += cores
            if first + cores > EVENT_IDS:
                raise error_at(
                    op,
                    f"this SuperKernel needs more than {EVENT_IDS} words for its barriers; "
                    "mark several smaller ones",
                )
            _replace(op, lambda body, op=op, first=first: _notify(body, op, first))
        elif isinstance(op, aicore.WaitCrossFlagOp):
            _replace(op, lambda body, first=first: _wait_for_all(body, first, _block_count(body)))
        elif isinstance(op, aicore.CallOp) and steps[op].callee.early_variant_of is not None:
            waiting_inside.add(steps[op].callee)
            _pass_words(merged, steps[op], first)
    for kernel in waiting_inside:
        body = kernel.body.block
        word = body.args[-1]
        count = body.insert_arg(body.args[-1].type, len(body.args) - 1)
        count.name_hint = "cores"
        for op in [op for op in walk(kernel) if isinstance(op, aicore.WaitCrossFlagOp)]:
            _replace(op, lambda e, a=word, b=count: _wait_for_all(e, e.index(a), e.index(b, 1)))


def _block_count(body: Emitter) -> Int:
    return body.index(body.emit(aicore.BlockCountOp()).result, 1)


def _notify(body: Emitter, op: aicore.SetCrossFlagOp, first: int) -> None:
    own = body.index(body.emit(aicore.BlockIdOp()).result, 0)
    body.emit(aicore.NotifyOp(op.pipe.data, item(own + first)))


def _pass_words(merged: SuperKernel, step: Step, first: int) -> None:
    """Inside the call, the block count is the sub-kernel's own, so the launch's is passed too."""
    call = step.call
    *arguments, waits = call.arguments
    before = Emitter(inserter_before(call), call.location)
    arguments += [item(_block_count(before)), first if waits else 0]
    merged.replace_call(step, step.callee.sym_name.data, arguments, call.blocks, call.first_block)
