from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...analysis.module_target import target_of
from ...dialects.aicore.legality import expect_legal


@dataclass(frozen=True)
class CheckLegalityPass(ModulePass):
    """Refuse an instruction in a form that the simulator runs, but the target chip does not.

        aicore.mmad f16 %c, %a, %b m=1 n=16 k=16   ->   error: ... m may be 1 ... [one-row]

    The message gives the instruction, its place, and the rule, which docs/legality.md describes.
    The pass changes nothing. Run it last.
    """

    name = "aicore-check-legality"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        expect_legal(op, target_of(op))
