"""Kernels over rows of logits, in the styles of Liger and FlagGems."""

import numpy as np
import triton
import triton.language as tl
from ml_dtypes import bfloat16

from .cases import Arguments, Case, ceil_div, normal

IGNORE_INDEX = -100


def log_softmax_of(x: np.ndarray) -> np.ndarray:
    shifted = x - x.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


@triton.jit
def cross_entropy_kernel(
    logits, labels, losses, vocabulary, counted_rows, ignore_index, BLOCK: tl.constexpr
):
    """Replaces the logits by the gradient of the mean loss."""
    row = tl.program_id(0).to(tl.int64)
    logits += row * vocabulary
    label = tl.load(labels + row)
    if label == ignore_index:
        for start in range(0, vocabulary, BLOCK):
            column = start + tl.arange(0, BLOCK)
            tl.store(logits + column, 0.0, mask=column < vocabulary)
        tl.store(losses + row, 0.0)
        return

    label_logit = tl.load(logits + label).to(tl.float32)
    maximum = float("-inf")
    total = 0.0
    for start in range(0, vocabulary, BLOCK):
        column = start + tl.arange(0, BLOCK)
        values = tl.load(logits + column, mask=column < vocabulary, other=float("-inf"))
        values = values.to(tl.float32)
        new_maximum = tl.maximum(maximum, tl.max(values))
        total = total * tl.exp(maximum - new_maximum) + tl.sum(tl.exp(values - new_maximum))
        maximum = new_maximum
    logsumexp = maximum + tl.log(total)

    for start in range(0, vocabulary, BLOCK):
        column = start + tl.arange(0, BLOCK)
        inside = column < vocabulary
        values = tl.load(logits + column, mask=inside, other=float("-inf")).to(tl.float32)
        probabilities = tl.exp(values - logsumexp)
        gradient = tl.where(column == label, probabilities - 1, probabilities)
        tl.store(logits + column, gradient / counted_rows, mask=inside)
    tl.store(losses + row, logsumexp - label_logit)


def cross_entropy(rows: int, vocabulary: int, block: int) -> Case:
    def arguments(rng: np.random.Generator) -> Arguments:
        labels = rng.integers(0, vocabulary, rows, dtype=np.int64)
        labels[1::5] = IGNORE_INDEX
        return {
            "logits": 3 * normal(rng, (rows, vocabulary), np.float32),
            "labels": labels,
            "losses": np.full(rows, np.nan, np.float32),
            "vocabulary": vocabulary,
            "counted_rows": int((labels != IGNORE_INDEX).sum()),
            "ignore_index": IGNORE_INDEX,
        }

    def reference(logits, labels, counted_rows, **_):
        log_probabilities = log_softmax_of(logits)
        one_hot = labels[:, None] == np.arange(vocabulary)
        is_counted = labels[:, None] != IGNORE_INDEX
        return {
            "logits": is_counted * (np.exp(log_probabilities) - one_hot) / counted_rows,
            "losses": -(log_probabilities * one_hot).sum(axis=1),
        }

    kernel = cross_entropy_kernel
    return Case("cross_entropy", kernel, (rows,), arguments, {"BLOCK": block}, reference, 1e-5)


@triton.jit
def log_softmax_kernel(x, out, rows, columns, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.arange(0, BLOCK)[None, :]
    at = row * columns + column
    inside = (row < rows) & (column < columns)
    values = tl.load(x + at, mask=inside, other=-float("inf")).to(tl.float32)
    shifted = values - tl.max(values, axis=1)[:, None]
    tl.store(out + at, shifted - tl.log(tl.sum(tl.exp(shifted), axis=1))[:, None], mask=inside)


def log_softmax(rows: int, columns: int, rows_each: int) -> Case:
    def arguments(rng: np.random.Generator) -> Arguments:
        x = normal(rng, (rows, columns), bfloat16)
        return {"x": x, "out": np.zeros_like(x), "rows": rows, "columns": columns}

    def reference(x, **_):
        return {"out": log_softmax_of(x)}

    grid = (ceil_div(rows, rows_each),)
    constexprs = {"ROWS": rows_each, "BLOCK": triton.next_power_of_2(columns)}
    return Case("log_softmax", log_softmax_kernel, grid, arguments, constexprs, reference, 4e-3)


@triton.jit
def argmax_kernel(x, out, rows, columns, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    """Gives the first of equal maxima."""
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    best = tl.full([ROWS], float("-inf"), tl.float32)
    best_column = tl.zeros([ROWS], tl.int64)
    for start in range(0, columns, BLOCK):
        column = start + tl.arange(0, BLOCK)
        inside = (row[:, None] < rows) & (column[None, :] < columns)
        at = row[:, None] * columns + column[None, :]
        values = tl.load(x + at, mask=inside, other=float("-inf"))
        maximum, position = tl.max(values, axis=1, return_indices=True)
        is_better = maximum > best
        best = tl.where(is_better, maximum, best)
        best_column = tl.where(is_better, start + position, best_column)
    tl.store(out + row, best_column, mask=row < rows)


def argmax(rows: int, columns: int, rows_each: int, block: int) -> Case:
    def arguments(rng: np.random.Generator) -> Arguments:
        x = normal(rng, (rows, columns))
        x[0, [3, 70, columns - 2]] = 9  # Ties within a block and between blocks.
        x[1, -1] = 9
        x[2] -= 9  # All below zero, so that padding with zeros shows.
        return {"x": x, "out": np.full(rows, -1, np.int64), "rows": rows, "columns": columns}

    def reference(x, **_):
        return {"out": x.argmax(axis=1)}

    grid = (ceil_div(rows, rows_each),)
    constexprs = {"ROWS": rows_each, "BLOCK": block}
    return Case("argmax", argmax_kernel, grid, arguments, constexprs, reference, 0)


CASES = [
    cross_entropy(rows=7, vocabulary=2501, block=1024),
    log_softmax(rows=19, columns=301, rows_each=8),
    argmax(rows=11, columns=709, rows_each=4, block=256),
]

REAL_SIZES = [
    cross_entropy(rows=256, vocabulary=32_000, block=8192),
    log_softmax(rows=8192, columns=1000, rows_each=8),
]
