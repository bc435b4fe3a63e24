"""Replaces the fusions of one function by launches, and compiles each distinct kernel once."""

from collections import Counter
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation, SSAValue

from ...analysis.cost.cores import cubes_worth_joining
from ...analysis.cost.matmul import is_plain_weight
from ...analysis.graph.axis_roles import assign_roles
from ...analysis.graph.indexing import Access, NotFusable
from ...analysis.graph.space import Node, Space, Store
from ...analysis.graph.tracing import describe
from ...analysis.module_target import cube_cores_of, target_of
from ...dialects import graph, model, tile
from ...dialects.common.diagnostics import error_at
from ...dialects.common.editing import erase, inserter_before, remove_dead_code
from ...dialects.common.elements import Element
from ...dialects.common.emitter import Emitter, item, maximum
from ...dialects.common.kernels import unused_symbol
from ...dialects.common.sizes import Size
from ...dialects.common.syntax import Item
from ...dialects.model import TensorType, interface, tensor_type
from ...errors import InputError
from .attention.schedule import ChainSchedule
from .in_place import may_overwrite
from .kernel import KernelBuilder, Machine
from .matmul.schedule import CubeSchedule
from .vector.schedule import VectorSchedule

TILE_SIDES = {"vector": 2, "matmul": 3, "attention": 2}
_WRAPS_ROUND = ("add", "sub", "mul", "neg", "abs", "sum")
_Described = tuple[Sequence[Space], Sequence[SSAValue]]


@dataclass(frozen=True)
class Options:
    tiles_by_kind: Mapping[str, tuple[int, ...]]
    tiles: Mapping[str, tuple[int, ...]]
    cores: Mapping[str, int]
    pack_weights: bool
    align_partitions: bool
    spare_cores: bool


@dataclass(frozen=True)
class Tiled:
    """How a fusion was tiled."""

    name: str
    kind: str
    tile: tuple[int, ...]
    extents: tuple[Size, ...]
    """What each side of the tile is a part of."""


@dataclass(frozen=True)
class _Launch:
    name: str
    scalars: list[Item]
    blocks: Item


@dataclass(frozen=True)
class _Compiled:
    launches: list[_Launch]
    packed: dict[int, tuple[int, int, bool]]
    partial_count: int
    tiling: tuple[_Launch, int] | None
    chunk: int | None
    tiled: Tiled


class Converter:
    def __init__(self, options: Options, module: ModuleOp, function: func.FuncOp):
        self.options, self.module, self.function = options, module, function
        target = target_of(module)
        bounds = interface.upper_bounds(function)
        starts = sum(isinstance(op, graph.FusionOp | tile.LaunchOp) for op in function.body.ops)
        spares_cores = options.spare_cores and starts == 1
        self.machine = Machine(target, cube_cores_of(module, target), bounds, None, spares_cores)
        self.narrowed = self.machine
        self.current: Operation = function
        self.host = Emitter(lambda op: inserter_before(self.current)(op))
        self.tilings: dict[tuple[str, SSAValue], SSAValue] = {}
        self.chunks: dict[SSAValue, int] = {}
        self.compiled: dict[object, _Compiled] = {}
        self.names: dict[object, str] = {}

    def run(self) -> dict[int, Tiled]:
        described: dict[graph.FusionOp, _Described] = {}
        for op in self.function.body.ops:
            if isinstance(op, graph.GraphOp):
                raise error_at(op, f"{op.name} is in no graph.fusion; run graph-fuse first")
            if isinstance(op, graph.FusionOp):
                with self.working_on(op):
                    described[op] = _describe(op)
        program = Counter(space for spaces, _ in described.values() for space in spaces)
        self.narrowed = self.machine = replace(self.machine, program=program)
        if len(described) > 1 and self.may_narrow():
            with self.working_on(next(iter(described))):
                cubes = cubes_worth_joining(self.host, self.machine, described)
            self.narrowed = self.machine.narrowed_to(cubes)
        found: list[Tiled | None] = []
        for op, (spaces, sources) in described.items():
            with self.working_on(op):
                found.append(self.convert(op, spaces, sources))
        remove_dead_code(self.function.body.block)
        return {number: tiled for number, tiled in enumerate(found) if tiled is not None}

    def may_narrow(self) -> bool:
        """Not if the user has set the cores, or wrote a kernel whose work is unknown."""
        is_generated = not any(isinstance(op, tile.LaunchOp) for op in self.function.walk())
        is_free = interface.CORES not in self.module.attributes
        return self.options.spare_cores and is_generated and is_free

    @contextmanager
    def working_on(self, op: graph.FusionOp) -> Generator[None]:
        self.current, self.host.location = op, op.location
        try:
            yield
        except (NotFusable, InputError) as reason:
            raise error_at(op, f"this fusion cannot be one kernel: {reason}") from None

    def convert(
        self, op: graph.FusionOp, spaces: Sequence[Space], sources: Sequence[SSAValue]
    ) -> Tiled | None:
        nodes, root = [name.data for name in op.nodes], op.yielded[0].owner

        def outside(argument: SSAValue) -> SSAValue:
            return op.operands[op.body.block.args.index(argument)]

        operands = [outside(source) for source in sources]
        if isinstance(root, graph.ScatterOp):
            results = [self.writable(outside(root.operands[0]), op, operands, nodes)]
        else:
            results = [self.allocate(result.type) for result in op.outputs]
        tiled = self.launch(spaces, operands, results, nodes) if spaces else None
        for old, new in zip(op.results, results, strict=True):
            old.replace_all_uses_with(new)
        erase(op)
        return tiled

    def allocate(self, type: TensorType) -> SSAValue:
        return self.host.emit(model.AllocOp(type)).result

    def writable(
        self, old: SSAValue, op: graph.FusionOp, read: Sequence[SSAValue], nodes: Sequence[str]
    ) -> SSAValue:
        """`old` itself if a kernel may write into it, or else a copy."""
        type = op.outputs[0].type
        if old.type == type and old not in read and may_overwrite(self.function, old, op):
            return old
        copy, access = self.allocate(type), Access(0, ((0, 1),))
        load = Node("load", tensor_type(old).element, source=0, access=access)
        space = Space((type.count,), (load,), (Store(0, 0, type.element, access),), None)
        self.launch([space], [old], [copy], nodes)
        return copy

    def launch(
        self,
        spaces: Sequence[Space],
        operands: list[SSAValue],
        results: Sequence[SSAValue],
        nodes: Sequence[str],
    ) -> Tiled:
        reads, writes = (tuple(tensor_type(v).element for v in vs) for vs in (operands, results))
        weights = {
            index: tensor_type(v).count
            for index, v in enumerate(operands)
            if self.options.pack_weights and is_plain_weight(v)
        }
        aligns = self.options.align_partitions and spaces[0].dot is None
        chunks = {i: self.chunks[v] for i, v in enumerate(operands) if aligns and v in self.chunks}
        last = (1, *tensor_type(results[0]).shape)[-1]
        row = last if aligns and isinstance(last, int) else None
        computed = [isinstance(v.owner, model.AllocOp) for v in operands]
        has_matmul = spaces[0].dot is not None and spaces[0].depth is None
        given = tuple(i for i, is_computed in enumerate(computed) if has_matmul and not is_computed)
        key = (
            tuple(spaces),
            reads,
            writes,
            tuple(weights.items()),
            tuple(chunks.items()),
            given,
            row,
        )
        if key not in self.compiled:
            kernel = KernelBuilder(self.host, reads, writes, weights)
            kernel.chunks, kernel.given, kernel.row_length = chunks, given, row
            if self.machine.target.features.bf16_arithmetic:
                kernel.narrow_floats = Element.F16, Element.BF16
            # Variants that differ only in their neighbours share a name, and the options for it.
            if key[:3] not in self.names:
                self.names[key[:3]] = unused_symbol(self.module, _describing_name(spaces))
            self.compiled[key] = self.compile(spaces, kernel, self.names[key[:3]])
        compiled = self.compiled[key]
        for index, packing in compiled.packed.items():
            operands[index] = self.packed_weight(operands[index], *packing)
        tensors = [*operands, *results]
        if compiled.partial_count:
            tensors.append(self.allocate(TensorType.of(Element.F32, (compiled.partial_count,))))
        if compiled.tiling is not None:
            tensors.append(self.tiling_of(compiled.tiling[0], operands[compiled.tiling[1]], nodes))
        if compiled.chunk is not None:
            self.chunks[results[0]] = compiled.chunk
        for launch in compiled.launches:
            arguments = [*tensors, *launch.scalars]
            self.host.emit(tile.LaunchOp(launch.name, arguments, launch.blocks, nodes))
        return compiled.tiled

    def tiling_of(self, launch: _Launch, source: SSAValue, nodes: Sequence[str]) -> SSAValue:
        """Layers with the same lengths share one."""
        if (launch.name, source) not in self.tilings:
            result = self.tilings[launch.name, source] = self.allocate(
                TensorType.of(Element.I32, (1,))
            )
            self.host.emit(tile.TilingOp(launch.name, [source, result, *launch.scalars], 1, nodes))
        return self.tilings[launch.name, source]

    def packed_weight(
        self, weight: SSAValue, rows: int, columns: int, transposed: bool
    ) -> SSAValue:
        op = weight.owner
        assert isinstance(op, model.WeightOp)
        type = model.packed_type(op.result.type.element, rows, columns)
        key = weight, rows, columns, transposed
        return self.host.shared(
            key,
            0,
            lambda: model.WeightOp(op.key.data, type, (rows, columns), transposed, op.quantization),
        ).value

    def compile(self, spaces: Sequence[Space], kernel: KernelBuilder, name: str) -> _Compiled:
        tiled = [self.schedule(space, kernel, name) for space in spaces]
        launches = [self.finish(earlier, f"{name}_parts", name) for earlier in kernel.earlier]
        tiling = kernel.tiling and (
            self.finish(kernel.tiling[0], f"{name}_tiling", f"{name}_tiling"),
            kernel.tiling[1],
        )
        launches.append(self.finish(kernel, name, name))
        return _Compiled(
            launches, kernel.packed, kernel.partial_count, tiling, kernel.own_chunk, tiled[0]
        )

    def schedule(self, space: Space, kernel: KernelBuilder, name: str) -> Tiled:
        _refuse_wrapping_bytes(space)
        kernel.body.location, roles = self.host.location, assign_roles(space)
        kind = "attention" if roles.chain else "vector" if space.dot is None else "matmul"
        forced = self.options.tiles.get(name) or self.options.tiles_by_kind[kind]
        if forced and len(forced) != TILE_SIDES[kind]:
            raise InputError(f"a tile of {name} has {TILE_SIDES[kind]} sides, not {len(forced)}")
        cores = self.options.cores.get(name)
        machine = (
            self.narrowed if cores is None else self.machine.limited_to(cores, kind != "vector")
        )
        make = {"attention": ChainSchedule, "vector": VectorSchedule, "matmul": CubeSchedule}[kind]
        schedule = make(kernel, machine, space, roles, forced)
        kernel.blocks = maximum(kernel.blocks, schedule.emit())
        rows, columns = space.extent(roles.rows), space.extent(roles.columns)
        inner = 1 if space.inner is None else space.extent(space.inner)
        if isinstance(schedule, ChainSchedule):
            return Tiled(name, kind, schedule.tile, (rows * schedule.tiling.stack, inner))
        return Tiled(name, kind, schedule.tile, (rows, columns, inner)[: TILE_SIDES[kind]])

    def finish(self, kernel: KernelBuilder, name: str, family: str) -> _Launch:
        remove_dead_code(kernel.block)
        op = tile.KernelOp(unused_symbol(self.module, name, "."), kernel.block)
        op.location = self.host.location
        if op.sym_name.data != family:
            op.family = StringAttr(family)
        inserter_before(self.function)(op)
        return _Launch(op.sym_name.data, list(map(item, kernel.parameters)), item(kernel.blocks))


def _describe(op: graph.FusionOp) -> _Described:
    """Nothing, if it writes nothing."""
    root = op.yielded[0].owner
    written = root.operands[2:] if isinstance(root, graph.ScatterOp) else op.outputs
    if all(tensor_type(value).count == 0 for value in written):
        return (), ()
    return describe(set(op.body.ops), op.yielded)


def _refuse_wrapping_bytes(space: Space) -> None:
    for node in space.nodes:
        from_integer = (
            node.kind == "cast" and space.nodes[node.arguments[0]].element.dtype.kind in "iu"
        )
        if node.element in (Element.I8, Element.U8) and (
            node.function in _WRAPS_ROUND or from_integer
        ):
            raise InputError(f"the vector unit saturates, so it cannot compute in {node.element}")


def _describing_name(spaces: Sequence[Space]) -> str:
    """The few most telling operations, such as `matmul_add_erf`."""
    nodes = [node for space in spaces for node in space.nodes]
    if spaces[0].depth is not None:
        return "paged_attention" if spaces[0].of_kind("pages") else "flash_attention"
    words = [
        {"dot": "matmul", "reduce": f"reduce_{node.function}", "map": node.function}.get(
            node.kind, node.kind
        )
        for node in nodes
        if node.kind not in ("load", "splat", "size", "skip")
    ]
    words += ["scatter"] * (spaces[0].stores[0].index_source >= 0)
    words = list(dict.fromkeys(words))
    telling = [word for word in words if word not in ("add", "sub", "mul", "div", "cast")]
    return "_".join((words if len(words) <= 3 else telling or words)[:3]) or "copy"
