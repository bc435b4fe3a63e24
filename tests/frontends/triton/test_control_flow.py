"""Loops, branches, calls and early returns."""

import numpy as np
import pytest
from triton_kernels.launching import assert_close, floats, launch

triton = pytest.importorskip("triton")
tl = triton.language


@triton.jit
def running_sums(x, y, n, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    at = tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    pointers = x + at
    older = tl.zeros((ROWS, COLUMNS), tl.float32)
    newer = tl.load(pointers)
    for step in range(n):
        pointers += ROWS * COLUMNS
        older, newer = newer, older + tl.load(pointers)
        if step % 2 == 1:
            newer -= tl.sum(newer) / (ROWS * COLUMNS)
    tl.store(y + at, newer - older)


@pytest.mark.parametrize("trips", [0, 3])
@pytest.mark.parametrize("shape", [(4, 32), (64, 1024)])
def test_loops_and_branches_carry_blocks_of_any_size(shape, trips):
    x = floats(trips + 1, *shape)
    y = np.zeros(shape, np.float32)
    launch(running_sums, (1,), x, y, trips, *shape)
    older = 0
    newer = x[0].astype(np.float64)
    for step in range(trips):
        older, newer = newer, older + x[step + 1]
        newer = newer - newer.mean() * (step % 2)
    assert_close(y, newer - older)


def test_while_with_a_condition_on_floats():
    @triton.jit
    def halve(x, y, steps):
        i = tl.program_id(0) * 16 + tl.arange(0, 16)
        block = tl.load(x + i)
        count = 0
        while tl.max(tl.abs(block)) > 1:
            block *= 0.5
            count += 1
        tl.store(y + i, block)
        tl.store(steps + tl.program_id(0), count)

    x = floats(3, 16) * np.array([[0.1], [5], [300]], np.float32)
    y = np.zeros_like(x)
    steps = np.zeros(3, np.int32)
    launch(halve, (3,), x, y, steps)
    np.testing.assert_array_equal(steps, np.ceil(np.log2(abs(x).max(1))).clip(0))
    np.testing.assert_array_equal(y, x / 2.0 ** steps[:, None])


def test_while_follows_a_list_and_advances_pointers_unevenly():
    @triton.jit
    def walk(successors, x, y):
        pointers = x + tl.arange(0, 16)
        total = tl.zeros((16,), tl.float32)
        node = tl.load(successors)
        while node >= 0:
            pointers += node
            total += tl.load(pointers)
            node = tl.load(successors + node)
        tl.store(y + tl.arange(0, 16), total + tl.load(pointers))

    x = floats(64)
    y = np.zeros(16, np.float32)
    launch(walk, (1,), np.array([3, -1, 1, 2], np.int32), x, y)
    assert_close(y, x[3:19] + x[5:21] + 2 * x[6:22])


@triton.jit
def clipped(value, limit):
    if value > limit:
        return limit
    return value


def test_early_returns_in_the_kernel_and_in_a_callee():
    @triton.jit
    def kernel(lengths, out, limit):
        length = tl.load(lengths + tl.program_id(0))
        if length < 0:
            return
        total = 0
        for k in range(length, 0, -2):
            total += clipped(k, limit)
        tl.store(out + tl.program_id(0), total)

    out = np.full(4, -1, np.int32)
    launch(kernel, (4,), np.array([9, -5, 0, 4], np.int32), out, 5)
    np.testing.assert_array_equal(out, [5 + 5 + 5 + 3 + 1, -1, 0, 6])


def test_each_program_of_three_axes_gets_its_ids():
    @triton.jit
    def kernel(out):
        x = tl.program_id(0)
        y = tl.program_id(1)
        z = tl.program_id(2)
        tl.store(out + (x * tl.num_programs(1) + y) * tl.num_programs(2) + z, x * 100 + y * 10 + z)

    out = np.zeros((7, 5, 3), np.int32)
    launch(kernel, (7, 5, 3), out)
    np.testing.assert_array_equal(out, np.tensordot([100, 10, 1], np.indices(out.shape), 1))


def test_a_long_unrolled_loop():
    @triton.jit
    def kernel(x, y):
        i = tl.arange(0, 1024)
        total = tl.zeros((1024,), tl.float32)
        for row in tl.static_range(150):
            total = tl.load(x + row * 1024 + i) + total * 0.5
        tl.store(y + i, total)

    x = floats(150, 1024)
    y = np.zeros(1024, np.float32)
    launch(kernel, (1,), x, y)
    assert_close(y, 0.5 ** np.arange(149.0, -1, -1) @ x)


def test_while_adds_a_scalar_to_a_block_of_equal_elements():
    @triton.jit
    def kernel(y, n):
        totals = tl.full((16,), 5, tl.int64)
        step = 0
        while step < n:
            totals += 2
            step += 1
        tl.store(y + tl.arange(0, 16), totals)

    y = np.zeros(16, np.int64)
    launch(kernel, (1,), y, 3)
    assert (y == 11).all()
