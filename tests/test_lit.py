"""The lit tests. `make test` runs their RUN lines in this process, and `make test-all` also in lit."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from in_process import PROGRAMS, run_program

CASES = Path(__file__).parent / "filecheck"


@pytest.fixture(scope="module")
def substitutions():
    config = SimpleNamespace(environment={}, substitutions=[])
    runpy.run_path(str(CASES.parents[1] / "lit.cfg"), {"config": config})
    return config.substitutions


@pytest.mark.parametrize(
    "case", sorted(CASES.rglob("*.mlir")), ids=lambda p: str(p.relative_to(CASES))
)
def test_run_lines(case, substitutions, tmp_path):
    lines = re.findall(r"// RUN: (.*)", case.read_text())
    assert lines
    paths = [("%s", shlex.quote(str(case))), ("%t", shlex.quote(str(tmp_path / "t")))]
    for line in lines:
        for name, replacement in [*substitutions, *paths]:
            line = line.replace(name, replacement)
        if line.split()[0] not in PROGRAMS:
            subprocess.run(line, shell=True, check=True)
            continue
        text = ""
        for stage in line.split(" | "):
            done = run_program(shlex.split(stage), text)
            assert done.returncode == 0, f"{stage}\n{done.stdout}{done.stderr}"
            text = done.stdout


@pytest.mark.slow
def test_lit_itself():
    done = subprocess.run(
        [Path(sys.executable).with_name("lit"), "-v", CASES], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
