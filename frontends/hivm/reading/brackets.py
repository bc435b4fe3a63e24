"""Cuts MLIR text into tokens, and nests those by their brackets."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field

from ....errors import InputError
from ..ir import Place

_TOKEN = re.compile(
    r"""(?P<comment>//.*)
    | @?"(?:[^"\\\n]|\\.)*+"
    | -> | >= | <=
    | [%^@\#!][\w.$-]+(?:\#\d+)?
    | -?[\w.$]+(?:(?<=\d[eE])[+-]\d+)?
    | \S""",
    re.VERBOSE,
)
_CLOSING = {"(": ")", "[": "]", "{": "}", "<": ">"}
_MAX_DEPTH = 100


@dataclass(eq=False)
class Node:
    """A token or, if `text` is an opening bracket, all up to the closing one."""

    text: str
    start: int
    end: int
    starts_line: bool
    children: list["Node"] = field(default_factory=list["Node"])

    @property
    def is_value(self) -> bool:
        return self.text.startswith("%")


class Source:
    def __init__(self, text: str, name: str):
        self.text = text
        self.name = name
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text))]

    def place_of(self, node: Node) -> Place:
        line = bisect_right(self._line_starts, node.start)
        return Place(self.name, line, node.start - self._line_starts[line - 1] + 1)

    def error_at(self, node: Node, message: str) -> InputError:
        return InputError(f"{self.place_of(node)}: {message}")

    def text_of(self, nodes: Sequence[Node]) -> str:
        return self.text[nodes[0].start : nodes[-1].end] if nodes else ""

    def nodes(self) -> list[Node]:
        root = Node("", 0, 0, True)
        open_nodes = [root]
        previous_end = 0
        for match in _TOKEN.finditer(self.text):
            if match["comment"]:
                continue
            starts_line = not previous_end or "\n" in self.text[previous_end : match.start()]
            node = Node(match[0], match.start(), match.end(), starts_line)
            previous_end = node.end
            if node.text in _CLOSING.values():
                if _CLOSING.get(open_nodes[-1].text) != node.text:
                    raise self.error_at(node, f"this '{node.text}' closes no bracket of its kind")
                open_nodes.pop().end = node.end
                continue
            open_nodes[-1].children.append(node)
            if node.text in _CLOSING:
                open_nodes.append(node)
            if len(open_nodes) > _MAX_DEPTH:
                raise self.error_at(node, f"brackets nest more than {_MAX_DEPTH} deep")
        if open_nodes[-1] is not root:
            raise self.error_at(open_nodes[-1], f"this '{open_nodes[-1].text}' is never closed")
        return root.children


def split_at_commas(nodes: Sequence[Node]) -> list[list[Node]]:
    parts: list[list[Node]] = [[]]
    for node in nodes:
        if node.text == ",":
            parts.append([])
        else:
            parts[-1].append(node)
    return [part for part in parts if part]


def after(nodes: Sequence[Node], text: str) -> list[Node]:
    """The nodes that follow the first with this text. There are none if it is absent."""
    position = next((i for i, node in enumerate(nodes) if node.text == text), len(nodes))
    return list(nodes[position + 1 :])


def before(nodes: Sequence[Node], *texts: str) -> list[Node]:
    """The nodes up to the first that has one of these texts."""
    position = next((i for i, node in enumerate(nodes) if node.text in texts), len(nodes))
    return list(nodes[:position])
