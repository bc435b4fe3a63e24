"""`sfumato.sweep`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from ...dialects.graph.fusion import forget_schedules
from ...dialects.model import binding
from ...errors import Fault, InputError
from ...frontends.load import ModelSource
from ...frontends.loaded import Model
from ...targets import Target, load_target
from ..citation import citation
from ..compiling.loading import described, name_of_model
from ..compiling.options import choose
from ..compiling.plugins import Plugins
from ..storage import files
from ..storage.files import PLOT_FORMATS, Cell
from ..studies.cluster import WorkerCount, connect
from ..studies.jobs import Job, can_be_checked
from ..studies.progress import OnProgress
from ..studies.results import Results
from ..studies.setup import Setup
from .grid import (
    MEASURES,
    NONE,
    OF_SEVERAL_CHIPS,
    OPTION_READERS,
    Axis,
    Point,
    axes_of,
    expect_few_points,
    points_of,
    values_of,
)
from .plot import save_plot

_Cells = dict[str, Cell]


def sweep(
    models: ModelSource | Sequence[ModelSource] | Mapping[str, ModelSource],
    dims: Mapping[str, Any] | None = None,
    *,
    switch: Iterable[str] = (),
    set: Mapping[str, Any] | None = None,
    plugin: Any = None,
    cache: str = "cold",
    extrapolate: bool = False,
    check: bool = True,
    plot: str | os.PathLike[str] | None = None,
    scheduler: str | None = None,
    workers: WorkerCount = None,
    on_progress: OnProgress | None = None,
    **options: Any,
) -> Results:
    """Time each model at every point of a grid, and give a row for each point.

    - `dims` and `set` give a list of values for each dimension and each constant of the target.
    - `switch` names the switches to try on and off.
    - `plugin` lists the plugins to try one at a time, with None for no plugin.
    - `options` are those of `compile`. `target`, `dtype`, `quantize`, `cores`, `chips` and `tp` may
      be lists.

    A point that is refused or that races has no time, and says why under `error`.
    """
    varied = {name: options.pop(name) for name in ("target", *OPTION_READERS) if name in options}
    setup = Setup.of(options)
    axes = axes_of(dims or {}, varied, switch, set or {})
    alternatives = [Plugins.read(entry) for entry in values_of(plugin) or [None]]
    sources = _labelled(models)
    expect_few_points(axes, len(sources) * len(alternatives))
    with files.tracking():
        plot_path = None if plot is None else Path(plot)
        if plot_path is not None:
            choose("plot format", plot_path.suffix[1:], PLOT_FORMATS)
        files.check_outputs(plot_path)
        files.protect(*(path for plugins in alternatives for path in plugins.paths))
        library = replace(setup, plugins=sum(alternatives, setup.plugins))
        loaded = _named([(label, library.load(source)) for label, source in sources])
        _expect_known_dimensions(axes, list(loaded.values()))

        points: list[Point] = []
        chips: list[Target] = []
        for name, model in loaded.items():
            targets = _targets(axes, setup, model)
            chips += targets.values()
            for plugins in alternatives:
                labels: _Cells = {"model": name} if len(loaded) > 1 else {}
                if plugin is not None:
                    labels["plugin"] = ", ".join(plugins.names) or NONE
                own = replace(setup, plugins=setup.plugins + plugins)
                grid = _points(axes, own, model, targets, cache)
                points += [replace(point, labels=labels | point.labels) for point in grid]
        rows = _timed(points, extrapolate, check, scheduler, workers, on_progress)
        if plot_path is not None:
            save_plot(plot_path, rows, ", ".join(loaded))

    cited = {
        "models": [described(model) for model in loaded.values()],
        **setup.keywords,
        **{"dims": dims, **varied, "switch": switch, "set": set, "plugin": alternatives},
        **{"cache": cache, "extrapolate": extrapolate, "check": check},
    }
    return Results(rows, {**citation(cited, *chips), "rows": rows})


def _labelled(models: Any) -> list[tuple[str | None, ModelSource]]:
    if isinstance(models, Mapping):
        found = [(str(name), x) for name, x in cast(Mapping[object, Any], models).items()]
    else:
        several = cast(Sequence[Any], models if isinstance(models, list | tuple) else [models])
        found = [(None, model) for model in several]
    if not found:
        raise InputError("a sweep needs a model")
    return list(found)


def _named(models: Sequence[tuple[str | None, Model]]) -> dict[str, Model]:
    """A name that two models share gets a number."""
    named: dict[str, Model] = {}
    for label, model in models:
        name = label or name_of_model(model)
        named[f"{name} {len(named) + 1}" if name in named else name] = model
    return named


def _dimensions(model: Model) -> list[str]:
    return binding.model_dimensions(model.module)


def _expect_known_dimensions(axes: Sequence[Axis], models: Sequence[Model]) -> None:
    """Each model takes the dimensions that it has. One that no model has is a mistake."""
    for axis in (axis for axis in axes if axis.kind == "dim"):
        having = [model for model in models if axis.name in _dimensions(model)]
        binding.check_dimension_values((having or models)[0].module, {axis.name: axis.values[0]})


def _targets(axes: Sequence[Axis], setup: Setup, model: Model) -> dict[str, Target]:
    (given,) = (axis.values for axis in axes if axis.kind == "target")
    targets: dict[str, Target] = {}
    for source in given:
        target = setup.target_for(model) if source is None else load_target(source)
        files.protect(*target.files)
        targets[source if isinstance(source, str) else target.name] = target
    return targets


def _points(
    axes: Sequence[Axis], setup: Setup, model: Model, targets: Mapping[str, Target], cache: str
) -> list[Point]:
    own = _dimensions(model)
    lacking = [axis for axis in axes if axis.kind == "dim" and axis.name not in own]
    axes = [replace(axis, values=(None,)) if axis in lacking else axis for axis in axes]
    single = {a.name: a.values[0] for a in axes if a.kind == "dim" and len(a.values) == 1}
    model = model.settled({}, {name: size for name, size in single.items() if name in own})
    changing = (a for a in axes if a.kind in ("target", "constant") or a.name == "cores")
    if any(axis.values != (None,) for axis in changing):
        model = replace(model, module=model.module.clone())
        forget_schedules(model.module)
    points = points_of(axes, setup.job(model, cache), targets)
    return [replace(x, dims={n: size for n, size in x.dims.items() if n in own}) for x in points]


def _timed(
    points: Sequence[Point],
    extrapolate: bool,
    check: bool,
    scheduler: str | None,
    workers: WorkerCount,
    on_progress: OnProgress | None,
) -> list[_Cells]:
    # Points of one program go together, so that a worker compiles it once.
    numbers = {job: n for n, job in enumerate(dict.fromkeys(point.job for point in points))}
    order = sorted(range(len(points)), key=lambda index: numbers[points[index].job])
    is_split = any(job.chips or job.tp for job in numbers)
    measures = (*MEASURES, *(OF_SEVERAL_CHIPS if is_split else ()))
    calls = [(points[i].job, points[i].dims, measures, extrapolate, check) for i in order]
    with connect(scheduler, workers, len(points)) as cluster:
        outcomes = dict(zip(order, cluster.map(time_point, calls, on_progress), strict=True))
    if all(error is not None for _, error in outcomes.values()):
        raise cast(Exception, outcomes[0][1])
    return [point.labels | outcomes[index][0] for index, point in enumerate(points)]


def time_point(
    job: Job, dims: Mapping[str, int], measures: Sequence[str], extrapolate: bool, check: bool
) -> tuple[_Cells, InputError | Fault | None]:
    """The point's cells, and the error that they tell of, if any."""
    cells: _Cells = dict.fromkeys((*measures, "memory_bytes", "race_check"))
    check = check and can_be_checked(job.chips or job.tp)
    try:
        report = job.program.time(dims, job.cache, extrapolate=extrapolate, check=check)
    except Fault as fault:
        return cells | {"race_check": fault.kind, "error": str(fault)}, fault
    except InputError as error:
        message = job.message_of(error)
        return cells | {"error": message}, InputError(message)
    cells |= {name: getattr(report, name) for name in measures}
    cells |= {"memory_bytes": report.memory.total, "race_check": report.race_check, "error": ""}
    return cells, None
