from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from ..dialects import graph, model
from ..dialects.common.traversal import walk
from ..dialects.common.value_names import name_of, set_name
from ..dialects.model import interface


@dataclass(frozen=True)
class RecordReferencePass(ModulePass):
    """Keep a copy of the module as it is before lowering, for `run --verify` to evaluate.

        %0 = graph.fusion nodes ["Exp"]   ->   %Exp.result = graph.fusion nodes ["Exp"]
                                               model.reference "eJyVU..."

    Each tensor that a kernel writes gets a name of its own, which ties it to its value in the copy.
    A module that has a reference keeps it. Run it just before `convert-graph-to-tile`.
    """

    name = "record-reference"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if any(isinstance(inner, model.ReferenceOp) for inner in op.ops):
            return
        functions = interface.functions(op)
        taken = {port.name for function in functions for port in interface.inputs(function)}
        for function in functions:
            for inner in walk(function):
                if isinstance(inner, graph.FusionOp | model.AllocOp | model.PlaceOp):
                    _name_results(inner, taken)
        reference = model.ReferenceOp.of_text(str(op))
        reference.location = op.location
        op.body.block.add_op(reference)


def _name_results(op: Operation, taken: set[str]) -> None:
    unnamed = "tensor"
    if isinstance(op, graph.FusionOp) and op.nodes.data:
        unnamed = f"{op.nodes.data[-1].data}.result".replace(" ", "")
    for result in op.results:
        name = stem = name_of(result) or unnamed
        number = 1
        while name in taken:
            number += 1
            name = f"{stem}.{number}"
        taken.add(name)
        set_name(result, name)
