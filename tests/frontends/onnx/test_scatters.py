"""ScatterND and ScatterElements against onnxruntime, with repeated and negative indices."""

import numpy as np
import pytest
from onnx_models import (
    assert_computes,
    assert_imports,
    make_model,
    node,
    normal,
    parse,
)

import sfumato

REDUCTIONS = ["none", "add", "mul", "max", "min"]


def indices(limit, *shape):
    return np.random.default_rng(0).integers(-limit, limit, shape)


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_scatter_elements(reduction):
    inputs = {"x": normal(4, 6, 3), "i": indices(6, 3, 9, 3), "u": normal(3, 9, 3)}
    scatter = node("ScatterElements", "x i u", axis=1, reduction=reduction)
    assert_computes(make_model([scatter], inputs), inputs)


@pytest.mark.parametrize("reduction", ["add", "max"])
def test_scatter_rows_with_a_named_count(reduction):
    declared = {
        "x": (np.float32, [5, 3, 32]),
        "i": (np.int64, ["n", 2]),
        "u": (np.float32, ["n", 32]),
    }
    model = make_model([node("ScatterND", "x i u", reduction=reduction)], declared)
    runs = [{"x": normal(5, 3, 32), "i": indices(3, n, 2), "u": normal(n, 32)} for n in (1, 40)]
    runs[1]["u"][:3, :3] = [[np.inf, -np.inf, np.nan]] if reduction == "add" else 0
    assert_computes(model, *runs)


def test_the_last_update_of_a_row_wins():
    inputs = {"x": normal(9, 40), "i": indices(9, 100, 1), "u": normal(100, 40)}
    expected = inputs["x"].copy()
    for (index,), row in zip(inputs["i"], inputs["u"], strict=True):
        expected[index] = row
    result = sfumato.compile(make_model([node("ScatterND", "x i u")], inputs)).run(inputs)
    np.testing.assert_array_equal(result.outputs["y"], expected)


def test_a_long_axis_is_scattered_element_by_element():
    inputs = {"x": normal(2, 5000), "i": indices(20, 2, 30), "u": normal(2, 30)}
    report = assert_computes(make_model([node("ScatterElements", "x i u", axis=1)], inputs), inputs)
    assert any("scatter" in kernel.name for kernel in report.kernels)


def test_constant_indices_of_a_box_become_one_store():
    box = np.stack(np.meshgrid([1, 2], [3, 4, 5], indexing="ij"), axis=-1)
    inputs = {"x": normal(4, 8, 5), "u": normal(2, 3, 5)}
    model = make_model([node("ScatterND", "x i u")], inputs, {"i": box})
    assert [kernel.name for kernel in assert_computes(model, inputs).kernels] == ["copy", "copy_2"]
    assert_computes(make_model([node("ScatterND", "x i u")], inputs, {"i": box[:, ::-1]}), inputs)


@pytest.mark.parametrize("reduction", ["none", "add"])
def test_an_index_outside_its_axis_is_a_fault(reduction):
    inputs = {"x": normal(5, 3), "i": np.array([[1, 2], [0, 3]]), "u": normal(2)}
    model = make_model([node("ScatterND", "x i u", reduction=reduction)], inputs)
    with pytest.raises(sfumato.Fault, match="index 3 is outside an axis of size 3"):
        sfumato.compile(model).run(inputs)


def test_the_older_scatter():
    inputs = {"x": normal(3, 5), "i": np.array([[1, 3], [0, 4], [2, 1]]), "u": normal(3, 2, seed=1)}
    assert_imports(make_model([node("Scatter", "x i u", axis=1)], inputs, opset=10), inputs)


def test_indices_that_come_from_the_sizes_may_repeat():
    model = parse("""(float[9, 40] x, float[n, 40] u) => (float y)
    <int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64[1] last = {1}> {
      shape = Shape(u)
      count = Gather(shape, zero)
      places = Range(zero, count, one)
      halves = Div(places, two)
      i = Unsqueeze(halves, last)
      y = ScatterND(x, i, u)
    }""")
    assert_computes(model, {"x": normal(9, 40), "u": normal(15, 40, seed=1)})
