"""The forms of `vreduce` that find an extreme and its index."""

from collections.abc import Sequence

from ....dialects import aicore
from ....dialects.aicore import Pipe
from ....dialects.aicore.hardware import MAX_REPEAT_STRIDE_BLOCKS, MAX_REPEATS
from ....dialects.common.emitter import Int, ceil_div, compute
from .. import arithmetic
from ..core import Core
from ..ir import Unsupported
from ..views import View
from .sweeps import suit_the_vector_unit

_RELATIONS = {
    "max_with_index_left": "gt",
    "max_with_index_right": "ge",
    "min_with_index_left": "lt",
    "min_with_index_right": "le",
}
"""When a later element takes the place of the best so far."""

_Candidate = tuple[Int, Int]
"""A value and its index."""


def reduce_with_index(
    core: Core, name: str, values: View, indices: View, source: View, axis: int
) -> None:
    relation = _RELATIONS[name]
    others = [other for other in range(source.rank) if other != axis]
    lines = source.with_axes([*others, axis])
    length = lines.sizes[-1]
    if not isinstance(length, int):
        raise Unsupported("the size of the reduced axis must be a constant")
    has_instruction = source.type in ("f16", "f32") and relation in ("gt", "lt")

    def store(position: Sequence[Int], best: _Candidate) -> None:
        for result, number in zip((values, indices), best, strict=True):
            core.store(result.with_axes(others).at(position), number)

    def by_vector() -> None:
        if _fits_one_instruction(core, lines, [values, indices]):
            _of_short_rows(core, relation, values, indices, lines)
            return
        for position in core.positions(lines.sizes[:-1]):
            pairs = _extreme_of_each_repeat(core, relation, lines.at(position), length)
            with core.scalar_code_for(Pipe.V):
                store(position, _best_of_pairs(core, relation, pairs))

    def by_scalar() -> None:
        with core.scalar_code_for(Pipe.V):
            for position in core.positions(lines.sizes[:-1]):
                store(position, _best_of_line(core, relation, lines.at(position)))

    core.branch(suit_the_vector_unit(core, [lines]) if has_instruction else 0, by_vector, by_scalar)


def _fits_one_instruction(core: Core, lines: View, results: Sequence[View]) -> bool:
    if lines.rank != 2 or lines.type != "f32" or any(x.sizes[1] != 1 for x in results):
        return False
    rows, columns = lines.sizes
    limits = [
        compute("sle", rows, MAX_REPEATS),
        compute("sle", columns, lines.repeat_length),
        compute("sle", lines.strides[0] // lines.block_length, MAX_REPEAT_STRIDE_BLOCKS),
    ]
    columns_are_dense = suit_the_vector_unit(core, [x.with_axes([0]) for x in results])
    return core.all_of([*limits, columns_are_dense]) == 1


def _of_short_rows(core: Core, relation: str, values: View, indices: View, matrix: View) -> None:
    """The library runs the instruction twice, for the values and for the indices."""
    rows, columns = matrix.sizes
    pairs = core.spare_ub(matrix.type, 2 * MAX_REPEATS)
    core.pipe_barrier(Pipe.V)
    core.issue(
        _instruction(relation),
        [matrix.element],
        [pairs.address, matrix.address],
        repeats=rows,
        lanes=columns,
        a_repeat=matrix.strides[0] // matrix.block_length,
        with_index=1,
    )
    core.pipe_barrier(Pipe.V)
    for pick, result in ((aicore.VpickEvenOp, values), (aicore.VpickOddOp, indices)):
        core.issue(pick, [matrix.element], [result.address, pairs.address], count=rows)


def _instruction(relation: str) -> type[aicore.Instruction]:
    return aicore.ARITHMETIC["vcmax" if relation == "gt" else "vcmin"]


def _extreme_of_each_repeat(core: Core, relation: str, line: View, length: int) -> View:
    """The chip also keeps the best of all repeats in a register, but aicore lacks that."""
    repeats = ceil_div(length, line.repeat_length)
    pairs = core.spare_ub(line.type, 2 * repeats).recast(line.type, [repeats, 2])
    addresses = [pairs.address, line.address]
    core.issue(_instruction(relation), [line.element], addresses, count=length, with_index=1)
    return pairs


def _best_of_pairs(core: Core, relation: str, pairs: View) -> _Candidate:
    """Only the best repeat's lane is loaded."""
    value, repeat = _best_of_line(core, relation, pairs.row(0, axis=1))
    lane = core.load(pairs.part(0, repeat, 1).part(1, 1, 1))
    return value, repeat * pairs.repeat_length + lane


def _best_of_line(core: Core, relation: str, line: View) -> _Candidate:
    def keep_the_better(trip: Int, best: Sequence[Int]) -> Sequence[Int]:
        best_value, best_index = best
        value = core.load(line.part(0, trip + 1, 1))
        is_better = arithmetic.compare(core, relation, line.type, value, best_value)
        return core.select(is_better, value, best_value), core.select(
            is_better, trip + 1, best_index
        )

    value, index = core.fold_several(line.sizes[0] - 1, [core.load(line), 0], keep_the_better)
    return value, index
