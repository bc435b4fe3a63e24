"""The chip has no f64, so a model may use it only where f32 gives the same result.

That is where values only pass through f64, and in a variance, which torch-mlir widens although two
passes over f32 values lose nothing that matters.
"""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue

from ...analysis.graph.statistics import variance_of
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
            elif name != "stablehlo.convert" or any(variance_of(x) is None for x in computed):
                raise InputError(REFUSAL)
