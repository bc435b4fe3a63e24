"""Barriers between sub-kernels, as the signals that each kind of core sends and waits for."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from xdsl.ir import Block, Operation

from ..common.syntax import Item
from .hardware import Pipe, Unit
from .structure import OnOp, unit_around
from .sync import ALL_OF_KIND, CUBE_AND_VECTORS, PipeBarrierOp, SetCrossFlagOp, WaitCrossFlagOp

ALL_CUBES, VECTORS_TO_CUBE, CUBE_TO_VECTORS, ALL_VECTORS = 11, 12, 13, 14
"""The flag ids of the vendor's SyncAll."""
AWAKE = 15
"""The id with which the cores of a group wake each other before they poll a counter."""
KINDS = (Unit.VECTOR, Unit.CUBE)
STORING_PIPE = {Unit.CUBE: Pipe.FIX, Unit.VECTOR: Pipe.MTE3, Unit.COMBINED: Pipe.MTE3}
_AMONG = {Unit.CUBE: ALL_CUBES, Unit.VECTOR: ALL_VECTORS, Unit.COMBINED: ALL_VECTORS}
_ACROSS = {Unit.CUBE: CUBE_TO_VECTORS, Unit.VECTOR: VECTORS_TO_CUBE}


@dataclass(frozen=True)
class Signal:
    """A set in this mode or, without one, a wait."""

    id: Item
    mode: int | None = None

    def operation(self, kind: Unit) -> Operation:
        if self.mode is None:
            return WaitCrossFlagOp(self.id)
        return SetCrossFlagOp(STORING_PIPE[kind], self.mode, self.id)


Barrier = Mapping[Unit, Sequence[Signal]]


def kinds_of(unit: Unit) -> tuple[Unit, ...]:
    return KINDS if unit is Unit.MIX else (unit,)


def cores_in_a_block(kind: Unit, unit: Unit, vector_cores_per_cube: int) -> int:
    """How many cores of one kind there are in each block of a kernel for `unit`."""
    return vector_cores_per_cube if kind is Unit.VECTOR and unit is Unit.MIX else 1


def other_kind(kind: Unit) -> Unit:
    return Unit.CUBE if kind is Unit.VECTOR else Unit.VECTOR


def through(
    hub: Unit, before: Collection[Unit], after: Collection[Unit], meet: bool = True
) -> Barrier:
    """All the cores of one kind meet. The other kind reports to them, and hears from them, as far
    as it takes part. Without the meeting, only each cube core's own group is ordered."""
    other = other_kind(hub)
    own: list[Signal] = []
    theirs: list[Signal] = []
    if other in before:
        theirs.append(Signal(_ACROSS[other], CUBE_AND_VECTORS))
        own.append(Signal(_ACROSS[other]))
    if meet:
        own += [Signal(_AMONG[hub], ALL_OF_KIND), Signal(_AMONG[hub])]
    if other in after:
        own.append(Signal(_ACROSS[hub], CUBE_AND_VECTORS))
        theirs.append(Signal(_ACROSS[hub]))
    return {kind: signals for kind, signals in ((hub, own), (other, theirs)) if signals}


def side_by_side(after: Collection[Unit]) -> Barrier:
    """Each kind meets by itself, and then tells the other if that goes on."""
    barrier = {kind: list(through(kind, (), after)[kind]) for kind in KINDS}
    for kind in after:
        barrier[kind].append(Signal(_ACROSS[other_kind(kind)]))
    return barrier


def full(unit: Unit) -> Barrier:
    """For every core of a kernel of this kind. Mixed, it takes three hops: up, across and down."""
    return through(Unit.CUBE if unit is Unit.MIX else unit, kinds_of(unit), kinds_of(unit))


WITHIN_GROUPS = through(Unit.CUBE, KINDS, KINDS, meet=False)


def on(kind: Unit, unit: Unit, ops: Sequence[Operation]) -> list[Operation]:
    """`ops` for one kind of core, in a kernel of the kind `unit`."""
    return [OnOp(kind, Block(ops))] if unit is Unit.MIX and ops else list(ops)


def operations(barrier: Barrier, unit: Unit) -> list[Operation]:
    """Each core first drains its pipes, which also frees its buffers and flags."""
    signalling = (
        op
        for kind in kinds_of(unit)
        for op in on(kind, unit, [signal.operation(kind) for signal in barrier.get(kind, ())])
    )
    return [PipeBarrierOp(Pipe.ALL), *signalling]


def read(ops: Sequence[Operation]) -> Barrier | None:
    """The inverse of `operations`, or None if `ops` hold anything else."""
    if not ops or not (isinstance(ops[0], PipeBarrierOp) and ops[0].pipe.data is Pipe.ALL):
        return None
    signalling: list[Operation] = []
    for op in ops[1:]:
        signalling += op.body.ops if isinstance(op, OnOp) else [op]

    barrier: dict[Unit, list[Signal]] = {}
    for op in signalling:
        kind = unit_around(op)
        if kind is None:
            return None
        if isinstance(op, SetCrossFlagOp) and op.pipe.data is STORING_PIPE[kind]:
            barrier.setdefault(kind, []).append(Signal(op.id, op.mode))
        elif isinstance(op, WaitCrossFlagOp):
            barrier.setdefault(kind, []).append(Signal(op.id))
        else:
            return None
    return barrier
