"""What a name in the text stands for, and the pieces of syntax that all forms share."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ..ir import Place, Value
from .brackets import Node, Source, after, before, split_at_commas

_PLACE_OR_ALIAS = re.compile(r'"((?:[^"\\]|\\.)*)":(\d+):(\d+)|#\w+')
_ESCAPED_BYTE = re.compile(rb"\\([0-9A-Fa-f]{2}|\\)")
_TRITON_LIBRARY = re.compile(r"[/\\]triton(_patch)?[/\\]language[/\\]")


@dataclass(frozen=True)
class Scope:
    source: Source
    aliases: dict[str, str]
    values: ChainMap[str, Value] = field(default_factory=ChainMap[str, Value])

    def inner(self) -> Scope:
        return replace(self, values=self.values.new_child())

    def define(self, name: str, value: Value) -> Value:
        self.values[name.removesuffix("#0")] = value
        return value

    def value(self, node: Node) -> Value:
        name = node.text.removesuffix("#0")
        if name not in self.values:
            raise self.source.error_at(node, f"expected a value that is defined, not {node.text}")
        return self.values[name]

    def values_in(self, nodes: Sequence[Node]) -> list[Value]:
        return [self.value(node) for node in nodes if node.is_value]

    def argument(self, nodes: Sequence[Node]) -> Value:
        """Defines `%name: type {attributes} loc(...)`."""
        type = self.source.text_of(before(after(nodes, ":"), "{", "loc"))
        attributes = self.source.text_of([node for node in nodes if node.text == "{"])
        return self.define(nodes[0].text, Value(nodes[0].text[1:], type, None, attributes))

    def types(self, nodes: Sequence[Node]) -> list[str]:
        """One type, or several in parentheses."""
        if nodes and nodes[0].text == "(":
            nodes = nodes[0].children
        return [self.source.text_of(part) for part in split_at_commas(nodes)]

    def attribute(self, nodes: Sequence[Node]) -> str:
        text = self.source.text_of(nodes)
        return self.aliases.get(text, text)

    def dictionary(self, node: Node) -> dict[str, str]:
        """An attribute without a value is true."""
        return {
            entry[0].text.strip('"'): self.attribute(after(entry, "=")) or "true"
            for entry in split_at_commas(node.children)
        }

    def origin(self, location: Node) -> Place | None:
        """The innermost place that is outside Triton's own files."""
        places = self._places(self.source.text_of([location]), set())
        return next((place for place in places if not _TRITON_LIBRARY.search(place.file)), None)

    def _places(self, location: str, visited: set[str]) -> Iterator[Place]:
        for match in _PLACE_OR_ALIAS.finditer(location):
            if match[1] is not None:
                yield Place(_unescaped(match[1]), int(match[2]), int(match[3]))
            elif match[0] not in visited:
                visited.add(match[0])
                yield from self._places(self.aliases.get(match[0], ""), visited)


def _unescaped(text: str) -> str:
    """MLIR writes each byte of a letter such as é as a backslash and two digits."""

    def byte_of(match: re.Match[bytes]) -> bytes:
        return b"\\" if match[1] == b"\\" else bytes([int(match[1], 16)])

    return _ESCAPED_BYTE.sub(byte_of, text.encode()).decode(errors="replace")
