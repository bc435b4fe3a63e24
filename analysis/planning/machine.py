"""The cores that a kernel may use, and what is known of the program around it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ...dialects.common import sizes
from ...dialects.common.emitter import Index, Int, maximum, minimum
from ...dialects.common.sizes import Size
from ...dialects.model.builder import HostBuilder
from ...targets import Target
from ..cost.prices import l2_room_bytes
from ..graph.space import Space


@dataclass(frozen=True)
class Machine:
    host: HostBuilder
    """Receives the scalar code for whatever depends on the sizes of a launch."""
    target: Target
    cube_cores: int
    upper_bounds: Mapping[Size, int]
    """What the model's requirements say of its sizes."""
    program: Mapping[Space, int]
    """The work of all the kernels, and how often each comes."""
    has_states: bool = False
    """Whether the model keeps a cache, and so mostly runs on one token at a time."""
    max_vector_cores: int | None = None
    spares_cores: bool = False
    """Whether a small vector kernel may leave cores out, to shorten its launch."""
    chosen_cubes: Index | None = None
    """How many of the cube cores work, where the sizes of a launch decide that."""

    @property
    def vector_cores(self) -> int:
        available = self.cube_cores * self.target.chip.vector_cores_per_cube
        return min(available, self.max_vector_cores or available)

    @property
    def working_cubes(self) -> Int:
        return self.cube_cores if self.chosen_cubes is None else self.chosen_cubes

    @property
    def working_vectors(self) -> Int:
        working = self.working_cubes * self.target.chip.vector_cores_per_cube
        return minimum(working, self.vector_cores)

    def narrowed_to(self, cubes: Int) -> "Machine":
        if isinstance(cubes, int):
            return replace(self, cube_cores=min(cubes, self.cube_cores))
        return replace(self, chosen_cubes=cubes)

    def limited_to(self, cores: int, kind: str) -> "Machine":
        """`cores` counts vector cores for a vector kernel, and cube cores for any other."""
        if kind == "vector":
            return replace(self, max_vector_cores=cores, spares_cores=False)
        return replace(self, cube_cores=min(cores, self.cube_cores))

    def bound(self, size: Size) -> int | None:
        return size if isinstance(size, int) else self.upper_bounds.get(size)

    def overflows_l2(self) -> Int:
        """1 if the program reads so much that nothing stays in L2 until its next run, else 0."""
        read_bytes = sum(
            sizes.product(map(space.extent, sorted(axes))) * (repeats * node.element.size_bytes)
            for space, repeats in self.program.items()
            for node, axes in zip(space.nodes, space.axes_of, strict=True)
            if node.reads
        )
        return minimum(maximum(self.host.size(read_bytes) - l2_room_bytes(self.target), 0), 1)
