"""Finds the part of an epilogue that the cube and the fixpipe do on the way."""

from dataclasses import dataclass, replace

from ...dialects.aicore import FixpipeOp, LoadBiasOp
from ...dialects.common.elements import Element, compute_element
from .axis_roles import Roles
from .space import Node, Space

_LONG_SUM = 2048
"""From this k on, vector cores that run an epilogue have time to spare, and add the bias too. That
saves the cube a wait for the bias table, which has room for one tile only."""


@dataclass(frozen=True)
class CubeEpilogue:
    """relu(sums + bias), which is the value of the node `last`."""

    last: int
    bias: int | None = None
    relu: bool = False
    is_complete: bool = False
    """Whether the fixpipe can store the result, so that no vector core is needed."""
    rounds_to: Element | None = None
    """The type of a cast that the fixpipe does on the way to the vector cores. It is `last`."""


def match_cube_epilogue(space: Space, roles: Roles, has_bias_table: bool) -> CubeEpilogue:
    assert space.dot is not None
    sums = compute_element(space.nodes[space.dot].element)
    stored = {store.node for store in space.stores}
    found = CubeEpilogue(space.dot)
    if roles.siblings:
        return found
    while found.last not in stored:
        readers = space.readers(found.last)
        longer = _extend(found, readers[0], space, roles) if len(readers) == 1 else None
        if longer is None or (longer.bias is not None and not has_bias_table):
            break
        found = replace(longer, last=readers[0])
    store = space.stores[0]
    final = space.nodes[space.stores[0].node]
    rounds_only = (
        final.kind == "cast" and final.arguments == (found.last,) and final.element == store.element
    )
    is_complete = (
        len(space.stores) == 1
        and (store.node == found.last or rounds_only)
        and (sums, store.element) in FixpipeOp.TYPES
    )
    depth = space.extent(space.inner or 0)
    if not is_complete and found.bias is not None and isinstance(depth, int) and depth >= _LONG_SUM:
        return CubeEpilogue(space.dot)
    readers = [] if is_complete or found.last in stored else space.readers(found.last)
    if len(readers) == 1 and _is_rounding(space.nodes[readers[0]], sums):
        return replace(found, last=readers[0], rounds_to=space.nodes[readers[0]].element)
    return replace(found, is_complete=is_complete)


def _is_rounding(node: Node, sums: Element) -> bool:
    is_narrow_cast = node.kind == "cast" and node.element.size_bytes == 2
    return is_narrow_cast and (sums, node.element) in FixpipeOp.TYPES


def _extend(found: CubeEpilogue, index: int, space: Space, roles: Roles) -> CubeEpilogue | None:
    node = space.nodes[index]
    if node.kind != "map" or found.relu:
        return None
    if node.function == "relu":
        return replace(found, relu=True)
    others = [argument for argument in node.arguments if argument != found.last]
    if len(node.arguments) != 2 or len(others) != 1:
        return None
    other = space.nodes[others[0]]
    is_bias_row = (
        other.kind == "load"
        and (other.element,) in LoadBiasOp.TYPES
        and other.access.stride(roles.columns) == 1
        and roles.rows not in other.access.axes
    )
    if node.function == "add" and is_bias_row and found.bias is None:
        return replace(found, bias=others[0])
    return None
