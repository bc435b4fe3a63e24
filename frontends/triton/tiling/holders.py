"""How the value of a variable gets through a loop or out of a branch, as one SSA value."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace

from xdsl.ir import SSAValue

from ....dialects.common.elements import Element
from ....dialects.common.emitter import Int, compute
from ..blocks.nodes import Dot, Node, Variable
from .context import Context
from .held import Held, InTile, OnCube, count_of, private_workspace
from .scalar_code import is_scalar_code


class Holder(ABC):
    @abstractmethod
    def give_first(self, node: Node) -> SSAValue: ...

    def give_next(self, node: Node, current: SSAValue) -> SSAValue:
        """At the end of a trip, which started with `current`."""
        return self.give_first(node)

    @abstractmethod
    def held(self, value: SSAValue) -> Held: ...


class InRegister(Holder):
    def __init__(self, context: Context, variable: Variable):
        self.context = context
        self.is_truth = variable.element is Element.BOOL

    def give_first(self, node: Node) -> SSAValue:
        scalars = self.context.scalars
        value = scalars.value(node)
        return self.context.emit.value(scalars.as_number(value) if self.is_truth else value)

    def held(self, value: SSAValue) -> Held:
        number = self.context.emit.index(value)
        return compute("ne", number, 0) if self.is_truth else number


class InUb(Holder):
    def __init__(self, context: Context, variable: Variable):
        self.context = context
        self.window = context.share_of(variable)
        self.element = Element.F32 if variable.element is Element.BOOL else variable.element

    def give_first(self, node: Node) -> SSAValue:
        return self.context.emit.cast(self.context.tiles.filled(node, self.window), self.element)

    def held(self, value: SSAValue) -> Held:
        return InTile(value, self.window)


class InMemory(Holder):
    """For a block that is no single tile. The SSA value is the offset of its area.

    A loop has two areas, and each trip reads one and writes the other.
    """

    def __init__(self, context: Context, variable: Variable, areas: int):
        self.context = context
        window = context.share_of(variable)
        self.count = count_of(window)
        self.first = private_workspace(
            context, variable.element, window, after=(areas - 1) * self.count
        )

    def give_first(self, node: Node) -> SSAValue:
        return self._write(node, 0, is_ordered=False)

    def give_next(self, node: Node, current: SSAValue) -> SSAValue:
        return self._write(node, self.count - self.context.emit.index(current), is_ordered=True)

    def _write(self, node: Node, offset: Int, is_ordered: bool) -> SSAValue:
        area = replace(self.first, offset=self.first.offset + offset)
        self.context.tiles.write(node, area, area.window, is_ordered)
        return self.context.emit.value(offset)

    def held(self, value: SSAValue) -> Held:
        return replace(self.first, offset=self.first.offset + self.context.emit.index(value))


class SummedOnCube(Holder):
    def __init__(self, context: Context, dot: Dot):
        self.cube = context.cube
        self.dot = dot
        self.window = self.cube.share_of(dot)
        self.extents: Mapping[int, Int] = {}

    def give_first(self, node: Node) -> SSAValue:
        return self.cube.zeros(self.dot, self.window)

    def give_next(self, node: Node, current: SSAValue) -> SSAValue:
        sums = self.cube.multiply(self.dot, self.window, current)
        self.extents = sums.extents
        return sums.value

    def held(self, value: SSAValue) -> Held:
        return OnCube(value, self.window, self.extents)


def holder_for(context: Context, variable: Variable, areas: int = 1) -> Holder:
    if is_scalar_code(variable):
        return InRegister(context, variable)
    if context.is_one_tile(context.share_of(variable)):
        return InUb(context, variable)
    return InMemory(context, variable, areas)
