"""What stays on the simulated chip from one run to the next: a model's states, and caches."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from ...dialects.common import sizes
from ...dialects.common.diagnostics import InputError
from ...dialects.common.elements import Array
from ..engine import codes as c
from ..program.host import Tensor

if TYPE_CHECKING:
    from .chip import Caches


@dataclass(frozen=True)
class Contents:
    """A tensor's values, and for each of its bytes whether it is defined."""

    values: Array
    shadow: Array = field(default_factory=lambda: np.zeros(0, np.uint8))
    """Empty if all are."""

    @staticmethod
    def of_bytes(tensor: Tensor, data: Array, shadow: Array) -> "Contents":
        return Contents(data.view(tensor.element.dtype).reshape(tensor.shape), shadow)

    def defined_values(self) -> Array:
        """A copy, with NaN or -1 wherever a value depends on bytes that were never written."""
        values = self.values.copy()
        if self.shadow.size:
            np.putmask(values.reshape(-1).view(np.uint8), self.shadow, c.POISON)
        return values

    def copy(self) -> "Contents":
        """With a whole shadow, so that kernels may write it."""
        shadow = self.shadow.copy() if self.shadow.size else np.zeros(self.values.nbytes, np.uint8)
        return Contents(self.values.copy(), shadow)


@dataclass
class Device:
    """All the chips of a session."""

    chips: defaultdict[int, "KeptOnChip"] = field(default_factory=lambda: defaultdict(KeptOnChip))
    dimensions: Mapping[str, int] = field(default_factory=dict[str, int])
    """Of the last run."""
    remembered: dict[str, Array] = field(default_factory=dict[str, Array])
    """The inputs of the last run that say where in the states it put things."""
    half_written: set[str] = field(default_factory=set[str])
    """The states that a run may have written to before it stopped."""

    def expect_whole(self, names: Iterable[str]) -> None:
        if damaged := sorted(self.half_written.intersection(names)):
            raise InputError(
                f"an earlier run of this session stopped part of the way, and may have left "
                f"'{damaged[0]}' half written; start a new session, or give every state as an input"
            )


@dataclass
class KeptOnChip:
    states: dict[str, Contents] = field(default_factory=dict[str, Contents])
    caches: "Caches | None" = None
    state_address: int = 0
    """The workspace keeps its largest size, so that the states and weights above it stay put."""
    on_chip: list[Array] = field(default_factory=list[Array])
    """Room for the cores' memories and shadows. Fresh pages cost more than poisoning old ones."""

    def state_of(self, name: str, tensor: Tensor) -> Contents:
        """It starts out never written."""
        if name not in self.states:
            fills = (np.full(tensor.size_bytes, x, np.uint8) for x in (c.POISON, c.NEVER_WRITTEN))
            self.states[name] = Contents.of_bytes(tensor, *fills)
        state = self.states[name]
        if state.values.shape != tensor.shape:
            raise InputError(
                f"{tensor.label} is {list(state.values.shape)} on the device, but this run "
                f"takes {sizes.format_shape(tensor.shape)}"
            )
        # A mark that names an instruction means nothing outside its run.
        np.putmask(state.shadow, state.shadow, c.NEVER_WRITTEN)
        return state
