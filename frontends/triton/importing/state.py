"""What the converters of TTIR's operations share: values, types and the place being filled."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.dialects.builtin import IntegerAttr, UnregisteredOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.hints import isa

from ....dialects.common.diagnostics import error_at
from ....dialects.common.elements import Element
from ..blocks.builder import BlockBuilder
from ..blocks.indexing import shape_of
from ..blocks.nodes import INTEGER, PROGRAM, Memory, Node, Scope, Shape
from ..blocks.statements import Body
from ..ttir import location_of

_TYPE = re.compile(r"(?:tensor<((?:\d+x)*))?(!tt\.ptr<)?(\w+)")
_FLOATS = {"f32": Element.F32, "f16": Element.F16, "bf16": Element.BF16, "f8E4M3FN": Element.F8}
_FLOAT_NAMES = {"f64": "float64", "f8E5M2": "float8e5"}


class Unsupported(Exception):
    """Says what the operation that is being converted needs."""


@dataclass(frozen=True)
class Pointer:
    memory: Node
    """The number of its memory. It is a constant unless the kernel chooses between arrays."""
    offset: Node


Value: TypeAlias = Node | Pointer


@dataclass(frozen=True)
class BlockType:
    sizes: tuple[int, ...]
    scalar: str
    """Such as `f16` or `i64`. For a pointer, it is what that points to."""

    @staticmethod
    def of(value: SSAValue) -> BlockType:
        match = _TYPE.match(str(value.type))
        if match is None:
            raise Unsupported(f"the type {value.type}")
        return BlockType(tuple(map(int, re.findall(r"\d+", match[1] or ""))), match[3])

    @property
    def shape(self) -> Shape:
        return shape_of(self.sizes)

    @property
    def element(self) -> Element:
        if self.scalar in _FLOATS:
            return _FLOATS[self.scalar]
        if not re.fullmatch(r"i\d+|index", self.scalar):
            name = _FLOAT_NAMES.get(self.scalar, self.scalar)
            raise Unsupported(f"{name}, which the chip does not have,")
        return Element.BOOL if self.scalar == "i1" else INTEGER

    @property
    def bits(self) -> int:
        return 8 * self.element.size_bytes if self.element.is_float else int(self.scalar[1:])


def name_of(op: Operation) -> str:
    return op.op_name.data if isinstance(op, UnregisteredOp) else op.name


def attribute(op: Operation, name: str) -> Attribute:
    found = op.get_attr_or_prop(name)
    assert found is not None
    return found


def integer_attribute(op: Operation, name: str) -> int:
    found = attribute(op, name)
    assert isa(found, IntegerAttr)
    return found.value.data


Converter: TypeAlias = Callable[["Importer", Operation], Value | Sequence[Value]]


class Importer:
    def __init__(
        self,
        converters: Mapping[str, Converter],
        functions: Mapping[str, Operation],
        memories: Sequence[Memory],
        written: Collection[Memory],
    ):
        self.converters = converters
        self.functions = functions
        self.memories = memories
        self.written = written
        self.build = BlockBuilder()
        self.body = Body(PROGRAM)
        self.values: dict[SSAValue, Value] = {}
        self.alternatives: dict[Node, Sequence[Node]] = {}
        """For the result of a branch, what its sides give."""

    def node(self, value: SSAValue) -> Node:
        found = self.values[value]
        if isinstance(found, Pointer):
            raise Unsupported("arithmetic on the value of a pointer")
        return found

    def nodes(self, op: Operation) -> list[Node]:
        return [self.node(value) for value in op.operands]

    def pointer(self, value: SSAValue) -> Pointer:
        found = self.values[value]
        assert isinstance(found, Pointer)
        return found

    def run(self, block: Block, arguments: Sequence[Value]) -> list[Value]:
        """Convert a block. Returns what its terminator gives."""
        location = self.build.location
        self.values.update(zip(block.args, arguments, strict=True))
        results: list[Value] = []
        for op in block.ops:
            self.build.location = op.location = location_of(op)
            try:
                if name_of(op) not in self.converters:
                    raise Unsupported(f"Triton's operation {name_of(op)}")
                given = self.converters[name_of(op)](self, op)
            except Unsupported as need:
                raise error_at(op, f"{need} is not supported") from None
            results = [given] if isinstance(given, Node | Pointer) else list(given)
            if op.results:
                self.values.update(zip(op.results, results, strict=True))
        self.build.location = location
        return results

    def new_scope(self) -> Scope:
        return Scope(self.body.scope.depth + 1)

    @contextmanager
    def inside(self, scope: Scope) -> Generator[Body]:
        outer = self.body
        self.body = Body(scope)
        self.build.scope = scope
        yield self.body
        self.body = outer
        self.build.scope = outer.scope


def parts_of(value: Value) -> list[Node]:
    return [value.memory, value.offset] if isinstance(value, Pointer) else [value]


def flattened(values: Sequence[Value]) -> list[Node]:
    return [part for value in values for part in parts_of(value)]


def regrouped(parts: Sequence[Node], like: Sequence[Value]) -> list[Value]:
    """Undoes `flattened`."""
    rest = iter(parts)
    return [Pointer(next(rest), next(rest)) if isinstance(x, Pointer) else next(rest) for x in like]


def mapped(value: Value, function: Callable[[Node], Node]) -> Value:
    return regrouped(list(map(function, parts_of(value))), [value])[0]
