"""A model's files, in a folder or on the Hugging Face hub."""

import importlib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from ..errors import InputError
from .json_file import read_json


def download(repository: str, *names: str) -> Path:
    """The first of these files that a hub repository has, from the local cache if it is there."""
    hub: Any = importlib.import_module("huggingface_hub")

    reason = ""
    for offline in (True, False):
        for name in names:
            try:
                if not offline:
                    # Without a network this fails at once, while a download would retry for long.
                    hub.get_hf_file_metadata(hub.hf_hub_url(repository, name))
                return Path(hub.hf_hub_download(repository, name, local_files_only=offline))
            except Exception as error:  # The hub's errors have no common base across its versions.
                reason = (str(error).splitlines() or [type(error).__name__])[0]
    raise InputError(
        f"{repository} is no file or folder, and {' or '.join(names)} could not be downloaded "
        f"from a hub repository of that name: {reason}"
    )


@dataclass(frozen=True)
class Repository:
    name: str
    is_folder: bool

    def file(self, *names: str) -> Path:
        """The first of these files that is there."""
        for name in names:
            if (path := PurePosixPath(name.replace("\\", "/"))).is_absolute() or ".." in path.parts:
                raise InputError(f"{self.name}: the file '{name}' must lie in the model's folder")
        if not self.is_folder:
            return download(self.name, *names)
        for path in (Path(self.name, name) for name in names):
            if path.is_file():
                return path
        raise InputError(f"the folder {self.name} holds no {' and no '.join(names)}")

    def optional_file(self, *names: str) -> Path | None:
        try:
            return self.file(*names)
        except InputError:
            return None

    def optional_json(self, name: str) -> dict[str, Any]:
        return {} if (path := self.optional_file(name)) is None else read_json(path)
