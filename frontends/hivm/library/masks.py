"""`vcmp`, which gives a bit for each element, and `vsel`, which chooses by such bits."""

from collections.abc import Sequence

from ....dialects import aicore
from ....dialects.aicore import Pipe
from ....dialects.aicore.hardware import BLOCK_BYTES
from ....dialects.common.elements import Element
from ....dialects.common.emitter import Int, compute, round_up
from .. import arithmetic
from ..core import Converter, Core
from ..ir import Op, Unsupported
from ..views import View, is_float
from . import fills
from .elementwise import refuse_transposition
from .sweeps import Operand, by_vector_or_scalar, required, suit_the_vector_unit, sweep, temporary

_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_SELECTED_AS = {16: Element.F16, 32: Element.F32}


def _expect_bits(mask: View) -> None:
    if mask.type != "i1":
        raise Unsupported(f"its mask must be of i1, not {mask.type}")


def _expect_no_broadcast(op: Op) -> None:
    refuse_transposition(op)
    if op.integers("broadcast"):
        raise Unsupported("it broadcasts its operands")


def _rows_at(operands: Sequence[View | Int], position: Sequence[Int]) -> list[View | Int]:
    return [x.at(position) if isinstance(x, View) else x for x in operands]


def _value_at(core: Core, operand: View | Int, index: Int) -> Int:
    return core.load(operand.part(0, index, 1)) if isinstance(operand, View) else operand


def _byte_and_bit(mask: View, index: Int) -> tuple[View, Int]:
    bit = mask.offset + index
    byte = View(mask.buffer, "i8", mask.base_bytes, compute("shrsi", bit, 3), (), ())
    return byte, compute("andi", bit, 7)


def _compare_row(core: Core, relation: str, mask: View, a: View, b: View | Int) -> None:
    """The instruction takes only whole repeats, so scalar code compares the rest."""
    length = a.sizes[0]
    if compute("ne", mask.offset % 8, 0) != 0:
        raise Unsupported("a row of its mask may start inside a byte")
    is_integer = not is_float(a.type)
    has_instruction = a.type in ("f16", "f32") or (a.type == "i32" and relation == "eq")
    views = [x for x in (mask, a, b) if isinstance(x, View)]
    suits = suit_the_vector_unit(core, views) if has_instruction else 0
    if not has_instruction and not is_integer:
        raise Unsupported(f"the vector unit cannot compare {a.type}")
    whole = core.select(suits, length // a.repeat_length * a.repeat_length, 0)

    def by_vector() -> None:
        if not isinstance(b, View):
            instruction = aicore.ARITHMETIC[f"vcmps_{relation}"]
            core.issue(instruction, [a.element], [mask.address, a.address], count=whole, bits=b)
        else:
            swaps = relation in ("gt", "ge")
            instruction = aicore.ARITHMETIC[f"vcmp_{_MIRRORED[relation] if swaps else relation}"]
            sources = [b.address, a.address] if swaps else [a.address, b.address]
            core.issue(instruction, [a.element], [mask.address, *sources], count=whole)
        core.pipe_barrier(Pipe.V)

    def by_scalar() -> None:
        with core.scalar_code_for(Pipe.V), core.loop(whole, length, 8) as first:
            byte, _ = _byte_and_bit(mask, first)
            _compare_a_byte(core, relation, byte, a, b, first)

    core.branch(compute("sgt", whole, 0), by_vector)
    core.branch(compute("slt", whole, length), by_scalar)


def _compare_a_byte(
    core: Core, relation: str, byte: View, a: View, b: View | Int, first: Int
) -> None:
    """Like the library, it stores the byte after each element."""
    length = a.sizes[0]
    is_whole = compute("eq", length % 8, 0) == 1
    count = 8 if is_whole else compute("minsi", length - first, 8)

    def add_bit(bit: Int, bits: Int) -> Int:
        values = [_value_at(core, x, first + bit) for x in (a, b)]
        holds = arithmetic.compare(core, relation, a.type, *values)
        bits = core.select(holds, compute("ori", bits, compute("shli", 1, bit)), bits)
        core.store(byte, bits)
        return bits

    core.fold(count, 0, add_bit)


def _vcmp(core: Core, op: Op) -> None:
    _expect_no_broadcast(op)
    (mask,) = core.views(op, "outs")
    _expect_bits(mask)
    operands = [core.operand(value) for value in op.group("ins")]
    relation = op.word("compare_mode", "eq")
    if not isinstance(operands[0], View):
        operands.reverse()
        relation = _MIRRORED[relation]
    for position in core.positions(mask.sizes[:-1]):
        a, b = _rows_at(operands, position)
        if not isinstance(a, View):
            raise Unsupported("both its operands are scalars")
        _compare_row(core, relation, mask.at(position), a, b)


def select(
    core: Core, result: View, mask: View, choices: Sequence[View | Int], temp: View | None
) -> None:
    """The temporary buffer takes the mask's address, and then a block for each scalar."""
    _expect_bits(mask)

    def by_vector() -> None:
        room = required(temp)
        blocks: dict[int, Operand] = {}
        for number, choice in enumerate(choices):
            if not isinstance(choice, View):
                blocks[number] = fills.block_of(core, choice, result.type, room, 1 + len(blocks))
        for position in core.positions(result.sizes[:-1]):
            rows = enumerate(_rows_at(choices, position))
            sources = [Operand(x) if isinstance(x, View) else blocks[number] for number, x in rows]
            _select_row(core, result.at(position), mask.at(position), sources, room)

    def by_scalar() -> None:
        for *position, index in core.positions(result.sizes):
            byte, bit = _byte_and_bit(mask.at(position), index)
            is_set = compute("ne", compute("andi", compute("shrsi", core.load(byte), bit), 1), 0)
            a, b = (_value_at(core, x, index) for x in _rows_at(choices, position))
            core.store(result.at([*position, index]), core.select(is_set, a, b))

    views = [x for x in (result, mask, *choices) if isinstance(x, View)]
    suits = suit_the_vector_unit(core, views) if result.width in _SELECTED_AS else 0
    by_vector_or_scalar(core, suits, by_vector, by_scalar)


def _select_row(
    core: Core, result: View, mask: View, sources: Sequence[Operand], temp: View
) -> None:
    word = temp.recast("i64", [])
    with core.scalar_code_for(Pipe.V):
        core.store(word, mask.start_bytes)
    core.issue(aicore.LoadMaskOp, [], [word.address])
    core.pipe_barrier(Pipe.V)
    fields: dict[str, Int] = {"count": result.sizes[0]}
    for name, source in zip("ab", sources, strict=True):
        if source.repeats_its_block:
            fields |= {f"{name}_block": 0, f"{name}_repeat": 0}
    addresses = [result.address, *(source.view.address for source in sources), mask.address]
    core.issue(aicore.VselOp, [_SELECTED_AS[result.width]], addresses, None, **fields)


def _select_by_bytes(
    core: Core, result: View, conditions: View, choices: Sequence[View], temp: View
) -> None:
    """Elements of 64 bits are selected as halves, so each byte becomes two bits of a mask."""
    (length,) = result.sizes
    words = temp.recast("i32", [length])
    halves = temp.recast("f16", [length], round_up(4 * length, BLOCK_BYTES))
    for goal, source in ((halves, conditions), (words, halves)):
        sweep(core, aicore.VconvOp, [source.element, goal.element], [goal, source])
        core.pipe_barrier(Pipe.V)
    sweep(core, aicore.ARITHMETIC["vmuls"], [Element.I32], [words, words], bits=0x10001)
    core.pipe_barrier(Pipe.V)
    mask = halves.recast("i1", [2 * length])
    _compare_row(core, "ne", mask, words.as_lanes("f16"), 0)
    select(core, result.as_lanes("i32"), mask, [x.as_lanes("i32") for x in choices], temp)


def _vsel(core: Core, op: Op) -> None:
    _expect_no_broadcast(op)
    condition, *choices = op.group("ins")
    (result,) = core.views(op, "outs")
    operands = [core.operand(choice) for choice in choices]
    mask = core.view(condition)
    temp = temporary(core, op)
    rows = [x for x in operands if isinstance(x, View)]
    if (mask.type, result.width, result.rank, len(rows)) == ("i8", 64, 1, 2):
        _select_by_bytes(core, result, mask, rows, required(temp))
    else:
        select(core, result, mask, operands, temp)


CONVERTERS: dict[str, Converter] = {"hivm.hir.vcmp": _vcmp, "hivm.hir.vsel": _vsel}
