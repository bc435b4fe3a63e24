"""Reductions, scans and reshapes, on blocks that fit UB and on blocks that do not."""

import numpy as np
import pytest
from triton_kernels.launching import assert_close, floats, integers, launch

triton = pytest.importorskip("triton")
tl = triton.language

SHAPES = [(4, 8, 32), (1, 64, 128), (2, 1, 16), (8, 32, 512), (1, 2, 65536), (1, 4096, 16)]


@triton.jit
def positions(A: tl.constexpr, B: tl.constexpr, C: tl.constexpr):
    a = tl.arange(0, A)[:, None, None]
    return (a * B + tl.arange(0, B)[None, :, None]) * C + tl.arange(0, C)[None, None, :]


@triton.jit
def multiply(a, b):
    return a * b


@triton.jit
def reduce(
    x,
    y,
    z,
    A: tl.constexpr,
    B: tl.constexpr,
    C: tl.constexpr,
    AXIS: tl.constexpr,
    KIND: tl.constexpr,
):
    block = tl.load(x + positions(A, B, C))
    if KIND == "sum":
        result = tl.sum(block, AXIS)
    elif KIND == "max":
        result = tl.max(block, AXIS)
    elif KIND == "argmin":
        result = tl.argmin(block, AXIS)
    else:
        result = tl.reduce(1 + block / 4096, AXIS, multiply)
    first: tl.constexpr = B if AXIS == 0 else A
    second: tl.constexpr = B if AXIS == 2 else C
    tl.store(y + tl.arange(0, first)[:, None] * second + tl.arange(0, second)[None, :], result)
    tl.store(z + positions(A, B, C), block - tl.expand_dims(result, AXIS))


REDUCTIONS = {
    "sum": np.sum,
    "max": np.max,
    "argmin": np.argmin,
    "product": lambda x, axis: np.prod(1 + x / 4096, axis),
}


@pytest.mark.quick_cases(14)
@pytest.mark.parametrize("kind", REDUCTIONS)
@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("shape", SHAPES)
def test_a_reduction_along_each_axis(shape, axis, kind):
    x = integers(-9, 10, *shape, dtype=np.int32 if kind != "product" and axis == 1 else np.float32)
    expected = REDUCTIONS[kind](x.astype(np.float64), axis)
    y = np.zeros(expected.shape, np.float32)
    z = np.zeros(shape, np.float32)
    launch(reduce, (1,), x, y, z, *shape, axis, kind)
    # Each of a product's factors adds a rounding error.
    tolerance = shape[axis] * 2**-24 if kind == "product" else 0
    assert_close(y, expected, tolerance)
    assert_close(z, x - np.expand_dims(expected, axis), tolerance + 2**-24)


@triton.jit
def scan(
    x,
    y,
    A: tl.constexpr,
    B: tl.constexpr,
    C: tl.constexpr,
    AXIS: tl.constexpr,
    REVERSE: tl.constexpr,
):
    at = positions(A, B, C)
    tl.store(y + at, tl.cumsum(tl.load(x + at), AXIS, reverse=REVERSE))


@pytest.mark.quick_cases(5)
@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("shape", SHAPES[:4])
def test_a_scan_along_each_axis(shape, axis):
    reverse = (axis + shape[0]) % 2 == 1
    x = integers(-9, 10, *shape, dtype=np.int32 if axis == 1 else np.float32)
    y = np.zeros_like(x)
    launch(scan, (1,), x, y, *shape, axis, reverse)
    expected = np.flip(np.flip(x, axis).cumsum(axis), axis) if reverse else x.cumsum(axis)
    np.testing.assert_array_equal(y, expected)


@triton.jit
def follow(decay_a, value_a, decay_b, value_b):
    return decay_a * decay_b, value_a * decay_b + value_b


def test_a_scan_keeps_the_order_of_its_operands():
    @triton.jit
    def recurrence(decays, values, out):
        i = tl.arange(0, 64)
        _, states = tl.associative_scan((tl.load(decays + i), tl.load(values + i)), 0, follow)
        tl.store(out + i, states)

    decays = floats(64) / 2
    values = floats(64, seed=1)
    out = np.zeros_like(values)
    launch(recurrence, (1,), decays, values, out)
    expected = [0.0]
    for decay, value in zip(decays, values, strict=True):
        expected.append(expected[-1] * decay + value)
    assert_close(out, expected[1:])


@triton.jit
def rearrange(x, y, A: tl.constexpr, B: tl.constexpr, C: tl.constexpr, KIND: tl.constexpr):
    block = tl.load(x + positions(A, B, C))
    block -= tl.max(block, 2, keep_dims=True)
    if KIND == "permute":
        tl.store(y + positions(C, A, B), tl.permute(block, (2, 0, 1)))
    elif KIND == "flatten":
        tl.store(y + tl.arange(0, A * B * C), tl.reshape(block, (A * B * C,)))
    elif KIND == "regroup":
        tl.store(y + positions(A * B, 4, C // 4), tl.reshape(block, (A * B, 4, C // 4)))
    else:
        even, odd = tl.split(tl.reshape(block, (A, B, C // 2, 2)))
        tl.store(y + positions(A, B, C), tl.reshape(tl.join(odd, even), (A, B, C)))


REARRANGEMENTS = {
    "permute": lambda x: x.transpose(2, 0, 1),
    "flatten": lambda x: x,
    "regroup": lambda x: x,
    "swap_pairs": lambda x: x.reshape(-1, 2)[:, ::-1],
}


@pytest.mark.quick_cases(6)
@pytest.mark.parametrize("kind", REARRANGEMENTS)
@pytest.mark.parametrize("shape", SHAPES[:4])
def test_elements_move_as_in_numpy(shape, kind):
    x = floats(*shape)
    y = np.zeros(x.size, np.float32)
    launch(rearrange, (1,), x, y, *shape, kind)
    np.testing.assert_array_equal(y, REARRANGEMENTS[kind](x - x.max(2, keepdims=True)).ravel())


def test_the_first_of_equal_elements_and_the_first_nan_win_argmax():
    @triton.jit
    def kernel(x, values, indices, n):
        c = tl.arange(0, 128)
        row = tl.load(x + tl.program_id(0) * n + c, mask=c < n, other=-float("inf"))
        value, index = tl.max(row, 0, return_indices=True)
        tl.store(values + tl.program_id(0), value)
        tl.store(indices + tl.program_id(0), index)

    x = integers(0, 9, 4, 100, dtype=np.float32)
    x[1] = -np.inf
    x[2, [17, 40]] = np.nan
    values = np.zeros(4, np.float32)
    indices = np.zeros(4, np.int64)
    launch(kernel, (4,), x, values, indices, 100)
    np.testing.assert_array_equal(values, x.max(1))
    np.testing.assert_array_equal(indices, x.argmax(1))


@pytest.mark.parametrize("descending", [False, True])
def test_a_sort_and_a_flip(descending):
    @triton.jit
    def kernel(x, y, DESCENDING: tl.constexpr):
        at = tl.arange(0, 2)[:, None] * 8 + tl.arange(0, 8)[None, :]
        tl.store(y + at, tl.flip(tl.sort(tl.load(x + at), descending=DESCENDING), 1))

    x = integers(-3, 4, 2, 8, dtype=np.float32)
    y = np.zeros_like(x)
    launch(kernel, (1,), x, y, descending)
    np.testing.assert_array_equal(y, np.sort(x) if descending else np.sort(x)[:, ::-1])


def test_a_histogram_and_a_gather():
    @triton.jit
    def kernel(x, y):
        values = tl.load(x + tl.arange(0, 128))
        counts = tl.histogram(values, 16).to(tl.float32)
        tl.store(y + tl.arange(0, 128), tl.gather(counts, values, 0))

    x = integers(0, 16, 128)
    y = np.zeros(128, np.float32)
    launch(kernel, (1,), x, y)
    np.testing.assert_array_equal(y, np.bincount(x)[x])


@pytest.mark.skipif(not hasattr(tl, "extract_slice"), reason="only triton-ascend has these")
def test_the_slices_of_triton_ascend():
    @triton.jit
    def kernel(x, n):
        at = tl.arange(0, 16)[:, None] * 32 + tl.arange(0, 32)[None, :]
        block = tl.load(x + at)
        tl.compile_hint(block, "hint")
        for step in tl.parallel(0, 2):
            part = tl.extract_slice(block, (n, 0), (4, 16), (1, 2)) + tl.get_element(block, (n, 3))
            block = tl.insert_slice(block, part, (step * 8, 5), (4, 16), (2, 1))
        tl.store(x + at, block)

    x = floats(16, 32)
    expected = x.copy()
    for step in range(2):
        expected[step * 8 : step * 8 + 8 : 2, 5:21] = expected[3:7, ::2] + expected[3, 3]
    launch(kernel, (1,), x, 3)
    np.testing.assert_array_equal(x, expected)


def test_a_scan_gives_the_addresses_of_a_compaction():
    @triton.jit
    def kernel(x, y, thirds):
        i = tl.arange(0, 64)
        values = tl.load(x + i)
        places = tl.cumsum((values > 0).to(tl.int32), 0) - 1
        tl.store(y + places, values, mask=values > 0)
        tl.store(thirds + i, tl.cumsum(i // 3, 0))

    x = floats(64)
    y = np.zeros((x > 0).sum(), np.float32)
    thirds = np.zeros(64, np.int32)
    launch(kernel, (1,), x, y, thirds)
    np.testing.assert_array_equal(y, x[x > 0])
    np.testing.assert_array_equal(thirds, np.cumsum(np.arange(64) // 3))
