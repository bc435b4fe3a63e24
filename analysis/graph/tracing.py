"""Finds the iteration space of a group of primitives, or that it has none.

Fusion asks whether a group has one, and tiling turns it into a kernel.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from xdsl.ir import Operation, SSAValue

from ...dialects import graph
from ...dialects.common import sizes
from ...dialects.common.elements import Element
from ...dialects.common.sizes import Shape, Size
from ...dialects.graph.primitives import with_size
from ...dialects.model import tensor_type
from .indexing import Access, NeedsSplit, NotFusable, broadcast_strides, restride
from .space import NOWHERE, Node, Space, Store

MAX_NODES = 128
MAX_TENSORS = 24
"""With more than these in one kernel, its tiles would get too small to pay."""

_MAX_REDUCTIONS = 6
"""Each pass over a long row repeats the work of those before it, so the code grows as a square."""
_MAX_VIEWS = 128
"""Views add no nodes, but each is traced again whenever its group grows."""

_MAX_JOINT_PARTS = 4

Placement = Callable[["_Tracer", Store], Store]
"""Moves a store from where its value lies by itself to where it belongs in the result."""


def describe(
    members: Collection[Operation], outputs: Sequence[SSAValue]
) -> tuple[tuple[Space, ...], list[SSAValue]]:
    """The group's spaces (one, or several for the parts of a concat) and the tensors they read.

    The first output sets the iteration space; the others are values on the way to it.
    """
    sources: list[SSAValue] = []
    root = outputs[0].owner

    def trace(*roots: tuple[SSAValue, Placement]) -> Space:
        return _Tracer(members, sources).trace(roots, outputs)

    if not (isinstance(root, graph.ConcatOp | graph.OverwritingOp) and root in members):
        return (trace((outputs[0], lambda _, store: store)),), sources
    if len(outputs) > 1:
        raise NotFusable(f"{root.name} has no other results")
    if isinstance(root, graph.OverwritingOp) and root.target.owner in members:
        raise NotFusable(f"{root.name} writes into a tensor in memory")
    if isinstance(root, graph.ScatterOp):
        parts = _scattered_parts(root, members)
    elif isinstance(root, graph.UpdateSliceOp):
        parts = _parts_at(root.updates, root.type.shape, root.starts.data, members)
    else:
        assert isinstance(root, graph.ConcatOp)
        parts = _concatenated_parts(root, members)
    spaces = _sharing_loads(trace, parts) or [trace(part) for part in parts]
    if any(space.inner is not None for space in spaces):
        raise NotFusable(f"the parts of {root.name} are elementwise")
    return tuple(spaces), sources


def _concatenated_parts(
    root: graph.ConcatOp, members: Collection[Operation]
) -> list[tuple[SSAValue, Placement]]:
    return _parts_at(root.result, root.type.shape, (0,) * len(root.type.shape), members)


def _parts_at(
    value: SSAValue, whole: Shape, starts: Shape, members: Collection[Operation]
) -> list[tuple[SSAValue, Placement]]:
    """A value that lies at `starts` of a tensor. The parts of a concat go there one by one."""
    type = tensor_type(value)
    concat = value.owner
    if isinstance(concat, graph.ConcatOp) and concat in members:
        parts: list[tuple[SSAValue, Placement]] = []
        for part in concat.operands:
            parts += _parts_at(part, whole, starts, members)
            end = starts[concat.along] + tensor_type(part).shape[concat.along]
            starts = with_size(starts, concat.along, end)
        return parts
    strides = sizes.row_major_strides(whole)
    offset = sum(start * stride for start, stride in zip(starts, strides, strict=True))

    def place(tracer: "_Tracer", store: Store) -> Store:
        access = restride(store.access, tracer.extents, type.shape, strides, offset)
        return replace(store, access=access)

    return [] if type.count == 0 else [(value, place)]


def _sharing_loads(
    trace: Callable[..., Space], parts: Sequence[tuple[SSAValue, Placement]]
) -> list[Space]:
    """One space for all the parts, if they have one shape and it saves loads, as in a rotation."""
    if len({tensor_type(value).shape for value, _ in parts}) != 1 or not (
        1 < len(parts) <= _MAX_JOINT_PARTS
    ):
        return []
    try:
        space = trace(*parts)
    except NotFusable:
        return []
    loads = [space.of_kind("load", space.needed_for([store.node])) for store in space.stores]
    return [space] if sum(map(len, loads)) > len(space.of_kind("load")) else []


def _scattered_parts(
    root: graph.ScatterOp, members: Collection[Operation]
) -> list[tuple[SSAValue, Placement]]:
    """The parts of a row go straight to their slot, as the halves of a rotated key do."""
    rows = root.updates.owner
    if not (isinstance(rows, graph.ConcatOp) and rows in members):
        return [(root.updates, partial(_scattered, root))]
    if rows.along < len(root.input_type(1).shape):
        raise NotFusable("the parts of a concat have slots of their own")

    def place(in_row: Placement, tracer: "_Tracer", store: Store) -> Store:
        return _scattered(root, tracer, in_row(tracer, store))

    return [(part, partial(place, in_row)) for part, in_row in _concatenated_parts(rows, [rows])]


def _scattered(root: graph.ScatterOp, tracer: "_Tracer", store: Store) -> Store:
    slots = root.input_type(1).shape
    row = root.row_shape
    shape = root.input_type(2).shape
    along_slots = (*sizes.row_major_strides(slots), *(0,) * len(row))
    source, index_access = tracer.in_memory(
        root.slots, restride(store.access, tracer.extents, shape, along_slots)
    )
    along_row = (*(0,) * len(slots), *sizes.row_major_strides(row))
    access = restride(store.access, tracer.extents, shape, along_row)
    for axis in store.access.axes - access.axes:
        access = access.plus(axis, 0)
    limits = sizes.product(row), root.slot_count
    return replace(
        store,
        access=access,
        sizes=limits,
        index_source=source,
        index_access=index_access,
        keeps_larger=root.kind is not None,
    )


class _Tracer:
    def __init__(self, members: Collection[Operation], sources: list[SSAValue]):
        self.members = members
        self.sources = sources
        self.extents: list[Size] = []
        self.nodes: list[Node] = []
        self.visited: dict[tuple[SSAValue, Access], int] = {}
        self.inner: int | None = None
        self.depth: int | None = None
        self.group: int | None = None
        self.in_operand = False
        self.view_count = 0

    def trace(
        self, roots: Sequence[tuple[SSAValue, Placement]], outputs: Sequence[SSAValue]
    ) -> Space:
        """Start with one flat axis, and split it whenever a view needs that."""
        count = tensor_type(roots[0][0]).count
        element = tensor_type(outputs[0]).element
        outer: list[Size] = [] if count == 1 else [count]
        while True:
            self.extents = list(outer)
            self.nodes = []
            self.visited = {}
            self.inner = None
            self.depth = None
            self.group = None
            self.in_operand = False
            self.view_count = 0
            access = Access(0, tuple(enumerate(sizes.row_major_strides(tuple(outer)))))
            try:
                stores = [
                    place(self, Store(self.visit(root, access), 0, element, access))
                    for root, place in roots
                ]
                break
            except NeedsSplit as split:
                if split.axis >= len(outer):
                    raise NotFusable("a view cuts across the summed axis") from None
                whole = outer[split.axis]
                outer[split.axis : split.axis + 1] = [whole // split.inner, split.inner]
        stores += [self.store_on_the_way(v, index) for index, v in enumerate(outputs) if index]
        tensors = sum(node.reads for node in self.nodes) + len(stores)
        reductions = sum(node.kind == "reduce" for node in self.nodes)
        if len(self.nodes) > MAX_NODES or tensors > MAX_TENSORS or reductions > _MAX_REDUCTIONS:
            raise NotFusable("the group is too large")
        space = Space(
            tuple(self.extents),
            tuple(self.nodes),
            tuple(stores),
            self.inner,
            self.depth,
            self.group,
        )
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

    def in_memory(self, indices: SSAValue, access: Access) -> tuple[int, Access]:
        """The source that scalar code loads these indices from, and where."""
        while isinstance(indices.owner, graph.ViewOp) and indices.owner in self.members:
            access = self.through_view(indices.owner, access)
            indices = indices.owner.source
        if indices.owner in self.members:
            raise NotFusable("indices are read from memory")
        return self.source(indices), access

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
                index = self.visit(op.source, self.through_view(op, access))
            else:
                index = self.add(replace(self.node_for(op, access), location=op.location))
            self.visited[value, access] = index
        return self.visited[value, access]

    def add(self, node: Node) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1

    def through_view(self, op: graph.ViewOp, access: Access) -> Access:
        self.view_count += 1
        if self.view_count > _MAX_VIEWS:
            raise NotFusable("the group is too large")
        whole = op.input_type().shape
        shape = op.type.shape
        strides = sizes.row_major_strides(whole)
        offset: Size = 0
        if isinstance(op, graph.ReshapeOp):
            return access
        if isinstance(op, graph.TransposeOp):
            strides = tuple(strides[axis] for axis in op.order.get_values())
        elif isinstance(op, graph.WindowsOp):
            if op.source.owner in self.members:
                raise NotFusable("windows overlap, so they are read from memory")
            strides = op.strides(strides)
        elif isinstance(op, graph.SliceOp):
            for start, stride in zip(op.starts.data, strides, strict=True):
                offset = offset + start * stride
            strides = tuple(a * b for a, b in zip(strides, op.steps.get_values(), strict=True))
        else:
            strides = broadcast_strides(whole, len(shape))
        return restride(access, self.extents, shape, strides, offset)

    def node_for(self, op: graph.GraphOp, access: Access) -> Node:
        element = op.type.element
        shape = op.type.shape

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
                return Node("cast", element, (operand(op.source),))
            case graph.ReduceOp():
                return self.reduction(op, access)
            case graph.MatmulOp():
                return self.product(op, access)
            case graph.MatmulRunsOp():
                return self.product_in_runs(op, access)
            case graph.WidenGroupsOp():
                return self.codes(op, access)
            case graph.GatherOp():
                return self.gather(op, access)
            case graph.LookupOp():
                indices = operand(op.indices)
                return Node("lookup", element, (self.add(self.table(op, access)), indices))
            case graph.ConvolveOp():
                return self.convolution(op, access)
            case graph.StencilOp():
                return self.stencil(op, access)
            case graph.IotaOp():
                return Node("iota", element, access=access)
            case graph.PagesOp():
                return self.pages(op, access)
            case graph.SkipMaskedOp():
                return self.skip(op, access)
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
        strides = sizes.row_major_strides(whole)
        extent = whole[op.along]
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
        argument = self.visit(op.source, self.along_inner(start, strides[op.along]))
        return Node("reduce", op.type.element, (argument,), op.kind.data)

    def product(self, op: graph.MatmulOp, access: Access) -> Node:
        shape = op.type.shape
        rank = len(op.type.shape)
        extent = op.input_type().shape[-1]
        is_nested = self.in_operand
        if self.group is not None:
            raise NotFusable("a grouped matmul shares its kernel only with another")
        if self.inner is None:
            self.new_inner_axis(extent)
        elif is_nested and self.depth is None:
            self.depth = len(self.extents)
            self.extents.append(extent)
        elif is_nested or self.inner in access.axes or self.extents[self.inner] != extent:
            raise NotFusable("the matmuls sum along different axes")
        axis = self.depth if is_nested else self.inner
        assert axis is not None
        self.in_operand = True
        arguments: list[int] = []
        for value, summed in zip(op.operands, (rank - 1, rank - 2), strict=True):
            whole = tensor_type(value).shape
            strides = with_size(broadcast_strides(whole, rank), summed, 0)
            start = restride(access, self.extents, shape, strides)
            step = sizes.row_major_strides(whole)[summed - rank]
            arguments.append(self.visit(value, start if extent == 1 else start.plus(axis, step)))
        self.in_operand = is_nested
        kind = "scores" if is_nested else "dot"
        return Node(kind, op.type.element, tuple(arguments), op.input_type().element)

    def product_in_runs(self, op: graph.MatmulRunsOp, access: Access) -> Node:
        shape = op.type.shape
        groups, depth, width = op.input_type(1).shape
        if self.in_operand or (self.inner is not None and self.group is None):
            raise NotFusable("a grouped matmul shares its kernel only with another")
        if self.inner is None or self.group is None:
            self.new_inner_axis(depth)
            self.group = len(self.extents)
            self.extents.append(groups)
        elif (self.extents[self.inner], self.extents[self.group]) != (depth, groups):
            raise NotFusable("the matmuls sum along different axes")
        if op.table.owner in self.members:
            raise NotFusable("indices are read from memory")
        row = self.position_along(access, shape, 0)
        column = self.position_along(access, shape, 1)
        if row.offset != 0 or [self.extents[a] for a in row.axes] not in ([shape[0]], []):
            raise NotFusable("a view cuts across the runs of a grouped matmul")
        if not row.axes and shape[0] != 1:
            raise NotFusable("a view cuts across the runs of a grouped matmul")

        def in_group(within: Access, stride: Size) -> Access:
            assert self.group is not None
            return within if groups == 1 else within.plus(self.group, stride)

        self.in_operand = True
        left = self.along_inner(restride(access, self.extents, shape, (depth, 0)), 1)
        right = in_group(self.along_inner(column, width), depth * width)
        operands = self.visit(op.lhs, left), self.visit(op.rhs, right)
        self.in_operand = False
        product = Node(
            "dot",
            op.type.element if op.scales is None else op.sums_element,
            operands,
            op.input_type().element,
            sizes=(op.input_type(2).count // 2 - 1, op.rows.value.data),
            index_source=self.source(op.table),
            index_access=row,
            location=op.location,
        )
        if op.scales is None:
            return product
        sums = self.add(product)
        if product.element is not Element.F32:
            sums = self.add(Node("cast", Element.F32, (sums,), location=op.location))
        scales = self.visit(op.scales, in_group(column, width))
        return Node("map", op.type.element, (sums, scales), "mul")

    def whole_source(self, tensor: SSAValue) -> tuple[int, Element]:
        """The source that is read as this tensor, which no view but a reshape may change."""
        while isinstance(tensor.owner, graph.ReshapeOp) and tensor.owner in self.members:
            tensor = tensor.owner.source
        if tensor.owner in self.members:
            raise NotFusable("a table, an image and a stencil's weights are read from memory")
        return self.source(tensor), tensor_type(tensor).element

    def convolution(self, op: graph.ConvolveOp, access: Access) -> Node:
        if self.inner is not None:
            raise NotFusable("a convolution shares its kernel with no other sum")
        *_, depth, outputs = op.input_type(1).shape
        batch, lines, length, _ = op.type.shape
        shape = batch, lines * length, op.groups, outputs
        channels = op.channels // op.groups
        image_size = sizes.product(op.input_type().shape[1:])
        self.new_inner_axis(depth)
        source, element = self.whole_source(op.lhs)
        image = restride(access, self.extents, shape, (image_size, 0, channels, 0))
        patches = Node(
            "patches",
            element,
            sizes=(channels, op.channels),
            source=source,
            access=self.along_inner(image, 0),
            places=(self.position_along(access, shape, 1),),
            window=op.axes,
        )
        filters = restride(access, self.extents, shape, (0, 0, depth * outputs, 1))
        self.in_operand = True
        operands = self.add(patches), self.visit(op.rhs, self.along_inner(filters, outputs))
        self.in_operand = False
        return Node("dot", op.type.element, operands, op.input_type().element)

    def stencil(self, op: graph.StencilOp, access: Access) -> Node:
        shape = op.type.shape
        image_size = sizes.product(op.input_type().shape[1:])
        source, element = self.whole_source(op.source)
        return Node(
            "stencil",
            element,
            function=op.kind.data,
            sizes=(op.channels, op.channels),
            source=source,
            access=restride(access, self.extents, shape, (image_size, 0, 0, 0)),
            index_source=self.whole_source(op.operands[1])[0] if len(op.operands) > 1 else -1,
            places=tuple(self.position_along(access, shape, axis) for axis in (1, 2, 3)),
            window=op.axes,
        )

    def table(self, op: graph.LookupOp, access: Access) -> Node:
        """An axis for its entries goes through the views, and is then taken out of the space."""
        shape = op.type.shape
        whole = op.input_type().shape
        strides = (*broadcast_strides(whole, len(shape))[:-1], 0)
        rows = restride(access, self.extents, shape, strides)
        entries = len(self.extents)
        self.extents.append(whole[-1])
        if whole[-1] != 1:
            rows = rows.plus(entries, 1)
        table = op.table
        while isinstance(table.owner, graph.ViewOp) and table.owner in self.members:
            rows = self.through_view(table.owner, rows)
            table = table.owner.source
        self.extents.pop()
        source, element = self.whole_source(table)
        stride = 1 if whole[-1] == 1 else rows.stride(entries)
        if stride == 0:
            raise NotFusable("the entries of a table are not a broadcast")
        return Node(
            "table", element, sizes=(stride, whole[-1]), source=source, access=rows.without(entries)
        )

    def position_along(self, access: Access, shape: Shape, axis: int) -> Access:
        return restride(access, self.extents, shape, with_size((0,) * len(shape), axis, 1))

    def pages(self, op: graph.PagesOp, access: Access) -> Node:
        (cache, table, lengths) = op.operands
        shape = op.type.shape
        whole = tensor_type(cache).shape
        entries = tensor_type(table).shape[1]
        axis = op.token_axis
        if self.inner is None or self.position_along(access, shape, axis) != self.along_inner(
            NOWHERE, 1
        ):
            raise NotFusable("it can only give the keys or values of an attention")
        if cache.owner in self.members or table.owner in self.members:
            raise NotFusable("a cache and its table are read from memory")
        block_stride, *strides = sizes.row_major_strides(whole)
        return Node(
            "pages",
            tensor_type(cache).element,
            (self.visit(lengths, self.position_along(access, shape, 0)),),
            sizes=(block_stride, whole[0], whole[axis], entries),
            source=self.source(cache),
            access=restride(access, self.extents, shape, (0, *strides)),
            index_source=self.source(table),
            index_access=restride(access, self.extents, shape, (entries, *(0,) * len(strides))),
        )

    def codes(self, op: graph.WidenGroupsOp, access: Access) -> Node:
        shape = op.type.shape
        along = self.position_along(access, shape, len(shape) - 1)
        if (
            self.inner is None
            or not self.in_operand
            or along != self.along_inner(NOWHERE, 1)
            or self.extents[self.inner] != shape[-1]
        ):
            raise NotFusable("it can only give an operand of a matmul that sums along its rows")
        if any(operand.owner in self.members for operand in op.operands):
            raise NotFusable("codes and their scales are read from memory")

        def first_group(tensor: SSAValue) -> Access:
            strides = sizes.row_major_strides(tensor_type(tensor).shape)
            rank = len(shape)
            return restride(
                access, self.extents, shape, (*strides[: rank - 2], strides[rank - 1], 0)
            )

        return Node(
            "codes",
            op.type.element,
            tuple(self.visit(operand, first_group(operand)) for operand in op.operands[1:]),
            op.format.data,
            sizes=(op.group, shape[-2]),
            source=self.source(op.codes),
            access=first_group(op.codes),
            index_access=along,
        )

    def skip(self, op: graph.SkipMaskedOp, access: Access) -> Node:
        shape = op.type.shape
        rank = len(op.type.shape)
        ends = op.input_type(1)
        if op.ends.owner in self.members:
            raise NotFusable("indices are read from memory")
        scores = self.visit(op.scores, access)
        if not self.in_operand or self.position_along(access, shape, rank - 1) != self.along_inner(
            NOWHERE, 1
        ):
            return Node("skip", op.type.element, (scores,))
        strides = (*broadcast_strides(ends.shape, rank)[:-2], 0, 0)
        has_groups = ends.shape[-2] != 1
        return Node(
            "skip",
            op.type.element,
            (scores,),
            sizes=(op.rows.value.data, ends.shape[-2]),
            source=self.source(op.ends),
            access=restride(access, self.extents, shape, strides),
            index_access=self.position_along(access, shape, rank - 2) if has_groups else NOWHERE,
        )

    def gather(self, op: graph.GatherOp, access: Access) -> Node:
        whole = op.input_type(0).shape
        picks = op.input_type(1).shape
        axis = op.along
        strides = sizes.row_major_strides(whole)
        shape = op.type.shape
        table_strides = (*strides[:axis], *(0,) * len(picks), *strides[axis + 1 :])
        index_strides = (
            *(0,) * axis,
            *sizes.row_major_strides(picks),
            *(0,) * len(whole[axis + 1 :]),
        )
        source, element = self.whole_source(op.table)
        index_source, index_access = self.in_memory(
            op.indices, restride(access, self.extents, shape, index_strides)
        )
        return Node(
            "gather",
            element,
            sizes=(strides[axis], whole[axis]),
            source=source,
            access=restride(access, self.extents, shape, table_strides),
            index_source=index_source,
            index_access=index_access,
        )


_Addressed = TypeVar("_Addressed", Node, Store)


def _without(part: _Addressed, axis: int) -> _Addressed:
    access, index_access, *places = (access.without(axis) for access in part.accesses)
    part = replace(part, access=access, index_access=index_access)
    return replace(part, places=tuple(places)) if places else part


def _merge_axes(space: Space, count: int) -> Space:
    """Join neighbouring axes that every load and store walks as one."""
    for axis in range(count - 1):
        accesses = [a for x in (*space.nodes, *space.stores) for a in x.accesses]
        outer, inner = space.extents[axis : axis + 2]
        if space.inner not in (axis, axis + 1) and all(
            access.stride(axis) == access.stride(axis + 1) * inner for access in accesses
        ):
            space = replace(
                space,
                extents=(*space.extents[:axis], 1, outer * inner, *space.extents[axis + 2 :]),
                nodes=tuple(_without(node, axis) for node in space.nodes),
                stores=tuple(_without(store, axis) for store in space.stores),
            )
    return space
