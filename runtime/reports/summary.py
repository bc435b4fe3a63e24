"""A report in words, for a terminal or a notebook."""

from __future__ import annotations

import html
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from ...dialects.common.diagnostics import gibibytes

if TYPE_CHECKING:
    from .report import Bottleneck, Report

_PIPES_SHOWN = 3
_KERNELS_SHOWN = 5
KERNEL_HEADINGS = ("slowest kernels", "simulated us", "busiest pipe", "last node")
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


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def _busiest(pipes: Mapping[str, float], count: int) -> str:
    ranked = sorted(pipes.items(), key=lambda entry: -entry[1])[:count]
    return ", ".join(f"{pipe} {share:.0%}" for pipe, share in ranked if share) or "none"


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
        "communication": (
            f"{report.exposed_communication_us:.2f} us that nothing hides. A chip moves "
            f"{report.link_bytes:,} bytes, and its busiest link works for "
            f"{report.link_utilization:.0%} of the time."
        ),
    }


def _memory(report: Report) -> str:
    memory = report.memory
    where = " on each chip" if report.chips > 1 else ""
    return f"{gibibytes(memory.total)} of {gibibytes(memory.capacity)}{where}: {memory.parts}"


def overview(report: Report) -> dict[str, str]:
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
        "memory": _memory(report),
        "race check": report.race_check,
        "values": report.values,
    }
    if report.chips > 1:
        rows |= _of_several_chips(report)
    if report.accuracy:
        rows["accuracy"] = "\n".join(report.accuracy)
    if report.assumptions:
        rows["assumed"] = "\n".join(report.assumptions)
    return rows


def slowest_kernels(report: Report) -> list[tuple[str, ...]]:
    """Rows under `KERNEL_HEADINGS`."""
    slowest = sorted(report.kernels, key=lambda kernel: -kernel.time_us)[:_KERNELS_SHOWN]
    return [
        (x.name, f"{x.time_us:.2f}", _busiest(x.pipes, 1), "".join(x.nodes[-1:])) for x in slowest
    ]


def html_table(headings: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    def line(tag: str, cells: Iterable[object]) -> str:
        opening = f'<{tag} style="text-align: left; white-space: pre-line">'
        return f"<tr>{''.join(f'{opening}{html.escape(str(x))}</{tag}>' for x in cells)}</tr>"

    head = line("th", headings) if headings else ""
    # A notebook would otherwise set a name between two dollar signs as a formula.
    opening = '<table class="tex2jax_ignore mathjax_ignore">'
    return f"{opening}{head}{''.join(line('td', row) for row in rows)}</table>"


def report_html(report: Report) -> str:
    rows = [*overview(report).items(), *(("warning", text) for text in report.warnings)]
    return html_table((), rows) + html_table(KERNEL_HEADINGS, slowest_kernels(report))
