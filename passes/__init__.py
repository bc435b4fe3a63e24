"""Rewrites within one level. `REGISTRY` is the one list of them."""

import importlib
from typing import Any

REGISTRY = {
    "set-target": "set_target.SetTargetPass",
    "graph-fix-dimensions": "graph.fix_dimensions.FixDimensionsPass",
    "graph-set-storage": "graph.set_storage.SetStoragePass",
    "graph-round-decisions": "graph.round_decisions.RoundDecisionsPass",
    "graph-quantize": "graph.quantize.QuantizePass",
    "graph-check-types": "graph.check_types.CheckTypesPass",
    "graph-fold": "graph.fold.FoldPass",
    "graph-decompose": "graph.decompose.DecomposePass",
    "graph-count-work": "graph.count_work.CountWorkPass",
    "graph-sink-concat": "graph.sink_concat.SinkConcatPass",
    "graph-plan-attention": "graph.plan_attention.PlanAttentionPass",
    "graph-plan-matmuls": "graph.plan_matmuls.PlanMatmulsPass",
    "graph-fuse": "graph.fuse.FusePass",
    "graph-inline-fusions": "graph.inline_fusions.InlineFusionsPass",
    "record-reference": "record_reference.RecordReferencePass",
    "tile-plan-memory": "tile.plan_memory.PlanMemoryPass",
    "tile-expand-math": "tile.expand_math.ExpandMathPass",
    "tile-stage-transfers": "tile.stage_transfers.StageTransfersPass",
    "aicore-double-buffer": "aicore.double_buffer.DoubleBufferPass",
    "aicore-allocate": "aicore.allocate.AllocatePass",
    "aicore-split-mix": "aicore.split_mix.SplitMixPass",
    "aicore-overlap-mix": "aicore.overlap_mix.OverlapMixPass",
    "aicore-insert-sync": "aicore.insert_sync.InsertSyncPass",
    "aicore-unit-flags": "aicore.unit_flags.UnitFlagsPass",
    "superkernel-merge": "superkernel.merge.MergePass",
    "superkernel-tiling-sink": "superkernel.tiling_sink.TilingSinkPass",
    "superkernel-dataflow-sync": "superkernel.dataflow_sync.DataflowSyncPass",
    "superkernel-scoped-sync": "superkernel.scoped_sync.ScopedSyncPass",
    "superkernel-early-start": "superkernel.early_start.EarlyStartPass",
    "superkernel-weight-prefetch": "superkernel.weight_prefetch.WeightPrefetchPass",
    "superkernel-poll-barriers": "superkernel.poll_barriers.PollBarriersPass",
    "superkernel-code-replication": "superkernel.code_replication.CodeReplicationPass",
    "superkernel-icache-preload": "superkernel.icache_preload.ICachePreloadPass",
}
"""Each pass by its name, with the module and the class that define it."""

_MODULES = {path.rpartition(".")[2]: path.rpartition(".")[0] for path in REGISTRY.values()}
__all__ = sorted(_MODULES)  # pyright: ignore[reportUnsupportedDunderAll]


def __getattr__(name: str) -> Any:
    """A pass is imported on first use, so that `sfumato-opt` loads only those that it runs."""
    if name not in _MODULES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
