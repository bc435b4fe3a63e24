"""Reads StableHLO, in its custom or its generic form, into unregistered operations.

xDSL knows neither the custom forms nor the locations that JAX writes. It parses the module, the
functions and the regions, and this file parses the operations within them.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import Builtin, LocationAttr, UnknownLoc, UnregisteredOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.utils.mlir_lexer import MLIRTokenKind

from ...dialects.common.diagnostics import node_location
from ..parser import LocatingParser
from .custom_forms import generic_properties
from .literals import Verbatim

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_FOREIGN = re.compile(r'(?:%[^="]*=\s*)?"?((?:func\.)?call\b|(?!func\.|builtin\.)\w+\.[\w.]+)')
"""A call counts too, since xDSL finds no function from within an unregistered operation."""
_ALIAS = re.compile(r"(?m)^(#loc\w*) *= *(loc\(.*)$")
_RESOURCES = re.compile(r"(?s)\{-#.*#-\}")
_RESOURCE = re.compile(r'("[^"]*"|[\w.$-]+): "0x[0-9A-Fa-f]{8}([0-9A-Fa-f]*+)"')
"""A blob starts with four bytes that give its alignment."""
_BRACKET = re.compile(rf"{_STRING}|->|[][(){{}}<>,\n]")
_CLAUSE = re.compile(r"(\w+)\s*=\s*")
_WORD = re.compile(rf"@?{_STRING}|[-+@#!\w.$]+")
_JOINER = re.compile(r"(?: *(?:x|->) *(?=\[))|(?=<)")
_LOCATION = re.compile(rf"loc\((?:(#loc\w*)|({_STRING})(?!:))")
_SCOPES = re.compile(r"^(?:p?jit\([^/]*\)(?:/|$))+")


def _blanked(match: re.Match[str]) -> str:
    return "\n" * match[0].count("\n")


@dataclass
class _Parts:
    operands: list[SSAValue] = field(default_factory=list[SSAValue])
    properties: dict[str, str] = field(default_factory=dict[str, str])
    regions: list[Region] = field(default_factory=list[Region])
    result_types: Sequence[Attribute] = ()


def _operation(name: str, parts: _Parts) -> Operation:
    return UnregisteredOp.with_name(name).create(
        operands=parts.operands,
        result_types=parts.result_types,
        properties={key: Verbatim(text) for key, text in parts.properties.items()},
        regions=parts.regions,
    )


class StableHloParser(LocatingParser):
    def __init__(self, text: str, name: str, lines_before: int):
        # Both may come after their uses.
        self.aliases: dict[str, str] = dict(_ALIAS.findall(text))
        blobs = (pair for part in _RESOURCES.findall(text) for pair in _RESOURCE.findall(part))
        self.resources: dict[str, str] = dict(blobs)
        self.text = _RESOURCES.sub(_blanked, _ALIAS.sub(_blanked, text))
        context = Context(allow_unregistered=True)
        context.load_dialect(Builtin)
        context.load_dialect(func.Func)
        super().__init__(context, self.text, name, lines_before)

    def parse_optional_location(self) -> LocationAttr | None:
        """Only a name is kept, since the operation's own line says where it is."""
        if not self.text.startswith("loc(", self.pos):
            return None
        text = self._take(self._end_of_group(self.pos + 3))
        seen: set[str] = set()
        while (match := _LOCATION.match(text)) and match[1] and match[1] not in seen:
            seen.add(match[1])
            text = self.aliases.get(match[1], "")
        name = _SCOPES.sub("", match[2][1:-1]) if match and match[2] else ""
        return node_location(name) if name else UnknownLoc()

    def parse_unlocated_operation(self) -> Operation:
        if (match := _FOREIGN.match(self.text, self.pos)) is None:
            return super().parse_unlocated_operation()
        name = "func.call" if match[1] == "call" else match[1]
        start = self.pos
        results = self._parse_op_result_list()
        is_generic = self._current_token.kind is MLIRTokenKind.STRING_LIT
        self._resume_from(match.end() + is_generic)
        count = sum(size for _, size in results)
        parts = self._generic_form() if is_generic else self._custom_form(name, count)
        if count not in (0, len(parts.result_types)):
            self.raise_error(f"{name} has {len(parts.result_types)} results, not {count}", start)
        op = _operation(name, parts)
        op.location = self.parse_optional_location() or op.location
        position = 0
        for span, size in results:
            self._register_ssa_definition(
                span.text[1:], op.results[position : position + size], span
            )
            position += size
        return op

    def _generic_form(self) -> _Parts:
        parts = _Parts(self.parse_comma_separated_list(self.Delimiter.PAREN, self._operand))
        if self.parse_optional_punctuation("<"):
            parts.properties |= self._dictionary()
            self.parse_punctuation(">")
        parts.regions = self.parse_region_list()
        if self._is_at("{"):
            parts.properties |= self._dictionary()
        self.parse_punctuation(":")
        parts.result_types = self.parse_function_type().outputs.data
        return parts

    def _custom_form(self, name: str, result_count: int) -> _Parts:
        if name == "stablehlo.while":
            return self._while()
        if name == "shape.assuming":
            parts = _Parts([self._operand()])
            parts.result_types = self._types() if self.parse_optional_punctuation("->") else ()
            parts.regions = [self.parse_region()]
            return parts
        parts = _Parts()
        words = self._items(name, parts)
        has_types = self.parse_optional_punctuation(":") is not None
        type_start = self.pos
        types = self._types() if has_types else []
        type_text = self.text[type_start : self.pos].partition(" loc(")[0].partition("\n")[0]
        if self.parse_optional_punctuation("->") or self.parse_optional_keyword("to"):
            parts.result_types = self._types()
        elif result_count:
            parts.result_types = self._implied_types(name, types, result_count)
        if name.endswith(".constant") and has_types:
            parts.properties["value"] = f"{self._resolved(parts.properties['value'])} : {type_text}"
        if name == "stablehlo.reduce":
            parts.operands = [*parts.operands[::2], *parts.operands[1::2]]
            is_compact = "applies" in words
            parts.regions = [
                self._applied(words[words.index("applies") + 1], parts)
                if is_compact
                else self._reducer()
            ]
        return parts

    def _implied_types(
        self, name: str, types: Sequence[Attribute], count: int
    ) -> Sequence[Attribute]:
        """Where the text gives no result type, it is the last type that it does give."""
        implied = {"dim": "index", "cmpi": "i1", "cstr_broadcastable": "i1", "const_witness": "i1"}
        kind = name.partition(".")[2]
        if kind in implied or not types:
            return [LocatingParser(self.ctx, implied.get(kind, "i1"), "", 0).parse_type()]
        if name == "tensor.extract":
            element: Any = types[0]
            return [element.element_type]
        return types[-count:]

    def _items(self, name: str, parts: _Parts) -> list[str]:
        """Everything before the types: operands, clauses, words and a dictionary."""
        clauses: dict[str, str] = {}
        words: list[str] = []
        while not self._is_at(":", "}", "loc("):
            if self._is_at("%"):
                if _FOREIGN.match(self.text, self.pos) and self._starts_a_line():
                    break
                parts.operands.append(self._operand())
            elif self._is_at("{"):
                parts.properties |= self._dictionary()
            elif self._is_at("init:"):
                self._resume_from(self.pos + len("init:"))
            elif self._is_at("(", ")", ",", "]") or (name == "tensor.extract" and self._is_at("[")):
                self._consume_token()
            elif clause := _CLAUSE.match(self.text, self.pos):
                self._resume_from(clause.end())
                clauses[clause[1]] = self._value()
            else:
                words.append(self._value())
        parts.properties |= generic_properties(name, clauses, words)
        return words

    def _while(self) -> _Parts:
        parts = _Parts()
        names: list[Any] = []

        def binding() -> None:
            names.append(self.parse_argument(expect_type=False))
            self.parse_punctuation("=")
            parts.operands.append(self._operand())

        self.parse_comma_separated_list(self.Delimiter.PAREN, binding)
        parts.result_types = self._types() if self.parse_optional_punctuation(":") else ()
        if self.parse_optional_keyword("attributes"):
            parts.properties |= self._dictionary()
        for keyword in ("cond", "do"):
            self.parse_keyword(keyword)
            typed = zip(names, parts.operands, strict=True)
            parts.regions.append(self.parse_region([x.resolve(value.type) for x, value in typed]))
        return parts

    def _reducer(self) -> Region:
        def argument() -> Any:
            parsed = self.parse_argument()
            self.parse_optional_location()
            return parsed

        self.parse_keyword("reducer")
        pairs: list[list[Any]] = []
        while self._is_at("("):
            pairs.append(self.parse_comma_separated_list(self.Delimiter.PAREN, argument))
        return self.parse_region([pair[side] for side in (0, 1) for pair in pairs])

    @staticmethod
    def _applied(name: str, reduce: _Parts) -> Region:
        type = reduce.operands[-1].type
        block = Block(arg_types=[type, type])
        joined = _operation(name, _Parts(list(block.args), result_types=[type]))
        block.add_ops([joined, _operation("stablehlo.return", _Parts(list(joined.results)))])
        return Region(block)

    def _operand(self) -> SSAValue:
        """A custom form need not give an operand's type, so the value must be defined already."""
        operand = self.parse_unresolved_operand()
        defined = self.ssa_values.get(operand.operand_name, ())
        if operand.index >= len(defined):
            self.raise_error("this value is not defined", operand.span)
        return defined[operand.index]

    def _types(self) -> list[Attribute]:
        delimiter = self.Delimiter.PAREN if self._is_at("(") else self.Delimiter.NONE
        return self.parse_comma_separated_list(delimiter, self.parse_type)

    def _dictionary(self) -> dict[str, str]:
        def entry() -> tuple[str, str]:
            key = self.parse_optional_identifier_or_str_literal() or self.raise_error(
                "expected a key"
            )
            if not self.parse_optional_punctuation("="):
                return key, "unit"
            end = self.pos
            while (mark := self._next_bracket(end))[0] not in ",}":
                end = self._end_of_group(mark.start()) if mark[0] in "([{<" else mark.end()
            return key, self._resolved(self._take(mark.start()).strip())

        return dict(self.parse_comma_separated_list(self.Delimiter.BRACES, entry))

    def _value(self) -> str:
        """A word or a bracketed group, with the groups that `x` or `->` join to it."""
        word = _WORD.match(self.text, self.pos)
        if word is None and not self._is_at("[", "{", "<"):
            self.raise_error("expected an operand, an attribute or a type")
        end = self._end_of_group(self.pos) if word is None else word.end()
        while joiner := _JOINER.match(self.text, end):
            end = self._end_of_group(joiner.end())
        return self._take(end)

    def _resolved(self, literal: str) -> str:
        """With the blob in the place of its name."""
        name, _, rest = literal.removeprefix("dense_resource<").partition(">")
        is_known = literal.startswith("dense_resource<") and name in self.resources
        return f'dense<"0x{self.resources[name]}">{rest}' if is_known else literal

    def _next_bracket(self, position: int) -> re.Match[str]:
        return _BRACKET.search(self.text, position) or self.raise_error(
            "this bracket is never closed"
        )

    def _end_of_group(self, position: int) -> int:
        depth = 0
        while True:
            mark = self._next_bracket(position)
            position = mark.end()
            depth += (mark[0] in ("(", "[", "{", "<")) - (mark[0] in (")", "]", "}", ">"))
            if depth <= 0:
                return position

    def _take(self, end: int) -> str:
        taken = self.text[self.pos : end]
        self._resume_from(end)
        return taken

    def _is_at(self, *starts: str) -> bool:
        return self.text.startswith(starts, self.pos)

    def _starts_a_line(self) -> bool:
        return not self.text[self.text.rfind("\n", 0, self.pos) + 1 : self.pos].strip()
