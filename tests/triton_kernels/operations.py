"""Small kernels in the styles of real ones, which together use many of Triton's operations."""

import triton
import triton.language as tl


@triton.jit
def rms_norm(x, w, out, columns, epsilon, BLOCK: tl.constexpr):
    c = tl.arange(0, BLOCK)
    at = tl.program_id(0) * columns + c
    v = tl.load(x + at, mask=c < columns, other=0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(v * v) / columns + epsilon)
    y = v * scale * tl.load(w + c, mask=c < columns).to(tl.float32)
    tl.store(out + at, y.to(out.dtype.element_ty), mask=c < columns)


@triton.jit
def rope(x, cos, sin, heads, HEADS: tl.constexpr, HALF: tl.constexpr):
    token = tl.program_id(0)
    h = tl.arange(0, HEADS)[:, None]
    d = tl.arange(0, HALF)
    c = tl.load(cos + token * HALF + d)
    s = tl.load(sin + token * HALF + d)
    first = x + (token * heads + h) * 2 * HALF + d[None, :]
    a = tl.load(first, mask=h < heads, other=0)
    b = tl.load(first + HALF, mask=h < heads, other=0)
    tl.store(first, a * c - b * s, mask=h < heads)
    tl.store(first + HALF, b * c + a * s, mask=h < heads)


@triton.jit
def cross_entropy(logits, labels, loss, classes, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    label = tl.load(labels + row)
    if label < 0:
        tl.store(loss + row, 0.0)
        return
    top = -float("inf")
    total = 0.0
    for start in range(0, classes, BLOCK):
        c = start + tl.arange(0, BLOCK)
        v = tl.load(logits + row * classes + c, mask=c < classes, other=-float("inf"))
        new = tl.maximum(top, tl.max(v))
        total = total * tl.exp(top - new) + tl.sum(tl.exp(v - new))
        top = new
    tl.store(loss + row, top + tl.log(total) - tl.load(logits + row * classes + label))


@triton.jit
def quantize(x, q, scales, columns, BLOCK: tl.constexpr):
    c = tl.arange(0, BLOCK)
    at = tl.program_id(0) * columns + c
    v = tl.load(x + at, mask=c < columns, other=0).to(tl.float32)
    scale = tl.maximum(tl.max(tl.abs(v)), 1e-10) / 127
    tl.store(q + at, tl.floor(v / scale + 0.5).to(tl.int8), mask=c < columns)
    tl.store(scales + tl.program_id(0), scale)


@triton.jit
def dequantize(q, scales, out, rows, columns, R: tl.constexpr, C: tl.constexpr):
    r = tl.program_id(0) * R + tl.arange(0, R)
    c = tl.program_id(1) * C + tl.arange(0, C)
    at = r[:, None] * columns + c[None, :]
    ok = (r[:, None] < rows) & (c[None, :] < columns)
    scale = tl.load(scales + r, mask=r < rows, other=1)
    tl.store(out + at, tl.load(q + at, mask=ok, other=0).to(tl.float32) * scale[:, None], mask=ok)


@triton.jit
def column_sums(x, sums, tops, rows, columns, R: tl.constexpr, C: tl.constexpr):
    r = tl.program_id(0) * R + tl.arange(0, R)
    c = tl.arange(0, C)
    ok = (r[:, None] < rows) & (c[None, :] < columns)
    v = tl.load(x + r[:, None] * columns + c[None, :], mask=ok, other=0)
    tl.atomic_add(sums + c, tl.sum(v, axis=0), mask=c < columns)
    tl.atomic_max(tops + c, tl.max(v, axis=0), mask=c < columns)


@triton.jit
def activations(x, out, n, slope, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    v = tl.load(x + i, mask=i < n, other=0)
    gelu = 0.5 * v * (1 + tl.erf(v * 0.7071067811865476))
    leaky = tl.where(v > 0, v, slope * v)
    clipped = tl.minimum(tl.maximum(v, -1.0), 1.0)
    tl.store(out + i, gelu + leaky + clipped + tl.sigmoid(v) + tl.sin(v), mask=i < n)


@triton.jit
def integers(x, y, keep, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    a = tl.load(x + i, mask=i < n, other=0)
    b = tl.load(y + i, mask=i < n, other=1)
    k = tl.load(keep + i, mask=i < n, other=0)
    mixed = ((a >> 2) & 15 | b << 4) ^ i
    tl.store(out + i, tl.where((k != 0) & (a != b), mixed, tl.abs(a) * 3 - b), mask=i < n)


@triton.jit
def less_than(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < n) < tl.load(y + i, mask=i < n), mask=i < n)


@triton.jit
def arg_max(x, out, columns, BLOCK: tl.constexpr):
    c = tl.arange(0, BLOCK)
    v = tl.load(x + tl.program_id(0) * columns + c, mask=c < columns, other=-float("inf"))
    tl.store(out + tl.program_id(0), tl.argmax(v, axis=0))


@triton.jit
def running_sums(x, down, along, R: tl.constexpr, C: tl.constexpr):
    at = tl.arange(0, R)[:, None] * C + tl.arange(0, C)[None, :]
    v = tl.load(x + at)
    tl.store(down + at, tl.cumsum(v, axis=0))
    tl.store(along + at, tl.cumsum(v, axis=1))


@triton.jit
def gather(x, ids, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + tl.load(ids + i, mask=i < n, other=0)), mask=i < n)


@triton.jit
def swap_pairs(x, out, BLOCK: tl.constexpr):
    i = (tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)) * 2
    tl.store(out + i, tl.load(x + i + 1))
    tl.store(out + i + 1, -tl.load(x + i))


@triton.jit
def transpose(x, out, rows, columns, BLOCK: tl.constexpr):
    r = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    c = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    ok = (r[:, None] < rows) & (c[None, :] < columns)
    v = tl.load(x + r[:, None] * columns + c[None, :], mask=ok)
    ok = (c[:, None] < columns) & (r[None, :] < rows)
    tl.store(out + c[:, None] * rows + r[None, :], tl.trans(v), mask=ok)


@triton.jit
def halvings(x, out):
    n = tl.load(x + tl.program_id(0))
    steps = 0
    while n > 1:
        n = n // 2
        steps += 1
    tl.store(out + tl.program_id(0) * 16, steps)


@triton.jit
def linear(a, b, bias, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    columns = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    acc = tl.zeros((BM, BN), bias.dtype.element_ty)
    for start in range(0, k, BK):
        depth = start + tl.arange(0, BK)
        left_ok = (rows < m) & (depth[None, :] < k)
        left = tl.load(a + rows * k + depth[None, :], mask=left_ok, other=0)
        right_ok = (depth[:, None] < k) & (columns < n)
        right = tl.load(b + depth[:, None] * n + columns, mask=right_ok, other=0)
        acc += tl.dot(left, right)
    acc += tl.load(bias + columns, mask=columns < n, other=0)
    tl.store(c + rows * n + columns, acc.to(c.dtype.element_ty), mask=(rows < m) & (columns < n))


@triton.jit
def causal_attention(q, k, v, out, length, scale, D: tl.constexpr, BLOCK: tl.constexpr):
    head = tl.program_id(1) * length * D
    m = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    d = tl.arange(0, D)
    queries = tl.load(q + head + m[:, None] * D + d[None, :], mask=m[:, None] < length, other=0)
    top = tl.full((BLOCK,), -float("inf"), tl.float32)
    total = tl.zeros((BLOCK,), tl.float32)
    acc = tl.zeros((BLOCK, D), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * BLOCK, BLOCK):
        n = start + tl.arange(0, BLOCK)
        at = head + n[:, None] * D + d[None, :]
        keys = tl.load(k + at, mask=n[:, None] < length, other=0)
        scores = tl.dot(queries, tl.trans(keys)) * scale
        scores = tl.where(m[:, None] >= n[None, :], scores, -1e30)
        new = tl.maximum(top, tl.max(scores, axis=1))
        p = tl.exp2(scores - new[:, None])
        keep = tl.exp2(top - new)
        total = total * keep + tl.sum(p, axis=1)
        values = tl.load(v + at, mask=n[:, None] < length, other=0)
        acc = acc * keep[:, None] + tl.dot(p.to(values.dtype), values)
        top = new
    result = (acc / total[:, None]).to(out.dtype.element_ty)
    tl.store(out + head + m[:, None] * D + d[None, :], result, mask=m[:, None] < length)


@triton.jit
def batched_scale(x, w, out, sums, B: tl.constexpr, R: tl.constexpr, C: tl.constexpr):
    b = tl.arange(0, B)
    c = tl.arange(0, C)
    at = (b[:, None, None] * R + tl.arange(0, R)[None, :, None]) * C + c[None, None, :]
    y = tl.load(x + at) * tl.load(w + b[:, None] * C + c[None, :])[:, None, :]
    tl.store(out + at, y)
    tl.store(sums + b[:, None] * C + c[None, :], tl.sum(y, axis=1))


@triton.jit
def hash_ids(ids, out, first, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    h = tl.load(ids + i, mask=i >= first, other=7) * 1640531527
    tl.store(out + i, tl.where(h < 0, h.to(tl.int64), i.to(tl.int64)))


@triton.jit
def add_to_column(x, rows, stride, BLOCK: tl.constexpr):
    r = tl.arange(0, BLOCK)
    at = x + tl.program_id(0) + r * stride
    tl.store(at, tl.load(at, mask=r < rows) + 1, mask=r < rows)


@triton.jit
def dot_with_bias(a, b, bias, c, N: tl.constexpr):
    r = tl.arange(0, N)
    at = r[:, None] * N + r[None, :]
    product = tl.dot(tl.trans(tl.load(a + at)), tl.load(b + at))
    tl.store(c + at, product + tl.load(bias + r)[None, :])
