"""A matmul's way through the cube core: GM, L1, L0A and L0B, L0C, fixpipe."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

from xdsl.ir import SSAValue

from ...analysis.cost.matmul import SUM_BYTES
from ...analysis.tile_units import FixpipeStore
from ...dialects import aicore
from ...dialects.aicore import Memory
from ...dialects.aicore.builder import AICoreBuilder, ByteAddress
from ...dialects.aicore.hardware import (
    BIAS_BURST_BYTES,
    BLOCK_BYTES,
    FRACTAL_ROWS,
    MAX_ND2NZ_STRIDE,
    SQUARE_SIDE,
)
from ...dialects.aicore.transfers import MAX_L1_GAP_BYTES, SumsTransfer
from ...dialects.common.elements import Element
from ...dialects.common.emitter import (
    Int,
    aligned,
    bounds,
    ceil_div,
    compute,
    divisor,
    minimum,
    round_up,
)
from ...dialects.tile import PatchesOp, TileType
from ...targets import Target
from .window import Window, swapped


@dataclass(frozen=True)
class L1Tile:
    """A matrix in L1. `shape` and `extents` are the tile's; L1 may hold its transpose."""

    buffer: SSAValue
    element: Element
    shape: tuple[int, int]
    extents: tuple[Int, Int]
    pitch: int
    holds_transpose: bool
    patches: Mapping[str, Int] | None = None
    """If L1 holds an image whose patches are the matrix: the fields of `aicore.load_patches`."""

    def transposed(self) -> "L1Tile":
        flipped = not self.holds_transpose
        return replace(
            self, shape=swapped(self.shape), extents=swapped(self.extents), holds_transpose=flipped
        )


@dataclass(frozen=True)
class Accumulator:
    """A matmul's result in L0C. While `fresh` is 1, no mmad has written it yet."""

    buffer: SSAValue
    type: TileType
    extents: tuple[Int, Int]
    fresh: Int
    bias: SSAValue | None
    held_rows: Int | None = None
    """The rows of its first mmad. They decide its layout, so every later one takes as many."""

    @property
    def rows(self) -> Int:
        return self.extents[0] if self.held_rows is None else self.held_rows


@dataclass(frozen=True)
class Finished:
    """Complete sums, and what happens to them on their way out of L0C."""

    sums: Accumulator
    relu: bool


class Cube:
    def __init__(self, core: AICoreBuilder, target: Target, matmuls: int):
        self.core = core
        self.target = target
        # Two slots of L0 for each matmul, so that the next step can load meanwhile.
        self.l0_slots = 2 * min(max(matmuls, 1), 2)

    def nz_buffer(self, element: Element, shape: tuple[int, int]) -> tuple[SSAValue, int]:
        """Room in L1 for a matrix padded to whole fractals, and its pitch."""
        width = BLOCK_BYTES // element.size_bytes
        pitch = aligned(shape[0], max(FRACTAL_ROWS, width))
        size_bytes = pitch * aligned(shape[1], width) * element.size_bytes
        return self.core.buffer(Memory.L1, size_bytes), pitch

    def load(self, window: Window, shape: tuple[int, int], summed_sides: Collection[int]) -> L1Tile:
        holds_transpose = window.strides[1] != 1
        held = swapped(shape) if holds_transpose else shape
        buffer, pitch = self.nz_buffer(window.element, held)
        tile = L1Tile(buffer, window.element, shape, window.extents, pitch, holds_transpose)
        with self.core.disjoint():
            self._fill(buffer, pitch, window.transposed() if holds_transpose else window, 0)
            self.pad(tile, summed_sides)
        return tile

    def load_pieces(
        self,
        type: TileType,
        rows: Int,
        step: Int,
        piece: Callable[[Int], Window],
        summed_sides: Collection[int],
    ) -> L1Tile:
        buffer, pitch = self.nz_buffer(type.element, type.shape)
        tile = L1Tile(buffer, type.element, type.shape, type.shape, pitch, False)
        with self.core.disjoint():
            with self.core.loop(0, rows, step) as row:
                window = piece(row)
                self._fill(buffer, pitch, window, row)
            tile = replace(tile, extents=(rows, window.extents[1]))
            self.pad(tile, summed_sides)
        return tile

    def load_image(
        self,
        op: PatchesOp,
        line: Window,
        lines: Int,
        line_stride: Int,
        extents: tuple[Int, Int],
        fields: Mapping[str, Int],
    ) -> L1Tile:
        """`line` is the image's first, with a row for each pixel."""
        element = op.type.element
        width, channels = line.extents
        size_bytes = op.pixels * op.type.shape[1] // op.positions * element.size_bytes
        buffer = self.core.buffer(Memory.L1, size_bytes)
        pixels = lines * width
        if line_stride == width * line.strides[0]:
            self._fill(buffer, pixels, replace(line, extents=(pixels, channels)), 0)
        else:
            with self.core.disjoint_loop(0, lines) as y:
                own = replace(line, offset=line.offset + y * line_stride)
                self._fill(buffer, pixels, own, y * width)
        blocked = round_up(channels, BLOCK_BYTES // element.size_bytes)
        fields = {**fields, "height": lines, "width": width, "channels": blocked}
        return L1Tile(buffer, element, op.type.shape, extents, op.pixels, False, fields)

    def _fill(self, buffer: SSAValue, pitch: Int, window: Window, first: Int) -> None:
        core = self.core
        (rows, columns) = window.extents

        def issue(row: Int, count: Int, stride: Int) -> None:
            locations = [(buffer, (first + row) * BLOCK_BYTES), window.row(row).start]
            core.issue(
                aicore.Nd2NzOp,
                [window.element],
                locations,
                rows=count,
                columns=columns,
                stride=stride,
                pitch=pitch,
                bypass=window.bypass,
            )

        def row_by_row() -> None:
            with core.loop(0, rows) as row:
                issue(row, 1, 1)

        stride = window.strides[0]
        core.branch(
            compute("sle", stride, MAX_ND2NZ_STRIDE), lambda: issue(0, rows, stride), row_by_row
        )

    def pad(self, tile: L1Tile, summed_sides: Collection[int]) -> None:
        """The cube reads k in whole fractals, and 0 times stale bytes can be NaN."""
        if int(tile.holds_transpose) not in summed_sides:
            return
        rows, columns = swapped(tile.extents) if tile.holds_transpose else tile.extents
        width = BLOCK_BYTES // tile.element.size_bytes
        padding = 0 if round_up(rows, width) is rows else round_up(rows, width) - rows
        self.core.branch(
            compute("sgt", padding, 0),
            lambda: self.core.issue(
                aicore.ClearOp,
                [],
                [(tile.buffer, rows * BLOCK_BYTES)],
                rows=ceil_div(columns, width),
                blocks=padding,
                pitch=tile.pitch,
            ),
        )

    def load_packed(self, window: Window, shape: tuple[int, int]) -> L1Tile:
        """The window's strides are a block's width and height, which is right at block starts."""
        core = self.core
        element = window.element
        (rows, columns) = window.extents
        width = BLOCK_BYTES // element.size_bytes
        buffer, pitch = self.nz_buffer(element, shape)
        blocks = ceil_div(columns, width)
        size = round_up(rows, width) * BLOCK_BYTES
        stride = window.strides[1] * BLOCK_BYTES
        source, start = window.start
        if bounds(stride - size)[1] <= MAX_L1_GAP_BYTES:
            core.issue(
                aicore.CopyOp,
                [],
                [(buffer, 0), window.start],
                rows=blocks,
                bytes=size,
                dst_stride=pitch * BLOCK_BYTES,
                src_stride=stride,
                bypass=window.bypass,
            )
        else:
            with core.disjoint_loop(0, blocks) as block:
                locations = [
                    (buffer, block * pitch * BLOCK_BYTES),
                    (source, start + block * stride),
                ]
                core.issue(aicore.CopyOp, [], locations, bytes=size, bypass=window.bypass)
        return L1Tile(buffer, element, shape, window.extents, pitch, False)

    def load_bias(self, window: Window, columns: int) -> SSAValue:
        core = self.core
        element = window.element
        count = window.extents[1]
        granule = BIAS_BURST_BYTES // element.size_bytes
        staged = core.buffer(Memory.L1, aligned(columns, granule) * element.size_bytes)
        addresses = [(staged, 0), window.start]
        if divisor(count * element.size_bytes) % BLOCK_BYTES == 0:
            core.issue(aicore.CopyOp, [], addresses, bytes=count * element.size_bytes)
        else:
            # A copy to L1 moves whole blocks, and the last would reach past the tensor's end.
            moved = Element.F32 if element is Element.I32 else element
            core.issue(aicore.Nd2NzOp, [moved], addresses, rows=1, columns=count, stride=1, pitch=1)
        table = core.buffer(Memory.BIAS, aligned(columns, granule) * SUM_BYTES)
        core.issue(
            aicore.LoadBiasOp, [element], [(table, 0), (staged, 0)], count=round_up(count, granule)
        )
        return table

    def start(self, type: TileType, bias: SSAValue | None, extents: tuple[Int, Int]) -> Accumulator:
        rows, columns = (aligned(size, FRACTAL_ROWS) for size in type.shape)
        return Accumulator(
            self.core.buffer(Memory.L0C, rows * columns * SUM_BYTES), type, extents, 1, bias
        )

    def multiply(self, a: L1Tile, b: L1Tile, sums: Accumulator) -> Accumulator:
        core = self.core
        element = a.element
        memory = self.target.memory
        valid_rows = minimum(a.extents[0], sums.extents[0])
        m = valid_rows if sums.held_rows is None else sums.held_rows
        n = minimum(b.extents[1], sums.extents[1])
        k = minimum(a.extents[1], b.extents[0])
        granule = max(FRACTAL_ROWS, BLOCK_BYTES // element.size_bytes)
        # A load that turns 8-bit fractals writes them in pairs.
        left_side = aligned(a.shape[0], granule if a.holds_transpose else FRACTAL_ROWS)
        right_side = aligned(b.shape[1], FRACTAL_ROWS if b.holds_transpose else granule)
        left_bytes = left_side * element.size_bytes
        right_bytes = right_side * element.size_bytes
        step = min(memory.l0a_bytes // left_bytes, memory.l0b_bytes // right_bytes) // self.l0_slots
        step = min(max(step // granule, 1) * granule, aligned(a.shape[1], granule))
        with core.loop(0, k, step) as at:
            depth = minimum(step, k - at)
            left = core.buffer(Memory.L0A, left_bytes * step)
            right = core.buffer(Memory.L0B, right_bytes * step)
            self._load_fractals(left, a, 1, at, (m, depth))
            self._load_fractals(right, b, 0, at, (depth, n))
            locations = [(sums.buffer, 0), (left, 0), (right, 0), *_bias(sums)]
            init = core.select(compute("eq", at, 0), sums.fresh, 0)
            self._mmad(element, locations, m, n, depth, init)
        fresh = 0 if bounds(k)[0] > 0 else core.select(compute("sle", k, 0), sums.fresh, 0)
        return replace(sums, extents=(valid_rows, n), fresh=fresh, held_rows=m)

    def _mmad(
        self, element: Element, addresses: list[ByteAddress], m: Int, n: Int, k: Int, init: Int
    ) -> None:
        # With m = 1 the cube would read A as a plain row, and with any partial fractal it needs
        # more barriers. Filling the fractal up costs no time.
        rows = {"m": round_up(m, FRACTAL_ROWS)}
        if rows["m"] != m:
            rows["useful_m"] = m
        self.core.issue(aicore.MmadOp, [element], addresses, None, n=n, k=k, init=init, **rows)

    def _load_fractals(
        self, to: SSAValue, tile: L1Tile, summed_side: int, at: Int, extents: tuple[Int, Int]
    ) -> None:
        if tile.patches is not None:
            self.core.issue(
                aicore.LoadPatchesOp,
                [tile.element],
                [(to, 0), (tile.buffer, 0)],
                None,
                rows=extents[0],
                columns=round_up(extents[1], BLOCK_BYTES // tile.element.size_bytes),
                first_column=at,
                **tile.patches,
            )
            return
        along_rows = summed_side == int(tile.holds_transpose)
        offset = at * (BLOCK_BYTES if along_rows else tile.pitch * tile.element.size_bytes)
        rows, columns = swapped(extents) if tile.holds_transpose else extents
        if along_rows and tile.element.size_bytes == 1 and divisor(columns) % SQUARE_SIDE:
            # `aicore-legalize` widens this load to whole squares, if it can prove that they fit.
            rows = self._with_its_limit(rows)
            columns = self._with_its_limit(columns)
        self.core.issue(
            aicore.LoadFractalsOp,
            [tile.element],
            [(to, 0), (tile.buffer, offset)],
            rows=rows,
            columns=columns,
            pitch=tile.pitch,
            transpose=int(tile.holds_transpose),
        )

    def _with_its_limit(self, size: Int) -> Int:
        """The same number, as a minimum with its highest value, which later passes can then see."""
        if isinstance(size, int):
            return size
        low, high = bounds(size)
        return minimum(self.core.index(size.value, low, multiple=divisor(size)), int(high))

    def finish(self, sums: Accumulator, way: FixpipeStore) -> Finished:
        element = Element.F16 if sums.type.element.is_float else Element.I8
        addresses = [(sums.buffer, 0), *_bias(sums)]
        self.core.branch(
            compute("ne", sums.fresh, 0),
            lambda: self.core.issue(
                aicore.MmadInitOp, [element], addresses, m=sums.rows, n=sums.extents[1]
            ),
        )
        return Finished(sums, way.relu)

    def move_out(
        self, instruction: type[SumsTransfer], result: Finished, row: Int, to: Window, **fields: Int
    ) -> None:
        """The rows from `row` on, as many as the window has."""
        sums = result.sums
        self.core.issue(
            instruction,
            [sums.type.element, to.element],
            [to.start, (sums.buffer, row * Memory.L0C.alignment_bytes)],
            None,
            rows=to.extents[0],
            columns=to.extents[1],
            stride=to.strides[0],
            pitch=round_up(sums.rows, FRACTAL_ROWS),
            relu=int(result.relu),
            **fields,
        )


def _bias(sums: Accumulator) -> list[ByteAddress]:
    return [] if sums.bias is None else [(sums.bias, 0)]
