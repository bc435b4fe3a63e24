"""The options of a compilation, checked and in their standard spelling."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self, TypeVar

from xdsl.dialects.builtin import ModuleOp

from ..dialects.common.traversal import walk
from ..errors import InputError
from ..lowering.pipeline import parse_switches
from ..passes.graph.quantize import Scheme, parse_scheme
from ..passes.graph.quantize_cache import parse_kv_dtype

Dtype = Literal["f32", "f16", "bf16"]
LEVELS = ("graph", "tile", "aicore")
DTYPES: tuple[Dtype, ...] = ("f32", "f16", "bf16")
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
    ) -> Self:
        if cores is not None and type(cores) is not int:
            raise InputError(f"cores must be a whole number, not {cores!r}")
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
        )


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
