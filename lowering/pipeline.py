"""The passes that `sfumato.compile` applies, in order."""

import os
from collections.abc import Callable, Iterable

from xdsl.passes import ModulePass

from .. import passes
from ..errors import InputError
from ..passes.graph.quantize import parse_scheme
from ..targets import DEFAULT_TARGET, load_target
from .graph_to_tile.convert import GraphToTilePass
from .tile_to_aicore.convert import TileToAICorePass

SWITCHES = (
    "fusion",
    "double-buffer",
    "superkernel",
    "scoped-sync",
    "early-start",
    "icache-preload",
    "code-replication",
    "weight-prefetch",
    "tiling-sink",
    "dataflow-sync",
)
"""What `disable` takes."""
WITHIN_A_SUPERKERNEL: dict[str, Callable[[], ModulePass]] = {
    "dataflow-sync": passes.DataflowSyncPass,
    "scoped-sync": passes.ScopedSyncPass,
    "early-start": passes.EarlyStartPass,
    "weight-prefetch": passes.WeightPrefetchPass,
    "code-replication": passes.CodeReplicationPass,
    "icache-preload": passes.ICachePreloadPass,
}


def default_pipeline(
    target: str | os.PathLike[str] = DEFAULT_TARGET,
    disable: Iterable[str] = (),
    cores: int | None = None,
    superkernels: Iterable[str] = (),
    quantize: str | None = None,
) -> list[ModulePass]:
    """A new list each time, which a caller may edit and give to `compile(pipeline=...)`."""
    off = parse_switches(disable)
    scopes = (superkernels,) if isinstance(superkernels, str) else tuple(superkernels)
    if "superkernel" in off:
        if scopes:
            raise InputError("the scopes of SuperKernels need superkernel, which is disabled")
        off.update(WITHIN_A_SUPERKERNEL)
    within = [make() for name, make in WITHIN_A_SUPERKERNEL.items() if name not in off]
    for_code = [
        x for x in within if isinstance(x, passes.CodeReplicationPass | passes.ICachePreloadPass)
    ]
    return [
        passes.SetTargetPass(load_target(target).name, cores),
        passes.RoundDecisionsPass(),
        passes.FoldPass(),
        *([] if quantize is None else [passes.QuantizePass(parse_scheme(quantize))]),
        passes.CheckTypesPass(),
        passes.DecomposePass(),
        passes.FoldPass(),
        passes.CountWorkPass(),
        *(
            []
            if "fusion" in off
            else [passes.SinkConcatPass(), passes.PlanAttentionPass(), passes.PlanMatmulsPass()]
        ),
        passes.FusePass(across_operations="fusion" not in off),
        passes.ChooseCoresPass(),
        passes.ScatterInPlacePass(),
        passes.PackWeightsPass(),
        *([] if "dataflow-sync" in off else [passes.AlignPartitionsPass()]),
        passes.ChooseSchedulesPass(),
        passes.RecordReferencePass(),
        GraphToTilePass(),
        passes.PlanMemoryPass(concurrent="dataflow-sync" not in off),
        passes.ExpandMathPass(),
        passes.StageTransfersPass(),
        TileToAICorePass(),
        *([] if "double-buffer" in off else [passes.DoubleBufferPass()]),
        passes.AllocatePass(),
        passes.SplitMixPass(),
        passes.OverlapMixPass(),
        passes.InsertSyncPass(),
        passes.UnitFlagsPass(),
        *([] if "tiling-sink" in off else [passes.TilingSinkPass()]),
        *([] if "superkernel" in off else [passes.MergePass(scopes)]),
        *(step for step in within if step not in for_code),
        passes.PollBarriersPass(),
        *for_code,
    ]


def parse_switches(disable: Iterable[str]) -> set[str]:
    entries = [disable] if isinstance(disable, str) else disable
    names = {name.strip().lower() for entry in entries for name in str(entry).split(",")} - {""}
    if unknown := sorted(names - set(SWITCHES)):
        raise InputError(
            f"cannot disable {', '.join(map(repr, unknown))}; the switches are "
            f"{', '.join(SWITCHES)}"
        )
    return names
