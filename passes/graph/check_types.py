from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from ...analysis.module_target import target_of
from ...dialects import graph
from ...dialects.common.diagnostics import error_at
from ...dialects.common.elements import Element
from ...dialects.common.traversal import walk
from ...dialects.graph.attention import ATTENTION
from ...dialects.model import TensorType, interface
from ...targets import BUILT_IN, Target, load_target

_STORAGE = (Element.F16, Element.BF16, Element.F32)


@dataclass(frozen=True)
class CheckTypesPass(ModulePass):
    """Refuse a type that the target lacks, or that its cube cannot multiply, with what would work.

        graph.exp %x : bf16[4]   ->   error: 310p has no bf16; use --dtype f16, ...

    It changes nothing.
    """

    name = "graph-check-types"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op)
        for function in interface.functions(op):
            for inner in walk(function):
                _check(inner, target)


def targets_with(element: Element) -> str:
    return ", ".join(name for name in BUILT_IN if load_target(name).multiplies(element))


def _check(op: Operation, target: Target) -> None:
    types = (x.type for x in (*op.operands, *op.results) if isinstance(x.type, TensorType))
    elements = [type.element for type in types]
    lacking = [element for element in elements if not target.has_type(element)]
    problem = f"{target.name} has no"
    if not lacking and isinstance(op, (graph.ProductOp, *ATTENTION)):
        # Of an attention, it is the keys that the cube gets as they are.
        lacking = [element for element in elements[1:2] if not target.multiplies(element)]
        problem = f"the cube of {target.name} cannot multiply"
    if lacking:
        usable = " or ".join(element for element in _STORAGE if target.multiplies(element))
        remedy = f"--dtype {usable}, or " if lacking[0] in _STORAGE else ""
        raise error_at(
            op, f"{problem} {lacking[0]}; use {remedy}one of the targets {targets_with(lacking[0])}"
        )
