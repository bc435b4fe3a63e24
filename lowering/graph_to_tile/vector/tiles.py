"""The grid of a vector kernel's tiles."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from ....analysis.graph.axis_roles import Roles
from ....analysis.graph.space import Space
from ....dialects.common.emitter import Int, ceil_div
from ..frame import Frame
from ..kernel import KernelBuilder


@dataclass(frozen=True)
class VectorTiles:
    space: Space
    roles: Roles
    shape: tuple[int, int]
    steps: Sequence[Int]
    """Host values."""

    def frame(self, kernel: KernelBuilder) -> Frame:
        rows, columns = (kernel.parameter(step, "step") for step in self.steps)
        axes = self.roles.rows, self.roles.columns
        return Frame(kernel, self.space, axes, self.shape, (rows, columns), {})

    @contextmanager
    def walk(self, top: Frame, parts: Int = 1) -> Generator[tuple[Frame, tuple[Int, Int]]]:
        """Each tile `parts` times. With its frame come its number and which part this is."""
        kernel = top.kernel
        steps = dict.fromkeys(self.roles.outer, 1) | dict(zip(top.axes, top.steps, strict=True))
        axes = [axis for axis in steps if axis != self.space.inner]
        bounds = [kernel.size(self.space.extent(axis)) for axis in axes]
        with kernel.body.grid([*bounds, parts], [*(steps[axis] for axis in axes), 1]) as (
            *at,
            part,
        ):
            number: Int = 0
            for axis, bound, index in zip(axes, bounds, at, strict=True):
                number = number * ceil_div(bound, steps[axis]) + index // steps[axis]
            yield top.at(dict(zip(axes, at, strict=True))), (number, part)
