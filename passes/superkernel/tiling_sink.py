from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.passes import ModulePass

from ...dialects import aicore
from ...dialects.aicore import Unit
from ...dialects.aicore.streams import IN_ORDER, ON_HOST
from ...dialects.common.traversal import walk


@dataclass(frozen=True)
class TilingSinkPass(ModulePass):
    """Let the AICPU compute the tilings that depend on tensor values, with no trip to the host.

        aicore.task on_host @splits(%lengths, %plan)   ->   aicore.task in_order @splits(...)

    The host computes a tiling with the same code, so the results are the same. Run it before
    `superkernel-merge`, which then keeps the SuperKernel whole and runs the task beside it.
    """

    name = "superkernel-tiling-sink"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for task in walk(op):
            if isinstance(task, aicore.TaskOp) and task.timing.data == ON_HOST:
                kernel = task.find_kernel()
                if isinstance(kernel, aicore.KernelOp) and kernel.unit.data is Unit.AICPU:
                    task.timing = StringAttr(IN_ORDER)
