"""Turns each `graph.loop` into a loop of the host, once its body's fusions are launches."""

from collections.abc import Sequence
from functools import reduce

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import IndexType, ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from ...dialects import graph, model
from ...dialects.common import sizes
from ...dialects.common.editing import inserter_before
from ...dialects.common.emitter import Int, compute
from ...dialects.common.kernels import InvocationBase
from ...dialects.common.sizes import Size
from ...dialects.common.traversal import walk
from ...dialects.model import interface, tensor_type
from ...dialects.model.builder import HostBuilder

_OPERATIONS = {"+": "addi", "*": "muli", "//": "floordivsi", "min": "minsi", "max": "maxsi"}


def lower_loops(module: ModuleOp) -> None:
    functions = interface.functions(module)
    for function in functions:
        _lower_loops_of(function)
    for function in filter(interface.is_loop_body, functions):
        Rewriter.erase_op(function)


def _lower_loops_of(function: func.FuncOp) -> None:
    for loop in [op for op in function.body.ops if isinstance(op, graph.LoopOp)]:
        _lower_loops_of(loop.body)
        _LoopLowering(loop).run()


class _LoopLowering:
    """A carried tensor is three values of the `scf.for`: the one that a trip reads, the one that it
    writes, and the one that the next trip will write. The first trip reads the loop's operand."""

    def __init__(self, loop: graph.LoopOp):
        self.loop = loop
        self.trip = loop.trip
        self.outside = HostBuilder(inserter_before(loop))
        self.outside.location = loop.location
        self.body = Block(arg_types=[IndexType()])
        self.arguments = loop.body.body.block.args
        self.returned = interface.returned(loop.body).operands
        self.mapping: dict[SSAValue, SSAValue] = dict(
            zip(self.arguments, loop.operands, strict=True)
        )

    def run(self) -> None:
        initial: list[SSAValue] = []
        following: list[SSAValue] = []
        first_results: dict[int, int] = {}
        for slot, result in enumerate(self.returned):
            if result is self.arguments[slot]:
                continue
            first_results[slot] = len(initial)
            initial += [self.loop.operands[slot], self.place_like(result), self.place_like(result)]
            read, written, spare = (
                self.body.insert_arg(result.type, len(self.body.args)) for _ in range(3)
            )
            following += [written, spare, written]
            self.mapping.update({self.arguments[slot]: read, result: written})
        self.move_operations(list(self.loop.body.body.ops)[:-1])
        self.body.add_op(scf.YieldOp(*following))

        host = self.outside
        limits = [host.value(x) for x in (1, host.size(self.loop.trips) + 1, 1)]
        lowered = host.emit(scf.ForOp(limits[0], limits[1], limits[2], initial, self.body))
        for slot, result in enumerate(self.loop.results):
            is_in_place = slot not in first_results
            last = self.loop.operands[slot] if is_in_place else lowered.results[first_results[slot]]
            result.replace_all_uses_with(last)
        Rewriter.erase_op(self.loop)

    def place_like(self, tensor: SSAValue) -> SSAValue:
        place = self.outside.emit(model.AllocOp(tensor_type(tensor))).result
        place.name_hint = tensor.name_hint
        return place

    def move_operations(self, ops: Sequence[Operation]) -> None:
        """What is the same in every trip goes before the loop."""
        for op in ops:
            if op.results and op.results[0] in self.mapping:
                continue
            copy = op.clone(self.mapping)
            parts = list(walk(copy))
            if not any(map(self.changes_between_trips, parts)):
                inserter_before(self.loop)(copy)
                continue
            self.body.add_op(copy)
            for size in [part for part in parts if self.counts_trips(part)]:
                assert isinstance(size, model.SizeOp)
                host = HostBuilder(inserter_before(size))
                value = host.value(self.evaluated(size.size, host))
                size.results[0].replace_all_uses_with(value)
                if size is copy:
                    self.mapping[op.results[0]] = value
                Rewriter.erase_op(size)

    def counts_trips(self, op: Operation) -> bool:
        return isinstance(op, model.SizeOp) and self.trip in sizes.dimensions_of(op.size)

    def changes_between_trips(self, op: Operation) -> bool:
        is_inside = (self.body.is_ancestor(operand.owner) for operand in op.operands)
        return isinstance(op, InvocationBase) or self.counts_trips(op) or any(is_inside)

    def evaluated(self, size: Size, host: HostBuilder) -> Int:
        if isinstance(size, int) or self.trip not in sizes.dimensions_of(size):
            return host.signed(size)
        if sizes.dimension_name(size) == self.trip:
            return host.index(self.body.args[0], 1)
        symbol, operands = sizes.outermost_operation(size)
        values = (self.evaluated(operand, host) for operand in operands)
        return reduce(lambda a, b: compute(_OPERATIONS[symbol], a, b), values)
