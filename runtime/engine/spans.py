"""Works out the bytes that an instruction touches, and refuses what the chip would."""

from . import codes as c
from . import instruction_set as isa
from . import patches
from .jit import compiled
from .records import Instruction, Machine, Site, Span, Violation

_MAX_L1_GAP = 65535 * c.BLOCK


@compiled
def round_up(size: int, multiple: int) -> int:
    return (size + multiple - 1) // multiple * multiple


@compiled
def row_size(span: Span, row: int) -> int:
    return span.last_size if row == span.rows - 1 else span.size


@compiled
def row_extent(span: Span, size: int) -> int:
    """The bytes from a row's first to its last."""
    if span.block_step == c.BLOCK or size <= c.BLOCK:
        return size
    whole = (size - 1) // c.BLOCK
    return max(
        whole * span.block_step + size - whole * c.BLOCK, (whole - 1) * span.block_step + c.BLOCK
    )


@compiled
def extent(span: Span) -> int:
    if span.rows == 0:
        return 0
    last = (span.rows - 1) * span.stride + row_extent(span, span.last_size)
    before = (span.rows - 2) * span.stride + row_extent(span, span.size) if span.rows > 1 else 0
    return max(last, before)


@compiled
def is_dense(span: Span) -> bool:
    return span.block_step == c.BLOCK and (span.rows == 1 or span.stride == span.size)


@compiled
def run_count(span: Span) -> int:
    """How many contiguous runs `run` divides the span into."""
    if span.rows == 0 or is_dense(span):
        return min(span.rows, 1)
    rows = 1 if span.stride == 0 else span.rows
    return rows if span.block_step <= c.BLOCK else rows * (round_up(span.size, c.BLOCK) // c.BLOCK)


@compiled
def run(span: Span, index: int) -> tuple[int, int]:
    """The address and size of one run. The size may be 0."""
    if is_dense(span):
        return span.address, extent(span)
    if span.block_step <= c.BLOCK:
        return span.address + index * span.stride, row_extent(span, row_size(span, index))
    row, block = divmod(index, round_up(span.size, c.BLOCK) // c.BLOCK)
    size = min(max(row_size(span, row) - block * c.BLOCK, 0), c.BLOCK)
    return span.address + row * span.stride + block * span.block_step, size


@compiled
def lane_address(span: Span, host: int, repeat: int, offset: int) -> int:
    """Where the byte at `offset` of a repeat lies, if the span starts at `host`."""
    return host + repeat * span.stride + offset // c.BLOCK * span.block_step + offset % c.BLOCK


@compiled
def _cover(span: Span, rows: int, stride: int, size: int) -> None:
    span.rows = rows if size > 0 else 0
    span.stride = stride
    span.size = span.last_size = size
    span.block_step = c.BLOCK


@compiled
def full_lanes(site: Site) -> int:
    return c.REPEAT // max(c.ELEMENT_BYTES[site.element], c.ELEMENT_BYTES[site.result_element])


@compiled
def repeats_and_lanes(site: Site, instruction: Instruction) -> tuple[int, int, int]:
    """The repeats, the lanes of each, and the lanes of the last."""
    fields = instruction.fields
    full = full_lanes(site)
    if fields[c.COUNT] == c.UNSET:
        lanes = full if fields[c.LANES] == c.UNSET else fields[c.LANES]
        return fields[c.REPEATS], lanes, lanes
    repeats = round_up(fields[c.COUNT], full) // full
    last = fields[c.COUNT] - (repeats - 1) * full
    return repeats, last if repeats == 1 else full, last


@compiled
def useful_rows(instruction: Instruction) -> int:
    """Of an mmad."""
    useful = instruction.fields[c.USEFUL_ROWS]
    rows = instruction.fields[c.ROWS]
    return rows if useful == c.UNSET else min(useful, rows)


@compiled
def _cover_vector(site: Site, instruction: Instruction) -> None:
    repeats, lanes, last = repeats_and_lanes(site, instruction)
    full = full_lanes(site)
    opcode = site.opcode
    for index in range(site.operands):
        span = instruction.spans[index]
        size = c.ELEMENT_BYTES[site.element if index else site.result_element]
        if index == 3 or (index == 0 and isa.IS_COMPARISON[opcode]):
            _cover(span, repeats, full // 8, (lanes + 7) // 8)
            span.last_size = (last + 7) // 8
        elif index == 0 and isa.IS_REDUCTION[opcode]:
            size *= 1 + instruction.fields[c.WITH_INDEX]
            _cover(span, repeats, size, size)
        else:
            blocks = instruction.fields[c.DST_STRIDE + index]
            _cover(
                span, repeats, full * size if blocks == c.UNSET else blocks * c.BLOCK, lanes * size
            )
            span.last_size = last * size
            span.block_step = instruction.fields[c.DST_BLOCK + index] * c.BLOCK


@compiled
def _cover_cube(site: Site, instruction: Instruction) -> None:
    fields = instruction.fields
    spans = instruction.spans
    opcode = site.opcode
    rows = fields[c.ROWS]
    columns = fields[c.COLUMNS]
    pitch = fields[c.PITCH]
    size = c.ELEMENT_BYTES[site.element]
    width = c.BLOCK // size
    blocks = round_up(columns, width) // width
    if opcode == isa.ND2NZ:
        _cover(spans[0], blocks, pitch * c.BLOCK, rows * c.BLOCK)
        _cover(spans[1], rows, fields[c.SRC_STRIDE] * size, columns * size)
    elif opcode == isa.CLEAR:
        _cover(spans[0], rows, pitch * c.BLOCK, columns * c.BLOCK)
    elif opcode == isa.LOAD_FRACTALS:
        rows_are_k = (spans[0].memory == c.L0B) != (fields[c.SWITCH] == 1)
        padded_rows = round_up(rows, width if rows_are_k else c.FRACTAL_ROWS)
        padded_columns = round_up(columns, c.FRACTAL_ROWS if rows_are_k else width)
        _cover(spans[0], 1, 0, padded_rows * padded_columns * size)
        _cover(spans[1], blocks, pitch * c.BLOCK, padded_rows * c.BLOCK)
    elif opcode == isa.LOAD_PATCHES:
        _cover(spans[0], 1, 0, round_up(rows, c.FRACTAL_ROWS) * blocks * c.BLOCK)
        block_columns = patches.taps(instruction) * width
        read_blocks = round_up(fields[c.FIRST_COLUMN] + columns, block_columns) // block_columns
        _cover(spans[1], 1, 0, read_blocks * fields[c.HEIGHT] * fields[c.WIDTH] * c.BLOCK)
    elif opcode == isa.LOAD_BIAS:
        _cover(spans[0], 1, 0, fields[c.COUNT] * 4)
        _cover(spans[1], 1, 0, fields[c.COUNT] * size)
    elif opcode == isa.FIXPIPE:
        size = c.ELEMENT_BYTES[site.result_element]
        _cover(spans[0], rows, fields[c.SRC_STRIDE] * size, columns * size)
        _cover(spans[1], round_up(columns, 16) // 16, pitch * 64, rows * 64)
    else:
        if opcode == isa.MMAD_INIT:
            fields[c.DEPTH] = 0
            fields[c.USEFUL_ROWS] = c.UNSET
            fields[c.SWITCH] = 1
        m = round_up(rows, c.FRACTAL_ROWS)
        n = round_up(columns, c.FRACTAL_ROWS)
        _cover(spans[0], 1, 0, m * n * 4)
        if opcode == isa.MMAD:
            depth = round_up(fields[c.DEPTH], width) if m * n else 0
            _cover(spans[1], 1, 0, m * depth * size)
            _cover(spans[2], 1, 0, n * depth * size)
        if spans[site.operands - 1].memory == c.BIAS:
            _cover(spans[site.operands - 1], fields[c.SWITCH], 0, n * 4)


@compiled
def _cover_all(site: Site, instruction: Instruction) -> None:
    fields = instruction.fields
    spans = instruction.spans
    opcode = site.opcode
    rows = fields[c.ROWS]
    columns = fields[c.COLUMNS]
    size = c.ELEMENT_BYTES[site.element]
    if isa.IS_VECTOR[opcode]:
        _cover_vector(site, instruction)
    elif opcode == isa.PREFETCH:
        _cover(spans[0], rows, fields[c.SRC_STRIDE], columns)
    elif isa.IS_SCALAR_ACCESS[opcode]:
        _cover(spans[0], 1, 0, size)
    elif opcode == isa.ADD_BLOCK:
        _cover(spans[0], 1, 0, columns)
        _cover(spans[1], 1, 0, c.BLOCK)
    elif opcode == isa.VPICK_EVEN:
        _cover(spans[0], 1, 0, fields[c.COUNT] * size)
        _cover(spans[1], fields[c.COUNT], 2 * size, size)
    elif opcode == isa.VPICK_ODD:
        _cover(spans[0], 1, 0, fields[c.COUNT] * size)
        _cover(spans[1], fields[c.COUNT], 2 * size, 2 * size)
    elif opcode == isa.VPACK:
        _cover(spans[0], 1, 0, rows * columns * size)
        _cover(spans[1], rows, fields[c.SRC_STRIDE], columns * size)
    elif opcode == isa.VGATHER:
        _cover(spans[0], 1, 0, fields[c.COUNT] * size)
        _cover(spans[1], 1, 0, fields[c.ENTRIES] * size)
        _cover(spans[2], 1, 0, fields[c.COUNT] * 4)
    elif opcode == isa.VNEGATE_HALVES:
        _cover(spans[0], 1, 0, columns * c.BLOCK)
        _cover(spans[1], 1, 0, columns * c.BLOCK)
    elif opcode == isa.COPY:
        if fields[c.USEFUL_BYTES] != c.UNSET:
            columns = min(columns, fields[c.USEFUL_BYTES])
        written = round_up(columns, c.BLOCK) if site.has_bits else columns
        _cover(spans[0], rows, fields[c.DST_STRIDE], written)
        _cover(spans[1], rows, fields[c.SRC_STRIDE], columns)
    elif opcode == isa.VBRCB:
        _cover(spans[0], 1, 0, rows * c.REPEAT)
        _cover(spans[1], 1, 0, rows * 8 * size)
    elif opcode == isa.LOAD_MASK:
        _cover(spans[0], 1, 0, c.BLOCK // 2)
    elif opcode == isa.VTRANSPOSE:
        _cover(spans[0], columns, fields[c.DST_STRIDE], rows * size)
        _cover(spans[1], rows, fields[c.SRC_STRIDE], columns * size)
    else:
        _cover_cube(site, instruction)


@compiled
def fail(
    fault: Violation, kind: int, site: int, core: int, start: int, stop: int, limit: int
) -> bool:
    fault.kind = kind
    fault.site = site
    fault.core = core
    fault.start = start
    fault.stop = stop
    fault.limit = limit
    return False


@compiled
def _overlaps_badly(site: Site, written: Span, read: Span, operand: int) -> bool:
    """Whether a vector instruction would read bytes that it has already overwritten."""
    if (
        written.address + extent(written) <= read.address
        or read.address + extent(read) <= written.address
    ):
        return False
    if not isa.IS_VECTOR[site.opcode]:
        return True
    same = written.address == read.address and written.block_step == read.block_step
    if same and written.size == read.size and (written.rows == 1 or written.stride == read.stride):
        running_total = written.stride == 0 and operand == 2 and isa.IS_BINARY[site.opcode]
        if (
            written.rows == 1
            or written.stride >= row_extent(written, written.size)
            or running_total
        ):
            return False
    for early in range(written.rows):
        start = written.address + early * written.stride
        stop = start + row_extent(written, row_size(written, early))
        for late in range(early, read.rows):
            at = read.address + late * read.stride
            in_place = late == early and at == start and written.size <= read.size
            if at < stop and start < at + row_extent(read, row_size(read, late)) and not in_place:
                return True
    return False


@compiled
def _owner(machine: Machine, site: Site, instruction: Instruction, memory: int, group: int) -> int:
    """A direct transfer writes into the memory of another core of its group."""
    constants = machine.constants[0]
    if site.pipe == c.FIX and memory == c.UB:
        first = constants.cube_cores + group * constants.vector_cores_per_cube
        return first + instruction.fields[c.TO_VECTOR]
    return group if memory == c.L1 else instruction.core


@compiled
def _is_on_two_chips(machine: Machine, span: Span) -> bool:
    buffer = machine.buffers[span.buffer]
    if buffer.part_bytes == 0:
        return False
    return (span.address - buffer.address) % buffer.part_bytes + extent(span) > buffer.part_bytes


@compiled
def resolve(machine: Machine, instruction: Instruction, group: int) -> bool:
    """Fill in the fields and spans from the core's registers. False if that ends in a fault."""
    site = machine.sites[instruction.site]
    core = instruction.core
    progress = machine.progress[0]
    registers = machine.registers
    fault = progress.fault
    for index in range(site.field_count):
        register = site.register[index]
        value = c.UNSET if register < 0 else registers[core, register]
        if register >= 0 and not site.low[index] <= value <= site.high[index]:
            fault.operand = index
            return fail(
                fault,
                c.FIELD_RANGE,
                instruction.site,
                core,
                value,
                site.low[index],
                site.high[index],
            )
        if site.shift[index]:
            instruction.fields[site.slot[index]] |= value << site.shift[index]
        else:
            instruction.fields[site.slot[index]] = value
    if site.operands == 0:
        return True
    for index in range(site.operands):
        instruction.spans[index].memory = site.memory[index]
    _cover_all(site, instruction)
    for index in range(site.operands):
        span = instruction.spans[index]
        base = registers[core, site.base[index]]
        offset = registers[core, site.offset[index]]
        limit = site.buffer_bytes[index]
        kind = c.NO_FAULT
        if span.memory == c.GM:
            span.buffer = base
            base, limit = machine.buffers[base].address, machine.buffers[base].size
            if (
                index == 0
                and isa.WRITES_FIRST_OPERAND[site.opcode]
                and not machine.buffers[span.buffer].writable
            ):
                kind = c.READ_ONLY
            elif site.is_cached and machine.buffers[span.buffer].writable:
                kind = c.STALE_CACHE
        elif span.memory == c.SCRATCH:
            span.buffer = progress.scratch_buffer + group
            base += machine.buffers[span.buffer].address
        else:
            span.buffer = _owner(machine, site, instruction, span.memory, group)
            has_rows = site.opcode in (isa.COPY, isa.VTRANSPOSE, isa.ND2NZ, isa.FIXPIPE)
            alignment = c.ALIGNMENT[span.memory]
            if site.opcode == isa.VTRANSPOSE and c.ELEMENT_BYTES[site.element] == 1:
                alignment //= 2
            elif isa.IS_SCALAR_ACCESS[site.opcode]:
                alignment = span.size
            elif index == 0 and isa.IS_REDUCTION[site.opcode]:
                alignment = c.REPEAT // full_lanes(site)  # One element.
            has_rows |= site.opcode == isa.VPACK
            if offset % alignment or (has_rows and span.stride % c.BLOCK):
                kind = c.MISALIGNED
        span.address = base + offset
        if offset < 0 or offset > limit - extent(span):
            kind = c.OUT_OF_RANGE
        elif span.memory == c.GM and _is_on_two_chips(machine, span):
            kind = c.TWO_CHIPS
        elif index and span.memory == c.UB == site.memory[0]:
            if instruction.spans[0].rows and _overlaps_badly(
                site, instruction.spans[0], span, index
            ):
                kind = c.OVERLAP
        elif (
            index
            and site.opcode == isa.COPY
            and site.memory[0] == c.L1
            and span.stride - span.size > _MAX_L1_GAP
        ):
            kind = c.WIDE_GAP
        if kind != c.NO_FAULT and span.rows:
            fault.operand = index
            fault.memory = span.memory
            fault.buffer = span.buffer
            return fail(fault, kind, instruction.site, core, offset, offset + extent(span), limit)
    return True
