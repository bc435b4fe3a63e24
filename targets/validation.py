"""What a target's simulated times were checked against, and with what errors."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from .loader import load_target
from .target import Target

VALIDATION_FILE = Path(__file__).with_name("validation.toml")
CALIBRATE_PREFIX = "sfumato calibrate: "
"""How the source of a constant starts, if `sfumato calibrate` fitted it."""
_CALIBRATED_CHIPS = ("910b1", "910b2", "910b3", "910b4")


@dataclass(frozen=True)
class UnitErrors:
    """Absolute relative errors, each with the kernel's family left out of the fit."""

    kernels: int
    median_error: float
    worst_error: float


@dataclass(frozen=True)
class Validation:
    shortest_us: float
    """The measured time of the shortest published kernel."""
    units: Mapping[str, UnitErrors]


@cache
def load_validation(path: Path = VALIDATION_FILE) -> Validation:
    document = tomllib.loads(path.read_text(encoding="utf-8"))
    units = {unit: UnitErrors(**errors) for unit, errors in document["units"].items()}
    return Validation(document["shortest_us"], units)


def is_built_in_910b(target: Target) -> bool:
    """Whether it has all the constants of one, under whatever name."""
    return any(replace(target, name=chip) == load_target(chip) for chip in _CALIBRATED_CHIPS)


def fitted_rows(target: Target) -> list[str]:
    """The measurements that `sfumato calibrate` fitted any of its constants to."""
    sources = {origin.source for origin in target.provenance.values() if origin.basis == "fitted"}
    return sorted(
        source.removeprefix(CALIBRATE_PREFIX)
        for source in sources
        if source.startswith(CALIBRATE_PREFIX)
    )
