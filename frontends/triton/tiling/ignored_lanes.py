"""Finds the elements of each load whose values no store uses, because its mask leaves them out.

Such elements need no padding. And a kernel that wraps them around, as in `rows % M` or
`tl.where(rows < M, rows, 0)`, to keep them inside the array, may as well not load them. That leaves
plain addresses, which the cube can load.
"""

from collections.abc import Iterable, Mapping, Sequence

from ..blocks.builder import BlockBuilder
from ..blocks.nodes import (
    Apply,
    Constant,
    Dot,
    Load,
    Node,
    Parameter,
    Range,
    Rearranged,
    Reduce,
    Scope,
    Variable,
    conjuncts,
    is_applied,
    reachable,
)
from ..blocks.statements import Body, Branch, Loop, Pin, Statement, Store, walk

Conditions = frozenset[Node]
"""An element is ignored unless all of them hold for it."""


class IgnoredLanes:
    def __init__(self, program: Body, build: BlockBuilder):
        self.build = build
        self._conditions: dict[Node, Conditions] = {}
        self._sources: dict[Node, tuple[Sequence[Node], Scope]] = {}
        """For a variable, what it gets its value from, and the scope inside its statement."""
        statements = list(walk(program))
        for statement in statements:
            self._note_sources(statement)
        for statement in statements:
            match statement:
                case Store():
                    self._use(statement.value, conjuncts(statement.mask))
                    needed = statement.address, statement.mask
                case Loop():
                    needed = statement.control
                case Branch():
                    needed = (statement.condition,)
                case Pin():
                    needed = statement.operands
            for node in needed:
                self._use(node, [])

    def _note_sources(self, statement: Statement) -> None:
        if isinstance(statement, Branch):
            for choice in statement.choices:
                self._sources[choice.result] = choice.values, statement.sides[0].scope
        elif isinstance(statement, Loop):
            for slot in statement.slots:
                sources = [slot.initial, slot.following] if slot.dot is None else [slot.dot]
                self._sources[slot.carried] = sources, statement.body.scope
                self._sources[slot.result] = sources, statement.body.scope

    def needs_padding(self, load: Node, mask: Node) -> bool:
        return not self._conditions.get(load, frozenset()).issuperset(conjuncts(mask))

    def without_wrapping(self, load: Load) -> Load:
        """This takes x for `x % n`, and for `where(x < n, x, y)`, if only x < n matters."""
        build = self.build
        conditions = self._conditions.get(load, frozenset())
        rewritten: dict[Node, Node] = {}
        mask = load.mask
        for node in reachable([load.address]):
            is_inside = build.apply("less", *node.operands) if is_applied(node, "rem") else None
            if is_inside is not None and is_inside in conditions and _counts_up(node.operands[0]):
                rewritten[node] = node.operands[0]
                mask = build.apply("and", mask, is_inside)
            elif is_applied(node, "where") and node.operands[0] in conditions:
                is_inside, inside, _ = node.operands
                rewritten[node] = rewritten.get(inside, inside)
                mask = build.apply("and", mask, is_inside)
            elif isinstance(node, Apply) and not rewritten.keys().isdisjoint(node.operands):
                operands = [rewritten.get(x, x) for x in node.operands]
                rewritten[node] = build.with_operands(node, operands)
        if load.address not in rewritten:
            return load
        simpler = build.with_operands(load, [rewritten[load.address], mask])
        assert isinstance(simpler, Load)
        return simpler

    def _use(self, node: Node, conditions: Iterable[Node]) -> None:
        own = frozenset(x for x in conditions if x.shape.keys() <= node.shape.keys())
        if node in self._conditions:
            own &= self._conditions[node]
            if own == self._conditions[node]:
                return
        self._conditions[node] = own
        if node in self._sources:
            sources, inside = self._sources[node]
            # A condition from inside a loop may mean something else in the trip before.
            for source in sources:
                self._use(source, [x for x in own if x.scope.depth < inside.depth])
        for number, operand in enumerate(node.operands):
            places = _places_in_operand(node, number)
            if places is None:
                self._use(operand, [])
            else:
                kept = (x for x in own if x.shape.keys() <= places.keys())
                self._use(operand, [self.build.rearranged(x, places) for x in kept])


def _counts_up(node: Node) -> bool:
    """Whether an integer is built from numbers that are not negative, and so is not either."""
    if isinstance(node, Constant):
        return node.number >= 0
    if isinstance(node, Parameter):
        return not node.is_negative
    if isinstance(node, Variable):
        return node.counts_from is not None and _counts_up(node.counts_from)
    if is_applied(node, "rem"):
        return _counts_up(node.operands[0])
    if is_applied(node, "div") and is_applied(node.operands[1], "min"):
        # This is the size of a group of tiles, min(tiles that are left, G). It is negative only in
        # a program past the last tile, whose rows are all masked out.
        return _counts_up(node.operands[0]) and any(map(_counts_up, node.operands[1].operands))
    if is_applied(node, "add", "mul", "div", "min", "max"):
        return all(map(_counts_up, node.operands))
    return isinstance(node, Range)


def _places_in_operand(node: Node, number: int) -> Mapping[int, int] | None:
    """The axes along which each element needs only the operand's element at its own position."""
    same = {axis: axis for axis in node.shape}
    match node:
        case Rearranged():
            return {place: axis for axis, place in node.places.items()}
        case Reduce():
            return same
        case Dot():
            return {axis: axis for axis in node.shape if axis != (-1, -2)[number]}
        case Apply() if node.element.is_float or node.operands[0].element.is_float:
            return same
        case _:
            # Scalar code may compute other integers, and it visits every element.
            return None
