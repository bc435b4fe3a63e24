"""Steps that only integers or bools have."""

import numpy as np

from sfumato.tests.fuzz.number_steps import in_any_order
from sfumato.tests.fuzz.ranges import require


def divide(graph, x):
    divisor = graph.constant(graph.pick((1, -1, 2, 3, -4, 7, 1000)), x.dtype)
    return graph.emit("Div", x, divisor)


def through_float(graph, x):
    """No `dtype` may round a float that only stands for an integer."""
    with graph.kept_in_f32():
        factor = graph.constant(graph.pick((1, 2, 0.5, -1.5)), np.float32)
        return graph.cast(graph.emit("Mul", graph.cast(x, np.float32), factor), x.dtype)


def square_modulo(graph, x):
    """The square may leave 32 bits, and then the run may stop. The result never does."""
    require(x.dtype == np.int64)
    with graph.allowing_overflow():
        square = graph.emit("Mul", x, x)
    result = graph.emit("Mod", square, graph.constant(1_000_003))
    if any((run.value >= 2**31).any() for run in square.runs):
        graph.may_overflow = True
    return result


def logic(graph, x):
    if graph.chance(0.3):
        return graph.emit("Not", x)
    op = graph.pick(("And", "Equal", "Or", "Xor"))
    return graph.emit(op, *in_any_order(graph, x, graph.partner(x)))


def select(graph, condition):
    dtype = np.dtype(graph.pick((np.float32, np.float32, np.int64)))
    branches = [graph.partner(condition, dtype) for _ in range(2)]
    return graph.emit("Where", condition, *branches)


def to_number(graph, x):
    return graph.cast(x, graph.pick((np.float32, np.float32, np.int32, np.int64)))


INTEGER_STEPS = (divide, divide, through_float, square_modulo, to_number, to_number)
BOOL_STEPS = (logic, logic, select, select, select, to_number)
