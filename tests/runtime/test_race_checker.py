"""The race check against a search of every order in which small random programs can run."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest

import sfumato
from sfumato.frontends.mlir import parse

PIPES = ("mte2", "v", "mte3")


@dataclass(frozen=True)
class Step:
    kind: str
    pipe: str
    text: str
    flag: object = None
    reads: frozenset = frozenset()
    writes: frozenset = frozenset()
    count: int = 0


def random_work(rng, core):
    count = int(rng.integers(1, 3))
    (a, b), at = 2 * rng.choice(3, 2, replace=False) + rng.integers(0, 3 - count), rng.integers(40)
    ub, other = (frozenset(("ub", core, x + n) for n in range(count)) for x in (a, b))
    size = int(rng.integers(32 * count - 31, 32 * count + 1))
    gm = frozenset(range(4 * at, 4 * at + size))
    return [
        Step("work", "mte2", f"copy %ub[{32 * a}], %y[{4 * at}] bytes={size}", None, gm, ub),
        Step("work", "mte3", f"copy %y[{4 * at}], %ub[{32 * a}] bytes={size}", None, ub, gm),
        Step(
            "work", "v", f"vabs f32 %ub[{32 * a}], %ub[{32 * b}] count={8 * count}", None, other, ub
        ),
    ][rng.integers(3)]


def random_core(rng, core, meets):
    """Mostly what would order its work, with some of that missing or moved."""
    steps, before = [], None
    for number in range(rng.integers(2, 4 if meets is not None else 6)):
        work = random_work(rng, core)
        if before is not None and rng.random() < 0.75:
            if rng.random() < 0.15:
                steps.append(Step("drain", "s", "pipe_barrier all"))
            elif before == work.pipe:
                steps.append(Step("barrier", before, f"pipe_barrier {before}"))
            else:
                pair, flag = f"{before} -> {work.pipe} id {number}", (core, number)
                steps.append(Step("set", before, f"set_flag {pair}", flag))
                steps.append(Step("wait", work.pipe, f"wait_flag {pair}", flag))
        steps.append(work)
        before = work.pipe
    if meets:
        at, pipe = rng.integers(len(steps) + 1), PIPES[rng.integers(3)]
        steps.insert(at, Step("set", pipe, f"set_cross_flag {pipe} mode 0 id 1", ("cross", core)))
        steps.insert(at + 1, Step("meet", "s", "wait_cross_flag id 1"))
    if rng.random() < 0.4:
        steps.insert(rng.integers(len(steps)), steps.pop(rng.integers(len(steps))))
    return steps


def counting_cores(rng):
    """Three cores that work, raise and wait in turns, with some of that missing, moved or wrong."""
    cores, raises = [[] for _ in range(3)], [0, 0]
    expected = [[0, 0] for _ in cores]
    id = None
    for _ in range(rng.integers(2, 4)):
        awaited, id = id, int(rng.integers(2))
        count = None if awaited is None else raises[awaited]
        for core in rng.choice(3, rng.integers(1, 3), replace=False):
            steps = cores[core]
            if count is not None and rng.random() < 0.9:
                wanted = count + int(rng.choice([-1, 0, 1], p=[0.1, 0.85, 0.05]))
                more = max(wanted - expected[core][awaited], 0)
                expected[core][awaited] += more
                text = f"expect_counter id {awaited} raises {more} aicore.wait_counter id {awaited}"
                steps.append(Step("poll", "s", text, awaited, count=expected[core][awaited]))
            turn = [shared_transfer(rng), Step("drain", "s", "pipe_barrier all")]
            at = rng.choice(3, p=[0.05, 0.05, 0.9])
            turn.insert(at, Step("raise", "s", f"raise_counter id {id}", id))
            steps += turn
            raises[id] += 1
    return cores


def shared_transfer(rng):
    at = 32 * rng.integers(2)
    gm = frozenset(range(at, at + 32))
    if rng.random() < 0.5:
        return Step("work", "mte2", f"copy %ub, %y[{at}] bytes=32", reads=gm)
    return Step("work", "mte3", f"copy %y[{at}], %ub bytes=32", writes=gm)


def search(cores):
    """A state has the steps that have started and those that have ended. Work ends at any time."""
    steps = [(core, step) for core, own in enumerate(cores) for step in own]

    def earlier(index, wanted):
        core = steps[index][0]
        return {n for n, (c, step) in enumerate(steps[:index]) if c == core and wanted(step)}

    def needs(index):
        """What must have started and ended before it starts, and ended before it ends."""
        step = steps[index][1]
        queue = earlier(index, lambda x: x.pipe == step.pipe)
        ended = earlier(index, lambda x: x.pipe == "s")
        ended |= queue if step.kind == "barrier" else set()
        ended |= earlier(index, lambda x: True) if step.kind == "drain" else set()
        flags = {"wait": [step.flag], "meet": [("cross", 0), ("cross", 1)]}.get(step.kind, [])
        ended |= {n for n, (_, x) in enumerate(steps) if x.kind == "set" and x.flag in flags}
        return queue, ended, queue if step.kind == "set" else set()

    def raises_of(id, among):
        return frozenset(n for n in among if steps[n][1].kind == "raise" and steps[n][1].flag == id)

    def has_its_count(index, ended):
        step = steps[index][1]
        return len(raises_of(step.flag, ended)) >= step.count

    rules, first = list(map(needs, range(len(steps)))), (frozenset(), frozenset())
    seen, pending, verdicts = {first}, [first], set()
    while pending:
        started, ended = pending.pop()
        running = [steps[n][1] for n in started - ended]
        for n, a in enumerate(running):
            if any(a.writes & (b.reads | b.writes) or b.writes & a.reads for b in running[:n]):
                verdicts.add("race")
        moves = [(started, ended | {n}) for n in started - ended if rules[n][2] <= ended]
        for n, (queue, before, _) in enumerate(rules):
            if (
                n not in started
                and queue <= started
                and before <= ended
                and has_its_count(n, ended)
            ):
                is_instant = steps[n][1].kind not in ("work", "set")
                moves.append((started | {n}, ended | {n} if is_instant else ended))
        if not moves and len(ended) < len(steps):
            verdicts.add("deadlock")
        pending += [state for state in moves if state not in seen]
        seen.update(moves)
    for _, step in steps:
        if step.kind == "poll":
            counted = {raises_of(step.flag, ended) for _, ended in seen}
            if sum(len(raises) == step.count for raises in counted) > 1:
                verdicts.add("misused")
    return verdicts or {"clean"}


def checked(cores, ending=""):
    bodies = (
        f"%c{n} = arith.constant {n} : index\n%is{n} = arith.cmpi eq, %id, %c{n} : index\n"
        f"scf.if %is{n} {{\n{''.join(f'aicore.{step.text} ' for step in steps)}\n}}"
        for n, steps in enumerate(cores)
    )
    text = f"""aicore.kernel vector @k(%y: !aicore.buffer<gm>) {{
      %ub = aicore.buffer ub 256 at 0
      %id = aicore.block_id
      {" ".join(bodies)}
      {ending}
    }}
    func.func @main() {{
      %y = model.alloc : u8[256]
      aicore.launch @k(%y) blocks {len(cores)}
      func.return
    }}"""
    try:
        return sfumato.compile(sfumato.Model(parse(text, "k"), {})).run({}).report.race_check
    except sfumato.Fault as fault:
        return str(fault).split()[0].rstrip(":")


@pytest.mark.parametrize("group", range(4))
@pytest.mark.quick_cases(1)
def test_no_race_is_missed_and_no_alarm_is_false(group):
    counts = Counter()
    for seed in range(60):
        rng = np.random.default_rng([group, seed])
        meets = (None, None, True, True, False)[seed % 5]
        cores = [random_core(rng, core, meets) for core in range(1 + (meets is not None))]
        counts[verdict := checked(cores)] += 1
        assert verdict in search(cores), [[step.text for step in steps] for steps in cores]
    assert min(counts["race"], counts["clean"]) >= 10


RESETS = """aicore.set_cross_flag mte3 mode 0 id 1
    aicore.wait_cross_flag id 1
    scf.if %is0 { aicore.reset_counter id 0 aicore.reset_counter id 1 }"""


@pytest.mark.parametrize("group", range(4))
@pytest.mark.quick_cases(1)
def test_counters_hide_no_race_and_raise_no_false_alarm(group):
    counts = Counter()
    for seed in range(80):
        cores = counting_cores(np.random.default_rng([group, seed]))
        counts[verdict := checked(cores, RESETS)] += 1
        texts = [[step.text for step in steps] for steps in cores]
        verdicts = search(cores)
        if "misused" in verdicts and verdict == "race":
            # A wait whose raises are uncertain orders nothing, which the check may find first.
            continue
        assert verdict in verdicts, texts
    assert min(counts["race"], counts["clean"]) >= 10
    assert counts["deadlock"] >= 1
