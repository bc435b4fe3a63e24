from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...analysis.aicore.buffer_layout import is_synchronised
from ...analysis.aicore.dependences import StepDependence, effects_of, find_dependences, is_compound
from ...analysis.aicore.sync_plan import Flag, Plan, plan_block
from ...analysis.module_target import target_of
from ...dialects import aicore
from ...dialects.aicore import Memory, Pipe, Unit
from ...dialects.aicore.hardware import FLAG_IDS, FRACTAL_ROWS, SELF_ORDERED_FRACTALS, has_flag
from ...dialects.aicore.structure import unit_around
from ...dialects.common.diagnostics import InputError, error_at
from ...dialects.common.editing import inserter_before
from ...dialects.common.emitter import Emitter, Int, compute, item
from ...dialects.common.traversal import child_blocks, repeats, walk


@dataclass(frozen=True)
class InsertSyncPass(ModulePass):
    """Add the flags and barriers that each core's instructions need, and no more.

        aicore.copy %t, %x             aicore.copy %t, %x
        aicore.vexp f32 %y, %t    ->   aicore.set_flag mte2 -> v id 0
                                       aicore.wait_flag mte2 -> v id 0
                                       aicore.vexp f32 %y, %t

    A dependence between trips of a loop is a token: it is set before the loop nest, passed on in
    each trip, and taken back after it, so zero trips are no special case. What other flags imply
    is left out. If ids run short (`flag-ids` overrides the target's), flags between the same pipes
    merge. Then the blocks that use those ids stop overlapping their trips, smallest buffers first.
    Last, the outermost block falls back on `pipe_barrier all`.

    Different runs of one store to global memory are taken not to overlap, unless it has the
    attribute `aicore.may_overwrite`. Stores with the same `aicore.part_of_store` count as one. A
    core's program that has a flag or barrier already is left alone. A core drains its pipes before
    an `aicore.raise_peer`.
    Run `aicore-allocate` and `aicore-split-mix` first.
    """

    name = "aicore-insert-sync"

    flag_ids: int | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        sync = target_of(op).sync
        limit = sync.flag_ids if self.flag_ids is None else self.flag_ids
        if not 0 <= limit <= FLAG_IDS:
            raise InputError(f"flag-ids must be from 0 to {FLAG_IDS}, not {limit}")
        for scope in walk(op):
            if not isinstance(scope, aicore.KernelOp | aicore.OnOp) or not scope.unit.data.is_core:
                continue
            if scope.unit.data is Unit.MIX:
                _expect_split(scope)
            elif not is_synchronised(scope):
                _Synchroniser(scope.unit.data, limit, sync.flag_pool).run(scope.body.block, False)
                _order_small_mmads(scope)
                _drain_before_raises(scope)


def _drain_before_raises(scope: Operation) -> None:
    """Another chip may touch the window once a raise arrives. A loop of raises drains once."""
    for op in [op for op in walk(scope) if isinstance(op, aicore.RaisePeerOp)]:
        around = op.parent_op()
        is_loop_of_raises = isinstance(around, scf.ForOp) and not any(
            isinstance(inner, aicore.Instruction) for inner in walk(around)
        )
        _put_before(around if around and is_loop_of_raises else op, aicore.PipeBarrierOp(Pipe.ALL))


def _expect_split(kernel: Operation) -> None:
    for op in walk(kernel):
        if isinstance(op, aicore.Instruction) and unit_around(op) is Unit.MIX:
            raise error_at(op, f"{op.name} is in no aicore.on; run aicore-split-mix first")


class _Body:
    """One block's steps and what they need."""

    def __init__(self, block: Block, is_repeated: bool):
        self.block = block
        self.is_repeated = is_repeated
        effects = {op: found for op in block.ops if (found := effects_of(op))}
        self.steps = list(effects)
        self.needs = find_dependences(block, self.steps, list(effects.values()), is_repeated)
        self.rotations = {op.period: op for op in block.ops if isinstance(op, aicore.RotateOp)}

    def plan(self, merge: bool, has_slots: bool = True) -> Plan | None:
        """Without slots, each trip waits for the one before, which takes one id for each flag."""
        if has_slots:
            return plan_block(len(self.steps), self.needs, self.rotations, self.is_repeated, merge)
        needs = [replace(need, distance=min(need.distance, 1)) for need in self.needs]
        return plan_block(len(self.steps), list(dict.fromkeys(needs)), (), self.is_repeated, merge)

    @property
    def bytes_in_slots(self) -> int:
        buffers = (op for op in self.block.ops if isinstance(op, aicore.BufferOp) and op.rotation)
        return sum(op.size_bytes for op in buffers if op.memory is not Memory.SCRATCH)

    def children(self) -> Iterator[tuple[Block, bool]]:
        for step in filter(is_compound, self.steps):
            for block in child_blocks(step):
                yield block, isinstance(step, scf.ForOp)

    def nest(self) -> list["_Body"]:
        inner = (_Body(block, loops or self.is_repeated) for block, loops in self.children())
        return [self, *(body for child in inner for body in child.nest())]


@dataclass(frozen=True)
class _Synchroniser:
    unit: Unit
    limit: int
    pool: str

    def run(self, block: Block, is_repeated: bool) -> None:
        """Synchronise a block that has all the flag ids to itself."""
        root = _Body(block, is_repeated)
        # The branches of a lone scf.if never run together, so each can have all the ids.
        if is_repeated or [type(step) for step in root.steps] != [scf.IfOp]:
            nest = root.nest()
            if (plans := self._plans_that_fit(nest)) is not None:
                taken: Counter[object] = Counter()
                for body, plan in zip(nest, plans, strict=True):
                    self._insert(body, plan, taken, block)
                return
        self._fence(root)
        for child, loops in root.children():
            self.run(child, loops)

    def _pool_of(self, link: StepDependence) -> object:
        return link.source if self.pool == "source" else (link.source, link.destination)

    def _plans_that_fit(self, nest: Sequence[_Body]) -> list[Plan] | None:
        """A plan for each block, with as much overlap as the flag ids allow."""
        plans = {body: body.plan(merge=False) for body in nest}
        if self._at_fault(plans):
            plans = {body: body.plan(merge=True) for body in nest}
        overlapping = sorted((x for x in nest if x.rotations), key=lambda x: x.bytes_in_slots)
        while at_fault := self._at_fault(plans):
            body = next((x for x in overlapping if x in at_fault), None)
            if body is None:
                return None
            overlapping.remove(body)
            plans[body] = body.plan(merge=True, has_slots=False)
        return [plan for plan in plans.values() if plan is not None]

    def _at_fault(self, plans: Mapping[_Body, Plan | None]) -> set[_Body]:
        """The blocks with no plan, or with a flag that the core lacks or has too few ids for."""
        flags = [(body, flag) for body, plan in plans.items() if plan for flag in plan.flags]
        taken: Counter[object] = Counter()
        for _, flag in flags:
            taken[self._pool_of(flag.link)] += flag.ids
        at_fault = {body for body, plan in plans.items() if plan is None}
        for body, flag in flags:
            exists = has_flag(self.unit, flag.link.source, flag.link.destination)
            if not exists or taken[self._pool_of(flag.link)] > self.limit:
                at_fault.add(body)
        return at_fault

    def _insert(self, body: _Body, plan: Plan, taken: Counter[object], root: Block) -> None:
        firsts: dict[Flag, int] = {}
        for flag in plan.flags:
            link = flag.link
            first = firsts[flag] = (
                firsts[flag.follows] if flag.follows else taken[self._pool_of(link)]
            )
            taken[self._pool_of(link)] += flag.ids
            pipes = (link.source, link.destination)
            id = item(_rotating_id(body, flag, first))
            _put_after(body.steps[link.before], aicore.SetFlagOp(*pipes, id))
            _put_before(body.steps[link.after], aicore.WaitFlagOp(*pipes, id))
            if link.distance:
                loop = _outermost_loop(body.block, root)
                for token in range(first, first + flag.ids):
                    _put_before(loop, aicore.SetFlagOp(*pipes, token))
                    _put_after(loop, aicore.WaitFlagOp(*pipes, token))
        for step, pipe in plan.barriers:
            _put_before(body.steps[step], aicore.PipeBarrierOp(pipe))

    def _fence(self, body: _Body) -> None:
        """Order a block by barriers alone, and keep its loops and branches apart."""
        drained: dict[Pipe, int] = dict.fromkeys(Pipe, 0)
        for index, step in enumerate(body.steps):
            needs = [n for n in body.needs if n.after == index and not n.distance]
            pending = [
                n
                for n in needs
                if n.before >= drained[n.source if n.source is n.destination else Pipe.ALL]
            ]
            shares_ids = is_compound(step) and any(
                map(is_compound, body.steps[drained[Pipe.ALL] : index])
            )
            if shares_ids or any(n.source is not n.destination for n in pending):
                _put_before(step, aicore.PipeBarrierOp(Pipe.ALL))
                drained = dict.fromkeys(Pipe, index)
                continue
            for pipe in dict.fromkeys(need.source for need in pending):
                _put_before(step, aicore.PipeBarrierOp(pipe))
                drained[pipe] = index
        if body.is_repeated and body.steps:
            _put_after(body.steps[-1], aicore.PipeBarrierOp(Pipe.ALL))


def _put_before(anchor: Operation, op: Operation) -> None:
    op.location = anchor.location
    Rewriter.insert_op(op, InsertPoint.before(anchor))


def _put_after(anchor: Operation, op: Operation) -> None:
    op.location = anchor.location
    Rewriter.insert_op(op, InsertPoint.after(anchor))


def _rotating_id(body: _Body, flag: Flag, first: int) -> Int:
    if flag.ids <= 1:
        return first
    rotation = body.rotations[flag.ids]
    if rotation is not body.block.first_op:
        rotation.detach()
        Rewriter.insert_op(rotation, InsertPoint.at_start(body.block))
    assert rotation.next_op is not None
    emitter = Emitter(inserter_before(rotation.next_op), rotation.location)
    return emitter.index(rotation.result) + first


def _outermost_loop(block: Block, root: Block) -> Operation:
    """The outermost loop around `block` that is inside `root`, or that `root` is the body of."""
    loop = None
    current = block
    while True:
        op = current.parent_op()
        assert op is not None
        loop = op if isinstance(op, scf.ForOp) else loop
        if current is root or op.parent is None:
            assert loop is not None
            return loop
        current = op.parent


def _order_small_mmads(scope: Operation) -> None:
    mmads = [op for op in walk(scope) if isinstance(op, aicore.Instruction) and op.pipe is Pipe.M]
    for op in mmads:
        if op is mmads[0] and op.parent is not None and not repeats(op.parent):
            continue
        emitter = Emitter(inserter_before(op), op.location)
        m, n = (
            x if isinstance(x, int) else emitter.index(x, 0)
            for x in map(op.fields.get, "mn")
            if x is not None
        )
        fractals = (m // FRACTAL_ROWS) * (n // FRACTAL_ROWS)
        emitter.branch(
            compute("slt", fractals, SELF_ORDERED_FRACTALS),
            lambda emitter=emitter: emitter.emit(aicore.PipeBarrierOp(Pipe.M)),
        )
