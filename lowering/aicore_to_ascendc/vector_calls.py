"""The Ascend C calls for the instructions of the vector pipe."""

from collections.abc import Mapping, Sequence

from ...dialects import aicore
from ...dialects.aicore.hardware import BLOCK_BYTES, REPEAT_BYTES
from ...dialects.aicore.vector import (
    BinaryOp,
    CompareOp,
    PickOp,
    ReduceRepeatOp,
    Rounding,
    ScalarCompareOp,
    ScalarOperandOp,
)
from ...dialects.common.diagnostics import error_at
from ...dialects.common.elements import Element
from .expressions import Expression, float_literal, literal
from .scalar_floats import element_of_bits
from .tensors import BITS_16, BYTES, C_TYPES, OFFSETS, CType, Tensors
from .text import call

_FUNCTIONS = {
    "vadd": "Add",
    "vsub": "Sub",
    "vmul": "Mul",
    "vdiv": "Div",
    "vmax": "Max",
    "vmin": "Min",
    "vadds": "Adds",
    "vmuls": "Muls",
    "vmaxs": "Maxs",
    "vmins": "Mins",
    "vrelu": "Relu",
    "vabs": "Abs",
    "vexp": "Exp",
    "vln": "Ln",
    "vsqrt": "Sqrt",
    "vand": "And",
    "vor": "Or",
    "vnot": "Not",
    "vshl": "ShiftLeft",
    "vshr": "ShiftRight",
}
_BITWISE = ("vand", "vor", "vnot")
_REDUCTIONS = {"vcadd": "SUM", "vcmax": "MAX", "vcmin": "MIN"}
_ROUND_MODES = {
    Rounding.TO_ZERO: "CAST_TRUNC",
    Rounding.NEAREST_EVEN: "CAST_RINT",
    Rounding.DOWN: "CAST_FLOOR",
    Rounding.UP: "CAST_CEIL",
    Rounding.NEAREST_AWAY: "CAST_ROUND",
}
_NO_MASK = "AscendC::MASK_PLACEHOLDER"


def print_vector_call(op: aicore.Instruction, tensors: Tensors) -> None:
    code = tensors.code
    if isinstance(op, aicore.VectorOp):
        _MaskedCall(op, tensors).print()
    elif isinstance(op, aicore.LoadMaskOp):
        code.issue("AscendC::SetCmpMask", tensors.at(op.addresses[0], C_TYPES[Element.I32]))
    elif isinstance(op, aicore.VbrcbOp):
        operands = [tensors.at(address, _moved_as(op.types[0])) for address in op.addresses]
        dense = call("AscendC::BrcbRepeatParams", 1, REPEAT_BYTES // BLOCK_BYTES)
        code.issue("AscendC::Brcb", *operands, code.get(op.fields["repeats"]), dense)
    elif isinstance(op, aicore.VtransposeOp):
        operands = [tensors.at(address, _moved_as(op.types[0])) for address in op.addresses]
        code.issue("TransposeTiles", *operands, *tensors.fields_of(op).values())
    elif isinstance(op, aicore.VgatherOp):
        *moved, offsets = op.addresses
        operands = [tensors.at(address, _moved_as(op.types[0])) for address in moved]
        operands.append(tensors.at(offsets, OFFSETS))
        code.issue("AscendC::Gather", *operands, call("uint32_t", 0), code.get(op.fields["count"]))
    elif isinstance(op, PickOp):
        operands = [tensors.at(address, C_TYPES[op.types[0]]) for address in op.addresses]
        code.issue("Pick", *operands, *_picked_lanes(op, tensors.fields_of(op)))
    else:
        raise error_at(op, f"there is no Ascend C for {op.name}")


def _picked_lanes(op: PickOp, fields: Mapping[str, Expression]) -> list[object]:
    if isinstance(op, aicore.VpackOp):
        stride = fields["src_stride"].divided_by(BLOCK_BYTES)
        return ["kAllLanes", fields["columns"], fields["rows"], stride]
    pattern = "kEvenLanes" if isinstance(op, aicore.VpickEvenOp) else "kOddLanes"
    return [pattern, fields["count"] * 2]


def _moved_as(element: Element) -> CType:
    """The 910B's vector unit can only convert bf16. To move it, it takes it as bits."""
    return BITS_16 if element is Element.BF16 else C_TYPES[element]


def _rounding(op: aicore.VectorOp) -> str:
    source = op.types[0]
    result = op.types[-1]
    if source is result or (source.is_float and not result.is_float):
        return _ROUND_MODES[Rounding(op.fields["rounding"])]
    # The chip has no choice of rounding where a conversion is exact, nor from i32 to f16.
    is_exact = not result.is_float or result.size_bytes > source.size_bytes
    return (
        "CAST_NONE" if is_exact or (source, result) == (Element.I32, Element.F16) else "CAST_RINT"
    )


class _MaskedCall:
    """An instruction with a `count`, or with `repeats` and `lanes`."""

    def __init__(self, op: aicore.VectorOp, tensors: Tensors):
        self.op = op
        self.tensors = tensors
        self.code = tensors.code
        self.name = op.name.removeprefix("aicore.")
        self.fields = tensors.fields_of(op)
        self.count = self.fields.get("count")
        self.lanes = self.fields.get("lanes", literal(op.full_lanes))
        self.repeats = self.fields["repeats"]
        self.type = BITS_16 if self.name in _BITWISE else _moved_as(op.types[0])

    def operands(self, *types: CType) -> list[str]:
        """The first operands, as many as there are types."""
        pairs = zip(self.op.addresses, types, strict=False)
        return [self.tensors.at(address, type) for address, type in pairs]

    def strides(self) -> list[Expression]:
        """The block strides of all operands that have any, then their repeat strides."""
        names = [name for name in ("dst", "a", "b") if f"{name}_block" in self.fields]
        repeats = [self.fields.get(f"{name}_repeat", self.dense_repeat(name)) for name in names]
        return [*(self.fields[f"{name}_block"] for name in names), *repeats]

    def dense_repeat(self, operand: str) -> Expression:
        element = self.op.types[-1 if operand == "dst" else 0]
        return literal(self.op.full_lanes * element.size_bytes // BLOCK_BYTES)

    @property
    def is_dense(self) -> bool:
        given = {
            name: value
            for name, value in self.fields.items()
            if name.endswith(("_block", "_repeat"))
        }
        return all(
            value == (literal(1) if step == "block" else self.dense_repeat(operand))
            for name, value in given.items()
            for operand, step in [name.split("_")]
        )

    def print(self) -> None:
        op = self.op
        if isinstance(op, ScalarCompareOp):
            self.compare_with_scalar()
        elif isinstance(op, CompareOp):
            self.compare()
        elif isinstance(op, ReduceRepeatOp):
            self.reduce()
        elif isinstance(op, aicore.VselOp):
            self.select()
        elif isinstance(op, aicore.VdupOp):
            operands = [*self.operands(self.type), self.scalar()]
            self.issue("Duplicate", [self.type], operands, self.strides())
        elif self.name in ("vconv", "vround"):
            self.convert()
        elif self.name == "vcopy":
            steps = [call("AscendC::CopyRepeatParams", *self.strides())]
            operands = self.operands(self.type, self.type)
            self.issue("Copy", [self.type], operands, steps, takes_count=False)
        elif self.name in _FUNCTIONS:
            operands = self.operands(self.type, self.type, self.type)
            if isinstance(op, ScalarOperandOp):
                operands.append(self.scalar())
            steps = "BinaryRepeatParams" if isinstance(op, BinaryOp) else "UnaryRepeatParams"
            steps = call(f"AscendC::{steps}", *self.strides())
            self.issue(_FUNCTIONS[self.name], [self.type], operands, [steps])
        else:
            raise error_at(op, f"there is no Ascend C for {op.name}")

    def issue(
        self,
        function: str,
        template: Sequence[object],
        operands: Sequence[str],
        steps: Sequence[object],
        takes_count: bool = True,
    ) -> None:
        """`takes_count` says whether the API has a form with a count, which is always dense."""
        name = f"AscendC::{function}"
        types = ", ".join(map(str, template))
        if self.count is None:
            self.code.issue(f"{name}<{types}>", *operands, self.mask(), self.repeats, *steps)
        elif takes_count and self.is_dense:
            self.code.issue(name, *operands, self.count)
        else:
            self.code.issue("BeginCount", self.count)
            self.code.issue(f"{name}<{types}, false>", *operands, _NO_MASK, 1, *steps)
            self.code.issue("EndCount")

    def mask(self) -> str:
        """A plain 0 would also match the overload that takes a pointer to bits."""
        return call("uint64_t", 0) if self.lanes.number == 0 else self.lanes.text

    def scalar(self) -> str:
        element = self.op.types[0]
        scalar = self.op.scalar
        if "bits" in self.fields:
            return element_of_bits(element, self.fields["bits"])
        if element is Element.I32:
            number = self.fields["value"] if scalar is None else int(scalar.value.data)
            return call("int32_t", number)
        if scalar is None:
            as_float = call("float", self.fields["value"])
        else:
            as_float = float_literal(scalar.value.data)
        if element is Element.F32:
            return as_float
        return call("half" if element is Element.F16 else "Bfloat16Bits", as_float)

    def convert(self) -> None:
        source = self.op.types[0]
        result = self.op.types[-1]
        if (source, result) == (Element.I32, Element.F16):
            self.code.issue("AscendC::SetDeqScale", "half(1.0f)")
        types = [C_TYPES[result], C_TYPES[source]]
        operands = [*self.operands(*types), f"AscendC::RoundMode::{_rounding(self.op)}"]
        self.issue("Cast", types, operands, [call("AscendC::UnaryRepeatParams", *self.strides())])

    def compare(self) -> None:
        a_block, b_block, a_repeat, b_repeat = self.strides()
        # The bits are always dense. The call has strides for them anyway, and wants these.
        steps = call("AscendC::BinaryRepeatParams", 1, a_block, b_block, 8, a_repeat, b_repeat)
        operands = [*self.operands(BYTES, self.type, self.type), self.compare_mode()]
        self.issue("Compare", [self.type, BYTES], operands, [steps])

    def compare_with_scalar(self) -> None:
        block, repeat = self.strides()
        steps = call("AscendC::UnaryRepeatParams", 1, block, 8, repeat)
        operands = [*self.operands(BYTES, self.type), self.scalar(), self.compare_mode()]
        self.issue("Compares", [self.type, BYTES], operands, [steps])

    def compare_mode(self) -> str:
        """The name ends in it, as `vcmp_lt` does."""
        return f"AscendC::CMPMODE::{self.name.split('_')[1].upper()}"

    def reduce(self) -> None:
        kind = f"AscendC::ReduceType::{_REDUCTIONS[self.name]}"
        with_index = self.fields["with_index"].number
        if with_index is None or (with_index and self.name == "vcadd"):
            raise error_at(self.op, f"there is no Ascend C for {self.op.name} with this index")
        order = "ORDER_VALUE_INDEX" if with_index else "ORDER_ONLY_VALUE"
        steps = [1, *self.strides(), f"AscendC::ReduceOrder::{order}"]
        operands = self.operands(self.type, self.type)
        self.issue("ReduceRepeat", [kind, self.type, self.type], operands, steps, takes_count=False)

    def select(self) -> None:
        """This form of the call takes both its bits and its mask from registers."""
        type = C_TYPES[Element.F32] if self.op.types[0] is Element.I32 else self.type
        if self.count is None:
            self.code.issue(f"AscendC::SetVectorMask<{type}>", self.lanes)
        else:
            self.code.issue("BeginCount", self.count)
        self.code.issue(
            f"AscendC::Select<{type}, AscendC::SELMODE::VSEL_TENSOR_TENSOR_MODE>",
            *self.operands(type, type, type),
            self.repeats,
            call("AscendC::BinaryRepeatParams", *self.strides()),
        )
        if self.count is not None:
            self.code.issue("EndCount")
