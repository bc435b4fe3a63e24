"""Divides the blocks of a call into bands, each of which raises a counter of its own.

A block of the next call then waits only for the bands whose regions meet its own. A set of blocks
is an integer here, with a bit for each.
"""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from ...targets import Target
from ..cost.prices import counter_us, further_band_us, further_poll_us
from .reach import Reaches
from .sequence import Step

_MAX_BANDS = 16
_MAX_BLOCKS = 63
"""A core finds its band in a mask of bits, which must fit a signed integer."""


@dataclass(frozen=True)
class Band:
    raisers: int
    waiters: int


def choose_bands(reaches: Reaches, earlier: Step, later: Step, target: Target) -> Sequence[Band]:
    """The division with the shortest wait. It is empty if the regions are unknown."""
    raisers = reaches.merged.number(earlier.call.blocks)
    waiters = reaches.merged.number(later.call.blocks)
    if raisers is None or waiters is None or not min(raisers, waiters) > 1:
        return ()
    if max(raisers, waiters) > _MAX_BLOCKS:
        return ()
    needed_by = reaches.waiting_blocks(earlier, later)
    if needed_by is None:
        return ()
    cores_in_a_block = 1 + reaches.sharers if len(earlier.kinds) > 1 else 1

    def wait_us(bands: Sequence[Band]) -> float:
        most_raisers = max(band.raisers.bit_count() for band in bands) * cores_in_a_block
        most_pollers = max(band.waiters.bit_count() for band in bands)
        turns = max(sum(band.waiters >> block & 1 for band in bands) for block in range(waiters))
        return (
            counter_us(target, most_raisers, most_pollers)
            + (turns - 1) * further_poll_us(target)
            + (len(bands) - 1) * further_band_us(target)
        )

    return min(_divisions(tuple(needed_by), waiters), key=wait_us)


@lru_cache(maxsize=256)
def _divisions(needed_by: tuple[int, ...], waiters: int) -> list[Sequence[Band]]:
    """From the finest to a single band. Each joins the two whose waiters differ least."""
    bands = _finest(needed_by, waiters)
    divisions: list[Sequence[Band]] = [bands]
    while len(bands) > 1:
        a, b = min(itertools.combinations(bands, 2), key=_cost_of_joining)
        joined = Band(a.raisers | b.raisers, a.waiters | b.waiters)
        bands = [joined if band is a else band for band in bands if band is not b]
        divisions.append(bands)
    return [bands for bands in divisions if len(bands) <= _MAX_BANDS]


def _cost_of_joining(pair: tuple[Band, Band]) -> tuple[int, int]:
    a, b = pair
    return (a.waiters | b.waiters).bit_count(), (a.raisers | b.raisers).bit_count()


def _finest(needed_by: Sequence[int], waiters: int) -> list[Band]:
    """Every band has a waiter, and every waiter a band.

    So whoever waits for all of the later call has waited for all of the earlier one, and each
    block of the later call learns what the earlier one had waited for.
    """
    masks = [mask or 1 << block % waiters for block, mask in enumerate(needed_by)]
    for waiter in range(waiters):
        if not any(mask >> waiter & 1 for mask in masks):
            masks[waiter % len(masks)] |= 1 << waiter
    raisers: defaultdict[int, int] = defaultdict(int)
    for block, mask in enumerate(masks):
        raisers[mask] |= 1 << block
    return [Band(blocks, mask) for mask, blocks in raisers.items()]
