from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ... import passes
from ...dialects.common.elements import Array
from ...dialects.model import ConstantOp, WeightOp, interface
from ..indices import with_valid_range
from ..loaded import Model
from .importer import Importer


@dataclass(frozen=True)
class StableHloToGraphPass(ModulePass):
    """Convert StableHLO, as JAX and torch-mlir write it, to one function of graph operations.

        %0 = stablehlo.broadcast_in_dim %b, dims = [1] : (tensor<8xf32>) -> tensor<4x8xf32>
        %1 = stablehlo.add %x, %0 : tensor<4x8xf32>     ->     %1 = graph.add %x, %b : f32[4, 8]

    It inlines calls, unrolls loops, folds the arithmetic on shapes into named sizes, and ends with
    `graph-fold`. Softmax, norms and GELU stay spelt out, for `graph-recognize-composites`.
    """

    name = "convert-stablehlo-to-graph"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        weights = _convert(op)
        # A pass has no weights file, so the values stay in the IR, as they were.
        for weight in [x for x in op.walk() if isinstance(x, WeightOp)]:
            constant = ConstantOp(weights[weight.keys[0]], weight.result.type)
            constant.location = weight.location
            Rewriter.replace_op(weight, constant)


def model_of_stablehlo(module: ModuleOp) -> Model:
    """It takes the module over. Its large constants become weights."""
    weights = _convert(module)
    passes.RecognizeCompositesPass().apply(Context(), module)
    used = {op.keys[0] for op in module.walk() if isinstance(op, WeightOp)}
    return Model(module, {name: array for name, array in weights.items() if name in used})


def _convert(module: ModuleOp) -> dict[str, Array]:
    importer = Importer(module)
    function = importer.run()
    module.body.detach_block(0)
    module.body.add_block(Block([function]))
    module.attributes.clear()
    module.properties.clear()
    passes.FoldPass().apply(Context(), module)
    weights = importer.values.weights
    pairs = zip(interface.inputs(function), function.body.block.args, strict=True)
    inputs = [with_valid_range(port, argument, weights) for port, argument in pairs]
    interface.set_ports(function, inputs, interface.outputs(function))
    return weights
