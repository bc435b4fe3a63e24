"""The safetensors file that holds the weights of IR text."""

import hashlib
import importlib
import os
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ..dialects.common.elements import Array
from ..dialects.model import interface
from ..errors import InputError

DIGEST = "model.weights_digest"
"""On the module: the digest of the weights that it was saved with. Without it, any are taken."""
_DIGEST_DIGITS = 32


def digest_of_weights(arrays: Mapping[str, Array]) -> str:
    """A digest of the names, types, shapes and values, however a file lays them out."""
    digest = hashlib.sha256()
    for key in sorted(arrays):
        array = arrays[key]
        digest.update(f"{len(key)}:{key}:{array.dtype.name}{list(array.shape)}".encode())
        digest.update(np.ravel(array).view(np.uint8).data)
    return digest.hexdigest()[:_DIGEST_DIGITS]


def pending_path(weights: Path, digest: str) -> Path:
    """Where a save puts new weights until the IR that names them is in place."""
    return weights.with_name(f".{weights.name}.{digest[:16]}")


def pending_paths(weights: Path) -> list[Path]:
    """The pending weights that saves have left, whatever their digest."""
    pattern = re.compile(rf"\.{re.escape(weights.name)}\.[0-9a-f]{{16}}")
    return [path for path in weights.parent.glob(".*") if pattern.fullmatch(path.name)]


def weights_of(module: ModuleOp, ir_path: Path) -> "WeightsFile | None":
    """The weights that IR names, if it does."""
    name = interface.text_of(module, interface.WEIGHTS)
    if name is None:
        return None
    if Path(name).is_absolute() or ".." in Path(name).parts or not Path(name).name or "\0" in name:
        raise InputError(
            f"{ir_path}: the weights file '{name}' must lie in the folder of this file"
        )
    digest = interface.text_of(module, DIGEST)
    if DIGEST in module.attributes and not re.fullmatch(r"[0-9a-f]+", digest or ""):
        raise InputError(f"{ir_path}: {DIGEST} must be a string of hexadecimal digits")
    return WeightsFile(ir_path.parent / name, digest, ir_path)


class WeightsFile(Mapping[str, Array]):
    """It is opened at once, so a file that replaces it later changes nothing.

    It is read on first use, and only then must it be there: timing needs no weights.
    """

    def __init__(self, path: Path, digest: str | None, ir_path: Path):
        self.path = path
        self.digest = digest
        self.ir_path = ir_path.absolute()
        self.source = path.absolute()
        """The file that is read. It is the pending one, if a save was killed before its end."""
        if digest is not None and os.path.isfile(pending_path(path, digest)):
            self.source = pending_path(path, digest).absolute()
        self._problem: InputError | None = None
        try:
            self._status, self._file = self._open()
        except InputError as problem:
            self._problem = problem

    def _open(self) -> tuple[os.stat_result, Any]:
        importlib.import_module("ml_dtypes")  # It lets NumPy read bf16.
        safetensors: Any = importlib.import_module("safetensors")
        try:
            status = self.source.stat()
        except OSError as error:
            raise InputError(
                f"cannot read the weights file {self.path}: {error.strerror}"
            ) from None
        if not self.source.is_file():
            raise InputError(f"cannot read the weights file {self.path}: it is no regular file")
        try:
            return status, safetensors.safe_open(self.source, framework="numpy")
        except (safetensors.SafetensorError, OSError, TypeError, ValueError) as error:
            raise InputError(f"{self.path} is not a valid safetensors file: {error}") from None

    def _was_overwritten(self) -> bool:
        """Whether the open file itself has changed, as opposed to losing its name."""
        try:
            now = self.source.stat()
        except OSError:
            return False
        then = self._status
        is_changed = now.st_size != then.st_size or now.st_mtime_ns != then.st_mtime_ns
        return os.path.samestat(now, then) and is_changed

    @cached_property
    def _arrays(self) -> dict[str, Array]:
        if self._problem is not None:
            raise self._problem
        if self._was_overwritten():
            raise InputError(f"{self.path} has changed since {self.ir_path} was loaded")
        assert self._file is not None
        try:
            arrays = {key: self._file.get_tensor(key) for key in self._file.keys()}  # noqa: SIM118
        except Exception as error:  # A type that NumPy lacks raises one of several errors.
            raise InputError(f"{self.path} is not a valid safetensors file: {error}") from None
        if self.digest is not None and digest_of_weights(arrays) != self.digest:
            raise InputError(
                f"{self.path} does not hold the weights that {self.ir_path} was saved with; "
                f"compile the model again or, to use these weights, delete {DIGEST} from the IR"
            )
        self._file = None
        return arrays

    def is_intact(self) -> bool:
        try:
            len(self)
        except InputError:
            return False
        return True

    def __getitem__(self, key: str) -> Array:
        return self._arrays[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)
