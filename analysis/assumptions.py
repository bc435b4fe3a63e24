"""What compiled kernels assume of their target, beyond what `aicore.check_capacity` can see.

A memory that is too small, a missing type or too many blocks all show in the instructions. How many
vector cores share a cube core does not: it is folded into a kernel's arithmetic and its flags. So
a module with such kernels records the number, and no target with another one is accepted:

    builtin.module attributes {model.assumes = {chip.vector_cores_per_cube = 2 : i64}} { ... }

Every other constant may change after compilation. It then changes the time, but not the values.
"""

from xdsl.dialects import arith
from xdsl.dialects.builtin import DictionaryAttr, IntegerAttr, ModuleOp, i64
from xdsl.ir import Block, Operation, SSAValue

from ..dialects import aicore, tile
from ..dialects.common.diagnostics import error_at
from ..dialects.common.traversal import walk
from ..dialects.model import interface
from ..targets import Target

ASSUMES = "model.assumes"
_VECTOR_CORES = "chip.vector_cores_per_cube"


def dependent_kernels(module: ModuleOp) -> set[Operation]:
    """The kernels that may be right for only one number of vector cores to a cube core."""
    return {kernel for kernel in module.ops if is_dependent(kernel)}


def is_dependent(kernel: Operation) -> bool:
    if isinstance(kernel, tile.KernelOp):
        # Each vector core keeps its share of a matmul's rows in the tile.local.
        kinds = {type(op) for op in walk(kernel)}
        return tile.MatmulOp in kinds and tile.LocalOp in kinds
    return isinstance(kernel, aicore.KernelOp) and kernel.unit.data is aicore.Unit.MIX


def has_unrecorded_assumptions(module: ModuleOp) -> bool:
    """Whether the module has dependent kernels that were compiled, but no record.

    A tile kernel whose launches name no nodes was written by hand, and means the same anywhere.
    """
    if ASSUMES in module.attributes:
        return False
    kernels = dependent_kernels(module)
    if any(isinstance(kernel, aicore.KernelOp) for kernel in kernels):
        return True
    launches = (op for op in walk(module) if isinstance(op, tile.LaunchOp))
    return bool(kernels) and any(op.node_names and op.find_kernel() in kernels for op in launches)


def vector_cores_shown(module: ModuleOp) -> int | None:
    """For IR without `model.assumes`, infer the number of vector cores from its indexing.

    Such a kernel keeps part `i` of its rows in row `i floordiv N` of a tile.local, for N cores.
    """
    counts: set[int] = set()
    for op in (op for kernel in dependent_kernels(module) for op in walk(kernel)):
        if not isinstance(op, tile.LoadOp) or not isinstance(op.view.owner, tile.LocalOp):
            continue
        row = op.position[0]
        if isinstance(row, int):
            continue
        if _is_grid_index(row):
            counts.add(1)
        elif isinstance(row.owner, arith.FloorDivSIOp) and _is_grid_index(row.owner.lhs):
            divisor = row.owner.rhs.owner
            if isinstance(divisor, arith.ConstantOp):
                counts.add(interface.integer_of(divisor.value) or 1)
    return counts.pop() if len(counts) == 1 else None


def minimum_vector_cores(module: ModuleOp) -> int:
    """If all the items of an inner grid use row 0 of a tile.local, each needs a core of its own."""
    count = 1
    grids = (op for kernel in dependent_kernels(module) for op in walk(kernel))
    for grid in (op for op in grids if isinstance(op, tile.GridOp)):
        loads = [op for op in grid.walk() if isinstance(op, tile.LoadOp) and op.position[0] == 0]
        views = [load.view.owner for load in loads]
        is_shared = any(isinstance(x, tile.LocalOp) and not grid.is_ancestor(x) for x in views)
        if is_shared and grid.steps == [1] and isinstance(grid.bounds[0], int) and _is_inner(grid):
            count = max(count, grid.bounds[0])
    return count


def _is_inner(grid: tile.GridOp) -> bool:
    outer = grid.parent_op()
    while outer is not None and not isinstance(outer, tile.GridOp):
        outer = outer.parent_op()
    return outer is not None


def _is_grid_index(value: SSAValue) -> bool:
    return isinstance(value.owner, Block) and isinstance(value.owner.parent_op(), tile.GridOp)


def record_assumptions(module: ModuleOp, vector_cores_per_cube: int) -> None:
    count = IntegerAttr(vector_cores_per_cube, i64)
    module.attributes[ASSUMES] = DictionaryAttr({_VECTOR_CORES: count})


def check_assumptions(module: ModuleOp, target: Target) -> None:
    record = module.attributes.get(ASSUMES, DictionaryAttr({}))
    if not isinstance(record, DictionaryAttr):
        raise error_at(module, f"{ASSUMES} must be a dictionary")
    for key, value in record.data.items():
        assumed = interface.integer_of(value)
        if key != _VECTOR_CORES or assumed is None:
            raise error_at(module, f"{ASSUMES} takes only a whole number for {_VECTOR_CORES}")
        actual = target.chip.vector_cores_per_cube
        if assumed != actual:
            raise error_at(
                module,
                f"this IR assumes a target with {key} = {assumed}, but {target.name} has "
                f"{actual}; compile the model for that target from its source",
            )
