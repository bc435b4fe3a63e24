"""Convolutions in each form, and stencils, against onnxruntime."""

import json
import math

import numpy as np
import pytest
from onnx_models import (
    assert_close,
    assert_computes,
    make_model,
    node,
    normal,
    pipeline_with,
    reference,
)

import sfumato
from sfumato.passes import PlanConvolutionsPass

FORMS = ("direct", "lines", "columns", "copied")
LAYERS = {
    "plain": ((2, 20, 9, 11), (24, 20, 3, 3), {"pads": [1] * 4}),
    "uneven": (
        (2, 5, 15, 17),
        (24, 5, 3, 5),
        {"pads": [1, 2, 0, 1], "strides": [2, 1], "dilations": [1, 2]},
    ),
    "unpadded": ((1, 3, 12, 10), (7, 3, 2, 3), {"strides": [2, 3], "dilations": [2, 1]}),
    "stem": ((2, 3, 30, 300), (16, 3, 7, 7), {"pads": [3] * 4, "strides": [2, 2]}),
    "groups": ((2, 64, 7, 6), (64, 16, 3, 3), {"pads": [1] * 4, "group": 4}),
    "one axis": ((2, 40, 500), (48, 40, 5), {"pads": [2, 2]}),
    "deep": ((1, 600, 5, 5), (300, 600, 3, 3), {"pads": [1] * 4}),
}


def convolution(image, filters, attributes, batch=None):
    nodes = [node("Conv", "x w b", "c", **attributes), node("Relu", "c")]
    scale = np.float32(math.prod(filters[1:]) ** -0.5)
    weights = {"w": normal(*filters) * scale, "b": normal(filters[0])}
    return make_model(nodes, {"x": (np.float32, [batch or image[0], *image[1:]])}, weights)


@pytest.mark.quick_cases(7)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("layer", LAYERS)
def test_each_form_of_a_convolution(layer, form):
    image, _, _ = LAYERS[layer]
    pipeline = pipeline_with(PlanConvolutionsPass(form))
    assert_computes(convolution(*LAYERS[layer]), {"x": normal(*image)}, pipeline=pipeline)


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("layer", ["plain", "stem"])
@pytest.mark.parametrize(
    ("target", "dtype"), [("910b2", "f16"), ("910b2", "bf16"), ("310p", "f16"), ("950", "f16")]
)
def test_one_program_convolves_any_batch_on_each_target(target, dtype, layer):
    image, _, _ = LAYERS[layer]
    runs = [{"x": normal(batch, *image[1:])} for batch in (1, 5)]
    model = convolution(*LAYERS[layer], batch="n")
    assert_computes(model, *runs, tolerance=2e-2, target=target, dtype=dtype)


def test_a_large_layer_needs_no_copy_of_its_windows():
    model = convolution((8, 64, 28, 28), (64, 64, 3, 3), {"pads": [1] * 4})
    program = sfumato.compile(model, dtype="f16")
    assert "aicore.load_patches" in str(program.module)
    image_bytes = 8 * 64 * 28 * 28 * 2
    assert program.time().workspace_bytes < 3 * image_bytes


def test_an_infinite_pixel_reaches_only_its_own_windows():
    image, _, _ = LAYERS["stem"]
    x = normal(*image)
    x[0, 1, 9, 20] = np.inf
    model = make_model(
        [node("Conv", "x w", **LAYERS["stem"][2])], {"x": x}, {"w": normal(16, 3, 7, 7)}
    )
    expected = np.isfinite(reference(model, {"x": x})["y"])
    for form in ("direct", "columns"):
        program = sfumato.compile(model, pipeline=pipeline_with(PlanConvolutionsPass(form)))
        np.testing.assert_array_equal(np.isfinite(program.run({"x": x}).outputs["y"]), expected)


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize(
    ("image", "filters", "attributes"),
    [
        ((2, 96, 14, 13), (96, 1, 3, 3), {"pads": [1] * 4, "group": 96, "strides": [2, 2]}),
        ((2, 50, 9, 11), (50, 1, 5, 5), {"pads": [2, 0, 1, 2], "group": 50}),
        ((1, 24, 9, 40), (24, 1, 3, 3), {"pads": [2] * 4, "group": 24, "dilations": [2, 2]}),
        ((1, 3, 20, 270), (3, 1, 5, 5), {"pads": [2] * 4, "group": 3}),
        ((3, 16, 300), (16, 1, 7), {"pads": [3, 3], "group": 16, "strides": [3]}),
    ],
)
def test_a_depthwise_convolution_is_a_stencil(image, filters, attributes):
    model = convolution(image, filters, attributes, batch="n")
    report = assert_computes(model, {"x": normal(*image)})
    assert any("stencil" in kernel.name for kernel in report.kernels)
    assert report.cube_utilization == 0


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("kind", ["MaxPool", "AveragePool"])
def test_padded_pooling_is_a_stencil(kind):
    inputs = {"x": normal(2, 24, 15, 14) - 3}
    pooling = node(kind, "x", kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
    report = assert_computes(make_model([pooling], inputs), inputs)
    assert any("stencil" in kernel.name for kernel in report.kernels)


def test_a_residual_block_hands_its_sums_over_in_16_bits():
    nodes = [node("MatMul", "x w", "p"), node("Add", "p r", "s"), node("Relu", "s")]
    inputs = {"x": normal(3000, 64), "r": normal(3000, 256, seed=1)}
    model = make_model(nodes, inputs, {"w": normal(64, 256) / 8})
    program = sfumato.compile(model, dtype="f16")
    assert "fixpipe f32 to f16 %scratch" in str(program.module)
    assert_close(program.run(inputs, verify=True).outputs, reference(model, inputs), 2e-3)
    assert "fixpipe f32 to f32 %scratch" in str(sfumato.compile(model).module)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("level", ["graph", "tile", "aicore"])
def test_images_and_lookups_are_saved_and_read_at_every_level(command, tmp_path, level):
    nodes = [
        node("Conv", "x w", "c", pads=[1] * 4),
        node("MaxPool", "c", "p", kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2]),
        node("GatherElements", "p i", axis=-1),
    ]
    inputs = {"x": normal(2, 32, 20, 20), "i": np.arange(6400).reshape(2, 8, 10, 40) % 10}
    model = make_model(nodes, inputs, {"w": normal(8, 32, 3, 3) / 16})
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    command("sfumato", "compile", tmp_path / "m.onnx", "--to", level, "-o", tmp_path / "m.mlir")
    names = {"graph": "convolve stencil lookup", "tile": "patches padded_load rows lookup"}
    for name in names.get(level, "load_patches vgather").split():
        assert f"{level}.{name} " in (tmp_path / "m.mlir").read_text()
    loaded = sfumato.load(tmp_path / "m.mlir")
    expected = reference(model, inputs)
    assert_close(sfumato.compile(loaded).run(inputs).outputs, expected)
    if level != "aicore":
        assert_close(loaded.evaluate(inputs), expected)


def test_a_tuning_file_from_before_kernel_forms_keeps_its_kernels(run, tmp_path):
    model = convolution(*LAYERS["plain"])
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    status, output = run("tune m.onnx --disable kernel-forms --trials 2 -o t.json")
    assert status == 0, output
    saved = json.loads((tmp_path / "t.json").read_text())
    kernels = {"matmul_add_relu": {"cores": 1}, "copy_9": {"slots": 3}, "copy": {"tile": [1, 2, 3]}}
    saved["best"] = {"kernels": kernels, "disable": []}
    (tmp_path / "t.json").write_text(json.dumps(saved))
    with pytest.raises(sfumato.InputError, match="a tile of copy has 2 sides"):
        sfumato.compile("m.onnx", tuning="t.json")

    del saved["chooses_forms"]
    (tmp_path / "t.json").write_text(json.dumps(saved))
    report = assert_computes(model, {"x": normal(*LAYERS["plain"][0])}, tuning="t.json")
    assert [x.blocks for x in report.kernels if x.name == "matmul_add_relu"] == [1]
    (warning,) = report.warnings
    assert "has choices for copy, copy_9, which fit no kernel" in warning

    assert run("tune m.onnx --trials 3 -o t.json")[0] == 0
    resumed = json.loads((tmp_path / "t.json").read_text())["trials"][1]
    assert list(resumed["choices"]["kernels"]) == ["matmul_add_relu"]
    assert resumed["time_us"] > 0
