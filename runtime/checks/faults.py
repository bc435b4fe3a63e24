"""Words a fault: the instructions with their places, their pipes, and the bytes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from xdsl.ir import BlockArgument, Operation

from ...dialects import aicore
from ...dialects.aicore import Memory, Pipe, Unit
from ...dialects.aicore.instruction import field_range_message
from ...dialects.common.diagnostics import Fault, place
from ...dialects.common.elements import Array
from ...dialects.common.syntax import ABSENT
from ...dialects.common.traversal import users
from ...errors import FaultKind
from ..engine import codes as c
from ..engine import instruction_set as isa
from ..engine.records import Machine
from ..program.decode import Code, fields_of
from ..program.host import Tensor
from ..program.tasks import Task
from ..state.global_memory import GlobalMemory
from .attribution import Attribution

_MAX_LINES = 8
_KINDS: dict[int, FaultKind] = {
    c.OUT_OF_RANGE: "bad access",
    c.TWO_CHIPS: "bad access",
    c.MISALIGNED: "bad access",
    c.READ_ONLY: "bad access",
    c.STALE_CACHE: "bad access",
    c.OVERLAP: "bad access",
    c.BAD_INDEX: "bad index",
    c.BAD_OFFSET: "bad index",
    c.FIELD_RANGE: "bad operand",
    c.WIDE_GAP: "bad operand",
    c.BAD_STEP: "bad operand",
    c.DIVISION_BY_ZERO: "bad operand",
    c.TOO_MANY_BLOCKS: "bad operand",
    c.UNCERTAIN_COUNT: "misused counter",
    c.EARLY_RESET: "misused counter",
    c.COUNTER_OVERFLOW: "misused flag",
    c.SET_TWICE: "misused flag",
    c.NOTIFIED_TWICE: "misused event",
}
_OF_TWO_SITES = (c.UNCERTAIN_COUNT, c.EARLY_RESET, c.NOTIFIED_TWICE, c.SET_TWICE)


def _ancestors(op: Operation | None) -> Iterator[Operation]:
    while op is not None:
        yield op
        op = op.parent_op()


@dataclass(frozen=True)
class FaultWriter:
    code: Code
    machine: Machine
    memory: GlobalMemory
    tasks: Sequence[Task]
    chip: int
    """The one whose cores are counted from 0. Those of the next follow."""

    @property
    def of_all_chips(self) -> "FaultWriter":
        """For what the race check finds, which counts the cores and counters of all chips."""
        return replace(self, chip=0)

    @property
    def chips(self) -> int:
        return len(self.machine.paths)

    def core_name(self, core: int) -> str:
        further, core = divmod(int(core), len(self.machine.cores))
        of_chip = f" of chip {self.chip + further}" if self.chips > 1 else ""
        state = self.machine.cores[core]
        unit = list(Unit)[int(state["unit"])]
        if unit.is_core and self.machine.constants["combined_core"][0]:
            return f"core {state['index']}{of_chip}"
        return f"{unit} core {state['index']}{of_chip}" if unit.is_core else f"the {unit}{of_chip}"

    def pipe_of(self, site: int) -> Pipe:
        return list(Pipe)[int(self.code.sites["pipe"][site])]

    def program_name(self, task: int, program: int) -> str:
        size_x, size_y = self.machine.tasks["grid"][task].tolist()
        rest, x = divmod(program - 1, max(size_x, 1))
        z, y = divmod(rest, max(size_y, 1))
        return f"program ({x}, {y}, {z})"

    def place(self, site: int, task: int) -> str:
        """Task 0 also stands for one that is not known. Its kernel has its own locations anyway."""
        op = self.code.operations[int(site)]
        kernel = next(x for x in _ancestors(op) if isinstance(x, aicore.KernelOp))
        if not task or self.tasks[task].label.symbol != kernel.sym_name.data:
            return place(op)
        return Attribution([run.label for run in self.tasks]).place(op, task)

    def describe(self, site: int, core: int, task: int = 0, program: int = 0) -> str:
        """`program` is as the engine has it, so 0 is none."""
        op = self.code.operations[site]
        pipe = self.pipe_of(site)
        pipes = (
            f" {op.source.data} -> {op.destination.data}" if isinstance(op, aicore.FlagOp) else ""
        )
        text = (
            f"{self.place(site, task)}: {op.name}{pipes} on pipe {pipe} of {self.core_name(core)}"
        )
        return f"{text} in {self.program_name(task, program)}" if program else text

    def bytes_at(self, fault: Any) -> str:
        start = int(fault["start"])
        stop = int(fault["stop"])
        if fault["memory"] > c.SCRATCH:
            return f"{list(Memory)[fault['memory']]} bytes {start} to {stop - 1}"
        base = int(self.memory.table["address"][fault["buffer"]])
        # The race check gives each chip's memory a range of its own.
        base += start - start % self.memory.writable_bytes
        return (
            f"gm bytes {start - base} to {stop - base - 1} of {self.memory.labels[fault['buffer']]}"
        )

    @property
    def _has_counters(self) -> bool:
        return bool((self.code.sites["opcode"] == isa.RAISE_COUNTER).any())

    def race(self, fault: Any) -> Fault:
        site = int(fault["site"])
        other = int(fault["other_site"])
        writes = fault["operand"] == 0 and isa.WRITES_FIRST_OPERAND[self.code.sites["opcode"][site]]
        chips, cores = np.divmod([fault["core"], fault["other_core"]], len(self.machine.cores))
        first, second = (self.pipe_of(index) for index in (other, site))
        remedy = (
            f"a flag {first} -> {second}" if first != second else f"aicore.pipe_barrier {first}"
        )
        if fault["core"] != fault["other_core"]:
            on_cores = max(self.machine.cores["unit"][cores]) <= c.VECTOR
            has_flags = on_cores and not self.machine.constants["combined_core"][0]
            remedy = "a cross-core flag or barrier" if has_flags else "a notify and a wait_event"
        hint = f"nothing orders the two; {remedy} between them would"
        if fault["core"] != fault["other_core"] and self._has_counters:
            hint = (
                "nothing orders the two; a counter does only if the core drains its pipes before "
                "the raise, and the wait expects every raise"
            )
        is_same_store = site == other and writes and fault["other_writes"]
        if is_same_store and fault["core"] != fault["other_core"]:
            hint = (
                "two cores run this store on the same bytes; check that each step of the grid is "
                "as large as the tile that it stores"
            )
        if chips[0] != chips[1]:
            hint = (
                "nothing orders the two; one chip must drain its pipes and raise_peer, and the "
                "other must wait_peer for that"
            )
        task, program, other_program = (int(fault[x]) for x in ("task", "program", "other_program"))
        if program and other_program and program != other_program:
            hint = "the programs of a grid run in any order, so none may touch what another writes"
        return Fault(
            f"race on {self.bytes_at(fault)}\n"
            f"{self.describe(other, fault['other_core'], task, other_program)} "
            f"{'writes' if fault['other_writes'] else 'reads'} them\n"
            f"{self.describe(site, fault['core'], task, program)} "
            f"{'writes' if writes else 'reads'} them\n"
            f"hint: {hint}",
            "race",
            self.places(other, site, task=task),
        )

    def origin(self, check: Operation, core: int) -> str:
        """Which element of which tensor an index was loaded from, if it was."""
        load = check.operands[0].owner if check.operands else None
        if not isinstance(load, aicore.ScalarLoadOp) or load.reads_ub:
            return ""
        for site, op in enumerate(self.code.operations):
            base, offset = (int(self.code.sites[key][site, 0]) for key in ("base", "offset"))
            if op is load:
                tensor = self.memory.tensors[int(self.machine.registers[core, base])]
                element = int(self.machine.registers[core, offset]) // tensor.element.size_bytes
                entry = [int(i) for i in np.unravel_index(element, tensor.shape)]
                return f"; it is entry {entry} of {tensor.label}"
        return ""

    def origin_of_offsets(self, gather: aicore.VgatherOp, task: int) -> str:
        """Which tensors the offsets of a gather are computed from."""
        buffers = [gather.buffers[-1]]
        for buffer in buffers:
            for writer in users(buffer):
                if isinstance(writer, aicore.Instruction) and writer.written_buffer is buffer:
                    buffers += [x for x in writer.read_buffers if x not in buffers]
        arguments = self.tasks[task].arguments
        sources = (arguments[x.index] for x in buffers if isinstance(x, BlockArgument))
        labels = [tensor.label for tensor in sources if isinstance(tensor, Tensor)]
        return f"; it comes from {' and '.join(labels)}" if labels else ""

    def places(self, *sites: int, task: int = 0) -> list[str]:
        return [self.place(site, task) for site in sites]

    def violation(self, fault: Any) -> Fault:
        code = int(fault["kind"])
        sites = [fault["site"], fault["other_site"]] if code in _OF_TWO_SITES else [fault["site"]]
        kind = _KINDS.get(code, "undefined value")
        places = self.places(sites[0], task=int(self._state_at(fault)["task"])) + self.places(
            *sites[1:]
        )
        return Fault(self._violation_message(fault), kind, places)

    def _state_at(self, fault: Any) -> Any:
        # The scalar unit has stopped at most faults. The others are noted on the way.
        return fault if fault["kind"] >= c.RACE else self.machine.cores[int(fault["core"])]

    def _violation_message(self, fault: Any) -> str:
        site, start, stop, limit = (int(fault[key]) for key in ("site", "start", "stop", "limit"))
        op = self.code.operations[site]
        state = self._state_at(fault)
        who = self.describe(site, fault["core"], int(state["task"]), int(state["program"]))
        role = (
            op.ROLES[int(fault["operand"])].name
            if isinstance(op, aicore.Instruction) and fault["kind"] != c.FIELD_RANGE
            else "source"
        )
        memory = list(Memory)[int(fault["memory"])]
        buffer = (
            self.memory.labels[int(fault["buffer"])]
            if memory is Memory.GM
            else f"its buffer in {memory}"
        )
        match int(fault["kind"]):
            case c.FIELD_RANGE:
                field, _ = fields_of(op)[int(fault["operand"])]
                return f"{who}: {field_range_message(op.name, replace(field, high=limit), start)}"
            case c.OUT_OF_RANGE:
                return (
                    f"out-of-range access\n{who}: the {role} covers bytes {start} to "
                    f"{stop - 1} of {buffer}, which has {limit}"
                )
            case c.TWO_CHIPS:
                return (
                    f"{who}: the {role} covers bytes {start} to {stop - 1} of {buffer}, which lie "
                    "on more than one chip"
                )
            case c.MISALIGNED:
                return (
                    f"{who}: the {role}, at offset {start}, has a row that is not aligned "
                    f"to {memory.alignment_bytes} bytes"
                )
            case c.READ_ONLY:
                return f"{who}: it writes to {buffer}, which is read-only"
            case c.STALE_CACHE:
                return (
                    f"{who}: it reads {buffer} through the data cache, which does not see what "
                    "kernels write there; remove `cached`"
                )
            case c.OVERLAP:
                return (
                    f"{who}: the {role} overlaps bytes that the same instruction has "
                    "already written"
                )
            case c.WIDE_GAP:
                return (
                    f"{who}: the gap between rows is more than the 65535 blocks that the "
                    "field holds"
                )
            case c.BAD_INDEX:
                return (
                    f"{who}: index {start} is outside an axis of size "
                    f"{limit}{self.origin(op, int(fault['core']))}"
                )
            case c.BAD_OFFSET:
                assert isinstance(op, aicore.VgatherOp)
                if stop % op.types[0].size_bytes:
                    return f"{who}: the offset {stop} is no multiple of the element's size"
                # A negative index has had the size added, to count it from the end.
                index = start - limit if start < 0 and op.fields["all_entries"] != ABSENT else start
                return (
                    f"{who}: index {index} is outside an axis of size "
                    f"{limit}{self.origin_of_offsets(op, int(fault['task']))}"
                )
            case c.BAD_STEP:
                return f"{who}: the loop's step is {start}, so it would never end"
            case c.DIVISION_BY_ZERO:
                return f"{who}: division by zero"
            case c.TOO_MANY_BLOCKS:
                where = f" from block {stop}" if stop else ""
                return f"{who}: the call asks for {start} blocks{where}, but the launch has {limit}"
            case c.UNCERTAIN_COUNT:
                return (
                    f"misused counter\n{who} waits for only some of the raises of id "
                    f"{start % c.COUNTER_IDS}\n"
                    f"{self.describe(fault['other_site'], fault['other_core'])} may be one of "
                    "them or not\nhint: expect all the raises, or order the later ones after "
                    "those that are counted"
                )
            case c.EARLY_RESET:
                return (
                    f"misused counter\n{who} resets id {start % c.COUNTER_IDS}\n"
                    f"{self.describe(fault['other_site'], fault['other_core'])} may use it "
                    "afterwards\nhint: reset a counter only after all its raises and waits"
                )
            case c.COUNTER_OVERFLOW:
                return (
                    f"{who}: the counter of cross-core flag {start} can pass "
                    f"{c.CROSS_FLAG_MAX_COUNT}, since nothing makes the sender wait"
                )
            case c.NOTIFIED_TWICE:
                before = place(self.code.operations[int(fault["other_site"])])
                return f"misused event\n{who} sets id {start}, which {before} has set already"
            case c.SET_TWICE:
                return (
                    f"misused flag\n{who} may set id {start} again before it has been waited for\n"
                    f"{self.describe(fault['other_site'], fault['core'])} set it before"
                )
            case _:
                return f"{who}: it reads {self.bytes_at(fault)}, which hold no defined value"

    def doubtful_flag(self, doubt: Any) -> str:
        """A warning for a kernel with `lenient_flags`, where another kernel would get a Fault."""
        return (
            f"{self.describe(int(doubt['site']), int(doubt['core']))} may set id {doubt['start']} "
            "again before its last wait has run; this run took the flag to keep both sets"
        )

    def deadlock(self) -> Fault:
        """Each blocked wait once. Those whose flag no core is about to set come first."""
        blocked: dict[int, list[tuple[int, int]]] = {}
        coming: set[tuple[int, int, int, int]] = set()
        sites = self.code.sites
        for number in np.flatnonzero(self.machine.cores["active"]).tolist():
            for index, pipe in enumerate(self.machine.cores["pipes"][number]):
                queue = self.machine.queues[number, index]
                for position in range(pipe["head"], pipe["tail"]):
                    site = int(queue["site"][position % len(queue)])
                    id = int(queue["fields"][position % len(queue), c.FLAG_ID])
                    if position == pipe["head"] and sites["opcode"][site] != isa.DRAIN:
                        blocked.setdefault(site, []).append((number, id))
                    elif sites["opcode"][site] == isa.SET_FLAG:
                        coming.add((number, index, int(sites["other_pipe"][site]), id))

        def rank(site: int) -> tuple[bool, bool]:
            core, id = blocked[site][0]
            flag = core, int(sites["other_pipe"][site]), int(sites["pipe"][site]), id
            return bool(sites["opcode"][site] == isa.WAIT_CROSS), flag in coming

        lines = ["deadlock: these waits never end"]
        shown = sorted(blocked, key=rank)[:_MAX_LINES]
        for site in shown:
            (core, id) = blocked[site][0]
            others = len(blocked[site]) - 1
            count = ""
            if sites["opcode"][site] == isa.WAIT_COUNTER:
                reached = self.machine.tallies["value"][id]
                count = f" to reach {self.machine.expected[core, id]}, but it stays at {reached}"
            lines.append(
                f"{self.describe(site, core)} waits for id {id}{count}"
                + (f", as on {others} more cores" if others else "")
            )
        if any(sites["opcode"][site] == isa.WAIT_COUNTER for site in blocked):
            lines.append(
                "hint: compare each expect_counter with its raises, and look for an early reset"
            )
        else:
            lines += self._absent(blocked)
        return Fault("\n".join(lines), "deadlock", self.places(*shown))

    def _absent(self, blocked: Mapping[int, list[tuple[int, int]]]) -> list[str]:
        """The cores that a barrier of all of them still waits for."""
        lines: list[str] = []
        cores = self.machine.cores
        sent = self.machine.signals["sent"][:, 0]
        waits = (
            w for site, w in blocked.items() if self.code.sites["opcode"][site] == isa.WAIT_CROSS
        )
        for unit, id in sorted({(int(cores["unit"][core]), id) for w in waits for core, id in w}):
            peers = np.flatnonzero((cores["unit"] == unit) & (cores["active"] == 1))
            late = peers[sent[peers, id] < sent[peers, id].max()]
            if len(late):
                others = f" and {len(late) - 1} more" if len(late) > 1 else ""
                lines.append(
                    f"hint: {self.core_name(int(late[0]))}{others} did not join the "
                    f"barrier on id {id}"
                )
        return lines

    def leftover_flag(self) -> Fault | None:
        machine = self.machine
        left = [
            (machine.cores["flag_site"][core, flag], core)
            for core, flag in np.argwhere(machine.cores["flag_count"])[:1]
        ]
        left += [
            (machine.signals["site"][tuple(at)], at[0])
            for at in np.argwhere(machine.signals["sent"] > machine.signals["delivered"])[:1]
        ]
        if left:
            return Fault(
                f"flag left set\n{self.describe(*left[0])} sets a flag that nothing waits "
                "for, so it would leak into the next kernel",
                "misused flag",
                self.places(left[0][0]),
            )
        for core, id in np.argwhere(machine.counters["raised"] > machine.counters["lowered"])[:1]:
            op = self.code.operations[int(machine.counters["site"][core, id])]
            return Fault(
                f"flag left set\n{place(op)}: {op.name} raises id {id} on {self.core_name(core)}, "
                "which never waits for it, so it would leak into the next kernel",
                "misused flag",
                [place(op)],
            )
        return None

    def leftover_count(self) -> Fault | None:
        for id in np.flatnonzero(self.machine.tallies["value"])[:1]:
            tally = self.machine.tallies[id]
            return Fault(
                f"counter not reset\n{self.describe(tally['site'], tally['core'])} raises id {id} "
                f"to {tally['value']}, which the next launch would start from\n"
                "hint: add an aicore.reset_counter after the last wait for it",
                "misused counter",
                self.places(tally["site"]),
            )
        return None

    def leftover_raise(self) -> Fault | None:
        boxes = self.machine.mailboxes[self.chip]
        for core, peer in np.argwhere(boxes["raised"] > boxes["taken"])[:1]:
            sender = replace(self, chip=int(peer)).describe(boxes["site"][core, peer], core)
            return Fault(
                f"raise never waited for\n{sender} raises a counter of chip {self.chip}, which "
                "ends without a wait for that",
                "misused counter",
                self.places(boxes["site"][core, peer]),
            )
        return None

    def waits_for_peers(self) -> list[tuple[int, int, int]]:
        """The site, the core and the other chip of each wait that the chip stands at."""
        waits: list[tuple[int, int, int]] = []
        for core, pipe in enumerate(self.machine.cores["pipes"][:, c.S]):
            queue = self.machine.queues[core, c.S]
            head = queue[pipe["head"] % len(queue)]
            is_wait = self.code.sites["opcode"][head["site"]] == isa.WAIT_PEER
            if pipe["head"] < pipe["tail"] and is_wait:
                waits.append((int(head["site"]), core, int(head["fields"][c.FLAG_ID])))
        return waits

    def undefined_output(self, tensor: Tensor, readers: Array) -> Fault | None:
        shadow = self.memory.contents_of(tensor).shadow
        if not shadow.any():
            return None
        first = int(np.flatnonzero(shadow)[0])
        size = tensor.element.size_bytes
        index = [int(i) for i in np.unravel_index(first // size, tensor.shape)]
        what = (
            f"element {index} of {tensor.label} (byte {first}), like "
            f"{np.count_nonzero(shadow) // size - 1} more,"
        )
        if shadow[first] == c.NEVER_WRITTEN:
            return Fault(f"undefined result\n{what} is never written", "undefined value")
        message = f"undefined result\n{what} comes from bytes that were never written"
        site = int(readers[shadow[first]])
        if site < 0:
            return Fault(message, "undefined value")
        op = self.code.operations[site]
        message += (
            f"\n{place(op)}: {op.name} on pipe {self.pipe_of(site)} is the first to read them"
        )
        return Fault(message, "undefined value", [place(op)])


def peer_deadlock(chips: Sequence[FaultWriter], is_running: Sequence[bool]) -> Fault:
    """Each chip has ended or waits for another. Waits for an ended chip are listed first."""
    ended = {chip.chip for chip, runs in zip(chips, is_running, strict=True) if not runs}
    first_waits: dict[tuple[int, int], tuple[int, str]] = {}
    for chip in chips:
        for site, core, peer in chip.waits_for_peers():
            line = f"{chip.describe(site, core)} waits for chip {peer}"
            if peer in ended:
                line += ", which has ended"
            first_waits.setdefault((chip.chip, peer), (site, line))
    in_order = sorted(first_waits, key=lambda pair: pair[1] not in ended)
    shown = [first_waits[pair] for pair in in_order[:_MAX_LINES]]
    lines = [
        "deadlock: these waits never end",
        *(line for _, line in shown),
        "hint: every chip of a group must take part in each collective",
    ]
    return Fault("\n".join(lines), "deadlock", chips[0].places(*(site for site, _ in shown)))
