"""Fetches files from the Hugging Face hub, and tells a file that is absent from a failure."""

import importlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path, PurePosixPath
from typing import Any


class HubError(Exception):
    """The hub gave neither a file nor the answer that there is none."""


@dataclass(frozen=True)
class CachedFile:
    path: Path
    """In the cache's folder for one commit."""
    commit: str


def first_file(repository: str, revision: str, names: Sequence[str]) -> CachedFile | None:
    """The first of these files that the cache has, or else the first that the hub has."""
    library = _library()
    unknown: list[str] = []
    name = names[0]
    try:
        for name in names:
            cached = library.try_to_load_from_cache(repository, name, revision=revision)
            if isinstance(cached, str):
                return _cached_file(cached, name)
            if cached is None:  # Otherwise the cache knows that there is no such file.
                unknown.append(name)
        if _is_offline() and _snapshot(repository, revision).is_dir():
            return None
        for name in unknown:
            if _exists(repository, revision, name):
                path = library.hf_hub_download(repository, name, revision=revision)
                return _cached_file(path, name)
            _remember_absence(repository, revision, name)
    except Exception as error:  # The library's errors have no common base across its versions.
        message = f"{name} could not be downloaded from a hub repository of that name: "
        message += _reason(error)
        if _snapshot(repository, revision).is_dir():
            message += ". With HF_HUB_OFFLINE=1, files that are not in the cache count as absent"
        raise HubError(message) from None
    return None


def _library(module: str = "") -> Any:
    """It is slow to import, and most models are files."""
    return importlib.import_module(f"huggingface_hub{module}")


def _is_offline() -> bool:
    return _library(".constants").HF_HUB_OFFLINE


def _cached_file(path: str, name: str) -> CachedFile:
    snapshot = Path(path).parents[len(PurePosixPath(name).parts) - 1]
    return CachedFile(Path(path), snapshot.name)


def _snapshot(repository: str, commit: str) -> Path:
    cache = Path(_library(".constants").HF_HUB_CACHE)
    return cache / f"models--{repository.replace('/', '--')}" / "snapshots" / commit


def _exists(repository: str, revision: str, name: str) -> bool:
    """Without a network this fails at once, while a download would retry for long."""
    library = _library()
    errors = _library(".errors")
    try:
        library.get_hf_file_metadata(library.hf_hub_url(repository, name, revision=revision))
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError):
        raise
    except errors.HfHubHTTPError as error:
        # A mirror answers 404 without the header that would make this an EntryNotFoundError.
        if error.response.status_code != HTTPStatus.NOT_FOUND:
            raise
        return False
    return True


def _remember_absence(repository: str, commit: str, name: str) -> None:
    """Leave the cache's own mark for a missing file, so that later runs need no network."""
    snapshot = _snapshot(repository, commit)
    with suppress(OSError):  # The cache may be read-only.
        if snapshot.is_dir():
            mark = snapshot.parents[1] / ".no_exist" / commit / name
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()


def _reason(error: Exception) -> str:
    lines = [line for line in str(error).splitlines() if line]
    text = " ".join(lines[:2]).partition(" For more information")[0] or type(error).__name__
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status is not None:
        text = f"the hub answered {status} ({text})"
    return text.rstrip(".")
