"""Keeps the model's own name of a tensor in the name of its SSA value.

Rewrites hand an SSA name on, and it is printed and parsed with the IR, so the name lasts through
every level. MLIR allows only a few characters there, so the others are escaped:

    /layer.0/Add_output_0   ->   %-layer.0-Add_output_0$

`-` stands for `/`, and `$` with two hexadecimal digits for any other byte of UTF-8. A last `$`
protects a suffix such as `_0`, which xDSL would take for its own numbering and drop.
"""

import re
from urllib.parse import unquote

from xdsl.ir import SSAValue

_NEEDS_ESCAPE = re.compile(r"^[0-9]|[^A-Za-z0-9_./]")
_NUMBERED = re.compile(r"_[0-9]+$")


def set_name(value: SSAValue, name: str) -> None:
    hint = _NEEDS_ESCAPE.sub(_escaped, name).replace("/", "-")
    if _NUMBERED.search(hint):
        hint += "$"
    value.name_hint = hint or None


def name_of(value: SSAValue) -> str | None:
    if value.name_hint is None:
        return None
    return unquote(value.name_hint.removesuffix("$").replace("-", "/").replace("$", "%"))


def _escaped(match: re.Match[str]) -> str:
    return "".join(f"${byte:02X}" for byte in match[0].encode(errors="replace"))
