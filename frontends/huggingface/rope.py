"""Rotary position embeddings: their settings, and the tables of cosines and sines."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ...dialects.common.elements import Array
from .settings import MAX_SIZE, Settings

_ORIGINAL = "original_max_position_embeddings"


@dataclass(frozen=True)
class Rope:
    size: int
    """How many values of a head turn. They are its first."""
    theta: float
    kind: str = "default"
    factor: float = 1.0
    """Slows the rotations down."""
    blend: tuple[float, float] = (0.0, 0.0)
    """Pairs before the first keep their speed, those past the second are slowed, and the others
    lie between. `llama3` gives these as wavelengths, and `yarn` as the numbers of pairs."""
    magnitude: float = 1.0
    """Multiplies the cosines and sines."""
    original_tokens: int = 0
    """The context that the model had before its rotations were slowed."""

    def speeds(self) -> Array:
        pairs = np.arange(self.size // 2)
        speeds = self.theta ** (-2 * pairs / self.size)
        low, high = self.blend
        kept = np.zeros_like(speeds)
        if self.kind == "yarn":
            kept = 1 - np.clip((pairs - low) / (high - low or 0.001), 0, 1)
        elif self.kind == "llama3":
            fast, slow = 2 * np.pi / low, 2 * np.pi / high
            kept = np.clip((speeds - slow) / (fast - slow), 0, 1) if fast > slow else speeds >= slow
        return speeds * (kept + (1 - kept) / self.factor)

    def table(self, function: str, tokens: int) -> Array:
        """The `cos` or the `sin` for each position and pair."""
        angles = np.outer(np.arange(tokens), self.speeds())
        values = np.cos(angles) if function == "cos" else np.sin(angles)
        return (values * self.magnitude).astype(np.float32)

    def longest_context(self, stated: int) -> tuple[int, str]:
        """From `max_position_embeddings`, with the keys that set it, for messages."""
        if self.kind == "linear" and self.factor > 1:
            tokens = min(int(stated * self.factor), MAX_SIZE)
            return tokens, "max_position_embeddings times RoPE's factor"
        if self.kind == "yarn" and self.original_tokens * self.factor > stated:
            tokens = min(int(self.original_tokens * self.factor), MAX_SIZE)
            return tokens, f"{_ORIGINAL} times RoPE's factor"
        return stated, "max_position_embeddings"


def rope_settings(outer: Settings) -> Settings:
    """`rope_scaling` is the older name of `rope_parameters`, and replaces it whole."""
    key = "rope_scaling" if outer.get("rope_scaling") else "rope_parameters"
    inner = outer.section(key)
    if any(isinstance(value, dict) for value in inner.entries.values()):
        raise outer.refuse(key, "but this family has no settings for each kind of layer")
    return inner


def rope_kind(inner: Settings) -> str:
    key = "type" if inner.get("type") and not inner.get("rope_type") else "rope_type"
    return inner.choice(key, "default", ("default", "linear", "llama3", "yarn"))


def read_rope(outer: Settings, inner: Settings, head_size: int, may_be_partial: bool) -> Rope:
    """`inner` has RoPE's own settings, and `outer` the whole file."""
    theta = _first_with("rope_theta", inner, outer).number("rope_theta", 10000.0)
    kind = rope_kind(inner)
    rope = Rope(_turning_size(outer, inner, head_size, may_be_partial), theta, kind)
    if kind == "default":
        return rope
    if kind == "linear":
        return replace(rope, factor=inner.number("factor"))

    stated = outer.count("max_position_embeddings")
    original = _first_with(_ORIGINAL, outer, inner).count(_ORIGINAL, stated)
    rope = replace(rope, original_tokens=original)
    if kind == "yarn":
        if theta == 1:
            raise _first_with("rope_theta", inner, outer).refuse(
                "rope_theta", "but yarn needs more"
            )
        return _with_yarn(replace(rope, factor=inner.number("factor", stated / original)), inner)
    factor = inner.number("factor")
    longest = original / inner.number("low_freq_factor")
    shortest = original / inner.number("high_freq_factor")
    return replace(rope, factor=factor, blend=(min(shortest, longest), longest))


def yarn_magnitude(factor: float, weight: float = 1.0) -> float:
    return 1 + 0.1 * weight * math.log(max(factor, 1))


def _first_with(key: str, first: Settings, second: Settings) -> Settings:
    return first if first.get(key) is not None else second


def _turning_size(outer: Settings, inner: Settings, head_size: int, may_be_partial: bool) -> int:
    key = "partial_rotary_factor"
    settings = _first_with(key, inner, outer)
    if not may_be_partial:
        # transformers ignores the key in such a family, unless RoPE is scaled. Then it fails.
        if rope_kind(inner) != "default" and settings.get(key, 1) != 1:
            raise settings.refuse(key, "which is not implemented")
        return head_size
    size = int(head_size * settings.number(key, 1))
    if not 0 < size <= head_size or size % 2:
        raise settings.refuse(
            key, f"but must leave an even part of the {head_size} values of a head"
        )
    return size


def _with_yarn(rope: Rope, inner: Settings) -> Rope:
    def pair_that_turns(key: str, usual_turns: float) -> float:
        """The number of the pair that turns so often over the original context."""
        turns = inner.number(key) if inner.get(key) else usual_turns
        speed = 2 * math.pi * turns / rope.original_tokens
        return -rope.size / 2 * math.log(speed, rope.theta)

    low = pair_that_turns("beta_fast", 32)
    high = pair_that_turns("beta_slow", 1)
    if inner.flag("truncate", True):
        low, high = math.floor(low), math.ceil(high)

    magnitude = yarn_magnitude(rope.factor)
    if inner.get("attention_factor") is not None:
        magnitude = inner.number("attention_factor")
    elif inner.get("mscale") and inner.get("mscale_all_dim"):
        magnitude = yarn_magnitude(rope.factor, inner.number("mscale"))
        magnitude /= yarn_magnitude(rope.factor, inner.number("mscale_all_dim"))
    return replace(rope, blend=(max(low, 0), min(high, rope.size - 1)), magnitude=magnitude)
