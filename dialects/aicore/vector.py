"""Instructions of the vector pipe. All their operands are in UB.

One repeat covers 8 blocks of 32 bytes. An instruction runs `repeats` repeats on the first `lanes`
elements of each or, given `count`, on that many elements in all. For each operand, `_block` is the
step between the blocks of a repeat and `_repeat` the step between repeats, both in blocks; they
default to dense. A destination may be exactly a source, but must not overlap one in part, and no
repeat may read what an earlier one wrote. The exception is a running total: a destination that is
also source b, with both repeat strides 0.

In the place of `scalar`, an instruction takes `bits`, which may be a run-time value. Those are the
bits of one element, as `aicore.scalar_load` gives them.
"""

from enum import IntEnum
from typing import Any, ClassVar

from xdsl.irdl import irdl_op_definition

from ..common.elements import Element
from ..common.syntax import ABSENT, require
from .hardware import (
    BLOCK_BYTES,
    MAX_REPEAT_STRIDE_BLOCKS,
    MAX_REPEATS,
    REPEAT_BYTES,
    TRANSPOSED_ROWS,
    Memory,
    Pipe,
)
from .instruction import Field, Instruction, Role, bits_field, each_of

_F16 = Element.F16
_F32 = Element.F32
_BF16 = Element.BF16
_I32 = Element.I32
_I64 = Element.I64
_FLOATS = each_of(_F16, _F32)
_NUMBERS = each_of(_F16, _F32, _I32)
_WITH_BF16 = (*_NUMBERS, (_BF16,))
"""Only a target with `bf16_arithmetic` takes the last."""
_ANY_BITS = each_of(_F16, _BF16, _F32, _I32)
_EXTENT = (
    Field("count", 2**32 - 1, default=ABSENT),
    Field("repeats", MAX_REPEATS, default=1),
    Field("lanes", REPEAT_BYTES // 2, default=ABSENT),
)
_BITS = bits_field("bits")


class Rounding(IntEnum):
    """The values of the field `rounding`, which says how a float becomes a whole number."""

    TO_ZERO = 0
    NEAREST_EVEN = 1
    DOWN = 2
    UP = 3
    NEAREST_AWAY = 4


def _roles(*names: str) -> tuple[Role, ...]:
    return tuple(Role(name, (Memory.UB,)) for name in names)


def _strides(*operands: str) -> tuple[Field, ...]:
    return tuple(
        field
        for name in operands
        for field in (
            Field(f"{name}_block", 255, default=1),
            Field(f"{name}_repeat", MAX_REPEAT_STRIDE_BLOCKS, default=ABSENT),
        )
    )


class VectorOp(Instruction):
    PIPE: ClassVar = Pipe.V
    ROLES: ClassVar[tuple[Role, ...]] = _roles("destination", "source")
    FIELDS: ClassVar[tuple[Field, ...]] = (*_EXTENT, *_strides("dst", "a"))

    @property
    def full_lanes(self) -> int:
        return REPEAT_BYTES // max(element.size_bytes for element in self.types)

    @property
    def register_writes(self) -> int:
        """The mask register holds the lanes. For a count, it and its mode are set and reset."""
        mask = 1 if self.fields["count"] == ABSENT else 4
        needs_scale = self.types == (_I32, _F16)
        return mask + needs_scale

    def check(self) -> None:
        lanes = self.fields["lanes"]
        require(
            not isinstance(lanes, int) or lanes <= self.full_lanes,
            f"lanes of {self.name} is {lanes}, but a repeat has {self.full_lanes}",
        )
        require(
            self.fields["count"] == ABSENT or (self.fields["repeats"], lanes) == (1, ABSENT),
            f"{self.name} takes either a count, or repeats and lanes",
        )


class UnaryOp(VectorOp):
    """`aicore.NAME f32 %y, %x count=4096`"""


class RoundingOp(VectorOp):
    """`aicore.NAME f32 %y, %x count=4096 rounding=2`"""

    FIELDS: ClassVar = (
        *VectorOp.FIELDS,
        Field("rounding", int(max(Rounding)), default=int(Rounding.NEAREST_EVEN)),
    )

    def check(self) -> None:
        super().check()
        _require_fixed_rounding(self)


def _require_fixed_rounding(op: VectorOp) -> None:
    require(isinstance(op.fields["rounding"], int), f"rounding of {op.name} must be a number")


def _require_one_scalar(op: VectorOp) -> None:
    has_bits = op.fields["bits"] != ABSENT
    require(op.scalar is not None or has_bits, f"{op.name} needs a scalar")
    require(op.scalar is None or not has_bits, f"{op.name} takes either a scalar or its bits")


class ScalarOperandOp(VectorOp):
    """`aicore.NAME f32 %y, %x scalar=0.5 count=4096`"""

    TAKES_SCALAR: ClassVar = True
    FIELDS: ClassVar = (*VectorOp.FIELDS, _BITS)

    def check(self) -> None:
        super().check()
        _require_one_scalar(self)


class BinaryOp(VectorOp):
    """`aicore.NAME f32 %y, %a, %b repeats=16 lanes=64 b_block=0 b_repeat=1`"""

    ROLES: ClassVar = _roles("destination", "source a", "source b")
    FIELDS: ClassVar = (*_EXTENT, *_strides("dst", "a", "b"))


class CompareOp(VectorOp):
    """`aicore.NAME f32 %bits, %a, %b repeats=64`"""

    ROLES: ClassVar[tuple[Role, ...]] = _roles("destination", "source a", "source b")
    FIELDS: ClassVar[tuple[Field, ...]] = (*_EXTENT, *_strides("a", "b"))

    @property
    def register_writes(self) -> int:
        return 0  # It ignores the mask.


class ScalarCompareOp(CompareOp):
    """`aicore.NAME f32 %bits, %x scalar=0.5 repeats=64`"""

    TAKES_SCALAR: ClassVar = True
    ROLES: ClassVar = _roles("destination", "source")
    FIELDS: ClassVar = (*_EXTENT, *_strides("a"), _BITS)

    def check(self) -> None:
        super().check()
        _require_one_scalar(self)


class ReduceRepeatOp(VectorOp):
    """`aicore.NAME f32 %y, %x repeats=16 lanes=64`"""

    FIELDS: ClassVar = (*_EXTENT, *_strides("a"), Field("with_index", 1, default=0))

    def alignment_of(self, role: Role, memory: Memory) -> int:
        """Its results may start inside a block."""
        is_result = role is self.ROLES[0] and bool(self.types)
        return self.types[0].size_bytes if is_result else BLOCK_BYTES


def _define(
    base: type[VectorOp], types: tuple[tuple[Element, ...], ...], **summaries: str
) -> dict[str, type[VectorOp]]:
    classes: dict[str, type[VectorOp]] = {}
    for name, summary in summaries.items():
        example = (base.__doc__ or "").strip("`").replace("NAME", name)
        if (_F32,) not in types:
            example = example.replace("f32", types[0][0]).replace("0.5", "4")
        namespace = {
            "name": f"aicore.{name}",
            "TYPES": types,
            "__annotations__": {"TYPES": ClassVar[tuple[tuple[Element, ...], ...]]},
            "__module__": __name__,
            "__doc__": f"{summary}\n\n    {example}",
        }
        subclass: Any = type(f"{name.title().replace('_', '')}Op", (base,), namespace)
        classes[name] = irdl_op_definition(subclass)
    return classes


ARITHMETIC = {
    **_define(
        BinaryOp,
        _WITH_BF16,
        vadd="a + b.",
        vsub="a - b.",
        vmul="a * b.",
        vmax="The larger of a and b.",
        vmin="The smaller of a and b.",
    ),
    **_define(BinaryOp, _FLOATS, vdiv="a / b."),
    **_define(
        ScalarOperandOp,
        _WITH_BF16,
        vadds="x + scalar.",
        vmuls="x * scalar.",
        vmaxs="The larger of x and the scalar.",
        vmins="The smaller of x and the scalar.",
    ),
    **_define(UnaryOp, _NUMBERS, vrelu="The larger of x and 0."),
    **_define(
        UnaryOp,
        _FLOATS,
        vabs="The magnitude of x.",
        vexp="e to the power x.",
        vln="The natural logarithm of x.",
        vsqrt="The square root of x.",
    ),
    **_define(
        RoundingOp,
        each_of(_F32),
        vround="A whole number, by default the nearest one, and the even one at a tie.\n\n"
        "`rounding` is 0 towards zero, 1 to the nearest and even, 2 down, 3 up, or 4 to the\n"
        "nearest and away from zero.",
    ),
    **_define(UnaryOp, _ANY_BITS, vcopy="x, unchanged."),
    **_define(
        BinaryOp,
        each_of(_F16),
        vand="The bits that are set in a and in b. The type only gives the lanes 16 bits.",
        vor="The bits that are set in a or in b. The type only gives the lanes 16 bits.",
    ),
    **_define(
        UnaryOp, each_of(_F16), vnot="Each bit flipped. The type only gives the lanes 16 bits."
    ),
    **_define(
        ScalarOperandOp,
        each_of(_I32),
        vshl="x shifted left by the scalar. The bits that leave are dropped.",
        vshr="x shifted right by the scalar, with its sign.",
    ),
    **_define(CompareOp, _NUMBERS, vcmp_eq="One bit for each lane: whether a == b."),
    **_define(
        CompareOp,
        _FLOATS,
        vcmp_lt="One bit for each lane: whether a < b.",
        vcmp_le="One bit for each lane: whether a <= b.",
        vcmp_ne="One bit for each lane: whether a != b, which holds for NaN.",
    ),
    **_define(ScalarCompareOp, _NUMBERS, vcmps_eq="One bit for each lane: whether x == scalar."),
    **_define(
        ScalarCompareOp,
        _FLOATS,
        vcmps_ne="One bit for each lane: whether x != scalar, which holds for NaN.",
        vcmps_lt="One bit for each lane: whether x < scalar.",
        vcmps_le="One bit for each lane: whether x <= scalar.",
        vcmps_gt="One bit for each lane: whether x > scalar.",
        vcmps_ge="One bit for each lane: whether x >= scalar.",
    ),
    **_define(
        ReduceRepeatOp,
        _FLOATS,
        vcadd="One value for each repeat, stored densely: the sum of its lanes, added in pairs.",
        vcmax="One value for each repeat, stored densely: the largest of its lanes.\n\n"
        "With `with_index=1`, each is followed by its first lane, as an integer of that width.",
        vcmin="One value for each repeat, stored densely: the smallest of its lanes.",
    ),
}


@irdl_op_definition
class VconvOp(VectorOp):
    """Converts to the nearest float, or towards zero and saturating to an integer.

    A repeat covers 256 bytes of the wider type. To an integer, `rounding` is as for `vround`.

        aicore.vconv f16 to f32 %y, %x count=4096
    """

    name = "aicore.vconv"
    TYPES: ClassVar = (
        *(
            pair
            for other in (_F16, _BF16, _I32, _I64, Element.F8)
            for pair in ((_F32, other), (other, _F32))
        ),
        *(
            pair
            for other in (Element.I8, Element.U8, _I32)
            for pair in ((_F16, other), (other, _F16))
        ),
        (_BF16, _I32),
        (_I32, _I64),
        (_I64, _I32),
    )
    FIELDS: ClassVar = (
        *VectorOp.FIELDS,
        Field("rounding", int(max(Rounding)), default=int(Rounding.TO_ZERO)),
    )

    def check(self) -> None:
        super().check()
        _require_fixed_rounding(self)
        source, result = self.types
        require(
            self.fields["rounding"] == Rounding.TO_ZERO
            or (source.is_float and not result.is_float),
            "aicore.vconv takes a rounding only from a float to an integer",
        )


@irdl_op_definition
class VdupOp(VectorOp):
    """Fills with the `scalar`, or its `bits` or, if there is neither, with the integer `value`.

    aicore.vdup f32 %y scalar=0.0 count=64
    """

    name = "aicore.vdup"
    TYPES: ClassVar = _ANY_BITS
    TAKES_SCALAR: ClassVar = True
    ROLES: ClassVar = _roles("destination")
    FIELDS: ClassVar = (
        *_EXTENT,
        *_strides("dst"),
        Field("value", 2**31 - 1, 0, low=-(2**31)),
        _BITS,
    )

    def check(self) -> None:
        super().check()
        if self.scalar is not None:
            _require_one_scalar(self)


@irdl_op_definition
class VselOp(VectorOp):
    """a where the lane's bit is set, else b.

    The chip finds the bits by an address in a register, which `aicore.load_mask` must have set.

        aicore.vsel f32 %y, %a, %b, %bits count=4096
    """

    name = "aicore.vsel"
    TYPES: ClassVar = _NUMBERS
    ROLES: ClassVar = _roles("destination", "source a", "source b", "mask")
    FIELDS: ClassVar = BinaryOp.FIELDS


@irdl_op_definition
class LoadMaskOp(Instruction):
    """Loads the register by which a `vsel` finds its bits, from the first 16 bytes at the source.

    aicore.load_mask %address_of_bits
    """

    name = "aicore.load_mask"
    PIPE: ClassVar = Pipe.V
    WRITES: ClassVar = False
    ROLES: ClassVar = _roles("source")
    FIELDS: ClassVar = ()


@irdl_op_definition
class VbrcbOp(Instruction):
    """Each repeat takes 8 values and fills one block with each.

    aicore.vbrcb f32 %blocks, %x repeats=2
    """

    name = "aicore.vbrcb"
    PIPE: ClassVar = Pipe.V
    TYPES: ClassVar = _ANY_BITS
    ROLES: ClassVar = _roles("destination", "source")
    FIELDS: ClassVar = (Field("repeats", MAX_REPEATS, default=1),)

    @property
    def register_writes(self) -> int:
        return 1  # It needs a full mask.


class PickOp(Instruction):
    """The chip's instruction that keeps some lanes, and stores those densely."""

    PIPE: ClassVar = Pipe.V
    TYPES: ClassVar = _FLOATS
    ROLES: ClassVar = _roles("destination", "source")

    @property
    def register_writes(self) -> int:
        return 4  # As for any count.


@irdl_op_definition
class VpickEvenOp(PickOp):
    """Stores the elements 0, 2, 4 and so on of the source densely, `count` of them.

    aicore.vpick_even f32 %values, %pairs count=64
    """

    name = "aicore.vpick_even"
    FIELDS: ClassVar = (Field("count", 2**32 - 1),)


@irdl_op_definition
class VpickOddOp(PickOp):
    """Stores the elements 1, 3, 5 and so on of the source densely, `count` of them.

    aicore.vpick_odd f32 %values, %pairs count=64
    """

    name = "aicore.vpick_odd"
    FIELDS: ClassVar = VpickEvenOp.FIELDS


@irdl_op_definition
class VpackOp(PickOp):
    """Stores the first `columns` elements of each row densely. Rows are `src_stride` bytes apart.

    aicore.vpack f32 %y, %x rows=64 columns=2 src_stride=32
    """

    name = "aicore.vpack"
    FIELDS: ClassVar = (
        Field("rows", 65535),
        Field("columns", 2**32 - 1),
        Field("src_stride", 65535 * BLOCK_BYTES),
    )

    def check(self) -> None:
        stride = self.fields["src_stride"]
        require(
            not isinstance(stride, int) or stride % BLOCK_BYTES == 0,
            f"src_stride of aicore.vpack is {stride}, which is no multiple of 32 bytes",
        )


@irdl_op_definition
class VgatherOp(Instruction):
    """Each of `count` results is the table's element at an offset, which counts bytes as an i32.

    The table has `entries` elements. The chip does not check the offsets, but in the simulator one
    outside the table is a fault. If the table is a part of an axis that a model indexes, then
    `entries_before` and `all_entries` let that fault give the model's index.

        aicore.vgather f32 %y, %table, %offsets count=512 entries=32
    """

    name = "aicore.vgather"
    PIPE: ClassVar = Pipe.V
    TYPES: ClassVar = _ANY_BITS
    ROLES: ClassVar = _roles("destination", "table", "offsets")
    FIELDS: ClassVar = (
        Field("count", MAX_REPEATS * REPEAT_BYTES // 4),
        Field("entries", 2**31 - 1),
        Field("entries_before", 2**31 - 1, default=0),
        Field("all_entries", 2**31 - 1, default=ABSENT),
    )

    @property
    def register_writes(self) -> int:
        return 4  # As for any count.


@irdl_op_definition
class VnegateHalvesOp(Instruction):
    """Negates whole blocks as 16-bit integers that wrap, for `aicore.add_block`.

    aicore.vnegate_halves %y, %x blocks=8
    """

    name = "aicore.vnegate_halves"
    PIPE: ClassVar = Pipe.V
    ROLES: ClassVar = _roles("destination", "source")
    FIELDS: ClassVar = (Field("blocks", REPEAT_BYTES // BLOCK_BYTES),)

    @property
    def register_writes(self) -> int:
        return 1  # The mask.


@irdl_op_definition
class VtransposeOp(Instruction):
    """Transposes a matrix of `rows` by `columns`. Strides are bytes, in multiples of 32.

    The chip transposes a tile of 16 rows in each repeat, so `aicore-legalize` cuts the matrix into
    single rows or columns of tiles. It fills the last block of each row of the result with rubbish.
    A tile's columns past the matrix go to the UB address `spill`. With 8-bit elements, an offset
    may be half a block.

        aicore.vtranspose f32 %y, %x rows=64 columns=16 dst_stride=256 src_stride=64
    """

    name = "aicore.vtranspose"
    PIPE: ClassVar = Pipe.V
    TYPES: ClassVar = each_of(Element.I8, Element.U8, _F16, _BF16, _F32, _I32, Element.F8)
    ROLES: ClassVar = _roles("destination", "source")
    FIELDS: ClassVar = (
        Field("rows", 65535),
        Field("columns", 65535),
        Field("dst_stride", 65535 * BLOCK_BYTES),
        Field("src_stride", 65535 * BLOCK_BYTES),
        Field("spill", 2**32 - 1, default=ABSENT),
    )

    @property
    def tile_columns(self) -> int:
        return min(BLOCK_BYTES // self.types[0].size_bytes, TRANSPOSED_ROWS)

    @property
    def max_repeats(self) -> int:
        """Repeats step by whole blocks, but an 8-bit tile is half a block wide."""
        return 1 if self.types[0].size_bytes == 1 else MAX_REPEATS

    @property
    def register_writes(self) -> int:
        """It takes a list of 16 addresses for each operand, in four registers."""
        return 2 * TRANSPOSED_ROWS + 4

    def alignment_of(self, role: Role, memory: Memory) -> int:
        return BLOCK_BYTES // 2 if self.types[0].size_bytes == 1 else BLOCK_BYTES

    def check(self) -> None:
        for name in ("dst_stride", "src_stride"):
            stride = self.fields[name]
            require(
                not isinstance(stride, int) or stride % BLOCK_BYTES == 0,
                f"{name} of aicore.vtranspose is {stride}, which is no multiple of 32 bytes",
            )


VECTOR: list[type[Instruction]] = [
    *ARITHMETIC.values(),
    VconvOp,
    VdupOp,
    VselOp,
    LoadMaskOp,
    VbrcbOp,
    VpickEvenOp,
    VpickOddOp,
    VpackOp,
    VgatherOp,
    VnegateHalvesOp,
    VtransposeOp,
]
