from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...analysis.graph.fusions import kernel_names
from ...analysis.kernel_options import expect_kernels, parse_per_kernel
from ...analysis.planning.program import ProgramPlanning
from ...dialects import graph, tile
from ...dialects.common.diagnostics import error_at
from ...dialects.common.traversal import walk
from ...dialects.graph.schedule import TILE_SIDES
from ...dialects.model import interface
from ...errors import InputError


@dataclass(frozen=True)
class SetSchedulesPass(ModulePass):
    """Write schedules with the tiles and cores that the options give, over any that are there.

        matmul-tile=64,128,256   ->   schedule = #graph.schedule<matmul, tile = [64, 128, 256]>

    `vector-tile=ROWS,COLUMNS`, `matmul-tile=M,N,K` and `attention-tile=QUERIES,KEYS` hold for all
    the fusions of that kind. `tiles="gelu=8x1024"` and `cores="gelu=16"` hold for the kernel of
    that name, and are what a tuning file sets. `cores` also sets the blocks of a kernel that was
    written by hand. A tile is taken whole, with no splits. Other fusions stay as they are.
    """

    name = "graph-set-schedules"

    vector_tile: tuple[int, ...] = ()
    matmul_tile: tuple[int, ...] = ()
    attention_tile: tuple[int, ...] = ()
    tiles: tuple[str, ...] = ()
    cores: tuple[str, ...] = ()

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        tiles_by_kind = self._tiles_by_kind()
        tiles = parse_per_kernel("tiles", self.tiles, is_single=False)
        cores = {name: count for name, (count,) in parse_per_kernel("cores", self.cores).items()}
        names = kernel_names(op)
        written = {kernel.family_name for kernel in op.ops if isinstance(kernel, tile.KernelOp)}
        expect_kernels("cores", cores, written.union(names.values()))
        expect_kernels("tiles", tiles, written.union(names.values()))
        _set_blocks(op, cores)

        for function in interface.functions(op):
            planning = ProgramPlanning(function)
            for fusion, traced in planning.traced.items():
                if not traced.spaces:
                    continue
                name = names[fusion]
                kind = traced.spaces[0].kind
                sides = tiles.get(name) or tiles_by_kind[kind]
                if sides and len(sides) != TILE_SIDES[kind]:
                    message = f"a tile of {name} has {TILE_SIDES[kind]} sides, not {len(sides)}"
                    raise error_at(fusion, message)
                if sides:
                    fusion.set_schedules([_with_tile(planning, kind, sides, cores.get(name))])
                elif name in cores:
                    fusion.set_schedules(planning.chosen(fusion, cores[name]))

    def _tiles_by_kind(self) -> dict[str, tuple[int, ...]]:
        tiles = {
            "vector": tuple(self.vector_tile),
            "matmul": tuple(self.matmul_tile),
            "attention": tuple(self.attention_tile),
        }
        for kind, sides in tiles.items():
            if sides and (len(sides) != TILE_SIDES[kind] or min(sides) < 1):
                raise InputError(
                    f"{kind}-tile takes {TILE_SIDES[kind]} positive sizes, not {list(sides)}"
                )
        return tiles


def _with_tile(
    planning: ProgramPlanning, kind: str, sides: tuple[int, ...], cores: int | None
) -> graph.Schedule:
    if cores is None and kind == "vector" and planning.machine.spares_cores:
        # The cores that are worth starting were reckoned for the cost model's own tile.
        cores = planning.machine.vector_cores
    stagger = "auto" if kind == "matmul" else 1
    return graph.Schedule(kind, sides, cores=cores or "auto", stagger=stagger)


def _set_blocks(module: ModuleOp, blocks: Mapping[str, int]) -> None:
    for op in [op for op in walk(module) if isinstance(op, tile.LaunchOp)]:
        kernel = op.find_kernel()
        if kernel is not None and kernel.family_name in blocks:
            count = blocks[kernel.family_name]
            launch = tile.LaunchOp(kernel.sym_name.data, op.arguments, count, op.node_names)
            launch.location = op.location
            Rewriter.replace_op(op, launch)
