"""A Triton kernel as an operation of an ONNX model."""

import numpy as np
import onnx.parser
import pytest
from triton_kernels.launching import assert_close, floats

import sfumato

triton = pytest.importorskip("triton")
tl = triton.language

MODEL = """<ir_version: 10, opset_import: ["" : 20, "my" : 1]>
g (float[batch, 3, 100] x, float[100, 100] w, float[100] gain) => (float[batch, 3, 100] y) {
  a = MatMul(x, w)
  b = my.RmsNorm <epsilon = 0.25> (a, gain)
  c = my.RmsNorm <epsilon = 0.5> (b, gain)
  y = Neg(c)
}"""


@triton.autotune([triton.Config({"ROWS": rows}) for rows in (2, 16)], key=["columns"])
@triton.jit
def rms_norm_kernel(x, gain, y, rows, columns, epsilon, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    r = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    c = tl.arange(0, BLOCK)[None, :]
    inside = (r < rows) & (c < columns)
    block = tl.load(x + r * columns + c, mask=inside, other=0.0)
    scale = tl.rsqrt(tl.sum(block * block, 1, keep_dims=True) / columns + epsilon)
    tl.store(y + r * columns + c, block * scale * tl.load(gain + c, mask=c < columns), mask=inside)


def launch_norm(x, gain, y, epsilon, block):
    rows, columns = x.reshape(-1, x.shape[-1]).shape
    launch = sfumato.simulate(rms_norm_kernel)[lambda meta: ((rows - 1) // meta["ROWS"] + 1,)]
    launch.record(x, gain, y, rows, columns, epsilon, BLOCK=block)
    return y


def rms_norm(x, gain, epsilon):
    return launch_norm(x, gain, x.new_empty(x.shape), epsilon, triton.next_power_of_2(x.shape[-1]))


def load(function):
    return sfumato.load(onnx.parser.parse_model(MODEL), {"my.RmsNorm": function})


def reference(x, w, gain):
    y = x.astype(np.float64) @ w
    for epsilon in (0.25, 0.5):
        y = y / np.sqrt((y * y).mean(-1, keepdims=True) + epsilon) * gain
    return -y


def inputs(batch):
    return {"x": floats(batch, 3, 100), "w": floats(100, 100), "gain": floats(100)}


def test_the_kernel_joins_the_superkernel_at_every_size():
    program = sfumato.compile(load(rms_norm))
    for batch in (1, 37):
        result = program.run(inputs(batch), verify=True)
        assert_close(result.outputs["y"], reference(**inputs(batch)))
        assert (result.report.launches, result.report.race_check) == (1, "clean")
        assert [x.name for x in result.report.kernels].count("rms_norm_kernel") == 2


def test_the_model_takes_a_dtype():
    result = sfumato.compile(load(rms_norm), dtype="f16").run(inputs(5))
    assert_close(result.outputs["y"], reference(**inputs(5)), 3e-3)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (rms_norm_kernel, "is a Triton kernel; give a function that launches it"),
        (
            lambda x, gain, epsilon: x.shape[0] >> 1,
            "needs a number where the model has a named size",
        ),
        (lambda x, gain: x, "does not take the node's inputs and attributes"),
        (lambda x, gain, epsilon: None, "returns a NoneType, not a tensor of the model"),
        (lambda x, gain, epsilon: x.reshape(7, 100), "cannot reshape"),
        (lambda x, gain, epsilon: launch_norm(x, gain, x, epsilon, 128), "an input of the node"),
        (
            lambda x, gain, epsilon: launch_norm(
                x, floats(100), x.new_empty(x.shape), epsilon, 128
            ),
            "argument 'gain' is an array, but must be a tensor of the model",
        ),
    ],
)
def test_a_function_that_does_not_fit_is_refused(function, message):
    with pytest.raises(sfumato.InputError, match=message):
        load(function)
