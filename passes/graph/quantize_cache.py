from dataclasses import dataclass, replace
from typing import Literal

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...analysis.module_target import target_of
from ...dialects import graph
from ...dialects.common import sizes
from ...dialects.common.diagnostics import error_at
from ...dialects.common.editing import inserter_before
from ...dialects.common.elements import Element
from ...dialects.common.traversal import users
from ...dialects.graph.builder import GraphBuilder, shape_of
from ...dialects.graph.quantized import quantized_rows
from ...dialects.graph.selection import MAX_POSITIONS
from ...dialects.model import SplitOp, TensorType, interface
from ...dialects.model.interface import Port
from ...errors import InputError
from .check_types import targets_with


def parse_kv_dtype(text: object) -> Literal["i8"]:
    if str(text).lower() != "i8":
        raise InputError(f"cannot store the cache as '{text}'; use i8, or --dtype for floats")
    return "i8"


@dataclass(frozen=True)
class QuantizeCachePass(ModulePass):
    """Store each paged cache as i8, with a scale for each token and head.

        %new = graph.scatter %cache, %slots, %rows       %new = graph.scatter %bytes, %places, %q
        graph.paged_attention %query, %new, ...     ->   %s = graph.scatter %scales, %places, %max
                                                         graph.paged_attention %query, %new, ..., %s

    A cache `[blocks, tokens, heads, size]` becomes i8 `[blocks, heads, tokens, size]`, so that a
    head's short rows lie together and fill whole lines of L2. Its scales are a further state, with
    `.scales` behind its name. Each cache must be a state that one scatter writes, and only paged
    attention reads. A model without paged attention is refused.
    """

    name = "graph-quantize-cache"

    dtype: Literal["i8"] = "i8"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op)
        if not target.multiplies(Element.I8):
            raise InputError(
                f"cannot store the cache as i8: {target.name} has no i8 matmul; use one of "
                f"{targets_with(Element.I8)}"
            )
        for function in interface.functions(op):
            attentions = [x for x in function.body.ops if isinstance(x, graph.PagedAttentionOp)]
            if not attentions:
                raise InputError("cannot store the cache as i8: the model has no paged attention")
            caches = _Caches(function)
            for attention in attentions:
                if not attention.has_byte_caches:
                    caches.quantize(attention)
            caches.set_ports()


class _Caches:
    def __init__(self, function: func.FuncOp):
        self.function = function
        self.inputs = interface.inputs(function)
        self.outputs = interface.outputs(function)
        self.returned = interface.returned(function)
        self.scales: dict[SSAValue, SSAValue] = {}

    def quantize(self, attention: graph.PagedAttentionOp) -> None:
        for position in (1, 2):
            if attention.operands[position] not in self.scales:
                self._convert(attention.operands[position], attention)
        scales = [self.scales[cache] for cache in attention.operands[1:3]]
        attention.operands = [*attention.operands, *scales]

    def set_ports(self) -> None:
        interface.set_ports(self.function, self.inputs, self.outputs)

    def _convert(self, cache: SSAValue, attention: graph.PagedAttentionOp) -> None:
        write, old, output = self._written_state(cache, attention)
        blocks, tokens, heads, size = shape_of(cache)
        bytes_type = TensorType.of(Element.I8, (blocks, heads, tokens, size))
        scales_type = TensorType.of(Element.F32, (blocks, heads, tokens))
        name = f"{self.inputs[old.index].name}.scales"
        block = self.function.body.block
        old_scales = block.insert_arg(scales_type, len(block.args))
        old_scales.name_hint = name.replace(".", "_")
        self.inputs.append(Port(name, scales_type, Element.F32, default=(0,)))
        self.outputs.append(Port(name, scales_type, Element.F32, updates=name))
        for ports, index in ((self.inputs, old.index), (self.outputs, output)):
            ports[index] = replace(ports[index], type=bytes_type, given_as=Element.I8)
        self._move_splits(self.inputs[old.index].name, self.outputs[output].name, name)
        old_bytes = Rewriter.replace_value_with_new_type(old, bytes_type)

        build = GraphBuilder(inserter_before(write), write.location, widen=True)
        places = _places(build, write.slots, bytes_type)
        steps, scales = quantized_rows(build, write.updates, Element.I8)
        scales = build.reshape(scales, shape_of(places))
        new_scales = build.add(graph.ScatterOp([old_scales, places, scales], scales_type))
        new = build.add(graph.ScatterOp([old_bytes, places, steps], bytes_type))
        Rewriter.replace_op(write, [], [new])
        self.returned.operands = [*self.returned.operands, new_scales]
        self.scales[new] = new_scales

    def _move_splits(self, input: str, output: str, scales: str) -> None:
        """If chips share the heads, they do so on the heads' new axis, and share the scales too."""
        for op in list(self.function.body.ops):
            if isinstance(op, SplitOp) and op.key.data == {"input": input, "output": output}.get(
                op.kind.data
            ):
                keys = op.key.data, scales
                splits = [
                    SplitOp(op.kind.data, key, 1, op.parts.value.data, op.among) for key in keys
                ]
                Rewriter.replace_op(op, splits)

    def _written_state(
        self, cache: SSAValue, attention: graph.PagedAttentionOp
    ) -> tuple[graph.ScatterOp, BlockArgument, int]:
        """The scatter, the input that it writes into, and the number of the output."""
        write = cache.owner
        results = list(self.returned.operands)
        if isinstance(write, graph.ScatterOp) and isinstance(old := write.target, BlockArgument):
            readers = graph.PagedAttentionOp | func.ReturnOp
            if (
                results.count(cache) == 1
                and self.outputs[results.index(cache)].updates == self.inputs[old.index].name
                and old.has_one_use()
                and len(write.row_shape) == 2
                and all(isinstance(user, readers) for user in users(cache))
            ):
                return write, old, results.index(cache)
        raise error_at(
            attention,
            "cannot store this cache as i8: it must be a state that one scatter writes tokens to, "
            "and that only paged attention reads",
        )


def _places(build: GraphBuilder, slots: SSAValue, cache: TensorType) -> SSAValue:
    """For each slot and head, its row in a cache with the heads first. Padding stays negative."""
    f = build.apply
    blocks, heads, tokens, _ = cache.shape
    build.require(blocks * tokens, MAX_POSITIONS // 2, "a cache of i8")
    size = float(sizes.evaluate(tokens, {}))
    slot = build.cast(build.reshape(slots, (*shape_of(slots), 1)), Element.F32)
    block = f("round", f("div", f("sub", slot, (size - 1) / 2), size))
    # The vector unit divides only floats, but the rows may be too many for f32 to count.
    rows_before = f(
        "mul", build.cast(block, Element.I32), build.size((heads - 1) * tokens, Element.I32)
    )
    first_head = f("add", build.cast(slot, Element.I32), rows_before)
    return f("add", first_head, f("mul", build.iota(heads), size))
