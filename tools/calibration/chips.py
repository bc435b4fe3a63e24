"""Finds the chip that a row was measured on, from what the row says and nothing else."""

import re
from dataclasses import replace

from ...errors import InputError
from ...targets import BUILT_IN, DEFAULT_TARGET, Target, load_target
from .collectives import is_collective
from .measurements import Measurement

_NAME = re.compile(
    r"(?<!\d)(910b[1-4])(?!\d)|(?<!\d)(310p)|(?:^|ascend\W?)(950)(?!\d| ?mhz)|\b(950)(?:pr|dt)"
)
_FAMILY_910B = re.compile(r"(?<!\d)910b(?!\d)|\ba2\b")
_SERVER = re.compile(r"(?:atlas |ascend ?)?(a3|a2|910b)\b")
"""For a collective, the kind of server matters, and its cores hardly do."""
_CLOCK = re.compile(r"([1-9]\d{0,4}) ?mhz")


def target_for(row: Measurement) -> Target:
    """The chip that the row's label names, or the 910B with the cores and clock that it states."""
    remedy = f"give --target with one of {', '.join(BUILT_IN)} or a TOML file"
    if not row.has_label:
        raise InputError(f"the file does not say which chip was measured; {remedy}")
    label = row.chip.lower()
    if is_collective(row) and (server := _SERVER.match(label)):
        return load_target("a3" if server[1] == "a3" else DEFAULT_TARGET)
    names = {"".join(groups) for groups in _NAME.findall(label)}
    if len(names) == 1:
        return load_target(names.pop())
    described = None if names else _described_910b(row, label)
    if described is None:
        raise InputError(f"cannot tell which chip '{row.chip}' is; {remedy}")
    return described


def _described_910b(row: Measurement, label: str) -> Target | None:
    stated = _CLOCK.search(label)
    if stated is not None:
        clock = int(stated[1])
    elif _FAMILY_910B.search(label):
        # The tutorials were run on a 910B1.
        clock = load_target("910b1" if "case" in row.shape else DEFAULT_TARGET).chip.clock_mhz
    else:
        return None
    family = [load_target(name) for name in BUILT_IN if name.startswith("910b")]
    candidates = [target for target in family if target.chip.cube_cores == row.cube_cores]
    if not candidates:
        return None
    nearest = min(candidates, key=lambda x: (abs(x.chip.clock_mhz - clock), x.chip.clock_mhz))
    return replace(nearest, chip=replace(nearest.chip, clock_mhz=clock))
