"""Recognises softmax and norms by their structure."""

import math

from xdsl.ir import SSAValue

from ....analysis.graph.statistics import (
    Product,
    centred,
    is_one_for_each_row,
    mean_square_of,
    one_pass_variance_of,
    operands_of,
    unreshaped,
    variance_of,
)
from ....dialects import graph
from ....dialects.common import sizes
from ....dialects.graph.builder import element_of, number_of, shape_of
from ....dialects.model import tensor_type


def _reduction(value: SSAValue, kind: str, x: SSAValue) -> int | None:
    """The axis, if the value is that reduction of x and broadcasts back along it."""
    op = unreshaped(value).owner
    if not isinstance(op, graph.ReduceOp) or op.kind.data != kind or op.source is not x:
        return None
    return op.along if is_one_for_each_row(value, x, op.along) else None


def as_softmax(value: SSAValue, build: graph.GraphBuilder) -> SSAValue | None:
    quotient = operands_of(value, "div")
    exponent = operands_of(quotient[0], "exp") if quotient else ()
    difference = operands_of(exponent[0], "sub") if exponent else ()
    if not difference:
        return None
    x, peak = difference
    axis = _reduction(peak, "max", x)
    if axis is None or axis != _reduction(quotient[1], "sum", quotient[0]) or x.type != value.type:
        return None
    return build.add(graph.SoftmaxOp([x], tensor_type(x), axis=axis))


def _is_along_the_row(value: SSAValue) -> bool:
    return sizes.product(shape_of(value)[:-1]) == 1


def as_norm(value: SSAValue, build: graph.GraphBuilder) -> SSAValue | None:
    terms = operands_of(value, "add")
    forms = [(terms[0], terms[1]), (terms[1], terms[0])] if terms else [(value, None)]
    for scaled, shift in forms:
        found = _scaled_norm(scaled)
        if found is None:
            continue
        kind, x, scale, epsilon = found
        takes_shift = shift is None or (kind is graph.LayerNormOp and _is_along_the_row(shift))
        if takes_shift and x.type == value.type:
            scale = scale or build.splat(1, element_of(x))
            operands = [x, scale] if shift is None else [x, scale, shift]
            return build.add(kind(operands, tensor_type(x), epsilon=epsilon))
    return None


def _scaled_norm(
    value: SSAValue,
) -> tuple[type[graph.GraphOp], SSAValue, SSAValue | None, float] | None:
    """The kind of norm, its operand, its scale if it has one, and its epsilon."""
    for root in Product.of(value).below:
        under_root = operands_of(root, "sqrt")
        terms = operands_of(unreshaped(under_root[0]), "add") if under_root else ()
        for statistic, constant in (terms, terms[::-1]) if terms else ():
            epsilon = number_of(constant)
            variance = variance_of(statistic) or one_pass_variance_of(statistic)
            found = variance or mean_square_of(statistic)
            if found is None or epsilon is None:
                continue
            x, axis = found
            product = Product.of(value, whole=x)
            rows = [y for y in product.above if (centred(y, axis) if variance else y) is x]
            scales = [y for y in product.above if y not in rows]
            if (
                axis == len(shape_of(x)) - 1
                and is_one_for_each_row(root, x, axis)
                and product.below == [root]
                and math.isclose(product.coefficient, 1, rel_tol=1e-7)
                and len(rows) == 1
                and len(scales) <= 1
                and all(map(_is_along_the_row, scales))
            ):
                kind = graph.LayerNormOp if variance else graph.RmsNormOp
                return kind, x, next(iter(scales), None), epsilon
    return None
