"""Launches of the kernels in operations.py, each with its reference in float64."""

import math

import ml_dtypes
import numpy as np

from . import operations
from .cases import Case, ceil_div, normal, softmax_of

F32 = np.float32


def rms_norm(dtype, tolerance) -> Case:
    def arguments(rng):
        x = normal(rng, (5, 1000), dtype)
        w = normal(rng, 1000, dtype)
        return {"x": x, "w": w, "out": np.zeros_like(x), "columns": 1000, "epsilon": 0.25}

    def reference(x, w, epsilon, **_):
        return {"out": x / np.sqrt((x * x).mean(axis=1, keepdims=True) + epsilon) * w}

    name = f"rms_norm_{np.dtype(dtype).name}"
    return Case(name, operations.rms_norm, (5,), arguments, {"BLOCK": 1024}, reference, tolerance)


def rope() -> Case:
    def arguments(rng):
        angles = normal(rng, (7, 32), F32)
        x = normal(rng, (7, 6, 64), F32)
        return {"x": x, "cos": np.cos(angles), "sin": np.sin(angles), "heads": 6}

    def reference(x, cos, sin, **_):
        a, b = np.split(x, 2, axis=2)
        c = cos[:, None]
        s = sin[:, None]
        return {"x": np.concatenate([a * c - b * s, b * c + a * s], axis=2)}

    return Case("rope", operations.rope, (7,), arguments, {"HEADS": 8, "HALF": 32}, reference, 1e-6)


def cross_entropy() -> Case:
    def arguments(rng):
        labels = np.array([3, -100, 2499, 0, 1024], np.int64)
        logits = normal(rng, (5, 2500), F32)
        return {"logits": logits, "labels": labels, "loss": np.ones(5, F32), "classes": 2500}

    def reference(logits, labels, **_):
        loss = -np.log(softmax_of(logits)[np.arange(5), labels])
        return {"loss": np.where(labels < 0, 0, loss)}

    kernel = operations.cross_entropy
    return Case("cross_entropy", kernel, (5,), arguments, {"BLOCK": 1024}, reference, 1e-6)


def quantize() -> Case:
    def arguments(rng):
        x = normal(rng, (3, 500))
        return {"x": x, "q": np.zeros(x.shape, np.int8), "scales": np.zeros(3, F32), "columns": 500}

    def reference(x, **_):
        scales = np.abs(x).max(axis=1) / 127
        return {"q": np.floor(x / scales[:, None] + 0.5), "scales": scales}

    return Case("quantize", operations.quantize, (3,), arguments, {"BLOCK": 512}, reference, 1e-6)


def dequantize() -> Case:
    def arguments(rng):
        q = rng.integers(-128, 128, (37, 150), np.int8)
        out = np.zeros(q.shape, np.float16)
        return {"q": q, "scales": normal(rng, 37, F32), "out": out, "rows": 37, "columns": 150}

    def reference(q, scales, **_):
        return {"out": q * scales[:, None]}

    blocks = {"R": 16, "C": 128}
    return Case("dequantize", operations.dequantize, (3, 2), arguments, blocks, reference, 1e-3)


def column_sums() -> Case:
    def arguments(rng):
        results = {"sums": np.zeros(100, F32), "tops": np.zeros(100, F32)}
        return {"x": normal(rng, (75, 100), F32), **results, "rows": 75, "columns": 100}

    def reference(x, **_):
        return {"sums": x.sum(axis=0), "tops": x.max(axis=0)}

    blocks = {"R": 16, "C": 128}
    return Case("column_sums", operations.column_sums, (5,), arguments, blocks, reference, 1e-6)


def activations() -> Case:
    def arguments(rng):
        return {"x": normal(rng, 700, F32), "out": np.zeros(700, F32), "n": 700, "slope": -0.125}

    def reference(x, slope, **_):
        gelu = 0.5 * x * (1 + np.vectorize(math.erf)(x / math.sqrt(2)))
        leaky = np.where(x > 0, x, slope * x)
        return {"out": gelu + leaky + np.clip(x, -1, 1) + 1 / (1 + np.exp(-x)) + np.sin(x)}

    kernel = operations.activations
    return Case("activations", kernel, (2,), arguments, {"BLOCK": 512}, reference, 1e-6)


def integers() -> Case:
    def arguments(rng):
        x, y = rng.integers(-9, 9, (2, 300), np.int32)
        keep = rng.integers(0, 2, 300, np.int8)
        return {"x": x.copy(), "y": y.copy(), "keep": keep, "out": np.zeros_like(x), "n": 300}

    def reference(x, y, keep, **_):
        mixed = ((x >> 2) & 15 | y << 4) ^ np.arange(300)
        return {"out": np.where((keep != 0) & (x != y), mixed, np.abs(x) * 3 - y)}

    return Case("integers", operations.integers, (2,), arguments, {"BLOCK": 256}, reference, 0)


def less_than(dtype) -> Case:
    def arguments(rng):
        x = rng.integers(-9, 9, 300).astype(dtype)
        return {"x": x, "y": rng.permutation(x), "out": np.zeros(300, bool), "n": 300}

    def reference(x, y, **_):
        return {"out": (x < y).astype(int)}

    name = f"less_than_{np.dtype(dtype).name}"
    return Case(name, operations.less_than, (2,), arguments, {"BLOCK": 256}, reference, 0)


def arg_max() -> Case:
    def arguments(rng):
        return {"x": normal(rng, (4, 700), F32), "out": np.zeros(4, np.int32), "columns": 700}

    def reference(x, **_):
        return {"out": x.argmax(axis=1)}

    return Case("arg_max", operations.arg_max, (4,), arguments, {"BLOCK": 1024}, reference, 0)


def running_sums() -> Case:
    def arguments(rng):
        x = normal(rng, (16, 32), F32)
        return {"x": x, "down": np.zeros_like(x), "along": np.zeros_like(x)}

    def reference(x, **_):
        return {"down": x.cumsum(axis=0), "along": x.cumsum(axis=1)}

    blocks = {"R": 16, "C": 32}
    return Case("running_sums", operations.running_sums, (1,), arguments, blocks, reference, 1e-6)


def gather() -> Case:
    def arguments(rng):
        ids = rng.integers(0, 999, 100, np.int64)
        return {"x": normal(rng, 999, F32), "ids": ids, "out": np.zeros(100, F32), "n": 100}

    def reference(x, ids, **_):
        return {"out": x[ids]}

    return Case("gather", operations.gather, (2,), arguments, {"BLOCK": 64}, reference, 0)


def swap_pairs() -> Case:
    def arguments(rng):
        return {"x": normal(rng, (128, 2), F32), "out": np.zeros((128, 2), F32)}

    def reference(x, **_):
        return {"out": x[:, ::-1] * [1, -1]}

    return Case("swap_pairs", operations.swap_pairs, (2,), arguments, {"BLOCK": 64}, reference, 0)


def transpose() -> Case:
    def arguments(rng):
        out = np.zeros((70, 45), np.float16)
        return {"x": normal(rng, (45, 70)), "out": out, "rows": 45, "columns": 70}

    def reference(x, **_):
        return {"out": x.T}

    return Case("transpose", operations.transpose, (2, 3), arguments, {"BLOCK": 32}, reference, 0)


def halvings() -> Case:
    def arguments(rng):
        return {"x": np.array([1, 2, 1000], np.int32), "out": np.zeros((3, 16), np.int32)}

    def reference(x, out):
        out[:, 0] = np.log2(x)
        return {"out": out}

    return Case("halvings", operations.halvings, (3,), arguments, {}, reference, 0)


def linear(operand, total, result, tolerance) -> Case:
    m, n, k = 100, 150, 200

    def arguments(rng):
        a = (4 * normal(rng, (m, k))).astype(operand)
        b = (4 * normal(rng, (k, n))).astype(operand)
        bias = (99 * normal(rng, n)).astype(total)
        return {"a": a, "b": b, "bias": bias, "c": np.zeros((m, n), result), "m": m, "n": n, "k": k}

    def reference(a, b, bias, **_):
        return {"c": a.astype(np.float64) @ b + bias}

    name = f"linear_{np.dtype(operand).name}"
    grid = (ceil_div(m, 64), ceil_div(n, 64))
    blocks = {"BM": 64, "BN": 64, "BK": 64}
    return Case(name, operations.linear, grid, arguments, blocks, reference, tolerance)


def causal_attention() -> Case:
    def arguments(rng):
        arrays = {name: normal(rng, (2, 75, 64)) for name in ("q", "k", "v", "out")}
        return {**arrays, "length": 75, "scale": 0.2}

    def reference(q, k, v, scale, **_):
        scores = q @ k.transpose(0, 2, 1) * scale * math.log(2)
        return {"out": softmax_of(np.where(np.tri(75, dtype=bool), scores, -np.inf)) @ v}

    kernel = operations.causal_attention
    blocks = {"D": 64, "BLOCK": 32}
    return Case("causal_attention", kernel, (3, 2), arguments, blocks, reference, 2e-3)


def batched_scale() -> Case:
    def arguments(rng):
        x = normal(rng, (4, 8, 32), F32)
        w = normal(rng, (4, 32), F32)
        return {"x": x, "w": w, "out": np.zeros_like(x), "sums": np.zeros_like(w)}

    def reference(x, w, **_):
        return {"out": x * w[:, None], "sums": x.sum(axis=1) * w}

    blocks = {"B": 4, "R": 8, "C": 32}
    return Case("batched_scale", operations.batched_scale, (1,), arguments, blocks, reference, 1e-6)


def hash_ids() -> Case:
    def arguments(rng):
        ids = rng.integers(0, 99, 256, np.int32)
        return {"ids": ids, "out": np.zeros(256, np.int64), "first": 43}

    def reference(ids, first, **_):
        positions = np.arange(256)
        hashes = np.where(positions >= first, ids, 7) * np.int32(1640531527)
        return {"out": np.where(hashes < 0, hashes, positions)}

    return Case("hash_ids", operations.hash_ids, (2,), arguments, {"BLOCK": 128}, reference, 0)


def add_to_column() -> Case:
    def arguments(rng):
        return {"x": normal(rng, (40, 3), F32), "rows": 40, "stride": 3}

    def reference(x, **_):
        return {"x": x + np.array([1, 1, 0])}

    kernel = operations.add_to_column
    return Case("add_to_column", kernel, (2,), arguments, {"BLOCK": 64}, reference, 1e-6)


def dot_with_bias() -> Case:
    def arguments(rng):
        factors = {name: normal(rng, (64, 64)) for name in "ab"}
        return {**factors, "bias": normal(rng, 64, F32), "c": np.zeros((64, 64), F32)}

    def reference(a, b, bias, **_):
        return {"c": a.T @ b + bias}

    kernel = operations.dot_with_bias
    return Case("dot_with_bias", kernel, (1,), arguments, {"N": 64}, reference, 1e-6)


OPERATION_CASES = [
    rms_norm(np.float16, 1e-3),
    rms_norm(ml_dtypes.bfloat16, 8e-3),
    rope(),
    cross_entropy(),
    quantize(),
    dequantize(),
    column_sums(),
    activations(),
    integers(),
    less_than(np.float16),
    less_than(np.int32),
    arg_max(),
    running_sums(),
    gather(),
    swap_pairs(),
    transpose(),
    halvings(),
    linear(np.float16, F32, np.float16, 1e-3),
    linear(F32, F32, F32, 1e-6),
    linear(np.int8, np.int32, np.int32, 0),
    causal_attention(),
    batched_scale(),
    hash_ids(),
    add_to_column(),
    dot_with_bias(),
]
