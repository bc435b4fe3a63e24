"""Converters for onnxruntime's Attention, MultiHeadAttention and RotaryEmbedding."""

from collections.abc import Sequence

import numpy as np

from ....dialects.common import sizes
from ....dialects.common.elements import Element
from ....dialects.common.sizes import Size
from ....dialects.graph import attention
from ....errors import InputError
from ..converters.attention import rotated_heads
from ..converters.contractions import multiply
from ..converters.formula import Formula
from ..node import Converter, Node
from ..refusals import Unsupported
from ..values import Value, dtype_of, fixed, shape_of
from .heads import HEADS_FIRST, attended, by_heads, refuse_inputs, scaled_scores, split_heads


def _visible_keys(node: Node, mask: Value, scores: Value) -> Value:
    """A mask of rank 1 has each sequence's end, and then perhaps each one's start."""
    values = node.values
    f = Formula(node)
    batch, _, _, keys = shape_of(scores)
    shape = shape_of(mask)
    if len(shape) in (2, 3):
        return f(
            "less", 0, values.reshape(mask, (shape[0], 1, sizes.product(shape[1:-1]), shape[-1]))
        )
    if len(shape) != 1:
        raise Unsupported(f"a mask of rank {len(shape)} is not supported")
    has_starts = shape[0] == 2 * batch
    if not has_starts:
        values.agree(batch, shape[0])
    positions = values.cast(values.positions((keys,), 0, on_chip=True), dtype_of(mask))

    def bound(first: Size) -> Value:
        return values.reshape(values.slice(mask, 0, first, batch, 1), (batch, 1, 1, 1))

    visible = f("less", positions, bound(0))
    return f("min", visible, f("less_equal", bound(batch), positions)) if has_starts else visible


def _attend(
    node: Node, operands: Sequence[Value], mask: Value | None, bias: Value | None, past: Size
) -> Value:
    """Padding only lowers a score, by `mask_filter_value`. A later key is hidden altogether."""
    values = node.values
    f = Formula(node)
    scores, value = scaled_scores(node, *operands)
    _, _, queries, keys = shape_of(scores)
    lowered = np.array(f.get("mask_filter_value", -10000.0), np.float32)
    if bias is not None:
        scores = f("add", scores, bias)
    if mask is not None:
        scores = f("add", scores, f("where", _visible_keys(node, mask, scores), 0, lowered))
    if f.get("unidirectional") and queries != 1:
        ahead = attention.key_distances(values.build, queries, keys)
        is_earlier = f("less_equal", ahead, values.build.size(past, Element.I32))
        scores = attention.masked(values.build, values.tensor(scores), values.tensor(is_earlier))
    return attended(node, scores, value)


def _attention(node: Node) -> list[Value]:
    values = node.values
    heads = node.attribute("num_heads")
    for name in ("do_rotary", "past_present_share_buffer"):
        node.attributes.choice(name, 0)
    node.attributes.ignore("rotary_embedding_dim")  # It is only for do_rotary.
    refuse_inputs(node, past_sequence_length=6)
    total = fixed(shape_of(node[1])[1])
    widths = node.attributes.get("qkv_hidden_sizes", [total // 3] * 3)
    if len(widths) != 3 or sum(widths) != total:
        raise InputError(f"its weights have {total} columns, not those of {list(widths)}")

    def projected(number: int) -> Value:
        columns = sum(widths[:number]), widths[number], 1
        y = multiply(node, node[0], values.slice(node[1], 1, *columns))
        if (bias := node.optional(2)) is not None:
            y = values.apply("add", y, values.slice(bias, 0, *columns))
        return split_heads(node, y, heads)

    query, *present = map(projected, range(3))
    past: Size = 0
    if (cache := node.optional(4)) is not None:
        past = shape_of(cache)[3]
        earlier = (values.gather(cache, np.array(number), 0) for number in (0, 1))
        present = [values.concat(pair, 2) for pair in zip(earlier, present, strict=True)]
    y = _attend(node, [query, *present], node.optional(3), node.optional(5), past)
    if node.output_count == 1:
        return [y]
    return [y, values.concat([values.reshape(x, (1, *shape_of(x))) for x in present], 0)]


def _unpacked(node: Node, packed: Value) -> list[Value]:
    """From `[batch, tokens, heads, parts, size]`."""
    values = node.values
    parts = (values.gather(packed, np.array(n), 3) for n in range(fixed(shape_of(packed)[3])))
    return [values.transpose(part, HEADS_FIRST) for part in parts]


def _multi_head_attention(node: Node) -> list[Value]:
    values = node.values
    heads = node.attribute("num_heads")
    refuse_inputs(node, past_sequence_length=8, cache_indirection=9)
    bias = node.optional(3)
    first = 0
    operands: list[Value] = []
    for x in (x for x in map(node.optional, range(3)) if x is not None):
        if len(shape_of(x)) == 4:
            operands.append(x)  # Keys and values that are ready take no bias.
        elif len(shape_of(x)) == 5 and bias is None:
            operands += _unpacked(node, x)
        elif len(shape_of(x)) == 5:
            raise Unsupported("a bias on packed operands is not supported")
        else:
            width = shape_of(x)[-1]
            if bias is not None:
                x = values.apply("add", x, values.slice(bias, 0, first, width, 1))
            first += width
            operands.append(split_heads(node, x, heads))
    query, *present = operands
    if node.attributes.get("unidirectional"):
        # The operation does not say where the mask lies if the counts of new tokens differ.
        values.agree(shape_of(query)[2], shape_of(present[0])[2])
    past: Size = 0
    if node.optional(6) is not None:
        past = shape_of(node[6])[2]
        present = [values.concat([node[6 + n], x], 2) for n, x in enumerate(present)]
    return [_attend(node, [query, *present], node.optional(4), node.optional(5), past), *present]


def _rotary_embedding(node: Node) -> Value:
    values = node.values
    f = Formula(node)
    x, positions, cos, sin = node.operands
    node.attributes.choice("is_packed_batching", 0)
    node.attributes.ignore("scale")  # onnxruntime reads it, and does not use it.
    has_heads = len(shape_of(x)) == 4
    turned = f.get("rotary_embedding_dim") or 2 * fixed(shape_of(cos)[1])
    heads = f.get("num_heads") or fixed(shape_of(x)[-1]) // turned
    tokens = shape_of(x)[2 if has_heads else 1]
    if len(shape_of(positions)) < 2:  # It is the first position.
        steps = values.cast(values.positions((1, tokens), 1), dtype_of(positions))
        positions = f("add", values.reshape(positions, (1, 1)), steps)
    tables = [
        values.slice(values.gather(y, positions, 0), 2, 0, turned // 2, 1) for y in (cos, sin)
    ]
    is_interleaved = bool(f.get("interleaved"))
    if has_heads:
        return rotated_heads(node, x, 1, tables, turned, is_interleaved)
    y = rotated_heads(node, by_heads(node, x, heads), 2, tables, turned, is_interleaved)
    return values.reshape(y, (*shape_of(y)[:2], shape_of(x)[2]))


CONVERTERS: dict[str, Converter] = {
    "Attention": _attention,
    "MultiHeadAttention": _multi_head_attention,
    "RotaryEmbedding": _rotary_embedding,
}
