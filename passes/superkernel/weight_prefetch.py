from dataclasses import dataclass
from functools import cache

from xdsl.context import Context
from xdsl.dialects.builtin import IndexType, ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from ...analysis.module_target import cube_cores_of, target_of
from ...analysis.superkernel.prefetch_plan import Fetches, plan_fetches, small_cache_bytes
from ...analysis.superkernel.sequence import (
    Step,
    SuperKernel,
    first_free_event,
    insert,
    notify_once,
    superkernels,
)
from ...dialects import aicore, model
from ...dialects.aicore import Memory, Pipe, Unit, barriers
from ...dialects.aicore.hardware import EVENT_IDS, LINE_BYTES
from ...dialects.aicore.streams import BESIDE
from ...dialects.common.editing import inserter_before
from ...dialects.common.emitter import Int, compute, item, minimum
from ...dialects.common.kernels import unused_symbol
from ...dialects.common.sizes import Size
from ...dialects.common.syntax import Item
from ...dialects.model import tensor_type
from ...dialects.model.builder import HostBuilder
from ...targets import Target


@dataclass(frozen=True)
class WeightPrefetchPass(ModulePass):
    """Let the SDMA engine pull coming weights into L2 while HBM would be idle.

                                       aicore.kernel sdma @prefetch(%w) {
        aicore.call @a(%v)               aicore.wait_event id 0
        aicore.call @b(%w)        ->     aicore.prefetch %w rows=256 bytes=16384 stride=131072
                                       }
                                       aicore.call @a(%v); aicore.notify s id 0

    The launch, the waits between calls and the calls that read no weights are idle time. Each
    call's weights get as much as HBM can deliver in the idle time before it. Of a larger weight
    that is the start of each column block, which every core needs first. An event holds the engine
    back until the call before has issued its own loads, or until L2 has room.

    If a model is larger than L2 but its calls are not, the engine streams all their weights, and a
    call that would overtake it waits for its event. HBM then never rests.

    A fetch is skipped if other tensors would evict it first, which the launch decides where sizes
    have names. Inputs of a fixed size count as weights. Tables that a gather picks from are left
    alone, and so is a paged cache unless it is small.
    """

    name = "superkernel-weight-prefetch"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op)
        for merged in superkernels(op):
            if not _has_engine(merged):
                engine = _Engine(merged, target)
                for fetches in plan_fetches(merged, target, cube_cores_of(op, target)):
                    engine.add(fetches)
                engine.start(op)


def _has_engine(merged: SuperKernel) -> bool:
    op = merged.launch.prev_op
    while op is not None and not isinstance(op, aicore.LaunchOp):
        kernel = op.find_kernel() if isinstance(op, aicore.TaskOp) else None
        if isinstance(kernel, aicore.KernelOp) and kernel.unit.data is Unit.SDMA:
            return True
        op = op.prev_op
    return False


def _extent(tensor: SSAValue, wanted_bytes: int) -> dict[str, Int]:
    type = tensor_type(tensor)
    assert isinstance(type.size_bytes, int)
    is_packed = isinstance(tensor.owner, model.WeightOp) and tensor.owner.packed is not None
    rows = max(wanted_bytes // 2**16, 1)
    if is_packed and isinstance(type.shape[0], int):
        rows = type.shape[0]
    part = wanted_bytes // rows // LINE_BYTES * LINE_BYTES
    if wanted_bytes == type.size_bytes or not part:
        return {"bytes": wanted_bytes}
    return {"rows": rows, "bytes": part, "stride": type.size_bytes // rows}


class _Engine:
    """The SDMA kernel under construction."""

    def __init__(self, merged: SuperKernel, target: Target):
        self.merged = merged
        self.target = target
        self.event_ids = list(reversed(range(first_free_event(merged), EVENT_IDS)))
        self.body = Block()
        self.arguments: list[Item] = []
        self.awaited = set[Step | None]([None])
        self.host = HostBuilder(inserter_before(merged.launch))
        self.scalars = HostBuilder(self.body.add_op)
        self.if_at_most = cache(self._if_at_most)

    def _if_at_most(self, size: Size, limit: int) -> Int:
        """In the engine's kernel: `size` if it is within the limit, and else 0."""
        if isinstance(size, int):
            return size if size <= limit else 0
        on_host = self.host.size(size)
        self.arguments.append(item(self.host.select(compute("sle", on_host, limit), on_host, 0)))
        return self.scalars.index(self.body.insert_arg(IndexType(), len(self.body.args)), 0)

    def add(self, fetches: Fetches) -> None:
        extents: dict[SSAValue, dict[str, Int]] = {
            x: {"bytes": self.if_at_most(tensor_type(x).size_bytes, small_cache_bytes(self.target))}
            for x in fetches.caches
        }
        extents.update((x, _extent(x, wanted)) for x, wanted in fetches.wanted_bytes.items())
        extents = {tensor: extent for tensor, extent in extents.items() if extent["bytes"] != 0}
        if not extents or len(self.event_ids) < 2:
            return
        stays = minimum(self.if_at_most(fetches.passing_bytes + 1, fetches.room_bytes), 1)
        if stays == 0:
            return
        if fetches.after is not None and fetches.after not in self.awaited:
            self.wait_for(fetches.after)
        for tensor, extent in extents.items():
            if not isinstance(stays, int):
                extent["rows"] = stays * extent.get("rows", 1)
            parameter = self.body.insert_arg(aicore.BufferType.of(Memory.GM), len(self.body.args))
            fields = {name: item(value) for name, value in extent.items()}
            self.body.add_op(aicore.PrefetchOp([], [(parameter, 0)], None, **fields))
            self.arguments.append(tensor)
        if fetches.is_awaited:
            self.release(fetches.step)

    def wait_for(self, step: Step) -> None:
        id = self.event_ids.pop()
        call = step.call
        notify = notify_once(
            step.kinds[-1], self.merged.unit, Pipe.S, id, self.target, call.first_block
        )
        insert(notify, InsertPoint.after(call), call)
        insert([aicore.WaitEventOp(id)], InsertPoint.at_end(self.body), call)
        self.awaited.add(step)

    def release(self, step: Step) -> None:
        id = self.event_ids.pop()
        call = step.call
        insert([aicore.NotifyOp(Pipe.MTE2, id)], InsertPoint.at_end(self.body), call)
        waiting = [aicore.WaitEventOp(id)]
        if len(step.kinds) == 1:
            waiting = barriers.on(step.kinds[0], self.merged.unit, waiting)
        insert(waiting, InsertPoint.before(call), call)

    def start(self, module: ModuleOp) -> None:
        if not any(isinstance(op, aicore.PrefetchOp) for op in self.body.ops):
            return
        name = unused_symbol(module, "prefetch")
        kernel = aicore.KernelOp(name, self.body, unit=aicore.UnitAttr(Unit.SDMA))
        inserter_before(self.merged.kernel)(kernel)
        inserter_before(self.merged.launch)(aicore.TaskOp(name, self.arguments, timing=BESIDE))
