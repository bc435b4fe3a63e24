"""The links between chips, and the counters that are raised across them.

A byte passes the sender's port, the path between the two chips, and the receiver's port. Each of
those serves its requests in turn. The chips of one package have a link of their own instead.
"""

from .. import codes as c
from ..jit import compiled
from ..records import Constants, Instruction, Machine, Mailbox, Port, Route, Span
from .recording import next_id

_SECTORS = c.LINE // c.SECTOR


@compiled
def owner_of(machine: Machine, span: Span) -> int:
    """The chip on which a span of global memory starts."""
    buffer = machine.buffers[span.buffer]
    if buffer.part_bytes == 0:
        return buffer.first_chip
    return buffer.first_chip + (span.address - buffer.address) // buffer.part_bytes


@compiled
def _share_a_package(constants: Constants, a: int, b: int) -> bool:
    return a // constants.package_chips == b // constants.package_chips


@compiled
def _round_trip_cycles(constants: Constants, a: int, b: int) -> float:
    if _share_a_package(constants, a, b):
        return constants.package_latency_cycles
    if a // constants.server_chips == b // constants.server_chips:
        return constants.link_latency_cycles
    return constants.far_latency_cycles


@compiled
def _cross(machine: Machine, sender: int, receiver: int, size: int, now: float) -> float:
    """Returns when the links have moved these bytes."""
    constants = machine.constants[0]
    paths = machine.paths
    ports = machine.link_ports
    if _share_a_package(constants, sender, receiver):
        cycles = size * constants.package_byte_cycles
        paths[sender, receiver] = max(paths[sender, receiver], now) + cycles
        return paths[sender, receiver]
    paths[sender, receiver] = max(paths[sender, receiver], now) + size * constants.pair_byte_cycles
    cycles = size * constants.port_byte_cycles
    ports[c.OUTWARD, sender] = max(ports[c.OUTWARD, sender], now) + cycles
    ports[c.INWARD, receiver] = max(ports[c.INWARD, receiver], now) + cycles
    return max(paths[sender, receiver], ports[c.OUTWARD, sender], ports[c.INWARD, receiver])


@compiled
def send_to_peer(
    machine: Machine,
    port: Port,
    route: Route,
    peer: int,
    started: float,
    now: float,
    address: int,
    rows: int,
    stride: int,
    size: int,
    writes: int,
) -> None:
    """As `send_requests`, for memory on another chip."""
    constants = machine.constants[0]
    own = machine.progress[0].chip_number
    sender, receiver = (own, peer) if writes else (peer, own)
    latency = _round_trip_cycles(constants, own, peer)
    port.free_at = max(port.free_at, started)
    for row in range(rows):
        first = (address + row * stride) // c.SECTOR
        last = (address + row * stride + size - 1) // c.SECTOR
        for line in range(first // _SECTORS, last // _SECTORS + 1):
            part = (min(last + 1, (line + 1) * _SECTORS) - max(first, line * _SECTORS)) * c.SECTOR
            sent = max(port.free_at, port.answers[port.oldest])
            port.free_at = sent + max(part * route.byte_cycles, route.request_cycles)
            answered = max(port.free_at, _cross(machine, sender, receiver, part, now)) + latency
            machine.link_bytes[c.OUTWARD if writes else c.INWARD, peer] += part
            port.answers[port.oldest] = answered
            is_last = port.oldest + 1 >= constants.peer_requests_in_flight
            port.oldest = 0 if is_last else port.oldest + 1
            port.answered_at = max(port.answered_at, answered)


@compiled
def mailbox_of(machine: Machine, wait: Instruction) -> Mailbox:
    return machine.mailboxes[machine.progress[0].chip_number, wait.core, wait.fields[c.FLAG_ID]]


@compiled
def raise_peer(machine: Machine, instruction: Instruction, now: float) -> float:
    """Returns when the scalar unit goes on."""
    constants = machine.constants[0]
    progress = machine.progress[0]
    peer = instruction.fields[c.FLAG_ID]
    if progress.stands_for_all:
        # That peer is taken to send the same raise to this chip, at the same time.
        box = mailbox_of(machine, instruction)
    else:
        box = machine.mailboxes[peer, instruction.core, progress.chip_number]
    sent = now + constants.raise_cycles
    one_way = _round_trip_cycles(constants, progress.chip_number, peer) / 2
    box.arrivals[box.raised % c.PENDING_SETS] = sent + one_way
    box.entries[box.raised % c.PENDING_SETS] = next_id(machine)
    box.sent[box.raised % c.PENDING_SETS] = sent
    box.raised += 1
    box.site = instruction.site
    progress.peer_raises += 1
    return sent


@compiled
def has_arrived(box: Mailbox, now: float) -> bool:
    """Whether the first raise that no wait has taken is there. Only recent ones have times."""
    oldest_kept = max(box.taken, box.raised - c.PENDING_SETS)
    return box.raised > box.taken and box.arrivals[oldest_kept % c.PENDING_SETS] <= now
