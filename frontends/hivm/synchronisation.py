"""Converts flags and barriers, each into just one of aicore's."""

from ...dialects import aicore
from ...dialects.aicore import Pipe
from ...dialects.aicore.sync import ALL_OF_KIND, BOTH_VECTORS, CUBE_AND_VECTORS
from ...dialects.common.emitter import Int, item
from .core import Converter, Core
from .ir import Op, Unsupported

_MODES = {
    "INTER_BLOCK_SYNCHRONIZATION": ALL_OF_KIND,
    "INTER_SUBBLOCK_SYNCHRONIZATION": BOTH_VECTORS,
    "INTRA_BLOCK_SYNCHRONIZATION": CUBE_AND_VECTORS,
}


def _pipe(op: Op, attribute: str) -> Pipe:
    name = op.word(attribute).removeprefix("PIPE_")
    if name not in Pipe.__members__:
        raise Unsupported(f"the simulated chip has no pipe '{name}'")
    return Pipe[name]


def _flag(core: Core, op: Op) -> None:
    if op.operands:
        id = core.scalar(op.operands[0])
    else:
        id = int(op.word("static_event_id").removeprefix("EVENT_ID"))
    issue = core.set_flag if op.name == "hivm.hir.set_flag" else core.wait_flag
    issue(_pipe(op, "set_pipe"), _pipe(op, "wait_pipe"), id)


def _pipe_barrier(core: Core, op: Op) -> None:
    pipe = _pipe(op, "pipe")
    if pipe is not Pipe.S:  # The scalar unit works in order anyway.
        core.pipe_barrier(pipe)


def _cross_flag_id(core: Core, op: Op) -> Int:
    dynamic = op.group("flag")
    return core.scalar(dynamic[0]) if dynamic else int(op.word("static_flag_id"))


def _sync_block_set(core: Core, op: Op) -> None:
    mode = _MODES[op.word("tsync_instr_mode", "INTRA_BLOCK_SYNCHRONIZATION")]
    core.emit(aicore.SetCrossFlagOp(_pipe(op, "tpipe"), mode, item(_cross_flag_id(core, op))))


def _sync_block_wait(core: Core, op: Op) -> None:
    core.emit(aicore.WaitCrossFlagOp(item(_cross_flag_id(core, op))))


CONVERTERS: dict[str, Converter] = {
    "hivm.hir.set_flag": _flag,
    "hivm.hir.wait_flag": _flag,
    "hivm.hir.pipe_barrier": _pipe_barrier,
    "hivm.hir.sync_block_set": _sync_block_set,
    "hivm.hir.sync_block_wait": _sync_block_wait,
}
