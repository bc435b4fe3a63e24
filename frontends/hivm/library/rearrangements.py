"""Transposes, and the operations that interleave two rows or take them apart."""

from dataclasses import replace

from ....dialects import aicore
from ....dialects.aicore import Pipe
from ....dialects.aicore.hardware import BLOCK_BYTES
from ....dialects.common.emitter import Int, ceil_div, round_up
from ..core import Converter, Core
from ..ir import Op, Unsupported
from ..views import View
from . import broadcasts, copies, fills, masks
from .sweeps import by_vector_or_scalar, required, suit_the_vector_unit, temporary

_EVEN_LANES = 0x5555


def _transpose_matrix(core: Core, result: View, source: View) -> None:
    def by_vector() -> None:
        rows, columns = source.sizes
        core.issue(
            aicore.VtransposeOp,
            [source.moved_as],
            [result.address, source.address],
            rows=rows,
            columns=columns,
            dst_stride=_row_bytes(result),
            src_stride=_row_bytes(source),
        )
        core.pipe_barrier(Pipe.V)

    suits = suit_the_vector_unit(core, [result, source]) if source.width < 64 else 0
    turned = source.with_axes([1, 0])
    by_vector_or_scalar(core, suits, by_vector, lambda: copies.copy_by_scalar(core, result, turned))


def _row_bytes(matrix: View) -> Int:
    rows, columns = matrix.sizes
    return round_up(matrix.bytes_of(columns if rows == 1 else matrix.strides[0]), BLOCK_BYTES)


def _vtranspose(core: Core, op: Op) -> None:
    (source,) = core.views(op, "ins")
    (result,) = core.views(op, "outs")
    order = op.integers("permutation")
    last = source.rank - 1
    turned = source.with_axes(order)
    if order[last] == last:
        copies.copy(core, result, turned)
        return
    # Both in the result's axes: the one that is dense in the source, and the one that is dense now.
    dense = order.index(last)
    others = [axis for axis in range(last) if axis != dense]
    results = result.with_axes([*others, dense, last])
    sources = turned.with_axes([*others, last, dense])
    for position in core.positions(results.sizes[:-2]):
        _transpose_matrix(core, results.at(position), sources.at(position))


def _channel(row: View, number: int, channels: int) -> View:
    part = row.part(0, number, row.sizes[0] // channels)
    return replace(part, strides=(row.strides[0] * channels,))


def _pick_channel(core: Core, result: View, source: View, number: int, channels: int) -> None:
    if source.sizes == result.sizes:
        # The view has only the first channel, with the others in its gaps.
        if source.strides != (channels,):
            raise Unsupported("the stride of its source is not its number of channels")
        source = source.recast(source.type, [source.sizes[0] * channels])
    starts_blocks = number == 0 and channels % source.block_length == 0
    has_instruction = source.width in copies.PICKED_AS and (channels == 2 or starts_blocks)

    def by_vector() -> None:
        (count,) = result.sizes
        if channels == 2:
            instruction = aicore.VpickOddOp if number else aicore.VpickEvenOp
            element = copies.PICKED_AS[source.width]
            core.issue(instruction, [element], [result.address, source.address], count=count)
        else:
            rows = source.recast(source.type, [count, channels])
            copies.pack(core, result.recast(result.type, [count, 1]), rows)

    by_vector_or_scalar(
        core,
        suit_the_vector_unit(core, [result, source]) if has_instruction else 0,
        by_vector,
        lambda: copies.copy_by_scalar(core, result, _channel(source, number, channels)),
    )


def _vdeinterleave(core: Core, op: Op) -> None:
    (source,) = core.views(op, "ins")
    channels = int(op.word("channel_num", "2"))
    mode = op.word("index_mode", "ALL_CHANNELS")
    numbers = range(channels) if mode == "ALL_CHANNELS" else [int(mode.removeprefix("CHANNEL_"))]
    for number, result in zip(numbers, core.views(op, "outs"), strict=True):
        for position in core.positions(result.sizes[:-1]):
            _pick_channel(core, result.at(position), source.at(position), number, channels)


def _interleave_rows(core: Core, result: View, even: View, odd: View, temp: View | None) -> None:
    """Each element of both rows is doubled, and a mask then takes them in turn."""
    (count,) = even.sizes

    def by_vector() -> None:
        room = required(temp)
        doubled = room.recast(even.type, [2 * count], round_up(count, 8) * BLOCK_BYTES)
        for row, goal in ((even, doubled), (odd, result)):
            column = row.recast(row.type, [count, 1])
            broadcasts.along_rows(core, goal.recast(row.type, [count, 2]), column, room)
            core.pipe_barrier(Pipe.V)
        pattern = room.recast("i16", [ceil_div(2 * count, 16)], BLOCK_BYTES)
        fills.fill_aligned(core, pattern, _EVEN_LANES)
        core.pipe_barrier(Pipe.V)
        masks.select(core, result, pattern.recast("i1", result.sizes), [doubled, result], room)

    def by_scalar() -> None:
        for number, row in enumerate((even, odd)):
            copies.copy_by_scalar(core, _channel(result, number, 2), row)

    has_lanes = result.width in copies.PICKED_AS
    suits = suit_the_vector_unit(core, [result, even, odd]) if has_lanes else 0
    by_vector_or_scalar(core, suits, by_vector, by_scalar)


def _vinterleave(core: Core, op: Op) -> None:
    sources = core.views(op, "ins")
    if len(sources) != 2:
        raise Unsupported(f"it interleaves {len(sources)} rows, not two")
    (result,) = core.views(op, "outs")
    for position in core.positions(result.sizes[:-1]):
        even, odd = (source.at(position) for source in sources)
        _interleave_rows(core, result.at(position), even, odd, temporary(core, op))
        if result.rank > 1:
            core.pipe_barrier(Pipe.V)  # The next row takes over the temporary buffer.


def _vflip(core: Core, op: Op) -> None:
    (source,) = core.views(op, "ins")
    (result,) = core.views(op, "outs")
    axis = int(op.word("flip_axis", "-1"))
    length = source.sizes[axis]
    strides = list(source.strides)
    strides[axis] = 0 - strides[axis]
    backwards = replace(source.part(axis, length - 1, length), strides=tuple(strides))
    with core.scalar_code_for(Pipe.V):
        copies.copy_by_scalar(core, result, backwards)


CONVERTERS: dict[str, Converter] = {
    "hivm.hir.vflip": _vflip,
    "hivm.hir.vtranspose": _vtranspose,
    "hivm.hir.vdeinterleave": _vdeinterleave,
    "hivm.hir.vinterleave": _vinterleave,
}
