"""The program and the sample behind a row that an emitted host program printed.

A ValueError says what is wrong with the row.
"""

from collections.abc import Mapping
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from ...api.emitting.project import PROGRAM, listing_of, sample_inputs
from ...dialects.common.elements import Array
from ...errors import InputError
from ...frontends.load import load
from ...lowering.aicore_to_ascendc.host import size_labels


def program_of(folder: Path, digest: str) -> ModuleOp:
    if not (folder / PROGRAM).is_file():
        raise ValueError(
            f"there is no {folder / PROGRAM}; the column `folder` must lead from this file to "
            "what `sfumato emit` wrote"
        )
    if digest and f"program {digest}" not in listing_of(folder):
        raise ValueError(f"{folder} now holds another program than the one that was measured")
    return load(folder / PROGRAM).module


def sample_of(
    folder: Path, module: ModuleOp, shape: Mapping[str, str]
) -> tuple[dict[str, Array], dict[str, int]]:
    """The inputs and the sizes. The inputs matter, since lengths and indices steer a program."""
    dimensions: dict[str, int] = {}
    for name, label in size_labels(module).items():
        if not shape.get(label, "").isdecimal():
            raise ValueError(f"the shape gives no whole number for {label}")
        dimensions[name] = int(shape[label])
    try:
        return sample_inputs(folder, module, dimensions), dimensions
    except InputError as error:
        raise ValueError(str(error)) from None
