"""Models that JAX and torch-mlir exported, against their own results and against ONNX.

benchmarks/export_stablehlo.py and export_torch_mlir.py wrote the files in exported/.
"""

import math
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from onnx_models import make_model, node, reference

import sfumato

EXPORTED = Path(__file__).with_name("exported")


def arrays_of(name):
    return dict(np.load(EXPORTED / f"{name.partition('-')[0]}.npz"))


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("path", sorted(EXPORTED.glob("*.mlir")), ids=lambda path: path.stem)
def test_values_are_those_of_the_exporter_at_every_batch(path):
    arrays = arrays_of(path.stem)
    program = sfumato.compile(path)
    for case in (0,) if "static" in path.stem else (0, 1):
        result = program.run({"arg0" if "torch" in path.stem else "x": arrays[f"{case}/x"]})
        assert list(result.outputs) == [f"output{n}" for n in range(len(result.outputs))]
        for number, actual in enumerate(result.outputs.values()):
            expected = arrays[f"{case}/{number}"]
            assert actual.dtype == expected.dtype
            np.testing.assert_allclose(
                actual, expected, rtol=1e-5, atol=1e-4, err_msg=f"output {number}"
            )


@pytest.mark.parametrize(
    ("name", "composites"),
    [
        ("mlp", {"gelu": 1, "softmax": 1}),
        ("block", {"layer_norm": 2, "gelu": 1, "softmax": 1}),
        ("decoder", {"rms_norm": 1, "layer_norm": 1, "softmax": 1, "sigmoid": 1}),
        ("torch-static", {"layer_norm": 1, "gelu": 1, "softmax": 1}),
        ("torch-generic", {"layer_norm": 1, "gelu": 1, "softmax": 1}),
    ],
)
def test_decomposed_forms_are_recognised(name, composites):
    module = sfumato.load(EXPORTED / f"{name}.mlir").module
    counts = Counter(op.name.removeprefix("graph.") for op in module.walk())
    assert {kind: counts[kind] for kind in composites} == composites
    assert not counts["tanh"] + counts["erf"] + counts["sqrt"]


@pytest.mark.parametrize("name", ["block", "decoder"])
def test_attention_reaches_its_kernel(name):
    assert "schedule<attention" in str(
        sfumato.compile(EXPORTED / f"{name}.mlir", to="graph").module
    )


def dense(x, layer, y):
    return [node("MatMul", f"{x} {layer}.kernel", f"{y}.0"), node("Add", f"{y}.0 {layer}.bias", y)]


def layer_norm(x, layer, y):
    return node("LayerNormalization", f"{x} {layer}.scale {layer}.bias", y, epsilon=1e-6)


def onnx_twin(name, arrays):
    """The same model, in the nodes that an ONNX exporter would write."""
    weights = {
        key.replace("MultiHeadDotProductAttention_0.", ""): x
        for key, x in arrays.items()
        if "/" not in key
    }
    if name == "mlp":
        nodes = [
            *dense("x", "Dense_0", "a"),
            node("Gelu", "a", "b", approximate="tanh"),
            *dense("b", "Dense_1", "c"),
        ]
        nodes += [node("Relu", "c", "d"), *dense("d", "Dense_2", "e"), node("Softmax", "e")]
    elif name == "block":
        nodes = [layer_norm("x", "LayerNorm_0", "n")]
        for part, order in {
            "query": [0, 2, 1, 3],
            "key": [0, 2, 3, 1],
            "value": [0, 2, 1, 3],
        }.items():
            weights[f"{part}.kernel"] = weights[f"{part}.kernel"].reshape(32, 32)
            weights[f"{part}.bias"] = weights[f"{part}.bias"].reshape(32)
            nodes += [
                *dense("n", part, f"{part}1"),
                node("Reshape", f"{part}1 heads", f"{part}2"),
                node("Transpose", f"{part}2", part, perm=order),
            ]
        weights |= {
            "out.kernel": weights["out.kernel"].reshape(32, 32),
            "heads": np.array([0, 16, 2, 16]),
            "rows": np.array([0, 16, 32]),
            "root": np.float32(4),
        }
        nodes += [
            node("Div", "query root", "q"),
            node("MatMul", "q key", "s"),
            node("Softmax", "s", "p"),
            node("MatMul", "p value", "o"),
        ]
        nodes += [
            node("Transpose", "o", "t", perm=[0, 2, 1, 3]),
            node("Reshape", "t rows", "r"),
            *dense("r", "out", "a"),
            node("Add", "x a", "h"),
        ]
        nodes += [
            layer_norm("h", "LayerNorm_1", "m"),
            *dense("m", "Dense_0", "u"),
            node("Gelu", "u", "g"),
            *dense("g", "Dense_1", "d"),
            node("Add", "h d"),
        ]
    else:
        weights |= {
            f"Conv_{n}.kernel": weights[f"Conv_{n}.kernel"].transpose(3, 2, 0, 1) for n in (0, 1)
        }
        window = {"kernel_shape": [2, 2], "strides": [2, 2]}
        nodes = [
            node("Transpose", "x", "i", perm=[0, 3, 1, 2]),
            node("Conv", "i Conv_0.kernel Conv_0.bias", "a", pads=[1] * 4),
            node("Relu", "a", "b"),
        ]
        nodes += [
            node("MaxPool", "b", "c", **window),
            node("Conv", "c Conv_1.kernel Conv_1.bias", "d", strides=[2, 2], auto_pad="SAME_UPPER"),
            node("Relu", "d", "e"),
        ]
        nodes += [
            node("AveragePool", "e", "f", **window),
            node("Transpose", "f", "g", perm=[0, 2, 3, 1]),
            node("Flatten", "g", "h"),
            *dense("h", "Dense_0", "y"),
        ]
    return make_model(nodes, {"x": (np.float32, ("batch", *arrays["0/x"].shape[1:]))}, weights)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mlp", "block", "cnn"])
def test_a_model_takes_the_time_that_it_takes_through_onnx(name):
    arrays = arrays_of(name)
    twin = onnx_twin(name, arrays)
    np.testing.assert_allclose(reference(twin, {"x": arrays["1/x"]})["y"], arrays["1/0"], atol=1e-4)
    ours, theirs = sfumato.compile(EXPORTED / f"{name}.mlir"), sfumato.compile(twin)
    for batch in (1, 8, 256):
        assert ours.time({"batch": batch}).time_us == pytest.approx(
            theirs.time({"batch": batch}).time_us, rel=0.1
        )


def test_reports_use_the_names_of_the_layers():
    report = sfumato.compile(EXPORTED / "mlp.mlir").time({"batch": 4})
    assert "Mlp/Dense_1/dot_general" in {node for kernel in report.kernels for node in kernel.nodes}


def test_a_file_as_windows_saves_it_runs_and_its_conversion_too(run, tmp_path):
    text = (EXPORTED / "mlp.mlir").read_text()
    (tmp_path / "m.MLIR").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert run("opt m.MLIR -p convert-stablehlo-to-graph -o graph.mlir")[0] == 0
    for name in ("m.MLIR", "graph.mlir"):
        assert run(f"run {name} --dim batch=3 -o {name}.npz")[0] == 0
    direct, converted = (
        np.load(tmp_path / f"{x}.npz")["output0"] for x in ("m.MLIR", "graph.mlir")
    )
    np.testing.assert_allclose(converted, direct, atol=1e-6)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("seed", range(4))
def test_damaged_text_is_refused_without_a_traceback(seed):
    text = (EXPORTED / ("cnn.mlir", "torch-dynamic.mlir")[seed % 2]).read_text()
    text = re.sub(r'(dense<)("0x\w+"|\[[^>]{40,}\])', r"\g<1>0.5", text)
    tokens = list(re.finditer(r"\w+|\S", text.rpartition("return")[0]))
    random = np.random.default_rng(seed)
    refused = 0
    for _ in range(25):
        damaged, other = random.choice(tokens, 2)
        try:
            sfumato.parse(
                text[: damaged.start()] + other[0] * random.integers(2) + text[damaged.end() :]
            )
        except sfumato.InputError:
            refused += 1
    assert refused > 12


def test_erfc_keeps_its_tail():
    text = "func.func @main(%x: tensor<6xf32>) -> tensor<6xf32> {\n%y = chlo.erfc %x : tensor<6xf32> -> tensor<6xf32>\nreturn %y : tensor<6xf32>\n}"
    x = np.array([-3, -0.5, 0, 1, 4.5, 8], np.float32)
    (y,) = sfumato.compile(text).run({"x": x}).outputs.values()
    np.testing.assert_allclose(y, [math.erfc(value) for value in x], rtol=2e-5)
