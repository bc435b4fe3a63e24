"""Replaces each fusion by launches, and emits each distinct kernel once."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from ...analysis.graph.fusions import blaming, kernel_names, scatter_target, sources_of
from ...analysis.graph.space import Space
from ...analysis.planning.attention import AttentionPlanner
from ...analysis.planning.matmul import MatmulPlanner, Packing
from ...analysis.planning.program import ProgramPlanning
from ...analysis.planning.vector import VectorPlanner
from ...dialects import graph, model, tile
from ...dialects.common.editing import inserter_before, remove_dead_code
from ...dialects.common.elements import Element
from ...dialects.common.emitter import Int, bounds, item, maximum
from ...dialects.common.kernels import unused_symbol
from ...dialects.common.scalar_facts import ScalarFacts
from ...dialects.common.syntax import Item
from ...dialects.graph.fusion import WORKING_CORES
from ...dialects.model import TensorType, interface, tensor_type
from ...dialects.model.builder import HostBuilder
from ...errors import InputError
from .attention.schedule import AttentionSchedule
from .kernel import KernelBuilder
from .matmul.schedule import MatmulSchedule
from .vector.schedule import VectorSchedule

_WRAPS_ROUND = ("add", "sub", "mul", "neg", "abs", "sum")


class Schedule(Protocol):
    """Carries out one `graph.Schedule`."""

    def emit(self) -> Int:
        """Emit the kernel's body, and return the number of blocks that it can use."""
        ...


@dataclass(frozen=True)
class _Launch:
    name: str
    scalars: list[Item]
    blocks: Item


@dataclass(frozen=True)
class _Kernels:
    """What one fusion has become."""

    launches: list[_Launch]
    packed: Mapping[int, Packing]
    partial_count: int
    tiling: tuple[_Launch, int] | None
    """A tiling kernel, and the source that it reads."""


def lower_fusions(module: ModuleOp) -> None:
    names = kernel_names(module)
    for function in interface.functions(module):
        _FunctionLowering(module, function, names).run()


class _FunctionLowering:
    def __init__(
        self, module: ModuleOp, function: func.FuncOp, names: Mapping[graph.FusionOp, str]
    ):
        self.module = module
        self.function = function
        self.names = names
        self.current: Operation = function
        self.host = HostBuilder(lambda op: inserter_before(self.current)(op))
        self.planning = ProgramPlanning(function, self.host)
        self.tilings: dict[tuple[str, SSAValue], SSAValue] = {}
        self.kernels: dict[Hashable, _Kernels] = {}
        self.facts = ScalarFacts()
        self.positive: dict[Int, Int] = {}

    def run(self) -> None:
        for fusion in self.planning.traced:
            self.current = fusion
            self.host.location = fusion.location
            self.replace(fusion)
        self.function.attributes.pop(WORKING_CORES, None)
        remove_dead_code(self.function.body.block)

    def replace(self, fusion: graph.FusionOp) -> None:
        overwritten = scatter_target(fusion)
        if overwritten is None:
            results = [self.allocate(result.type) for result in fusion.outputs]
        else:
            results = [overwritten]
        if self.planning.traced[fusion].spaces:
            self.launch(fusion, results)
        for old, new in zip(fusion.results, results, strict=True):
            old.replace_all_uses_with(new)
        Rewriter.erase_op(fusion)

    def allocate(self, type: TensorType) -> SSAValue:
        return self.host.emit(model.AllocOp(type)).result

    def launch(self, fusion: graph.FusionOp, results: Sequence[SSAValue]) -> None:
        sources = sources_of(fusion, self.planning.traced[fusion])
        nodes = [name.data for name in fusion.nodes]
        kernels = self.kernels_for(fusion, sources)
        for source, packing in kernels.packed.items():
            sources[source] = self.packed_weight(sources[source], packing)
        tensors = [*sources, *results]
        if kernels.partial_count:
            tensors.append(self.allocate(TensorType.of(Element.F32, (kernels.partial_count,))))
        if kernels.tiling is not None:
            tiling_kernel, source = kernels.tiling
            tensors.append(self.tiling_of(tiling_kernel, sources[source], nodes))
        for launch in kernels.launches:
            arguments = [*tensors, *launch.scalars]
            self.host.emit(tile.LaunchOp(launch.name, arguments, launch.blocks, nodes))

    def tiling_of(self, launch: _Launch, lengths: SSAValue, nodes: Sequence[str]) -> SSAValue:
        """Layers with the same lengths share one."""
        key = launch.name, lengths
        if key not in self.tilings:
            self.tilings[key] = self.allocate(TensorType.of(Element.I32, (1,)))
            arguments = [lengths, self.tilings[key], *launch.scalars]
            self.host.emit(tile.TilingOp(launch.name, arguments, 1, nodes))
        return self.tilings[key]

    def packed_weight(self, weight: SSAValue, packing: Packing) -> SSAValue:
        plain = weight.owner
        assert isinstance(plain, model.WeightOp)
        shape = packing.rows, packing.columns
        type = model.packed_type(plain.result.type.element, *shape)

        def build() -> Operation:
            return plain.loaded_as(type, plain.quantization, shape, packing.is_transposed)

        return self.host.shared((weight, packing), 0, build).value

    def kernels_for(self, fusion: graph.FusionOp, sources: Sequence[SSAValue]) -> _Kernels:
        spaces = self.planning.traced[fusion].spaces
        given: tuple[int, ...] = ()
        packed: Hashable = None
        if spaces[0].kind == "matmul":
            with blaming(fusion):
                packed = tuple(self.planning.packed(fusion))
            is_computed = [isinstance(value.owner, model.AllocOp) for value in sources]
            given = tuple(source for source, computed in enumerate(is_computed) if not computed)
        key = self.names[fusion], fusion.schedule, packed, given
        if key not in self.kernels:
            reads = [tensor_type(value).element for value in sources]
            writes = [value.type.element for value in fusion.outputs]
            kernel = KernelBuilder(self.host, reads, writes)
            kernel.given = given
            if self.planning.machine.target.features.bf16_arithmetic:
                kernel.narrow_floats = Element.F16, Element.BF16
            self.kernels[key] = self.emit_kernels(fusion, kernel)
        return self.kernels[key]

    def emit_kernels(self, fusion: graph.FusionOp, kernel: KernelBuilder) -> _Kernels:
        for part, schedule in enumerate(self.planning.scheduled_parts(fusion, fusion.schedules)):
            kernel.body.location = fusion.location
            with blaming(fusion):
                planner = self.planning.planner(fusion, part, schedule.cores)
                _refuse_wrapping_bytes(planner.space)
                blocks = _schedule_for(kernel, planner, schedule).emit()
            kernel.blocks = maximum(kernel.blocks, blocks)

        name = self.names[fusion]
        launches = [self.finish(earlier, f"{name}_parts", name) for earlier in kernel.earlier]
        tiling = None
        if kernel.tiling is not None:
            tiling_kernel, source = kernel.tiling
            tiling = self.finish(tiling_kernel, f"{name}_tiling", f"{name}_tiling"), source
        launches.append(self.finish(kernel, name, name))
        return _Kernels(launches, kernel.packed, kernel.partial_count, tiling)

    def finish(self, kernel: KernelBuilder, name: str, family: str) -> _Launch:
        remove_dead_code(kernel.block)
        op = tile.KernelOp(unused_symbol(self.module, name, "."), kernel.block)
        op.location = self.host.location
        if op.sym_name.data != family:
            op.family = StringAttr(family)
        inserter_before(self.function)(op)
        blocks = self.visibly_positive(kernel.blocks)
        return _Launch(op.sym_name.data, list(map(item, kernel.parameters)), item(blocks))

    def visibly_positive(self, blocks: Int) -> Int:
        """Later passes see only the IR, and must know that a launch has at least one block."""
        if isinstance(blocks, int) or bounds(self.facts.of(blocks.value))[0] >= 1:
            return blocks
        if blocks not in self.positive:
            self.positive[blocks] = maximum(self.host.index(blocks.value), 1)
        return self.positive[blocks]


def _schedule_for(
    kernel: KernelBuilder,
    planner: VectorPlanner | MatmulPlanner | AttentionPlanner,
    schedule: graph.Schedule,
) -> Schedule:
    if isinstance(planner, VectorPlanner):
        return VectorSchedule(kernel, planner, schedule)
    if isinstance(planner, MatmulPlanner):
        return MatmulSchedule(kernel, planner, schedule)
    return AttentionSchedule(kernel, planner, schedule)


def _refuse_wrapping_bytes(space: Space) -> None:
    for node in space.nodes:
        if node.element not in (Element.I8, Element.U8):
            continue
        source = space.nodes[node.arguments[0]] if node.kind == "cast" else None
        narrows_an_integer = source is not None and source.element.dtype.kind in "iu"
        if narrows_an_integer or node.function in _WRAPS_ROUND:
            raise InputError(f"the vector unit saturates, so it cannot compute in {node.element}")
