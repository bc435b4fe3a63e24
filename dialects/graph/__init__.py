"""Pure operations on tensors whose sizes may be symbolic."""

from xdsl.ir import Dialect

from .attention import ATTENTION, AttentionOp, PagedAttentionOp
from .builder import GraphBuilder
from .collectives import (
    COLLECTIVES,
    AllGatherOp,
    AllReduceOp,
    AllToAllOp,
    CollectiveOp,
    CombineOp,
    DispatchOp,
    FetchRowsOp,
    ReduceScatterOp,
)
from .composites import (
    COMPOSITES,
    ArgmaxOp,
    CompositeOp,
    GeluOp,
    LayerNormOp,
    MeanOp,
    PowOp,
    RmsNormOp,
    RopeOp,
    SoftmaxOp,
    SwigluOp,
)
from .fusion import FusionOp, YieldOp
from .group_codes import WidenGroupsOp
from .groups import GROUPS, GroupedMatmulOp, GroupSizesOp, MatmulRunsOp, PlaceRowsOp, SortedPlacesOp
from .indexed import INDEXED, IotaOp, PagesOp, ScatterOp, SkipMaskedOp
from .primitives import (
    ELEMENTWISE,
    PRIMITIVES,
    BroadcastOp,
    CastOp,
    ConcatOp,
    ElementwiseOp,
    GatherOp,
    GraphOp,
    MatmulOp,
    ProductOp,
    ReduceOp,
    ReshapeOp,
    SizeOp,
    SliceOp,
    SplatOp,
    TransposeOp,
    ViewOp,
)
from .quantized import QUANTIZED, DequantizeOp, QuantizeOp
from .schedule import Schedule, ScheduleAttr
from .selection import SELECTION, PickOp, TopKOp
from .windows import WindowsOp

Graph = Dialect(
    "graph",
    [
        *PRIMITIVES,
        WindowsOp,
        *INDEXED,
        MatmulRunsOp,
        WidenGroupsOp,
        *COMPOSITES,
        *SELECTION,
        *GROUPS,
        *ATTENTION,
        *QUANTIZED,
        *COLLECTIVES,
        FusionOp,
        YieldOp,
    ],
    [ScheduleAttr],
)

__all__ = [
    "ELEMENTWISE",
    "AllGatherOp",
    "AllReduceOp",
    "AllToAllOp",
    "ArgmaxOp",
    "AttentionOp",
    "BroadcastOp",
    "CastOp",
    "CollectiveOp",
    "CombineOp",
    "CompositeOp",
    "ConcatOp",
    "DequantizeOp",
    "DispatchOp",
    "ElementwiseOp",
    "FetchRowsOp",
    "FusionOp",
    "GatherOp",
    "GeluOp",
    "Graph",
    "GraphBuilder",
    "GraphOp",
    "GroupSizesOp",
    "GroupedMatmulOp",
    "IotaOp",
    "LayerNormOp",
    "MatmulOp",
    "MatmulRunsOp",
    "MeanOp",
    "PagedAttentionOp",
    "PagesOp",
    "PickOp",
    "PlaceRowsOp",
    "PowOp",
    "ProductOp",
    "QuantizeOp",
    "ReduceOp",
    "ReduceScatterOp",
    "ReshapeOp",
    "RmsNormOp",
    "RopeOp",
    "ScatterOp",
    "Schedule",
    "ScheduleAttr",
    "SizeOp",
    "SkipMaskedOp",
    "SliceOp",
    "SoftmaxOp",
    "SortedPlacesOp",
    "SplatOp",
    "SwigluOp",
    "TopKOp",
    "TransposeOp",
    "ViewOp",
    "WidenGroupsOp",
    "WindowsOp",
    "YieldOp",
]
