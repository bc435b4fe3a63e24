"""Registers the dialects and passes with xDSL, for `sfumato-opt` and plain `xdsl-opt` alike."""

import importlib
from collections.abc import Callable
from typing import Any

from xdsl.universe import Universe

DIALECTS = {"model": "Model", "graph": "Graph", "tile": "Tile", "aicore": "AICore"}
PASSES = {
    "set-target": "passes.SetTargetPass",
    "graph-fix-dimensions": "passes.FixDimensionsPass",
    "graph-set-storage": "passes.SetStoragePass",
    "graph-round-decisions": "passes.RoundDecisionsPass",
    "graph-quantize": "passes.QuantizePass",
    "graph-check-types": "passes.CheckTypesPass",
    "graph-fold": "passes.FoldPass",
    "graph-decompose": "passes.DecomposePass",
    "graph-count-work": "passes.CountWorkPass",
    "graph-sink-concat": "passes.SinkConcatPass",
    "graph-plan-attention": "passes.PlanAttentionPass",
    "graph-plan-matmuls": "passes.PlanMatmulsPass",
    "graph-fuse": "passes.FusePass",
    "graph-inline-fusions": "passes.InlineFusionsPass",
    "record-reference": "passes.RecordReferencePass",
    "convert-graph-to-tile": "lowering.GraphToTilePass",
    "tile-plan-memory": "passes.PlanMemoryPass",
    "tile-expand-math": "passes.ExpandMathPass",
    "tile-stage-transfers": "passes.StageTransfersPass",
    "convert-tile-to-aicore": "lowering.TileToAICorePass",
    "aicore-double-buffer": "passes.DoubleBufferPass",
    "aicore-allocate": "passes.AllocatePass",
    "aicore-split-mix": "passes.SplitMixPass",
    "aicore-overlap-mix": "passes.OverlapMixPass",
    "aicore-insert-sync": "passes.InsertSyncPass",
    "aicore-unit-flags": "passes.UnitFlagsPass",
    "superkernel-merge": "passes.MergePass",
    "superkernel-tiling-sink": "passes.TilingSinkPass",
    "superkernel-dataflow-sync": "passes.DataflowSyncPass",
    "superkernel-scoped-sync": "passes.ScopedSyncPass",
    "superkernel-early-start": "passes.EarlyStartPass",
    "superkernel-weight-prefetch": "passes.WeightPrefetchPass",
    "superkernel-poll-barriers": "passes.PollBarriersPass",
    "superkernel-code-replication": "passes.CodeReplicationPass",
    "superkernel-icache-preload": "passes.ICachePreloadPass",
}


def _loader(path: str) -> Callable[[], Any]:
    module, _, name = path.rpartition(".")
    return lambda: getattr(importlib.import_module(f"sfumato.{module}"), name)


UNIVERSE = Universe(
    all_dialects={name: _loader(f"dialects.{name}.{value}") for name, value in DIALECTS.items()},
    all_passes={name: _loader(path) for name, path in PASSES.items()},
)
