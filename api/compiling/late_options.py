"""Refuses an option that concerns a pass which the IR has been through already."""

from xdsl.dialects.builtin import ModuleOp

from ...analysis.superkernel import sequence
from ...dialects import aicore, model, tile
from ...dialects.aicore.barriers import full
from ...dialects.aicore.streams import ON_HOST
from ...dialects.model import interface
from ...errors import InputError
from .options import Options


def refuse_late_options(module: ModuleOp, level: str, options: Options) -> None:
    """For tile or aicore IR. An option that comes too late is fine if the IR agrees with it."""
    function = interface.entry_function(module)
    ports = interface.inputs(function) + interface.outputs(function)
    floats = {port.type.element for port in ports if port.type.element.is_float}
    compiled_cores = interface.integer_of(module.attributes.get(interface.CORES))

    refused: list[str] = []
    if options.dtype is not None and floats and options.dtype not in floats:
        refused.append("change its dtype")
    if options.quantize is not None:
        refused.append("quantize it")
    if options.kv_dtype is not None:
        refused.append("change its cache's type")
    if options.disable:
        in_use = _switches_in_use(module)
        refused += [f"disable {name}" for name in in_use if name in options.disable]
    if "schedules" in options.reset:
        refused.append("reset its schedules")
    if any(choice.tile for choice in options.choices.values()):
        refused.append("choose its tiles")
    elif level == "aicore" and options.choices:
        refused.append("choose its kernels' cores or slots")
    if level == "aicore" and options.superkernels:
        refused.append("mark its SuperKernels")
    if level == "aicore" and options.cores not in (None, compiled_cores):
        refused.append("change its cores")
    if refused:
        raise InputError(
            f"the model is at the {level} level, which is too late to {' or '.join(refused)}; "
            "compile it again from its source"
        )


def _switches_in_use(module: ModuleOp) -> list[str]:
    ops = list(module.walk())
    kinds = {type(op) for op in ops}
    kernels = [op for op in ops if isinstance(op, aicore.KernelOp)]
    on_aicpu = {kernel.sym_name for kernel in kernels if kernel.unit.data is aicore.Unit.AICPU}
    sinks_a_tiling = any(
        op.timing.data != ON_HOST and op.callee.root_reference in on_aicpu
        for op in ops
        if isinstance(op, aicore.TaskOp)
    )
    has_narrow_barrier = any(
        step.barrier != full(merged.unit)
        for merged in sequence.superkernels(module)
        for step in merged.steps[1:]
    )
    shows = {
        "fusion": tile.KernelOp in kinds or aicore.KernelOp in kinds,
        "double-buffer": aicore.RotateOp in kinds,
        "superkernel": aicore.CallOp in kinds,
        "early-start": any(kernel.early_variant_of is not None for kernel in kernels),
        "icache-preload": aicore.PreloadOp in kinds,
        "code-replication": any(kernel.copy_count > 1 for kernel in kernels),
        "weight-prefetch": aicore.PrefetchOp in kinds,
        "tiling-sink": sinks_a_tiling,
        "scoped-sync": has_narrow_barrier,
        "dataflow-sync": has_narrow_barrier,
        "counter-sync": aicore.RaiseCounterOp in kinds,
        "recompute": any(sequence.RECOMPUTED in kernel.attributes for kernel in kernels),
        "kernel-forms": not kinds.isdisjoint((tile.PatchesOp, aicore.LoadPatchesOp)),
        "join-matmuls": any(isinstance(op, model.WeightOp) and op.further_keys for op in ops),
    }
    return [name for name, is_there in shows.items() if is_there]
