"""Loads and stores whose addresses and masks no single transfer describes."""

import numpy as np
import pytest
from triton_kernels.launching import assert_close, floats, integers, launch

triton = pytest.importorskip("triton")
tl = triton.language


@triton.jit
def position(KIND: tl.constexpr, r, c, n, table):
    if KIND == 0:
        at = r * 80 + c
    elif KIND == 1:
        at = r + c * 40
    elif KIND == 2:
        at = r * 160 + c * 2
    elif KIND == 3:
        at = (r + 5) % n * 80 + c
    elif KIND == 4:
        at = r * 80 + (c + 13) % 64
    elif KIND == 5:
        at = r * 80 + 70 - c
    elif KIND == 6:
        at = (r * 64 + c) // n * 30 + (r * 64 + c) % n
    elif KIND == 7:
        at = tl.load(table + r) * 80 + c
    elif KIND == 8:
        at = r * 80 + tl.load(table + c)
    elif KIND == 9:
        at = r * 80 + (c ^ 1)
    elif KIND == 10:
        at = r * 200 + c // 16 * 32 + (c & 15)
    elif KIND == 11:
        at = r * 200 + tl.where(c < n, c, c + 40)
    else:
        at = (40 - r) * 80 + c
    return at


def position_of(kind, r, c, n, table):
    return [
        r * 80 + c,
        r + c * 40,
        r * 160 + c * 2,
        (r + 5) % n * 80 + c,
        r * 80 + (c + 13) % 64,
        r * 80 + 70 - c,
        (r * 64 + c) // n * 30 + (r * 64 + c) % n,
        table[r] * 80 + c,
        r * 80 + table[c],
        r * 80 + (c ^ 1),
        r * 200 + c // 16 * 32 + (c & 15),
        r * 200 + np.where(c < n, c, c + 40),
        (40 - r) * 80 + c,
    ][kind]


@triton.jit
def condition(KIND: tl.constexpr, r, c, n, table):
    if KIND == 0:
        holds = (r < 11) & (c < n)
    elif KIND == 1:
        holds = (r >= 3) & (c > n)
    elif KIND == 2:
        holds = c <= r * 3
    elif KIND == 3:
        holds = (tl.load(table + r) % 3 != 0) & (c < 50)
    elif KIND == 4:
        holds = (c % 3 == 0) | (r == 2)
    elif KIND == 5:
        holds = r * 64 + c < n * 20
    elif KIND == 6:
        holds = (r * 64 + c) % n < 20
    elif KIND == 7:
        holds = (r + c) // 8 % 2 == 0
    else:
        holds = (n < 0) & (r + c >= 0)
    return holds


def condition_of(kind, r, c, n, table):
    return [
        (r < 11) & (c < n),
        (r >= 3) & (c > n),
        c <= r * 3,
        (table[r] % 3 != 0) & (c < 50),
        (c % 3 == 0) | (r == 2),
        r * 64 + c < n * 20,
        (r * 64 + c) % n < 20,
        (r + c) // 8 % 2 == 0,
        (n < 0) & (r + c >= 0),
    ][kind]


@triton.jit
def gather_and_scatter(x, gathered, scattered, table, n, AT: tl.constexpr, MASK: tl.constexpr):
    r = tl.arange(0, 16)[:, None]
    c = tl.arange(0, 64)[None, :]
    at = position(AT, r, c, n, table)
    holds = condition(MASK, r, c, n, table)
    tl.store(gathered + r * 64 + c, tl.load(x + at, mask=holds, other=-3))
    tl.store(scattered + at, tl.load(x + r * 64 + c), mask=holds)


DTYPES = [np.float32, np.float16, np.int8, np.int64]


@pytest.mark.quick_cases(20)
@pytest.mark.parametrize("mask", range(9))
@pytest.mark.parametrize("at", range(13))
def test_any_addresses_with_any_mask(at, mask):
    x = integers(-100, 100, 4000, dtype=DTYPES[(at + mask) % 4])
    table = np.random.default_rng(0).permutation(64).astype(np.int32)
    table[:16] = np.random.default_rng(1).permutation(16)
    table[16:] = 16 + np.random.default_rng(2).permutation(48)
    gathered = np.zeros((16, 64), x.dtype)
    scattered = np.full_like(x, 101)
    launch(gather_and_scatter, (1,), x, gathered, scattered, table, 27, at, mask)

    r, c = np.mgrid[:16, :64]
    positions = position_of(at, r, c, 27, table)
    holds = condition_of(mask, r, c, 27, table)
    np.testing.assert_array_equal(gathered, np.where(holds, x[positions], -3))
    expected = np.full_like(x, 101)
    expected[positions[holds]] = x[:1024].reshape(16, 64)[holds]
    np.testing.assert_array_equal(scattered, expected)


@triton.jit
def copy_strided(x, y, rows, columns, x_row, x_column, y_row, y_column):
    r = tl.program_id(0) * 16 + tl.arange(0, 16)[:, None]
    c = tl.program_id(1) * 32 + tl.arange(0, 32)[None, :]
    inside = (r < rows) & (c < columns)
    tl.store(y + r * y_row + c * y_column, tl.load(x + r * x_row + c * x_column, inside), inside)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[:37, :45],
        lambda x: x.T[:37, :45],
        lambda x: x[1:75:2, 3:93:2],
        lambda x: x[50:13:-1, 60:15:-1],
        lambda x: np.broadcast_to(x[3, :45], (37, 45)),
        lambda x: np.broadcast_to(x[:37, 4:5], (37, 45)),
    ],
)
def test_arrays_with_any_strides(view):
    x = view(floats(100, 100))
    y = np.zeros((45, 37), np.float32).T
    strides = [stride // 4 for stride in (*x.strides, *y.strides)]
    launch(copy_strided, (3, 2), x, y, 37, 45, *strides)
    np.testing.assert_array_equal(y, x)


def test_rows_and_columns_that_are_tangled_only_past_the_block():
    @triton.jit
    def kernel(x, y, n):
        r = tl.arange(0, 8)[:, None]
        c = tl.arange(0, 32)[None, :]
        row = (r + c // 32) % n
        tl.store(y + r * 32 + c, tl.load(x + row * 40 + c % n))

    x = floats(8, 40)
    y = np.zeros((8, 32), np.float32)
    launch(kernel, (1,), x, y, 5)
    np.testing.assert_array_equal(y, x[np.arange(8) % 5][:, np.arange(32) % 5])


def test_other_may_be_a_block_and_the_default_is_zero():
    @triton.jit
    def kernel(x, y, n):
        i = tl.arange(0, 64)
        backup = tl.load(x + 64 + i)
        tl.store(y + i, tl.load(x + i, mask=i < n, other=backup) + tl.load(x + i, mask=i < 5))

    x = floats(128)
    y = np.zeros(64, np.float32)
    launch(kernel, (1,), x, y, 21)
    i = np.arange(64)
    assert_close(y, np.where(i < 21, x[:64], x[64:]) + np.where(i < 5, x[:64], 0))


def test_a_load_sees_what_was_there_before_a_later_store():
    @triton.jit
    def swap_halves(x, HALF: tl.constexpr):
        i = tl.arange(0, HALF)
        first = tl.load(x + i)
        second = tl.load(x + HALF + i)
        tl.store(x + i, second)
        tl.store(x + HALF + i, first + tl.load(x + i))

    for half in (32, 65536):
        x = floats(2, half)
        expected = [x[1].copy(), x[0] + x[1]]
        launch(swap_halves, (1,), x, half)
        assert_close(x, expected)


def test_a_later_store_to_the_same_place_wins():
    @triton.jit
    def kernel(x, y, n):
        i = tl.arange(0, 32)
        for row in range(n):
            tl.store(y + row * 8 + i, tl.load(x + row * 32 + i))

    x = floats(5, 32)
    y = np.zeros(64, np.float32)
    launch(kernel, (1,), x, y, 5)
    np.testing.assert_array_equal(y, np.concatenate([x[:4, :8].ravel(), x[4]]))


def test_a_kernel_chooses_between_arrays():
    @triton.jit
    def kernel(a, b, out, n):
        i = tl.arange(0, 16)
        source = a + 1 if tl.program_id(0) == 0 else b + tl.load(n)
        mixed = tl.where(i < 5, a + i, b + i)
        tl.store(out + tl.program_id(0) * 16 + i, tl.load(source + i) + tl.load(mixed))

    a = floats(32)
    b = floats(40)
    out = np.zeros((2, 16), np.float32)
    launch(kernel, (2,), a, b, out, np.array([20], np.int32))
    assert_close(out, np.array([a[1:17], b[20:36]]) + np.concatenate([a[:5], b[5:16]]))


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_atomics_join_the_programs(dtype):
    @triton.jit
    def kernel(x, bins, total, largest, smallest, counts, n):
        i = tl.arange(0, 32)
        row = tl.load(x + tl.program_id(0) * 32 + i)
        tl.atomic_add(total + i, row, mask=i < n)
        tl.atomic_max(largest + i, row)
        tl.atomic_min(smallest, tl.min(row))
        tl.atomic_add(counts + tl.load(bins + tl.program_id(0) * 32 + i), 1)

    x = integers(-50, 9, 60, 32, dtype=dtype)
    bins = integers(0, 7, 60, 32)
    total = np.ones(32, dtype)
    largest = np.full(32, -99, dtype)
    smallest = np.zeros(1, dtype)
    counts = np.zeros(7, np.int32)
    launch(kernel, (60,), x, bins, total, largest, smallest, counts, 27)
    np.testing.assert_array_equal(total, 1 + x.sum(0) * (np.arange(32) < 27))
    np.testing.assert_array_equal(largest, x.max(0))
    assert smallest == x.min()
    np.testing.assert_array_equal(counts, np.bincount(bins.ravel()))


def test_lanes_with_one_address_and_one_value_all_add():
    @triton.jit
    def kernel(total, row):
        tl.atomic_add(total + tl.zeros((16,), tl.int32), 1.0)
        tl.atomic_add(row + tl.arange(0, 4)[:, None] + tl.zeros((4, 8), tl.int32), 1.0)

    total = np.zeros(1, np.float32)
    row = np.zeros(4, np.float32)
    launch(kernel, (1,), total, row)
    assert (total.tolist(), row.tolist()) == ([16], [8] * 4)


@pytest.mark.parametrize(("factor", "start"), [(1103515245, 0), (1, 2**31 - 5)])
def test_a_mask_that_wraps_at_32_bits(factor, start):
    @triton.jit
    def kernel(y, FACTOR: tl.constexpr, START: tl.constexpr):
        i = tl.arange(0, 16)
        tl.store(y + i, 1, mask=i * FACTOR + START < 1000)

    y = np.zeros(16, np.int32)
    launch(kernel, (1,), y, factor, start)
    np.testing.assert_array_equal(y, (np.arange(16) * factor + start).astype(np.int32) < 1000)


def test_the_remainder_of_a_negative_index_is_kept():
    @triton.jit
    def kernel(x, y, n, shift):
        i = tl.arange(0, 16)
        tl.store(y + i, tl.load(x + 16 + (i + shift) % n), mask=i + shift < n)

    x = floats(32)
    y = np.zeros(16, np.float32)
    launch(kernel, (1,), x, y, 4, -12)
    np.testing.assert_array_equal(y, x[16 + np.fmod(np.arange(16) - 12, 4)])


def test_a_large_block_that_slides_over_what_it_has_stored():
    @triton.jit
    def kernel(x, n):
        for step in range(n):
            pointers = x + step * 64 + tl.arange(0, 16384)
            tl.store(pointers, tl.load(pointers) + 1)
            tl.debug_barrier()

    x = np.zeros(16384 + 128, np.float32)
    launch(kernel, (1,), x, 3)
    np.testing.assert_array_equal(x[::64], [1, 2, *[3] * 254, 2, 1])
