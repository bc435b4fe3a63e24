"""numba's cache of machine code, made to cope with a damaged file and a read-only install."""

import importlib
from contextlib import suppress
from typing import Any

caching: Any = importlib.import_module("numba.core.caching")


class _ReadOnlyLocator(caching.InTreeCacheLocator):
    """The folder beside the source. numba itself skips it unless it can write there."""

    def ensure_cache_path(self) -> None:
        pass


class _InstallImplementation(caching.CompileResultCacheImpl):
    _locator_classes = (_ReadOnlyLocator,)


class _InstallFolder(caching.FunctionCache):
    _impl_class = _InstallImplementation


class MachineCodeCache(caching.NullCache):
    """Reads from any folder that has the code, and writes to the first that it can."""

    def __init__(self, function: Any):
        self._folders: list[Any] = []
        for kind in (caching.FunctionCache, _InstallFolder):
            with suppress(RuntimeError):  # There is no such folder.
                self._folders.append(kind(function))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        for folder in self._folders:
            try:
                code = folder.load_overload(sig, target_context)
            except Exception:  # Unpickling a damaged file can raise nearly anything.
                with suppress(OSError):
                    folder.flush()
                continue
            if code is not None:
                return code
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        for folder in self._folders[:1]:
            with suppress(OSError):  # The next run then builds the code again.
                folder.save_overload(sig, cres)
