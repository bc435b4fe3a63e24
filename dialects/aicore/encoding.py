"""How much machine code an instruction takes. The vendor publishes no encoding."""

from xdsl.ir import SSAValue

from .instruction import Instruction

_WORDS_TO_INSERT_A_FIELD = 2
"""A shift and an or."""


def operand_words(op: Instruction) -> int:
    """The scalar instructions that fill an intrinsic's registers, beyond its constant fields.

    It takes a register with each address, and one with all its fields packed.
    """
    computed_fields = sum(isinstance(value, SSAValue) for value in op.fields.values())
    return len(op.addresses) + _WORDS_TO_INSERT_A_FIELD * computed_fields
