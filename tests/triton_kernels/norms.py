"""Normalisation kernels in the styles of Liger, vLLM and Triton's tutorials."""

import numpy as np
import triton
import triton.language as tl
from ml_dtypes import bfloat16

from .cases import Arguments, Case, ceil_div, normal

EPSILON = 1e-5


def rstd_of(x: np.ndarray) -> np.ndarray:
    """The reciprocal of each row's root mean square, as a column."""
    return 1 / np.sqrt((x * x).mean(axis=-1, keepdims=True) + EPSILON)


@triton.jit
def rms_norm_forward_kernel(x, weight, out, rstd, x_stride, columns, eps, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    x += row * x_stride
    out += row * columns
    column = tl.arange(0, BLOCK)
    inside = column < columns

    values = tl.load(x + column, mask=inside, other=0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(values * values, axis=0) / columns + eps)
    tl.store(rstd + row, scale)
    gain = tl.load(weight + column, mask=inside, other=0)
    tl.store(out + column, values * scale * gain, mask=inside)


def rms_norm_forward(rows: int, columns: int, x_stride: int) -> Case:
    def arguments(rng: np.random.Generator) -> Arguments:
        return {
            "x": normal(rng, (rows, x_stride), bfloat16),
            "weight": normal(rng, columns, bfloat16),
            "out": np.zeros((rows, columns), bfloat16),
            "rstd": np.zeros(rows, np.float32),
            "x_stride": x_stride,
            "columns": columns,
            "eps": EPSILON,
        }

    def reference(x, weight, **_):
        x = x[:, :columns]
        return {"out": x * rstd_of(x) * weight, "rstd": rstd_of(x)[:, 0]}

    constexprs = {"BLOCK": triton.next_power_of_2(columns)}
    kernel = rms_norm_forward_kernel
    return Case("rms_norm_forward", kernel, (rows,), arguments, constexprs, reference, 5e-3)


@triton.jit
def rms_norm_backward_kernel(
    dy, x, weight, rstd, dx, dweight_parts, rows, columns, rows_each, BLOCK: tl.constexpr
):
    """Each program writes its own part of the weight's gradient, for the caller to sum."""
    program = tl.program_id(0)
    first_row = program * rows_each
    end_row = min(first_row + rows_each, rows)
    column = tl.arange(0, BLOCK)
    inside = column < columns
    gain = tl.load(weight + column, mask=inside, other=0.0).to(tl.float32)
    dweight = tl.zeros((BLOCK,), dtype=tl.float32)

    dy += first_row * columns
    x += first_row * columns
    dx += first_row * columns
    for row in range(first_row, end_row):
        scale = tl.load(rstd + row)
        upstream = tl.load(dy + column, mask=inside, other=0.0).to(tl.float32)
        normed = tl.load(x + column, mask=inside, other=0.0).to(tl.float32) * scale
        dnormed = upstream * gain
        projection = tl.sum(dnormed * normed, axis=0) / columns
        gradient = scale * (dnormed - projection * normed)
        tl.store(dx + column, gradient.to(dx.dtype.element_ty), mask=inside)
        dweight += upstream * normed
        dy += columns
        x += columns
        dx += columns
    tl.store(dweight_parts + program * columns + column, dweight, mask=inside)


def rms_norm_backward(rows: int, columns: int, rows_each: int) -> Case:
    programs = ceil_div(rows, rows_each)

    def arguments(rng: np.random.Generator) -> Arguments:
        x = normal(rng, (rows, columns))
        return {
            "dy": normal(rng, x.shape),
            "x": x,
            "weight": normal(rng, columns),
            "rstd": rstd_of(x.astype(np.float32))[:, 0],
            "dx": np.zeros_like(x),
            "dweight_parts": np.zeros((programs, columns), np.float32),
            "rows": rows,
            "columns": columns,
            "rows_each": rows_each,
        }

    def reference(dy, x, weight, rstd, **_):
        normed = x * rstd[:, None]
        dnormed = dy * weight
        projection = (dnormed * normed).mean(axis=1, keepdims=True)
        return {
            "dx": rstd[:, None] * (dnormed - projection * normed),
            "dweight_parts": np.add.reduceat(dy * normed, np.arange(0, rows, rows_each)),
        }

    constexprs = {"BLOCK": triton.next_power_of_2(columns)}
    kernel = rms_norm_backward_kernel
    return Case("rms_norm_backward", kernel, (programs,), arguments, constexprs, reference, 1e-3)


@triton.jit
def looped_layer_norm_kernel(x, weight, bias, out, means, rstd, columns, eps, BLOCK: tl.constexpr):
    """Reads a row three times: for its mean, for its variance, and to normalise it."""
    row = tl.program_id(0)
    x += row * columns
    out += row * columns

    sums = tl.zeros([BLOCK], dtype=tl.float32)
    for start in range(0, columns, BLOCK):
        column = start + tl.arange(0, BLOCK)
        sums += tl.load(x + column, mask=column < columns, other=0.0).to(tl.float32)
    mean = tl.sum(sums, axis=0) / columns

    squares = tl.zeros([BLOCK], dtype=tl.float32)
    for start in range(0, columns, BLOCK):
        column = start + tl.arange(0, BLOCK)
        values = tl.load(x + column, mask=column < columns).to(tl.float32)
        centred = tl.where(column < columns, values - mean, 0.0)
        squares += centred * centred
    scale = 1 / tl.sqrt(tl.sum(squares, axis=0) / columns + eps)
    tl.store(means + row, mean)
    tl.store(rstd + row, scale)

    for start in range(0, columns, BLOCK):
        column = start + tl.arange(0, BLOCK)
        inside = column < columns
        normed = (tl.load(x + column, mask=inside).to(tl.float32) - mean) * scale
        gain = tl.load(weight + column, mask=inside)
        tl.store(out + column, normed * gain + tl.load(bias + column, mask=inside), mask=inside)


def looped_layer_norm(rows: int, columns: int, block: int) -> Case:
    def arguments(rng: np.random.Generator) -> Arguments:
        return {
            "x": normal(rng, (rows, columns)) + normal(rng, (rows, 1)),
            "weight": normal(rng, columns),
            "bias": normal(rng, columns),
            "out": np.zeros((rows, columns), np.float16),
            "means": np.zeros(rows, np.float32),
            "rstd": np.zeros(rows, np.float32),
            "columns": columns,
            "eps": EPSILON,
        }

    def reference(x, weight, bias, **_):
        means = x.mean(axis=1)
        centred = x - means[:, None]
        rstd = rstd_of(centred)
        return {"out": centred * rstd * weight + bias, "means": means, "rstd": rstd[:, 0]}

    kernel = looped_layer_norm_kernel
    return Case("looped_layer_norm", kernel, (rows,), arguments, {"BLOCK": block}, reference, 1e-3)


@triton.jit
def fused_add_rms_norm_kernel(
    x, residual, weight, rows, columns, eps, ROWS: tl.constexpr, BLOCK: tl.constexpr
):
    """Adds `x` to `residual`, and replaces `x` by the norm of that sum."""
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    column = tl.arange(0, BLOCK)
    at = row[:, None] * columns + column[None, :]
    inside = (row[:, None] < rows) & (column[None, :] < columns)

    total = tl.load(x + at, mask=inside, other=0.0).to(tl.float32)
    total += tl.load(residual + at, mask=inside, other=0.0).to(tl.float32)
    tl.store(residual + at, total, mask=inside)
    mean_square = tl.sum(total * total, axis=1, keep_dims=True) / columns
    normed = (total * tl.rsqrt(mean_square + eps)).to(x.dtype.element_ty)
    gain = tl.load(weight + column, mask=column < columns)
    tl.store(x + at, normed * gain[None, :], mask=inside)


def fused_add_rms_norm(rows: int, columns: int, rows_each: int) -> Case:
    def arguments(rng: np.random.Generator) -> Arguments:
        return {
            "x": normal(rng, (rows, columns)),
            "residual": normal(rng, (rows, columns)),
            "weight": normal(rng, columns),
            "rows": rows,
            "columns": columns,
            "eps": EPSILON,
        }

    def reference(x, residual, weight, **_):
        total = x + residual
        return {"x": total * rstd_of(total) * weight, "residual": total}

    grid = (ceil_div(rows, rows_each),)
    constexprs = {"ROWS": rows_each, "BLOCK": triton.next_power_of_2(columns)}
    kernel = fused_add_rms_norm_kernel
    return Case("fused_add_rms_norm", kernel, grid, arguments, constexprs, reference, 2e-3)


@triton.jit
def merge_moments(count_a, mean_a, squares_a, count_b, mean_b, squares_b):
    """Welford's update for two sets. `squares` sums the squared distances from the mean."""
    count = count_a + count_b
    share_b = count_b / tl.maximum(count, 1.0)
    gap = mean_b - mean_a
    return count, mean_a + gap * share_b, squares_a + squares_b + gap * gap * count_a * share_b


@triton.jit
def welford_group_norm_kernel(
    x, weight, bias, out, group_channels, pixels, eps, BLOCK: tl.constexpr
):
    group = tl.program_id(1)
    size = group_channels * pixels
    base = (tl.program_id(0) * tl.num_programs(1) + group) * size

    counts = tl.zeros((BLOCK,), tl.float32)
    means = tl.zeros((BLOCK,), tl.float32)
    squares = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, size, BLOCK):
        i = start + tl.arange(0, BLOCK)
        values = tl.load(x + base + i, mask=i < size, other=0.0)
        present = (i < size).to(tl.float32)
        counts, means, squares = merge_moments(counts, means, squares, present, values, 0.0)
    count, mean, square_sum = tl.reduce((counts, means, squares), 0, merge_moments)
    scale = tl.rsqrt(square_sum / count + eps)

    for start in range(0, size, BLOCK):
        i = start + tl.arange(0, BLOCK)
        inside = i < size
        channel = group * group_channels + i // pixels
        normed = (tl.load(x + base + i, mask=inside) - mean) * scale
        gain = tl.load(weight + channel, mask=inside)
        tl.store(out + base + i, normed * gain + tl.load(bias + channel, mask=inside), mask=inside)


def welford_group_norm(
    batch: int, groups: int, group_channels: int, pixels: int, block: int
) -> Case:
    channels = groups * group_channels

    def arguments(rng: np.random.Generator) -> Arguments:
        x = normal(rng, (batch, channels, pixels), np.float32) + 3
        return {
            "x": x,
            "weight": normal(rng, channels, np.float32),
            "bias": normal(rng, channels, np.float32),
            "out": np.zeros_like(x),
            "group_channels": group_channels,
            "pixels": pixels,
            "eps": EPSILON,
        }

    def reference(x, weight, bias, **_):
        grouped = x.reshape(batch, groups, -1)
        centred = grouped - grouped.mean(axis=-1, keepdims=True)
        normed = (centred * rstd_of(centred)).reshape(x.shape)
        return {"out": normed * weight[:, None] + bias[:, None]}

    grid = (batch, groups)
    kernel = welford_group_norm_kernel
    return Case("welford_group_norm", kernel, grid, arguments, {"BLOCK": block}, reference, 1e-5)


CASES = [
    rms_norm_forward(rows=7, columns=781, x_stride=800),
    rms_norm_backward(rows=11, columns=333, rows_each=4),
    looped_layer_norm(rows=5, columns=1237, block=512),
    fused_add_rms_norm(rows=13, columns=421, rows_each=4),
    welford_group_norm(batch=2, groups=3, group_channels=5, pixels=77, block=256),
]

REAL_SIZES = [
    rms_norm_forward(rows=2048, columns=4096, x_stride=4096),
    rms_norm_backward(rows=2048, columns=4096, rows_each=43),
    looped_layer_norm(rows=1024, columns=12_288, block=4096),
    fused_add_rms_norm(rows=2048, columns=4096, rows_each=2),
]
