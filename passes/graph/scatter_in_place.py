from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import LocationAttr, ModuleOp
from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass

from ...analysis.graph.fusions import fusions_of, scatter_target, sources_of, trace_fusion
from ...dialects import graph, model
from ...dialects.common.diagnostics import error_at, origin_names
from ...dialects.common.editing import inserter_before
from ...dialects.common.traversal import walk
from ...dialects.graph.builder import GraphBuilder
from ...dialects.model import TensorType, interface


@dataclass(frozen=True)
class ScatterInPlacePass(ModulePass):
    """Copy the tensor that a fused scatter writes into, unless the scatter may overwrite it.

        %new = graph.fusion (%cache) { scatter }   ->   %copy = graph.fusion (%cache) { reshape }
                                                        %new = graph.fusion (%copy) { scatter }

    A kernel always scatters in place. It may overwrite an intermediate tensor, or an input that an
    output `model.updates`, if neither it nor anything after it reads the old values.
    """

    name = "graph-scatter-in-place"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in interface.functions(op):
            scatters = {
                fusion: root
                for fusion in fusions_of(function)
                if isinstance(root := fusion.yielded[0].owner, graph.OverwritingOp)
            }
            if not scatters:
                continue
            last_users = _last_users(function)
            states = set(interface.states(function))
            # A loop with no trips gives these very tensors as its results.
            loops = (inner for inner in function.body.ops if isinstance(inner, graph.LoopOp))
            carried = {value for loop in loops for value in loop.carried}
            for fusion, scatter in scatters.items():
                read = sources_of(fusion, trace_fusion(fusion))
                old = scatter_target(fusion)
                if old is None:
                    raise error_at(fusion, "a scatter must write into an operand of its fusion")
                is_ours = isinstance(old.owner, graph.FusionOp | model.AllocOp) or old in states
                is_dead = last_users[old] is fusion and old not in read and old not in carried
                if not (is_ours and is_dead and old.type == scatter.type):
                    _write_into_a_copy(fusion, scatter, old)


def _last_users(function: func.FuncOp) -> dict[SSAValue, Operation]:
    """For each value, the last operation of the function's body that uses it, or holds a use."""
    last: dict[SSAValue, Operation] = {}
    for op in function.body.ops:
        for inner in [op] if isinstance(op, graph.FusionOp) else walk(op):
            last.update(dict.fromkeys(inner.operands, op))
    return last


def copy_before(
    op: Operation, value: SSAValue, type: TensorType, location: LocationAttr
) -> SSAValue:
    """A fusion that copies the value, as this type."""
    body = Block(arg_types=[value.type])
    build = GraphBuilder(body.add_op, location)
    body.add_op(graph.YieldOp(build.add(graph.ReshapeOp(body.args, type))))
    copy = graph.FusionOp([value], body, list(origin_names(location)))
    copy.location = location
    inserter_before(op)(copy)
    return copy.results[0]


def _write_into_a_copy(fusion: graph.FusionOp, scatter: graph.OverwritingOp, old: SSAValue) -> None:
    copy = copy_before(fusion, old, scatter.type, fusion.location)
    assert isinstance(copy.owner, graph.FusionOp)
    copy.owner.nodes = fusion.nodes

    # The fusion may also read the old tensor, so the copy is an operand of its own.
    block = fusion.body.block
    operands = [*fusion.operands, copy]
    replaced = scatter.target
    scatter.target = block.insert_arg(scatter.type, len(block.args))
    if isinstance(replaced, BlockArgument) and replaced.first_use is None:
        del operands[replaced.index]
        block.erase_arg(replaced)
    fusion.operands = operands
