"""The elementwise functions, as operations of the tile dialect."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from ....dialects import tile
from ....dialects.common.elements import Element
from ....dialects.common.emitter import Int, item
from ....dialects.tile import TileType, tile_type
from ..blocks.builder import number_of
from ..blocks.nodes import COMPARISONS, INTEGER, Apply, Node, conjuncts, is_applied
from .context import Context
from .windows import Window, tile_axes, tile_shape

_MAX_MASKED_COLUMNS = 512
"""`tile.mask` goes along a slanting edge in strips, which is slow for long rows."""
_MAX_ROW_STEP = 1024


class Elementwise:
    def __init__(self, context: Context):
        self.context = context
        self.emit = context.emit

    def apply(self, node: Apply, window: Window) -> SSAValue:
        emit = self.emit
        if node.function == "where":
            return self._where(node, window)
        if node.function == "broadcast":
            return self.context.tiles.filled(node.operands[0], window)
        operands = self._operands(node.operands, window)
        a = operands[0]
        b = operands[-1]
        if node.element is Element.BOOL and node.function not in COMPARISONS:
            return self._logic(node.function, a, b)
        match node.function:
            case "wrap" | "narrow":
                return a
            case "cast":
                return emit.cast(a, node.element)
            case "bitcast":
                return self._bitcast(a, node.element)
            case "shl" | "shr":
                return self._shift(node, a, b)
            case "and" | "or":
                return self._bitwise(node.function, a, b)
            case "xor":
                return emit.apply("sub", self._bitwise("or", a, b), self._bitwise("and", a, b))
            case _:
                return emit.apply(node.function, *operands)

    def _operands(self, nodes: Sequence[Node], window: Window) -> list[SSAValue]:
        """The deepest comes first, so that few tiles wait in UB meanwhile."""
        tiles = self.context.tiles
        for node in sorted(nodes, key=lambda node: -node.height):
            tiles.of(node, window)
        return [tiles.aligned(node, window) for node in nodes]

    def _logic(self, function: str, a: SSAValue, b: SSAValue) -> SSAValue:
        emit = self.emit
        if function == "not":
            return emit.apply("sub", 1, a)
        if function == "cast":
            return emit.apply("sub", 1, emit.apply("equal", a, 0))
        return emit.apply(
            "min" if function == "and" else "max", a, emit.cast(b, tile_type(a).element)
        )

    def _shift(self, node: Apply, value: SSAValue, counts: SSAValue) -> SSAValue:
        """The vector unit shifts only by a fixed count, so this goes through the counts' bits."""
        emit = self.emit
        direction = 1 if node.function == "shl" else -1

        def shifted(value: SSAValue, count: int) -> SSAValue:
            return emit.emit(tile.ShiftOp(value, direction * count, tile_type(value))).result

        if (fixed := number_of(node.operands[1])) is not None:
            return shifted(value, int(fixed))
        counts = emit.apply("min", counts, 31)
        for count in (1, 2, 4, 8, 16):
            has_bit = self._bitwise("and", counts, emit.splat(count, INTEGER))
            value = emit.apply("where", has_bit, shifted(value, count), value)
        return value

    def _bitwise(self, function: str, a: SSAValue, b: SSAValue) -> SSAValue:
        type = TileType.of(INTEGER, list(map(max, tile_type(a).shape, tile_type(b).shape)))
        return self.emit.emit((tile.AndOp if function == "and" else tile.OrOp)([a, b], type)).result

    def _bitcast(self, value: SSAValue, element: Element) -> SSAValue:
        emit = self.emit
        shape = tile_type(value).shape
        if Element.F8 not in (element, tile_type(value).element):
            return emit.emit(tile.BitcastOp([value], TileType.of(element, shape))).result
        if element is Element.F8:
            return emit.emit(
                tile.BitcastOp([emit.cast(value, Element.I8)], TileType.of(element, shape))
            ).result
        return emit.cast(
            emit.emit(tile.BitcastOp([value], TileType.of(Element.I8, shape))).result, element
        )

    def _where(self, node: Apply, window: Window) -> SSAValue:
        emit = self.emit
        condition, *choices = node.operands
        if (masked := self._as_masks(node, window)) is not None:
            return masked
        compares_alike = (
            is_applied(condition, *COMPARISONS)
            and condition.operands[0].element is node.element
            and condition.shape == node.shape
            and not self.context.tiles.routing.is_for_the_scalar_unit(condition, True)
        )
        if compares_alike:
            # A comparison right before its `where` becomes one pair of instructions with it.
            assert isinstance(condition, Apply)
            a, b, *chosen = self._operands([*condition.operands, *choices], window)
            return emit.apply("where", emit.apply(condition.function, a, b), *chosen)
        chosen = self._operands(choices, window)
        own = {axis: window[axis] for axis in condition.shape}
        truth = self.context.once(
            ("truth", node.element),
            condition,
            own,
            lambda: emit.cast(self.context.tiles.of(condition, own), node.element),
        )
        rows, columns = tile_axes(window)
        if rows in own and columns not in own:
            truth = emit.transpose(truth)
        return emit.apply("where", truth, *chosen)

    def _as_masks(self, node: Apply, window: Window) -> SSAValue | None:
        """A choice by position, such as a causal mask, touches only the strips that it changes."""
        condition, kept, other = node.operands
        if number_of(other) is None:
            condition, kept, other = self.context.build.apply("not", condition), other, kept
        fill = number_of(other)
        if node.element is not Element.F32 or fill is None:
            return None
        edges = [self._edge(x, window) for x in conjuncts(condition)]
        if None in edges:
            return None
        value = self.context.tiles.filled(kept, window)
        for steps, bound in filter(None, edges):
            value = self.emit.emit(tile.MaskOp(value, steps, item(bound), fill)).result
        return value

    def _edge(self, condition: Node, window: Window) -> tuple[list[int], Int] | None:
        """The steps and the bound of the `tile.mask` that keeps what the condition does."""
        if not is_applied(condition, "less", "less_equal") or not condition.is_positional:
            return None
        assert isinstance(condition, Apply)
        if condition.operands[0].element is not INTEGER:
            return None
        slack = self.context.scalars.slack(condition, window)
        row_step, column_step = (
            0 if x is None else slack.steps.get(x, 0) for x in tile_axes(window)
        )
        if slack.runs or not isinstance(row_step, int) or not isinstance(column_step, int):
            return None
        if abs(column_step) != 1 or abs(row_step) > _MAX_ROW_STEP:
            return None
        is_prefix = (row_step, column_step) == (0, -1)
        if not is_prefix and tile_shape(window)[1] > _MAX_MASKED_COLUMNS:
            return None
        return [-row_step, -column_step], slack.value - 1
