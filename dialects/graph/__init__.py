"""Pure operations on tensors whose sizes may be symbolic."""

from xdsl.ir import Dialect

from .builder import GraphBuilder
from .composites import (
    COMPOSITES,
    CompositeOp,
    GeluOp,
    LayerNormOp,
    MeanOp,
    PowOp,
    RmsNormOp,
    SoftmaxOp,
)
from .evaluator import evaluate
from .fusion import FusionOp, YieldOp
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
    ReduceOp,
    ReshapeOp,
    SizeOp,
    SliceOp,
    SplatOp,
    TransposeOp,
    ViewOp,
)

Graph = Dialect("graph", [*PRIMITIVES, *COMPOSITES, FusionOp, YieldOp])

__all__ = [
    "ELEMENTWISE",
    "BroadcastOp",
    "CastOp",
    "CompositeOp",
    "ConcatOp",
    "ElementwiseOp",
    "FusionOp",
    "GatherOp",
    "GeluOp",
    "Graph",
    "GraphBuilder",
    "GraphOp",
    "LayerNormOp",
    "MatmulOp",
    "MeanOp",
    "PowOp",
    "ReduceOp",
    "ReshapeOp",
    "RmsNormOp",
    "SizeOp",
    "SliceOp",
    "SoftmaxOp",
    "SplatOp",
    "TransposeOp",
    "ViewOp",
    "YieldOp",
    "evaluate",
]
