"""Runs the entry function's scalar code, which gives the tensors and the launches of one run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, cast

from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import IntegerAttr, i1
from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.hints import isa

from ...dialects import aicore, model
from ...dialects.aicore.streams import BESIDE
from ...dialects.common import scalars, sizes
from ...dialects.common.diagnostics import error_at
from ...dialects.common.elements import Element
from ...dialects.common.syntax import Item
from ...dialects.common.value_names import name_of
from ...dialects.model import binding, interface

MAX_HOST_STEPS = 10**7
Kind = Literal["input", "state", "weight", "own", "placed", "window"]
"""A state is an input that kernels may write. A window has a part on each chip of a group."""


@dataclass(eq=False)
class Tensor:
    kind: Kind
    label: str
    element: Element
    shape: tuple[int, ...]
    source: SSAValue
    offset: int = 0
    """In the workspace, if it is placed."""

    @property
    def size_bytes(self) -> int:
        return cast(int, sizes.product(self.shape)) * self.element.size_bytes


@dataclass(frozen=True)
class Launch:
    op: aicore.LaunchOp | aicore.TaskOp
    blocks: int
    arguments: Sequence[int | Tensor]
    beside: Sequence["Launch"] = ()


@dataclass
class Schedule:
    dimensions: Mapping[str, int]
    chip: int = 0
    tensors: list[Tensor] = field(default_factory=list[Tensor])
    inputs: list[Tensor] = field(default_factory=list[Tensor])
    outputs: list[Tensor] = field(default_factory=list[Tensor])
    launches: list[Launch] = field(default_factory=list[Launch])
    input_names: dict[Tensor, str] = field(default_factory=dict[Tensor, str])
    output_names: dict[Tensor, str] = field(default_factory=dict[Tensor, str])
    choices: dict[Tensor, int] = field(default_factory=dict[Tensor, int])
    """The tensors that a timing run draws and does not compute, each with its limit."""
    counts: dict[Tensor, model.CountsOp] = field(default_factory=dict[Tensor, model.CountsOp])
    """It draws these too."""

    @property
    def inputs_by_name(self) -> dict[str, Tensor]:
        return {name: tensor for tensor, name in self.input_names.items()}


Searches = dict[scf.ForOp, tuple[Sequence[int | Tensor], Sequence[int | Tensor]]]
"""For each loop of plain arithmetic, such as a search for tiles: what it last read, and gave."""


def run_host(
    function: func.FuncOp, dimensions: Mapping[str, int], searches: Searches, chip: int
) -> Schedule:
    host = _Host(dimensions, searches, chip)
    states = interface.states(function)
    for port, argument in zip(interface.inputs(function), function.body.block.args, strict=True):
        kind = "state" if argument in states else "input"
        tensor = host.tensor(argument, kind, f"input '{port.name}'")
        host.schedule.inputs.append(tensor)
        host.schedule.input_names[tensor] = port.name
    for port, value in zip(interface.outputs(function), host.run(function.body.block), strict=True):
        assert isinstance(value, Tensor)
        if value.kind == "window":
            raise error_at(function, f"output '{port.name}' is a window; return a copy of it")
        if value.kind in ("own", "placed"):
            value.label = f"output '{port.name}'"
        host.schedule.outputs.append(value)
        host.schedule.output_names.setdefault(value, port.name)
    for task in host.beside:
        raise error_at(task.op, "this task is to run beside the next launch, but none follows")
    return host.schedule


def _label(value: SSAValue) -> str:
    name = name_of(value)
    return "an intermediate tensor" if name is None else f"tensor '{name}'"


class _Host:
    def __init__(self, dimensions: Mapping[str, int], searches: Searches, chip: int):
        self.searches = searches
        self.dimensions = dimensions
        self.schedule = Schedule(dimensions, chip)
        self.steps = 0
        self.values: dict[SSAValue, int | Tensor] = {}
        self.beside: list[Launch] = []

    def get(self, item: Item) -> int | Tensor:
        return item if isinstance(item, int) else self.values[item]

    def number(self, item: Item) -> int:
        return cast(int, self.get(item))

    def tensor(self, value: SSAValue, kind: Kind, label: str) -> Tensor:
        type = model.tensor_type(value)
        tensor = Tensor(
            kind, label, type.element, binding.concrete_shape(type, self.dimensions), value
        )
        self.schedule.tensors.append(tensor)
        self.values[value] = tensor
        return tensor

    def run(self, block: Block) -> list[int | Tensor]:
        """Returns what the block's terminator gives."""
        for op in block.ops:
            self.steps += 1
            if self.steps > MAX_HOST_STEPS:
                raise error_at(op, f"the host code runs more than {MAX_HOST_STEPS} operations")
            if isinstance(op, scf.YieldOp | func.ReturnOp):
                return [self.get(operand) for operand in op.operands]
            self.values.update(zip(op.results, self.execute(op), strict=True))
        return []

    def execute(self, op: Operation) -> Sequence[int | Tensor]:
        if (kind := scalars.binary_kind(op)) is not None:
            a, b = map(self.number, op.operands)
            if b == 0 and kind in scalars.DIVISIONS:
                raise error_at(op, f"{op.name} divides by zero")
            return [(scalars.BINARY[kind](a, b) + 2**63) % 2**64 - 2**63]
        if isinstance(op, arith.ConstantOp) and isa(op.value, IntegerAttr):
            return [abs(op.value.value.data) if op.result.type == i1 else op.value.value.data]
        match op:
            case arith.SelectOp():
                return [self.get(op.lhs if self.number(op.cond) else op.rhs)]
            case scf.ForOp():
                return self.search(op) if isinstance(op.parent_op(), func.FuncOp) else self.loop(op)
            case scf.IfOp():
                blocks = op.regions[0 if self.number(op.cond) else 1].blocks
                return self.run(blocks[0]) if blocks else []
            case model.SizeOp():
                return [sizes.evaluate(op.size, self.dimensions)]
            case model.RequireOp():
                interface.check_requirement(op, self.dimensions)
                return []
            case model.WorkOp() | model.SplitOp():
                return []
            case model.RankOp():
                if isinstance(op.result.type, model.TensorType):
                    return [self.tensor(op.result, "weight", "the chip's rank")]
                return [self.schedule.chip % op.among]
            case model.WindowOp():
                name = name_of(op.result)
                return [
                    self.tensor(op.result, "window", f"window '{name}'" if name else "a window")
                ]
            case model.CountsOp():
                tensor = self.get(op.tensor)
                if isinstance(tensor, Tensor) and tensor.kind == "own":
                    self.schedule.counts[tensor] = op
                return []
            case model.ChoicesOp():
                tensor = self.get(op.tensor)
                if isinstance(tensor, Tensor) and tensor.kind == "own":
                    self.schedule.choices[tensor] = op.limit.value.data
                return []
            case model.WeightOp():
                return [self.tensor(op.result, "weight", f"weight '{op.label}'")]
            case model.ConstantOp():
                return [self.tensor(op.result, "weight", "a constant")]
            case model.AllocOp():
                return [self.tensor(op.result, "own", _label(op.result))]
            case model.PlaceOp():
                tensor = self.tensor(op.result, "placed", _label(op.result))
                tensor.offset = self.number(op.offset)
                if tensor.offset < 0 or tensor.offset % op.ALIGNMENT_BYTES:
                    raise error_at(
                        op,
                        f"the offset {tensor.offset} is no multiple of "
                        f"{op.ALIGNMENT_BYTES} from 0 up",
                    )
                return [tensor]
            case aicore.LaunchOp() | aicore.TaskOp():
                self.start(Launch(op, self.number(op.blocks), [self.get(a) for a in op.arguments]))
                return []
            case _:
                raise error_at(op, f"the runtime executes aicore IR only, and cannot run {op.name}")

    def start(self, launch: Launch) -> None:
        if isinstance(launch.op, aicore.TaskOp) and launch.op.timing.data == BESIDE:
            self.beside.append(launch)
            return
        together = [launch, *self.beside]
        kernels = [cast(aicore.KernelOp, task.op.find_kernel()) for task in together]
        if len({kernel.unit.data for kernel in kernels}) < len(together):
            raise error_at(together[-1].op, "two tasks of one kind cannot run at the same time")
        self.schedule.launches.append(replace(launch, beside=self.beside))
        self.beside = []

    def search(self, op: scf.ForOp) -> Sequence[int | Tensor]:
        inside = list(op.walk())
        if any(inner.dialect_name() not in ("arith", "scf") for inner in inside):
            return self.loop(op)
        read = [self.values[x] for inner in inside for x in inner.operands if x in self.values]
        if (known := self.searches.get(op)) is None or known[0] != read:
            known = self.searches[op] = read, self.loop(op)
        return known[1]

    def loop(self, op: scf.ForOp) -> Sequence[int | Tensor]:
        start, stop, step = map(self.number, op.operands[:3])
        if step <= 0:
            raise error_at(op, f"this loop's step is {step}, so it would never end")
        if (trips := (stop - start) // step) > MAX_HOST_STEPS:
            raise error_at(
                op, f"this loop has {trips} trips, but the host's limit is {MAX_HOST_STEPS}"
            )
        carried = [self.get(value) for value in op.iter_args]
        for counter in range(start, stop, step):
            self.values.update(zip(op.body.block.args, (counter, *carried), strict=True))
            carried = self.run(op.body.block)
        return carried
