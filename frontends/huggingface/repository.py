"""A model's files, in a folder or on the Hugging Face hub."""

import os
import re
import stat
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from ...errors import InputError
from . import hub

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(@\w[\w.+-]*(/\w[\w.+-]*)*)?")


def status_of(path: Path) -> os.stat_result | None:
    """None if nothing is there. A path that cannot be looked at is an error."""
    try:
        return path.stat()
    except (FileNotFoundError, NotADirectoryError):
        if os.path.islink(path):
            raise InputError(f"cannot read {path}: it is a link to nothing") from None
        return None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"cannot read {str(path)!r}: {error}") from None


class Repository(ABC):
    """It gives each file as it was when first asked for, or refuses."""

    def __init__(self, name: str):
        self.name = name

    @abstractmethod
    def _find(self, names: Sequence[str]) -> Path | None: ...

    @abstractmethod
    def lacks(self, *names: str) -> InputError:
        """The error that says that none of these files is there."""

    def optional_file(self, *names: str) -> Path | None:
        """The first of these files that is there. None means that they surely are not."""
        for name in names:
            path = PurePosixPath(name.replace("\\", "/"))
            if path.is_absolute() or ".." in path.parts:
                raise InputError(f"{self.name}: the file '{name}' must lie in the model's folder")
        return self._find(names)

    def file(self, *names: str) -> Path:
        """The first of these files that is there."""
        if (path := self.optional_file(*names)) is None:
            raise self.lacks(*names)
        return path


class Folder(Repository):
    """Its files' names may have any letter case."""

    def __init__(self, name: str):
        super().__init__(name)
        self._first_seen: dict[str, tuple[int, ...] | None] = {}
        self._spellings: dict[str, str] = {}

    def prefer(self, spelling: str) -> None:
        """Take this file, even if another differs from it only in letter case."""
        self._spellings[spelling.lower()] = spelling

    def lacks(self, *names: str) -> InputError:
        return InputError(f"the folder {self.name} holds no {' and no '.join(names)}")

    def _find(self, names: Sequence[str]) -> Path | None:
        for name in names:
            path = self._spelled(self._spellings.get(name, name))
            status = status_of(path)
            version = None
            if status is not None:
                version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            if self._first_seen.setdefault(name, version) != version:
                raise InputError(f"{path} has changed since the model was loaded; load it again")
            if status is None:
                continue
            if not stat.S_ISREG(status.st_mode):
                raise InputError(f"cannot read {path}: it is not a regular file")
            return path
        return None

    def _spelled(self, name: str) -> Path:
        """The path as the folder spells it. An exact match comes first."""
        path = Path(self.name)
        for part in PurePosixPath(name).parts:
            matches: list[str] = []
            if status_of(path / part) is None:
                matches = [entry for entry in _entries(path) if entry.lower() == part.lower()]
            if len(matches) > 1:
                raise InputError(f"{path} holds {' and '.join(matches)}; rename one to {part}")
            path /= matches[0] if matches else part
        return path


def _entries(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:  # A folder that cannot be listed can still give files by their exact names.
        return []


class HubRepository(Repository):
    """`owner/name` or `owner/name@revision`. All files come from the commit of the first one."""

    def __init__(self, name: str):
        super().__init__(name)
        self._id, _, revision = name.partition("@")
        self._revision = revision or "main"

    def lacks(self, *names: str) -> InputError:
        return InputError(
            f"{self.name} is no file or folder, and the hub has no {' and no '.join(names)} in a "
            "repository of that name"
        )

    def _find(self, names: Sequence[str]) -> Path | None:
        try:
            found = hub.first_file(self._id, self._revision, names)
        except hub.HubError as error:
            raise InputError(f"{self.name} is no file or folder, and {error}") from None
        if found is None:
            return None
        self._revision = found.commit
        return found.path


def open_repository(name: str) -> Repository:
    """A folder, or else a repository on the hub."""
    status = status_of(Path(name))
    if status is None and _HUB_ID.fullmatch(name):
        return HubRepository(name)
    if status is None:
        raise InputError(f"cannot read {name}: No such file or directory")
    if not stat.S_ISDIR(status.st_mode):
        raise InputError(
            f"cannot tell what {name} is: a model file ends in .onnx, .mlir or .pt2, and a "
            "checkpoint is named by its folder"
        )
    return Folder(name)


def download(repository: str, *names: str) -> Path:
    """The first of these files that a hub repository has, from the local cache if it is there."""
    return HubRepository(repository).file(*names)
