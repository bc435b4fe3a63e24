"""Rotary embeddings and attention, in the styles of Liger, vLLM and Triton's tutorials."""

import numpy as np
import triton
import triton.language as tl
from ml_dtypes import bfloat16

from .cases import Arguments, Case, ceil_div, normal, softmax_of


def rotary_angles(positions: int, depth: int) -> np.ndarray:
    frequencies = 10_000.0 ** (-np.arange(0, depth, 2) / depth)
    return np.outer(np.arange(positions), frequencies).astype(np.float32)


@triton.jit
def rotate_halves(token, cos, sin, heads, half, HEADS: tl.constexpr, HALF: tl.constexpr):
    head = tl.arange(0, HEADS)[:, None]
    i = tl.arange(0, HALF)[None, :]
    inside = (head < heads) & (i < half)
    lower_pointers = token + head * 2 * half + i
    lower = tl.load(lower_pointers, mask=inside, other=0).to(cos.dtype)
    upper = tl.load(lower_pointers + half, mask=inside, other=0).to(cos.dtype)
    tl.store(lower_pointers, lower * cos - upper * sin, mask=inside)
    tl.store(lower_pointers + half, upper * cos + lower * sin, mask=inside)


@triton.jit
def rope_halves_kernel(
    q,
    k,
    cos_table,
    sin_table,
    length,
    q_heads: tl.constexpr,
    k_heads: tl.constexpr,
    depth: tl.constexpr,
    Q_HEADS: tl.constexpr,
    K_HEADS: tl.constexpr,
    HALF: tl.constexpr,
):
    """Rotates one token's queries and keys in place."""
    token = tl.program_id(0)
    half = depth // 2
    i = tl.arange(0, HALF)
    at = token % length * half + i
    cos = tl.load(cos_table + at, mask=i < half, other=0)
    sin = tl.load(sin_table + at, mask=i < half, other=0)
    rotate_halves(q + token * q_heads * depth, cos, sin, q_heads, half, Q_HEADS, HALF)
    rotate_halves(k + token * k_heads * depth, cos, sin, k_heads, half, K_HEADS, HALF)


def rope_halves(batch: int, length: int, q_heads: int, k_heads: int, depth: int) -> Case:
    def arguments(rng: np.random.Generator) -> Arguments:
        angles = rotary_angles(length, depth)
        return {
            "q": normal(rng, (batch, length, q_heads, depth), bfloat16),
            "k": normal(rng, (batch, length, k_heads, depth), bfloat16),
            "cos_table": np.cos(angles),
            "sin_table": np.sin(angles),
            "length": length,
        }

    def reference(q, k, cos_table, sin_table, **_):
        def rotated(x):
            lower, upper = np.split(x, 2, axis=-1)
            turned = (lower + 1j * upper) * (cos_table + 1j * sin_table)[:, None]
            return np.concatenate([turned.real, turned.imag], axis=-1)

        return {"q": rotated(q), "k": rotated(k)}

    constexprs = {
        "q_heads": q_heads,
        "k_heads": k_heads,
        "depth": depth,
        "Q_HEADS": triton.next_power_of_2(q_heads),
        "K_HEADS": triton.next_power_of_2(k_heads),
        "HALF": triton.next_power_of_2(depth // 2),
    }
    grid = (batch * length,)
    return Case("rope_halves", rope_halves_kernel, grid, arguments, constexprs, reference, 4e-3)


@triton.jit
def rope_interleaved_kernel(
    x, positions, cos_table, sin_table, out, heads, HEADS: tl.constexpr, DEPTH: tl.constexpr
):
    token = tl.program_id(0)
    angle_at = tl.load(positions + token) * (DEPTH // 2) + tl.arange(0, DEPTH // 2)
    cos = tl.load(cos_table + angle_at)[None, :]
    sin = tl.load(sin_table + angle_at)[None, :]

    head = tl.arange(0, HEADS)[:, None]
    at = (token * heads + head) * DEPTH + tl.arange(0, DEPTH)[None, :]
    values = tl.load(x + at, mask=head < heads, other=0.0).to(tl.float32)
    even, odd = tl.split(tl.reshape(values, (HEADS, DEPTH // 2, 2)))
    pairs = tl.join(even * cos - odd * sin, odd * cos + even * sin)
    tl.store(out + at, tl.reshape(pairs, (HEADS, DEPTH)), mask=head < heads)


def rope_interleaved(tokens: int, heads: int, depth: int, max_length: int) -> Case:
    def arguments(rng: np.random.Generator) -> Arguments:
        angles = rotary_angles(max_length, depth)
        return {
            "x": normal(rng, (tokens, heads, depth)),
            "positions": rng.integers(0, max_length, tokens, dtype=np.int64),
            "cos_table": np.cos(angles),
            "sin_table": np.sin(angles),
            "out": np.zeros((tokens, heads, depth), np.float16),
            "heads": heads,
        }

    def reference(x, positions, cos_table, sin_table, **_):
        rotation = (cos_table + 1j * sin_table)[positions, None]
        turned = (x[..., 0::2] + 1j * x[..., 1::2]) * rotation
        return {"out": np.stack([turned.real, turned.imag], axis=-1).reshape(x.shape)}

    constexprs = {"HEADS": triton.next_power_of_2(heads), "DEPTH": depth}
    kernel = rope_interleaved_kernel
    return Case("rope_interleaved", kernel, (tokens,), arguments, constexprs, reference, 1e-3)


@triton.jit
def accumulate_keys(scores, values, maximum, total, acc):
    """One step of the online softmax. The scores are logarithms to base 2."""
    new_maximum = tl.maximum(maximum, tl.max(scores, 1))
    probabilities = tl.exp2(scores - new_maximum[:, None])
    decay = tl.exp2(maximum - new_maximum)
    total = total * decay + tl.sum(probabilities, 1)
    acc = tl.dot(probabilities.to(values.dtype), values, acc * decay[:, None])
    return new_maximum, total, acc


@triton.jit
def causal_attention_kernel(
    q, k, v, out, logsumexp, length, scale, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr
):
    """Uses block pointers, which upstream Triton 3.9 no longer has."""
    tl.static_assert(BM % BN == 0)
    first_query = tl.program_id(0) * BM
    head = tl.program_id(1)
    base = head.to(tl.int64) * length * D
    q_block = tl.make_block_ptr(q + base, (length, D), (D, 1), (first_query, 0), (BM, D), (1, 0))
    k_block = tl.make_block_ptr(k + base, (D, length), (1, D), (0, 0), (D, BN), (0, 1))
    v_block = tl.make_block_ptr(v + base, (length, D), (D, 1), (0, 0), (BN, D), (1, 0))
    queries = tl.load(q_block, boundary_check=(0,), padding_option="zero")
    query = first_query + tl.arange(0, BM)
    scale_log2 = scale * 1.4426950408889634

    maximum = tl.full([BM], float("-inf"), tl.float32)
    total = tl.zeros([BM], tl.float32)
    acc = tl.zeros([BM, D], tl.float32)
    # Every query sees all the keys before the diagonal, so these need no mask.
    for _ in range(0, first_query, BN):
        scores = tl.dot(queries, tl.load(k_block)) * scale_log2
        maximum, total, acc = accumulate_keys(scores, tl.load(v_block), maximum, total, acc)
        k_block = tl.advance(k_block, (0, BN))
        v_block = tl.advance(v_block, (BN, 0))
    for first_key in range(first_query, tl.minimum(first_query + BM, length), BN):
        keys = tl.load(k_block, boundary_check=(1,), padding_option="zero")
        values = tl.load(v_block, boundary_check=(0,), padding_option="zero")
        is_visible = query[:, None] >= first_key + tl.arange(0, BN)[None, :]
        scores = tl.where(is_visible, tl.dot(queries, keys) * scale_log2, float("-inf"))
        maximum, total, acc = accumulate_keys(scores, values, maximum, total, acc)
        k_block = tl.advance(k_block, (0, BN))
        v_block = tl.advance(v_block, (BN, 0))

    tl.store(logsumexp + head * length + query, maximum + tl.log2(total), mask=query < length)
    out_block = tl.make_block_ptr(
        out + base, (length, D), (D, 1), (first_query, 0), (BM, D), (1, 0)
    )
    tl.store(out_block, (acc / total[:, None]).to(out.dtype.element_ty), boundary_check=(0,))


def causal_attention(heads: int, length: int, depth: int, blocks: tuple[int, int]) -> Case:
    block_m, block_n = blocks
    shape = (heads, length, depth)

    def arguments(rng: np.random.Generator) -> Arguments:
        return {
            "q": normal(rng, shape),
            "k": normal(rng, shape),
            "v": normal(rng, shape),
            "out": np.zeros(shape, np.float16),
            "logsumexp": np.zeros((heads, length), np.float32),
            "length": length,
            "scale": depth**-0.5,
        }

    def reference(q, k, v, scale, **_):
        scores = np.where(np.tri(length, dtype=bool), q @ k.swapaxes(1, 2) * scale, -np.inf)
        return {"out": softmax_of(scores) @ v, "logsumexp": np.log2(np.exp(scores).sum(axis=-1))}

    grid = (ceil_div(length, block_m), heads)
    constexprs = {"D": depth, "BM": block_m, "BN": block_n}
    kernel = causal_attention_kernel
    return Case("causal_attention", kernel, grid, arguments, constexprs, reference, 2e-3)


@triton.jit
def varlen_attention_kernel(
    q,
    k,
    v,
    out,
    sequence_starts,
    scale,
    token_stride,
    D: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
):
    """The sequences are packed end to end, as (token, head, depth)."""
    sequence = tl.program_id(2)
    start = tl.load(sequence_starts + sequence)
    length = tl.load(sequence_starts + sequence + 1) - start
    first_query = tl.program_id(0) * BM
    if first_query >= length:
        return

    d = tl.program_id(1) * D + tl.arange(0, D)
    query = first_query + tl.arange(0, BM)
    query_at = (start + query)[:, None] * token_stride + d[None, :]
    queries = tl.load(q + query_at, mask=query[:, None] < length, other=0.0)
    scale_log2 = scale * 1.4426950408889634

    maximum = tl.zeros([BM], tl.float32) - float("inf")
    total = tl.zeros([BM], tl.float32)
    acc = tl.zeros([BM, D], tl.float32)
    for first_key in range(0, length, BN):
        key = tl.multiple_of(first_key, BN) + tl.arange(0, BN)
        key_at = (start + key) * token_stride
        keys = tl.load(k + key_at[None, :] + d[:, None], mask=key[None, :] < length, other=0.0)
        values = tl.load(v + key_at[:, None] + d[None, :], mask=key[:, None] < length, other=0.0)
        scores = tl.dot(queries, keys) * scale_log2
        scores += tl.where(key[None, :] < length, 0, float("-inf"))
        maximum, total, acc = accumulate_keys(scores, values, maximum, total, acc)
    tl.store(out + query_at, acc / total[:, None], mask=query[:, None] < length)


def varlen_attention(lengths: list[int], heads: int, depth: int, blocks: tuple[int, int]) -> Case:
    block_m, block_n = blocks
    shape = (sum(lengths), heads, depth)

    def arguments(rng: np.random.Generator) -> Arguments:
        return {
            "q": normal(rng, shape, bfloat16),
            "k": normal(rng, shape, bfloat16),
            "v": normal(rng, shape, bfloat16),
            "out": np.zeros(shape, bfloat16),
            "sequence_starts": np.cumsum([0, *lengths], dtype=np.int32),
            "scale": depth**-0.5,
            "token_stride": heads * depth,
        }

    def reference(q, k, v, out, sequence_starts, scale, **_):
        for start, length in zip(sequence_starts[:-1], lengths, strict=True):
            for head in range(heads):
                at = np.s_[start : start + length, head]
                out[at] = softmax_of(q[at] @ k[at].T * scale) @ v[at]
        return {"out": out}

    grid = (ceil_div(max(lengths), block_m), heads, len(lengths))
    constexprs = {"D": depth, "BM": block_m, "BN": block_n}
    kernel = varlen_attention_kernel
    return Case("varlen_attention", kernel, grid, arguments, constexprs, reference, 8e-3)


@triton.jit
def paged_decoding_kernel(
    q,
    k_cache,
    v_cache,
    block_table,
    lengths,
    out,
    scale,
    table_stride,
    GROUP: tl.constexpr,
    PADDED_GROUP: tl.constexpr,
    PAGE: tl.constexpr,
    D: tl.constexpr,
):
    """`GROUP` query heads share a head of the caches, which are (page, slot, head, depth)."""
    sequence = tl.program_id(0)
    kv_head = tl.program_id(1)
    kv_heads = tl.num_programs(1)
    member = tl.arange(0, PADDED_GROUP)[:, None]
    slot = tl.arange(0, PAGE)
    d = tl.arange(0, D)[None, :]
    query_at = ((sequence * kv_heads + kv_head) * GROUP + member) * D + d
    queries = tl.load(q + query_at, mask=member < GROUP, other=0.0)
    length = tl.load(lengths + sequence)
    scale_log2 = scale * 1.4426950408889634

    maximum = tl.full([PADDED_GROUP], float("-inf"), tl.float32)
    total = tl.zeros([PADDED_GROUP], tl.float32)
    acc = tl.zeros([PADDED_GROUP, D], tl.float32)
    for i in range(tl.cdiv(length, PAGE)):
        page = tl.load(block_table + sequence * table_stride + i).to(tl.int64)
        is_filled = i * PAGE + slot < length
        at = ((page * PAGE + slot[:, None]) * kv_heads + kv_head) * D + d
        keys = tl.load(k_cache + at, mask=is_filled[:, None], other=0.0)
        values = tl.load(v_cache + at, mask=is_filled[:, None], other=0.0)
        scores = tl.dot(queries, tl.trans(keys)) * scale_log2
        scores = tl.where(is_filled[None, :], scores, float("-inf"))
        maximum, total, acc = accumulate_keys(scores, values, maximum, total, acc)
    tl.store(out + query_at, acc / total[:, None], mask=member < GROUP)


def paged_decoding(lengths: list[int], kv_heads: int, group: int, depth: int, page: int) -> Case:
    sequences = len(lengths)
    pages_each = ceil_div(max(lengths), page)
    pages = sequences * pages_each

    def arguments(rng: np.random.Generator) -> Arguments:
        q = normal(rng, (sequences, kv_heads, group, depth))
        return {
            "q": q,
            "k_cache": normal(rng, (pages, page, kv_heads, depth)),
            "v_cache": normal(rng, (pages, page, kv_heads, depth)),
            "block_table": rng.permutation(pages).astype(np.int32).reshape(sequences, pages_each),
            "lengths": np.array(lengths, np.int32),
            "out": np.zeros_like(q),
            "scale": depth**-0.5,
            "table_stride": pages_each,
        }

    def reference(q, k_cache, v_cache, block_table, out, scale, **_):
        for sequence, length in enumerate(lengths):
            keys = np.concatenate(k_cache[block_table[sequence]])[:length]
            values = np.concatenate(v_cache[block_table[sequence]])[:length]
            for head in range(kv_heads):
                scores = q[sequence, head] @ keys[:, head].T * scale
                out[sequence, head] = softmax_of(scores) @ values[:, head]
        return {"out": out}

    grid = (sequences, kv_heads)
    padded_group = max(16, triton.next_power_of_2(group))
    constexprs = {"GROUP": group, "PADDED_GROUP": padded_group, "PAGE": page, "D": depth}
    kernel = paged_decoding_kernel
    return Case("paged_decoding", kernel, grid, arguments, constexprs, reference, 2e-3)


CASES = [
    rope_halves(batch=2, length=5, q_heads=6, k_heads=3, depth=80),
    rope_interleaved(tokens=7, heads=5, depth=64, max_length=50),
    causal_attention(heads=2, length=171, depth=64, blocks=(64, 32)),
    varlen_attention(lengths=[37, 5, 101], heads=2, depth=64, blocks=(64, 32)),
    paged_decoding(lengths=[45, 3, 64], kv_heads=2, group=5, depth=64, page=16),
]

REAL_SIZES = [
    rope_halves(batch=2, length=1024, q_heads=32, k_heads=8, depth=128),
    causal_attention(heads=8, length=1024, depth=128, blocks=(128, 64)),
    paged_decoding(lengths=list(range(500, 1000, 42)), kv_heads=8, group=4, depth=128, page=128),
]
