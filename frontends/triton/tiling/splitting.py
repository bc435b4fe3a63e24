"""Finds the axes along which a whole program falls into independent parts, and splits them.

Axes that the expressions line up with each other form one `Axis`. It is independent unless
something sums over it, moves elements along it, or could see the parts' accesses in another order.
The parts of a program become work items of their own. In a kernel with a dot, one more axis is
shared out between the vector cores of a block.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from ..blocks.nodes import Dot, Load, Memory, Node, Rearranged, Reduce, Reload, Variable
from ..blocks.statements import Body, Branch, Loop, Pin, Store, nodes_in, walk
from .windows import Limits, footprint, is_one_tile

Block = Node | Store
_MIN_COLUMNS = 64


@dataclass(eq=False)
class Axis:
    size: int
    is_independent: bool = True
    parts: int = 1
    cores: int = 1
    merged_into: "Axis | None" = field(default=None, repr=False)

    @property
    def part_size(self) -> int:
        return self.size // self.parts

    @property
    def core_size(self) -> int:
        return self.part_size // self.cores


class Axes:
    """A block that follows from positions alone ties no axes together, as it costs no transfer."""

    def __init__(self, program: Body, has_barrier: bool):
        self._axes: dict[tuple[Block, int], Axis] = {}
        self.nodes = [node for node in nodes_in(program) if not node.is_positional]
        self._loads = [node for node in nodes_in(program) if isinstance(node, Load)]
        self.stores = [x for x in walk(program) if isinstance(x, Store)]
        self.sums: set[Node] = set()
        """The variables that only sum up products."""
        for node in self.nodes:
            self._visit(node)
        for statement in walk(program):
            match statement:
                case Store():
                    self._visit_store(statement)
                case Pin():
                    self._align(statement.result, [statement.load])
                case Loop():
                    for slot in statement.slots:
                        self._align(slot.carried, [slot.initial, slot.following, slot.result])
                        if slot.dot is not None:
                            self.sums |= {slot.carried, slot.following, slot.result}
                case Branch():
                    for choice in statement.choices:
                        self._align(choice.result, choice.values)
        # Without a barrier, lanes that meet in different trips are a race in Triton too. Relying on
        # that is worth it where the two vector cores can then share a product's stores.
        if has_barrier or not any(isinstance(node, Dot) for node in self.nodes):
            self._keep_order_of_trips(program)
        self._keep_order_of_accesses()

    def of(self, block: Block) -> dict[int, Axis]:
        axes: dict[int, Axis] = {}
        for place, size in block.shape.items():
            axis = self._axes.setdefault((block, place), Axis(size))
            while axis.merged_into is not None:
                axis = axis.merged_into
            axes[place] = self._axes[block, place] = axis
        return axes

    @property
    def all(self) -> list[Axis]:
        blocks = (*self.nodes, *self.stores)
        return list(dict.fromkeys(axis for block in blocks for axis in self.of(block).values()))

    def _tie(self, block: Block, operand: Block, places: Mapping[int, int]) -> None:
        """`places` has, for axes of the operand, their places in the block."""
        if isinstance(operand, Node) and operand.is_positional:
            return
        for own, place in places.items():
            kept = self.of(block)[place]
            merged = self.of(operand)[own]
            if kept is not merged:
                kept.is_independent &= merged.is_independent
                merged.merged_into = kept

    def _align(self, block: Block, operands: Iterable[Block]) -> None:
        for operand in operands:
            self._tie(block, operand, {x: x for x in operand.shape if x in block.shape})

    def _keep_whole(self, block: Block, places: Iterable[int]) -> None:
        for place in set(places) & block.shape.keys():
            self.of(block)[place].is_independent = False

    def _visit(self, node: Node) -> None:
        match node:
            case Rearranged():
                self._tie(node, node.operands[0], node.places)
            case Reload():
                self._align(node, [node.address, node.mask])
                self._keep_whole(node.source, node.source.shape)
            case Dot():
                for operand, summed in zip(node.operands, (-1, -2), strict=True):
                    self._tie(node, operand, {x: x for x in operand.shape if x != summed})
                    self._keep_whole(operand, [summed])
            case _:
                self._align(node, node.operands)
                if isinstance(node, Reduce):
                    self._keep_whole(node.operands[0], [node.axis])

    def _visit_store(self, store: Store) -> None:
        self._align(store, store.operands)
        self._keep_whole(store, store.shape.keys() - store.address.shape.keys())

    def _keep_order_of_trips(self, program: Body) -> None:
        """A store that moves on in a loop may reach what another part has stored before."""
        for loop in (x for x in walk(program) if isinstance(x, Loop)):
            for store in (x for x in walk(loop.body) if isinstance(x, Store)):
                if store.atomic is None and store.address.scope.depth >= loop.body.scope.depth:
                    self._keep_whole(store, store.shape)

    def _keep_order_of_accesses(self) -> None:
        """Parts may run in any order, so each must keep to its own elements of an array."""
        accesses: dict[Memory, list[Store | Load]] = defaultdict(list)
        for store in self.stores:
            accesses[store.memory].append(store)
        for load in self._loads:
            if load.memory in accesses:
                accesses[load.memory].append(load)
        read_and_written: list[Store | Load] = []
        for first, *others in accesses.values():
            assert isinstance(first, Store)
            if first.atomic and all(
                isinstance(x, Store) and x.atomic == first.atomic for x in others
            ):
                continue
            if all(x.address is first.address for x in others):
                self._align(first, others)
            else:
                for access in (first, *others):
                    self._keep_whole(access, access.shape)
            if any(isinstance(x, Load) for x in others):
                read_and_written += [first, *others]
        for block in (*self.nodes, *self.stores):
            own = list(self.of(block).values())
            for axis in own:
                axis.is_independent &= own.count(axis) == 1
        for axis in self.all:
            axis.is_independent &= all(axis in self.of(x).values() for x in read_and_written)


def split(axes: Axes, limits: Limits, vector_cores: int) -> None:
    """Set the `parts` and `cores` of the axes."""
    if not any(isinstance(node, Dot) for node in axes.nodes):
        for block in (*axes.nodes, *axes.stores):
            _split_until_it_fits(axes.of(block), limits.preferred_elements)
        return
    _share_between_cores(axes, vector_cores)
    # A smaller part makes the cube load more, so only what must be held whole is split.
    for node in axes.nodes:
        if isinstance(node, Dot):
            _split_product(axes.of(node), limits.sum_elements)
        elif isinstance(node, Reduce):
            _split_until_it_fits(axes.of(node.operands[0]), limits.tile_elements)
        elif isinstance(node, Variable) and node not in axes.sums:
            _split_until_it_fits(axes.of(node), limits.tile_elements)


def _cut(axis: Axis) -> bool:
    """Make its parts smaller, if that is possible."""
    size = axis.core_size
    if not axis.is_independent or size == 1:
        return False
    axis.parts *= next(factor for factor in range(2, size + 1) if size % factor == 0)
    return True


def _split_until_it_fits(own: Mapping[int, Axis], elements: int) -> None:
    def fits() -> bool:
        return is_one_tile(
            {x: axis.core_size for x, axis in own.items() if axis.core_size > 1}, elements
        )

    for place, axis in own.items():
        is_last = place == max(own)
        while not fits() and not (is_last and axis.core_size <= _MIN_COLUMNS) and _cut(axis):
            pass


def _split_product(own: Mapping[int, Axis], elements: int) -> None:
    while -3 in own and _cut(own[-3]):
        pass
    sides = [axis for place, axis in own.items() if place >= -2]
    while math.prod(axis.part_size for axis in sides) > elements:
        if not any(map(_cut, sorted(sides, key=lambda axis: -axis.part_size))):
            return


def _share_between_cores(axes: Axes, cores: int) -> None:
    """Choose the axis that divides the most work. Rows are better, as they keep transfers long."""
    work: dict[Axis, float] = defaultdict(float)
    for node in axes.nodes:
        for place, axis in axes.of(node).items():
            if axis.is_independent and axis.size % cores == 0:
                is_last = place == max(node.shape)
                weight = 0 if isinstance(node, Load) else 0.5 if is_last else 1
                work[axis] += weight * footprint(node.shape)
    if work:
        max(work, key=work.__getitem__).cores = cores
