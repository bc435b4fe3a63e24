"""Kernels, their launches and calls, and the regions inside them."""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects import builtin
from xdsl.dialects.builtin import IndexType, IntAttr, SymbolRefAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    MemoryWriteEffect,
    NoTerminator,
    RecursiveMemoryEffect,
)

from ..common.kernels import InvocationBase, KernelBase, find_kernel
from ..common.operations import SlottedOp, SyntaxOp, item_at
from ..common.syntax import (
    Item,
    expect_indices,
    parse_body,
    parse_item,
    parse_names,
    print_body,
    print_names,
    print_parts,
    require,
)
from ..common.traversal import walk
from ..model import TensorType
from .hardware import MAX_COPIES, BufferType, Memory, Unit, UnitAttr

_KERNEL_KEYWORDS = ("lenient_flags", "wrapping_integers")


@irdl_op_definition
class KernelOp(KernelBase):
    """A program for `vector` cores, for `cube` cores, for a `mix` of both, for `combined` cores, or
    for a task.

    Its parameters are `gm` buffers and indices. After the kind, `copies N` lays a sub-kernel's code
    out N times. Each core calls the copy of its own number, modulo N.

    After that, `lenient_flags` lets a flag be set again when its last wait has been issued, even if
    nothing makes the set come after that wait. The race check then only warns. With
    `wrapping_integers`, the overflow of an integer is meant, and is no fault.

        aicore.kernel vector @scale(%x: !aicore.buffer<gm>, %n: index) { ... }
    """

    name = "aicore.kernel"
    unit = prop_def(UnitAttr)
    copies = opt_prop_def(IntAttr)
    lenient_flags = opt_prop_def(builtin.UnitAttr)
    wrapping_integers = opt_prop_def(builtin.UnitAttr)

    @property
    def copy_count(self) -> int:
        return 1 if self.copies is None else self.copies.data

    @property
    def signals_other_cores(self) -> bool:
        """Whether it, or a sub-kernel that it calls, sets a cross-core flag."""
        return self.runs_operation("aicore.set_cross_flag")

    def runs_operation(self, name: str) -> bool:
        """Whether it, or a sub-kernel that it calls, has an operation of this name."""
        ops = walk(self)
        if any(op.name == name for op in ops):
            return True
        calls = {op.callee: op for op in ops if isinstance(op, CallOp)}
        callees = {call.find_kernel() for call in calls.values()} - {self}
        return any(isinstance(x, KernelOp) and x.runs_operation(name) for x in callees)

    def verify_(self) -> None:
        require(
            1 <= self.copy_count <= MAX_COPIES,
            f"a kernel has 1 to {MAX_COPIES} copies, not {self.copy_count}",
        )
        for type in self.body.block.arg_types:
            require(
                type in (BufferType.of(Memory.GM), IndexType()),
                f"a kernel's parameter is an !aicore.buffer<gm> or an index, not {type}",
            )

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {"unit": UnitAttr(parser.parse_str_enum(Unit))}
        if parser.parse_optional_keyword("copies"):
            properties["copies"] = IntAttr(parser.parse_integer())
        for keyword in _KERNEL_KEYWORDS:
            if parser.parse_optional_keyword(keyword):
                properties[keyword] = builtin.UnitAttr()
        return cls.parse_signature_and_body(parser, **properties)

    def print_syntax(self, printer: Printer) -> None:
        printer.print_string(f" {self.unit.data}")
        printer.print_string("" if self.copies is None else f" copies {self.copies.data}")
        for keyword in _KERNEL_KEYWORDS:
            printer.print_string(f" {keyword}" if keyword in self.properties else "")
        self.print_signature_and_body(printer)


def unit_around(op: Operation) -> Unit | None:
    """The kind of core that reaches `op`; None outside a kernel."""
    parent = op.parent_op()
    while parent is not None and not isinstance(parent, KernelOp | OnOp):
        parent = parent.parent_op()
    return parent.unit.data if parent is not None else None


def is_in_mix_kernel(op: Operation) -> bool:
    parent = op.parent_op()
    while parent is not None and not isinstance(parent, KernelOp):
        parent = parent.parent_op()
    return parent is not None and parent.unit.data is Unit.MIX


def require_in_kernel(op: Operation) -> None:
    require(unit_around(op) is not None, f"{op.name} must be inside an aicore.kernel")


def require_unit(op: Operation, unit: Unit) -> None:
    """`Unit.MIX` stands for any kind of core."""
    require_in_kernel(op)
    around = unit_around(op)
    require(
        Unit.MIX in (unit, around) or (around is not None and around.has(unit)),
        f"this {op.name} needs a {unit} core, but runs on a {around} core",
    )


def accepts_tensor(parameter: Attribute, argument: SSAValue) -> bool:
    if isinstance(argument.type, TensorType):
        return isinstance(parameter, BufferType)
    return parameter == argument.type


def _core_kernel(op: Operation, kernel: KernelBase | None) -> KernelOp:
    assert isinstance(kernel, KernelOp)
    require(
        kernel.unit.data.is_core,
        f"{op.name} cannot run an {kernel.unit.data} kernel; use aicore.task",
    )
    return kernel


@irdl_op_definition
class LaunchOp(InvocationBase):
    """Starts a kernel from the host on `blocks` blocks, once all earlier launches have finished.

    A block is one core or, for a mix kernel, a cube core with its vector cores.

        aicore.launch @scale(%x, %n) blocks 48 nodes ["Mul_3"]
    """

    name = "aicore.launch"
    KERNEL: ClassVar = KernelOp

    def accepts(self, parameter: Attribute, argument: SSAValue) -> bool:
        return accepts_tensor(parameter, argument)

    def verify_(self) -> None:
        super().verify_()
        require(unit_around(self) is None, "a kernel cannot launch; use aicore.call")
        _core_kernel(self, self.find_kernel())


def _parse_first_block(parser: Parser) -> Item:
    return parse_item(parser) if parser.parse_optional_keyword("from") else 0


def _print_first_block(printer: Printer, first_block: Item) -> None:
    if first_block != 0:
        print_parts(printer, " from ", first_block)


@irdl_op_definition
class CallOp(InvocationBase):
    """Runs a sub-kernel on `blocks` blocks of its kind. Other cores skip it.

    They are the launch's first blocks, or those `from` another on. The sub-kernel counts its own
    from 0 either way. A call orders nothing. A sub-kernel makes no calls of its own.

        aicore.call @scale(%x, %n) blocks 8 from 40 nodes ["Mul_3"]
    """

    name = "aicore.call"
    KERNEL: ClassVar = KernelOp
    is_placed = opt_prop_def(builtin.UnitAttr)
    """Whether a last slot holds the first block."""

    def __init__(
        self,
        callee: str,
        arguments: Sequence[Item],
        blocks: Item,
        nodes: Sequence[str] = (),
        first_block: Item = 0,
    ):
        placing = [] if first_block == 0 else [first_block]
        super().__init__(callee, [*arguments, *placing], blocks, nodes)
        if placing:
            self.is_placed = builtin.UnitAttr()

    @property
    def arguments(self) -> list[Item]:
        return self.items[1:-1] if "is_placed" in self.properties else self.items[1:]

    @property
    def first_block(self) -> Item:
        return self.items[-1] if "is_placed" in self.properties else 0

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        callee, arguments, blocks = cls.parse_head(parser)
        first_block = _parse_first_block(parser)
        return cls(callee, arguments, blocks, parse_names(parser), first_block)

    def print_syntax(self, printer: Printer) -> None:
        self.print_head(printer)
        _print_first_block(printer, self.first_block)
        print_names(printer, self.nodes)

    def verify_(self) -> None:
        super().verify_()
        expect_indices(self, [self.first_block])
        kernel = _core_kernel(self, self.find_kernel())
        require_unit(self, kernel.unit.data)
        require(
            kernel.unit.data is not Unit.MIX or unit_around(self) is Unit.MIX,
            f"the mix kernel {self.callee} needs both kinds of core",
        )


@irdl_op_definition
class PreloadOp(SlottedOp):
    """Starts to fetch at most `lines` ICache lines of a sub-kernel, from its start, and goes on.

    Only the cores that a call with the same `blocks` and `from` would use do so, each for its own
    copy.

        aicore.preload @scale blocks 48 lines 3
    """

    name = "aicore.preload"
    callee = prop_def(SymbolRefAttr)
    blocks = item_at(0)
    lines = item_at(1)
    traits = traits_def(MemoryWriteEffect())

    def __init__(self, callee: str, blocks: Item, lines: Item, first_block: Item = 0):
        placing = [] if first_block == 0 else [first_block]
        super().__init__([blocks, lines, *placing], properties={"callee": SymbolRefAttr(callee)})

    @property
    def first_block(self) -> Item:
        return self.items[2] if len(self.items) > 2 else 0

    def verify_(self) -> None:
        require_in_kernel(self)
        expect_indices(self, self.items)
        kernel = find_kernel(self, self.callee, KernelOp)
        require(kernel is not None, f"there is no aicore.kernel named {self.callee}")
        require_unit(self, _core_kernel(self, kernel).unit.data)

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        callee = parser.parse_symbol_name().data
        parser.parse_keyword("blocks")
        blocks = parse_item(parser)
        first_block = _parse_first_block(parser)
        parser.parse_keyword("lines")
        return cls(callee, blocks, parse_item(parser), first_block)

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, f" {self.callee} blocks ", self.blocks)
        _print_first_block(printer, self.first_block)
        print_parts(printer, " lines ", self.lines)


class _BodyOp(SyntaxOp):
    body = region_def("single_block")
    traits = traits_def(NoTerminator(), RecursiveMemoryEffect())


@irdl_op_definition
class OnOp(_BodyOp):
    """The part of a mix kernel that only `cube` or only `vector` cores run.

    aicore.on cube { ... }
    """

    name = "aicore.on"
    unit = prop_def(UnitAttr)

    def __init__(self, unit: Unit, body: Block):
        Operation.__init__(self, properties={"unit": UnitAttr(unit)}, regions=[Region(body)])

    def verify_(self) -> None:
        require(self.unit.data in (Unit.CUBE, Unit.VECTOR), "aicore.on takes cube or vector")
        require(unit_around(self) is not Unit.COMBINED, "a combined core has only one program")
        require_unit(self, self.unit.data)

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        return cls(parser.parse_str_enum(Unit), parse_body(parser).detach_block(0))

    def print_syntax(self, printer: Printer) -> None:
        printer.print_string(f" {self.unit.data}")
        print_body(printer, self.body)


@irdl_op_definition
class DisjointOp(_BodyOp):
    """Tells sync insertion that no instruction inside touches bytes that another one writes.

    It costs nothing, and the race check does not trust it.

        aicore.disjoint { scf.for ... }
    """

    name = "aicore.disjoint"

    def __init__(self, body: Block):
        super().__init__(regions=[Region(body)])

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        return cls(parse_body(parser).detach_block(0))

    def print_syntax(self, printer: Printer) -> None:
        print_body(printer, self.body)


STRUCTURE: list[type[Operation]] = [KernelOp, LaunchOp, CallOp, PreloadOp, OnOp, DisjointOp]
