from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from ...analysis.graph.fusions import scatter_target
from ...dialects import graph, model
from ...dialects.model import interface, tensor_type
from .scatter_in_place import copy_before


@dataclass(frozen=True)
class CopyLoopTensorsPass(ModulePass):
    """Copy what a loop must have in memory of its own.

        func.return %b, %a   ->   %new_a = graph.fusion (%b) { reshape }
                                  %new_b = graph.fusion (%a) { reshape }
                                  func.return %new_a, %new_b

    The trips of a loop write each carried tensor to two places in turn. So each result of the body
    must be a tensor that one of its kernels writes, or else its own argument. A tensor that the
    body overwrites must start as one that nothing else uses. Run `graph-scatter-in-place` first.
    """

    name = "graph-copy-loop-tensors"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in interface.functions(op):
            for loop in [inner for inner in function.body.ops if isinstance(inner, graph.LoopOp)]:
                _separate(loop)


def _storage(value: SSAValue) -> SSAValue:
    """The tensor in whose memory a value lies."""
    while isinstance(value.owner, graph.FusionOp) and (old := scatter_target(value.owner)):
        value = old
    return value


def _is_made_here(value: SSAValue) -> bool:
    return isinstance(_storage(value).owner, graph.FusionOp | model.AllocOp)


def _copy_operand(op: Operation, index: int, loop: graph.LoopOp) -> None:
    value = op.operands[index]
    op.operands[index] = copy_before(op, value, tensor_type(value), loop.location)


def _separate(loop: graph.LoopOp) -> None:
    returned = interface.returned(loop.body)
    for slot, argument in enumerate(loop.body.body.block.args[: len(loop.results)]):
        result = returned.operands[slot]
        if _storage(result) is not argument:
            if not _is_made_here(result) or result in returned.operands[:slot]:
                _copy_operand(returned, slot, loop)
        elif result is not argument:
            initial = loop.operands[slot]
            if not (_is_made_here(initial) and initial.has_one_use()):
                _copy_operand(loop, slot, loop)
