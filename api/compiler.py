"""`sfumato.compile`: checks the options and applies a pipeline."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from .. import passes
from ..analysis.module_target import target_name_of, target_of
from ..analysis.superkernel import sequence
from ..dialects import aicore, tile
from ..dialects.aicore.barriers import full
from ..dialects.aicore.streams import ON_HOST
from ..dialects.common import sizes
from ..dialects.common.verification import verify
from ..dialects.model import WeightOp, binding, interface
from ..errors import InputError
from ..frontends.load import load
from ..frontends.loaded import Model
from ..frontends.mlir import new_context
from ..lowering import GraphToTilePass, TileToAICorePass, default_pipeline
from ..lowering.pipeline import parse_switches
from ..passes.graph.quantize import QuantizePass, has_quantized_weights, parse_scheme
from ..passes.set_target import SetTargetPass
from ..targets import load_target
from .applying import is_built_in, recording_assumptions, verify_after
from .gc_thresholds import collecting_seldom
from .program import Program
from .source_files import files_of_model
from .specialising import Specialiser
from .tuning.choices import Choices
from .tuning.file import Subject, read_tuning

if TYPE_CHECKING:
    import onnx

LEVELS = ("graph", "tile", "aicore")
DTYPES: tuple[Literal["f32", "f16", "bf16"], ...] = ("f32", "f16", "bf16")
_Choice = TypeVar("_Choice", bound=str)


@collecting_seldom()
def compile(
    model: Model | str | os.PathLike[str] | onnx.ModelProto,
    target: str | os.PathLike[str] | None = None,
    dtype: str | None = None,
    quantize: str | None = None,
    disable: Iterable[str] = (),
    cores: int | None = None,
    pipeline: Sequence[ModulePass] | None = None,
    dims: Mapping[str, int] | None = None,
    to: str = "aicore",
    on_pass: Callable[[ModulePass], None] | None = None,
    superkernels: Iterable[str] = (),
    tuning: str | os.PathLike[str] | None = None,
    edit_pipeline: Callable[[list[ModulePass]], Sequence[ModulePass]] | None = None,
) -> Program:
    """Compile a model, which is left as it is.

    `target` defaults to the one that the IR names, or else `910b2`. `dims` fixes dimensions now
    instead of at launch. `to` stops at the end of a level. IR that is at the aicore level already
    gets no passes, unless `pipeline` names some. `superkernels` are patterns of node names, each
    of which marks the operations of one SuperKernel. `tuning` is a file from `sfumato tune`.
    `edit_pipeline` gets the passes that these options lead to, and returns those to apply.
    """
    off, to = parse_switches(disable), choose("level", to, LEVELS)
    storage = None if dtype is None else choose("dtype", dtype, DTYPES)
    scheme = None if quantize is None else parse_scheme(quantize)
    if cores is not None and type(cores) is not int:
        raise InputError(f"cores must be a whole number, not {cores!r}")
    for name, value in (("superkernels", superkernels), ("quantize", quantize)):
        if value and pipeline is not None:
            raise InputError(
                f"{name} has no effect on a pipeline of your own; give it to default_pipeline"
            )
    model = model if isinstance(model, Model) else load(model)
    superkernels = [superkernels] if isinstance(superkernels, str) else list(superkernels)
    if dims and model.needs is not None and model.needs.dims and dims.keys() >= {*model.needs.dims}:
        with suppress(InputError):  # What else it needs, a run will bring.
            model = model.settled({}, dims)

    dims = dict(dims or {})
    pipeline = None if pipeline is None else list(pipeline)
    chosen = os.fspath(target or _target_named_in(pipeline or ()) or target_name_of(model.module))
    chip = load_target(chosen)
    tuning_path = None if tuning is None else Path(tuning).absolute()
    tuned = None if tuning is None else read_tuning(Path(tuning))
    source_files = [*files_of_model(model), *chip.files, *filter(None, [tuning_path])]

    def again(settled: Model) -> Program:
        if load_target(chip.name) != chip:
            raise InputError(f"{chip.name} has changed since the program was compiled")
        if tuning_path is not None and read_tuning(tuning_path) != tuned:
            raise InputError(f"{tuning} has changed since the program was compiled")
        known = {
            *binding.model_dimensions(settled.module),
            *interface.fixed_dimensions(settled.module),
        }
        return compile(
            settled,
            target=None if target is None else chip.name,
            dtype=dtype,
            quantize=quantize,
            disable=off,
            cores=cores,
            pipeline=pipeline,
            dims={name: size for name, size in dims.items() if name in known},
            to=to,
            on_pass=on_pass,
            superkernels=superkernels,
            tuning=tuning_path,
            edit_pipeline=edit_pipeline,
        )

    specialiser = None if model.source is None else Specialiser(model, dims, again)
    if model.needs is not None:
        binding.check_dimension_values(model.module, dims)
        inputs_only = model.module.clone()
        passes.SetTargetPass(chosen).apply(new_context(), inputs_only)
        return Program(inputs_only, {}, None, specialiser, source_files)
    module, level = model.module.clone(), level_of(model.module)
    if LEVELS.index(to) < LEVELS.index(level):
        raise InputError(f"the model is at the {level} level, and cannot be raised to {to}")
    before: list[ModulePass] = []
    choices = Choices()
    if tuning is not None and tuned is not None:
        tuned.expect(Subject.of(model, chip, storage, scheme, cores, off), Path(tuning))
        choices = tuned.best
    if dims:
        values = binding.check_dimension_values(module, dims)
        before.append(passes.FixDimensionsPass(tuple(f"{name}={n}" for name, n in values.items())))
    if level != "graph":
        _expect_settled(module, level, storage, off, cores, bool(superkernels), bool(scheme))
    elif storage is not None or scheme is not None or "fusion" in off:
        before.append(passes.InlineFusionsPass())
        if storage is not None:
            before += [passes.SetTargetPass(chosen), passes.SetStoragePass(storage)]
    if pipeline is None:
        steps = default_pipeline(chosen, {*off, *choices.disable}, cores, superkernels, scheme)[
            : 1 if level == "aicore" else None
        ]
    else:
        steps = _own_pipeline(
            pipeline, passes.SetTargetPass(chosen, cores), target is not None, off
        )
    steps = list(edit_pipeline(steps)) if edit_pipeline is not None else steps
    if tuning is not None:
        steps = choices.applied_to(steps)
        # Fixing dimensions any earlier would lead to other kernels than those that were tuned.
        tiling = [n for n, step in enumerate(steps) if isinstance(step, GraphToTilePass)]
        if dims and tiling and to != "graph":
            steps.insert(tiling[0] + 1, before.pop(0))
    with recording_assumptions(module):
        _apply([*before, *steps], module, to, on_pass, model.checkpoint is not None)
    verify(module)
    aicore.check_capacity(module, target_of(module))
    return Program(module, model.weights, model.checkpoint, specialiser, source_files)


def _target_named_in(pipeline: Sequence[ModulePass]) -> str | None:
    named = [step.target for step in pipeline if isinstance(step, SetTargetPass)]
    return named[-1] if named else None


def _apply(
    steps: Sequence[ModulePass],
    module: ModuleOp,
    to: str,
    on_pass: Callable[[ModulePass], None] | None,
    is_checkpoint: bool,
) -> None:
    """Apply the passes, up to the end of the level `to`."""
    ends = {"graph": (passes.RecordReferencePass, GraphToTilePass), "tile": (TileToAICorePass,)}
    context = new_context()
    for step in steps:
        if to in ends and isinstance(step, ends[to]):
            break
        if on_pass is not None:
            on_pass(step)
        if is_checkpoint and isinstance(step, passes.DecomposePass):
            _expect_weights_fit(module)
        step.apply(context, module)
        # The next pass would trip over broken IR, with a message that misses the cause.
        if not is_built_in(step):
            verify_after(step, module)
        if isinstance(step, QuantizePass) and not has_quantized_weights(module):
            raise InputError(
                f"cannot quantize to {step.scheme}: no matmul of this model has a matrix of "
                "float weights on its right"
            )


def choose(option: str, value: object, choices: Sequence[_Choice]) -> _Choice:
    for choice in choices:
        if str(value).lower() == choice:
            return choice
    raise InputError(f"unknown {option} '{value}'; use {', '.join(choices)}")


def level_of(module: ModuleOp) -> str:
    """The highest level that any operation of the module belongs to."""
    dialects = {op.dialect_name() for op in module.walk()}
    return next((level for level in LEVELS if level in dialects), "graph")


def _expect_weights_fit(module: ModuleOp) -> None:
    """A run would refuse them too, but only after a long compilation."""
    weights = (op.result.type for op in module.walk() if isinstance(op, WeightOp))
    size_bytes, target = sum(sizes.evaluate(w.size_bytes, {}) for w in weights), target_of(module)
    if size_bytes > target.memory.gm_bytes:
        raise InputError(
            f"the model's weights need {size_bytes} bytes ({size_bytes / 2**30:.1f} GiB) of global "
            f"memory, but {target.name} has {target.memory.gm_bytes} "
            f"({target.memory.gm_bytes / 2**30:.1f} GiB)"
        )


def _own_pipeline(
    pipeline: Sequence[ModulePass],
    set_target: passes.SetTargetPass,
    has_target: bool,
    off: set[str],
) -> list[ModulePass]:
    if off:
        raise InputError(
            "disable has no effect on a pipeline of your own; give it to default_pipeline"
        )
    steps = [
        replace(step, target=set_target.target)
        if has_target and isinstance(step, passes.SetTargetPass)
        else step
        for step in pipeline
    ]
    return [set_target, *steps]


def _mechanisms_in(module: ModuleOp) -> dict[str, bool]:
    ops = list(module.walk())
    kernels = [op for op in ops if isinstance(op, aicore.KernelOp)]
    tasks = [op for op in ops if isinstance(op, aicore.TaskOp)]
    on_aicpu = {kernel.sym_name for kernel in kernels if kernel.unit.data is aicore.Unit.AICPU}
    return {
        "early-start": any(kernel.early_variant_of is not None for kernel in kernels),
        "icache-preload": any(isinstance(op, aicore.PreloadOp) for op in ops),
        "code-replication": any(kernel.copy_count > 1 for kernel in kernels),
        "weight-prefetch": any(isinstance(op, aicore.PrefetchOp) for op in ops),
        "tiling-sink": any(
            t.timing.data != ON_HOST and t.callee.root_reference in on_aicpu for t in tasks
        ),
        **{
            name: any(
                step.barrier != full(merged.unit)
                for merged in sequence.superkernels(module)
                for step in merged.steps[1:]
            )
            for name in ("scoped-sync", "dataflow-sync")
        },
    }


def _expect_settled(
    module: ModuleOp,
    level: str,
    storage: str | None,
    off: set[str],
    cores: int | None,
    has_scopes: bool,
    quantizes: bool,
) -> None:
    """An option that comes too late is fine only if the IR agrees with it already."""
    function, kinds = interface.entry_function(module), {type(op) for op in module.walk()}
    floats = {
        p.type.element
        for p in interface.inputs(function) + interface.outputs(function)
        if p.type.element.is_float
    }
    compiled_cores = interface.integer_of(module.attributes.get(interface.CORES))
    too_late = {
        "change its dtype": storage is not None and bool(floats) and storage not in floats,
        "quantize it": quantizes,
        "disable fusion": "fusion" in off
        and not {tile.KernelOp, aicore.KernelOp}.isdisjoint(kinds),
        "disable double-buffer": "double-buffer" in off and aicore.RotateOp in kinds,
        "disable superkernel": "superkernel" in off and aicore.CallOp in kinds,
        **{
            f"disable {name}": name in off and is_there
            for name, is_there in _mechanisms_in(module).items()
        },
        "mark its SuperKernels": has_scopes and level == "aicore",
        "change its cores": level == "aicore" and cores not in (None, compiled_cores),
    }
    if refused := [what for what, is_late in too_late.items() if is_late]:
        raise InputError(
            f"the model is at the {level} level, which is too late to {' or '.join(refused)}; "
            "compile it again from its source"
        )
