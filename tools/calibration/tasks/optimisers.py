"""Optimiser steps, and the operations on lists of tensors that PyTorch builds them from."""

from functools import partial

from xdsl.ir import SSAValue

from .builder import Binary, Formula, Recipe, TaskBuilder, Ternary, Unary, element_of


def _blend(b: TaskBuilder, average: SSAValue, new: SSAValue, decay: float) -> SSAValue:
    return b.apply("add", b.product(average, decay), b.product(new, 1 - decay))


def _tensors(b: TaskBuilder, count: int) -> list[SSAValue]:
    """The inputs of the weights' size. Versions differ in where the scalars stand among them."""
    size = b.task.input(0).count
    places = [index for index, operand in enumerate(b.task.inputs) if operand.count == size]
    b.task.expect(len(places) == count or (size == 1 and len(places) > count))
    return [b.floats(index, (size,)) for index in places[:count]]


def _adam(b: TaskBuilder) -> list[SSAValue]:
    weights, first, second, gradient = _tensors(b, 4)
    new_first = _blend(b, first, gradient, 0.9)
    new_second = _blend(b, second, b.product(gradient, gradient), 0.999)
    spread = b.apply("add", b.apply("sqrt", b.product(new_second, 1.5)), 1e-8)
    step = b.product(b.apply("div", new_first, spread), 1e-3)
    new_weights = b.apply("sub", b.product(weights, 0.99), step)
    updates = ((weights, new_weights), (first, new_first), (second, new_second))
    return [b.cast(new, element_of(old)) for old, new in updates]


def _momentum(b: TaskBuilder) -> list[SSAValue]:
    weights, velocity, gradient = _tensors(b, 3)
    new_velocity = b.apply("add", b.product(velocity, 0.9), gradient)
    new_weights = b.apply("sub", weights, b.product(new_velocity, 1e-3))
    return [b.cast(new_weights, element_of(weights)), b.cast(new_velocity, element_of(velocity))]


def _for_each(lists: int, formula: Formula, b: TaskBuilder) -> list[SSAValue]:
    """The inputs are `lists` lists of tensors, one after another, and then perhaps scalars."""
    counts = [operand.count for operand in b.task.inputs]
    length = len(b.task.outputs) or len(counts) // lists
    b.task.expect(length > 0 and counts[: lists * length] == counts[:length] * lists)
    results: list[SSAValue] = []
    for index in range(length):
        operands = [b.floats(index + place * length, (counts[index],)) for place in range(lists)]
        results.append(b.cast(formula(b, *operands), element_of(operands[0])))
    return results


def _norm(b: TaskBuilder, x: SSAValue) -> SSAValue:
    return b.apply("sqrt", b.reduce("sum", b.product(x, x), 0))


_OF_ONE_LIST: dict[str, Unary] = {
    "add_scalar": lambda b, x: b.apply("add", x, 0.1),
    "mul_scalar": lambda b, x: b.product(x, 0.9),
    "div_scalar": lambda b, x: b.apply("div", x, 0.9),
    "sqrt": lambda b, x: b.apply("sqrt", x),
    "norm": _norm,
}
_OF_TWO_LISTS: dict[str, Binary] = {
    "add_list": lambda b, x, y: b.apply("add", x, b.product(y, 0.1)),
    "sub_list": lambda b, x, y: b.apply("sub", x, b.product(y, 0.1)),
    "mul_list": lambda b, x, y: b.product(x, y),
    "div_list": lambda b, x, y: b.apply("div", x, y),
    "lerp_scalar": partial(_blend, decay=0.9),
}
_OF_THREE_LISTS: dict[str, Ternary] = {
    "addcmul_scalar": lambda b, x, y, z: b.apply("add", x, b.product(y, z, 0.1)),
    "addcdiv_scalar": lambda b, x, y, z: b.apply("add", x, b.product(b.apply("div", y, z), 0.1)),
}

RECIPES: dict[str, Recipe] = {
    "apply_adam": _adam,
    "apply_adam_w": _adam,
    "apply_momentum": _momentum,
    **{
        f"foreach_{name}": partial(_for_each, lists, formula)
        for lists, formulas in ((1, _OF_ONE_LIST), (2, _OF_TWO_LISTS), (3, _OF_THREE_LISTS))
        for name, formula in formulas.items()
    },
}
