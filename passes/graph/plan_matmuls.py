from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ...analysis.cost.matmul import (
    LINE_BYTES,
    Layout,
    Operand,
    Problem,
    choose_tiling,
    is_plain_weight,
)
from ...analysis.graph.cheap_operations import widens_bytes
from ...analysis.graph.matmul_chains import softmax_links
from ...analysis.module_target import cube_cores_of, target_of
from ...dialects import graph
from ...dialects.common.diagnostics import error_at
from ...dialects.common.editing import inserter_before, replace_by
from ...dialects.common.elements import Element
from ...dialects.common.emitter import Emitter, aligned
from ...dialects.common.traversal import users
from ...dialects.graph.builder import GraphBuilder, element_of, shape_of
from ...dialects.graph.primitives import with_size
from ...dialects.model import TensorType, WeightOp, interface
from ...targets import Target

_MIN_PART = 256
_FEW_ROWS = 64
_WORTHWHILE = 0.95
"""The model is rough, so another form must promise to take at most this share of the time."""
_VECTOR_CYCLES_PER_ELEMENT = 5 / 64
"""A cast, a product and a sum, with their bank conflicts."""

Rewrite = Callable[[graph.MatmulOp, GraphBuilder], SSAValue]


@dataclass(frozen=True)
class PlanMatmulsPass(ModulePass):
    """Give a matmul another form where the cost model says that is faster.

        graph.matmul [m, k] x [k, n]   ->   graph.matmul [4, m, k/4] x [4, k/4, n]
                                            graph.reduce sum axis 0

    - Split-K, as above, if the result is too small to keep the cube cores busy. The parts are added
      in a fixed order, by a vector kernel that also takes the epilogue. `split-k` forces a number
      of parts, which must divide k.
    - A padded copy of an operand whose rows do not start on lines of L2, if it is read often.
    - A transposed copy of an 8-bit right operand, of which a tile's rows would be half lines.
    - Products and a sum on the vector cores, for one row times a matrix that is not a weight.
      Twice as many cores then share the streaming.

    It takes a right operand of rank 2, outside attention, that is not dequantised. Unless it is
    forced it leaves symbolic sizes alone, so that a row's value does not depend on how many rows
    there are. At any size, a bf16 bias that is a weight is loaded as f32, since the bias table does
    not take bf16.
    """

    name = "graph-plan-matmuls"

    split_k: int | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op)
        planner = _Planner(target, cube_cores_of(op, target))
        for function in interface.functions(op):
            in_attention = {
                op for first, _, second in softmax_links(function) for op in (first, second)
            }
            for matmul in [
                inner for inner in function.body.ops if isinstance(inner, graph.MatmulOp)
            ]:
                _widen_bias(matmul)
                if self.split_k is None and (
                    matmul in in_attention or widens_bytes(matmul.operands[1])
                ):
                    continue
                rewrite = (
                    planner.best(matmul) if self.split_k is None else _forced(matmul, self.split_k)
                )
                if rewrite is not None:
                    build = GraphBuilder(inserter_before(matmul), matmul.location, widen=True)
                    replace_by(
                        matmul, build.add(graph.ReshapeOp([rewrite(matmul, build)], matmul.type))
                    )


def _widen_bias(op: graph.MatmulOp) -> None:
    for add in list(users(op.result)):
        for index, bias in enumerate(
            add.operands if isinstance(add, graph.ELEMENTWISE["add"]) else ()
        ):
            weight = bias.owner
            if not isinstance(weight, WeightOp) or element_of(bias) is not Element.BF16:
                continue
            if weight.result.type.count == op.type.shape[-1] and weight.packed is None:
                wide = WeightOp(weight.key.data, TensorType.of(Element.F32, shape_of(bias)))
                add.operands[index] = GraphBuilder(inserter_before(add), weight.location).add(wide)


def _forced(op: graph.MatmulOp, parts: int) -> Rewrite | None:
    depth, *columns = op.input_type(1).shape
    if len(columns) != 1 or parts < 1 or depth // parts * parts != depth:
        raise error_at(op, f"cannot split {op.input_type(1).short} into {parts} parts along k")
    return partial(_split, parts) if parts > 1 else None


def stored_operand(operand: SSAValue) -> tuple[SSAValue, bool]:
    """What lies in memory, and whether the operand is its transpose."""
    op = operand.owner
    if isinstance(op, graph.TransposeOp) and op.order.get_values() == (1, 0):
        return op.operands[0], True
    return operand, False


def loads_well_in_narrow_tiles(op: graph.MatmulOp) -> bool:
    """Two results in L0C halve a tile's width, which an operand with rows along it pays for."""
    stored, is_transposed = stored_operand(op.operands[1])
    rows = op.type.count // op.type.shape[-1]
    return is_transposed or is_plain_weight(stored) or (isinstance(rows, int) and rows <= _FEW_ROWS)


def _describe(operand: SSAValue, plain: Layout, transposed: Layout) -> Operand:
    stored, is_transposed = stored_operand(operand)
    stride = shape_of(stored)[-1]
    assert isinstance(stride, int)
    return Operand(
        "packed" if is_plain_weight(stored) else transposed if is_transposed else plain, stride
    )


@dataclass(frozen=True)
class _Planner:
    target: Target
    cores: int

    def cycles(self, problem: Problem) -> float:
        estimate = choose_tiling(Emitter(lambda _: None), self.target, self.cores, problem).cycles
        assert isinstance(estimate, int)
        return estimate

    def vector_kernel_cycles(self, moved_bytes: int) -> float:
        """What a further kernel costs, with its barrier and the slower launch of a mix of cores."""
        target, launch, sync = self.target, self.target.launch, self.target.sync
        barrier_us = 3 * sync.cross_core_latency_us + self.cores * sync.all_core_signal_us
        mixing_us = (
            launch.mix_base_us
            - launch.base_us
            + self.cores * (launch.mix_per_block_us - launch.per_core_us)
        )
        ports = (
            self.cores
            * target.chip.vector_cores_per_cube
            * target.transfer.ub_to_gm_bytes_per_cycle
        )
        moving = moved_bytes / min(target.bytes_per_cycle(target.bandwidth.l2_gb_per_s), ports)
        return (
            target.cycles(barrier_us + mixing_us)
            + moving
            + 4 * target.transfer.gm_to_ub_latency_cycles
        )

    def best(self, op: graph.MatmulOp) -> Rewrite | None:
        sizes = [size for size in (op.type.count, *op.input_type(1).shape) if isinstance(size, int)]
        if len(sizes) != 3 or len(op.input_type(1).shape) != 2 or 0 in sizes:
            return None
        (count, k, n), element = sizes, op.input_type().element
        left, right = _describe(op.operands[0], "k", "side"), _describe(op.operands[1], "side", "k")
        plain = Problem(1, count // n, n, k, element, op.type.element.size_bytes, left, right)
        options: list[tuple[float, Rewrite | None]] = [(self.cycles(plain) * _WORTHWHILE, None)]
        if count < self.cores * self.target.memory.l0c_bytes // 4:
            unpacked = replace(
                plain, left=_unpacked(left, "k"), right=_unpacked(right, "side"), result_bytes=4
            )
            for parts in range(2, min(self.cores, k // _MIN_PART) + 1):
                if k % parts == 0:
                    cost = self.cycles(replace(unpacked, batch=parts, k=k // parts))
                    options.append(
                        (
                            cost + self.vector_kernel_cycles(4 * parts * count),
                            partial(_split, parts),
                        )
                    )
        line = LINE_BYTES // element.size_bytes
        ragged = [
            i for i, x in enumerate((left, right)) if x.layout != "packed" and x.stride % line
        ]
        if ragged:
            padded = replace(
                plain, left=replace(left, stride=line), right=replace(right, stride=line)
            )
            copies = sum(
                self.vector_kernel_cycles(2 * k * (count // n, n)[i] * element.size_bytes)
                for i in ragged
            )
            options.append((self.cycles(padded) + copies, partial(_pad, ragged, line)))
        if element.size_bytes == 1 and right.layout == "side" and k % line == 0:
            turned = self.cycles(replace(plain, right=Operand("k", k)))
            options.append((turned + self.vector_kernel_cycles(2 * k * n), _turn))
        if count == n and element.is_float and right.layout == "side":
            options.append((self.vector_product_cycles(k, n, element.size_bytes), _on_vector_cores))
        return min(options, key=lambda option: option[0])[1]

    def vector_product_cycles(self, k: int, n: int, size: int) -> float:
        target, transfer = self.target, self.target.transfer
        columns = aligned(-(-n // (self.cores * target.chip.vector_cores_per_cube)), 64)
        loading = (columns * size + LINE_BYTES / 2) / transfer.miss_bytes_per_cycle
        streaming = k * n * size / target.bytes_per_cycle(target.bandwidth.hbm_read_gb_per_s)
        own = k * max(loading, columns * _VECTOR_CYCLES_PER_ELEMENT)
        return (
            max(own, streaming)
            + min(own, streaming) / 16
            + target.cycles(target.launch.per_core_us * self.cores)
        )


def _unpacked(operand: Operand, layout: Layout) -> Operand:
    return replace(operand, layout=layout) if operand.layout == "packed" else operand


def _split(parts: int, op: graph.MatmulOp, build: GraphBuilder) -> SSAValue:
    (a, b), (k, n) = op.operands, shape_of(op.operands[1])
    left = build.transpose(build.reshape(a, (op.type.count // n, parts, k // parts)), (1, 0, 2))
    return build.reduce("sum", build.matmul(left, build.reshape(b, (parts, k // parts, n))), 0)


def _pad(which: list[int], line: int, op: graph.MatmulOp, build: GraphBuilder) -> SSAValue:
    operands = list(op.operands)
    for index in which:
        stored, is_transposed = stored_operand(operands[index])
        shape = shape_of(stored)
        axis, width = len(shape) - 1, shape[-1]
        assert isinstance(width, int)
        zeros = build.splat(0, element_of(stored), with_size(shape, axis, -width % line))
        same = build.slice(build.concat([stored, zeros], axis), axis, 0, width)
        operands[index] = build.transpose(same, (1, 0)) if is_transposed else same
    return build.matmul(*operands)


def _turn(op: graph.MatmulOp, build: GraphBuilder) -> SSAValue:
    """A concat ends a kernel, so the transpose is stored."""
    stored = build.concat([build.transpose(op.operands[1], (1, 0))], 0)
    return build.matmul(op.operands[0], build.transpose(stored, (1, 0)))


def _on_vector_cores(op: graph.MatmulOp, build: GraphBuilder) -> SSAValue:
    a, b = op.operands
    return build.reduce("sum", build.apply("mul", build.reshape(a, (shape_of(b)[0], 1)), b), 0)
