"""One ONNX node, as its converter sees it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.ir import SSAValue

from ...dialects.elements import Array
from ...dialects.sizes import Size
from ...errors import InputError
from .values import Value, Values, fixed, shape_of


class NeedsValue(Exception):
    def __init__(self, index: int, value: SSAValue):
        super().__init__(f"its input {index} must be known at compile time")
        self.value = value


@dataclass(frozen=True)
class Node:
    values: Values
    opset: int
    inputs: Sequence[Value | None]
    attributes: Mapping[str, Any]
    output_count: int
    inline: Callable[[Any], list[Value]]
    """Converts a subgraph in the place of this node."""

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
        if isinstance(value := self[index], SSAValue):
            raise NeedsValue(index, value)
        return value

    def sizes(self, index: int, attribute: str = "") -> list[Size] | None:
        """A list that newer opsets take as an input, and older ones as an attribute."""
        if self.optional(index) is not None:
            return self.known(index).reshape(-1).tolist()
        return list(self.attributes[attribute]) if attribute in self.attributes else None

    def integers(self, index: int, attribute: str = "") -> list[int] | None:
        found = self.sizes(index, attribute)
        return None if found is None else list(map(fixed, found))

    def axis(self, default: int) -> int:
        return wrap_axis(self.attributes.get("axis", default), len(shape_of(self[0])))


def wrap_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise InputError(f"axis {axis} is outside rank {rank}")
    return axis % rank


Converter = Callable[[Node], Value | list[Value]]
