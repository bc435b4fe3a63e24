"""Builds small ONNX models, and runs them through sfumato and onnxruntime."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

import sfumato


def node(op, inputs, output="y", **attributes):
    return helper.make_node(op, inputs.split(), output.split(), **attributes)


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
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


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
