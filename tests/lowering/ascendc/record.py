"""Reads the record of a host program's run as an aicore module, and runs that.

Each core gets its own calls, one after another, with no loop. Each allocation becomes a tensor of
bytes, and each memory of a core one buffer.
"""

from dataclasses import dataclass, field

import numpy as np
from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import IndexType, ModuleOp, UnitAttr
from xdsl.ir import Block, Region

from sfumato.dialects import aicore, model
from sfumato.dialects.aicore import Memory, Unit
from sfumato.dialects.common.elements import Element
from sfumato.dialects.model import interface
from sfumato.runtime.executable import Executable

from .calls import Processor, Tensor

_FIRST_ADDRESS = 2**44
_RANGE = 2**32


def lines_of(work):
    """Each as a call's name and its arguments."""
    for line in (work / "record.txt").read_text().splitlines():
        name, *words = line.split()
        arguments = []
        while words:
            if words[0] == "@":
                arguments.append(Tensor(*map(_parsed, words[1:5])))
                words = words[5:]
            else:
                arguments.append(_parsed(words.pop(0)))
        yield name, arguments


def _parsed(word):
    if word.removeprefix("-").isdecimal() and word != "-0":
        return int(word)
    try:
        return float(word)
    except ValueError:
        return word


def _split(address):
    """An allocation's number, and the offset in it."""
    return divmod(address - _FIRST_ADDRESS, _RANGE)


@dataclass
class Kernel:
    unit: Unit
    target: object
    blocks: int = 1
    timing: str | None = None
    body: Block = field(default_factory=Block)
    parameters: dict = field(default_factory=dict)
    """By the allocations' numbers."""

    def processor(self, block):
        buffers = {}

        def locate(tensor):
            if tensor.memory == "gm":
                number, offset = _split(tensor.address)
                if number not in self.parameters:
                    type = aicore.BufferType.of(Memory.GM)
                    self.parameters[number] = self.body.insert_arg(type, len(self.body.args))
                return self.parameters[number], offset
            if tensor.memory not in buffers:
                memory = Memory(tensor.memory)
                buffer = aicore.BufferOp(memory, self.target.capacity_bytes(memory), address=0)
                block.add_op(buffer)
                buffers[tensor.memory] = buffer.result
            return buffers[tensor.memory], tensor.address

        return Processor(block, locate)

    def core(self, kind, number):
        """The processor of one core, in a branch that only this core takes."""
        outer = self.body
        identities = [(aicore.BlockIdOp(), number)]
        if self.unit is Unit.MIX:
            outer = Block()
            self.body.add_op(aicore.OnOp(Unit(kind), outer))
            if kind == "vector":
                identities = [
                    (aicore.BlockIdOp(), number // 2),
                    (aicore.SubBlockIdOp(), number % 2),
                ]
        for identity, wanted in identities:
            constant = arith.ConstantOp.from_int_and_width(wanted, IndexType())
            test = arith.CmpiOp(identity, constant, "eq")
            inner = Block()
            outer.add_ops([identity, constant, test, scf.IfOp(test, [], Region(inner))])
            outer = inner
        return self.processor(outer)

    def written_allocations(self):
        instructions = (op for op in self.body.walk() if isinstance(op, aicore.Instruction))
        written = {op.written_buffer for op in instructions}
        return {number for number, buffer in self.parameters.items() if buffer in written}

    def finished(self, name):
        kernel = aicore.KernelOp(name, self.body, unit=aicore.UnitAttr(self.unit))
        for branch in [op for op in kernel.walk() if isinstance(op, scf.IfOp)]:
            branch.true_region.block.add_op(scf.YieldOp())
        return kernel


class Record:
    """A line in lower case is about launches and streams, and has a method of its name here."""

    def __init__(self, work, target, lenient_flags=False):
        self.lenient_flags = lenient_flags
        self.work = work
        self.target = target
        self.sizes = []
        self.downloads = []
        self.kernels = []
        self.main_stream = None
        self.events = {}
        """For each, the last kernel before it was recorded."""
        self.is_mix_launch = False
        self.processor = None
        for name, arguments in self.lines():
            getattr(self if name.islower() else self.processor, name)(*arguments)

    def lines(self):
        return lines_of(self.work)

    def allocation(self, size):
        self.sizes.append(size)

    def download(self, address, size):
        self.downloads.append((*_split(address), size))

    def launch(self, qualifier, cubes, vectors, blocks, stream):
        assert stream == self.main_stream
        unit = Unit.MIX if cubes and vectors else Unit.CUBE if cubes else Unit.VECTOR
        self.kernels.append(Kernel(unit, self.target, blocks))
        self.is_mix_launch = qualifier == "__mix__"

    def core(self, kind, number):
        self.processor = self.kernels[-1].core(kind, number)

    def end(self):
        uses_cross_flags = any(
            isinstance(x, aicore.SetCrossFlagOp) for x in self.kernels[-1].body.walk()
        )
        assert not uses_cross_flags or self.is_mix_launch

    def _task(self, unit, timing, position=None):
        task = Kernel(unit, self.target, timing=timing)
        self.kernels.insert(len(self.kernels) if position is None else position, task)
        self.processor = task.processor(task.body)

    def aicpu(self, stream):
        self._task(Unit.AICPU, "beside")

    def host_task(self):
        self._task(Unit.AICPU, "on_host")

    def record_event(self, stream, event):
        self.main_stream = self.main_stream or stream
        self.events[event] = self.kernels[-1] if self.kernels else None

    def stream_wait(self, stream, event):
        last = self.events[event]
        if stream == self.main_stream:
            if last is self.kernels[-1]:
                last.timing = "in_order"
        elif stream == self.main_stream + 2:  # The third that is made is the SDMA engine's.
            after = next((i + 1 for i, x in enumerate(self.kernels) if x is last), 0)
            self._task(Unit.SDMA, "beside", after)

    def run(self):
        """The bytes of each download, and the report."""
        module = ModuleOp([x.finished(f"k{i}") for i, x in enumerate(self.kernels)])
        for kernel in module.ops if self.lenient_flags else ():
            kernel.lenient_flags = UnitAttr()
        body = Block()
        tensors = {}
        inputs = {}
        used = {number for kernel in self.kernels for number in kernel.parameters}
        downloaded = {number for number, _, _ in self.downloads}
        for number in sorted(used | downloaded):
            type = model.TensorType.of(Element.U8, [self.sizes[number]])
            file = self.work / f"memory_{number}.bin"
            if file.exists():
                inputs[str(number)] = np.fromfile(file, np.uint8)
                tensors[number] = body.insert_arg(type, len(body.args))
            else:
                body.add_op(allocation := model.AllocOp(type))
                tensors[number] = allocation.result
        for index, kernel in enumerate(self.kernels):
            arguments = [tensors[number] for number in kernel.parameters]
            if kernel.timing is None:
                body.add_op(aicore.LaunchOp(f"k{index}", arguments, kernel.blocks))
            else:
                body.add_op(aicore.TaskOp(f"k{index}", arguments, timing=kernel.timing))
        results = sorted(downloaded)
        body.add_op(func.ReturnOp(*(tensors[number] for number in results)))
        types = [tensors[number].type for number in results]
        function = func.FuncOp("main", (body.arg_types, types), Region(body))
        module.body.block.add_op(function)

        def port(number, name, **settings):
            return interface.Port(name, tensors[number].type, Element.U8, **settings)

        ins = [port(int(name), name) for name in inputs]
        written = {number for kernel in self.kernels for number in kernel.written_allocations()}
        states = {number for number in written if str(number) in inputs}
        outs = [
            port(number, f"result {number}", updates=str(number) if number in states else None)
            for number in results
        ]
        interface.set_ports(function, ins, outs)
        outputs, report = Executable(module, self.target, {}).run(inputs)
        pieces = [outputs[f"result {n}"][start : start + size] for n, start, size in self.downloads]
        return [piece.tobytes() for piece in pieces], report
