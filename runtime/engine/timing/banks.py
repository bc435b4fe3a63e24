"""The cycles for which a vector instruction holds the banks of UB.

In each cycle a bank group serves one read and one write, but not both in one bank. A repeat writes
its result a fixed number of cycles after its last read, and a write goes before a read. So whether
reads and writes collide depends on where later repeats are by then, and we step through the cycles.
"""

import math
from typing import Any

from .. import codes as c
from ..jit import compiled
from ..records import Constants, Instruction, Machine, Site, Span
from ..spans import round_up, row_size

REMEMBERED_SWEEPS = 2**13
_REPEAT_BLOCKS = c.REPEAT // c.BLOCK
_MAX_GROUPS = 64
_MAX_WRITE_DELAY = 64

# Where the lists lie in `machine.work`. A block is listed by its bank.
_READS = 0
_WRITES = _READS + 2 * _REPEAT_BLOCKS
_WRITTEN_BANKS = _WRITES + _REPEAT_BLOCKS
"""For each group, the bank that is written in this cycle."""
_WRITE_TIMES = _WRITTEN_BANKS + _MAX_GROUPS
"""A ring with the first cycle in which each repeat that has been read may write."""
WORK_WORDS = _WRITE_TIMES + _MAX_WRITE_DELAY
_NO_BANK = -1


@compiled
def _list_banks(constants: Constants, span: Span, repeat: int, work: Any, end: int) -> int:
    """Appends the banks of one repeat's blocks to the list that ends at `end`. Returns its end."""
    blocks = round_up(row_size(span, repeat), c.BLOCK) // c.BLOCK if span.block_step else 1
    blocks = min(blocks, _REPEAT_BLOCKS)
    for block in range(blocks):
        address = span.address + repeat * span.stride + block * span.block_step
        group = address // c.BLOCK % constants.bank_groups
        work[end + block] = address // constants.bank_span_bytes * _MAX_GROUPS + group
    return end + blocks


@compiled
def _serve(work: Any, start: int, end: int, writes: bool) -> int:
    """One cycle: removes the blocks that get their bank from a list. Returns its new end."""
    used_groups = 0
    kept = start
    for index in range(start, end):
        bank = work[index]
        group = bank % _MAX_GROUPS
        if used_groups >> group & 1 or work[_WRITTEN_BANKS + group] == bank:
            work[kept] = bank
            kept += 1
        else:
            used_groups |= 1 << group
            if writes:
                work[_WRITTEN_BANKS + group] = bank
    return kept


@compiled
def _step_through(
    constants: Constants, site: Site, instruction: Instruction, repeats: int, work: Any
) -> int:
    spans = instruction.spans
    delay = constants.write_delay_cycles
    # An operand that is given twice is read once.
    sources = min(site.operands, 3) - 1
    if sources == 2 and spans[1].address == spans[2].address:
        sources = 1
    repeats_read = 0
    repeats_written = 0
    reads_end = _READS
    writes_end = _WRITES
    is_reading = False
    cycle = 0
    while repeats_written < repeats:
        for group in range(constants.bank_groups):
            work[_WRITTEN_BANKS + group] = _NO_BANK

        write_time = work[_WRITE_TIMES + repeats_written % _MAX_WRITE_DELAY]
        if repeats_written < repeats_read and write_time <= cycle:
            if writes_end == _WRITES:
                writes_end = _list_banks(constants, spans[0], repeats_written, work, _WRITES)
            writes_end = _serve(work, _WRITES, writes_end, True)
            repeats_written += writes_end == _WRITES

        # The pipeline holds `delay` repeats, so slow writes hold the reads back.
        if repeats_read < min(repeats, repeats_written + delay):
            if not is_reading:
                for source in range(1, sources + 1):
                    reads_end = _list_banks(constants, spans[source], repeats_read, work, reads_end)
            reads_end = _serve(work, _READS, reads_end, False)
            is_reading = reads_end != _READS
            if not is_reading:
                work[_WRITE_TIMES + repeats_read % _MAX_WRITE_DELAY] = cycle + delay
                repeats_read += 1
        cycle += 1
    return max(cycle - delay, 0)


@compiled
def _mixed_in(key: int, value: int) -> int:
    key = (key ^ value) * 0x2545F4914F6CDD1D
    return key ^ key >> 29


@compiled
def sweep_cycles(machine: Machine, site: Site, instruction: Instruction, repeats: int) -> int:
    """It is `repeats` if there are no conflicts.

    Loops and cores repeat the same few layouts, so results are remembered by a 64-bit hash.
    """
    key = _mixed_in(1, repeats)
    for index in range(min(site.operands, 3)):
        span = instruction.spans[index]
        key = _mixed_in(key, span.address | span.stride << 32)
        key = _mixed_in(key, span.size | span.last_size << 16 | span.block_step << 32)
    sweep = machine.sweeps[key & (REMEMBERED_SWEEPS - 1)]
    if sweep.key != key:
        sweep.key = key
        sweep.cycles = _step_through(machine.constants[0], site, instruction, repeats, machine.work)
    return sweep.cycles


@compiled
def _rows_in_one_group(constants: Constants, rows: int, stride: int) -> int:
    groups_met = constants.bank_groups // math.gcd(stride // c.BLOCK, constants.bank_groups)
    return round_up(rows, groups_met) // groups_met


@compiled
def transposed_tile_cycles(constants: Constants, site: Site, instruction: Instruction) -> int:
    """A tile is one block from each of 16 rows, and goes to as many rows as it has columns."""
    columns = min(c.BLOCK // c.ELEMENT_BYTES[site.element], c.FRACTAL_ROWS)
    return max(
        c.FRACTAL_ROWS // _REPEAT_BLOCKS,
        _rows_in_one_group(constants, c.FRACTAL_ROWS, instruction.spans[1].stride),
        _rows_in_one_group(constants, columns, instruction.spans[0].stride),
    )
