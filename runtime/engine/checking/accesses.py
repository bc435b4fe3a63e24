"""Remembers who last touched each byte, for the race check.

On the chip that is a stamp for each aligned block and kind of access. Global memory is exact to
the byte and has many readers, so each line has a list of reads and a list of writes.
"""

from typing import Any, NamedTuple

from .. import codes as c
from ..jit import Record, compiled
from ..records import Span, Violation
from ..spans import run, run_count

SITE_BITS = 24
_OWN_PLANES = 4
"""Writes by a transfer pipe, writes by a compute pipe, then reads likewise."""
GUESTS = c.MAX_VECTORS_PER_CUBE
PLANES = _OWN_PLANES + GUESTS
"""Each agent that writes into a core's memory by a direct path gets a further plane."""
_NONE = -1
# For each memory, the pipe whose accesses each plane holds.
_PLANE_PIPES = (
    *[(_NONE,) * _OWN_PLANES] * 2,
    (c.MTE2, c.V, c.MTE3, c.V),
    (c.MTE2, _NONE, c.MTE1, _NONE),
    *[(c.MTE1, _NONE, _NONE, c.M)] * 2,
    (_NONE, c.M, c.FIX, c.V),
    (c.MTE1, _NONE, _NONE, c.M),
)


class CheckerState(Record):
    position: int
    nodes_used: int
    free_node: int
    cross_waits: int
    race: Violation
    misuse: Violation


class FlagState(Record):
    is_set: int
    site: int
    waited: int


NEXT, AGENT, NUMBER, SITE, BYTES, NODE_WORDS = range(6)


class Checker(NamedTuple):
    state: Any
    sites: Any
    buffers: Any
    clocks: Any
    counts: Any
    flags: Any
    flag_clocks: Any
    token_clocks: Any
    token_waits: Any
    event_clocks: Any
    first_block: Any
    """For each on-chip memory, its first column in `stamps`."""
    stamps: Any
    guests: Any
    """For each core, the agent of each further plane, or -1."""
    heads: Any
    nodes: Any


@compiled
def _report(checker: Checker, agent: int, site: int, writes: bool, start: int, stop: int) -> int:
    race = checker.state[0].race
    race.kind = c.RACE
    race.other_core = agent // c.PIPES
    race.other_site = site
    race.other_writes = writes
    race.start = start
    race.stop = stop
    return c.FAULTED


@compiled
def _blocks(checker: Checker, span: Span, index: int) -> tuple[int, int]:
    address, size = run(span, index)
    granule = c.ALIGNMENT[span.memory]
    first = checker.first_block[span.memory]
    start = first + address // granule
    return start, first + (address + size + granule - 1) // granule if size else start


@compiled
def check_on_chip(
    checker: Checker, span: Span, agent: int, writes: bool, follows_itself: bool
) -> int:
    core = span.buffer
    for plane in range(PLANES):
        is_write = plane < 2 or plane >= _OWN_PLANES
        if plane < _OWN_PLANES:
            pipe = _PLANE_PIPES[span.memory][plane]
            other = core * c.PIPES + pipe
            if pipe == _NONE or not (writes or is_write) or (other == agent and follows_itself):
                continue
        else:
            other = checker.guests[core, plane - _OWN_PLANES]
            if other == _NONE:
                break
        known = checker.clocks[agent, other]
        if known >= checker.counts[other] - (other == agent):
            continue
        stamps = checker.stamps[core * PLANES + plane]
        newest = ((known + 1) << SITE_BITS) - 1
        for index in range(run_count(span)):
            start, stop = _blocks(checker, span, index)
            blocks = stamps[start:stop]
            unordered = False
            for block in range(len(blocks)):
                unordered |= blocks[block] > newest
            if unordered:
                while stamps[start] <= newest:
                    start += 1
                end = start
                while end < stop and stamps[end] == stamps[start]:
                    end += 1
                granule = c.ALIGNMENT[span.memory]
                first = checker.first_block[span.memory]
                site = stamps[start] & ((1 << SITE_BITS) - 1)
                return _report(
                    checker,
                    other,
                    site,
                    is_write,
                    (start - first) * granule,
                    (end - first) * granule,
                )
    return c.RUNNING


@compiled
def record_on_chip(checker: Checker, span: Span, agent: int, site: int, writes: bool) -> None:
    plane = (0 if writes else 2) + (agent % c.PIPES <= c.M)
    if writes and _PLANE_PIPES[span.memory][plane] != agent % c.PIPES:
        guests = checker.guests[span.buffer]
        guest = 0
        while guests[guest] != _NONE and guests[guest] != agent:
            guest += 1
        guests[guest] = agent
        plane = _OWN_PLANES + guest
    stamps = checker.stamps[span.buffer * PLANES + plane]
    stamp = checker.counts[agent] << SITE_BITS | site
    for index in range(run_count(span)):
        start, stop = _blocks(checker, span, index)
        blocks = stamps[start:stop]
        for block in range(len(blocks)):
            blocks[block] = stamp


@compiled
def _visit_list(
    checker: Checker, line: int, listed_writes: int, agent: int, writes: bool, low: int, high: int
) -> int:
    """Check a new access against one list, and drop the entries that it stands in for."""
    nodes = checker.nodes
    state = checker.state[0]
    previous = 0
    node = checker.heads[line, listed_writes]
    while node:
        following = nodes[node, NEXT]
        other = nodes[node, AGENT]
        start = nodes[node, BYTES] >> 16
        stop = nodes[node, BYTES] & 0xFFFF
        overlaps = start < high and low < stop
        if (
            overlaps
            and (writes or listed_writes)
            and nodes[node, NUMBER] > checker.clocks[agent, other]
        ):
            at = line * c.LINE
            return _report(
                checker,
                other,
                nodes[node, SITE],
                listed_writes == 1,
                at + max(start, low),
                at + min(stop, high),
            )
        if low <= start and stop <= high and (writes or (other == agent and not listed_writes)):
            if previous:
                nodes[previous, NEXT] = following
            else:
                checker.heads[line, listed_writes] = following
            nodes[node, NEXT] = state.free_node
            state.free_node = node
        else:
            previous = node
        node = following
    return c.RUNNING


@compiled
def check_global(checker: Checker, span: Span, agent: int, site: int, writes: bool) -> int:
    """Check and record an access. Returns PAUSED, with nothing done, if the pool may run out."""
    nodes = checker.nodes
    state = checker.state[0]
    if state.nodes_used + span.rows * (span.size // c.LINE + 2) >= len(nodes):
        return c.PAUSED
    for index in range(run_count(span)):
        address, size = run(span, index)
        for line in range(address // c.LINE, (address + size - 1) // c.LINE + 1):
            low = max(address - line * c.LINE, 0)
            high = min(address + size - line * c.LINE, c.LINE)
            for listed_writes in (1, 0):
                if _visit_list(checker, line, listed_writes, agent, writes, low, high) != c.RUNNING:
                    return c.FAULTED
            node = state.free_node
            if node:
                state.free_node = nodes[node, NEXT]
            else:
                state.nodes_used += 1
                node = state.nodes_used
            nodes[node, NEXT] = checker.heads[line, int(writes)]
            checker.heads[line, int(writes)] = node
            nodes[node, AGENT] = agent
            nodes[node, NUMBER] = checker.counts[agent]
            nodes[node, SITE] = site
            nodes[node, BYTES] = low << 16 | high
    return c.RUNNING
