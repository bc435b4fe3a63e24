"""What a worker does for a search: find the kernels, and time a set of choices."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...analysis.graph.fusions import kernel_names
from ...dialects import tile
from ...errors import Fault, InputError
from ...frontends.loaded import Model
from ..compiler import compile
from ..compiling.options import level_of
from ..studies.jobs import Job
from ..tuning.choices import Choices, KernelChoice, first_choosing_pass
from ..tuning.file import Trial
from ..tuning.scoring import family_times, fits, kernels_alone
from ..tuning.tunables import Tunable, tunables


def _split_pipeline(job: Job, choices: Choices) -> tuple[list[ModulePass], list[ModulePass]]:
    """The passes that no choice changes, and those from the first schedule on."""
    steps = job.pipeline(choices.disable)
    first = first_choosing_pass(steps)
    if first is None:
        raise InputError("a pipeline without convert-graph-to-tile cannot be tuned")
    return steps[:first], choices.applied_to(steps[first:])


@lru_cache(maxsize=2)
def fused_model(job: Job) -> Model:
    """The model just before its schedules are chosen."""
    level = level_of(job.model.module)
    if level == "aicore":
        raise InputError("the model is at the aicore level, where nothing is left to choose")
    earlier, _ = _split_pipeline(job, Choices())

    def only_earlier(_: list[ModulePass]) -> list[ModulePass]:
        return earlier

    options: dict[str, Any] = job.options | {"plugins": only_earlier}
    return Model(compile(job.model, to=level, **options).module, job.model.weights)


def survey(job: Job, dims: Mapping[str, int]) -> tuple[list[Tunable], bool]:
    """The kernels to tune, and whether they are merged into a SuperKernel."""
    module = fused_model(job).module
    count = len(kernel_names(module)) + sum(isinstance(op, tile.LaunchOp) for op in module.walk())
    return tunables(module, dims), count > 1 and "superkernel" not in job.disable


@lru_cache(maxsize=2)
def _kernels_alone(job: Job) -> dict[str, ModuleOp]:
    return kernels_alone(fused_model(job).module)


def _fits(job: Job, name: str, choice: KernelChoice) -> bool:
    alone = _kernels_alone(job).get(name)
    return alone is None or fits(alone, _split_pipeline(job, Choices())[1], choice)


def time_choices(job: Job, dims: Mapping[str, int], choices: Choices) -> Trial:
    """Time all the choices as they are. Any error is raised."""
    fused = fused_model(job)
    target = job.options["target"]
    cores = job.options["cores"]
    program = compile(fused, target, cores=cores, pipeline=_split_pipeline(job, choices)[1])
    report = program.time(dims, job.cache, check=True)
    return Trial(choices, report.time_us, family_times(report, program.module), {})


def run_trial(job: Job, dims: Mapping[str, int], choices: Choices) -> Trial:
    """An error of the compiler's own choices is raised. Any other only ends the trial."""
    # One kernel that does not fit must not spoil the trial for the others.
    refused = {
        name: choice
        for name, choice in choices.kernels.items()
        if len(choices.kernels) > 1 and choice.tile and not _fits(job, name, choice)
    }
    kept = replace(choices, kernels={n: x for n, x in choices.kernels.items() if n not in refused})
    try:
        return replace(time_choices(job, dims, kept), refused=refused)
    except (InputError, Fault) as error:
        if choices == Choices():
            raise
        return Trial(kept, None, {}, refused, error.kind if isinstance(error, Fault) else None)
