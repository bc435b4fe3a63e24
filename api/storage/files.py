"""The one place that writes files.

An output is written under a temporary name and then renamed, so it appears whole or not at all. It
never replaces an input, and it keeps the mode of the file that it does replace.
"""

import csv
import hashlib
import io
import itertools
import json
import os
import secrets
import shutil
import stat
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from ...errors import InputError

Cell = str | int | float | None
PLOT_FORMATS = ("png", "svg", "pdf")


@dataclass
class _Claims:
    inputs: list[Path] = field(default_factory=list[Path])
    outputs: list[Path] = field(default_factory=list[Path])


@dataclass(frozen=True)
class _Staged:
    """A file that is complete, but does not have its name yet."""

    path: Path
    """As the user spelled it."""
    final: Path
    temporary: Path


_claims: ContextVar[_Claims | None] = ContextVar("claims", default=None)
_staged: ContextVar[list[_Staged] | None] = ContextVar("staged", default=None)


@contextmanager
def tracking(*inputs: Path) -> Generator[None]:
    """Remember the inputs and outputs of one command, or of one call of the Python API.

    `protect` and `check_outputs` declare them, in any order. The second of two that clash raises.
    """
    outer = _current_claims()
    token = _claims.set(_Claims([*outer.inputs, *inputs], list(outer.outputs)))
    try:
        yield
    finally:
        _claims.reset(token)


def _current_claims() -> _Claims:
    return _claims.get() or _Claims()


def protect(*paths: Path | None) -> None:
    """Declare inputs, which no output may replace."""
    claims = _current_claims()
    for path in filter(None, paths):
        claims.inputs.append(path)
        for output in claims.outputs:
            _expect_other_file(output, path)


def check_outputs(*paths: Path | None) -> None:
    """Declare outputs, and refuse before the work what would fail after it."""
    claims = _current_claims()
    for path in filter(None, paths):
        check_writable(path)
        if is_stream(path):
            continue
        if any(_is_same_file(path, other) for other in claims.outputs):
            raise InputError(f"two outputs would go to {path}")
        claims.outputs.append(path)


def has_outputs() -> bool:
    """Whether the command that is running has declared a file to write."""
    return bool(_current_claims().outputs)


def check_writable(path: Path) -> None:
    try:
        if stat.S_ISDIR(path.stat().st_mode):
            raise InputError(f"cannot write {path}: it is a folder")
        if not os.access(path, os.W_OK):
            raise InputError(f"cannot write {path}: it is read-only")
    except (FileNotFoundError, NotADirectoryError):
        if not os.path.isdir(path.parent):
            raise InputError(f"cannot write {path}: there is no folder {path.parent}") from None
    except (OSError, ValueError) as error:
        raise _failure(path, error) from None
    for source in _current_claims().inputs:
        _expect_other_file(path, source)


def _expect_other_file(output: Path, source: Path) -> None:
    if os.path.isfile(output) and _is_same_file(output, source):
        raise InputError(f"cannot write {output}: that would replace the input {source}")


def _is_same_file(first: Path, second: Path) -> bool:
    """Whether two paths lead to one file, which need not exist yet."""
    try:
        return os.path.samefile(first, second)
    except OSError:
        return os.path.realpath(first) == os.path.realpath(second)
    except ValueError:
        return False


def _failure(path: Path, error: Exception) -> InputError:
    return InputError(f"cannot write {path}: {getattr(error, 'strerror', None) or error}")


def is_stream(path: Path) -> bool:
    """Whether `path` is a device, a pipe or an open descriptor, which a rename cannot replace."""
    if os.path.abspath(path).startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/")):
        return True
    return os.path.exists(path) and not os.path.isfile(path)


def companion(beside: Path, stem: str, suffix: str, is_own: Callable[[Path], bool]) -> Path:
    """Choose the path of a file that goes with the output `beside`, and that no user named.

    It is STEM with SUFFIX, or else STEM-2, STEM-3 and so on: the first that is free, or that
    `is_own` recognises as the companion from an earlier run. A link is never one.
    """
    claims = _current_claims()
    # Most file systems allow 255 bytes, and the number and the suffix need some of them.
    stem = readable(stem).encode()[:200].decode(errors="ignore")
    numbered = (f"{stem}-{number}{suffix}" for number in itertools.count(2))

    def is_available(path: Path) -> bool:
        if any(_is_same_file(path, other) for other in (beside, *claims.inputs, *claims.outputs)):
            return False
        if not os.path.lexists(path):
            return True
        is_plain_file = os.path.isfile(path) and not os.path.islink(path)
        return is_plain_file and os.access(path, os.W_OK) and is_own(path)

    names = itertools.chain([f"{stem}{suffix}"], numbered)
    return next(filter(is_available, map(beside.with_name, names)))


@contextmanager
def together() -> Generator[None]:
    """The files that are written inside get their names at the end, in order: all or none.

    Inside another such block, they wait for the end of that one.
    """
    if _staged.get() is not None:
        yield
        return
    staged: list[_Staged] = []
    token = _staged.set(staged)
    try:
        yield
        _commit(staged)
    finally:
        _staged.reset(token)
        remove(entry.temporary for entry in staged)


@contextmanager
def writing(path: Path, like: Path | None = None) -> Generator[IO[bytes]]:
    """Open an output. It gets the mode and owner of the file `like`, by default its own."""
    staged = _staged.get()
    if staged is None:
        with together(), writing(path, like) as file:
            yield file
        return
    check_writable(path)
    try:
        if is_stream(path):
            # Appending keeps what a redirected standard output holds already.
            with path.open("ab") as file:
                yield file
            return
        final = Path(os.path.realpath(path))
        entry = _Staged(path, final, _temporary_for(final))
        staged.append(entry)
        with entry.temporary.open("xb") as file:
            _copy_permissions(like or final, entry.temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
    except BrokenPipeError:
        raise
    except OSError as error:
        raise _failure(path, error) from None


def rename(source: Path, path: Path) -> None:
    """Give a file that was written here its last name."""
    check_writable(path)
    try:
        os.replace(source, path)
    except OSError as error:
        raise _failure(path, error) from None


def _temporary_prefix(path: Path) -> str:
    return f".sfumato-{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:12]}-"


def _temporary_for(final: Path) -> Path:
    name = f"{_temporary_prefix(final)}{os.getpid()}-{secrets.token_hex(6)}.partial"
    return final.with_name(name)


def is_temporary(path: Path) -> bool:
    """Whether it is a file that a killed process may have left behind."""
    return path.match(".sfumato-*.partial")


def _copy_permissions(old: Path, new: Path) -> None:
    try:
        status = old.stat()
    except FileNotFoundError:
        return
    # Only root may give a file away, and some file systems have neither owners nor modes.
    with suppress(OSError):
        os.chown(new, -1, status.st_gid)
        os.chown(new, status.st_uid, -1)
    with suppress(OSError):
        os.chmod(new, stat.S_IMODE(status.st_mode))


def _commit(staged: Sequence[_Staged]) -> None:
    """Rename the files. If one rename fails, undo those before it."""
    new = [entry for entry in staged if not os.path.exists(entry.final)]
    backups = {entry: _temporary_for(entry.final) for entry in staged[:-1] if entry not in new}
    renamed: list[_Staged] = []
    try:
        for entry, backup in backups.items():
            _back_up(entry, backup)
        for entry in staged:
            try:
                os.replace(entry.temporary, entry.final)
            except OSError as error:
                raise _failure(entry.path, error) from None
            renamed.append(entry)
    finally:
        if len(renamed) < len(staged):
            _undo(renamed, new, backups)
        remove(backups.values())
    for entry in staged:
        remove(_abandoned_temporaries(entry.final))


def _back_up(entry: _Staged, backup: Path) -> None:
    try:
        os.link(entry.final, backup)
    except OSError:  # Some file systems have no hard links.
        try:
            shutil.copy2(entry.final, backup)
        except OSError as error:
            raise _failure(entry.path, error) from None


def _abandoned_temporaries(final: Path) -> Iterator[Path]:
    """The files that killed processes left behind while they wrote `final`."""
    prefix = _temporary_prefix(final)
    for path in final.parent.glob(f"{prefix}[0-9]*-*.partial"):
        try:
            os.kill(int(path.name.removeprefix(prefix).partition("-")[0]), 0)
        except ProcessLookupError:
            yield path
        except (PermissionError, ValueError, OverflowError):
            continue


def _undo(
    renamed: Sequence[_Staged], new: Sequence[_Staged], backups: Mapping[_Staged, Path]
) -> None:
    for entry in renamed:
        with suppress(OSError):
            if entry in new:
                entry.final.unlink()
            elif entry in backups:
                os.replace(backups[entry], entry.final)


def remove(paths: Iterable[Path]) -> None:
    """Delete temporary files, if they are there."""
    for path in paths:
        with suppress(OSError):
            path.unlink()


def readable(name: str) -> str:
    """A file's name as valid Unicode, which it need not be."""
    return name.encode(errors="replace").decode()


def write_text(path: Path, text: str, encoding: str = "utf-8") -> None:
    with writing(path) as file:
        # Text may quote a file's name, which need not be valid Unicode.
        file.write(text.encode(encoding, errors="replace"))


def write_json(path: Path, document: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(document, indent=2) + "\n")


def write_table(path: Path, rows: Sequence[Mapping[str, Cell]]) -> None:
    """As CSV. Text that a spreadsheet would take for a formula gets an apostrophe before it."""

    def shown(cell: Cell) -> Cell:
        if isinstance(cell, str):
            return f"'{cell}" if cell.lstrip().startswith(tuple("=+-@")) else cell
        return round(cell, 6) if isinstance(cell, float) else cell

    table = io.StringIO()
    lines = (*rows[:1], *(row.values() for row in rows))
    csv.writer(table).writerows(map(shown, line) for line in lines)
    text = table.getvalue()
    # Excel needs a byte order mark to read UTF-8. Plain ASCII is better off without one.
    write_text(path, text, "utf-8" if text.isascii() else "utf-8-sig")
