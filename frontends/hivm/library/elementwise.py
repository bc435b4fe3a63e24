"""Arithmetic on each element, with operands that may be scalars or broadcast."""

from collections.abc import Sequence

from ....dialects import aicore
from ....dialects.aicore import Pipe
from ....dialects.aicore.hardware import BLOCK_BYTES
from ....dialects.common.elements import Element
from ....dialects.common.emitter import Int, round_up
from .. import arithmetic
from ..core import Converter, Core
from ..ir import Op, Unsupported
from ..views import View
from . import fills
from .sweeps import (
    Operand,
    by_vector_or_scalar,
    needs_scalar_code_for_i16,
    required,
    suit_the_vector_unit,
    sweep,
    temporary,
)

_UNARY = ("abs", "relu", "sqrt", "exp", "ln", "not")
_BINARY = ("add", "sub", "mul", "div", "max", "min", "and", "or", "shl", "shr")
_BITWISE = ("and", "or", "not")
_ONLY_BY_VECTOR = ("exp", "ln")
_COMMUTATIVE = ("add", "mul", "max", "min")
_WITH_A_SCALAR = {
    "add": "vadds",
    "mul": "vmuls",
    "max": "vmaxs",
    "min": "vmins",
    "shl": "vshl",
    "shr": "vshr",
}


def apply(
    core: Core, kind: str, result: View, sources: Sequence[View | Int], temp: View | None = None
) -> None:
    """`kind` is a name such as `add`."""
    result = result.with_rank(1)
    sources = [x.with_rank(1) if isinstance(x, View) else x for x in sources]
    if kind in _COMMUTATIVE and not isinstance(sources[0], View):
        sources.reverse()
    swept = [x for x in sources if isinstance(x, View) and not _is_spread(x, result)]
    has_lanes = kind in _BITWISE or not (result.width == 64 or needs_scalar_code_for_i16(result))
    suits = suit_the_vector_unit(core, [result, *swept]) if has_lanes else 0

    def by_vector() -> None:
        for position in core.positions(result.sizes[:-2]):
            matrices = [x.at(position) if isinstance(x, View) else x for x in sources]
            _on_a_matrix(core, kind, result.at(position), matrices, temp)
            if result.rank > 2 and len(swept) < len(sources) and temp is not None:
                core.pipe_barrier(Pipe.V)  # The next matrix takes over the temporary buffer.

    def by_scalar() -> None:
        for position in core.positions(result.sizes):
            values = [core.load(x.at(position)) if isinstance(x, View) else x for x in sources]
            core.store(result.at(position), _on_scalars(core, kind, result.type, values))

    is_scalar_too = kind not in _ONLY_BY_VECTOR and result.width > 1
    by_vector_or_scalar(core, suits, by_vector, by_scalar if is_scalar_too else None)


def _on_scalars(core: Core, kind: str, type: str, values: Sequence[Int]) -> Int:
    if kind in _UNARY:
        return arithmetic.unary(core, kind, type, *values)
    return arithmetic.binary(core, kind, type, *values)


def _is_spread(source: View, result: View) -> bool:
    """Whether it is broadcast along the last axis."""
    return source.sizes[-1] == 1 and result.sizes[-1] != 1


def _on_a_matrix(
    core: Core, kind: str, result: View, sources: Sequence[View | Int], temp: View | None
) -> None:
    name = f"v{kind}"
    fields: dict[str, Int] = {}
    last = sources[-1]
    if kind in _WITH_A_SCALAR and not isinstance(last, View):
        name = _WITH_A_SCALAR[kind]
        fields["bits"] = last
        sources = sources[:-1]
    elif kind in ("shl", "shr"):
        raise Unsupported("the vector unit shifts only by a scalar")

    operands = [Operand(result)]
    used_bytes: Int = 0
    for source in sources:
        if isinstance(source, View) and not _is_spread(source, result):
            operands.append(Operand(source))
            continue
        room = required(temp).recast(result.type, [], used_bytes)
        operands.append(_in_blocks(core, source, room))
        rows = source.with_rank(2).sizes[0] if isinstance(source, View) else 1
        used_bytes += BLOCK_BYTES * (1 if rows == 1 else round_up(rows, 8))

    if kind in _BITWISE:
        lanes = [Operand(x.view.as_lanes("i16"), x.repeats_its_block) for x in operands]
        sweep(core, aicore.ARITHMETIC[name], [Element.F16], lanes)
    else:
        instruction = aicore.ARITHMETIC[name]
        if (result.element,) not in instruction.TYPES:
            raise Unsupported(f"the vector unit has no {name} for {result.type}")
        sweep(core, instruction, [result.element], operands, **fields)


def _in_blocks(core: Core, source: View | Int, room: View) -> Operand:
    """A block for a scalar, or one for each row of a column."""
    if not isinstance(source, View):
        operand = fills.block_of(core, source, room.type, room)
        core.pipe_barrier(Pipe.V)
        return operand
    column = source.with_rank(2)
    rows = column.sizes[0]
    blocks = room.recast(room.type, [rows, room.block_length])

    def row_by_row() -> None:
        for row in core.trips(rows):
            with core.scalar_code_for(Pipe.V):
                value = core.load(column.row(row))
            fills.fill_aligned(core, blocks.row(row), value)

    can_spread = 0 if rows == 1 else fills.can_spread(core, column)
    core.branch(can_spread, lambda: fills.spread(core, column, blocks), row_by_row)
    core.pipe_barrier(Pipe.V)
    return Operand(blocks, repeats_its_block=True)


def refuse_transposition(op: Op) -> None:
    order = op.integers("transpose")
    if order != sorted(order):
        raise Unsupported("it transposes its operands")


def _convert(core: Core, op: Op) -> None:
    refuse_transposition(op)
    kind = op.name.removeprefix("hivm.hir.v")
    (result,) = core.views(op, "outs")
    sources = [core.operand(value) for value in op.group("ins")]
    if len(sources) != (1 if kind in _UNARY else 2):
        raise ValueError
    apply(core, kind, result, sources, temporary(core, op))


CONVERTERS: dict[str, Converter] = {f"hivm.hir.v{kind}": _convert for kind in (*_UNARY, *_BINARY)}
