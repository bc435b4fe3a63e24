"""Huge, infinite and NaN values give what onnxruntime gives, whatever the compiler rewrites."""

import numpy as np
import pytest
from onnx_models import make_model, node, normal, parse, reference

import sfumato


@pytest.mark.parametrize("function", ["Sin", "Cos"])
def test_sines_of_any_magnitude(function):
    rng = np.random.default_rng(0)
    x = (rng.standard_normal(4000) * 10 ** rng.uniform(-3, 37, 4000)).astype(np.float32)
    x[:6] = 3e6, 1e7, 1e8, np.finfo(np.float32).max, np.inf, np.nan
    program = sfumato.compile(parse(f"(float[n] x) => (float[n] y) {{ y = {function}(x) }}"))
    with np.errstate(invalid="ignore"):
        expected = getattr(np, function.lower())(x.astype(np.float64))
    np.testing.assert_allclose(program.run({"x": x}).outputs["y"], expected, atol=2e-6)


def test_powers_of_special_values():
    values = np.float32([0, -0.0, 1, -1, 0.5, -0.5, 2, -2, 3, -3, np.inf, -np.inf, np.nan])
    inputs = {"a": values[:, None], "b": values}
    y = sfumato.compile(make_model([node("Pow", "a b")], inputs)).run(inputs).outputs["y"]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(y, inputs["a"] ** inputs["b"], rtol=1e-5)


def causal_attention(inputs, hidden):
    count = inputs["q"].shape[1]
    mask = np.triu(np.full((count, count), hidden, np.float32), 1)
    nodes = [
        node("MatMul", "q k", "scores"),
        node("Add", "scores mask", "masked"),
        node("Softmax", "masked", "p"),
        node("MatMul", "p v"),
    ]
    return make_model(nodes, inputs, {"mask": mask})


def whole_numbers(*shape):
    """Their products are exact, so even huge scores give the same probabilities everywhere."""
    return np.round(normal(*shape))


@pytest.mark.parametrize("count", [40, 600])
@pytest.mark.parametrize("hidden", [-65504.0, -1e9, -np.inf])
def test_a_mask_that_is_added_hides_no_huge_score_and_no_nan(count, hidden):
    usual = {
        "q": whole_numbers(2, count, 16),
        "k": whole_numbers(2, 16, count),
        "v": normal(2, count, 16),
    }
    model = causal_attention(usual, hidden)
    program = sfumato.compile(model)
    with_nan = usual["k"].copy()
    with_nan[1, 3, -1] = np.nan
    for changes in ({}, {"q": usual["q"] * 2**14}, {"k": with_nan}):
        inputs = usual | changes
        y = program.run(inputs).outputs["y"]
        np.testing.assert_allclose(y, reference(model, inputs)["y"], atol=2e-5)
