"""Cuts a transfer to or from global memory into chunks of requests."""

from .. import codes as c
from .. import instruction_set as isa
from ..jit import compiled
from ..records import Constants, Core, Instruction, Machine, Site, Span
from . import load
from .memory_system import next_send, send_requests
from .network import owner_of, send_to_peer

CHUNK_BYTES = 16384
CHUNK_ROWS = 32
"""A transfer asks for this much at a time, so long ones share the bandwidth with short ones."""
UNFINISHED = -1.0


@compiled
def global_span(instruction: Instruction) -> Span:
    return instruction.spans[0 if instruction.spans[0].memory <= c.SCRATCH else 1]


@compiled
def _route(site: Site) -> int:
    if site.opcode == isa.ND2NZ:
        return c.ND2NZ_ROUTE
    if site.opcode == isa.FIXPIPE:
        return c.L0C_TO_GM_ROUTE
    if site.opcode == isa.PREFETCH:
        return c.SDMA_ROUTE
    if isa.IS_SCALAR_ACCESS[site.opcode]:
        return c.SCALAR_ROUTE
    if site.memory[0] == c.UB:
        return c.GM_TO_UB_ROUTE
    if site.memory[0] == c.L1:
        return c.GM_TO_L1_ROUTE
    return c.UB_TO_GM_ROUTE


@compiled
def _may_bypass(site: Site) -> bool:
    return not isa.IS_SCALAR_ACCESS[site.opcode] and site.opcode != isa.PREFETCH


@compiled
def serve_transfer(
    machine: Machine, core: Core, instruction: Instruction, now: float
) -> tuple[float, float]:
    """Send one chunk. Returns when the pipe can go on, and how much later the data is there.

    The second result is UNFINISHED if there are more chunks.
    """
    constants: Constants = machine.constants[0]
    site: Site = machine.sites[instruction.site]
    pipe = core.pipes[site.pipe]
    port = machine.ports[instruction.core, site.pipe]
    task = machine.tasks[instruction.task]
    route = constants.routes[_route(site)]
    span = global_span(instruction)
    writes = int(isa.WRITES_FIRST_OPERAND[site.opcode] and site.memory[0] <= c.SCRATCH)
    bypass = instruction.fields[c.BYPASS] if _may_bypass(site) else 0
    rows = span.rows
    size = span.size
    if span.stride == size:
        size *= rows
        rows = 1
    address = span.address + pipe.row * span.stride + pipe.row_offset
    if size > CHUNK_BYTES:
        count = 1
        part = min(size - pipe.row_offset, CHUNK_BYTES - address % c.LINE)
    else:
        count = min(rows - pipe.row, CHUNK_BYTES // size, CHUNK_ROWS)
        part = size

    owner = owner_of(machine, span)
    started = instruction.started
    stride = span.stride
    if owner != machine.progress[0].chip_number:
        send_to_peer(
            machine, port, route, owner, started, now, address, count, stride, part, writes
        )
        task.link_bytes += count * part
    else:
        # An atomic store reads its lines before it writes them.
        for is_write in range(0 if site.atomic else writes, writes + 1):
            send_requests(
                machine,
                task,
                port,
                route,
                started,
                now,
                address,
                count,
                stride,
                part,
                is_write,
                bypass,
            )
    if site.memory[0] == c.L1:
        load.level(constants, core.l1_load, now)
        load.add_work(constants, core.l1_load, count * part / constants.l1_write_bytes_per_cycle)

    pipe.row_offset += part
    if pipe.row_offset == size:
        pipe.row += count
        pipe.row_offset = 0
    if pipe.row < rows:
        return next_send(port), UNFINISHED
    task.gm_bytes += rows * size * route.carries_data
    free_at = max(port.free_at, instruction.started + route.min_transfer_cycles)
    return free_at, max(port.answered_at - free_at, 0.0)
