"""How many cores are worth starting for little work. Each one more lengthens the launch, and every
barrier."""

import itertools
from collections.abc import Iterable, Iterator

from ...dialects import graph
from ...dialects.common import sizes
from ...dialects.common.elements import Element
from ...dialects.common.emitter import Emitter, Int, compute, maximum, minimum
from ...dialects.common.sizes import Size
from ...lowering.graph_to_tile.kernel import Machine
from ...targets import Target
from ..graph.space import Space

_EIGHTHS = (1, 2, 3, 4, 6, 8)
_SIXTHS = (2, 3, 4, 6)
_CYCLES_PER_NODE = 2 / 64
_LONG_FUNCTIONS = {"erf": 10, "tanh": 10, "sin": 18, "cos": 18}
"""As so many plain nodes."""
_PACK, _SCALE = 512, 1024
_FINE_SCALE = 2**16


def cores_worth_starting(host: Emitter, machine: Machine, space: Space) -> Int:
    """The vector cores for a kernel that has a launch to itself."""
    target, elements = machine.target, 1
    for extent in space.extents:
        elements = elements * host.size(extent)
    axes = max(space.axes_of, key=len)
    whole = [node for node, own in zip(space.nodes, space.axes_of, strict=True) if own == axes]
    loads = (
        sum(n.element.size_bytes for n in whole if n.reads) / target.transfer.miss_bytes_per_cycle
    )
    work = _CYCLES_PER_NODE * sum(_LONG_FUNCTIONS.get(n.function, 1) for n in whole if not n.reads)
    cycles = elements * round((loads + work) * _SCALE) // _SCALE
    each = round(target.cycles(target.launch.per_core_us))
    counts = {max(machine.vector_cores * eighths // 8, 1) for eighths in _EIGHTHS}
    costs = ((cycles // n + each * n) * _PACK + n for n in sorted(counts))
    return maximum(minimum(*costs) % _PACK, 1)


def cubes_worth_joining(host: Emitter, machine: Machine, fusions: Iterable[graph.FusionOp]) -> Int:
    """The cube cores, each with its vector cores, for all the kernels of a program."""
    target, spaces = machine.target, machine.program
    rates: dict[Size, float] = {}
    for space, repeats in spaces.items():
        for axes, cycles in _work(target, space):
            count = sizes.product(map(space.extent, sorted(axes)))
            rates[count] = rates.get(count, 0) + repeats * cycles
    work: Int = 0
    for count, cycles in rates.items():
        work = work + host.size(count) * round(cycles * _FINE_SCALE)
    barriers_us = (_longest_chain(fusions) - 1) * target.sync.all_core_signal_us
    if any(space.dot is not None for space in spaces) and not target.features.combined_core:
        each_us = barriers_us + target.launch.mix_per_block_us
    else:
        each_us = (barriers_us + target.launch.per_core_us) * target.chip.vector_cores_per_cube
    counts = sorted({max(machine.cube_cores * sixths // 6, 1) for sixths in _SIXTHS})
    chosen: Int = counts[0]
    # n cores take work / n + each * n, so two counts break even at this much work.
    for fewer, more in itertools.pairwise(counts):
        even = round(target.cycles(each_us) * fewer * more * _FINE_SCALE)
        chosen = host.select(compute("sge", work, even), more, chosen)
    return chosen


def _work(target: Target, space: Space) -> Iterator[tuple[frozenset[int], float]]:
    """Axes, and one core's cycles for each point on them."""
    per_byte = 1 / target.transfer.miss_bytes_per_cycle
    for node, own in zip(space.nodes, space.axes_of, strict=True):
        axes = own.union(*(space.axes_of[argument] for argument in node.arguments))
        if node.reads:
            yield axes, node.element.size_bytes * per_byte
        elif node.kind in ("dot", "scores"):
            yield axes, 1 / target.cube.macs_per_cycle(Element(node.function))
        else:
            yield axes, _CYCLES_PER_NODE * _LONG_FUNCTIONS.get(node.function, 1)
    for store in space.stores:
        yield store.access.axes, store.element.size_bytes * per_byte


def _longest_chain(fusions: Iterable[graph.FusionOp]) -> int:
    """Independent kernels need no barrier between them."""
    depths: dict[object, int] = {}
    for op in fusions:
        depths[op] = 1 + max((depths.get(x.owner, 0) for x in op.operands), default=0)
    return max(depths.values())
