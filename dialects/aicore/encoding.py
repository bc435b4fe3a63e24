"""How much machine code an instruction takes. The vendor publishes no encoding."""

from xdsl.ir import SSAValue

from ...targets.target import ICache
from .instruction import Instruction

_WORDS_TO_INSERT_A_FIELD = 2
"""A shift and an or."""


def instruction_code_bytes(op: Instruction, icache: ICache) -> int:
    """An intrinsic takes a register with each address, and one with all its fields packed.

    `instruction_code_bytes` covers the instruction and the constant fields.
    """
    computed_fields = sum(isinstance(value, SSAValue) for value in op.fields.values())
    words = len(op.addresses) + _WORDS_TO_INSERT_A_FIELD * computed_fields
    return icache.instruction_code_bytes + words * icache.scalar_code_bytes
