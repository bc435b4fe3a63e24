"""Declares typed tensors for a kernel's buffers, which are untyped bytes in the IR.

A buffer gets one tensor for each type as which it is used, and that is named after its contents.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.ir import SSAValue

from ...dialects import aicore
from ...dialects.aicore import Memory
from ...dialects.common.elements import Element
from ...dialects.common.emitter import bounds
from ...dialects.common.scalar_facts import ScalarFacts
from ...dialects.common.syntax import Item
from ...dialects.common.traversal import users
from ...dialects.common.value_names import name_of
from .expressions import Expression, literal
from .scalar_code import Lines, ScalarCode
from .text import call, identifier

_POSITIONS = {
    Memory.UB: "VECCALC",
    Memory.L1: "A1",
    Memory.L0A: "A2",
    Memory.L0B: "B2",
    Memory.L0C: "CO1",
    Memory.BIAS: "C2",
}


class CType(NamedTuple):
    name: str
    size_bytes: int
    suffix: str

    def __str__(self) -> str:
        return self.name


_NAMES = {
    Element.F32: "float",
    Element.F16: "half",
    Element.BF16: "bfloat16_t",
    Element.I8: "int8_t",
    Element.U8: "uint8_t",
    Element.I32: "int32_t",
    Element.I64: "int64_t",
}
C_TYPES = {element: CType(name, element.size_bytes, element) for element, name in _NAMES.items()}
BYTES = C_TYPES[Element.U8]
BITS_16 = CType("uint16_t", 2, "bits")
OFFSETS = CType("uint32_t", 4, "offsets")


@dataclass
class _Buffer:
    stem: str
    address: Expression
    place: Lines
    margin: str
    tensors: dict[tuple[CType, int], str] = field(default_factory=dict[tuple[CType, int], str])
    """By their type, and by whether they bypass L2."""


class Tensors:
    def __init__(self, code: ScalarCode):
        self.code = code
        self.facts = ScalarFacts()
        self._buffers: dict[SSAValue, _Buffer] = {}

    def add(self, buffer: SSAValue, address: Expression) -> None:
        """Its tensors will be declared at this point of the code."""
        memory = aicore.memory_of(buffer)
        stem = identifier(f"{_contents(buffer)}_{'gm' if memory.is_global else memory}")
        self._buffers[buffer] = _Buffer(stem, address, *self.code.reserve_lines())
        self.code.values[buffer] = address

    def fields_of(self, op: aicore.Instruction) -> dict[str, Expression]:
        """A value that may not fit its field is checked, since C++ would cut it off in silence."""
        fields: dict[str, Expression] = {}
        limits = {
            field.name: field.high for field in op.FIELDS if field.low == 0 and field.high > 1
        }
        for name, item in op.given_fields.items():
            fields[name] = self.code.get(item)
            highest = max(bounds(x)[1] for x in self.facts.alternatives(item))
            if name in limits and highest > limits[name]:
                fields[name] = Expression(call("CheckIndex", fields[name], limits[name] + 1))
        return fields

    def at(self, address: aicore.Address, type: CType, bypass: Item = 0) -> str:
        """An expression for the tensor of this type that starts at the address."""
        buffer, offset = address
        bypasses = self.code.get(bypass)
        if aicore.memory_of(buffer).is_global:
            is_fixed = buffer in self._buffers and bypasses.number is not None
            if not (is_fixed and self.facts.is_multiple(offset, type.size_bytes)):
                return _global_tensor(type, self.code.get(buffer) + self.code.get(offset), bypasses)
        tensor = self._declared(buffer, type, bypasses.number or 0)
        index = self.code.get(offset).divided_by(type.size_bytes)
        return tensor if index.number == 0 else f"{tensor}[{index}]"

    def _declared(self, buffer: SSAValue, type: CType, bypass: int) -> str:
        known = self._buffers[buffer]
        if (type, bypass) not in known.tensors:
            stem = f"{known.stem}_{type.suffix}" if known.tensors else known.stem
            name = known.tensors[type, bypass] = self.code.names.new_everywhere(stem)
            op = buffer.owner
            if isinstance(op, aicore.BufferOp) and not op.memory.is_global:
                position = f"AscendC::TPosition::{_POSITIONS[op.memory]}"
                count = op.size_bytes // type.size_bytes
                line = f"AscendC::LocalTensor<{type}> {call(name, position, known.address, count)};"
            else:
                line = (
                    f"const auto {name} = {_global_tensor(type, known.address, literal(bypass))};"
                )
            known.place.append(known.margin + line)
        return known.tensors[type, bypass]


def _global_tensor(type: CType, address: Expression, bypass: Expression) -> str:
    hint = [] if bypass.number == 0 else [f"/*bypass_l2=*/{bypass}"]
    return call(f"Global<{type}>", address, *hint)


def _contents(buffer: SSAValue) -> str:
    """A word for what the buffer holds: the parameter that it comes from or goes to, if any."""
    memory = aicore.memory_of(buffer)
    given = (name_of(buffer) or "").rstrip("_")
    if memory is Memory.GM or given not in ("", memory):
        return given or "tensor"
    instructions = [op for op in users(buffer) if isinstance(op, aicore.Instruction)]
    writers = [op for op in instructions if op.written_buffer is buffer]
    if memory in (Memory.SCRATCH, Memory.L0C) or not writers:
        return "sums" if memory is Memory.L0C else "exchange"
    for op in writers:
        if op.pipe is not aicore.Pipe.V and op.read_buffers:
            return _contents(op.read_buffers[0])
    for op in instructions:
        if isinstance(op, aicore.CopyOp):
            return _contents(op.destination)
    return writers[0].name.removeprefix("aicore.").removeprefix("v")
