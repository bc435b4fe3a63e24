"""The options of a compilation, checked and in their standard spelling."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self, TypeVar

from xdsl.dialects.builtin import ModuleOp

from ...dialects.common.traversal import walk
from ...errors import InputError
from ...lowering.pipeline import parse_switches
from ...passes.graph.quantize import Scheme, parse_scheme
from ...passes.graph.quantize_cache import parse_kv_dtype
from ...passes.graph.shard import expect_counts
from ..tuning.choices import KernelChoice
from ..tuning.given import GivenChoices, checked_choices

Dtype = Literal["f32", "f16", "bf16"]
LEVELS = ("graph", "tile", "aicore")
DTYPES: tuple[Dtype, ...] = ("f32", "f16", "bf16")
RESETS = ("schedules", "addresses")
_Choice = TypeVar("_Choice", bound=str)


@dataclass(frozen=True)
class Options:
    """`sfumato.compile` says what each one means."""

    target: str | None
    dtype: Dtype | None
    quantize: Scheme | None
    kv_dtype: Literal["i8"] | None
    disable: frozenset[str]
    cores: int | None
    dims: Mapping[str, int]
    to: str
    superkernels: tuple[str, ...]
    chips: int | None
    tp: int | None
    choices: Mapping[str, KernelChoice]
    reset: frozenset[str]

    @classmethod
    def checked(
        cls,
        *,
        target: str | None,
        dtype: str | None,
        quantize: str | None,
        kv_dtype: str | None,
        disable: Iterable[str],
        cores: int | None,
        dims: Mapping[str, int] | None,
        to: str,
        superkernels: Iterable[str],
        chips: int | None,
        tp: int | None,
        choices: GivenChoices | None = None,
        reset: Iterable[str] = (),
    ) -> Self:
        for name, count in (("cores", cores), ("chips", chips), ("tp", tp)):
            if count is not None and type(count) is not int:
                raise InputError(f"{name} must be a whole number, not {count!r}")
        if chips is None:
            chips = tp
        if chips is not None:
            expect_counts(chips, chips if tp is None else tp)
        return cls(
            target=target,
            dtype=None if dtype is None else choose("dtype", dtype, DTYPES),
            quantize=None if quantize is None else parse_scheme(quantize),
            kv_dtype=None if kv_dtype is None else parse_kv_dtype(kv_dtype),
            disable=frozenset(parse_switches(disable)),
            cores=cores,
            dims=dict(dims or {}),
            to=choose("level", to, LEVELS),
            superkernels=(superkernels,) if isinstance(superkernels, str) else tuple(superkernels),
            chips=chips,
            tp=tp,
            choices=checked_choices(choices),
            reset=frozenset(choose("reset", name, RESETS) for name in _names(reset)),
        )


def _names(given: Iterable[str]) -> list[str]:
    entries = [given] if isinstance(given, str) else given
    return [name.strip() for entry in entries for name in str(entry).split(",")]


def choose(option: str, value: object, choices: Sequence[_Choice]) -> _Choice:
    """The choice that `value` spells, in any letter case."""
    for choice in choices:
        if str(value).lower() == choice:
            return choice
    raise InputError(f"unknown {option} '{value}'; use {', '.join(choices)}")


def level_of(module: ModuleOp) -> str:
    """The highest level that any operation of the module belongs to."""
    dialects = {op.dialect_name() for op in walk(module)}
    return next((level for level in LEVELS if level in dialects), "graph")
