"""The table that `sfumato run` prints."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..api.profiling.advice import Advice
from ..dialects.common.diagnostics import gibibytes
from ..runtime.report import Bottleneck, Report

if TYPE_CHECKING:
    from ..api.verifying.verifier import Verification

_PIPES_SHOWN, _KERNELS_SHOWN = 3, 5
_SLOW_SHARE, _LARGE_SHARE = 0.03, 0.2
_BOTTLENECKS: dict[Bottleneck, tuple[str, str]] = {
    "hbm": ("HBM is busy", "bandwidth.hbm_read_gb_per_s or bandwidth.hbm_write_gb_per_s"),
    "l2": ("L2's slices are busy", "bandwidth.l2_gb_per_s or bandwidth.same_line_ns"),
    "requests-in-flight": (
        "HBM has room, but loads wait with all their requests in flight",
        "transfer.cube_requests_in_flight, transfer.vector_requests_in_flight or "
        "bandwidth.hbm_latency_ns",
    ),
    "s": (
        "The scalar unit works or waits for code",
        "scalar.issue_cycles, scalar.operation_cycles or icache.requests_in_flight",
    ),
    "v": ("The vector pipe is busy", "vector.repeat_cycles or chip.clock_mhz"),
    "m": ("The cube is busy", "cube.TYPE_macs_per_cycle, chip.cube_cores or chip.clock_mhz"),
    "mte1": (
        "Loads from L1 into L0 are under way",
        "transfer.l1_to_l0a_bytes_per_cycle or transfer.l1_to_l0b_bytes_per_cycle",
    ),
    "mte2": (
        "Loads from global memory are under way",
        "the rates and latencies transfer.nd2nz_*, transfer.gm_to_l1_* or transfer.gm_to_ub_*",
    ),
    "mte3": (
        "Stores from UB are under way",
        "transfer.ub_to_gm_bytes_per_cycle or transfer.ub_to_gm_latency_ns",
    ),
    "fix": (
        "Stores from L0C are under way",
        "transfer.l0c_to_gm_bytes_per_cycle or transfer.l0c_to_gm_latency_ns",
    ),
    "waiting": (
        "Even each kernel's busiest pipe waits for launches, barriers or other pipes",
        "launch.*, sync.cross_core_latency_us or sync.all_core_signal_us",
    ),
}
"""What happens for the bottleneck's share of the time, and the constants that decide it."""


def standard_output() -> Console:
    """In a pipe or a file, lines are not folded to a terminal's width."""
    return Console(highlight=False, width=None if sys.stdout.isatty() else 160)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def _busiest(pipes: Mapping[str, float], count: int) -> str:
    ranked = sorted(pipes.items(), key=lambda entry: -entry[1])[:count]
    return ", ".join(f"{pipe} {share:.0%}" for pipe, share in ranked if share) or "none"


def print_rows(rows: Mapping[str, str], console: Console) -> None:
    overview = Table.grid(padding=(0, 2))
    for name, value in rows.items():
        overview.add_row(name, Text(value))
    console.print(overview)


def print_table(
    headings: Mapping[str, bool], rows: Iterable[Sequence[str]], console: Console
) -> None:
    """Each heading says whether its column holds numbers."""
    table = Table(box=None, pad_edge=False)
    for heading, is_number in headings.items():
        table.add_column(heading, justify="right" if is_number else "left")
    for row in rows:
        table.add_row(*map(Text, row))
    console.print(table)


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)


def _verified(verification: Verification) -> str:
    parts = [f"the evaluator agrees on {verification.tensors} of the stored tensors"]
    if verification.unchecked_elements:
        parts.append(
            f"rounding could give {verification.unchecked_elements} of their "
            f"{verification.elements} elements any value"
        )
    if verification.unmatched_tensors:
        parts.append(f"{verification.unmatched_tensors} more are not in the program by name")
    return "; ".join(parts)


def _bottleneck(report: Report) -> str:
    finding, constants = _BOTTLENECKS[report.bottleneck]
    return (
        f"{report.bottleneck}: {finding} for {report.bottleneck_share:.0%} of the time.\n"
        f"In the target, that depends on {constants}."
    )


def _of_several_chips(report: Report) -> dict[str, str]:
    replicas = counted(report.chips // report.tp, "replica")
    simulated = "all were simulated"
    if report.simulated_chips < report.chips:
        simulated = "one was simulated, and stands for all"
    return {
        "chips": f"{report.chips}, as {replicas} of {report.tp}; {simulated}",
        "memory": (
            f"{report.chip_memory_bytes:,} bytes ({gibibytes(report.chip_memory_bytes)}) a chip"
        ),
        "communication": (
            f"{report.exposed_communication_us:.2f} us that nothing hides. A chip moves "
            f"{report.link_bytes:,} bytes, and its busiest link works for "
            f"{report.link_utilization:.0%} of the time."
        ),
    }


def print_summary(
    report: Report, console: Console, verification: Verification | None = None
) -> None:
    sizes = ", ".join(f"{name}={size}" for name, size in report.dims.items())
    limit = "cube work" if report.bound_by == "cube" else "HBM traffic"
    rows = {
        "target": f"{report.target}, {report.cache} L2{f', {sizes}' if sizes else ''}",
        "simulated time": f"{report.time_us:.2f} us",
        "lower bound": f"{report.bound_us:.2f} us, from {limit}",
        "bottleneck": _bottleneck(report),
        "launches": (
            f"{report.launches}, with {counted(len(report.kernels), 'kernel')} and "
            f"{report.instructions:,} instructions"
        ),
        "busiest pipes": _busiest(report.pipes, _PIPES_SHOWN),
        "race check": report.race_check,
        "values": report.values,
    }
    if report.chips > 1:
        rows |= _of_several_chips(report)
    if report.accuracy:
        rows["accuracy"] = "\n".join(report.accuracy)
    if report.assumptions:
        rows["assumed"] = "\n".join(report.assumptions)
    if verification is not None:
        rows["verified"] = _verified(verification)
    print_rows(rows, console)
    if not report.kernels:
        return
    table = Table(box=None, pad_edge=False)
    table.add_column("slowest kernels", no_wrap=True)
    table.add_column("simulated us", justify="right", no_wrap=True)
    table.add_column("busiest pipe", no_wrap=True)
    table.add_column("last node", overflow="fold")
    for kernel in sorted(report.kernels, key=lambda kernel: -kernel.time_us)[:_KERNELS_SHOWN]:
        cells = (
            kernel.name,
            f"{kernel.time_us:.2f}",
            _busiest(kernel.pipes, 1),
            "".join(kernel.nodes[-1:]),
        )
        table.add_row(*map(Text, cells))
    console.print()
    console.print(table)


def print_advice(advice: Sequence[Advice], report: Report, console: Console) -> None:
    total = report.time_us
    between = report.between_kernels_us
    if between > _LARGE_SHARE * total:
        console.print(f"\nbetween kernels, {between:.2f} simulated us")
        finding = f"Barriers and launches take {between / total:.0%} of the run."
        remedy = "Fewer and larger kernels, or fewer cores, which meet sooner."
        print_rows({"  bound": finding, "  try": remedy}, console)
    for number, entry in enumerate(advice):
        if number == 0 or entry.time_us >= _SLOW_SHARE * total:
            runs = f" in {entry.runs} runs" if entry.runs > 1 else ""
            console.print()
            console.print(Text(f"{entry.kernel}, {entry.time_us:.2f} simulated us{runs}"))
            print_rows(
                {"  bound": f"{entry.bound}: {entry.finding}", "  try": entry.remedy}, console
            )
