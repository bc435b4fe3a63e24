"""The tutorials' commands print what they show, and their code is that of the example files."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from paths import ROOT


@pytest.mark.parametrize("name", ["tutorial-pass.md", "tutorial-kernel.md"])
@pytest.mark.slow
def test_a_tutorial_is_true(name, tmp_path):
    folder = shutil.copytree(ROOT / "examples/tutorials", tmp_path / "copy")
    sources = [path.read_text() for path in folder.iterdir() if path.is_file()]
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    blocks = re.findall(r"(?ms)^```(\w+)\n(.*?)^```", (ROOT / "docs" / name).read_text())
    assert {kind for kind, _ in blocks} == {"console", "python", "mlir"}
    for kind, text in blocks:
        if kind != "console":
            assert any(text in source for source in sources), text
            continue
        for command, *shown in (part.splitlines() for part in re.split(r"(?m)^\$ ", text)[1:]):
            done = subprocess.run(
                command, shell=True, cwd=folder, env=environment, capture_output=True, text=True
            )
            printed = done.stdout + done.stderr
            assert done.returncode == any(line.startswith("fault") for line in shown), printed
            for line in shown:
                assert re.search(".*".join(map(re.escape, line.split("..."))), printed), printed
