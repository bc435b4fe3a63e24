"""How long an instruction occupies its pipe, and how much later its result is there."""

from .. import codes as c
from .. import instruction_set as isa
from .. import patches
from ..jit import compiled
from ..records import Constants, Instruction, Machine, Site
from ..spans import repeats_and_lanes, round_up
from . import load
from .banks import sweep_cycles, transposed_tile_cycles

_MAX_L1_LOAD = 0.5
"""Writes from global memory take at most every second cycle of L1."""
_SLOWEST_FRACTAL = 8
"""A fractal of patches takes at most so many times as long as a plain one."""


@compiled
def _vector_cycles(machine: Machine, site: Site, instruction: Instruction) -> float:
    constants = machine.constants[0]
    task = machine.tasks[instruction.task]
    opcode = site.opcode
    rows = instruction.fields[c.ROWS]
    if opcode == isa.VBRCB:
        return rows * constants.repeat_cycles
    if opcode in (isa.LOAD_MASK, isa.VNEGATE_HALVES):
        return constants.repeat_cycles
    if opcode == isa.VGATHER:
        return instruction.fields[c.COUNT] / constants.gather_elements_per_cycle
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
        row_blocks = round_up(instruction.spans[1].size, c.BLOCK) // c.BLOCK
        tiles = round_up(rows, c.FRACTAL_ROWS) // c.FRACTAL_ROWS * row_blocks
        cycles = tiles * transposed_tile_cycles(constants, site, instruction)
        task.bank_cycles += (cycles - tiles * c.FRACTAL // c.REPEAT) * constants.repeat_cycles
        return cycles * constants.repeat_cycles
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
    in_banks = sweep_cycles(machine, site, instruction, repeats) * constants.repeat_cycles
    cycles = max(unit * repeats, in_banks)
    task.bank_cycles += cycles - unit * repeats
    task.vector_operations += repeats * lanes * (not isa.IS_MOVE[opcode])
    return cycles


@compiled
def _vector_latency(constants: Constants, opcode: int) -> float:
    if isa.IS_REDUCTION[opcode]:
        return constants.reduce_latency_cycles
    if isa.IS_TRANSCENDENTAL[opcode] or opcode == isa.VDIV:
        return constants.transcendental_latency_cycles
    return constants.latency_cycles


@compiled
def _slowdown_of_patches(instruction: Instruction) -> float:
    """Against a plain load, by the vendor's cube performance summary.

    A fractal takes as many times longer as the window's step along a line. If its 16 rows come
    from several lines, each line adds half the time of a plain fractal.
    """
    step = patches.window(instruction, c.STEP_X)
    if step not in (1, 2, 4, 8):
        return _SLOWEST_FRACTAL
    length = max(patches.line_length(instruction), 1)
    first = instruction.fields[c.FIRST_ROW]
    stop = first + instruction.fields[c.ROWS]
    total = 0.0
    fractals = 0
    for start in range(first, stop, c.FRACTAL_ROWS):
        last = min(start + c.FRACTAL_ROWS, stop) - 1
        lines = last // length - start // length + 1
        total += min(step + (lines / 2 if lines > 1 else 0), _SLOWEST_FRACTAL)
        fractals += 1
    return total / fractals if fractals else 1.0


@compiled
def local_cost(machine: Machine, site: Site, instruction: Instruction) -> tuple[float, float]:
    """The occupancy and the latency of an instruction that stays on its core."""
    constants = machine.constants[0]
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
        return _vector_cycles(machine, site, instruction), _vector_latency(constants, opcode)
    if site.pipe == c.M:
        depth = round_up(fields[c.DEPTH], c.BLOCK // c.ELEMENT_BYTES[site.element])
        volume = result.size // 4 * depth
        cycles = volume / constants.macs_per_cycle[site.element] + constants.head_cycles
        return cycles, constants.tail_cycles
    rate = constants.l1_to_l0a_bytes_per_cycle
    if result.memory == c.L0B:
        rate = constants.l1_to_l0b_bytes_per_cycle
    elif opcode == isa.LOAD_BIAS:
        rate = constants.l1_to_bias_bytes_per_cycle
    elif opcode == isa.LOAD_PATCHES:
        rate /= _slowdown_of_patches(instruction)
    elif opcode == isa.ND2NZ:
        rate = constants.ub_to_l1_bytes_per_cycle
    # L1 has one port, so a move out of it gets only the cycles that loads into it leave.
    l1_load = load.level(constants, machine.cores[instruction.core].l1_load, instruction.started)
    rate *= 1 - min(l1_load, _MAX_L1_LOAD)
    return result.rows * result.size / rate, constants.l1_latency_cycles
