"""The chip has no f64, so a model may use it only where f32 gives the same result.

That is where values only pass through f64, and in a variance, which torch-mlir widens although two
passes over f32 values lose nothing that matters.
"""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue

from ...analysis.graph.statistics import Product, operands_of, squared
from ...dialects import graph
from ...errors import InputError
from .operation import Site, Tensor, name_of_op

REFUSAL = "the chip has no f64, so it is supported only in constants and in a variance"
_ONLY_MOVE = {
    f"stablehlo.{name}"
    for name in (
        "convert",
        "reshape",
        "dynamic_reshape",
        "broadcast_in_dim",
        "dynamic_broadcast_in_dim",
        "transpose",
    )
}


class Doubles:
    def __init__(self) -> None:
        self._computed: set[SSAValue] = set()
        """The values that stand for results of arithmetic in f64."""

    def follow(self, site: Site, results: Sequence[Tensor]) -> None:
        wide = [x.value for x in site.operands if x.is_double and isinstance(x.value, SSAValue)]
        name = name_of_op(site.op)
        if not wide or name in ("func.call", "shape.assuming"):
            return
        computed = [value for value in wide if value in self._computed]
        for result in results:
            if isinstance(result.value, np.ndarray):  # It is a shape.
                continue
            if result.is_double:
                if computed or name not in _ONLY_MOVE:
                    self._computed.add(result.value)
            elif name != "stablehlo.convert" or not all(map(_is_variance, computed)):
                raise InputError(REFUSAL)


def _unmoved(value: SSAValue) -> SSAValue:
    while isinstance(op := value.owner, graph.ReshapeOp | graph.TransposeOp | graph.BroadcastOp):
        value = op.source
    return value


def _summed(value: SSAValue) -> SSAValue | None:
    """x, if the value is a multiple of a sum of x along one axis or several."""
    product = Product.of(_unmoved(value))
    if len(product.above) != 1 or product.below:
        return None
    total = x = _unmoved(product.above[0])
    while isinstance(op := x.owner, graph.ReduceOp) and op.kind.data == "sum":
        x = _unmoved(op.source)
    return None if x is total else x


def _is_variance(value: SSAValue) -> bool:
    squares = _summed(value)
    deviation = None if squares is None else squared(squares)
    operands = () if deviation is None else operands_of(_unmoved(deviation), "sub")
    return bool(operands) and _summed(operands[1]) is _unmoved(operands[0])
