"""Builds small ONNX models, and runs them through sfumato and onnxruntime."""

import numpy as np
import onnx.parser
import onnxruntime
from onnx import helper, numpy_helper

import sfumato


def node(op, inputs, output="y", **attributes):
    """A name of `_` leaves an optional input or output out."""
    names = (["" if name == "_" else name for name in x.split()] for x in (inputs, output))
    return helper.make_node(op, *names, **attributes)


def make_model(nodes, inputs, constants=None, outputs=("y",), opset=23):
    """`inputs` maps each name to an example array, or to a (dtype, shape) with named sizes."""

    def describe(name, example):
        dtype, shape = example if isinstance(example, tuple) else (example.dtype, example.shape)
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
        )

    graph = helper.make_graph(
        nodes,
        "test",
        [describe(name, example) for name, example in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [
            numpy_helper.from_array(np.asarray(array), name)
            for name, array in (constants or {}).items()
        ],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def reference(model, inputs):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return dict(
        zip((o.name for o in session.get_outputs()), session.run(None, inputs), strict=True)
    )


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def pipeline_with(*replacements, **options):
    """The default pipeline, with each given pass in the place of the default one of its kind."""
    by_kind = {type(step): step for step in replacements}
    return [by_kind.get(type(step), step) for step in sfumato.lowering.default_pipeline(**options)]


def run(model, inputs, **options):
    return sfumato.compile(model, **options).run(inputs)


def parse(text, opset=18):
    """A model from ONNX's text form. The types of its outputs are left to the runtime."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "my" : 1]>'
    model = onnx.parser.parse_model(f"{header} g {text}")
    for output in model.graph.output:
        output.ClearField("type")
    return model


def assert_same(found, expected):
    for name, array in expected.items():
        assert (found[name].dtype, found[name].shape) == (array.dtype, array.shape), name
        if array.dtype.kind == "f":
            np.testing.assert_allclose(found[name], array, rtol=1e-5, err_msg=name)
        else:
            np.testing.assert_array_equal(found[name], array, err_msg=name)


def assert_runs(model, *runs, **options):
    program = sfumato.compile(model, **options)
    for inputs in runs:
        assert_same(program.run(inputs).outputs, reference(model, inputs))


def assert_evaluates(model, *runs):
    """Checks the import alone, which is much quicker than compiling."""
    loaded = sfumato.load(model)
    for inputs in runs:
        found = loaded.evaluate(inputs)
        expected = reference(model, inputs)
        for name, array in expected.items():
            if array.dtype.kind == "f":
                found[name] = found[name].astype(array.dtype)
        assert_same(found, expected)


def assert_close(found, expected, tolerance=1e-5):
    """Floats within a share of the largest finite one, and all else exactly."""
    for name, array in expected.items():
        assert found[name].shape == array.shape, name
        if array.dtype.kind == "f":
            scale = np.abs(array[np.isfinite(array)]).max(initial=0)
            np.testing.assert_allclose(found[name], array, 0, tolerance * scale, err_msg=name)
        else:
            np.testing.assert_array_equal(found[name], array, err_msg=name)


def assert_imports(model, *runs, tolerance=1e-5):
    """As `assert_evaluates`, for results that sum many terms."""
    loaded = sfumato.load(model)
    for inputs in runs:
        assert_close(loaded.evaluate(inputs), reference(model, inputs), tolerance)


def assert_computes(model, *runs, tolerance=1e-5, **options):
    """As `assert_runs`, for such results. Returns the last report."""
    program = sfumato.compile(model, **options)
    for inputs in runs:
        result = program.run(inputs)
        assert_close(result.outputs, reference(model, inputs), tolerance)
    return result.report
