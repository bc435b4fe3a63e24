"""ONNX as it is really exported: shapes as inputs, functions, external weights, images."""

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx_models import make_model, node, normal, reference

import sfumato


def agrees(program, model, inputs, tolerance=1e-5):
    result = program.run(inputs)
    for name, expected in reference(model, inputs).items():
        assert result.outputs[name].shape == expected.shape
        np.testing.assert_allclose(result.outputs[name], expected, rtol=tolerance, atol=tolerance)
    return result.report


def shaped_by_inputs():
    nodes = [node("Reshape", "x shape", "a"), node("ReduceSum", "a axes")]
    return make_model(
        nodes, {"x": (np.float32, ["n"]), "shape": (np.int64, [2]), "axes": (np.int64, [1])}
    )


def test_inputs_that_hold_shapes_are_bound_by_each_run():
    model, passes = shaped_by_inputs(), []
    program = sfumato.compile(model, on_pass=passes.append)
    inputs = {"x": normal(12), "shape": np.array([3, 4]), "axes": np.array([0])}
    for shape in ([3, 4], [2, -1], [3, 4]):
        inputs["shape"][:] = shape
        agrees(program, model, inputs)
    assert sum(step.name == "graph-fuse" for step in passes) == 2
    np.testing.assert_allclose(
        sfumato.load(model).evaluate(inputs)["y"], reference(model, inputs)["y"], 1e-5
    )
    for refused in (
        lambda: program.time({"n": 12}),
        program.session,
        lambda: program.save("no.mlir"),
    ):
        with pytest.raises(sfumato.InputError, match=r"Reshape.*give the value of 'shape'"):
            refused()
    with pytest.raises(
        sfumato.InputError, match=r"'shape' is int64\[3\], but the model takes i64\[2\]"
    ):
        program.run({**inputs, "shape": np.array([1, 3, 4])})


def test_the_command_binds_constants(command, tmp_path):
    onnx.save(shaped_by_inputs(), tmp_path / "m.onnx")
    np.savez(tmp_path / "c.npz", shape=[-1, 4], axes=[1])
    np.savez(tmp_path / "x.npz", x=normal(12))
    assert (
        command("sfumato", "compile", "m.onnx", "--constants", "c.npz", "-o", "m.mlir").returncode
        == 0
    )
    y = sfumato.compile(tmp_path / "m.mlir").run({"x": normal(12)}).outputs["y"]
    np.testing.assert_allclose(y, normal(12).reshape(3, 4).sum(1, keepdims=True), 1e-5)


def test_a_shape_that_depends_on_data_is_refused():
    nodes = [node("ArgMax", "x", "n"), node("Reshape", "x n")]
    with pytest.raises(sfumato.InputError, match="known at compile time, but depends on data"):
        sfumato.load(make_model(nodes, {"x": normal(1000)}))


def test_an_empty_cache_on_the_first_step():
    nodes = [node("Concat", "past x", "all", axis=0), node("Softmax", "all", axis=0)]
    model = make_model(nodes, {"past": (np.float32, ["p", 8]), "x": (np.float32, ["n", 8])})
    program = sfumato.compile(model)
    for past, new in ((0, 3), (2, 3), (0, 0)):
        agrees(program, model, {"past": normal(past, 8), "x": normal(new, 8)})


def test_a_named_size_of_one_broadcasts():
    model = make_model(
        [node("Add", "a b")], {"a": (np.float32, ["n", 3]), "b": (np.float32, ["m", 3])}
    )
    program = sfumato.compile(model)
    for n, m in ((4, 1), (4, 4), (1, 2)):
        agrees(program, model, {"a": normal(n, 3), "b": normal(m, 3, seed=1)})


def test_a_norm_over_channels_of_named_count():
    inputs = {"x": (np.float32, [2, "c", 5])}
    model = make_model([node("InstanceNormalization", "x s s")], inputs, {"s": normal(3)})
    agrees(sfumato.compile(model), model, {"x": normal(2, 3, 5)})


@pytest.mark.parametrize(
    ("one", "message"),
    [
        (node("Expand", "x shape"), r"would have the shape \[3, -2\]"),
        (node("ReduceSum", "x", keepdims=2), "must be 0 or 1"),
    ],
)
def test_nonsense_is_refused_by_its_node(one, message):
    with pytest.raises(sfumato.InputError, match=f"node .*{message}"):
        sfumato.load(make_model([one], {"x": normal(3, 1)}, {"shape": np.array([3, -2])}))


def test_a_view_that_two_kernels_hold_keeps_its_source():
    nodes = [
        node("ReduceMax", "x axis", "a", keepdims=0),
        node("Transpose", "a", "b", perm=[0, 2, 1]),
    ]
    nodes += [node("Reshape", "b shape"), node("Neg", "y", "z")]
    constants = {"axis": np.array([1]), "shape": np.array([2, -1])}
    model = make_model(nodes, {"x": normal(7, 3, 4, 129)}, constants, ("y", "z"))
    agrees(sfumato.compile(model), model, {"x": normal(7, 3, 4, 129)})


def residual_network(height, width):
    nodes = [
        node("Conv", "x w0", "a", pads=[3] * 4, strides=[2, 2]),
        node("BatchNormalization", "a scale shift mean variance", "b"),
        node("Relu", "b", "c"),
        node("MaxPool", "c", "d", kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2]),
        node("Conv", "d w1 shift", "e", pads=[1] * 4),
        node("Relu", "e", "f"),
        node("Conv", "f w2", "g"),
        node("Add", "g d", "h"),
        node("Relu", "h", "i"),
        node("GlobalAveragePool", "i", "j"),
        node("Flatten", "j", "k"),
        node("Gemm", "k w3", transB=1),
    ]
    shapes = {"w0": (16, 3, 7, 7), "w1": (16, 16, 3, 3), "w2": (16, 16, 1, 1), "w3": (10, 16)}
    weights = {name: normal(*shape) / 8 for name, shape in shapes.items()}
    weights |= {name: normal(16, seed=n) for n, name in enumerate(("scale", "shift", "mean"))}
    weights["variance"] = normal(16) ** 2 + 0.5
    return make_model(nodes, {"x": (np.float32, ["batch", 3, height, width])}, weights)


@pytest.mark.parametrize(
    ("options", "tolerance"), [({}, 1e-4), ({"dtype": "f16", "target": "310p"}, 3e-2)]
)
@pytest.mark.quick_cases(1)
def test_a_residual_network_keeps_its_channels_last(options, tolerance):
    model = residual_network(30, 33)
    program = sfumato.compile(model, **options)
    for batch in (1, 3):
        report = agrees(program, model, {"x": normal(batch, 3, 30, 33)}, tolerance)
    assert report.launches == 1
    fused = sfumato.compile(model, to="graph", **options).module
    assert len(report.kernels) <= 18, fused


def test_an_image_of_named_size_is_compiled_for_each():
    model = residual_network("h", "w")
    program = sfumato.compile(model)
    report = agrees(program, model, {"x": normal(1, 3, 9, 14)}, 1e-4)
    assert program.time({"batch": 1, "h": 9, "w": 14}).time_us == report.time_us
    with pytest.raises(sfumato.InputError, match=r"\(Conv\).*--dim h=N"):
        program.time({"batch": 1})


FUNCTIONS = """
<ir_version: 10, opset_import: ["" : 18, "my" : 1]>
g (float[n, 5] x) => (float[n, 5] y) <float[1] a = {{3}}> {{ b = my.Outer<slope = 0.3>(x) y = Add(b, a) }}
<domain: "my", opset_import: ["" : 18, "my" : 1]>
Outer<slope> (x) => (y) {{ a = my.Inner<alpha: float = @slope>(x) y = my.Inner<alpha = 2.0>(a) }}
<domain: "my", opset_import: ["" : 18, "my" : 1]>
Inner<alpha> (x) => (y) {{ a = LeakyRelu<alpha: float = @alpha>(x) y = {} (a) }}
"""


def test_local_functions():
    model = onnx.parser.parse_model(FUNCTIONS.format("Neg"))
    assert len(agrees(sfumato.compile(model), model, {"x": normal(4, 5)}).kernels) == 1
    with pytest.raises(sfumato.InputError, match="nest more than 32 deep"):
        sfumato.load(onnx.parser.parse_model(FUNCTIONS.format("my.Outer")))


@pytest.mark.parametrize("opset", [11, 12, 13, 17, 18, 21, 24])
def test_axes_move_from_attributes_to_inputs(opset):
    def with_axes(op, x, y, since):
        return node(op, f"{x} axes", y) if opset >= since else node(op, x, y, axes=[1])

    nodes = [with_axes("Unsqueeze", "x", "a", 13), with_axes("Squeeze", "a", "b", 13)]
    nodes += [node("LogSoftmax", "b", "c", axis=1), with_axes("ReduceL2", "c", "y", 18)]
    model = make_model(nodes, {"x": normal(3, 4, 5)}, {"axes": np.array([1])}, opset=opset)
    agrees(sfumato.compile(model), model, {"x": normal(3, 4, 5)})


def test_external_weights_stay_inside_the_models_folder(tmp_path):
    model, folder = (
        make_model([node("MatMul", "x w")], {"x": normal(2, 40)}, {"w": normal(40, 40)}),
        tmp_path / "m",
    )
    whole, path = onnx.ModelProto.FromString(model.SerializeToString()), folder / "m.onnx"
    folder.mkdir()
    onnx.save(model, path, save_as_external_data=True, location="w.data")
    agrees(sfumato.compile(path), whole, {"x": normal(2, 40)})
    data = (folder / "w.data").read_bytes()
    (tmp_path / "w.data").write_bytes(data)
    (folder / "link.data").symlink_to(tmp_path / "w.data")
    (folder / "short.data").write_bytes(data[:100])
    for location in ("../w.data", str(tmp_path / "w.data"), "link.data", "short.data", "missing"):
        model = onnx.load(path, load_external_data=False)
        model.graph.initializer[0].external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        with pytest.raises(sfumato.InputError, match="cannot read its external weights"):
            sfumato.load(path)
