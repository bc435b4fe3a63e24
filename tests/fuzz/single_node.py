"""Runs one ONNX node in onnxruntime."""

import numpy as np
import onnxruntime
from onnx_models import make_model, node
from onnxruntime.capi import onnxruntime_pybind11_state as errors

from sfumato.tests.fuzz.ranges import Rejected

_REFUSALS = (errors.Fail, errors.InvalidArgument, errors.NotImplemented, errors.RuntimeException)
_FATAL_ONLY = 4


def session_of(model):
    """It runs the nodes as they are written, on one thread."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = _FATAL_ONLY
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def node_function(op, dtypes, attributes):
    """The node as a function of arrays. It rejects the operands that onnxruntime refuses."""
    inputs = {f"x{number}": (dtype, None) for number, dtype in enumerate(dtypes)}
    try:
        session = session_of(make_model([node(op, " ".join(inputs), **attributes)], inputs))
    except _REFUSALS as error:
        raise Rejected from error

    def compute(*arrays):
        feeds = {
            name: np.array(array, dtype)
            for name, array, dtype in zip(inputs, arrays, dtypes, strict=True)
        }
        try:
            return session.run(None, feeds)[0]
        except _REFUSALS as error:
            raise Rejected from error

    return compute
