"""What `emit` writes, what it refuses, and what it leaves alone."""

import hashlib
import os

import numpy as np
import onnx
import pytest
from llamas import write_checkpoint
from onnx_models import make_model, parse
from paths import ROOT

import sfumato
from sfumato.lowering.aicore_to_ascendc.sources import project_sources

EMIT = f"emit {ROOT / 'examples/bias_gelu.mlir'} --dim rows=2 -o out"
ILLEGAL = """aicore.kernel vector @k() {
  %t = aicore.buffer ub 512 at 0
  aicore.vcmp_eq f32 %t[256], %t, %t count=10
}
func.func @main() {
  aicore.launch @k() blocks 1
  func.return
}"""


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_it_replaces_its_own_files_and_leaves_no_stale_one(run, tmp_path):
    paged = ROOT / "examples/paged_decode.mlir"
    assert run(f"emit {paged} --dim batch=1 --dim entries=1 --dim blocks=1 -o out")[0] == 0
    assert "tasks.aicpu" in contents(tmp_path / "out")
    assert run(EMIT)[0] == 0
    assert run(EMIT.replace("-o out", "-o fresh"))[0] == 0
    assert contents(tmp_path / "out") == contents(tmp_path / "fresh")
    assert {"CMakeLists.txt", "kernels.asc", "main.cpp"} < contents(tmp_path / "out").keys()


@pytest.mark.parametrize("name", ["notes.txt", ".hidden", "kernels.asc"])
def test_a_file_that_is_new_or_edited_is_never_replaced(run, tmp_path, name):
    run(EMIT)
    (tmp_path / "out" / name).write_text("mine")
    before = contents(tmp_path / "out")
    status, text = run(EMIT)
    assert status == 2
    assert f"({name})" in " ".join(text.split())
    assert contents(tmp_path / "out") == before


def test_a_file_that_the_user_has_listed_is_not_taken_for_its_own(run, tmp_path):
    run(EMIT)
    (tmp_path / "out/notes.txt").write_text("mine")
    with (tmp_path / "out/SHA256SUMS").open("a") as listing:
        listing.write(f"{hashlib.sha256(b'mine').hexdigest()}  notes.txt\n")
    assert run(EMIT)[0] == 2
    assert (tmp_path / "out/notes.txt").exists()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"{EMIT} --target 950", "back end only for the 910B, and 950"),
        (f"{EMIT} --target 310p", "back end only for the 910B, and 310p"),
        (f"{EMIT} --target large.toml", "more bytes of ub than a real 910B"),
        ("emit illegal.mlir -o out", "illegal.mlir:3:3: aicore.vcmp_eq is not legal"),
        (EMIT.replace("--dim rows=2", ""), "no size was given for rows"),
        (EMIT.replace("-o out", "-o large.toml"), "it is not a folder"),
        (EMIT.replace("-o out", "-o no/out"), "there is no folder no"),
    ],
)
def test_refusals_name_their_cause(run, tmp_path, line, cause):
    (tmp_path / "large.toml").write_text('base = "910b2"\nmemory.ub_bytes = 262144')
    (tmp_path / "illegal.mlir").write_text(ILLEGAL)
    status, text = run(line)
    assert status == 2
    assert cause in " ".join(text.split())
    assert sorted(contents(tmp_path)) == ["illegal.mlir", "large.toml"]


@pytest.mark.parametrize("existed", [False, True])
@pytest.mark.parametrize("failing", ["fsync", "replace"])
def test_a_failure_leaves_the_folder_as_it_was(run, tmp_path, monkeypatch, existed, failing):
    if existed:
        run(EMIT.replace("rows=2", "rows=3"))
    before = contents(tmp_path / "out") if existed else None
    real = getattr(os, failing)
    calls = iter(range(100))

    def fail_once(*arguments):
        if next(calls) == 11:
            raise OSError(28, "No space left on device")
        return real(*arguments)

    monkeypatch.setattr(os, failing, fail_once)
    status, text = run(EMIT)
    assert status == 2
    assert "No space left" in text
    assert (contents(tmp_path / "out") if (tmp_path / "out").exists() else None) == before


def test_names_from_the_model_stay_data(tmp_path):
    evil = 'a */ "\\\n#error ??/ \u202e\x01 \\'
    node = onnx.helper.make_node
    nodes = [node("Add", [evil, "int"], ["t"]), node("Softmax", ["t"], [f"{evil}y"])]
    for each in nodes:
        each.name = f"{evil}{each.op_type}{evil}"
    x = np.ones((2, 40000), np.float32)
    model = make_model(nodes, {evil: x}, {"int": x[0]}, outputs=[f"{evil}y"])
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = evil
    onnx.save(model, tmp_path / "m.onnx")
    sfumato.compile(tmp_path / "m.onnx").emit(tmp_path / "out", {evil: x})
    for name in ("kernels.asc", "model.cpp", "launches.h", "data.txt"):
        text = (tmp_path / "out" / name).read_text(encoding="ascii")
        for line in text.splitlines():
            assert line.isprintable()
            assert not line.endswith(("\\", "??/"))
            assert "#error" not in line or line.split()[0] in ("//", "input", "output")
    assert "Softmax" in (tmp_path / "out/kernels.asc").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("disable", [(), "superkernel"])
def test_the_source_does_not_grow_with_the_layers(tmp_path, disable):
    def size(layers):
        write_checkpoint(tmp_path / str(layers), num_hidden_layers=layers)
        texts, _ = project_sources(sfumato.compile(tmp_path / str(layers), disable=disable).module)
        return sum(map(len, texts.values()))

    assert size(40) < 1.05 * size(4)


@pytest.mark.parametrize("dims", [{"a": 3, "b": 1}, {"a": 0, "b": 0}])
def test_it_says_if_the_source_serves_only_the_samples_shapes(tmp_path, dims):
    model = parse("(float[a, 4] x, float[b, 4] z) => (float[a, 4] y) { y = Add(x, z) }")
    program = sfumato.compile(model)
    assert program.emit(tmp_path / "out", dims={"a": 3, "b": 3}).warnings == []
    (warning,) = program.emit(tmp_path / "out", dims=dims).warnings
    assert "serves only its shapes" in warning


def test_a_size_keeps_its_name_in_any_script(tmp_path):
    x = np.ones((3, 4), np.float32)
    model = make_model([onnx.helper.make_node("Exp", ["x"], ["y"])], {"x": x})
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "Größe"
    sfumato.compile(model).emit(tmp_path / "out", {"x": x})
    assert "size größe 3" in (tmp_path / "out/data.txt").read_text(encoding="utf-8")
