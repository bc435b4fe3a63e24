"""`sfumato.tune`."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...dialects.model import binding
from ...errors import InputError
from ...frontends.load import ModelSource
from ...lowering.pipeline import WITHIN_A_SUPERKERNEL
from ...targets import load_target
from ..citation import citation
from ..compiling.loading import described
from ..storage import files
from ..studies.cluster import WorkerCount, Workers, connect, expect_extra
from ..studies.jobs import Job
from ..studies.progress import OnProgress
from ..studies.results import Results
from ..studies.setup import Setup
from ..tuning.choices import Choices
from ..tuning.file import (
    SWITCH_FIELDS,
    Subject,
    Trial,
    Tuning,
    document_of,
    read_tuning,
    timing_digest,
    write_tuning,
)
from ..tuning.migration import still_fitting
from .trials import fused_model, run_trial, survey, time_choices

_SMALLEST_BATCH = 4


def _with_the_kernels_of(path: Path | None, job: Job) -> Job:
    """A search that goes on keeps the kernels that its file names. `start` reports a bad file."""
    with suppress(InputError):
        if path is not None and path.is_file() and path.stat().st_size:
            return replace(
                job, disable=tuple(sorted({*job.disable, *read_tuning(path).switches_off}))
            )
    return job


def start(path: Path | None, subject: Subject, job: Job, dims: Mapping[str, int]) -> Tuning:
    """With the trials that the file has, if it is there.

    Trials that were timed on other constants or another clock are dropped, and only `best` is kept.
    """
    conditions = {
        "cache": job.cache,
        "disable": [switch for switch in job.disable if switch not in SWITCH_FIELDS.values()],
        "superkernels": list(job.superkernels),
        "plugins": job.plugins.digests,
    }
    dims = binding.bind_dimensions(job.model.module, dims)
    timing = timing_digest(load_target(job.options["target"]))
    if path is None or not path.is_file() or not path.stat().st_size:
        return Tuning(subject, dims, conditions, Choices(), [], timing)
    try:
        earlier = read_tuning(path)
        earlier.expect(subject, path)
        before, now = (
            {"dims": d, **c} for d, c in ((earlier.dims, earlier.conditions), (dims, conditions))
        )
        for key in (key for key in now if before.get(key) != now[key]):
            raise InputError(f"{path} was tuned with {key} {before.get(key)}, not {now[key]}")
    except InputError as error:
        raise InputError(f"{error}\nit is left as it is; give another -o, or remove it") from None
    if earlier.predates_kernel_forms:
        best, _ = still_fitting(earlier.best, fused_model(job).module)
        return Tuning(subject, dims, conditions, best, [], timing)
    if earlier.timing != timing:
        return Tuning(subject, dims, conditions, earlier.best, [], timing)
    return earlier


def search(
    path: Path | None,
    tuning: Tuning,
    job: Job,
    trials: int,
    workers: Workers,
    on_progress: OnProgress | None = None,
) -> Tuning:
    """Go on until there are `trials` in all, or nothing new to try. Each batch is saved."""
    from .search import Search, fastest  # It needs Optuna.

    dims = tuning.dims

    def run(proposals: list[Choices], how: Callable[..., Trial] = run_trial) -> Tuning:
        if on_progress is not None:
            on_progress(len(tuning.trials), trials)
        done = [*tuning.trials, *workers.map(how, [(job, dims, x) for x in proposals])]
        further = replace(tuning, best=fastest(done).choices, trials=done)
        if path is not None:
            write_tuning(path, further)
        return further

    if not tuning.trials:
        # In one batch, so that the file never lacks an earlier search's best choices.
        tuning = run([Choices()] if tuning.best == Choices() else [Choices(), tuning.best])
    elif tuning.best_trial is None:
        try:
            tuning = run([tuning.best], time_choices)
        except InputError as error:
            raise InputError(f"{path}: cannot time its edited 'best': {error}") from None
    ((kernels, is_merged),) = workers.map(survey, [(job, dims)])
    switches = [x for x in WITHIN_A_SUPERKERNEL if is_merged and x not in job.disable]
    while (left := trials - len(tuning.trials)) > 0:
        # The last trial joins each kernel's best, so it must know all the others.
        count = min(max(_SMALLEST_BATCH, workers.count), max(left - 1, 1))
        if not (proposals := Search(kernels, switches, tuning.trials).propose(count, left == 1)):
            break
        tuning = run(proposals)
    return tuning


@dataclass(frozen=True)
class Outcome:
    tuning: Tuning
    earlier: int
    """How many trials the file had."""
    edited: Trial | None
    """The trial that timed the user's own edit of `best`."""
    is_retimed: bool
    """Whether the file's trials were dropped, since their times no longer hold."""


def tune(
    model: ModelSource,
    dims: Mapping[str, int] | None = None,
    *,
    output: str | os.PathLike[str] | None = None,
    trials: int = 32,
    cache: str = "cold",
    scheduler: str | None = None,
    workers: WorkerCount = None,
    on_progress: OnProgress | None = None,
    **options: Any,
) -> Results:
    """Search for faster choices than the cost model's, and give a row for each trial.

    `output` is the tuning file. If it is there, the search goes on from it. `options` are those of
    `compile`. A trial that races has no time, and a race of the default program raises a Fault.
    """
    path = None if output is None else Path(output)
    setup = Setup.of(options)
    outcome = run_search(
        model, setup, dims or {}, cache, path, trials, scheduler, workers, on_progress
    )
    tuning = outcome.tuning
    rows = [
        {
            "trial": number,
            "time_us": trial.time_us,
            "is_best": trial is tuning.best_trial,
            "race_check": trial.fault or (None if trial.time_us is None else "clean"),
            "disable": ",".join(trial.choices.disable),
            "copies": trial.choices.copies,
            "kernels": "; ".join(f"{name}: {x}" for name, x in trial.choices.kernels.items()),
        }
        for number, trial in enumerate(tuning.trials, 1)
    ]
    return Results(rows, document_of(tuning))


def run_search(
    source: ModelSource,
    setup: Setup,
    dims: Mapping[str, int],
    cache: str,
    path: Path | None,
    trials: int,
    scheduler: str | None,
    workers: WorkerCount,
    on_progress: OnProgress | None,
) -> Outcome:
    """What the function and the command share."""
    expect_extra("optuna")
    if type(trials) is not int or trials < 1:
        raise InputError(f"--trials must be 1 or more, not {trials}")
    if setup.options.chips not in (None, 1):
        raise InputError("a program for several chips cannot be tuned")
    with files.tracking():
        files.check_outputs(path)
        model = setup.load(source).settled({}, dims)
        job = _with_the_kernels_of(path, setup.job(model, cache))
        target = setup.target_for(model)
        subject = Subject.of(
            model, target, job.dtype, job.quantize, job.cores, job.disable, job.kv_dtype
        )
        cited = {**described(model), **setup.keywords, "dims": dims, "cache": job.cache}
        tuning = replace(start(path, subject, job, dims), made_by=citation(cited, target))
        earlier = len(tuning.trials)
        is_edited = earlier > 0 and tuning.best_trial is None
        is_retimed = earlier == 0 and tuning.best != Choices()
        if earlier < trials or is_edited:
            with connect(scheduler, workers, trials - earlier) as cluster:
                tuning = search(path, tuning, job, trials, cluster, on_progress)
    return Outcome(tuning, earlier, tuning.trials[earlier] if is_edited else None, is_retimed)
