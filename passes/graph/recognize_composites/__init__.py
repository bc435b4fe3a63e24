from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ....dialects import graph
from ....dialects.common.editing import inserter_before, remove_dead_code
from ....dialects.model import interface
from .activations import Activations
from .rows import as_norm, as_softmax


@dataclass(frozen=True)
class RecognizeCompositesPass(ModulePass):
    """Replace softmax, norms and activations that are spelt out by the operations for them.

        %m = graph.reduce %x kind max axis 1
        %e = graph.exp (%x - %m)                  ->     %y = graph.softmax %x axis 1
        %y = graph.div %e, (sum of %e)

    A composite computes in f32 whatever `--dtype` is, and its own decomposition is the one that the
    kernels are tuned for. Attention needs no more: two matmuls with a softmax between them fuse.

    Along the last axis, it finds an RMS norm, and a layer norm with its variance in one pass or in
    two. It finds GELU, `erf` and the sigmoid by their values, so in any form, even a polynomial.
    Results change by rounding only. Run `graph-fold` first. `load` applies both to StableHLO.
    """

    name = "graph-recognize-composites"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in interface.functions(op):
            block = function.body.block
            activations = Activations(block)
            # From the end, so that the largest form is found first.
            for inner in reversed(list(block.ops)):
                if not isinstance(inner, graph.GraphOp):
                    continue
                result = inner.results[0]
                if (
                    result.uses
                    and isinstance(inner, graph.ElementwiseOp)
                    and inner.type.element.is_float
                ):
                    build = graph.GraphBuilder(inserter_before(inner), inner.location)
                    found = (
                        as_softmax(result, build)
                        or as_norm(result, build)
                        or activations.simpler(result, build)
                    )
                    if found is not None:
                        found.name_hint = result.name_hint
                        result.replace_all_uses_with(found)
                if not any(value.uses for value in inner.results):
                    block.erase_op(inner)
            remove_dead_code(block)
