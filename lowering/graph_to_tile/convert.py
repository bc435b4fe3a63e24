from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from ...dialects import graph, interface, model, tile
from ...dialects.diagnostics import error_at
from ...dialects.elements import Element
from ...dialects.kernels import unused_symbol
from ...dialects.model import tensor_type
from ...dialects.syntax import Item
from ...errors import InputError
from ...passes.editing import erase, inserter_before, remove_dead_code
from ...passes.emitter import Emitter, Int, item, most
from ...passes.graph.axis_roles import assign_roles
from ...passes.graph.indexing import NotFusable
from ...passes.graph.matmul_cost import is_plain_weight
from ...passes.graph.space import Space, describe
from ...passes.set_target import cube_cores_of, target_of
from .cube_schedule import CubeSchedule
from .kernel import KernelBuilder, Machine
from .vector_schedule import VectorSchedule

_WRAPS_ROUND = ("add", "sub", "mul", "neg", "abs", "sum")


@dataclass(frozen=True)
class GraphToTilePass(ModulePass):
    """Turn each `graph.fusion` into a launch of a tile kernel. Equal fusions share one kernel.

        %y = graph.fusion (%a = %x) { ... }   ->   %y = model.alloc
                                                   tile.launch @exp(%x, %y, %step) blocks %n

    Tile capacities are fixed now. Steps and block counts that depend on named dimensions become
    scalar code before the launch. `vector-tile=ROWS,COLUMNS` and `matmul-tile=M,N,K` force the
    tiles instead. A weight that a matmul
    reads whole is packed for the cube, unless `pack-weights=false`. Run `graph-fuse` first.
    """

    name = "convert-graph-to-tile"

    vector_tile: tuple[int, ...] = ()
    matmul_tile: tuple[int, ...] = ()
    pack_weights: bool = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for name, sizes_given, count in (
            ("vector", self.vector_tile, 2),
            ("matmul", self.matmul_tile, 3),
        ):
            if sizes_given and (len(sizes_given) != count or min(sizes_given) < 1):
                raise InputError(
                    f"{name}-tile takes {count} positive sizes, not {list(sizes_given)}"
                )
        for function in interface.functions(op):
            _Converter(self, op, function).run()


@dataclass(frozen=True)
class _Compiled:
    name: str
    scalars: list[Item]
    blocks: Item
    packed: dict[int, tuple[int, int, bool]]


class _Converter:
    def __init__(self, options: GraphToTilePass, module: ModuleOp, function: func.FuncOp):
        self.options, self.module, self.function = options, module, function
        target = target_of(module)
        requirements = [
            op.bounds.data for op in function.body.ops if isinstance(op, model.RequireOp)
        ]
        bounds = {size: limit for size, limit in requirements if isinstance(limit, int)}
        self.machine = Machine(target, cube_cores_of(module, target), bounds)
        self.current: Operation = function
        self.host = Emitter(lambda op: inserter_before(self.current)(op))
        self.compiled: dict[object, _Compiled] = {}

    def run(self) -> None:
        for op in list(self.function.body.ops):
            if isinstance(op, graph.GraphOp):
                raise error_at(op, f"{op.name} is in no graph.fusion; run graph-fuse first")
            if isinstance(op, graph.FusionOp):
                self.current, self.host.location = op, op.location
                try:
                    self.convert(op)
                except (NotFusable, InputError) as reason:
                    raise error_at(op, f"this fusion cannot be one kernel: {reason}") from None
        remove_dead_code(self.function.body.block)

    def convert(self, op: graph.FusionOp) -> None:
        results = [self.host.emit(model.AllocOp(result.type)).result for result in op.outputs]
        if any(result.type.count != 0 for result in results):
            spaces, sources = describe(set(op.body.ops), op.yielded)
            reads = tuple(tensor_type(source).element for source in sources)
            writes = tuple(result.type.element for result in results)
            operands = [op.operands[op.body.block.args.index(source)] for source in sources]
            weights = {
                index: tensor_type(v).count
                for index, v in enumerate(operands)
                if self.options.pack_weights and is_plain_weight(v)
            }
            key = spaces, reads, writes, tuple(weights.items())
            if key not in self.compiled:
                self.compiled[key] = self.compile(
                    spaces, KernelBuilder(self.host, reads, writes, weights)
                )
            compiled = self.compiled[key]
            for index, packing in compiled.packed.items():
                operands[index] = self.packed_weight(operands[index], *packing)
            arguments = [*operands, *results, *compiled.scalars]
            nodes = [name.data for name in op.nodes]
            self.host.emit(tile.LaunchOp(compiled.name, arguments, compiled.blocks, nodes))
        for old, new in zip(op.results, results, strict=True):
            new.name_hint = old.name_hint
            old.replace_all_uses_with(new)
        erase(op)

    def packed_weight(
        self, weight: SSAValue, rows: int, columns: int, transposed: bool
    ) -> SSAValue:
        op = weight.owner
        assert isinstance(op, model.WeightOp)
        type = model.packed_type(op.result.type.element, rows, columns)
        key = weight, rows, columns, transposed
        return self.host.shared(
            key, 0, lambda: model.WeightOp(op.key.data, type, (rows, columns), transposed)
        ).value

    def compile(self, spaces: Sequence[Space], kernel: KernelBuilder) -> _Compiled:
        blocks: Int = 1
        for space in spaces:
            _refuse_wrapping_bytes(space)
            kernel.body.location = self.host.location
            roles = assign_roles(space)
            if space.dot is None:
                schedule = VectorSchedule(
                    kernel, self.machine, space, roles, self.options.vector_tile
                )
            else:
                schedule = CubeSchedule(
                    kernel, self.machine, space, roles, self.options.matmul_tile
                )
            blocks = most(blocks, schedule.emit())
        remove_dead_code(kernel.block)
        op = tile.KernelOp(unused_symbol(self.module, _describing_name(spaces)), kernel.block)
        op.location = self.host.location
        inserter_before(self.function)(op)
        return _Compiled(
            op.sym_name.data,
            [item(value) for value in kernel.parameters],
            item(blocks),
            kernel.packed,
        )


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
    words = [
        {"dot": "matmul", "reduce": f"reduce_{node.function}", "map": node.function}.get(
            node.kind, node.kind
        )
        for node in nodes
        if node.kind not in ("load", "splat", "size")
    ]
    words = list(dict.fromkeys(words))
    telling = [word for word in words if word not in ("add", "sub", "mul", "div", "cast")]
    return "_".join((words if len(words) <= 3 else telling or words)[:3]) or "copy"
