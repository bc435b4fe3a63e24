"""What a wait for a counter is ordered after, whatever the timing.

A wait for n raises learns something only if the first n are the same raises in every run. That is
so if each later raise is ordered after all of them. Such an n is a *cut* of the counter's raises.
Each counter keeps a stack of its cuts, each with the joined clock of the raises below it.
"""

from .. import codes as c
from ..jit import compiled
from ..records import Instruction
from .accesses import Checker, learn

NO_CUT = 0


@compiled
def _is_after(checker: Checker, agent: int, cut: int) -> bool:
    for other in range(checker.clocks.shape[1]):
        if other != agent and checker.clocks[agent, other] < checker.cut_clocks[cut, other]:
            return False
    return True


@compiled
def _new_cut(checker: Checker) -> int:
    state = checker.state[0]
    cut = state.free_cut
    if cut == NO_CUT:
        state.cuts_used += 1
        return state.cuts_used
    state.free_cut = checker.cuts[cut].below
    return cut


@compiled
def _report(
    checker: Checker, kind: int, id: int, site: int, core: int, other_site: int, other_core: int
) -> None:
    """Kept aside, since a race that follows from it says more."""
    misuse = checker.state[0].misuse
    if misuse.kind == c.NO_FAULT:
        misuse.kind = kind
        misuse.start = id
        misuse.site = site
        misuse.core = core
        misuse.other_site = other_site
        misuse.other_core = other_core


@compiled
def _note_use(checker: Checker, instruction: Instruction, agent: int) -> None:
    """A raise or a wait, which the counter's reset must follow."""
    id = instruction.fields[c.FLAG_ID]
    site = instruction.site
    core = instruction.core
    counter = checker.counters[id]
    if counter.is_reset:
        _report(checker, c.EARLY_RESET, id, counter.reset_site, counter.reset_core, site, core)
    checker.counter_uses[id, core].number = checker.counts[agent]
    checker.counter_uses[id, core].site = site


@compiled
def raise_counter(checker: Checker, instruction: Instruction, agent: int) -> None:
    _note_use(checker, instruction, agent)
    id = instruction.fields[c.FLAG_ID]
    site = instruction.site
    core = instruction.core
    state = checker.state[0]
    counter = checker.counters[id]
    new = _new_cut(checker)
    for other in range(checker.cut_clocks.shape[1]):
        checker.cut_clocks[new, other] = checker.cut_clocks[counter.top, other]
    learn(checker.cut_clocks, new, checker.clocks, agent)
    checker.cut_clocks[new, agent] = checker.counts[agent]
    count = checker.cuts[counter.top].count + 1

    while counter.top != NO_CUT and not _is_after(checker, agent, counter.top):
        lost = counter.top
        cut = checker.cuts[lost]
        if cut.is_awaited:
            _report(checker, c.UNCERTAIN_COUNT, id, cut.wait_site, cut.wait_core, site, core)
        counter.top = cut.below
        cut.below = state.free_cut
        state.free_cut = lost

    cut = checker.cuts[new]
    cut.below = counter.top
    cut.count = count
    cut.is_awaited = 0
    cut.raise_site = site
    cut.raise_core = core
    counter.top = new


@compiled
def wait_for_counter(checker: Checker, instruction: Instruction, agent: int) -> None:
    id = instruction.fields[c.FLAG_ID]
    count = instruction.fields[c.COUNT]
    if count == 0:
        return
    _note_use(checker, instruction, agent)
    cut = checker.counters[id].top
    above = cut
    while checker.cuts[cut].count > count:
        above = cut
        cut = checker.cuts[cut].below
    learn(checker.clocks, agent, checker.cut_clocks, cut)
    if checker.cuts[cut].count == count:
        checker.cuts[cut].is_awaited = 1
        checker.cuts[cut].wait_site = instruction.site
        checker.cuts[cut].wait_core = instruction.core
    else:
        other = checker.cuts[above]
        site = instruction.site
        core = instruction.core
        _report(checker, c.UNCERTAIN_COUNT, id, site, core, other.raise_site, other.raise_core)


@compiled
def reset_counter(checker: Checker, instruction: Instruction, agent: int) -> None:
    id = instruction.fields[c.FLAG_ID]
    for core in range(checker.counter_uses.shape[1]):
        use = checker.counter_uses[id, core]
        is_unordered = use.number > checker.clocks[agent, core * c.PIPES + c.S]
        if core != instruction.core and is_unordered:
            _report(checker, c.EARLY_RESET, id, instruction.site, instruction.core, use.site, core)
    counter = checker.counters[id]
    counter.is_reset = 1
    counter.reset_site = instruction.site
    counter.reset_core = instruction.core
