from dataclasses import dataclass, replace
from typing import Literal

from .edits import Edit
from .subject import Kernel

Cause = Literal[
    "switch-off",
    "poor-tile",
    "one-slot",
    "few-cores",
    "bank-conflicts",
    "unaligned-rows",
    "wide-type",
    "schedule",
    "several",
    "none",
]
"""docs/profiling.md describes them."""


@dataclass(frozen=True)
class Suggestion:
    cause: Cause
    kernel: Kernel | None
    """The one that suffers most, or None if it is the program as a whole."""
    evidence: str
    remedy: str
    edit: Edit | None
    loss_us: float
    """A rough guess of what the cause costs. It only ranks the suggestions."""
    max_gain_us: float

    def and_also(self, other: "Suggestion") -> "Suggestion":
        """Two for one kernel, as one that keeps this one's cause."""
        edit = self.edit or other.edit
        if self.edit and other.edit:
            edit = self.edit.then(other.edit)
        return replace(
            self,
            evidence=f"{self.evidence} {other.evidence}".strip(),
            remedy=f"{self.remedy} {other.remedy}",
            edit=edit,
            max_gain_us=max(self.max_gain_us, other.max_gain_us),
        )
