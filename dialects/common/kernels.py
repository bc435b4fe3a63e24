"""What the kernels and launches of the tile and aicore dialects have in common."""

from collections.abc import Container, Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import ArrayAttr, IndexType, ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import opt_prop_def, prop_def, region_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, IsolatedFromAbove, NoTerminator, SymbolOpInterface

from .operations import SlottedOp, SyntaxOp, parse_keyword_attributes
from .syntax import (
    Item,
    parse_body,
    parse_item,
    parse_names,
    parse_parameters,
    print_body,
    print_names,
    print_parameters,
    print_parts,
    require,
)

_LABELS = ("family", "early_variant_of")


class KernelBase(SyntaxOp):
    """A kernel's name means nothing. Two labels may follow its parameters:

    - `family "softmax"` is the name by which pass options and tuning files know it. The kernels
      that one fusion became share it. Without it, they know the kernel by its own name.
    - `early_variant_of "add"` marks a copy of that kernel with a barrier's waits inside, which
      runs them if its last argument is not 0. Reports show it under the original's name.
    """

    sym_name = prop_def(StringAttr)
    family = opt_prop_def(StringAttr)
    early_variant_of = opt_prop_def(StringAttr)
    body = region_def("single_block")
    traits = traits_def(
        SymbolOpInterface(), IsolatedFromAbove(), NoTerminator(), HasParent(ModuleOp)
    )

    def __init__(self, name: str, body: Block, **properties: Attribute):
        super().__init__(
            properties={"sym_name": StringAttr(name), **properties}, regions=[Region(body)]
        )

    @property
    def family_name(self) -> str:
        return self.reported_name if self.family is None else self.family.data

    @property
    def reported_name(self) -> str:
        return (self.sym_name if self.early_variant_of is None else self.early_variant_of).data

    @classmethod
    def parse_signature_and_body(cls, parser: Parser, **properties: Attribute) -> Self:
        name = parser.parse_symbol_name().data
        parameters = parse_parameters(parser)
        for label in _LABELS:
            if parser.parse_optional_keyword(label):
                properties[label] = StringAttr(parser.parse_str_literal())
        parse_keyword_attributes(parser)
        return cls(name, parse_body(parser, parameters).detach_block(0), **properties)

    def print_signature_and_body(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_symbol_name(self.sym_name)
        print_parameters(printer, self.body.block)
        for label in _LABELS:
            if label in self.properties:
                printer.print_string(f" {label} ")
                printer.print_attribute(self.properties[label])
        print_body(printer, self.body)


def find_kernel(user: Operation, name: SymbolRefAttr, kind: type[KernelBase]) -> KernelBase | None:
    scope: Operation | None = user
    while scope is not None and not isinstance(scope, ModuleOp):
        scope = scope.parent_op()
    ops = scope.ops if scope is not None else ()
    return next(
        (op for op in ops if isinstance(op, kind) and op.sym_name == name.root_reference), None
    )


class InvocationBase(SlottedOp):
    """`NAME @kernel(%a, %b, 16) blocks %n nodes ["Add_1"]`"""

    callee = prop_def(SymbolRefAttr)
    nodes = prop_def(ArrayAttr[StringAttr])

    KERNEL: ClassVar[type[KernelBase]]

    def __init__(
        self, callee: str, arguments: Sequence[Item], blocks: Item, nodes: Sequence[str] = ()
    ):
        super().__init__(
            [blocks, *arguments],
            properties={
                "callee": SymbolRefAttr(callee),
                "nodes": ArrayAttr(map(StringAttr, nodes)),
            },
        )

    @property
    def blocks(self) -> Item:
        return self.items[0]

    @property
    def arguments(self) -> list[Item]:
        return self.items[1:]

    @property
    def node_names(self) -> list[str]:
        return [name.data for name in self.nodes]

    def find_kernel(self) -> KernelBase | None:
        return find_kernel(self, self.callee, self.KERNEL)

    def accepts(self, parameter: Attribute, argument: SSAValue) -> bool:
        return parameter == argument.type

    def verify_(self) -> None:
        kernel = self.find_kernel()
        require(kernel is not None, f"there is no {self.KERNEL.name} named {self.callee}")
        assert kernel is not None
        parameters = (IndexType(), *kernel.body.block.arg_types)
        items = [self.blocks, *self.arguments]
        require(
            len(items) == len(parameters),
            f"{self.callee} takes {len(parameters) - 1} arguments, not {len(items) - 1}",
        )
        for index, (parameter, item) in enumerate(zip(parameters, items, strict=True)):
            is_literal = isinstance(item, int)
            if not (parameter == IndexType() if is_literal else self.accepts(parameter, item)):
                what = f"argument {index} of {self.callee}" if index else "the block count"
                require(
                    False, f"{what} must be {parameter}, not {item if is_literal else item.type}"
                )

    @classmethod
    def parse_head(cls, parser: Parser) -> tuple[str, list[Item], Item]:
        """The callee, the arguments and the block count."""
        callee = parser.parse_symbol_name().data
        arguments = parser.parse_comma_separated_list(
            parser.Delimiter.PAREN, lambda: parse_item(parser)
        )
        parser.parse_keyword("blocks")
        return callee, arguments, parse_item(parser)

    def print_head(self, printer: Printer) -> None:
        print_parts(printer, f" {self.callee}")
        with printer.in_parens():
            printer.print_list(self.arguments, lambda item: print_parts(printer, item))
        print_parts(printer, " blocks ", self.blocks)

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        return cls(*cls.parse_head(parser), parse_names(parser))

    def print_syntax(self, printer: Printer) -> None:
        self.print_head(printer)
        print_names(printer, self.nodes)


def unused_name(stem: str, taken: Container[str], separator: str = "_") -> str:
    name = stem
    count = 1
    while name in taken:
        count += 1
        name = f"{stem}{separator}{count}"
    return name


def unused_symbol(module: ModuleOp, stem: str, separator: str = "_") -> str:
    symbols = (op.properties.get("sym_name") for op in module.ops)
    return unused_name(stem, {x.data for x in symbols if isinstance(x, StringAttr)}, separator)
