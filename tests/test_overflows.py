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
