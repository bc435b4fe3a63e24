from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from ...dialects import aicore, model
from ...dialects.aicore import Memory, Pipe, Unit
from ...dialects.aicore.hardware import EVENT_IDS
from ...dialects.aicore.streams import BESIDE
from ...dialects.kernels import unused_symbol
from ...dialects.model import tensor_type
from ...targets import Target
from ..editing import inserter_before
from ..graph.matmul_cost import LINE_BYTES
from ..set_target import cube_cores_of, target_of
from .sequence import Step, SuperKernel, insert, notify_once, superkernels

_WINDOW_SHARE = 1 / 8
"""Of L2, for what has been fetched and not used yet. Activations need the rest."""
_SHORTEST_CALL_US = 0.5
_SMALL_BYTES = 2**14
"""Such a tensor is fetched whole even beside a gather, which may be why the kernel reads it."""


@dataclass(frozen=True)
class WeightPrefetchPass(ModulePass):
    """Let the SDMA engine pull coming weights into L2 while HBM would be idle.

                                       aicore.kernel sdma @prefetch(%w) {
        aicore.call @a(%v)               aicore.wait_event id 0
        aicore.call @b(%w)        ->     aicore.prefetch %w rows=256 bytes=16384 stride=131072
                                       }
                                       aicore.call @a(%v); aicore.notify mte2 id 0

    The launch, the barriers and the calls that read no weights are idle time. Each call's weights
    get as much as HBM can deliver in the idle time before it. Of a larger weight that is the start
    of each column block, which every core needs first. An event holds the engine back until the
    call before has loaded its own weights, or until L2 has room. Inputs of a fixed size count as
    weights. Tables that a gather or a block table picks from are left alone.
    """

    name = "superkernel-weight-prefetch"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op)
        for merged in superkernels(op):
            if not _has_engine(merged):
                _emit(op, merged, list(_plan(merged, target, cube_cores_of(op, target))), target)


@dataclass(frozen=True)
class _Fetch:
    after: Step | None
    tensor: SSAValue
    size_bytes: int
    wanted_bytes: int


def _has_engine(merged: SuperKernel) -> bool:
    op = merged.launch.prev_op
    while op is not None and not isinstance(op, aicore.LaunchOp):
        kernel = op.find_kernel() if isinstance(op, aicore.TaskOp) else None
        if isinstance(kernel, aicore.KernelOp) and kernel.unit.data is Unit.SDMA:
            return True
        op = op.prev_op
    return False


def _plan(merged: SuperKernel, target: Target, cubes: int) -> Iterator[_Fetch]:
    launch, sync = target.launch, target.sync
    per_us = 1e3 * min(target.bandwidth.hbm_read_gb_per_s, target.streams.sdma_gb_per_s)
    barrier_us = sync.cross_core_latency_us + cubes * sync.all_core_signal_us
    window = _WINDOW_SHARE * target.memory.l2_bytes
    idle_us = (
        launch.mix_base_us + cubes * launch.mix_per_block_us / 2
        if merged.unit is Unit.MIX
        else launch.base_us
    )
    credit = max(idle_us - target.streams.task_start_us, 0) * per_us
    seen = {x for step in merged.steps for x in merged.footprint(step).writes}
    after, ahead, readers = None, 0.0, list[Step]()
    for step in merged.steps:
        credit += step.follows_barrier * barrier_us * per_us
        sizes = _fresh_reads(merged, step, seen)
        total, credit = sum(sizes.values()), min(credit, window)
        if total and ahead + min(total, credit) > window:
            after, ahead = readers[-2 if len(readers) > 1 else -1], 0
        for tensor, size in sizes.items():
            wanted = size if size <= _SMALL_BYTES or total <= credit else int(size * credit / total)
            yield _Fetch(after, tensor, size, wanted)
        readers += [step] * bool(total)
        if total > credit:
            after, ahead, credit = step, 0, 0
        else:
            ahead, credit = ahead + total, credit - total + _SHORTEST_CALL_US * per_us


def _fresh_reads(merged: SuperKernel, step: Step, seen: set[SSAValue]) -> dict[SSAValue, int]:
    """The sizes of the weights and inputs that a call is the first to read."""
    reads, sizes = merged.footprint(step).reads, dict[SSAValue, int]()
    picks = any(isinstance(op, aicore.ScalarLoadOp) for op in step.callee.walk())
    for tensor in (merged.outside.get(x, x) for x in step.call.arguments):
        if isinstance(tensor, SSAValue) and tensor in reads and tensor not in seen:
            size, is_given = (
                tensor_type(tensor).size_bytes,
                not isinstance(tensor.owner, model.PlaceOp | model.AllocOp),
            )
            if is_given and isinstance(size, int) and 0 < size <= (_SMALL_BYTES if picks else size):
                sizes[tensor] = size
                seen.add(tensor)
    return sizes


def _extent(fetch: _Fetch) -> dict[str, int]:
    shape = tensor_type(fetch.tensor).shape
    is_packed = (
        isinstance(weight := fetch.tensor.owner, model.WeightOp) and weight.packed is not None
    )
    rows = (
        shape[0] if is_packed and isinstance(shape[0], int) else max(fetch.wanted_bytes // 2**16, 1)
    )
    stride, part = fetch.size_bytes // rows, fetch.wanted_bytes // rows // LINE_BYTES * LINE_BYTES
    if fetch.wanted_bytes == fetch.size_bytes or not part:
        return {"bytes": fetch.wanted_bytes}
    return {"rows": rows, "bytes": part, "stride": stride}


def _emit(module: ModuleOp, merged: SuperKernel, fetches: list[_Fetch], target: Target) -> None:
    used = [
        op.items[0]
        for op in merged.kernel.walk()
        if isinstance(op, aicore.NotifyOp | aicore.WaitEventOp)
    ]
    ids = iter(range(max((id + 2 for id in used if isinstance(id, int)), default=0), EVENT_IDS))
    body, tensors, awaited = Block(), list[SSAValue](), set[Step | None]([None])
    for fetch in (fetch for fetch in fetches if fetch.wanted_bytes):
        if (step := fetch.after) is not None and step not in awaited:
            if (id := next(ids, None)) is None:
                break
            notify = notify_once(step.kinds[-1], merged.unit, Pipe.MTE2, id, target)
            insert(notify, InsertPoint.after(step.call), step.call)
            insert([aicore.WaitEventOp(id)], InsertPoint.at_end(body), step.call)
            awaited.add(step)
        parameter = body.insert_arg(aicore.BufferType.of(Memory.GM), len(body.args))
        body.add_op(aicore.PrefetchOp([], [(parameter, 0)], None, **_extent(fetch)))
        tensors.append(fetch.tensor)
    if tensors:
        name = unused_symbol(module, "prefetch")
        inserter_before(merged.kernel)(aicore.KernelOp(name, body, unit=aicore.UnitAttr(Unit.SDMA)))
        inserter_before(merged.launch)(aicore.TaskOp(name, tensors, timing=BESIDE))
