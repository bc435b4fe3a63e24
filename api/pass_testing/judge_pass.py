"""`sfumato.judge_pass`, which `sfumato test-pass` prints."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from ...dialects.model import binding, interface
from ...errors import Fault, InputError
from ...frontends.load import ModelSource
from ...lowering import default_pipeline
from ..citation import citation
from ..compiling.loading import name_of_model
from ..compiling.plugins import PluginSources
from ..storage import files
from ..storage.saving import save_program
from ..studies.progress import OnProgress
from ..studies.results import Results, Row
from ..studies.setup import Setup
from .case import Case
from .judging import SKIPPED, Verdict, judge
from .kernels import kernel_cases
from .networks import network_cases
from .random_graphs import random_case
from .reducing import can_be_reduced, operations_of, reduced

_DEFAULT_SIZE = 37
"""For a dimension that the user gives no size for. It is a multiple of no tile."""
_FLAGS = ("target", "dtype", "quantize", "kv_dtype", "cores", "chips", "tp")


def judge_pass(
    plugins: PluginSources,
    models: Sequence[ModelSource] = (),
    dims: Mapping[str, int] | None = None,
    *,
    random_graphs: int = 12,
    seed: int = 0,
    output: str | os.PathLike[str] | None = None,
    on_progress: OnProgress | None = None,
    **options: Any,
) -> Results:
    """Compile each model with and without the plugins, and give a row for each.

    Without `models`, it takes the built-in suite. `options` are those of `compile`. With `output`,
    the smallest model that fails in each way is reduced, and saved in that folder.
    """
    setup = Setup.of({**options, "plugins": plugins})
    if not setup.plugins.edits_the_pipeline:
        raise InputError(
            "no plugin defines pipeline(passes), so there is nothing to judge\n"
            "hint: that function puts a pass into the list, as docs/tutorial-pass.md shows"
        )
    setup.plugins.edit(default_pipeline())  # If it returns no list, no model is to blame.
    if random_graphs < 0 or seed < 0:
        raise InputError("the count of random graphs and their seed must be 0 or more")
    with files.tracking():
        if output is not None and not os.path.isdir(output):
            raise InputError(f"cannot write to {output}: there is no such folder")
        cases = (
            _own_cases(models, dims or {}, setup) if models else _suite(dims, random_graphs, seed)
        )
        verdicts: list[Verdict] = []
        for case in cases:
            if on_progress is not None:
                on_progress(len(verdicts), len(cases))
            verdicts.append(_judged(case, setup, is_built_in=not models))
        saved = {} if output is None else _reduce_failures(cases, verdicts, setup, Path(output))

    rows = [
        _row(case, verdict, saved.get(n))
        for n, (case, verdict) in enumerate(zip(cases, verdicts, strict=True))
    ]
    passed = not any(verdict.has_failed for verdict in verdicts)
    speed_ups = [row["speed_up"] for row in rows if row["speed_up"]]
    cited = {**setup.keywords, "models": [case.name for case in cases], "dims": dims, "seed": seed}
    document = {
        **citation(cited, *(setup.target_for(case.model) for case in cases)),
        "passed": passed,
        # A pass that fails anywhere is not ranked.
        "geometric_mean": geometric_mean(speed_ups) if passed and speed_ups else None,
        "rows": rows,
    }
    return Results(rows, document)


def _suite(dims: Mapping[str, int] | None, random_graphs: int, seed: int) -> list[Case]:
    if dims:
        raise InputError("the built-in suite has its own sizes; --dim is for models that you name")
    return [*kernel_cases(), *network_cases(), *map(random_case, range(seed, seed + random_graphs))]


def _own_cases(models: Sequence[ModelSource], dims: Mapping[str, int], setup: Setup) -> list[Case]:
    sources = models if isinstance(models, list | tuple) else [models]
    loaded = [setup.load(source) for source in sources]
    known = [binding.model_dimensions(model.module) for model in loaded]
    if unknown := [name for name in dims if not any(name in names for names in known)]:
        raise InputError(f"no model has a dimension '{unknown[0]}'")
    cases: list[Case] = []
    for model, names in zip(loaded, known, strict=True):
        defaults = interface.default_dimensions(model.module)
        own = {
            name: 2 if "batch" in name else _DEFAULT_SIZE for name in names if name not in defaults
        }
        own |= {name: size for name, size in dims.items() if name in names}
        settled = model.settled({}, own)
        own = {
            name: size
            for name, size in own.items()
            if name in binding.model_dimensions(settled.module)
        }
        cases.append(Case(name_of_model(model), settled, own))
    return cases


def _judged(case: Case, setup: Setup, is_built_in: bool) -> Verdict:
    try:
        return judge(case, setup)
    except InputError as error:
        if is_built_in:  # The options do not suit every model, as `--quantize` needs weights.
            return Verdict(SKIPPED, str(error))
        raise InputError(f"{case.name}, without the plugins: {error}") from None
    except Fault as fault:
        raise fault.within(f"{case.name}, without the plugins") from None


def _row(case: Case, verdict: Verdict, saved: Path | None) -> Row:
    plain_us = verdict.plain and verdict.plain.time_us
    time_us = verdict.edited and verdict.edited.time_us
    return {
        "model": case.name,
        "verdict": verdict.kind,
        "time_without_us": plain_us,
        "time_with_us": time_us,
        "speed_up": plain_us / time_us if plain_us and time_us else None,
        "changed_kernels": " ".join(verdict.changed_kernels),
        "message": verdict.message,
        "reduced": None if saved is None else str(saved),
    }


def _reduce_failures(
    cases: Sequence[Case], verdicts: Sequence[Verdict], setup: Setup, folder: Path
) -> dict[int, Path]:
    """The file of each case that was reduced, by the case's position."""
    failing = [n for n, x in enumerate(verdicts) if x.has_failed and can_be_reduced(cases[n])]
    smallest: dict[str, int] = {}
    for position in sorted(failing, key=lambda n: len(operations_of(cases[n]))):
        smallest.setdefault(verdicts[position].kind, position)
    saved: dict[int, Path] = {}
    for kind, position in smallest.items():
        small = reduced(cases[position], lambda case, kind=kind: judge(case, setup).kind == kind)
        stem = Path(setup.plugins.names[0]).stem.strip("<>")
        # An earlier file may have become a test by now, so it is never replaced.
        path = files.companion(
            folder / stem, f"{stem}-{kind.replace(' ', '-')}", ".mlir", lambda _: False
        )
        header = _header(small, judge(small, setup), setup)
        save_program(small.model.module, small.model.weights, path, False, (), header)
        saved[position] = path
    return saved


def _header(case: Case, verdict: Verdict, setup: Setup) -> str:
    """A lit test, which fails until the pass is right."""
    words = [word for plugin in setup.plugins.all for word in ("--plugin", plugin.path)]
    for name in (name for name in _FLAGS if setup.keywords[name] is not None):
        words += [f"--{name.replace('_', '-')}", str(setup.keywords[name])]
    words += [word for switch in sorted(setup.options.disable) for word in ("--disable", switch)]
    words += [word for name, size in case.dims.items() for word in ("--dim", f"{name}={size}")]
    command = f"sfumato test-pass %s --no-reduce {shlex.join(words)}".replace("\n", " ")
    # lit would run a line of a message that looked like one of its own.
    notes = f"Reduced from {case.name}. It fails {verdict.message}".replace(
        "RUN:", "RUN"
    ).splitlines()
    return "".join(f"// {line}\n" for line in (f"RUN: {command}", *notes)) + "\n"
