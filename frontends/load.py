"""Finds out what kind of model a user named, and loads it."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InputError
from .custom import Definitions, check_definitions
from .json_file import read_json
from .llama.checkpoint import Checkpoint
from .llama.config import is_supported
from .loaded import Model, digest_of
from .mlir import load_mlir
from .repository import Repository

if TYPE_CHECKING:
    import onnx

_ONNX_FILES, _CONFIG = ("onnx/model.onnx", "model.onnx"), "config.json"


def load(
    source: str | os.PathLike[str] | onnx.ModelProto, operations: Definitions | None = None
) -> Model:
    """Load an .onnx or .mlir file, a model folder, a hub id or an `onnx.ModelProto`.

    A folder's ONNX file comes before its checkpoint; name its config.json to get the checkpoint.
    `operations` defines ONNX types, each by a subclass of `CompositeOp` or by a .mlir file. IR text
    may use those composites too.
    """
    check_definitions(operations := operations or {})
    if not isinstance(source, str | os.PathLike):
        from .onnx.reader import import_proto

        return import_proto(source, operations)
    path = Path(source)
    if path.is_dir() or path.suffix.lower() not in (".onnx", ".mlir"):
        found = None if path.name == _CONFIG else _onnx_file(_repository(os.fspath(source)))
        if found is None:
            return load_checkpoint(source)
        path = found
    if path.suffix.lower() == ".mlir":
        return load_mlir(path, operations)
    from .onnx.reader import read_onnx

    return read_onnx(path, operations)


def load_checkpoint(source: str | os.PathLike[str]) -> Model:
    """A language model, by its folder, its config.json or its hub id."""
    path = Path(source)
    checkpoint = Checkpoint(_repository(os.fspath(path.parent if path.name == _CONFIG else source)))
    config = json.dumps(read_json(checkpoint.repository.file(_CONFIG)), sort_keys=True)
    return Model(checkpoint.module, checkpoint.weights, checkpoint, digest_of(config.encode()))


def _repository(text: str) -> Repository:
    if Path(text).is_dir():
        return Repository(text, is_folder=True)
    if Path(text).exists():
        raise InputError(
            f"cannot tell what {text} is: a model file ends in .onnx or .mlir, and a checkpoint "
            "is named by its folder"
        )
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", text):
        raise InputError(f"cannot read {text}: No such file or directory")
    return Repository(text, is_folder=False)


def _onnx_file(repository: Repository) -> Path | None:
    """None for a checkpoint. On the hub that comes first, which spares a large download."""
    config = None if repository.is_folder else repository.optional_file(_CONFIG)
    if config is not None and is_supported(config):
        return None
    if config is not None:
        return repository.optional_file(*_ONNX_FILES)
    found = repository.file(*_ONNX_FILES, _CONFIG)
    return None if found.name == _CONFIG else found
