"""Remembers who last touched each byte, for the race check.

On the chip that is a stamp for each aligned block and kind of access. Global memory is exact to
the byte and has many readers, so each line has a list of reads and a list of writes.
"""

from typing import Any, NamedTuple

from .. import codes as c
from ..jit import Record, compiled
from ..records import Instruction, Span, Violation
from ..spans import run, run_count

SITE_BITS = 24
_OWN_PLANES = 5
"""Writes by a transfer pipe, writes by a compute pipe, reads likewise, and scalar reads."""
_SCALAR_READS = 4
GUESTS = c.MAX_VECTORS_PER_CUBE
PLANES = _OWN_PLANES + GUESTS
"""Each other agent that writes into a core's memory gets a further plane.

That is the scalar unit, or a pipe of another core by a direct path."""
_NONE = -1
_MOST_READS_VISITED = 256
"""Reads cannot race, so a read visits a line's reads only to keep their list short.

If many cores read a line element by element, the list has thousands of entries even so."""
# For each memory, the pipe whose accesses each plane holds.
_PLANE_PIPES = (
    *[(_NONE,) * _OWN_PLANES] * 2,
    (c.MTE2, c.V, c.MTE3, c.V, c.S),
    (c.MTE2, _NONE, c.MTE1, _NONE, _NONE),
    *[(c.MTE1, _NONE, _NONE, c.M, _NONE)] * 2,
    (_NONE, c.M, c.FIX, c.V, _NONE),
    (c.MTE1, _NONE, _NONE, c.M, _NONE),
)


class CheckerState(Record):
    position: int
    nodes_used: int
    free_node: int
    cross_waits: int
    cuts_used: int
    free_cut: int
    race: Violation
    misuse: Violation
    doubt: Violation
    """The first set of a lenient flag that may overtake the wait before it."""


class FlagState(Record):
    is_set: int
    site: int
    waited: int


class CounterState(Record):
    top: int
    """Its latest cut, which counters.py explains."""
    is_reset: int
    reset_site: int
    reset_core: int


class CounterUse(Record):
    """One core's latest raise of a counter, or wait for it."""

    number: int
    site: int


class Cut(Record):
    """The first `count` raises of a counter, with the last of them and a wait for them all."""

    count: int
    below: int
    raise_site: int
    raise_core: int
    is_awaited: int
    wait_site: int
    wait_core: int


NEXT, AGENT, NUMBER, SITE, BYTES, TASK, PROGRAM, NODE_WORDS = range(8)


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
    counters: Any
    counter_uses: Any
    cuts: Any
    cut_clocks: Any
    first_block: Any
    """For each on-chip memory, its first column in `stamps`."""
    stamps: Any
    guests: Any
    """For each core, the agent of each further plane, or -1."""
    heads: Any
    nodes: Any


@compiled
def learn(clocks: Any, row: int, source: Any, source_row: int) -> None:
    for agent in range(clocks.shape[1]):
        clocks[row, agent] = max(clocks[row, agent], source[source_row, agent])


@compiled
def _report(checker: Checker, agent: int, site: int, writes: bool, start: int, stop: int) -> int:
    race = checker.state[0].race
    race.kind = c.RACE
    race.other_core = agent // c.PIPES
    race.other_site = site
    race.other_program = 0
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
    if not writes and agent % c.PIPES == c.S:
        plane = _SCALAR_READS
    elif writes and _PLANE_PIPES[span.memory][plane] != agent % c.PIPES:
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
    checker: Checker,
    line: int,
    listed_writes: int,
    instruction: Instruction,
    program: int,
    writes: bool,
    low: int,
    high: int,
) -> int:
    """Check a new access against one list, and drop the entries that it stands in for."""
    site = checker.sites[instruction.site]
    agent = instruction.core * c.PIPES + site.pipe
    nodes = checker.nodes
    state = checker.state[0]
    previous = 0
    node = checker.heads[line, listed_writes]
    only_tidies = not writes and listed_writes == 0
    visited = 0
    has_another_program = False
    while node and not (only_tidies and visited == _MOST_READS_VISITED):
        visited += 1
        following = nodes[node, NEXT]
        other = nodes[node, AGENT]
        start = nodes[node, BYTES] >> 16
        stop = nodes[node, BYTES] & 0xFFFF
        conflicts = start < high and low < stop and (writes or listed_writes == 1)
        if conflicts and site.atomic:
            conflicts = checker.sites[nodes[node, SITE]].atomic != site.atomic
        is_same_task = nodes[node, TASK] == instruction.task
        other_program = nodes[node, PROGRAM] if is_same_task else 0
        are_two_programs = program != 0 and other_program != 0 and program != other_program
        if conflicts and (are_two_programs or nodes[node, NUMBER] > checker.clocks[agent, other]):
            at = line * c.LINE
            _report(
                checker,
                other,
                nodes[node, SITE],
                listed_writes == 1,
                at + max(start, low),
                at + min(stop, high),
            )
            state.race.other_program = other_program
            return c.FAULTED
        # An atomic store is not ordered after the others of its kind, so it cannot stand for them.
        follows_all = writes and not site.atomic
        is_own_kind = other == agent and listed_writes == int(writes)
        is_replaced = low <= start and stop <= high and (follows_all or is_own_kind)
        if is_replaced and are_two_programs:
            # This program may yet write these bytes, and so race with the other. One such entry
            # for these bytes is enough to show that.
            is_replaced = has_another_program
            has_another_program |= start == low and stop == high
        if is_replaced:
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
def check_global(
    checker: Checker, span: Span, instruction: Instruction, agent: int, writes: bool
) -> int:
    """Check and record an access. Returns PAUSED, with nothing done, if the pool may run out."""
    nodes = checker.nodes
    state = checker.state[0]
    if state.nodes_used + span.rows * (span.size // c.LINE + 2) >= len(nodes):
        return c.PAUSED
    # The programs of one core use the same scratch in turn.
    program = instruction.program if span.memory == c.GM else 0
    for index in range(run_count(span)):
        address, size = run(span, index)
        for line in range(address // c.LINE, (address + size - 1) // c.LINE + 1):
            low = max(address - line * c.LINE, 0)
            high = min(address + size - line * c.LINE, c.LINE)
            for listed_writes in (1, 0):
                status = _visit_list(
                    checker, line, listed_writes, instruction, program, writes, low, high
                )
                if status != c.RUNNING:
                    return status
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
            nodes[node, SITE] = instruction.site
            nodes[node, TASK] = instruction.task
            nodes[node, PROGRAM] = program
            nodes[node, BYTES] = low << 16 | high
    return c.RUNNING
