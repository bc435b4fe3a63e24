"""What tuning may change, and how that reaches the passes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

from xdsl.passes import ModulePass

from ... import passes
from ...lowering import GraphToTilePass
from ...passes import CodeReplicationPass, DoubleBufferPass


def tile_text(tile: Sequence[int]) -> str:
    return "x".join(map(str, tile))


@dataclass(frozen=True)
class KernelChoice:
    """What is None stays with the compiler."""

    tile: tuple[int, ...] | None = None
    cores: int | None = None
    slots: int | None = None

    def __str__(self) -> str:
        parts = {"tile": self.tile and tile_text(self.tile), "cores": self.cores}
        parts["slots"] = self.slots
        return ", ".join(f"{name} {value}" for name, value in parts.items() if value)

    def over(self, other: "KernelChoice") -> "KernelChoice":
        """What this one leaves open comes from the other."""
        return KernelChoice(
            self.tile or other.tile, self.cores or other.cores, self.slots or other.slots
        )


@dataclass(frozen=True)
class Choices:
    kernels: Mapping[str, KernelChoice] = field(default_factory=dict[str, KernelChoice])
    disable: tuple[str, ...] = ()
    copies: int | None = None

    def with_kernels(self, kernels: Mapping[str, KernelChoice]) -> "Choices":
        own = {name: x.over(self.kernels.get(name, KernelChoice())) for name, x in kernels.items()}
        return replace(self, kernels={**self.kernels, **own})

    def applied_to(self, steps: Sequence[ModulePass]) -> list[ModulePass]:
        """The switches in `disable` must be left out of `steps` already."""
        edited = [self._applied_to(step) for step in steps]
        chosen = sorted(self.kernels.items())
        setting = passes.SetSchedulesPass(
            tiles=tuple(f"{name}={tile_text(x.tile)}" for name, x in chosen if x.tile),
            cores=tuple(f"{name}={x.cores}" for name, x in chosen if x.cores),
        )
        position = first_choosing_pass(steps)
        if position is not None and (setting.tiles or setting.cores):
            edited.insert(position, setting)
        return edited

    def _applied_to(self, step: ModulePass) -> ModulePass:
        chosen = sorted(self.kernels.items())
        if isinstance(step, DoubleBufferPass):
            slots = (f"{name}={x.slots}" for name, x in chosen if x.slots)
            return replace(step, slots=(*cast(Any, step).slots, *slots))
        if isinstance(step, CodeReplicationPass) and self.copies is not None:
            return replace(step, copies=self.copies)
        return step


def first_choosing_pass(steps: Sequence[ModulePass]) -> int | None:
    """The position of the first pass that would choose a schedule for a fusion without one."""
    choosing = passes.AlignPartitionsPass | passes.ChooseSchedulesPass | GraphToTilePass
    return next((at for at, step in enumerate(steps) if isinstance(step, choosing)), None)
