"""Attention as composites, and the pieces that frontends build their own variants from."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from xdsl.dialects.builtin import I64, Float64Type, FloatAttr, IntegerAttr, StringAttr
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, opt_prop_def, prop_def

from ..common import sizes
from ..common.elements import Element
from ..common.sizes import Size
from ..common.syntax import require
from ..model import TensorType, tensor_type
from .builder import GraphBuilder, element_of, shape_of
from .composites import CompositeOp
from .indexed import PagesOp, check_paging, paged_shape
from .primitives import GraphOp, ReshapeOp, broadcast_shape
from .quantized import quantized_rows

LOWEST_F32 = float(np.finfo(np.float32).min)


def _for_each_head(build: GraphBuilder, x: SSAValue, heads: Size) -> SSAValue:
    batch, own, *rest = shape_of(x)
    single = build.reshape(x, (batch, own, 1, *rest))
    repeated = build.broadcast(single, (batch, own, heads // own, *rest))
    return build.reshape(repeated, (batch, heads, *rest))


def scores_of(build: GraphBuilder, query: SSAValue, key: SSAValue, scale: float) -> SSAValue:
    keys = build.transpose(_for_each_head(build, key, shape_of(query)[1]), (0, 1, 3, 2))
    return build.apply("mul", build.matmul(query, keys), scale)


def key_distances(build: GraphBuilder, queries: Size, keys: Size) -> SSAValue:
    """`[queries, keys]`: the key's position less the query's."""
    return build.apply("sub", build.iota(keys), build.reshape(build.iota(queries), (queries, 1)))


def masked(build: GraphBuilder, scores: SSAValue, mask: SSAValue) -> SSAValue:
    """A bool mask says which scores count, and a float one is added."""
    if element_of(mask) is Element.BOOL:
        return build.apply("where", mask, scores, -math.inf)
    return build.apply("add", scores, mask)


def weights_of(build: GraphBuilder, scores: SSAValue) -> SSAValue:
    """A softmax that gives zeros for a row of nothing but -inf. Any other row sums to 1 or more."""
    f = build.apply
    powers = f("exp", f("sub", scores, f("max", build.reduce("max", scores, 3), LOWEST_F32)))
    return f("div", powers, f("max", build.reduce("sum", powers, 3), 1.0))


def weighted(build: GraphBuilder, weights: SSAValue, value: SSAValue) -> SSAValue:
    stored = build.add(ReshapeOp([weights], TensorType.of(element_of(value), shape_of(weights))))
    return build.matmul(stored, _for_each_head(build, value, shape_of(weights)[1]))


def check_heads(query: TensorType, key: Sequence[Size], value: Sequence[Size]) -> None:
    require(
        len(query.shape) == len(key) == len(value) == 4
        and key[:3] == value[:3]
        and (query.shape[0], query.shape[3]) == (key[0], key[3]),
        f"attention cannot combine the queries {sizes.format_shape(query.shape)}, the keys "
        f"{sizes.format_shape(key)} and the values {sizes.format_shape(value)}",
    )
    require(
        sizes.exact_quotient(query.shape[1], key[1]) is not None,
        f"{query.shape[1]} query heads cannot share {key[1]} key and value heads evenly",
    )


class _AttentionBase(CompositeOp):
    scale = prop_def(FloatAttr[Float64Type])

    @property
    def has_byte_caches(self) -> bool:
        return False

    def verify_(self) -> None:
        GraphOp.verify_(self)
        elements = [element_of(operand) for operand in self.operands[:3]]
        if self.has_byte_caches:
            elements = elements[:1]
        require(
            len(set(elements)) == 1 and elements[0].is_float and self.type.element.is_float,
            f"{self.name} needs queries, keys and values of one float type, "
            f"not {', '.join(elements)}",
        )


@irdl_op_definition
class AttentionOp(_AttentionBase):
    """softmax(scale * q x k^T) x v, on operands `[batch, heads, tokens, size]`.

    Neighbouring query heads share a key and value head if there are fewer of those. `keys` is `all`
    or `causal`, where the last query sees the last key and each earlier one a key less. A fourth
    operand is a mask that broadcasts to the scores: bool for which count, or floats to add. A query
    that sees no key gives zeros.

        %y = graph.attention %q, %k, %v scale 0.125 keys causal : f16[batch, 32, seq, 64]
    """

    name = "graph.attention"
    keys = prop_def(StringAttr)
    ARITY: ClassVar = range(3, 5)
    SETTINGS: ClassVar = {"scale": float, "keys": str}

    def check(self) -> None:
        query, key, value = map(self.input_type, range(3))
        require(
            self.keys.data in ("all", "causal"), "the keys of graph.attention are all or causal"
        )
        check_heads(query, key.shape, value.shape)
        scores = (*query.shape[:3], key.shape[2])
        for mask in self.operands[3:]:
            require(
                broadcast_shape([shape_of(mask), scores]) == scores
                and (element_of(mask).is_float or element_of(mask) is Element.BOOL),
                f"the mask of graph.attention must be bool or floats that broadcast to "
                f"{sizes.format_shape(scores)}, not {self.input_type(3).short}",
            )
        self.expect_shape((*query.shape[:3], value.shape[3]))

    def decompose(self, build: GraphBuilder) -> SSAValue:
        query, key, value, *masks = self.operands
        scores = scores_of(build, query, key, self.scale.value.data)
        if self.keys.data == "causal":
            queries, keys = shape_of(scores)[2:]
            earlier = build.size(keys - queries, Element.I32)
            masks.append(build.apply("less_equal", key_distances(build, queries, keys), earlier))
        for mask in masks:
            scores = masked(build, scores, mask)
        return weighted(build, weights_of(build, scores), value)


@irdl_op_definition
class PagedAttentionOp(_AttentionBase):
    """Causal attention of `[batch, heads, queries, size]` over a paged cache.

    The keys and values are `[blocks, block size, heads, size]`. The table and the lengths say which
    blocks and how many tokens each sequence has, as for `graph.pages`. The queries are a sequence's
    last tokens, so write their keys and values first. A query before the first token gives zeros.
    With `window N`, a query sees only its own token and the N - 1 before it. If the result is
    narrower than the values, it takes their first elements, so one cache can serve as both.

    Caches of i8 are `[blocks, heads, block size, size]`, and two more operands have their f32
    scales, `[blocks, heads, block size]`. Each query is then quantised too, by its own maximum.

        %y = graph.paged_attention %q, %k, %v, %table, %lengths scale 0.125 : f16[batch, 32, 1, 64]
    """

    name = "graph.paged_attention"
    window = opt_prop_def(IntegerAttr[I64])
    ARITY: ClassVar = range(5, 8, 2)
    SETTINGS: ClassVar = {"scale": float, "window": int}
    OPTIONAL: ClassVar = ("window",)

    @property
    def has_byte_caches(self) -> bool:
        return len(self.operands) > 5

    @property
    def _token_axis(self) -> int:
        return 2 if self.has_byte_caches else 1

    def check(self) -> None:
        require(
            self.window is None or 0 < self.window.value.data < 2**30,
            "the window of graph.paged_attention is from 1 up, and below 2^30",
        )
        query, key, value, table, lengths, *scales = map(self.input_type, range(len(self.operands)))
        axis = self._token_axis
        for cache in (key, value):
            check_paging(self, cache, table, lengths, axis)
        require(
            (key.shape[0], key.shape[axis]) == (value.shape[0], value.shape[axis]),
            f"the caches {key.short} and {value.short} must have the same blocks",
        )
        for cache, own in zip((key, value), scales, strict=False):
            require(
                cache.element is Element.I8 and own == TensorType.of(Element.F32, cache.shape[:3]),
                f"graph.paged_attention cannot take the scales {own.short} for {cache.short}",
            )
        tokens = table.shape[1] * key.shape[axis]
        heads = 3 - axis
        check_heads(
            query, *((table.shape[0], c.shape[heads], tokens, *c.shape[3:]) for c in (key, value))
        )
        width = sizes.product(self.type.shape[3:])
        if not sizes.surely_at_most(width, value.shape[3]):
            width = value.shape[3]
        self.expect_shape((*query.shape[:3], width))

    def decompose(self, build: GraphBuilder) -> SSAValue:
        query, key, value, table, lengths, *scales = self.operands
        batch, heads, queries, _ = shape_of(query)
        keys = shape_of(table)[1] * shape_of(key)[self._token_axis]
        f = build.apply
        if scales:
            steps, query_scales = quantized_rows(build, query, Element.I8)
            transposed = build.transpose(
                _for_each_head(build, self._tokens(build, key), heads), (0, 1, 3, 2)
            )
            scores = f(
                "mul",
                build.cast(build.matmul(steps, transposed), Element.F32),
                self.scale.value.data,
            )
            scores = f("mul", f("mul", scores, query_scales), self._scales(build, scales[0]))
        else:
            scores = scores_of(build, query, self._tokens(build, key), self.scale.value.data)
        needed = f("add", key_distances(build, queries, keys), build.size(queries, Element.I32))
        own = build.reshape(lengths, (batch, 1, 1, 1))
        needed = build.cast(needed, element_of(lengths))
        scores = masked(build, scores, f("less_equal", needed, own))
        if self.window is not None:
            scores = masked(build, scores, f("less", own, f("add", needed, self.window.value.data)))
        weights = weights_of(build, scores)
        values = build.slice(self._tokens(build, value), 3, 0, self.type.shape[3])
        if scales:
            weights = f("mul", weights, self._scales(build, scales[1]))
            values = build.cast(values, Element.F32)
        return weighted(build, weights, values)

    def _tokens(self, build: GraphBuilder, cache: SSAValue) -> SSAValue:
        """`[batch, heads, tokens, size]`."""
        table, lengths = self.operands[3:5]
        axis = self._token_axis
        type = TensorType.of(
            element_of(cache), paged_shape(tensor_type(cache), tensor_type(table), axis)
        )
        if axis == 2:
            return build.add(PagesOp([cache, table, lengths], type, axis=axis))
        return build.transpose(build.add(PagesOp([cache, table, lengths], type)), (0, 2, 1, 3))

    def _scales(self, build: GraphBuilder, scales: SSAValue) -> SSAValue:
        """`[batch, query heads, 1, tokens]`, with 0 past each length. A kernel of its own lines
        them up, since attention's vector cores follow no table."""
        f = build.apply
        query, _, _, table, lengths = self.operands[:5]
        batch, entries = shape_of(table)
        blocks, heads, block_size = shape_of(scales)
        # Entries past a sequence's length may hold anything.
        valid = f("min", f("max", table, 0), build.size(blocks - 1, element_of(table)))
        by_head = build.transpose(build.gather(scales, valid, 0), (0, 2, 1, 3))
        lined_up = build.reshape(by_head, (batch, heads, 1, entries * block_size))
        tokens = build.iota(entries * block_size, element_of(lengths))
        is_written = f("less", tokens, build.reshape(lengths, (batch, 1, 1, 1)))
        return _for_each_head(build, f("where", is_written, lined_up, 0.0), shape_of(query)[1])


ATTENTION: list[type[GraphOp]] = [AttentionOp, PagedAttentionOp]
