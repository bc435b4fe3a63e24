"""Reads the files that users give."""

import json
from pathlib import Path

from ..errors import InputError

MAX_TEXT_BYTES = 2**26


def decoded(data: bytes, name: str) -> str:
    if len(data) > MAX_TEXT_BYTES:
        raise InputError(f"{name} has {len(data)} bytes, over the limit of {MAX_TEXT_BYTES}")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise InputError(f"{name} is not a text file: byte {error.start} is not UTF-8") from None
    return normalised(text)


def normalised(text: str) -> str:
    """Without a byte order mark, and with one kind of line end."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_bytes(path: Path, limit: int = MAX_TEXT_BYTES) -> bytes:
    try:
        if (size := path.stat().st_size) > limit:
            raise InputError(f"{path} has {size} bytes, over the limit of {limit}")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"cannot read {str(path)!r}: {error}") from None


def read_text(path: Path) -> str:
    return decoded(read_bytes(path), str(path))
