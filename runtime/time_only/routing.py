"""Draws a router's choices for a timing run, which has no values to compute them from."""

import math
from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral, Real

import numpy as np

from ...dialects.common.elements import Array
from ...errors import InputError

_MAX_SKEW = 100
_MOST_DRAWS = 31
_NUMBERS_FOR_ALL_DRAWS = 2**20


@dataclass(frozen=True)
class Routing:
    seed: int = 0
    skew: float = 0.0
    """The n-th most popular choice has the weight 1 / n^skew. So with 0, all are equally likely."""

    def __post_init__(self) -> None:
        if not _is_a(Integral, self.seed) or self.seed < 0:
            raise InputError(f"seed must be a whole number from 0 up, not {self.seed!r}")
        if not _is_a(Real, self.skew) or not 0 <= self.skew <= _MAX_SKEW:
            raise InputError(f"skew must be a number from 0 to {_MAX_SKEW}, not {self.skew!r}")

    def describe(self) -> str:
        manner = f"with the skew {self.skew:g}" if self.skew else "as a balanced router would"
        return f"tokens choose their experts {manner}, from the seed {self.seed}"


def _is_a(kind: type, number: object) -> bool:
    return isinstance(number, kind) and not isinstance(number, bool)


@lru_cache(maxsize=8)
def drawn_choices(routing: Routing, shape: tuple[int, ...], limit: int) -> Array:
    """Each row's choices are drawn without replacement. All layers of one shape get the same.

    With few rows, chance decides much of how many experts are read. So of several draws, it takes
    the median by that count.
    """
    generator = np.random.default_rng(routing.seed)
    rows = math.prod(shape[:-1])
    log_weights = -routing.skew * np.log1p(generator.permutation(limit))
    count = min(max(_NUMBERS_FOR_ALL_DRAWS // max(rows * limit, 1), 1), _MOST_DRAWS)
    draws: list[Array] = []
    for _ in range(count):
        # The largest logarithms with Gumbel noise are a weighted sample.
        keys = log_weights + generator.gumbel(size=(rows, limit))
        draws.append(np.argsort(-keys, axis=1)[:, : shape[-1]].reshape(shape))
    draws.sort(key=lambda draw: len(np.unique(draw)))
    return draws[count // 2]


def with_busiest_first(choices: Array, limit: int, chips: int) -> Array:
    """The same choices, but chip 0 has swapped experts with the chip that would read the most.

    A layer takes as long as its slowest chip. So that is the one to stand for all.
    """
    if limit % chips:
        return choices
    own = limit // chips
    counts = np.bincount(choices.ravel(), minlength=limit).reshape(chips, own)
    busiest = np.lexsort((counts.sum(axis=1), np.count_nonzero(counts, axis=1)))[-1]
    order = np.arange(chips)
    order[[0, busiest]] = busiest, 0
    return order[choices // own] * own + choices % own


def counts_of(choices: Array, limit: int) -> Array:
    """For each entry of the first axis, how often it has each choice."""
    return np.stack([np.bincount(own.ravel(), minlength=limit) for own in choices])
