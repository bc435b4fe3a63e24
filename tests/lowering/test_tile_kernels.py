"""Kernels written by hand at the tile level."""

import numpy as np
import pytest
import random_kernels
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


def row_sums(padding):
    return f"""
    tile.kernel @sums(%x: !tile.ptr<f32>, %y: !tile.ptr<f32>, %n: index) {{
      %start = arith.constant 0 : index
      %width = arith.constant 64 : index
      %xs = tile.view %x[0] shape [4, %n] strides [%n, 1]
      %ys = tile.view %y[0] shape [4, 1] strides [1, 1]
      %zero = tile.splat 0.0 : f32[4, 64]
      %lanes = scf.for %at = %start to %n step %width iter_args(%so_far = %zero) -> (!tile.tile<f32[4, 64]>) {{
        %part = tile.load %xs[0, %at] {padding} : f32[4, 64]
        %next = tile.add %so_far, %part : f32[4, 64]
        scf.yield %next : !tile.tile<f32[4, 64]>
      }}
      %total = tile.reduce sum %lanes : f32[4, 1]
      tile.store %total, %ys[0, 0]
    }}
    func.func @main(%x: !model.tensor<f32[4, n]>) -> !model.tensor<f32[4, 1]> {{
      %n = model.size [n]
      %y = model.alloc : f32[4, 1]
      tile.launch @sums(%x, %y, %n) blocks 1
      func.return %y : !model.tensor<f32[4, 1]>
    }}"""


@pytest.mark.parametrize(("padding", "added"), [("", 0), ("else 0.0", 0), ("else 2.0", 2)])
def test_past_the_tail_a_carried_tile_keeps_its_value(from_text, tmp_path, padding, added):
    program = from_text(row_sums(padding))
    model = sfumato.load(tmp_path / "k.mlir")
    for n in (1, 64, 100, 164, 1000):
        inputs = {"x": np.ones((4, n), np.float32)}
        expected = np.full((4, 1), n + added * (-n % 64))
        np.testing.assert_array_equal(program.run(inputs).outputs["y"], expected)
        np.testing.assert_array_equal(model.evaluate(inputs)["y"], expected)


def test_a_kernels_name_means_nothing(from_text, examples):
    text = (examples / "add_exp.mlir").read_text().replace("@add_exp", "@add.early_exit")
    second = "%z = model.alloc : f16[65536]\ntile.launch @add.early_exit(%y, %b, %z) blocks 1\n"
    program = from_text(text.replace("func.return %y", f"{second}func.return %z"), target="310p")
    zeros = np.zeros(65536, np.float16)
    result = program.run({"a": zeros, "b": zeros})
    np.testing.assert_allclose(result.outputs["z"], np.e, rtol=1e-3)
    assert [kernel.name for kernel in result.report.kernels] == ["add.early_exit"] * 2


def copying(body, step=4):
    """A kernel from x[8, 64] to y[8, 64], whose body starts on line 6 and makes %out of %in."""
    return f"""tile.kernel @k(%x: !tile.ptr<f32>, %y: !tile.ptr<f32>) {{
      %xs = tile.view %x[0] shape [8, 64] strides [64, 1]
      %ys = tile.view %y[0] shape [8, 64] strides [64, 1]
      tile.grid (%row) to [8] step [{step}] {{
        %in = tile.load %xs[%row, 0] : f32[4, 64]
        {body}
        tile.store %out, %ys[%row, 0]
      }}
    }}
    func.func @main(%x: !model.tensor<f32[8, 64]>) -> !model.tensor<f32[8, 64]> {{
      %y = model.alloc : f32[8, 64]
      tile.launch @k(%x, %y) blocks 2
      func.return %y : !model.tensor<f32[8, 64]>
    }}"""


MISTAKES = {
    "a divisor of 0": (
        copying(
            "%c = arith.constant 0 : index\n%r = arith.divsi %row, %c : index\n%out = tile.load %xs[%r, 0] : f32[4, 64]"
        ),
        r"k.mlir:7.*(by zero|by 0|divisor)",
    ),
    "a huge scratch": (
        copying(
            "%s = tile.scratch : f32[2305843009213693952, 64]\ntile.store %in, %s[0, 0]\n%out = tile.load %s[0, 0] : f32[4, 64]"
        ),
        r"k.mlir:6",
    ),
    "two types": (
        copying("%h = tile.cast %in : bf16[4, 64]\n%out = tile.add %in, %h : f32[4, 64]"),
        r"(?s)k.mlir:7.*f32.*bf16.*tile.cast.*%out = tile.add %in, %h.*\^",
    ),
    "a step below the tile": (
        copying("%out = tile.neg %in : f32[4, 64]", step=2),
        r"(?s)k.mlir:\d.*step",
    ),
}


@pytest.mark.parametrize(("text", "message"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_named_with_its_place(from_text, text, message):
    with pytest.raises((sfumato.InputError, sfumato.Fault), match=message):
        from_text(text).run({"x": normal(8, 64)})


@pytest.mark.parametrize("number", ["1e-6", "1E3", "-2e+2", "1.5e-3"])
def test_a_number_may_have_an_exponent_and_no_point(from_text, number):
    program = from_text(copying(f"%out = tile.splat {number} : f32[4, 64]"))
    assert (program.run({"x": normal(8, 64)}).outputs["y"] == np.float32(number)).all()


def test_an_aicore_constant_beyond_64_bits_is_refused(from_text, examples):
    text = str(sfumato.compile(examples / "add_exp.mlir").module)
    with pytest.raises(sfumato.InputError, match=r"k.mlir:\d+"):
        from_text(text.replace("arith.constant 16 ", f"arith.constant {2**64} ", 1)).time()


@pytest.mark.parametrize("seed", [*range(60), 123, 326, 381])
@pytest.mark.quick_cases(6)
def test_a_random_kernel_agrees_with_the_tile_evaluator(seed, tmp_path):
    random_kernels.check(seed, tmp_path)
