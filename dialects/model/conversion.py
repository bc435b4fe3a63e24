"""Converts what a user gives for an input to its type, where the values keep their meaning."""

from typing import Any

import numpy as np

from ..common.diagnostics import InputError
from ..common.elements import Array, Element
from .interface import Port


def as_input(port: Port, given: object) -> Array:
    """`given` as an array of a type that `port` takes.

    Floats are rounded to the nearest. Anything else that would change a value is refused.
    """
    try:
        array: Array = np.asarray(given)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"input '{port.name}' is not an array of numbers: {error}") from None
    element = Element.of(array.dtype)
    # An .npz file cannot hold bf16, so f32 stands in for it.
    stands_in = element is Element.F32 and port.given_as is Element.BF16
    if element is not None and (element in (port.given_as, port.type.element) or stands_in):
        return array.astype(element.dtype, copy=False)  # Only the byte order can differ.

    wanted = port.given_as.dtype
    if not _is_real(array.dtype):
        raise InputError(
            f"input '{port.name}' has type {array.dtype.name}, but the model takes {wanted.name}"
        )
    with np.errstate(all="ignore"):
        converted = array.astype(wanted)
        is_changed = _is_changed(array, converted, port.given_as)
    if is_changed.any():
        place = [int(index) for index in np.argwhere(is_changed)[0]]
        raise InputError(
            f"input '{port.name}' has type {array.dtype.name}, but the model takes {wanted.name}, "
            f"which cannot hold its value {array[tuple(place)]} at {place}"
        )
    return converted


def _is_real(dtype: np.dtype[Any]) -> bool:
    """NumPy gives bf16 no kind of its own, but knows that it widens to float64."""
    return dtype.kind in "biuf" or np.can_cast(dtype, np.float64)


def _is_changed(before: Array, after: Array, element: Element) -> Array:
    was_float = before.dtype.kind not in "biu"
    if was_float and element.is_float:
        overflows = np.isfinite(before) & ~np.isfinite(after)
        loses_infinity = np.isinf(before) & np.isnan(after)
        return np.asarray(overflows | loses_infinity)
    # The way back finds digits that were lost, and float64 finds a value that wrapped around.
    lost_digits = after.astype(before.dtype) != before
    wrapped = after.astype(np.float64) != before.astype(np.float64)
    return np.asarray(lost_digits | wrapped)
