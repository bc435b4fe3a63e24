"""Operations and passes from outside the package."""

import json
import math

import numpy as np
import onnx
import pytest
from onnx_models import make_model, node, normal

import sfumato
from sfumato.api.compiling.plugins import Plugin

SNAKE = """
from typing import ClassVar
from xdsl.dialects.builtin import FloatAttr
from xdsl.irdl import irdl_op_definition, prop_def
from sfumato.dialects import graph

@irdl_op_definition
class SnakeOp(graph.CompositeOp):
    name = "my.snake"
    alpha = prop_def(FloatAttr)
    SETTINGS: ClassVar = {"alpha": float}

    def decompose(self, build):
        x, alpha, f = self.operands[0], self.alpha.value.data, build.apply
        wave = f("sin", f("mul", x, alpha))
        return f("add", x, f("div", f("mul", wave, wave), alpha))

OPERATIONS = {"my.Snake": SnakeOp}
"""


def gelu(x):
    return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


def with_kernel(shape, inputs="a bias"):
    nodes = [
        node("Tanh", "x", "a"),
        node("BiasGelu", inputs, "b", domain="my", name="first"),
        node("BiasGelu", "b bias", "c", domain="my", name="second"),
        node("MatMul", "c w"),
    ]
    constants = {"bias": normal(1024), "w": normal(1024, 8) / 32}
    return make_model(nodes, {"x": (np.float32, shape)}, constants)


@pytest.mark.parametrize("file", ["tutorials/bias_gelu_kernel.mlir", "bias_gelu.mlir"])
@pytest.mark.parametrize("dtype", [None, "f16"])
def test_a_file_stands_for_a_node_and_joins_the_superkernel(examples, file, dtype):
    model = sfumato.load(with_kernel(["b", 3, 1024]), {"my.BiasGelu": examples / file})
    program, bias = sfumato.compile(model, dtype=dtype), normal(1024).astype(np.float64)
    for batch in (1, 7):
        x = normal(batch, 3, 1024)
        result = program.run({"x": x})
        expected = gelu(gelu(np.tanh(x) + bias) + bias) @ (normal(1024, 8) / 32)
        np.testing.assert_allclose(result.outputs["y"], expected, atol=1e-2 if dtype else 2e-5)
    assert result.report.launches == 1
    given = [kernel.nodes for kernel in result.report.kernels if kernel.name == "bias_gelu"]
    assert given == ([["first"], ["second"]] if "kernel" in file else [])


@pytest.mark.parametrize(
    ("shape", "inputs", "message"),
    [
        ([4, 512], "a bias", r"node 'first' .* takes f32\[rows, 1024\] as 'x': .* 1024 and 512"),
        ([1024], "a bias", r"takes f32\[rows, 1024\] as 'x', not f32\[1024\]"),
        ([4, 1024], "a", "it has 1 inputs, but .* takes 2"),
    ],
)
def test_a_node_that_does_not_suit_the_file(examples, shape, inputs, message):
    with pytest.raises(sfumato.InputError, match=message):
        sfumato.load(with_kernel(shape, inputs), {"my.BiasGelu": examples / "bias_gelu.mlir"})


def test_a_composite_fuses_and_needs_no_lowering(command, tmp_path):
    nodes = [node("Neg", "x", "a"), node("Snake", "a", domain="my", alpha=0.5)]
    model, x = make_model(nodes, {"x": normal(5, 70)}), normal(5, 70)
    expected = np.sin(0.5 * x) ** 2 / 0.5 - x
    loaded = sfumato.load(model, Plugin("snake.py", SNAKE.encode()).operations)
    np.testing.assert_allclose(loaded.evaluate({"x": x})["y"], expected, atol=1e-6)
    onnx.save(model, tmp_path / "m.onnx")
    np.savez(tmp_path / "x.npz", x=x)
    (tmp_path / "snake.py").write_text(SNAKE, "utf-8-sig", newline="\r\n")
    (tmp_path / "m.mlir").write_text(str(loaded.module))
    for source in ("m.onnx", "m.mlir"):
        options = ["--plugin", "snake.py", "--inputs", "x.npz", "-o", "y.npz", "--json", "r.json"]
        assert command("sfumato", "run", source, *options).returncode == 0
        np.testing.assert_allclose(np.load(tmp_path / "y.npz")["y"], expected, atol=1e-5)
        assert len(json.loads((tmp_path / "r.json").read_text())["kernels"]) == 1
    done = command("sfumato-opt", "m.mlir", "--plugin", "snake.py", "-p", "graph-decompose")
    assert "graph.sin" in done.stdout


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = (", "p.py:1: '(' was never closed"),
        ("\nimport absent", "p.py:2: ModuleNotFoundError: No module named 'absent'"),
        ("def pipeline(passes):\n  return 1 / 0", "p.py:2: ZeroDivisionError: division by zero"),
        ("def pipeline(passes): pass", "p.py: pipeline() must return a list of passes"),
        (
            "OPERATIONS = {'A': 3}",
            "the operation 'A' must be a subclass of CompositeOp, a .mlir file or a function, not 3",
        ),
    ],
)
def test_a_broken_plugin_is_named_with_its_line(command, examples, tmp_path, source, message):
    (tmp_path / "p.py").write_text(source)
    done = command(
        "sfumato", "compile", examples / "bias_gelu.mlir", "--plugin", "p.py", "-o", "o.mlir"
    )
    assert (done.returncode, done.stderr) == (2, f"error: {message}\n")


def test_plain_xdsl_opt_knows_the_dialects_and_passes(installed_command, examples):
    passes = "graph-decompose,graph-fuse,convert-graph-to-tile"
    done = installed_command("xdsl-opt", examples / "bias_gelu.mlir", "-p", passes)
    assert "tile.kernel @add_mul_erf" in done.stdout
