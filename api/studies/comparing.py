"""`sfumato.compare`: what each optimisation gains, why, and how much that rests on assumptions."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any

from xdsl.passes import ModulePass

from ...analysis.module_target import target_of
from ...dialects.model import interface
from ...errors import Fault, InputError
from ...frontends.load import ModelSource
from ...frontends.loaded import Model
from ...lowering.pipeline import SWITCHES, WITHIN_A_SUPERKERNEL, default_pipeline
from ...passes import InlineFusionsPass, UnitFlagsPass
from ...runtime.executable import Executable
from ...runtime.reports.report import Report
from ...targets.loader import KEY_TYPES, build_target, constants_of
from ..citation import citation
from ..compiler import compile
from ..compiling.loading import described
from ..compiling.options import choose, level_of
from ..compiling.plugins import blaming_plugins
from .jobs import can_be_checked
from .progress import OnProgress
from .results import Results
from .setup import Setup

_BARRIER = ("sync.cross_core_latency_us", "sync.all_core_signal_us")
_COUNTER = ("scalar.load_latency_ns", "bandwidth.same_line_ns")
_EXPLANATIONS: dict[str, tuple[str, tuple[str, ...]]] = {
    "fusion": ("gm_bytes", ()),
    "join-matmuls": ("instructions", ()),
    "kernel-forms": ("gm_bytes", ()),
    "overlap-collectives": ("exposed_communication_us", ("network.pair_gb_per_s",)),
    "double-buffer": ("hbm_idle_us", ()),
    "superkernel": ("launches", ("launch.mix_per_block_us", "sync.all_core_signal_us")),
    "scoped-sync": ("barrier_wait_us", _BARRIER),
    "early-start": ("barrier_wait_us", (*_BARRIER, "scalar.operation_cycles")),
    "icache-preload": (
        "icache_misses",
        ("icache.requests_in_flight", "icache.instruction_code_bytes"),
    ),
    "code-replication": ("fetch_wait_us", ("bandwidth.same_line_ns", "bandwidth.same_miss_ns")),
    "weight-prefetch": ("core_hbm_bytes", ("streams.sdma_gb_per_s", "streams.event_latency_us")),
    "tiling-sink": ("host_trips", ("streams.host_trip_us", "streams.task_start_us")),
    "dataflow-sync": ("barrier_wait_us", _BARRIER),
    "counter-sync": ("barrier_wait_us", (*_BARRIER, *_COUNTER)),
    "recompute": ("barrier_wait_us", (*_BARRIER, *_COUNTER)),
}
"""For each switch, the counter that shows its work and the constants that its gain rests on."""


@dataclass(frozen=True)
class Sensitivity:
    constant: str
    basis: str
    gain_halved: float
    gain_doubled: float


@dataclass(frozen=True)
class Row:
    """A gain is the time without the switch over the time with it, less 1."""

    switch: str
    time_off_us: float
    gain: float
    gain_alone: float | None
    """With none of the other mechanisms within a SuperKernel."""
    counters: dict[str, tuple[float, float]]
    """Without and with the switch."""
    sensitivities: list[Sensitivity]


def _counter(report: Report, name: str) -> float:
    if name == "core_hbm_bytes":
        return report.hbm_bytes - sum(task.hbm_bytes for task in report.tasks)
    return getattr(report, name)


def compare(
    model: ModelSource,
    dims: Mapping[str, int] | None = None,
    *,
    cache: str = "cold",
    sensitivity: bool = True,
    on_progress: OnProgress | None = None,
    **options: Any,
) -> Results:
    """Time a model with each switch on and off, and give a row for each switch.

    `options` are those of `compile`. The switches in `disable` stay off throughout. Each program is
    checked for races, and the first that has one raises a Fault.
    """
    setup = Setup.of(options)
    dims = dict(dims or {})
    cache = choose("cache state", cache, ("cold", "warm"))
    loaded = setup.load(model).settled({}, dims)
    with blaming_plugins():
        report, rows = _compare(loaded, setup, dims, cache, sensitivity, on_progress)
    cited = {**described(loaded), **setup.keywords, "dims": dims, "cache": cache}
    document = {
        **citation(cited, setup.target_for(loaded)),
        "time_us": report.time_us,
        "switches": [asdict(row) for row in rows],
        "report": report.to_dict(),
    }
    return Results((_flat(row, report) for row in rows), document)


def _flat(row: Row, report: Report) -> dict[str, Any]:
    counter, (without, with_it) = next(iter(row.counters.items()))
    return {
        "switch": row.switch,
        "time_us": report.time_us,
        "time_off_us": row.time_off_us,
        "gain": row.gain,
        "gain_alone": row.gain_alone,
        "counter": counter,
        "counter_off": without,
        "counter_on": with_it,
        "race_check": report.race_check,
    }


def _compare(
    model: Model,
    setup: Setup,
    dims: Mapping[str, int],
    cache_state: str,
    with_sensitivity: bool,
    on_progress: OnProgress | None,
) -> tuple[Report, list[Row]]:
    options = setup.options
    base = options.disable
    if level_of(model.module) != "graph":
        raise InputError(
            "compare needs a model at the graph level, so that it can turn every switch"
        )
    graph = compile(
        model, options.target, options.dtype, cores=options.cores, pipeline=[InlineFusionsPass()]
    )
    target = target_of(graph.module)
    cores = interface.integer_of(graph.module.attributes.get(interface.CORES))

    prefixes: list[tuple[list[ModulePass], Model]] = []

    def after(steps: list[ModulePass]) -> Model:
        # A list and not a dict, since a plugin's pass need not be hashable.
        for known, result in prefixes:
            if known == steps:
                return result
        result = Model(compile(Model(graph.module, {}), pipeline=steps).module, {})
        prefixes.append((steps, result))
        return result

    @cache
    def program(off: frozenset[str]) -> Model:
        """The switches within a SuperKernel share all that comes before them."""
        own = () if "superkernel" in off else options.superkernels
        steps = default_pipeline(
            target.name,
            off,
            cores,
            own,
            options.quantize,
            options.kv_dtype,
            options.chips,
            options.tp,
        )
        steps = setup.plugins.edit(steps)
        split = next((i + 1 for i, x in enumerate(steps) if isinstance(x, UnitFlagsPass)), 0)
        return Model(compile(after(steps[:split]), pipeline=steps[split:]).module, {})

    @cache
    def report(off: frozenset[str], constant: str = "", factor: float = 1) -> Report:
        constants = constants_of(target)
        if constant:
            value, origin = constants[constant]
            scaled = max(round(value * factor), 1) if KEY_TYPES[constant] is int else value * factor
            constants[constant] = scaled, origin
        chip = build_target(target.name, constants)
        executable = Executable(program(off).module, chip, model.weights)
        # Whether a program races does not depend on the constants that are varied here.
        check = not constant and can_be_checked(options.chips)
        try:
            return executable.time(dims, cache_state, check=check)
        except Fault as fault:
            if off == base:
                raise
            raise fault.within(f"with {', '.join(sorted(off - base))} disabled") from None

    def gain(on: frozenset[str], switch: str, *change: Any) -> float:
        time_us = report(on, *change).time_us
        return report(on | {switch}, *change).time_us / time_us - 1 if time_us else 0.0

    rows: list[Row] = []
    skipped = base | (set(WITHIN_A_SUPERKERNEL) if "superkernel" in base else set[str]())
    if report(base).chips == 1:
        skipped |= {"overlap-collectives"}
    switches = [switch for switch in SWITCHES if switch not in skipped]
    for switch in switches:
        if on_progress is not None:
            on_progress(len(rows), len(switches))
        counter, constants = _EXPLANATIONS[switch]
        without = report(base | {switch})
        others = set(WITHIN_A_SUPERKERNEL) - {switch}
        names = [counter, "hbm_idle_us"] if switch == "weight-prefetch" else [counter]
        rows.append(
            Row(
                switch,
                without.time_us,
                gain(base, switch),
                gain(base | others, switch) if switch in WITHIN_A_SUPERKERNEL else None,
                {name: (_counter(without, name), _counter(report(base), name)) for name in names},
                [
                    Sensitivity(
                        key,
                        target.provenance[key].basis,
                        *(gain(base, switch, key, f) for f in (0.5, 2)),
                    )
                    for key in (constants if with_sensitivity else ())
                ],
            )
        )
    return report(base), rows
