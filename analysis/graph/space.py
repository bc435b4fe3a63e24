"""A group of primitives as one expression over an iteration space.

Views leave no trace in it but the strides of loads and stores.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from xdsl.dialects.builtin import LocationAttr, UnknownLoc

from ...dialects.common.elements import Element
from ...dialects.common.sizes import Shape, Size
from ...dialects.common.windows import WindowAxis
from .indexing import Access

NOWHERE = Access(0, ())
NO_ROWS = -1
NO_COLUMNS = -2
NO_STACK = -3


@dataclass(frozen=True)
class Node:
    """One step of the expression. Its arguments are earlier nodes.

    A load or gather reads `source` at `access`. A gather adds `sizes[0]` elements for each step of
    the index that it reads from `index_source` at `index_access`, and `sizes[1]` is its limit.
    `pages` is a gather whose index changes every `sizes[2]` steps of the inner axis; its table has
    `sizes[3]` entries, and its argument is the length. An `iota` is the position `access`.

    A `dot` sums along the inner axis. `scores` is a matmul inside a dot's operand, and sums along
    the depth axis. `skip` is a `graph.skip_masked` with its counts at `access`, for the row
    `index_access`, in groups of `sizes[0]` rows.

    The `dot` of a `graph.matmul_runs` has its table in `index_source`, and its row at
    `index_access`. The table has room for `sizes[0]` runs, each of at most `sizes[1]` rows.

    `codes` is a `graph.widen_groups` in the format `function`, with groups of `sizes[0]` and
    `sizes[1]` rows. It is at `index_access` along its rows. Its `access`, and those of the loads
    of its scales and zero points, which are its arguments, lead to the first group of a row.

    A `table` is rows of `sizes[1]` entries that lie `sizes[0]` apart, along no axis of the space.
    A `lookup` takes a table and an index.

    `patches` is the left operand of a `graph.convolve`, and `stencil` a `graph.stencil` of the kind
    `function`, with any weights in `index_source`. For both, `access` leads to an image, whose
    pixels have `sizes[0]` channels and lie `sizes[1]` apart. `places` has the position in the
    result: the pixel for patches, and the line, the pixel in it and the channel for a stencil.
    """

    kind: Literal[
        "load",
        "gather",
        "pages",
        "codes",
        "table",
        "lookup",
        "patches",
        "stencil",
        "splat",
        "size",
        "iota",
        "map",
        "cast",
        "reduce",
        "dot",
        "scores",
        "skip",
    ]
    element: Element
    arguments: tuple[int, ...] = ()
    function: str = ""
    number: str = ""
    sizes: Shape = ()
    source: int = -1
    access: Access = NOWHERE
    index_source: int = -1
    index_access: Access = NOWHERE
    places: tuple[Access, ...] = ()
    window: tuple[WindowAxis, ...] = ()
    location: LocationAttr = field(default=UnknownLoc(), compare=False)

    @property
    def reads(self) -> bool:
        return self.kind in ("load", "gather", "pages", "codes", "table", "patches", "stencil")

    @property
    def cube_can_load(self) -> bool:
        """Whether as a matmul's operand it needs no vector core."""
        return self.kind in ("load", "patches")

    @property
    def accesses(self) -> tuple[Access, ...]:
        return self.access, self.index_access, *self.places

    def applies(self, *functions: str) -> bool:
        return self.kind == "map" and self.function in functions

    @property
    def constant(self) -> float | None:
        return float(self.number) if self.kind == "splat" else None


@dataclass(frozen=True)
class Store:
    """With an `index_source` it scatters, as a gather reads. `keeps_larger` makes that atomic."""

    node: int
    output: int
    element: Element
    access: Access
    sizes: Shape = ()
    index_source: int = -1
    index_access: Access = NOWHERE
    keeps_larger: bool = False

    @property
    def accesses(self) -> tuple[Access, ...]:
        return self.access, self.index_access


@dataclass(frozen=True)
class Space:
    extents: Shape
    nodes: tuple[Node, ...]
    stores: tuple[Store, ...]
    inner: int | None
    """The one axis that all reductions, or the matmuls, run along."""
    depth: int | None = None
    group: int | None = None
    """The axis along a stack of matrices. No loop walks it: each run of rows names its place."""

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.extents, self.nodes, self.stores))

    @property
    def kind(self) -> str:
        """The kind of schedule that it needs: `vector`, `matmul` or `attention`."""
        if self.depth is not None:
            return "attention"
        return "vector" if self.dot is None else "matmul"

    @cached_property
    def axes_of(self) -> tuple[frozenset[int], ...]:
        """For each node, the axes along which its value changes."""
        result: list[frozenset[int]] = []
        for node in self.nodes:
            axes = frozenset[int]().union(
                *(access.axes for access in node.accesses), *(result[a] for a in node.arguments)
            )
            summed = {"reduce": self.inner, "dot": self.inner, "scores": self.depth}.get(node.kind)
            chosen = self.group if node.kind == "dot" else None
            result.append(axes - {summed, chosen})
        return tuple(result)

    @property
    def parallel_axes(self) -> list[int]:
        others = self.inner, self.depth, self.group
        return [a for a, extent in enumerate(self.extents) if extent != 1 and a not in others]

    @cached_property
    def dot(self) -> int | None:
        return next(iter(self.of_kind("dot")), None)

    def of_kind(self, kind: str, among: Iterable[int] | None = None) -> list[int]:
        indices = range(len(self.nodes)) if among is None else among
        return [index for index in indices if self.nodes[index].kind == kind]

    def readers(self, node: int) -> list[int]:
        return [index for index, other in enumerate(self.nodes) if node in other.arguments]

    def extent(self, axis: int) -> Size:
        """A negative axis is a stand-in of extent 1, for a tile that lacks rows or columns."""
        return self.extents[axis] if axis >= 0 else 1

    def needed_for(self, roots: Collection[int], stop_at: Collection[int] = ()) -> list[int]:
        """The nodes that `roots` depend on, in order, without looking behind `stop_at`."""
        needed = set(roots)
        for index in reversed(range(len(self.nodes))):
            if index in needed and index not in stop_at:
                needed.update(self.nodes[index].arguments)
        return sorted(needed)
