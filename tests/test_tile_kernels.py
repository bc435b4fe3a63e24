"""Kernels written by hand at the tile level."""

import numpy as np
import pytest
from onnx_models import normal

import sfumato


def test_the_double_buffered_loop_needs_less_sync_than_the_vendors(examples):
    """AscendNPU-IR 1.2.0 executes 86 sets and 33 barriers for this loop."""
    program = sfumato.compile(examples / "add_exp.mlir")
    inputs = {"a": normal(65536, dtype=np.float16), "b": normal(65536, dtype=np.float16, seed=1)}
    result = program.run(inputs)
    np.testing.assert_allclose(
        result.outputs["y"], np.exp(inputs["a"] + inputs["b"], dtype=np.float64), rtol=1e-3
    )
    assert (result.report.flag_sets, result.report.pipe_barriers) == (68, 16)
    single = sfumato.compile(examples / "add_exp.mlir", disable=["double-buffer"]).time()
    assert result.report.time_us < 0.9 * single.time_us


def with_matrices(body):
    """A kernel over a[n, 40] and b[40, 24], which writes y[n, 24]."""
    return f"""
    tile.kernel @k(%a: !tile.ptr<f32>, %b: !tile.ptr<f32>, %y: !tile.ptr<f32>, %n: index, %trips: index) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %as = tile.view %a[0] shape [%n, 40] strides [40, 1]
      %bs = tile.view %b[0] shape [40, 24] strides [24, 1]
      %ys = tile.view %y[0] shape [%n, 24] strides [24, 1]
      %right = tile.load %bs[0, 0] : f32[48, 32]
      tile.grid (%i) to [%n] step [16] {{
        %left = tile.load %as[%i, 0] : f32[16, 48]
        %zero = tile.splat 0.0 : f32[16, 32]
        {body}
        tile.store %result, %ys[%i, 0]
      }}
    }}
    func.func @main(%a: !model.tensor<f32[n, 40]>, %b: !model.tensor<f32[40, 24]>, %t: !model.tensor<f32[t]>) -> !model.tensor<f32[n, 24]> {{
      %n = model.size [n]
      %trips = model.size [t - 1]
      %y = model.alloc : f32[n, 24]
      tile.launch @k(%a, %b, %y, %n, %trips) blocks 2
      func.return %y : !model.tensor<f32[n, 24]>
    }}"""


LOOP = (
    "%{} = scf.for %j = %c0 to %trips step %c1 iter_args(%sum = %zero) -> "
    "(!tile.tile<f32[16, 32]>) {{\n{}\nscf.yield %next : !tile.tile<f32[16, 32]>\n}}"
)
PRODUCT = "%p = tile.matmul %left, %right, %zero : f32[16, 32]\n"
KERNELS = {
    "epilogue": (PRODUCT + "%result = tile.tanh %p : f32[16, 32]", lambda a, b, t: np.tanh(a @ b)),
    "prologue": (
        "%e = tile.abs %left : f32[16, 48]\n%result = tile.matmul %e, %right, %zero : f32[16, 32]",
        lambda a, b, t: np.abs(a) @ b,
    ),
    "row maximum": (
        PRODUCT + "%m = tile.reduce max %p : f32[16, 1]\n%result = tile.sub %p, %m : f32[16, 32]",
        lambda a, b, t: a @ b - (a @ b).max(axis=1, keepdims=True),
    ),
    "sums in a loop": (
        LOOP.format("result", "%next = tile.matmul %left, %right, %sum : f32[16, 32]"),
        lambda a, b, t: t * a @ b,
    ),
    "rescaled sums": (
        LOOP.format(
            "result",
            "%h = tile.splat 0.5 : f32[1, 1]\n%half = tile.mul %sum, %h : f32[16, "
            "32]\n%next = tile.matmul %left, %right, %half : f32[16, 32]",
        ),
        lambda a, b, t: (2 - 2.0 ** (1 - t)) * a @ b,
    ),
    "a sum used twice": (
        PRODUCT
        + "%q = tile.matmul %left, %right, %p : f32[16, 32]\n%result = tile.mul %p, %q : f32[16, 32]",
        lambda a, b, t: 2 * (a @ b) ** 2,
    ),
}


@pytest.mark.parametrize(("body", "expected"), KERNELS.values(), ids=KERNELS)
def test_cube_and_vector_work_mix_freely(from_text, body, expected):
    program = from_text(with_matrices(body))
    for rows, trips in [(1, 1), (15, 0), (17, 2), (100, 3)]:
        a, b = normal(rows, 40), normal(40, 24) / 6
        y = program.run({"a": a, "b": b, "t": np.zeros(trips + 1, np.float32)}).outputs["y"]
        np.testing.assert_allclose(y, expected(a.astype(np.float64), b, trips), atol=2e-5)


def test_branches_inside_a_loop(from_text):
    program = from_text("""
    tile.kernel @k(%x: !tile.ptr<f32>, %y: !tile.ptr<f32>) {
      %c0 = arith.constant 0 : index
      %c3 = arith.constant 3 : index
      %xs = tile.view %x[0] shape [10, 100] strides [100, 1]
      %ys = tile.view %y[0] shape [10, 100] strides [100, 1]
      tile.grid (%i) to [10] step [1] {
        %row = tile.load %xs[%i, 0] : f32[1, 100]
        %rest = arith.remsi %i, %c3 : index
        %third = arith.cmpi eq, %rest, %c0 : index
        scf.if %third {
          tile.store %row, %ys[%i, 0]
        } else {
          %negated = tile.neg %row : f32[1, 100]
          tile.store %negated, %ys[%i, 0]
        }
      }
    }
    func.func @main(%x: !model.tensor<f32[10, 100]>) -> !model.tensor<f32[10, 100]> {
      %y = model.alloc : f32[10, 100]
      tile.launch @k(%x, %y) blocks 1
      func.return %y : !model.tensor<f32[10, 100]>
    }""")
    x = normal(10, 100)
    np.testing.assert_array_equal(
        program.run({"x": x}).outputs["y"], np.where(np.arange(10)[:, None] % 3, -x, x)
    )
