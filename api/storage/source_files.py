"""Lists the files that a program is made from, so that no output replaces one."""

import os
from contextlib import suppress
from pathlib import Path

from ...errors import InputError
from ...frontends.json_file import read_json
from ...frontends.loaded import Model
from ...frontends.weights_file import WeightsFile

_CHECKPOINT_FILES = (
    "config.json",
    "generation_config.json",
    "tokenizer.*",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.*",
    "merges.txt",
    "chat_template.*",
    "additional_chat_templates/*",
    "model.safetensors",
    "model.safetensors.index.json",
    "model.onnx",
    "onnx/model.onnx",
)


def files_of_model(model: Model) -> list[Path]:
    found = list(model.files)
    if isinstance(model.weights, WeightsFile):
        found += [model.weights.ir_path, model.weights.source]
    if model.checkpoint is not None:
        found += files_of_folder(model.checkpoint.folder)
    return found


def files_of_source(source: str) -> list[Path]:
    """The files of a model that can be told from its path, before it is loaded."""
    path = Path(source)
    if os.path.isdir(path):
        return files_of_folder(path)
    if path.name.lower() == "config.json":
        return [path, *files_of_folder(path.parent)]
    return [path]


def files_of_folder(folder: Path) -> list[Path]:
    """All of a checkpoint's files, although a timing run reads only its config."""
    folder = folder.absolute()
    found = [path for pattern in _CHECKPOINT_FILES for path in folder.glob(pattern)]
    with suppress(InputError, AttributeError):  # The checkpoint's reader reports a bad index.
        index = read_json(folder / "model.safetensors.index.json")
        found += {folder / str(name) for name in index.get("weight_map", {}).values()}
    return found
