from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IndexType, IntegerAttr, ModuleOp, i1
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...analysis.aicore.buffer_layout import is_synchronised, passes_between_cores
from ...dialects import aicore
from ...dialects.aicore import Pipe
from ...dialects.aicore.buffers import share_bytes
from ...dialects.common.control import early_exit
from ...dialects.common.editing import carry, remove_dead_code
from ...dialects.common.traversal import repeats, users, walk

_MAX_TRIPS_BEHIND = 2


@dataclass(frozen=True)
class OverlapMixPass(ModulePass):
    """Where a core would wait for the answer to what it has just handed over, let it do the first
    half of the next trip meanwhile.

        scf.for {                       scf.for /* one more trip */ {
          first; set ready                if is_real    { first; set ready }
          wait answer; second     ->      if is_pending { wait answer; second /* of the last */ }
        }                               }

    With three slots in every buffer that waits, the second half falls two trips behind.
    The pending half carries over to the next run of the loop if nothing follows it in the loop
    around it, so the cores stay busy from one work item to the next. The pass leaves a kernel alone
    unless all its scratch has two slots, and a core's program if the two halves share a buffer
    that has only one, or if the next first half could end up waiting for the pending second.
    Run it after `aicore-split-mix` and before `aicore-insert-sync`.
    """

    name = "aicore-overlap-mix"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in op.ops:
            if not isinstance(kernel, aicore.KernelOp) or is_synchronised(kernel):
                continue
            scratch = filter(passes_between_cores, _buffers(kernel))
            if not all(buffer.rotation and buffer.rotation.period > 1 for buffer in scratch):
                continue
            programs = [inner for inner in kernel.body.ops if isinstance(inner, aicore.OnOp)]
            for loops in _loops_that_hand_over(programs):
                found = [_find_halves(*pair) for pair in zip(programs, loops, strict=True)]
                independent = {
                    program: halves
                    for program, halves in zip(programs, found, strict=True)
                    if halves is not None and _are_independent(program, halves)
                }
                in_step = _stay_in_step(list(independent.values()))
                for program, halves in independent.items():
                    if in_step or _can_defer_alone(halves):
                        _defer(halves, _slots_to_spare(kernel, halves) if in_step else 1)
                        remove_dead_code(program.body.block)


@dataclass(frozen=True)
class _Signals:
    """What one half does with the flags that say "ready"."""

    waits: bool
    sends: bool
    repeats: bool
    """Whether one is in an inner loop, and so may need more slots than its buffer has."""

    @staticmethod
    def of(half: Sequence[Operation], ready: Sequence[Operation]) -> "_Signals":
        inside = [op for top in half for op in walk(top)]
        loops = [op for op in inside if isinstance(op, scf.ForOp)]
        flags = [op for op in inside if op in ready]
        return _Signals(
            any(isinstance(op, aicore.WaitCrossFlagOp) for op in flags),
            any(isinstance(op, aicore.SetCrossFlagOp) for op in flags),
            any(loop.is_ancestor(op) for loop in loops for op in flags),
        )


@dataclass(frozen=True)
class _Halves:
    loop: scf.ForOp
    first: list[Operation]
    second: list[Operation]
    first_signals: _Signals
    second_signals: _Signals


def _can_defer_alone(halves: _Halves) -> bool:
    """Whether the next first half can finish although the other core does not change its order.

    That core stops where it needs data, or a free slot, from the second half that is pending.
    """
    first = halves.first_signals
    second = halves.second_signals
    needs_the_other = first.waits or first.repeats
    if needs_the_other and second.sends:
        return False
    return not (first.waits and second.repeats)


def _stay_in_step(both: Sequence[_Halves]) -> bool:
    """Whether one core leads and the other follows, so that deferring both keeps their order."""
    if len(both) != 2:
        return False
    leader, follower = sorted(both, key=lambda halves: halves.first_signals.waits)
    return not leader.first_signals.waits and not follower.second_signals.sends


def _slots_to_spare(kernel: aicore.KernelOp, halves: _Halves) -> int:
    """By how many trips the second half may fall behind."""
    first = _operands(halves.first)
    second = _operands(halves.second)
    waiting = [
        op
        for op in _buffers(kernel)
        if passes_between_cores(op) or (op.result in first and op.result in second)
    ]
    return min(_MAX_TRIPS_BEHIND, *(op.rotation.period - 1 for op in waiting if op.rotation))


def _buffers(root: Operation) -> list[aicore.BufferOp]:
    return [op for op in walk(root) if isinstance(op, aicore.BufferOp)]


_CrossFlag = aicore.SetCrossFlagOp | aicore.WaitCrossFlagOp


def _cross_flags(root: Operation) -> list[_CrossFlag]:
    return [op for op in walk(root) if isinstance(op, _CrossFlag)]


def _ready_flags(program: aicore.OnOp) -> list[_CrossFlag]:
    """The flags that say "free" are the ones that are also set or taken back outside all loops."""
    flags = _cross_flags(program)
    free = {op.id for op in flags if not repeats(op.parent or program.body.block)}
    return [op for op in flags if op.id not in free]


def _loops_that_hand_over(programs: Sequence[aicore.OnOp]) -> list[tuple[scf.ForOp, ...]]:
    """Each innermost loop whose own body waits for data, as each core's program has it."""
    found: list[list[scf.ForOp]] = []
    for program in programs:
        ready = set(_ready_flags(program))
        loops = [op for op in walk(program) if isinstance(op, scf.ForOp)]
        both_ways = [
            op for op in loops if len({type(x) for x in _cross_flags(op) if x in ready}) == 2
        ]
        inner = [
            x for x in both_ways if not any(y is not x and x.is_ancestor(y) for y in both_ways)
        ]
        found.append(inner)
    return list(zip(*found, strict=True)) if len(set(map(len, found))) == 1 else []


def _find_halves(program: aicore.OnOp, loop: scf.ForOp) -> _Halves | None:
    """Cut a loop whose body waits for data after it has sent some."""
    flags = _cross_flags(loop)
    ready = [op for op in _ready_flags(program) if op in flags]
    sent = next(i for i, op in enumerate(ready) if isinstance(op, aicore.SetCrossFlagOp))
    answer = next((op for op in ready[sent:] if isinstance(op, aicore.WaitCrossFlagOp)), None)
    if answer is None or answer.parent_op() is not loop or loop.iter_args or early_exit(loop):
        return None
    if len({op.id for op in ready}) < len(ready):
        # Buffers that share their flags must keep their order.
        return None
    ops = list(loop.body.ops)[:-1]
    sets = [op for op in flags[: flags.index(answer)] if isinstance(op, aicore.SetCrossFlagOp)]
    cut = ops.index(loop.body.block.find_ancestor_op_in_block(sets[-1]) or answer) + 1
    first = ops[:cut]
    second = ops[cut:]
    return _Halves(loop, first, second, _Signals.of(first, ready), _Signals.of(second, ready))


def _operands(ops: Iterable[Operation]) -> dict[SSAValue, None]:
    return dict.fromkeys(x for op in ops for inner in walk(op) for x in inner.operands)


def _are_independent(program: aicore.OnOp, halves: _Halves) -> bool:
    """Whether a first half can run between the halves of the trip before it."""
    nest = _nest(halves.loop)
    around = [op for loop in nest[1:] for op in loop.body.ops if op not in nest]
    first = _operands([*around, *halves.first])
    second = _operands(halves.second)
    written = {
        op.operands[0]
        for top in halves.second
        for op in walk(top)
        if isinstance(op, aicore.Instruction)
    }
    if any(
        isinstance(x.type, aicore.BufferType) and not isinstance(x.owner, aicore.BufferOp)
        for x in written & first.keys()
    ):
        return False
    buffers = _buffers(program)
    for buffer in buffers:
        if buffer.address is None:
            return False
        is_own = buffer.parent is halves.loop.body.block
        if (
            buffer.result in second
            and nest[-1].is_ancestor(buffer)
            and not (is_own or halves.loop.body.block.find_ancestor_op_in_block(buffer))
        ):
            return False
        if buffer.result in first and buffer.result in second:
            has_slots = is_own and buffer.rotation is not None and buffer.rotation.period > 1
            if not has_slots or any(share_bytes(buffer, other) for other in _buffers(nest[-1])):
                return False
    return True


def _is_scalar(op: Operation) -> bool:
    effects = aicore.Instruction | aicore.SyncOp
    return not any(isinstance(inner, effects) for inner in walk(op))


def _can_skip(op: Operation) -> bool:
    """Whether it only loads, so that the idle trip can leave it out."""
    loads = all(
        inner.pipe is Pipe.MTE2
        if isinstance(inner, aicore.Instruction)
        else not isinstance(inner, aicore.SyncOp)
        for inner in walk(op)
    )
    return loads and not op.results


def _nest(loop: scf.ForOp) -> list[scf.ForOp]:
    """`loop`, then those around it in which nothing but scalar code follows it."""
    nest = [loop]
    while isinstance(outer := nest[-1].parent_op(), scf.ForOp):
        if outer.iter_args or early_exit(outer):
            break
        ops = list(outer.body.ops)
        at = ops.index(nest[-1])
        working = [op for op in ops[:at] if not _is_scalar(op)]
        if not all(map(_is_scalar, ops[at + 1 :])) or not all(map(_can_skip, working)):
            break
        nest.append(outer)
    return nest


class _Builder:
    def __init__(self, point: InsertPoint, like: Operation):
        self.point = point
        self.location = like.location

    def __call__(self, op: Operation) -> SSAValue:
        self.add(op)
        return op.results[0]

    def add(self, op: Operation) -> None:
        op.location = self.location
        Rewriter.insert_op(op, self.point)


def _defer(halves: _Halves, trips: int) -> None:
    nest = _nest(halves.loop)
    outermost = nest[-1]
    body = halves.loop.body.block
    before = _Builder(InsertPoint.before(outermost), outermost)
    is_real = _add_idle_trips(nest, trips)
    second = [*_program_marker(halves), *_own_declarations(halves)]
    inside = {inner for op in second for inner in walk(op)}
    saved = [
        value
        for value in _operands(second)
        if (owner := value.owner if isinstance(value.owner, Operation) else value.owner.parent_op())
        if owner not in inside and outermost.is_ancestor(owner)
    ]
    # The loop carries a queue, with what each of the last trips has left for its second half.
    types = [i1, *(value.type for value in saved)] * trips
    initial = [
        before(arith.ConstantOp(IntegerAttr(0, i1 if t == i1 else IndexType()))) for t in types
    ]
    carried: Sequence[SSAValue] = initial
    for loop in reversed(nest):
        around = loop.parent
        carrying = carry(loop, carried)
        if loop is not outermost and around is not None and around.last_op is not None:
            around.last_op.operands = carrying.results
        carried = carrying.body.block.args[1:]
    pending, *old = carried[: 1 + len(saved)]
    for op in (*halves.first, *second):
        if op.parent is not None:
            op.detach()
    renamed: dict[SSAValue, SSAValue] = dict(zip(saved, old, strict=True))
    for op in inside:
        op.operands = [renamed.get(value, value) for value in op.operands]
    assert body.last_op is not None
    at_end = _Builder(InsertPoint.before(body.last_op), outermost)
    regions = (
        Region(Block([*halves.first, scf.YieldOp(*saved)])),
        Region(Block([scf.YieldOp(*old)])),
    )
    at_end.add(first := scf.IfOp(is_real, [value.type for value in saved], *regions))
    at_end.add(scf.IfOp(pending, [], Region(Block([*second, scf.YieldOp()]))))
    body.last_op.operands = [*carried[1 + len(saved) :], is_real, *first.results]


def _program_marker(halves: _Halves) -> list[Operation]:
    """A second half that is left over from the last Triton program must say so."""
    markers = [op for op in walk(_nest(halves.loop)[-1]) if isinstance(op, aicore.ProgramOp)]
    if not markers:
        return []
    if markers[-1] not in halves.first:
        halves.first.insert(0, markers[-1].clone())
    return [markers[-1].clone()]


def _own_declarations(halves: _Halves) -> list[Operation]:
    """The second half, with its own copies of the buffers and slot counters that it uses."""
    wanted = _operands(halves.second)
    declared = [
        op for op in halves.first if isinstance(op, aicore.BufferOp) and op.result in wanted
    ]
    wanted.update(_operands(declared))
    counters = [
        op for op in halves.first if isinstance(op, aicore.RotateOp) and op.result in wanted
    ]
    copies: dict[SSAValue, SSAValue] = {}
    own: list[Operation] = [op.clone(copies) for op in (*counters, *declared)]
    for op in (inner for top in halves.second for inner in walk(top)):
        op.operands = [copies.get(value, value) for value in op.operands]
    return [*own, *halves.second]


def _add_idle_trips(nest: Sequence[scf.ForOp], trips: int) -> SSAValue:
    """Append trips of the innermost loop that only repeat scalar code. The loops around it run once
    more for that. Gives whether a trip is real."""

    def idle_length(loop: scf.ForOp, build: _Builder) -> SSAValue:
        if loop is not nest[0] or trips == 1:
            return loop.step
        return build(
            arith.MuliOp(loop.step, build(arith.ConstantOp(IntegerAttr(trips, IndexType()))))
        )

    outermost = nest[-1]
    start, stop, _ = outermost.operands
    before = _Builder(InsertPoint.before(outermost), outermost)
    runs = before(arith.CmpiOp(start, stop, "slt"))
    longer = before(arith.AddiOp(stop, idle_length(outermost, before)))
    outermost.operands[1] = before(arith.SelectOp(runs, longer, stop))
    counter = outermost.body.block.args[0]
    readers = set(users(counter))
    assert outermost.body.block.first_op is not None
    at_start = _Builder(InsertPoint.before(outermost.body.block.first_op), outermost)
    is_real = at_start(arith.CmpiOp(counter, stop, "slt"))
    safe = at_start(arith.SelectOp(is_real, counter, start))
    counter.replace_uses_with_if(safe, lambda use: use.operation in readers)
    for loop in nest[:-1]:
        assert loop.parent is not None
        for op in [op for op in loop.parent.ops if op is not loop and not _is_scalar(op)]:
            _Builder(InsertPoint.before(op), op).add(scf.IfOp(is_real, [], Region(body := Block())))
            op.detach()
            body.add_ops([op, scf.YieldOp()])
        build = _Builder(InsertPoint.before(loop), loop)
        once = build(arith.AddiOp(loop.lb, idle_length(loop, build)))
        loop.operands[1] = build(arith.SelectOp(is_real, loop.ub, once))
    return is_real
