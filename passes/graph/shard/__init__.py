from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, StringAttr, i64
from xdsl.passes import ModulePass

from ....analysis.graph.batches import batch_dimension, mixing_operation
from ....analysis.graph.mixtures import mixtures
from ....analysis.module_target import target_of
from ....dialects import graph
from ....dialects.common.diagnostics import error_at
from ....dialects.common.editing import remove_dead_code
from ....dialects.model import InGroups, SplitOp, WeightOp, interface
from ....dialects.model.chips import MOST_CHIPS
from ....errors import InputError
from ....targets import Target
from .cutting import Cutter
from .dense import split_dense_layers, uneven_cut
from .experts import spread_experts
from .hints import divisors, working_splits


@dataclass(frozen=True)
class ShardPass(ModulePass):
    """Split a model over `chips` chips, of which each `tp` hold one copy of its dense layers.

                                             model.split weight "up" axis 1 parts 2 among 2
        %h = graph.matmul %x, %up            model.split weight "down" axis 0 parts 2 among 2
        %a = graph.gelu %h             ->    ... the same three, half as wide ...
        %y = graph.matmul %a, %down          %y = graph.all_reduce %partial among 2

    A matmul with a weight is cut along its sum if all that leads to its left operand can be cut to
    match, as attention's heads and a feed-forward block's columns can. A matmul that gives an
    output is cut into columns, which are gathered. Experts are spread over all the chips. The
    `chips / tp` replicas share the named dimension that the first input starts with. Everything
    else is on every chip.

    A model that has collectives or splits of its own only gets the counts. The pass refuses a split
    that does not divide, and a batch whose entries depend on each other. Run it before
    `graph-decompose`.
    """

    name = "graph-shard"

    chips: int = 1
    tp: int | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        chips = self.chips
        tp = chips if self.tp is None else self.tp
        expect_counts(chips, tp)
        target_of(op).expect_network_of(chips)
        if interface.CHIPS in op.attributes:
            expect_split_as(op, chips, self.tp)
            return
        if chips == 1:
            return
        op.attributes[interface.CHIPS] = IntegerAttr(chips, i64)
        op.attributes[interface.TP] = IntegerAttr(tp, i64)
        for function in interface.functions(op):
            if interface.is_loop_body(function):
                continue  # Every chip runs a loop whole.
            if any(isinstance(inner, InGroups) for inner in function.body.ops):
                _expect_split_weights(function)
                continue
            if tp < chips:
                op.attributes[interface.SHARED] = StringAttr(_shared_batch(function, chips, tp))
            _split(function, chips, tp, target_of(op))


def _expect_split_weights(function: func.FuncOp) -> None:
    keys = {key for op in function.walk() if isinstance(op, WeightOp) for key in op.keys}
    for op in function.body.ops:
        if isinstance(op, SplitOp) and op.kind.data == "weight" and op.key.data not in keys:
            raise error_at(op, f"the model loads no weight '{op.key.data}'")


def expect_counts(chips: int, tp: int) -> None:
    for name, count in (("chips", chips), ("tp", tp)):
        if not 1 <= count <= MOST_CHIPS:
            raise InputError(f"{name} must be 1 or more, and at most {MOST_CHIPS}, not {count}")
    if chips % tp:
        choices = ", ".join(map(str, divisors(chips)))
        raise InputError(f"--tp {tp} does not divide --chips {chips}\nhint: use --tp {choices}")


def expect_split_as(module: ModuleOp, chips: int, tp: int | None) -> None:
    has_chips, has_tp = interface.chip_counts(module)
    if chips != has_chips or tp not in (None, has_tp):
        raise InputError(
            f"this IR has been compiled for --chips {has_chips} --tp {has_tp}, which cannot be "
            "changed; compile the model again"
        )


def _shared_batch(function: func.FuncOp, chips: int, tp: int) -> str:
    hint = f"hint: use --tp {chips}, which needs no replicas"
    batch = batch_dimension(function)
    if batch is None:
        raise InputError(
            f"{chips // tp} replicas must share a batch, but the model's first input does not "
            f"start with a named dimension\n{hint}"
        )
    if (mixing := mixing_operation(function, batch)) is not None:
        what = "an input or output" if mixing is function else mixing.name
        raise error_at(
            mixing,
            f"{chips // tp} replicas cannot share '{batch}', since {what} mixes its entries"
            f"\n{hint}",
        )
    return batch


def _split(function: func.FuncOp, chips: int, tp: int, target: Target) -> None:
    for op in function.body.ops:
        if isinstance(op, graph.FusionOp):
            raise error_at(op, "a fused model cannot be split; give the model itself")
    found = mixtures(function)
    for mixture in found:
        if mixture.experts % chips:
            raise error_at(
                mixture.places,
                f"{chips} chips cannot share {mixture.experts} experts evenly\n"
                f"hint: {working_splits(function, chips, target)}",
            )
    if (uneven := uneven_cut(function, tp)) is not None:
        place, reason = uneven
        raise error_at(
            place, f"--tp {tp} {reason}\nhint: {working_splits(function, chips, target)}"
        )

    cutter = Cutter(function)
    spread_experts(found, cutter, chips, tp)
    if tp > 1 and not split_dense_layers(function, cutter, tp) and not found:
        raise InputError(
            f"no matmul of this model can be split {tp} ways, so each chip would do all the work\n"
            "hint: with --tp 1, the chips share the batch"
        )
    cutter.update_ports()
    remove_dead_code(function.body.block)
