"""Converters for RNN, GRU and LSTM.

One matmul takes the inputs of all the steps. A loop then does the rest, and its two directions run
side by side.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from xdsl.ir import SSAValue

from ....dialects.common.sizes import Size
from ....errors import InputError
from ..node import Converter, Node
from ..refusals import Unsupported
from ..values import Value, dtype_of, fixed, known_sizes, shape_of
from .activations import DEFAULT_PARAMETERS, activate
from .contractions import multiply
from .formula import Formula
from .loops import repeat

_W, _R, _B, _LENGTHS, _FIRST_STATE, _P = 1, 2, 3, 4, 5, 7
"""ONNX's inputs: the weights for the input and for the state, the biases, and the peepholes."""
_Activation = Callable[[Value], Value]


def _activations(node: Node, defaults: Sequence[str], directions: int) -> Iterator[_Activation]:
    f = Formula(node)
    names = [name.decode() for name in f.get("activations", ())] or list(defaults) * directions
    if len(names) < len(defaults) * directions:
        raise InputError(f"it needs {len(defaults) * directions} activations, not {len(names)}")
    given = [iter(f.get(f"activation_{name}", ())) for name in ("alpha", "beta")]
    for name in names:
        if name.lower() not in DEFAULT_PARAMETERS:
            raise Unsupported(f"its activation '{name}' is not supported")
        parameters = DEFAULT_PARAMETERS[name.lower()]
        own = [next(values, default) for values, default in zip(given, parameters, strict=False)]
        yield partial(activate, f, name.lower(), own)


@dataclass(frozen=True)
class _Direction:
    """The weights of one direction, and the ways in which a cell uses them."""

    node: Node
    number: int
    activations: Sequence[_Activation]

    @property
    def f(self) -> Formula:
        return Formula(self.node)

    @property
    def width(self) -> int:
        return fixed(shape_of(self.node[_R])[-1])

    def own(self, index: int) -> Value | None:
        """This direction's part of an input."""
        given = self.node.optional(index)
        return None if given is None else self.node.values.gather(given, np.array(self.number), 0)

    def gates(self, x: Value, first: int, count: int = 1, axis: int = -1) -> Value:
        axis %= len(shape_of(x))
        return self.node.values.slice(x, axis, first * self.width, count * self.width, 1)

    def times(self, x: Value, index: int, first: int, count: int) -> Value:
        """The product with some gates' weights."""
        weights = self.own(index)
        assert weights is not None
        own = self.gates(weights, first, count, axis=0)
        return multiply(self.node, x, self.node.values.transpose(own, [1, 0]))

    def activated(self, which: int, x: Value) -> Value:
        if (limit := self.f.get("clip")) is not None:
            x = self.f("max", self.f("min", x, limit), -limit)
        return self.activations[which](x)


def _plain_cell(own: _Direction, given: Value, state: Sequence[Value]) -> list[Value]:
    return [own.activated(0, own.f("add", given, own.times(state[0], _R, 0, 1)))]


def _resets_last(node: Node) -> bool:
    return bool(node.attributes.get("linear_before_reset"))


def _gru_cell(own: _Direction, given: Value, state: Sequence[Value]) -> list[Value]:
    """The gates come in the order update, reset, candidate."""
    f = own.f
    (hidden,) = state
    recurrent = own.times(hidden, _R, 0, 3 if _resets_last(own.node) else 2)
    update, reset = (
        own.activated(0, f("add", own.gates(given, n), own.gates(recurrent, n))) for n in (0, 1)
    )
    if _resets_last(own.node):
        earlier = own.gates(recurrent, 2)
        if (biases := own.own(_B)) is not None:
            earlier = f("add", earlier, own.gates(biases, 5))
        earlier = f("mul", reset, earlier)
    else:
        earlier = own.times(f("mul", reset, hidden), _R, 2, 1)
    candidate = own.activated(1, f("add", own.gates(given, 2), earlier))
    return [f("add", f("mul", f("sub", 1, update), candidate), f("mul", update, hidden))]


def _lstm_cell(own: _Direction, given: Value, state: Sequence[Value]) -> list[Value]:
    """The gates come in the order input, output, forget, cell."""
    f = own.f
    hidden, cell = state
    recurrent = own.times(hidden, _R, 0, 4)
    peepholes = own.own(_P)

    def total(gate: int) -> Value:
        return f("add", own.gates(given, gate), own.gates(recurrent, gate))

    def opening(gate: int, seen: Value) -> Value:
        x = total(gate)
        if peepholes is not None:
            x = f("add", x, f("mul", seen, own.gates(peepholes, gate)))
        return own.activated(0, x)

    entering = opening(0, cell)
    staying = f("sub", 1, entering) if f.get("input_forget") else opening(2, cell)
    cell = f("add", f("mul", staying, cell), f("mul", entering, own.activated(1, total(3))))
    return [f("mul", opening(1, cell), own.activations[2](cell)), cell]


@dataclass(frozen=True)
class _Kind:
    cell: Callable[[_Direction, Value, Sequence[Value]], list[Value]]
    gates: int
    states: int
    activations: tuple[str, ...]


def _projected_inputs(kind: _Kind, own: _Direction, x: Value) -> Value:
    """With both biases, but for the one that a GRU's reset gate scales."""
    values = own.node.values
    projected = own.times(x, _W, 0, kind.gates)
    if (biases := own.own(_B)) is None:
        return projected
    recurrent = own.gates(biases, kind.gates, kind.gates)
    if kind.cell is _gru_cell and _resets_last(own.node):
        recurrent = values.padded(
            own.gates(recurrent, 0, 2), 0, 0, own.width, np.zeros((), dtype_of(x))
        )
    return own.f("add", projected, own.f("add", own.gates(biases, 0, kind.gates), recurrent))


def _recurrent(kind: _Kind, node: Node) -> list[Value]:
    values = node.values
    f = Formula(node)
    order = node.attributes.choice("direction", "forward", "reverse", "bidirectional")
    backwards = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[order]
    is_batch_first = node.attributes.choice("layout", 0, 1)

    def time_first(x: Value) -> Value:
        return values.transpose(x, [1, 0, 2]) if is_batch_first else x

    x = time_first(node[0])
    steps, batch, _ = shape_of(x)
    activations = list(_activations(node, kind.activations, len(backwards)))
    each = len(kind.activations)
    directions = [_Direction(node, n, activations[n * each :]) for n in range(len(backwards))]
    width = directions[0].width
    if shape_of(node[_R]) != (len(directions), kind.gates * f.get("hidden_size", width), width):
        raise InputError("its recurrent weights do not suit its direction and hidden_size")
    projected = [_projected_inputs(kind, own, x) for own in directions]
    lengths = node.optional(_LENGTHS)
    if lengths is not None:
        values.agree(batch, shape_of(lengths)[0])
        # A gather of the possible lengths reports one that is too long.
        possible = values.positions((steps + 1,), 0, on_chip=isinstance(lengths, SSAValue))
        checked = values.gather(possible, values.resize(lengths, 0, batch), 0)
        lengths = values.reshape(checked, (batch, 1))

    def initial(own: _Direction, state: int) -> Value:
        if (given := node.optional(_FIRST_STATE + state)) is None:
            return values.broadcast(np.zeros((), dtype_of(x)), (batch, width))
        values.agree(batch, shape_of(time_first(given))[1])
        return values.resize(values.gather(time_first(given), np.array(own.number), 0), 0, batch)

    def trip(
        number: Size, carried: Sequence[Value]
    ) -> tuple[list[Value], list[tuple[Value, Size]]]:
        following: list[Value] = []
        outputs: list[tuple[Value, Size]] = []
        for own, inputs, is_backwards in zip(directions, projected, backwards, strict=True):
            time = steps - 1 - number if is_backwards else number
            given = values.reshape(values.slice(inputs, 0, time, 1, 1), shape_of(inputs)[1:])
            old = carried[own.number * kind.states :][: kind.states]
            new = kind.cell(own, given, old)
            output = new[0]
            if lengths is not None:
                is_active = f("less", values.cast(known_sizes(time), dtype_of(lengths)), lengths)
                new = [f("where", is_active, *pair) for pair in zip(new, old, strict=True)]
                output = f("where", is_active, output, 0)
            following += new
            outputs.append((output, time))
        return following, outputs

    start = [initial(own, state) for own in directions for state in range(kind.states)]
    last, outputs = repeat(values, steps, start, trip)
    if lengths is not None:
        last = [f("where", f("less", 0, lengths), state, 0) for state in last]
    y = values.concat([values.reshape(x, (steps, 1, batch, width)) for x in outputs], 1)
    results = [values.transpose(y, [2, 0, 1, 3]) if is_batch_first else y]
    for state in range(kind.states):
        own_states = [values.reshape(x, (1, batch, width)) for x in last[state :: kind.states]]
        results.append(time_first(values.concat(own_states, 0)))
    return results


CONVERTERS: dict[str, Converter] = {
    "RNN": partial(_recurrent, _Kind(_plain_cell, 1, 1, ("Tanh",))),
    "GRU": partial(_recurrent, _Kind(_gru_cell, 3, 1, ("Sigmoid", "Tanh"))),
    "LSTM": partial(_recurrent, _Kind(_lstm_cell, 4, 2, ("Sigmoid", "Tanh", "Tanh"))),
}
