"""Arithmetic that the chip lacks is exact, over the whole range of its types."""

import numpy as np
import pytest
from onnx_models import assert_evaluates, assert_runs, parse

import sfumato

LOWEST = -(2**31)
LARGEST = 2**31 - 1
EDGES = [LOWEST, LOWEST + 1, -(2**24) - 1, -7, -2, -1, 1, 2, 3, 2**24 + 1, 2**30, LARGEST]


def integers(count, seed):
    """Of every magnitude, and never 0."""
    generator = np.random.default_rng(seed)
    values = generator.integers(LOWEST, LARGEST, count) >> generator.integers(0, 31, count)
    return np.where(values == 0, 5, values)


def floats(count, seed, dtype):
    """Of every magnitude, with the special values first."""
    bits = np.random.default_rng(seed).bytes(count * np.dtype(dtype).itemsize)
    limits = np.finfo(dtype)
    special = [0, -0.0, 1, -3, np.inf, -np.inf, np.nan, limits.max, limits.smallest_subnormal]
    grid = np.meshgrid(special, special)[seed % 2].ravel()
    return np.concatenate([grid.astype(dtype), np.frombuffer(bits, dtype)])


def test_integer_division():
    a, b = (grid.ravel() for grid in np.meshgrid([*EDGES, 0], EDGES))
    fits = (a != LOWEST) | (b != -1)
    a = np.concatenate([a[fits], integers(3000, 0)])
    b = np.concatenate([b[fits], integers(3000, 1)])
    model = parse("""(int32[n] a, int32[n] b) => (q, m, r)
        { q = Div(a, b) m = Mod(a, b) r = Mod<fmod = 1>(a, b) }""")
    inputs = {"a": np.int32(a), "b": np.int32(b)}
    assert_evaluates(model, inputs)
    assert_runs(model, inputs, dtype="f16")


def test_a_division_by_zero_stops_the_run():
    program = sfumato.compile(parse("(int64[4] a, int64[4] b) => (y) { y = Mod(a, b) }"))
    with pytest.raises(sfumato.Fault, match="Mod#0"):
        program.run({"a": np.array([1, 2, 0, 4]), "b": np.array([1, 1, 0, 1])})
    assert program.random_inputs()["b"].all()
    with pytest.raises(sfumato.InputError, match="divides an integer by zero"):
        sfumato.load(parse("(int64[4] a) => (y) <int64 b = {0}> { y = Div(a, b) }"))


def test_integer_powers_that_only_just_fit():
    pairs = [(-2, 31), (2, 30), (46340, 2), (LOWEST, 1), (LARGEST, 0), (-1290, 3), (3, 19)]
    pairs += [(-1, LARGEST), (-1, LOWEST), (-1, -3), (0, 32), (0, 0), (LARGEST, -1), (2, -40)]
    a, b = np.int32(pairs).T
    assert_runs(parse("(int32[14] a, int32[14] b) => (y) { y = Pow(a, b) }"), {"a": a, "b": b})


def test_integers_to_the_power_of_floats():
    a = np.int32([46340**2 - 1, 46340**2, LARGEST, 2**24 + 1, 1000, 16])
    b = np.float32([0.5, 0.5, 0.5, 1, 1 / 3, 1.25])
    assert_evaluates(parse("(int32[6] a, float[6] b) => (y) { y = Pow(a, b) }"), {"a": a, "b": b})


def test_the_mean_of_integers_whose_sum_overflows():
    x = np.array([[1700000000, 1700000002], [LOWEST, LOWEST + 1], [4, -1], [-4, 1], [-3, -4]])
    model = parse("(int64[5, 2] x) => (y) <int64[1] axis = {1}> { y = ReduceMean(x, axis) }")
    assert_runs(model, {"x": x})


def test_casts_to_bytes_drop_the_higher_bits():
    model = parse("""(int64[n] x) => (s, u, t, p)
        { s = Cast<to = 3>(x) u = Cast<to = 2>(x) t = Cast<to = 2>(s) p = Mul(s, s) }""")
    assert_runs(model, {"x": np.concatenate([EDGES, np.arange(-260, 260), integers(500, 0)])})


def test_integer_matrices():
    model = parse("(int32[2, m, 70] a, int32[70, 5] b) => (y) { y = MatMul(a, b) }")
    generator = np.random.default_rng(0)
    a = generator.integers(-5000, 5000, (2, 3, 70), np.int32)
    assert_runs(model, {"a": a, "b": generator.integers(-5000, 5000, (70, 5), np.int32)})


@pytest.mark.parametrize(("name", "dtype"), [("float", np.float32), ("float16", np.float16)])
@pytest.mark.parametrize("fmod", [1, 0])
def test_remainders_of_floats(name, dtype, fmod):
    model = parse(f"({name}[n] a, {name}[n] b) => (y) {{ y = Mod<fmod = {fmod}>(a, b) }}", 28)
    inputs = {"a": floats(3000, 0, dtype), "b": floats(3000, 1, dtype)}
    with np.errstate(all="ignore"):
        expected = (np.fmod if fmod else np.mod)(inputs["a"], inputs["b"])
        y = sfumato.load(model).evaluate(inputs)["y"].astype(dtype)
    np.testing.assert_array_equal(y, expected)
    zeros = expected == 0
    np.testing.assert_array_equal(np.signbit(y[zeros]), np.signbit(expected[zeros]))


@pytest.mark.parametrize("divisor", ["c", pytest.param("b", marks=pytest.mark.slow)])
def test_remainders_of_floats_are_exact_on_the_chip(divisor):
    model = parse(f"""(float[n] a, float[n] b) => (y) <float c = {{6.2831855}}>
        {{ y = Mod<fmod = 1>(a, {divisor}) }}""")
    inputs = {"a": floats(20000, 0, np.float32), "b": floats(20000, 1, np.float32)}
    with np.errstate(all="ignore"):
        expected = np.fmod(inputs["a"], inputs.get(divisor, np.float32(6.2831855)))
    np.testing.assert_array_equal(sfumato.compile(model).run(inputs).outputs["y"], expected)


def test_a_cast_may_pass_through_float64_but_nothing_computes_there():
    text = (
        "(int64[2, 2] x) => (int64[1] y) {{ d = Cast<to = 11>(x) t = {}(d) y = Cast<to = 7>(t) }}"
    )
    assert_runs(parse(text.format("Transpose")), {"x": np.array([[2**31 - 1, -5], [2**24 + 1, 0]])})
    with pytest.raises(sfumato.InputError, match=r"Sqrt.*the chip has no float64"):
        sfumato.load(parse(text.format("Sqrt")))
