"""What tuning may change, and how that reaches the passes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from xdsl.passes import ModulePass

from ...lowering import GraphToTilePass
from ...passes import CodeReplicationPass, DoubleBufferPass


@dataclass(frozen=True)
class KernelChoice:
    """What is None stays with the compiler."""

    tile: tuple[int, ...] | None = None
    cores: int | None = None
    slots: int | None = None


@dataclass(frozen=True)
class Choices:
    kernels: Mapping[str, KernelChoice] = field(default_factory=dict[str, KernelChoice])
    disable: tuple[str, ...] = ()
    copies: int | None = None

    def applied_to(self, steps: Sequence[ModulePass]) -> list[ModulePass]:
        """The switches in `disable` must be left out of `steps` already."""
        return [self._applied_to(step) for step in steps]

    def _applied_to(self, step: ModulePass) -> ModulePass:
        chosen = sorted(self.kernels.items())
        if isinstance(step, GraphToTilePass):
            return replace(
                step,
                tiles=tuple(f"{name}={'x'.join(map(str, x.tile))}" for name, x in chosen if x.tile),
                cores=tuple(f"{name}={x.cores}" for name, x in chosen if x.cores),
            )
        if isinstance(step, DoubleBufferPass):
            return replace(step, slots=tuple(f"{name}={x.slots}" for name, x in chosen if x.slots))
        if isinstance(step, CodeReplicationPass) and self.copies is not None:
            return replace(step, copies=self.copies)
        return step
