"""The simulator's machine code is found in a read-only install, and rebuilt if it is damaged."""

import runpy

import numba
import pytest

from sfumato.runtime.engine.machine_code_cache import MachineCodeCache, caching


@pytest.fixture
def cached_function(tmp_path):
    """Gives a fresh dispatcher of one function each time, as a new process would have."""
    (tmp_path / "source.py").write_text("def double(x):\n    return 2 * x\n")

    def make():
        function = runpy.run_path(str(tmp_path / "source.py"), run_name=__name__)["double"]
        dispatcher = numba.njit(function)
        dispatcher._cache = MachineCodeCache(function)
        return dispatcher

    assert make()(2) == 4
    return make


def is_read_from_the_cache(function):
    assert function(21) == 42
    return bool(function.stats.cache_hits)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_truncated_file_is_rebuilt(cached_function, tmp_path, suffix):
    (path,) = tmp_path.glob(f"__pycache__/*.{suffix}")
    path.write_bytes(path.read_bytes()[:40])
    assert not is_read_from_the_cache(cached_function())
    assert is_read_from_the_cache(cached_function())


def test_no_folder_needs_to_be_writable(cached_function, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    monkeypatch.setattr(caching.tempfile, "TemporaryFile", refuse)
    assert is_read_from_the_cache(cached_function())
