from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, StringAttr, i64
from xdsl.passes import ModulePass

from ...analysis.planning.program import ProgramPlanning
from ...dialects import tile
from ...dialects.common.emitter import known
from ...dialects.common.traversal import walk
from ...dialects.graph.fusion import WORKING_CORES
from ...dialects.model import interface


@dataclass(frozen=True)
class ChooseCoresPass(ModulePass):
    """Give a small model only the cores that gain more than they add to its launch and barriers.

        func.func @main(...)   ->   func.func @main(...) attributes {graph.working_cores = 8 : i64}

    It takes a third, a half, two thirds or all of the cube cores, each with its vector cores. If
    the work depends on named sizes, it writes `"auto"`, and each launch decides. So it does for a
    lone vector kernel, whose schedule then gets the count.

    It leaves a function alone if that has the attribute already, or launches a kernel that was
    written by hand, or has several kernels and cores that the user set. Run `graph-fuse` first.
    """

    name = "graph-choose-cores"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in interface.functions(op):
            has_launch = any(isinstance(inner, tile.LaunchOp) for inner in walk(function))
            if WORKING_CORES in function.attributes or has_launch:
                continue
            planning = ProgramPlanning(function)
            if len(planning.traced) == 1:
                function.attributes[WORKING_CORES] = StringAttr("auto")
            elif planning.traced and interface.CORES not in op.attributes:
                cubes = planning.cubes_worth_joining()
                is_known = isinstance(cubes, int)
                count = IntegerAttr(known(cubes), i64) if is_known else StringAttr("auto")
                function.attributes[WORKING_CORES] = count
