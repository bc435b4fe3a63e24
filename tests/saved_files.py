"""A model whose weights tell which one it is, for the tests of what gets saved."""

import numpy as np
import onnx
import onnx.parser

import sfumato


def scaling_model(factor):
    """y = x * w, where w[1] is `factor`."""
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> g(float[64] x) => (float[64] y) { y = Mul(x, w) }'
    )
    weights = np.arange(64, dtype=np.float32) * factor
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    return model


def factor_of(program):
    """The factor of a scaling model's program, or of the one that is saved at this path."""
    if not isinstance(program, sfumato.Program):
        program = sfumato.compile(program)
    return program.run({"x": np.ones(64, np.float32)}).outputs["y"][1]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
