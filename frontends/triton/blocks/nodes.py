"""The expressions.

Axes count from the end, so the last is -1. A shape lists only the axes along which the elements
may differ. So a scalar has the empty shape, and broadcasting needs no operation.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from xdsl.dialects.builtin import LocationAttr, UnknownLoc

from ....dialects.common.elements import Element

Shape: TypeAlias = Mapping[int, int]
"""The size of each axis that has more than one element, in the order of the axes."""

INTEGER = Element.I32
"""The element of every integer. It has 64 bits in scalar code, and 32 in a tile."""
LARGE_CONSTANT = 2**24
"""Arithmetic with a constant from this size on is taken for a hash, which relies on wrapping."""
COMPARISONS = ("equal", "less", "less_equal")


@dataclass(frozen=True, eq=False)
class Scope:
    """The kernel, one program, the body of a loop, or a side of a branch."""

    depth: int


KERNEL = Scope(0)
PROGRAM = Scope(1)


@dataclass(eq=False, kw_only=True, repr=False)
class Node:
    """Equal expressions are one object, since `BlockBuilder` makes them all."""

    element: Element
    shape: Shape = field(default_factory=dict[int, int])
    operands: tuple[Node, ...] = ()
    scope: Scope = KERNEL
    """The outermost scope in which it may be computed."""
    location: LocationAttr = field(default_factory=UnknownLoc)

    def __post_init__(self) -> None:
        self.scope = max((self.scope, *(x.scope for x in self.operands)), key=lambda x: x.depth)
        self.height: int = 1 + max((x.height for x in self.operands), default=0)
        self.variables: frozenset[Node] = frozenset(
            variable for x in self.operands for variable in x.variables
        )
        if isinstance(self, Variable):
            self.variables = frozenset([self])
        self.dots: int = isinstance(self, Dot) + max((x.dots for x in self.operands), default=0)
        """The most matrix products that lie on one path to it."""
        is_derived = isinstance(self, Apply) and all(x.is_positional for x in self.operands)
        self.is_positional: bool = not self.shape or isinstance(self, Range) or is_derived
        """Whether its elements follow from their positions and from scalars alone."""
        is_swept = isinstance(self, Apply | Rearranged) and not self.is_positional
        self.sweeps: int = 1 + max(x.sweeps for x in self.operands) if is_swept else 0
        """The most elementwise steps that lead to it from a load, a reduction or a variable."""


@dataclass(eq=False, kw_only=True, repr=False)
class Constant(Node):
    number: float


@dataclass(eq=False, kw_only=True, repr=False)
class Parameter(Node):
    """An integer that the launch gives: an argument, a size of the grid, or an id."""

    name: str
    is_negative: bool = False


@dataclass(eq=False, kw_only=True, repr=False)
class Range(Node):
    """Counts from 0 along its one axis."""


@dataclass(eq=False, kw_only=True, repr=False)
class Variable(Node):
    """Gets its value from a statement."""

    counts_from: Node | None = None
    """For a loop's counter, where it starts."""


@dataclass(eq=False, kw_only=True, repr=False)
class Apply(Node):
    """An elementwise function.

    Besides those of the tile dialect there are `cast`, `bitcast` and `broadcast`. Truth values have
    `and`, `or` and `not`. Integers have `and`, `or`, `xor`, `shl` and `shr`, a `div` and a `rem`
    that truncate, and `wrap`, which keeps the low 32 bits. `narrow` does the same for a
    cast. Only `wide_shl` is sure to keep the bits from 32 on.
    """

    function: str


@dataclass(eq=False, kw_only=True, repr=False)
class Rearranged(Node):
    """Its operand, with the axes at other places."""

    places: Mapping[int, int]
    """The new place of each axis of the operand."""


@dataclass(frozen=True)
class Memory:
    """The memory of one or more of the kernel's arrays."""

    name: str
    element: Element


@dataclass(eq=False, kw_only=True, repr=False)
class Read(Node):
    """The element at each address where the mask holds, and `other` elsewhere."""

    other: float = 0

    @property
    def address(self) -> Node:
        return self.operands[0]

    @property
    def mask(self) -> Node:
        return self.operands[1]


@dataclass(eq=False, kw_only=True, repr=False)
class Load(Read):
    """Reads an array. If the kernel also writes that, only a `Pin` uses this node."""

    memory: Memory


@dataclass(eq=False, kw_only=True, repr=False)
class Reload(Read):
    """Reads the elements of another block, numbered with the last axis fastest."""

    margin: int = 0
    """So many addresses before and after the block may be read too, and give rubbish."""

    @property
    def source(self) -> Node:
        return self.operands[2]


@dataclass(eq=False, kw_only=True, repr=False)
class Reduce(Node):
    """The `sum`, `max` or `min` along an axis. The other axes stay where they are."""

    kind: str
    axis: int


@dataclass(eq=False, kw_only=True, repr=False)
class Dot(Node):
    """The matrix product over the last two axes. Its operands have all of their axes."""


def joined(shapes: Iterable[Shape]) -> dict[int, int]:
    return dict(sorted({axis: size for shape in shapes for axis, size in shape.items()}.items()))


def is_applied(node: Node, *functions: str) -> bool:
    return isinstance(node, Apply) and node.function in functions


def conjuncts(mask: Node) -> list[Node]:
    """The conditions that must all hold."""
    if is_applied(mask, "and"):
        return list(dict.fromkeys(x for operand in mask.operands for x in conjuncts(operand)))
    return [] if isinstance(mask, Constant) and mask.number else [mask]


def reachable(roots: Iterable[Node]) -> list[Node]:
    """The roots and all that they are computed from. Each comes after its operands."""
    found = dict.fromkeys(roots)
    pending = list(found)
    while pending:
        for operand in pending.pop().operands:
            if operand not in found:
                found[operand] = None
                pending.append(operand)
    return sorted(found, key=lambda node: node.height)
