"""Finds out what kind of model a user named, and loads it."""

from __future__ import annotations

import json
import os
import posixpath
import stat
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ..dialects.common.elements import Array
from ..dialects.common.verification import verify
from ..errors import InputError
from .any_mlir import load_file, model_of_module, model_of_text
from .custom import Definitions, check_definitions, refuse_unused
from .huggingface.checkpoint import Checkpoint
from .huggingface.config import CONFIG_FILE
from .huggingface.families import Families, is_supported
from .huggingface.repository import Folder, Repository, open_repository, status_of
from .json_file import read_json
from .loaded import Model, digest_of
from .text_file import normalised
from .torch_tensors import is_from_torch

if TYPE_CHECKING:
    import onnx

_FILE_KINDS = {".onnx": "an ONNX model", ".mlir": "IR text", ".pt2": "an exported PyTorch model"}
_ONNX_FILES = ("onnx/model.onnx", "model.onnx")


ModelSource: TypeAlias = "Model | str | os.PathLike[str] | onnx.ModelProto | ModuleOp | Any"
"""`Any` stands for PyTorch's types, which are there only with the extra `torch`."""


def load(
    source: ModelSource,
    operations: Definitions | None = None,
    families: Families = (),
    example_inputs: Any = None,
) -> Model:
    """Load an .onnx, .mlir or .pt2 file, a model folder, a hub id, or a model in memory.

    That is an `onnx.ModelProto`, a `ModuleOp`, an `ExportedProgram`, or a `torch.nn.Module` with
    `example_inputs`, whose shapes it then keeps.
    A folder's ONNX file comes before its checkpoint; name its config.json to get the checkpoint.
    A hub id may name a branch, a tag or a commit: `owner/name@revision`.
    `operations` defines ONNX types, each by a subclass of `CompositeOp`, a .mlir file, or a
    function that launches Triton kernels. IR text may use those composites too.
    `families` are subclasses of `Decoder`, for checkpoints of further model types.
    """
    if operations is None:
        operations = {}
    check_definitions(operations)
    if is_from_torch(source):
        from .torch.exported import import_object

        model = import_object(source, operations, example_inputs)
    elif example_inputs is not None:
        raise InputError("example_inputs are only for a torch.nn.Module")
    else:
        model = _load(source, operations, families)
    refuse_unused(operations, model)
    return model


def parse(
    text: str, weights: Mapping[str, Array] | None = None, operations: Definitions | None = None
) -> Model:
    """A model from IR text. `weights` has the arrays that its `model.weight` operations name."""
    if not isinstance(cast(object, text), str):
        raise InputError(f"parse takes IR text, not a {type(text).__name__}; load takes a file")
    check_definitions(operations or {})
    model = model_of_text(normalised(text), "<text>", operations or {})
    given = {name: np.array(array) for name, array in (weights or {}).items()}
    return replace(model, weights={**model.weights, **given})


def _load(source: ModelSource, operations: Definitions, families: Families) -> Model:
    if isinstance(source, Model):
        return source
    if isinstance(source, ModuleOp):
        verify(source)
        return model_of_module(source.clone())
    if isinstance(source, str) and "func.func" in source and "{" in source:
        return parse(source, operations=operations)
    if not isinstance(source, str | os.PathLike):
        from .onnx.reader import import_proto

        return import_proto(source, operations)
    source = os.fspath(cast("os.PathLike[str]", source))
    path = Path(source)
    if is_config(path):
        return load_checkpoint(source, families)
    if _model_file_suffix(path) == ".mlir":
        return load_file(path, operations)
    if _model_file_suffix(path) == ".pt2":
        from .torch.archive import read_archive

        return read_archive(path, operations)
    if _model_file_suffix(path) is None:
        repository = open_repository(os.fspath(source))
        path = _onnx_file(repository, families)
        if path is None:
            return _checkpoint_in(repository, families)
    from .onnx.reader import read_onnx

    return read_onnx(path, operations)


def load_checkpoint(source: str | os.PathLike[str], families: Families = ()) -> Model:
    """A language model, by its folder, its config.json or its hub id."""
    path = Path(source)
    if (suffix := _model_file_suffix(path)) is not None:
        raise InputError(
            f"{path} names {_FILE_KINDS[suffix]}, which `sfumato run` takes. Generating text "
            "needs a language model's checkpoint, by its folder or its hub id"
        )
    if not is_config(path):
        return _checkpoint_in(open_repository(os.fspath(source)), families)
    repository = open_repository(os.fspath(path.parent))
    if isinstance(repository, Folder):
        repository.prefer(path.name)
    return _checkpoint_in(repository, families)


def is_config(path: Path) -> bool:
    return path.name.lower() == CONFIG_FILE and not _is_folder(path)


def _is_folder(path: Path) -> bool:
    status = status_of(path)
    return status is not None and stat.S_ISDIR(status.st_mode)


def _model_file_suffix(path: Path) -> str | None:
    suffix = path.suffix.lower()
    return suffix if suffix in _FILE_KINDS and not _is_folder(path) else None


def _checkpoint_in(repository: Repository, families: Families) -> Model:
    checkpoint = Checkpoint(repository, families)
    config = json.dumps(read_json(repository.file(CONFIG_FILE)), sort_keys=True)
    return Model(checkpoint.module, checkpoint.weights, checkpoint, digest_of(config.encode()))


def _onnx_file(repository: Repository, families: Families) -> Path | None:
    """None for a checkpoint. On the hub that comes first, which spares a large download."""
    is_folder = isinstance(repository, Folder)
    if not is_folder:
        config = repository.optional_file(CONFIG_FILE)
        if config is not None and is_supported(config, families):
            return None
    path = repository.optional_file(*_ONNX_FILES)
    if path is None and repository.optional_file(CONFIG_FILE) is None:
        raise repository.lacks(*_ONNX_FILES, CONFIG_FILE)
    if path is not None and not is_folder:
        from .onnx.external_data import external_files

        folder = "onnx" if path.parent.name == "onnx" else ""
        for name in external_files(path):
            repository.file(posixpath.normpath(posixpath.join(folder, name)))
    return path
