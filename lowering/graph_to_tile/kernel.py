"""A tile kernel under construction, with the host values that its launch must pass."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, SSAValue

from ...dialects import tile
from ...dialects.elements import Element, ElementAttr
from ...dialects.sizes import Size
from ...passes.emitter import Emitter, Index, Int, item
from ...passes.graph.indexing import Access
from ...passes.graph.space import Space
from ...targets import Target


@dataclass(frozen=True)
class Machine:
    target: Target
    cube_cores: int
    upper_bounds: Mapping[Size, int]
    """What the model's requirements say of its sizes."""

    @property
    def vector_cores(self) -> int:
        return self.cube_cores * self.target.chip.vector_cores_per_cube


class KernelBuilder:
    def __init__(
        self,
        host: Emitter,
        sources: Sequence[Element],
        outputs: Sequence[Element],
        weights: Mapping[int, Size],
    ):
        """`weights` gives the element count of each source that may be packed."""
        elements = (*sources, *outputs)
        self.block = Block(arg_types=[tile.PointerType(ElementAttr(e)) for e in elements])
        self.sources, self.outputs = (
            self.block.args[: len(sources)],
            self.block.args[len(sources) :],
        )
        for prefix, pointers in (("in", self.sources), ("out", self.outputs)):
            for index, pointer in enumerate(pointers):
                pointer.name_hint = f"{prefix}{index}"
        self.host, self.body = host, Emitter(self.block.add_op)
        self.parameters: dict[Index, Index] = {}
        self.weights = weights
        self.packed: dict[int, tuple[int, int, bool]] = {}
        """For each weight to pack: its rows and columns, and whether it is stored transposed."""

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

    def view(
        self, pointer: SSAValue, space: Space, access: Access, axes: Sequence[int]
    ) -> SSAValue:
        shape = [item(self.size(space.extent(a))) if a in access.axes else 1 for a in axes]
        strides = [item(self.size(access.stride(a))) if a in access.axes else 1 for a in axes]
        offset = item(self.size(access.offset))
        key = ("view", pointer, offset, *shape, *strides)
        return self.body.shared(key, 0, lambda: tile.ViewOp(pointer, offset, shape, strides)).value

    @contextmanager
    def grid(self, bounds: Sequence[Int], steps: Sequence[Int]) -> Generator[list[Int]]:
        """Open a grid. An axis with a single step gets the index 0 and no place in it."""
        kept = [
            axis
            for axis, (bound, step) in enumerate(zip(bounds, steps, strict=True))
            if not (isinstance(bound, int) and isinstance(step, int) and 0 < bound <= step)
        ]
        indices: list[Int] = [0] * len(bounds)
        with self.body.block([IndexType()] * len(kept)) as block:
            for axis, argument in zip(kept, block.args, strict=True):
                argument.name_hint = "i"
                indices[axis] = self.body.counter(argument, 0, bounds[axis], steps[axis])
            yield indices
        self.body.emit(
            tile.GridOp([item(bounds[a]) for a in kept], [item(steps[a]) for a in kept], block)
        )
