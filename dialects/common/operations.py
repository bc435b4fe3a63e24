"""The base classes of the dialects' operations, and the helpers that name their operands."""

import struct
from abc import ABCMeta
from collections.abc import Sequence
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, Protocol, Self, TypeVar, cast

from xdsl.dialects.builtin import DenseArrayBase, IntegerType
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation, prop_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import EffectInstance, MemoryEffect, MemoryEffectKind
from xdsl.utils.exceptions import VerifyException

from .syntax import OPERAND, Item, integers

_T = TypeVar("_T")
_early_attributes: ContextVar[dict[str, Attribute]] = ContextVar("early_attributes")


class _NoVirtualSubclasses(ABCMeta):
    """`isinstance` is the compiler's commonest call, and that of an ABC is several times slower."""

    __instancecheck__ = type.__instancecheck__  # pyright: ignore[reportAssignmentType]


class SyntaxOp(IRDLOperation, metaclass=_NoVirtualSubclasses):
    """An operation with syntax of its own. A user's attributes follow that, as in `{my.tag = 1}`.

    The parser also takes them where MLIR has them, which is before the colon of the type.
    """

    # xDSL's do the same, but in Python.
    __hash__ = object.__hash__
    __eq__ = object.__eq__  # pyright: ignore[reportAssignmentType]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # `irdl_op_definition` is about to wrap `verify_` in a slow check of the operation's form.
        cls.verify_own_rules = cls.verify_

    def verify_own_rules(self) -> None:
        """`verify_` without the check of the form, which a constructor always gets right."""

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        raise NotImplementedError

    def print_syntax(self, printer: Printer) -> None:
        raise NotImplementedError

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        early: dict[str, Attribute] = {}
        token = _early_attributes.set(early)
        try:
            op = cls.parse_syntax(parser)
        finally:
            _early_attributes.reset(token)
        op.attributes.update(early, **parser.parse_optional_attr_dict())
        return op

    def print(self, printer: Printer) -> None:
        self.print_syntax(printer)
        if self.attributes:
            printer.print_op_attributes(self.attributes)


def parse_colon(parser: Parser) -> None:
    """Parse the colon before an operation's type, and any attributes that stand before it."""
    _early_attributes.get({}).update(parser.parse_optional_attr_dict())
    parser.parse_punctuation(":")


def parse_keyword_attributes(parser: Parser) -> None:
    """Parse the `attributes {...}` that may stand before an operation's body."""
    if (given := parser.parse_optional_attr_dict_with_keyword()) is not None:
        _early_attributes.get({}).update(given.data)


class SlottedOp(SyntaxOp):
    """An operation whose slots each hold a literal or an operand, like MLIR's `static_offsets`."""

    values = var_operand_def()
    literals = prop_def(DenseArrayBase[IntegerType])

    def __init__(
        self,
        items: Sequence[Item],
        result_types: Sequence[Attribute] = (),
        properties: dict[str, Attribute] | None = None,
        regions: Sequence[Region] = (),
    ):
        literals = [item if isinstance(item, int) else OPERAND for item in items]
        Operation.__init__(
            self,
            operands=[item for item in items if not isinstance(item, int)],
            result_types=result_types,
            properties={"literals": integers(literals), **(properties or {})},
            regions=regions,
        )

    def __post_init__(self) -> None:
        """xDSL would search each new operation for default properties, and these have none."""

    @property
    def numbers(self) -> tuple[int, ...]:
        """The literal of each slot, which is `OPERAND` if the slot holds a value."""
        return _unpacked(cast(Any, self.properties["literals"]).data.data)

    @property
    def items(self) -> list[Item]:
        literals = self.numbers
        operands = self._operands
        if literals.count(OPERAND) != len(operands):
            message = f"{self.name} has {len(operands)} operands, which does not match its literals"
            raise VerifyException(message)
        remaining = iter(operands)
        return [next(remaining) if literal == OPERAND else literal for literal in literals]


@lru_cache(maxsize=4096)
def _unpacked(data: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(data) // 8}q", data[: len(data) // 8 * 8])


class Named(Protocol[_T]):
    """A property that stands for one operand or slot."""

    def __get__(self, op: Operation, owner: type | None = None, /) -> _T: ...

    def __set__(self, op: Operation, value: _T, /) -> None: ...


def operand_at(position: int) -> Named[SSAValue]:
    def get(op: Operation) -> SSAValue:
        return op.operands[position]

    def set(op: Operation, value: SSAValue) -> None:
        op.operands[position] = value

    return cast(Named[SSAValue], property(get, set))


def item_at(position: int) -> Named[Item]:
    """A slot that holds a number or a value. It cannot be assigned to."""

    def get(op: SlottedOp) -> Item:
        return op.items[position]

    return cast(Named[Item], property(get))


class AllocatesResult(MemoryEffect):
    """The result is fresh memory. `dce` removes it if it is unused, and `cse` never merges two."""

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance]:
        return {EffectInstance(MemoryEffectKind.ALLOC, op.results[0])}
