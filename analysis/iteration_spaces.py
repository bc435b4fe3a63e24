"""What a fusion iterates over, as far as that matters to its schedule."""

from dataclasses import dataclass

from ..dialects import graph
from ..dialects.common.elements import Element
from ..dialects.common.sizes import Size
from .graph.axis_roles import Roles, tile_extents
from .graph.fusions import trace_fusion
from .graph.space import Space


@dataclass(frozen=True)
class IterationSpace:
    """Each size is an `int`, or an expression in the named dimensions."""

    kind: str
    """The kind of schedule that it needs: `vector`, `matmul` or `attention`."""
    extents: tuple[Size, ...]
    """What the tile's sides cut up: rows and columns, or m, n and k, or queries and keys."""
    batch: tuple[Size, ...]
    """The further axes, such as heads, along which a tile takes one step."""
    reduced: Size | None
    """The length of the axis that reductions or matmuls sum along, if there is one."""
    element: Element
    """The type in which the cube multiplies or, without a matmul, that of the first result."""


def iteration_spaces(fusion: graph.FusionOp) -> list[IterationSpace]:
    """One space, or one for each part of a concat, or none if the fusion's results are empty."""
    traced = trace_fusion(fusion)
    return list(map(_summary, traced.spaces, traced.roles))


def _summary(space: Space, roles: Roles) -> IterationSpace:
    element = space.stores[0].element
    if space.dot is not None:
        element = Element(space.nodes[space.dot].function)
    return IterationSpace(
        kind=space.kind,
        extents=tile_extents(space, roles),
        batch=tuple(map(space.extent, roles.outer)),
        reduced=None if space.inner is None else space.extent(space.inner),
        element=element,
    )
