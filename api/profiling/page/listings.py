"""Each kernel's schedule, and its IR at each level."""

from collections.abc import Sequence

from xdsl.ir import Operation

from ....dialects import graph, tile
from ...recipe import Stages
from ..runs import KernelRun

_MAX_LINES = 2000


def listings(stages: Stages, runs: Sequence[KernelRun]) -> dict[str, dict[str, str]]:
    """By the kernel's symbol. A level that the model was never at is left out."""
    fusions: dict[tuple[str, ...], graph.FusionOp] = {}
    for op in stages.graph.walk() if stages.graph else ():
        if isinstance(op, graph.FusionOp):
            fusions.setdefault(tuple(name.data for name in op.nodes), op)
    ops = stages.tile.ops if stages.tile else ()
    tile_kernels = {op.sym_name.data: op for op in ops if isinstance(op, tile.KernelOp)}

    found: dict[str, dict[str, str]] = {}
    for run in runs:
        symbol = run.op.sym_name.data
        if symbol in found:
            continue
        fusion = fusions.get(tuple(run.row.nodes)) if run.row.nodes else None
        levels = {"graph": fusion, "tile": tile_kernels.get(run.row.name), "aicore": run.op}
        found[symbol] = {level: _text(op) for level, op in levels.items() if op is not None}
        if fusion is not None and fusion.schedule is not None:
            found[symbol]["schedule"] = str(fusion.schedule)
    return found


def _text(op: Operation) -> str:
    lines = str(op).splitlines()
    if len(lines) <= _MAX_LINES:
        return "\n".join(lines)
    rest = f"// {len(lines) - _MAX_LINES} more lines; `sfumato compile` writes them all"
    return "\n".join([*lines[:_MAX_LINES], rest])
