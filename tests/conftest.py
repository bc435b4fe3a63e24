import json
import subprocess
import sys
from collections import defaultdict
from contextlib import nullcontext
from pathlib import Path

import pytest
from in_process import run_program
from paths import ROOT

import sfumato
from sfumato.api.studies.cluster import Workers
from sfumato.frontends.huggingface.repository import download


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark as slow all the cases of a test that its `quick_cases` leaves out."""
    cases_of = defaultdict(list)
    for item in items:
        if item.get_closest_marker("quick_cases"):
            cases_of[item.function].append(item)
    for cases in cases_of.values():
        (count,) = cases[0].get_closest_marker("quick_cases").args
        quick = {(2 * part + 1) * len(cases) // (2 * count) for part in range(count)}
        for position, case in enumerate(cases):
            if position not in quick:
                case.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def examples():
    return ROOT / "examples"


@pytest.fixture(scope="session")
def minilm_path():
    try:
        return download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except sfumato.InputError:
        pytest.skip("MiniLM is not cached and the hub cannot be reached")


@pytest.fixture
def from_text(tmp_path):
    """Compiles IR text, saved as k.mlir."""

    def compile_text(text, **options):
        (tmp_path / "k.mlir").write_text(text)
        return sfumato.compile(tmp_path / "k.mlir", **options)

    return compile_text


@pytest.fixture
def target_with(tmp_path):
    """Writes a target that is 910b2 but for the given `section__key` values."""

    def write(**changes):
        lines = [
            f"{key.replace('__', '.')} = {json.dumps(value)}" for key, value in changes.items()
        ]
        path = tmp_path / f"target{len(list(tmp_path.glob('*.toml')))}.toml"
        path.write_text("\n".join(['base = "910b2"', *lines]))
        return path

    return write


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs a command in this process, in the test's folder."""
    monkeypatch.chdir(tmp_path)
    return lambda *words: run_program(words)


@pytest.fixture
def installed_command(tmp_path):
    """Runs a command as a process of its own. No outcome may show a traceback."""

    def run(name, *arguments):
        program = Path(sys.executable).with_name(name)
        done = subprocess.run(
            [program, *map(str, arguments)],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture
def run(command, monkeypatch):
    """Runs a line of `sfumato`, or of `opt`, with no cluster. Gives its status and all its output."""
    for module in ("tuner.tune", "sweeping.sweep", "planning.plan"):
        monkeypatch.setattr(f"sfumato.api.{module}.connect", lambda *_: nullcontext(Workers()))

    def run_line(line):
        words = line.split()
        if words[0] == "opt":
            done = command("sfumato-opt", *words[1:])
        else:
            done = command("sfumato", *words)
        return done.returncode, done.stdout + done.stderr

    return run_line
