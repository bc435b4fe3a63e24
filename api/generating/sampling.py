"""Draws a token from a step's scores, by temperature, top-k and top-p."""

import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from ...dialects.common.elements import Array
from ...errors import InputError
from ...frontends.huggingface.settings import Settings


@dataclass(frozen=True)
class Sampling:
    temperature: float
    top_k: int
    """0 keeps all the tokens."""
    top_p: float
    seed: int

    def generators(self, prompts: Sequence[Sequence[int]]) -> list[np.random.Generator]:
        """A prompt draws the same numbers in any batch. Only its repeats draw others."""
        return [
            np.random.default_rng([self.seed, prompts[:number].count(ids), len(ids), *ids])
            for number, ids in enumerate(prompts)
        ]

    def probabilities(self, scores: Array) -> Array:
        """In transformers' order: temperature, top-k and top-p. Ties with the k-th best stay."""
        scores = scores.astype(np.float64)
        best = scores.max()
        if not np.isfinite(best):  # A rule has forced a token, or banned them all.
            return (np.arange(len(scores)) == scores.argmax()).astype(np.float64)
        with np.errstate(over="ignore"):
            weights = np.exp((scores - best) / self.temperature)
        order = np.argsort(-scores, kind="stable")
        if 0 < self.top_k < len(scores):
            weights[scores < scores[order[self.top_k - 1]]] = 0
        if self.top_p < 1:
            share_so_far = np.cumsum(weights[order]) / weights.sum()
            weights[order[1:][share_so_far[:-1] >= self.top_p]] = 0
        return weights / weights.sum()

    def draw(self, scores: Array, generator: np.random.Generator) -> int:
        return int(generator.choice(len(scores), p=self.probabilities(scores)))


def choose_sampling(
    temperature: object, top_k: object, top_p: object, seed: object, usual: Settings
) -> Sampling | None:
    """None for greedy decoding. What is not given comes from the checkpoint's `usual` settings."""
    if all(given is None for given in (temperature, top_k, top_p, seed)):
        return None

    def number(key: str, given: object, default: float, kind: type, high: float) -> float:
        value: Any = usual.get(key, default) if given is None else given
        is_a_number = issubclass(type(value), kind) and type(value) is not bool
        if is_a_number and 0 <= value <= high and value != math.inf:
            return value
        noun = "a whole number" if kind is Integral else "a number"
        rule = f"{noun} from 0 {'up' if high == math.inf else f'to {high:g}'}"
        if given is None:
            raise usual.refuse(key, f"but must be {rule}")
        raise InputError(f"{key.replace('_', '-')} must be {rule}, not {given!r}")

    sampling = Sampling(
        float(number("temperature", temperature, 1, Real, math.inf)),
        int(number("top_k", top_k, 0, Integral, math.inf)),
        float(number("top_p", top_p, 1, Real, 1)),
        secrets.randbits(32) if seed is None else int(number("seed", seed, 0, Integral, math.inf)),
    )
    if sampling.temperature == 0:
        return None
    usual.refuse_if_set("min_p", "top_h", "epsilon_cutoff", "eta_cutoff")
    if usual.get("typical_p", 1) != 1:
        raise usual.refuse("typical_p", "which is not implemented")
    return sampling
