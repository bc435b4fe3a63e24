"""Finds out what kind of model a user named, and loads it."""

from __future__ import annotations

import importlib
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from .loaded import Model
from .mlir import load_mlir

if TYPE_CHECKING:
    import onnx

_IN_FOLDER = ("onnx/model.onnx", "model.onnx")


def load(source: str | os.PathLike[str] | onnx.ModelProto) -> Model:
    """Load an .onnx or .mlir file, a model folder, a hub id or an `onnx.ModelProto`."""
    if isinstance(source, str | os.PathLike):
        path = _find(os.fspath(source))
        if path.suffix.lower() == ".mlir":
            return load_mlir(path)
        from .onnx.reader import read_onnx

        return read_onnx(path)
    from .onnx.reader import import_proto

    return import_proto(source)


def _find(text: str) -> Path:
    path = Path(text)
    if path.is_dir():
        if found := next((path / name for name in _IN_FOLDER if (path / name).is_file()), None):
            return found
        raise InputError(f"the folder {text} holds no {' and no '.join(_IN_FOLDER)}")
    is_model_file = path.suffix.lower() in (".onnx", ".mlir")
    if path.exists() and not is_model_file:
        raise InputError(f"cannot tell what {text} is: a model file ends in .onnx or .mlir")
    if is_model_file:
        return path
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", text):
        raise InputError(f"cannot read {text}: No such file or directory")
    return download(text, *_IN_FOLDER)


def download(repository: str, *names: str) -> Path:
    """The first of these files that a hub repository has, from the local cache if it is there."""
    hub: Any = importlib.import_module("huggingface_hub")

    reason = ""
    for offline in (True, False):
        for name in names:
            try:
                if not offline:
                    # Without a network this fails at once, while a download would retry for long.
                    hub.get_hf_file_metadata(hub.hf_hub_url(repository, name))
                return Path(hub.hf_hub_download(repository, name, local_files_only=offline))
            except Exception as error:  # The hub's errors have no common base across its versions.
                reason = (str(error).splitlines() or [type(error).__name__])[0]
    raise InputError(
        f"{repository} is no file or folder, and {' or '.join(names)} could not be downloaded "
        f"from a hub repository of that name: {reason}"
    )
