"""Lowers the tiles that loops carry, and that branches give."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

from xdsl.dialects import scf
from xdsl.dialects.builtin import IndexType, i1
from xdsl.ir import Block, Operation, OpResult, SSAValue

from ...analysis import tile_units
from ...dialects import tile
from ...dialects.common.diagnostics import error_at
from ...dialects.common.emitter import Int, compute, maximum
from ...dialects.tile import TileType
from . import aliasing
from .control import yielded_by
from .matmuls import MatmulLowering
from .overlay import Overlay
from .vector_math import VectorTile


@dataclass(frozen=True)
class _Carried:
    """One of the values that a loop carries."""

    argument: SSAValue
    initial: SSAValue
    yielded: SSAValue
    result: SSAValue


class CarriedLowering(MatmulLowering):
    def lower_branch(self, op: scf.IfOp) -> None:
        """Each side copies its tiles into buffers that both share, and gives their extents."""
        ints: list[OpResult] = []
        overlays: dict[OpResult, Overlay] = {}
        for result in op.results:
            if result.type == IndexType():
                ints.append(result)
            elif not isinstance(result.type, TileType):
                raise error_at(op, f"scf.if gives indices and tiles only, not {result.type}")
            elif result in self.on_vector:
                overlays[result] = Overlay.empty(self.ub, result.type.shape, result.type.element)

        def results_of(block: Block) -> list[Int]:
            numbers = [self.int_of(yielded_by(block)[result.index]) for result in ints]
            for result, overlay in overlays.items():
                value = self.operand(cast(Operation, block.last_op), result.index)
                overlay.write(value)
                numbers += value.extents
            return numbers

        numbers = iter(self.branch_ints(op, results_of))
        for result in ints:
            self.ints[result] = next(numbers)
        for result, overlay in overlays.items():
            rows = maximum(next(numbers), 0)
            columns = maximum(next(numbers), 0)
            self.tiles[result] = overlay.cut_to((rows, columns)).read()

    def lower_loop(self, op: scf.ForOp, start: Int, stop: Int, step: Int) -> None:
        """Tiles are carried in place; indices, and whether sums are fresh, as loop arguments."""
        block = op.body.block
        ints: list[_Carried] = []
        sums: list[_Carried] = []
        overlays: dict[_Carried, Overlay] = {}
        for slot in map(_Carried, block.args[1:], op.iter_args, yielded_by(block), op.results):
            type = slot.argument.type
            if type in (IndexType(), i1):
                ints.append(slot)
            elif not isinstance(type, TileType):
                raise error_at(op, f"scf.for carries indices and tiles only, not {type}")
            elif tile_units.is_sums(slot.argument):
                sums.append(slot)
                self.sums[slot.argument] = self.starting_sums(slot.initial, op)
            elif slot.argument in self.on_vector:
                initial = self.operand(op, op.operands.index(slot.initial))
                overlays[slot] = Overlay.copy_of(self.ub, initial)

        def body(counter: Int, values: Sequence[Int]) -> list[Int]:
            self.ints[block.args[0]] = counter
            for slot, value in zip(ints, values[: len(ints)], strict=True):
                self.ints[slot.argument] = value
            for slot, fresh in zip(sums, values[len(ints) :], strict=True):
                self.sums[slot.argument] = replace(self.sums[slot.argument], fresh=fresh)
            for slot, overlay in overlays.items():
                self.tiles[slot.argument] = overlay.read()
            self.lower_trip(block, overlays)
            numbers = [self.ints[slot.yielded] for slot in ints]
            return numbers + [self.sums[slot.yielded].fresh for slot in sums]

        numbers = [self.ints[slot.initial] for slot in ints]
        numbers += [self.sums[slot.argument].fresh for slot in sums]
        results = self.carry_ints((start, stop, step), numbers, body)
        for slot, value in zip(ints, results[: len(ints)], strict=True):
            self.ints[slot.result] = value
        for slot, fresh in zip(sums, results[len(ints) :], strict=True):
            final = self.sums[slot.yielded]
            is_in_place = final.buffer is self.sums[slot.argument].buffer
            if not is_in_place or self.limits.has_tail(slot.result):
                raise error_at(
                    op, "the cube cannot carry these sums in place; run tile-stage-transfers"
                )
            self.sums[slot.result] = replace(final, fresh=fresh)
        for slot, overlay in overlays.items():
            self.tiles[slot.result] = overlay.cut_to(self.fixed_extents(slot)).read()

    def lower_trip(self, block: Block, overlays: Mapping[_Carried, Overlay]) -> None:
        """A carried tile gets its new value as soon as nothing reads the old one any more."""
        early: dict[Operation, list[_Carried]] = {}
        late = dict(overlays)
        for slot, overlay in overlays.items():
            maker = slot.yielded.owner
            if not isinstance(maker, tile.ElementwiseOp) or maker.parent is not block:
                continue
            reader = aliasing.last_reader(slot.argument, block, self.position) or maker
            if reader is block.last_op:
                continue
            last = max(maker, reader, key=self.position.__getitem__)
            early.setdefault(last, []).append(slot)
            del late[slot]
            is_whole = (
                overlay.extents == overlay.shape and overlay.matrix.element is overlay.element
            )
            if last is maker and is_whole and maker not in self.destinations:
                self.destinations[maker] = overlay.matrix
        for op in block.ops:
            self.lower_operation(op)
            for slot in early.get(op, ()):
                if self.tiles[slot.yielded].matrix is not overlays[slot].matrix:
                    overlays[slot].write(self.tiles[slot.yielded])
        self.update_in_place(late)

    def fixed_extents(self, slot: _Carried) -> tuple[Int, Int]:
        """How far the limits that hold in every trip let a carried tile reach."""
        if not self.limits.has_tail(slot.result):
            return self.tiles[slot.yielded].extents
        rows = self.limits.fixed_extent(slot.result, 0, self.int_of, compute)
        columns = self.limits.fixed_extent(slot.result, 1, self.int_of, compute)
        return rows, columns

    def update_in_place(self, overlays: Mapping[_Carried, Overlay]) -> None:
        changed = [slot for slot in overlays if slot.yielded is not slot.argument]
        overwritten = {overlays[slot].matrix.buffer for slot in changed}
        values: list[VectorTile] = []
        for slot in changed:
            value = self.tiles[slot.yielded]
            if value.matrix is not None and value.matrix.buffer in overwritten:
                # A tile that moves to another slot must be saved before its own is overwritten.
                value = Overlay.copy_of(self.ub, value).read()
            values.append(value)
        for slot, value in zip(changed, values, strict=True):
            overlays[slot].write(value)
