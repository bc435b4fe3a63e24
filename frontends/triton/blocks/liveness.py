"""Removes the statements, slots and results that no store depends on."""

from collections.abc import Iterable

from .nodes import Node
from .statements import Body, Branch, Loop, Pin, Statement, Store, bodies_of, walk


def remove_unused(program: Body) -> None:
    live: set[Node] = set()
    statements = list(walk(program))
    count = -1
    while count != len(live):
        count = len(live)
        for statement in reversed(statements):
            for node in _needs(statement, live):
                live |= node.variables
    _prune(program, live)


def _needs(statement: Statement, live: set[Node]) -> Iterable[Node]:
    if not _is_live(statement, live):
        return []
    match statement:
        case Loop():
            slots = [x for x in statement.slots if x.result in live or x.carried in live]
            return [*statement.control, *(y for x in slots for y in (x.initial, x.following))]
        case Branch():
            chosen = [x for x in statement.choices if x.result in live]
            return [statement.condition, *(value for x in chosen for value in x.values)]
        case _:
            return statement.operands


def _is_live(statement: Statement, live: set[Node]) -> bool:
    match statement:
        case Store():
            return True
        case Pin():
            return statement.result in live
        case Loop():
            results = [slot.result for slot in statement.slots]
        case Branch():
            results = [choice.result for choice in statement.choices]
    inside = (inner for body in bodies_of(statement) for inner in walk(body))
    return not live.isdisjoint(results) or any(isinstance(inner, Store) for inner in inside)


def _prune(body: Body, live: set[Node]) -> None:
    body.statements = [statement for statement in body.statements if _is_live(statement, live)]
    for statement in body.statements:
        if isinstance(statement, Loop):
            statement.slots = [x for x in statement.slots if x.result in live or x.carried in live]
        elif isinstance(statement, Branch):
            statement.choices = [x for x in statement.choices if x.result in live]
        for inner in bodies_of(statement):
            _prune(inner, live)
