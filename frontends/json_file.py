import json
from pathlib import Path
from typing import Any, cast

from ..errors import InputError

MAX_JSON_BYTES = 2**27


def read_json(path: Path) -> dict[str, Any]:
    try:
        if (size := path.stat().st_size) > MAX_JSON_BYTES:
            raise InputError(f"{path} has {size} bytes, over the limit of {MAX_JSON_BYTES}")
        with path.open("rb") as file:
            data = file.read(MAX_JSON_BYTES + 1)  # A pipe or a device has no size to check first.
        if len(data) > MAX_JSON_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_JSON_BYTES} bytes")
        document = json.loads(data)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a valid JSON file: {error}") from None
    if not isinstance(document, dict):
        raise InputError(f"{path} must hold a JSON object, not a {type(document).__name__}")
    return cast(dict[str, Any], document)
