"""Integer matmuls are exact, and each scheme computes what its definition says."""

import json

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from graphs import graph_model, kernel_names
from minilm_inputs import PARIS
from onnx_models import make_model, node, normal, run

import sfumato
from sfumato.frontends.huggingface.repository import download

F8 = ml_dtypes.float8_e4m3fn


def extremes(dtype, *shape, seed=0):
    """Mostly the ends of the range."""
    limits, rng = np.iinfo(dtype), np.random.default_rng([seed, *shape])
    ends = rng.choice([limits.min, limits.max], shape)
    return np.where(
        rng.random(shape) < 0.7, ends, rng.integers(limits.min, limits.max, shape)
    ).astype(dtype)


@pytest.mark.parametrize(
    ("a_type", "b_type", "a_shape", "b_shape", "zero_shapes", "known"),
    [
        (np.uint8, np.int8, (33, 2049), (2049, 47), ((), (47,)), "b zb"),
        (np.uint8, np.uint8, (17, 100), (100, 300), ((17,), (300,)), ""),
        (np.int8, np.uint8, (2, 3, 5, 31), (3, 31, 9), ((), ()), "za zb"),
        (np.int8, np.int8, (1, 4100), (4100, 1), ((1,), (1,)), "b"),
        (np.uint8, np.int8, (65,), (65, 7), ((), ()), ""),
    ],
)
@pytest.mark.parametrize("target", ["910b2", "950", "310p"])
@pytest.mark.quick_cases(5)
def test_integer_matmuls_are_exact(a_type, b_type, a_shape, b_shape, zero_shapes, known, target):
    x = {"a": extremes(a_type, *a_shape), "b": extremes(b_type, *b_shape)}
    x |= {
        "za": extremes(a_type, *zero_shapes[0], seed=1),
        "zb": extremes(b_type, *zero_shapes[1], seed=2),
    }
    za = x["za"].reshape(-1, 1) if zero_shapes[0] else x["za"]
    expected = (x["a"].astype(np.int64) - za) @ (x["b"].astype(np.int64) - x["zb"])
    constants = {name: x.pop(name) for name in known.split()}
    model = make_model([node("MatMulInteger", "a b za zb")], x, constants)
    np.testing.assert_array_equal(
        run(model, x, target=target).outputs["y"], expected.astype(np.int32), strict=True
    )


def test_a_sum_beyond_f32_is_exact_with_named_sizes():
    x = {"a": np.full((3, 30001), 255, np.uint8), "b": np.full((30001, 5), -128, np.int8)}
    inputs = {"a": (np.uint8, ["m", "k"]), "b": (np.int8, ["k", 5])}
    model = make_model(
        [node("MatMulInteger", "a b za zb")], inputs, {"za": np.uint8(2), "zb": np.int8(127)}
    )
    np.testing.assert_array_equal(run(model, x).outputs["y"], np.full((3, 5), 253 * -255 * 30001))


def test_every_f8_converts_as_the_format_says():
    every = np.arange(256, dtype=np.uint8).view(F8).astype(np.float32)
    ordered = np.sort(every[np.isfinite(every)])
    between = (ordered[1:] + ordered[:-1]) / 2
    x = np.concatenate(
        [every, between, np.nextafter(between, 0), np.nextafter(between, 999), [464, 465, 1e9]]
    ).astype(np.float32)
    body = f"%q = graph.cast %x : f8[{len(x)}]\n%y = graph.cast %q : f32[{len(x)}]"
    y = sfumato.compile(graph_model({"x": x}, body), "950").run({"x": x}).outputs["y"]
    np.testing.assert_array_equal(y, x.astype(F8).astype(np.float32))


def by_definition(x, w, scheme):
    def rounded(values, axis):
        scale = np.abs(values).max(axis, keepdims=True) / np.float32(
            448 if scheme == "fp8" else 127
        )
        steps = values / np.where(scale, scale, 1)
        return (steps.astype(F8) if scheme == "fp8" else np.rint(steps)).astype(np.float64) * scale

    return (x.astype(np.float16) if scheme == "w8a16" else rounded(x, -1)) @ rounded(w, 0)


SCHEMES = [
    ("w8a16", "910b2"),
    ("w8a16", "950"),
    ("w8a16", "310p"),
    ("w8a8", "910b2"),
    ("w8a8", "310p"),
    ("fp8", "950"),
]


@pytest.mark.parametrize(("scheme", "target"), SCHEMES)
@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.quick_cases(3)
def test_a_scheme_follows_its_definition(scheme, target, transposed):
    w, bias = normal(777, 301) * np.exp(3 * normal(301)), normal(301)
    w[:, 5] = 0
    constants = {"w": w.T.copy() if transposed else w, "bias": bias}
    model = make_model(
        [node("Gemm", "x w bias", transB=transposed)], {"x": (np.float32, ["m", 777])}, constants
    )
    program = sfumato.compile(model, target, quantize=scheme)
    for rows in (1, 3, 270):
        x = normal(rows, 777) * np.exp(normal(rows, 1))
        x[1:2] = 0
        expected, y = by_definition(x, w, scheme), program.run({"x": x}).outputs["y"]
        assert np.all(np.abs(y - expected - bias) <= 1e-5 * (np.abs(x) @ np.abs(w) / 10 + 1))


@pytest.mark.parametrize(
    "options", [{}, {"disable": ["fusion"]}, {"dims": {"m": 1}}, {"dtype": "bf16"}]
)
@pytest.mark.quick_cases(1)
def test_hbm_sees_only_bytes_of_a_w8a16_weight(options):
    nodes = [node("MatMul", "x g", "a"), node("MatMul", "x u", "b"), node("Mul", "a b")]
    weights = {name: np.ones((2048, 4096), np.float32) for name in "gu"}
    program = sfumato.compile(
        make_model(nodes, {"x": (np.float32, ["m", 2048])}, weights), quantize="w8a16", **options
    )
    report = program.time({"m": 1})
    assert 1 <= report.hbm_bytes / (2 * 2048 * 4096) < 1.05
    assert sum(kernel.gm_bytes > 2048 * 4096 for kernel in report.kernels) <= 2, "no wide copy"


@pytest.mark.parametrize("off", [[], ["dataflow-sync"], ["dataflow-sync", "scoped-sync"]])
@pytest.mark.slow
def test_weights_are_widened_during_a_barrier_without_a_race(off):
    """The kernels lay their scratch out differently, and the last leaves cores without work."""
    weights = {"u": normal(1100, 2500) / 30, "v": normal(2500, 900) / 50, "w": normal(900, 70) / 30}
    nodes = [node("MatMul", "x u", "a"), node("MatMul", "a v", "b"), node("MatMul", "b w")]
    x = {"x": normal(3, 1100)}
    model = make_model(nodes, x, weights)
    early, late = (
        run(model, x, quantize="w8a16", disable=[*off, *more]) for more in ([], ["early-start"])
    )
    expected = x["x"]
    for weight in weights.values():
        expected = by_definition(expected, weight, "w8a16")
    np.testing.assert_allclose(early.outputs["y"], expected, atol=5e-3)
    np.testing.assert_array_equal(early.outputs["y"], late.outputs["y"])
    assert early.report.race_check == "clean"
    assert early.report.time_us < late.report.time_us


def test_a_norm_quantises_its_own_result_once_for_all_readers():
    nodes = [
        node("LayerNormalization", "x s", "n"),
        node("MatMul", "n w", "y"),
        node("MatMul", "n v", "z"),
    ]
    constants = {"s": normal(64), "w": normal(64, 96), "v": normal(64, 32)}
    model = make_model(nodes, {"x": (np.float32, ["m", 64])}, constants, ("y", "z"))
    report = sfumato.compile(model, quantize="w8a8").time({"m": 50})
    assert [kernel.unit for kernel in report.kernels] == ["vector", "mix", "mix"], kernel_names(
        report
    )


@pytest.mark.parametrize("to", ["graph", "aicore"])
def test_quantised_ir_saves_and_runs_the_same(tmp_path, to):
    x = {"x": normal(5, 40) * 300}
    model = make_model([node("MatMul", "x w")], x, {"w": normal(40, 24) / 1e4})
    expected = run(model, x, quantize="w8a8").outputs["y"]
    sfumato.compile(model, quantize="w8a8", to=to).save(tmp_path / "q.mlir")
    np.testing.assert_array_equal(run(tmp_path / "q.mlir", x).outputs["y"], expected)
    if to == "graph":
        np.testing.assert_allclose(
            run(tmp_path / "q.mlir", x, dtype="f16").outputs["y"], expected, atol=0.02
        )


def test_a_dequantised_weight_of_a_model_stays_8_bits():
    constants = {
        "w": extremes(np.uint8, 512, 1024),
        "s": np.abs(normal(1024)) / 100,
        "z": extremes(np.uint8, 1024),
    }
    x = {"x": normal(7, 512)}
    model = make_model(
        [node("DequantizeLinear", "w s z", "d"), node("MatMul", "x d")], x, constants
    )
    result = run(model, x)
    expected = x["x"] @ ((constants["w"].astype(np.float64) - constants["z"]) * constants["s"])
    np.testing.assert_allclose(result.outputs["y"], expected, atol=1e-3)
    assert len(result.report.kernels) == 1


def sentences():
    ids = np.array([PARIS, [101, 2023, 2003, 1037, 3231, 102, 0, 0, 0]])
    return {
        "input_ids": ids,
        "attention_mask": (ids > 0).astype(np.int64),
        "token_type_ids": 0 * ids,
    }


def worst_cosine(path, **options):
    x = sentences()
    hidden = [
        run(path, x, **options).outputs["last_hidden_state"],
        onnxruntime.InferenceSession(path).run(None, x)[0],
    ]
    a, b = ((h * x["attention_mask"][..., None]).sum(1) for h in hidden)
    return ((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)).min()


@pytest.mark.parametrize(
    ("scheme", "target", "minimum"),
    [("w8a16", "910b2", 0.999), ("w8a8", "910b2", 0.98), ("fp8", "950", 0.98)],
)
@pytest.mark.slow
def test_minilm_keeps_its_embeddings(minilm_path, scheme, target, minimum):
    assert minimum <= worst_cosine(minilm_path, target=target, quantize=scheme) < 1 - 1e-6


@pytest.mark.slow
def test_the_hubs_quantised_minilm_runs_as_it_is(minilm_path):
    assert worst_cosine(download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")) >= 0.99


def test_f16_storage_keeps_raw_sums_and_scales_wide():
    nodes = [
        node("DynamicQuantizeLinear", "x", "q s z"),
        node("MatMulInteger", "q w z", "sums"),
        node("Cast", "sums", "wide", to=onnx.TensorProto.FLOAT),
        node("Mul", "s ws", "scale"),
        node("Mul", "wide scale"),
    ]
    x = {"x": np.abs(normal(4, 300)).astype(np.float16).astype(np.float32) / 64}
    model = make_model(nodes, x, {"w": np.full((300, 20), 127, np.int8), "ws": np.float32(1e-4)})
    # Not onnxruntime: on a CPU without VNNI its pairs of u8 x i8 products saturate at 16 bits.
    scale = x["x"].max().astype(np.float64) / 255
    expected = np.rint(x["x"] / scale) @ np.full((300, 20), 127) * scale * 1e-4
    for off in ([], ["fusion"]):
        y = run(model, x, dtype="f16", disable=off).outputs["y"]
        np.testing.assert_allclose(y, expected, rtol=2e-3)


def test_run_reports_the_price_beside_the_gain(command, tmp_path):
    x, w = {"x": normal(9, 256)}, normal(256, 512)
    onnx.save(make_model([node("MatMul", "x w")], x, {"w": w}), tmp_path / "m.onnx")
    np.savez(tmp_path / "x.npz", **x)
    done = command(
        "sfumato",
        "run",
        "m.onnx",
        "--inputs",
        "x.npz",
        "--quantize",
        "w8a8",
        "--error",
        "--json",
        "r.json",
    )
    against = json.loads((tmp_path / "r.json").read_text())["against"]
    exact = x["x"].astype(np.float64) @ w
    assert against["outputs"]["y"]["max_abs_error"] == pytest.approx(
        np.abs(by_definition(x["x"], w, "w8a8") - exact).max(), rel=1e-3
    )
    assert 0.999 < against["outputs"]["y"]["cosine"] < 1
    assert f"{against['time_us']:.2f} us" in done.stdout
    assert command("sfumato", "run", "m.onnx", "--error").returncode == 2


def test_what_cannot_be_quantised_is_refused(examples):
    model = make_model([node("MatMul", "x w")], {"x": normal(2, 40)}, {"w": normal(40, 8)})
    with pytest.raises(
        sfumato.InputError,
        match=r"910b2 has no f8 matmul; use w8a16 or w8a8, or a target that has: 950",
    ):
        sfumato.compile(model, quantize="fp8")
    with pytest.raises(
        sfumato.InputError, match="no matmul of this model has a matrix of float weights"
    ):
        sfumato.compile(examples / "softmax.mlir", quantize="w8a8")
    model = make_model(
        [node("MatMul", "x w")], {"x": normal(2, 40)}, {"w": normal(40, 8) + np.float32(np.inf)}
    )
    with pytest.raises(sfumato.InputError, match="weight 'w' is not finite"):
        run(model, {"x": normal(2, 40)}, quantize="w8a16")
