"""The formats of weights that are stored as short codes, with a scale for each group of them."""

import math

import numpy as np

from .elements import Array, Element

SHORTEST_GROUP = 32
LONGEST_GROUP = 128
USUAL_ZEROS = {"u4": 8, "u8": 128, "e4m3": 0}
"""For each format, the code that stands for 0 if no zero points are given."""


def groups_per_byte(format: str) -> int:
    return 2 if format == "u4" else 1


def longest_group_in(depth: int, format: str) -> int:
    """The most weights for a group, if a row of `depth` is to be whole runs of bytes."""
    if depth % groups_per_byte(format):
        return 1
    return math.gcd(depth // groups_per_byte(format), LONGEST_GROUP)


def laid_out_codes(codes: Array, format: str, group: int) -> Array:
    """From a byte for each weight of `[..., n, k]` to the first operand of `graph.widen_groups`."""
    grouped = np.swapaxes(codes.reshape(*codes.shape[:-1], -1, group), -2, -3)
    if format != "u4":
        return np.ascontiguousarray(grouped)
    return grouped[..., 0::2, :, :] | grouped[..., 1::2, :, :] << 4


def decoded(codes: Array, format: str) -> Array:
    """The number that each code stands for, before its zero point and its scale."""
    return (codes.view(Element.F8.dtype) if format == "e4m3" else codes).astype(np.float32)
