"""Rewrites within one level."""

from .aicore.allocate import AllocatePass
from .aicore.double_buffer import DoubleBufferPass
from .aicore.insert_sync import InsertSyncPass
from .aicore.overlap_mix import OverlapMixPass
from .aicore.split_mix import SplitMixPass
from .aicore.unit_flags import UnitFlagsPass
from .graph.check_types import CheckTypesPass
from .graph.decompose import DecomposePass
from .graph.fix_dimensions import FixDimensionsPass
from .graph.fold import FoldPass
from .graph.fuse import FusePass
from .graph.inline_fusions import InlineFusionsPass
from .graph.plan_attention import PlanAttentionPass
from .graph.plan_matmuls import PlanMatmulsPass
from .graph.quantize import QuantizePass
from .graph.set_storage import SetStoragePass
from .graph.sink_concat import SinkConcatPass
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
