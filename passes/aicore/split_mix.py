import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...analysis.aicore.buffer_layout import passes_between_cores, pipes_of
from ...analysis.module_target import target_of
from ...dialects import aicore
from ...dialects.aicore import Memory, Unit
from ...dialects.aicore.hardware import FIRST_BARRIER_ID
from ...dialects.aicore.sync import CUBE_AND_VECTORS
from ...dialects.common.control import early_exit
from ...dialects.common.diagnostics import error_at
from ...dialects.common.editing import remove_dead_code
from ...dialects.common.traversal import users, walk


@dataclass(frozen=True)
class SplitMixPass(ModulePass):
    """Split a mix kernel into its cube and vector programs, with flags for what they hand over.

        aicore.fixpipe %scratch, %c        on cube   { wait free; fixpipe; set ready }
        aicore.copy %ub, %scratch     ->   on vector { wait ready; copy; set free }

    Each scratch buffer that passes between the two gets a cross-core flag for "ready" and, in a
    loop, one for "free" that starts at the number of slots. So neither side can run ahead. The
    goal of a direct transfer gets the same. With `pipe_flags`, a wait blocks only the pipe that
    needs it. If ids run short, buffers that are used one after another share their flags.
    The two arms of a branch that is in no loop use the same ids. A kernel that has an `aicore.on`
    already is left alone. Run `aicore-allocate` first.
    """

    name = "aicore-split-mix"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        names_pipes = target_of(op).features.pipe_flags
        for kernel in op.ops:
            if isinstance(kernel, aicore.KernelOp) and kernel.unit.data is Unit.MIX:
                ops = walk(kernel)
                if not any(isinstance(inner, aicore.OnOp | aicore.CallOp) for inner in ops):
                    handover = _Handover(names_pipes)
                    buffers = [x for x in ops if isinstance(x, aicore.BufferOp)]
                    for own in _by_branch(list(filter(passes_between_cores, buffers))):
                        handover.next_id = 0
                        for group in _sharing_flags(own, ops):
                            handover.add_flags(group)
                    for branch in (x for x in reversed(ops) if isinstance(x, scf.IfOp)):
                        handover.hoist_first_flags(branch)
                    _split(kernel, handover.unit_of)


@dataclass
class _Turn:
    """Neighbouring uses of a buffer by one kind of core."""

    unit: Unit
    steps: list[Operation]


@dataclass
class _Handover:
    names_pipes: bool
    unit_of: dict[Operation, Unit] = field(default_factory=dict[Operation, Unit])
    next_id: int = 0
    first_flags: set[Operation] = field(default_factory=set[Operation])
    """Those that give the slots of scratch before their first use."""

    def add_flags(self, group: Sequence[aicore.BufferOp]) -> None:
        """The buffers of a group are used one after another, so they take the same flags."""
        first_id = self.next_id
        for buffer in group:
            self.next_id = first_id
            self._add_flags_of(buffer, gives_slots=buffer is group[0])

    def _add_flags_of(self, buffer: aicore.BufferOp, gives_slots: bool) -> None:
        if buffer.address is None:
            raise error_at(buffer, "this buffer has no address; run aicore-allocate first")
        turns = _turns(buffer)
        for before, after in itertools.pairwise(turns):
            self._connect(buffer, before, after)
        loop = _outermost_loop(buffer)
        if len(turns) < 2 or turns[0].unit is turns[-1].unit:
            return
        if loop is None and not buffer.memory.is_global:
            # The other core may still need its memory for the sub-kernel before this one.
            self._connect(buffer, turns[-1], turns[0], InsertPoint.after(buffer))
        elif loop is not None:
            set_free, wait_free = self._connect(buffer, turns[-1], turns[0])
            start = _before_the_set_up(loop) if buffer.memory is Memory.SCRATCH else loop
            for _ in range(_slots(buffer) if gives_slots else 0):
                giving = set_free()
                self._put(giving, turns[-1].unit, InsertPoint.before(start), buffer)
                if buffer.memory is Memory.SCRATCH:
                    self.first_flags.add(giving)
                self._put(wait_free(), turns[0].unit, InsertPoint.after(loop), buffer)

    def hoist_first_flags(self, branch: scf.IfOp) -> None:
        """If both arms start by giving the same free slot, it is given ahead of the branch.

        The other core can then start on it while this one still waits for the kernel before.
        """
        arms = [region.block for region in branch.regions if region.blocks]
        if len(arms) < 2 or _outermost_loop(branch) is not None:
            return
        point = InsertPoint.before(_before_the_set_up(branch))
        while True:
            first, second = (arm.first_op for arm in arms)
            if first is None or second is None or not self.first_flags >= {first, second}:
                return
            is_same_core = self.unit_of[first] is self.unit_of[second]
            if not is_same_core or first.properties != second.properties:
                return
            Rewriter.erase_op(second)
            first.detach()
            Rewriter.insert_op(first, point)

    def _connect(
        self,
        buffer: aicore.BufferOp,
        before: _Turn,
        after: _Turn,
        set_at: InsertPoint | None = None,
    ) -> tuple[Callable[[], Operation], Callable[[], Operation]]:
        id = self.next_id
        self.next_id += 1
        if id >= FIRST_BARRIER_ID:
            raise error_at(
                buffer, f"this kernel needs more than {FIRST_BARRIER_ID} cross-core flags"
            )
        # A store into the buffer is ordered after this core's own loads of it, and the reverse.
        pipe = next(op.pipe for op in reversed(_instructions_in(before.steps[-1], buffer)))
        waiting = list({i.pipe for step in after.steps for i in _instructions_in(step, buffer)})

        def make_set() -> Operation:
            return aicore.SetCrossFlagOp(pipe, CUBE_AND_VECTORS, id)

        def make_wait() -> Operation:
            return aicore.WaitCrossFlagOp(
                id, waiting[0] if self.names_pipes and len(waiting) == 1 else None
            )

        self._put(make_set(), before.unit, set_at or InsertPoint.after(before.steps[-1]), buffer)
        self._put(make_wait(), after.unit, InsertPoint.before(after.steps[0]), buffer)
        return make_set, make_wait

    def _put(self, op: Operation, unit: Unit, point: InsertPoint, buffer: aicore.BufferOp) -> None:
        op.location = buffer.location
        self.unit_of[op] = unit
        Rewriter.insert_op(op, point)


def _before_the_set_up(work: Operation) -> Operation:
    """The other core waits for the first free slots of scratch, so their flags go this early."""
    start = work
    while (earlier := start.prev_op) is not None:
        if any(_may_need_scratch(op) for op in walk(earlier)):
            break
        start = earlier
    return start


def _may_need_scratch(op: Operation) -> bool:
    memories = (aicore.memory_of(x) for x in op.operands if isinstance(x.type, aicore.BufferType))
    return Memory.SCRATCH in memories or isinstance(op, aicore.SyncOp)


def _slots(buffer: aicore.BufferOp) -> int:
    return buffer.rotation.period if buffer.rotation else 1


def _by_branch(buffers: list[aicore.BufferOp]) -> list[list[aicore.BufferOp]]:
    """The buffers of each arm, if a branch outside all loops parts them. A core takes one arm."""
    branch = buffers[0].parent_op() if buffers else None
    while branch is not None and not all(map(branch.is_ancestor, buffers)):
        branch = branch.parent_op()
    if not isinstance(branch, scf.IfOp) or _outermost_loop(branch) is not None:
        return [buffers]
    arms = [[x for x in buffers if arm.is_ancestor(x)] for arm in branch.regions]
    return [own for arm in arms for own in _by_branch(arm)] if all(arms) else [buffers]


def _sharing_flags(
    buffers: Sequence[aicore.BufferOp], ops: Sequence[Operation]
) -> list[list[aicore.BufferOp]]:
    """Each buffer has flags of its own if there are enough. Otherwise buffers share them if they
    pass the same way, and one is read before the next is written."""
    turns = {buffer: _turns(buffer) for buffer in buffers}
    position = {op: index for index, op in enumerate(ops)}

    def way(buffer: aicore.BufferOp) -> object:
        units = [turn.unit for turn in turns[buffer]]
        return units, pipes_of(buffer), _slots(buffer), _outermost_loop(buffer)

    def comes_after(buffer: aicore.BufferOp, earlier: aicore.BufferOp) -> bool:
        last_use = walk(turns[earlier][-1].steps[-1])[-1]
        return position[last_use] < position[turns[buffer][0].steps[0]]

    def flags_needed(groups: Sequence[Sequence[aicore.BufferOp]]) -> int:
        return sum(len(turns[first]) for first, *_ in groups if len(turns[first]) > 1)

    groups: list[list[aicore.BufferOp]] = [[buffer] for buffer in buffers]
    used = sorted((x for x in buffers if turns[x]), key=lambda x: position[turns[x][0].steps[0]])
    # Sharing within one loop keeps its trips from overlapping, so that comes last.
    for within_a_block in (False, True):
        if flags_needed(groups) <= FIRST_BARRIER_ID:
            break
        groups = []
        for buffer in used:
            for group in groups:
                is_apart = within_a_block or all(x.parent is not buffer.parent for x in group)
                if is_apart and way(group[-1]) == way(buffer) and comes_after(buffer, group[-1]):
                    group.append(buffer)
                    break
            else:
                groups.append([buffer])
    return groups


def _instructions_in(op: Operation, buffer: aicore.BufferOp) -> list[aicore.Instruction]:
    return [
        i for i in walk(op) if isinstance(i, aicore.Instruction) and buffer.result in i.operands
    ]


def _turns(buffer: aicore.BufferOp) -> list[_Turn]:
    block = buffer.parent
    assert block is not None
    using = {block.find_ancestor_op_in_block(user) for user in users(buffer.result)}
    turns: list[_Turn] = []
    for op in (op for op in block.ops if op in using):
        instructions = _instructions_in(op, buffer)
        if not instructions:
            continue  # Only scalar loads, which the core that runs them orders for itself.
        unit = instructions[0].unit
        if any(instruction.unit is not unit for instruction in instructions):
            raise error_at(op, "both kinds of core use a scratch buffer in here; declare it inside")
        if turns and turns[-1].unit is unit:
            turns[-1].steps.append(op)
        else:
            turns.append(_Turn(unit, [op]))
    return turns


def _outermost_loop(op: Operation) -> Operation | None:
    loop = None
    parent = op.parent_op()
    while parent is not None:
        loop = parent if isinstance(parent, scf.ForOp) else loop
        parent = parent.parent_op()
    return loop


def _split(kernel: aicore.KernelOp, unit_of: dict[Operation, Unit]) -> None:
    body = kernel.body.block
    whole = list(body.ops)
    for unit in (Unit.CUBE, Unit.VECTOR):
        values: dict[SSAValue, SSAValue] = {}
        program = Block([op.clone(values) for op in whole])
        originals = [inner for op in whole for inner in walk(op)]
        for original, copy in zip(originals, walk(program), strict=True):
            owner = (
                original.unit if isinstance(original, aicore.Instruction) else unit_of.get(original)
            )
            if owner not in (unit, None):
                Rewriter.erase_op(copy)
        _remove_unused_loads(program)
        if unit is Unit.CUBE:
            _refuse_loads_from_ub(program)
        part = aicore.OnOp(unit, program)
        part.location = kernel.location
        body.add_op(part)
    for op in reversed(whole):
        Rewriter.erase_op(op)


def _remove_unused_loads(program: Block) -> None:
    """A loop that is left with only its way out, or a check whose result is unused, goes too."""
    while True:
        remove_dead_code(program)
        unused = [op for op in walk(program) if _is_unused(op)]
        if not unused:
            return
        for op in reversed(unused):
            Rewriter.erase_op(op)


def _is_unused(op: Operation) -> bool:
    if isinstance(op, scf.ForOp) and early_exit(op) is not None:
        works = any(isinstance(x, aicore.Instruction | aicore.SyncOp) for x in walk(op))
        return not works and all(result.first_use is None for result in op.results)
    return isinstance(op, aicore.IndexCheck) and op.result.first_use is None


def _refuse_loads_from_ub(program: Block) -> None:
    for op in walk(program):
        if isinstance(op, aicore.ScalarLoadOp) and op.reads_ub:
            raise error_at(
                op,
                "the vector cores compute this number, so it cannot decide what the cube core "
                "loads, or how often it multiplies",
            )
