"""How a window moves over an image, as convolutions and pooling at every level describe it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .elements import Array, Element


@dataclass(frozen=True)
class WindowAxis:
    """At place i, position k of the window is element `i * step + k * dilation - before`."""

    size: int
    window: int
    step: int
    dilation: int
    before: int
    places: int

    @property
    def reach(self) -> int:
        """The elements from a window's first to its last."""
        return (self.window - 1) * self.dilation + 1

    @property
    def after(self) -> int:
        """How far the last window reaches past the image."""
        return max((self.places - 1) * self.step + self.reach - self.before - self.size, 0)

    @property
    def elements(self) -> Array:
        """`[places, window]`: which element each position is. Padding lies outside the size."""
        starts = np.arange(self.places) * self.step - self.before
        return np.add.outer(starts, np.arange(self.window) * self.dilation)


def most_places(padded_size: int, window: int, step: int, dilation: int) -> int:
    return max((padded_size - (window - 1) * dilation - 1) // step + 1, 0)


def windows_of(image: Array, axes: Sequence[WindowAxis], fill: float) -> Array:
    """From `[..., height, width, channels]` to `[..., lines, places, positions, channels]`."""
    down, across = axes
    margins = [(axis.before, axis.after) for axis in axes]
    padded = np.pad(image, [*[(0, 0)] * (image.ndim - 3), *margins, (0, 0)], constant_values=fill)
    y = (down.elements + down.before)[:, None, :, None]
    x = (across.elements + across.before)[None, :, None, :]
    windows = padded[..., y, x, :]
    return windows.reshape(*windows.shape[:-3], down.window * across.window, image.shape[-1])


def channel_block(element: Element) -> int:
    """The channels in a block of 32 bytes."""
    return 32 // element.size_bytes


def in_channel_blocks(windows: Array, block: int) -> Array:
    """Joins the axes `[..., positions, channels]` in the order of the chip's image-to-column load.

    That goes through the blocks of channels, then the positions, then the channels of a block.
    Zeros fill up the last block.
    """
    *outer, positions, channels = windows.shape
    blocks = (channels + block - 1) // block
    padded = np.pad(windows, [*[(0, 0)] * (windows.ndim - 1), (0, blocks * block - channels)])
    blocked = padded.reshape(*outer, positions, blocks, block).swapaxes(-2, -3)
    return blocked.reshape(*outer, blocks * positions * block)
