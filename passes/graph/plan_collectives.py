from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ...analysis.cost.links import two_shot_bytes
from ...analysis.module_target import target_of
from ...dialects import graph
from ...dialects.common.editing import inserter_before, replace_by
from ...dialects.common.elements import Element
from ...dialects.common.emitter import ceil_div
from ...dialects.graph.builder import GraphBuilder, shape_of
from ...dialects.graph.collectives import ExpertsOp
from ...dialects.graph.selection import positions
from ...dialects.model import RankOp, interface, tensor_type


@dataclass(frozen=True)
class PlanCollectivesPass(ModulePass):
    """Decide how each collective moves its data.

        graph.all_reduce %x among 8        ->   graph.all_reduce %x among 8 two_shot_from 24000
        graph.dispatch %x, %counts ...     ->   graph.fetch_rows %x, %runs, %offered ...

    An all-reduce gets the size from which two shots are faster on the target's links, unless it has
    one already. For a dispatch or a combine, ordinary operations work out which rows lie where.
    """

    name = "graph-plan-collectives"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in interface.functions(op):
            for inner in list(function.body.ops):
                if isinstance(inner, graph.AllReduceOp) and inner.two_shot_from is None:
                    size_bytes = two_shot_bytes(target_of(op), inner.among)
                    if size_bytes is not None:
                        count = ceil_div(size_bytes, inner.type.element.size_bytes)
                        inner.two_shot_from = IntegerAttr(count, i64)
                elif isinstance(inner, ExpertsOp):
                    _Runs(inner).replace()


class _Runs:
    """Builds the table of a `graph.fetch_rows`. It counts in f32, which is fast to sum."""

    def __init__(self, op: ExpertsOp):
        self.op = op
        # The tables depend only on the counts, so they can be made before the rows are ready.
        maker = op.counts.owner
        anchor = maker.next_op if isinstance(maker, graph.GraphOp | graph.CollectiveOp) else op
        self.build = GraphBuilder(inserter_before(anchor or op), op.location)
        self.replicas, self.experts = op.counts_shape
        self.own_experts = self.experts // op.among
        self.tp = op.among // self.replicas
        self.counts = self.build.cast(op.counts, Element.F32)

    def replace(self) -> None:
        op = self.op
        columns, offered = (
            self.of_dispatch() if isinstance(op, graph.DispatchOp) else self.of_combine()
        )
        build = self.build
        column = positions(build, len(columns))
        runs, *others = (build.reshape(x, (tensor_type(x).count, 1)) for x in columns)
        for number, own in enumerate(others, start=1):
            runs = build.apply("where", build.apply("equal", column, float(number)), own, runs)
        operands = [op.source, build.cast(runs, Element.I32), build.cast(offered, Element.I32)]
        fetching = GraphBuilder(inserter_before(op), op.location)
        replace_by(op, fetching.add(graph.FetchRowsOp(operands, op.type, op.among)))

    def rank(self, among: int) -> SSAValue:
        return self.build.add(RankOp.as_tensor(among))

    def sums_before(self, x: SSAValue) -> SSAValue:
        """For each element, the sum of those before it along the last axis."""
        build = self.build
        *outer, count = shape_of(x)
        is_earlier = build.apply("less", positions(build, count), positions(build, count, 1))
        rows = build.reshape(x, (*outer, 1, count))
        return build.reduce_away("sum", build.apply("where", is_earlier, rows, 0.0))

    def by_chip(self, x: SSAValue) -> SSAValue:
        """From `[replicas, experts]` to `[chips, runs]`, in the order of each chip's rows."""
        build = self.build
        chips = self.op.among
        parted = build.reshape(x, (self.replicas, chips, self.own_experts))
        runs = self.own_experts * self.replicas
        return build.reshape(build.transpose(parted, (1, 2, 0)), (chips, runs))

    def own_replica(self, x: SSAValue) -> SSAValue:
        """The row of this chip's replica, from `[replicas, experts]`."""
        build = self.build
        each_chip = build.broadcast(
            build.reshape(x, (self.replicas, 1, self.experts)),
            (self.replicas, self.tp, self.experts),
        )
        return build.gather(
            build.reshape(each_chip, (self.op.among, self.experts)), self.rank(self.op.among), 0
        )

    def of_dispatch(self) -> tuple[list[SSAValue], SSAValue]:
        """A run for each of this chip's experts and each replica."""
        build = self.build
        chips = self.op.among
        rank = self.rank(chips)
        shape = self.own_experts, self.replicas
        parted = build.reshape(self.counts, (self.replicas, chips, self.own_experts))
        lengths = build.transpose(build.gather(parted, rank, 1), (1, 0))

        first_expert = build.apply("mul", build.cast(rank, Element.F32), float(self.own_experts))
        own = build.apply("add", positions(build, self.own_experts, 2), first_expert)
        is_earlier = build.apply("less", positions(build, self.experts), own)
        firsts = build.reduce_away("sum", build.apply("where", is_earlier, self.counts, 0.0))
        places = self.sums_before(build.reshape(lengths, (self.own_experts * self.replicas,)))

        first_chips = build.apply("mul", positions(build, self.replicas), float(self.tp))
        peers = build.apply("add", first_chips, build.cast(self.rank(self.tp), Element.F32))
        offered = build.size(shape_of(self.op.source)[0], Element.I32)
        return [build.broadcast(peers, shape), firsts, places, lengths], offered

    def of_combine(self) -> tuple[list[SSAValue], SSAValue]:
        """A run for each expert."""
        build = self.build
        chips = self.op.among
        by_chip = self.by_chip(self.counts)
        firsts = build.reshape(self.sums_before(by_chip), (self.experts, self.replicas))
        lengths = self.own_replica(self.counts)
        peers = build.broadcast(positions(build, chips, 1), (chips, self.own_experts))
        offered = build.reduce_away("sum", build.gather(by_chip, self.rank(chips), 0))
        own_firsts = self.own_replica(build.transpose(firsts, (1, 0)))
        return [peers, own_firsts, self.sums_before(lengths), lengths], offered
