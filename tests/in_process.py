"""Runs the commands in the test's own process, where a test can change what they stand on."""

import sys
from contextlib import nullcontext

import numpy as np
import onnx
import onnx.parser
import pytest

import sfumato
from sfumato.tools import cli, opt
from sfumato.tools.cluster import Workers


@pytest.fixture(name="run")
def run_fixture(tmp_path, monkeypatch, capsys):
    """Runs a command line in the test's folder, with no cluster. Gives its status and output."""
    monkeypatch.chdir(tmp_path)
    for module in ("tuning", "sweeping"):
        monkeypatch.setattr(
            f"sfumato.tools.{module}.command.connect", lambda *_: nullcontext(Workers())
        )

    def run(line):
        words = line.split()
        is_opt = words[0] == "opt"
        monkeypatch.setattr(sys, "argv", words if is_opt else ["sfumato", *words])
        status = 0
        try:
            (opt if is_opt else cli).main()
        except SystemExit as stop:
            status = stop.code
        captured = capsys.readouterr()
        return status, captured.out + captured.err

    return run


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
