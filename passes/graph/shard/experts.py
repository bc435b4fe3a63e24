"""Expert parallelism: each chip has an equal run of a layer's experts."""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from ....analysis.graph.cuts import CannotCut, Cut, region_behind
from ....analysis.graph.mixtures import Mixture
from ....dialects import graph
from ....dialects.common import sizes
from ....dialects.common.diagnostics import error_at
from ....dialects.common.editing import inserter_before
from ....dialects.common.elements import Element
from ....dialects.graph.builder import GraphBuilder, shape_of
from ....dialects.graph.selection import positions
from ....dialects.model import CountsOp, RankOp, TensorType
from .cutting import Cutter, builder_after, resized, sum_over_chips


def spread_experts(found: Sequence[Mixture], cutter: Cutter, chips: int, tp: int) -> None:
    on_partial_sums: set[Operation] = set()
    for mixture in found:
        _cut_weights(mixture, cutter, chips)
        # The sizes move up, since what is built from them is needed to place the rows.
        mixture.sizes.detach()
        inserter_before(mixture.placing)(mixture.sizes)
        build = GraphBuilder(inserter_before(mixture.placing), mixture.placing.location)
        if tp == chips:
            own_sizes, partial = _keep_own_rows(mixture, build, chips)
            sum_over_chips(_last_linear_operation(partial, on_partial_sums), chips)
        else:
            own_sizes = _send_rows(mixture, build, chips, tp)
        for matmul in mixture.matmuls:
            matmul.operands[2] = own_sizes


def _cut_weights(mixture: Mixture, cutter: Cutter, chips: int) -> None:
    each = Cut(0, chips)
    for matmul in mixture.matmuls:
        try:
            region = region_behind(matmul, [None, each, None, each][: len(matmul.operands)])
        except CannotCut:
            region = None
        if region is None or not cutter.can_cut(region):
            raise error_at(
                matmul, "these experts cannot be spread, since others read their weights"
            )
        cutter.cut(region, chips)


def _keep_own_rows(mixture: Mixture, build: GraphBuilder, chips: int) -> tuple[SSAValue, SSAValue]:
    """Every chip has every token, and places only its own experts' rows.

    Returns the sizes of its groups, and the gathered rows with zeros for those of other chips.
    """
    f = build.apply
    own_experts = mixture.experts // chips
    rank = build.add(RankOp.as_tensor(chips))
    own_sizes = build.gather(build.reshape(mixture.sizes.result, (chips, own_experts)), rank, 0)
    first_expert = f("mul", build.cast(rank, Element.F32), float(own_experts))
    is_earlier = f("less", positions(build, mixture.experts), first_expert)
    counts = build.cast(mixture.sizes.result, Element.F32)
    first_row = build.reduce_away("sum", f("where", is_earlier, counts, 0.0))
    own_rows = build.reduce_away("sum", build.cast(own_sizes, Element.F32))

    places = build.cast(mixture.places.result, Element.F32)
    shifted = f("sub", places, first_row)
    own_places = f("where", f("less", shifted, own_rows), f("max", shifted, -1.0), -1.0)
    mixture.placing.operands[1] = build.cast(own_places, Element.I32)

    # Another chip's row is read from its usual place and dropped.
    # One place for all such rows would be a hot spot.
    gathering = mixture.gathering
    is_foreign = f("less", own_places, 0.0)
    gathering.operands[1] = build.cast(f("where", is_foreign, places, own_places), Element.I32)
    readers = [(use.operation, use.index) for use in gathering.result.uses]
    after = builder_after(gathering)
    each_row = after.reshape(is_foreign, (*shape_of(is_foreign), 1))
    partial = after.apply("where", each_row, 0.0, gathering.result)
    for reader, index in readers:
        reader.operands[index] = partial
    return own_sizes, partial


def _last_linear_operation(partial: SSAValue, on_partial_sums: set[Operation]) -> graph.GraphOp:
    """The weighted sum over a token's experts can be taken before the sum over the chips.

    A product is linear in only one partial sum, so no operation joins `on_partial_sums` twice.
    """
    while True:
        user = partial.get_user_of_unique_use()
        is_sum = isinstance(user, graph.ReduceOp) and user.kind.data == "sum"
        is_linear = is_sum or isinstance(user, graph.ELEMENTWISE["mul"] | graph.ReshapeOp)
        if not is_linear or user in on_partial_sums:
            assert isinstance(partial.owner, graph.GraphOp)
            return partial.owner
        assert user is not None
        on_partial_sums.add(user)
        partial = user.results[0]


def _send_rows(mixture: Mixture, build: GraphBuilder, chips: int, tp: int) -> SSAValue:
    """Each replica sorts its own rows. The chips exchange their counts, and then the rows."""
    experts = mixture.experts
    own_experts = experts // chips
    replicas = chips // tp
    tokens, chosen = shape_of(mixture.places.result)
    type = TensorType.of(Element.I32, (chips, experts))
    own = build.reshape(mixture.sizes.result, (1, experts))
    of_chips = build.add(graph.AllGatherOp([own], type, chips))
    build.state(CountsOp(of_chips, (tokens, chosen), tp))
    counts = build.slice(of_chips, 0, 0, replicas, tp)
    by_chip = build.reshape(build.cast(counts, Element.F32), (replicas, chips, own_experts))
    for_own = build.gather(by_chip, build.add(RankOp.as_tensor(chips)), 1)
    own_sizes = build.reshape(build.reduce("sum", for_own, 0), (own_experts,))
    own_sizes = build.cast(own_sizes, Element.I32)

    # Any token may choose all of a chip's experts, but a router names each only once.
    is_distinct = isinstance(mixture.places.source.owner, graph.TopKOp)
    most_rows = replicas * tokens * (sizes.minimum(chosen, own_experts) if is_distinct else chosen)
    placing = mixture.placing
    readers = [(use.operation, use.index) for use in placing.result.uses]
    type = TensorType.of(placing.type.element, (most_rows, placing.type.shape[1]))
    rows = builder_after(placing).add(graph.DispatchOp([placing.result, counts], type, chips))
    for reader, index in readers:
        reader.operands[index] = rows
    gathering = mixture.gathering
    sorted_type = gathering.input_type()
    for op in mixture.on_rows:
        resized(op.result, 0, most_rows)
    back = GraphBuilder(inserter_before(gathering), gathering.location)
    gathering.operands[0] = back.add(graph.CombineOp([gathering.table, counts], sorted_type, chips))
    return own_sizes
