from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...analysis.kernel_options import expect_kernels, parse_per_kernel
from ...dialects import tile
from ...dialects.model import interface
from ...errors import InputError
from .fusions import TILE_SIDES, Converter, Options, Tiled


@dataclass(frozen=True)
class GraphToTilePass(ModulePass):
    """Turn each `graph.fusion` into a launch of a tile kernel. Equal fusions share one kernel.

        %y = graph.fusion (%a = %x) { ... }   ->   %y = model.alloc
                                                   tile.launch @exp(%x, %y, %step) blocks %n

    Tile capacities are fixed now. Steps and block counts that depend on named dimensions become
    scalar code before the launch. `vector-tile=ROWS,COLUMNS`, `matmul-tile=M,N,K` and
    `attention-tile=QUERIES,KEYS` force the tiles instead. A weight that a matmul reads whole is
    packed for the cube, unless `pack-weights=false`. A few long rows, or a long context with few
    queries, are split between cores, and a further launch joins the parts. With
    `align-partitions`, a vector kernel of fixed sizes deals its rows out as the one before it did,
    if that is about as fast, so that each core reads its own output. Run `graph-fuse` first.

    `tiles="gelu=8x1024"` and `cores="gelu=16"` hold for the kernel of that name. `cores` also sets
    the blocks of a kernel that was written by hand. With `spare-cores`, a small model starts only
    the cores that gain more than they add to its launch and barriers.
    """

    name = "convert-graph-to-tile"

    vector_tile: tuple[int, ...] = ()
    matmul_tile: tuple[int, ...] = ()
    pack_weights: bool = True
    attention_tile: tuple[int, ...] = ()
    align_partitions: bool = False
    tiles: tuple[str, ...] = ()
    cores: tuple[str, ...] = ()
    spare_cores: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        convert(self, op)


def convert(step: GraphToTilePass, module: ModuleOp) -> dict[int, Tiled]:
    """Apply the pass. Returns how the fusions were tiled, by their number in the function."""
    forced = {
        "vector": step.vector_tile,
        "matmul": step.matmul_tile,
        "attention": step.attention_tile,
    }
    for kind, sides in forced.items():
        if sides and (len(sides) != TILE_SIDES[kind] or min(sides) < 1):
            raise InputError(
                f"{kind}-tile takes {TILE_SIDES[kind]} positive sizes, not {list(sides)}"
            )
    tiles = parse_per_kernel("tiles", step.tiles, is_single=False)
    cores = {name: count for name, (count,) in parse_per_kernel("cores", step.cores).items()}
    for op in [op for op in module.walk() if isinstance(op, tile.LaunchOp)]:
        kernel = op.find_kernel()
        if kernel is not None and (count := cores.get(kernel.family_name)) is not None:
            launch = tile.LaunchOp(kernel.sym_name.data, op.arguments, count, op.node_names)
            launch.location = op.location
            Rewriter.replace_op(op, launch)
    options = Options(
        forced, tiles, cores, step.pack_weights, step.align_partitions, step.spare_cores
    )
    found: dict[int, Tiled] = {}
    for function in interface.functions(module):
        found |= Converter(options, module, function).run()
    kernels = {op.family_name for op in module.ops if isinstance(op, tile.KernelOp)}
    expect_kernels("cores", cores, kernels)
    expect_kernels("tiles", tiles, kernels)
    return found
