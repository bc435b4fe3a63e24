"""Judges the choices for many kernels at once: whether each fits, and what time it takes."""

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region, SSAValue
from xdsl.passes import ModulePass

from ... import passes
from ...analysis.graph.fusions import kernel_names
from ...analysis.module_target import target_of
from ...dialects import aicore, model
from ...dialects.model import interface
from ...errors import InputError
from ...frontends.mlir import new_context
from ...runtime.reports.report import Report, own_times
from .choices import Choices, KernelChoice


def kernels_alone(module: ModuleOp) -> dict[str, ModuleOp]:
    """A module for each generated kernel, in which a choice is quickly found not to fit."""
    body = interface.entry_function(module).body
    requirements = [op for op in body.ops if isinstance(op, model.RequireOp)]
    fusions = {name: fusion for fusion, name in kernel_names(module).items()}
    found: dict[str, ModuleOp] = {}
    for name, original in fusions.items():
        block = Block([op.clone() for op in requirements])
        values: dict[SSAValue, SSAValue] = {}
        for operand in original.operands:
            if isinstance(operand.owner, model.WeightOp):
                block.add_op(operand.owner.clone(values))
            else:
                values[operand] = block.insert_arg(operand.type, len(block.args))
        fusion = original.clone(values)
        block.add_ops([fusion, func.ReturnOp(*fusion.results)])
        function = func.FuncOp("main", (block.arg_types, fusion.result_types), Region(block))
        found[name] = ModuleOp([function], dict(module.attributes))
    return found


def fits(alone: ModuleOp, steps: Sequence[ModulePass], choice: KernelChoice) -> bool:
    """`steps` are the passes from the first that chooses a schedule."""
    module = alone.clone()
    (own_name,) = kernel_names(module).values()
    try:
        for step in Choices({own_name: choice}).applied_to(steps):
            step.apply(new_context(), module)
            if isinstance(step, passes.InsertSyncPass):
                break
        aicore.check_capacity(module, target_of(module))
    except InputError:
        return False
    return True


def family_times(report: Report, module: ModuleOp) -> dict[str, float]:
    """The time of each family of kernels, with the barriers before them and no overlap twice."""
    kernels = (op for op in module.ops if isinstance(op, aicore.KernelOp))
    families = {kernel.reported_name: kernel.family_name for kernel in kernels}
    times: dict[str, float] = {}
    for row, own in zip(report.kernels, own_times(report.kernels), strict=True):
        family = families[row.name]
        times[family] = times.get(family, 0.0) + own.idle_before_us + own.busy_us
    if report.kernels:
        # The launch ends once its counters are reset, which follows the last kernel.
        last = max(report.kernels, key=lambda row: row.start_us + row.time_us)
        times[families[last.name]] += report.time_us - sum(times.values())
    return times
