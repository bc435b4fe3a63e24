"""`sfumato compare`: what each optimisation gains, why, and how much that rests on assumptions."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any

from rich.console import Console
from rich.text import Text

from ..analysis.module_target import target_of
from ..api.compiler import compile
from ..api.options import level_of
from ..dialects.model import interface
from ..errors import InputError
from ..frontends.loaded import Model
from ..lowering.pipeline import SWITCHES, WITHIN_A_SUPERKERNEL, default_pipeline, parse_switches
from ..passes import InlineFusionsPass, UnitFlagsPass
from ..runtime.executable import Executable
from ..runtime.report import Report
from ..targets.loader import KEY_TYPES, build_target, constants_of
from .summary import print_table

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


@dataclass(frozen=True)
class Comparison:
    report: Report
    rows: list[Row]

    def to_dict(self) -> dict[str, Any]:
        switches = [asdict(row) for row in self.rows]
        return {
            "time_us": self.report.time_us,
            "switches": switches,
            "report": self.report.to_dict(),
        }


def _counter(report: Report, name: str) -> float:
    if name == "core_hbm_bytes":
        return report.hbm_bytes - sum(task.hbm_bytes for task in report.tasks)
    return getattr(report, name)


def compare(
    model: Model,
    dims: Mapping[str, int],
    cache_state: str,
    options: Mapping[str, Any],
    disable: Collection[str],
    with_sensitivity: bool,
    say: Callable[[str], None],
) -> Comparison:
    """`options` are those of `compile`. The switches in `disable` stay off throughout."""
    base = frozenset(parse_switches(disable))
    scopes = options["superkernels"]
    chips, tp = options.get("chips"), options.get("tp")
    settings = {
        k: v
        for k, v in options.items()
        if k not in ("superkernels", "quantize", "kv_dtype", "edit_pipeline", "chips", "tp")
    }
    if level_of(model.module) != "graph":
        raise InputError(
            "compare needs a model at the graph level, so that it can turn every switch"
        )
    graph = compile(model, pipeline=[InlineFusionsPass()], **settings)
    target = target_of(graph.module)
    cores = interface.integer_of(graph.module.attributes.get(interface.CORES))

    @cache
    def after(*steps: Any) -> Model:
        return Model(compile(Model(graph.module, {}), pipeline=steps).module, {})

    @cache
    def program(off: frozenset[str]) -> Model:
        """The switches within a SuperKernel share all that comes before them."""
        own = () if "superkernel" in off else scopes
        steps = default_pipeline(
            target.name, off, cores, own, options["quantize"], options.get("kv_dtype"), chips, tp
        )
        steps = options.get("edit_pipeline", list)(steps)
        split = next((i + 1 for i, x in enumerate(steps) if isinstance(x, UnitFlagsPass)), 0)
        return Model(compile(after(*steps[:split]), pipeline=steps[split:]).module, {})

    @cache
    def report(off: frozenset[str], constant: str = "", factor: float = 1) -> Report:
        constants = constants_of(target)
        if constant:
            value, origin = constants[constant]
            scaled = max(round(value * factor), 1) if KEY_TYPES[constant] is int else value * factor
            constants[constant] = scaled, origin
        chip = build_target(target.name, constants)
        return Executable(program(off).module, chip, model.weights).time(dims, cache_state)

    def gain(on: frozenset[str], switch: str, *change: Any) -> float:
        time_us = report(on, *change).time_us
        return report(on | {switch}, *change).time_us / time_us - 1 if time_us else 0.0

    rows: list[Row] = []
    skipped = base | (set(WITHIN_A_SUPERKERNEL) if "superkernel" in base else set[str]())
    if report(base).chips == 1:
        skipped |= {"overlap-collectives"}
    for switch in (switch for switch in SWITCHES if switch not in skipped):
        say(f"comparing: {switch}")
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
    return Comparison(report(base), rows)


def _amount(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:.2f}"


def print_comparison(comparison: Comparison, console: Console) -> None:
    report = comparison.report
    console.print(
        Text(f"{report.time_us:.2f} us simulated on {report.target}, {report.cache} L2\n")
    )
    headings = {
        "switch": False,
        "us without": True,
        "gain": True,
        "alone": True,
        "without -> with": False,
    }
    gains = [
        (
            row.switch,
            f"{row.time_off_us:.2f}",
            f"{row.gain:+.1%}",
            "" if row.gain_alone is None else f"{row.gain_alone:+.1%}",
            "; ".join(
                f"{name} {_amount(a)} -> {_amount(b)}" for name, (a, b) in row.counters.items()
            ),
        )
        for row in comparison.rows
    ]
    print_table(headings, gains, console)
    moves = [
        (
            row.switch,
            s.constant,
            s.basis,
            *(f"{g:+.1%}" for g in (s.gain_halved, row.gain, s.gain_doubled)),
        )
        for row in comparison.rows
        for s in row.sensitivities
    ]
    if moves:
        console.print()
        headings = {
            "gain of": False,
            "with": False,
            "basis": False,
            "halved": True,
            "as it is": True,
            "doubled": True,
        }
        print_table(headings, moves, console)
