"""The passes that `sfumato.compile` applies, in order."""

import os
from collections.abc import Iterable

from xdsl.passes import ModulePass

from .. import passes
from ..errors import InputError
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
"""What `disable` takes. Those after `superkernel` have no pass yet, so they are always off."""


def default_pipeline(
    target: str | os.PathLike[str] = DEFAULT_TARGET,
    disable: Iterable[str] = (),
    cores: int | None = None,
) -> list[ModulePass]:
    """A new list each time, which a caller may edit and give to `compile(pipeline=...)`."""
    off = parse_switches(disable)
    return [
        passes.SetTargetPass(load_target(target).name, cores),
        passes.FoldPass(),
        passes.DecomposePass(),
        passes.FoldPass(),
        *(
            []
            if "fusion" in off
            else [passes.SinkConcatPass(), passes.PlanAttentionPass(), passes.PlanMatmulsPass()]
        ),
        passes.FusePass(across_operations="fusion" not in off),
        GraphToTilePass(),
        passes.PlanMemoryPass(),
        passes.ExpandMathPass(),
        passes.StageTransfersPass(),
        TileToAICorePass(),
        *([] if "double-buffer" in off else [passes.DoubleBufferPass()]),
        passes.AllocatePass(),
        passes.SplitMixPass(),
        passes.OverlapMixPass(),
        passes.InsertSyncPass(),
        passes.UnitFlagsPass(),
        *([] if "superkernel" in off else [passes.MergePass()]),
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
