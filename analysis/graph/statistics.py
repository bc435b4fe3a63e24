"""Finds means and variances that are spelt out in sums, products and quotients."""

import math
from dataclasses import dataclass, field

from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.common import sizes
from ...dialects.common.sizes import Shape
from ...dialects.graph.builder import number_of, shape_of
from ...dialects.graph.primitives import with_size

_MAX_FACTORS = 8


def operands_of(value: SSAValue, function: str) -> tuple[SSAValue, ...]:
    """Those of the elementwise function that gives the value. Empty if another operation does."""
    op = value.owner
    return tuple(op.operands) if isinstance(op, graph.ELEMENTWISE[function]) else ()


def _without_units(shape: Shape) -> list[sizes.Size]:
    return [size for size in shape if size != 1]


def unreshaped(value: SSAValue) -> SSAValue:
    """The value before any reshapes that only add or drop axes of size 1."""
    while isinstance(op := value.owner, graph.ReshapeOp):
        if _without_units(shape_of(op.source)) != _without_units(shape_of(value)):
            break
        value = op.source
    return value


@dataclass
class Product:
    """`coefficient` times each of `above`, over each of `below`."""

    coefficient: float = 1.0
    above: list[SSAValue] = field(default_factory=list[SSAValue])
    below: list[SSAValue] = field(default_factory=list[SSAValue])

    @staticmethod
    def of(value: SSAValue, whole: SSAValue | None = None) -> "Product":
        """`whole` stays one factor, even if it is a product itself."""
        product = Product()
        pending = [(value, True)]
        while pending:
            factor, is_above = pending.pop()
            number = number_of(factor)
            is_short = len(pending) + len(product.above) + len(product.below) < _MAX_FACTORS
            parts = (
                ()
                if factor is whole or not is_short
                else operands_of(factor, "mul") or operands_of(factor, "div")
            )
            if number:
                product.coefficient *= number if is_above else 1 / number
            elif parts:
                pending.append((parts[0], is_above))
                pending.append((parts[1], is_above == bool(operands_of(factor, "mul"))))
            else:
                (product.above if is_above else product.below).append(factor)
        return product


def mean_of(value: SSAValue) -> graph.ReduceOp | None:
    """The sum that the value is the mean of, but for axes of size 1."""
    product = Product.of(unreshaped(value))
    if len(product.above) != 1 or product.below:
        return None
    op = unreshaped(product.above[0]).owner
    if not isinstance(op, graph.ReduceOp) or op.kind.data != "sum":
        return None
    length = shape_of(op.source)[op.along]
    is_mean = isinstance(length, int) and math.isclose(
        product.coefficient * length, 1, rel_tol=1e-6
    )
    return op if is_mean and sizes.product(shape_of(value)) == op.type.count else None


def is_one_for_each_row(value: SSAValue, x: SSAValue, axis: int) -> bool:
    """Whether it has the shape of `x`, but for a size of 1 along the axis."""
    return shape_of(value) == with_size(shape_of(x), axis, 1)


def centred(value: SSAValue, axis: int) -> SSAValue | None:
    """x, if the value is x less its mean along the axis."""
    operands = operands_of(value, "sub")
    if not operands:
        return None
    x, mean = operands
    total = mean_of(mean)
    is_own = total is not None and total.source is x and total.along == axis
    return x if is_own and is_one_for_each_row(mean, x, axis) else None


def squared(value: SSAValue) -> SSAValue | None:
    operands = operands_of(value, "mul")
    if isinstance(op := value.owner, graph.PowOp) and number_of(op.operands[1]) == 2:
        return op.source
    return operands[0] if operands and operands[0] is operands[1] else None


def mean_square_of(value: SSAValue) -> tuple[SSAValue, int] | None:
    """x and an axis, if the value is the mean of x's squares along that axis."""
    total = mean_of(value)
    x = None if total is None else squared(total.source)
    return None if total is None or x is None else (x, total.along)


def variance_of(value: SSAValue) -> tuple[SSAValue, int] | None:
    """x and an axis, if the value is the mean square of x less its mean along that axis."""
    found = mean_square_of(value)
    x = None if found is None else centred(*found)
    return None if found is None or x is None else (x, found[1])


def one_pass_variance_of(value: SSAValue) -> tuple[SSAValue, int] | None:
    """The same for the mean square less the squared mean, which may be kept from going negative."""
    value = unreshaped(value)
    (difference,) = operands_of(value, "relu") or (value,)
    operands = operands_of(unreshaped(difference), "sub")
    if not operands or shape_of(operands[0]) != shape_of(operands[1]):
        return None
    found = mean_square_of(operands[0])
    mean = squared(unreshaped(operands[1]))
    total = None if mean is None else mean_of(mean)
    return found if total is not None and found == (total.source, total.along) else None
