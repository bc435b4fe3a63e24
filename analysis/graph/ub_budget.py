"""Bounds the UB that a tile of some shape will need once it is lowered and double-buffered."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from ...dialects.aicore.hardware import BLOCK_BYTES, REPEAT_BYTES
from ...dialects.common.elements import Element
from ...dialects.common.emitter import aligned, evened
from ...dialects.common.functions import FUNCTIONS
from ...dialects.common.sizes import Size
from .indexing import Access
from .space import Node, Space
from .stencils import halo, phases
from .tile_counts import is_worth_packing

_STAGGER_BYTES = 2 * REPEAT_BYTES
_FRAGMENTATION = 1.1
_NO_TILE = ("splat", "table")
_MAX_TABLE_ENTRIES = 8192
_MAX_WIDE_TABLE_ENTRIES = 2048
"""Entries of 64 bits also need room for their narrowed copy."""
_NAMED_TABLE_ENTRIES = 2048


def table_columns(entries: Size, element_bytes: int) -> int:
    """How many entries of a table's row UB holds. A longer row is taken in parts."""
    if not isinstance(entries, int):
        return _NAMED_TABLE_ENTRIES
    most = _MAX_TABLE_ENTRIES if element_bytes <= 4 else _MAX_WIDE_TABLE_ENTRIES
    return max(evened(entries or 1, most), 2)


def _helper_tiles(space: Space, index: int) -> float:
    """The f32 tiles that a node needs for a moment, beside its operands and its result."""
    node = space.nodes[index]
    if node.kind == "cast":
        if node.element.is_float and space.nodes[node.arguments[0]].element is Element.I8:
            return 0.5
        return 5 if node.element is Element.BOOL else 3
    if node.kind in ("iota", "lookup"):
        return 3
    if node.kind != "map":
        return 0
    if FUNCTIONS[node.function].is_comparison or node.function == "where":
        own = space.axes_of[index]
        repeated = sum(space.axes_of[a] not in (own, frozenset()) for a in node.arguments)
        on_integers = (
            node.function != "where" and not space.nodes[node.arguments[0]].element.is_float
        )
        # Bits for the lanes, and a condition on its way from bytes to f32.
        return repeated + on_integers + 0.6
    return {"erf": 2, "tanh": 2, "sin": 5, "cos": 5, "abs": 1}.get(node.function, 0)


def _is_f32_load(node: Node) -> bool:
    return node.kind in ("load", "gather") and node.element is Element.F32


@dataclass(frozen=True)
class UbBudget:
    """For the `nodes` of a space, tiled over `axes`, and stores of (node, element, access)."""

    space: Space
    axes: tuple[int, int]
    nodes: Sequence[int]
    stores: Collection[tuple[int, Element, Access]]
    capacity_bytes: int
    passes: int = 1
    """How many loops load the operands, each into buffers of its own."""
    slots: int = 2
    given: int | None = None
    """A node whose buffer is counted elsewhere, and which the others may overwrite."""

    @staticmethod
    def stores_of(space: Space) -> list[tuple[int, Element, Access]]:
        return [(store.node, store.element, store.access) for store in space.stores]

    def fits(self, rows: int, columns: int) -> bool:
        return self.needed_bytes(rows, columns) <= self.capacity_bytes

    def largest(self, shape: Callable[[int], tuple[int, int]], high: int, granule: int = 1) -> int:
        """The largest multiple of `granule` up to `high` whose shape fits, or 0."""
        low = 0
        high = aligned(high, granule) // granule
        while low < high:
            middle = (low + high + 1) // 2
            low, high = (middle, high) if self.fits(*shape(middle * granule)) else (low, middle - 1)
        return low * granule

    def _overwritten(self, index: int, last_use: Mapping[int, int]) -> int | None:
        """The operand whose place a node's result takes, since nothing needs it afterwards."""
        nodes = self.space.nodes
        axes_of = self.space.axes_of
        if nodes[index].kind != "map":
            return None
        spare = (
            a
            for a in nodes[index].arguments
            if last_use[a] == index and axes_of[a] == axes_of[index] and not _is_f32_load(nodes[a])
        )
        return next(spare, None)

    def _in_slots(self, last_use: Mapping[int, int]) -> set[int]:
        """The nodes that lie in the buffers of transfers: f32 loads and f32 results-to-be."""
        found = {index for index in self.nodes if _is_f32_load(self.space.nodes[index])}
        # An earlier pass computes the same values, and has no store to keep them in.
        for node in (
            n for n, element, _ in self.stores if element is Element.F32 and self.passes == 1
        ):
            while node is not None and node in self.nodes:
                found.add(node)
                node = self._overwritten(node, last_use)
        spare = {self.given} - {None}
        for index in self.nodes:
            if self._overwritten(index, last_use) in spare:
                spare.add(index)
        return found.union(index for index in self.nodes if index in spare)

    def _table_bytes(self, node: Node, rows: int) -> int:
        stride, entries = node.sizes
        size = node.element.size_bytes
        columns = table_columns(entries, size)
        rows = rows if self.axes[0] in node.access.axes else 1
        loaded = rows * aligned(columns, 32) * size
        if stride != 1:
            is_transposed = rows > 1 and node.access.stride(self.axes[0]) == 1 and size < 8
            loaded += columns * (aligned(rows, 32) * size if is_transposed else BLOCK_BYTES)
        converted = 0 if size in (2, 4) else rows * aligned(columns, 32) * 6
        is_in_parts = not isinstance(entries, int) or entries > columns
        return (1 + is_in_parts) * self.passes * (self.slots * loaded + converted)

    def _stencil_bytes(self, node: Node, rows: int, columns: int) -> int:
        """Its lines and weights as they are loaded and as f32, a product, and the total twice."""
        across = node.window[1]
        loaded = sum(rows + halo(positions) for positions in phases(across).values())
        loaded += across.window * (node.index_source >= 0)
        per_column = loaded * (self.slots * node.element.size_bytes + 4) + 3 * rows * 4
        return aligned(columns, 32) * per_column + (4 + 3 * across.step) * _STAGGER_BYTES

    def _packed_bytes(self, element: Element, access: Access, shape: tuple[int, int]) -> int:
        """A dense store of short rows leaves from a buffer of its own."""
        # A tile of one row is stored as it lies, and any other may be transposed first.
        for side, axis in enumerate(self.axes if shape[0] > 1 else ()):
            rows, columns = shape[side], shape[1 - side]
            if access.stride(axis) == columns and is_worth_packing(
                rows, columns, element.size_bytes
            ):
                return self.slots * (rows * columns * element.size_bytes + _STAGGER_BYTES)
        return 0

    def needed_bytes(self, rows: int, columns: int) -> int:
        space = self.space

        def shape(axes: frozenset[int]) -> tuple[int, int]:
            return rows if self.axes[0] in axes else 1, columns if self.axes[1] in axes else 1

        def tile_bytes(axes: frozenset[int], element_bytes: int) -> int:
            height, width = shape(axes)
            padded = height * aligned(width, 32) if width > 1 else aligned(height, 32)
            return padded * element_bytes + _STAGGER_BYTES

        def transfer_bytes(
            axes: frozenset[int], element: Element, access: Access, gathers: bool
        ) -> int:
            (height, width) = shape(axes)
            size = element.size_bytes
            along = self.axes[1] if width > 1 else self.axes[0]
            if height * width == 1 or (access.stride(along) == 1 and (width > 1 or not gathers)):
                return self.slots * tile_bytes(axes, size)
            if access.stride(self.axes[0]) == 1 and height > 1 and not gathers:
                staging = width * aligned(height, 32) * size
            else:
                staging = BLOCK_BYTES * (width if width > 1 else height)
            # A 64-bit tile is also narrowed on its way through the transpose.
            return (self.slots + (size == 8)) * (staging + _STAGGER_BYTES + tile_bytes(axes, size))

        fixed = 0
        last_use = {a: index for index in self.nodes for a in space.nodes[index].arguments}
        for node, element, access in self.stores:
            fixed += transfer_bytes(access.axes, element, access, False)
            fixed += self._packed_bytes(element, access, shape(access.axes))
            last_use[node] = len(space.nodes)
        in_slots = self._in_slots(last_use)
        live: dict[int, int] = {}
        peak = 0
        for index in self.nodes:
            node = space.nodes[index]
            axes = space.axes_of[index]
            if node.kind == "table":
                fixed += self._table_bytes(node, rows)
                continue
            if node.kind == "stencil":
                fixed += self._stencil_bytes(node, rows, columns)
            elif node.reads:
                gathers = node.kind == "gather"
                fixed += self.passes * transfer_bytes(axes, node.element, node.access, gathers)
            elif node.kind == "dot":
                fixed += self.slots * tile_bytes(axes, 4)
            for used in (index, *node.arguments) if not node.reads else ():
                source = space.nodes[used]
                if used in self.nodes and used not in in_slots and source.kind not in _NO_TILE:
                    width = max(4, source.element.size_bytes)
                    live[used] = tile_bytes(space.axes_of[used], width) + BLOCK_BYTES * aligned(
                        rows, 8
                    )
            helpers = int(_helper_tiles(space, index) * tile_bytes(axes, 4))
            if index in live and self._overwritten(index, last_use) in live:
                helpers -= tile_bytes(axes, 4)
            if node.kind == "reduce":
                helpers += (REPEAT_BYTES + BLOCK_BYTES) * rows
                # A streamed reduction carries up to three states, and joins them in as many again.
                fixed += tile_bytes(axes, 4) * (1 if self.passes == 1 else 6)
            peak = max(peak, sum(live.values()) + helpers)
            live = {n: size for n, size in live.items() if last_use.get(n, index) > index}
        converting = max(
            (
                2 * tile_bytes(a.axes, 4)
                for n, e, a in self.stores
                if e.size_bytes == 1 or space.axes_of[n] != a.axes
            ),
            default=0,
        )
        return fixed + int(_FRAGMENTATION * max(peak, sum(live.values()) + converting))
