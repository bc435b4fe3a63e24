"""Norms, softmax, activations and rotary embeddings against float64 NumPy."""

import math

import numpy as np
import pytest
from graphs import graph_model, kernel_names, softmax, type_of
from onnx_models import make_model, node, normal, pipeline_with, reference

import sfumato
from sfumato.lowering import GraphToTilePass, default_pipeline

erf = np.vectorize(math.erf)
GELUS = {
    "erf": lambda x: x * (1 + erf(x / math.sqrt(2))) / 2,
    "tanh": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
}


def run(inputs, operation, **options):
    body = f"%y = graph.{operation} : {type_of(inputs['x'])}"
    return sfumato.compile(graph_model(inputs, body), **options).run(inputs)


def layer_norm(x):
    x = x.astype(np.float64)
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


@pytest.mark.parametrize("form", GELUS)
def test_bias_and_gelu_on_a_million_elements(form):
    x = {"x": normal(1024, 1024) * 3, "bias": normal(1024)}
    body = f"""%sum = graph.add %x, %bias : f32[1024, 1024]
               %y = graph.gelu %sum form {form} : f32[1024, 1024]"""
    result = sfumato.compile(graph_model(x, body)).run(x)
    expected = GELUS[form](x["x"].astype(np.float64) + x["bias"])
    np.testing.assert_allclose(result.outputs["y"], expected, rtol=1e-4, atol=1e-5)
    assert len(result.report.kernels) == 1


def test_gelu_at_the_ends_of_the_range():
    x = np.array([np.inf, 3e38, 50, 0, -50, -3e38, np.nan], np.float32)
    y = run({"x": x}, "gelu %x form erf").outputs["y"]
    np.testing.assert_allclose(y, np.maximum(x, 0), atol=1e-9)


@pytest.mark.parametrize(
    ("shape", "kernels"),
    [((70, 768), 1), ((50, 8192), 1), ((48, 40000), 1), ((2, 300001), 2), ((5000, 10), 1)],
)
def test_layer_norm_of_rows_with_a_large_mean(shape, kernels):
    x = {"x": normal(*shape) + 1000, "scale": np.ones(shape[1], np.float32)}
    result = run(x, "layer_norm %x, %scale epsilon 1.0e-05")
    np.testing.assert_allclose(result.outputs["y"], layer_norm(x["x"]), atol=1e-3)
    assert len(result.report.kernels) == kernels


def test_layer_norm_and_gelu_move_half_the_bytes_of_the_pair(examples):
    fused, apart = (
        sfumato.compile(examples / "layer_norm_gelu.mlir", disable=off) for off in ([], ["fusion"])
    )
    x = fused.random_inputs({"batch": 1})
    expected = GELUS["tanh"](layer_norm(x["x"]) * x["scale"] + x["shift"])
    np.testing.assert_allclose(fused.run(x).outputs["y"], expected, rtol=1e-3, atol=1e-3)
    assert fused.time({"batch": 32}).gm_bytes < 0.502 * apart.time({"batch": 32}).gm_bytes


@pytest.mark.parametrize(("length", "reads"), [(4096, 1), (20000, 1), (50000, 2)])
def test_a_row_is_read_once_if_it_fits_and_twice_if_not(length, reads):
    x = {"x": normal(48, length)}
    assert run(x, "softmax %x axis 1").report.gm_bytes == (reads + 1) * x["x"].nbytes


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((3000, 7), 1),
        ((9, 300, 32), 2),
        ((4, 700, 130), 1),
        ((30000, 70), 0),
        ((3, 150001), 1),
        ((2, 40000, 3), 1),
    ],
)
def test_softmax_on_any_axis(shape, axis):
    x = {"x": normal(*shape) * 8}
    y = run(x, f"softmax %x axis {axis}").outputs["y"]
    np.testing.assert_allclose(y, softmax(x["x"], axis), rtol=5e-5, atol=1e-30)


@pytest.mark.parametrize("length", [256, 200000])
def test_a_softmax_whose_first_parts_are_all_masked(length):
    x = np.full((2, length), -np.inf, np.float32)
    x[0, -2:] = 0
    pipeline = pipeline_with(GraphToTilePass(vector_tile=(1, 64))) if length == 256 else None
    y = run({"x": x}, "softmax %x axis 1", pipeline=pipeline).outputs["y"]
    np.testing.assert_array_equal(y[0], np.where(x[0] == 0, 0.5, 0))
    assert np.isnan(y[1]).all()


def test_short_rows_share_instructions():
    report = run({"x": normal(100000, 4)}, "softmax %x axis 1").report
    assert report.time_us < 10


def test_one_long_row_is_split_and_many_are_not(examples):
    program = sfumato.compile(examples / "softmax.mlir")
    for rows, blocks in ((1, 18), (5, 35), (30, 1)):
        x = program.random_inputs({"rows": rows})
        result = program.run(x)
        np.testing.assert_allclose(result.outputs["y"], softmax(x["logits"]), rtol=2e-5)
        assert result.report.kernels[0].blocks == blocks


def test_split_reductions_that_follow_each_other_and_are_results():
    x = {"x": normal(2, 250000) + 3}
    body = """%mean = graph.mean %x axis 1 : f32[2, 1]
              %centred = graph.sub %x, %mean : f32[2, 250000]
              %size = graph.abs %centred : f32[2, 250000]
              %peak = graph.reduce %size kind max axis 1 : f32[2, 1]
              %y = graph.div %centred, %peak : f32[2, 250000]"""
    result = sfumato.compile(graph_model(x, body, "y peak")).run(x)
    centred = x["x"] - x["x"].mean(1, np.float64, keepdims=True)
    peak = np.abs(centred).max(1, keepdims=True)
    np.testing.assert_allclose(result.outputs["peak"], peak, rtol=1e-6)
    np.testing.assert_allclose(result.outputs["y"], centred / peak, atol=1e-6)
    assert [kernel.blocks for kernel in result.report.kernels] == [36] * 3


def test_a_small_kernel_that_is_alone_starts_fewer_cores(examples):
    source, dims = examples / "add_rms_norm.mlir", {"tokens": 48}
    spared = sfumato.compile(source).time(dims)
    steps = [step for step in default_pipeline() if step.name != "graph-choose-cores"]
    full = sfumato.compile(source, pipeline=steps).time(dims)
    assert spared.kernels[0].blocks < full.kernels[0].blocks == 48
    assert spared.time_us < full.time_us
    assert sfumato.compile(source).time({"tokens": 960}).kernels[0].blocks == 48


def test_a_residual_sum_and_its_norm_are_one_pass(examples):
    program = sfumato.compile(examples / "add_rms_norm.mlir")
    x = program.random_inputs({"tokens": 100})
    total = x["x"].astype(np.float64) + x["residual"].astype(np.float64)
    expected = (
        total / np.sqrt((total**2).mean(1, keepdims=True) + 1e-5) * x["scale"].astype(np.float64)
    )
    result = program.run(x)
    np.testing.assert_allclose(result.outputs["y"].astype(np.float64), expected, rtol=2**-8)
    (kernel,) = result.report.kernels
    assert kernel.gm_bytes == 4 * x["x"].nbytes + kernel.blocks * x["scale"].nbytes


def test_rope_loads_each_half_once():
    x = {"x": normal(37, 3, 128), "cos": normal(37, 3, 64), "sin": normal(37, 3, 64, seed=1)}
    result = run(x, "rope %x, %cos, %sin")
    turned = (x["x"][..., :64] + 1j * x["x"][..., 64:]) * (x["cos"] + 1j * x["sin"])
    np.testing.assert_allclose(
        result.outputs["y"], np.concatenate([turned.real, turned.imag], 2), atol=2e-6
    )
    assert result.report.gm_bytes == 3 * x["x"].nbytes


def test_rope_as_exporters_spell_it_is_one_kernel():
    x = {"x": normal(2, 3, 37, 64), "cos": normal(37, 64), "sin": normal(37, 64, seed=1)}
    nodes = [
        node("Split", "x", "low high", axis=3, num_outputs=2),
        node("Neg", "high", "minus"),
        node("Concat", "minus low", "turned", axis=3),
        node("Mul", "x cos", "a"),
        node("Mul", "turned sin", "b"),
        node("Add", "a b"),
    ]
    model = make_model(nodes, x)
    result = sfumato.compile(model).run(x)
    np.testing.assert_allclose(result.outputs["y"], reference(model, x)["y"], atol=2e-6)
    assert len(result.report.kernels) == 1


def test_results_that_overflow_l2_keep_a_share_there(target_with):
    x = {"x": normal(4096, 1024)}
    result = run(x, "neg %x", target=target_with(memory__l2_bytes=8 * 2**20))
    np.testing.assert_array_equal(result.outputs["y"], -x["x"])
    assert result.report.hbm_bytes < 2 * x["x"].nbytes - 5 * 2**20


@pytest.mark.parametrize("weights", [True, False])
@pytest.mark.parametrize("tokens", [1, 70, "n"])
def test_swiglu_loads_its_input_once_for_both_projections(tokens, weights):
    matrices = {"g": normal(300, 200) / 10, "u": normal(300, 200, seed=1) / 10}
    x = {"x": normal(257 if tokens == "n" else tokens, 200), **({} if weights else matrices)}
    nodes = [
        node("Gemm", "x g", "gate", transB=1),
        node("Gemm", "x u", "up", transB=1),
        node("Sigmoid", "gate", "share"),
        node("Mul", "gate share", "active"),
        node("Mul", "active up"),
    ]
    model = make_model(nodes, {**x, "x": (np.float32, [tokens, 200])}, matrices if weights else {})
    result = sfumato.compile(model).run(x)
    np.testing.assert_allclose(result.outputs["y"], reference(model, x)["y"], atol=2e-5, rtol=1e-5)
    assert [(k.name, k.unit) for k in result.report.kernels] == [("matmul_sigmoid_mul", "mix")]


def test_fixed_sizes_do_not_slow_swiglu_down(examples):
    """A wider tile fits at 64 tokens, but then a step of k is no whole line of the matrices."""
    source, dims = examples / "swiglu.mlir", {"tokens": 64}
    fixed = sfumato.compile(source, dims=dims).time({})
    assert fixed.time_us <= 1.01 * sfumato.compile(source).time(dims).time_us


def test_the_swiglu_composite():
    x = {"x": normal(9, 70) * 30, "up": normal(9, 70, seed=1)}
    gate = x["x"].astype(np.float64)
    result = run(x, "swiglu %x, %up")
    np.testing.assert_allclose(
        result.outputs["y"], gate / (1 + np.exp(-gate)) * x["up"], rtol=1e-5, atol=1e-30
    )
    assert len(kernel_names(result.report)) == 1


@pytest.mark.parametrize(("shape", "axis"), [((4, 10), 1), ((4, 130_000), 1), ((70, 4, 9), 0)])
def test_argmax_takes_the_first_of_equals_and_of_nans(shape, axis):
    x = np.round(normal(*shape) * 2)
    lines = np.moveaxis(x, axis, -1)
    lines[1], lines[2, ..., [5, 7]], lines[3, ..., -1] = -np.inf, np.nan, np.inf
    expected = x.argmax(axis, keepdims=True)
    body = f"%y = graph.argmax %x axis {axis} : {type_of(expected)}"
    result = sfumato.compile(graph_model({"x": x}, body)).run({"x": x})
    np.testing.assert_array_equal(result.outputs["y"], expected)
