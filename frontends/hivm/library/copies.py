"""Copies within UB."""

from ....dialects import aicore
from ....dialects.aicore import Memory
from ....dialects.common.elements import Element
from ....dialects.common.emitter import Int, compute
from ..core import Converter, Core
from ..ir import Op, Unsupported
from ..views import View
from .sweeps import by_vector_or_scalar, starts_at_a_block, suit_the_vector_unit, sweep

PICKED_AS = {16: Element.F16, 32: Element.F32}
"""By the width. A pick moves any bits as floats."""


def copy_by_scalar(core: Core, result: View, source: View) -> None:
    """The source may be broadcast, and either may be in global memory."""
    for position in core.positions(result.sizes):
        core.store(result.at(position), core.load(source.at(position)))


def can_pack(core: Core, result: View) -> Int:
    """Whether `pack` can write this matrix."""
    if result.rank != 2 or result.width not in PICKED_AS:
        return 0
    columns = result.sizes[1]
    is_dense = [compute("eq", result.strides[0], columns), compute("eq", result.strides[1], 1)]
    return core.all_of([*is_dense, starts_at_a_block(result)])


def pack(core: Core, result: View, source: View) -> None:
    """From aligned rows into a dense matrix, whose rows need not be whole blocks."""
    rows, columns = result.sizes
    stride_bytes = 0 if source.sizes[0] == 1 else source.bytes_of(source.strides[0])
    core.issue(
        aicore.VpackOp,
        [PICKED_AS[result.width]],
        [result.address, source.address],
        rows=rows,
        columns=columns,
        src_stride=stride_bytes,
    )


def copy(core: Core, result: View, source: View) -> None:
    """The source may be broadcast along any axis but the last."""
    result = result.with_rank(1)
    source = source.with_rank(1)
    if result.width == 1:
        result = result.as_lanes("i8")
        source = source.as_lanes("i8")
    axes = result.axes_by_length()
    result = result.with_axes(axes)
    source = source.with_axes(axes)
    for position in core.positions(result.sizes[:-2]):
        _copy_matrix(core, result.at(position), source.at(position))


def _copy_matrix(core: Core, result: View, source: View) -> None:
    def in_lanes() -> None:
        type = {8: "i16", 64: "i32"}.get(result.width, result.type)
        views = [result.as_lanes(type), source.as_lanes(type)]
        sweep(core, aicore.ARITHMETIC["vcopy"], [views[0].moved_as], views)

    def unaligned() -> None:
        suits = core.all_of([can_pack(core, result), suit_the_vector_unit(core, [source])])
        by_vector_or_scalar(
            core,
            suits,
            lambda: pack(core, result, source),
            lambda: copy_by_scalar(core, result, source),
        )

    has_whole_lanes = compute("eq", result.bytes_of(result.sizes[-1]) % 2, 0)
    suits = core.all_of([suit_the_vector_unit(core, [result, source]), has_whole_lanes])
    core.branch(suits, in_lanes, unaligned)


def _convert(core: Core, op: Op) -> None:
    (source,) = core.views(op, "ins")
    (result,) = core.views(op, "outs")
    if (source.memory, result.memory) != (Memory.UB, Memory.UB):
        raise Unsupported(f"it copies from {source.memory} to {result.memory}")
    if op.word("pad_mode", "PadNull") != "PadNull":
        raise Unsupported("it pads")
    copy(core, result, source)


CONVERTERS: dict[str, Converter] = {"hivm.hir.copy": _convert}
