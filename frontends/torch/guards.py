"""The conditions on sizes under which an exported program means what its module meant.

A trace follows only one side of `if x.shape[0] > 4`. torch records that as a range of a dimension,
or as a guard in Python's syntax. A guard is parsed here, and never run.
"""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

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
    """Nothing for a guard that is not about the inputs' sizes, such as one about strides."""
    try:
        return list(_bounds(ast.parse(guard, mode="eval").body, shapes))
    except (_NotASizeError, SyntaxError, ValueError, ZeroDivisionError, RecursionError):
        return []


def _bounds(condition: ast.expr, shapes: Mapping[str, Shape]) -> Iterator[Bound]:
    if isinstance(condition, ast.BoolOp) and isinstance(condition.op, ast.And):
        for part in condition.values:
            yield from _bounds(part, shapes)
        return
    if not isinstance(condition, ast.Compare):
        raise _NotASizeError
    terms = [_size(term, shapes) for term in (condition.left, *condition.comparators)]
    for a, relation, b in zip(terms, condition.ops, terms[1:], strict=False):
        # torch traces as if no size were 0 or 1, but lets its programs run at those sizes.
        if isinstance(relation, ast.NotEq) and not {a, b} & {0, 1}:
            yield 1, sizes.maximum(a - b, b - a)
        if isinstance(relation, ast.Eq):
            yield from ((a, b), (b, a))
        if isinstance(relation, ast.Gt | ast.GtE):
            a, b = b, a
        if isinstance(relation, ast.Lt | ast.Gt):
            a = a + 1
        if isinstance(relation, ast.Lt | ast.LtE | ast.Gt | ast.GtE) and a != 2:
            yield a, b


def _size(term: ast.expr, shapes: Mapping[str, Shape]) -> Size:
    match term:
        case ast.Constant(value=int(number)):
            return number
        case ast.UnaryOp(op=ast.USub()):
            return 0 - _size(term.operand, shapes)
        case ast.BinOp() if type(term.op) in _OPERATORS:
            return _OPERATORS[type(term.op)](_size(term.left, shapes), _size(term.right, shapes))
        case ast.Call(func=ast.Name(id="min" | "max" as function), args=[a, b]):
            extreme = sizes.minimum if function == "min" else sizes.maximum
            return extreme(_size(a, shapes), _size(b, shapes))
        case _:
            size = size_of_source(ast.unparse(term), shapes)
            if size is None:
                raise _NotASizeError
            return size
