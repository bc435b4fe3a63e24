"""Turns the nodes of an iteration space into tile operations, for one tile at one position."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from xdsl.ir import SSAValue

from ...analysis.graph.indexing import Access
from ...analysis.graph.one_pass import match_powers
from ...analysis.graph.space import NO_COLUMNS, Node, Space, Store
from ...dialects import tile
from ...dialects.common.elements import Element, compute_element
from ...dialects.common.emitter import Int, item, minimum
from ...dialects.common.functions import FUNCTIONS
from ...dialects.common.syntax import Item
from ...dialects.tile import TileType, tile_type
from ...dialects.tile.builder import TileBuilder
from . import lookups, windows
from .kernel import KernelBuilder

_EXACT_IN_16_BITS = ("add", "sub", "mul", "max", "min", "neg", "abs", "relu")
"""One of these on f16 or bf16 operands rounds just as it would by way of f32."""
_LOADED = ("load", "gather")


@dataclass
class Frame:
    """A tile of `shape` over two axes, which starts at `position` and takes `steps` along them."""

    kernel: KernelBuilder
    space: Space
    axes: tuple[int, int]
    shape: tuple[int, int]
    steps: tuple[Int, Int]
    position: Mapping[int, Int]
    values: dict[int, SSAValue] = field(default_factory=dict[int, SSAValue])
    casts: dict[tuple[SSAValue, Element], SSAValue] = field(
        default_factory=dict[tuple[SSAValue, Element], SSAValue]
    )
    bypasses: Mapping[tuple[SSAValue, Access], Int] = field(
        default_factory=dict[tuple[SSAValue, Access], Int]
    )

    @property
    def build(self) -> TileBuilder:
        return self.kernel.body

    def at(self, position: Mapping[int, Int]) -> Frame:
        """A frame inside this one, which sees the values computed so far."""
        position = {**self.position, **position}
        return replace(self, position=position, values=dict(self.values), casts=dict(self.casts))

    def shape_along(self, axes: frozenset[int]) -> list[int]:
        return [
            size if axis in axes else 1 for axis, size in zip(self.axes, self.shape, strict=True)
        ]

    def size_along(self, axes: frozenset[int]) -> list[Item]:
        return [
            item(s) if axis in axes else 1 for axis, s in zip(self.axes, self.steps, strict=True)
        ]

    def extent(self, side: int) -> Int:
        """How many rows (side 0) or columns (side 1) of the tile are inside the space."""
        axis = self.axes[side]
        remaining = self.kernel.size(self.space.extent(axis)) - self.position.get(axis, 0)
        return minimum(self.steps[side], remaining)

    def address(
        self, pointer: SSAValue, access: Access, tiled: Sequence[int] | None = None
    ) -> list[Item]:
        """A view, then the indices at which the tile starts in it."""
        tiled = tiled or self.axes
        axes = [*sorted(access.axes - set(tiled)), *tiled]
        indices = [item(self.position.get(a, 0)) if a in access.axes else 0 for a in axes]
        view = self.kernel.view(pointer, self.space, access, axes)
        return [self.kernel.uncached(view, self.bypasses.get((pointer, access), 0)), *indices]

    def compute(self, roots: Iterable[int]) -> None:
        """Emit what `roots` need. Loads go first, so that the transfers overlap the arithmetic."""
        needed = [
            n for n in self.space.needed_for(list(roots), self.values) if n not in self.values
        ]
        outer = self.build.location
        for index in sorted(needed, key=lambda n: not self.space.nodes[n].reads):
            node = self.space.nodes[index]
            self.build.location = outer if node.kind in ("load", "table") else node.location
            self.values[index] = self._emit(index, node)
        self.build.location = outer

    def value(self, node: int, element: Element) -> SSAValue:
        self.compute([node])
        return self.cast(self.values[node], element)

    def cast(self, value: SSAValue, element: Element) -> SSAValue:
        type = tile_type(value)
        if type.element != element and (value, element) not in self.casts:
            wanted = TileType.of(element, type.shape)
            if isinstance(splat := value.owner, tile.SplatOp) and element == compute_element(
                element
            ):
                op = tile.SplatOp(splat.number, wanted)
            else:
                op = tile.CastOp([value], wanted)
            self.casts[value, element] = self.build.emit(op).result
        return self.casts.get((value, element), value)

    def spread(self, node: int, axes: frozenset[int], element: Element) -> SSAValue:
        """The node's value as `element`, repeated along those of `axes` that it lacks."""
        self.compute([node])
        value = self.values[node]
        shape = self.shape_along(axes)
        if list(tile_type(value).shape) != shape:
            value = self.cast(value, compute_element(element))
            value = self._broadcast(value, shape)
        return self.cast(value, element)

    def _broadcast(self, value: SSAValue, shape: Sequence[int]) -> SSAValue:
        size = [self.extent(side) if shape[side] > 1 else 1 for side in (0, 1)]
        return self.build.broadcast(value, shape, size)

    def store(self, store: Store) -> None:
        value = self.spread(store.node, store.access.axes, store.element)
        address = self.address(self.kernel.outputs[store.output], store.access)
        if store.index_source < 0:
            self.build.emit(tile.StoreOp([value, *address]))
        else:
            items = [value, *address, *self._by_rows(store, store.access.axes)]
            self.build.emit(tile.ScatterOp(items, store.keeps_larger))

    def store_all(self, stores: Sequence[Store]) -> None:
        self.compute(store.node for store in stores)
        for store in stores:
            self.store(store)

    def number(self, number: Int, element: Element = Element.I32) -> SSAValue:
        if isinstance(number, int):
            return self.build.splat(number, element)
        op = tile.FromIndexOp([number.value], TileType.of(Element.I32, (1, 1)))
        return self.cast(self.build.emit(op).result, element)

    def start_of(self, access: Access) -> Int:
        start = self.kernel.size(access.offset)
        for axis, stride in access.terms:
            start = start + self.position.get(axis, 0) * self.kernel.size(stride)
        return start

    def reduce(self, index: int) -> SSAValue:
        """The reduction of this tile's part of the inner axis."""
        node = self.space.nodes[index]
        source = self.value(node.arguments[0], compute_element(node.element))
        return self.build.reduce(node.function, source, int(self.axes[1] == self.space.inner))

    def _emit(self, index: int, node: Node) -> SSAValue:
        emit = self.build.emit
        axes = self.space.axes_of[index]
        type = TileType.of(node.element, self.shape_along(axes))
        match node.kind:
            case "load":
                address = self.address(self.kernel.sources[node.source], node.access)
                return emit(tile.LoadOp(address, self.size_along(axes), type)).result
            case "gather":
                return self._gather(node, axes, type)
            case "table":
                return lookups.load_table(self, node)
            case "lookup":
                return lookups.look_up(self, index)
            case "stencil":
                return windows.apply_stencil(self, node)
            case "splat":
                return self.build.splat(float(node.number), compute_element(node.element))
            case "size":
                return self.number(self.kernel.signed(node.sizes[0]))
            case "iota":
                return self._iota(node.access)
            case "skip":
                return self.values[node.arguments[0]]
            case "cast" if node.element is Element.BOOL:
                source = self.value(node.arguments[0], Element.F32)
                is_zero = self.build.apply("equal", source, self.build.splat(0, Element.F32))
                return self.build.apply("sub", self.build.splat(1, Element.F32), is_zero)
            case "cast":
                return self.cast(self.values[node.arguments[0]], node.element)
            case "reduce":
                return self.reduce(index)
            case _:
                element = self._operand_element(index, node)
                operands = [self.value(argument, element) for argument in node.arguments]
                if node.function == "div" and self._divides_by_a_norm(node, *operands):
                    inverse = self.build.apply("div", self.build.splat(1, element), operands[1])
                    return self.build.apply("mul", operands[0], inverse)
                return self.build.apply(node.function, *operands)

    def _divides_by_a_norm(self, node: Node, dividend: SSAValue, divisor: SSAValue) -> bool:
        """Whether the division may be a product with the reciprocal, which is faster.

        The root of a variance with its epsilon, and a softmax's sum, have reciprocals in range and
        are inexact already. Any other root may divide its dividend exactly, as in 41 / sqrt(1681),
        where the product would fall just short of the whole number.
        """
        space = self.space
        norm = space.nodes[node.arguments[1]]
        if math.prod(tile_type(divisor).shape) >= math.prod(tile_type(dividend).shape):
            return False
        if norm.applies("sqrt"):
            has_epsilon = space.nodes[norm.arguments[0]].applies("add")
            return has_epsilon and bool(space.of_kind("reduce", space.needed_for(norm.arguments)))
        is_total = norm.kind == "reduce" and norm.function == "sum"
        powers = match_powers(space, norm.arguments[0]) if is_total else None
        return powers is not None and powers.shift == powers.peak

    def _iota(self, access: Access) -> SSAValue:
        shape = self.shape_along(access.axes)
        value = self._broadcast(self.number(self.start_of(access)), shape)
        for axis in (axis for axis, size in zip(self.axes, shape, strict=True) if size > 1):
            type = TileType.of(Element.I32, self.shape_along(frozenset([axis])))
            count = self.build.shared(type, 0, partial(tile.IotaOp, type)).value
            step = access.stride(axis)
            if step != 1:
                count = self.build.apply("mul", count, self.number(self.kernel.size(step)))
            value = self.build.apply("add", value, count)
        return value

    def _operand_element(self, index: int, node: Node) -> Element:
        nodes = self.space.nodes
        if FUNCTIONS[node.function].is_comparison:
            return compute_element(nodes[node.arguments[0]].element)
        narrow = nodes[node.arguments[0]].element
        stays_narrow = (
            node.function in _EXACT_IN_16_BITS
            and narrow in self.kernel.narrow_floats
            and all(nodes[a].kind in _LOADED and nodes[a].element is narrow for a in node.arguments)
            and all(s.element is narrow for s in self.space.stores if s.node == index)
            and not any(index in other.arguments for other in nodes)
        )
        return narrow if stays_narrow else compute_element(node.element)

    def _by_rows(self, part: Node | Store, axes: frozenset[int]) -> list[Item]:
        """The indices, the stride and the limit of a gather or a scatter."""
        rows = self.axes[0]
        access = part.index_access
        if rows in axes and rows not in access.axes:
            access = access.plus(rows, 0)
        address = self.address(self.kernel.sources[part.index_source], access, (rows, NO_COLUMNS))
        return [*address, *(item(self.kernel.size(size)) for size in part.sizes)]

    def _gather(self, node: Node, axes: frozenset[int], type: TileType) -> SSAValue:
        # Rows that differ only in their index must still count as rows of the table's view.
        rows = self.axes[0]
        access = node.access
        if rows in axes and rows not in access.axes:
            access = access.plus(rows, 0)
        items = [
            *self.address(self.kernel.sources[node.source], access),
            *self._by_rows(node, axes),
        ]
        return self.build.emit(tile.GatherOp(items, self.size_along(axes), type)).result
