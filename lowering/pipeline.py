"""The passes that `sfumato.compile` applies, in order."""

from collections.abc import Iterable

from xdsl.passes import ModulePass

from .. import passes
from ..errors import InputError
from ..passes.graph.quantize import parse_scheme
from ..passes.graph.quantize_cache import parse_kv_dtype
from ..targets import DEFAULT_TARGET, TargetSource, load_target
from .graph_to_tile.convert import GraphToTilePass
from .tile_to_aicore.convert import TileToAICorePass

SWITCHES = (
    "fusion",
    "join-matmuls",
    "kernel-forms",
    "overlap-collectives",
    "double-buffer",
    "superkernel",
    "scoped-sync",
    "early-start",
    "icache-preload",
    "code-replication",
    "weight-prefetch",
    "tiling-sink",
    "dataflow-sync",
    "counter-sync",
    "recompute",
)
"""What `disable` takes."""
WITHIN_A_SUPERKERNEL = (
    "dataflow-sync",
    "counter-sync",
    "recompute",
    "scoped-sync",
    "early-start",
    "weight-prefetch",
    "code-replication",
    "icache-preload",
)
"""The switches that `superkernel` turns off with itself."""


def default_pipeline(
    target: TargetSource = DEFAULT_TARGET,
    disable: Iterable[str] = (),
    cores: int | None = None,
    superkernels: Iterable[str] = (),
    quantize: str | None = None,
    kv_dtype: str | None = None,
    chips: int | None = None,
    tp: int | None = None,
) -> list[ModulePass]:
    """A new list each time, which a caller may edit and give to `compile(pipeline=...)`."""
    off = parse_switches(disable)
    scopes = (superkernels,) if isinstance(superkernels, str) else tuple(superkernels)
    if "superkernel" in off:
        if scopes:
            raise InputError("the scopes of SuperKernels need superkernel, which is disabled")
        off.update(WITHIN_A_SUPERKERNEL)
    steps: list[ModulePass] = []

    def add(step: ModulePass, unless: str | None = None) -> None:
        if unless not in off:
            steps.append(step)

    add(passes.SetTargetPass(load_target(target).name, cores))
    add(passes.RoundDecisionsPass())
    add(passes.FoldPass())
    add(passes.GroupMatmulsPass())
    if chips is not None or tp is not None:
        add(passes.ShardPass(chips or tp or 1, tp))
    add(passes.OverlapCollectivesPass(), unless="overlap-collectives")
    if "fusion" not in off:
        add(passes.JoinProjectionsPass(), unless="join-matmuls")
    if quantize is not None:
        add(passes.QuantizePass(parse_scheme(quantize), required=True))
    if kv_dtype is not None:
        add(passes.QuantizeCachePass(parse_kv_dtype(kv_dtype)))
    add(passes.PlanCollectivesPass())
    add(passes.CheckTypesPass())
    add(passes.DecomposePass())
    add(passes.FoldPass())
    add(passes.CountWorkPass())
    add(passes.PlanConvolutionsPass(), unless="kernel-forms")
    add(passes.PlanGathersPass(), unless="kernel-forms")
    add(passes.FoldPass())
    add(passes.SinkConcatPass(), unless="fusion")
    add(passes.PlanAttentionPass(), unless="fusion")
    add(passes.PlanMatmulsPass(), unless="fusion")
    if "fusion" not in off:
        add(passes.RoundResidualsPass(), unless="kernel-forms")
    add(
        passes.FusePass(
            "fusion" not in off,
            feed_forward="join-matmuls" not in off,
            cost_model="kernel-forms" not in off,
        )
    )
    add(passes.ChooseCoresPass())
    add(passes.ScatterInPlacePass())
    add(passes.CopyLoopTensorsPass())
    add(passes.PackWeightsPass())
    add(passes.AlignPartitionsPass(), unless="dataflow-sync")
    add(passes.ChooseSchedulesPass())
    add(passes.RecordReferencePass())

    add(GraphToTilePass())
    add(passes.PlanMemoryPass(concurrent="dataflow-sync" not in off))
    add(passes.ExpandMathPass())
    add(passes.StageTransfersPass())

    add(TileToAICorePass())
    add(passes.DoubleBufferPass(), unless="double-buffer")
    add(passes.AllocatePass())
    add(passes.SplitMixPass())
    add(passes.OverlapMixPass())
    add(passes.InsertSyncPass())
    add(passes.UnitFlagsPass())

    add(passes.TilingSinkPass(), unless="tiling-sink")
    add(passes.MergePass(scopes), unless="superkernel")
    add(passes.PlaceCallsPass(), unless="dataflow-sync")
    add(passes.DataflowSyncPass(), unless="dataflow-sync")
    add(passes.RecomputePass(counters="counter-sync" not in off), unless="recompute")
    add(passes.CounterSyncPass(), unless="counter-sync")
    add(passes.ScopedSyncPass(), unless="scoped-sync")
    add(passes.EarlyStartPass(), unless="early-start")
    add(passes.WeightPrefetchPass(), unless="weight-prefetch")
    add(passes.PollBarriersPass())
    add(passes.LegalizePass())
    add(passes.CacheScalarLoadsPass())
    add(passes.CodeReplicationPass(), unless="code-replication")
    add(passes.ICachePreloadPass(), unless="icache-preload")
    add(passes.CheckLegalityPass())
    return steps


def parse_switches(disable: Iterable[str]) -> set[str]:
    entries = [disable] if isinstance(disable, str) else disable
    names = {name.strip().lower() for entry in entries for name in str(entry).split(",")} - {""}
    if unknown := sorted(names - set(SWITCHES)):
        raise InputError(
            f"cannot disable {', '.join(map(repr, unknown))}; the switches are "
            f"{', '.join(SWITCHES)}"
        )
    return names
