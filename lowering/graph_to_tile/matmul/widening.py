"""Widens a tile of a `graph.widen_groups` on the vector cores, a few rows at a time."""

from xdsl.ir import SSAValue

from ....analysis.graph.space import Node
from ....dialects import tile
from ....dialects.aicore.hardware import MAX_REPEATS
from ....dialects.common import sizes
from ....dialects.common.codes import USUAL_ZEROS, groups_per_byte
from ....dialects.common.elements import Element
from ....dialects.common.emitter import Int, ceil_div, maximum, minimum, round_up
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
_ROW_GRANULE = 4
_SCALE_BYTES = 256
"""What a row's scales and zero points take in UB, once each fills a block."""


class Widening:
    """`frame` has the matrix's rows first, and the summed axis second."""

    def __init__(self, frame: Frame, node: Node, target: Target):
        self.frame = frame
        self.node = node
        self.target = target
        self.build = frame.build
        self.group = sizes.evaluate(node.sizes[0], {})
        self.groups_per_byte = groups_per_byte(node.function)
        self.parameters = [frame.space.nodes[argument] for argument in node.arguments]
        is_narrow = node.element is Element.F16 and self.parameters[0].element is Element.F16
        self.working = Element.F16 if is_narrow and node.function != "e4m3" else Element.F32

    def emit(self, scratch: SSAValue, capacity_bytes: int) -> None:
        frame = self.frame
        most_rows = self._most_rows(capacity_bytes)
        height = frame.extent(0)
        cores = self.target.chip.vector_cores_per_cube
        even = ceil_div(height, maximum(round_up(ceil_div(height, most_rows), cores), 1))
        step = maximum(minimum(round_up(even, _ROW_GRANULE), most_rows), 1)
        # One core takes all of a row, since two cores that write one line of L2 queue for it.
        with (
            self.build.grid([height], [step]) as (row,),
            self.build.loop(0, frame.extent(1), self.group * self.groups_per_byte) as column,
        ):
            position = {
                frame.axes[0]: frame.position.get(frame.axes[0], 0) + row,
                frame.axes[1]: frame.position[frame.axes[1]] + column,
            }
            rows = minimum(step, height - row)
            groups = self._widened(frame.at(position), most_rows, rows)
            for number, values in enumerate(groups):
                self.build.store(values, scratch, (row, column + number * self.group))

    def _most_rows(self, capacity_bytes: int) -> int:
        # Codes and results have two slots each. The results are worked out in theirs if they can.
        results = 2 * self.groups_per_byte * self.node.element.size_bytes
        between = 4 if self.working is Element.F16 else 16
        row_bytes = self.group * (2 + results + between) + _SCALE_BYTES
        rows = min(capacity_bytes // row_bytes, MAX_REPEATS) // _ROW_GRANULE * _ROW_GRANULE
        if not rows:
            raise InputError(
                f"the widening of this matmul does not fit {capacity_bytes} bytes of ub"
            )
        return min(rows, self.frame.shape[0])

    def _widened(self, part: Frame, most_rows: int, rows: Int) -> list[SSAValue]:
        """The weights of each group in one run of bytes."""
        build = self.build
        first_group = part.position[part.axes[1]] // self.group
        matrix_rows = sizes.evaluate(self.node.sizes[1], {})

        def load(node: Node, number: Int, width: int) -> SSAValue:
            start = part.start_of(node.access) + number * (matrix_rows * width)
            stride = part.kernel.size(node.access.stride(part.axes[0])) or width
            view = build.view(
                part.kernel.sources[node.source], start, (most_rows, width), (stride, 1)
            )
            return build.load(view, (0, 0), (most_rows, width), (rows, width))

        codes = load(self.node, first_group // self.groups_per_byte, self.group)
        parameters = [
            [load(node, first_group + number, 1) for node in self.parameters]
            for number in range(self.groups_per_byte)
        ]
        groups: list[SSAValue] = []
        for steps, (scales, *zeros) in zip(self._decoded(codes), parameters, strict=True):
            zero = build.cast(zeros[0], Element.F16) if zeros else USUAL_ZEROS[self.node.function]
            if zero != 0:
                steps = build.apply("sub", steps, zero)
            product = build.apply("mul", *(build.cast(x, self.working) for x in (steps, scales)))
            groups.append(build.cast(product, self.node.element))
        return groups

    def _decoded(self, codes: SSAValue) -> list[SSAValue]:
        """Integers become f16, where each step is exact and a repeat has twice f32's lanes."""
        if self.node.function == "e4m3":
            return [self._from_e4m3(codes)]
        f = self.build.apply
        whole = self.build.cast(codes, Element.F16)
        if self.node.function == "u8":
            return [whole]
        # Less 7.5, a byte is nearest to 16 times its high bits.
        high = f("add", f("add", f("add", whole, -7.5), _ROUNDS_TO_16), -_ROUNDS_TO_16)
        return [f("sub", whole, high), f("mul", high, 1 / 16)]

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
