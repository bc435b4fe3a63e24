"""Reductions of a matrix in UB. Both forms of each add in the same order."""

from ...dialects import aicore
from ...dialects.aicore.hardware import BLOCK_BYTES, REPEAT_BYTES
from ...dialects.common.editing import inserter_before
from ...dialects.common.emitter import minimum
from ...dialects.common.functions import REDUCTIONS, reduction_identity
from ...dialects.common.traversal import users, walk
from .ub import Matrix, Ub, with_extents
from .vector_math import VectorTile, in_memory, physical

_LANES = REPEAT_BYTES // 4
_MAX_STRIPS = 4
"""Strips wait for each other, so beyond a few of them one instruction for each row is faster."""
_FEW_ROWS = 8
"""Beside so little work a barrier counts, and a buffer that lives longer does not."""


def reduce_tile(ub: Ub, kind: str, source: VectorTile, shape: tuple[int, int]) -> Matrix:
    """Reduce the axes that `shape` cuts to 1. Even an empty axis gives one valid value."""
    matrix = in_memory(ub, source)
    is_reduced = shape[0] < source.shape[0], shape[1] < source.shape[1]
    down_columns, along_rows = physical(source.shape, is_reduced)
    if down_columns:
        matrix = reduce_columns(ub, kind, matrix)
    if along_rows:
        matrix = reduce_rows(ub, kind, matrix)
    rows = 1 if is_reduced[0] else source.extents[0]
    columns = 1 if is_reduced[1] else source.extents[1]
    return with_extents(matrix, physical(shape, (rows, columns)))


def reduce_rows(ub: Ub, kind: str, source: Matrix) -> Matrix:
    """One value for each row, side by side in a single row."""
    (rows, columns) = source.shape
    if not source.element.is_float:
        narrow = source if columns <= _LANES else _fold_rows(ub, kind, source)
        return reduce_columns(ub, kind, ub.transposed(narrow))
    (m, n) = source.extents
    issue = ub.core.issue
    element = [source.element]
    finish = aicore.ARITHMETIC[f"vc{REDUCTIONS[kind]}"]
    result = ub.matrix(source.element, (1, rows), (1, m))
    step = source.pitch_bytes // BLOCK_BYTES
    if columns <= _LANES and source.takes_strips:
        issue(finish, element, [result.at(), source.at()], repeats=m, lanes=n, a_repeat=step)
        return result
    if source.takes_strips and columns <= min(_MAX_STRIPS, rows) * _LANES:
        join = aicore.ARITHMETIC[f"v{REDUCTIONS[kind]}"]
        lanes = ub.matrix(source.element, (rows, _LANES), (m, _LANES))
        width = minimum(n, _LANES)
        copy = aicore.ARITHMETIC["vcopy"]
        issue(copy, element, [lanes.at(), source.at()], repeats=m, lanes=width, a_repeat=step)
        with ub.core.loop(_LANES, n, _LANES) as column:
            operands = [lanes.at(), source.at(0, column), lanes.at()]
            issue(
                join, element, operands, repeats=m, lanes=minimum(_LANES, n - column), a_repeat=step
            )
        issue(finish, element, [result.at(), lanes.at()], repeats=m, lanes=width)
        return result
    lanes = _fold_rows(ub, kind, source)
    issue(finish, element, [result.at(), lanes.at()], count=m * _LANES)
    return result


def _fold_rows(ub: Ub, kind: str, source: Matrix) -> Matrix:
    """Join the repeats of each row, which leaves one repeat."""
    rows = source.shape[0]
    (m, n) = source.extents
    join = aicore.ARITHMETIC[f"v{REDUCTIONS[kind]}"]
    lanes = ub.matrix(source.element, (rows, _LANES), (m, _LANES))
    ub.fill(lanes, reduction_identity(kind, source.element))
    if rows <= _FEW_ROWS:
        _hoist_fill(lanes)
    with ub.core.disjoint_loop(0, m) as row:
        operands = [lanes.at(row), source.at(row), lanes.at(row)]
        ub.core.issue(join, [source.element], operands, count=n, dst_repeat=0, b_repeat=0)
    return lanes


def _hoist_fill(filled: Matrix) -> None:
    """Move a fill ahead of the vector work before it, so that one barrier serves for both."""
    buffer = filled.buffer.owner
    assert isinstance(buffer, aicore.BufferOp)
    (fill,) = users(buffer.result)
    earlier = buffer.prev_op
    while earlier is not None and not any(isinstance(x, aicore.VectorOp) for x in walk(earlier)):
        earlier = earlier.prev_op
    if earlier is not None:
        for op in (buffer, fill):
            op.detach()
            inserter_before(earlier)(op)


def reduce_columns(ub: Ub, kind: str, source: Matrix) -> Matrix:
    m, n = source.extents
    issue = ub.core.issue
    element = [source.element]
    join = aicore.ARITHMETIC[f"v{REDUCTIONS[kind]}"]
    result = ub.matrix(source.element, (1, source.shape[1]), (1, n))
    ub.fill(result, reduction_identity(kind, source.element))
    if source.takes_strips:
        step = source.pitch_bytes // BLOCK_BYTES
        with ub.core.disjoint_loop(0, n, _LANES) as column:
            total = result.at(0, column)
            lanes = minimum(_LANES, n - column)
            operands = [total, source.at(0, column), total]
            issue(
                join,
                element,
                operands,
                repeats=m,
                lanes=lanes,
                a_repeat=step,
                dst_repeat=0,
                b_repeat=0,
            )
    else:
        with ub.core.loop(0, m) as row:
            issue(join, element, [result.at(), source.at(row), result.at()], count=n)
    return result
