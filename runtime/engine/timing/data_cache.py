"""Each core's cache for scalar loads. It is direct-mapped, and a launch empties it."""

from .. import codes as c
from ..jit import compiled
from ..records import Instruction, Machine


@compiled
def is_in_data_cache(machine: Machine, instruction: Instruction) -> bool:
    """Whether the load hits. If it does not, its line is there for the next one."""
    tags = machine.data_caches
    line = instruction.spans[0].address // c.DATA_CACHE_LINE
    place = line % tags.shape[1]
    hits = tags[instruction.core, place] == line + 1
    tags[instruction.core, place] = line + 1
    return hits
