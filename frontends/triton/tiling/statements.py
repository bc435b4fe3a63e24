"""Emits the statements of a program: its stores, pinned loads, loops and branches."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from xdsl.ir import SSAValue

from ....dialects.common.emitter import Int
from ..blocks.nodes import Node, reachable
from ..blocks.statements import Body, Branch, Loop, Pin, Slot, Store, walk
from .context import Context
from .holders import Holder, SummedOnCube, holder_for
from .scalar_code import continue_if

VECTOR_CORE = "vector core"
"""The name of the parameter that holds the core's number."""


class Statements:
    def __init__(self, context: Context, program: Body):
        self.context = context
        self.emit = context.emit
        self.loops: list[Loop] = []
        accesses = [
            x.memory if isinstance(x, Store) else x.load.memory
            for x in walk(program)
            if isinstance(x, Store | Pin)
        ]
        self.accesses_to = Counter(accesses)

    def emit_body(self, body: Body) -> None:
        self.context.depths[body.scope] = self.emit.depth
        for statement in body.statements:
            match statement:
                case Store():
                    self._store(statement)
                case Pin():
                    self._pin(statement)
                case Loop():
                    self._loop(statement)
                case Branch():
                    self._branch(statement)

    def _store(self, store: Store) -> None:
        context = self.context
        self.emit.location = store.location
        # Nothing orders the cube's stores with each other, or with those of the vector cores.
        is_alone = self.accesses_to[store.memory] == 1 and store.atomic is None
        if is_alone and self._advances(store) and context.cube.store_directly(store):
            return
        share = context.share_of(store)

        def store_each_window() -> None:
            with context.each_window(share, context.tiles.sizes_for(store.value, share)) as window:
                context.accesses.store(store, window, may_repeat=bool(self.loops))

        self.emit.branch(context.is_responsible_for(store), store_each_window)

    def _advances(self, store: Store) -> bool:
        """Whether its addresses depend on every loop around it."""
        for loop in self.loops:
            own = {loop.counter, *(slot.carried for slot in loop.slots)}
            if own.isdisjoint(store.address.variables):
                return False
        return True

    def _pin(self, pin: Pin) -> None:
        context = self.context
        build = context.build
        load: Node = pin.load
        self.emit.location = load.location
        if context.cores > 1 and not context.is_shared_by_cores(load):
            # The first core stores this array, so the others must not touch it.
            is_first = build.apply("equal", build.parameter(VECTOR_CORE), 0)
            mask = build.apply("and", pin.load.mask, is_first)
            load = build.with_operands(load, [pin.load.address, mask])
        # The load is an expression like any other, so it must not be taken for an earlier one.
        load = replace(load, scope=pin.result.scope)
        holder = holder_for(context, pin.result)
        context.held[pin.result] = holder.held(holder.give_first(load))

    def _loop(self, loop: Loop) -> None:
        context = self.context
        emit = self.emit
        emit.location = loop.location
        start, stop, step = map(context.scalars.value, loop.limits)
        holders = [self._holder_of(slot, loop) for slot in loop.slots]
        initial = [
            holder.give_first(slot.initial)
            for holder, slot in zip(holders, loop.slots, strict=True)
        ]

        def body(counter: Int, values: Sequence[SSAValue]) -> list[SSAValue]:
            context.held[loop.counter] = counter
            for holder, slot, value in zip(holders, loop.slots, values, strict=True):
                context.held[slot.carried] = holder.held(value)
            self.loops.append(loop)
            self.emit_body(loop.body)
            self.loops.pop()
            if loop.continues is not None:
                continue_if(context, context.scalars.value(loop.continues))
            self._compute_ahead_of_the_last_product(loop)
            return [
                holder.give_next(slot.following, value)
                for holder, slot, value in zip(holders, loop.slots, values, strict=True)
            ]

        results = emit.carry(start, stop, step, initial, body)
        for holder, slot, value in zip(holders, loop.slots, results, strict=True):
            context.held[slot.result] = holder.held(value)

    def _holder_of(self, slot: Slot, loop: Loop) -> Holder:
        if slot.dot is not None and self.context.cube.can_carry(slot.dot, loop.body.scope):
            return SummedOnCube(self.context, slot.dot)
        return holder_for(self.context, slot.carried, areas=2)

    def _compute_ahead_of_the_last_product(self, loop: Loop) -> None:
        """Do all that needs only the earlier products of a trip before its last one.

        The vector cores can then start on the next trip while the cube multiplies.
        """
        context = self.context
        last = max((slot.following.dots for slot in loop.slots), default=0)
        late = {slot.carried for slot in loop.slots if slot.following.dots == last}

        def is_early(node: Node) -> bool:
            return node.dots < last and late.isdisjoint(node.variables)

        roots = [slot.following for slot in loop.slots]
        needed = [x for node in reachable(roots) if not is_early(node) for x in node.operands]
        for node in (*roots, *needed):
            if node.dots and is_early(node) and context.is_one_tile(context.share_of(node)):
                context.tiles.of(node, context.share_of(node))

    def _branch(self, branch: Branch) -> None:
        context = self.context
        self.emit.location = branch.location
        condition = context.scalars.value(branch.condition)
        holders = [holder_for(context, choice.result) for choice in branch.choices]

        def side(number: int) -> list[SSAValue]:
            self.emit_body(branch.sides[number])
            return [
                holder.give_first(choice.values[number])
                for holder, choice in zip(holders, branch.choices, strict=True)
            ]

        results = self.emit.choose(condition, lambda: side(0), lambda: side(1))
        for holder, choice, value in zip(holders, branch.choices, results, strict=True):
            context.held[choice.result] = holder.held(value)
