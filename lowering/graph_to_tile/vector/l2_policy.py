"""Which transfers pass L2 by.

For a vector kernel, that is only safe to decide if its results alone overflow L2, since nothing
that it reads would be left there anyway. Such a kernel keeps as much of its results as fits, and
writes the rest through. That share is spread evenly, so that HBM has work while the vector unit
does.
"""

from collections.abc import Mapping

from xdsl.ir import SSAValue

from ....analysis.cost.matmul import LINE_BYTES
from ....analysis.graph.indexing import Access
from ....dialects.common import sizes
from ....dialects.common.emitter import Emitter, Int, compute, maximum, minimum
from ..frame import Frame
from ..kernel import Machine

_SHARES = 31
_FILL = 0.95
"""The sets of L2 fill unevenly."""


def overflows_l2(host: Emitter, machine: Machine) -> Int:
    """On the host: 1 if the program reads so much that nothing stays in L2 until its next run."""
    read = sum(
        sizes.product(map(space.extent, sorted(axes))) * (repeats * node.element.size_bytes)
        for space, repeats in machine.program.items()
        for node, axes in zip(space.nodes, space.axes_of, strict=True)
        if node.reads
    )
    memory = machine.target.memory
    return minimum(maximum(host.size(read) - int(memory.l2_bytes * memory.l2_usable_share), 0), 1)


def bypasses(frame: Frame, machine: Machine) -> Mapping[tuple[SSAValue, Access], Int]:
    """For each pointer and access that may bypass L2, whether this tile's does."""
    kernel, space = frame.kernel, frame.space
    everywhere, memory = set(space.parallel_axes), machine.target.memory
    result_bytes = sum(
        sizes.product(space.extents[axis] for axis in store.access.axes) * store.element.size_bytes
        for store in space.stores
    )
    loads = [node for node in space.nodes if node.kind == "load" and everywhere <= node.access.axes]
    # Without L2, each piece of a line would be a trip to HBM of its own.
    if not all(
        part.access.stride(frame.axes[1]) == 1
        and frame.shape[1] * part.element.size_bytes >= LINE_BYTES
        for part in (*loads, *space.stores)
        if frame.axes[1] in part.access.axes
    ):
        return {}
    room = int(memory.l2_bytes * memory.l2_usable_share)
    size = maximum(kernel.host.size(result_bytes), 1)
    fitting = int(_FILL * room * _SHARES) // size
    kept = kernel.parameter(
        kernel.host.select(compute("sle", size, room), _SHARES, fitting), "kept"
    )
    if kept == _SHARES:
        return {}
    # With a prime count, each core meets every turn. The factor keeps neighbouring tiles apart.
    steps = dict(zip(frame.axes, frame.steps, strict=True))
    tile = sum(at // steps.get(axis, 1) for axis, at in frame.position.items())
    turn = compute("remsi", tile * 13, _SHARES)
    reads, writes = minimum(_SHARES - kept, 1), kernel.body.select(compute("slt", turn, kept), 0, 1)
    return {
        **{(kernel.sources[node.source], node.access): reads for node in loads},
        **{(kernel.outputs[store.output], store.access): writes for store in space.stores},
    }
