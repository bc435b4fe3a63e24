"""An integer result is right or the run stops. A narrow float that overflows gives a warning."""

import json

import numpy as np
import onnx
import pytest
from onnx_models import assert_runs, make_model, node, normal, parse

import sfumato


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize(
    ("body", "values"),
    [
        ("[big] b = Mul(a, a) y = Mod(b, m)", [50257, 70000]),
        ("[big] y = Add(a, a)", [3, 2**30]),
        ("[big] y = Neg(a)", [3, -(2**31)]),
        ("[big] y = ReduceSum(a)", [1700000000, 1700000002]),
    ],
)
def test_an_integer_that_leaves_32_bits_stops_the_run(body, values, check):
    model = parse(f"(int64[2] a) => (int64[2] y) <int64 m = {{1000003}}> {{ {body} }}")
    program = sfumato.compile(model)
    program.run({"a": np.array([3, 4])})
    with pytest.raises(sfumato.Fault, match=r"integer overflow in kernel .*'big'"):
        program.run({"a": np.array(values)}, check=check)


def test_an_overflow_that_is_never_chosen_is_no_fault():
    model = parse("""(int64[3] a) => (int64[3] y) <int64 top = {40000}> {
        square = Mul(a, a)
        is_small = Less(a, top)
        y = Where(is_small, square, a)
    }""")
    assert_runs(model, {"a": np.array([5, 70000, 39999])})


def overflowing_model():
    nodes = [
        node("MatMul", "x w", "product", name="project"),
        node("RMSNormalization", "product gain", name="normalise"),
    ]
    constants = {"w": np.full((16, 16), 100, np.float32), "gain": np.ones(16, np.float32)}
    return make_model(nodes, {"x": (np.float32, [2, 16])}, constants)


LARGE = {"x": np.full((2, 16), 50, np.float32)}


def test_the_first_float_to_overflow_is_named():
    program = sfumato.compile(overflowing_model(), dtype="f16")
    (warning,) = program.run(LARGE).report.warnings
    assert "'project'" in warning
    assert "first to overflow" in warning
    assert "bf16" in warning
    assert program.run({"x": normal(2, 16)}).report.warnings == []
    assert sfumato.compile(overflowing_model(), dtype="bf16").run(LARGE).report.warnings == []


def test_an_input_that_overflows_is_named_but_an_infinite_one_is_not():
    program = sfumato.compile(parse("(float[2] x) => (float[2] y) { y = Relu(x) }"), dtype="f16")
    (warning,) = program.run({"x": np.float32([1, 1e5])}).report.warnings
    assert "input 'x' overflows: 100000" in warning
    assert program.run({"x": np.float32([1, np.inf])}).report.warnings == []


@pytest.mark.parametrize("comparison", ["--error", "--against=m.onnx"])
def test_a_run_warns_and_compares_with_the_models_own_types(command, tmp_path, comparison):
    onnx.save(overflowing_model(), tmp_path / "m.onnx")
    np.savez(tmp_path / "in.npz", **LARGE)
    line = f"run m.onnx --dtype f16 --inputs in.npz --json r.json {comparison}"
    done = command("sfumato", *line.split())
    report = json.loads((tmp_path / "r.json").read_text())
    assert done.returncode == 0
    assert done.stderr == f"warning: {report['warnings'][0]}\n"
    assert (
        "32 elements that are NaN or infinite, and the model in its own types has 0" in done.stdout
    )
    assert report["against"]["outputs"]["y"]["cosine"] is None


NO_BOUNDS = f"<int64 top = {{{2**63 - 1}}}, int64 bottom = {{{-(2**63)}}}, int64 five = {{5}}, int64[1] last = {{1}}>"
ROWS = {
    "x": np.array([[7, -3, 9], [4, 8, 2]]),
    "c": np.array([[True, False, True], [False, True, False]]),
}


def with_no_bounds(body):
    return parse(f"(int64[2, 3] x, bool[2, 3] c) => (int64[1] y) {NO_BOUNDS} {{ {body} }}")


@pytest.mark.parametrize(
    "body",
    [
        "y = Clip(x, five, top)",
        "y = Clip(x, bottom, five)",
        "a = Min(x, top) y = Max(bottom, a)",
        "y = Less(x, top)",
        "a = Where(c, x, top) y = ReduceMin(a, last)",
        "a = Where(c, x, bottom) t = Transpose(a) y = ArgMax(t)",
        "a = Where(c, x, top) y = Min(a, five)",
        "a = Where(c, x, top) y = Equal(a, top)",
        "a = Where(c, x, bottom) b = Where(c, x, top) y = Clip(x, bottom, top) z = Less(a, b)",
    ],
)
def test_the_ends_of_int64_may_say_that_there_is_no_bound(body):
    assert_runs(with_no_bounds(body), ROWS)


def test_the_largest_int32_is_below_no_bound():
    assert_runs(with_no_bounds("y = Less(x, top)"), ROWS | {"x": np.full((2, 3), 2**31 - 1)})


def test_a_result_that_is_no_bound_stops_the_run():
    program = sfumato.compile(
        with_no_bounds("a = Where(c, x, top) [lowest] y = ReduceMin(a, last)")
    )
    with pytest.raises(sfumato.Fault, match=r"integer overflow.*'lowest'"):
        program.run(ROWS | {"c": np.zeros((2, 3), bool)})
    with pytest.raises(sfumato.InputError, match=f"'sum'.*needs the integer {2**63 - 1}"):
        sfumato.load(with_no_bounds("[sum] y = Add(x, top)"))
