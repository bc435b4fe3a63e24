"""Writes a folder of files that belong together, and replaces only what it wrote itself.

The folder lists its files' digests, in the form that `sha256sum --check` reads. So a file that the
user has added or edited since is told apart, and is never lost.
"""

import hashlib
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from ...errors import InputError
from ..storage import files

DIGESTS = "SHA256SUMS"
_NAMES_SHOWN = 3


def check_folder(folder: Path) -> list[Path]:
    """Refuse a folder that cannot be written without loss. Gives the files that it has now."""
    if not os.path.lexists(folder):
        files.check_writable(folder)
        return []
    if not os.path.isdir(folder):
        raise InputError(f"cannot write into {folder}: it is not a folder")
    try:
        present = sorted(path for path in folder.iterdir() if not files.is_temporary(path))
        digests = _listed_digests(folder)
        others = [path.name for path in present if not _is_own(path, digests)]
    except OSError as error:
        raise InputError(f"cannot write into {folder}: {error.strerror}") from None
    if others:
        names = ", ".join(others[:_NAMES_SHOWN])
        if len(others) > _NAMES_SHOWN:
            names += f" and {len(others) - _NAMES_SHOWN} more"
        raise InputError(
            f"cannot write into {folder}: it has files that `sfumato emit` did not write, or that "
            f"were changed since ({files.readable(names)}); choose a new or an empty folder"
        )
    for path in present:
        files.check_writable(path)
    return present


def write_folder(folder: Path, contents: Mapping[str, Iterable[bytes]]) -> None:
    """Each file is given in pieces. If anything fails, the folder stays as it was."""
    is_new = not os.path.lexists(folder)
    old = check_folder(folder)
    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None
    try:
        with files.together():
            lines = [
                f"{_write(folder / name, pieces)}  {name}" for name, pieces in contents.items()
            ]
            files.write_text(folder / DIGESTS, "".join(f"{x}\n" for x in (_heading(lines), *lines)))
    except BaseException:
        if is_new:
            with suppress(OSError):
                folder.rmdir()
        raise
    files.remove(path for path in old if path.name not in (*contents, DIGESTS))


def _write(path: Path, pieces: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    with files.writing(path) as file:
        for piece in pieces:
            file.write(piece)
            digest.update(piece)
    return digest.hexdigest()


def _heading(lines: Iterable[str]) -> str:
    """It has a digest of the list, so that a list which was edited does not count."""
    digest = hashlib.sha256("".join(lines).encode()).hexdigest()
    return f"# Written by sfumato emit: {digest[:16]}"


def _listed_digests(folder: Path) -> dict[str, str]:
    if not (folder / DIGESTS).is_file():
        return {}
    lines = (folder / DIGESTS).read_text(encoding="utf-8", errors="replace").splitlines()
    if lines[:1] != [_heading(lines[1:])]:
        return {}
    return {name: digest for digest, _, name in (line.partition("  ") for line in lines[1:])}


def _is_own(path: Path, digests: Mapping[str, str]) -> bool:
    if not digests or path.is_symlink() or not path.is_file():
        return False
    if path.name not in digests:
        return path.name == DIGESTS
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == digests[path.name]
