"""Large data goes into the page deflated and in base64. web/data.js unpacks it."""

import base64
import zlib
from collections.abc import Mapping

from ....dialects.common.elements import Array


def packed(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data, 3)).decode()


def packed_columns(columns: Mapping[str, Array]) -> dict[str, tuple[str, str]]:
    """Each column's type and bytes. Times keep their precision, and all else is 32 bits wide."""
    found: dict[str, tuple[str, str]] = {}
    for name, values in columns.items():
        kind = "f8" if name == "start" else "f4" if values.dtype.kind == "f" else "i4"
        found[name] = kind, packed(values.astype(f"<{kind}").tobytes())
    return found
