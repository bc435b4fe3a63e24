"""The kernels of a fused model that can be tuned, and the choices near their present ones."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from xdsl.dialects.builtin import ModuleOp

from ...analysis.graph.fusions import kernel_names
from ...analysis.iteration_spaces import iteration_spaces
from ...analysis.module_target import cube_cores_of, target_of
from ...analysis.planning.program import ProgramPlanning
from ...dialects import graph, tile
from ...dialects.aicore.hardware import FRACTAL_ROWS
from ...dialects.common import sizes
from ...dialects.common.emitter import aligned, ceil_div
from ...dialects.model import interface
from ...errors import InputError
from ...passes.graph.fix_dimensions import substitute_sizes
from .choices import KernelChoice

_REACH = 4
"""A tile's side goes from this many times smaller than the cost model's to as many larger."""
_STEPS_PER_DOUBLING = 4


@dataclass(frozen=True)
class Tunable:
    name: str
    kind: str
    """`vector`, `matmul` or `attention`; `given` for a kernel that was written by hand."""
    tile: tuple[int, ...]
    """The tile that a search starts from: the schedule's, or else `preferred`."""
    preferred: tuple[int, ...]
    """The cost model's choice for the sizes that are tuned."""
    extents: tuple[int, ...]
    cores: int
    """The most that it can use."""
    schedule: graph.Schedule | None = None

    @cached_property
    def sides(self) -> list[list[int]]:
        """The sizes that each side of the tile may have."""
        vector = (1, 64) if self.tile[1:] != (1,) else (8, 1)
        granules = {"vector": vector, "attention": (FRACTAL_ROWS, 128)}.get(
            self.kind, (FRACTAL_ROWS, FRACTAL_ROWS, 32)
        )
        return [
            _sides(start, max(extent, 1), granule)
            for start, extent, granule in zip(self.tile, self.extents, granules, strict=False)
        ]

    def neighbours(self, around: KernelChoice) -> Iterator[KernelChoice]:
        """One change at a time, the likeliest first. Few trials find more here than at random."""
        tile = around.tile or self.tile

        def scaled(*factors: float) -> KernelChoice:
            wanted = zip(self.sides, tile, factors, strict=False)
            new = tuple(min(x, key=lambda s: abs(math.log(s / size / f))) for x, size, f in wanted)
            return around if new == tile else replace(around, tile=new)

        yield scaled(0.5, 1, 1)
        yield replace(around, cores=max((around.cores or self.cores) // 2, 1))
        yield scaled(1, 0.5, 1)
        yield scaled(1, 1, 0.5)
        yield replace(around, slots=3)
        yield replace(around, cores=self.cores if self.kind == "given" else None)
        yield from (scaled(2, 0.5, 1), scaled(0.5, 2, 1), scaled(2, 1, 0.5), scaled(1, 2, 0.5))


def _sides(start: int, extent: int, granule: int) -> list[int]:
    """Sizes around `start`: powers of two, and those that split the extent evenly."""
    reach = round(math.log2(_REACH) * _STEPS_PER_DOUBLING)
    rough = [start * 2 ** (step / _STEPS_PER_DOUBLING) for step in range(-reach, reach + 1)]
    even = (aligned(ceil_div(extent, max(round(extent / size), 1)), granule) for size in rough)
    powers = (2 ** round(math.log2(max(size, granule))) for size in rough)
    return sorted({start, *(min(size, aligned(extent, granule)) for size in (*even, *powers))})


def _paired_fusions(
    module: ModuleOp, copy: ModuleOp
) -> Iterator[tuple[ProgramPlanning, graph.FusionOp, ProgramPlanning, graph.FusionOp]]:
    """Each fusion of the model and of its loops, with its function's planning, in both modules."""
    for functions in zip(interface.functions(module), interface.functions(copy), strict=True):
        own = ProgramPlanning(functions[0])
        try:
            other = ProgramPlanning(functions[1])
        except InputError:
            other = own  # Sizes that happen to be equal can make a fusion's indices ambiguous.
        for fusion, copied in zip(own.traced, other.traced, strict=True):
            yield own, fusion, other, copied


def tunables(module: ModuleOp, dims: Mapping[str, int]) -> list[Tunable]:
    target = target_of(module)
    cubes = cube_cores_of(module, target)
    vectors = cubes * target.chip.vector_cores_per_cube
    at_sizes = module.clone()
    for op in at_sizes.walk():
        substitute_sizes(op, dims)
    names = kernel_names(module)

    found: dict[str, Tunable] = {}
    for planning, fusion, fixed_planning, at_these_sizes in _paired_fusions(module, at_sizes):
        name = names.get(fusion)
        if name is None or name in found or not fixed_planning.traced[at_these_sizes].spaces:
            continue
        planner = planning.planner(fusion)
        kind = planner.space.kind
        preferred = fixed_planning.chosen(at_these_sizes)[0]
        if preferred.kind != kind:
            preferred = planner.choose()
        schedule = fusion.schedules[0] if fusion.schedules else None
        # A schedule whose step is `auto` names only the largest tile that a launch may take.
        start = schedule if schedule and schedule.step == "whole" else preferred
        whole = iteration_spaces(fusion)[0].extents
        extents = tuple(sizes.evaluate(extent, dims) for extent in whole)
        cores = vectors if kind == "vector" else cubes
        found[name] = Tunable(name, kind, start.tile, preferred.tile, extents, cores, schedule)

    launches = [op for op in module.walk() if isinstance(op, tile.LaunchOp)]
    for kernel in filter(None, (launch.find_kernel() for launch in launches)):
        has_matmul = any(isinstance(op, tile.MatmulOp) for op in kernel.walk())
        name = kernel.family_name
        found[name] = Tunable(name, "given", (), (), (), cubes if has_matmul else vectors)
    return list(found.values())
