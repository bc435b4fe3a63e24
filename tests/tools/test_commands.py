"""The commands, as a user meets them."""

import codecs
import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_models import make_model, node, normal

X, W = normal(5, 40), normal(40, 8)


@pytest.fixture(autouse=True)
def _files(tmp_path):
    model = make_model([node("MatMul", "x w")], {"x": (np.float32, ["n", 40])}, {"w": W})
    onnx.save(model, tmp_path / "m.onnx")
    (tmp_path / "cut.onnx").write_bytes(model.SerializeToString()[:700])
    (tmp_path / "empty.onnx").touch()
    odd = [
        node("Hann", "x", "a", name="first"),
        node("Det", "a", "b", name="second"),
        node("Hann", "b", name="third"),
    ]
    onnx.save(make_model(odd, {"x": X}), tmp_path / "odd.onnx")
    for name, arrays in {
        "in": {"x": X},
        "name": {"z": X},
        "shape": {"x": X.T},
        "type": {"x": X.astype(np.complex64)},
        "pickle": {"x": np.array([{}])},
    }.items():
        np.savez(tmp_path / f"{name}.npz", **arrays)
    (tmp_path / "cut.npz").write_bytes((tmp_path / "in.npz").read_bytes()[:200])
    (tmp_path / "bad.mlir").write_text("\n\n  graph.nonsense\n\n%x")
    (tmp_path / "quote.mlir").write_text('// "\nmodule attributes {a = "' + "x" * 99 + "} {}")
    (tmp_path / "bad.toml").write_text('base = "910b2"\n[memory]\nub_byts = 512')


def test_run_writes_outputs_and_a_report(installed_command, tmp_path):
    done = installed_command(
        "sfumato",
        "run",
        "m.onnx",
        "--inputs",
        "in.npz",
        "--output",
        "o.npz",
        "--json",
        "r.json",
        "--target",
        "910B3",
    )
    assert (done.returncode, done.stderr) == (0, "")
    for words in ("simulated time", "lower bound", "busiest pipes", "slowest kernels", "clean"):
        assert words in done.stdout
    np.testing.assert_allclose(np.load(tmp_path / "o.npz")["y"], X @ W, atol=1e-5)
    report = json.loads((tmp_path / "r.json").read_text())
    assert (report["launches"], report["target"], report["dims"]) == (1, "910b3", {"n": 5})


def test_timing_needs_no_weights_file(command, tmp_path):
    assert command("sfumato", "compile", "m.onnx", "-o", "m.mlir").returncode == 0
    (tmp_path / "m.weights.safetensors").write_bytes(b"damaged")
    assert command("sfumato", "run", "m.mlir", "--dim", "n=3", "--time-only").returncode == 0
    done = command("sfumato", "run", "m.mlir", "--dim", "n=3")
    assert done.returncode == 2
    assert "m.weights.safetensors is not a valid safetensors file" in done.stderr


def test_ir_saved_on_windows(command, examples, tmp_path):
    text = (examples / "bias_gelu.mlir").read_bytes()
    (tmp_path / "K.MLIR").write_bytes(codecs.BOM_UTF8 + text.replace(b"\n", b"\r\n"))
    runs = [
        command("sfumato", "run", path, "--dim", "rows=2")
        for path in ("K.MLIR", examples / "bias_gelu.mlir")
    ]
    assert runs[0].stdout == runs[1].stdout != ""


REFUSALS = {
    "run missing.onnx": "cannot read missing.onnx: No such file",
    "run cut.onnx": "cut.onnx is not a valid ONNX file",
    "run empty.onnx": "not a valid ONNX model",
    "run in.npz": "a model file ends in .onnx, .mlir or .pt2",
    "run bad.mlir": "bad.mlir:3:3: Operation graph.nonsense is unknown",
    "run quote.mlir": "quote.mlir:2:24: this string has no end",
    "run odd.onnx": "Hann: 'first', 'third'\n  Det: 'second'",
    "run m.onnx": "no size was given for n; add --dim n=N",
    "run m.onnx --dim m=3": "no dimension 'm'; its dimensions are n",
    "run m.onnx --dim n=many": "NAME=N with a whole number N, not 'n=many'",
    "run m.onnx --dim n=-1": "must be a whole number from 1 up",
    "run m.onnx --inputs missing.npz": "cannot read missing.npz",
    "run m.onnx --inputs cut.npz": "cut.npz is not a valid .npz file",
    "run m.onnx --inputs pickle.npz": "pickle.npz is not a valid .npz file",
    "run m.onnx --inputs name.npz": "no input 'z'; input 'x' is missing",
    "run m.onnx --inputs shape.npz": "has shape [40, 5], but the model takes [n, 40]",
    "run m.onnx --inputs type.npz": "has type complex64, but the model takes float32",
    "run m.onnx --inputs in.npz --dim n=6": "has shape [5, 40], but the model takes [n, 40] with n=6",
    "run m.onnx --target 911": "unknown target '911'; use 910b1",
    "run m.onnx --target bad.toml": "unknown key memory.ub_byts; is memory.ub_bytes meant?",
    "run m.onnx --dtype f12": "unknown dtype 'f12'; use f32, f16, bf16",
    "run m.onnx --disable fusion,magic": "cannot disable 'magic'",
    "run m.onnx --cores 25": "cores must be from 1 to 24",
    "run m.onnx --cache hot": "unknown cache state 'hot'",
    "run m.onnx --quantize w4": "cannot quantize to 'w4'",
    "compile m.onnx -o nowhere/m.mlir": "there is no folder nowhere",
    "compile m.onnx -o m.mlir --to llvm": "unknown level 'llvm'",
}


@pytest.mark.parametrize(("arguments", "cause"), REFUSALS.items(), ids=REFUSALS)
def test_bad_input_exits_with_2_and_the_cause(command, arguments, cause):
    done = command("sfumato", *arguments.split())
    assert done.returncode == 2
    assert cause in done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.mlir", "cannot read missing.mlir"),
        ("bad.mlir", "bad.mlir:3:3"),
        ("bad.mlir -p nonsense", "nonsense"),
        ("bad.mlir -p graph-fold{", "pipeline"),
        ("bad.mlir -p graph-set-storage{dtype=f12}", "f12"),
    ],
)
def test_opt_refuses_without_a_traceback(command, arguments, cause):
    done = command("sfumato-opt", *arguments.split())
    assert done.returncode == 2
    assert cause in done.stderr


@pytest.mark.slow
def test_progress_shows_on_a_terminal(tmp_path):
    ours, theirs = pty.openpty()
    arguments = [Path(sys.executable).with_name("sfumato"), "run", "m.onnx", "--dim", "n=3"]
    environment = {**os.environ, "TERM": "xterm"}
    shown = b""
    with subprocess.Popen(
        arguments, cwd=tmp_path, stderr=theirs, stdout=subprocess.DEVNULL, env=environment
    ):
        os.close(theirs)
        try:
            while chunk := os.read(ours, 4096):
                shown += chunk
        except OSError:  # Linux ends a terminal this way.
            pass
    os.close(ours)
    assert b"simulat" in shown


@pytest.mark.slow
def test_the_demo_without_a_network(examples, tmp_path):
    offline = {
        **os.environ,
        "HF_ENDPOINT": "http://127.0.0.1:9",
        "HF_HOME": str(tmp_path),
        "HF_HUB_CACHE": str(tmp_path),
    }
    done = subprocess.run(
        [sys.executable, examples / "embed_sentences.py"],
        env=offline,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "could not be loaded" in done.stdout
    assert "Retrying" not in done.stderr
    assert "simulated time" in done.stdout
