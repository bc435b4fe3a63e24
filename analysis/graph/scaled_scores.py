"""Finds the numbers that attention's scores are multiplied by, so that one product applies all."""

from .space import Space


def scaled_scores(space: Space, node: int) -> tuple[int, float]:
    """The last node that is attention's scores times a number, and that number."""
    total = 1.0
    while len(readers := space.readers(node)) == 1:
        factor = _constant_factor(space, readers[0], node)
        if factor is None or not _is_normal(total * factor):
            break
        node = readers[0]
        total *= factor
    return node, total


def _constant_factor(space: Space, index: int, operand: int) -> float | None:
    """The number that takes `operand` to the node, if there is one and it is a normal f32."""
    node = space.nodes[index]
    others = [argument for argument in node.arguments if argument != operand]
    number = space.nodes[others[0]].constant if len(others) == 1 else None
    if number is None or not _is_normal(number) or not node.element.is_float:
        return None
    if node.applies("div") and node.arguments[0] == operand and _is_normal(1 / number):
        return 1 / number
    return number if node.applies("mul") else None


def _is_normal(number: float) -> bool:
    return 2.0**-126 <= abs(number) <= 2.0**127
