"""What a Triton kernel is compiled for: all that must be known of its arguments beforehand.

Both compilers give their kernel the same parameters, in this order:

1. a pointer for each of `Signature.memories`,
2. an index for each of `Signature.scalar_names`,
3. the grid's three sizes.
"""

from dataclasses import dataclass

from ...dialects.common.elements import Element


@dataclass(frozen=True)
class ArrayArgument:
    name: str
    triton_type: str
    """Such as `*fp16`."""
    element: Element
    """As the chip stores it. Triton's integers have no sign, so each width has one element."""
    memory: str
    """Arrays that overlap share one memory, which has the name of the first of them."""
    is_shifted: bool = False
    """Whether it starts after its memory does. The scalar `start_name` then counts the elements."""

    @property
    def start_name(self) -> str:
        return f"{self.name}.start"


@dataclass(frozen=True)
class ScalarArgument:
    """The kernel gets an integer as it is, and a float as the bits of an f32."""

    name: str
    triton_type: str
    """Such as `i32` or `fp32`."""
    is_negative: bool = False

    @property
    def is_float(self) -> bool:
        return self.triton_type.startswith(("fp", "bf"))


@dataclass(frozen=True)
class Signature:
    arguments: tuple[ArrayArgument | ScalarArgument, ...]
    """Those that are not constants, in the kernel's order."""

    @property
    def arrays(self) -> list[ArrayArgument]:
        return [x for x in self.arguments if isinstance(x, ArrayArgument)]

    @property
    def memories(self) -> dict[str, Element]:
        return {array.memory: array.element for array in self.arrays}

    @property
    def scalar_names(self) -> list[str]:
        scalars = [x.name for x in self.arguments if isinstance(x, ScalarArgument)]
        return [*(array.start_name for array in self.arrays if array.is_shifted), *scalars]
