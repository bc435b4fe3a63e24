"""Resize, GridSample and the further convolutions, against onnxruntime."""

import itertools

import numpy as np
import pytest
from onnx_models import assert_computes, assert_imports, make_model, node, normal

import sfumato

IMAGE = {"x": normal(2, 3, 7, 10)}
COORDINATES = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")


def resize(inputs=IMAGE, sizes=None, scales=None, **attributes):
    given = {"s": np.array(sizes)} if scales is None else {"s": np.array(scales, np.float32)}
    operands = "x _ _ s" if scales is None else "x _ s"
    return make_model([node("Resize", operands, **attributes)], inputs, given)


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize_in_every_mode(mode, coordinates):
    for sizes in ([2, 3, 14, 30], [2, 3, 3, 13], [2, 3, 1, 4]):
        model = resize(sizes=sizes, mode=mode, coordinate_transformation_mode=coordinates)
        assert_imports(model, IMAGE)


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
def test_nearest_breaks_ties_as_asked(rounding):
    for coordinates, scales in itertools.product(COORDINATES, ([1, 1, 2, 0.5], [1, 1, 1.7, 3])):
        settings = {"nearest_mode": rounding, "coordinate_transformation_mode": coordinates}
        assert_imports(resize(scales=scales, **settings), IMAGE)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_an_antialiased_resize_runs(mode):
    image = {"x": normal(1, 3, 40, 50)}
    model = resize(image, [1, 3, 9, 12], mode=mode, antialias=1, exclude_outside=1)
    assert_computes(model, image)


def test_repeating_pixels_needs_no_numbers_for_the_sizes():
    model = resize({"x": (np.float32, ["n", 3, "h", "w"])}, scales=[1, 1, 2, 3])
    assert sfumato.load(model).needs is None
    assert_computes(model, IMAGE, {"x": normal(1, 3, 2, 5)})


def test_interpolation_takes_any_size_of_image():
    model = resize({"x": (np.float32, ["n", 3, "h", "w"])}, scales=[1, 1, 2, 1.5], mode="linear")
    assert_computes(model, IMAGE, {"x": normal(1, 3, 2, 5)})


def test_a_constant_is_resized_at_import():
    constants = {"x": normal(1, 8, 5, 5), "s": np.array([1, 8, 9, 9])}
    nodes = [node("Resize", "x _ _ s", "r", mode="cubic"), node("Add", "r a")]
    inputs = {"a": normal(1, 8, 9, 9)}
    report = assert_computes(make_model(nodes, inputs, constants), inputs)
    assert [kernel.name for kernel in report.kernels] == ["add"]


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample_far_outside_the_image(mode, padding):
    inputs = {**IMAGE, "g": 2 * normal(2, 4, 6, 2)}
    for aligns in (0, 1):
        settings = {"mode": mode, "padding_mode": padding, "align_corners": aligns}
        assert_imports(make_model([node("GridSample", "x g", **settings)], inputs), inputs)


def test_grid_sample_with_every_size_named():
    declared = {"x": (np.float32, ["n", 3, "h", "w"]), "g": (np.float32, ["n", "a", "b", 2])}
    model = make_model([node("GridSample", "x g")], declared)
    assert sfumato.load(model).needs is None
    large = {"x": normal(1, 3, 50, 60), "g": normal(1, 9, 9, 2)}
    assert_computes(model, {**IMAGE, "g": normal(2, 4, 6, 2)}, large)


def test_an_infinity_outside_the_samples_stays_out_of_them():
    inputs = {"x": normal(1, 1, 4, 4), "g": np.full((1, 1, 2, 2), -3, np.float32)}
    inputs["x"][0, 0, 0, 0] = np.inf
    assert_computes(make_model([node("GridSample", "x g")], inputs), inputs)


def random_transposed_convolution(seed):
    rng = np.random.default_rng(seed)
    rank = int(rng.integers(1, 3))
    groups = int(rng.choice([1, 1, 2, 4]))
    window, strides = rng.integers(1, 5, (2, rank))
    inputs = {"x": normal(2, 4, *rng.integers(3, 7, rank))}
    each = int(rng.integers(1, 4))
    settings = {
        "group": groups,
        "strides": strides.tolist(),
        "dilations": rng.choice([1, 1, 2], rank).tolist(),
        "pads": rng.integers(0, 2, 2 * rank).tolist(),
        "output_padding": rng.integers(0, strides).tolist(),
    }
    constants = {"w": normal(4, each, *window), "b": normal(each * groups)}
    return make_model([node("ConvTranspose", "x w b", **settings)], inputs, constants), inputs


def test_random_transposed_convolutions():
    for seed in range(60):
        assert_imports(*random_transposed_convolution(seed))


@pytest.mark.parametrize(("window", "stride"), [(4, 2), (3, 2)])
def test_a_transposed_convolution_runs_with_a_named_batch(window, stride):
    settings = {"strides": [stride] * 2, "pads": [1] * 4}
    constants = {"w": normal(24, 16, window, window), "b": normal(16)}
    declared = {"x": (np.float32, ["n", 24, 9, 9])}
    model = make_model([node("ConvTranspose", "x w b", **settings)], declared, constants)
    assert_computes(model, {"x": normal(2, 24, 9, 9)})


@pytest.mark.parametrize("groups", [1, 2, 8])
@pytest.mark.parametrize("weights", [np.uint8, np.int8])
def test_an_integer_convolution_pads_with_its_zero_point(weights, groups):
    rng = np.random.default_rng(0)
    inputs = {"x": rng.integers(0, 256, (2, 8, 9, 9), np.uint8), "xz": np.array(77, np.uint8)}
    constants = {"w": rng.integers(0, 100, (16, 8 // groups, 3, 3), weights), "wz": weights(31)}
    convolution = node("ConvInteger", "x w xz wz", pads=[1] * 4, strides=[1, 2], group=groups)
    assert_computes(make_model([convolution], inputs, constants), inputs)


def test_the_older_upsample():
    inputs = {"x": normal(1, 2, 3, 4)}
    upsample = node("Upsample", "x scales", mode="linear")
    model = make_model([upsample], inputs, {"scales": np.float32([1, 1, 2, 3])}, opset=9)
    assert_imports(model, inputs)


def test_a_quantised_convolution():
    rng = np.random.default_rng(0)
    inputs = {"x": rng.integers(0, 128, (2, 3, 7, 7), np.uint8)}
    constants = {
        "x_scale": np.float32(0.25),
        "x_zero": np.uint8(60),
        "w": rng.integers(-9, 9, (4, 3, 3, 3), np.int8),
        "w_scale": np.float32([0.5, 0.25, 0.125, 0.5]),
        "w_zero": np.zeros(4, np.int8),
        "y_scale": np.float32(4),
        "y_zero": np.uint8(128),
        "bias": np.int32([5, -70, 0, 300]),
    }
    convolution = node("QLinearConv", " ".join([*inputs, *constants]), pads=[1] * 4)
    assert_computes(make_model([convolution], inputs, constants), inputs)
