"""Turns the options of a compilation into a list of passes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ... import passes
from ...analysis.graph.batches import batch_dimension
from ...analysis.module_target import target_name_of
from ...dialects.model import binding, interface
from ...dialects.model.layout import shared_dimensions
from ...errors import InputError
from ...lowering import GraphToTilePass, TileToAICorePass, default_pipeline
from ...passes.graph.shard import expect_split_as
from ...passes.set_target import SetTargetPass
from ..tuning.choices import Choices, KernelChoice, first_choosing_pass
from .late_options import refuse_late_options
from .options import LEVELS, Options, level_of
from .plugins import Plugins


def target_for(
    module: ModuleOp, options: Options, user_pipeline: Sequence[ModulePass] | None = None
) -> str:
    """The option's target, or else the one in the user's own pipeline, or else the IR's."""
    named = [step.target for step in user_pipeline or () if isinstance(step, SetTargetPass)]
    return options.target or (named[-1] if named else target_name_of(module))


def passes_for(
    module: ModuleOp,
    options: Options,
    user_pipeline: Sequence[ModulePass] | None = None,
    plugins: Plugins | None = None,
    tuned: Choices | None = None,
) -> list[ModulePass]:
    """All the passes that take `module` to the level `options.to`.

    `user_pipeline` takes the place of the default pipeline, and `plugins` may change either.
    """
    level = level_of(module)
    if LEVELS.index(options.to) < LEVELS.index(level):
        raise InputError(f"the model is at the {level} level, and cannot be raised to {options.to}")
    if level != "graph":
        refuse_late_options(module, level, options)
        if options.chips is not None:
            expect_split_as(module, options.chips, options.tp)
    target = target_for(module, options, user_pipeline)

    if user_pipeline is not None:
        steps = _with_target(user_pipeline, target, options)
    elif level == "aicore":
        steps = [SetTargetPass(target, options.cores), passes.LegalizePass()]
    else:
        disable = options.disable.union(tuned.disable if tuned else ())
        steps = default_pipeline(
            target,
            disable,
            options.cores,
            options.superkernels,
            options.quantize,
            options.kv_dtype,
            options.chips,
            options.tp,
        )
    if level == "aicore" and "addresses" in options.reset:
        steps.insert(1, passes.AllocatePass(again=True))
    if plugins is not None:
        steps = plugins.edit(list(steps))
    _expect_passes_for(options.choices, steps)
    if tuned is not None or options.choices:
        steps = (tuned or Choices()).with_kernels(options.choices).applied_to(steps)
    if level == "graph":
        steps = [*_preparing_passes(options, target), *steps]
    steps = _up_to(options.to, steps)

    if options.dims:
        values = binding.check_dimension_values(module, options.dims)
        # What replicas share must keep its name. The given size becomes its default.
        named = {x: values.pop(x) for x in _shared_dimensions(module, options) & values.keys()}
        interface.set_default_dimensions(module, interface.default_dimensions(module) | named)
        fixing = passes.FixDimensionsPass(tuple(f"{name}={size}" for name, size in values.items()))
        lowerings = [at for at, step in enumerate(steps) if isinstance(step, GraphToTilePass)]
        # Fixed sizes would lead to other kernels than those that were tuned, so they come later.
        position = lowerings[0] + 1 if tuned is not None and lowerings else 0
        steps.insert(position, fixing)
    return steps


def _expect_passes_for(choices: Mapping[str, KernelChoice], steps: Sequence[ModulePass]) -> None:
    if choices and first_choosing_pass(steps) is None:
        raise InputError("choices need a pipeline that lists convert-graph-to-tile")
    gives_slots = any(isinstance(step, passes.DoubleBufferPass) for step in steps)
    if any(choice.slots for choice in choices.values()) and not gives_slots:
        raise InputError("a choice of slots needs double-buffer, which is not in the pipeline")


def _shared_dimensions(module: ModuleOp, options: Options) -> set[str]:
    function = interface.entry_function(module)
    batch = interface.text_of(module, interface.SHARED)
    if options.tp is not None and options.tp != options.chips:
        batch = batch_dimension(function)
    return set() if batch is None else shared_dimensions(function, batch)


def _with_target(
    user_pipeline: Sequence[ModulePass], target: str, options: Options
) -> list[ModulePass]:
    steps: list[ModulePass] = [SetTargetPass(target, options.cores)]
    for step in user_pipeline:
        if options.target is not None and isinstance(step, SetTargetPass):
            step = replace(step, target=target)
        steps.append(step)
    return steps


def _preparing_passes(options: Options, target: str) -> list[ModulePass]:
    """Undo any fusions that these options make stale, and apply `dtype`."""
    steps: list[ModulePass] = []
    is_split = options.chips not in (None, 1)
    if (
        options.dtype
        or options.quantize
        or options.kv_dtype
        or is_split
        or "fusion" in options.disable
        or "schedules" in options.reset
    ):
        steps.append(passes.InlineFusionsPass())
    if options.dtype is not None:
        steps += [SetTargetPass(target), passes.SetStoragePass(options.dtype)]
    return steps


def _up_to(level: str, steps: Sequence[ModulePass]) -> list[ModulePass]:
    leaving: dict[str, tuple[type[ModulePass], ...]] = {
        "graph": (passes.RecordReferencePass, GraphToTilePass),
        "tile": (TileToAICorePass,),
        "aicore": (),
    }
    kept: list[ModulePass] = []
    for step in steps:
        if isinstance(step, leaving[level]):
            break
        kept.append(step)
    return kept
