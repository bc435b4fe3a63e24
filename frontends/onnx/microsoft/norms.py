"""Converters for the norms that take a residual sum or an embedding with them."""

from functools import partial

import numpy as np

from ....dialects import graph
from ..converters.formula import Formula
from ..converters.reductions import norm, norm_statistics
from ..node import Converter, Node
from ..values import Value, dtype_of, shape_of

_EPSILON = 1e-12


def simplified_layer_norm(node: Node) -> list[Value]:
    return norm(graph.RmsNormOp, node)


def _normalised(node: Node, kind: type[graph.GraphOp], *operands: Value | None) -> Value:
    given = [operand for operand in operands if operand is not None]
    return node.values.composite(kind, given, epsilon=node.attributes.get("epsilon", _EPSILON))


def _skip_norm(kind: type[graph.GraphOp], node: Node) -> list[Value]:
    f = Formula(node)
    has_mean = kind is graph.LayerNormOp
    total = node[0]
    # The bias goes first, so that a matmul before this node can add it.
    if (bias := node.optional(4 if has_mean else 3)) is not None:
        total = f("add", total, bias)
    total = f("add", total, node[1])
    result = _normalised(node, kind, total, node[2], node.optional(3) if has_mean else None)
    if node.output_count == 1:
        return [result]
    last = [len(shape_of(total)) - 1]
    return [result, *norm_statistics(f, total, last, f.get("epsilon", _EPSILON), has_mean), total]


def _embedding_norm(node: Node) -> list[Value]:
    values = node.values
    f = Formula(node)
    batch, tokens = shape_of(node[0])
    node.attributes.ignore("mask_index_type")  # It only says whether there is a second result.
    if (positions := node.optional(8)) is None:
        values.require(tokens, shape_of(node[3])[0])
        of_positions = values.slice(node[3], 0, 0, tokens, 1)
    else:
        of_positions = values.gather(node[3], positions, 0)
    total = f("add", values.gather(node[2], node[0], 0), of_positions)
    if (segments := node.optional(1)) is not None:
        total = f("add", total, values.gather(node[4], segments, 0))
    lengths = values.broadcast(np.zeros((), np.int32), (batch,))
    if (mask := node.optional(7)) is not None:
        ones = values.cast(f("equal", mask, 1), dtype_of(mask))
        lengths = values.reshape(values.reduce("sum", ones, [1]), shape_of(mask)[:1])
    return [_normalised(node, graph.LayerNormOp, total, node[5], node[6]), lengths, total]


CONVERTERS: dict[str, Converter] = {
    "SkipLayerNormalization": partial(_skip_norm, graph.LayerNormOp),
    "SkipSimplifiedLayerNormalization": partial(_skip_norm, graph.RmsNormOp),
    "EmbedLayerNormalization": _embedding_norm,
}
