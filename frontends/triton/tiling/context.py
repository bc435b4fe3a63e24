"""What all parts of the tiling share while one kernel is emitted."""

from __future__ import annotations

from collections.abc import Callable, Generator, Hashable, Iterable, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

from xdsl.ir import SSAValue

from ....dialects import tile
from ....dialects.common.diagnostics import InputError, place_of
from ....dialects.common.emitter import Int, compute, item
from ..blocks.builder import BlockBuilder
from ..blocks.nodes import KERNEL, Memory, Node, Scope, Shape
from .ignored_lanes import IgnoredLanes
from .splitting import Axes, Axis, Block
from .windows import Limits, Span, Window, depth_of, is_one_tile, key_of, wide_sizes

if TYPE_CHECKING:
    from .accesses import Accesses
    from .cube import Cube
    from .held import Held
    from .scalar_code import ScalarCode
    from .tiles import Tiles

_T = TypeVar("_T")


@dataclass(eq=False)
class Context:
    emit: tile.TileBuilder
    build: BlockBuilder
    limits: Limits
    axes: Axes
    ignored: IgnoredLanes
    pointers: Mapping[Memory, SSAValue]
    parameters: dict[str, Int]
    cores: int
    """The vector cores that work on one program together."""
    core: Int
    parts: dict[Axis, Int] = field(default_factory=dict[Axis, Int])
    """For each axis that is split, the number of the part that is running."""
    depths: dict[Scope, int] = field(default_factory=lambda: {KERNEL: 0})
    """How deep in the tile kernel each open scope lies."""
    held: dict[Node, Held] = field(default_factory=dict["Node", "Held"])
    scalars: ScalarCode = field(init=False)
    tiles: Tiles = field(init=False)
    accesses: Accesses = field(init=False)
    cube: Cube = field(init=False)

    def share_of(self, block: Block, of_one_core: bool = True) -> dict[int, Span]:
        """The window that the running part, and one of its vector cores, is responsible for."""
        window: dict[int, Span] = {}
        for place, axis in self.axes.of(block).items():
            window[place] = Span(self.parts.get(axis, 0) * axis.part_size, axis.part_size)
            if of_one_core and axis.cores > 1:
                window[place] = Span(
                    window[place].start + self.core * axis.core_size, axis.core_size
                )
        return window

    def is_shared_by_cores(self, block: Block) -> bool:
        return any(axis.cores > 1 for axis in self.axes.of(block).values())

    def is_responsible_for(self, block: Block) -> Int:
        """Where a block lacks an axis that is split, it falls to the first part or core."""
        own = self.axes.of(block).values()
        number = 0 if self.is_shared_by_cores(block) else self.core
        for axis, part in self.parts.items():
            if axis not in own:
                number = number + part
        return compute("eq", number, 0)

    def error(self, message: str) -> InputError:
        """An error at the place of the node that is being computed."""
        return InputError(f"{place_of(self.emit.location)}: {message}")

    def is_one_tile(self, window: Window) -> bool:
        return is_one_tile(wide_sizes(window), self.limits.tile_elements)

    def once(self, purpose: Hashable, node: Node, window: Window, build: Callable[[], _T]) -> _T:
        """Runs `build` as far outside as the node and the window allow, unless it has run there."""

        def at_node() -> _T:
            self.emit.location = node.location
            return build()

        depth = max(self.depths[node.scope], depth_of(window))
        return self.emit.remembered((purpose, node, key_of(window)), depth, at_node)

    @contextmanager
    def each_window(self, window: Window, sizes: Shape) -> Generator[dict[int, Span]]:
        """Open the loops that go through a window in smaller ones."""
        with ExitStack() as loops:
            inner = dict(window)
            for axis, size in sizes.items():
                position = loops.enter_context(self.emit.loop(0, window[axis].size, size))
                inner[axis] = Span(window[axis].start + position, size)
            yield inner

    def view(
        self, pointer: SSAValue, offset: Int, shape: Iterable[Int], strides: Iterable[Int]
    ) -> SSAValue:
        """It is not hoisted, since a workspace may be declared in a loop."""
        op = tile.ViewOp(pointer, item(offset), list(map(item, shape)), list(map(item, strides)))
        return self.emit.emit(op).result
