"""Makes expressions, folds them, and gives equal ones as one object."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar, cast

from xdsl.dialects.builtin import LocationAttr, UnknownLoc

from ....dialects.common import scalars
from ....dialects.common.elements import Element
from .nodes import (
    COMPARISONS,
    INTEGER,
    KERNEL,
    PROGRAM,
    Apply,
    Constant,
    Dot,
    Load,
    Memory,
    Node,
    Parameter,
    Range,
    Read,
    Rearranged,
    Reduce,
    Reload,
    Scope,
    Shape,
    Variable,
    is_applied,
    joined,
)

SCALAR_KINDS = {
    "add": "addi",
    "sub": "subi",
    "mul": "muli",
    "div": "divsi",
    "rem": "remsi",
    "min": "minsi",
    "max": "maxsi",
    "and": "andi",
    "or": "ori",
    "xor": "xori",
    "shl": "shli",
    "wide_shl": "shli",
    "shr": "shrsi",
    "equal": "eq",
    "less": "slt",
    "less_equal": "sle",
}
"""For each function of two integers, its key in `scalars.BINARY`."""

_COMMUTATIVE = ("add", "mul", "min", "max", "and", "or", "xor", "equal")
_Node = TypeVar("_Node", bound=Node)


def number_of(node: Node) -> float | None:
    return node.number if isinstance(node, Constant) else None


def low_bits(number: int, width: int) -> int:
    """The signed integer that the low bits of `number` stand for."""
    return (number + 2 ** (width - 1)) % 2**width - 2 ** (width - 1)


class BlockBuilder:
    """New nodes get `location`. Those that could fault stay within `scope`."""

    def __init__(self) -> None:
        self.location: LocationAttr = UnknownLoc()
        self.scope = PROGRAM
        self._known: dict[Hashable, Any] = {}

    def once(self, key: Hashable, make: Callable[[], _Node]) -> _Node:
        if key not in self._known:
            self._known[key] = make()
        return self._known[key]

    def _node(self, kind: type[_Node], shape: Shape, /, **fields: Any) -> _Node:
        details = (repr(x) if name == "places" else x for name, x in fields.items())
        key = kind, tuple(shape.items()), *details
        return self.once(key, lambda: kind(shape=shape, location=self.location, **fields))

    @property
    def _guarded_scope(self) -> Scope:
        """A load or a division at a program's top level may be hoisted out of the grid."""
        return KERNEL if self.scope is PROGRAM else self.scope

    def constant(self, number: float, element: Element = INTEGER) -> Constant:
        number = element.rounded(number) if element.is_float else int(number)
        return self.once(
            (element, repr(number)),
            lambda: Constant(element=element, number=number, location=self.location),
        )

    def truth(self, holds: bool) -> Constant:
        return self.constant(holds, Element.BOOL)

    def parameter(self, name: str, scope: Scope = KERNEL, is_negative: bool = False) -> Node:
        return self._node(
            Parameter, {}, element=INTEGER, name=name, scope=scope, is_negative=is_negative
        )

    def range(self, axis: int, size: int) -> Node:
        return self.constant(0) if size == 1 else self._node(Range, {axis: size}, element=INTEGER)

    def variable(self, element: Element, shape: Shape, scope: Scope) -> Variable:
        return Variable(element=element, shape=shape, scope=scope, location=self.location)

    def apply(self, function: str, *given: Node | float) -> Node:
        """Numbers take the element of the other operands."""
        typed = given[1:] if function == "where" else given
        element = next((x.element for x in typed if isinstance(x, Node)), Element.F32)
        operands = [x if isinstance(x, Node) else self.constant(x, element) for x in given]
        if function in _COMMUTATIVE and isinstance(operands[0], Constant):
            operands.reverse()
        if function == "where":
            folded = self._fold_choice(*operands)
        elif element is Element.BOOL:
            folded = self._fold_truth(function, operands)
        else:
            folded = None if element.is_float else self._fold_integers(function, operands)
        if folded is not None:
            return folded
        may_fault = element is INTEGER and function in ("div", "rem") and not number_of(operands[1])
        scope = self._guarded_scope if may_fault else KERNEL
        result = Element.BOOL if function in COMPARISONS else element
        return self._apply(function, result, operands, scope)

    def _apply(
        self, function: str, element: Element, operands: Sequence[Node], scope: Scope = KERNEL
    ) -> Node:
        shape = joined(x.shape for x in operands)
        return self._node(
            Apply, shape, element=element, operands=tuple(operands), function=function, scope=scope
        )

    def _fold_choice(self, condition: Node, a: Node, b: Node) -> Node | None:
        if isinstance(condition, Constant) or a is b:
            return a if number_of(condition) else b
        if is_applied(condition, "not"):
            return self.apply("where", condition.operands[0], b, a)
        if a.element is Element.BOOL:
            otherwise = self.apply("and", self.apply("not", condition), b)
            return self.apply("or", self.apply("and", condition, a), otherwise)
        return None

    def _fold_truth(self, function: str, operands: Sequence[Node]) -> Node | None:
        first = operands[0]
        last = operands[-1]
        if function == "and" and isinstance(last, Constant):
            return first if last.number else last
        if function == "or" and isinstance(last, Constant):
            return last if last.number else first
        if function != "not":
            return first if first is last else None
        if isinstance(first, Constant):
            return self.truth(not first.number)
        if is_applied(first, "not"):
            return first.operands[0]
        if is_applied(first, "less", "less_equal") and first.operands[0].element is INTEGER:
            opposite = "less_equal" if is_applied(first, "less") else "less"
            return self.apply(opposite, *reversed(first.operands))
        return None

    def _fold_integers(self, function: str, operands: Sequence[Node]) -> Node | None:
        first = number_of(operands[0])
        last = number_of(operands[-1])
        if function in ("wrap", "narrow"):
            return None if first is None else self.constant(low_bits(int(first), 32))
        if last is None or (last == 0 and function in ("div", "rem")):
            return None
        if first is not None:
            number = scalars.wrapped(scalars.BINARY[SCALAR_KINDS[function]](int(first), int(last)))
            return self.truth(bool(number)) if function in COMPARISONS else self.constant(number)
        if (function, last) in (("mul", 0), ("and", 0), ("rem", 1)):
            return self.constant(0)
        is_neutral = last == 0 and function in ("add", "sub", "or", "xor", "shl", "shr")
        return operands[0] if is_neutral or (last == 1 and function in ("mul", "div")) else None

    def total(self, terms: Iterable[Node]) -> Node:
        result: Node = self.constant(0)
        for term in terms:
            result = self.apply("add", result, term)
        return result

    def cast(self, node: Node, element: Element) -> Node:
        if node.element is element:
            return node
        if isinstance(node, Constant) and (element.is_float or not node.element.is_float):
            return self.constant(node.number, element)
        return self._apply("cast", element, [node])

    def bitcast(self, node: Node, element: Element) -> Node:
        """Between an integer and a float of 32 bits, or of 8."""
        if is_applied(node, "bitcast") and node.operands[0].element is element:
            return node.operands[0]
        return self._apply("bitcast", element, [node])

    def broadcast(self, node: Node, shape: Shape) -> Node:
        """For those users of a node that need it to have an axis."""
        whole = joined([node.shape, shape])
        if whole == node.shape:
            return node
        return self._node(
            Apply, whole, element=node.element, operands=(node,), function="broadcast"
        )

    def with_operands(self, node: Node, operands: Sequence[Node]) -> Node:
        """An elementwise function or a read, on other operands but at the same place."""
        outer = self.location, self.scope
        self.location = node.location
        self.scope = node.scope
        if isinstance(node, Load):
            result = self.load(node.memory, operands[0], operands[1], node.other)
        elif isinstance(node, Reload):
            result = self.reload(node.source, operands[0], operands[1], node.margin)
        elif is_applied(node, "cast"):
            result = self.cast(operands[0], node.element)
        elif is_applied(node, "bitcast"):
            result = self.bitcast(operands[0], node.element)
        elif is_applied(node, "broadcast"):
            result = operands[0]
        else:
            result = self.apply(cast(Apply, node).function, *operands)
        self.location, self.scope = outer
        return result

    def rearranged(self, node: Node, places: Mapping[int, int]) -> Node:
        """Addresses and masks keep no such node on top, so that their arithmetic shows."""
        own = {axis: places[axis] for axis in node.shape}
        if all(axis == place for axis, place in own.items()):
            return node

        def make() -> Node:
            shape = joined([{own[axis]: size for axis, size in node.shape.items()}])
            if isinstance(node, Range):
                return self.range(*next(iter(shape.items())))
            if isinstance(node, Rearranged):
                inner = {axis: own[place] for axis, place in node.places.items()}
                return self.rearranged(node.operands[0], inner)
            is_of_integers = not any(x.element.is_float for x in (node, *node.operands))
            if isinstance(node, Apply) and (is_of_integers or node.is_positional):
                return self.with_operands(node, [self.rearranged(x, own) for x in node.operands])
            return self._node(Rearranged, shape, element=node.element, operands=(node,), places=own)

        return self.once(("rearranged", node, *own.values()), make)

    def load(self, memory: Memory, address: Node, mask: Node, other: float = 0) -> Load:
        element = memory.element if memory.element.is_float else INTEGER
        key = Load, memory, address, mask, repr(other), self._guarded_scope
        return self.once(
            key,
            lambda: Load(
                element=element,
                shape=joined([address.shape, mask.shape]),
                operands=(address, mask),
                scope=self._guarded_scope,
                location=self.location,
                memory=memory,
                other=other,
            ),
        )

    def reload(self, source: Node, address: Node, mask: Node, margin: int = 0) -> Read:
        shape = joined([address.shape, mask.shape])
        operands = address, mask, source
        return self._node(Reload, shape, element=source.element, operands=operands, margin=margin)

    def reduce(self, kind: str, node: Node, axis: int) -> Node:
        """`node` must have the axis."""
        shape = {other: size for other, size in node.shape.items() if other != axis}
        return self._node(
            Reduce, shape, element=node.element, operands=(node,), kind=kind, axis=axis
        )

    def dot(self, a: Node, b: Node) -> Node:
        rows = {axis: size for axis, size in a.shape.items() if axis != -1}
        columns = {axis: size for axis, size in b.shape.items() if axis != -2}
        element = Element.F32 if a.element.is_float else INTEGER
        return self._node(Dot, joined([rows, columns]), element=element, operands=(a, b))
