from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ...analysis.cost.links import all_reduce_us
from ...analysis.module_target import target_of
from ...dialects import graph
from ...dialects.common import sizes
from ...dialects.common.editing import inserter_before, remove_dead_code, replace_by
from ...dialects.common.emitter import aligned, ceil_div
from ...dialects.graph.builder import GraphBuilder, element_of, shape_of
from ...dialects.model import TensorType, interface
from ...targets import Target

_ROW_GRANULE = 128
_MOST_CHUNKS = 8
_TILE_ELEMENTS = 128 * 256
"""The cube cores each take a tile of about this size in a wave."""
_SMALLEST_GAIN = 0.05


@dataclass(frozen=True)
class OverlapCollectivesPass(ModulePass):
    """Cut a matmul before an all-reduce into chunks of rows, so that one travels while the cube
    cores work on the next.

        %p = graph.matmul %x, %w          %p0 = graph.matmul %x0, %w;  %p1 = graph.matmul %x1, %w
        %y = graph.all_reduce %p    ->    %y0 = graph.all_reduce %p0;  %y1 = graph.all_reduce %p1
                                          %y = graph.concat %y0, %y1

    The cost model chooses how many chunks there are. The pass leaves a matmul alone if its number
    of rows is named, since further chunks would slow a short run. Run it before `graph-quantize`.
    """

    name = "graph-overlap-collectives"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in interface.functions(op):
            sums = [inner for inner in function.body.ops if isinstance(inner, graph.AllReduceOp)]
            for reducing in sums:
                matmul = reducing.source.owner
                if isinstance(matmul, graph.MatmulOp) and matmul.result.has_one_use():
                    step = _rows_of_a_chunk(matmul, reducing.among, target_of(op))
                    if step is not None:
                        _cut(matmul, reducing, step)
            if sums:
                remove_dead_code(function.body.block)


def _rows_of_a_chunk(matmul: graph.MatmulOp, among: int, target: Target) -> int | None:
    """None if one chunk is best."""
    rows = sizes.product(matmul.type.shape[:-1])
    match (rows, *shape_of(matmul.rhs)):
        case (int() as rows, int() as depth, int() as width) if rows and width:
            pass
        case _:
            return None
    macs_per_us = target.cycles(target.cube.macs_per_cycle(element_of(matmul.lhs)))
    wave_us = _TILE_ELEMENTS * depth / max(macs_per_us, 1)

    def total_us(step: int) -> float:
        done_us = sent_us = 0.0
        for first in range(0, rows, step):
            count = min(step, rows - first) * width
            waves = ceil_div(count, _TILE_ELEMENTS * target.chip.cube_cores)
            done_us += waves * wave_us
            size_bytes = count * matmul.type.element.size_bytes
            sent_us = max(sent_us, done_us) + all_reduce_us(target, among, size_bytes)
        return sent_us

    steps = (aligned(ceil_div(rows, n), _ROW_GRANULE) for n in range(2, _MOST_CHUNKS + 1))
    best = min(steps, key=total_us)
    return best if total_us(best) < (1 - _SMALLEST_GAIN) * total_us(rows) else None


def _cut(matmul: graph.MatmulOp, reducing: graph.AllReduceOp, step: int) -> None:
    rows = sizes.evaluate(sizes.product(matmul.type.shape[:-1]), {})
    depth, width = shape_of(matmul.rhs)
    build = GraphBuilder(inserter_before(reducing), matmul.location)
    left = build.reshape(matmul.lhs, (rows, depth))
    products: list[SSAValue] = []
    for first in range(0, rows, step):
        count = min(step, rows - first)
        type = TensorType.of(matmul.type.element, (count, width))
        products.append(
            build.add(graph.MatmulOp([build.slice(left, 0, first, count), matmul.rhs], type))
        )

    build = GraphBuilder(inserter_before(reducing), reducing.location)
    sums: list[SSAValue] = []
    for product in products:
        type = TensorType.of(reducing.type.element, shape_of(product))
        chunk = graph.AllReduceOp([product], type, reducing.among)
        chunk.two_shot_from = reducing.two_shot_from
        sums.append(build.add(chunk))
    replace_by(reducing, build.reshape(build.concat(sums, 0), reducing.type.shape))
