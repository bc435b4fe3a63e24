"""The happens-before check. It uses no times, so it finds a race whatever the timing.

Each pipe of each core is an agent, which numbers its instructions. `clocks[a, b]` is the last
instruction of agent b that is known to be complete before a's next one starts. That holds for
b = a too, because even one pipe overlaps its instructions.
"""

from typing import Any

from .. import codes as c
from .. import instruction_set as isa
from ..jit import compiled, entry_point
from ..records import Instruction, Site, Violation
from ..spans import round_up
from ..timing.pipes import flag_index
from .accesses import Checker, check_global, check_on_chip, learn, record_on_chip
from .counters import raise_counter, reset_counter, wait_for_counter

FLAGS_PER_CORE = c.PIPES * c.PIPES * c.FLAG_IDS
_WAIT_BITS = 34
"""They say which instruction a wait was. Those above order it among the waits of all pipes."""


@compiled
def _hand_on(checker: Checker, core: int) -> None:
    """What the scalar unit knows holds for everything that it issues from now on."""
    scalar = core * c.PIPES
    checker.clocks[scalar, scalar] = checker.counts[scalar]
    for pipe in range(1, c.PIPES):
        learn(checker.clocks, scalar + pipe, checker.clocks, scalar)


@compiled
def _note(misuse: Violation, kind: int, instruction: Instruction, other_site: int) -> None:
    """Kept aside, since a race that follows from it says more."""
    if misuse.kind == c.NO_FAULT:
        misuse.kind = kind
        misuse.site = instruction.site
        misuse.core = instruction.core
        misuse.other_site = other_site
        misuse.start = instruction.fields[c.FLAG_ID]


@compiled
def _pass_flag(checker: Checker, site: Site, instruction: Instruction, agent: int) -> None:
    row = instruction.core * FLAGS_PER_CORE + flag_index(site, instruction)
    flag = checker.flags[row]
    clocks = checker.clocks
    if site.opcode == isa.WAIT_FLAG:
        learn(clocks, agent, checker.flag_clocks, row)
        flag.is_set = 0
        flag.waited = checker.counts[agent]
        return
    waiter = instruction.core * c.PIPES + site.other_pipe
    state = checker.state[0]
    may_overtake = clocks[agent, waiter] < flag.waited
    if flag.is_set or (may_overtake and not site.is_lenient):
        _note(state.misuse, c.SET_TWICE, instruction, flag.site)
    elif may_overtake:
        _note(state.doubt, c.SET_TWICE, instruction, flag.site)
    learn(checker.flag_clocks, row, clocks, agent)
    checker.flag_clocks[row, agent] = checker.counts[agent]
    flag.is_set = 1
    flag.site = instruction.site


@compiled
def _signal(checker: Checker, instruction: Instruction, agent: int) -> None:
    fields = instruction.fields
    token = fields[c.TOKEN]
    round = fields[c.ROUND]
    if round >= c.CROSS_FLAG_MAX_COUNT:
        oldest = token - round % c.ROUNDS + (round + 1) % c.ROUNDS
        for core in range(fields[c.FIRST_RECEIVER], fields[c.FIRST_RECEIVER] + fields[c.RECEIVERS]):
            # This token's own entry is from one round before the oldest, so it must be earlier.
            before = checker.token_waits[token, core]
            waited = checker.token_waits[oldest, core]
            number, pipe = divmod(waited & ((1 << _WAIT_BITS) - 1), c.PIPES)
            if before >= waited or number > checker.clocks[agent, core * c.PIPES + pipe]:
                _note(checker.state[0].misuse, c.COUNTER_OVERFLOW, instruction, instruction.site)
    learn(checker.token_clocks, token, checker.clocks, agent)
    checker.token_clocks[token, agent] = checker.counts[agent]


@compiled
def _synchronise(checker: Checker, site: Site, instruction: Instruction, agent: int) -> None:
    clocks = checker.clocks
    if isa.IS_FLAG[site.opcode]:
        _pass_flag(checker, site, instruction, agent)
    elif site.opcode == isa.BARRIER:
        clocks[agent, agent] = checker.counts[agent]
    elif site.opcode == isa.DRAIN:
        for other in range(agent + 1, agent + c.PIPES):
            learn(clocks, agent, clocks, other)
            clocks[agent, other] = checker.counts[other]
    elif site.opcode == isa.SET_CROSS:
        _signal(checker, instruction, agent)
    elif site.opcode == isa.NOTIFY:
        learn(checker.event_clocks, instruction.fields[c.FLAG_ID], clocks, agent)
        checker.event_clocks[instruction.fields[c.FLAG_ID], agent] = checker.counts[agent]
    elif site.opcode == isa.WAIT_EVENT:
        learn(clocks, agent, checker.event_clocks, instruction.fields[c.FLAG_ID])
    elif site.opcode == isa.RAISE_COUNTER:
        raise_counter(checker, instruction, agent)
    elif site.opcode == isa.WAIT_COUNTER:
        wait_for_counter(checker, instruction, agent)
    elif site.opcode == isa.RESET_COUNTER:
        reset_counter(checker, instruction, agent)
    elif site.opcode == isa.WAIT_CROSS:
        learn(clocks, agent, checker.token_clocks, instruction.fields[c.TOKEN])
        state = checker.state[0]
        state.cross_waits += 1
        own = checker.counts[agent] * c.PIPES + site.pipe
        token = instruction.fields[c.TOKEN]
        checker.token_waits[token, instruction.core] = state.cross_waits << _WAIT_BITS | own
    if site.pipe == c.S:
        _hand_on(checker, instruction.core)


@compiled
def _access(checker: Checker, site: Site, instruction: Instruction, agent: int) -> int:
    fields = instruction.fields
    fractals = round_up(fields[c.ROWS], 16) * round_up(fields[c.COLUMNS], 16) // 256
    follows_itself = site.pipe == c.M and fractals >= c.SELF_ORDERED_FRACTALS
    for index in range(site.operands):
        span = instruction.spans[index]
        writes = index == 0 and isa.WRITES_FIRST_OPERAND[site.opcode]
        if span.memory > c.SCRATCH:
            status = check_on_chip(checker, span, agent, writes, follows_itself)
        elif checker.buffers[span.buffer].writable:
            address = span.address
            size = span.size
            if site.writes_line:
                span.address -= address % c.DATA_CACHE_LINE
                span.size = span.last_size = c.DATA_CACHE_LINE
            status = check_global(checker, span, instruction, agent, writes)
            if site.writes_line:
                span.address = address
                span.size = size
                span.last_size = size
        else:
            continue
        if status != c.RUNNING:
            race = checker.state[0].race
            race.site = instruction.site
            race.core = instruction.core
            race.task = instruction.task
            race.program = instruction.program
            race.operand = index
            race.memory = span.memory
            race.buffer = span.buffer
            return status
    for index in range(site.operands):
        if instruction.spans[index].memory > c.SCRATCH:
            writes = index == 0 and site.opcode != isa.SCALAR_LOAD
            record_on_chip(checker, instruction.spans[index], agent, instruction.site, writes)
    if site.pipe == c.S:
        # The scalar unit waits for global memory. In UB, only a flag orders it before other pipes.
        pipes = c.PIPES if site.memory[0] == c.GM else 1
        for other in range(agent, agent + pipes):
            checker.clocks[other, agent] = checker.counts[agent]
    return c.RUNNING


@entry_point
def check_trace(checker: Checker, trace: Any, count: int) -> int:
    """Returns FINISHED, FAULTED at a race, or PAUSED if it needs a larger pool to go on."""
    state = checker.state[0]
    while state.position < count:
        instruction = trace[state.position]
        site = checker.sites[instruction.site]
        agent = instruction.core * c.PIPES + site.pipe
        checker.counts[agent] += 1
        if isa.IS_SYNC[site.opcode]:
            _synchronise(checker, site, instruction, agent)
        else:
            status = _access(checker, site, instruction, agent)
            if status != c.RUNNING:
                checker.counts[agent] -= 1
                return status
        state.position += 1
    state.position = 0
    return c.FINISHED
