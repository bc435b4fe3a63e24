"""Saves a program as IR text and a weights file, so that the two always belong together.

Two files cannot be renamed in one step. So the new weights first get a pending name, which holds
their digest. Then the IR is replaced, and that is the moment at which the old program becomes the
new one. Last, the weights get their own name. If the process is killed before that, the loader
finds them under the pending name, by the digest in the IR.
"""

import importlib
import io
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.printer import Printer

from ...dialects.common.elements import Array
from ...dialects.model import WeightOp, interface
from ...dialects.model.layout import Layout
from ...dialects.model.weights import stored_arrays, weight_array
from ...errors import InputError
from ...frontends import weights_file
from ...frontends.mlir import read_module_attributes
from ...frontends.weights_file import WeightsFile
from . import files


def save_program(
    module: ModuleOp,
    weights: Mapping[str, Array] | None,
    path: Path,
    locations: bool,
    inputs: Iterable[Path],
    header: str = "",
) -> None:
    """`weights` is None if the model came without any. No file of `inputs` is replaced."""
    module = without_weights(module)
    with files.tracking(*inputs):
        files.check_writable(path)
        # A pipe or a terminal has no folder for the weights.
        arrays = {} if weights is None or files.is_stream(path) else _used_arrays(module, weights)
        if arrays:
            _save_with_weights(module, arrays, path, locations, header)
        else:
            files.write_text(path, header + text_of(module, locations))


def without_weights(module: ModuleOp) -> ModuleOp:
    """A copy that names no weights file."""
    copy = module.clone()
    copy.attributes.pop(interface.WEIGHTS, None)
    copy.attributes.pop(weights_file.DIGEST, None)
    return copy


def _used_arrays(module: ModuleOp, weights: Mapping[str, Array]) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    own = Layout(module).weights_of(0, weights)
    for op in module.walk():
        if isinstance(op, WeightOp):
            weight_array(op, own)  # It refuses what would not load again.
            for key, array in stored_arrays(op, weights).items():
                arrays[key] = np.asarray(array, order="C")
    if "__metadata__" in arrays:
        raise InputError("a weights file cannot hold a weight named '__metadata__'; rename it")
    return arrays


def _save_with_weights(
    module: ModuleOp, arrays: Mapping[str, Array], path: Path, locations: bool, header: str
) -> None:
    earlier = _earlier_weights(path)

    def is_own(candidate: Path) -> bool:
        if earlier is None or earlier.path != candidate:
            return False
        return earlier.digest is None or earlier.is_intact()

    stem = path.stem if path.suffix == ".mlir" else path.name
    beside = files.companion(path, f"{stem}.weights", ".safetensors", is_own)
    digest = weights_file.digest_of_weights(arrays)
    pending = weights_file.pending_path(beside, digest)
    module.attributes[interface.WEIGHTS] = StringAttr(beside.name)
    module.attributes[weights_file.DIGEST] = StringAttr(digest)
    safetensors: Any = importlib.import_module("safetensors.numpy")
    with files.together():
        with files.writing(pending, like=beside) as file:
            file.write(safetensors.save(arrays))
        files.write_text(path, header + text_of(module, locations))
    files.rename(pending, beside)
    files.remove(weights_file.pending_paths(beside))


def _earlier_weights(path: Path) -> WeightsFile | None:
    """The weights of the IR that is about to be replaced."""
    if not os.path.isfile(path):
        return None
    try:
        return weights_file.weights_of(read_module_attributes(path), path)
    except InputError:
        return None


def text_of(module: ModuleOp, locations: bool = False) -> str:
    text = io.StringIO()
    Printer(text, print_debuginfo=locations).print_op(module)
    return f"{text.getvalue()}\n\n"
