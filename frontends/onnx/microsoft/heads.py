"""What onnxruntime's attention operations share. A tensor is `[batch, heads, tokens, size]`."""

from xdsl.ir import SSAValue

from ....dialects.common import sizes
from ....dialects.common.sizes import Size
from ....dialects.graph import attention
from ....dialects.model import tensor_type
from ....errors import InputError
from ..converters.attention import agreeing
from ..node import Node
from ..refusals import Unsupported
from ..values import Value, element_of, fixed, shape_of

HEADS_FIRST = (0, 2, 1, 3)


def refuse_inputs(node: Node, **indices: int) -> None:
    for name, index in indices.items():
        if node.optional(index) is not None:
            raise Unsupported(f"its input {name} is not supported")


def by_heads(node: Node, x: Value, heads: Size) -> Value:
    """From `[batch, tokens, heads * size]` to `[batch, tokens, heads, size]`."""
    batch, tokens, width = shape_of(x)
    if heads == 0 or (size := sizes.exact_quotient(width, heads)) is None:
        raise InputError(f"it cannot cut {width} channels into {heads} heads")
    return node.values.reshape(x, (batch, tokens, heads, size))


def split_heads(node: Node, x: Value, heads: Size) -> Value:
    return node.values.transpose(by_heads(node, x, heads), HEADS_FIRST)


def scaled_scores(node: Node, query: Value, key: Value, value: Value) -> tuple[SSAValue, SSAValue]:
    """The scores, and the values under the same sizes."""
    values = node.values
    query, key, value = agreeing(node, 0, *map(values.tensor, (query, key, value)))
    key, value = agreeing(node, 2, key, value)
    attention.check_heads(tensor_type(query), shape_of(key), shape_of(value))
    scale = node.attributes.get("scale") or fixed(shape_of(query)[3]) ** -0.5
    return attention.scores_of(values.build, query, key, scale), value


def attended(node: Node, scores: Value, value: SSAValue) -> Value:
    """`[batch, tokens, heads * size]`"""
    values = node.values
    build = values.build
    weights = attention.weights_of(build, values.tensor(scores))
    y = build.cast(attention.weighted(build, weights, value), element_of(value))
    batch, heads, tokens, size = shape_of(y)
    return values.reshape(values.transpose(y, HEADS_FIRST), (batch, tokens, heads * size))
