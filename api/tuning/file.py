"""The tuning file: what was tuned, the best choices, and the trials that let a search go on."""

import hashlib
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, TypeVar, cast

from ...errors import InputError
from ...frontends.json_file import read_json
from ...frontends.loaded import Model
from ...lowering.pipeline import parse_switches
from ...targets import BUILT_IN, Target
from ...targets.loader import constants_of, digest_of_constants
from ..storage import files
from .choices import Choices, KernelChoice

FORMAT, VERSION = "sfumato-tuning", 1
_Value = TypeVar("_Value")

SWITCH_FIELDS = {"joins_matmuls": "join-matmuls", "chooses_forms": "kernel-forms"}
"""The keys that say whether a search had a switch on that changes which kernels there are."""
_CLOCK_REVISION = 3
"""Raise it when the simulator comes to give other times, or verdicts, for the same constants."""
_STRUCTURE_KEYS = (
    "chip.cube_cores",
    "chip.vector_cores_per_cube",
    "features.combined_core",
    "features.direct_paths",
    "features.pipe_flags",
    "features.bf16_arithmetic",
    "features.scales_float_sums",
    "features.one_row_mmad",
    "features.matrix_loads",
    "features.unaligned_copies",
    "features.extremes_without_index",
    *(f"memory.{name}_bytes" for name in ("ub", "l1", "l0a", "l0b", "l0c", "bias", "l2", "gm")),
)
"""What decides which kernels exist and what fits. Any change here makes stored files unusable."""
_CUBE_TYPES = ("f16", "bf16", "f32", "i8", "f8")
_FORMER_DIGEST = re.compile("file [0-9a-f]{16}")
"""0.1.0 digested every constant of a target file, and some of those no longer exist."""


def _digest(values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16]


def _identity_of(target: Target) -> str:
    if target.name in BUILT_IN:
        return target.name
    constants = constants_of(target)
    structure = {key: constants[key][0] for key in _STRUCTURE_KEYS}
    types = [element for element in _CUBE_TYPES if target.multiplies(element)]
    return f"file of structure {_digest([structure, types])}"


def timing_digest(target: Target) -> str:
    """Changes with any constant, and with the simulator's clock."""
    return _digest([_CLOCK_REVISION, digest_of_constants(target)])


@dataclass(frozen=True)
class Subject:
    """All that decides which kernels there are, and what fits in them."""

    model: str
    target: str
    dtype: str | None
    quantize: str | None
    cores: int | None
    fusion: bool
    kv_dtype: str | None = None
    joins_matmuls: bool = False
    """A file without it is from before `join-matmuls`, so its kernels are those without."""
    chooses_forms: bool = False
    """The same for `kernel-forms`."""

    @classmethod
    def of(
        cls,
        model: Model,
        target: Target,
        dtype: str | None,
        quantize: str | None,
        cores: int | None,
        disable: Iterable[str],
        kv_dtype: str | None,
    ) -> "Subject":
        off = parse_switches(disable)
        return cls(
            model.fingerprint,
            _identity_of(target),
            dtype and dtype.lower(),
            quantize and quantize.lower(),
            None if cores == target.chip.cube_cores else cores,
            "fusion" not in off,
            kv_dtype and kv_dtype.lower(),
            off.isdisjoint(("fusion", "join-matmuls")),
            "kernel-forms" not in off,
        )


@dataclass(frozen=True)
class Trial:
    choices: Choices
    time_us: float | None
    """None if it did not compile or run."""
    kernels: Mapping[str, float]
    """By how much each kernel's runs moved the end of the program."""
    refused: Mapping[str, KernelChoice]
    """Choices that did not fit, and so were left out."""
    fault: str | None = None
    """The kind of Fault that ended it, if one did."""


@dataclass(frozen=True)
class Tuning:
    subject: Subject
    dims: Mapping[str, int]
    conditions: Mapping[str, Any]
    """Whatever else the times depend on. A search goes on only if that is the same."""
    best: Choices
    trials: Sequence[Trial]
    """The first is the compiler's own."""
    timing: str | None = None
    """The `timing_digest` that the trials' times hold for. Files of 0.1.0 have none."""
    predates_kernel_forms: bool = False
    """If so, it may name kernels that no switch brings back."""
    made_by: Mapping[str, Any] | None = None
    """The citation of the search that is writing it."""

    @property
    def default_us(self) -> float:
        return self.trials[0].time_us or 0.0

    @property
    def best_trial(self) -> Trial | None:
        """The trial that timed `best`. There is none if the user has edited that since."""
        timed = (trial for trial in self.trials if trial.time_us is not None)
        return next((trial for trial in timed if trial.choices == self.best), None)

    @property
    def tuned_us(self) -> float | None:
        return None if self.best_trial is None else self.best_trial.time_us

    @property
    def switches_off(self) -> frozenset[str]:
        """What must be disabled besides, so that the kernels are those that were tuned."""
        states = SWITCH_FIELDS.items()
        return frozenset(switch for key, switch in states if not getattr(self.subject, key))

    def expect(self, subject: Subject, path: Path) -> None:
        for field in fields(subject):
            tuned = getattr(self.subject, field.name)
            given = getattr(subject, field.name)
            if tuned == given:
                continue
            if field.name == "model":
                raise InputError(f"{path} was tuned for another model")
            if field.name == "target":
                if _FORMER_DIGEST.fullmatch(tuned) and given not in BUILT_IN:
                    continue
                raise InputError(f"{path} was tuned for another target: {tuned}, not {given}")
            if field.name == "fusion":
                raise InputError(f"{path} was tuned with fusion {'on' if tuned else 'disabled'}")
            if field.name in SWITCH_FIELDS:
                raise InputError(f"{path} was tuned with {SWITCH_FIELDS[field.name]} on")
            option = field.name.replace("_", "-")
            used = f"with --{option} {tuned}" if tuned else f"without --{option}"
            raise InputError(f"{path} was tuned {used}")


def document_of(tuning: Tuning) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "version": VERSION,
        "made_by": tuning.made_by,
        **asdict(tuning.subject),
        "dims": tuning.dims,
        "conditions": tuning.conditions,
        "timing": tuning.timing,
        "default_us": tuning.default_us,
        "tuned_us": tuning.tuned_us,
        "best": asdict(tuning.best),
        "trials": [asdict(trial) for trial in tuning.trials],
    }


def write_tuning(path: Path, tuning: Tuning) -> None:
    """Each trial takes one line, which keeps `best` easy to find and edit."""
    head = document_of(tuning)
    trials = ",\n".join(f"    {json.dumps(trial)}" for trial in head.pop("trials"))
    files.write_text(
        path, f'{json.dumps(head, indent=2)[:-2]},\n  "trials": [\n{trials}\n  ]\n}}\n'
    )


def read_tuning(path: Path) -> Tuning:
    document = read_json(path)
    if document.get("format") != FORMAT:
        raise InputError(f"{path} is not a tuning file; `sfumato tune` writes one")
    if document.get("version") != VERSION:
        raise InputError(
            f"{path} has version {document.get('version')!r}, and this sfumato reads {VERSION}"
        )
    try:
        top = _Entries(document, "")
        dims = top.entries("dims")
        tuning = Tuning(
            Subject(
                top.required("model", str),
                top.required("target", str),
                top.optional("dtype", str),
                top.optional("quantize", str),
                top.optional("cores", int),
                top.required("fusion", bool),
                top.optional("kv_dtype", str),
                top.optional("joins_matmuls", bool) or False,
                top.optional("chooses_forms", bool) or False,
            ),
            {name: dims.required(name, int) for name in dims.values},
            top.entries("conditions").values,
            _choices(top.entries("best")),
            [
                _trial(_Entries(entry, f"trials[{number}]."))
                for number, entry in enumerate(top.list("trials", dict))
            ],
            top.optional("timing", str),
            "chooses_forms" not in document,
        )
        if not tuning.trials or tuning.trials[0].time_us is None:
            raise InputError("trials must start with the default's time")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return tuning


@dataclass(frozen=True)
class _Entries:
    values: Mapping[str, Any]
    place: str

    def optional(self, key: str, kind: type[_Value]) -> _Value | None:
        return None if self.values.get(key) is None else self.required(key, kind)

    def required(self, key: str, kind: type[_Value]) -> _Value:
        return self._checked(key, self.values.get(key), kind)

    def count(self, key: str) -> int | None:
        value = self.optional(key, int)
        if value is not None and value < 1:
            raise InputError(f"{self.place}{key} must be 1 or more, or null, not {value}")
        return value

    def expect_only(self, *keys: str) -> None:
        """A misspelt key in an edited file would otherwise have no effect."""
        for key in self.values:
            if key not in keys:
                raise InputError(f"{self.place}{key} is unknown; the keys are {', '.join(keys)}")

    def list(self, key: str, kind: type[Any]) -> list[Any]:
        return [self._checked(key, x, kind) for x in cast(list[Any], self.required(key, list))]

    def entries(self, key: str) -> "_Entries":
        return _Entries(cast(dict[str, Any], self.required(key, dict)), f"{self.place}{key}.")

    def _checked(self, key: str, value: Any, kind: type[_Value]) -> _Value:
        value = (
            float(value) if kind is float and type(value) is int and abs(value) < 2**63 else value
        )
        if type(value) is not kind or (isinstance(value, float) and not math.isfinite(value)):
            raise InputError(
                f"{self.place}{key} needs a value of type {kind.__name__}, not {value!r}"
            )
        return cast(_Value, value)


def _kernels(entries: _Entries) -> dict[str, KernelChoice]:
    found: dict[str, KernelChoice] = {}
    for name in entries.values:
        own = entries.entries(name)
        own.expect_only("tile", "cores", "slots")
        tile = None if own.values.get("tile") is None else tuple(own.list("tile", int))
        found[name] = KernelChoice(tile, own.count("cores"), own.count("slots"))
    return found


def _choices(entries: _Entries) -> Choices:
    entries.expect_only("kernels", "disable", "copies")
    disable = tuple(sorted(parse_switches(entries.list("disable", str))))
    return Choices(_kernels(entries.entries("kernels")), disable, entries.optional("copies", int))


def _trial(entries: _Entries) -> Trial:
    times = entries.entries("kernels")
    return Trial(
        _choices(entries.entries("choices")),
        entries.optional("time_us", float),
        {name: times.required(name, float) for name in times.values},
        _kernels(entries.entries("refused")),
        entries.optional("fault", str),
    )
