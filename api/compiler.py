"""`sfumato.compile`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from .. import passes
from ..analysis.module_target import target_of
from ..dialects import aicore
from ..dialects.common.verification import verify_each
from ..dialects.model import binding, interface
from ..errors import InputError
from ..frontends.excerpts import showing_source_of
from ..frontends.load import ModelSource
from ..frontends.loaded import Model
from ..frontends.mlir import new_context
from ..lowering import GraphToTilePass, TileToAICorePass
from ..targets import Target, TargetSource, load_target
from .compiling.applying import PassRunner
from .compiling.default_pipeline import DefaultPipelinePass, spelt_out
from .compiling.fitting import expect_weights_fit
from .compiling.gc_thresholds import collecting_seldom
from .compiling.inspection import Inspection, pass_text
from .compiling.loading import described, loaded
from .compiling.options import LEVELS, Options, choose, level_of
from .compiling.pass_names import parse_pipeline
from .compiling.pipeline import passes_for, target_for
from .compiling.plugins import EditPipeline, Plugins, PluginSources, expect_passes
from .program import Program
from .recipe import Recipe, Stages
from .specialising import Specialiser
from .storage.source_files import files_of_model
from .tuning.choices import Choices, first_choosing_pass
from .tuning.file import Subject, Tuning, read_tuning
from .tuning.given import GivenChoices, as_given
from .tuning.migration import still_fitting


def compile(
    model: ModelSource,
    target: TargetSource | None = None,
    dtype: str | None = None,
    quantize: str | None = None,
    disable: Iterable[str] = (),
    cores: int | None = None,
    pipeline: Sequence[ModulePass] | str | None = None,
    dims: Mapping[str, int] | None = None,
    to: str = "aicore",
    on_pass: Callable[[ModulePass], None] | None = None,
    superkernels: Iterable[str] = (),
    tuning: str | os.PathLike[str] | None = None,
    edit_pipeline: EditPipeline | None = None,
    print_pipeline: bool = False,
    print_ir_after: Iterable[str] = (),
    time_passes: bool = False,
    kv_dtype: str | None = None,
    chips: int | None = None,
    tp: int | None = None,
    plugins: PluginSources = None,
    choices: GivenChoices | None = None,
    reset: Iterable[str] = (),
) -> Program:
    """Compile a model, which is left as it is.

    - `target` defaults to the one that the IR names, or else `910b2`. It may be a dict of changes.
    - `dtype`, `quantize`, `kv_dtype`, `disable`, `cores`, `chips` and `tp` are as in the command.
    - `pipeline` takes the place of the default passes. IR at the aicore level gets no others.
      It is a list of passes, or text as `sfumato-opt -p` takes it.
    - `dims` fixes dimensions now instead of at launch.
    - `to` stops at the end of a level.
    - `on_pass` is called before each pass.
    - `superkernels` are patterns of node names. Each marks the operations of one SuperKernel.
    - `tuning` is a file from `sfumato tune`.
    - `edit_pipeline` gets the whole pipeline, and returns a changed one. `to` then cuts that
      short, and the passes for `dims` and `dtype` go before it.
    - `print_pipeline`, `print_ir_after` and `time_passes` write to standard error.
    - `plugins` are Python files, as for `--plugin`.
    - `choices` set the `tile`, `cores` or `slots` of kernels by name, over those of `tuning`.
    - `reset` drops the `schedules` of graph IR, or the `addresses` in UB of aicore IR.
    """
    options = Options.checked(
        target=None if target is None else load_target(target).name,
        dtype=dtype,
        quantize=quantize,
        kv_dtype=kv_dtype,
        disable=disable,
        cores=cores,
        dims=dims,
        to=to,
        superkernels=superkernels,
        chips=chips,
        tp=tp,
        choices=choices,
        reset=reset,
    )
    loaded_plugins = Plugins.read(plugins) + Plugins.read(edit_pipeline)
    if isinstance(pipeline, str):
        pipeline = [
            replace(step, to=min(step.to, options.to, key=_rank))
            if isinstance(step, DefaultPipelinePass)
            else step
            for step in parse_pipeline(pipeline, loaded_plugins.passes)
        ]
    if pipeline is not None:
        pipeline = expect_passes(pipeline, "pipeline must be")
        _refuse_options_of_the_default_pipeline(options)
    after = (print_ir_after,) if isinstance(print_ir_after, str) else tuple(print_ir_after)
    with collecting_seldom():
        model = loaded(model, loaded_plugins)
        compile_again = partial(compile, model)
        model = _settled_by(options.dims, model)
        compilation = _Compilation(
            options=options,
            chip=load_target(target_for(model.module, options, pipeline)),
            pipeline=pipeline,
            plugins=loaded_plugins,
            tuning=None if tuning is None else read_tuning(Path(tuning)),
            tuning_path=None if tuning is None else Path(tuning).absolute(),
            on_pass=on_pass,
            inspection=Inspection(print_pipeline, after, time_passes),
            compile_again=compile_again,
        )
    return compilation.program_for(model)


def _rank(level: str) -> int:
    return LEVELS.index(choose("level", level, LEVELS))


def _refuse_options_of_the_default_pipeline(options: Options) -> None:
    for name in ("superkernels", "quantize", "kv_dtype", "disable", "chips"):
        if getattr(options, name):
            raise InputError(
                f"{name} has no effect on a pipeline of your own; give it to default_pipeline"
            )


def _settled_by(dims: Mapping[str, int], model: Model) -> Model:
    """If an ONNX model's operations depend on sizes that `dims` gives, convert it with those."""
    if model.needs is not None and model.needs.dims and dims.keys() >= set(model.needs.dims):
        with suppress(InputError):  # What else it needs, a run will bring.
            return model.settled({}, dims)
    return model.with_sizes(dims)


@collecting_seldom()
def _stages(source: ModuleOp, steps: Sequence[ModulePass]) -> Stages:
    """Repeats a compilation's passes down to the tile level."""
    module = source.clone()
    graph = None
    for step in steps:
        if isinstance(step, GraphToTilePass) and level_of(module) == "graph":
            graph = module.clone()
            step.choose(new_context(), graph)
        if isinstance(step, TileToAICorePass):
            return Stages(steps, graph, module)
        PassRunner(new_context()).run([step], module)
    return Stages(steps, graph, None)


@dataclass(frozen=True)
class _Compilation:
    """All that was asked for. A run of an ONNX model may need it again, for other operations."""

    options: Options
    chip: Target
    pipeline: Sequence[ModulePass] | None
    plugins: Plugins
    tuning: Tuning | None
    tuning_path: Path | None
    on_pass: Callable[[ModulePass], None] | None
    inspection: Inspection
    compile_again: Callable[..., Program]

    @collecting_seldom()
    def program_for(self, model: Model) -> Program:
        sources = [*files_of_model(model), *self.chip.files, *self.plugins.paths]
        if self.tuning_path is not None:
            sources.append(self.tuning_path)
        specialiser = None
        if model.source is not None:
            specialiser = Specialiser(model, self.options.dims, self._program_again)
        module = model.module.clone()
        if model.needs is not None:
            # The module has only the inputs so far. The first run brings what it lacks.
            binding.check_dimension_values(module, self.options.dims)
            passes.SetTargetPass(self.chip.name).apply(new_context(), module)
            return Program(module, {}, None, specialiser, sources, options=self._cited(model))
        with showing_source_of(sources):
            steps, warnings = self._passes(model, module)
            applied = self._apply(steps, model, module)
            # A size may exceed an instruction's field. Our passes break no other rule, and the
            # IR is verified whole after any pass of the user's.
            verify_each(module, aicore.Instruction)
            aicore.check_capacity(module, target_of(module))
        return Program(
            module,
            model.weights,
            model.checkpoint,
            specialiser,
            sources,
            warnings,
            self._cited(model),
            Recipe(
                model.module,
                self._keywords(),
                self.tuning,
                self.plugins.only_edit_the_pipeline,
                self.compile_again,
                partial(_stages, model.module, applied),
            ),
        )

    def _keywords(self) -> dict[str, Any]:
        options = self.options
        keywords: dict[str, Any] = vars(options) | {
            "to": None,
            "disable": sorted(options.disable),
            "reset": sorted(options.reset),
            "choices": as_given(options.choices),
            "tuning": self.tuning_path and str(self.tuning_path),
            "plugins": [*(plugin.path for plugin in self.plugins.all), *self.plugins.functions],
        }
        given = {name: value for name, value in keywords.items() if value}
        return given if self.pipeline is None else given | {"pipeline": list(self.pipeline)}

    def _cited(self, model: Model) -> dict[str, object]:
        cited = {**described(model), **vars(self.options), "target": self.chip.name}
        cited |= {"plugins": self.plugins, "tuning": self.tuning_path}
        cited["choices"] = as_given(self.options.choices)
        if self.pipeline is not None:
            cited["pipeline"] = ",".join(map(pass_text, self.pipeline))
        return cited

    def _apply(
        self, steps: Sequence[ModulePass], model: Model, module: ModuleOp
    ) -> list[ModulePass]:
        """Gives the passes that ran, in which each pipeline is spelt out."""
        applied: list[ModulePass] = []

        def before_pass(step: ModulePass, module: ModuleOp) -> None:
            applied.append(step)
            if self.on_pass is not None:
                self.on_pass(step)
            if model.checkpoint is not None and isinstance(step, passes.DecomposePass):
                expect_weights_fit(module, model, self.options)

        PassRunner(new_context(), self.inspection, before_pass).run(steps, module)
        return applied

    def _passes(self, model: Model, module: ModuleOp) -> tuple[list[ModulePass], list[str]]:
        """All the passes, and warnings about the tuning file."""
        warnings: list[str] = []
        options = self.options
        if options.target is not None:
            options = replace(options, target=self.chip.name)
        tuned = None
        if self.tuning is not None and self.tuning_path is not None:
            if options.chips not in (None, 1):
                raise InputError("a tuning file is for one chip, so it cannot be used with --chips")
            options = replace(options, disable=options.disable | self.tuning.switches_off)
            subject = Subject.of(
                model,
                self.chip,
                options.dtype,
                options.quantize,
                options.cores,
                options.disable,
                options.kv_dtype,
            )
            self.tuning.expect(subject, self.tuning_path)
            tuned = self.tuning.best
            if tuned.kernels and self.tuning.predates_kernel_forms:
                tuned, dropped = still_fitting(tuned, self._fused(module, options, tuned))
                if dropped:
                    warnings.append(
                        f"{self.tuning_path} has choices for {', '.join(dropped)}, which fit no "
                        "kernel that the model has now; they are left out, so tune it again"
                    )
        return self._passes_for(module, options, tuned), warnings

    def _passes_for(
        self, module: ModuleOp, options: Options, tuned: Choices | None
    ) -> list[ModulePass]:
        pipeline = self.pipeline
        if pipeline is not None and self.plugins.edits_the_pipeline:
            pipeline = spelt_out(pipeline, module, self.chip.name)
        return passes_for(module, options, pipeline, self.plugins, tuned)

    def _fused(self, module: ModuleOp, options: Options, tuned: Choices) -> ModuleOp:
        """A copy of the module, just before its schedules are chosen."""
        fused = module.clone()
        switches_only = replace(tuned, kernels={})
        options = replace(options, choices={})
        steps = self._passes_for(fused, options, switches_only)
        PassRunner(new_context()).run(steps[: first_choosing_pass(steps)], fused)
        return fused

    def _program_again(self, settled: Model) -> Program:
        if load_target(self.chip.name) != self.chip:
            raise InputError(f"{self.chip.name} has changed since the program was compiled")
        if self.tuning_path is not None and read_tuning(self.tuning_path) != self.tuning:
            raise InputError(f"{self.tuning_path} has changed since the program was compiled")
        known = {
            *binding.model_dimensions(settled.module),
            *interface.fixed_dimensions(settled.module),
        }
        dims = {name: size for name, size in self.options.dims.items() if name in known}
        return replace(self, options=replace(self.options, dims=dims)).program_for(settled)
