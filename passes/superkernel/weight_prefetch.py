from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import IndexType, ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from ...analysis.cost.prices import (
    barrier_us,
    counter_us,
    handover_cycles,
    launch_us,
    short_kernel_cycles,
)
from ...analysis.module_target import cube_cores_of, target_of
from ...analysis.superkernel.sequence import (
    Step,
    SuperKernel,
    first_free_event,
    insert,
    notify_once,
    superkernels,
)
from ...dialects import aicore, model
from ...dialects.aicore import Memory, Pipe, Unit
from ...dialects.aicore.hardware import EVENT_IDS, LINE_BYTES
from ...dialects.aicore.streams import BESIDE
from ...dialects.common.editing import inserter_before
from ...dialects.common.emitter import Int, compute, item, minimum
from ...dialects.common.kernels import unused_symbol
from ...dialects.common.sizes import Size
from ...dialects.common.syntax import Item
from ...dialects.common.traversal import walk
from ...dialects.model import interface, tensor_type
from ...dialects.model.builder import HostBuilder
from ...targets import Target

_WINDOW_SHARE = 1 / 3
"""Of L2, for what has been fetched and not used yet. Activations need the rest."""
_CALL_SHARE = 0.6
"""Of the window, for one call. The calls just before it need the rest."""
_HANDOVERS_PER_STEERED_CALL = 12
"""A guess for a mix kernel that follows a table: its loads and hand-overs wait for each other."""
_HANDOVERS_PER_CACHE = 2
"""A cache that HBM delivers in so long is fetched whole, though some of its blocks may be empty."""
_SMALL_BYTES = 2**14
"""Such a tensor is fetched whole even beside a gather, which may be why the kernel reads it."""


@dataclass(frozen=True)
class WeightPrefetchPass(ModulePass):
    """Let the SDMA engine pull coming weights into L2 while HBM would be idle.

                                       aicore.kernel sdma @prefetch(%w) {
        aicore.call @a(%v)               aicore.wait_event id 0
        aicore.call @b(%w)        ->     aicore.prefetch %w rows=256 bytes=16384 stride=131072
                                       }
                                       aicore.call @a(%v); aicore.notify s id 0

    The launch, the barriers and the calls that read no weights are idle time. Each call's weights
    get as much as HBM can deliver in the idle time before it. Of a larger weight that is the start
    of each column block, which every core needs first. An event holds the engine back until the
    call before has loaded its own weights, or until L2 has room. A fetch is skipped if other
    tensors would evict it first, which the launch decides where sizes have names. Inputs of a fixed
    size count as weights. Tables that a gather or a block table picks from are left alone.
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
    passing_bytes: Size
    """What else goes through L2 before it is used."""


@dataclass(frozen=True)
class _CacheFetch:
    """All of a cache of keys or values, if the launch finds it no larger than `most_bytes`."""

    after: Step | None
    tensor: SSAValue
    most_bytes: int
    passing_bytes: Size


def _has_engine(merged: SuperKernel) -> bool:
    op = merged.launch.prev_op
    while op is not None and not isinstance(op, aicore.LaunchOp):
        kernel = op.find_kernel() if isinstance(op, aicore.TaskOp) else None
        if isinstance(kernel, aicore.KernelOp) and kernel.unit.data is Unit.SDMA:
            return True
        op = op.prev_op
    return False


def _plan(merged: SuperKernel, target: Target, cubes: int) -> Iterator[_Fetch | _CacheFetch]:
    per_us = 1e3 * min(target.bandwidth.hbm_read_gb_per_s, target.streams.sdma_gb_per_s)
    # The engine goes on while the cores read from L2 what it has fetched.
    per_us /= max(1 - per_us / (1e3 * target.bandwidth.l2_gb_per_s), 0.5)
    clock_mhz = target.chip.clock_mhz
    shortest_call_us = short_kernel_cycles(target, loads=2, instructions=3) / clock_mhz
    steered_call_us = _HANDOVERS_PER_STEERED_CALL * handover_cycles(target) / clock_mhz
    small_cache_bytes = int(_HANDOVERS_PER_CACHE * handover_cycles(target) / clock_mhz * per_us)
    window = _WINDOW_SHARE * target.memory.l2_bytes
    # The cores start one after another, and half of them are running before HBM is in full use.
    is_mix = merged.unit is Unit.MIX
    idle_us = launch_us(target, cubes / 2 if is_mix else 0, is_mix)
    credit = max(idle_us - target.streams.task_start_us, 0) * per_us
    seen = {x for step in merged.steps for x in merged.footprint(step).writes}
    after = None
    passing: list[set[SSAValue]] = []
    unused: dict[Step, int] = {}
    """The bytes that each call has in the window."""
    follows_a_table = cache(_follows_a_table)
    for step in merged.steps:
        picks = follows_a_table(step.callee)
        if step.follows_barrier:
            credit += barrier_us(target, cubes) * per_us
        elif step.follows_counter:
            credit += counter_us(target, cubes, cubes) * per_us
        if len(step.kinds) > 1 and picks:
            credit += steered_call_us * per_us
        sizes = _fresh_reads(merged, step, seen, picks)
        total = sum(sizes.values())
        credit = min(credit, _CALL_SHARE * window)
        if sum(unused.values()) + min(total, credit) > window:
            # Making room for more than this call saves events.
            while unused and sum(unused.values()) + min(total, credit) > _CALL_SHARE * window:
                del unused[after := next(iter(unused))]
        since = merged.steps.index(after) + 1 if after else 0
        caches = _caches_of(merged, step) if len(step.kinds) > 1 and picks else []
        has_fetches = sizes or caches
        passing_bytes = _total_bytes(set[SSAValue]().union(*passing[since:])) if has_fetches else 0
        for tensor in caches:
            yield _CacheFetch(after, tensor, small_cache_bytes, passing_bytes)
        for tensor, size in sizes.items():
            wanted = size if size <= _SMALL_BYTES or total <= credit else int(size * credit / total)
            yield _Fetch(after, tensor, size, wanted, passing_bytes)
        touched = merged.footprint(step).touched - sizes.keys()
        passing.append({x for x in touched if not isinstance(x.owner, model.WeightOp)})
        if total > credit:
            after = step
            unused = {}
            credit = 0
        else:
            unused.update({step: total} if total else {})
            credit += shortest_call_us * per_us - total


def _total_bytes(tensors: set[SSAValue]) -> Size:
    """Tensors of the workspace take turns in it, so each place counts once."""
    places = {
        (x.owner.offset if isinstance(x.owner, model.PlaceOp) else x, tensor_type(x).size_bytes)
        for x in tensors
    }
    # Rounding the counts up leaves few different sums for the launch to work out.
    counts = Counter(size for _, size in places)
    terms = (size * (1 << (counts[size] - 1).bit_length()) for size in sorted(counts, key=str))
    return sum(terms, 0)


def _follows_a_table(kernel: aicore.KernelOp) -> bool:
    return any(isinstance(op, aicore.ScalarLoadOp) for op in walk(kernel))


def _caches_of(merged: SuperKernel, step: Step) -> list[SSAValue]:
    """The states of the model that a call reads and does not write."""
    own = merged.footprint(step)
    function = merged.launch.parent_op()
    states = interface.states(function) if isinstance(function, func.FuncOp) else ()
    tensors = (merged.outside.get(x) for x in step.call.arguments)
    read = (x for x in tensors if isinstance(x, SSAValue) and x in own.reads - own.writes)
    return [x for x in dict.fromkeys(read) if x in states]


def _fresh_reads(
    merged: SuperKernel, step: Step, seen: set[SSAValue], picks: bool
) -> dict[SSAValue, int]:
    """The sizes of the weights and inputs that a call is the first to read."""
    reads = merged.footprint(step).reads
    sizes: dict[SSAValue, int] = {}
    for tensor in (merged.outside.get(x, x) for x in step.call.arguments):
        if isinstance(tensor, SSAValue) and tensor in reads and tensor not in seen:
            size = tensor_type(tensor).size_bytes
            is_given = not isinstance(tensor.owner, model.PlaceOp | model.AllocOp)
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
    stride = fetch.size_bytes // rows
    part = fetch.wanted_bytes // rows // LINE_BYTES * LINE_BYTES
    if fetch.wanted_bytes == fetch.size_bytes or not part:
        return {"bytes": fetch.wanted_bytes}
    return {"rows": rows, "bytes": part, "stride": stride}


def _emit(
    module: ModuleOp, merged: SuperKernel, fetches: list[_Fetch | _CacheFetch], target: Target
) -> None:
    ids = iter(range(first_free_event(merged), EVENT_IDS))
    body = Block()
    arguments: list[Item] = []
    awaited = set[Step | None]([None])
    host = HostBuilder(inserter_before(merged.launch))
    engine = HostBuilder(body.add_op)
    memory = target.memory
    room = int(memory.l2_bytes * (memory.l2_usable_share - _WINDOW_SHARE))
    guards: dict[tuple[Size, int], Int] = {}

    def at_most(size: Size, limit: int) -> Int:
        """In the engine's kernel: `size` if it is within the limit, and else 0."""
        if isinstance(size, int):
            return size if size <= limit else 0
        if (size, limit) not in guards:
            on_host = host.size(size)
            arguments.append(item(host.select(compute("sle", on_host, limit), on_host, 0)))
            guards[size, limit] = engine.index(body.insert_arg(IndexType(), len(body.args)), 0)
        return guards[size, limit]

    for fetch in fetches:
        if isinstance(fetch, _CacheFetch):
            extent: dict[str, Int] = {
                "bytes": at_most(tensor_type(fetch.tensor).size_bytes, fetch.most_bytes)
            }
        else:
            extent = {**_extent(fetch)}
        stays = minimum(at_most(fetch.passing_bytes + 1, room), 1)
        if stays == 0 or extent["bytes"] == 0:
            continue
        if (step := fetch.after) is not None and step not in awaited:
            if (id := next(ids, None)) is None:
                break
            notify = notify_once(
                step.kinds[-1], merged.unit, Pipe.S, id, target, step.call.first_block
            )
            insert(notify, InsertPoint.after(step.call), step.call)
            insert([aicore.WaitEventOp(id)], InsertPoint.at_end(body), step.call)
            awaited.add(step)
        parameter = body.insert_arg(aicore.BufferType.of(Memory.GM), len(body.args))
        if not isinstance(stays, int):
            extent["rows"] = stays * extent.get("rows", 1)
        fields = {name: item(value) for name, value in extent.items()}
        body.add_op(aicore.PrefetchOp([], [(parameter, 0)], None, **fields))
        arguments.append(fetch.tensor)
    if arguments:
        name = unused_symbol(module, "prefetch")
        inserter_before(merged.kernel)(aicore.KernelOp(name, body, unit=aicore.UnitAttr(Unit.SDMA)))
        inserter_before(merged.launch)(aicore.TaskOp(name, arguments, timing=BESIDE))
