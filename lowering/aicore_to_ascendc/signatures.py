"""What each kernel is called in C++, and how it takes its arguments."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, SSAValue

from ...dialects import aicore
from ...dialects.aicore import Memory, Unit
from ...dialects.common.kernels import InvocationBase, unused_name
from ...dialects.common.syntax import Item
from ...dialects.common.traversal import walk
from ...dialects.common.value_names import name_of
from ...dialects.model import WeightOp
from .expressions import Expression
from .rolling import formula, hole
from .scalar_code import ScalarCode, purpose
from .text import Names, block, identifier, shared_name, words_of

_PARAMETER = "%"
"""In a hole, it comes before the position of a parameter."""


@dataclass(frozen=True)
class TableField:
    name: str
    is_address: bool
    entries: tuple[str, ...]
    """One, or one for each repeat of a loop. Each is a number, or stands for a parameter."""

    def items(self, arguments: Sequence[Item]) -> list[Item]:
        """What it holds in a launch with these arguments."""
        return [
            arguments[int(entry[1:])] if entry.startswith(_PARAMETER) else int(entry)
            for entry in self.entries
        ]


class ArgumentTable:
    """A struct with the arguments of a kernel that has many, such as a SuperKernel.

    Its fields are not known until the kernel has been printed. That takes three steps:

    1. The printer writes each parameter as a hole with its position: `Call<Add>(%3, %7)`.
    2. Rolling finds that the next statements are `Call<Add>(%3, %8)` and `Call<Add>(%3, %9)`.
    3. `fill` makes a field of each column: `Call<Add>(args->blocks, args->weight[repeat])`.

    The host's printer then sets `blocks` to argument 3, and `weight` to arguments 7, 8 and 9.
    """

    def __init__(self, parameters: Sequence[BlockArgument], labels: Sequence[str], access: str):
        self._parameters = parameters
        self._labels = labels
        self._access = access
        self._names = Names()
        self.fields: dict[tuple[str, ...], TableField] = {}

    def fill(self, column: Sequence[str]) -> str:
        """The text for a hole. It adds the field that the text reads."""
        is_numbers = not any(entry.startswith(_PARAMETER) for entry in column)
        if is_numbers and (text := formula(column)) is not None:
            return text
        entries = (column[0],) if len(set(column)) == 1 else tuple(column)
        if entries not in self.fields:
            positions = [int(entry[1:]) for entry in entries if entry.startswith(_PARAMETER)]
            stem = shared_name([self._labels[position] for position in positions] or ["number"])
            is_address = any(is_buffer(self._parameters[position]) for position in positions)
            name = self._names.new(identifier(stem, "tensor" if is_address else "number"))
            self.fields[entries] = TableField(name, is_address, entries)
        index = "[repeat]" if len(entries) > 1 else ""
        return f"{self._access}{self.fields[entries].name}{index}"

    def declaration(self, name: str, needs: Sequence[str]) -> list[str]:
        lines = [f"Address {need};" for need in needs]
        for member in self.fields.values():
            length = f"[{len(member.entries)}]" if len(member.entries) > 1 else ""
            lines.append(f"{'Address' if member.is_address else 'int64_t'} {member.name}{length};")
        return block(f"struct {name}", lines, end="};")


@dataclass
class Signature:
    kernel: aicore.KernelOp
    name: str
    runs: list[InvocationBase] = field(default_factory=list[InvocationBase])
    """Its launches, tasks and calls."""
    is_called: bool = False
    """Whether another kernel calls or preloads it."""
    needs: list[str] = field(default_factory=list[str])
    """Which of `counters`, `events` and `scratch` it takes after its own parameters."""

    @property
    def unit(self) -> Unit:
        return self.kernel.unit.data

    @property
    def cores(self) -> str:
        return f"Cores::{self.unit.title()}"

    @property
    def is_launched(self) -> bool:
        """A kernel that nothing runs is there for a user's own host program."""
        return not self.is_called or any(isinstance(x, aicore.LaunchOp) for x in self.runs)

    @property
    def parameters(self) -> Sequence[BlockArgument]:
        return self.kernel.body.block.args

    @cached_property
    def table(self) -> ArgumentTable | None:
        """A SuperKernel and a task have one. Other kernels take plain arguments."""
        if self.unit.is_core and not any(isinstance(x, aicore.CallOp) for x in walk(self.kernel)):
            return None
        access = "args->" if self.unit.is_core else "args."
        return ArgumentTable(self.parameters, list(map(self.label, self.parameters)), access)

    @cached_property
    def parameter_names(self) -> list[str]:
        names = Names()
        return [names.new(identifier(name_of(x) or "", "argument")) for x in self.parameters]

    def declared_parameters(self, address_type: str) -> list[str]:
        """The plain ones."""
        types = [address_type if is_buffer(x) else "int64_t" for x in self.parameters]
        own = [f"{type} {name}" for type, name in zip(types, self.parameter_names, strict=True)]
        return [*own, *(f"{address_type} {need}" for need in self.needs)]

    def bind(self, code: ScalarCode) -> None:
        """Tell the printer of its body how to write its parameters."""
        for parameter, name in zip(self.parameters, self.parameter_names, strict=True):
            if self.table is None:
                code.values[parameter] = Expression(code.names.new(name))
            else:
                text = hole(f"{_PARAMETER}{parameter.index}")
                is_pointer = is_buffer(parameter) and self.unit.is_core
                code.values[parameter] = Expression(f"Gm({text})" if is_pointer else text)

    def implicit(self, need: str) -> str:
        """How its body writes one of its `needs`."""
        if self.table is None:
            return need
        return f"Gm(args->{need})" if self.unit.is_core else f"args.{need}"

    @property
    def own_state(self) -> list[str]:
        """What a core keeps on its stack for the whole launch, and hands to its sub-kernels."""
        return ["expected"] if "counters" in self.needs else []

    def label(self, parameter: BlockArgument) -> str:
        """The name of the tensor that it is given or, if there is none, of what it is used for."""
        given = self.runs[0].arguments[parameter.index] if self.runs else 0
        if is_buffer(parameter) and not isinstance(given, int) and (name := tensor_name(given)):
            return name
        for call in (use.operation for use in parameter.uses):
            if isinstance(call, aicore.CallOp) and (callee := call.find_kernel()) is not None:
                roles = ["blocks", *(name_of(x) or "" for x in callee.body.block.args), "first"]
                return f"{callee.family_name} {roles[call.items.index(parameter)]}"
        return name_of(parameter) or purpose(parameter)


def is_buffer(value: SSAValue) -> bool:
    return isinstance(value.type, aicore.BufferType)


def tensor_name(value: SSAValue) -> str | None:
    return value.owner.key.data if isinstance(value.owner, WeightOp) else name_of(value)


def signatures_of(module: ModuleOp) -> dict[str, Signature]:
    """By the kernels' symbols."""
    signatures: dict[str, Signature] = {}
    for kernel in (op for op in module.ops if isinstance(op, aicore.KernelOp)):
        words = words_of(identifier(kernel.sym_name.data, "unnamed"))
        stem = "".join(word.title() for word in words)
        taken = {signature.name for signature in signatures.values()}
        # The names of its entry, its launcher and its table add a word to this, so none clash.
        name = unused_name(re.sub("([Kk]ernel)?$", "Kernel", stem, count=1), taken, separator="")
        signatures[kernel.sym_name.data] = Signature(kernel, name)
    for op in walk(module):
        if isinstance(op, InvocationBase):
            signatures[op.callee.root_reference.data].runs.append(op)
        if isinstance(op, aicore.CallOp | aicore.PreloadOp):
            signatures[op.callee.root_reference.data].is_called = True
    # Sub-kernels come first, since a kernel needs what they do.
    for signature in sorted(signatures.values(), key=lambda x: not x.is_called):
        needs: set[str] = set()
        for op in walk(signature.kernel):
            if isinstance(op, aicore.BufferOp) and op.memory is Memory.SCRATCH:
                needs.add("scratch")
            elif isinstance(op, aicore.NotifyOp | aicore.WaitEventOp):
                needs.add("events")
            elif isinstance(op, aicore.CounterOp):
                needs.add("counters")
            elif isinstance(op, aicore.CallOp):
                needs.update(signatures[op.callee.root_reference.data].needs)
        signature.needs = sorted(needs)
    return signatures
