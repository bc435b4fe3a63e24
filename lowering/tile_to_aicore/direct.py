"""Finds the scratch that can stay on the chip, on a target with direct paths."""

from dataclasses import dataclass

from xdsl.ir import Operation

from ...analysis import tile_units
from ...dialects import tile
from ...dialects.common.traversal import users, walk


@dataclass(frozen=True)
class Handover:
    """Scratch that one store fills and one load reads."""

    scratch: tile.ScratchOp
    store: tile.StoreOp
    load: tile.LoadOp

    @property
    def grid(self) -> tile.GridOp | None:
        """The grid that deals the loaded rows to the vector cores."""
        around = self.load.parent_op()
        is_inner = self.load.parent is not self.scratch.parent
        return around if is_inner and isinstance(around, tile.GridOp) else None


def _handovers(kernel: tile.KernelOp) -> list[Handover]:
    found: list[Handover] = []
    for scratch in (op for op in walk(kernel) if isinstance(op, tile.ScratchOp)):
        using = list(users(scratch.result))
        block = scratch.parent
        stores = [op for op in using if isinstance(op, tile.StoreOp)]
        loads = [op for op in using if isinstance(op, tile.LoadOp)]
        if block is None or not len(using) == 2 * len(stores) == 2 * len(loads) == 2:
            continue
        order = list(block.ops)
        first, second = (
            order.index(block.find_ancestor_op_in_block(op) or op) for op in (*stores, *loads)
        )
        widths = {tile.tile_type(x).shape[1] for x in (stores[0].value, loads[0].result)}
        columns = {op.position[1] for op in (*stores, *loads)}
        if first < second and columns == {0} and widths == {scratch.holds.shape[1]} != {1}:
            found.append(Handover(scratch, stores[0], loads[0]))
    return found


def _grids_around(op: Operation) -> int:
    parent = op.parent_op()
    return 0 if parent is None else isinstance(parent, tile.GridOp) + _grids_around(parent)


def _feeds_matmuls(load: tile.LoadOp) -> list[bool]:
    pending = [load.result]
    found: list[bool] = []
    for value in pending:
        for use in value.uses:
            if isinstance(use.operation, tile.TransposeOp):
                pending.append(use.operation.result)
            else:
                found.append(isinstance(use.operation, tile.MatmulOp) and use.index < 2)
    return found


def results_to_ub(kernel: tile.KernelOp) -> list[Handover]:
    """A whole result, which the vector cores load whole or a few rows for each step of a grid."""

    def is_direct(handover: Handover) -> bool:
        scratch = handover.scratch
        store = handover.store
        load = handover.load
        grid = handover.grid
        rows = [0] if grid is None else list(grid.body.block.args) or [0]
        return (
            tile_units.match_fixpipe(store) is not None
            and store.parent is scratch.parent
            and (store.position, store.value.type) == ([0, 0], scratch.holds)
            and [load.position[0]] == rows
            and not any(_feeds_matmuls(load))
            and (grid or load).parent is scratch.parent
            and (grid is None or _grids_around(grid) == 1)
        )

    return list(filter(is_direct, _handovers(kernel)))


def operands_to_l1(kernel: tile.KernelOp) -> list[Handover]:
    """Rows that the vector cores store, of a matrix that only matmuls load, and whole."""
    position = {op: index for index, op in enumerate(walk(kernel))}

    def is_direct(handover: Handover) -> bool:
        scratch = handover.scratch
        store = handover.store
        load = handover.load
        # The store pads the last block of each row, so it must know how wide the load is.
        width = load.size[1]
        is_known = (
            isinstance(width, int)
            or not isinstance(width.owner, Operation)
            or position[width.owner] < position[store]
        )
        return (
            tile_units.match_fixpipe(store) is None
            and load.parent is scratch.parent
            and (load.position, load.type) == ([0, 0], scratch.holds)
            and set(_feeds_matmuls(load)) == {True}
            and is_known
        )

    return list(filter(is_direct, _handovers(kernel)))
