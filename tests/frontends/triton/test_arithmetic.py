"""Elementwise functions, casts and integer arithmetic, against NumPy."""

import math

import ml_dtypes
import numpy as np
import pytest
from triton_kernels.launching import assert_close, floats, integers, launch

import sfumato

triton = pytest.importorskip("triton")
tl = triton.language

libdevice = pytest.importorskip("triton.language.extra.libdevice")


@triton.jit
def integer_functions(x, y, out, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    a = tl.load(x + i)
    b = tl.load(y + i)
    out += i
    tl.store(out, a + b)
    tl.store(out + BLOCK, a * b)
    tl.store(out + 2 * BLOCK, a // b)
    tl.store(out + 3 * BLOCK, a % b)
    tl.store(out + 4 * BLOCK, (a & b) | 64)
    tl.store(out + 5 * BLOCK, a ^ b)
    tl.store(out + 6 * BLOCK, a >> 2)
    tl.store(out + 7 * BLOCK, a << (b & 3))
    tl.store(out + 8 * BLOCK, tl.maximum(a, b))
    tl.store(out + 9 * BLOCK, tl.where((a < b) ^ (a == 3), a, ~b))
    tl.store(out + 10 * BLOCK, a.to(tl.float32) * 0.5)


@pytest.mark.parametrize("block", [1, 64])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.uint32, np.int64])
def test_integers_behave_as_in_c(dtype, block):
    low = -128 if np.iinfo(dtype).min else 0
    a = integers(low, low + 256, block, dtype=dtype)
    b = integers(low, low + 256, block, dtype=dtype, seed=1) | 1
    out = np.zeros((11, block), dtype)
    launch(integer_functions, (1,), a, b, out, block)
    quotient = np.trunc(a / b).astype(dtype)
    chosen = np.where((a < b) ^ (a == 3), a, ~b)
    expected = [a + b, a * b, quotient, np.fmod(a, b), (a & b) | 64, a ^ b, a >> 2, a << (b & 3)]
    np.testing.assert_array_equal(
        out, [*expected, np.maximum(a, b), chosen, (a * 0.5).astype(dtype)]
    )


def test_a_hash_wraps_at_32_bits():
    @triton.jit
    def kernel(x, hashes, fractions):
        i = tl.arange(0, 64)
        h = tl.load(x + i) * 2654435761
        h = (h ^ (h >> 15)) * 40503
        tl.store(hashes + i, h % 1000)
        tl.store(fractions + i, h.to(tl.float32))

    x = integers(0, 2**32, 64, dtype=np.uint32)
    hashes = np.zeros_like(x)
    fractions = np.zeros(64, np.float32)
    launch(kernel, (1,), x, hashes, fractions)
    h = x * np.uint32(2654435761)
    h = (h ^ (h >> 15)) * np.uint32(40503)
    np.testing.assert_array_equal(hashes, h % 1000)
    np.testing.assert_array_equal(fractions, h.astype(np.float32))


def philox(seed, counters):
    """Philox-4x32-10 (Salmon and others, 2011), with the counter and key that Triton gives it."""
    low = np.uint64(2**32 - 1)
    c = [counters.astype(np.uint64), *np.zeros((3, counters.size), np.uint64)]
    keys = np.array([seed, 0], np.uint64)
    for _ in range(10):
        first = np.uint64(0xD2511F53) * c[0]
        second = np.uint64(0xCD9E8D57) * c[2]
        c = [second >> 32 ^ c[1] ^ keys[0], second & low, first >> 32 ^ c[3] ^ keys[1], first & low]
        keys = keys + np.array([0x9E3779B9, 0xBB67AE85], np.uint64) & low
    return c[0].astype(np.uint32).view(np.int32)


def test_random_numbers_are_those_of_philox():
    @triton.jit
    def kernel(out, seed):
        i = tl.program_id(0) * 32 + tl.arange(0, 32)
        tl.store(out + i, tl.rand(seed, i))

    out = np.zeros(64, np.float32)
    launch(kernel, (2,), out, 123)
    bits = philox(123, np.arange(64))
    assert_close(out, np.where(bits < 0, ~bits, bits) / 2**31, 1e-6)


@triton.jit
def float_function(x, y, out, NAME: tl.constexpr):
    i = tl.arange(0, 64)
    a = tl.load(x + i)
    b = tl.load(y + i)
    if NAME == "maximum":
        result = tl.maximum(a, b)
    elif NAME == "maximum_with_nan":
        result = tl.maximum(a, b, propagate_nan=tl.PropagateNan.ALL)
    elif NAME == "not_equal":
        result = (a != b).to(tl.float32) + (a >= b) * 2
    elif NAME == "floor":
        result = tl.floor(a * 3) + tl.ceil(b * 3) * 100
    elif NAME == "base_two":
        result = tl.exp2(a) + tl.log2(tl.abs(b))
    elif NAME == "roots":
        result = tl.rsqrt(a) + tl.sqrt(tl.abs(b))
    elif NAME == "waves":
        result = tl.sin(a) * tl.cos(b) + tl.erf(a) + tl.sigmoid(b)
    elif NAME == "library":
        result = libdevice.tanh(a) + libdevice.log1p(tl.abs(b)) + libdevice.atan(a)
    elif NAME == "remainder":
        result = (a * 1e6) % b
    elif NAME == "pow":
        result = libdevice.pow(a, tl.floor(b * 2) / 2)
    else:
        result = (a.to(tl.int32, bitcast=True) & 0x7FFF0000).to(tl.float32, bitcast=True)
    tl.store(out + i, result)


FLOAT_FUNCTIONS = {
    "maximum": np.fmax,
    "maximum_with_nan": np.maximum,
    "not_equal": lambda a, b: (a != b) + (a >= b) * 2,
    "floor": lambda a, b: np.floor(a * 3) + np.ceil(b * 3) * 100,
    "base_two": lambda a, b: np.exp2(a) + np.log2(abs(b)),
    "roots": lambda a, b: 1 / np.sqrt(a) + np.sqrt(abs(b)),
    "waves": lambda a, b: np.sin(a) * np.cos(b) + np.vectorize(math.erf)(a) + 1 / (1 + np.exp(-b)),
    "library": lambda a, b: np.tanh(a) + np.log1p(abs(b)) + np.arctan(a),
    "remainder": lambda a, b: np.fmod(a.astype(np.float32) * np.float32(1e6), b),
    "pow": lambda a, b: np.power(a, np.floor(b * 2) / 2),
    "bits": lambda a, b: (a.astype(np.float32).view(np.int32) & 0x7FFF0000).view(np.float32),
}


@pytest.mark.parametrize("name", FLOAT_FUNCTIONS)
def test_float_functions_with_their_special_values(name):
    a = floats(64)
    b = floats(64, seed=1)
    a[:6] = [np.nan, 1, np.nan, np.inf, 0, -np.inf]
    b[:6] = [1, np.nan, np.nan, 2, 0, 1]
    out = np.zeros_like(a)
    launch(float_function, (1,), a, b, out, name)
    with np.errstate(all="ignore"):
        assert_close(out, FLOAT_FUNCTIONS[name](a.astype(np.float64), b.astype(np.float64)))


TYPES = [np.float32, np.float16, ml_dtypes.bfloat16, np.int8, np.uint8, np.int32, np.int64, bool]


@triton.jit
def convert(x, y, n):
    i = tl.arange(0, 64)
    tl.store(y + i, tl.load(x + i, mask=i < n).to(y.dtype.element_ty), mask=i < n)


@pytest.mark.quick_cases(16)
@pytest.mark.parametrize("goal", TYPES)
@pytest.mark.parametrize("source", TYPES)
def test_every_type_converts_to_every_other(source, goal):
    x = (np.arange(53) * 2.3).astype(source)
    y = np.zeros(53, goal)
    launch(convert, (1,), x, y, 53)
    np.testing.assert_array_equal(y, x.astype(goal))


def test_scalar_arguments_of_every_kind():
    @triton.jit
    def kernel(out, scale, shift, big, flag, nothing):
        i = tl.arange(0, 16)
        value = i * scale + shift + big // 2**33
        if nothing is None and flag:
            value += 1000
        tl.store(out + i, value)

    out = np.zeros(16, np.float32)
    launch(kernel, (1,), out, -0.25, -7, 5 * 2**33 + 1, True, None)
    assert_close(out, np.arange(16) * -0.25 - 7 + 5 + 1000)


def test_a_64_bit_scalar_narrows_and_becomes_a_float():
    @triton.jit
    def kernel(x, out, n):
        low = n.to(tl.int32)
        tl.store(out, tl.where(low + 1 == 6, tl.load(x + low), 0.0))
        tl.store(out + 1, -n.to(tl.float32))

    x = floats(8)
    out = np.zeros(2, np.float32)
    launch(kernel, (1,), x, out, 2**40 + 5)
    np.testing.assert_array_equal(out, [x[5], -(2.0**40)])


def test_powers_of_two_are_exact():
    @triton.jit
    def kernel(x, y):
        i = tl.arange(0, 256)
        logarithms = tl.log2(tl.load(x + i))
        tl.store(y + i, tl.exp2(tl.floor(logarithms)))
        tl.store(y + 256 + i, tl.exp2(tl.ceil(logarithms)))

    x = (2.0 ** np.arange(-126, 128)).astype(np.float32)
    x = np.append(x, np.float32([0, np.inf]))
    y = np.zeros((2, 256), np.float32)
    launch(kernel, (1,), x, y)
    np.testing.assert_array_equal(y, [x, x])


def test_int32_wraps_and_int64_is_copied_whole():
    @triton.jit
    def mix(x, y):
        i = tl.arange(0, 16)
        tl.store(y + i, tl.load(x + i) * 31 + 7)

    x = integers(2**30, 2**31, 16)
    y = np.zeros_like(x)
    launch(mix, (1,), x, y)
    np.testing.assert_array_equal(y, x * 31 + 7)
    mixer = sfumato.simulate(mix)[(1,)]
    np.testing.assert_array_equal(mixer.model(x, y).evaluate(*mixer.inputs(x, y))["y"], y)

    wide = integers(2**40, 2**60, 53, dtype=np.int64)
    copy = np.zeros_like(wide)
    launch(convert, (1,), wide, copy, 53)
    np.testing.assert_array_equal(copy, wide)
