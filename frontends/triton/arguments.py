"""Matches the arguments of a launch with a kernel's parameters, as Triton's own launcher does."""

import importlib
import inspect
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ...dialects.common.control import MAX_PROGRAMS
from ...dialects.common.elements import Array, Element
from ...errors import InputError
from .signature import ArrayArgument, ScalarArgument, Signature

POINTEES = {
    "float32": ("fp32", Element.F32),
    "float16": ("fp16", Element.F16),
    "bfloat16": ("bf16", Element.BF16),
    "float8_e4m3fn": ("fp8e4nv", Element.F8),
    "bool": ("u1", Element.I8),
    "int8": ("i8", Element.I8),
    "uint8": ("u8", Element.I8),
    "int32": ("i32", Element.I32),
    "uint32": ("u32", Element.I32),
    "int64": ("i64", Element.I64),
    "uint64": ("u64", Element.I64),
}
"""For each NumPy type, Triton's name and the element as which the chip holds its bits."""


@dataclass
class Arguments:
    """The arguments of one launch. The arrays in `memories` share the user's bytes."""

    signature: Signature
    constants: dict[str, object]
    scalars: dict[str, int]
    memories: dict[str, Array] = field(default_factory=dict[str, Array])
    arrays: dict[str, Array] = field(default_factory=dict[str, Array])
    """By argument, in the user's shapes."""

    def store(self, results: Mapping[str, Array]) -> None:
        """Put the new contents of memories into the user's arrays."""
        for name, values in results.items():
            self.memories[name][...] = values

    def expect_writable(self, written: Iterable[str]) -> None:
        for name in written:
            for argument in self.signature.arrays:
                array = self.arrays[argument.name]
                if argument.memory == name and not array.flags.writeable:
                    raise InputError(f"the kernel stores to '{argument.name}', which is read-only")
                if argument.memory != name and np.may_share_memory(array, self.memories[name]):
                    raise InputError(
                        f"the kernel stores to '{name}', which shares its bytes with "
                        f"'{argument.name}', an array of another type"
                    )


def name_arguments(
    function: Any, args: Sequence[object], kwargs: Mapping[str, object]
) -> dict[str, object]:
    """Every parameter's value. Other keywords, such as `num_warps`, are options for a backend."""
    own = {name: value for name, value in kwargs.items() if name in function.arg_names}
    try:
        bound = inspect.signature(function.fn).bind(*args, **own)
    except TypeError as error:
        raise InputError(f"cannot launch {function.fn.__name__}: {error}") from None
    bound.apply_defaults()
    return dict(bound.arguments)


def bind_arguments(function: Any, named: Mapping[str, object]) -> Arguments:
    constants: dict[str, object] = {}
    scalars: dict[str, int] = {}
    described: dict[str, ArrayArgument | ScalarArgument] = {}
    arrays: dict[str, Array] = {}
    for parameter in function.params:
        name: str = parameter.name
        value = python_value(named[name])
        if is_constant(parameter, value):
            constants[name] = value
        elif isinstance(value, bool | int | float):
            described[name], scalars[name] = describe_scalar(parameter, value)
        else:
            arrays[name] = as_array(name, value)
    memories = place_arrays(arrays, described, scalars)
    in_order = tuple(described[name] for name in function.arg_names if name in described)
    return Arguments(Signature(in_order), constants, scalars, memories, arrays)


def python_value(value: object) -> object:
    """A NumPy scalar counts as the Python number."""
    return value.item() if isinstance(value, np.generic) else value  # pyright: ignore


def is_constant(parameter: Any, value: object) -> bool:
    """Like Triton, this compiles for an integer that is 1. That is what shows a unit stride."""
    is_one = type(value) is int and value == 1 and not parameter.do_not_specialize
    is_function = hasattr(value, "cache_key")
    return parameter.is_constexpr or value is None or is_one or is_function


def describe_scalar(parameter: Any, value: bool | int | float) -> tuple[ScalarArgument, int]:
    """The argument, and the integer that the kernel gets for it."""
    name: str = parameter.name
    annotated: str = parameter.annotation_type
    if isinstance(value, float) or annotated.startswith(("fp", "bf")):
        with np.errstate(over="ignore"):
            number = int(np.float32(value).view(np.int32))
        return ScalarArgument(name, "fp32", number < 0), number
    if not -(2**63) < value < 2**64:
        raise InputError(f"argument '{name}' is {value}, which does not fit 64 bits")
    if isinstance(value, bool):
        type = "u1"
    elif -(2**31) <= value < 2**31:
        type = "i32"
    else:
        type = "i64" if value < 2**63 else "u64"
    if annotated[:1] in ("i", "u"):
        type = annotated
    bits = int(type[1:])
    number = int(value) if bits == 1 else (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)
    return ScalarArgument(name, type, number < 0), number


def as_array(name: str, value: object) -> Array:
    """A NumPy array on the same bytes."""
    torch: Any = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        value = _array_of_tensor(torch, name, value)
    if not isinstance(value, np.ndarray):
        raise InputError(
            f"argument '{name}' is a {type(value).__name__}; give a NumPy array, a CPU torch "
            "tensor, a number or None, or mark the parameter as tl.constexpr"
        )
    array: Array = value  # pyright: ignore[reportUnknownVariableType]
    pointee_of(name, array.dtype)
    if any(stride % array.itemsize for stride in array.strides):
        raise InputError(f"argument '{name}' has strides that are not whole elements")
    return array


def pointee_of(name: str, dtype: np.dtype[Any]) -> tuple[str, Element]:
    if dtype.name not in POINTEES or not dtype.isnative:
        described = dtype.name if dtype.isnative else f"{dtype.name} in the other byte order"
        raise InputError(
            f"argument '{name}' holds {described}, but the chip takes {', '.join(POINTEES)}"
        )
    return POINTEES[dtype.name]


def _array_of_tensor(torch: Any, name: str, tensor: Any) -> Array:
    if tensor.device.type != "cpu":
        raise InputError(f"argument '{name}' is on the device {tensor.device}, not on the CPU")
    type_name = str(tensor.dtype).removeprefix("torch.")
    if type_name not in ("bfloat16", "float8_e4m3fn"):
        return tensor.detach().numpy()
    bits = torch.int16 if type_name == "bfloat16" else torch.int8
    dtype = getattr(importlib.import_module("ml_dtypes"), type_name)
    return tensor.detach().view(bits).numpy().view(dtype)


def place_arrays(
    arrays: Mapping[str, Array],
    described: dict[str, ArrayArgument | ScalarArgument],
    scalars: dict[str, int],
) -> dict[str, Array]:
    """Returns the memories, and adds each array to `described` and its start to `scalars`.

    A memory reaches from the first byte of its arrays to the last, since a kernel may use strides.
    """
    memories: dict[str, Array] = {}
    for group in _overlapping_groups(arrays):
        members = [arrays[name] for name in group]
        low = min(byte_bounds(array)[0] for array in members)
        high = max(byte_bounds(array)[1] for array in members)
        for name, array in zip(group, members, strict=True):
            type, element = pointee_of(name, array.dtype)
            start = (array.ctypes.data - low) // array.itemsize
            argument = ArrayArgument(name, f"*{type}", element, group[0], start > 0)
            described[name] = argument
            if argument.is_shifted:
                scalars[argument.start_name] = start
        memories[group[0]] = _flat_view(members, low, high)
    return memories


def _overlapping_groups(arrays: Mapping[str, Array]) -> list[list[str]]:
    groups: list[list[str]] = []
    for name, array in arrays.items():
        joined = [g for g in groups if any(_can_share(array, arrays[other]) for other in g)]
        groups = [group for group in groups if group not in joined]
        members = {name, *(other for group in joined for other in group)}
        groups.append([other for other in arrays if other in members])
    return groups


def _can_share(a: Array, b: Array) -> bool:
    is_aligned = (a.ctypes.data - b.ctypes.data) % a.itemsize == 0
    return a.dtype == b.dtype and is_aligned and np.may_share_memory(a, b)


def _flat_view(members: Sequence[Array], low: int, high: int) -> Array:
    lowest = next(array for array in members if byte_bounds(array)[0] == low)
    dtype = POINTEES[lowest.dtype.name][1].dtype
    if lowest.size == 0:
        return np.empty(0, dtype)
    descending = tuple(axis for axis, step in enumerate(lowest.strides) if step < 0)
    ascending = np.flip(lowest, descending) if descending else lowest
    # NumPy can restride only its own types, so this goes by way of integers.
    bits = ascending.view(f"i{lowest.itemsize}")
    length = (high - low) // lowest.itemsize
    return np.lib.stride_tricks.as_strided(bits, (length,), (lowest.itemsize,)).view(dtype)


def grid_sizes(grid: object, named: Mapping[str, object]) -> list[Any]:
    """Three sizes. A function gets the arguments by name."""
    given: Any = grid(dict(named)) if callable(grid) else grid
    if not isinstance(given, tuple | list) or not 1 <= len(given) <= 3:  # pyright: ignore
        raise InputError(f"a grid is a tuple of one to three sizes, not {given!r}")
    sizes: list[Any] = list(map(python_value, given))  # pyright: ignore
    return sizes + [1] * (3 - len(sizes))


def check_grid(sizes: Sequence[object]) -> list[int]:
    checked: list[int] = []
    programs = 1
    for size in sizes:
        if not isinstance(size, int) or size < 0:
            raise InputError(f"the sizes of a grid are whole numbers from 0 up, not {size!r}")
        checked.append(size)
        programs *= size
    if programs > MAX_PROGRAMS:
        raise InputError(f"the grid has {programs} programs, but the limit is {MAX_PROGRAMS}")
    return checked
