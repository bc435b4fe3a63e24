"""Widens a tile of a `graph.widen_groups` on the vector cores, one group of some rows at a time."""

from xdsl.ir import SSAValue

from ....analysis.graph.space import Node
from ....dialects import tile
from ....dialects.aicore.hardware import MAX_REPEATS
from ....dialects.common import sizes
from ....dialects.common.codes import USUAL_ZEROS, code_bytes
from ....dialects.common.elements import Element
from ....dialects.common.emitter import Int, aligned, ceil_div, maximum, minimum, round_up
from ....dialects.tile import TileType, tile_type
from ....errors import InputError
from ....targets import Target
from ..frame import Frame

_ROUNDS_TO_16 = 24576.0
"""Neighbouring f16 are 16 apart here. So adding this rounds to a multiple of 16."""
_E4M3_IN_F32 = 0x87F00000 - 2**32
"""The bits of an f32 that take the sign, the exponent and the fraction of an e4m3."""
_E4M3_BIAS = 2.0**120
"""The two formats' exponents start this far apart."""
_ROW_GRANULE = 8


class Widening:
    """`frame` has the matrix's rows first, and the summed axis second."""

    def __init__(self, frame: Frame, node: Node, target: Target):
        self.frame = frame
        self.node = node
        self.target = target
        self.build = frame.build
        self.group = sizes.evaluate(node.sizes[0], {})
        self.bytes = code_bytes(node.function, self.group)
        self.parameters = [frame.space.nodes[argument] for argument in node.arguments]
        is_narrow = node.element is Element.F16 and self.parameters[0].element is Element.F16
        self.working = Element.F16 if is_narrow and node.function != "e4m3" else Element.F32

    def emit(self, scratch: SSAValue, capacity_bytes: int) -> None:
        frame = self.frame
        most_rows = self._most_rows(capacity_bytes)
        height = frame.extent(0)
        even = ceil_div(height, maximum(ceil_div(height, most_rows), 1))
        step = maximum(minimum(round_up(even, _ROW_GRANULE), most_rows), 1)
        with self.build.grid([height, frame.extent(1)], [step, self.group]) as (row, column):
            position = {
                frame.axes[0]: frame.position.get(frame.axes[0], 0) + row,
                frame.axes[1]: frame.position[frame.axes[1]] + column,
            }
            rows = minimum(step, height - row)
            halves = self._widened(frame.at(position), most_rows, rows)
            for number, values in enumerate(halves):
                self.build.store(values, scratch, (row, column + number * self.bytes))

    def _most_rows(self, capacity_bytes: int) -> int:
        # Codes and results have two slots each, and up to four values are alive between them.
        results = 2 * self.group // self.bytes * self.node.element.size_bytes
        per_byte = 2 + results + 3 * self.working.size_bytes
        row_bytes = aligned(self.bytes, 32) * per_byte + 256
        rows = min(capacity_bytes // row_bytes, MAX_REPEATS) // _ROW_GRANULE * _ROW_GRANULE
        if not rows:
            raise InputError(
                f"the widening of this matmul does not fit {capacity_bytes} bytes of ub"
            )
        return min(rows, self.frame.shape[0])

    def _widened(self, part: Frame, most_rows: int, rows: Int) -> list[SSAValue]:
        """The weights of one group: all of them, or those of the low and of the high bits."""
        build = self.build
        group = part.position[part.axes[1]] // self.group
        group_rows = sizes.evaluate(self.node.sizes[1], {})

        def load(node: Node, width: int) -> SSAValue:
            start = part.start_of(node.access) + group * (group_rows * width)
            stride = part.kernel.size(node.access.stride(part.axes[0])) or width
            view = build.view(
                part.kernel.sources[node.source], start, (most_rows, width), (stride, 1)
            )
            return build.load(view, (0, 0), (most_rows, width), (rows, width))

        codes = load(self.node, self.bytes)
        scales, *zeros = [load(parameter, 1) for parameter in self.parameters]
        scales = build.cast(scales, self.working)
        if self.node.function == "e4m3":
            steps = [self._from_e4m3(codes)]
        else:
            zero = build.cast(zeros[0], Element.F16) if zeros else USUAL_ZEROS[self.node.function]
            steps = self._from_integers(build.cast(codes, Element.F16), zero)
        products = [build.apply("mul", build.cast(x, self.working), scales) for x in steps]
        return [build.cast(product, self.node.element) for product in products]

    def _from_integers(self, codes: SSAValue, zero: SSAValue | float) -> list[SSAValue]:
        """In f16, where every step of this is exact, and a repeat has twice the lanes of f32."""
        f = self.build.apply
        if self.node.function == "u8":
            return [f("sub", codes, zero)]
        # Less 7.5, a byte is nearest to 16 times its high bits.
        rounded = f("add", f("add", codes, -7.5), _ROUNDS_TO_16)
        high = f("add", rounded, -_ROUNDS_TO_16)
        low = f("sub", codes, high)
        return [f("sub", low, zero), f("sub", f("mul", high, 1 / 16), zero)]

    def _from_e4m3(self, codes: SSAValue) -> SSAValue:
        build = self.build
        if self.target.has_type(Element.F8):
            return self._bits_as(codes, Element.F8)
        # As a signed byte, its sign spreads to the top bit.
        words = build.cast(self._bits_as(codes, Element.I8), Element.I32)
        type = tile_type(words)
        moved = build.emit(tile.ShiftOp(words, 20, type)).result
        kept = build.emit(tile.AndOp([moved, build.splat(_E4M3_IN_F32, Element.I32)], type)).result
        return build.apply("mul", self._bits_as(kept, Element.F32), _E4M3_BIAS)

    def _bits_as(self, value: SSAValue, element: Element) -> SSAValue:
        type = TileType.of(element, tile_type(value).shape)
        return self.build.emit(tile.BitcastOp([value], type)).result
