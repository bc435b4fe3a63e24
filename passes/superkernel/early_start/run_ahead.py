"""Finds what the vector cores of a mix kernel may hand to their cube core before a barrier ends.

Scratch belongs to one group. A cube core that has heard from its own vector cores knows that the
group is done with it, and may say so long before the other groups arrive.
"""

import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from xdsl.ir import Block, Operation, SSAValue

from ....analysis.superkernel.handovers import has_heard_from_cube
from ....dialects import aicore
from ....dialects.aicore import Memory, Unit
from ....dialects.aicore.barriers import ALL_CUBES, CUBE_TO_VECTORS, VECTORS_TO_CUBE, Signal
from ....dialects.aicore.sync import CUBE_AND_VECTORS
from ....dialects.common.traversal import walk
from .late_wait import needs_wait


@dataclass(frozen=True)
class RunAhead:
    within_group: int
    """How many of the cube core's signals concern only its group, or wait for nothing."""
    exempt: Collection[Operation]
    """What needs no more of the barrier than those."""


def find_run_ahead(
    programs: Mapping[Unit, Block],
    waits: Mapping[Unit, Sequence[Signal]],
    settled: Collection[SSAValue],
) -> RunAhead | None:
    signals = waits.get(Unit.CUBE, ())
    # A vector core that relayed a signal would hold the whole chip up by running ahead.
    only_listens = tuple(waits.get(Unit.VECTOR, ())) == (Signal(CUBE_TO_VECTORS),)
    if not (only_listens and signals and signals[0] == Signal(VECTORS_TO_CUBE)):
        return None
    cube = programs[Unit.CUBE]
    vector = programs[Unit.VECTOR]
    sets = [op for x in (cube, vector) for op in x.walk() if isinstance(op, aicore.SetCrossFlagOp)]
    held = (op for op in cube.ops if any(needs_wait(inner, settled) for inner in walk(op)))
    frees = list(itertools.takewhile(sets.__contains__, held))
    if not frees or any(op.mode != CUBE_AND_VECTORS for op in sets):
        return None
    held = (op for op in vector.walk() if needs_wait(op, settled))
    ahead = list(itertools.takewhile(lambda op: _stays_in_group(op, settled), held))
    if not any(isinstance(op, aicore.SetCrossFlagOp) for op in _after_a_wait(ahead)):
        return None
    meeting = Signal(ALL_CUBES)
    within_group = signals.index(meeting) if meeting in signals else len(signals)
    return RunAhead(within_group, {*frees, *ahead})


def _after_a_wait(ops: Sequence[Operation]) -> list[Operation]:
    return list(itertools.dropwhile(lambda op: not isinstance(op, aicore.WaitCrossFlagOp), ops))


def _stays_in_group(op: Operation, settled: Collection[SSAValue]) -> bool:
    if not isinstance(op, aicore.Instruction):
        return isinstance(op, aicore.SetCrossFlagOp | aicore.WaitCrossFlagOp)
    shared = (x for x in op.buffers if aicore.memory_of(x) is Memory.GM and x not in settled)
    return next(shared, None) is None and has_heard_from_cube(op)
