"""`vcast`, which converts elements."""

from dataclasses import replace

from ....dialects import aicore
from ....dialects.aicore import Pipe, Rounding
from ....dialects.common.elements import Element
from ....dialects.common.emitter import Int, round_up
from .. import arithmetic
from ..core import Converter, Core
from ..ir import Op, Unsupported
from ..views import View, is_float
from . import masks
from .elementwise import refuse_transposition
from .sweeps import (
    by_vector_or_scalar,
    needs_scalar_code_for_i16,
    required,
    suit_the_vector_unit,
    sweep,
    temporary,
)

_ROUNDINGS = {
    "trunc": Rounding.TO_ZERO,
    "rint": Rounding.NEAREST_EVEN,
    "floor": Rounding.DOWN,
    "ceil": Rounding.UP,
    "round": Rounding.NEAREST_AWAY,
}


def _is_exact(source: View, result: View) -> bool:
    return result.width > source.width


def _instruction(
    source: View, result: View, mode: str
) -> tuple[type[aicore.Instruction], list[Element], dict[str, Int]]:
    """With its types and its fields."""
    types = [source.element, result.element]
    if types == [Element.F32, Element.F32] and mode in _ROUNDINGS:
        return aicore.ARITHMETIC["vround"], types[:1], {"rounding": int(_ROUNDINGS[mode])}
    if tuple(types) not in aicore.VconvOp.TYPES:
        raise Unsupported(f"the simulated chip cannot convert {source.type} to {result.type}")
    if is_float(source.type) and not is_float(result.type) and mode in _ROUNDINGS:
        return aicore.VconvOp, types, {"rounding": int(_ROUNDINGS[mode])}
    wraps = mode == "truncwithoverflow" and types == [Element.I64, Element.I32]
    if not (mode == "rint" or wraps or _is_exact(source, result)):
        raise Unsupported(f"it converts {source.type} to {result.type} by the mode '{mode}'")
    return aicore.VconvOp, types, {}


def _keep_low_bytes(core: Core, result: View, source: View, temp: View | None) -> None:
    """From i32 to i8. The library gathers the low bytes by two transposes instead."""
    *outer, columns = source.sizes
    words = required(temp).recast("i32", [*outer, round_up(columns, source.block_length)])
    words = words.part(-1, 0, columns)
    halves = replace(words.as_lanes("f16"), sizes=words.sizes)
    for name, operands in (("vshl", [words, source]), ("vshr", [words, words])):
        sweep(core, aicore.ARITHMETIC[name], [Element.I32], operands, bits=24)
        core.pipe_barrier(Pipe.V)
    sweep(core, aicore.VconvOp, [Element.I32, Element.F16], [halves, words])
    core.pipe_barrier(Pipe.V)
    sweep(core, aicore.VconvOp, [Element.F16, Element.I8], [result, halves])
    core.pipe_barrier(Pipe.V)


def _without_sign(view: View) -> View:
    return replace(view, type="ui8") if view.type == "i8" else view


def _convert(core: Core, op: Op) -> None:
    refuse_transposition(op)
    (source,) = (view.with_rank(1) for view in core.views(op, "ins"))
    (result,) = (view.with_rank(1) for view in core.views(op, "outs"))
    temp = temporary(core, op)
    mode = op.word("round_mode", "rint")
    if op.integers("broadcast"):
        raise Unsupported("it broadcasts its operand")
    if source.type == "i1":
        one = arithmetic.bits_of(1, result.type) if is_float(result.type) else 1
        masks.select(core, result, source, [one, 0], temp)
        return
    keeps_low_bytes = (source.type, result.width, mode) == ("i32", 8, "truncwithoverflow")
    if op.word("cast") == "cast_unsigned" and not keeps_low_bytes:
        if source.type in ("i32", "i64") and mode != "truncwithoverflow":
            raise Unsupported(f"the simulated chip cannot convert an unsigned {source.type}")
        source = _without_sign(source)
        result = _without_sign(result)

    def by_vector() -> None:
        for position in core.positions(result.sizes[:-2]):
            matrices = result.at(position), source.at(position)
            if keeps_low_bytes:
                _keep_low_bytes(core, *matrices, temp)
            else:
                instruction, types, fields = _instruction(source, result, mode)
                sweep(core, instruction, types, matrices, **fields)

    def by_scalar() -> None:
        for position in core.positions(result.sizes):
            x = core.load(source.at(position))
            x = arithmetic.unsigned(x, "i8") if source.type == "ui8" else x
            core.store(result.at(position), arithmetic.converted(core, x, source.type, result.type))

    if is_float(result.type):
        is_scalar_too = source.type != result.type and (mode == "rint" or _is_exact(source, result))
    else:
        is_scalar_too = mode == "trunc" or not is_float(source.type)
    has_lanes = not needs_scalar_code_for_i16(result, source)
    suits = suit_the_vector_unit(core, [result, source]) if has_lanes else 0
    by_vector_or_scalar(core, suits, by_vector, by_scalar if is_scalar_too else None)


CONVERTERS: dict[str, Converter] = {"hivm.hir.vcast": _convert}
