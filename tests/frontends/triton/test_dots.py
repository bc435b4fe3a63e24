"""Matrix products: on the cube alone, by way of the vector cores, and too large for either."""

import ml_dtypes
import numpy as np
import pytest
from triton_kernels.launching import assert_close, floats, integers, launch

import sfumato

triton = pytest.importorskip("triton")
tl = triton.language


@triton.jit
def matmul(
    a,
    b,
    c,
    m,
    n,
    k,
    a_row,
    a_column,
    b_row,
    b_column,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    FORM: tl.constexpr,
):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    inside = (rows[:, None] < m) & (columns[None, :] < n)
    sums = tl.zeros((BM, BN), tl.int32 if a.dtype.element_ty == tl.int8 else tl.float32)
    if FORM == "adds":
        sums += tl.load(c + rows[:, None] * n + columns[None, :], mask=inside)
    for first in range(0, k, BK):
        depths = first + tl.arange(0, BK)
        if FORM == "wraps":
            left = tl.load(
                a + (rows % m)[:, None] * a_row + depths[None, :] * a_column,
                mask=depths[None, :] < k,
                other=0,
            )
            right = tl.load(
                b + depths[:, None] * b_row + (columns % n)[None, :] * b_column,
                mask=depths[:, None] < k,
                other=0,
            )
        else:
            left = tl.load(
                a + rows[:, None] * a_row + depths[None, :] * a_column,
                mask=(rows[:, None] < m) & (depths[None, :] < k),
                other=0,
            )
            right = tl.load(
                b + depths[:, None] * b_row + columns[None, :] * b_column,
                mask=(depths[:, None] < k) & (columns[None, :] < n),
                other=0,
            )
        sums += tl.dot(left, right)
    if FORM == "centres":
        sums -= tl.sum(sums, 0)[None, :] + tl.sum(sums, 1)[:, None]
    tl.store(c + rows[:, None] * n + columns[None, :], sums, mask=inside)


def multiply(a, b, c, blocks, form):
    (m, k), n = a.shape, b.shape[1]
    strides = [stride // a.itemsize for stride in (*a.strides, *b.strides)]
    grid = triton.cdiv(m, blocks[0]), triton.cdiv(n, blocks[1])
    return launch(matmul, grid, a, b, c, m, n, k, *strides, *blocks, form)


@pytest.mark.quick_cases(8)
@pytest.mark.parametrize("form", ["masks", "wraps", "adds"])
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.int8])
@pytest.mark.parametrize("blocks", [(32, 64, 32), (256, 256, 1024)])
def test_a_ragged_matmul(blocks, dtype, form):
    a = integers(-5, 6, 275, 171, dtype=dtype)
    b = integers(-5, 6, 130, 171, dtype=dtype).T
    c = integers(-5, 6, 275, 130, dtype=np.int32 if dtype is np.int8 else np.float32)
    expected = a.astype(np.float64) @ b.astype(np.float64) + c * (form == "adds")
    report = multiply(a, b, c, blocks, form)
    np.testing.assert_array_equal(c, expected)
    assert report.kernels[0].unit == ("mix" if form == "adds" else "cube")


@pytest.mark.parametrize("size", [64, 256])
def test_a_product_whose_rows_and_columns_both_depend_on_each_other(size):
    a = integers(-3, 4, size - 9, 100, dtype=np.float16)
    b = integers(-3, 4, 100, size - 3, dtype=np.float16)
    c = np.zeros((size - 9, size - 3), np.float32)
    multiply(a, b, c, (size, size, 64), "centres")
    product = a.astype(np.float64) @ b
    np.testing.assert_array_equal(c, product - product.sum(0) - product.sum(1, keepdims=True))


def test_operands_with_no_contiguous_axis():
    a = floats(80, 100, dtype=np.float16)[::2, ::2]
    b = floats(150, 99, dtype=np.float16)[::3, ::3]
    c = np.zeros((40, 33), np.float32)
    multiply(a, b, c, (32, 32, 32), "masks")
    assert_close(c, a.astype(np.float64) @ b)


def test_wrapped_rows_stay_wrapped_if_they_are_stored():
    @triton.jit
    def kernel(a, b, c, m):
        i = tl.arange(0, 32)
        left = tl.load(a + (i % m)[:, None] * 32 + i[None, :])
        square = i[:, None] * 32 + i[None, :]
        tl.store(c + square, tl.dot(left, tl.load(b + square)))

    a = floats(20, 32)
    b = floats(32, 32)
    c = np.zeros_like(b)
    launch(kernel, (1,), a, b, c, 20)
    assert_close(c, a[np.arange(32) % 20].astype(np.float64) @ b)


def test_masked_rows_give_zeros_and_may_differ_between_trips():
    @triton.jit
    def kernel(a, b, c, m):
        i = tl.arange(0, 32)
        square = i[:, None] * 32 + i[None, :]
        same = tl.zeros((32, 32), tl.float32)
        growing = tl.zeros((32, 32), tl.float32)
        for step in range(3):
            right = tl.load(b + step * 1024 + square)
            same += tl.dot(tl.load(a + square, mask=i[:, None] < m, other=0.0), right)
            growing += tl.dot(tl.load(a + square, mask=i[:, None] < m + step * 9, other=0.0), right)
        tl.store(c + square, same)
        tl.store(c + 1024 + square, growing)

    a = floats(32, 32)
    b = floats(3, 32, 32)
    c = np.ones((2, 32, 32), np.float32)
    launch(kernel, (1,), a, b, c, 7)
    rows = np.arange(32)[:, None]
    assert_close(c[0], (a * (rows < 7)) @ b.sum(0, np.float64))
    assert_close(c[1], sum((a * (rows < 7 + 9 * k)) @ b[k].astype(np.float64) for k in range(3)))


def test_a_chain_of_more_products_than_the_chip_has_flags():
    @triton.jit
    def kernel(a, c):
        i = tl.arange(0, 32)
        square = tl.program_id(0) * 1024 + i[:, None] * 32 + i[None, :]
        matrix = tl.load(a + square)
        result = matrix
        for _ in tl.static_range(7):
            result = tl.dot(tl.trans(result), matrix) * 0.125 + result
        tl.store(c + square, result)

    a = floats(60, 32, 32)
    c = np.zeros_like(a)
    launch(kernel, (60,), a, c)
    expected = a.astype(np.float64)
    for _ in range(7):
        expected = expected.swapaxes(1, 2) @ a * 0.125 + expected
    assert_close(c, expected)


def test_two_products_in_each_program_overlap_with_the_next_program():
    @triton.jit
    def kernel(x, w, y, stride):
        i = tl.arange(0, 32)
        square = i[:, None] * 32 + i[None, :]
        weights = tl.load(w + square)
        hidden = tl.exp(tl.dot(tl.load(x + tl.program_id(0) * 1024 + square), weights) / 8)
        tl.store(y + tl.program_id(0) * stride + square, tl.dot(hidden, weights) + 1)

    x = floats(70, 32, 32)
    w = floats(32, 32)
    y = np.zeros_like(x)
    launch(kernel, (70,), x, w, y, 1024)
    assert_close(y, np.exp(x.astype(np.float64) @ w / 8) @ w + 1)
    with pytest.raises(sfumato.Fault, match="race"):
        launch(kernel, (70,), x, w, y, 1000)


def test_a_bound_that_the_kernel_reduces_can_steer_the_cube():
    @triton.jit
    def kernel(a, c, n):
        i = tl.arange(0, 16)
        square = i[:, None] * 16 + i[None, :]
        sums = tl.zeros((16, 16), tl.float32)
        for step in range(tl.max(tl.where(i < n, i, 0))):
            block = tl.load(a + step * 256 + square)
            sums += tl.dot(block, block)
        tl.store(c + square, sums)

    a = floats(4, 16, 16)
    c = np.zeros((16, 16), np.float32)
    launch(kernel, (1,), a, c, 5)
    assert_close(c, (a.astype(np.float64) @ a).sum(0))
