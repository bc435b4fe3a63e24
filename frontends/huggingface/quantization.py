"""Reads the linear layers of checkpoints that arrive in GPTQ, AWQ or block-scaled fp8.

All three come down to a code for each weight, and a scale and perhaps a zero point for each group
of a row's weights.
"""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np

from ...dialects.common.codes import decoded
from ...dialects.common.elements import Array
from ...dialects.common.emitter import ceil_div
from ...errors import InputError
from .recipes import FP8, Computed, FirstPresent, Recipe, Stored, taken
from .settings import MAX_SIZE, Settings

_WORDS = ("I32",)
_AWQ_PLACES = [0, 4, 1, 5, 2, 6, 3, 7]
"""The nibble of a word that holds each of its eight columns."""
_E4M3_NAN = 0x7F


@dataclass(frozen=True)
class Parts:
    """Of a matrix `[outputs, depth]`, whose columns are in the order of their groups."""

    codes: Recipe
    """A byte for each weight."""
    scales: Recipe
    """`[outputs, groups]`, as are the zero points."""
    zeros: Recipe | None = None
    order: Recipe | None = None
    """The input that each column multiplies, if that may not be the one of its own number."""


class Quantization(ABC):
    format: str
    """As `graph.widen_groups` names it."""
    group: int
    """How many weights of a row share a scale."""

    def __init__(self, settings: Settings):
        self.settings = settings
        self._skipped_key = "modules_to_not_convert"
        if settings.get(self._skipped_key) is None:
            self._skipped_key = "ignored_layers"

    @abstractmethod
    def parts(self, name: str, outputs: int, depth: int) -> Parts: ...

    def covers(self, name: str) -> bool:
        """Whether the config says that this linear layer is quantised."""
        for pattern in map(str, self.settings.items(self._skipped_key)):
            try:
                if name.endswith(pattern) or re.match(rf"({pattern})(\.|$|(?<=\.))", name):
                    return False
            except re.error as error:
                raise self.settings.refuse(
                    self._skipped_key, f"which is no pattern: {error}"
                ) from None
        return True

    def can_hold(self, outputs: int, depth: int) -> bool:
        """Whether the format has room for a matrix of this shape."""
        return True

    def as_floats(self, name: str, outputs: int, depth: int) -> Recipe:
        parts = self.parts(name, outputs, depth)
        groups = np.arange(depth) // self.group

        def widen(scales: Array, codes: Array, zeros: Array | None = None) -> Array:
            steps = decoded(codes, self.format) - (0 if zeros is None else zeros[:, groups])
            return (steps * scales[:, groups].astype(np.float32)).astype(np.float32)

        # The scales come first, since only their name tells an fp8 layer from a plain one.
        matrix = Computed(widen, [parts.scales, parts.codes, *filter(None, [parts.zeros])])
        if parts.order is None:
            return matrix
        return Computed(_in_columns, [Computed(np.argsort, [parts.order]), matrix])


def read_quantization(config: Settings) -> Quantization | None:
    if not config.get("quantization_config"):
        return None
    settings = config.section("quantization_config")
    methods = {"gptq": _Gptq, "awq": _Awq, "fp8": _BlockFp8}
    return methods[settings.choice("quant_method", None, methods)](settings)


def _in_columns(order: Array, matrix: Array) -> Array:
    return matrix[:, order]


def _unpacked(words: Array, bits: int) -> Array:
    """Each row of words is a stream of codes, from its lowest bit on."""
    stream = np.ascontiguousarray(words, "<i4").view(np.uint8)
    if 8 % bits == 0:
        shifts = np.arange(0, 8, bits, dtype=np.uint8)
        return (stream[..., None] >> shifts & (1 << bits) - 1).reshape(len(words), -1)
    single = np.unpackbits(stream, axis=1, bitorder="little").reshape(len(words), -1, bits)
    return np.packbits(single, axis=2, bitorder="little")[..., 0]


class _PackedIntegers(Quantization):
    bits: int

    def __init__(self, settings: Settings, usual_format: str, formats: tuple[str, ...]):
        super().__init__(settings)
        whole_rows = settings.get("group_size") == -1
        self.group = MAX_SIZE if whole_rows else settings.count("group_size", 128)
        keys = ("checkpoint_format", "version", "format")
        key = next((key for key in keys if settings.get(key) is not None), "format")
        self.layout = settings.choice(key, usual_format, formats)

    def can_hold(self, outputs: int, depth: int) -> bool:
        """Codes fill whole words."""
        return outputs * self.bits % 32 == 0 and depth * self.bits % 32 == 0

    def words_for(self, count: int) -> int:
        return count * self.bits // 32

    def scales(self, name: str, outputs: int, depth: int) -> Recipe:
        stored = Stored(f"{name}.scales", (ceil_div(depth, self.group), outputs))
        return Computed(np.transpose, [stored])


class _Gptq(_PackedIntegers):
    def __init__(self, settings: Settings):
        super().__init__(settings, "gptq", ("gptq", "gptq_v2"))
        settings.refuse_if_set("dynamic", "is_marlin_format")
        self.bits = int(settings.choice("bits", None, ("2", "3", "4", "8")))
        self.format = "u8" if self.bits == 8 else "u4"
        self.is_reordered = settings.flag("desc_act")

    def covers(self, name: str) -> bool:
        steps = self.settings.items("modules_in_block_to_quantize")
        lists = (cast(list[object], x) if isinstance(x, list) else [x] for x in steps)
        listed = tuple(str(module) for modules in lists for module in modules)
        return not listed or name.endswith(listed)

    def parts(self, name: str, outputs: int, depth: int) -> Parts:
        bits = self.bits
        words = Stored(f"{name}.qweight", (self.words_for(depth), outputs), _WORDS)
        zeros_shape = ceil_div(depth, self.group), self.words_for(outputs)
        zeros = Computed(self._zeros, [Stored(f"{name}.qzeros", zeros_shape, _WORDS)])
        groups = Stored(f"{name}.g_idx", (depth,), ("I32", "I64"))
        order = Computed(partial(self._order, groups.name), [groups])
        unsorted = Computed(partial(_unpacked, bits=bits), [Computed(np.transpose, [words])])
        codes = Computed(_in_columns, [order, unsorted])
        scales = self.scales(name, outputs, depth)
        if self.is_reordered:
            return Parts(codes, scales, zeros, order)
        return Parts(FirstPresent([codes, unsorted]), scales, zeros)

    def _zeros(self, words: Array) -> Array:
        """The first format stores each less 1."""
        zeros = _unpacked(words, self.bits).T
        return (zeros + 1) & (1 << self.bits) - 1 if self.layout == "gptq" else zeros

    def _order(self, name: str, groups: Array) -> Array:
        order = np.argsort(groups, kind="stable") if self.is_reordered else np.arange(len(groups))
        if not np.array_equal(groups[order], np.arange(len(groups)) // self.group):
            raise InputError(
                f"the tensor '{name}' does not agree with the group_size and desc_act of "
                f"{self.settings.path}"
            )
        return order.astype(np.int32)


class _Awq(_PackedIntegers):
    format = "u4"
    bits = 4

    def __init__(self, settings: Settings):
        super().__init__(settings, "gemm", ("gemm",))
        settings.choice("bits", "4", ("4",))
        if not settings.flag("zero_point", True):
            raise settings.refuse("zero_point", "which is not implemented")

    def parts(self, name: str, outputs: int, depth: int) -> Parts:
        def read(kind: str, rows: int) -> Recipe:
            words = Stored(f"{name}.{kind}", (rows, self.words_for(outputs)), _WORDS)
            return Computed(self._by_output, [words])

        zeros = read("qzeros", ceil_div(depth, self.group))
        return Parts(read("qweight", depth), self.scales(name, outputs, depth), zeros)

    @staticmethod
    def _by_output(words: Array) -> Array:
        nibbles = _unpacked(words, 4).reshape(len(words), -1, 8)
        return nibbles[..., _AWQ_PLACES].reshape(len(words), -1).T


class _BlockFp8(Quantization):
    format = "e4m3"

    def __init__(self, settings: Settings):
        super().__init__(settings)
        settings.choice("activation_scheme", "dynamic", ("dynamic",))
        settings.choice("fmt", "e4m3", ("e4m3",))
        settings.choice("expert_dtype", "fp8", ("fp8",))
        settings.refuse_if_set("modules_to_convert")
        key = "weight_block_size"
        sides = settings.items(key) if key in settings.entries else [128, 128]
        if len(sides) != 2 or not all(type(side) is int and side > 0 for side in sides):
            raise settings.refuse(key, "but only blocks with two positive sides are implemented")
        self.block_rows, self.group = sides

    def parts(self, name: str, outputs: int, depth: int) -> Parts:
        blocks = ceil_div(outputs, self.block_rows), ceil_div(depth, self.group)
        rows = np.arange(outputs) // self.block_rows
        scales = taken(Stored(f"{name}.weight_scale_inv", blocks), rows)
        stored = Stored(f"{name}.weight", (outputs, depth), FP8)
        return Parts(Computed(partial(self._without_nan, stored.name), [stored]), scales)

    @staticmethod
    def _without_nan(name: str, codes: Array) -> Array:
        if np.any(codes & _E4M3_NAN == _E4M3_NAN):
            raise InputError(f"the tensor '{name}' holds NaN")
        return codes
