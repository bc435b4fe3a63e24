"""Kernels over two-dimensional tiles, with no memories, pipes or flags.

A tile's type gives its capacity. At run time it has a valid part, which starts at its first row
and column: a load stops at the edge of its view, an operation gives the part that is valid in all
its operands, and a store writes only that. So tails need no code of their own.
"""

from xdsl.ir import Dialect

from .builder import TileBuilder
from .compute import (
    ELEMENTWISE,
    BroadcastOp,
    CastOp,
    ComputeOp,
    ElementwiseOp,
    FromIndexOp,
    IotaOp,
    MaskOp,
    MatmulOp,
    ReduceOp,
    SplatOp,
    TransposeOp,
)
from .memory import LoadOp, LocalOp, PackedViewOp, ScratchOp, StoreOp, UncachedOp, ViewOp
from .steered import GatherOp, IndexOp, ScatterOp, StackOp, StoreIndexOp, YieldOp
from .structure import GridOp, KernelOp, LaunchOp, TilingOp
from .types import PointerType, SizedOp, TileOp, TileType, ViewType, tile_type

Tile = Dialect(
    "tile",
    [
        KernelOp,
        LaunchOp,
        TilingOp,
        GridOp,
        ViewOp,
        PackedViewOp,
        UncachedOp,
        ScratchOp,
        LocalOp,
        LoadOp,
        StoreOp,
        GatherOp,
        ScatterOp,
        IndexOp,
        StoreIndexOp,
        StackOp,
        YieldOp,
        SplatOp,
        FromIndexOp,
        IotaOp,
        *ELEMENTWISE.values(),
        MaskOp,
        CastOp,
        TransposeOp,
        BroadcastOp,
        ReduceOp,
        MatmulOp,
    ],
    [PointerType, ViewType, TileType],
)

__all__ = [
    "ELEMENTWISE",
    "BroadcastOp",
    "CastOp",
    "ComputeOp",
    "ElementwiseOp",
    "FromIndexOp",
    "GatherOp",
    "GridOp",
    "IndexOp",
    "IotaOp",
    "KernelOp",
    "LaunchOp",
    "LoadOp",
    "LocalOp",
    "MaskOp",
    "MatmulOp",
    "PackedViewOp",
    "PointerType",
    "ReduceOp",
    "ScatterOp",
    "ScratchOp",
    "SizedOp",
    "SplatOp",
    "StackOp",
    "StoreIndexOp",
    "StoreOp",
    "Tile",
    "TileBuilder",
    "TileOp",
    "TileType",
    "TilingOp",
    "TransposeOp",
    "UncachedOp",
    "ViewOp",
    "ViewType",
    "YieldOp",
    "tile_type",
]
