"""Feeds the chips' traces to one race check.

The check knows nothing of chips. It sees one large chip, so each trace's cores, flags, counters and
addresses are first moved to ranges of their own. A window has one range for all of its group.
"""

from typing import Any

import numpy as np

from ...dialects.aicore import Memory
from ...errors import InputError
from ...targets import Target
from ..engine import codes as c
from ..engine import instruction_set as isa
from ..engine.checking import accesses
from ..engine.checking.races import FLAGS_PER_CORE, check_trace
from ..engine.jit import bound
from ..engine.records import Instruction, Machine
from ..program.decode import Code
from ..state.chip import TRACE_LENGTH, core_count, sparse_zeros
from ..state.global_memory import GlobalMemory

MAX_CHECKED_CHIPS = 16
"""Every pipe keeps a clock for every other, so the check grows with the square of the chips."""
_FIRST_POOL_NODES = 2**16
_TOKENS_PER_CORE = c.MODES * c.COUNTERS * c.ROUNDS


class RaceCheck:
    def __init__(self, target: Target, code: Code, memory: GlobalMemory, chips: int):
        """`memory` is that of any chip, since all have the same layout."""
        if chips > MAX_CHECKED_CHIPS:
            raise InputError(
                f"the race check covers at most {MAX_CHECKED_CHIPS} chips, not {chips}\n"
                "hint: add --no-check or --time-only, or check the same model on fewer chips"
            )
        self.chips = chips
        self.cores = core_count(target)
        self.opcodes = code.sites["opcode"]
        self.address_step = memory.writable_bytes
        self.checker = self._new_checker(target, code, memory)
        self._check_trace = bound(check_trace, self.checker, Instruction.zeros(1), 0)

    @property
    def state(self) -> Any:
        return self.checker.state[0]

    def _new_checker(self, target: Target, code: Code, memory: GlobalMemory) -> accesses.Checker:
        cores = self.chips * self.cores
        agents = cores * c.PIPES
        tokens = cores * _TOKENS_PER_CORE
        counters = self.chips * (c.COUNTER_IDS + cores)
        blocks = [target.capacity_bytes(m) // m.alignment_bytes for m in list(Memory)[c.UB :]]
        sites = code.sites.copy()
        sites["opcode"][self.opcodes == isa.RAISE_PEER] = isa.RAISE_COUNTER
        sites["opcode"][self.opcodes == isa.WAIT_PEER] = isa.WAIT_COUNTER
        return accesses.Checker(
            state=accesses.CheckerState.zeros(1),
            sites=sites,
            buffers=memory.table,
            clocks=np.zeros((agents, agents), np.int32),
            counts=np.zeros(agents, np.int32),
            flags=accesses.FlagState.zeros(cores * FLAGS_PER_CORE),
            flag_clocks=sparse_zeros((cores * FLAGS_PER_CORE, agents), np.int32),
            token_clocks=sparse_zeros((tokens, agents), np.int32),
            token_waits=sparse_zeros((tokens, cores), np.int64),
            event_clocks=sparse_zeros((self.chips * c.EVENT_IDS, agents), np.int32),
            counters=accesses.CounterState.zeros(counters),
            counter_uses=sparse_zeros((counters, cores), accesses.CounterUse.dtype()),
            cuts=accesses.Cut.zeros(2 * TRACE_LENGTH),
            cut_clocks=sparse_zeros((2 * TRACE_LENGTH, agents), np.int32),
            first_block=np.array([0] * c.UB + list(np.cumsum([0, *blocks[:-1]]))),
            stamps=sparse_zeros((cores * accesses.PLANES, sum(blocks)), np.int64),
            guests=np.full((cores, accesses.GUESTS), -1),
            heads=np.zeros((self.chips * self.address_step // c.LINE + 1, 2), np.int32),
            nodes=np.zeros((_FIRST_POOL_NODES, accesses.NODE_WORDS), np.int32),
        )

    def finds_a_race(self, machine: Machine, count: int) -> bool:
        """Check the first instructions of a chip's trace. `state` then describes the race."""
        trace = machine.trace if self.chips == 1 else self._renumbered(machine, count)
        while True:
            self._make_room_for_cuts()
            status = self._check_trace(self.checker, trace, count)
            if status != c.PAUSED:
                return status == c.FAULTED
            nodes = self.checker.nodes
            self.checker = self.checker._replace(
                nodes=np.concatenate([nodes, np.zeros_like(nodes)])
            )

    def _renumbered(self, machine: Machine, count: int) -> Any:
        chip = int(machine.progress["chip_number"][0])
        first_core = chip * self.cores
        trace = machine.trace[:count].copy()
        opcodes = self.opcodes[trace["site"]]
        fields = trace["fields"]
        spans = trace["spans"]

        is_peer = isa.IS_PEER[opcodes]
        peers = fields[is_peer, c.FLAG_ID]
        is_raise = opcodes[is_peer] == isa.RAISE_PEER
        waiters = np.where(is_raise, peers, chip) * self.cores + trace["core"][is_peer]
        mailboxes = waiters * self.chips + np.where(is_raise, chip, peers)
        fields[is_peer, c.FLAG_ID] = self.chips * c.COUNTER_IDS + mailboxes
        fields[isa.IS_COUNTER[opcodes], c.FLAG_ID] += chip * c.COUNTER_IDS
        fields[isa.IS_EVENT[opcodes], c.FLAG_ID] += chip * c.EVENT_IDS
        is_set = opcodes == isa.SET_CROSS
        fields[is_set | (opcodes == isa.WAIT_CROSS), c.TOKEN] += first_core * _TOKENS_PER_CORE
        fields[is_set, c.FIRST_RECEIVER] += first_core
        trace["core"] += first_core

        # A span that its instruction does not use holds anything, and is never looked at.
        is_global = spans["memory"] <= c.SCRATCH
        first_chips = machine.buffers["first_chip"].take(spans["buffer"], mode="clip")
        spans["address"] += is_global * first_chips * self.address_step
        spans["buffer"] += ~is_global * first_core
        return trace

    def _make_room_for_cuts(self) -> None:
        """Each instruction of a trace may be a raise, which takes a cut."""
        checker = self.checker
        used = int(self.state["cuts_used"]) + 1
        if used + TRACE_LENGTH < len(checker.cuts):
            return
        cuts = accesses.Cut.zeros(2 * len(checker.cuts))
        clocks = sparse_zeros((len(cuts), checker.cut_clocks.shape[1]), np.int32)
        cuts[:used] = checker.cuts[:used]
        clocks[:used] = checker.cut_clocks[:used]
        self.checker = checker._replace(cuts=cuts, cut_clocks=clocks)

    def end_launch(self, chip: int) -> None:
        """All that the chip has done is over, and all its pipes know what any of them knew."""
        checker = self.checker
        agents = self.cores * c.PIPES
        own = slice(chip * agents, (chip + 1) * agents)
        known = checker.clocks[own].max(axis=0)
        known[own] = checker.counts[own]
        checker.clocks[own] = known
        checker.counters[chip * c.COUNTER_IDS : (chip + 1) * c.COUNTER_IDS].view(np.uint8).fill(0)
        if self.chips == 1 and not checker.counters["top"].any():
            checker.state["cuts_used"] = checker.state["free_cut"] = 0
