"""What picking by index costs: with a transfer for each index, or from a table in UB."""

from dataclasses import dataclass

from ...dialects.common.emitter import ceil_div
from ...targets import Target
from ..graph.ub_budget import table_columns
from .prices import cycles_per_missed_byte, short_kernel_cycles, vector_cycles

_INDICES_IN_A_TILE = 1024
_ROWS_IN_A_TRANSFER = 64
_SWEEPS_BESIDE_A_LOOKUP = 8
"""They wrap and scale the indices, and transpose the result."""


@dataclass(frozen=True)
class Picks:
    """Each of `indices` indices picks a run of `run` elements, from each of `tables` tables."""

    tables: int
    entries: int
    run: int
    indices: int
    element_bytes: int


def gather_cycles(target: Target, cores: int, picks: Picks) -> float:
    """The scalar unit waits for each index, and then issues its transfer."""
    per_index = target.cycles_of_ns(target.scalar.load_latency_ns) + target.transfer.min_gm_cycles
    transfers = picks.tables
    if picks.run > 1:
        transfers = ceil_div(picks.tables, _ROWS_IN_A_TRANSFER)
    moving = max(
        target.transfer.request_cycles,
        picks.run * picks.element_bytes * cycles_per_missed_byte(target),
    )
    work = picks.indices * (transfers * per_index + picks.tables * moving)
    return work / cores + per_index + short_kernel_cycles(target, loads=1, instructions=0)


def lookup_cycles(target: Target, cores: int, picks: Picks) -> float:
    """Each tile loads its rows of the table, and takes an instruction for each row."""
    parts = ceil_div(max(picks.entries, 1), table_columns(picks.entries, picks.element_bytes))
    rows = picks.tables * picks.run * ceil_div(picks.indices, _INDICES_IN_A_TILE)
    loading = picks.entries * picks.element_bytes * cycles_per_missed_byte(target)
    per_index = 1 / target.vector.gather_elements_per_cycle
    per_index += vector_cycles(target, _SWEEPS_BESIDE_A_LOOKUP)
    picking = min(picks.indices, _INDICES_IN_A_TILE) * per_index + target.vector.latency_cycles
    work = ceil_div(rows, cores) * (loading + parts * picking)
    return work + short_kernel_cycles(target, loads=parts, instructions=_SWEEPS_BESIDE_A_LOOKUP)
