"""Prices the forms of a convolution, which `graph-plan-convolutions` describes."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self, get_args

from ...dialects.aicore.hardware import MAX_ND2NZ_STRIDE, MAX_WINDOW, MAX_WINDOW_STEP
from ...dialects.common import sizes
from ...dialects.common.elements import Element
from ...dialects.common.emitter import aligned, ceil_div, known
from ...dialects.common.sizes import Size
from ...dialects.common.windows import WindowAxis, channel_block
from ...targets import Target
from ..cost.matmul import SUM_BYTES, OperandLayout, Problem
from ..cost.patches import Patches
from ..cost.trials import Dimensions, least_regret, trial_dimensions
from ..cost.vector import copy_of_runs_cycles, transposed_copy_cycles
from ..graph.convolutions import Convolution
from .matmul_tiles import best_tiling, fits_l1

Form = Literal["direct", "lines", "columns", "copied"]
_FORMS: tuple[Form, ...] = get_args(Form)
_TRIAL_BATCHES = (1, 8, 64)


def joined(axis: WindowAxis) -> WindowAxis:
    """What is left of an axis once its windows have become channels."""
    return WindowAxis(axis.places, window=1, step=1, dilation=1, before=0, places=axis.places)


@dataclass(frozen=True)
class Layer:
    """All that the price of a convolution depends on."""

    batch: Size
    patches: Patches
    groups: int
    outputs: int
    element: Element
    is_padded: bool
    is_planar: bool
    has_weights: bool
    """Whether its filters are constant, and so cost nothing to rearrange."""

    @classmethod
    def of(cls, found: Convolution, element: Element, has_weights: bool) -> Self:
        windows = found.windows
        channels = windows.channels
        patches = Patches(windows.down, windows.across, channels // found.groups, channels)
        sides = found.groups, found.outputs
        return cls(
            windows.batch,
            patches,
            *sides,
            element,
            windows.is_padded,
            windows.is_planar,
            has_weights,
        )


def cheapest_form(target: Target, cores: int, forced: Form | None, layer: Layer) -> Form:
    """A forced form is taken only if the chip can run it."""

    def costs(dimensions: Dimensions) -> list[float]:
        prices = _Prices(target, cores, layer, max(sizes.evaluate(layer.batch, dimensions), 1))
        first = prices.to_channels_last()
        return [
            first + prices.direct(),
            first + prices.lines(),
            prices.columns(),
            first + prices.copied(),
        ]

    trials = trial_dimensions([layer.batch], _TRIAL_BATCHES)
    if forced is not None:
        return forced if math.isfinite(costs(trials[0])[_FORMS.index(forced)]) else "copied"
    return _FORMS[least_regret(costs, trials)]


@dataclass(frozen=True)
class _Prices:
    """In cycles, and infinite for a form that the chip cannot run."""

    target: Target
    cores: int
    layer: Layer
    batch: int

    def _copy(self, runs: int, run_elements: int) -> float:
        run_bytes = run_elements * self.layer.element.size_bytes
        return copy_of_runs_cycles(self.target, self.cores, runs, run_bytes)

    def _padded_copy(self) -> float:
        patches = self.layer.patches
        line = patches.across.size * patches.pixel_stride
        return self._copy(self.batch * patches.down.size, line) if self.layer.is_padded else 0

    def _copy_of_windows(self, lines: int) -> float:
        """The positions along a line are one run, unless something lies between them."""
        layer = self.layer
        across = layer.patches.across
        runs = self.batch * lines * across.places * layer.groups
        if layer.groups == 1 and across.dilation == 1:
            return self._copy(runs, across.window * layer.patches.channels)
        return self._copy(runs * across.window, layer.patches.channels)

    def _problem(self, batch: int, rows: int, depth: int) -> Problem:
        layer = self.layer
        is_packed = layer.has_weights and layer.groups == 1
        return Problem(
            batch=batch * layer.groups,
            m=rows,
            n=layer.outputs,
            k=depth,
            element=layer.element,
            result_bytes=layer.element.size_bytes if layer.element.is_float else SUM_BYTES,
            left=OperandLayout("k", depth),
            right=OperandLayout("packed" if is_packed else "side", layer.outputs),
            shares_right=layer.groups == 1,
        )

    def _convolution(self, patches: Patches) -> float:
        layer = self.layer
        axes = patches.down, patches.across
        block = channel_block(layer.element)
        depth = aligned(patches.channels, block) * patches.positions
        runs, rows = patches.runs
        problem = replace(
            self._problem(self.batch * runs, rows, depth),
            patches=patches,
            k_granule=block * patches.positions,
        )
        if (
            max(max(x.window, x.dilation, x.before, x.after) for x in axes) > MAX_WINDOW
            or max(axis.step for axis in axes) > MAX_WINDOW_STEP
            or patches.pixel_stride > MAX_ND2NZ_STRIDE
            or not fits_l1(self.target, problem, (problem.granule,) * 2 + (problem.k_granule,))
        ):
            return math.inf
        cycles = known(best_tiling(self.target, self.cores, problem).cycles)
        if layer.has_weights:
            return cycles
        return cycles + self._copy(ceil_div(layer.groups * depth, block), block * layer.outputs)

    def direct(self) -> float:
        return self._convolution(self.layer.patches)

    def lines(self) -> float:
        patches = self.layer.patches
        if self.layer.groups > 1 or 1 in (patches.down.window, patches.across.window):
            return math.inf
        channels = patches.channels * patches.across.window
        rest = Patches(patches.down, joined(patches.across), channels, channels)
        copying = self._padded_copy() + self._copy_of_windows(patches.down.size)
        return copying + self._convolution(rest)

    def columns(self) -> float:
        patches = self.layer.patches
        down, across = patches.down, patches.across
        if self.layer.groups > 1 or 1 in (down.window, across.window) or down.dilation > 1:
            return math.inf
        channels = patches.channels * down.window
        pixels = self.batch * down.places * across.size
        copying = self._copy(self.batch * down.size * patches.channels, across.size)
        copying += transposed_copy_cycles(self.target, self.cores, pixels, channels)
        if not self.layer.is_planar:
            copying += self._transposed_image()
        # Kernels rearrange the filters, even if those are weights.
        prices = replace(self, layer=replace(self.layer, has_weights=False))
        return copying + prices._convolution(Patches(joined(down), across, channels, channels))

    def to_channels_last(self) -> float:
        """What the other forms need first."""
        return self._transposed_image() if self.layer.is_planar else 0

    def _transposed_image(self) -> float:
        patches = self.layer.patches
        pixels = self.batch * patches.down.size * patches.across.size
        return transposed_copy_cycles(self.target, self.cores, pixels, patches.pixel_stride)

    def copied(self) -> float:
        patches = self.layer.patches
        rows = self.batch * patches.down.places * patches.across.places
        problem = self._problem(1, rows, patches.positions * patches.channels)
        copying = self._padded_copy()
        copying += self._copy_of_windows(patches.down.places * patches.down.window)
        return copying + best_tiling(self.target, self.cores, problem).cycles
