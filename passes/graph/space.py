"""Describes a group of primitives as one expression over an iteration space.

Fusion asks whether a group has such a description, and tiling turns it into a kernel. Views leave
no trace but the strides of loads and stores.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from xdsl.dialects.builtin import LocationAttr, UnknownLoc
from xdsl.ir import Operation, SSAValue

from ...dialects import graph, sizes
from ...dialects.elements import Element
from ...dialects.graph.primitives import with_size
from ...dialects.model import tensor_type
from ...dialects.sizes import Shape, Size
from .indexing import Access, NeedsSplit, NotFusable, broadcast_strides, restride

MAX_NODES = 128
MAX_TENSORS = 24
"""With more than these in one kernel, its tiles would get too small to pay."""

NOWHERE = Access(0, ())


@dataclass(frozen=True)
class Node:
    """One step of the expression. Its arguments are earlier nodes.

    A load or gather reads `source` at `access`. A gather adds `sizes[0]` elements for each step of
    the index that it reads from `index_source` at `index_access`, and `sizes[1]` is its limit.
    """

    kind: Literal["load", "gather", "splat", "size", "map", "cast", "reduce", "dot"]
    element: Element
    arguments: tuple[int, ...] = ()
    function: str = ""
    number: str = ""
    sizes: Shape = ()
    source: int = -1
    access: Access = NOWHERE
    index_source: int = -1
    index_access: Access = NOWHERE
    location: LocationAttr = field(default=UnknownLoc(), compare=False)

    @property
    def reads(self) -> bool:
        return self.kind in ("load", "gather")


@dataclass(frozen=True)
class Store:
    node: int
    output: int
    element: Element
    access: Access


@dataclass(frozen=True)
class Space:
    extents: Shape
    nodes: tuple[Node, ...]
    stores: tuple[Store, ...]
    inner: int | None
    """The one axis that all reductions, or the matmul, run along."""

    @cached_property
    def axes_of(self) -> tuple[frozenset[int], ...]:
        """For each node, the axes along which its value changes."""
        result: list[frozenset[int]] = []
        for node in self.nodes:
            axes = node.access.axes.union(
                node.index_access.axes, *(result[a] for a in node.arguments)
            )
            result.append(axes - {self.inner} if node.kind in ("reduce", "dot") else axes)
        return tuple(result)

    @property
    def parallel_axes(self) -> list[int]:
        return [a for a, extent in enumerate(self.extents) if extent != 1 and a != self.inner]

    @property
    def dot(self) -> int | None:
        return next((index for index, node in enumerate(self.nodes) if node.kind == "dot"), None)

    def extent(self, axis: int) -> Size:
        """A negative axis is a stand-in of extent 1, for a tile that lacks rows or columns."""
        return self.extents[axis] if axis >= 0 else 1

    def needed_for(self, roots: Collection[int], stop_at: Collection[int] = ()) -> list[int]:
        """The nodes that `roots` depend on, in order, without looking behind `stop_at`."""
        needed = set(roots)
        for index in reversed(range(len(self.nodes))):
            if index in needed and index not in stop_at:
                needed.update(self.nodes[index].arguments)
        return sorted(needed)


def describe(
    members: Collection[Operation], outputs: Sequence[SSAValue]
) -> tuple[tuple[Space, ...], list[SSAValue]]:
    """The group's spaces (one, or one for each part of a concat) and the tensors that they read.

    The first output sets the iteration space; the others are values on the way to it.
    """
    sources: list[SSAValue] = []
    root = outputs[0].owner
    if not (isinstance(root, graph.ConcatOp) and root in members):
        return (_Tracer(members, sources).trace(outputs[0], outputs),), sources
    if len(outputs) > 1:
        raise NotFusable("a concat has no other results")
    spaces: list[Space] = []
    strides = sizes.row_major_strides(root.type.shape)
    start: Size = 0
    for part in root.operands:
        if tensor_type(part).count != 0:
            tracer = _Tracer(members, sources)
            spaces.append(tracer.trace(part, outputs, (strides, start * strides[root.along])))
        start = start + tensor_type(part).shape[root.along]
    if any(space.inner is not None for space in spaces):
        raise NotFusable("the parts of a concat are elementwise")
    return tuple(spaces), sources


class _Tracer:
    def __init__(self, members: Collection[Operation], sources: list[SSAValue]):
        self.members, self.sources = members, sources
        self.extents: list[Size] = []
        self.nodes: list[Node] = []
        self.visited: dict[tuple[SSAValue, Access], int] = {}
        self.inner: int | None = None

    def trace(
        self, root: SSAValue, outputs: Sequence[SSAValue], within: tuple[Shape, Size] | None = None
    ) -> Space:
        """Start with one flat axis, and split it whenever a view needs that."""
        type = tensor_type(root)
        outer: list[Size] = [] if type.count == 1 else [type.count]
        while True:
            self.extents, self.nodes, self.visited, self.inner = list(outer), [], {}, None
            access = Access(0, tuple(enumerate(sizes.row_major_strides(tuple(outer)))))
            try:
                node = self.visit(root, access)
                if within is not None:
                    access = restride(access, self.extents, type.shape, *within)
                break
            except NeedsSplit as split:
                if split.axis >= len(outer):
                    raise NotFusable("a view cuts across the summed axis") from None
                whole = outer[split.axis]
                outer[split.axis : split.axis + 1] = [whole // split.inner, split.inner]
        stores = [Store(node, 0, tensor_type(outputs[0]).element, access)]
        stores += [self.store_on_the_way(v, index) for index, v in enumerate(outputs) if index]
        if (
            len(self.nodes) > MAX_NODES
            or sum(n.reads for n in self.nodes) + len(stores) > MAX_TENSORS
        ):
            raise NotFusable("the group is too large")
        space = Space(tuple(self.extents), tuple(self.nodes), tuple(stores), self.inner)
        return _merge_axes(space, len(outer))

    def store_on_the_way(self, value: SSAValue, output: int) -> Store:
        visits = [(access, node) for (v, access), node in self.visited.items() if v is value]
        type = tensor_type(value)
        if len(visits) != 1 or type.count != sizes.product(
            self.extents[a] for a in visits[0][0].axes
        ):
            raise NotFusable("a second result is not computed exactly once")
        return Store(visits[0][1], output, type.element, visits[0][0])

    def source(self, value: SSAValue) -> int:
        if value not in self.sources:
            self.sources.append(value)
        return self.sources.index(value)

    def visit(self, value: SSAValue, access: Access) -> int:
        if (value, access) not in self.visited:
            if len(self.nodes) > MAX_NODES:
                raise NotFusable("the group is too large")
            op = value.owner
            if not (isinstance(op, graph.GraphOp) and op in self.members):
                load = Node(
                    "load", tensor_type(value).element, source=self.source(value), access=access
                )
                index = self.add(load)
            elif isinstance(op, graph.ViewOp):
                index = self.visit(op.operands[0], self.through_view(op, access))
            else:
                index = self.add(replace(self.node_for(op, access), location=op.location))
            self.visited[value, access] = index
        return self.visited[value, access]

    def add(self, node: Node) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1

    def through_view(self, op: graph.ViewOp, access: Access) -> Access:
        whole, shape = op.input_type().shape, op.type.shape
        strides = sizes.row_major_strides(whole)
        offset: Size = 0
        if isinstance(op, graph.ReshapeOp):
            return access
        if isinstance(op, graph.TransposeOp):
            strides = tuple(strides[axis] for axis in op.order.get_values())
        elif isinstance(op, graph.SliceOp):
            for start, stride in zip(op.starts.data, strides, strict=True):
                offset = offset + start * stride
            strides = tuple(a * b for a, b in zip(strides, op.steps.get_values(), strict=True))
        else:
            strides = broadcast_strides(whole, len(shape))
        return restride(access, self.extents, shape, strides, offset)

    def node_for(self, op: graph.GraphOp, access: Access) -> Node:
        element, shape = op.type.element, op.type.shape

        def operand(value: SSAValue) -> int:
            strides = broadcast_strides(tensor_type(value).shape, len(shape))
            uniform = isinstance(value.owner, graph.SplatOp) and value.owner in self.members
            return self.visit(
                value, NOWHERE if uniform else restride(access, self.extents, shape, strides)
            )

        match op:
            case graph.SplatOp():
                return Node("splat", element, number=repr(op.number))
            case graph.SizeOp():
                return Node("size", element, sizes=op.expression.data)
            case graph.ElementwiseOp():
                return Node("map", element, tuple(map(operand, op.operands)), op.FUNCTION)
            case graph.CastOp():
                return Node("cast", element, (operand(op.operands[0]),))
            case graph.ReduceOp():
                return self.reduction(op, access)
            case graph.MatmulOp():
                return self.product(op, access)
            case graph.GatherOp():
                return self.gather(op, access)
            case _:
                raise NotFusable(f"{op.name} can only end a kernel")

    def along_inner(self, access: Access, stride: Size) -> Access:
        assert self.inner is not None
        return access if self.extents[self.inner] == 1 else access.plus(self.inner, stride)

    def new_inner_axis(self, extent: Size) -> None:
        self.inner = len(self.extents)
        self.extents.append(extent)

    def reduction(self, op: graph.ReduceOp, access: Access) -> Node:
        whole = op.input_type().shape
        strides, extent = sizes.row_major_strides(whole), whole[op.along]
        start = restride(access, self.extents, op.type.shape, strides)
        if self.inner is None:
            # If the result is broadcast back over its row, that axis is the one to reduce along.
            free = [a for a, e in enumerate(self.extents) if e == extent and a not in start.axes]
            if free:
                self.inner = free[-1]
            else:
                self.new_inner_axis(extent)
        assert self.inner is not None
        if self.inner in start.axes or self.extents[self.inner] != extent:
            raise NotFusable("the reductions run along different axes")
        argument = self.visit(op.operands[0], self.along_inner(start, strides[op.along]))
        return Node("reduce", op.type.element, (argument,), op.kind.data)

    def product(self, op: graph.MatmulOp, access: Access) -> Node:
        if self.inner is not None:
            raise NotFusable("a kernel has one matmul and then no reduction")
        shape, rank = op.type.shape, len(op.type.shape)
        self.new_inner_axis(op.input_type().shape[-1])
        arguments: list[int] = []
        for value, summed in zip(op.operands, (rank - 1, rank - 2), strict=True):
            whole = tensor_type(value).shape
            strides = with_size(broadcast_strides(whole, rank), summed, 0)
            start = restride(access, self.extents, shape, strides)
            step = sizes.row_major_strides(whole)[summed - rank]
            arguments.append(self.visit(value, self.along_inner(start, step)))
        return Node("dot", op.type.element, tuple(arguments), op.input_type().element)

    def gather(self, op: graph.GatherOp, access: Access) -> Node:
        whole, picks, axis = op.input_type(0).shape, op.input_type(1).shape, op.along
        strides, shape = sizes.row_major_strides(whole), op.type.shape
        table_strides = (*strides[:axis], *(0,) * len(picks), *strides[axis + 1 :])
        index_strides = (
            *(0,) * axis,
            *sizes.row_major_strides(picks),
            *(0,) * len(whole[axis + 1 :]),
        )
        table = op.operands[0]
        while isinstance(table.owner, graph.ReshapeOp) and table.owner in self.members:
            table = table.owner.operands[0]
        indices, index_access = op.operands[1], restride(access, self.extents, shape, index_strides)
        while isinstance(indices.owner, graph.ViewOp) and indices.owner in self.members:
            index_access = self.through_view(indices.owner, index_access)
            indices = indices.owner.operands[0]
        if table.owner in self.members or indices.owner in self.members:
            raise NotFusable("a gather reads its table and its indices from memory")
        return Node(
            "gather",
            tensor_type(table).element,
            sizes=(strides[axis], whole[axis]),
            source=self.source(table),
            access=restride(access, self.extents, shape, table_strides),
            index_source=self.source(indices),
            index_access=index_access,
        )


def _merge_axes(space: Space, count: int) -> Space:
    """Join neighbouring axes that every load and store walks as one."""
    for axis in range(count - 1):
        accesses = [a for n in space.nodes for a in (n.access, n.index_access)]
        accesses += [store.access for store in space.stores]
        outer, inner = space.extents[axis : axis + 2]
        if space.inner not in (axis, axis + 1) and all(
            access.stride(axis) == access.stride(axis + 1) * inner for access in accesses
        ):
            space = Space(
                (*space.extents[:axis], 1, outer * inner, *space.extents[axis + 2 :]),
                tuple(
                    replace(
                        n, access=n.access.without(axis), index_access=n.index_access.without(axis)
                    )
                    for n in space.nodes
                ),
                tuple(replace(s, access=s.access.without(axis)) for s in space.stores),
                space.inner,
            )
    return space
