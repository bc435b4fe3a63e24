"""Compares one tensor from the chip with its estimate, and words the difference."""

import numpy as np

from ...dialects.common.elements import Array, Element
from .rounding import Estimate, storage_error


def wrong_elements(actual: Array, expected: Estimate, element: Element) -> Array:
    """For each element of `actual`, whether rounding cannot explain it."""
    with np.errstate(all="ignore"):
        wrong = ~(
            np.abs(actual - expected.values.astype(np.float64)) <= _allowed(expected, element)
        )
        if not wrong.any():
            return wrong
        # What remains is wrong unless the bound is unknown, or it is the right NaN or infinity.
        wrong &= np.isfinite(expected.margin)
        if element.is_float:
            for end in (expected.values - expected.margin, expected.values + expected.margin):
                stored = np.asarray(end).astype(element.dtype).astype(np.float64)
                wrong &= (actual != stored) & ~(np.isnan(actual) & np.isnan(stored))
        return wrong


def _allowed(expected: Estimate, element: Element) -> Array:
    if not element.is_float:
        return np.asarray(expected.margin)
    magnitudes = np.where(np.isinf(expected.values), 0, np.abs(expected.values))
    return expected.margin + storage_error(magnitudes + expected.margin, element)


def describe_difference(
    label: str, actual: Array, expected: Estimate, element: Element, wrong: Array
) -> str:
    with np.errstate(all="ignore"):
        gaps = np.nan_to_num(np.abs(actual - expected.values.astype(np.float64)), nan=np.inf)
        allowed = np.broadcast_to(_allowed(expected, element), wrong.shape)
    worst = np.unravel_index(np.argmax(np.where(wrong, gaps, -1)), wrong.shape)
    digits = ".7g" if element.is_float else ".0f"
    return (
        f"{np.count_nonzero(wrong)} of the {wrong.size} elements of {label} differ by more than "
        f"rounding\nelement {[int(i) for i in worst]} is {float(actual[worst]):{digits}}, but the "
        f"evaluator gives {float(expected.values[worst]):{digits}}, and rounding explains "
        f"{float(allowed[worst]):.2g}"
    )
