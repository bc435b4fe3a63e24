"""What a model keeps at every level: its tensors, dimensions, weights and global memory.

These operations run on the host, before the first launch. A module holds one public `func.func`,
whose arguments and results are the model's inputs and outputs.
"""

from xdsl.ir import Dialect

from ..common.elements import Element, ElementAttr
from .builder import HostBuilder
from .chips import CountsOp, InGroups, RankOp, SplitOp, WindowOp
from .facts import ChoicesOp, ReferenceOp, RequireOp, SizeOp, WorkOp
from .tensors import (
    AllocOp,
    ConstantOp,
    PlaceOp,
    Quantization,
    WeightOp,
    is_plain_weight,
    packed_type,
)
from .types import MAX_ELEMENTS, MAX_RANK, ShapeAttr, TensorType, parse_result_type, tensor_type

__all__ = [
    "MAX_ELEMENTS",
    "MAX_RANK",
    "AllocOp",
    "ChoicesOp",
    "ConstantOp",
    "CountsOp",
    "Element",
    "HostBuilder",
    "InGroups",
    "Model",
    "PlaceOp",
    "Quantization",
    "RankOp",
    "ReferenceOp",
    "RequireOp",
    "ShapeAttr",
    "SizeOp",
    "SplitOp",
    "TensorType",
    "WeightOp",
    "WindowOp",
    "WorkOp",
    "is_plain_weight",
    "packed_type",
    "parse_result_type",
    "tensor_type",
]

Model = Dialect(
    "model",
    [
        WeightOp,
        ConstantOp,
        SizeOp,
        RequireOp,
        WorkOp,
        ChoicesOp,
        ReferenceOp,
        AllocOp,
        PlaceOp,
        SplitOp,
        RankOp,
        WindowOp,
        CountsOp,
    ],
    [ElementAttr, ShapeAttr, TensorType],
)
