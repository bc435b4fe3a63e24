"""Grows the groups of one function, and turns each into a `graph.fusion`."""

import heapq
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from ....analysis.graph.axis_roles import Roles
from ....analysis.graph.cheap_operations import (
    UNIFORM,
    free_operations,
    path_to_byte_cache,
    widens_bytes,
)
from ....analysis.graph.indexing import NotFusable
from ....analysis.graph.matmul_operands import (
    biased_product,
    joins_two_products,
    loads_well_in_narrow_tiles,
    narrows_a_product,
    product_behind,
)
from ....analysis.graph.space import Space
from ....analysis.planning.matmul_chains import Link
from ....dialects import graph
from ....dialects.common import sizes
from ....dialects.common.diagnostics import error_at, origin_names
from ....dialects.common.editing import inserter_before, remove_dead_code
from ....dialects.common.emitter import ceil_div
from ....dialects.common.traversal import users, users_through
from ....dialects.model import ConstantOp, WeightOp
from .planner import GroupPlanner, Part, Plan

_LONGEST_ROW_IN_UB = 16384
_PROLOGUE_TILE = 256
_SMALL_PROLOGUE_ELEMENTS = 2**21
_READ_AS_OPERANDS = ("load", "patches", "codes")


@dataclass(eq=False)
class _Group:
    root: graph.GraphOp
    members: set[Operation]
    outputs: list[SSAValue]
    plan: Plan


class Fuser:
    def __init__(
        self,
        function: func.FuncOp,
        planner: GroupPlanner,
        across_operations: bool,
        links: Iterable[Link],
    ):
        self.function = function
        self.planner = planner
        self.across_operations = across_operations
        self.position = {op: index for index, op in enumerate(function.body.ops)}
        self.free = free_operations(function.body.ops)
        self.links_to: defaultdict[Operation, list[Link]] = defaultdict(list)
        for link in links:
            self.links_to[link.second].append(link)
        self.groups: list[_Group] = []
        self.readers: dict[SSAValue, list[_Group]] = {}
        self.computed: set[Operation] = set()

    def run(self) -> None:
        for op in reversed(self.position):
            if isinstance(op, graph.CompositeOp):
                raise error_at(op, f"{op.name} must be decomposed first; run graph-decompose")
            if isinstance(op, graph.GraphOp) and op not in self.computed and self.is_needed(op):
                self.grow(op)
        self.join_prologues()
        replacements: dict[SSAValue, SSAValue] = {}
        for group, anchor in self.in_running_order():
            self.outline(group, anchor, replacements)
        for old, new in replacements.items():
            old.replace_all_uses_with(new)
        for op in reversed(self.position):
            if isinstance(op, graph.GraphOp):
                Rewriter.erase_op(op)
        remove_dead_code(self.function.body.block)

    def in_running_order(self) -> list[tuple[_Group, Operation]]:
        """Each group, and the operation before which it goes.

        That is its root, but a view of another group's second result waits for that group.
        """
        makers = {value: group for group in self.groups for value in group.outputs}
        anchors: dict[_Group, Operation] = {}

        def place(group: _Group) -> Operation:
            if group not in anchors:
                earlier = [
                    place(makers[value]) for value in self.inputs_of(group) if value in makers
                ]
                anchors[group] = max([group.root, *earlier], key=self.position.__getitem__)
            return anchors[group]

        for group in reversed(self.groups):
            place(group)
        return list(anchors.items())

    def inputs_of(self, group: _Group) -> list[SSAValue]:
        members = sorted(group.members, key=self.position.__getitem__)
        read = (v for op in members for v in op.operands if v.owner not in group.members)
        return list(dict.fromkeys(read))

    def is_needed(self, op: graph.GraphOp) -> bool:
        outside = any(not isinstance(user, graph.GraphOp) for user in users(op.result))
        return outside or bool(self.readers.get(op.result))

    def grow(self, root: graph.GraphOp) -> None:
        # A single operation has no smaller form, so tiling will say whether it fits UB.
        try:
            plan = self.planner.plan_of_any_size([root], [root.result])
        except NotFusable as reason:
            raise error_at(root, f"{root.name} cannot be tiled: {reason}") from None
        group = _Group(root, {root}, [root.result], plan)
        # Latest first, so that all the users of a producer are settled before it is.
        pending: list[tuple[int, graph.GraphOp]] = []
        seen: set[Operation] = set()
        newest = [root]
        while newest or pending:
            if newest and isinstance(newest[0], graph.MatmulOp):
                newest += self.absorb_chain(group, newest[0])
            seen.update(newest)
            for operand in (operand for op in newest for operand in op.operands):
                if isinstance(owner := operand.owner, graph.GraphOp) and owner not in seen:
                    seen.add(owner)
                    heapq.heappush(pending, (-self.position[owner], owner))
            producer = heapq.heappop(pending)[1] if pending else None
            is_new = producer is not None and producer not in group.members
            newest = self.absorb(group, producer) if producer is not None and is_new else []
        self.groups.append(group)
        self.computed.update(op for op in group.members if op not in self.free)
        for value in self.inputs_of(group):
            self.readers.setdefault(value, []).append(group)

    def may_join(self, group: _Group, op: Operation) -> bool:
        always = isinstance(op, (graph.ReshapeOp, graph.WidenGroupsOp, *UNIFORM))
        return self.across_operations or always or op.location == group.root.location

    def absorb_chain(self, group: _Group, second: graph.MatmulOp) -> list[graph.GraphOp]:
        """No kernel holds only a part of a chain, so all of it joins at once, or none."""
        for first, between, _ in self.links_to[second]:
            link = [first, *between]
            inside = {second, *link}
            if not all(
                self.may_join(group, op)
                and op not in self.computed
                and inside.issuperset(users(op.result))
                for op in link
            ):
                continue
            # Attention takes i8 only straight from a cache.
            caches = [*path_to_byte_cache(first.rhs), *path_to_byte_cache(second.rhs)]
            for with_masks in (True, False):
                joining = [*link, *caches, *self.free_inputs(between, with_masks)]
                try:
                    plan = self.planner.plan(group.members.union(joining), group.outputs)
                except NotFusable:
                    continue
                if not plan[0].space.of_kind("reduce") and self.is_faster_apart(group, link, plan):
                    break
                group.plan = plan
                group.members.update(joining)
                return joining
        return []

    def free_inputs(self, ops: list[graph.GraphOp], with_masks: bool) -> list[graph.GraphOp]:
        """They join even without fusion, since layers share their masks' operations."""
        found = list(ops)
        for op in found:
            found += dict.fromkeys(
                owner
                for x in op.operands[: 1 if isinstance(op, graph.SkipMaskedOp) else None]
                if isinstance(owner := x.owner, graph.GraphOp if with_masks else UNIFORM)
                and owner in self.free
                and owner not in found
            )
        return found[len(ops) :]

    def absorb(self, group: _Group, op: graph.GraphOp) -> list[graph.GraphOp]:
        """Gives what has joined."""
        if not self.may_join(group, op):
            return []
        outputs = group.outputs
        joining = [op]
        if op not in self.free:
            others = self.outside_users(op.result, group)
            if op in self.computed or any(self.runs_before(user, group) for user in others):
                return []
            if others:
                outputs = [*outputs, op.result]
                joining = self.back_to_reduction(group, op)
        try:
            plan = self.planner.plan(group.members.union(joining), outputs)
        except NotFusable:
            return []
        is_chain = group.plan[0].roles.chain is not None
        if not is_chain and any(_has_prologue(*part) for part in plan):
            return []
        if self.planner.weighs_costs and _is_better_as_an_epilogue(op, group):
            return []
        if self.is_better_stored(op, group.plan[0], plan[0]):
            return []
        if not is_chain and self.is_faster_apart(group, joining, plan):
            return []
        if isinstance(op, graph.ProductOp) and plan[0].roles.siblings:
            others = [x for x in group.members if isinstance(x, graph.ProductOp)]
            if not loads_well_in_narrow_tiles(op) or any(
                widens_bytes(x.rhs) for x in (op, *others)
            ):
                return []
        group.members.update(joining)
        group.outputs = outputs
        group.plan = plan
        return joining

    def is_faster_apart(self, group: _Group, joining: list[graph.GraphOp], joined: Plan) -> bool:
        if any(isinstance(op, (graph.WidenGroupsOp, *UNIFORM)) for op in joining):
            return False
        try:
            return self.planner.is_faster_apart(
                joined, lambda: [group.plan, *map(self.planner.alone, joining)]
            )
        except NotFusable:
            return False

    def is_better_stored(self, op: graph.GraphOp, before: Part, after: Part) -> bool:
        """Whether it is a view of attention's result that would cut a matmul's rows into batches.

        Attention stores its result in any order at no cost.
        """
        return (
            isinstance(op, graph.ViewOp)
            and before.space.kind == "matmul"
            and len(after.roles.outer) > len(before.roles.outer)
            and isinstance(maker := op.source.owner, Operation)
            and bool(self.links_to.get(maker))
        )

    def back_to_reduction(self, group: _Group, op: graph.GraphOp) -> list[graph.GraphOp]:
        """A result with one value for each row, such as a scale, needs the reduction that it comes
        from, since only that makes the row one step of the kernel."""
        chain = [op]
        while isinstance(chain[-1], graph.ElementwiseOp) and op.type.count != group.root.type.count:
            sources = [x for x in chain[-1].operands if not isinstance(x.owner, UNIFORM)]
            source = sources[0].owner if len(sources) == 1 and sources[0].has_one_use() else None
            if (
                not isinstance(source, graph.GraphOp)
                or source in self.computed
                or not self.may_join(group, source)
            ):
                break
            chain.append(source)
        return chain if isinstance(chain[-1], graph.ReduceOp) else [op]

    def outside_users(self, value: SSAValue, group: _Group) -> list[Operation]:
        """Who else needs `value`, directly or through a view that this group holds a copy of."""

        def is_copied(op: Operation) -> bool:
            return op in group.members and op in self.free and op is not group.root

        reached = users_through(value, is_copied)
        values = [value, *(op.results[0] for op in reached if is_copied(op))]
        other_roots = [reader.root for x in values for reader in self.readers.get(x, ())]
        return [*other_roots, *(op for op in reached if op not in group.members)]

    def runs_before(self, user: Operation, group: _Group) -> bool:
        """A free operation runs only as a part of the kernels that use it."""

        def is_earlier(op: Operation) -> bool:
            return self.position[op] < self.position[group.root]

        def is_put_off(op: Operation) -> bool:
            return op in self.free and is_earlier(op)

        if not is_put_off(user):
            return is_earlier(user)
        reached = users_through(user.results[0], is_put_off)
        return any(is_earlier(op) and op not in self.free for op in reached)

    def join_prologues(self) -> None:
        for producer in list(self.groups):
            value = producer.root.result
            readers = self.readers.get(producer.root.result, [])
            if (
                len(producer.outputs) > 1
                or len(readers) != 1
                or producer.plan[0].space.dot is not None
                or readers[0].plan[0].roles.chain is not None
                or readers[0].plan[0].space.dot is None
                or all(op in self.free for op in producer.members)
                or any(not isinstance(user, graph.GraphOp) for user in users(value))
            ):
                continue
            consumer = readers[0]
            # A wide copy of a quantised weight in global memory would undo its point.
            is_needed = widens_bytes(value) and all(
                isinstance(x.owner, WeightOp | ConstantOp) for x in self.inputs_of(producer)
            )
            if not self.across_operations and not (
                is_needed and producer.root.location in (op.location for op in consumer.members)
            ):
                continue
            try:
                plan = self.planner.plan(consumer.members | producer.members, consumer.outputs)
            except NotFusable:
                continue
            if is_needed or self.pays_as_a_prologue(producer, consumer, plan):
                consumer.members |= producer.members
                consumer.plan = plan
                self.groups.remove(producer)
                for source in self.inputs_of(producer):
                    others = [g for g in self.readers[source] if g not in (producer, consumer)]
                    self.readers[source] = [*others, consumer]

    def pays_as_a_prologue(self, producer: _Group, consumer: _Group, joined: Plan) -> bool:
        if not _prologue_pays(*joined[0]):
            return False
        return not self.planner.is_faster_apart(joined, lambda: [consumer.plan, producer.plan])

    def outline(
        self, group: _Group, anchor: Operation, replacements: dict[SSAValue, SSAValue]
    ) -> None:
        members = sorted(group.members, key=self.position.__getitem__)
        inputs = self.inputs_of(group)
        block = Block(arg_types=[value.type for value in inputs])
        mapping: dict[SSAValue, SSAValue] = dict(zip(inputs, block.args, strict=True))
        for op in members:
            block.add_op(op.clone_without_regions(mapping))
        block.add_op(graph.YieldOp(*(mapping[value] for value in group.outputs)))
        working = [op for op in members if op not in self.free] or members
        names = dict.fromkeys(name for op in working for name in origin_names(op.location))
        fusion = graph.FusionOp(inputs, block, list(names))
        fusion.location = group.root.location
        inserter_before(anchor)(fusion)
        for old, new in zip(group.outputs, fusion.results, strict=True):
            new.name_hint = old.name_hint
            replacements[old] = new


def _is_better_as_an_epilogue(op: graph.GraphOp, group: _Group) -> bool:
    """Whether to leave the operation to the matmul that produces its operand.

    The cube adds a bias at no cost, so that is left if this group has a matmul with another left
    operand. A reduction leaves a 16-bit cast and the work of a gated pair, which the matmul's
    kernel does beside the cube. If its rows are long, it also leaves work that narrows the sums,
    which it would otherwise load and do again for each pass.
    """
    space, _ = group.plan[0]
    if space.kind == "matmul" and (product := biased_product(op)) is not None:
        own = (x for x in group.members if isinstance(x, graph.ProductOp))
        return all(x.lhs is not product.lhs for x in own)
    if not space.of_kind("reduce") or space.inner is None:
        return False
    is_rounding = isinstance(op, graph.CastOp) and op.type.element.size_bytes == 2
    if is_rounding and product_behind(op.source) is not None:
        return True
    is_long = sizes.nominal(space.extent(space.inner)) > _LONGEST_ROW_IN_UB
    return joins_two_products(op) or (is_long and narrows_a_product(op))


def _has_prologue(space: Space, roles: Roles) -> bool:
    """Codes do not count, since they can be widened nowhere else."""
    return any(space.nodes[operand].kind not in _READ_AS_OPERANDS for operand in roles.operands)


def _prologue_pays(space: Space, roles: Roles) -> bool:
    """A prologue runs again for each tile of the other operand, but saves a kernel and a pass."""
    for operand in roles.operands:
        if space.nodes[operand].kind in _READ_AS_OPERANDS:
            continue
        own = space.axes_of[operand]
        repeats = 1
        for axis in set(space.parallel_axes) - own:
            if not isinstance(extent := space.extents[axis], int):
                return False
            repeats *= (
                ceil_div(extent, _PROLOGUE_TILE) if axis in (roles.rows, roles.columns) else extent
            )
        elements = sizes.product(space.extents[axis] for axis in own)
        small = isinstance(elements, int) and elements * repeats <= _SMALL_PROLOGUE_ELEMENTS
        if repeats > 1 and not small:
            return False
    return True
