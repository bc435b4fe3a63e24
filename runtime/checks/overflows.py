"""Words the overflows of a run: a warning for a narrow float type, and a Fault for an integer."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...dialects.common.diagnostics import Fault
from ...dialects.common.elements import Array, Element
from ..engine import codes as c
from ..program.host import Tensor
from ..program.tasks import Task


def integer_overflow(tasks: Sequence[Task], records: Any) -> Fault | None:
    """`records` are the engine's, one for each task."""
    numbers = np.flatnonzero(records["stored_overflow"] == c.INTEGER_OVERFLOW)
    if not len(numbers):
        return None
    label = tasks[int(numbers[0])].label
    return Fault(
        f"integer overflow in {label.description}\n"
        "a result does not fit the 32 bits in which the chip computes integers; it may be a "
        "partial sum, a quotient by zero, or the cast of a NaN",
        "integer overflow",
        label.places,
    )


def float_overflow_warnings(tasks: Sequence[Task], records: Any) -> list[str]:
    """Only the first kernel is named, since the others may follow from it."""
    numbers = np.flatnonzero(records["stored_overflow"] == c.FLOAT_OVERFLOW)
    if not len(numbers):
        return []
    first = tasks[int(numbers[0])]
    warning = f"{first.label.description} is the first to overflow: a finite result is too large"
    narrow = {t.element for t in first.writes if t.element.is_float} - {Element.F32}
    if len(narrow) == 1:
        return [f"{warning} for {_with_remedy(narrow.pop())}"]
    return [f"{warning} for the narrow float type that it is rounded to"]


def input_overflow_warnings(tensor: Tensor, given: Array, stored: Array) -> list[str]:
    if not tensor.element.is_float or given.dtype == stored.dtype:
        return []
    overflows = np.isfinite(given) & ~np.isfinite(stored)
    if not overflows.any():
        return []
    example = float(given[overflows][0])
    return [
        f"{tensor.label} overflows: {example:g} is too large for {_with_remedy(tensor.element)}"
    ]


def _with_remedy(element: Element) -> str:
    if element is Element.F16:
        return "f16, which ends at 65504; bf16 has the range of f32"
    return str(element)
