"""The steps that the kernels of collectives are made of. Offsets and lengths are in elements."""

from collections.abc import Callable, Generator
from contextlib import contextmanager

from xdsl.dialects.builtin import IndexType
from xdsl.ir import SSAValue

from ....dialects import tile
from ....dialects.aicore.hardware import BLOCK_BYTES
from ....dialects.common.elements import Element
from ....dialects.common.emitter import Int, item, minimum
from ....dialects.common.sizes import Size
from ....dialects.tile import TileType, tile_type
from ..kernel import KernelBuilder

_TILE_BYTES = 2**14
_WIDEST_ELEMENT_BYTES = 2
"""A tile of bytes has no more elements than one of f16, since it may be widened."""


class Exchange:
    """The kernel's last source is the window, as the chip reads it. Its first output is the window
    again, as the chip writes its own part. With two names, no pass orders a store behind an
    unrelated load. Only `meet` orders them."""

    def __init__(
        self, kernel: KernelBuilder, among: int, rank: Int, first_chip: Int, half: Size, cores: int
    ):
        """`rank` and `first_chip` are host values. `half` is the size of each half of a part."""
        self.kernel = kernel
        self.body = kernel.body
        self.among = among
        self.cores = cores
        self.source = kernel.sources[0]
        self.window = kernel.sources[-1]
        self.own_window, self.result = kernel.outputs
        self.window.name_hint = "window"
        self.own_window.name_hint = "own"
        turn = kernel.block.insert_arg(IndexType(), len(kernel.block.args))
        turn.name_hint = "half"
        self.rank = kernel.parameter(rank, "rank")
        self.first_chip = kernel.parameter(first_chip, "first_chip")
        self._part = 2 * kernel.size(half)
        self._half = self.body.index(turn, 0, 1) * kernel.size(half)
        self.element = _element_of(self.source)
        self.tile_elements = _TILE_BYTES // max(self.element.size_bytes, _WIDEST_ELEMENT_BYTES)
        granule = BLOCK_BYTES // self.element.size_bytes
        self.width = max(self.tile_elements // among // granule, 1) * granule
        """Of a tile that has a row for each chip."""

    def start_of(self, rank: Int) -> Int:
        """Where a chip's half lies in the window."""
        return rank * self._part + self._half

    def meet(self) -> None:
        places = map(item, (self.rank, self.first_chip, self.among))
        self.body.emit(tile.MeetOp([self.own_window, *places]))

    def store(
        self, value: SSAValue, pointer: SSAValue, start: Int, stride: Int, length: Int
    ) -> None:
        rows = tile_type(value).shape[0]
        view = self.body.view(pointer, start, (rows, length), (stride, 1))
        self.body.store(self.body.cast(value, _element_of(pointer)), view, (0, 0))

    def copy(
        self, source: SSAValue, start: Int, destination: SSAValue, place: Int, length: Int
    ) -> None:
        with self.stretches(length, self.tile_elements) as (at, own):
            view = self.body.view(source, start + at, (1, own), (1, 1))
            value = self.body.load(view, (0, 0), (1, self.tile_elements))
            self.store(value, destination, place + at, 1, own)

    @contextmanager
    def stretches(self, length: Int, step: int) -> Generator[tuple[Int, Int]]:
        """Gives the start and the length of each."""
        with self.body.loop(0, length, step) as at:
            yield at, minimum(length - at, step)

    def from_each_chip(self, start: Callable[[Int], Int], length: Int, first: Int) -> SSAValue:
        """A tile with a row from each rank's half. The loads begin at the rank `first`, so that
        the cores keep all the links busy."""
        body = self.body
        with body.block() as block, body.loop(0, self.among) as turn:
            rank = (first + turn) % self.among
            view = body.view(self.window, self.start_of(rank) + start(rank), (1, length), (1, 1))
            body.emit(tile.PieceOp([view, item(rank), 0]))
        type = TileType.of(self.element, (self.among, self.width))
        return body.emit(tile.AssembleOp([self.among, item(length)], type, None, block)).result

    def summed(self, rows: SSAValue) -> SSAValue:
        """The order of this sum depends only on the number of chips."""
        wide = self.body.cast(rows, Element.F32) if self.element.is_float else rows
        return self.body.reduce("sum", wide, 0)


def _element_of(pointer: SSAValue) -> Element:
    assert isinstance(pointer.type, tile.PointerType)
    return pointer.type.element_attr.data
