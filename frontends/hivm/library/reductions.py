"""`vreduce`, which joins the elements along one axis."""

import math
from collections.abc import Sequence

from ....dialects import aicore
from ....dialects.aicore import Pipe
from ....dialects.aicore.hardware import BLOCK_BYTES, MAX_REPEAT_STRIDE_BLOCKS, MAX_REPEATS
from ....dialects.common.emitter import Int, compute, minimum, round_up
from .. import arithmetic
from ..core import Converter, Core
from ..ir import Op, Unsupported
from ..views import View
from . import elementwise, fills
from .arg_reductions import reduce_with_index
from .sweeps import by_vector_or_scalar, required, suit_the_vector_unit, temporary

_KINDS = {
    "sum": "add",
    "prod": "mul",
    "max": "max",
    "min": "min",
    "ori": "or",
    "andi": "and",
    "xori": "xor",
}
_ACROSS_LANES = {"add": "vcadd", "max": "vcmax", "min": "vcmin"}


def _by_scalar(core: Core, kind: str, result: View, source: View, axis: int) -> None:
    others = [other for other in range(source.rank) if other != axis]
    lines = source.with_axes([*others, axis])
    for position in core.positions(lines.sizes[:-1]):
        total = _join_a_line(core, kind, lines.at(position))
        core.store(result.with_axes(others).at(position), total)


def _join_a_line(core: Core, kind: str, line: View) -> Int:
    def join(index: Int, total: Int) -> Int:
        value = core.load(line.part(0, index + 1, 1))
        return core.wrap(arithmetic.binary(core, kind, line.type, total, value), line.width)

    return core.wrap(core.fold(line.sizes[0] - 1, core.load(line), join), line.width)


def _room_for(temp: View | None, like: View, sizes: Sequence[Int]) -> View:
    """A part of the temporary buffer whose rows start at blocks."""
    *outer, columns = sizes
    padded = required(temp).recast(like.type, [*outer, round_up(columns, like.block_length)])
    return padded.part(-1, 0, columns)


def _halve(
    core: Core,
    kind: str,
    source: View,
    axis: int,
    length: int,
    goal: View | None,
    temp: View | None,
) -> View:
    """Joins the two halves of an axis again and again, until it has this length.

    The last step writes to `goal`, if there is one. Returns where the results are.
    """
    extent = source.sizes[axis]
    if not isinstance(extent, int):
        raise Unsupported("the size of the reduced axis must be a constant")
    main = 2 ** (extent.bit_length() - 1)
    half = max(main // 2, length)
    is_one_step = goal is not None and half == length
    sizes = source.part(axis, 0, half).sizes
    totals = goal if goal is not None and is_one_step else _room_for(temp, source, sizes)
    first = source.part(axis, 0, half)
    if half < main:
        elementwise.apply(core, kind, totals, [first, source.part(axis, half, half)])
    else:
        elementwise.apply(core, "or" if kind in ("or", "and") else "max", totals, [first, first])
    for start in range(main, extent, half):
        count = min(half, extent - start)
        core.pipe_barrier(Pipe.V)
        part = totals.part(axis, 0, count)
        elementwise.apply(core, kind, part, [source.part(axis, start, count), part])
    while half > length:
        half //= 2
        core.pipe_barrier(Pipe.V)
        halves = [totals.part(axis, 0, half), totals.part(axis, half, half)]
        totals = goal if goal is not None and half == length else halves[0]
        elementwise.apply(core, kind, totals, halves)
    return totals


def _accumulate(core: Core, kind: str, line: View, totals: View) -> None:
    """Joins each repeat of a line into running totals, which fill one repeat."""
    lanes = line.repeat_length
    whole_repeats = line.sizes[0] // lanes
    rest = line.sizes[0] % lanes
    instruction = aicore.ARITHMETIC[f"v{kind}"]

    def join(first: Int, **extent: Int) -> None:
        core.pipe_barrier(Pipe.V)
        addresses = [totals.address, line.part(0, first * lanes, 1).address, totals.address]
        core.issue(instruction, [line.element], addresses, None, dst_repeat=0, b_repeat=0, **extent)

    for first in core.trips(whole_repeats, MAX_REPEATS):
        join(first, repeats=minimum(whole_repeats - first, MAX_REPEATS))
    core.branch(compute("ne", rest, 0), lambda: join(whole_repeats, lanes=rest))


def _extreme_of_a_line(core: Core, kind: str, result: View, line: View, temp: View | None) -> None:
    lanes = line.repeat_length
    if compute("sle", line.sizes[0], lanes) != 1:
        totals = required(temp).recast(line.type, [lanes])
        neutral = arithmetic.bits_of(-math.inf if kind == "max" else math.inf, line.type)
        fills.fill_aligned(core, totals, neutral)
        core.pipe_barrier(Pipe.V)
        _accumulate(core, kind, line, totals)
        core.pipe_barrier(Pipe.V)
        line = totals
    instruction = aicore.ARITHMETIC[_ACROSS_LANES[kind]]
    core.issue(instruction, [line.element], [result.address, line.address], count=line.sizes[0])
    # Here the library reads the extreme from a register, and stores it.
    with core.scalar_code_for(Pipe.V):
        pass


def _across_lanes(core: Core, kind: str, result: View, matrix: View) -> None:
    """Each row is one repeat, and gives one value."""
    rows, columns = matrix.sizes
    step = 0 if rows == 1 else matrix.bytes_of(matrix.strides[0]) // BLOCK_BYTES
    is_dense = rows == 1 or result.strides[0] == 1
    can_step = compute("sle", step, MAX_REPEAT_STRIDE_BLOCKS) == 1
    batch = MAX_REPEATS if is_dense and can_step else 1
    for row in core.trips(rows, batch):
        core.pipe_barrier(Pipe.V)
        core.issue(
            aicore.ARITHMETIC[_ACROSS_LANES[kind]],
            [matrix.element],
            [result.part(0, row, 1).address, matrix.part(0, row, 1).address],
            repeats=minimum(rows - row, batch),
            lanes=columns,
            a_repeat=step if can_step else 0,
        )


def _along_rows(core: Core, kind: str, result: View, matrix: View, temp: View | None) -> None:
    """Only floats have instructions across lanes. For the others, scalar code joins a block."""
    has_instruction = kind in _ACROSS_LANES and matrix.type in ("f16", "f32")
    length = matrix.repeat_length if has_instruction else matrix.block_length
    core.hand_over(Pipe.V, Pipe.S)
    core.pipe_barrier(Pipe.V)
    if compute("sle", matrix.sizes[1], length) != 1:
        if not has_instruction:
            matrix = _to_one_repeat(core, kind, matrix, temp)
        matrix = _halve(core, kind, matrix, 1, length, None, temp)
        core.pipe_barrier(Pipe.V)
    if has_instruction:
        _across_lanes(core, kind, result, matrix)
    else:
        with core.scalar_code_for(Pipe.V):
            _by_scalar(core, kind, result, matrix, 1)


def _to_one_repeat(core: Core, kind: str, matrix: View, temp: View | None) -> View:
    """The temporary buffer of such a reduction has only one repeat for each row."""
    rows, columns = matrix.sizes
    lanes = matrix.repeat_length
    if compute("sle", columns, lanes) == 1:
        return matrix
    totals = required(temp).recast(matrix.type, [rows, lanes])
    first = matrix.part(1, 0, lanes)
    elementwise.apply(core, "or" if kind in ("or", "and") else "max", totals, [first, first])
    others = matrix.part(1, lanes, columns - lanes)
    if rows == 1 and kind not in ("or", "and"):
        _accumulate(core, kind, others.row(0), totals)
    else:
        for column in core.trips(columns - lanes, lanes):
            count = minimum(columns - lanes - column, lanes)
            part = totals.part(1, 0, count)
            core.pipe_barrier(Pipe.V)
            elementwise.apply(core, kind, part, [others.part(1, column, count), part])
    core.pipe_barrier(Pipe.V)
    return totals


def _convert(core: Core, op: Op) -> None:
    (source,) = core.views(op, "ins")
    (axis,) = op.integers("reduce_dims")
    name = op.word("arith")
    temp = temporary(core, op)
    if op.group("indices"):
        raise Unsupported("it has indices of its own")
    if "_with_index_" in name:
        values, indices = core.views(op, "outs")
        reduce_with_index(core, name, values, indices, source, axis)
        return
    if name not in _KINDS or source.width == 1:
        raise Unsupported(f"it reduces {source.type} by '{name}'")
    (result,) = core.views(op, "outs")
    kind = _KINDS[name]
    is_last = axis == source.rank - 1

    def by_vector() -> None:
        matrix = source.with_outer_axes_merged()
        column = result.with_outer_axes_merged()
        if not is_last:
            _halve(core, kind, source, axis, 1, result, temp)
        elif source.rank == 1 and kind in ("max", "min") and source.type in ("f16", "f32"):
            _extreme_of_a_line(core, kind, result, source, temp)
        elif matrix is not None and column is not None:
            _along_rows(core, kind, column, matrix, temp)
        else:
            for position in core.positions(source.sizes[:-2]):
                _along_rows(core, kind, result.at(position), source.at(position), temp)

    has_lanes = source.type in ("f16", "f32", "i32") and kind != "xor"
    suits = suit_the_vector_unit(core, [source] if is_last else [source, result])
    by_vector_or_scalar(
        core,
        suits if has_lanes else 0,
        by_vector,
        lambda: _by_scalar(core, kind, result, source, axis),
    )


CONVERTERS: dict[str, Converter] = {"hivm.hir.vreduce": _convert}
