"""Rewrites within one level."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .aicore.allocate import AllocatePass
    from .aicore.double_buffer import DoubleBufferPass
    from .aicore.insert_sync import InsertSyncPass
    from .aicore.overlap_mix import OverlapMixPass
    from .aicore.split_mix import SplitMixPass
    from .aicore.unit_flags import UnitFlagsPass
    from .graph.check_types import CheckTypesPass
    from .graph.count_work import CountWorkPass
    from .graph.decompose import DecomposePass
    from .graph.fix_dimensions import FixDimensionsPass
    from .graph.fold import FoldPass
    from .graph.fuse import FusePass
    from .graph.inline_fusions import InlineFusionsPass
    from .graph.plan_attention import PlanAttentionPass
    from .graph.plan_matmuls import PlanMatmulsPass
    from .graph.quantize import QuantizePass
    from .graph.round_decisions import RoundDecisionsPass
    from .graph.set_storage import SetStoragePass
    from .graph.sink_concat import SinkConcatPass
    from .record_reference import RecordReferencePass
    from .set_target import SetTargetPass
    from .superkernel.code_replication import CodeReplicationPass
    from .superkernel.dataflow_sync import DataflowSyncPass
    from .superkernel.early_start import EarlyStartPass
    from .superkernel.icache_preload import ICachePreloadPass
    from .superkernel.merge import MergePass
    from .superkernel.poll_barriers import PollBarriersPass
    from .superkernel.scoped_sync import ScopedSyncPass
    from .superkernel.tiling_sink import TilingSinkPass
    from .superkernel.weight_prefetch import WeightPrefetchPass
    from .tile.expand_math import ExpandMathPass
    from .tile.plan_memory import PlanMemoryPass
    from .tile.stage_transfers import StageTransfersPass

__all__ = [
    "AllocatePass",
    "CheckTypesPass",
    "CodeReplicationPass",
    "CountWorkPass",
    "DataflowSyncPass",
    "DecomposePass",
    "DoubleBufferPass",
    "EarlyStartPass",
    "ExpandMathPass",
    "FixDimensionsPass",
    "FoldPass",
    "FusePass",
    "ICachePreloadPass",
    "InlineFusionsPass",
    "InsertSyncPass",
    "MergePass",
    "OverlapMixPass",
    "PlanAttentionPass",
    "PlanMatmulsPass",
    "PlanMemoryPass",
    "PollBarriersPass",
    "QuantizePass",
    "RecordReferencePass",
    "RoundDecisionsPass",
    "ScopedSyncPass",
    "SetStoragePass",
    "SetTargetPass",
    "SinkConcatPass",
    "SplitMixPass",
    "StageTransfersPass",
    "TilingSinkPass",
    "UnitFlagsPass",
    "WeightPrefetchPass",
]

# Imported on first use, so that `sfumato-opt` loads only the passes that it runs.
_HOMES = {
    "AllocatePass": "aicore.allocate",
    "DoubleBufferPass": "aicore.double_buffer",
    "InsertSyncPass": "aicore.insert_sync",
    "OverlapMixPass": "aicore.overlap_mix",
    "SplitMixPass": "aicore.split_mix",
    "UnitFlagsPass": "aicore.unit_flags",
    "CheckTypesPass": "graph.check_types",
    "CountWorkPass": "graph.count_work",
    "RecordReferencePass": "record_reference",
    "DecomposePass": "graph.decompose",
    "FixDimensionsPass": "graph.fix_dimensions",
    "FoldPass": "graph.fold",
    "FusePass": "graph.fuse",
    "InlineFusionsPass": "graph.inline_fusions",
    "PlanAttentionPass": "graph.plan_attention",
    "PlanMatmulsPass": "graph.plan_matmuls",
    "QuantizePass": "graph.quantize",
    "RoundDecisionsPass": "graph.round_decisions",
    "SetStoragePass": "graph.set_storage",
    "SinkConcatPass": "graph.sink_concat",
    "SetTargetPass": "set_target",
    "CodeReplicationPass": "superkernel.code_replication",
    "DataflowSyncPass": "superkernel.dataflow_sync",
    "EarlyStartPass": "superkernel.early_start",
    "ICachePreloadPass": "superkernel.icache_preload",
    "MergePass": "superkernel.merge",
    "PollBarriersPass": "superkernel.poll_barriers",
    "ScopedSyncPass": "superkernel.scoped_sync",
    "TilingSinkPass": "superkernel.tiling_sink",
    "WeightPrefetchPass": "superkernel.weight_prefetch",
    "ExpandMathPass": "tile.expand_math",
    "PlanMemoryPass": "tile.plan_memory",
    "StageTransfersPass": "tile.stage_transfers",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
