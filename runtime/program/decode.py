"""Turns aicore kernels into the flat arrays that the engine runs."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IndexType, IntegerAttr, ModuleOp, i1, i64
from xdsl.ir import Block, Operation, SSAValue

from ...dialects import aicore
from ...dialects.aicore import Memory, Pipe, Unit
from ...dialects.aicore.encoding import operand_words
from ...dialects.aicore.hardware import MAX_COUNT
from ...dialects.aicore.instruction import Field
from ...dialects.aicore.structure import unit_around
from ...dialects.common import scalars
from ...dialects.common.control import early_exit
from ...dialects.common.diagnostics import error_at
from ...dialects.common.elements import Array, Element
from ...dialects.common.emitter import ceil_div
from ...dialects.common.kernels import InvocationBase
from ...dialects.common.syntax import ABSENT, Item
from ...dialects.common.traversal import walk
from ...dialects.model import interface
from ...targets import Target
from ..engine import codes as c
from ..engine import instruction_set as isa
from ..engine.records import Site, Step
from .scalar_prices import step_cycles

_PIPES = list(Pipe)
_MEMORIES = list(Memory)
_ELEMENTS = list(Element)
UNITS = {unit: c.CUBE if unit is Unit.COMBINED else number for number, unit in enumerate(Unit)}
_BINARY = list(scalars.BINARY)
_FLOAT_FUNCTIONS = list(aicore.FloatFunction)
_IDENTITIES: dict[type[Operation], int] = {
    aicore.BlockIdOp: c.BLOCK_ID,
    aicore.BlockCountOp: c.BLOCK_COUNT,
    aicore.SubBlockIdOp: c.SUB_BLOCK_ID,
}


@dataclass(frozen=True)
class ParameterUses:
    """The positions of the parameters that a kernel uses in each way."""

    read: list[int]
    written: list[int]
    steering: list[int]
    steers_itself: bool
    """Whether its scalar code loads from UB or scratch, and so depends on all that it computes."""


@dataclass
class Kernel:
    op: aicore.KernelOp
    parameters: list[int]
    """The register of each."""
    calls: list[aicore.CallOp]
    entries: dict[tuple[Unit, bool], int] = field(default_factory=dict[tuple[Unit, bool], int])
    """Where its code starts, for each kind of core and for whether it is called."""
    lines: dict[Unit, tuple[int, int]] = field(default_factory=dict[Unit, tuple[int, int]])
    """As a sub-kernel: the first ICache line of its first copy, and how many each has."""

    @cached_property
    def signals_other_cores(self) -> bool:
        return self.op.signals_other_cores

    @cached_property
    def waits_for_peers(self) -> bool:
        return any(isinstance(op, aicore.WaitPeerOp) for op in walk(self.op))

    @cached_property
    def parameter_uses(self) -> ParameterUses:
        loads = (op for op in walk(self.op) if isinstance(op, aicore.ScalarLoadOp))
        uses = ParameterUses([], [], [], any(load.reads_own_results for load in loads))
        for position, parameter in enumerate(self.op.body.block.args):
            if not isinstance(parameter.type, aicore.BufferType):
                continue
            for use in parameter.uses:
                op = use.operation
                if isinstance(op, aicore.ScalarLoadOp):
                    uses.steering.append(position)
                elif isinstance(op, aicore.Instruction) and not isinstance(op, aicore.PrefetchOp):
                    if use.index == 0:
                        uses.written.append(position)
                    if use.index > 0 or op.adds_to_destination:
                        uses.read.append(position)
        return uses


@dataclass(frozen=True)
class Code:
    kernels: dict[str, Kernel]
    steps: Array
    sites: Array
    operations: Sequence[Operation]
    """The operation of each site."""
    registers: Array
    """At the start: the constants are in place."""
    size_bytes: int
    scratch_bytes: int

    def kernel_of(self, op: InvocationBase) -> Kernel:
        return self.kernels[op.callee.root_reference.data]


def fields_of(op: Operation) -> list[tuple[Field, Item]]:
    """Each field with the range that it must keep to at run time."""
    if isinstance(op, aicore.FlagOp):
        return [(Field("id", c.FLAG_IDS - 1), op.id)]
    if isinstance(op, aicore.SetCrossFlagOp | aicore.WaitCrossFlagOp):
        mode = [min(op.mode, c.ONE_VECTOR)] if isinstance(op, aicore.SetCrossFlagOp) else []
        fields = Field("id", op.id_count - 1), Field("mode", c.MODES - 1)
        return list(zip(fields, (op.id, *mode), strict=False))
    if isinstance(op, aicore.NotifyOp | aicore.WaitEventOp):
        return [(Field("id", c.EVENT_IDS - 1), op.id)]
    if isinstance(op, aicore.PeerOp):
        return [(Field("chip", MAX_COUNT), op.chip)]
    if isinstance(op, aicore.CounterOp):
        second = "pause" if isinstance(op, aicore.WaitCounterOp) else "raises"
        fields = Field("id", c.COUNTER_IDS - 1), Field(second, MAX_COUNT)
        return list(zip(fields, op.items, strict=False))
    if not isinstance(op, aicore.Instruction):
        return []
    lanes = op.full_lanes if isinstance(op, aicore.VectorOp) else 0
    ranges = [Field(f.name, lanes) if f.name == "lanes" else f for f in op.FIELDS]
    if isinstance(op, aicore.ScalarStoreOp) and op.types == (Element.I64,):
        ranges = [Field("value", 2**63 - 1, low=-(2**63))]
    return list(zip(ranges, op.fields.values(), strict=True))


def decode(module: ModuleOp, target: Target, omitted: Container[Operation] = ()) -> Code:
    decoder = _Decoder(module, target, omitted)
    for op in module.walk():
        if isinstance(op, aicore.LaunchOp | aicore.TaskOp):
            kernel = decoder.kernels[op.callee.root_reference.data]
            unit = kernel.op.unit.data
            for part in (Unit.CUBE, Unit.VECTOR) if unit is Unit.MIX else (unit,):
                decoder.entry(kernel, part, is_called=False)
    sites = Site.zeros(max(len(decoder.operations), 1))
    for name, column in decoder.columns.items():
        for index, value in column:
            if isinstance(value, list):
                sites[name][index, : len(value)] = value
            else:
                sites[name][index] = value
    registers = np.zeros(decoder.register_count, np.int64)
    registers[list(decoder.constants.values())] = list(decoder.constants)
    steps = np.array([(*step, 0.0) for step in decoder.steps], Step.dtype())
    steps["cycles"] = step_cycles(steps, sites, decoder.constants, target.scalar)
    return Code(
        decoder.kernels,
        steps,
        sites,
        decoder.operations,
        registers,
        decoder.address,
        decoder.scratch_bytes,
    )


class _Decoder:
    def __init__(self, module: ModuleOp, target: Target, omitted: Container[Operation]):
        self.omitted = omitted
        self.icache = target.icache
        chips, _ = interface.chip_counts(module)
        self.highest = {"vector": target.chip.vector_cores_per_cube - 1, "chip": chips - 1}
        """The limits of the fields whose range the operation itself does not know."""
        self.steps: list[list[int]] = []
        self.operations: list[Operation] = []
        self.columns: dict[str, list[tuple[int, float | list[int]]]] = {}
        self.constants: dict[int, int] = {0: 0}
        self.registers: dict[SSAValue, int] = {}
        self.register_count = 1
        self.address = 0
        self.scratch_bytes = 0
        self.kernels = {
            op.sym_name.data: Kernel(
                op,
                [self.define(argument) for argument in op.body.block.args],
                [x for x in op.walk() if isinstance(x, aicore.CallOp) and x not in omitted],
            )
            for op in module.ops
            if isinstance(op, aicore.KernelOp)
        }

    def define(self, value: SSAValue | None = None) -> int:
        self.register_count += 1
        if value is not None:
            self.registers[value] = self.register_count - 1
        return self.register_count - 1

    def register(self, item: Item) -> int:
        if not isinstance(item, int):
            return self.registers[item]
        if item not in self.constants:
            self.constants[item] = self.define()
        return self.constants[item]

    def site(self, op: Operation, **values: Any) -> int:
        self.operations.append(op)
        for name, value in values.items():
            self.columns.setdefault(name, []).append((len(self.operations) - 1, value))
        return len(self.operations) - 1

    def emit(
        self, operation: int, result: int = 0, a: int = 0, b: int = 0, third: int = 0, site: int = 0
    ) -> list[int]:
        """The step is returned as a list, so that a jump's target can be filled in later."""
        self.steps.append(
            [operation, result, a, b, third, site, self.address // self.icache.line_bytes]
        )
        if operation == c.PROGRAM:
            return self.steps[-1]  # A chip has no instruction for it.
        op = self.operations[site] if operation == c.ISSUE else None
        if isinstance(op, aicore.Instruction):
            self.address += self.icache.instruction_code_bytes
            self.address += operand_words(op) * self.icache.scalar_code_bytes
        else:
            self.address += self.icache.scalar_code_bytes
        return self.steps[-1]

    def entry(self, kernel: Kernel, unit: Unit, is_called: bool) -> int:
        if (unit, is_called) not in kernel.entries:
            if is_called and kernel.calls:
                raise error_at(kernel.calls[0], "a sub-kernel cannot call another")
            preloads = [op for op in kernel.op.walk() if isinstance(op, aicore.PreloadOp)]
            if is_called and preloads:
                raise error_at(preloads[0], "a sub-kernel cannot preload another")
            for call in (*kernel.calls, *preloads):
                callee = self.kernels[call.callee.root_reference.data]
                if callee.op.unit.data in (unit, Unit.MIX):
                    self.entry(callee, unit, is_called=True)
            line_bytes = self.icache.line_bytes
            self.address += -self.address % line_bytes
            first = self.address // line_bytes
            kernel.entries[unit, is_called] = len(self.steps)
            self.start_rotations(kernel.op.body.block, unit)
            self.block(kernel.op.body.block, kernel, unit)
            if is_called:
                self.emit(c.RETURN)
                count = ceil_div(self.address, line_bytes) - first
                kernel.lines[unit] = first, count
                self.address = (first + count * kernel.op.copy_count) * line_bytes
            else:
                self.emit(c.END, site=self.site(kernel.op, opcode=isa.DRAIN))
        return kernel.entries[unit, is_called]

    def start_rotations(self, block: Block, unit: Unit) -> None:
        for op in block.walk():
            if isinstance(op, aicore.RotateOp) and unit_around(op) in (unit, Unit.MIX):
                self.emit(c.MOVE, self.define(op.result), self.register(op.period - 1))

    def block(self, block: Block, kernel: Kernel, unit: Unit) -> None:
        for op in block.ops:
            if op in self.omitted:
                continue
            if isinstance(op, aicore.Instruction | aicore.SyncOp | aicore.ScalarLoadOp):
                if not isinstance(op, aicore.Instruction) or unit.has(op.unit):
                    self.instruction(op, kernel)
            elif isinstance(op, aicore.OnOp | aicore.DisjointOp):
                if not isinstance(op, aicore.OnOp) or op.unit.data is unit:
                    self.block(op.body.block, kernel, unit)
            elif isinstance(op, scf.ForOp):
                self.loop(op, kernel, unit)
            elif isinstance(op, scf.IfOp):
                self.branch(op, kernel, unit)
            elif isinstance(op, aicore.CallOp):
                self.call(op, kernel, unit)
            elif isinstance(op, aicore.PreloadOp):
                self.preload(op, unit)
            elif isinstance(op, aicore.BufferOp):
                self.buffer(op)
            elif isinstance(op, aicore.ProgramOp):
                self.emit(c.PROGRAM, 0, *map(self.register, op.items))
            elif not isinstance(op, scf.YieldOp | aicore.ContinueIfOp):
                self.scalar(op)

    def scalar(self, op: Operation) -> None:
        if any(type not in (IndexType(), i64, i1) for type in op.result_types):
            raise error_at(
                op, f"scalar code computes in index, i64 and i1, not {op.result_types[0]}"
            )
        if isinstance(op, arith.ConstantOp) and isinstance(op.value, IntegerAttr):
            number = op.value.value.data
            if not -(2**63) <= number < 2**63:
                raise error_at(op, f"{number} does not fit the 64 bits of a scalar register")
            self.registers[op.result] = self.register(
                abs(number) if op.result.type == i1 else number
            )
        elif isinstance(op, aicore.RotateOp):
            self.emit(
                c.ROTATE,
                self.registers[op.result],
                self.registers[op.result],
                self.register(op.period),
            )
        elif isinstance(op, aicore.IndexCheck):
            index, limit = map(self.register, op.items)
            wraps = isinstance(op, aicore.WrapIndexOp)
            self.emit(c.WRAP, self.define(op.result), index, limit, int(wraps), self.site(op))
        elif isinstance(op, aicore.ScalarFloatOp):
            a = self.register(op.items[0])
            b = self.register(op.items[-1])
            self.emit(c.FLOAT, self.define(op.result), a, b, _FLOAT_FUNCTIONS.index(op.function))
        elif isinstance(op, arith.SelectOp):
            self.emit(c.SELECT, self.define(op.result), *map(self.register, op.operands))
        elif type(op) in _IDENTITIES:
            self.emit(_IDENTITIES[type(op)], self.define(op.results[0]))
        elif (kind := scalars.binary_kind(op)) is not None:
            site = self.site(op) if kind in scalars.DIVISIONS else 0
            self.emit(
                _BINARY.index(kind),
                self.define(op.results[0]),
                *map(self.register, op.operands),
                site=site,
            )
        else:
            raise error_at(op, f"an AI Core cannot run {op.name}")

    def buffer(self, op: aicore.BufferOp) -> None:
        if op.address is None:
            raise error_at(op, "this buffer has no address; run aicore-allocate first")
        if op.memory is Memory.SCRATCH:
            self.scratch_bytes = max(self.scratch_bytes, op.address + op.total_bytes)
        if op.rotation is None:
            self.registers[op.result] = self.register(op.address)
        else:
            operands = map(self.register, (op.rotation.result, op.size_bytes, op.address))
            self.emit(c.MULTIPLY_ADD, self.define(op.result), *operands)

    def assign(self, to: Sequence[int], values: Sequence[Item]) -> None:
        sources = [self.register(value) for value in values]
        pairs = [(a, b) for a, b in zip(to, sources, strict=True) if a != b]
        saved = {b: self.define() for _, b in pairs if b in to}
        for a, b in (
            *((new, old) for old, new in saved.items()),
            *((a, saved.get(b, b)) for a, b in pairs),
        ):
            self.emit(c.MOVE, a, b)

    def body(self, block: Block, results: Sequence[int], kernel: Kernel, unit: Unit) -> None:
        self.block(block, kernel, unit)
        self.yield_to(results, block)

    def yield_to(self, results: Sequence[int], block: Block) -> None:
        if isinstance(block.last_op, scf.YieldOp):
            self.assign(results, block.last_op.operands)

    def loop(self, op: scf.ForOp, kernel: Kernel, unit: Unit) -> None:
        self.expect_scalars(op)
        counter, *carried = map(self.define, op.body.block.args)
        start, stop, step = op.operands[:3]
        self.assign([counter, *carried], [start, *op.iter_args])
        top = len(self.steps)
        leave = self.emit(
            c.EXIT_LOOP, 0, counter, self.register(stop), self.register(step), self.site(op)
        )
        self.block(op.body.block, kernel, unit)
        advance = self.register(step)
        if (exit := early_exit(op)) is not None:
            # The last trip moves the counter to the end.
            advance = self.define()
            self.emit(c.SUB, advance, self.register(stop), counter)
            self.emit(
                c.SELECT, advance, self.register(exit.condition), self.register(step), advance
            )
        self.yield_to(carried, op.body.block)
        self.emit(c.ADD, counter, counter, advance)
        self.emit(c.JUMP, top)
        leave[1] = len(self.steps)
        self.registers.update(zip(op.results, carried, strict=True))

    def branch(self, op: scf.IfOp, kernel: Kernel, unit: Unit) -> None:
        self.expect_scalars(op)
        results = [self.define(result) for result in op.results]
        skip = self.emit(c.JUMP_UNLESS, 0, self.register(op.cond))
        for block in op.true_region.blocks:
            self.body(block, results, kernel, unit)
        for block in op.false_region.blocks:
            after_then = self.emit(c.JUMP)
            skip[1] = len(self.steps)
            skip = after_then
            self.body(block, results, kernel, unit)
        skip[1] = len(self.steps)

    @staticmethod
    def expect_scalars(op: Operation) -> None:
        if any(isinstance(type, aicore.BufferType) for type in op.result_types):
            raise error_at(op, f"{op.name} cannot give a buffer; compute an offset instead")

    def call(self, op: aicore.CallOp, kernel: Kernel, unit: Unit) -> None:
        callee = self.kernels[op.callee.root_reference.data]
        if callee.op.unit.data in (unit, Unit.MIX):
            self.assign(callee.parameters, op.arguments)
            kind = UNITS[callee.op.unit.data]
            task = 1 + kernel.calls.index(op)
            self.emit(
                c.CALL,
                callee.entries[unit, True],
                self.register(op.blocks),
                kind,
                task,
                self.code_site(op, callee, unit),
            )

    def preload(self, op: aicore.PreloadOp, unit: Unit) -> None:
        callee = self.kernels[op.callee.root_reference.data]
        if callee.op.unit.data in (unit, Unit.MIX):
            blocks = self.register(op.blocks)
            lines = self.register(op.lines)
            kind = UNITS[callee.op.unit.data]
            self.emit(c.PRELOAD, 0, blocks, lines, kind, self.code_site(op, callee, unit))

    def code_site(self, op: aicore.CallOp | aicore.PreloadOp, callee: Kernel, unit: Unit) -> int:
        first, count = callee.lines[unit]
        return self.site(
            op,
            first_line=first,
            code_lines=count,
            copies=callee.op.copy_count,
            first_block=self.register(op.first_block),
        )

    def instruction(
        self, op: aicore.Instruction | aicore.SyncOp | aicore.ScalarLoadOp, kernel: Kernel
    ) -> None:
        name = op.name.removeprefix("aicore.")
        pipe = Pipe.S
        other = Pipe.S
        elements = [Element.U8]
        addresses: Sequence[aicore.Address] = ()
        scalar: dict[str, float] = {}
        if isinstance(op, aicore.Instruction):
            pipe = op.pipe
            elements = list(op.types) or elements
            addresses = op.addresses
            scalar = (
                {"scalar": op.scalar.value.data, "has_scalar": 1} if op.scalar is not None else {}
            )
        elif isinstance(op, aicore.ScalarLoadOp):
            elements = [op.element.data]
            addresses = [(op.buffer, op.offset)]
        elif isinstance(op, aicore.FlagOp):
            pipes = op.source.data, op.destination.data
            pipe, other = pipes if isinstance(op, aicore.SetFlagOp) else pipes[::-1]
        elif isinstance(op, aicore.PipeBarrierOp | aicore.SetCrossFlagOp | aicore.NotifyOp):
            name, pipe = ("drain", Pipe.S) if op.pipe.data is Pipe.ALL else (name, op.pipe.data)
        elif isinstance(op, aicore.WaitCrossFlagOp) and op.pipe is not None:
            pipe = op.pipe.data
        is_crossing = isinstance(op, aicore.SetCrossFlagOp | aicore.WaitCrossFlagOp)
        if is_crossing and unit_around(op) is Unit.COMBINED:
            raise error_at(
                op, "a combined core has no cross-core flags; run superkernel-poll-barriers"
            )
        if isinstance(op, aicore.CounterOp) and unit_around(op) is Unit.COMBINED:
            raise error_at(op, "a combined core has no atomic scalar store, and so no counters")
        fields = fields_of(op)
        owners = [buffer.owner for buffer, _ in addresses]
        site = self.site(
            op,
            opcode=isa.OPCODES[name],
            pipe=_PIPES.index(pipe),
            other_pipe=_PIPES.index(other),
            element=_ELEMENTS.index(elements[0]),
            result_element=_ELEMENTS.index(elements[-1]),
            operands=len(addresses),
            memory=[_MEMORIES.index(aicore.memory_of(buffer)) for buffer, _ in addresses],
            base=[self.register(buffer) for buffer, _ in addresses],
            offset=[self.register(offset) for _, offset in addresses],
            buffer_bytes=[
                owner.size_bytes if isinstance(owner, aicore.BufferOp) else 0 for owner in owners
            ],
            field_count=len(fields),
            slot=[c.FIELD_SLOTS[spec.name] for spec, _ in fields],
            shift=[c.FIELD_SHIFTS.get(spec.name, 0) for spec, _ in fields],
            register=[-1 if value == ABSENT else self.register(value) for _, value in fields],
            low=[spec.low for spec, _ in fields],
            high=[self.highest.get(spec.name, spec.high) for spec, _ in fields],
            has_bits=any(spec.name in ("bits", "pad") and x != ABSENT for spec, x in fields),
            is_lenient=kernel.op.lenient_flags is not None,
            may_wrap=kernel.op.wrapping_integers is not None,
            per_block=isinstance(op, aicore.SetFlagOp) and op.per_block is not None,
            writes_line=isinstance(op, aicore.ScalarStoreOp) and op.unit.is_core,
            is_cached=isinstance(op, aicore.ScalarLoadOp) and op.cached is not None,
            atomic=op.fields["atomic"] if isinstance(op, aicore.CopyOp) else c.PLAIN,
            **scalar,
        )
        # The instruction holds the values of its registers, but writing them takes time and code.
        for _ in range(
            op.register_writes if isinstance(op, aicore.Instruction | aicore.CounterOp) else 0
        ):
            self.emit(c.MOVE)
        self.emit(c.ISSUE, self.define(op.results[0]) if op.results else 0, site=site)
