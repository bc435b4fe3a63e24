"""Recognises an activation by its values.

Exporters spell GELU in many ways, and `erf` as a long polynomial with several pieces. All of them
are elementwise functions of one tensor, so each is evaluated on many numbers and compared.
"""

import math
from collections.abc import Callable

import numpy as np
from xdsl.ir import Block, SSAValue

from ....dialects import graph
from ....dialects.common.elements import Array
from ....dialects.common.functions import FUNCTIONS
from ....dialects.graph.builder import number_of
from ....dialects.model import tensor_type

_TOLERANCE = 1e-6
"""Of an error, relative to the result. It admits constants that are rounded to f32."""
_EXACT = 1e-12
_CANDIDATES = 4
"""How many of the tensors that a value is a function of are tried, from the nearest on."""
_ERF: Callable[..., Array] = FUNCTIONS["erf"].reference


def _gelu_by_tanh(x: Array) -> Array:
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


_ACTIVATIONS: dict[tuple[str, str], Callable[[Array], Array]] = {
    ("gelu", "erf"): lambda x: 0.5 * x * (1 + _ERF(x / math.sqrt(2))),
    ("gelu", "tanh"): _gelu_by_tanh,
    ("function", "erf"): _ERF,
    ("function", "sigmoid"): FUNCTIONS["sigmoid"].reference,
}


def _probes(constants: set[float]) -> Array:
    """A piecewise function changes its course at its constants, so those are among them."""
    magnitudes = [np.linspace(0, 12, 769), np.geomspace(1e-6, 3e38, 160), np.abs([*constants, 1.0])]
    finite = np.unique(np.concatenate(magnitudes))
    finite = finite[np.isfinite(finite)]
    return np.concatenate([finite, -finite, [math.nan]])


class Activations:
    def __init__(self, block: Block):
        self._source: dict[SSAValue, SSAValue] = {}
        """For an elementwise result, the nearest tensor that alone decides it."""
        constants = {op.number for op in block.ops if isinstance(op, graph.SplatOp)}
        self._probes = _probes(constants)
        with np.errstate(all="ignore"):
            self._expected = {key: f(self._probes) for key, f in _ACTIVATIONS.items()}
        self._values: dict[tuple[SSAValue, SSAValue], Array] = {}
        self._steps: dict[SSAValue, tuple[str, tuple[SSAValue | float, ...]]] = {}
        for op in block.ops:
            if isinstance(op, graph.ElementwiseOp):
                self._note(op)

    def _note(self, op: graph.ElementwiseOp) -> None:
        operands = tuple(x if (number := number_of(x)) is None else number for x in op.operands)
        chains = [[x, *self._sources(x)] for x in operands if isinstance(x, SSAValue)]
        shared = (x for x in chains[0] if all(x in chain for chain in chains)) if chains else ()
        source = next(iter(shared), None)
        if source is not None:
            self._source[op.results[0]] = source
            self._steps[op.results[0]] = op.FUNCTION, operands

    def _sources(self, value: SSAValue) -> list[SSAValue]:
        chain: list[SSAValue] = []
        while value in self._source:
            value = self._source[value]
            chain.append(value)
        return chain

    def _evaluated(self, value: SSAValue, x: SSAValue) -> Array:
        """At each probe for x. The steps may be hundreds deep, so this does not recurse."""
        self._values[x, x] = self._probes
        pending = [value]
        while pending:
            function, operands = self._steps[pending[-1]]
            missing = [
                y for y in operands if isinstance(y, SSAValue) and (y, x) not in self._values
            ]
            if missing:
                pending += missing
                continue
            arrays = (
                self._values[y, x] if isinstance(y, SSAValue) else np.float64(y) for y in operands
            )
            self._values[pending.pop(), x] = FUNCTIONS[function].reference(*arrays)
        return self._values[value, x]

    def _is_close(self, actual: Array, key: tuple[str, str]) -> bool:
        expected = self._expected[key]
        if key[1] == "sigmoid":  # It is spelt without rounded constants, and its tails matter.
            return np.allclose(actual, expected, _EXACT, 1e-300, equal_nan=True)
        # The error must vanish at 0, so that a small term that was added is no rounding.
        allowed = _TOLERANCE * (np.abs(expected) + np.minimum(np.abs(self._probes), 1))
        return bool(
            np.all((np.abs(actual - expected) <= allowed) | np.isnan(actual) & np.isnan(expected))
        )

    def _applies(self, function: str, value: SSAValue, x: SSAValue) -> bool:
        """Whether any step from x to the value is that function."""
        reached = [value]
        for step in reached:
            own, operands = self._steps[step]
            if own == function:
                return True
            reached += [
                y for y in operands if isinstance(y, SSAValue) and y is not x and y not in reached
            ]
        return False

    def simpler(self, value: SSAValue, build: graph.GraphBuilder) -> SSAValue | None:
        for x in self._sources(value)[:_CANDIDATES]:
            is_one_step = self._steps[value][1] == (x,)
            if x.type != value.type or is_one_step:
                continue
            with np.errstate(all="ignore"):
                actual = self._evaluated(value, x)
                matches = [key for key in self._expected if self._is_close(actual, key)]
            for kind, name in matches:
                if kind == "gelu":
                    return build.add(graph.GeluOp([x], tensor_type(x), form=name))
                # Whatever follows the function itself is on purpose, such as a clamp before a log.
                if not self._applies(name, value, x):
                    return build.apply(name, x)
        return None
