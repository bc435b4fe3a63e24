"""Walks a kernel's body: its grids and loops, and the tiles that they load, carry and store."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue

from ...common import scalars
from ...common.diagnostics import error_at
from ...common.elements import Array, Element
from ...common.interpreter import Interpreter, Step, trips
from ..bits import BitcastOp, BitwiseOp, ShiftOp
from ..compute import (
    BroadcastOp,
    CastOp,
    ElementwiseOp,
    FromIndexOp,
    IotaOp,
    MaskOp,
    MatmulOp,
    ReduceOp,
    SplatOp,
    TransposeOp,
)
from ..limits import KernelLimits
from ..memory import (
    LoadOp,
    LocalOp,
    PackedViewOp,
    ScratchOp,
    StoreOp,
    UncachedOp,
    ViewOp,
    WorkspaceOp,
)
from ..pieces import AssembleOp, ElementOp, PieceOp, PutOp, StorePartOp
from ..steered import GatherOp, IndexOp, LookupOp, ScatterOp, StackOp, StoreIndexOp
from ..structure import WRAPPING_INTEGERS, GridOp
from ..types import TileOp, TileType
from ..windows import PaddedLoadOp, PatchesOp, RowsOp
from . import pieces, steered, tiles, windows
from .views import Memory, View, fresh_memory, fresh_view, unpacked_view


class KernelInterpreter(Interpreter):
    """An index is an int, a tile an array as `tiles` describes, and a `tile.local` a list with one
    view for each vector core."""

    def __init__(self, body: Block, blocks: int, vector_cores: int):
        super().__init__()
        self.body = body
        self.blocks = blocks
        self.vector_cores = vector_cores
        self.block = 0
        self.grid_depth = 0
        self.core: int | None = None
        """The vector core that has the item of an inner grid. Outside one, all of them run."""
        self.busy_blocks = 1
        self.assemblies: list[pieces.Assembly] = []

    def run_blocks(self, arguments: Sequence[int | Memory]) -> None:
        # A block that gets no item of any grid would only repeat what the first one did.
        while self.block < min(self.blocks, self.busy_blocks):
            self.run(self.body, arguments)
            self.block += 1

    def prepare(self, op: Operation) -> Step:
        values = self.values
        match op:
            case TileOp():
                return self.assigning(op, self._prepare_tile(op))
            case GridOp():
                return partial(self._run_grid, op)
            case ViewOp():
                return self.assigning(op, self._prepare_view(op))
            case PackedViewOp():
                return self.assigning(op, cache(lambda: unpacked_view(op, values[op.pointer])))
            case UncachedOp():
                return self.assigning(op, lambda: values[op.view])
            case ScratchOp():
                return self.assigning(op, lambda: fresh_view(op))
            case LocalOp():
                cores = range(self.vector_cores)
                return self.assigning(op, lambda: [fresh_view(op) for _ in cores])
            case IndexOp():
                return self.assigning(op, lambda: steered.load_index(op, values))
            case StoreOp():
                return self._prepare_store(op)
            case ScatterOp():
                return lambda: steered.scatter(op, values, self._tile(op.value)[0])
            case StoreIndexOp():
                return lambda: steered.store_index(op, values)
            case WorkspaceOp():
                return self.assigning(op, lambda: fresh_memory(op, op.element, op.count))
            case PieceOp() | PutOp():
                return partial(self._put, op)
            case ElementOp():
                return self.assigning(
                    op, lambda: pieces.element(op, self._tile(op.source), values.of(op.place))
                )
            case StorePartOp():
                return lambda: pieces.store_part(
                    op, self._tile(op.value), values[op.view], values.of(op.place)
                )
            case _:
                return super().prepare(op)

    def _tile(self, value: SSAValue) -> Array:
        """A tile as the cores that are running hold it."""
        tile: Array = self.values[value]
        if self.core is None or len(tile) == 1:
            return tile
        return tile[self.core : self.core + 1]

    def _views(self, value: SSAValue) -> list[View]:
        """One view of shared memory, or a local's view for each core that is running."""
        views: View | list[View] = self.values[value]
        if isinstance(views, View):
            return [views]
        return views if self.core is None else [views[self.core]]

    def _prepare_tile(self, op: TileOp) -> Callable[[], Array]:
        values = self.values
        match op:
            case LoadOp():
                return self._prepare_load(op)
            case GatherOp():
                return lambda: steered.gather(op, values)
            case LookupOp():
                return lambda: steered.lookup(op, values, *map(self._tile, op.operands[:2]))
            case PatchesOp():
                return lambda: windows.patches(op, values)
            case PaddedLoadOp():
                return lambda: windows.padded_load(op, values)
            case StackOp():
                return partial(self._stack, op)
            case AssembleOp():
                return partial(self._assemble, op)
            case SplatOp():
                return cache(lambda: tiles.filled(op.number, op.type))
            case IotaOp():
                return cache(lambda: np.arange(max(op.type.shape)).reshape(1, *op.type.shape))
            case FromIndexOp():
                index = op.index
                return lambda: np.full((1, 1, 1), steered.as_i32(op, values[index]))
            case BroadcastOp():
                size = op.size
                return lambda: tiles.broadcast(op, self._tile(op.source), values.of(size))
            case MaskOp():
                bound = op.bound
                return lambda: tiles.mask(op, self._tile(op.source), values[bound])
            case _:
                function = _function_of_tiles(op)
                operands = tuple(op.operands)
                kernel = self.body.parent_op()
                if (
                    op.type.element is Element.I32
                    and kernel
                    and WRAPPING_INTEGERS in kernel.attributes
                ):
                    return lambda: tiles.wrapped(function(*map(self._tile, operands)))
                return lambda: function(*map(self._tile, operands))

    def _prepare_view(self, op: ViewOp) -> Callable[[], View]:
        values = self.values
        pointer = op.pointer
        offset = op.offset
        shape = op.shape
        strides = op.strides
        return lambda: View(values[pointer], values[offset], values.of(shape), values.of(strides))

    def _prepare_load(self, op: LoadOp) -> Callable[[], Array]:
        view = op.view
        position_items = op.position
        size_items = op.size
        capacity = op.type.shape
        padding = None if op.padding is None else tiles.filled(op.padding, op.type)

        def load() -> Array:
            position = self.values.of(position_items)
            size = list(map(min, capacity, self.values.of(size_items)))
            parts = [own.read(op, position, size) for own in self._views(view)]
            tile = parts[0][np.newaxis] if len(parts) == 1 else np.stack(parts)
            return tile if padding is None else tiles.overlaid(padding, tile)

        return load

    def _prepare_store(self, op: StoreOp) -> Step:
        value, view = op.operands[:2]
        position_items = op.position
        resizes_scratch = op.resizes_scratch

        def store() -> None:
            tile = self._tile(value)
            position = self.values.of(position_items)
            views = self._views(view)
            for core, own in enumerate(views):
                own.write(op, position, tile[core % len(tile)])
            if resizes_scratch:
                shape = views[0].extents(position, tiles.extents(tile))
                self.values[view] = replace(views[0], shape=shape)

        return store

    def _run_grid(self, op: GridOp) -> None:
        bounds = self.values.of(op.bounds)
        steps = self.values.of(op.steps)
        axes = [trips(op, 0, bound, step) for bound, step in zip(bounds, steps, strict=True)]
        numbers = trips(op, 0, math.prod(map(len, axes)), 1)
        if self.grid_depth == 0:
            self.busy_blocks = max(self.busy_blocks, len(numbers))
            numbers = numbers[self.block :: self.blocks]
        deals_to_cores = self.grid_depth == 1
        self.grid_depth += 1
        for number in numbers:
            if deals_to_cores:
                self.core = number % self.vector_cores
            self.run(op.body.block, _grid_indices(axes, number))
        self.grid_depth -= 1
        if deals_to_cores:
            self.core = None

    def _stack(self, op: StackOp) -> Array:
        bound, step = self.values.of(op.items)
        rows = max(min(bound, op.type.shape[0]), 0)
        pieces: list[Array] = []
        for row in trips(op, 0, rows, step):
            (piece,) = self.run(op.body.block, [row])
            wanted = min(step, rows - row)
            height, width = tiles.extents(piece)
            if height < wanted:
                raise error_at(op, f"the piece at row {row} has {height} rows, not {wanted}")
            if pieces and width != tiles.extents(pieces[0])[1]:
                raise error_at(op, f"the piece at row {row} is not as wide as the first")
            pieces.append(piece[:, :wanted])
        if pieces:
            return np.concatenate(pieces, axis=1)
        return tiles.filled(0, op.type)[:, :0, : self._fixed_extent(op.result, 1)]

    def _assemble(self, op: AssembleOp) -> Array:
        self.assemblies.append(pieces.Assembly(op, self.values.of(op.size)))
        self.run(op.body.block)
        return self.assemblies.pop().finished()

    def _put(self, op: PieceOp | PutOp) -> None:
        if isinstance(op, PieceOp):
            view: View = self.values[op.view]
            part = view.read(op, (0, 0), view.shape)
        else:
            part = np.full((1, 1), steered.as_i32(op, self.values[op.value]))
        self.assemblies[-1].put(op, self.values.of(op.place), part)

    def carry(self, loop: scf.ForOp, carried: list[Any], yielded: list[Any]) -> list[Any]:
        return [
            tiles.overlaid(old, new) if isinstance(result.type, TileType) else new
            for result, old, new in zip(loop.results, carried, yielded, strict=True)
        ]

    def leave(self, loop: scf.ForOp, carried: list[Any]) -> list[Any]:
        results = list(carried)
        for slot, result in enumerate(loop.results):
            if isinstance(result.type, TileType):
                rows = self._fixed_extent(result, 0)
                columns = self._fixed_extent(result, 1)
                results[slot] = carried[slot][:, :rows, :columns]
        return results

    @cached_property
    def _limits(self) -> KernelLimits:
        return KernelLimits(self.body)

    def _fixed_extent(self, result: SSAValue, axis: int) -> int:
        return self._limits.fixed_extent(result, axis, self.values.__getitem__, _compute)


def _compute(kind: str, a: int, b: int) -> int:
    return scalars.BINARY[kind](a, b)


def _grid_indices(axes: Sequence[range], number: int) -> list[int]:
    """The indices of a grid's item. The last one changes fastest."""
    indices: list[int] = []
    for axis in reversed(axes):
        number, place = divmod(number, len(axis))
        indices.append(axis[place])
    return indices[::-1]


def _function_of_tiles(op: TileOp) -> Callable[..., Array]:
    match op:
        case ElementwiseOp() | BitwiseOp():
            return tiles.elementwise(op)
        case BitcastOp():
            return partial(tiles.bitcast, op)
        case RowsOp():
            return partial(windows.some_rows, op)
        case ShiftOp():
            return partial(tiles.shift, op)
        case ReduceOp():
            return tiles.reduce(op)
        case CastOp():
            return partial(tiles.cast, op)
        case TransposeOp():
            return partial(np.swapaxes, axis1=1, axis2=2)
        case MatmulOp():
            return tiles.matmul
        case _:
            raise error_at(op, f"the evaluator does not know {op.name}")
