"""The arithmetic on 16-bit integers by which a chip without unaligned copies stores a few bytes."""

from .. import codes as c
from ..jit import as_u8, as_u16, compiled, fill_bytes
from ..records import Span


@compiled
def negate_halves(to: int, source: int, size: int) -> None:
    for i in range(size // 2):
        as_u16(to)[i] = (0x10000 - as_u16(source)[i]) & 0xFFFF


@compiled
def add_block(span: Span, to: int, block: int) -> None:
    """Only the span's own bytes may change, so a block that would change others spoils them."""
    first = span.address % 2
    addend = as_u8(block)
    carry = 0
    spills = False
    for i in range(c.BLOCK):
        total = addend[i] + (carry if i % 2 else 0)
        if first <= i < first + span.size:
            total += as_u8(to)[i - first]
            as_u8(to)[i - first] = total & 0xFF
        else:
            spills |= total & 0xFF != 0
        carry = total >> 8
    if spills:
        fill_bytes(to, c.POISON, span.size)
