"""Lets a model use an integer beyond 32 bits, such as INT64_MAX, to say "no bound".

The chip computes in 32 bits, so the end of that range stands in for the constant. This keeps the
order of all values, so minima, maxima, selections and comparisons stay exact. The run faults if a
stand-in reaches any other operation or an output, or if it meets a value that really is that end.
"""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import Block, Operation, SSAValue

from ...dialects import graph
from ...dialects.common.diagnostics import error_at
from ...dialects.common.editing import inserter_before, replace_by
from ...dialects.common.elements import Array, Element
from ...dialects.common.functions import FUNCTIONS
from ...dialects.graph.builder import GraphBuilder, element_of
from .refusals import BeyondChip

INT32_MIN = -(2**31)
INT32_MAX = 2**31 - 1

Ends = frozenset[int]
"""Which of INT32_MIN and INT32_MAX stand for a wider constant in one tensor."""
_NO_ENDS: Ends = frozenset()
_DROPPED_BY = {"min": INT32_MAX, "max": INT32_MIN}


def beyond_chip(number: object) -> str:
    return f"it needs the integer {number}, but the chip computes integers in 32 bits"


class StandIns:
    def __init__(self) -> None:
        self.meanings: dict[int, int] = {}
        """The constant that each end stands for. A model may have one of each sign."""
        self.ends: dict[SSAValue, Ends] = {}
        self.constants: set[SSAValue] = set()

    def narrow(self, array: Array) -> tuple[Array, Ends]:
        """The array with stand-ins in the place of its wide integers."""
        narrowed = np.asarray(np.clip(array, INT32_MIN, INT32_MAX))
        ends = frozenset(map(int, np.unique(narrowed[narrowed != array])))
        for end in ends:
            numbers = np.unique(array[narrowed == end])
            meaning = self.meanings.setdefault(end, int(numbers[np.argmax(numbers != end)]))
            if (numbers != meaning).any():
                raise BeyondChip(beyond_chip(numbers[np.argmax(numbers != end)]))
        return narrowed, ends

    def add_constant(self, tensor: SSAValue, ends: Ends) -> None:
        self.ends[tensor] = ends
        self.constants.add(tensor)

    def follow(self, block: Block) -> None:
        """Follow the stand-ins through a finished graph, and add the checks."""
        for op in list(block.ops):
            if any(operand in self.ends for operand in op.operands):
                self._follow_operation(op)

    def _fold_comparison(self, op: Operation) -> bool:
        """Every ordinary integer compares alike with a wide constant, and so as 0 does."""
        if not isinstance(op, graph.ElementwiseOp) or not FUNCTIONS[op.FUNCTION].is_comparison:
            return False
        numbers: list[float] = []
        for operand in op.operands:
            if operand not in self.ends:
                numbers.append(0)
            elif isinstance(operand.owner, graph.SplatOp):
                numbers.append(operand.owner.number)
            else:
                return False
        build = GraphBuilder(inserter_before(op), op.location)
        holds = FUNCTIONS[op.FUNCTION].reference(*numbers)
        replace_by(op, build.splat(holds, Element.BOOL, op.type.shape))
        return True

    def _follow_operation(self, op: Operation) -> None:
        if self._fold_comparison(op):
            return
        ordered = _ordered_operands(op)
        for position, operand in enumerate(op.operands):
            if position in ordered or operand not in self.ends:
                continue
            if operand in self.constants:
                meaning = self.meanings[max(self.ends[operand])]
                raise error_at(_blamed(op, operand), beyond_chip(meaning))
            _fault_at_ends(op, position, self.ends[operand])

        own_ends = [self.ends.get(op.operands[position], _NO_ENDS) for position in ordered]
        ends = _NO_ENDS.union(*own_ends)
        if isinstance(op, graph.ElementwiseOp) and op.FUNCTION in _DROPPED_BY:
            dropped = _DROPPED_BY[op.FUNCTION]
            if not all(dropped in own for own in own_ends):
                ends -= {dropped}
        for position, own in zip(ordered, own_ends, strict=True):
            _fault_at_ends(op, position, ends - own)
        if ends and element_of(op.results[0]) is Element.I64:
            self.ends[op.results[0]] = ends
            if isinstance(op, graph.ViewOp) and op.source in self.constants:
                self.constants.add(op.result)


def _blamed(user: Operation, value: SSAValue) -> Operation:
    """The user of a value, unless that is the function's return, which has no node to name."""
    if user.results or not isinstance(value.owner, Operation):
        return user
    return value.owner


def _ordered_operands(op: Operation) -> Sequence[int]:
    """The positions of the operands that `op` only moves, or chooses between by their order."""
    everything = range(len(op.operands))
    if isinstance(op, graph.ViewOp | graph.ConcatOp):
        return everything
    if isinstance(op, graph.GatherOp):
        return (0,)
    if isinstance(op, graph.ReduceOp):
        return () if op.kind.data == "sum" else (0,)
    if not isinstance(op, graph.ElementwiseOp):
        return ()
    if op.FUNCTION == "where":
        return (1, 2)
    if op.FUNCTION in _DROPPED_BY or FUNCTIONS[op.FUNCTION].is_comparison:
        return everything
    return ()


def _fault_at_ends(user: Operation, position: int, ends: Ends) -> None:
    """Have the run fault with an overflow where this operand holds one of `ends`."""
    value = user.operands[position]
    build = GraphBuilder(inserter_before(user), _blamed(user, value).location)
    for end in sorted(ends):
        is_end = build.cast(build.apply("equal", value, end), Element.I32)
        # INT32_MAX + 1 overflows on purpose. The minimum passes that on, and keeps other values.
        largest_or_overflow = build.cast(build.apply("add", is_end, INT32_MAX), Element.I64)
        value = build.apply("min", value, largest_or_overflow)
    user.operands[position] = value
