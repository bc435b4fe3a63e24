"""Chooses the fewest flags and barriers that cover one block's dependences. It touches no IR."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from ...dialects.aicore import Pipe
from .dependences import StepDependence

_NOTHING = -(10**9)
Knowledge = dict[Pipe, int]
"""For each pipe, the last step that is known to be complete on it, counted across runs."""


@dataclass(frozen=True, eq=False)
class Flag:
    """A set after step `link.before` and a wait before step `link.after`, in `ids` rotating ids."""

    link: StepDependence
    ids: int
    follows: "Flag | None" = None
    """An earlier flag whose id is free again by now. Then this one needs none of its own."""


@dataclass(frozen=True)
class Plan:
    flags: Sequence[Flag]
    barriers: Collection[tuple[int, Pipe]]
    """Each stands before its step."""


def _by_step(links: Collection[StepDependence]) -> dict[int, list[StepDependence]]:
    waits: dict[int, list[StepDependence]] = {}
    for link in links:
        waits.setdefault(link.after, []).append(link)
    return waits


def _is_implied(
    link: StepDependence, waits: Mapping[int, Sequence[StepDependence]], steps: int
) -> bool:
    """Whether a chain of the other links leads from this one's set to its wait."""
    known_since = {link.source: link.before}
    for now in range(link.before + 1, link.after + link.distance * steps + 1):
        for other in waits.get(now % steps, ()):
            set_at = now - other.after + other.before - other.distance * steps
            if other is not link and known_since.get(other.source, math.inf) <= set_at:
                known_since.setdefault(other.destination, now)
    return link.destination in known_since


class _Order:
    """What each pipe knows at each step of the last of several runs, given some links."""

    def __init__(self, steps: int, runs: int, links: Collection[StepDependence]):
        self.steps = steps
        self.runs = runs
        self.at_step: dict[int, dict[Pipe, Knowledge]] = {}
        waits = _by_step(links)
        known: dict[Pipe, Knowledge] = {}
        for now in range(runs * steps):
            for link in waits.get(now % steps, ()):
                if (then := self.source_time(link, now)) >= 0:
                    mine = dict(known.get(link.destination, {}))
                    for pipe, time in (
                        *self.at_step[then].get(link.source, {}).items(),
                        (link.source, then),
                    ):
                        mine[pipe] = max(mine.get(pipe, _NOTHING), time)
                    known = {**known, link.destination: mine}
            self.at_step[now] = known

    def source_time(self, link: StepDependence, now: int) -> int:
        return now - link.after + link.before - link.distance * self.steps

    def covers(self, need: StepDependence) -> bool:
        now = (self.runs - 1) * self.steps + need.after
        known = self.at_step[now].get(need.destination, {})
        return known.get(need.source, _NOTHING) >= self.source_time(need, now)


def plan_block(
    steps: int,
    needs: Sequence[StepDependence],
    periods: Collection[int],
    repeats: bool,
    merge: bool,
) -> Plan | None:
    """None if flags cannot be shown to be safe. `merge` trades some overlap for fewer ids."""
    runs = max([*periods, 1]) + 1 if repeats else 1
    across = [need for need in needs if need.source is not need.destination]
    links = _merged(across) if merge else list(across)
    waits = _by_step(links)
    for link in sorted(links, key=lambda link: (-link.distance, link.before - link.after)):
        # A merged link may promise more than is needed, so then the needs themselves decide.
        if merge:
            others = [other for other in links if other is not link]
            is_needless = all(map(_Order(steps, runs, others).covers, across))
        else:
            is_needless = _is_implied(link, waits, steps)
        if is_needless:
            links.remove(link)
            waits[link.after].remove(link)
    order = _Order(steps, runs, links)
    flags: list[Flag] = []
    for link in links:
        ids = _ids_needed(link, order, periods) if repeats else 1
        if ids is None:
            return None
        flags.append(Flag(link, ids))
    flags = flags if repeats else _sharing_ids(links, order)
    return Plan(flags, _barriers(order, [x for x in needs if x.source is x.destination]))


def _sharing_ids(links: Sequence[StepDependence], order: _Order) -> list[Flag]:
    flags: list[Flag] = []
    latest: list[Flag] = []
    for link in sorted(links, key=lambda link: link.before):
        free = (
            flag
            for flag in latest
            if (flag.link.source, flag.link.destination) == (link.source, link.destination)
            and order.covers(
                StepDependence(flag.link.after, link.before, link.destination, link.source)
            )
        )
        earlier = next(free, None)
        flags.append(Flag(link, 0 if earlier else 1, earlier))
        latest = [*(flag for flag in latest if flag is not earlier), flags[-1]]
    return flags


def _ids_needed(link: StepDependence, order: _Order, periods: Collection[int]) -> int | None:
    """A flag is one bit, so its wait must be known to have run before it is set again."""
    for ids in [link.distance] if link.distance else sorted({1, *periods}):
        back = StepDependence(
            link.after, link.before, link.destination, link.source, ids - link.distance
        )
        if order.covers(back):
            return ids
    return None


def _barriers(order: _Order, needs: Sequence[StepDependence]) -> list[tuple[int, Pipe]]:
    barriers: list[tuple[int, Pipe]] = []
    for need in sorted(needs, key=lambda need: (need.distance > 0, need.after)):
        source = need.before - need.distance * order.steps
        between = any(
            pipe is need.source and source < step - back * order.steps <= need.after
            for step, pipe in barriers
            for back in range(need.distance + 1)
        )
        if not between and not order.covers(need):
            barriers.append((need.after, need.source))
    return barriers


def _merged(links: Sequence[StepDependence]) -> list[StepDependence]:
    merged: list[StepDependence] = []
    for link in links:
        for index, other in enumerate(merged):
            joined = replace(
                link,
                before=max(link.before, other.before),
                after=min(link.after, other.after),
                distance=min(link.distance, other.distance),
            )
            alike = (link.source, link.destination) == (other.source, other.destination)
            if (
                alike
                and bool(link.distance) == bool(other.distance)
                and (link.distance or joined.before < joined.after)
            ):
                merged[index] = joined
                break
        else:
            merged.append(link)
    return merged
