"""Reads and writes named arrays in NumPy's .npz format."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...dialects.common.elements import Array
from ...errors import InputError
from . import files


def read_arrays(path: Path) -> dict[str, Array]:
    files.protect(path)
    try:
        with path.open("rb") as file:
            if not zipfile.is_zipfile(file):
                raise InputError(f"{path} is not a valid .npz file; write one with numpy.savez")
            file.seek(0)
            archive: Any = np.load(file, allow_pickle=False)
            return {name: np.asarray(archive[name]) for name in archive.files}
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except (
        ValueError,
        EOFError,
        zipfile.BadZipFile,
        zlib.error,
        NotImplementedError,
        MemoryError,
    ) as error:
        raise InputError(f"{path} is not a valid .npz file: {error}") from None


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """As `numpy.savez` does, but for any names. The format has no bf16, so that becomes f32."""
    with files.writing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(
                    member, array.astype(np.float32) if array.dtype.name == "bfloat16" else array
                )
