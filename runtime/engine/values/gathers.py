"""The vector unit's gather, which is the one instruction whose addresses are values in UB."""

from .. import codes as c
from ..jit import as_i32, as_i64, as_u8, compiled, fill_bytes, move_bytes
from ..records import Instruction, Site, Violation
from ..spans import fail


@compiled
def _is_inside(instruction: Instruction, offset: int, size: int) -> bool:
    return 0 <= offset < instruction.fields[c.ENTRIES] * size and offset % size == 0


@compiled
def gather(
    site: Site, instruction: Instruction, hosts: int, has_marks: bool, fault: Violation
) -> None:
    """An offset outside the table is a fault, unless a mark says that it means nothing."""
    at = as_i64(hosts)
    size = c.ELEMENT_BYTES[site.element]
    fields = instruction.fields
    for lane in range(fields[c.COUNT]):
        offset = as_i32(at[2])[lane]
        if _is_inside(instruction, offset, size):
            move_bytes(at[0] + lane * size, at[1] + offset, size)
            continue
        fill_bytes(at[0] + lane * size, c.POISON, size)
        is_marked = has_marks and as_u8(at[c.OPERANDS + 2])[4 * lane] != c.DEFINED
        if not is_marked and fault.kind == c.NO_FAULT:
            index = fields[c.ENTRIES_BEFORE] + offset // size
            limit = fields[c.ENTRIES] if fields[c.ALL_ENTRIES] == c.UNSET else fields[c.ALL_ENTRIES]
            fail(fault, c.BAD_OFFSET, instruction.site, instruction.core, index, offset, limit)
            fault.task = instruction.task
            fault.program = instruction.program


@compiled
def gather_marks(site: Site, instruction: Instruction, hosts: int) -> None:
    """Each result gets the worse mark of its offset and of the entry that it reads."""
    at = as_i64(hosts)
    size = c.ELEMENT_BYTES[site.element]
    for lane in range(instruction.fields[c.COUNT]):
        offset = as_i32(at[2])[lane]
        mark = as_u8(at[c.OPERANDS + 2])[4 * lane]
        if _is_inside(instruction, offset, size):
            mark = max(mark, as_u8(at[c.OPERANDS + 1])[offset])
        fill_bytes(at[c.OPERANDS] + lane * size, mark, size)
