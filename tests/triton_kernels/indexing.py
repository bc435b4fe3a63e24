"""Scatters, scans and atomics, in the styles of vLLM and FlagGems."""

import numpy as np
import triton
import triton.language as tl
from ml_dtypes import bfloat16

from .cases import Arguments, Case, normal


@triton.jit
def kv_cache_scatter_kernel(
    k, v, k_cache, v_cache, slots, heads, depth, PAGE: tl.constexpr, BLOCK: tl.constexpr
):
    """The caches are (page, head, slot, depth). A token with a negative slot is padding."""
    token = tl.program_id(0)
    slot = tl.load(slots + token)
    if slot >= 0:
        i = tl.arange(0, BLOCK)
        inside = i < heads * depth
        source = token * heads * depth + i
        target = ((slot // PAGE * heads + i // depth) * PAGE + slot % PAGE) * depth + i % depth
        tl.store(k_cache + target, tl.load(k + source, mask=inside), mask=inside)
        tl.store(v_cache + target, tl.load(v + source, mask=inside), mask=inside)


def kv_cache_scatter(tokens: int, heads: int, depth: int, pages: int, page: int) -> Case:
    def arguments(rng: np.random.Generator) -> Arguments:
        slots = rng.permutation(pages * page)[:tokens].astype(np.int64)
        slots[2::7] = -1
        return {
            "k": normal(rng, (tokens, heads, depth), bfloat16),
            "v": normal(rng, (tokens, heads, depth), bfloat16),
            "k_cache": normal(rng, (pages, heads, page, depth), bfloat16),
            "v_cache": normal(rng, (pages, heads, page, depth), bfloat16),
            "slots": slots,
            "heads": heads,
            "depth": depth,
        }

    def reference(k, v, k_cache, v_cache, slots, **_):
        for token in np.flatnonzero(slots >= 0):
            page_number, slot = divmod(slots[token], page)
            k_cache[page_number, :, slot] = k[token]
            v_cache[page_number, :, slot] = v[token]
        return {"k_cache": k_cache, "v_cache": v_cache}

    constexprs = {"PAGE": page, "BLOCK": triton.next_power_of_2(heads * depth)}
    kernel = kv_cache_scatter_kernel
    return Case("kv_cache_scatter", kernel, (tokens,), arguments, constexprs, reference, 0)


@triton.jit
def cumsum_kernel(x, out, columns, BLOCK: tl.constexpr):
    base = tl.program_id(0) * columns
    carry = 0.0
    for step in range(tl.cdiv(columns, BLOCK)):
        column = step * BLOCK + tl.arange(0, BLOCK)
        inside = column < columns
        values = tl.load(x + base + column, mask=inside, other=0.0).to(tl.float32)
        tl.store(out + base + column, carry + tl.cumsum(values, axis=0), mask=inside)
        carry += tl.sum(values, axis=0)


def cumsum(rows: int, columns: int, block: int) -> Case:
    def arguments(rng: np.random.Generator) -> Arguments:
        x = normal(rng, (rows, columns))
        return {"x": x, "out": np.zeros(x.shape, np.float32), "columns": columns}

    def reference(x, **_):
        return {"out": x.cumsum(axis=1)}

    return Case("cumsum", cumsum_kernel, (rows,), arguments, {"BLOCK": block}, reference, 1e-5)


@triton.jit
def embedding_bag_backward_kernel(
    dout, ids, bag_starts, dtable, counts, width, padding_id, BLOCK: tl.constexpr
):
    """For bags that take the mean of their rows. A bag ends early at `padding_id`.

    Padding still counts in the mean. `counts` becomes a histogram of the ids that were used.
    """
    bag = tl.program_id(0)
    position = tl.load(bag_starts + bag)
    end = tl.load(bag_starts + bag + 1)
    column = tl.arange(0, BLOCK)
    inside = column < width
    upstream = tl.load(dout + bag * width + column, mask=inside, other=0.0).to(tl.float32)
    share = upstream / tl.maximum(end - position, 1)

    row = tl.load(ids + position, mask=position < end, other=padding_id)
    while row != padding_id:
        tl.atomic_add(dtable + row * width + column, share, mask=inside)
        tl.atomic_add(counts + row, 1)
        position += 1
        row = tl.load(ids + position, mask=position < end, other=padding_id)


def embedding_bag_backward(bag_sizes: list[int], vocabulary: int, width: int) -> Case:
    padding_id = 0

    def arguments(rng: np.random.Generator) -> Arguments:
        ids = rng.integers(1, vocabulary, sum(bag_sizes), dtype=np.int32)
        ids[-2:] = padding_id
        return {
            "dout": normal(rng, (len(bag_sizes), width)),
            "ids": ids,
            "bag_starts": np.cumsum([0, *bag_sizes], dtype=np.int32),
            "dtable": np.zeros((vocabulary, width), np.float32),
            "counts": np.zeros(vocabulary, np.int32),
            "width": width,
            "padding_id": padding_id,
        }

    def reference(dout, ids, bag_starts, dtable, counts, **_):
        for bag, rows in enumerate(np.split(ids, bag_starts[1:-1])):
            for row in rows:
                if row == padding_id:
                    break
                dtable[row] += dout[bag] / rows.size
                counts[row] += 1
        return {"dtable": dtable, "counts": counts}

    grid = (len(bag_sizes),)
    constexprs = {"BLOCK": triton.next_power_of_2(width)}
    kernel = embedding_bag_backward_kernel
    return Case("embedding_bag_backward", kernel, grid, arguments, constexprs, reference, 1e-5)


CASES = [
    kv_cache_scatter(tokens=11, heads=3, depth=48, pages=5, page=16),
    cumsum(rows=5, columns=1237, block=512),
    embedding_bag_backward(bag_sizes=[3, 0, 9, 1, 7], vocabulary=11, width=203),
]

REAL_SIZES = [
    kv_cache_scatter(tokens=2048, heads=8, depth=128, pages=32, page=128),
]
