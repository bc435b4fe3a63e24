"""Moves the scale of a stored matmul result to the vector cores, since the fixpipe has none.

The general staging would do that too. But it would hold the whole tile in UB, and leave the store
to one vector core, which the other could not then read from scratch without a race.
"""

from dataclasses import dataclass

from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from ....analysis.tile_units import is_sums
from ....dialects import tile
from ....dialects.common.editing import inserter_before, remove_dead_code
from ....dialects.common.elements import Element
from ....dialects.common.traversal import users, walk
from ....dialects.tile import TileBuilder, tile_type

_ELEMENTS_AT_ONCE = 4096


@dataclass(frozen=True)
class _Scaling:
    factor: float
    has_relu: bool

    def apply(self, build: TileBuilder, sums: SSAValue) -> SSAValue:
        scaled = build.apply("mul", sums, self.factor)
        return build.apply("relu", scaled) if self.has_relu else scaled


def move_scales(kernel: tile.KernelOp) -> None:
    stores = [op for op in walk(kernel) if isinstance(op, tile.StoreOp)]
    scaled = {store: found for store in stores if (found := _match(store.value)) is not None}
    for view in dict.fromkeys(store.view for store in scaled):
        own = {store: scaled[store] for store in scaled if store.view is view}
        if not _scale_after_loading(view, own):
            for store, (sums, scaling) in own.items():
                _scale_in_parts(store, sums, scaling)
    if scaled:
        remove_dead_code(kernel.body.block)


def _match(value: SSAValue) -> tuple[SSAValue, _Scaling] | None:
    """`value` is cast(relu(sums * number)), where the cast and the ReLU are optional."""
    op = value.owner
    if isinstance(op, tile.CastOp):
        op = op.source.owner
    has_relu = isinstance(op, tile.ELEMENTWISE["relu"])
    if isinstance(op, tile.ELEMENTWISE["relu"]):
        op = op.source.owner
    if not isinstance(op, tile.ELEMENTWISE["mul"]) or op.type.element is not Element.F32:
        return None
    if isinstance(op.rhs.owner, tile.SplatOp) and op.lhs.type == op.type and is_sums(op.lhs):
        return op.lhs, _Scaling(op.rhs.owner.number, has_relu)
    return None


def _scale_after_loading(
    view: SSAValue, stores: dict[tile.StoreOp, tuple[SSAValue, _Scaling]]
) -> bool:
    """For scratch that only these stores fill, all in the same way. Returns whether it is such."""
    scalings = {scaling for _, scaling in stores.values()}
    others = [op for op in users(view) if op not in stores]
    loads = [op for op in others if isinstance(op, tile.LoadOp) and op.padding is None]
    is_wide_scratch = (
        isinstance(view.owner, tile.ScratchOp) and view.owner.holds.element is Element.F32
    )
    if not is_wide_scratch or len(scalings) > 1 or len(loads) < len(others):
        return False
    (scaling,) = scalings
    for store, (sums, _) in stores.items():
        store.value = sums
    for load in loads:
        unscaled = load.clone()
        build = TileBuilder(inserter_before(load), load.location)
        load.result.replace_all_uses_with(scaling.apply(build, build.emit(unscaled).result))
        Rewriter.erase_op(load)
    return True


def _scale_in_parts(store: tile.StoreOp, sums: SSAValue, scaling: _Scaling) -> None:
    build = TileBuilder(inserter_before(store), store.location)
    rows, columns = tile_type(sums).shape
    part_rows = min(max(_ELEMENTS_AT_ONCE // columns, 2), rows)
    *outer, first_row, first_column = (
        x if isinstance(x, int) else build.index(x) for x in store.position
    )
    scratch = build.emit(tile.ScratchOp(tile_type(sums))).result
    build.store(sums, scratch, (0, 0))
    with build.loop(0, rows, part_rows) as row:
        part = scaling.apply(build, build.load(scratch, (row, 0), (part_rows, columns)))
        result = build.cast(part, tile_type(store.value).element)
        build.store(result, store.view, (*outer, first_row + row, first_column))
    Rewriter.erase_op(store)
