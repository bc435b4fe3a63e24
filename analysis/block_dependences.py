"""Which operations of a block must wait for which, at any level."""

from dataclasses import dataclass

from xdsl.ir import Block, Operation

from ..dialects import aicore
from ..dialects.aicore import Pipe
from ..dialects.common.traversal import repeats
from .aicore.dependences import effects_of, find_dependences
from .footprints import Footprints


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
    so only the latest `before` on each pipe is listed. Elsewhere, whole tensors conflict.
    """
    owner = block.parent_op()
    if owner is not None and _is_within(owner, aicore.DisjointOp):
        return []
    if owner is not None and _is_within(owner, aicore.KernelOp):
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
    is_repeated = repeats(block)
    found_dependences: list[Dependence] = []
    for position, (after, later) in enumerate(steps):
        for earlier_position, (before, earlier) in enumerate(steps):
            is_same_trip = earlier_position < position
            if (is_same_trip or is_repeated) and earlier.conflicts_with(later):
                found_dependences.append(Dependence(before, after, 0 if is_same_trip else 1))
    return found_dependences
