"""`sfumato run K.mlir --grid N`, for a file of the vendor's HIVM."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from ...dialects.common.elements import Array
from ...errors import InputError
from ...frontends.hivm.file import HivmLaunch, load_hivm
from ...targets import DEFAULT_TARGET, load_target
from ..shared_options import Shared

_GRID = re.compile(r" *[0-9]{1,18} *(, *[0-9]{1,18} *){0,2}")


def parse_grid(text: str) -> list[int]:
    if not _GRID.fullmatch(text):
        raise InputError(f"--grid takes one to three sizes, such as 8 or 8,4, not '{text}'")
    return [int(size) for size in text.split(",")]


def load_launch(
    source: str,
    grid: Sequence[int],
    arrays: Mapping[str, Array] | None,
    shared: Shared,
    other_options: Mapping[str, object],
) -> HivmLaunch:
    """`other_options` has the values of the command's own options that do not apply to HIVM."""
    without_effect = {
        **other_options,
        "--constants": shared.constants,
        "--cores": shared.cores,
        "--chips": shared.chips,
        "--tp": shared.tp,
        "--operation": shared.operations,
    }
    for option, value in without_effect.items():
        if value:
            raise InputError(f"{option} does not apply to HIVM, which runs as the file has it")
    shared.protect(source)
    target = load_target(shared.target or DEFAULT_TARGET)
    return load_hivm(Path(source), grid, arrays or {}, target)
