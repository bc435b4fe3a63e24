"""The form that every pipe instruction has: element types, addresses and range-checked fields.

    aicore.NAME f32 %destination[offset], %source field=value field=%value

An offset counts bytes from the start of the buffer, and is 0 if it is left out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self, cast

from xdsl.dialects.builtin import ArrayAttr, Float64Type, FloatAttr, f64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import opt_prop_def, prop_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import EffectInstance, MemoryEffect, MemoryEffectKind

from ..common.elements import Element, ElementAttr
from ..common.operations import SlottedOp, operand_at
from ..common.syntax import (
    ABSENT,
    OPERAND,
    Item,
    expect_indices,
    format_number,
    integers,
    parse_item,
    parse_number,
    parse_operand,
    print_parts,
    require,
)
from .hardware import BufferType, Memory, Pipe, Unit, memory_of
from .structure import require_unit

Address = tuple[SSAValue, Item]
"""A buffer and a byte offset in it."""


@dataclass(frozen=True)
class Field:
    """An integer of the instruction word. Without a default it must be given."""

    name: str
    high: int
    default: int | None = None
    low: int = 0


def bits_field(name: str) -> Field:
    """An optional element of at most 32 bits, in the form in which the scalar unit holds it."""
    return Field(name, 2**31 - 1, default=ABSENT, low=-(2**31))


@dataclass(frozen=True)
class Role:
    """What an instruction does with one of its addresses. The first is always written."""

    name: str
    memories: tuple[Memory, ...]
    optional: bool = False


class TouchesBuffers(MemoryEffect):
    """An instruction writes its first buffer, and reads the others."""

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance]:
        assert isinstance(op, Instruction)
        effects = {EffectInstance(MemoryEffectKind.READ, buffer) for buffer in op.read_buffers}
        # A prefetch writes no buffer, but it does change L2.
        return effects | {EffectInstance(MemoryEffectKind.WRITE, op.written_buffer)}


class Instruction(SlottedOp):
    elements = prop_def(ArrayAttr[ElementAttr])
    scalar = opt_prop_def(FloatAttr[Float64Type])
    destination = operand_at(0)
    traits = traits_def(TouchesBuffers())

    PIPE: ClassVar[Pipe]
    ROLES: ClassVar[tuple[Role, ...]]
    FIELDS: ClassVar[tuple[Field, ...]]
    TYPES: ClassVar[tuple[tuple[Element, ...], ...]] = ((),)
    """Each permitted choice of element types; a conversion lists its source first."""
    TAKES_SCALAR: ClassVar[bool] = False
    WRITES: ClassVar[bool] = True

    def __init__(
        self,
        elements: Sequence[Element],
        addresses: Sequence[Address],
        scalar: float | None = None,
        **fields: Item,
    ):
        assert fields.keys() <= {field.name for field in self.FIELDS}, fields
        properties: dict[str, Attribute] = {"elements": ArrayAttr(map(ElementAttr, elements))}
        if scalar is not None:
            properties["scalar"] = FloatAttr(scalar, f64)
        defaults = [ABSENT if field.default is None else field.default for field in self.FIELDS]
        values = [fields.get(f.name, d) for f, d in zip(self.FIELDS, defaults, strict=True)]
        slots = [item for address in addresses for item in address]
        super().__init__([*slots, *values], properties=properties)

    @property
    def types(self) -> tuple[Element, ...]:
        return tuple(element.data for element in self.elements)

    @property
    def addresses(self) -> list[Address]:
        slots = self.items[: len(self.items) - len(self.FIELDS)]
        return list(zip(cast(list[SSAValue], slots[::2]), slots[1::2], strict=False))

    def set_addresses(self, addresses: Sequence[Address]) -> None:
        items = [*(item for address in addresses for item in address), *self.fields.values()]
        self.operands = [item for item in items if not isinstance(item, int)]
        self.literals = integers([item if isinstance(item, int) else OPERAND for item in items])

    @property
    def fields(self) -> dict[str, Item]:
        values = self.items[-len(self.FIELDS) :]
        return {field.name: value for field, value in zip(self.FIELDS, values, strict=False)}

    @property
    def given_fields(self) -> dict[str, Item]:
        """Without the optional ones that are absent."""
        return {name: item for name, item in self.fields.items() if item != ABSENT}

    @property
    def buffers(self) -> list[SSAValue]:
        """The buffer that is written, then those that are read."""
        return [value for value in self.operands if isinstance(value.type, BufferType)]

    @property
    def written_buffer(self) -> SSAValue | None:
        return self.destination if self.WRITES else None

    @property
    def read_buffers(self) -> list[SSAValue]:
        return self.buffers[1:] if self.WRITES else self.buffers

    @property
    def adds_to_destination(self) -> bool:
        return False

    @property
    def register_writes(self) -> int:
        """The scalar instructions with which the chip must set its registers up for this one."""
        return 0

    @property
    def pipe(self) -> Pipe:
        return self.PIPE

    @property
    def unit(self) -> Unit:
        on_vector = any(memory_of(buffer) is Memory.UB for buffer in self.buffers)
        return Unit.VECTOR if on_vector else Unit.CUBE

    def alignment_of(self, role: Role, memory: Memory) -> int:
        return memory.alignment_bytes

    def check(self) -> None:
        """Rules beyond those that the tables state."""

    def verify_(self) -> None:
        addresses = self.addresses
        fields = self.fields
        minimum = sum(not role.optional for role in self.ROLES)
        require(
            minimum <= len(addresses) <= len(self.ROLES)
            and [buffer for buffer, _ in addresses] == self.buffers,
            f"{self.name} takes the buffers {', '.join(role.name for role in self.ROLES)}",
        )
        expect_indices(self, [*(offset for _, offset in addresses), *fields.values()])
        for role, (buffer, offset) in zip(self.ROLES, addresses, strict=False):
            self._check_address(role, memory_of(buffer), offset)
        if self.types not in self.TYPES:
            choices = ", ".join(" to ".join(types) for types in self.TYPES if types)
            require(False, f"{self.name} has no form for {' to '.join(self.types)}, only {choices}")
        require(self.TAKES_SCALAR or self.scalar is None, f"{self.name} takes no scalar")
        for field in self.FIELDS:
            value = fields[field.name]
            if value == ABSENT:
                require(field.default is not None, f"{self.name} needs the field {field.name}")
            elif isinstance(value, int) and not field.low <= value <= field.high:
                require(False, field_range_message(self.name, field, value))
        self.check()
        require_unit(self, self.unit)

    def _check_address(self, role: Role, memory: Memory, offset: Item) -> None:
        if memory not in role.memories:
            wanted = " or ".join(role.memories)
            require(False, f"the {role.name} of {self.name} must be in {wanted}, not {memory}")
        alignment = self.alignment_of(role, memory)
        if isinstance(offset, int) and (offset < 0 or offset % alignment):
            require(
                False,
                f"the {role.name} of {self.name} is at offset {offset}, but an address in {memory} "
                f"must be a multiple of {alignment} bytes",
            )

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        elements: list[Element] = []
        counts = set(map(len, cls.TYPES))
        if counts == {0, 1}:
            optional = parser.parse_optional_str_enum(Element)
            elements = [] if optional is None else [optional]
        for index in range(min(counts)):
            if index:
                parser.parse_keyword("to")
            elements.append(parser.parse_str_enum(Element))

        def parse_address() -> Address:
            buffer = parse_operand(parser)
            if parser.parse_optional_punctuation("[") is None:
                return buffer, 0
            offset = parse_item(parser)
            parser.parse_punctuation("]")
            return buffer, offset

        addresses = parser.parse_comma_separated_list(parser.Delimiter.NONE, parse_address)
        names = ["scalar", *(field.name for field in cls.FIELDS)]
        scalar: float | None = None
        fields: dict[str, Item] = {}
        while (name := parser.parse_optional_keyword_in(names)) is not None:
            parser.parse_punctuation("=")
            if name == "scalar":
                scalar = parse_number(parser)
            else:
                fields[name] = parse_item(parser)
        return cls(elements, addresses, scalar, **fields)

    def print_syntax(self, printer: Printer) -> None:
        if self.types:
            printer.print_string(f" {' to '.join(self.types)}")
        for index, (buffer, offset) in enumerate(self.addresses):
            print_parts(printer, ", " if index else " ", buffer, "" if offset == 0 else [offset])
        if self.scalar is not None:
            printer.print_string(f" scalar={format_number(self.scalar.value.data)}")
        for field, value in zip(self.FIELDS, self.fields.values(), strict=True):
            if value not in (field.default, ABSENT):
                print_parts(printer, f" {field.name}=", value)


def field_range_message(instruction: str, field: Field, value: int) -> str:
    return (
        f"{field.name} of {instruction} is {value}, but the field holds {field.low} to {field.high}"
    )


def each_of(*elements: Element) -> tuple[tuple[Element, ...], ...]:
    return tuple((element,) for element in elements)
