"""How long an instruction occupies its pipe, and how much later its result is there."""

from typing import Any

from .. import codes as c
from .. import instruction_set as isa
from ..jit import compiled
from ..records import Constants, Instruction, Site, Task
from ..spans import repeats_and_lanes, round_up, row_size

_MAX_GROUPS = 64
WORK_WORDS = 4 * _MAX_GROUPS
_SAMPLED_REPEATS = 2


@compiled
def global_path(constants: Constants, site: Site) -> tuple[float, float]:
    """One core's bytes per cycle, and the latency, to or from global memory."""
    if site.opcode == isa.ND2NZ:
        return constants.nd2nz_bytes_per_cycle, constants.nd2nz_latency_cycles
    if site.opcode == isa.FIXPIPE:
        return constants.l0c_to_gm_bytes_per_cycle, constants.l0c_to_gm_latency_cycles
    if site.opcode == isa.PREFETCH:
        return constants.sdma_bytes_per_cycle, 0.0
    if isa.IS_SCALAR_ACCESS[site.opcode]:
        return float(c.SECTOR), constants.load_latency_cycles
    if site.memory[0] == c.UB:
        return constants.gm_to_ub_bytes_per_cycle, constants.gm_to_ub_latency_cycles
    if site.memory[0] == c.L1:
        return constants.gm_to_l1_bytes_per_cycle, constants.gm_to_l1_latency_cycles
    return constants.ub_to_gm_bytes_per_cycle, constants.ub_to_gm_latency_cycles


@compiled
def _bank_cycles(
    constants: Constants, site: Site, instruction: Instruction, repeat: int, work: Any
) -> int:
    """A bank group serves one read and one write in a cycle, but not both in one bank."""
    groups = constants.bank_groups
    reads = 0
    writes = groups
    written_bank = 2 * groups
    clashes = 3 * groups
    for index in range(4 * groups):
        work[index] = 0
    result = instruction.spans[0]
    worst = 1
    for index in range(min(site.operands, 3)):
        span = instruction.spans[index]
        if index == 2 and span.address == instruction.spans[1].address:
            continue
        blocks = round_up(row_size(span, repeat), c.BLOCK) // c.BLOCK if span.block_step else 1
        for block in range(blocks):
            address = span.address + repeat * span.stride + block * span.block_step
            group = address // c.BLOCK % groups
            bank = address // constants.bank_span_bytes + 1
            if index == 0:
                work[writes + group] += 1
                work[written_bank + group] = bank
                worst = max(worst, work[writes + group])
                continue
            work[reads + group] += 1
            worst = max(worst, work[reads + group])
            if work[written_bank + group] == bank and span.address != result.address:
                work[clashes + group] += 1
                worst = max(worst, work[clashes + group] + work[writes + group])
    return worst


@compiled
def _vector_cycles(
    constants: Constants, site: Site, instruction: Instruction, task: Task, work: Any
) -> float:
    opcode = site.opcode
    rows = instruction.fields[c.ROWS]
    if opcode == isa.VBRCB:
        return rows * constants.repeat_cycles
    if opcode in (isa.LOAD_MASK, isa.VNEGATE_HALVES):
        return constants.repeat_cycles
    if opcode == isa.VPACK:
        return (
            rows
            * round_up(instruction.spans[1].size, c.REPEAT)
            / c.REPEAT
            * constants.repeat_cycles
        )
    if opcode in (isa.VPICK_EVEN, isa.VPICK_ODD):
        source_bytes = round_up(2 * instruction.spans[0].size, c.REPEAT)
        return source_bytes / c.REPEAT * constants.repeat_cycles
    if opcode == isa.VTRANSPOSE:
        row_bytes = instruction.fields[c.COLUMNS] * c.ELEMENT_BYTES[site.element]
        padded_bytes = round_up(rows, c.FRACTAL_ROWS) * round_up(row_bytes, c.BLOCK)
        return padded_bytes / c.REPEAT * constants.repeat_cycles
    unit = constants.repeat_cycles
    if opcode == isa.VDIV:
        unit = constants.divide_repeat_cycles
    elif isa.IS_REDUCTION[opcode]:
        unit = constants.reduce_repeat_cycles
    elif isa.IS_TRANSCENDENTAL[opcode]:
        is_f32 = site.element == c.F32
        unit = (
            constants.f32_transcendental_repeat_cycles
            if is_f32
            else constants.f16_transcendental_repeat_cycles
        )
    repeats, lanes, _ = repeats_and_lanes(site, instruction)
    samples = min(repeats, _SAMPLED_REPEATS)
    total = 0.0
    for repeat in range(samples):
        total += max(
            unit, _bank_cycles(constants, site, instruction, repeat, work) * constants.repeat_cycles
        )
    cycles = total * repeats / max(samples, 1)
    task.bank_cycles += cycles - unit * repeats
    task.vector_operations += repeats * lanes * (not isa.IS_MOVE[opcode])
    return cycles


@compiled
def local_cost(
    constants: Constants, site: Site, instruction: Instruction, task: Task, work: Any
) -> tuple[float, float]:
    """The occupancy and the latency of an instruction that stays on its core."""
    fields = instruction.fields
    result = instruction.spans[0]
    opcode = site.opcode
    if isa.IS_SCALAR_ACCESS[opcode]:
        return 0.0, constants.ub_latency_cycles
    if opcode == isa.FIXPIPE:
        sums = instruction.spans[1]
        latency = constants.latency_cycles if site.pipe == c.V else constants.l1_latency_cycles
        return sums.rows * sums.size / constants.l0c_to_ub_bytes_per_cycle, latency
    if site.pipe == c.V:
        return _vector_cycles(constants, site, instruction, task, work), constants.latency_cycles
    if site.pipe == c.M:
        depth = round_up(fields[c.DEPTH], c.BLOCK // c.ELEMENT_BYTES[site.element])
        volume = result.size // 4 * depth
        return volume / constants.macs_per_cycle[site.element] + constants.head_cycles, 0.0
    rate = constants.l1_to_l0a_bytes_per_cycle
    if result.memory == c.L0B:
        rate = constants.l1_to_l0b_bytes_per_cycle
    elif opcode == isa.LOAD_BIAS:
        rate = constants.l1_to_bias_bytes_per_cycle
    elif opcode == isa.ND2NZ:
        rate = constants.ub_to_l1_bytes_per_cycle
    return result.rows * result.size / rate, constants.l1_latency_cycles
