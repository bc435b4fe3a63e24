"""Converts `scf.for`, `scf.if` and `scf.while`."""

from collections.abc import Sequence

from xdsl.dialects import scf
from xdsl.ir import Region, SSAValue

from ...dialects import aicore
from ...dialects.common.control import UNBOUNDED
from ...dialects.common.emitter import Index, Int
from ...dialects.common.syntax import INDEX
from .core import Converter, Core
from .ir import Op, Unsupported
from .merging import Carrier
from .views import View


def _define_results(core: Core, op: Op, meanings: Sequence[Int | View]) -> None:
    for result, meaning in zip(op.results, meanings, strict=True):
        core.define(result, meaning)


def _for(core: Core, op: Op) -> None:
    start, stop, step = map(core.scalar, op.operands[:3])
    carrier = Carrier(core)
    initial = carrier.pack(op.operands[3:])

    def body(counter: Int, registers: Sequence[SSAValue]) -> Sequence[SSAValue]:
        return carrier.pack(core.convert(op.regions[0], [counter, *carrier.unpack(registers)]))

    _define_results(core, op, carrier.unpack(core.carry(start, stop, step, initial, body)))


def _if(core: Core, op: Op) -> None:
    condition = core.condition(op.operands[0])
    if isinstance(condition, int):
        taken = op.regions[:1] if condition else op.regions[1:]
        yielded = [value for region in taken for value in core.convert(region)]
        _define_results(core, op, [core.operand(value) for value in yielded])
        return
    carrier = Carrier(core)
    regions = [Region(), Region()]
    for region, given in zip(regions, op.regions, strict=False):
        if given.ops or given is op.regions[0]:
            with core.block() as block:
                yielded = carrier.pack(core.convert(given))
                core.emit(scf.YieldOp(*yielded))
            region.add_block(block)
    end = regions[0].block.last_op
    assert end is not None
    branch = core.emit(scf.IfOp(condition.value, end.operand_types, regions[0], regions[1]))
    _define_results(core, op, carrier.unpack(branch.results))


def _while(core: Core, op: Op) -> None:
    """A loop with no end, which carries the state and also what the test last passed on."""
    test, body = op.regions
    state = Carrier(core)
    passed_on = Carrier(core)
    initial = state.pack(op.operands)
    with core.block([INDEX] * (1 + len(initial))) as block:
        registers = block.args[1:]
        condition, *values = core.convert(test, state.unpack(registers))
        goes_on = core.condition(condition)
        if not isinstance(goes_on, Index):
            raise Unsupported("its condition is a constant")
        results = passed_on.pack(values)
        core.emit(aicore.ContinueIfOp(goes_on.value))
        with core.block() as then:
            following = core.convert(body, [core.operand(value) for value in values])
            core.emit(scf.YieldOp(*state.pack(following)))
        with core.block() as otherwise:
            core.emit(scf.YieldOp(*registers))
        types = [INDEX] * len(initial)
        branch = core.emit(scf.IfOp(goes_on.value, types, Region(then), Region(otherwise)))
        core.emit(scf.YieldOp(*branch.results, *results))
    for _ in results:
        block.insert_arg(INDEX, len(block.args))
    start, stop, step = map(core.value, (0, UNBOUNDED, 1))
    loop = core.emit(scf.ForOp(start, stop, step, [*initial, *[start] * len(results)], block))
    _define_results(core, op, passed_on.unpack(loop.results[len(initial) :]))


CONVERTERS: dict[str, Converter] = {"scf.for": _for, "scf.if": _if, "scf.while": _while}
