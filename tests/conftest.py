import json
import subprocess
import sys
from pathlib import Path

import pytest

import sfumato
from sfumato.frontends.repository import download

ROOT = Path(__file__).parents[1]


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
def command(tmp_path):
    """Runs an installed command in the test's folder. No outcome may show a traceback."""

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
