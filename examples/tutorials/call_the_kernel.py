"""An ONNX model whose middle node is the hand-written kernel. See docs/tutorial-kernel.md."""

import math
from pathlib import Path

import numpy as np
import onnx.parser

import sfumato

MODEL = """
<ir_version: 10, opset_import: ["" : 21, "my" : 1]>
layer (float[batch, tokens, 256] x, float[256, 1024] w, float[1024] bias) => (float[] y) {
    product = MatMul(x, w)
    activated = my.BiasGelu(product, bias)
    y = Neg(activated)
}"""

operations = {"my.BiasGelu": Path(__file__).with_name("bias_gelu_kernel.mlir")}
program = sfumato.compile(sfumato.load(onnx.parser.parse_model(MODEL), operations))
inputs = program.random_inputs({"batch": 2, "tokens": 9})
result = program.run(inputs)

sums = inputs["x"].astype(np.float64) @ inputs["w"] + inputs["bias"]
expected = -sums * (1 + np.vectorize(math.erf)(sums / math.sqrt(2))) / 2
np.testing.assert_allclose(result.outputs["y"], expected, atol=1e-4)
print(result.report.launches, "launch:", *(kernel.name for kernel in result.report.kernels))
