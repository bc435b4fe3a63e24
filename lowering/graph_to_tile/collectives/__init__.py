"""Replaces each collective by launches of vector kernels."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.dialects.builtin import IndexType, ModuleOp
from xdsl.ir import Operation, SSAValue

from ....analysis.module_target import cube_cores_of, target_of
from ....dialects import graph, model, tile
from ....dialects.aicore.hardware import LINE_BYTES
from ....dialects.common import sizes
from ....dialects.common.diagnostics import error_at, origin_names
from ....dialects.common.editing import inserter_before, remove_dead_code, replace_by
from ....dialects.common.emitter import Int, item
from ....dialects.common.kernels import unused_symbol
from ....dialects.common.syntax import Item
from ....dialects.graph.collectives import ExpertsOp
from ....dialects.model import TensorType, interface, tensor_type
from ....dialects.model.builder import HostBuilder
from ..kernel import KernelBuilder
from .exchange import Exchange
from .kernels import emit_chunks, emit_fetch, emit_offer


@dataclass(frozen=True)
class _Launch:
    name: str
    scalars: list[Item]
    blocks: Item


def lower_collectives(module: ModuleOp) -> None:
    for function in interface.functions(module):
        ops = [op for op in function.body.ops if isinstance(op, graph.CollectiveOp)]
        if ops:
            lowering = _Lowering(module, function)
            for op in ops:
                lowering.replace(op)


class _Lowering:
    def __init__(self, module: ModuleOp, function: func.FuncOp):
        self.module = module
        self.function = function
        self.current: Operation = function
        self.host = HostBuilder(lambda op: inserter_before(self.current)(op))
        target = target_of(module)
        self.cores = cube_cores_of(module, target) * target.chip.vector_cores_per_cube
        self.chips, _ = interface.chip_counts(module)
        self.windows: dict[TensorType, SSAValue] = {}
        self.uses: dict[SSAValue, int] = {}
        self.launches: dict[Hashable, Sequence[_Launch]] = {}

    def rank(self, among: int) -> Int:
        def build() -> Operation:
            return model.RankOp(among, IndexType())

        return self.host.shared(("rank", among), 0, build, 0, among - 1)

    def replace(self, op: graph.CollectiveOp) -> None:
        if isinstance(op, ExpertsOp):
            raise error_at(op, f"{op.name} has no plan yet; run graph-plan-collectives first")
        op.expect_groups_in(self.chips)
        self.current = op
        self.host.location = op.location
        result = self.host.emit(model.AllocOp(op.type)).result
        if op.type.count != 0:
            window = self.window_for(op)
            half = self.uses[window] % 2
            self.uses[window] += 1
            key = type(op), op.operand_types, op.type, op.among, op.two_shot_from
            if key not in self.launches:
                self.launches[key] = self.kernels_for(op, tensor_type(window))
            for launch in self.launches[key]:
                arguments = [*op.operands, window, window, result, half, *launch.scalars]
                nodes = origin_names(op.location)
                self.host.emit(tile.LaunchOp(launch.name, arguments, launch.blocks, nodes))
        replace_by(op, result)

    def window_for(self, op: graph.CollectiveOp) -> SSAValue:
        """Collectives of one size share a window, and take its two halves in turn.

        A chip overwrites a half only after the collective between, in which it has heard from every
        peer. So each of those has by then ended the collective that last read this half.
        """
        source = op.input_type()
        per_line = LINE_BYTES // source.element.size_bytes
        half = source.count
        if sizes.exact_quotient(half, per_line) is None:
            half = (half + per_line - 1) // per_line * per_line
        type = TensorType.of(source.element, (op.among, 2, half))
        if type not in self.windows:
            self.windows[type] = window = self.host.emit(model.WindowOp(op.among, type)).result
            window.name_hint = "window"
            self.uses[window] = 0
        return self.windows[type]

    def kernels_for(self, op: graph.CollectiveOp, window: TensorType) -> Sequence[_Launch]:
        name = op.name.removeprefix("graph.")
        steps = {name: emit_chunks}
        if isinstance(op, graph.FetchRowsOp):
            steps = {"offer_rows": emit_offer, name: emit_fetch}
        launches: list[_Launch] = []
        for name, emit in steps.items():
            reads = [*(tensor_type(x).element for x in op.operands), window.element]
            kernel = KernelBuilder(self.host, reads, [window.element, op.type.element])
            kernel.body.location = op.location
            rank = self.rank(op.among)
            first_chip = 0 if op.among == self.chips else self.rank(self.chips) - rank
            exchange = Exchange(kernel, op.among, rank, first_chip, window.shape[2], self.cores)
            blocks = emit(exchange, op)
            remove_dead_code(kernel.block)
            made = tile.KernelOp(unused_symbol(self.module, name, "."), kernel.block)
            made.location = op.location
            inserter_before(self.function)(made)
            scalars = list(map(item, kernel.parameters))
            launches.append(_Launch(made.sym_name.data, scalars, item(blocks)))
        return launches
