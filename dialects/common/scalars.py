"""The `arith` operations that scalar code may use, and what they compute on 64-bit integers."""

import operator
from collections.abc import Callable

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, i1
from xdsl.ir import Operation, SSAValue
from xdsl.utils.hints import isa


def _truncated_quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


BINARY: dict[str, Callable[[int, int], int]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "divsi": _truncated_quotient,
    "remsi": lambda a, b: a - b * _truncated_quotient(a, b),
    "floordivsi": lambda a, b: a // b,
    "ceildivsi": lambda a, b: -(-a // b),
    "minsi": min,
    "maxsi": max,
    "andi": lambda a, b: a & b,
    "ori": lambda a, b: a | b,
    "xori": lambda a, b: a ^ b,
    "shli": lambda a, b: wrapped(a << (b & 63)),
    "shrsi": lambda a, b: a >> (b & 63),
    "eq": lambda a, b: int(a == b),
    "ne": lambda a, b: int(a != b),
    "slt": lambda a, b: int(a < b),
    "sle": lambda a, b: int(a <= b),
    "sgt": lambda a, b: int(a > b),
    "sge": lambda a, b: int(a >= b),
}
COMPARISONS = ("eq", "ne", "slt", "sle", "sgt", "sge")
DIVISIONS = ("divsi", "remsi", "floordivsi", "ceildivsi")


def binary_kind(op: Operation) -> str | None:
    """The key in `BINARY` of what `op` computes, if it has one."""
    if isinstance(op, arith.CmpiOp):
        kind = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
    else:
        kind = op.name.removeprefix("arith.")
    return kind if kind in BINARY else None


def constant_value(op: Operation) -> int | None:
    """The number that `op` gives, if it is an integer constant. A true condition is 1."""
    if not (isinstance(op, arith.ConstantOp) and isa(op.value, IntegerAttr)):
        return None
    number = op.value.value.data
    return abs(number) if op.result.type == i1 else number


def wrapped(number: int) -> int:
    """The signed 64-bit integer that has the same low bits as `number`."""
    return (number + 2**63) % 2**64 - 2**63


def constant_of(item: int | SSAValue) -> int | None:
    """The number in a slot of an operation, if it is known."""
    if isinstance(item, int):
        return item
    return constant_value(item.owner) if isinstance(item.owner, Operation) else None
