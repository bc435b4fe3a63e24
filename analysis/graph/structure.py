"""Keys by which equal work is recognised, so that the layers of a model are analysed once."""

from collections.abc import Hashable, Sequence

from xdsl.ir import Operation, SSAValue


def values_of(op: Operation) -> tuple[SSAValue, ...]:
    return *op.operands, *op.results


def signature(op: Operation) -> Hashable:
    """All that decides what an operation computes, but for its operands and its types."""
    return type(op), *op.properties.items()


def wiring(mentioned: Sequence[SSAValue]) -> tuple[tuple[int, ...], list[SSAValue]]:
    """Number each value where it first appears. Returns the numbers, and the value of each.

    Take the `values_of` some operations, one after another. Two such lists of operations compute
    the same if their signatures, their wiring and the types of their values are equal.
    """
    # Hashing a value runs Python code, but hashing its id does not.
    ids = list(map(id, mentioned))
    values = dict(zip(ids, mentioned, strict=True))
    numbers = {value_id: number for number, value_id in enumerate(values)}
    return tuple(map(numbers.__getitem__, ids)), list(values.values())
