"""Sums of products of named dimensions. Most sizes are no more, and need no sympy."""

import re
from collections import Counter
from collections.abc import Iterable

from xdsl.dialects.builtin import StringAttr

Terms = tuple[tuple[tuple[str, ...], int], ...]
"""Each product's sorted names, with its coefficient, which is not 0."""
FUNCTION_NAMES = ("min", "max", "floordiv")


def collected(terms: Iterable[tuple[tuple[str, ...], int]]) -> Terms:
    sums = Counter[tuple[str, ...]]()
    for names, coefficient in terms:
        sums[names] += coefficient
    return tuple(sorted(term for term in sums.items() if term[1]))


def multiply(a: Terms, b: Terms) -> Terms:
    return collected((tuple(sorted(x + y)), m * n) for x, m in a for y, n in b)


def divide(a: Terms, names: tuple[str, ...], coefficient: int) -> Terms | None:
    """By one term. None if that leaves a fraction."""
    divisor = Counter(names)
    if any(own % coefficient or not divisor <= Counter(x) for x, own in a):
        return None
    return collected(
        (tuple(sorted((Counter(x) - divisor).elements())), n // coefficient) for x, n in a
    )


def is_nonnegative(a: Terms) -> bool:
    """Shown by writing each dimension as 1 more than a number that is not negative."""
    shifted: list[tuple[tuple[str, ...], int]] = []
    for names, coefficient in a:
        term: Terms = (((), coefficient),)
        for name in names:
            term = multiply(term, (((), 1), ((name,), 1)))
        shifted += term
    return all(coefficient > 0 for _, coefficient in collected(shifted))


def format_name(name: str) -> str:
    plain = re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and name not in FUNCTION_NAMES
    return name if plain else str(StringAttr(name))


def format_product(coefficient: int, factors: Iterable[str]) -> str:
    if not (product := "*".join(sorted(factors))):
        return str(coefficient)
    return {1: "", -1: "-"}.get(coefficient, f"{coefficient}*") + product


def format_sum(terms: Iterable[str]) -> str:
    ordered = sorted(terms, key=lambda term: (term[0] == "-", term.isdigit(), term))
    return " + ".join(ordered).replace("+ -", "- ")


def format_terms(a: Terms) -> str:
    return format_sum(format_product(own, map(format_name, names)) for names, own in a)
