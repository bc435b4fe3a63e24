"""Legal forms of flags and events."""

from xdsl.dialects.builtin import ModuleOp

from ....dialects import aicore
from ....dialects.aicore import Pipe, PipeAttr
from ....dialects.aicore.flag_ids import free_flag_id
from ....dialects.common.emitter import bounds
from ....dialects.common.syntax import integers
from ....dialects.common.traversal import walk
from .rewrite import Rewrite


def use_free_id(rewrite: Rewrite, op: aicore.FlagOp) -> None:
    """In all kernels at once, since a SuperKernel may set a flag that a sub-kernel waits for."""
    old = op.id
    usable = rewrite.target.sync.flag_ids
    if not isinstance(old, int) or old < usable:
        return  # It is a run-time value, or it was mended together with an earlier flag.
    module = op.get_toplevel_object()
    assert isinstance(module, ModuleOp)
    pipes = op.source.data, op.destination.data
    flags = [x for x in walk(module) if isinstance(x, aicore.FlagOp)]
    flags = [x for x in flags if (x.source.data, x.destination.data) == pipes]
    computed_ids = (bounds(rewrite.facts.of(x.id)) for x in flags if not isinstance(x.id, int))
    new = free_flag_id({pipes}, [module], usable)
    if new is None or any(low <= old <= high for low, high in computed_ids):
        return
    for flag in flags:
        if flag.id == old:
            flag.literals = integers([new])


def use_plain_flag(rewrite: Rewrite, op: aicore.SetFlagOp) -> None:
    op.per_block = None


def notify_after_drain(rewrite: Rewrite, op: aicore.NotifyOp) -> None:
    rewrite.core.pipe_barrier(Pipe.ALL)
    op.pipe = PipeAttr(Pipe.S)
