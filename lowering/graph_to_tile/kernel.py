"""A tile kernel under construction, with the host values that its launch must pass."""

from collections.abc import Collection, Sequence
from functools import cached_property

from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, BlockArgument, SSAValue

from ...analysis.graph.indexing import Access
from ...analysis.graph.space import Space
from ...analysis.planning.matmul import Packing
from ...dialects import tile
from ...dialects.common.elements import Element, ElementAttr
from ...dialects.common.emitter import Index, Int, item
from ...dialects.common.sizes import Size
from ...dialects.common.syntax import ABSENT
from ...dialects.model.builder import HostBuilder
from ...dialects.tile.builder import TileBuilder


class KernelBuilder:
    def __init__(self, host: HostBuilder, sources: Sequence[Element], outputs: Sequence[Element]):
        elements = (*sources, *outputs)
        self.block = Block(arg_types=[tile.PointerType(ElementAttr(e)) for e in elements])
        self.sources = self.block.args[: len(sources)]
        self.outputs = self.block.args[len(sources) :]
        for prefix, pointers in (("in", self.sources), ("out", self.outputs)):
            for index, pointer in enumerate(pointers):
                pointer.name_hint = f"{prefix}{index}"
        self.host = host
        self.body = TileBuilder(self.block.add_op)
        self.parameters: dict[Index, Index] = {}
        self.packed: dict[int, Packing] = {}
        """The sources that the launch must pass as packed weights."""
        self.earlier: list[KernelBuilder] = []
        """Kernels to launch before this one, which leave it partial results."""
        self.blocks: Int = 1
        self.partial_count = 0
        self._elements = sources, outputs
        self.tiling: tuple[KernelBuilder, int] | None = None
        """Scalar code that turns the source of this number into one i32, for all these kernels."""
        self.given: Collection[int] = ()
        """The sources that no kernel computes."""
        self.narrow_floats: Collection[Element] = (Element.F16,)
        """The types besides f32 in which the vector unit computes."""

    def add_tiling(self, source: int) -> "KernelBuilder":
        self.tiling = (
            KernelBuilder(self.host, [self._elements[0][source]], [Element.I32]),
            source,
        )
        self.tiling[0].body.location = self.body.location
        return self.tiling[0]

    def read_tiling(self, low: int, high: int) -> Int:
        """Its pointer follows that of the partial results."""
        pointer = self.block.insert_arg(
            tile.PointerType(ElementAttr(Element.I32)), self._partials.index + 1
        )
        pointer.name_hint = "tiling"
        view = self.body.view(pointer, 0, (1, 1), (1, 1))
        return self.body.index(self.body.emit(tile.IndexOp([view, 0, 0])).result, low, high)

    def index(self, source: int, at: Int, limit: Int = ABSENT) -> Int:
        """The integer at one position of a source, for scalar code."""
        body = self.body
        view = body.view(self.sources[source], at, (1, 1), (1, 1))
        value = body.emit(tile.IndexOp([view, 0, 0], item(limit))).result
        return body.index(value) if limit == ABSENT else body.index(value, 0)

    def add_earlier(self, partial_count: int) -> "KernelBuilder":
        """Another kernel on the same tensors. All share one array of that many f32."""
        kernel = KernelBuilder(self.host, *self._elements)
        kernel.body.location = self.body.location
        self.earlier.append(kernel)
        kernel.partial_count = self.partial_count = partial_count
        return kernel

    @cached_property
    def _partials(self) -> BlockArgument:
        type = tile.PointerType(ElementAttr(Element.F32))
        pointer = self.block.insert_arg(type, len(self.sources) + len(self.outputs))
        pointer.name_hint = "partials"
        return pointer

    def partials(self, offset: Int, shape: Sequence[Int], strides: Sequence[Int]) -> SSAValue:
        return self.body.view(self._partials, offset, shape, strides)

    def uncached(self, view: SSAValue, bypass: Int) -> SSAValue:
        return view if bypass == 0 else self.body.emit(tile.UncachedOp(view, item(bypass))).result

    def parameter(self, on_host: Int, name: str) -> Int:
        """A host value as the kernel sees it."""
        if isinstance(on_host, int):
            return on_host
        if on_host not in self.parameters:
            argument = self.block.insert_arg(IndexType(), len(self.block.args))
            argument.name_hint = name
            self.parameters[on_host] = Index(
                self.body, argument, 0, on_host.low, on_host.high, on_host.divisor
            )
        return self.parameters[on_host]

    def multiple(self, on_host: Int, granule: int, name: str) -> Int:
        """A parameter that is passed in granules, so that the IR shows it to be a multiple."""
        return self.parameter(on_host // granule, name) * granule

    def size(self, size: Size) -> Int:
        return self.parameter(self.host.size(size), "size")

    def signed(self, number: Size) -> Int:
        return self.parameter(self.host.signed(number), "number")

    def view(
        self, pointer: SSAValue, space: Space, access: Access, axes: Sequence[int]
    ) -> SSAValue:
        shape = [self.size(space.extent(a)) if a in access.axes else 1 for a in axes]
        strides = [self.size(access.stride(a)) if a in access.axes else 1 for a in axes]
        return self.body.view(pointer, self.size(access.offset), shape, strides)
