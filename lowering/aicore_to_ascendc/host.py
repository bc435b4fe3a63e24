"""Prints a module's entry function as `DescribeModel`, which tells a `Plan` what to launch."""

import re
from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, Operation, SSAValue

from ...dialects import aicore, model
from ...dialects.aicore import Unit
from ...dialects.aicore.buffers import scratch_end
from ...dialects.aicore.hardware import COUNTER_IDS, EVENT_IDS, LINE_BYTES
from ...dialects.aicore.streams import BESIDE, ON_HOST
from ...dialects.common import sizes
from ...dialects.common.emitter import aligned, bounds
from ...dialects.common.kernels import InvocationBase, unused_name
from ...dialects.common.scalar_facts import ScalarFacts
from ...dialects.common.scalars import constant_of
from ...dialects.common.sizes import Size
from ...dialects.common.syntax import Item
from ...dialects.common.traversal import users, walk
from ...dialects.model import binding, interface
from .expressions import Expression, binary, literal
from .rolling import Statement, formula, hole, listed, loop, rolled
from .scalar_code import ScalarCode
from .signatures import Signature, tensor_name
from .text import block, call, identifier, shared_name, string_literal

_SIZE_OPERATIONS = {"+": "addi", "*": "muli", "min": "minsi", "max": "maxsi", "//": "floordivsi"}


def size_labels(module: ModuleOp) -> dict[str, str]:
    """For each named size, the word by which the host program and its results know it."""
    labels: dict[str, str] = {}
    for name in binding.model_dimensions(module):
        stem = "_".join(re.findall(r"\w+", name.lower())) or "size"
        labels[name] = unused_name(stem, set(labels.values()))
    return labels


_SUPPLIES = {
    "scratch": "scratch",
    "events": "plan.Events(kEvents)",
    "counters": "plan.Counters(kCounters)",
}
"""How the host gets each of a kernel's `needs`."""


def weight_operations(module: ModuleOp) -> list[model.WeightOp | model.ConstantOp]:
    """In the order of the host program's `weights`."""
    ops = walk(interface.entry_function(module))
    return [op for op in ops if isinstance(op, model.WeightOp | model.ConstantOp)]


def scratch_bytes(module: ModuleOp) -> int:
    """What each cube core's group needs."""
    return aligned(scratch_end(module), LINE_BYTES)


def event_count(module: ModuleOp) -> int:
    ids = [op.id for op in walk(module) if isinstance(op, aicore.NotifyOp | aicore.WaitEventOp)]
    return max((id + 1 if isinstance(id, int) else EVENT_IDS for id in ids), default=0)


def counter_count(module: ModuleOp) -> int:
    """One above the highest id, which a sub-kernel may get as an argument."""
    facts = ScalarFacts()
    highest = 0.0
    for op in walk(module):
        if isinstance(op, aicore.CounterOp):
            for id in _given_for(op.id, module):
                highest = max(highest, bounds(facts.of(id))[1])
    return int(min(highest + 1, COUNTER_IDS))


def _given_for(value: Item, module: ModuleOp) -> list[Item]:
    """What all calls pass for a kernel's parameter. Any other value stands for itself."""
    kernel = value.block.parent_op() if isinstance(value, BlockArgument) else None
    if not (isinstance(kernel, aicore.KernelOp) and isinstance(value, BlockArgument)):
        return [value]
    calls = (op for op in walk(module) if isinstance(op, aicore.CallOp))
    own = (call for call in calls if call.callee.root_reference == kernel.sym_name)
    return [call.arguments[value.index] for call in own] or [value]


def describe_model(module: ModuleOp, signatures: Mapping[str, Signature]) -> list[str]:
    """The kernels must have been printed, since that decides the fields of their tables."""
    code = _HostCode(module, signatures)
    *ops, returning = interface.entry_function(module).body.block.ops
    # With the launches together at the end, those of the layers can be rolled. That keeps the
    # meaning unless a loop or a branch both launches and computes a value.
    launching = dict.fromkeys(
        op for op in ops if any(isinstance(x, InvocationBase) for x in walk(op))
    )
    if any(op.results for op in launching):
        launching.clear()
    preparations = code.statements([op for op in ops if op not in launching])
    launches = code.statements(list(launching))
    outputs = [Statement([f"plan.Output({code.argument(x)});"]) for x in returning.operands]
    body = [*listed(preparations), "", *rolled(launches, _fill), *rolled(outputs, _fill)]
    return block("void DescribeModel(Plan& plan)", body)


def _fill(column: Sequence[str]) -> str:
    if (text := formula(column)) is not None:
        return text
    ends = [end for end in range(1, len(column)) if column[end] != column[end - 1]]
    if len(ends) > len(column) // 2:
        return call("Pick", "repeat", *column)
    # Long runs of one value are shorter as tests.
    cases = [f"repeat < {end}, {column[end - 1]}" for end in ends]
    return call("FirstCase", *cases, column[-1])


class _HostCode(ScalarCode):
    def __init__(self, module: ModuleOp, signatures: Mapping[str, Signature]):
        super().__init__()
        self.signatures = signatures
        function = interface.entry_function(module)
        self.line("RequireCubeCores(kCubeCores);")
        self.line("const auto& inputs = plan.inputs;")
        self.line("const auto& weights = plan.weights;")
        for argument in function.body.block.args:
            self.values[argument] = Expression(f"inputs[{argument.index}]")
        for index, op in enumerate(weight_operations(module)):
            self.values[op.result] = Expression(f"weights[{index}]")
        self.dimensions: dict[str, Expression] = {}
        for name, label in size_labels(module).items():
            self.dimensions[name] = Expression(self.names.new(identifier(label, "size")))
            self.line(
                f"const int64_t {self.dimensions[name]} = plan.Size({string_literal(label)});"
            )
        if scratch_bytes(module):
            self.line("const Address scratch = plan.Allocate(kCubeCores * kScratchBytes);")
        self.line("// The tensors' places, and the tiles and cores that suit the sizes at hand.")
        self.sharers: dict[object, list[model.PlaceOp]] = {}
        for op in walk(function):
            if isinstance(op, model.PlaceOp):
                self.sharers.setdefault(_place_key(op), []).append(op)

    def size(self, size: Size) -> Expression:
        if isinstance(size, int):
            return literal(size)
        if (name := sizes.dimension_name(size)) is not None:
            return self.dimensions[name]
        operation, (first, *others) = sizes.outermost_operation(size)
        result = self.size(first)
        for other in others:
            result = binary(_SIZE_OPERATIONS[operation], result, self.size(other))
        return result

    def purpose(self, value: SSAValue) -> str:
        for op in users(value):
            if isinstance(op, InvocationBase) and value in op.arguments:
                callee = self.signatures[op.callee.root_reference.data]
                return callee.label(callee.parameters[op.arguments.index(value)])
            if isinstance(op, model.PlaceOp):
                return "offset"
        return super().purpose(value)

    def define(self, value: SSAValue, expression: Expression) -> None:
        """An argument gets a variable, since a table may repeat it for many layers."""
        if not expression.is_simple and any(isinstance(op, InvocationBase) for op in users(value)):
            self.declare(value, expression)
        else:
            super().define(value, expression)

    def argument(self, item: Item) -> str:
        return hole(self.get(item))

    def print_special(self, op: Operation) -> None:
        match op:
            case model.SizeOp():
                self.define(op.result, self.size(op.size))
            case model.RequireOp():
                low, high = op.bounds.data
                message = string_literal(f"{op.reason.data} needs {low} <= {high}")
                self.issue("Require", binary("sle", self.size(low), self.size(high)), message)
            case model.AllocOp():
                memory = call("plan.Allocate", self.size(model.tensor_type(op.result).size_bytes))
                self.declare(op.result, memory, "const Address")
            case model.PlaceOp():
                self._print_place(op)
            case aicore.LaunchOp() | aicore.TaskOp():
                self._print_start(op, self.signatures[op.callee.root_reference.data])
            case model.WeightOp() | model.ConstantOp() | model.WorkOp() | model.ChoicesOp():
                pass
            case _:
                super().print_special(op)

    def _print_place(self, op: model.PlaceOp) -> None:
        """The tensors of the layers take turns in the same bytes, so they share a variable."""
        sharers = self.sharers[_place_key(op)]
        if op is not sharers[0]:
            self.values[op.result] = self.values[sharers[0].result]
            return
        stem = shared_name([tensor_name(sharer.result) or "" for sharer in sharers])
        name = self.names.new(identifier(stem, "tensor"))
        self.values[op.result] = Expression(name)
        memory = call(
            "plan.Place", self.get(op.offset), self.size(model.tensor_type(op.result).size_bytes)
        )
        self.line(f"const Address {name} = {memory};")

    def _print_start(self, op: aicore.LaunchOp | aicore.TaskOp, callee: Signature) -> None:
        needs = {need: _SUPPLIES[need] for need in callee.needs}
        launcher = f"{callee.name}Launcher"
        if callee.table is None:
            self.issue("plan.Launch", launcher, *map(self.argument, op.items), *needs.values())
            return
        with self.inside(""):
            self.line(f"{callee.name}Args args;")
            for need, value in needs.items():
                self.line(f"args.{need} = {value};")
            self._fill_table(op, callee)
            if isinstance(op, aicore.LaunchOp):
                self.issue("plan.Launch", launcher, self.argument(op.blocks), "plan.Upload(args)")
            elif callee.unit is Unit.SDMA:
                method = "BesideOnSdma" if op.timing.data == BESIDE else "OnSdma"
                self.issue(f"plan.{method}", f"{callee.name}Task", "args")
            elif op.timing.data == ON_HOST:
                self.issue("plan.OnHost", f"{callee.name}Task", "args")
            else:
                method = "BesideOnAicpu" if op.timing.data == BESIDE else "OnAicpu"
                self.issue(f"plan.{method}", launcher, "args")

    def _fill_table(self, op: InvocationBase, callee: Signature) -> None:
        assert callee.table is not None
        arguments = op.arguments
        loops: dict[int, list[str]] = {}
        for member in callee.table.fields.values():
            items = member.items(arguments)
            if len(items) == 1:
                self.line(f"args.{member.name} = {self.argument(items[0])};")
            else:
                value = _fill([self.get(item).text for item in items])
                loops.setdefault(len(items), []).append(f"args.{member.name}[repeat] = {value};")
        for count, body in loops.items():
            for line in loop(count, body):
                self.line(line)


def _place_key(op: model.PlaceOp) -> object:
    offset = constant_of(op.offset)
    return (
        op.parent,
        op.offset if offset is None else offset,
        model.tensor_type(op.result).size_bytes,
    )
