"""What the chip does: buffers at byte addresses, instructions on pipes, flags and launches."""

from xdsl.ir import Dialect

from .builder import AICoreBuilder
from .capacity import check_capacity
from .direct import DIRECT, FixpipeToUbOp, UbToL1Op, VmoveSumsOp
from .hardware import BufferType, Memory, MemoryAttr, Pipe, PipeAttr, Unit, UnitAttr, memory_of
from .instruction import Address, Instruction
from .streams import STREAMS, NotifyOp, PrefetchOp, ScalarStoreOp, TaskOp, WaitEventOp
from .structure import (
    STRUCTURE,
    BlockCountOp,
    BlockIdOp,
    BufferOp,
    CallOp,
    CheckIndexOp,
    DisjointOp,
    IndexCheck,
    KernelOp,
    LaunchOp,
    OnOp,
    PreloadOp,
    RotateOp,
    ScalarLoadOp,
    SubBlockIdOp,
    WrapIndexOp,
)
from .sync import (
    SYNC,
    FlagOp,
    PipeBarrierOp,
    SetCrossFlagOp,
    SetFlagOp,
    SyncOp,
    WaitCrossFlagOp,
    WaitFlagOp,
)
from .transfers import (
    TRANSFERS,
    ClearOp,
    CopyOp,
    FixpipeOp,
    LoadBiasOp,
    LoadFractalsOp,
    MmadInitOp,
    MmadOp,
    Nd2NzOp,
)
from .vector import ARITHMETIC, VECTOR, VbrcbOp, VconvOp, VdupOp, VectorOp, VselOp, VtransposeOp

AICore = Dialect(
    "aicore",
    [*STRUCTURE, *TRANSFERS, *DIRECT, *VECTOR, *SYNC, *STREAMS],
    [BufferType, MemoryAttr, PipeAttr, UnitAttr],
)

__all__ = [
    "ARITHMETIC",
    "AICore",
    "AICoreBuilder",
    "Address",
    "BlockCountOp",
    "BlockIdOp",
    "BufferOp",
    "BufferType",
    "CallOp",
    "CheckIndexOp",
    "ClearOp",
    "CopyOp",
    "DisjointOp",
    "FixpipeOp",
    "FixpipeToUbOp",
    "FlagOp",
    "IndexCheck",
    "Instruction",
    "KernelOp",
    "LaunchOp",
    "LoadBiasOp",
    "LoadFractalsOp",
    "Memory",
    "MmadInitOp",
    "MmadOp",
    "Nd2NzOp",
    "NotifyOp",
    "OnOp",
    "Pipe",
    "PipeBarrierOp",
    "PrefetchOp",
    "PreloadOp",
    "RotateOp",
    "ScalarLoadOp",
    "ScalarStoreOp",
    "SetCrossFlagOp",
    "SetFlagOp",
    "SubBlockIdOp",
    "SyncOp",
    "TaskOp",
    "UbToL1Op",
    "Unit",
    "UnitAttr",
    "VbrcbOp",
    "VconvOp",
    "VdupOp",
    "VectorOp",
    "VmoveSumsOp",
    "VselOp",
    "VtransposeOp",
    "WaitCrossFlagOp",
    "WaitEventOp",
    "WaitFlagOp",
    "WrapIndexOp",
    "check_capacity",
    "memory_of",
]
