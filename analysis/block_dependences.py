"""Which operations of a block must wait for which, at any level."""

from dataclasses import dataclass
from itertools import product

from xdsl.ir import Block, Operation, SSAValue

from ..dialects import aicore, tile
from ..dialects.aicore import Pipe
from ..dialects.common.kernels import InvocationBase
from ..dialects.common.traversal import repeats, walk
from .aicore.dependences import effects_of, find_dependences
from .footprints import Footprint, Footprints, may_share_bytes


@dataclass(frozen=True)
class Dependence:
    """`before` must be complete when `after` starts: one of them writes what the other touches."""

    before: Operation
    after: Operation
    distance: int
    """How many trips of the surrounding loop lie between the two. It is 0 within one trip."""
    source: Pipe | None = None
    """In an aicore kernel, the pipe that runs `before`."""
    destination: Pipe | None = None
    """In an aicore kernel, the pipe that runs `after`."""


def dependences(block: Block) -> list[Dependence]:
    """The dependences among the block's own operations, in the order of their `after`.

    A loop or a branch counts as one operation that does all that its body does. So a pass that
    orders the dependences of every block has ordered the whole kernel.

    Among instructions, buffers with addresses conflict if they share bytes. A pipe works in order,
    so only the latest `before` on each pipe is listed. Elsewhere, whole tensors conflict, and so do
    two that may share bytes of the workspace.
    """
    owner = block.parent_op()
    if owner is not None and _is_within(owner, aicore.DisjointOp):
        return []  # That operation promises that nothing inside it conflicts.
    if owner is not None and _is_within(owner, aicore.KernelOp):
        # A SuperKernel's calls are compared by whole tensors, as launches are.
        has_calls = any(isinstance(op, aicore.CallOp) for op in block.walk())
        if not has_calls:
            return _among_instructions(block)
    return _among_tensors(block)


def _is_within(op: Operation | None, kind: type[Operation]) -> bool:
    while op is not None and not isinstance(op, kind):
        op = op.parent_op()
    return op is not None


def _among_instructions(block: Block) -> list[Dependence]:
    effects = {op: found for op in block.ops if (found := effects_of(op))}
    steps = list(effects)
    return [
        Dependence(steps[x.before], steps[x.after], x.distance, x.source, x.destination)
        for x in find_dependences(block, steps, list(effects.values()), repeats(block))
    ]


def _among_tensors(block: Block) -> list[Dependence]:
    footprints = Footprints()
    steps = [(op, found) for op in block.ops if (found := footprints.of(op)).touched]
    tensors = _tensors_behind_parameters(block)
    is_repeated = repeats(block)
    found_dependences: list[Dependence] = []
    for position, (after, later) in enumerate(steps):
        for earlier_position, (before, earlier) in enumerate(steps):
            is_same_trip = earlier_position < position
            if (is_same_trip or is_repeated) and _conflict(earlier, later, tensors):
                found_dependences.append(Dependence(before, after, 0 if is_same_trip else 1))
    return found_dependences


def _tensors_behind_parameters(block: Block) -> dict[SSAValue, list[SSAValue]]:
    """For each parameter of the kernel around the block, what its launches pass."""
    tensors: dict[SSAValue, list[SSAValue]] = {}
    module = block.get_toplevel_object()
    for op in walk(module) if isinstance(module, Operation) else ():
        kernel = op.find_kernel() if isinstance(op, aicore.LaunchOp | tile.LaunchOp) else None
        if isinstance(op, InvocationBase) and kernel is not None and kernel.is_ancestor(block):
            for parameter, argument in zip(kernel.body.block.args, op.arguments, strict=True):
                if isinstance(argument, SSAValue):
                    tensors.setdefault(parameter, []).append(argument)
    return tensors


def _conflict(a: Footprint, b: Footprint, tensors: dict[SSAValue, list[SSAValue]]) -> bool:
    pairs = [*product(a.writes, b.touched), *product(a.reads, b.writes)]
    return any(
        may_share_bytes(*outside)
        for x, y in pairs
        for outside in product(tensors.get(x, [x]), tensors.get(y, [y]))
    )
