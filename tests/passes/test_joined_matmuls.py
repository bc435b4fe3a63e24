"""Joined projections and small feed-forward blocks keep their values, however they are stored."""

import json

import numpy as np
import pytest
from graphs import kernel_names
from llamas import reference_logits, write_checkpoint
from onnx_models import make_model, node, normal, reference

import sfumato

IDS = np.array([[5, 17, 80, 3, 44]])


def logits(program):
    return program.run({"input_ids": IDS}).outputs["logits"]


@pytest.mark.parametrize("kind", ["llama", "qwen2"])
@pytest.mark.quick_cases(1)
def test_joined_projections_keep_the_logits(tmp_path, kind):
    config, tensors = write_checkpoint(tmp_path, kind, hidden_size=64)
    joined, apart = (sfumato.compile(tmp_path, disable=off) for off in ([], ["join-matmuls"]))
    dims = {"batch": 1, "seq": 5}
    assert len(joined.time(dims).kernels) < len(apart.time(dims).kernels)
    expected = reference_logits(config, tensors, IDS[0])[-1]
    np.testing.assert_allclose(logits(joined).ravel(), expected, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("level", ["graph", "aicore"])
@pytest.mark.parametrize("quantize", [None, "w8a16"])
def test_joined_weights_are_saved_and_loaded(tmp_path, level, quantize):
    write_checkpoint(tmp_path / "llama", hidden_size=64)
    options = {"dtype": "f16", "quantize": quantize}
    sfumato.compile(tmp_path / "llama", to=level, **options).save(tmp_path / "m.mlir")
    assert " along " in (tmp_path / "m.mlir").read_text()
    loaded = logits(sfumato.compile(tmp_path / "m.mlir"))
    np.testing.assert_array_equal(loaded, logits(sfumato.compile(tmp_path / "llama", **options)))
    # Apart, a quantised matmul's kernel takes on the rotation too, and rounds once less.
    apart = sfumato.compile(tmp_path / "llama", disable=["join-matmuls"], **options)
    np.testing.assert_allclose(loaded, logits(apart), atol=0.02 if quantize else 0)


def block(rows, activation="Gelu"):
    nodes = [
        node("MatMul", "x up", "wide"),
        node("Add", "wide bias", "biased"),
        node(activation, "biased", "active"),
        node("MatMul", "active down", "narrow"),
        node("Add", "narrow x", "y"),
    ]
    weights = {"up": normal(24, 70) / 5, "bias": normal(70), "down": normal(70, 24, seed=1) / 8}
    return make_model(nodes, {"x": normal(rows, 24)}, weights), {"x": normal(rows, 24)}


@pytest.mark.parametrize("rows", [1, 37, 128])
def test_a_small_block_stays_in_one_group(rows):
    model, x = block(rows)
    result = sfumato.compile(model).run(x)
    assert kernel_names(result.report) == ["feed_forward"]
    np.testing.assert_allclose(result.outputs["y"], reference(model, x)["y"], atol=1e-5)
    apart = sfumato.compile(model, disable=["join-matmuls"]).run(x)
    assert result.report.time_us < apart.report.time_us


@pytest.mark.parametrize(("rows", "activation"), [(1000, "Gelu"), (8, "Relu")])
def test_many_rows_or_a_relu_are_faster_in_two_kernels(rows, activation):
    assert len(sfumato.compile(block(rows, activation)[0]).time().kernels) == 2


def test_a_tuning_file_from_before_the_switch_keeps_its_kernels(run, tmp_path):
    sfumato.compile(block(8)[0], pipeline=[]).save(tmp_path / "m.mlir")
    status, output = run("tune m.mlir --disable join-matmuls --trials 3 -o t.json")
    assert status == 0, output
    saved = json.loads((tmp_path / "t.json").read_text())
    del saved["joins_matmuls"]
    saved["best"] = {"kernels": {"matmul_add": {"cores": 1}}, "disable": []}
    (tmp_path / "t.json").write_text(json.dumps(saved))
    report = sfumato.compile("m.mlir", tuning="t.json").time()
    assert kernel_names(report)[-1] == "matmul_add"
    assert report.kernels[-1].blocks == 1
