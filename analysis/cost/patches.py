"""What the tiles of a convolution load, and what the image-to-column load costs."""

from dataclasses import dataclass
from typing import Self

from ...dialects.aicore.hardware import FRACTAL_ROWS
from ...dialects.common import sizes
from ...dialects.common.emitter import Int, minimum
from ...dialects.common.windows import WindowAxis
from ..graph.space import Node

_LONGEST_WHOLE_LINE = 128
_FAST_STEPS = (1, 2, 4, 8)
_SLOWEST_FRACTAL = 8


@dataclass(frozen=True)
class Patches:
    down: WindowAxis
    across: WindowAxis
    channels: int
    pixel_stride: int
    """More than the channels, if the convolution has groups."""

    @classmethod
    def of(cls, node: Node) -> Self:
        down, across = node.window
        channels, pixel_stride = (sizes.evaluate(size, {}) for size in node.sizes)
        return cls(down, across, channels, pixel_stride)

    @property
    def positions(self) -> int:
        return self.down.window * self.across.window

    @property
    def by_lines(self) -> bool:
        """Whether each tile stays within one line of the result. Otherwise it loads whole lines."""
        return self.down.places == 1 or self.across.places > _LONGEST_WHOLE_LINE

    @property
    def runs(self) -> tuple[int, int]:
        """How many runs of rows an image gives that no tile may cross, and the rows of each."""
        if self.by_lines:
            return self.down.places, self.across.places
        return 1, self.down.places * self.across.places

    def pixels(self, rows: Int) -> Int:
        """The most pixels of the image that a tile of so many rows loads."""
        down = self.down
        across = self.across
        if self.by_lines:
            width = minimum((rows - 1) * across.step + across.reach, across.size)
            return min(down.reach, down.size) * width
        further_lines = minimum((rows + across.places - 2) // across.places, down.places - 1)
        height = minimum(further_lines * down.step + down.reach, down.size)
        return height * across.size

    @property
    def slowdown(self) -> float:
        """Of the load into L0, against a plain one. Fractals that span lines take longer."""
        if self.across.step not in _FAST_STEPS:
            return _SLOWEST_FRACTAL
        length = self.across.places
        further_lines = (FRACTAL_ROWS - 1) / length
        if self.by_lines or length % FRACTAL_ROWS == 0:
            further_lines = 0
        spanning = further_lines if further_lines < 1 else (1 + further_lines) / 2
        return min(self.across.step + spanning, _SLOWEST_FRACTAL)
