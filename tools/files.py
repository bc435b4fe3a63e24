"""The files that the commands read and write. An output appears whole or not at all."""

import csv
import io
import os
import zipfile
import zlib
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..dialects.elements import Array
from ..errors import InputError

Cell = str | int | float
PLOT_FORMATS = ("png", "svg", "pdf")


def check_writable(path: Path) -> None:
    """Refuse before the work what would fail after it."""
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")


def check_outputs(*paths: Path | None) -> None:
    seen: set[Path] = set()
    for path in filter(None, paths):
        check_writable(path)
        if path.resolve() in seen and not path.is_char_device():
            raise InputError(f"two outputs would go to {path}")
        seen.add(path.resolve())


@contextmanager
def writing(path: Path) -> Generator[IO[bytes]]:
    check_writable(path)
    is_device = path.exists() and not path.is_file()
    final = path if is_device else path.resolve()
    partial = final if is_device else final.with_name(f".{final.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        if not is_device:
            partial.replace(final)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    finally:
        if not is_device:
            partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with writing(path) as file:
        file.write(text.encode())


def write_table(path: Path, rows: Sequence[Mapping[str, Cell]]) -> None:
    """As CSV. Text that a spreadsheet would take for a formula gets an apostrophe before it."""

    def shown(cell: Cell) -> Cell:
        if isinstance(cell, str):
            return f"'{cell}" if cell.lstrip().startswith(tuple("=+-@")) else cell
        return round(cell, 6) if isinstance(cell, float) else cell

    text = io.StringIO()
    lines = (*rows[:1], *(row.values() for row in rows))
    csv.writer(text).writerows(map(shown, line) for line in lines)
    write_text(path, text.getvalue())


def read_arrays(path: Path) -> dict[str, Array]:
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
    with writing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(
                    member, array.astype(np.float32) if array.dtype.name == "bfloat16" else array
                )
