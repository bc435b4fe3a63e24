"""Converters for Attention and RotaryEmbedding."""

import math
from collections.abc import Sequence

from xdsl.ir import SSAValue

from ....dialects.common import sizes
from ....dialects.common.elements import Element
from ....dialects.common.sizes import Size
from ....dialects.graph import attention
from ....dialects.graph.composites import rotated
from ....dialects.graph.primitives import with_size
from ....dialects.model import tensor_type
from ....errors import InputError
from ..node import Converter, Node, dtype_for
from ..size_arithmetic import UNBOUNDED
from ..values import Value, element_for, element_of, fixed, shape_of

_HEADS_FIRST = (0, 2, 1, 3)


def _split_heads(node: Node, index: int, attribute: str) -> SSAValue:
    """As `[batch, heads, tokens, size]`."""
    x = node.values.tensor(node[index])
    build = node.values.build
    if len(shape_of(x)) == 4:
        node.attributes.ignore(attribute)  # The shape gives the number of heads.
        return x
    if len(shape_of(x)) != 3:
        raise InputError(f"its input {index} must have rank 3 or 4, not {len(shape_of(x))}")
    (batch, tokens, hidden) = shape_of(x)
    heads = node.attribute(attribute)
    if (size := sizes.exact_quotient(hidden, heads)) is None:
        raise InputError(f"{attribute} is {heads}, which does not divide {hidden}")
    return build.transpose(build.reshape(x, (batch, tokens, heads, size)), _HEADS_FIRST)


def _like_input(node: Node, y: SSAValue) -> Value:
    if len(shape_of(node[0])) == 4:
        return y
    batch, heads, tokens, size = shape_of(y)
    return node.values.reshape(
        node.values.transpose(y, _HEADS_FIRST), (batch, tokens, heads * size)
    )


def agreeing(node: Node, axis: int, *operands: SSAValue) -> list[SSAValue]:
    size = shape_of(operands[0])[axis]
    for operand in operands:
        size = node.values.agree(size, shape_of(operand)[axis])
    return [node.values.tensor(node.values.resize(operand, axis, size)) for operand in operands]


def _given_mask(node: Node, scores: SSAValue) -> SSAValue:
    """A short mask hides the keys past its end. Before opset 24, a last axis of 1 broadcasts."""
    values = node.values
    mask = node[3]
    keys = shape_of(scores)[3]
    if not (element_of(mask).is_float or element_of(mask) is Element.BOOL):
        mask = values.cast(mask, element_of(scores).dtype)
    shape = shape_of(mask)
    broadcasts = not shape or (shape[-1] == 1 and node.opset < 24)
    if not broadcasts and shape[-1] != keys and sizes.surely_at_most(shape[-1], keys):
        if node.opset < 24:
            values.assume(2, shape[-1])
        hidden = -math.inf if element_of(mask).is_float else 0
        padding = values.build.splat(hidden, element_of(mask), (*shape[:-1], keys - shape[-1]))
        mask = values.concat([mask, padding], len(shape) - 1)
    aligned = values.align([scores, mask])
    return attention.masked(values.build, *map(values.tensor, aligned))


def _visible(node: Node, scores: SSAValue, past: sizes.Size) -> list[SSAValue]:
    """The masks that follow from positions."""
    build = node.values.build
    get = node.attributes.get
    f = build.apply
    (batch, _, queries, keys) = shape_of(scores)
    ahead = attention.key_distances(build, queries, keys)
    masks: list[SSAValue] = []
    if (lengths := node.optional(6)) is None:
        ahead = f("sub", ahead, build.size(past, Element.I32))
    else:
        own = node.values.tensor(
            node.values.resize(lengths, 0, node.values.agree(batch, shape_of(lengths)[0]))
        )
        own, element = build.reshape(own, (shape_of(own)[0], 1, 1, 1)), element_of(own)
        masks.append(f("less", build.iota(keys, element), own))
        ahead = f(
            "sub", build.cast(f("add", ahead, build.size(queries, Element.I32)), element), own
        )
    if get("is_causal"):
        masks.append(f("less_equal", ahead, 0))
    if 0 <= (right := get("right_window_size", -1)) < UNBOUNDED:
        masks.append(f("less_equal", ahead, right))
    if 0 <= (left := get("left_window_size", -1)) < UNBOUNDED:
        masks.append(f("less_equal", -left, ahead))
    return masks


def _probabilities(node: Node, scores: SSAValue) -> SSAValue:
    """Kernels compute a softmax in f32, so only a 16-bit `softmax_precision` needs any work."""
    build = node.values.build
    own = element_of(scores)
    code = node.attributes.get("softmax_precision")
    if code is None or dtype_for(code).itemsize > 2:
        return attention.weights_of(build, scores)
    narrow = element_for(dtype_for(code))
    rounded = build.cast(build.cast(scores, narrow), own)
    return build.cast(build.cast(attention.weights_of(build, rounded), narrow), own)


def _attention(node: Node) -> list[Value]:
    values = node.values
    build = node.values.build
    get = node.attributes.get
    query = _split_heads(node, 0, "q_num_heads")
    key, value = (_split_heads(node, index, "kv_num_heads") for index in (1, 2))
    past: sizes.Size = 0
    if node.optional(4) is not None or node.optional(5) is not None:
        past = shape_of(node[4])[2]
        key, value = (
            values.tensor(values.concat([node[i], x], 2)) for i, x in ((4, key), (5, value))
        )
    present = [key, value]
    query, key, value = agreeing(node, 0, query, key, value)
    key, value = agreeing(node, 2, key, value)
    attention.check_heads(tensor_type(query), shape_of(key), shape_of(value))
    scale = get("scale") if "scale" in node.attributes else fixed(shape_of(query)[3]) ** -0.5
    stages = [scores := attention.scores_of(build, query, key, scale or 0.0)]
    if (cap := get("softcap", 0.0)) > 0:
        scores = build.apply("mul", build.apply("tanh", build.apply("div", scores, cap)), cap)
    stages.append(scores)
    if node.optional(3) is not None:
        scores = _given_mask(node, scores)
    for mask in _visible(node, scores, past):
        scores = attention.masked(build, scores, mask)
    weights = _probabilities(node, scores)
    stages += [scores, weights]
    y = build.cast(attention.weighted(build, weights, value), element_of(query))
    return [
        _like_input(node, y),
        *present,
        stages[node.attributes.choice("qk_matmul_output_mode", 0, 1, 2, 3)],
    ]


def rotated_heads(
    node: Node, x: Value, heads: int, tables: Sequence[Value], turned: Size, is_interleaved: bool
) -> Value:
    """Rotate the first `turned` channels of each head. `tables` lack the axis `heads`."""
    values = node.values
    build = values.build
    x = values.tensor(x)
    size = shape_of(x)[3]
    tables = [values.reshape(y, (*shape_of(y)[:heads], 1, *shape_of(y)[heads:])) for y in tables]
    step, second = (2, 1) if is_interleaved else (1, turned // 2)
    halves = (build.slice(x, 3, start, turned // 2, step) for start in (0, second))
    low, high, cos, sin = map(values.tensor, values.align([*halves, *tables]))
    parts = rotated(build, low, high, cos, sin)
    if is_interleaved:
        pairs = build.concat([build.reshape(part, (*shape_of(part), 1)) for part in parts], 4)
        parts = [build.reshape(pairs, with_size(shape_of(low), 3, turned))]
    if turned != size:
        parts.append(build.slice(x, 3, turned, size - turned))
    return values.concat(parts, 3)


def _rotary_embedding(node: Node) -> Value:
    values = node.values
    x = _split_heads(node, 0, "num_heads")
    turned = node.attributes.get("rotary_embedding_dim") or shape_of(x)[3]
    tables = [node[1], node[2]]
    if node.optional(3) is not None:
        tables = [values.gather(table, node[3], 0) for table in tables]
    is_interleaved = bool(node.attributes.get("interleaved"))
    if len(shape_of(node[0])) == 4:
        return rotated_heads(node, x, 1, tables, turned, is_interleaved)
    y = rotated_heads(node, values.transpose(x, _HEADS_FIRST), 2, tables, turned, is_interleaved)
    return values.reshape(y, (*shape_of(y)[:2], shape_of(node[0])[2]))


CONVERTERS: dict[str, Converter] = {"Attention": _attention, "RotaryEmbedding": _rotary_embedding}
