"""Kernels for 8-bit and 4-bit integers, in the style of vLLM."""

import numpy as np
import triton
import triton.language as tl
from ml_dtypes import bfloat16

from .cases import Arguments, Case, ceil_div, normal


@triton.jit
def per_token_int8_kernel(x, quantized, scales, columns, BLOCK: tl.constexpr):
    token = tl.program_id(0)
    column = tl.arange(0, BLOCK)
    inside = column < columns
    values = tl.load(x + token * columns + column, mask=inside, other=0.0).to(tl.float32)
    scale = tl.maximum(tl.max(tl.abs(values)), 1e-10) / 127
    levels = tl.clamp(tl.floor(values / scale + 0.5), -127.0, 127.0)
    tl.store(quantized + token * columns + column, levels.to(tl.int8), mask=inside)
    tl.store(scales + token, scale)


def per_token_int8(tokens: int, columns: int) -> Case:
    def arguments(rng: np.random.Generator) -> Arguments:
        # No value is near the middle of two levels, where f32 and f64 might round apart.
        shape = (tokens, columns)
        levels = rng.integers(-126, 127, shape) + rng.uniform(-0.3, 0.3, shape)
        levels[np.arange(tokens), rng.integers(0, columns, tokens)] = rng.choice(
            [-127, 127], tokens
        )
        x = (levels * rng.uniform(0.01, 0.1, (tokens, 1))).astype(np.float16)
        x[1] = 0
        return {
            "x": x,
            "quantized": np.ones(shape, np.int8),
            "scales": np.zeros(tokens, np.float32),
            "columns": columns,
        }

    def reference(x, **_):
        scales = np.maximum(np.abs(x).max(axis=1), 1e-10) / 127
        return {"quantized": np.rint(x / scales[:, None]), "scales": scales}

    constexprs = {"BLOCK": triton.next_power_of_2(columns)}
    kernel = per_token_int8_kernel
    return Case("per_token_int8", kernel, (tokens,), arguments, constexprs, reference, 1e-6)


@triton.jit
def int8_matmul_kernel(
    a, b, a_scales, b_scales, bias, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    """`a` has a scale for each row, and `b` for each column."""
    m = tl.program_id(0) * BM + tl.arange(0, BM)
    n = tl.program_id(1) * BN + tl.arange(0, BN)
    acc = tl.zeros((BM, BN), dtype=tl.int32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        in_a = (m < M)[:, None] & (k < K)[None, :]
        in_b = (k < K)[:, None] & (n < N)[None, :]
        lhs = tl.load(a + m[:, None] * K + k[None, :], mask=in_a, other=0)
        rhs = tl.load(b + k[:, None] * N + n[None, :], mask=in_b, other=0)
        acc = tl.dot(lhs, rhs, acc, out_dtype=tl.int32)
    result = acc.to(tl.float32) * tl.load(a_scales + m, mask=m < M)[:, None]
    result *= tl.load(b_scales + n, mask=n < N)[None, :]
    result += tl.load(bias + n, mask=n < N)[None, :]
    tl.store(c + m[:, None] * N + n[None, :], result, mask=(m < M)[:, None] & (n < N)[None, :])


def int8_matmul(m: int, n: int, k: int, blocks: tuple[int, int, int]) -> Case:
    block_m, block_n, block_k = blocks

    def arguments(rng: np.random.Generator) -> Arguments:
        return {
            "a": rng.integers(-128, 128, (m, k), dtype=np.int8),
            "b": rng.integers(-128, 128, (k, n), dtype=np.int8),
            "a_scales": rng.uniform(0.002, 0.01, m).astype(np.float32),
            "b_scales": rng.uniform(0.002, 0.01, n).astype(np.float32),
            "bias": normal(rng, n, bfloat16),
            "c": np.zeros((m, n), bfloat16),
            "M": m,
            "N": n,
            "K": k,
        }

    def reference(a, b, a_scales, b_scales, bias, **_):
        return {"c": (a * a_scales[:, None]) @ (b * b_scales) + bias}

    grid = (ceil_div(m, block_m), ceil_div(n, block_n))
    constexprs = {"BM": block_m, "BN": block_n, "BK": block_k}
    return Case("int8_matmul", int8_matmul_kernel, grid, arguments, constexprs, reference, 4e-3)


@triton.jit
def int4_dequantize_kernel(
    packed, zeros, scales, out, rows, words, group_rows, ROWS: tl.constexpr, WORDS: tl.constexpr
):
    """A word holds eight columns, lowest bits first. A group of rows shares zeros and scales."""
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    word = tl.program_id(1) * WORDS + tl.arange(0, WORDS)[None, :]
    group = row // group_rows
    has_word = (row < rows) & (word < words)
    weight_words = tl.load(packed + row * words + word, mask=has_word, other=0)
    zero_words = tl.load(zeros + group * words + word, mask=has_word, other=0)

    shifts = 4 * tl.arange(0, 8)[None, None, :]
    levels = (weight_words[:, :, None] >> shifts) & 0xF
    zero_levels = (zero_words[:, :, None] >> shifts) & 0xF
    centred = tl.reshape(levels - zero_levels, (ROWS, WORDS * 8))

    columns = words * 8
    column = tl.program_id(1) * WORDS * 8 + tl.arange(0, WORDS * 8)[None, :]
    inside = (row < rows) & (column < columns)
    scale = tl.load(scales + group * columns + column, mask=inside, other=0.0)
    tl.store(out + row * columns + column, centred.to(scale.dtype) * scale, mask=inside)


def int4_dequantize(rows: int, words: int, group_rows: int, blocks: tuple[int, int]) -> Case:
    block_rows, block_words = blocks
    groups = ceil_div(rows, group_rows)

    def arguments(rng: np.random.Generator) -> Arguments:
        return {
            "packed": rng.integers(-(2**31), 2**31, (rows, words), dtype=np.int32),
            "zeros": rng.integers(-(2**31), 2**31, (groups, words), dtype=np.int32),
            "scales": rng.uniform(0.01, 0.1, (groups, words * 8)).astype(np.float16),
            "out": np.zeros((rows, words * 8), np.float16),
            "rows": rows,
            "words": words,
            "group_rows": group_rows,
        }

    def reference(packed, zeros, scales, **_):
        def unpacked(x):
            return ((x[:, :, None] >> np.arange(0, 32, 4)) & 0xF).reshape(len(x), -1)

        group = np.arange(rows) // group_rows
        return {"out": (unpacked(packed) - unpacked(zeros)[group]) * scales[group]}

    grid = (ceil_div(rows, block_rows), ceil_div(words, block_words))
    constexprs = {"ROWS": block_rows, "WORDS": block_words}
    kernel = int4_dequantize_kernel
    return Case("int4_dequantize", kernel, grid, arguments, constexprs, reference, 1e-3)


CASES = [
    per_token_int8(tokens=7, columns=901),
    int8_matmul(m=75, n=99, k=171, blocks=(64, 64, 64)),
    int4_dequantize(rows=75, words=13, group_rows=32, blocks=(16, 8)),
]

REAL_SIZES = [
    per_token_int8(tokens=2048, columns=4096),
    int8_matmul(m=1024, n=3072, k=2048, blocks=(128, 128, 256)),
]
