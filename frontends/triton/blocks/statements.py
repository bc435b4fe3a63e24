"""The statements, which happen in their order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from xdsl.dialects.builtin import LocationAttr

from .nodes import Dot, Load, Memory, Node, Scope, Shape, Variable, joined, reachable


@dataclass(eq=False)
class Store:
    memory: Memory
    address: Node
    mask: Node
    value: Node
    location: LocationAttr
    atomic: str | None = None

    @property
    def operands(self) -> tuple[Node, ...]:
        return self.address, self.mask, self.value

    @property
    def shape(self) -> Shape:
        return joined(x.shape for x in self.operands)


@dataclass(eq=False)
class Pin:
    """Does a load now, since a later store may change what it reads."""

    result: Variable
    load: Load

    @property
    def operands(self) -> tuple[Node, ...]:
        return (self.load,)


@dataclass(eq=False)
class Body:
    scope: Scope
    statements: list[Statement] = field(default_factory=list["Statement"])


@dataclass(eq=False)
class Slot:
    """A value that a loop carries."""

    initial: Node
    carried: Variable
    following: Node
    """What the next trip gets."""
    result: Variable
    dot: Dot | None = None
    """If it is set, the slot starts at 0 and only sums this product up."""


@dataclass(eq=False)
class Loop:
    counter: Variable
    limits: tuple[Node, Node, Node]
    """The start, the stop and the step."""
    body: Body
    slots: list[Slot]
    location: LocationAttr
    continues: Node | None = None
    """If it is false, the trip is the last one."""

    @property
    def operands(self) -> tuple[Node, ...]:
        values = [x for slot in self.slots for x in (slot.initial, slot.following)]
        return *self.control, *values

    @property
    def control(self) -> tuple[Node, ...]:
        return self.limits if self.continues is None else (*self.limits, self.continues)


@dataclass(eq=False)
class Choice:
    """A result of a branch."""

    result: Variable
    values: tuple[Node, Node]


@dataclass(eq=False)
class Branch:
    condition: Node
    sides: tuple[Body, Body]
    choices: list[Choice]
    location: LocationAttr

    @property
    def operands(self) -> tuple[Node, ...]:
        return self.condition, *(value for choice in self.choices for value in choice.values)


Statement: TypeAlias = Store | Pin | Loop | Branch


def bodies_of(statement: Statement) -> Sequence[Body]:
    if isinstance(statement, Loop):
        return [statement.body]
    return statement.sides if isinstance(statement, Branch) else []


def walk(body: Body) -> Iterator[Statement]:
    for statement in body.statements:
        yield statement
        for inner in bodies_of(statement):
            yield from walk(inner)


def nodes_in(body: Body) -> list[Node]:
    return reachable(node for statement in walk(body) for node in statement.operands)
