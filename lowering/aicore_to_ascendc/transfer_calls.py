"""The Ascend C calls for the instructions that move data, and for the cube's.

The IR gives strides from one start to the next. Most calls take the gap from an end to a start.
"""

from collections.abc import Sequence

from ...dialects import aicore
from ...dialects.aicore import Memory, memory_of
from ...dialects.aicore.hardware import BIAS_BURST_BYTES, BLOCK_BYTES, FRACTAL_ROWS, SQUARE_SIDE
from ...dialects.common.diagnostics import error_at
from ...dialects.common.elements import Element
from ...dialects.common.traversal import users
from .expressions import Expression, float_literal, literal
from .scalar_floats import element_of_bits
from .tensors import BYTES, C_TYPES, CType, Tensors
from .text import call

_CONVERSIONS = {
    (Element.F32, Element.F16): "F322F16",
    (Element.F32, Element.BF16): "F322BF16",
    (Element.I32, Element.F16): "DEQF16",
}


class TransferCall:
    def __init__(self, op: aicore.Instruction, tensors: Tensors, unit_flag: Expression):
        self.op = op
        self.tensors = tensors
        self.code = tensors.code
        self.unit_flag = unit_flag
        self.fields = tensors.fields_of(op)

    def print(self) -> None:
        match self.op:
            case aicore.CopyOp(atomic=str(function)):
                type = C_TYPES[self.op.types[0]]
                self.code.issue(f"AscendC::SetAtomic{function.title()}<{type}>")
                self.copy()
                self.code.issue("AscendC::DisableDmaAtomic")
            case aicore.CopyOp():
                self.copy()
            case aicore.Nd2NzOp():
                self.nd2nz()
            case aicore.ClearOp():
                self.clear()
            case aicore.LoadFractalsOp():
                self.load_fractals(self.op)
            case aicore.LoadPatchesOp():
                self.load_patches()
            case aicore.LoadBiasOp():
                self.load_bias()
            case aicore.MmadOp():
                self.mmad()
            case aicore.FixpipeOp():
                self.fixpipe()
            case _:
                raise error_at(self.op, f"there is no Ascend C for {self.op.name}")

    def operands(self, *types: CType) -> list[str]:
        bypass = self.op.fields.get("bypass", 0)
        return [
            self.tensors.at(address, type, bypass if memory_of(address[0]).is_global else 0)
            for address, type in zip(self.op.addresses, types, strict=False)
        ]

    def copy(self) -> None:
        rows = self.fields["rows"]
        size = self.fields["bytes"]
        type = self.copied_type()
        operands = self.operands(type, type)

        def gap(stride: str, in_blocks: bool) -> Expression:
            if rows.number == 1:
                return literal(0)
            if in_blocks:
                return self.fields[stride].divided_by(BLOCK_BYTES) - size.in_units(BLOCK_BYTES)
            return self.fields[stride] - size

        destination = memory_of(self.op.destination)
        if destination is Memory.L1:
            gaps = gap("src_stride", in_blocks=True), gap("dst_stride", in_blocks=True)
            steps = call("AscendC::DataCopyParams", rows, size.divided_by(BLOCK_BYTES), *gaps)
            self.code.issue("AscendC::DataCopy", *operands, steps)
            return
        is_load = destination is Memory.UB
        gaps = gap("src_stride", in_blocks=not is_load), gap("dst_stride", in_blocks=is_load)
        steps = call("AscendC::DataCopyExtParams", rows, size, *gaps, 0)
        padding = [self.padding(type)] if is_load else []
        self.code.issue("AscendC::DataCopyPad", *operands, steps, *padding)

    def padding(self, type: CType) -> str:
        name = f"AscendC::DataCopyPadExtParams<{type}>"
        if "pad" not in self.fields:
            return call(name)
        size = self.fields["bytes"]
        count = (size.rounded_up(BLOCK_BYTES) - size).divided_by(type.size_bytes)
        element = self.op.types[0]
        value = element_of_bits(element, self.fields["pad"])
        if element is Element.BF16:
            value = call("Reinterpret<bfloat16_t>", value)
        return call(name, "/*isPad=*/true", 0, count, value)

    def copied_type(self) -> CType:
        """The type as which the core uses the data, if the copy surely moves whole elements."""
        if self.op.types:
            return C_TYPES[self.op.types[0]]
        local, in_gm = sorted(self.op.addresses, key=lambda x: memory_of(x[0]).is_global)
        typed = (x for x in users(local[0]) if isinstance(x, aicore.Instruction) and x.types)
        elements = (x.types[-1 if x.written_buffer is local[0] else 0] for x in typed)
        type = C_TYPES[next(elements, Element.U8)]
        fields = self.op.fields
        sizes = in_gm[1], fields["bytes"], fields["src_stride"], fields["dst_stride"]
        is_whole = all(self.tensors.facts.is_multiple(size, type.size_bytes) for size in sizes)
        return type if is_whole else BYTES

    def nd2nz(self) -> None:
        rows, columns, stride, pitch = self.named("rows", "columns", "stride", "pitch")
        type = C_TYPES[self.op.types[0]]
        steps = call("AscendC::Nd2NzParams", 1, rows, columns, 0, stride, pitch, 1, 0)
        self.code.issue("AscendC::DataCopy", *self.operands(type, type), steps)

    def clear(self) -> None:
        rows, blocks, pitch = self.named("rows", "blocks", "pitch")
        unit = 1 if memory_of(self.op.destination) is Memory.L1 else FRACTAL_ROWS
        sizes = blocks.divided_by(unit), (pitch - blocks).divided_by(unit)
        steps = call("AscendC::InitConstValueParams<half>", rows, *sizes, "half(0.0f)")
        self.code.issue("AscendC::Fill", *self.operands(C_TYPES[Element.F16]), steps)

    def load_fractals(self, op: aicore.LoadFractalsOp) -> None:
        rows, columns, pitch = self.named("rows", "columns", "pitch")
        type = C_TYPES[op.types[0]]
        operands = self.operands(type, type)
        is_left = memory_of(op.destination) is Memory.L0A
        if op.is_image_load:
            function = "LoadTurnedMatrix" if op.turns_fractals else "LoadMatrix"
            self.code.issue(function, *operands, rows, columns, pitch)
        elif op.turns_fractals:
            # Each repeat turns a square, which becomes two fractals that lie along m or n.
            squares = (rows if is_left else columns).in_units(SQUARE_SIDE)
            source_stride = 1 if is_left else pitch.divided_by(SQUARE_SIDE)
            gap_between_repeats = 0 if is_left else 1
            gap_within_pair = squares - 1 if is_left else 0
            strides = source_stride, gap_between_repeats, gap_within_pair
            steps = call("AscendC::LoadData2dTransposeParams", 0, squares, *strides)
            self.code.issue("AscendC::LoadDataWithTranspose", *operands, steps)
        else:
            width = BLOCK_BYTES // type.size_bytes
            fractals = rows.in_units(FRACTAL_ROWS) * columns.in_units(width)
            steps = call("AscendC::LoadData2DParams", 0, fractals, 1, 0, 0, "false", 0)
            self.code.issue("AscendC::LoadData", *operands, steps)

    def load_patches(self) -> None:
        type = C_TYPES[self.op.types[0]]
        image = self.named("height", "width", "channels", "top", "left", "bottom", "right")
        window = self.named("window_y", "window_x", "step_y", "step_x", "dilation_y", "dilation_x")
        self.code.issue(
            "LoadPatches",
            *self.operands(type, type),
            call("Image", *image),
            call("Window", *window),
            *self.named("first_row", "first_column", "rows", "columns"),
        )

    def load_bias(self) -> None:
        element = self.op.types[0]
        bursts = self.fields["count"].divided_by(BIAS_BURST_BYTES // element.size_bytes)
        operands = self.operands(_sum_type(element), C_TYPES[element])
        self.code.issue(
            "AscendC::DataCopy", *operands, call("AscendC::DataCopyParams", 1, bursts, 0, 0)
        )

    def mmad(self) -> None:
        element = self.op.types[0]
        type = C_TYPES[element]
        operands = self.operands(_sum_type(element), type, type, _sum_type(element))
        settings: list[object] = [*self.named("m", "n", "k"), f"/*init=*/{self.fields['init']}"]
        pads_k = element is Element.F32 and self.has_turned_left_operand()
        if self.unit_flag.number != 0 or pads_k:
            settings.append(f"/*unit_flag=*/{self.unit_flag}")
        if pads_k:
            settings.append("/*pads_k=*/true")
        function = "MmadWithBias" if len(operands) == len(self.op.ROLES) else "AscendC::Mmad"
        self.code.issue(function, *operands, call("Product", *settings))

    def has_turned_left_operand(self) -> bool:
        loads = (x for x in users(self.op.buffers[1]) if isinstance(x, aicore.LoadFractalsOp))
        ways = {load.turns_fractals for load in loads}
        if len(ways) > 1:
            raise error_at(
                self.op,
                "its left operand of f32 is loaded both with and without a transpose, and the "
                "chip lays those out differently; give each way a buffer of its own",
            )
        return True in ways

    def fixpipe(self) -> None:
        source, result = self.op.types
        settings: list[object] = [*self.named("rows", "columns", "stride", "pitch")]
        settings.append(f"QuantMode_t::{_CONVERSIONS.get((source, result), 'NoQuant')}")
        settings.append(f"/*relu=*/{self.fields['relu']}")
        settings.append(f"/*unit_flag=*/{self.unit_flag}")
        if self.op.scalar is not None:
            settings.append(f"/*scale=*/{float_literal(self.op.scalar.value.data)}")
        operands = self.operands(C_TYPES[result], C_TYPES[source])
        self.code.issue("AscendC::Fixpipe", *operands, call("RowMajor", *settings))

    def named(self, *names: str) -> Sequence[Expression]:
        return [self.fields[name] for name in names]


def _sum_type(element: Element) -> CType:
    return C_TYPES[Element.F32 if element.is_float else Element.I32]
