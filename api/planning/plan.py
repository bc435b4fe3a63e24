"""`sfumato.plan`."""

from __future__ import annotations

import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...frontends.load import load_checkpoint
from ...frontends.loaded import Model
from ...passes.graph.quantize_cache import parse_kv_dtype
from ...targets import Target, load_target
from ..citation import citation
from ..compiling.loading import described, name_of_model
from ..compiling.options import choose
from ..storage import files
from ..studies.cluster import WorkerCount, Workers, connect
from ..studies.jobs import Job, portable
from ..studies.progress import OnProgress
from ..studies.results import Results, Row
from ..studies.setup import Setup
from ..sweeping.grid import option_values, values_of, whole_number
from .measuring import MAX_BATCH, StepTime, Survey, survey, time_step
from .plot import save_plot
from .workload import Step, Workload

DEFAULT_BATCHES = (1, 2, 4, 8, 16, 32, 64, 128, 256)
MAX_ROWS = 10_000
_LARGEST_ADDED_BATCH = 512
"""The largest batch that fits gets a row of its own up to this size, beyond which it is slow."""
_LISTED = ("target", "chips", "tp", "dtype", "quantize", "kv_dtype")
_Times = Mapping[tuple[Job, Step], StepTime]


@dataclass(frozen=True)
class _Deployment:
    labels: Row
    target: Target
    job: Job


def plan(
    model: Model | str | os.PathLike[str],
    prompt_tokens: int,
    new_tokens: int,
    *,
    batch: int | Sequence[int] | Sequence[str] | None = None,
    max_us_per_token: float | None = None,
    max_us_to_first_token: float | None = None,
    prefill_tokens: int = 4096,
    extrapolate: bool = True,
    plot: str | os.PathLike[str] | None = None,
    scheduler: str | None = None,
    workers: WorkerCount = None,
    on_progress: OnProgress | None = None,
    **options: Any,
) -> Results:
    """Give a row for each batch of each deployment of a language model, from its config alone.

    `options` are those of `compile`. `target`, `chips`, `tp`, `dtype`, `quantize` and `kv_dtype`
    may be lists. `results["best"]` is the row with the most tokens a second that fits and meets the
    limits, or None.
    """
    listed = {name: options.pop(name, None) for name in _LISTED}
    setup = Setup.of(options)
    limits = {
        "time_per_token_us": max_us_per_token,
        "time_to_first_token_us": max_us_to_first_token,
    }
    for limit in limits.values():
        if limit is not None and not (isinstance(limit, Real) and limit > 0):
            raise InputError(f"a limit on a time must be a number above 0, not {limit!r}")
    batches = _batches(batch)
    with files.tracking():
        plot_path = None if plot is None else Path(plot)
        if plot_path is not None:
            choose("plot format", plot_path.suffix[1:], files.PLOT_FORMATS)
        files.check_outputs(plot_path)
        if not isinstance(model, Model):
            model = load_checkpoint(model, setup.plugins.families)
        model = setup.load(model)
        if model.checkpoint is None:
            raise InputError("a plan needs a language model, by its config.json, folder or hub id")
        workload = Workload(prompt_tokens, new_tokens, prefill_tokens)
        workload.check(model.checkpoint.decoder)
        deployments = _deployments(model, setup, listed, len(batches))
        with connect(scheduler, workers, len(deployments) * len(batches)) as cluster:
            surveys = _surveyed(deployments, workload, batches, cluster)
            if all(found.error for found in surveys):
                raise InputError(surveys[0].error)
            chosen = [_with_largest(batches, x) if batch is None else batches for x in surveys]
            steps = [
                (deployment.job, step)
                for deployment, found, own in zip(deployments, surveys, chosen, strict=True)
                for size in own
                if size <= found.largest_batch
                for step in (workload.decode(size), *workload.prefill(size, found.replicas))
            ]
            times = _timed(steps, extrapolate, cluster, on_progress)
        rows = [
            _row(deployment, found, workload, size, times, limits)
            for deployment, found, own in zip(deployments, surveys, chosen, strict=True)
            for size in own
        ]
        meeting = (row for row in rows if row["meets_limits"])
        best = max(meeting, key=lambda row: row["tokens_per_s"], default=None)
        if plot_path is not None:
            save_plot(plot_path, rows, best, max_us_per_token, name_of_model(model))

    cited = {**described(model), **setup.keywords, **listed, **vars(workload), "batch": batch}
    cited |= {"max_us_per_token": max_us_per_token, "max_us_to_first_token": max_us_to_first_token}
    document = citation(cited | {"extrapolate": extrapolate}, *(x.target for x in deployments))
    return Results(rows, {**document, "best": best, "rows": rows})


def _batches(given: object) -> list[int]:
    if given is None:
        return list(DEFAULT_BATCHES)
    batches = sorted({whole_number("a batch", size) for size in values_of(given)})
    if not batches or batches[0] < 1 or batches[-1] > MAX_BATCH:
        raise InputError(f"each batch must be from 1 to {MAX_BATCH}")
    return batches


def _with_largest(batches: Sequence[int], found: Survey) -> list[int]:
    is_added = 0 < found.largest_batch <= _LARGEST_ADDED_BATCH
    return sorted({*batches, found.largest_batch}) if is_added else list(batches)


def _deployments(
    model: Model, setup: Setup, listed: Mapping[str, Any], rows_each: int
) -> list[_Deployment]:
    """Every combination, but for a `tp` that does not divide its `chips`."""
    axes = {
        name: option_values(name, listed[name]) for name in ("chips", "tp", "dtype", "quantize")
    }
    axes["kv_dtype"] = [x and parse_kv_dtype(x) for x in values_of(listed["kv_dtype"]) or [None]]
    sources = values_of(listed["target"]) or [None]
    targets = [setup.target_for(model) if x is None else load_target(x) for x in sources]
    files.protect(*(path for target in targets for path in target.files))
    base = setup.job(model)
    found: dict[Job, _Deployment] = {}
    for target, *values in itertools.product(targets, *axes.values()):
        own: dict[str, Any] = dict(zip(axes, values, strict=True))
        chips = own["chips"] = next(x for x in (own["chips"], own["tp"], 1) if x is not None)
        tp = own["tp"] = chips if own["tp"] is None else own["tp"]
        if min(chips, tp) < 1:
            raise InputError("chips and tp must be from 1 up")
        if chips % tp == 0:
            counts = {"chips": None, "tp": None} if chips == 1 else {}
            job = replace(base, target=portable(target), **own | counts)
            found[job] = _Deployment({"target": target.name, **own}, target, job)
        if len(found) * rows_each > MAX_ROWS:
            raise InputError(f"the plan would have more rows than the limit of {MAX_ROWS}")
    if not found:
        raise InputError("no value of --tp divides any value of --chips")
    return list(found.values())


def _surveyed(
    deployments: Sequence[_Deployment], workload: Workload, batches: Sequence[int], cluster: Workers
) -> list[Survey]:
    calls = [(deployment.job, workload, batches) for deployment in deployments]
    # A worker that would be idle compiles the first program meanwhile, which it needs next.
    spare = [(deployments[0].job, workload, ())] * max(cluster.count - len(calls), 0)
    return cluster.map(survey, [*calls, *spare])[: len(calls)]


def _timed(
    steps: Sequence[tuple[Job, Step]],
    extrapolate: bool,
    cluster: Workers,
    on_progress: OnProgress | None,
) -> _Times:
    """Each program's steps go together. The longest come first, so that workers end together."""
    numbers = {job: n for n, job in enumerate(dict.fromkeys(job for job, _ in steps))}
    distinct = sorted(dict.fromkeys(steps), key=lambda x: (numbers[x[0]], -x[1].batch * x[1].seq))
    times = cluster.map(time_step, [(*step, extrapolate) for step in distinct], on_progress)
    return dict(zip(distinct, times, strict=True))


def _row(
    deployment: _Deployment,
    found: Survey,
    workload: Workload,
    batch: int,
    times: _Times,
    limits: Mapping[str, float | None],
) -> Row:
    memory = found.memory.get(batch)
    row: Row = {
        **deployment.labels,
        "batch": batch,
        "fits": batch <= found.largest_batch,
        "meets_limits": False,
        "time_to_first_token_us": None,
        "time_per_token_us": None,
        "tokens_per_s": None,
        "end_to_end_tokens_per_s": None,
        "memory_bytes": None if memory is None else memory.total,
        "capacity_bytes": deployment.target.memory.gm_bytes,
        "largest_batch": found.largest_batch,
        "extrapolated": False,
        "error": found.error,
    }
    if not row["fits"]:
        return row
    prefill = workload.prefill(batch, found.replicas)
    decode = workload.decode(batch)
    own = [times[deployment.job, step] for step in (decode, *prefill)]
    if errors := [time.error for time in own if time.error]:
        return row | {"error": errors[0]}
    first_us = sum(times[deployment.job, step].time_us * count for step, count in prefill.items())
    token_us = times[deployment.job, decode].time_us
    total_us = first_us + (workload.new_tokens - 1) * token_us
    row["time_to_first_token_us"] = first_us
    row["time_per_token_us"] = token_us
    row["tokens_per_s"] = batch * 1e6 / token_us
    row["end_to_end_tokens_per_s"] = batch * workload.new_tokens * 1e6 / total_us
    row["extrapolated"] = any(time.is_extrapolated for time in own)
    row["meets_limits"] = all(x is None or row[name] <= x for name, x in limits.items())
    return row
