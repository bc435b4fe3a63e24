"""The barrier that makes every core of a launch wait for all the others."""

from xdsl.ir import Block, Operation

from ...dialects import aicore
from ...dialects.aicore import Pipe, Unit
from ...dialects.aicore.sync import ALL_OF_KIND, CUBE_AND_VECTORS

ALL_CUBES, VECTORS_TO_CUBE, CUBE_TO_VECTORS, ALL_VECTORS = 11, 12, 13, 14
"""The flag ids of the vendor's SyncAll."""


def barrier(unit: Unit) -> list[Operation]:
    """For a kernel of this kind. Mixed, it takes three hops: up, across and down."""
    drain = aicore.PipeBarrierOp(Pipe.ALL)
    if unit is Unit.VECTOR:
        return [drain, *_meet(Pipe.MTE3, ALL_VECTORS)]
    if unit is Unit.CUBE:
        return [drain, *_meet(Pipe.FIX, ALL_CUBES)]
    on_vector = [
        aicore.SetCrossFlagOp(Pipe.MTE3, CUBE_AND_VECTORS, VECTORS_TO_CUBE),
        aicore.WaitCrossFlagOp(CUBE_TO_VECTORS),
    ]
    on_cube = [
        aicore.WaitCrossFlagOp(VECTORS_TO_CUBE),
        *_meet(Pipe.FIX, ALL_CUBES),
        aicore.SetCrossFlagOp(Pipe.FIX, CUBE_AND_VECTORS, CUBE_TO_VECTORS),
    ]
    return [
        drain,
        aicore.OnOp(Unit.VECTOR, Block(on_vector)),
        aicore.OnOp(Unit.CUBE, Block(on_cube)),
    ]


def _meet(pipe: Pipe, id: int) -> list[Operation]:
    return [aicore.SetCrossFlagOp(pipe, ALL_OF_KIND, id), aicore.WaitCrossFlagOp(id)]
