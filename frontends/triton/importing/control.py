"""Loops, branches, calls and early returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import Operation, Region, SSAValue

from ....dialects.common.control import UNBOUNDED
from ..blocks.builder import BlockBuilder, number_of
from ..blocks.nodes import INTEGER, Dot, Node, Scope, Shape, Variable, is_applied, joined
from ..blocks.statements import Body, Branch, Choice, Loop, Slot, Store, walk
from . import integers
from .state import (
    BlockType,
    Converter,
    Importer,
    Pointer,
    Unsupported,
    Value,
    attribute,
    flattened,
    parts_of,
    regrouped,
)

Side = Callable[[], Sequence[Value]]
Trip = Callable[[Node, Sequence[Value]], tuple[Sequence[Value], Node | None]]
"""Converts a loop's body. It gives the next values and, for a `while`, whether to go on."""


def _terms(node: Node) -> list[Node]:
    """The integers whose sum it is."""
    if is_applied(node, "add"):
        return [term for operand in node.operands for term in _terms(operand)]
    return [node]


def _branch(importer: Importer, condition: Node, *sides: Side) -> list[Value]:
    build = importer.build
    if condition.shape:
        raise Unsupported("an `if` inside the function of a reduction or a scan")
    if number_of(condition) is not None:
        return list(sides[0 if number_of(condition) else 1]())
    bodies: list[Body] = []
    given: list[Sequence[Value]] = []
    for side in sides:
        with importer.inside(importer.new_scope()) as body:
            given.append(side())
        bodies.append(body)
    branch = Branch(condition, (bodies[0], bodies[1]), [], build.location)
    importer.body.statements.append(branch)
    scope = importer.body.scope

    def chosen(a: Node, b: Node) -> Node:
        if a is b:
            return a
        result = build.variable(a.element, joined([a.shape, b.shape]), scope)
        branch.choices.append(Choice(result, (a, b)))
        importer.alternatives[result] = a, b
        return result

    def merged(a: Node, b: Node) -> Node:
        if a.element is not INTEGER or a is b:
            return chosen(a, b)
        if max(a.scope.depth, b.scope.depth) <= scope.depth and not (a.shape or b.shape):
            return build.apply("where", condition, a, b)
        # What both sides add stays outside. So a block of addresses keeps its plain form.
        left = _terms(a)
        right = _terms(b)
        common: list[Node] = []
        for term in list(left):
            if term in right:
                left.remove(term)
                right.remove(term)
                common.append(term)
        return build.total([*common, chosen(build.total(left), build.total(right))])

    return regrouped(list(map(merged, flattened(given[0]), flattened(given[1]))), given[0])


def _if(importer: Importer, op: Operation) -> list[Value]:
    def side(region: Region) -> Side:
        return lambda: importer.run(region.block, []) if region.blocks else []

    return _branch(importer, importer.node(op.operands[0]), *map(side, op.regions))


def _jump(importer: Importer, op: Operation) -> list[Value]:
    return importer.run(op.successors[0], [importer.values[x] for x in op.operands])


def _jump_if(importer: Importer, op: Operation) -> list[Value]:
    """An early `return` leaves this. Each side runs to the end of the function."""
    passed = [importer.values[x] for x in op.operands[1:]]
    first, second = op.successors
    return _branch(
        importer,
        importer.node(op.operands[0]),
        lambda: importer.run(first, passed[: len(first.args)]),
        lambda: importer.run(second, passed[len(first.args) :]),
    )


def _call(importer: Importer, op: Operation) -> list[Value]:
    callee = attribute(op, "callee")
    assert isinstance(callee, SymbolRefAttr)
    entry = importer.functions[callee.root_reference.data].regions[0].blocks[0]
    return importer.run(entry, [importer.values[x] for x in op.operands])


class _Form(Enum):
    """How a loop carries a value. Most addresses advance evenly, and need not be carried."""

    GENERAL = auto()
    CLOSED = auto()
    """Each trip adds the same, so the value is a formula of the counter."""
    SCALAR_OFFSET = auto()
    """Each trip adds a scalar to a block, so the loop carries only the sum of those."""
    DOT_ACCUMULATOR = auto()
    """Each trip adds a matrix product, and does nothing else with the value."""


@dataclass
class _Carried:
    initial: Node
    shape: Shape
    bits: int
    """64, unless it is a narrower integer."""
    form: _Form = _Form.GENERAL
    advance: Node | None = None
    """For the closed form, what each trip adds."""


def _added(following: Node, carried: Node, bits: int) -> list[Node] | None:
    """The terms that a trip adds to an integer, if that is all that it does to it."""
    terms = _terms(integers.unwrapped(following, bits))
    if carried not in terms:
        return None
    terms.remove(carried)
    return None if any(carried in term.variables for term in terms) else terms


def _added_dot(following: Node, carried: Node) -> Dot | None:
    sum = integers.unwrapped(following)
    if not is_applied(sum, "add") or carried not in sum.operands:
        return None
    left, right = sum.operands
    other = right if left is carried else left
    return other if isinstance(other, Dot) and carried not in other.variables else None


class _LoopImporter:
    """It converts the body once to see how the values change, and then again in the best form."""

    def __init__(
        self, importer: Importer, limits: Sequence[Node], inits: Sequence[SSAValue], trip: Trip
    ):
        self.importer = importer
        self.build: BlockBuilder = importer.build
        self.limits = limits[0], limits[1], limits[2]
        self.trip = trip
        self.like = [importer.values[x] for x in inits]
        self.values: list[_Carried] = []
        for init, value in zip(inits, self.like, strict=True):
            type = BlockType.of(init)
            is_integer = not isinstance(value, Pointer) and value.element is INTEGER
            bits = type.bits if is_integer else 64
            self.values += [_Carried(part, type.shape, bits) for part in parts_of(value)]

    def run(self) -> list[Value]:
        if self.values:
            self._choose_forms(self._convert()[0])
        loop, results = self._convert()
        self.importer.body.statements.append(loop)
        return regrouped(results, self.like)

    def _choose_forms(self, loop: Loop) -> None:
        used = {variable for x in walk(loop.body) for y in x.operands for variable in y.variables}
        for value, slot in zip(self.values, loop.slots, strict=True):
            others = [x.following for x in loop.slots if x is not slot] + list(loop.control)
            is_read = slot.carried in used or any(slot.carried in x.variables for x in others)
            dot = _added_dot(slot.following, slot.carried)
            if dot is not None and not is_read and dot.scope is loop.body.scope:
                value.form = _Form.DOT_ACCUMULATOR
                continue
            is_integer = slot.carried.element is INTEGER
            terms = _added(slot.following, slot.carried, value.bits) if is_integer else None
            if terms is None:
                continue
            advance = self.build.total(terms)
            if advance.scope is not loop.body.scope and (loop.continues is None or not terms):
                value.form = _Form.CLOSED
                value.advance = advance
            elif value.shape and not advance.shape and value.bits == 64:
                value.form = _Form.SCALAR_OFFSET

    def _convert(self) -> tuple[Loop, list[Node]]:
        build = self.build
        importer = self.importer
        start, stop, step = self.limits
        outer = importer.body.scope
        scope = importer.new_scope()
        counter = Variable(element=INTEGER, scope=scope, location=build.location, counts_from=start)
        length = build.apply("add", build.apply("max", build.apply("sub", stop, start), 0), step)
        trips = build.apply("div", build.apply("sub", length, 1), step)
        with importer.inside(scope) as body:
            # The maximum changes nothing, but shows that the offsets that follow are not negative.
            covered = build.apply("max", build.apply("sub", counter, start), 0)
            earlier_trips = build.apply("div", covered, step)
            carried = [self._variable(value, scope) for value in self.values]
            seen = [self._value(*x, earlier_trips) for x in zip(self.values, carried, strict=True)]
            following, continues = self.trip(counter, regrouped(seen, self.like))
        loop = Loop(counter, self.limits, body, [], build.location, continues)
        results: list[Node] = []
        for value, variable, next in zip(self.values, carried, flattened(following), strict=True):
            result = self._variable(value, outer)
            results.append(self._value(value, result, trips))
            if value.form is not _Form.CLOSED:
                loop.slots.append(self._slot(value, variable, next, result))
            if value.form is _Form.DOT_ACCUMULATOR and number_of(value.initial) != 0:
                results[-1] = build.apply("add", value.initial, result)
        return loop, results

    def _variable(self, value: _Carried, scope: Scope) -> Variable:
        shape: Shape = {} if value.form is _Form.SCALAR_OFFSET else value.shape
        return self.build.variable(value.initial.element, shape, scope)

    def _value(self, value: _Carried, variable: Variable, trips: Node) -> Node:
        """What the kernel sees after so many trips."""
        build = self.build
        if value.form is _Form.SCALAR_OFFSET:
            return build.apply("add", value.initial, variable)
        if value.advance is None:
            return variable
        if number_of(value.advance) == 0:
            return value.initial
        distance = build.apply("mul", trips, value.advance)
        moved = build.apply("add", integers.unwrapped(value.initial, value.bits), distance)
        return integers.wrapped(build, moved, value.bits)

    def _slot(self, value: _Carried, carried: Variable, following: Node, result: Variable) -> Slot:
        build = self.build
        zero = build.constant(0, carried.element)
        if value.form is _Form.DOT_ACCUMULATOR:
            return Slot(zero, carried, following, result, _added_dot(following, carried))
        if value.form is _Form.GENERAL:
            return Slot(value.initial, carried, following, result)
        if not value.initial.shape:
            return Slot(zero, carried, build.apply("sub", following, value.initial), result)
        terms = _terms(following)
        for term in _terms(value.initial):
            if number_of(term) != 0:
                terms.remove(term)
        return Slot(zero, carried, build.total(terms), result)


def _for(importer: Importer, op: Operation) -> list[Value]:
    def trip(counter: Node, values: Sequence[Value]) -> tuple[Sequence[Value], None]:
        return importer.run(op.regions[0].block, [counter, *values]), None

    limits = [importer.node(x) for x in op.operands[:3]]
    return _LoopImporter(importer, limits, op.operands[3:], trip).run()


def _while(importer: Importer, op: Operation) -> list[Value]:
    """A trip tests the condition, and then runs the body if it holds."""
    test, body = (region.block for region in op.regions)

    def tested(values: Sequence[Value]) -> tuple[Node, list[Value]]:
        condition, *passed = importer.run(test, values)
        if any(isinstance(statement, Store) for statement in walk(importer.body)):
            raise Unsupported("a store in the condition of a `while`")
        assert isinstance(condition, Node)
        return condition, passed

    def trip(counter: Node, values: Sequence[Value]) -> tuple[Sequence[Value], Node]:
        condition, passed = tested(values)
        following = _branch(importer, condition, lambda: importer.run(body, passed), lambda: values)
        return following, condition

    limits = [importer.build.constant(number) for number in (0, UNBOUNDED, 1)]
    final = _LoopImporter(importer, limits, op.operands, trip).run()
    return importer.run(test, final)[1:]


def _operands(importer: Importer, op: Operation) -> list[Value]:
    return [importer.values[x] for x in op.operands]


_TERMINATORS = ("scf.yield", "scf.condition", "tt.return", "tt.reduce.return", "tt.scan.return")
CONVERTERS: dict[str, Converter] = {
    "scf.if": _if,
    "scf.for": _for,
    "scf.while": _while,
    "cf.br": _jump,
    "cf.cond_br": _jump_if,
    "tt.call": _call,
    **dict.fromkeys(_TERMINATORS, _operands),
}
