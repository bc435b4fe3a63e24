"""How many vector cores are worth starting for a small kernel."""

from ...passes.emitter import Emitter, Int, least, most
from ...passes.graph.space import Space
from .kernel import Machine

_EIGHTHS = (1, 2, 3, 4, 6, 8)
_CYCLES_PER_NODE = 2 / 64
_LONG_FUNCTIONS = {"erf": 10, "tanh": 10, "sin": 18, "cos": 18}
"""As so many plain nodes."""
_PACK, _SCALE = 512, 1024


def cores_worth_starting(host: Emitter, machine: Machine, space: Space) -> Int:
    """Each core shortens the work, but starts later than the one before it. Where a launch is
    shared with other kernels its cores start anyway, so this is for a kernel that is alone."""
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
    return most(least(*costs) % _PACK, 1)
