"""Which lines L2 holds, and which of its slices serves each."""

from typing import Any

import numpy as np

from ..jit import compiled
from ..records import Constants

HIT, MISS, MISS_EVICTS_DIRTY = range(3)
_ONE = np.uint64(1)


@compiled
def _scrambled(number: int, count: int) -> int:
    """A number below `count`. Successive numbers give results that lie evenly over the range."""
    return int(np.int64(np.uint32(number * 2654435761))) * count >> 32


@compiled
def _spread(line: int, count: int) -> int:
    """Deals lines out to `count` places in turn.

    Each round starts at a place of its own, so that no stride meets only a few of them.
    """
    round = int(np.int64(np.uint32(line) // np.uint32(count)))
    place = line - round * count + _scrambled(round, count)
    return place - count if place >= count else place


@compiled
def slice_of(constants: Constants, line: int) -> int:
    return _spread(line, constants.l2_slices)


@compiled
def look_up(constants: Constants, l2: Any, line: int, writes: int, bypass: int) -> int:
    """A set-associative LRU cache. An entry is twice (line + 1), plus 1 if it is dirty."""
    ways = constants.l2_ways
    first = _spread(line, constants.l2_sets) * ways
    tag = line + 1
    # Unsigned positions spare numba its check for a negative index.
    newest = np.uint64(first)
    oldest = np.uint64(first + ways - 1)
    at = newest
    while at < oldest and l2[at] >> 1 != tag:
        at += _ONE
    entry = l2[at]
    hit = entry >> 1 == tag
    if bypass and not hit:
        return MISS
    while at > newest:
        l2[at] = l2[at - _ONE]
        at -= _ONE
    l2[newest] = tag << 1 | writes | (entry & 1 if hit else 0)
    return HIT if hit else MISS_EVICTS_DIRTY if entry & 1 else MISS
