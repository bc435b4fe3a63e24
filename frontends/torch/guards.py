"""The conditions on sizes under which an exported program means what its module meant.

A trace follows only one side of `if x.shape[0] > 4`. torch records that as a range of a dimension,
or as a guard in Python's syntax. A guard is parsed here, and never run.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, cast

from ...dialects.common import sizes
from ...dialects.common.sizes import Shape, Size

Bound = tuple[Size, Size]
"""The first must not be above the second."""
_SIZE_OF_INPUT = re.compile(r"L((?:\[[^]]*\])+)\.size\(\)\[(\d+)\]")
_OPERATORS: dict[type[ast.operator], Callable[[Any, Any], Size]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: lambda a, b: a // b,
    ast.Mod: lambda a, b: a - a // b * b,
}
_RELATIONS: dict[type[ast.cmpop], str] = {
    ast.Eq: "EQ",
    ast.NotEq: "NE",
    ast.Lt: "LT",
    ast.LtE: "LE",
    ast.Gt: "GT",
    ast.GtE: "GE",
}
_LookUp = Callable[[str], Size | None]


class _NotASizeError(Exception):
    pass


def size_of_source(source: str, shapes: Mapping[str, Shape]) -> Size | None:
    """For text such as `L['x'].size()[0]`."""
    match = _SIZE_OF_INPUT.fullmatch(source)
    if match is None:
        return None
    shape = shapes.get("_".join(re.findall(r"\w+", match[1])).lower(), ())
    return shape[int(match[2])] if int(match[2]) < len(shape) else None


def bounds_of_guard(guard: str, shapes: Mapping[str, Shape]) -> list[Bound]:
    """Nothing for a part of the guard that is not about sizes, such as one about strides."""
    try:
        condition = ast.parse(guard, mode="eval").body
    except (SyntaxError, ValueError, RecursionError):
        return []
    is_conjunction = isinstance(condition, ast.BoolOp) and isinstance(condition.op, ast.And)
    bounds: list[Bound] = []
    for part in cast(ast.BoolOp, condition).values if is_conjunction else [condition]:
        with suppress(_NotASizeError, ZeroDivisionError, RecursionError):
            bounds += _bounds(part, lambda text: size_of_source(text, shapes))
    return bounds


def size_of_formula(formula: str, symbols: Mapping[str, Size]) -> Size | None:
    """For text such as `2*s77 + 1`."""
    with suppress(_NotASizeError, SyntaxError):
        return _size(ast.parse(formula, mode="eval").body, symbols.get)
    return None


def _bounds(condition: ast.expr, look_up: _LookUp) -> list[Bound]:
    if not isinstance(condition, ast.Compare):
        raise _NotASizeError
    terms = [_size(term, look_up) for term in (condition.left, *condition.comparators)]
    bounds: list[Bound] = []
    for a, relation, b in zip(terms, condition.ops, terms[1:], strict=False):
        if type(relation) not in _RELATIONS:
            raise _NotASizeError
        # torch traces as if no dimension were 0 or 1, but lets its programs run at those sizes.
        excludes_one = isinstance(relation, ast.NotEq) and b in (0, 1) and _is_dimension(a)
        own = [] if excludes_one else sizes.bounds_of_comparison(_RELATIONS[type(relation)], a, b)
        bounds += [(low, high) for low, high in own if not (low == 2 and _is_dimension(high))]
    return bounds


def _is_dimension(size: Size) -> bool:
    return sizes.dimension_name(size) is not None


def _size(term: ast.expr, look_up: _LookUp) -> Size:
    match term:
        case ast.Constant(value=int(number)):
            return number
        case ast.UnaryOp(op=ast.USub()):
            return 0 - _size(term.operand, look_up)
        case ast.BinOp() if type(term.op) in _OPERATORS:
            return _OPERATORS[type(term.op)](_size(term.left, look_up), _size(term.right, look_up))
        case ast.Call(func=ast.Name(id="min" | "max" as function), args=[a, b]):
            extreme = sizes.minimum if function == "min" else sizes.maximum
            return extreme(_size(a, look_up), _size(b, look_up))
        case _:
            size = look_up(ast.unparse(term))
            if size is None:
                raise _NotASizeError
            return size
