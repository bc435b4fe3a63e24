"""Finds what must be ordered among the operations of one block, from pipes and memory effects.

A loop or branch counts as one step that does all that its body does. So every pair of instructions
is ordered in the innermost block that holds both, which is right however often a loop runs.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue

from ...dialects import aicore
from ...dialects.aicore import Pipe
from ...dialects.aicore.transfers import MAY_OVERWRITE, PART_OF_STORE
from ...dialects.common.traversal import child_blocks, walk


@dataclass(frozen=True)
class Effect:
    pipe: Pipe
    writes: bool
    space: object
    """A memory or, where addresses are unknown, one buffer."""
    start: int = 0
    end: float = math.inf
    buffer: aicore.BufferOp | None = None
    store: object = None
    """For a store of a tile, whose different runs are taken not to overlap."""

    def conflicts_with(self, other: "Effect") -> bool:
        if not (self.writes or other.writes) or self.space != other.space:
            return False
        # The scalar pipe is in order, and mmads into one result have a rule of their own.
        if self.pipe is other.pipe and self.pipe in (Pipe.S, Pipe.M):
            return False
        same_store = self.store is not None and self.store == other.store
        return not same_store and self.start < other.end and other.start < self.end


@dataclass(frozen=True)
class StepDependence:
    """Step `before` on `source` must complete before step `after` starts on `destination`,
    `distance` runs of the block later."""

    before: int
    after: int
    source: Pipe
    destination: Pipe
    distance: int = 0


def effects_of(root: Operation) -> set[Effect]:
    effects: set[Effect] = set()
    for op in walk(root):
        if isinstance(op, aicore.ScalarLoadOp):
            effects.add(_effect(Pipe.S, False, op.buffer, None))
        elif isinstance(op, aicore.Instruction):
            for index, value in enumerate(op.buffers):
                writes = index == 0
                is_store = aicore.memory_of(value).is_global or isinstance(op, aicore.UbToL1Op)
                never_overlaps = writes and is_store and MAY_OVERWRITE not in op.attributes
                store = op.attributes.get(PART_OF_STORE, op) if never_overlaps else None
                effects.add(_effect(op.pipe, writes, value, store))
    return effects


def _effect(pipe: Pipe, writes: bool, value: SSAValue, store: object) -> Effect:
    buffer = value.owner if isinstance(value.owner, aicore.BufferOp) else None
    if buffer is None or buffer.address is None:
        return Effect(pipe, writes, value, buffer=buffer, store=store)
    end = buffer.address + buffer.total_bytes
    return Effect(pipe, writes, buffer.memory, buffer.address, end, buffer, store)


def is_compound(op: Operation) -> bool:
    return isinstance(op, scf.ForOp | scf.IfOp)


def find_dependences(
    block: Block, steps: Sequence[Operation], effects: Sequence[set[Effect]], repeats: bool
) -> list[StepDependence]:
    """For each step and pair of pipes, the latest work that it must wait for."""
    if not repeats:
        return _within_one_run(effects)
    found: list[StepDependence] = []
    for after, step in enumerate(steps):
        latest: dict[tuple[Pipe, Pipe], tuple[int, int]] = {}
        for before in range(len(steps)):
            pairs = (
                _pairs_within(step, effects[after])
                if before == after
                else [(effects[before], effects[after])]
            )
            for x, y in ((x, y) for xs, ys in pairs for x in xs for y in ys if x.conflicts_with(y)):
                candidate = (0 if before < after else -_reuse_distance(x, y, block), before)
                latest[x.pipe, y.pipe] = max(latest.get((x.pipe, y.pipe), candidate), candidate)
        found += [
            StepDependence(before, after, *pipes, -runs)
            for pipes, (runs, before) in sorted(latest.items())
        ]
    return found


def _within_one_run(effects: Sequence[set[Effect]]) -> list[StepDependence]:
    """Of equal effects only the latest counts, so a long block needs no comparing of all pairs."""
    found: list[StepDependence] = []
    earlier: defaultdict[object, dict[Effect, int]] = defaultdict(dict)
    for after, own in enumerate(effects):
        latest: dict[tuple[Pipe, Pipe], int] = {}
        for y in own:
            for x, before in earlier[y.space].items():
                if x.conflicts_with(y):
                    latest[x.pipe, y.pipe] = max(latest.get((x.pipe, y.pipe), before), before)
        found += [StepDependence(before, after, *pipes) for pipes, before in sorted(latest.items())]
        for y in own:
            # A store that is one instruction cannot come again in a later step.
            store = None if isinstance(y.store, Operation) else y.store
            earlier[y.space][replace(y, buffer=None, store=store)] = after
    return found


def _pairs_within(
    step: Operation, effects: set[Effect]
) -> Iterable[tuple[set[Effect], set[Effect]]]:
    """What one run of a step and the next must order here, since no inner block holds both."""
    if not is_compound(step):
        return [(effects, effects)]
    sides = [set[Effect]().union(*map(effects_of, block.ops)) for block in child_blocks(step)]
    return [(a, b) for a in sides for b in sides if a is not b]


def _reuse_distance(x: Effect, y: Effect, block: Block) -> int:
    rotation = x.buffer.rotation if x.buffer is not None and x.buffer is y.buffer else None
    return rotation.period if rotation is not None and rotation.parent is block else 1
