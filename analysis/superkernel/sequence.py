"""A SuperKernel as the passes see it: calls, and what stands between them."""

import itertools
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects import aicore, model
from ...dialects.aicore import Pipe, Unit, barriers
from ...dialects.aicore.sync import ALL_OF_KIND
from ...dialects.common.editing import inserter_before, replace_by
from ...dialects.common.emitter import Int, compute
from ...dialects.common.scalars import constant_of
from ...dialects.common.syntax import OPERAND, Item, integers
from ...dialects.common.traversal import walk
from ...dialects.model import interface, tensor_type
from ...dialects.model.builder import HostBuilder
from ...targets import Target
from ..footprints import Footprint, Footprints

BEFORE_POLLING = "aicore.before_polling"
"""On flags that only keep cores from polling too early. No order depends on them."""
RECOMPUTED = "aicore.recomputed"
"""On a kernel that `superkernel-recompute` has made to write or read a private copy."""
FOR_NEXT_CALL = "aicore.for_next_call"
"""On an operation that holds only waits for counters: exactly the next call's cores run them."""


@dataclass(eq=False)
class Step:
    call: aicore.CallOp
    callee: aicore.KernelOp
    boundary: list[Operation]
    """The flags, barriers and notifies between the call before and this one."""
    counter_waits: list[Operation]
    """The operations before the call that are marked with `FOR_NEXT_CALL`."""

    @property
    def has_notify(self) -> bool:
        return any(isinstance(x, aicore.NotifyOp) for op in self.boundary for x in walk(op))

    @property
    def kinds(self) -> tuple[Unit, ...]:
        return barriers.kinds_of(self.callee.unit.data)

    @property
    def cores(self) -> Hashable:
        """Two steps with equal values run on the same cores."""
        return self.kinds, self.call.first_block, self.call.blocks

    @property
    def follows_barrier(self) -> bool:
        """Where cores poll, each notifies an id of its own."""
        ops = (op for top in self.boundary for op in walk(top))
        return any(
            (isinstance(op, aicore.SetCrossFlagOp) and op.mode == ALL_OF_KIND)
            or (isinstance(op, aicore.NotifyOp) and not isinstance(op.id, int))
            for op in ops
        )

    @property
    def follows_counter(self) -> bool:
        """Whether a call before it has raised a counter since the last call."""
        op = self.call.prev_op
        while op is not None and not isinstance(op, aicore.CallOp | aicore.ExpectCounterOp):
            op = op.prev_op
        return isinstance(op, aicore.ExpectCounterOp)

    @property
    def barrier(self) -> barriers.Barrier | None:
        """None if a pass must leave the boundary alone."""
        return barriers.read(self.boundary)


class SuperKernel:
    def __init__(self, kernel: aicore.KernelOp, launch: aicore.LaunchOp, footprints: Footprints):
        self.kernel = kernel
        self.launch = launch
        self.footprints = footprints
        self.unit = kernel.unit.data
        self.outside: dict[Item, Item] = dict(
            zip(kernel.body.block.args, launch.arguments, strict=True)
        )
        self.steps: list[Step] = []
        self._footprint_of: dict[Step, Footprint] = {}
        boundary: list[Operation] = []
        counter_waits: list[Operation] = []
        for op in kernel.body.ops:
            if isinstance(op, aicore.CallOp):
                callee = footprints.kernel(op)
                assert isinstance(callee, aicore.KernelOp)
                self.steps.append(Step(op, callee, boundary, counter_waits))
                boundary = []
                counter_waits = []
            elif FOR_NEXT_CALL in op.attributes:
                counter_waits.append(op)
            elif not (isinstance(op, aicore.WaitEventOp | aicore.PreloadOp) or _uses_counters(op)):
                boundary.append(op)

    @property
    def code(self) -> list[aicore.KernelOp]:
        """The SuperKernel itself, and each kernel that it calls."""
        return [self.kernel, *dict.fromkeys(step.callee for step in self.steps)]

    @cached_property
    def states(self) -> set[SSAValue]:
        """The tensors that stay on the chip from run to run, such as a decoder's caches."""
        function = self.launch.parent_op()
        return set(interface.states(function) if isinstance(function, func.FuncOp) else ())

    @property
    def has_plain_boundaries(self) -> bool:
        """Whether no pass has made counters yet, or has narrowed or split a barrier."""
        plain: list[barriers.Barrier] = [barriers.full(self.unit), barriers.WITHIN_GROUPS, {}]
        if any(isinstance(op, aicore.CounterOp) for kernel in self.code for op in walk(kernel)):
            return False
        return all(step.barrier in plain or step.has_notify for step in self.steps[1:])

    def phases(self) -> list[list[Step]]:
        """The calls from each barrier to the next."""
        starts = [at for at, step in enumerate(self.steps) if at == 0 or step.follows_barrier]
        limits = itertools.pairwise([*starts, len(self.steps)])
        return [self.steps[start:stop] for start, stop in limits]

    def footprint(self, step: Step) -> Footprint:
        """In the launch's tensors."""
        if step not in self._footprint_of:
            inside = self.footprints.of(step.call)
            self._footprint_of[step] = Footprint(
                self._tensors_for(inside.reads), self._tensors_for(inside.writes)
            )
        return self._footprint_of[step]

    def _tensors_for(self, parameters: frozenset[SSAValue]) -> frozenset[SSAValue]:
        arguments = (self.outside[parameter] for parameter in parameters)
        return frozenset(x for x in arguments if isinstance(x, SSAValue))

    def number(self, item: Item) -> int | None:
        """The value of a call's argument, if it is known now."""
        return constant_of(self.outside.get(item, item))

    def pass_in(self, on_host: SSAValue, name: str) -> SSAValue:
        """The parameter for this index or tensor of the host. It is added if there is none."""
        for parameter, argument in self.outside.items():
            if argument is on_host and isinstance(parameter, SSAValue):
                return parameter
        body = self.kernel.body.block
        is_tensor = isinstance(on_host.type, model.TensorType)
        type = aicore.BufferType.of(aicore.Memory.GM) if is_tensor else on_host.type
        parameter = body.insert_arg(type, len(body.args))
        parameter.name_hint = name
        self.outside[parameter] = on_host
        self.launch.operands = [*self.launch.operands, on_host]
        self.launch.literals = integers([*self.launch.numbers, OPERAND])
        return parameter

    def give_own_memory(self, placed: SSAValue) -> None:
        """Move a tensor out of the workspace, so that it shares its bytes with no other."""
        assert isinstance(placed.owner, model.PlaceOp)
        own = model.AllocOp(tensor_type(placed))
        own.location = placed.owner.location
        own.result.name_hint = placed.name_hint
        inserter_before(placed.owner)(own)
        replace_by(placed.owner, own.result)
        self.outside.update({x: own.result for x, given in self.outside.items() if given is placed})
        self._footprint_of.clear()

    def set_barrier(self, step: Step, barrier: barriers.Barrier) -> None:
        self.replace_boundary(step, barriers.operations(barrier, self.unit))

    def replace_call(
        self, step: Step, callee: str, arguments: Sequence[Item], blocks: Item, first_block: Item
    ) -> None:
        old = step.call
        step.call = aicore.CallOp(callee, arguments, blocks, old.node_names, first_block)
        step.call.location = old.location
        step.call.attributes.update(old.attributes)
        Rewriter.replace_op(old, step.call)
        self._footprint_of.pop(step, None)

    def replace_boundary(self, step: Step, ops: Sequence[Operation]) -> None:
        insert(ops, InsertPoint.before(step.boundary[0]), step.call)
        for op in step.boundary:
            Rewriter.erase_op(op)
        step.boundary = list(ops)


def _uses_counters(op: Operation) -> bool:
    return BEFORE_POLLING in op.attributes or any(isinstance(x, aicore.CounterOp) for x in walk(op))


def superkernels(module: ModuleOp) -> Iterator[SuperKernel]:
    """The kernels that are launched once, and whose calls stand in no loop or branch."""
    launches = [op for op in _host_operations(module) if isinstance(op, aicore.LaunchOp)]
    launch_counts = Counter(launch.callee for launch in launches)
    footprints = Footprints()
    for launch in launches:
        kernel = footprints.kernel(launch)
        assert isinstance(kernel, aicore.KernelOp)
        if launch_counts[launch.callee] == 1 and _has_only_plain_calls(kernel):
            yield SuperKernel(kernel, launch, footprints)


def _host_operations(module: ModuleOp) -> Iterator[Operation]:
    for top in module.ops:
        if not isinstance(top, aicore.KernelOp):
            yield from walk(top)


def _has_only_plain_calls(kernel: aicore.KernelOp) -> bool:
    calls = [op for op in walk(kernel) if isinstance(op, aicore.CallOp)]
    return bool(calls) and all(call.parent is kernel.body.block for call in calls)


def first_free_event(merged: SuperKernel) -> int:
    """An AICPU task has two ids, of which the SuperKernel may name only the first."""
    events = (
        op for op in walk(merged.kernel) if isinstance(op, aicore.NotifyOp | aicore.WaitEventOp)
    )
    return max((op.id + 2 for op in events if isinstance(op.id, int)), default=0)


def insert(ops: Sequence[Operation], point: InsertPoint, like: Operation) -> None:
    for op in ops:
        for inner in walk(op):
            inner.location = like.location
    if ops:
        Rewriter.insert_op(ops, point)


def on_blocks(
    first: Item, count: Item, is_inside: bool, ops: Sequence[Operation], counts_cores: int = 1
) -> list[Operation]:
    """`ops` on `count` blocks from `first` on, or on all the others. With `counts_cores`, each of
    that many vector cores in a block of the launch counts by itself."""
    result: list[Operation] = []
    body = HostBuilder(result.append)
    number: Int = body.index(body.emit(aicore.BlockIdOp()).result)
    if counts_cores > 1:
        number = number * counts_cores + body.index(body.emit(aicore.SubBlockIdOp()).result)
    limit = count if isinstance(count, int) else body.index(count)
    if first != 0:
        number = number - (first if isinstance(first, int) else body.index(first))
        number = body.select(compute("slt", number, 0), limit, number)
    condition = body.value(compute("slt" if is_inside else "sge", number, limit))
    return [*result, scf.IfOp(condition, [], Region(Block([*ops, scf.YieldOp()])))]


def notify_once(
    kind: Unit, unit: Unit, pipe: Pipe, id: int, target: Target, core: Item = 0
) -> list[Operation]:
    """From one core of a kind."""
    sharers = barriers.cores_in_a_block(kind, unit, target.chip.vector_cores_per_cube)
    return barriers.on(kind, unit, on_blocks(core, 1, True, [aicore.NotifyOp(pipe, id)], sharers))
