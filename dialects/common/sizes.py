"""Tensor sizes: integers, or sympy expressions in named dimensions.

This is the only module that touches sympy. It imports it only for a size that is no polynomial,
and memoises every operation.
"""

from __future__ import annotations

import importlib
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from typing import Any, TypeAlias

from xdsl.parser import AttrParser

from . import polynomials
from .polynomials import FUNCTION_NAMES, Terms

NOMINAL_DIMENSION = 64
"""What heuristics take a named dimension to be when they must rank sizes at compile time."""


@cache
def _sympy() -> Any:
    return importlib.import_module("sympy")


@dataclass(frozen=True)
class Symbolic:
    """A size that depends on named dimensions, each of which is at least 1."""

    text: str
    terms: Terms | None = field(compare=False, repr=False)
    """If it is a polynomial."""
    other: Any = field(default=None, compare=False, repr=False)

    @cached_property
    def expression(self) -> Any:
        if self.terms is None:
            return self.other
        sympy = _sympy()
        return sympy.Add(*(sympy.Mul(own, *map(_symbol, names)) for names, own in self.terms))

    def __str__(self) -> str:
        return self.text

    def __add__(self, other: Size) -> Size:
        return _apply("Add", self, other)

    def __mul__(self, other: Size) -> Size:
        return _apply("Mul", self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        return _floor_divide(self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return _floor_divide(other, self)


Size: TypeAlias = int | Symbolic
Shape: TypeAlias = tuple[Size, ...]


def dimension(name: str) -> Size:
    return _from_terms((((name,), 1),))


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result = result * size
    return result


@lru_cache(maxsize=4096)
def row_major_strides(shape: Shape) -> Shape:
    return tuple(product(shape[axis + 1 :]) for axis in range(len(shape)))


def minimum(a: Size, b: Size) -> Size:
    return a if surely_at_most(a, b) else b if surely_at_most(b, a) else _apply("Min", a, b)


def maximum(a: Size, b: Size) -> Size:
    return b if surely_at_most(a, b) else a if surely_at_most(b, a) else _apply("Max", a, b)


def exact_quotient(a: Size, b: Size) -> Size | None:
    """`a / b` if that is a whole number for all dimensions, else None."""
    if isinstance(a, int) and isinstance(b, int):
        return a // b if b and a % b == 0 else None
    return _symbolic_quotient(a, b)


def surely_at_most(a: Size, b: Size) -> bool:
    """Whether `a <= b` can be shown for all dimensions. False means unknown."""
    slack = b - a
    return slack >= 0 if isinstance(slack, int) else _is_nonnegative(slack)


def bounds_of_comparison(direction: str, a: Size, b: Size) -> list[tuple[Size, Size]]:
    """`a` is EQ, NE, LT, LE, GT or GE `b` if in each pair the first is at most the second."""
    if direction == "NE":
        return [(1, maximum(a - b, b - a))]
    ordered = {"LT": [(a + 1, b)], "LE": [(a, b)], "GT": [(b + 1, a)], "GE": [(b, a)]}
    return [(a, b), (b, a)] if direction == "EQ" else ordered[direction]


def dimensions_of(size: Size) -> set[str]:
    if (terms := _terms(size)) is not None:
        return {name for names, _ in terms for name in names}
    return {symbol.name for symbol in _unwrap(size).free_symbols}


def is_linear_in(size: Size, name: str) -> bool:
    """Whether it is that dimension times one size plus another, neither of which has it."""
    if isinstance(size, int) or name not in dimensions_of(size):
        return True
    return size.terms is not None and all(names.count(name) <= 1 for names, _ in size.terms)


def is_polynomial(size: Size) -> bool:
    """Whether `size` is free of `min`, `max` and `floordiv`."""
    return _terms(size) is not None


def function_count(size: Size) -> int:
    """How often `min`, `max` and `floordiv` stand in `size`."""
    if is_polynomial(size):
        return 0
    return sum(str(size).count(f"{name}(") for name in FUNCTION_NAMES)


def dimension_name(size: Size) -> str | None:
    """The dimension's name, if `size` is nothing but one dimension."""
    match _terms(size):
        case (((name,), 1),):
            return name
        case _:
            return None


def minimum_operands(size: Size) -> Shape:
    """The sizes of which `size` is the least; just itself if it is no `min`."""
    if isinstance(size, int) or size.terms is not None or size.expression.func is not _sympy().Min:
        return (size,)
    return tuple(_wrap(argument) for argument in size.expression.args)


def outermost_operation(size: Symbolic) -> tuple[str, Shape]:
    """`+`, `*`, `//`, `min` or `max`, and its operands. The size must be no plain dimension."""
    if size.terms is not None and len(size.terms) > 1:
        return "+", tuple(_from_terms((term,)) for term in size.terms)
    if size.terms is not None:
        names, coefficient = next(iter(size.terms))
        return "*", (*map(dimension, names), coefficient)
    sympy = _sympy()
    expression = size.expression
    if expression.is_Pow:
        return "*", (_wrap(expression.base),) * int(expression.exp)
    if expression.func is sympy.floor:
        return "//", tuple(_wrap(sympy.expand(x)) for x in expression.args[0].as_numer_denom())
    names = {sympy.Add: "+", sympy.Mul: "*", sympy.Min: "min", sympy.Max: "max"}
    return names[expression.func], tuple(map(_wrap, expression.args))


def substitute(size: Size, dimensions: Mapping[str, Size]) -> Size:
    if isinstance(size, int):
        return size
    known = dimensions_of(size) & dimensions.keys()
    return _substitute(size, tuple((name, dimensions[name]) for name in sorted(known)))


def evaluate(size: Size, dimensions: Mapping[str, int]) -> int:
    value = substitute(size, dimensions)
    assert isinstance(value, int), f"{value} has unbound dimensions"
    return value


def nominal(size: Size) -> int:
    return evaluate(size, dict.fromkeys(dimensions_of(size), NOMINAL_DIMENSION))


def format_shape(shape: Iterable[Size]) -> str:
    return f"[{', '.join(map(str, shape))}]"


def parse_shape(parser: AttrParser) -> Shape:
    return tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, lambda: parse(parser)))


def parse(parser: AttrParser) -> Size:
    """Parse sums and products of integers, names, `min`, `max` and `floordiv`."""
    total = -_parse_term(parser) if parser.parse_optional_punctuation("-") else _parse_term(parser)
    while True:
        if parser.parse_optional_punctuation("+"):
            total = total + _parse_term(parser)
        elif parser.parse_optional_punctuation("-"):
            total = total - _parse_term(parser)
        else:
            return total


def _parse_term(parser: AttrParser) -> Size:
    term = _parse_factor(parser)
    while parser.parse_optional_punctuation("*"):
        term = term * _parse_factor(parser)
    return term


def _parse_factor(parser: AttrParser) -> Size:
    if (number := parser.parse_optional_integer(False, False)) is not None:
        return number
    if parser.parse_optional_punctuation("("):
        inner = parse(parser)
        parser.parse_punctuation(")")
        return inner
    if (quoted := parser.parse_optional_str_literal()) is not None:
        return dimension(quoted)
    name = parser.parse_identifier(context_msg=" or a number, as a size")
    if name not in FUNCTION_NAMES:
        return dimension(name)
    with parser.in_parens():
        a = parse(parser)
        parser.parse_punctuation(",")
        b = parse(parser)
    if name == "floordiv" and b == 0:
        parser.raise_error("a size divides by zero")
    return a // b if name == "floordiv" else minimum(a, b) if name == "min" else maximum(a, b)


def _symbol(name: str) -> Any:
    return _sympy().Symbol(name, integer=True, positive=True)


def _terms(size: Size) -> Terms | None:
    if not isinstance(size, int):
        return size.terms
    return (((), size),) if size else ()


def _from_terms(terms: Terms) -> Size:
    if not any(names for names, _ in terms):
        return sum(coefficient for _, coefficient in terms)
    return Symbolic(polynomials.format_terms(terms), terms)


def _unwrap(size: Size) -> Any:
    return _sympy().Integer(size) if isinstance(size, int) else size.expression


def _wrap(expression: Any) -> Size:
    expression = _sympy().expand(expression, deep=expression.is_Add or expression.is_Mul)
    terms: list[tuple[tuple[str, ...], int]] = []
    for term in _sympy().Add.make_args(expression):
        coefficient, factors = term.as_coeff_mul()
        powers = [factor.as_base_exp() for factor in factors]
        if not (coefficient.is_Integer and all(x.is_Symbol and n > 0 for x, n in powers)):
            return Symbolic(_format(expression), None, expression)
        terms.append((tuple(sorted(x.name for x, n in powers for _ in range(n))), int(coefficient)))
    return _from_terms(polynomials.collected(terms))


@cache
def _apply(function: str, a: Size, b: Size) -> Size:
    x = _terms(a)
    y = _terms(b)
    if x is not None and y is not None and function in ("Add", "Mul"):
        is_sum = function == "Add"
        return _from_terms(polynomials.collected(x + y) if is_sum else polynomials.multiply(x, y))
    return _wrap(getattr(_sympy(), function)(_unwrap(a), _unwrap(b)))


@cache
def _floor_divide(a: Size, b: Size) -> Size:
    exact = exact_quotient(a, b)
    return exact if exact is not None else _wrap(_sympy().floor(_unwrap(a) / _unwrap(b)))


@cache
def _symbolic_quotient(a: Size, b: Size) -> Size | None:
    if b == 0:
        return None
    if (x := _terms(a)) is not None and (y := _terms(b)) is not None and len(y) == 1:
        return None if (terms := polynomials.divide(x, *y[0])) is None else _from_terms(terms)
    sympy = _sympy()
    quotient = _unwrap(a) / _unwrap(b)
    if not quotient.is_integer and _unwrap(b).is_Add:
        atoms = {atom: sympy.Dummy(integer=True) for atom in _opaque_atoms(quotient)}
        cancelled = sympy.cancel(quotient.xreplace(atoms))
        quotient = cancelled.xreplace({dummy: atom for atom, dummy in atoms.items()})
    quotient = sympy.expand(quotient)
    whole = all(term.as_numer_denom()[1] == 1 for term in sympy.Add.make_args(quotient))
    return _wrap(quotient) if whole else None


def _opaque_atoms(expression: Any) -> set[Any]:
    sympy = _sympy()
    return expression.atoms(sympy.Min, sympy.Max, sympy.floor)


@cache
def _is_nonnegative(size: Symbolic) -> bool:
    if size.terms is not None:
        return polynomials.is_nonnegative(size.terms)
    return _nonnegative(size.expression)


@cache
def _nonnegative(expression: Any) -> bool:
    sympy = _sympy()
    shift = {s: sympy.Dummy(integer=True, nonnegative=True) + 1 for s in expression.free_symbols}
    if sympy.expand(expression.xreplace(shift)).is_nonnegative:
        return True
    for atom in sorted(expression.atoms(sympy.Min, sympy.Max), key=str)[:1]:
        cases = [_nonnegative(sympy.expand(expression.xreplace({atom: a}))) for a in atom.args]
        weight = expression.coeff(atom)
        linear = weight.is_number and not (expression - weight * atom).has(atom)
        # Adding a max, or taking away a min, is at least as good as any one of its cases.
        best_case_counts = linear and bool(weight > 0) == (atom.func is sympy.Max)
        return any(cases) if best_case_counts else all(cases)
    return False


@cache
def _substitute(size: Symbolic, dimensions: tuple[tuple[str, Size], ...]) -> Size:
    if size.terms is not None:
        known = dict(dimensions)
        parts = (
            own * product(known[name] if name in known else dimension(name) for name in names)
            for names, own in size.terms
        )
        return sum(parts, 0)
    values = {_unwrap(dimension(name)): _unwrap(value) for name, value in dimensions}
    result = size.expression.xreplace(values)
    # A division by a size that came out as 0 belongs to an empty tensor.
    return 0 if result.has(_sympy().zoo, math.nan) else _wrap(result)


def _format(expression: Any) -> str:
    sympy = _sympy()
    if expression.is_Symbol:
        return polynomials.format_name(expression.name)
    if expression.is_Add:
        return polynomials.format_sum(map(_format, expression.args))
    if expression.is_Mul:
        coefficient, factors = expression.as_coeff_mul()
        return polynomials.format_product(coefficient, map(_format, factors))
    if expression.is_Pow:
        return "*".join([_format(expression.base)] * int(expression.exp))
    if expression.func is sympy.floor:
        top, bottom = expression.args[0].as_numer_denom()
        return f"floordiv({_format(sympy.expand(top))}, {_format(sympy.expand(bottom))})"
    if expression.func in (sympy.Min, sympy.Max):
        text, *others = sorted(map(_format, expression.args))
        for other in others:
            text = f"{expression.func.__name__.lower()}({text}, {other})"
        return text
    return str(expression)
