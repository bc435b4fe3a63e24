"""The entries of a recording, and what kind of time each stands for."""

from typing import Any

import numpy as np

from ...dialects.aicore import Pipe
from ...dialects.common.elements import Array
from ..engine import codes as c
from ..engine import instruction_set as isa
from ..engine.records import Occupancy
from ..program.decode import Code

SUMMARY = -3
"""The site of an entry that stands for many. It lasts from the first to the last of them."""
NO_SITE = -4
ENTRY: np.dtype[Any] = np.dtype(
    [
        *Occupancy.dtype().descr,
        ("by_chip", "i4"),
        ("by_core", "i4"),
        ("by_site", "i4"),
        ("by_task", "i4"),
        ("busy", "f8"),
    ]
)
"""An `Occupancy`, with the instruction that ended it if it is a wait, and its busy cycles."""

PIPE_NAMES = tuple(map(str, Pipe))[: c.PIPES]
CAUSES = (
    *PIPE_NAMES,
    "latency",
    "flag",
    "barrier",
    "counter",
    "event",
    "link",
    "code",
    "launch",
    "unknown",
)
"""What time on the critical path may be spent on. docs/profiling.md describes them."""
LATENCY, FLAG, BARRIER, COUNTER, EVENT, LINK, CODE, LAUNCH, UNKNOWN = range(c.PIPES, len(CAUSES))
WAITS = (isa.WAIT_FLAG, isa.WAIT_CROSS, isa.WAIT_EVENT, isa.WAIT_COUNTER, isa.WAIT_PEER)


class Sites:
    """Looks sites up, including the negative ones that stand for no instruction."""

    def __init__(self, code: Code):
        self._opcodes = np.append(code.sites["opcode"], [isa.COPY] * -NO_SITE)
        causes = np.full(len(isa.IS_SYNC), -1)
        causes[isa.IS_FLAG | isa.IS_BARRIER] = FLAG
        causes[[isa.SET_CROSS, isa.WAIT_CROSS]] = BARRIER
        causes[isa.IS_COUNTER] = COUNTER
        causes[isa.IS_EVENT] = EVENT
        causes[isa.IS_PEER] = LINK
        self._causes = causes[self._opcodes]
        self._causes[c.CODE_WAIT] = CODE

    def opcodes(self, entries: Array) -> Array:
        return self._opcodes[entries["site"]]

    def is_work(self, entries: Array) -> Array:
        """False for sets, waits and barriers, and for a wait for code."""
        return self._causes[entries["site"]] < 0

    def is_wait(self, entries: Array) -> Array:
        """Whether the pipe stood still there for a while, since something else was not done."""
        opcodes = self.opcodes(entries)
        waits = np.isin(opcodes, WAITS) | isa.IS_BARRIER[opcodes] | (entries["site"] == c.CODE_WAIT)
        return waits & (entries["end"] > entries["reached"])

    def causes(self, entries: Array) -> Array:
        """Work counts for its pipe, unless it is a transfer over a link."""
        own = self._causes[entries["site"]]
        return np.where(own >= 0, own, np.where(entries["link"] > 0, LINK, entries["pipe"]))
