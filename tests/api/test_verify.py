"""`--verify` names the kernel at fault and no other, and `--dump` shows what the chip stored."""

import json
import re

import numpy as np
import onnx
import pytest
from onnx_models import make_model, node, normal, reference
from paths import EXAMPLES, STORED

import sfumato
from sfumato.dialects.model import binding

LARGE_EXAMPLES = ("swiglu", "parallel_branches", "layer_norm_gelu")
X = normal(20, 64)


def network():
    nodes = [
        node("MatMul", "x w", "projected", name="project"),
        node("Softmax", "projected", "shares", name="normalise"),
        node("Mul", "shares gain", "scaled", name="amplify"),
        node("MatMul", "scaled w", name="finish"),
    ]
    return make_model(nodes, {"x": X}, {"w": normal(64, 64) / 8, "gain": np.float32(3.25)})


def save_with_edit(program, path, old, new):
    program.save(path)
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
@pytest.mark.parametrize("level", ["tile", "aicore"])
def test_a_wrong_constant_is_traced_to_its_kernel(command, tmp_path, level, dtype):
    program = sfumato.compile(network(), dtype=dtype, to=level, disable=["fusion"])
    save_with_edit(program, tmp_path / "m.mlir", "3.25", "3.3")
    assert command("sfumato", "run", "m.mlir").returncode == 0
    done = command("sfumato", "run", "m.mlir", "--verify", "--json", "r.json")
    assert done.returncode == 1
    assert re.search(r"wrong values from kernel 'mul'.*'amplify'", done.stderr)
    assert "finish" not in done.stderr
    assert "amplify" in json.loads((tmp_path / "r.json").read_text())["mismatch"]


def test_a_plugin_that_breaks_a_kernel_is_found(command, tmp_path):
    onnx.save(network(), tmp_path / "m.onnx")
    (tmp_path / "p.py").write_text("""
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from sfumato.dialects import tile
from sfumato.passes import ExpandMathPass

class Swap(ModulePass):
    name = "swap"
    def apply(self, ctx, op):
        for x in [x for x in op.walk() if isinstance(x, tile.ELEMENTWISE["exp"])]:
            Rewriter.replace_op(x, tile.ELEMENTWISE["sigmoid"](list(x.operands), x.type))

def pipeline(passes):
    at = passes.index(ExpandMathPass())
    return [*passes[:at], Swap(), *passes[at:]]
""")
    done = command("sfumato", "run", "m.onnx", "--plugin", "p.py", "--verify")
    assert done.returncode == 1
    assert "'normalise'" in done.stderr


def test_a_kernel_that_was_written_by_hand_is_checked_against_its_tile_ir(tmp_path):
    program = sfumato.compile(EXAMPLES / "add_exp.mlir")
    save_with_edit(program, tmp_path / "k.mlir", "aicore.vadd", "aicore.vsub")
    edited = sfumato.compile(tmp_path / "k.mlir")
    with pytest.raises(sfumato.Fault, match="wrong values from kernel 'add_exp'"):
        edited.run(edited.random_inputs(), verify=True)


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, id=path.stem, marks=[pytest.mark.slow] * (path.stem in LARGE_EXAMPLES))
        for path in sorted(EXAMPLES.glob("*.mlir"))
        if "aicore.kernel" not in path.read_text()  # Such IR has no reference to verify against.
    ],
)
@pytest.mark.quick_cases(3)
def test_every_example_is_right_and_overflows_nowhere(command, tmp_path, path):
    names = binding.model_dimensions(sfumato.load(path).module)
    sizes = {"blocks": 16, "entries": 2, "batch": 2}
    dims = [f"--dim={name}={sizes.get(name, 19)}" for name in names]
    done = command("sfumato", "run", path, *dims, "--verify", "--json", "r.json")
    assert (done.returncode, done.stderr) == (0, "")
    verified = json.loads((tmp_path / "r.json").read_text())["verified"]
    assert verified["elements"] > 0
    assert verified["unchecked_elements"] == verified["unmatched_tensors"] == 0


def test_ir_without_a_reference_is_refused():
    program = sfumato.compile(STORED / "model-aicore.mlir")
    with pytest.raises(sfumato.InputError, match=r"has no model.reference"):
        program.run({"x": normal(2, 16)}, verify=True)


def test_a_dump_has_each_tensor_under_the_models_name(tmp_path):
    model = network()
    sfumato.compile(model, disable=["fusion"]).run({"x": X}, dump=tmp_path / "d.npz")
    for name in ("projected", "shares", "scaled"):
        model.graph.output.append(onnx.helper.make_empty_tensor_value_info(name))
    expected = {"x": X, **reference(model, {"x": X})}
    dumped = np.load(tmp_path / "d.npz")
    assert set(dumped) == set(expected)
    for name, array in expected.items():
        np.testing.assert_allclose(dumped[name], array, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("disable", [[], ["fusion"]])
def test_the_evaluator_takes_generated_tile_ir(tmp_path, disable):
    sfumato.compile(network(), to="tile", disable=disable).save(tmp_path / "m.mlir")
    y = sfumato.load(tmp_path / "m.mlir").evaluate({"x": X})["y"]
    np.testing.assert_allclose(y, reference(network(), {"x": X})["y"], atol=1e-5)
