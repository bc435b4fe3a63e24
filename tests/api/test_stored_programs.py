"""Stored IR knows its weights and its target, and a program is fixed when it is compiled.

The files in stored/ that end in -tile or -aicore, and tuned.json, were written by version 0.1.0.
tests/targets/test_former_files.py covers its target files.
"""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from paths import STORED
from saved_files import factor_of, scaling_model

import sfumato
from sfumato.frontends.mlir import parse

ASSUMES_TWO = r"assumes a target with chip.vector_cores_per_cube = 2, but .* has 1"


def save(factor, path):
    sfumato.compile(scaling_model(factor)).save(path)


def test_weights_of_another_program_are_refused(tmp_path):
    save(1, tmp_path / "p.mlir")
    save(100, tmp_path / "q.mlir")
    shutil.copy(tmp_path / "q.weights.safetensors", tmp_path / "p.weights.safetensors")
    with pytest.raises(sfumato.InputError, match=r"does not hold the weights that .*p.mlir was"):
        factor_of(tmp_path / "p.mlir")


def test_a_program_keeps_its_weights_when_their_file_is_replaced(tmp_path):
    save(1, tmp_path / "p.mlir")
    program = sfumato.compile(tmp_path / "p.mlir")
    save(100, tmp_path / "p.mlir")
    assert factor_of(program) == 1


def test_weights_that_are_overwritten_in_place_are_refused(tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    program = sfumato.compile(tmp_path / "model-aicore.mlir")
    (tmp_path / "model-aicore.weights.safetensors").write_bytes(b"")
    with pytest.raises(sfumato.InputError, match="has changed since"):
        program.run({"x": np.ones((1, 16), np.float32)})


def test_a_program_keeps_its_target_when_the_file_is_edited(target_with):
    target = target_with(launch__base_us=50)
    program = sfumato.compile(scaling_model(1), target)
    target.write_text('base = "310p"')
    assert 50 < program.time().time_us < 55


def expect_attention(program):
    inputs = program.random_inputs()
    q, k, v = (inputs[name][0, 0].astype(np.float64) for name in "qkv")
    probabilities = np.tril(np.exp(q @ k.T / 4))
    expected = probabilities @ v / probabilities.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(program.run(inputs).outputs["y"][0, 0], expected, atol=5e-3)


@pytest.mark.parametrize("level", ["tile", "aicore"])
def test_stored_kernels_run_only_on_a_chip_with_their_vector_cores(tmp_path, target_with, level):
    target = target_with()
    sfumato.compile(STORED / "attention.mlir", target, to=level).save(tmp_path / "p.mlir")
    target.write_text('base = "910b2"\nlaunch.mix_base_us = 9\nchip.clock_mhz = 900')
    expect_attention(sfumato.compile(tmp_path / "p.mlir"))
    target.write_text('base = "910b2"\nchip.vector_cores_per_cube = 1')
    for other in (None, "310p"):
        with pytest.raises(sfumato.InputError, match=ASSUMES_TWO):
            sfumato.compile(tmp_path / "p.mlir", other)


def test_the_opt_tool_and_sweeps_heed_assumptions(run):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    passes = "graph-decompose,graph-fold,graph-plan-attention,graph-fuse,convert-graph-to-tile"
    assert run(f"opt attention.mlir -p {passes} -o p.mlir")[0] == 0
    for name in ("p.mlir", "attention-tile.mlir"):
        for line in (
            f'opt {name} -p set-target{{target="310p"}}',
            f"sweep {name} --target 310p -o t.csv",
        ):
            assert "assumes a target with chip.vector_cores_per_cube = 2" in run(line)[1]


def test_kernels_that_were_stored_without_a_record_are_checked_too(tmp_path, target_with):
    expect_attention(sfumato.compile(STORED / "attention-tile.mlir", "950"))
    with pytest.raises(sfumato.InputError, match=ASSUMES_TWO):
        sfumato.compile(STORED / "attention-tile.mlir", "310p")
    edited = target_with(chip__vector_cores_per_cube=1)
    text = (STORED / "attention-tile.mlir").read_text()
    (tmp_path / "p.mlir").write_text(text.replace("910b2", str(edited)))
    with pytest.raises(sfumato.InputError, match=ASSUMES_TWO):
        sfumato.compile(tmp_path / "p.mlir")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("model-aicore.mlir", {}),
        ("model-tile.mlir", {"target": "950"}),
        ("model.mlir", {"target": STORED / "board.toml", "tuning": STORED / "tuned.json"}),
    ],
)
def test_files_of_the_first_release_give_the_same_values(name, options):
    x = np.random.default_rng(0).standard_normal((5, 16), np.float32)
    powers = np.exp(x @ ((np.arange(256.0).reshape(16, 16) % 7 - 3) / 8))
    y = sfumato.compile(STORED / name, **options).run({"x": x}).outputs["y"]
    np.testing.assert_allclose(y, powers / powers.sum(axis=1, keepdims=True), atol=1e-5)


def test_every_string_survives_printing_and_parsing(run):
    odd = 'é层 "q" \\n\\ \n\t// -----\U0001f600'
    model = scaling_model(3)
    (node,) = model.graph.node
    node.name = f"node {odd}"
    model.graph.input[0].name = node.input[0] = f"x {odd}"
    model.graph.initializer[0].name = node.input[1] = f"w {odd}"
    model.graph.output[0].name = node.output[0] = f"y {odd}"
    for port in (model.graph.input[0], model.graph.output[0]):
        port.type.tensor_type.shape.dim.insert(
            0, onnx.TensorShapeProto.Dimension(dim_param=f"n {odd}")
        )
    target = Path("modèles", "t.toml")
    target.parent.mkdir()
    target.write_text('base = "910b4"')
    sfumato.compile(model, target).save("modèle.mlir", locations=True)
    assert run("opt modèle.mlir --print-op-generic --print-debuginfo -o generic.mlir")[0] == 0
    assert run("opt generic.mlir --print-debuginfo -o again.mlir")[0] == 0
    result = sfumato.compile("again.mlir").run({f"x {odd}": np.ones((2, 64), np.float32)})
    assert result.outputs[f"y {odd}"][1, 1] == 3
    assert result.report.dims == {f"n {odd}": 2}
    assert result.report.target == str(target.resolve())
    assert list(result.report.kernels[0].nodes) == [f"node {odd}"]


@pytest.mark.parametrize("value", [0.0, 2.0, 1.0])
def test_a_constant_whose_bytes_look_like_text_survives_the_generic_form(run, value):
    Path("k.mlir").write_text(f"%c = model.constant [{value}] : f32[1]")
    generic = run("opt k.mlir --print-op-generic")[1]
    assert parse(generic, "k").body.block.first_op.values == [value]


def test_kernels_of_the_first_release_are_reported_under_their_own_names():
    report = sfumato.compile(STORED / "model-aicore.mlir").time({"rows": 5})
    assert [kernel.name for kernel in report.kernels] == ["matmul", "reduce_max_exp_reduce_sum"]
