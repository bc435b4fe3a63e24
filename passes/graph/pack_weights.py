from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...analysis.planning.program import ProgramPlanning
from ...dialects.common.syntax import integers
from ...dialects.model import interface


@dataclass(frozen=True)
class PackWeightsPass(ModulePass):
    """Mark the weights that are loaded in column blocks, which the cube takes without `nd2nz`.

        graph.fusion (%a = %x, %b = %w)   ->   graph.fusion (%a = %x, %b = %w)
                                                   attributes {packed = array<i64: 1>}

    A weight can be packed if a matmul reads all of it, and nothing else in the fusion does. The
    packing does not depend on the tile, but a tile whose width is no multiple of 32 bytes leaves
    the weight as it is. A list that is there already stays, and a fusion without one packs all that
    it can. `enabled=false` empties every list.
    """

    name = "graph-pack-weights"

    enabled: bool = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in interface.functions(op):
            planning = ProgramPlanning(function)
            lists: dict[Hashable, list[int]] = {}
            for fusion, traced in planning.traced.items():
                key = planning.choice_key(fusion)
                if key not in lists:
                    lists[key] = [traced.sources[source] for source in planning.packable(fusion)]
                if lists[key] and not self.enabled:
                    fusion.packed = integers(())
                elif lists[key] and fusion.packed is None:
                    fusion.packed = integers(lists[key])
