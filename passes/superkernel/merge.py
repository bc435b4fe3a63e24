import fnmatch
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import IndexType, ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...analysis.footprints import Footprints
from ...analysis.module_target import target_of
from ...analysis.superkernel.sequence import insert, notify_once
from ...dialects import aicore, model
from ...dialects.aicore import Memory, Pipe, Unit, barriers
from ...dialects.aicore.streams import BESIDE, IN_ORDER
from ...dialects.common.diagnostics import InputError, error_at
from ...dialects.common.editing import erase_unused, inserter_before
from ...dialects.common.emitter import Emitter, Int, ceil_div, item, maximum
from ...dialects.common.kernels import unused_symbol
from ...dialects.common.syntax import Item
from ...dialects.common.traversal import walk
from ...dialects.model import interface

_Work = aicore.LaunchOp | aicore.TaskOp


@dataclass(frozen=True)
class MergePass(ModulePass):
    """Merge all launches into one SuperKernel, which calls them with a barrier in between.

        aicore.launch @a(...) blocks 48        aicore.kernel mix @superkernel(...) {
        aicore.launch @b(...) blocks 20   ->     aicore.call @a(...) blocks 48
                                                 // every core waits for every other
                                                 aicore.call @b(...) blocks 20
                                               }

    It has the kinds and the number of cores that its widest sub-kernel needs. A single launch
    stays as it is. AICPU tasks among the launches move to a stream beside it, tied to it by events.
    Any other task ends it, and another starts afterwards. The launches in a loop or a branch of
    the host get a SuperKernel of their own.

    `scopes` makes one SuperKernel for each pattern of node names instead, from the first launch
    with a node that matches to the last, and leaves the rest alone. `*` stands for any text, and
    `|` separates alternatives.
    """

    name = "superkernel-merge"

    scopes: tuple[str, ...] = ()

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in interface.functions(op):
            work = [inner for inner in walk(function) if isinstance(inner, _Work)]
            merger = _Merger(op, function)
            for scope in _scopes(work, self.scopes):
                for run in merger.uninterrupted(scope):
                    merger.merge(run)


def _scopes(work: Sequence[_Work], patterns: Sequence[str]) -> list[Sequence[_Work]]:
    ranges: list[tuple[int, int]] = []
    for pattern in patterns:
        choices = [choice.strip().replace("[", "[[]") for choice in pattern.split("|")]
        matching = [
            index
            for index, op in enumerate(work)
            if any(fnmatch.fnmatchcase(n, choice) for n in op.node_names for choice in choices)
        ]
        if not matching:
            names = list(dict.fromkeys(name for op in work for name in op.node_names))
            some = ", ".join(map(repr, names[:: max(len(names) // 4, 1)]))
            raise InputError(
                f"no kernel has a node that matches '{pattern}'; there are nodes such as {some}"
            )
        ranges.append((matching[0], matching[-1] + 1))
    scopes: list[Sequence[_Work]] = []
    taken = 0
    # A kernel that fuses nodes of two scopes goes to the earlier one.
    for start, stop in sorted(ranges) or [(0, len(work))]:
        scopes.append(work[max(start, taken) : stop])
        taken = max(taken, stop)
    return scopes


def _parameters(operands: Sequence[SSAValue]) -> tuple[Block, dict[Item, Item]]:
    pointer = aicore.BufferType.of(Memory.GM)
    body = Block(arg_types=[v.type if v.type == IndexType() else pointer for v in operands])
    return body, dict(zip(operands, body.args, strict=True))


class _Merger:
    def __init__(self, module: ModuleOp, function: func.FuncOp):
        self.module = module
        self.function = function
        self.footprints = Footprints()
        self.target = target_of(module)

    def kernel(self, op: _Work) -> aicore.KernelOp:
        kernel = self.footprints.kernel(op)
        assert isinstance(kernel, aicore.KernelOp)
        return kernel

    def uninterrupted(self, scope: Sequence[_Work]) -> Iterator[list[_Work]]:
        """The stretches that have two launches or more, or an AICPU task before a launch."""
        runs: list[list[_Work]] = [[]]
        has_task_beside = False
        for op in scope:
            if runs[-1] and runs[-1][-1].parent is not op.parent:
                runs.append([])
            # A launch that has a task beside it already must keep that task to itself.
            if not has_task_beside and self.can_merge(op):
                runs[-1].append(op)
                continue
            runs.append([])
            has_task_beside = isinstance(op, aicore.TaskOp) and op.timing.data == BESIDE
        for run in runs:
            while run and isinstance(run[-1], aicore.TaskOp):
                run.pop()
            if len(run) > 1:
                yield run

    def can_merge(self, op: _Work) -> bool:
        if isinstance(op, aicore.LaunchOp):
            return True
        return op.timing.data == IN_ORDER and self.kernel(op).unit.data is Unit.AICPU

    def check(self, run: Sequence[_Work]) -> None:
        for kernel, op in {self.kernel(op): op for op in run}.items():
            if any(isinstance(inner, aicore.CallOp) for inner in walk(kernel)):
                raise error_at(op, f"{op.callee} is a SuperKernel already, and cannot be merged")

    def merge(self, run: Sequence[_Work]) -> None:
        self.check(run)
        launches = [op for op in run if isinstance(op, aicore.LaunchOp)]
        units = [self.kernel(launch).unit.data for launch in launches]
        unit = units[0] if len(set(units)) == 1 else Unit.MIX
        operands = list(dict.fromkeys(value for launch in launches for value in launch.operands))
        body, inside = _parameters(operands)
        tasks = _Tasks(self, [op for op in run if isinstance(op, aicore.TaskOp)], run)
        for launch in launches:
            arguments = [inside.get(x, x) for x in launch.arguments]
            blocks = inside.get(launch.blocks, launch.blocks)
            call = aicore.CallOp(
                launch.callee.root_reference.data, arguments, blocks, launch.node_names
            )
            barrier = barriers.operations(barriers.full(unit), unit) if body.ops else []
            insert(
                [*barrier, *tasks.events_before(launch, unit), call],
                InsertPoint.at_end(body),
                launch,
            )
        host = Emitter(inserter_before(launches[-1]))
        tasks.start_beside(host)
        per_block = self.target.chip.vector_cores_per_cube
        widths: list[Int] = []
        for blocks, kind in dict.fromkeys(zip((x.blocks for x in launches), units, strict=True)):
            width = blocks if isinstance(blocks, int) else host.index(blocks, 0)
            widths.append(ceil_div(width, barriers.cores_in_a_block(kind, unit, per_block)))
        host.emit(
            aicore.LaunchOp(
                self.define("superkernel", body, unit), operands, item(maximum(*widths))
            )
        )
        for op in run:
            Rewriter.erase_op(op)
        tasks.erase_kernels()

    def define(self, stem: str, body: Block, unit: Unit) -> str:
        name = unused_symbol(self.module, stem)
        inserter_before(self.function)(aicore.KernelOp(name, body, unit=aicore.UnitAttr(unit)))
        return name


class _Tasks:
    """A SuperKernel's AICPU tasks. Task n waits for event 2n if it must, and sets 2n + 1."""

    def __init__(self, merger: _Merger, tasks: Sequence[aicore.TaskOp], run: Sequence[_Work]):
        self.merger = merger
        self.tasks = tasks
        of = merger.footprints.of
        self.notifying: dict[_Work, list[int]] = {}
        self.waiting: dict[_Work, list[int]] = {}
        for number, task in enumerate(tasks):
            at = run.index(task)
            earlier, later = ([x for x in part if x not in tasks] for part in (run[:at], run[at:]))
            # A tensor in the workspace may share its bytes with any other there.
            is_placed = any(isinstance(x.owner, model.PlaceOp) for x in of(task).touched)
            if earlier and (is_placed or any(of(task).conflicts_with(of(x)) for x in earlier)):
                self.notifying.setdefault(later[0], []).append(2 * number)
            needing = (x for x in later if is_placed or of(task).conflicts_with(of(x)))
            if (first := next(needing, None)) is not None:
                self.waiting.setdefault(first, []).append(2 * number + 1)

    def events_before(self, launch: aicore.LaunchOp, unit: Unit) -> list[Operation]:
        kind = barriers.kinds_of(unit)[-1]
        ids = self.notifying.get(launch, ())
        notifies = [
            op for id in ids for op in notify_once(kind, unit, Pipe.S, id, self.merger.target)
        ]
        return [*notifies, *map(aicore.WaitEventOp, self.waiting.get(launch, ()))]

    def start_beside(self, host: Emitter) -> None:
        if not self.tasks:
            return
        operands = list(dict.fromkeys(value for task in self.tasks for value in task.operands))
        (body, inside) = _parameters(operands)
        awaited = set[int]().union(*self.notifying.values())
        scalars = Emitter(body.add_op)
        for number, task in enumerate(self.tasks):
            scalars.location = task.location
            own = self.merger.kernel(task).body.block
            if 2 * number in awaited:
                scalars.emit(aicore.WaitEventOp(2 * number))
            arguments = (inside.get(x, x) for x in task.arguments)
            values = [scalars.value(x) if isinstance(x, int) else x for x in arguments]
            mapping: dict[SSAValue, SSAValue] = dict(zip(own.args, values, strict=True))
            body.add_ops([op.clone(mapping) for op in own.ops])
            scalars.emit(aicore.NotifyOp(Pipe.S, 2 * number + 1))
        nodes = [name for task in self.tasks for name in task.node_names]
        name = self.merger.define("tiling_stream", body, Unit.AICPU)
        host.emit(aicore.TaskOp(name, operands, 1, nodes, BESIDE))

    def erase_kernels(self) -> None:
        erase_unused(self.merger.module, {self.merger.kernel(task) for task in self.tasks})
