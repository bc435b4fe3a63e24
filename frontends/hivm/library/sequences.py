"""`varange`, and the running sums and products."""

from ....dialects import aicore
from ....dialects.aicore import Pipe
from ....dialects.common.emitter import Int
from .. import arithmetic
from ..core import Converter, Core
from ..ir import Op, Unsupported
from ..views import View
from . import copies, elementwise
from .sweeps import suit_the_vector_unit, sweep


def _count_by_scalar(core: Core, result: View, start: Int, steps: list[Int]) -> None:
    for position in core.positions(result.sizes):
        number = start
        for index, step in zip(position, steps, strict=True):
            number = number + index * step
        core.store(result.at(position), arithmetic.converted(core, number, "index", result.type))


def _count_by_doubling(core: Core, result: View, start: Int, step: Int, length: int) -> None:
    """Scalar code writes the first block, and each addition doubles what is there."""
    done = min(result.block_length, length)
    with core.scalar_code_for(Pipe.V):
        _count_by_scalar(core, result.part(0, 0, done), start, [step])
    while done < length:
        count = min(done, length - done)
        shift = core.wrap(arithmetic.converted(core, done * step, "index", result.type), 32)
        operands = [result.part(0, done, count), result.part(0, 0, count)]
        sweep(core, aicore.ARITHMETIC["vadds"], [result.element], operands, bits=shift)
        done += count
        if done < length:
            core.pipe_barrier(Pipe.V)


def _varange(core: Core, op: Op) -> None:
    (result,) = core.views(op, "outs")
    start = next(map(core.scalar, op.group("offset")), 0)
    steps = [core.scalar(value) for value in op.group("strides")]
    if result.rank > 1:
        # The compiler counts this form as work of the scalar unit, and sets the flags itself.
        _count_by_scalar(core, result, start, steps)
        return
    (length,) = result.sizes
    has_lanes = result.type in ("i32", "f16", "f32")
    if has_lanes and isinstance(length, int) and suit_the_vector_unit(core, [result]) == 1:
        _count_by_doubling(core, result, start, steps[0], length)
    else:
        with core.scalar_code_for(Pipe.V):
            _count_by_scalar(core, result, start, steps)


def _scan(core: Core, op: Op) -> None:
    """One instruction for each row, which must wait for the row before it."""
    (source,) = core.views(op, "ins")
    (result,) = core.views(op, "outs")
    (axis,) = op.integers("cum_dims")
    if axis == source.rank - 1:
        raise Unsupported("it runs along the last axis")
    kind = "add" if op.name == "hivm.hir.vcumsum" else "mul"
    length = source.sizes[axis]
    first, direction = (length - 1, -1) if op.is_set("reverse") else (0, 1)
    copies.copy(core, result.row(first, axis), source.row(first, axis))
    core.pipe_barrier(Pipe.V)
    for trip in core.trips(length - 1):
        previous = first + trip * direction
        row = previous + direction
        sources = [result.row(previous, axis), source.row(row, axis)]
        elementwise.apply(core, kind, result.row(row, axis), sources)
        core.pipe_barrier(Pipe.V)


CONVERTERS: dict[str, Converter] = {
    "hivm.hir.varange": _varange,
    "hivm.hir.vcumsum": _scan,
    "hivm.hir.vcumprod": _scan,
}
