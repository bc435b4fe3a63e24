"""Into how many stretches attention cuts each item's keys, so that more cores have work."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import SSAValue

from ...dialects import tile
from ...dialects.common.emitter import Int, ceil_div, compute, item, maximum, minimum
from ...lowering.graph_to_tile.attention.results import PARTIAL_ROWS
from ...lowering.graph_to_tile.kernel import KernelBuilder, Machine

SPLITS = (2, 3, 4, 6, 8, 12, 16, 24)
MIN_SPLIT_KEYS = 512
"""A context up to this long is never split, so its bits do not depend on the batch."""
_ITEM_CYCLES = 1500
_JOIN_CYCLES = 1500
"""What a vector core takes to join the parts of one query."""
_LAUNCH_CYCLES = 8000
"""For the kernel that joins. Where the launch decides on the splits, it is there anyway."""
_PACK = 32


@dataclass(frozen=True)
class SplitCost:
    machine: Machine
    cycles_per_key: int
    items: Int
    queries: Int
    cubes: Int

    def best(self, mean: Int, longest: Int, longest_items: Int) -> Int:
        """For contexts of this mean length, where `longest_items` of the items have the longest."""

        is_fixed = all(isinstance(x, int) for x in (longest, self.items, self.cubes))
        is_short = 1 - minimum(maximum(longest - MIN_SPLIT_KEYS, 0), 1)

        def waves(items: Int, length: Int, splits: int) -> Int:
            each = ceil_div(length, splits) * self.cycles_per_key + _ITEM_CYCLES
            return ceil_div(items * splits, self.cubes) * each

        def cost(splits: int) -> Int:
            cycles = maximum(waves(self.items, mean, splits), waves(longest_items, longest, splits))
            if splits > 1:
                vectors = self.cubes * self.machine.target.chip.vector_cores_per_cube
                joining = ceil_div(self.queries, vectors) * _JOIN_CYCLES
                overflows = minimum(maximum(self.queries * splits - PARTIAL_ROWS, 0), 1)
                cycles = cycles + joining + _LAUNCH_CYCLES * is_fixed
                cycles = cycles + maximum(overflows, is_short) * 2**40
            return cycles * _PACK + splits

        return maximum(compute("remsi", minimum(*map(cost, (1, *SPLITS))), _PACK), 1)

    def emit_from_lengths(self, kernel: KernelBuilder, sequences: Int, capacity: Int) -> None:
        """A tiling kernel, which reads each sequence's length. All the sizes are host values."""
        body = kernel.body
        items, queries, cubes, count, limit = (
            kernel.parameter(size, "size")
            for size in (self.items, self.queries, self.cubes, sequences, capacity)
        )
        lengths = kernel.strided(kernel.sources[0], 0, (count, 1), (1, 1))

        def add(index: Int, carried: Sequence[SSAValue]) -> list[SSAValue]:
            loaded = body.index(body.emit(tile.IndexOp([lengths, item(index), 0])).result)
            length, (total, longest) = minimum(maximum(loaded, 0), limit), map(body.index, carried)
            return [body.value(total + length), body.value(maximum(longest, length))]

        total, longest = (
            body.index(x, 0) for x in body.carry(0, count, 1, [body.value(0)] * 2, add)
        )
        inside = SplitCost(self.machine, self.cycles_per_key, items, queries, cubes)
        splits = inside.best(total // maximum(count, 1), longest, items // maximum(count, 1))
        body.emit(
            tile.StoreIndexOp(
                [item(splits), kernel.strided(kernel.outputs[0], 0, (1, 1), (1, 1)), 0, 0]
            )
        )
