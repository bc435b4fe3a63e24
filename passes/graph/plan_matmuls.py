from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ...analysis.cost.matmul import SUM_BYTES, Layout, OperandLayout, Problem
from ...analysis.cost.vector import copy_kernel_cycles, row_times_matrix_cycles
from ...analysis.graph.cheap_operations import widens_bytes
from ...analysis.graph.matmul_operands import stored_operand
from ...analysis.module_target import cube_cores_of, target_of
from ...analysis.planning.matmul_chains import softmax_links
from ...analysis.planning.matmul_tiles import best_tiling
from ...dialects import graph
from ...dialects.aicore.hardware import LINE_BYTES
from ...dialects.common.diagnostics import error_at
from ...dialects.common.editing import inserter_before, replace_by
from ...dialects.common.elements import Element
from ...dialects.common.emitter import known
from ...dialects.common.sizes import Shape
from ...dialects.common.traversal import users
from ...dialects.graph.builder import GraphBuilder, element_of, shape_of
from ...dialects.graph.primitives import with_size
from ...dialects.model import TensorType, WeightOp, interface, is_plain_weight
from ...targets import Target

_MIN_PART = 256
_WORTHWHILE = 0.95
"""The model is rough, so another form must promise to take at most this share of the time."""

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
        cores = cube_cores_of(op, target)

        @cache
        def cheapest_form(problem: Problem | None) -> Rewrite | None:
            return None if problem is None else _Forms(target, cores, problem).cheapest()

        for function in interface.functions(op):
            in_attention: set[graph.MatmulOp] = set()
            for first, _, second in softmax_links(function):
                in_attention |= {first, second}
            for matmul in [x for x in function.body.ops if isinstance(x, graph.MatmulOp)]:
                _widen_bias(matmul)
                if self.split_k is not None:
                    rewrite = _forced(matmul, self.split_k)
                elif matmul in in_attention or widens_bytes(matmul.rhs):
                    rewrite = None
                else:
                    rewrite = cheapest_form(_problem_of(matmul))
                if rewrite is not None:
                    build = GraphBuilder(inserter_before(matmul), matmul.location, widen=True)
                    result = rewrite(matmul, build)
                    replace_by(matmul, build.add(graph.ReshapeOp([result], matmul.type)))


def _widen_bias(op: graph.MatmulOp) -> None:
    additions = [user for user in users(op.result) if isinstance(user, graph.ELEMENTWISE["add"])]
    for add in additions:
        for index, bias in enumerate(add.operands):
            weight = bias.owner
            if not isinstance(weight, WeightOp) or element_of(bias) is not Element.BF16:
                continue
            if weight.result.type.count == op.type.shape[-1] and weight.packed is None:
                wide = weight.loaded_as(TensorType.of(Element.F32, shape_of(bias)))
                add.operands[index] = GraphBuilder(inserter_before(add), weight.location).add(wide)


def _forced(op: graph.MatmulOp, parts: int) -> Rewrite | None:
    depth, *columns = op.input_type(1).shape
    if len(columns) != 1 or parts < 1 or depth // parts * parts != depth:
        raise error_at(op, f"cannot split {op.input_type(1).short} into {parts} parts along k")
    return partial(_split, parts) if parts > 1 else None


def _describe(operand: SSAValue, plain: Layout, transposed: Layout) -> OperandLayout:
    stored, is_transposed = stored_operand(operand)
    stride = shape_of(stored)[-1]
    assert isinstance(stride, int)
    if is_plain_weight(stored):
        return OperandLayout("packed", stride)
    return OperandLayout(transposed if is_transposed else plain, stride)


Option = tuple[float, Rewrite | None]
"""A form of a matmul with its cycles. None stands for the plain form."""


@dataclass(frozen=True)
class _Forms:
    """The forms of a matmul whose sizes are all numbers."""

    target: Target
    cores: int
    plain: Problem

    def cycles(self, problem: Problem) -> float:
        return best_tiling(self.target, self.cores, problem).cycles

    def copy_cycles(self, moved_bytes: int) -> float:
        return copy_kernel_cycles(self.target, self.cores, moved_bytes)

    def cheapest(self) -> Rewrite | None:
        options: list[Option] = [(self.cycles(self.plain) * _WORTHWHILE, None)]
        options += [*self.split_k(), *self.padded(), *self.transposed(), *self.on_vector_cores()]
        return min(options, key=lambda option: option[0])[1]

    def split_k(self) -> Iterator[Option]:
        plain = self.plain
        k = known(plain.k)
        results = known(plain.m * plain.n)
        if results >= self.cores * self.target.memory.l0c_bytes // SUM_BYTES:
            return
        left = _unpacked(plain.left, "k")
        right = _unpacked(plain.right, "side")
        unpacked = replace(plain, left=left, right=right, result_bytes=SUM_BYTES)
        for parts in range(2, min(self.cores, k // _MIN_PART) + 1):
            if k % parts == 0:
                multiplying = self.cycles(replace(unpacked, batch=parts, k=k // parts))
                adding = self.copy_cycles(SUM_BYTES * parts * results)
                yield multiplying + adding, partial(_split, parts)

    def padded(self) -> Iterator[Option]:
        plain = self.plain
        size = plain.element.size_bytes
        line = LINE_BYTES // size
        operands = (plain.left, plain.m), (plain.right, plain.n)
        copies = {
            position: self.copy_cycles(2 * known(plain.k * side) * size)
            for position, (operand, side) in enumerate(operands)
            if operand.layout != "packed" and operand.stride % line
        }
        if copies:
            left = replace(plain.left, stride=line)
            right = replace(plain.right, stride=line)
            multiplying = self.cycles(replace(plain, left=left, right=right))
            yield multiplying + sum(copies.values()), partial(_pad, list(copies), line)

    def transposed(self) -> Iterator[Option]:
        plain = self.plain
        has_half_lines = plain.element.size_bytes == 1 and plain.right.layout == "side"
        if has_half_lines and plain.k % LINE_BYTES == 0:
            multiplying = self.cycles(replace(plain, right=OperandLayout("k", plain.k)))
            yield multiplying + self.copy_cycles(2 * known(plain.k * plain.n)), _transpose_right

    def on_vector_cores(self) -> Iterator[Option]:
        plain = self.plain
        if plain.m == 1 and plain.element.is_float and plain.right.layout == "side":
            k = known(plain.k)
            n = known(plain.n)
            cycles = row_times_matrix_cycles(self.target, self.cores, k, n, plain.element)
            yield cycles, _on_vector_cores


def _problem_of(op: graph.MatmulOp) -> Problem | None:
    """None unless the sizes are numbers, and the right operand is one matrix."""
    sizes = [size for size in (op.type.count, *op.input_type(1).shape) if isinstance(size, int)]
    if len(sizes) != 3 or len(op.input_type(1).shape) != 2 or 0 in sizes:
        return None
    count, k, n = sizes
    left = _describe(op.lhs, "k", "side")
    right = _describe(op.rhs, "side", "k")
    result_bytes = op.type.element.size_bytes
    return Problem(1, count // n, n, k, op.input_type().element, result_bytes, left, right)


def _unpacked(operand: OperandLayout, layout: Layout) -> OperandLayout:
    return replace(operand, layout=layout) if operand.layout == "packed" else operand


def _split(parts: int, op: graph.MatmulOp, build: GraphBuilder) -> SSAValue:
    (a, b) = op.operands
    (k, n) = shape_of(op.rhs)
    left = build.transpose(build.reshape(a, (op.type.count // n, parts, k // parts)), (1, 0, 2))
    return build.reduce("sum", build.matmul(left, build.reshape(b, (parts, k // parts, n))), 0)


def _earlier_copy(stored: SSAValue, shape: Shape, op: graph.MatmulOp) -> SSAValue | None:
    """Matmuls that share an operand share its padded copy."""
    for user in users(stored):
        is_a_copy = isinstance(user, graph.ConcatOp) and user.operands[0] is stored
        if is_a_copy and shape_of(user.results[0]) == shape and user.is_before_in_block(op):
            return user.results[0]
    return None


def _pad(which: list[int], line: int, op: graph.MatmulOp, build: GraphBuilder) -> SSAValue:
    operands = list(op.operands)
    for index in which:
        stored, is_transposed = stored_operand(operands[index])
        shape = shape_of(stored)
        axis = len(shape) - 1
        width = shape[-1]
        assert isinstance(width, int)
        padded = _earlier_copy(stored, with_size(shape, axis, width + -width % line), op)
        if padded is None:
            zeros = build.splat(0, element_of(stored), with_size(shape, axis, -width % line))
            padded = build.concat([stored, zeros], axis)
        same = build.slice(padded, axis, 0, width)
        operands[index] = build.transpose(same, (1, 0)) if is_transposed else same
    return build.matmul(*operands)


def _transpose_right(op: graph.MatmulOp, build: GraphBuilder) -> SSAValue:
    """A concat ends a kernel, so the transpose is stored."""
    stored = build.concat([build.transpose(op.rhs, (1, 0))], 0)
    return build.matmul(op.lhs, build.transpose(stored, (1, 0)))


def _on_vector_cores(op: graph.MatmulOp, build: GraphBuilder) -> SSAValue:
    a, b = op.operands
    return build.reduce("sum", build.apply("mul", build.reshape(a, (shape_of(b)[0], 1)), b), 0)
