"""The one table of the pipes' instructions: each opcode, its kind, and its names in the dialect.

The engine asks about a kind by an array that an opcode indexes, as in `IS_VECTOR[opcode]`.
"""

from enum import Enum, auto
from typing import Any

import numpy as np


class Kind(Enum):
    FLAG = auto()
    BARRIER = auto()
    CROSS_FLAG = auto()
    EVENT = auto()
    COUNTER = auto()
    PEER = auto()
    SCALAR_ACCESS = auto()
    TRANSFER = auto()
    MATMUL = auto()
    REARRANGEMENT = auto()
    """On the vector pipe, but with rows or blocks in the place of repeats and lanes."""

    # The remaining kinds sweep their operands in repeats and lanes.
    BINARY = auto()
    BITWISE = auto()
    COMPARISON = auto()
    SELECTION = auto()
    WITH_SCALAR = auto()
    """The second operand is the instruction's scalar, or 0 if it has none."""
    UNARY = auto()
    TRANSCENDENTAL = auto()
    """Unary, but at the target's slower rate."""
    MOVE = auto()
    """It does no arithmetic."""
    REDUCTION = auto()


OPCODES: dict[str, int] = {}
"""By the dialect's name, without `aicore.`. `drain` is a barrier of all pipes."""
_KINDS: list[Kind] = []


def _define(kind: Kind, *names: str) -> int:
    """Instructions that differ only in their pipe or their operands share an opcode."""
    opcode = len(_KINDS)
    _KINDS.append(kind)
    OPCODES.update(dict.fromkeys(names, opcode))
    return opcode


SET_FLAG = _define(Kind.FLAG, "set_flag")
WAIT_FLAG = _define(Kind.FLAG, "wait_flag")
BARRIER = _define(Kind.BARRIER, "pipe_barrier")
DRAIN = _define(Kind.BARRIER, "drain")
SET_CROSS = _define(Kind.CROSS_FLAG, "set_cross_flag")
WAIT_CROSS = _define(Kind.CROSS_FLAG, "wait_cross_flag")
NOTIFY = _define(Kind.EVENT, "notify")
WAIT_EVENT = _define(Kind.EVENT, "wait_event")
RAISE_COUNTER = _define(Kind.COUNTER, "raise_counter")
EXPECT_COUNTER = _define(Kind.COUNTER, "expect_counter")
WAIT_COUNTER = _define(Kind.COUNTER, "wait_counter")
RESET_COUNTER = _define(Kind.COUNTER, "reset_counter")
RAISE_PEER = _define(Kind.PEER, "raise_peer")
WAIT_PEER = _define(Kind.PEER, "wait_peer")

SCALAR_LOAD = _define(Kind.SCALAR_ACCESS, "scalar_load")
PREFETCH = _define(Kind.TRANSFER, "prefetch")
SCALAR_STORE = _define(Kind.SCALAR_ACCESS, "scalar_store")
COPY = _define(Kind.TRANSFER, "copy")
ADD_BLOCK = _define(Kind.TRANSFER, "add_block")
ND2NZ = _define(Kind.TRANSFER, "nd2nz", "ub_to_l1")
CLEAR = _define(Kind.TRANSFER, "clear")
LOAD_FRACTALS = _define(Kind.TRANSFER, "load_fractals")
LOAD_PATCHES = _define(Kind.TRANSFER, "load_patches")
LOAD_BIAS = _define(Kind.TRANSFER, "load_bias")
MMAD = _define(Kind.MATMUL, "mmad")
MMAD_INIT = _define(Kind.MATMUL, "mmad_init")
FIXPIPE = _define(Kind.TRANSFER, "fixpipe", "fixpipe_to_ub", "vmove_sums")
VBRCB = _define(Kind.REARRANGEMENT, "vbrcb")
VTRANSPOSE = _define(Kind.REARRANGEMENT, "vtranspose")
VPICK_EVEN = _define(Kind.REARRANGEMENT, "vpick_even")
VPICK_ODD = _define(Kind.REARRANGEMENT, "vpick_odd")
VPACK = _define(Kind.REARRANGEMENT, "vpack")
VGATHER = _define(Kind.REARRANGEMENT, "vgather")
VNEGATE_HALVES = _define(Kind.REARRANGEMENT, "vnegate_halves")
LOAD_MASK = _define(Kind.REARRANGEMENT, "load_mask")

VADD = _define(Kind.BINARY, "vadd")
VSUB = _define(Kind.BINARY, "vsub")
VMUL = _define(Kind.BINARY, "vmul")
VDIV = _define(Kind.BINARY, "vdiv")
VMAX = _define(Kind.BINARY, "vmax")
VMIN = _define(Kind.BINARY, "vmin")
VAND = _define(Kind.BITWISE, "vand")
VOR = _define(Kind.BITWISE, "vor")
VNOT = _define(Kind.BITWISE, "vnot")
VCMP_EQ = _define(Kind.COMPARISON, "vcmp_eq", "vcmps_eq")
VCMP_NE = _define(Kind.COMPARISON, "vcmp_ne", "vcmps_ne")
VCMP_LT = _define(Kind.COMPARISON, "vcmp_lt", "vcmps_lt")
VCMP_LE = _define(Kind.COMPARISON, "vcmp_le", "vcmps_le")
VCMP_GT = _define(Kind.COMPARISON, "vcmps_gt")
VCMP_GE = _define(Kind.COMPARISON, "vcmps_ge")
VSEL = _define(Kind.SELECTION, "vsel")
VADDS = _define(Kind.WITH_SCALAR, "vadds")
VMULS = _define(Kind.WITH_SCALAR, "vmuls")
VMAXS = _define(Kind.WITH_SCALAR, "vmaxs")
VMINS = _define(Kind.WITH_SCALAR, "vmins")
VRELU = _define(Kind.WITH_SCALAR, "vrelu")
VSHL = _define(Kind.WITH_SCALAR, "vshl")
VSHR = _define(Kind.WITH_SCALAR, "vshr")
VABS = _define(Kind.UNARY, "vabs")
VROUND = _define(Kind.UNARY, "vround")
VEXP = _define(Kind.TRANSCENDENTAL, "vexp")
VLN = _define(Kind.TRANSCENDENTAL, "vln")
VSQRT = _define(Kind.TRANSCENDENTAL, "vsqrt")
VCOPY = _define(Kind.MOVE, "vcopy")
VCONV = _define(Kind.MOVE, "vconv")
VCADD = _define(Kind.REDUCTION, "vcadd")
VCMAX = _define(Kind.REDUCTION, "vcmax")
VCMIN = _define(Kind.REDUCTION, "vcmin")
VDUP = _define(Kind.MOVE, "vdup")


def _is_one_of(*kinds: Kind) -> Any:
    return np.array([kind in kinds for kind in _KINDS])


IS_FLAG = _is_one_of(Kind.FLAG)
IS_BARRIER = _is_one_of(Kind.BARRIER)
IS_EVENT = _is_one_of(Kind.EVENT)
IS_COUNTER = _is_one_of(Kind.COUNTER)
IS_PEER = _is_one_of(Kind.PEER)
IS_SYNC = _is_one_of(Kind.FLAG, Kind.BARRIER, Kind.CROSS_FLAG, Kind.EVENT, Kind.COUNTER, Kind.PEER)
IS_SCALAR_ACCESS = _is_one_of(Kind.SCALAR_ACCESS)
IS_BINARY = _is_one_of(Kind.BINARY)
IS_BITWISE = _is_one_of(Kind.BITWISE)
IS_COMPARISON = _is_one_of(Kind.COMPARISON)
IS_TRANSCENDENTAL = _is_one_of(Kind.TRANSCENDENTAL)
IS_MOVE = _is_one_of(Kind.MOVE)
IS_REDUCTION = _is_one_of(Kind.REDUCTION)
TAKES_SCALAR = _is_one_of(Kind.WITH_SCALAR)
IS_VECTOR = _is_one_of(*(kind for kind in Kind if kind.value >= Kind.BINARY.value))
"""Whether it has repeats and lanes."""
WRITES_FIRST_OPERAND = ~IS_SYNC
WRITES_FIRST_OPERAND[[SCALAR_LOAD, PREFETCH, LOAD_MASK]] = False
