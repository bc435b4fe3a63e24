"""`sfumato tune`."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from rich.console import Console

from ...api import files
from ...api.tuning.choices import Choices
from ...api.tuning.file import (
    SWITCH_FIELDS,
    Subject,
    Trial,
    Tuning,
    read_tuning,
    timing_digest,
    write_tuning,
)
from ...api.tuning.migration import still_fitting
from ...dialects.model import binding
from ...errors import InputError
from ...lowering.pipeline import WITHIN_A_SUPERKERNEL
from ...targets import load_target
from ..cluster import Workers, connect
from ..jobs import Job
from ..progress import Status
from ..shared_options import Shared
from ..summary import print_rows, print_table, standard_output
from .search import Search, fastest
from .trials import fused_model, run_trial, survey, time_choices

_SMALLEST_BATCH = 4


def _with_the_kernels_of(path: Path, job: Job) -> Job:
    """A search that goes on keeps the kernels that its file names. `start` reports a bad file."""
    with suppress(InputError):
        if path.is_file() and path.stat().st_size:
            return replace(
                job, disable=tuple(sorted({*job.disable, *read_tuning(path).switches_off}))
            )
    return job


def start(path: Path, subject: Subject, job: Job, dims: Mapping[str, int]) -> Tuning:
    """With the trials that the file has, if it is there.

    Trials that were timed on other constants or another clock are dropped, and only `best` is kept.
    """
    conditions = {
        "cache": job.cache,
        "disable": [switch for switch in job.disable if switch not in SWITCH_FIELDS.values()],
        "superkernels": list(job.superkernels),
        "plugins": [hashlib.sha256(plugin.source).hexdigest()[:16] for plugin in job.plugins.all],
    }
    dims = binding.bind_dimensions(job.model.module, dims)
    timing = timing_digest(load_target(job.options["target"]))
    if not path.is_file() or not path.stat().st_size:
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


def tune(
    path: Path,
    tuning: Tuning,
    job: Job,
    trials: int,
    workers: Workers,
    on_progress: Callable[[int, int], None],
) -> Tuning:
    """Go on until there are `trials` in all, or nothing new to try. Each batch is saved."""
    dims = tuning.dims

    def run(proposals: list[Choices], how: Callable[..., Trial] = run_trial) -> Tuning:
        on_progress(len(tuning.trials), trials)
        done = [*tuning.trials, *workers.map(how, [(job, dims, x) for x in proposals])]
        further = replace(tuning, best=fastest(done).choices, trials=done)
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


def tune_aloud(
    source: str,
    shared: Shared,
    dims: Mapping[str, int],
    cache: str,
    path: Path,
    trials: int,
    scheduler: str | None,
    local_workers: int | None,
) -> None:
    if trials < 1:
        raise InputError(f"--trials must be 1 or more, not {trials}")
    files.check_outputs(path)
    with Status() as status:
        model = shared.load(source, status).settled({}, dims)
        job = shared.job(model, cache)
        job = _with_the_kernels_of(path, job)
        target = load_target(shared.target_for(model))
        subject = Subject.of(
            model, target, job.dtype, job.quantize, job.cores, job.disable, job.kv_dtype
        )
        tuning = start(path, subject, job, dims)
        earlier = len(tuning.trials)
        is_edited = earlier > 0 and tuning.best_trial is None
        is_retimed = earlier == 0 and tuning.best != Choices()
        if earlier < trials or is_edited:
            status.say("starting the workers")
            with connect(scheduler, local_workers, trials - earlier) as workers:
                tuning = tune(path, tuning, job, trials, workers, status.counting("trial"))
    edited = tuning.trials[earlier] if is_edited else None
    console = standard_output()
    print_tuning(tuning, earlier, edited, console)
    if is_retimed:
        console.print(
            "\nnote: the file's times were from other timing constants or an earlier simulator, so "
            "the search began again, with its best choices as trial 2"
        )


def print_tuning(tuning: Tuning, earlier: int, edited: Trial | None, console: Console) -> None:
    """`earlier` counts the trials that the file had, and `edited` timed the user's own `best`."""
    best = tuning.best
    default = tuning.trials[0]
    gain = tuning.default_us / tuning.tuned_us - 1 if tuning.tuned_us else 0.0
    rows = {
        "trials": f"{len(tuning.trials)}" + (f", resumed after {earlier}" if earlier else ""),
        "default": f"{tuning.default_us:.2f} us simulated",
        "tuned": f"{tuning.tuned_us:.2f} us simulated, a gain of {gain:.1%}",
        **({"disabled": ", ".join(best.disable)} if best.disable else {}),
        **({"code copies": str(best.copies)} if best.copies else {}),
    }
    if edited is not None:
        verdict = "the fastest" if edited.choices == best else f"kept as trial {earlier + 1}"
        rows["your edit"] = f"{edited.time_us:.2f} us simulated, {verdict}"
    print_rows(rows, console)
    if not best.kernels or tuning.best_trial is None:
        return
    tuned = tuning.best_trial.kernels
    headings = dict.fromkeys(("tile", "cores", "slots", "default us", "tuned us"), True)
    lines = (
        (
            name,
            " x ".join(map(str, choice.tile or "-")),
            *(str(number or "-") for number in (choice.cores, choice.slots)),
            *(f"{times.get(name, 0.0):.2f}" for times in (default.kernels, tuned)),
        )
        for name, choice in best.kernels.items()
    )
    console.print()
    print_table({"kernel": False, **headings}, lines, console)
