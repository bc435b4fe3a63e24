"""Converters for the operations that multiply matrices."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from ....dialects.common import sizes
from ....dialects.common.elements import Element
from ....errors import InputError
from ..node import Converter, Node
from ..values import Value, element_of, shape_of

Term = tuple[Value, list[str]]
"""An operand of an Einsum, with a label for each axis."""


def _multiply_integers(node: Node, a: Value, b: Value) -> Value:
    """The cube has no 32-bit integers, so the vector unit sums the products."""
    values = node.values
    rows = values.reshape(a, [*shape_of(a), 1])
    columns = values.reshape(b, [*shape_of(b)[:-2], 1, *shape_of(b)[-2:]])
    terms = values.apply("mul", values.tensor(rows), columns)
    shape = shape_of(terms)
    sums = values.reduce("sum", terms, [len(shape) - 2])
    return values.reshape(sums, [*shape[:-2], shape[-1]])


def multiply(node: Node, a: Value, b: Value) -> Value:
    values = node.values
    left = shape_of(a)
    right = shape_of(b)
    if not left or not right:
        raise InputError("it cannot multiply a scalar")
    is_integer = element_of(a) in (Element.I32, Element.I64)
    if not (is_integer or element_of(a).is_float or element_of(a) is Element.I8):
        raise InputError(f"it cannot multiply {element_of(a)} matrices")
    a, b = values.align(
        [
            a if left[1:] else values.reshape(a, [1, *left]),
            b if right[1:] else values.reshape(b, [*right, 1]),
        ],
        skip=2,
    )
    depth = values.agree(shape_of(a)[-1], shape_of(b)[-2])
    a = values.resize(a, len(shape_of(a)) - 1, depth)
    b = values.resize(b, len(shape_of(b)) - 2, depth)
    if is_integer:
        product = _multiply_integers(node, a, b)
    else:
        product = values.build.matmul(values.tensor(a), values.tensor(b))
    *batch, rows, columns = shape_of(product)
    return values.reshape(
        product, [*batch, *([rows] if left[1:] else []), *([columns] if right[1:] else [])]
    )


def gemm(node: Node) -> Value:
    values = node.values
    get = node.attributes.get

    def flipped(x: Value) -> Value:
        if len(shape_of(x)) == 1:
            return x
        *batch, rows, columns = range(len(shape_of(x)))
        return values.transpose(x, [*batch, columns, rows])

    a, b = (flipped(node[i]) if get(key) else node[i] for i, key in enumerate(("transA", "transB")))

    def scaled(x: Value, factor: float) -> Value:
        return x if factor == 1 else values.build.apply("mul", values.tensor(x), factor)

    result = scaled(multiply(node, a, b), get("alpha", 1.0))
    addend = node.optional(2)
    beta = get("beta", 1.0)
    if addend is None or beta == 0:
        return result
    return values.apply("add", result, scaled(addend, beta))


def _labels(text: str, rank: int) -> list[str]:
    """The axes of an ellipsis are numbered from the right, so that they broadcast."""
    before, ellipsis, after = text.partition("...")
    count = rank - len(before + after)
    if not re.fullmatch("[A-Za-z]*", before + after) or count < 0 or (count and not ellipsis):
        raise InputError(f"the term '{text}' does not suit an operand of rank {rank}")
    return [*before, *map(str, range(count, 0, -1)), *after]


def _arranged(node: Node, term: Term, *groups: Sequence[str]) -> Value:
    """With one axis for each group of labels."""
    x, labels = term
    extents = dict(zip(labels, shape_of(x), strict=True))
    x = node.values.transpose(x, [labels.index(label) for group in groups for label in group])
    return node.values.reshape(x, [sizes.product(extents[a] for a in group) for group in groups])


def _summed(node: Node, term: Term, kept: Collection[str]) -> Term:
    x, labels = term
    shape = shape_of(x)
    axes = [axis for axis, label in enumerate(labels) if label in kept]
    x = node.values.reduce("sum", x, [axis for axis in range(len(shape)) if axis not in axes])
    return node.values.reshape(x, [shape[axis] for axis in axes]), [labels[axis] for axis in axes]


def _diagonal(node: Node, term: Term) -> Term:
    (x, labels) = term
    values = node.values
    for axis, label in enumerate(labels):
        if (first := labels.index(label)) != axis:
            positions = (values.positions(shape_of(x), a, on_chip=True) for a in (first, axis))
            zero = np.zeros((), element_of(x).dtype)
            x = values.apply("where", values.apply("equal", *positions), x, zero)
    return _summed(
        node, (x, [a if labels.index(a) == n else "" for n, a in enumerate(labels)]), labels
    )


def _contract(node: Node, left: Term, right: Term, kept: Collection[str]) -> Term:
    left, right = _summed(node, left, {*kept, *right[1]}), _summed(node, right, {*kept, *left[1]})
    of_left, of_right = (dict(zip(own, shape_of(x), strict=True)) for x, own in (left, right))
    batch = [label for label in of_left if label in of_right and label in kept]
    inner = [label for label in of_left if label not in kept]
    rows = [a for a in of_left if a not in of_right]
    columns = [a for a in of_right if a not in of_left]
    labels = [*batch, *rows, *columns]
    apart = [[label] for label in batch]
    broadcasts = any(1 in (of_left[a], of_right[a]) and of_left[a] != of_right[a] for a in inner)
    if not inner or broadcasts or not element_of(left[0]).is_float:
        order = [*labels, *inner]
        a = _arranged(node, left, *([label] if label in left[1] else [] for label in order))
        b = _arranged(node, right, *([label] if label in right[1] else [] for label in order))
        return _summed(node, (node.values.apply("mul", a, b), order), labels)
    a = _arranged(node, left, *apart, rows, inner)
    b = _arranged(node, right, *apart, inner, columns)
    product = multiply(node, a, b)
    shape = [*shape_of(product)[:-2], *(of_left[a] for a in rows), *(of_right[a] for a in columns)]
    return node.values.reshape(product, shape), labels


def _einsum(node: Node) -> Value:
    given, arrow, wanted = node.attribute("equation").decode().replace(" ", "").partition("->")
    if len(texts := given.split(",")) != len(node.operands):
        raise InputError(f"its equation has {len(texts)} terms for {len(node.operands)} inputs")
    terms = [
        (x, _labels(text, len(shape_of(x)))) for x, text in zip(node.operands, texts, strict=True)
    ]
    counts = Counter(label for _, labels in terms for label in labels)
    if not arrow:
        wanted = "..." + "".join(sorted(a for a in counts if a.isalpha() and counts[a] == 1))
    hidden = sum(label.isdigit() for label in counts) * ("..." in wanted)
    result = _labels(wanted, len(wanted.replace("...", "")) + hidden)
    if len(set(result)) < len(result) or not set(result) <= counts.keys():
        raise InputError(f"its result '{wanted}' repeats a letter, or has one that no input has")
    total, *others = (_diagonal(node, term) for term in terms)
    for number, term in enumerate(others, 1):
        total = _contract(node, total, term, {*result, *(a for _, x in others[number:] for a in x)})
    return _arranged(node, _summed(node, total, result), *([label] for label in result))


CONVERTERS: dict[str, Converter] = {
    "MatMul": lambda node: multiply(node, node[0], node[1]),
    "Gemm": gemm,
    "Einsum": _einsum,
}
