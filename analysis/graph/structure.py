"""Keys by which equal work is recognised, so that the layers of a model are analysed once."""

from collections.abc import Hashable, Iterable, Sequence

from xdsl.ir import Operation, SSAValue


def signature(op: Operation) -> Hashable:
    """All that decides what an operation computes from its operands."""
    return type(op), op.result_types, op.operand_types, tuple(op.properties.items())


def wiring(
    ops: Iterable[Operation], outputs: Sequence[SSAValue]
) -> tuple[tuple[int, ...], list[SSAValue]]:
    """How the operations are connected, and the values that the numbers in that stand for.

    Each value is numbered where it first appears. So two lists of operations with equal
    signatures and an equal wiring compute the same.
    """
    numbers: dict[SSAValue, int] = {}
    found: list[int] = []
    for op in ops:
        for value in (*op.operands, *op.results):
            found.append(numbers.setdefault(value, len(numbers)))
    found += [numbers.setdefault(value, len(numbers)) for value in outputs]
    return tuple(found), list(numbers)
