"""Matrix products and a gated activation, in the styles of Triton's tutorials, vLLM and Liger."""

import numpy as np
import triton
import triton.language as tl
from ml_dtypes import bfloat16
from triton.language.extra import libdevice

from .cases import Arguments, Case, ceil_div, normal

Blocks = tuple[int, int, int]
"""The block's sizes along M, N and K."""


@triton.jit
def grouped_order_matmul_kernel(
    a,
    b,
    c,
    M,
    N,
    K,
    a_stride,
    b_stride,
    c_stride,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    GROUP: tl.constexpr,
):
    """Programs go down `GROUP` blocks of rows before they move right, to reuse `b` in L2."""
    program = tl.program_id(axis=0)
    programs_per_group = GROUP * tl.cdiv(N, BN)
    top_block = program // programs_per_group * GROUP
    height = min(tl.cdiv(M, BM) - top_block, GROUP)
    member = program % programs_per_group
    m = (top_block + member % height) * BM + tl.arange(0, BM)
    n = member // height * BN + tl.arange(0, BN)
    k = tl.arange(0, BK)

    # Rows and columns past the end wrap around, so only K needs a mask.
    a_pointers = a + (m % M)[:, None] * a_stride + k[None, :]
    b_pointers = b + k[:, None] * b_stride + (n % N)[None, :]
    acc = tl.zeros((BM, BN), dtype=tl.float32)
    for step in range(tl.cdiv(K, BK)):
        remaining = K - step * BK
        lhs = tl.load(a_pointers, mask=k[None, :] < remaining, other=0.0)
        rhs = tl.load(b_pointers, mask=k[:, None] < remaining, other=0.0)
        acc = tl.dot(lhs, rhs, acc)
        a_pointers += BK
        b_pointers += BK * b_stride
    inside = (m[:, None] < M) & (n[None, :] < N)
    tl.store(c + m[:, None] * c_stride + n[None, :], acc.to(tl.float16), mask=inside)


def grouped_order_matmul(m: int, n: int, k: int, blocks: Blocks, group: int) -> Case:
    block_m, block_n, block_k = blocks

    def arguments(rng: np.random.Generator) -> Arguments:
        return {
            "a": normal(rng, (m, k)),
            "b": normal(rng, (k, n)),
            "c": np.zeros((m, n), np.float16),
            "M": m,
            "N": n,
            "K": k,
            "a_stride": k,
            "b_stride": n,
            "c_stride": n,
        }

    def reference(a, b, **_):
        return {"c": a @ b}

    grid = (ceil_div(m, block_m) * ceil_div(n, block_n),)
    constexprs = {"BM": block_m, "BN": block_n, "BK": block_k, "GROUP": group}
    kernel = grouped_order_matmul_kernel
    return Case("grouped_order_matmul", kernel, grid, arguments, constexprs, reference, 1e-3)


@triton.jit
def split_k_matmul_kernel(
    a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, SPLITS: tl.constexpr
):
    """Adds the product to `c`."""
    m = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    acc = tl.zeros((BM, BN), dtype=tl.float32)
    for start in range(tl.program_id(2) * BK, K, SPLITS * BK):
        k = start + tl.arange(0, BK)
        lhs = tl.load(a + m * K + k[None, :], mask=(m < M) & (k[None, :] < K), other=0.0)
        rhs = tl.load(b + k[:, None] * N + n, mask=(k[:, None] < K) & (n < N), other=0.0)
        acc += tl.dot(lhs, rhs)
    tl.atomic_add(c + m * N + n, acc, mask=(m < M) & (n < N))


def split_k_matmul(m: int, n: int, k: int, blocks: Blocks, splits: int) -> Case:
    block_m, block_n, block_k = blocks

    def arguments(rng: np.random.Generator) -> Arguments:
        a = normal(rng, (m, k), bfloat16)
        b = normal(rng, (k, n), bfloat16)
        return {"a": a, "b": b, "c": normal(rng, (m, n), np.float32), "M": m, "N": n, "K": k}

    def reference(a, b, c, **_):
        return {"c": c + a @ b}

    grid = (ceil_div(m, block_m), ceil_div(n, block_n), splits)
    constexprs = {"BM": block_m, "BN": block_n, "BK": block_k, "SPLITS": splits}
    kernel = split_k_matmul_kernel
    return Case("split_k_matmul", kernel, grid, arguments, constexprs, reference, 1e-5)


@triton.jit
def moe_matmul_kernel(
    x,
    weights,
    gates,
    sorted_routes,
    block_experts,
    out,
    routes,
    N,
    K,
    TOP_K: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
):
    """A route is one of a token's `TOP_K` choices. Each block of routes has a single expert.

    Blocks are padded with the number `routes`, and a block that is not used has the expert -1.
    """
    expert = tl.load(block_experts + tl.program_id(0)).to(tl.int64)
    if expert < 0:
        return
    route = tl.load(sorted_routes + tl.program_id(0) * BM + tl.arange(0, BM))
    is_real = route < routes
    n = tl.program_id(1) * BN + tl.arange(0, BN)
    k = tl.arange(0, BK)

    x_pointers = x + (route // TOP_K)[:, None] * K + k[None, :]
    weight_pointers = weights + expert * N * K + n[None, :] * K + k[:, None]
    acc = tl.zeros((BM, BN), dtype=tl.float32)
    for start in range(0, K, BK):
        lhs = tl.load(x_pointers, mask=is_real[:, None] & (k[None, :] < K - start), other=0.0)
        rhs = tl.load(weight_pointers, mask=(k[:, None] < K - start) & (n[None, :] < N), other=0.0)
        acc += tl.dot(lhs, rhs)
        x_pointers += BK
        weight_pointers += BK
    acc *= tl.load(gates + route, mask=is_real, other=0)[:, None]
    inside = is_real[:, None] & (n[None, :] < N)
    tl.store(out + route[:, None] * N + n[None, :], acc.to(out.dtype.element_ty), mask=inside)


def moe_matmul(tokens: int, experts: int, top_k: int, n: int, k: int, blocks: Blocks) -> Case:
    block_m, block_n, block_k = blocks
    routes = tokens * top_k
    max_blocks = routes // block_m + experts

    def arguments(rng: np.random.Generator) -> Arguments:
        choices = rng.random((tokens, experts)).argsort(axis=1)[:, :top_k].ravel()
        sorted_routes = np.full((max_blocks, block_m), routes, np.int32)
        block_experts = np.full(max_blocks, -1, np.int32)
        block = 0
        for expert in range(experts):
            chosen = np.flatnonzero(choices == expert)
            for start in range(0, chosen.size, block_m):
                part = chosen[start : start + block_m]
                sorted_routes[block, : part.size] = part
                block_experts[block] = expert
                block += 1
        return {
            "x": normal(rng, (tokens, k), bfloat16),
            "weights": normal(rng, (experts, n, k), bfloat16),
            "gates": rng.random(routes, np.float32),
            "sorted_routes": sorted_routes,
            "block_experts": block_experts,
            "out": np.zeros((routes, n), bfloat16),
            "routes": routes,
            "N": n,
            "K": k,
        }

    def reference(x, weights, gates, sorted_routes, block_experts, out, **_):
        for padded, expert in zip(sorted_routes, block_experts, strict=True):
            real = padded[padded < routes]
            out[real] = x[real // top_k] @ weights[expert].T * gates[real, None]
        return {"out": out}

    grid = (max_blocks, ceil_div(n, block_n))
    constexprs = {"TOP_K": top_k, "BM": block_m, "BN": block_n, "BK": block_k}
    return Case("moe_matmul", moe_matmul_kernel, grid, arguments, constexprs, reference, 5e-3)


@triton.jit
def batched_dot_kernel(
    a, b, c, batch, M, BATCH: tl.constexpr, BM: tl.constexpr, N: tl.constexpr, K: tl.constexpr
):
    matrix = (tl.program_id(0) * BATCH + tl.arange(0, BATCH))[:, None, None]
    m = tl.arange(0, BM)[None, :, None]
    n = tl.arange(0, N)[None, None, :]
    k = tl.arange(0, K)
    inside = (matrix < batch) & (m < M)
    lhs = tl.load(a + (matrix * M + m) * K + k[None, None, :], mask=inside, other=0.0)
    rhs = tl.load(b + (matrix * K + k[None, :, None]) * N + n, mask=matrix < batch, other=0.0)
    tl.store(c + (matrix * M + m) * N + n, tl.dot(lhs, rhs), mask=inside)


def batched_dot(batch: int, m: int, n: int, k: int, matrices_each: int) -> Case:
    def arguments(rng: np.random.Generator) -> Arguments:
        a = normal(rng, (batch, m, k))
        b = normal(rng, (batch, k, n))
        return {"a": a, "b": b, "c": np.zeros((batch, m, n), np.float32), "batch": batch, "M": m}

    def reference(a, b, **_):
        return {"c": a @ b}

    grid = (ceil_div(batch, matrices_each),)
    constexprs = {"BATCH": matrices_each, "BM": triton.next_power_of_2(m), "N": n, "K": k}
    return Case("batched_dot", batched_dot_kernel, grid, arguments, constexprs, reference, 1e-5)


@triton.jit
def geglu_kernel(gate_and_up, out, columns, BLOCK: tl.constexpr):
    """Each row holds the gate and then the values that it scales."""
    row = tl.program_id(0).to(tl.int64)
    column = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    inside = column < columns
    gate_pointers = gate_and_up + row * 2 * columns + column
    gate = tl.load(gate_pointers, mask=inside, other=0).to(tl.float32)
    up = tl.load(gate_pointers + columns, mask=inside, other=0)
    inner = 0.7978845608028654 * gate * (1 + 0.044715 * gate * gate)  # The first is sqrt(2 / pi).
    gelu = 0.5 * gate * (1 + libdevice.tanh(inner))
    tl.store(out + row * columns + column, gelu.to(up.dtype) * up, mask=inside)


def geglu(rows: int, columns: int, block: int) -> Case:
    def arguments(rng: np.random.Generator) -> Arguments:
        return {
            "gate_and_up": normal(rng, (rows, 2 * columns)),
            "out": np.zeros((rows, columns), np.float16),
            "columns": columns,
        }

    def reference(gate_and_up, **_):
        gate, up = np.split(gate_and_up, 2, axis=1)
        inner = np.sqrt(2 / np.pi) * (gate + 0.044715 * gate**3)
        return {"out": 0.5 * gate * (1 + np.tanh(inner)) * up}

    grid = (rows, ceil_div(columns, block))
    return Case("geglu", geglu_kernel, grid, arguments, {"BLOCK": block}, reference, 2e-3)


CASES = [
    grouped_order_matmul(m=147, n=101, k=139, blocks=(64, 64, 32), group=2),
    split_k_matmul(m=37, n=75, k=421, blocks=(32, 64, 64), splits=3),
    moe_matmul(tokens=29, experts=3, top_k=2, n=75, k=83, blocks=(16, 64, 32)),
    batched_dot(batch=7, m=23, n=32, k=64, matrices_each=4),
    geglu(rows=5, columns=1373, block=1024),
]

REAL_SIZES = [
    grouped_order_matmul(m=2048, n=3072, k=2048, blocks=(128, 256, 256), group=4),
    moe_matmul(tokens=512, experts=8, top_k=2, n=1536, k=1024, blocks=(64, 256, 128)),
    geglu(rows=512, columns=14_336, block=4096),
]
