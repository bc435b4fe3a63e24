"""One ONNX node, as its converter sees it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import onnx
from xdsl.ir import SSAValue

from ...dialects.common.elements import Array
from ...dialects.common.sizes import Size
from ...errors import InputError
from .constant_tensors import evaluated
from .refusals import Unsupported
from .values import Value, Values, dtype_of, fixed, shape_of

_Choice = TypeVar("_Choice", int, str)


class NeedsValue(Exception):
    def __init__(self, what: str, value: SSAValue):
        super().__init__(f"{what} must be known at compile time")
        self.value = value


class Attributes(Mapping[str, Any]):
    """A node's attributes. It notes which were read, so that none is ignored by accident."""

    def __init__(self, given: Mapping[str, Any]):
        self._given = given
        # ONNX keeps names that start with two underscores for the notes of tools.
        self._unread = {name for name in given if not name.startswith("__")}

    def __getitem__(self, name: str) -> Any:
        self._unread.discard(name)
        return self._given[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._given)

    def __len__(self) -> int:
        return len(self._given)

    def ignore(self, *names: str) -> None:
        """Declare that these attributes cannot change this node's results."""
        self._unread.difference_update(names)

    def choice(self, name: str, *choices: _Choice) -> _Choice:
        """The value of an attribute that must be one of `choices`. The first is the default."""
        given = self.get(name, choices[0])
        if isinstance(given, bytes):
            given = given.decode(errors="replace")
        if given not in choices:
            listed = ", ".join(map(repr, choices[:-1]))
            allowed = f"{listed} or {choices[-1]!r}" if listed else repr(choices[0])
            raise Unsupported(f"its attribute '{name}' is {given!r}, but must be {allowed}")
        return choices[list[object](choices).index(given)]

    def refuse_unread(self) -> None:
        if self._unread:
            raise Unsupported(f"its attribute '{min(self._unread)}' is not supported")


@dataclass(frozen=True)
class Node:
    values: Values
    opset: int
    inputs: Sequence[Value | None]
    attributes: Attributes
    output_count: int
    inline: Callable[[Any, Sequence[Value]], list[Value]]
    """Converts a subgraph in the place of this node, with these values for its inputs."""
    can_know: Callable[[SSAValue], bool]
    """Whether a tensor would fold, once a run has given the sizes and the single inputs."""

    def optional(self, index: int) -> Value | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def __getitem__(self, index: int) -> Value:
        if (value := self.optional(index)) is None:
            raise InputError(f"its input {index} is missing")
        return value

    @property
    def operands(self) -> list[Value]:
        return [self[index] for index in range(max(len(self.inputs), 1))]

    def attribute(self, name: str) -> Any:
        if name not in self.attributes:
            raise InputError(f"its attribute '{name}' is missing")
        return self.attributes[name]

    def known(self, index: int) -> Array:
        value = self[index]
        if not isinstance(value, SSAValue):
            return value
        if (array := evaluated(self.values, value)) is None:
            raise NeedsValue(f"its input {index}", value)
        return array

    def sizes(self, index: int, attribute: str = "") -> list[Size] | None:
        """A list that newer opsets take as an input, and older ones as an attribute."""
        if self.optional(index) is not None:
            return self.known(index).reshape(-1).tolist()
        return list(self.attributes[attribute]) if attribute in self.attributes else None

    def integers(self, index: int, attribute: str = "") -> list[int] | None:
        found = self.sizes(index, attribute)
        return None if found is None else list(map(fixed, found))

    def check_stash_type(self) -> None:
        """Kernels compute in f32, so a narrower type is accepted only if the input has it too."""
        dtype = dtype_for(self.attributes.get("stash_type", onnx.TensorProto.FLOAT))
        if dtype not in (np.float32, np.float64, dtype_of(self[0])):
            raise Unsupported(f"its attribute 'stash_type' is {dtype.name}, which is not supported")

    def axis(self, default: int) -> int:
        return wrap_axis(self.attributes.get("axis", default), len(shape_of(self[0])))


def dtype_for(code: int) -> np.dtype[Any]:
    """The type that ONNX means by this number."""
    try:
        return onnx.helper.tensor_dtype_to_np_dtype(code)
    except KeyError:
        raise InputError(f"it names the unknown type {code}") from None


def wrap_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise InputError(f"axis {axis} is outside rank {rank}")
    return axis % rank


Converter = Callable[[Node], Value | list[Value]]
