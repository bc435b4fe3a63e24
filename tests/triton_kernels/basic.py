"""Ten Triton kernels that both compilers take."""

import triton
import triton.language as tl


@triton.jit
def vector_add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    ok = i < n
    tl.store(out + i, tl.load(x + i, mask=ok) + tl.load(y + i, mask=ok), mask=ok)


@triton.jit
def swiglu_loop(g, u, out, STEPS: tl.constexpr, BLOCK: tl.constexpr):
    for s in range(STEPS):
        i = (tl.program_id(0) * STEPS + s) * BLOCK + tl.arange(0, BLOCK)
        a = tl.load(g + i).to(tl.float32)
        b = tl.load(u + i).to(tl.float32)
        tl.store(out + i, (a / (1.0 + tl.exp(-a)) * b).to(tl.float16))


@triton.jit
def softmax(x, out, rows, cols, BLOCK: tl.constexpr):
    for r in range(tl.program_id(0), rows, tl.num_programs(0)):
        c = tl.arange(0, BLOCK)
        v = tl.load(x + r * cols + c, mask=c < cols, other=-float("inf"))
        e = tl.exp(v - tl.max(v, axis=0))
        tl.store(out + r * cols + c, e / tl.sum(e, axis=0), mask=c < cols)


@triton.jit
def layer_norm(x, w, b, out, R: tl.constexpr, N: tl.constexpr):
    r = tl.program_id(0) * R + tl.arange(0, R)
    c = tl.arange(0, N)
    at = r[:, None] * N + c[None, :]
    v = tl.load(x + at).to(tl.float32)
    d = v - (tl.sum(v, axis=1) / N)[:, None]
    s = 1.0 / tl.sqrt(tl.sum(d * d, axis=1) / N + 1e-5)
    y = (
        d * s[:, None] * tl.load(w + c).to(tl.float32)[None, :]
        + tl.load(b + c).to(tl.float32)[None, :]
    )
    tl.store(out + at, y.to(tl.float16))


@triton.jit
def embedding(ids, table, out, PER: tl.constexpr, N: tl.constexpr):
    c = tl.arange(0, N)
    for s in range(PER):
        t = tl.program_id(0) * PER + s
        tl.store(out + t * N + c, tl.load(table + tl.load(ids + t) * N + c))


@triton.jit
def causal_mask(x, out, N: tl.constexpr):
    r = tl.arange(0, N)
    at = r[:, None] * N + r[None, :]
    tl.store(out + at, tl.where(r[:, None] >= r[None, :], tl.trans(tl.load(x + at)), -1e4))


@triton.jit
def matmul(
    a, b, c, N: tl.constexpr, K: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    m = tl.program_id(0) // (N // BN) * BM + tl.arange(0, BM)
    n = tl.program_id(0) % (N // BN) * BN + tl.arange(0, BN)
    acc = tl.zeros((BM, BN), tl.float32)
    for k0 in range(0, K, BK):
        k = k0 + tl.arange(0, BK)
        acc = tl.dot(
            tl.load(a + m[:, None] * K + k[None, :]), tl.load(b + k[:, None] * N + n[None, :]), acc
        )
    tl.store(c + m[:, None] * N + n[None, :], acc.to(tl.float16))


@triton.jit
def matmul_silu(
    a, b, c, N: tl.constexpr, K: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    m = tl.program_id(0) // (N // BN) * BM + tl.arange(0, BM)
    n = tl.program_id(0) % (N // BN) * BN + tl.arange(0, BN)
    acc = tl.zeros((BM, BN), tl.float32)
    for k0 in range(0, K, BK):
        k = k0 + tl.arange(0, BK)
        acc = tl.dot(
            tl.load(a + m[:, None] * K + k[None, :]), tl.load(b + k[:, None] * N + n[None, :]), acc
        )
    tl.store(c + m[:, None] * N + n[None, :], (acc / (1.0 + tl.exp(-acc))).to(tl.float16))


@triton.jit
def flash_attention(
    q, k, v, out, S: tl.constexpr, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr
):
    m = tl.program_id(0) * BM + tl.arange(0, BM)
    d = tl.arange(0, D)
    qs = tl.load(q + m[:, None] * D + d[None, :])
    top = tl.full((BM,), -1e30, tl.float32)
    total = tl.zeros((BM,), tl.float32)
    acc = tl.zeros((BM, D), tl.float32)
    for n0 in range(0, S, BN):
        at = (n0 + tl.arange(0, BN))[:, None] * D + d[None, :]
        s = tl.dot(qs, tl.trans(tl.load(k + at))) * 0.125
        new = tl.maximum(top, tl.max(s, axis=1))
        p = tl.exp(s - new[:, None])
        keep = tl.exp(top - new)
        total = total * keep + tl.sum(p, axis=1)
        acc = acc * keep[:, None] + tl.dot(p.to(tl.float16), tl.load(v + at))
        top = new
    tl.store(out + m[:, None] * D + d[None, :], (acc / total[:, None]).to(tl.float16))


@triton.jit
def flash_attention_nan(
    q, k, v, out, S: tl.constexpr, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr
):
    m = tl.program_id(0) * BM + tl.arange(0, BM)
    d = tl.arange(0, D)
    qs = tl.load(q + m[:, None] * D + d[None, :])
    top = tl.full((BM,), -1e30, tl.float32)
    total = tl.zeros((BM,), tl.float32)
    acc = tl.zeros((BM, D), tl.float32)
    for n0 in range(0, S, BN):
        at = (n0 + tl.arange(0, BN))[:, None] * D + d[None, :]
        s = tl.dot(qs, tl.trans(tl.load(k + at))) * 0.125
        new = tl.maximum(top, tl.max(s, axis=1), propagate_nan=tl.PropagateNan.ALL)
        p = tl.exp(s - new[:, None])
        keep = tl.exp(top - new)
        total = total * keep + tl.sum(p, axis=1)
        acc = acc * keep[:, None] + tl.dot(p.to(tl.float16), tl.load(v + at))
        top = new
    tl.store(out + m[:, None] * D + d[None, :], (acc / total[:, None]).to(tl.float16))
