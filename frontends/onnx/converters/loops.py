"""Builds a `graph.loop` from a Python function that converts one trip."""

from collections.abc import Callable, Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Block, Operation, Region, SSAValue

from ....dialects import graph, model
from ....dialects.common import sizes
from ....dialects.common.sizes import Size
from ....dialects.model import ShapeAttr, TensorType, interface, tensor_type
from ....dialects.model.interface import Port
from ..refusals import Unsupported
from ..values import Value, Values, shape_of

Trip = Callable[[Size, Sequence[Value]], tuple[Sequence[Value], Sequence[tuple[Value, Size]]]]
"""From the trip's number, counted from 0, and the carried values. It gives the next ones, and the
steps of the stacked results, each with its place in the stack."""
_NEEDS_NO_ARGUMENT = (graph.SplatOp, graph.SizeOp, graph.IotaOp, model.WeightOp, model.ConstantOp)


def repeat(
    values: Values, trips: Size, initial: Sequence[Value], trip: Trip
) -> tuple[list[Value], list[Value]]:
    """The last carried values, and the stacks. If it raises, the graph is as it was."""
    name = values.unused_dimension("trip")
    block = Block()
    earlier_bodies = len(values.loop_bodies)
    try:
        with values.inside_loop(block, name):
            carried = [block.insert_arg(values.type_of(x), len(block.args)) for x in initial]
            following, steps = trip(sizes.dimension(name) - 1, carried)
            results = [_as_carried(values, *pair) for pair in zip(following, carried, strict=True)]
            results += [_stacked(values, block, trips, *step) for step in steps]
            block.add_op(func.ReturnOp(*results))
            _expect_one_shape(block, name)
            requirements = _requirements(block, name, trips)
    except BaseException:
        block.drop_all_references()
        del values.loop_bodies[earlier_bodies:]
        raise
    for low, high in requirements:
        values.assume(low, high)
    values.stand_ins.follow(block)
    stacks = [values.build.add(model.AllocOp(tensor_type(x))) for x in results[len(initial) :]]
    read = _capture(block)
    function = _function(values, block, name, len(initial))
    loop = graph.LoopOp(
        function.sym_name.data, trips, [*map(values.tensor, initial), *stacks], read
    )
    values.build.state(loop)
    return list(loop.results[: len(initial)]), list(loop.results[len(initial) :])


def _as_carried(values: Values, value: Value, argument: SSAValue) -> SSAValue:
    wanted = tensor_type(argument)
    found = values.type_of(value)
    if found != wanted:
        raise Unsupported(f"it carries a tensor that changes from {wanted.short} to {found.short}")
    return values.tensor(value)


def _stacked(values: Values, block: Block, trips: Size, step: Value, place: Size) -> SSAValue:
    shape = shape_of(step)
    type = TensorType.of(values.type_of(step).element, (trips, *shape))
    operands = (
        block.insert_arg(type, len(block.args)),
        values.tensor(values.reshape(step, (1, *shape))),
    )
    starts = ShapeAttr((place, *(0,) * len(shape)))
    return values.build.add(graph.UpdateSliceOp(operands, type, starts=starts))


def _expect_one_shape(block: Block, name: str) -> None:
    shapes = (tensor_type(result).shape for op in block.ops for result in op.results)
    if any(name in sizes.dimensions_of(size) for shape in shapes for size in shape):
        raise Unsupported("a shape in its body changes from trip to trip")


def _requirements(block: Block, name: str, trips: Size) -> list[tuple[Size, Size]]:
    """Take them out of the body. One that is linear in the trip holds if it does at both ends."""
    found: list[tuple[Size, Size]] = []
    for op in [op for op in block.ops if isinstance(op, model.RequireOp)]:
        low, high = op.bounds.data
        if not sizes.is_linear_in(high - low, name):
            raise Unsupported("a bound in its body is not linear in the trip")
        for end in (1, trips):
            found.append((sizes.substitute(low, {name: end}), sizes.substitute(high, {name: end})))
        if any(sizes.surely_at_most(high + 1, low) for low, high in found):
            raise Unsupported("an index in its body leaves its axis")
        block.erase_op(op)
    return found


def _capture(block: Block) -> list[SSAValue]:
    """Give the body an argument for each tensor from outside, and return those tensors."""
    inside: dict[SSAValue, SSAValue] = {}
    read: list[SSAValue] = []
    first: Operation | None = block.first_op
    assert first is not None
    for op in list(block.ops):
        for index, operand in enumerate(op.operands):
            owner = operand.owner
            if block.is_ancestor(owner):
                continue
            if operand not in inside and isinstance(owner, _NEEDS_NO_ARGUMENT):
                block.insert_op_before(copy := owner.clone(), first)
                inside[operand] = copy.results[0]
            elif operand not in inside:
                inside[operand] = block.insert_arg(operand.type, len(block.args))
                read.append(operand)
            op.operands[index] = inside[operand]
    return read


def _function(values: Values, block: Block, name: str, carried: int) -> func.FuncOp:
    function = func.FuncOp(
        f"loop_{len(values.loop_bodies) + 1}", ((), ()), Region(block), "private"
    )
    function.location = values.build.location
    function.attributes[interface.TRIP] = StringAttr(name)

    def port(name: str, value: SSAValue, updates: str | None = None) -> Port:
        return Port(name, tensor_type(value), tensor_type(value).element, updates=updates)

    results = enumerate(interface.returned(function).operands)
    interface.set_ports(
        function,
        [port(f"in{slot}", argument) for slot, argument in enumerate(block.args)],
        [port(f"out{slot}", x, f"in{slot}" if slot >= carried else None) for slot, x in results],
    )
    values.loop_bodies.append(function)
    return function
