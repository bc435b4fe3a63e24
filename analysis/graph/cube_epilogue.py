"""Finds the part of an epilogue that the cube and the fixpipe do on the way."""

import math
from dataclasses import dataclass, replace

from ...dialects.aicore import FixpipeOp, LoadBiasOp
from ...dialects.common.elements import compute_element
from .axis_roles import Roles
from .space import Space

_LONG_SUM = 2048
"""From this k on, vector cores that run an epilogue have time to spare, and add the bias too. That
saves the cube a wait for the bias table, which has room for one tile only."""


@dataclass(frozen=True)
class CubeEpilogue:
    """relu((sums + bias) * scale), which is the value of the node `last`."""

    last: int
    bias: int | None = None
    scale: float | None = None
    relu: bool = False
    is_complete: bool = False
    """Whether the fixpipe can store the result, so that no vector core is needed."""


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
    return replace(found, is_complete=is_complete)


def _extend(found: CubeEpilogue, index: int, space: Space, roles: Roles) -> CubeEpilogue | None:
    node = space.nodes[index]
    if node.kind != "map" or found.relu:
        return None
    if node.function == "relu":
        return replace(found, relu=True)
    others = [argument for argument in node.arguments if argument != found.last]
    if len(node.arguments) != 2 or len(others) != 1 or found.scale is not None:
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
    factor = _constant_factor(space, index, found.last)
    # 41 * (1 / 41) is less than 1 in f32, so only an exact reciprocal can replace a division.
    if factor is None or (node.function == "div" and not _is_power_of_two(factor)):
        return None
    return replace(found, scale=factor)


def scaled_by_fixpipe(space: Space, node: int) -> tuple[int, float]:
    """The last node that is attention's scores times a number, and that number."""
    total = 1.0
    while len(readers := space.readers(node)) == 1:
        factor = _constant_factor(space, readers[0], node)
        if factor is None or not _is_normal(total * factor):
            break
        node = readers[0]
        total *= factor
    return node, total


def _constant_factor(space: Space, index: int, operand: int) -> float | None:
    """The number that takes `operand` to the node, if there is one and it is a normal f32."""
    node = space.nodes[index]
    others = [argument for argument in node.arguments if argument != operand]
    number = space.nodes[others[0]].constant if len(others) == 1 else None
    if number is None or not _is_normal(number) or not node.element.is_float:
        return None
    if node.applies("div") and node.arguments[0] == operand and _is_normal(1 / number):
        return 1 / number
    return number if node.applies("mul") else None


def _is_normal(number: float) -> bool:
    return 2.0**-126 <= abs(number) <= 2.0**127


def _is_power_of_two(number: float) -> bool:
    mantissa, _ = math.frexp(number)
    return abs(mantissa) == 0.5
