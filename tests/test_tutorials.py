"""The tutorials' commands print what they show, and their code is that of the example files."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from paths import ROOT


@pytest.mark.parametrize("name", sorted(path.name for path in ROOT.glob("docs/tutorial-*.md")))
@pytest.mark.slow
def test_a_tutorial_is_true(name, tmp_path):
    if name == "tutorial-study.md":
        pytest.importorskip("torch")
    folder = shutil.copytree(ROOT / "examples/tutorials", tmp_path / "copy")
    sources = [path.read_text() for path in folder.iterdir() if path.is_file()]
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    blocks = re.findall(r"(?ms)^```(\w+)\n(.*?)^```", (ROOT / "docs" / name).read_text())
    assert {"console", "python"} <= {kind for kind, _ in blocks} <= {"console", "python", "mlir"}
    for kind, text in blocks:
        if kind != "console":
            assert any(text in source for source in sources), text
            continue
        for command, *shown in (part.splitlines() for part in re.split(r"(?m)^\$ ", text)[1:]):
            done = subprocess.run(
                command, shell=True, cwd=folder, env=environment, capture_output=True, text=True
            )
            printed = done.stdout + done.stderr
            first_words = {line.split(":")[0] for line in shown}
            status = 1 if "fault" in first_words else 2 if "error" in first_words else 0
            assert done.returncode == status, printed
            for line in shown:
                assert re.search(".*".join(map(re.escape, line.split("..."))), printed), printed
