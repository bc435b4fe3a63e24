"""The converter for GroupQueryAttention, whose sequences each have a length of their own."""

import numpy as np

from ....dialects import graph
from ....dialects.common import sizes
from ....dialects.common.sizes import Size
from ....dialects.graph import attention
from ....dialects.graph.primitives import with_size
from ....dialects.model import tensor_type
from ..converters.attention import rotated_heads
from ..converters.formula import Formula
from ..node import Converter, Node
from ..values import Value, dtype_of, fixed, known_sizes, shape_of
from .heads import HEADS_FIRST, attended, by_heads, refuse_inputs, scaled_scores

_I32 = np.dtype(np.int32)


def _operands(node: Node) -> list[Value]:
    """Each as `[batch, tokens, heads, size]`. Without keys, the first input has all three."""
    heads = node.attribute("num_heads")
    shared = node.attribute("kv_num_heads")
    counts = heads, shared, shared
    if node.optional(1) is not None:
        return [by_heads(node, node[index], count) for index, count in enumerate(counts)]
    packed = by_heads(node, node[0], sum(counts))
    return [node.values.slice(packed, 2, sum(counts[:n]), counts[n], 1) for n in range(3)]


def _counting(node: Node, shape: sizes.Shape, axis: int) -> Value:
    return node.values.cast(node.values.positions(shape, axis, on_chip=True), _I32)


def _present(node: Node, cache: Value | None, new: Value, past: Value, capacity: Size) -> Value:
    """Each sequence's `past` tokens of the cache, then its new ones, then zeros."""
    values = node.values
    f = Formula(node)
    batch, tokens, heads, size = shape_of(new)
    shape = batch, heads, capacity, size
    zero = np.zeros((), dtype_of(new))
    if cache is None or shape_of(cache)[2] == 0:
        kept = values.broadcast(zero, shape)
    else:
        values.agree(batch, shape_of(cache)[0])
        cache = values.resize(cache, 0, batch)
        is_past = f(
            "less", _counting(node, shape_of(cache), 2), values.reshape(past, (batch, 1, 1, 1))
        )
        room = values.broadcast(zero, with_size(shape, 2, capacity - shape_of(cache)[2]))
        kept = values.concat([f("where", is_past, cache, 0), room], 2)

    def times(x: Value, factor: Size) -> Value:
        return f("mul", x, values.cast(known_sizes(factor), _I32))

    rows = batch, tokens, heads
    first_slots = times(
        f("add", times(_counting(node, rows, 0), heads), _counting(node, rows, 2)), capacity
    )
    places = f("add", values.reshape(past, (batch, 1, 1)), _counting(node, rows, 1))
    # A gather of the positions reports a length that the cache cannot hold.
    slots = f("add", first_slots, values.gather(_counting(node, (capacity,), 0), places, 0))
    operands = [values.tensor(x) for x in (kept, slots, new)]
    return values.build.add(graph.ScatterOp(operands, tensor_type(operands[0])))


def _group_query_attention(node: Node) -> list[Value]:
    values = node.values
    f = Formula(node)
    refuse_inputs(node, head_sink=11, k_scale=12, v_scale=13, q_norm_weight=14, k_norm_weight=15)
    refuse_inputs(node, query_seqlens=16)
    node.attributes.choice("smooth_softmax", 0, -1)
    node.attributes.choice("qk_output", 0)
    node.attributes.choice("causal", 1)
    query, key, value = _operands(node)
    batch, tokens, *_ = shape_of(query)
    values.agree(batch, sizes.product(shape_of(node[5])))
    last = values.resize(values.reshape(node[5], [sizes.product(shape_of(node[5]))]), 0, batch)
    last = values.reshape(values.cast(last, _I32), (batch, 1))
    # A first prompt may be padded at its end, so that it is longer than its sequence.
    past = f("max", f("sub", last, values.cast(known_sizes(tokens - 1), _I32)), 0)
    positions = f("add", past, _counting(node, (1, tokens), 1))

    is_interleaved = bool(f.get("rotary_interleaved"))
    if f.get("do_rotary"):
        given = positions if node.optional(9) is None else node[9]
        tables = [values.gather(node[index], given, 0) for index in (7, 8)]
        turned = 2 * fixed(shape_of(node[7])[1])
        query, key = (
            rotated_heads(node, x, 2, tables, turned, is_interleaved) for x in (query, key)
        )

    (total,) = node.sizes(6) or [tokens]
    capacity = total if node.optional(3) is None else sizes.maximum(total, shape_of(node[3])[2])
    keys = _present(node, node.optional(3), key, past, capacity)
    present = [keys, _present(node, node.optional(4), value, past, capacity)]
    used = (values.slice(x, 2, 0, total, 1) for x in present)
    scores, value = scaled_scores(node, values.transpose(query, HEADS_FIRST), *used)
    if (cap := f.get("softcap", 0.0)) > 0:
        scores = f("mul", f("tanh", f("div", scores, cap)), cap)
    if (bias := node.optional(10)) is not None:
        scores = f("add", scores, values.slice(bias, 3, 0, total, 1))

    def for_scores(x: Value) -> Value:
        return values.reshape(x, (batch, 1, 1, 1))

    ahead = f("sub", attention.key_distances(values.build, tokens, total), for_scores(past))
    masks = [
        f("less_equal", ahead, 0),
        f("less_equal", _counting(node, (total,), 0), for_scores(last)),
    ]
    if (window := f.get("local_window_size", -1)) > 0:
        masks.append(f("less", -window, ahead))
    for mask in masks:
        scores = attention.masked(values.build, values.tensor(scores), values.tensor(mask))
    return [attended(node, scores, value), *present]


CONVERTERS: dict[str, Converter] = {"GroupQueryAttention": _group_query_attention}
