"""Finds what a run without values must still compute: the integers that scalar code loads."""

from collections.abc import Iterator, Sequence

from ..dialects import aicore
from .decode import Code, Kernel
from .host import Schedule, Tensor


def _tasks(code: Code, schedule: Schedule) -> Iterator[tuple[Kernel, Sequence[object]]]:
    for launch in schedule.launches:
        kernel = code.kernels[launch.op.callee.root_reference.data]
        yield kernel, launch.arguments
        given: dict[object, object] = dict(
            zip(kernel.op.body.block.args, launch.arguments, strict=True)
        )
        for call in kernel.calls:
            yield (
                code.kernels[call.callee.root_reference.data],
                [given.get(a) for a in call.arguments],
            )


def find_steering(code: Code, schedule: Schedule) -> tuple[set[int], set[Tensor]]:
    """The tasks to compute and the tensors that they need.

    A task with a float tensor is never among them, so an index that comes from floats reads as 0.
    """
    tasks: set[int] = set()
    needed: set[Tensor] = set()
    for index, (kernel, arguments) in reversed(list(enumerate(_tasks(code, schedule)))):
        written: set[Tensor] = set()
        used: set[Tensor] = set()
        for parameter, tensor in zip(kernel.op.body.block.args, arguments, strict=True):
            for op in (
                (use.operation for use in parameter.uses) if isinstance(tensor, Tensor) else ()
            ):
                assert isinstance(tensor, Tensor)
                if isinstance(op, aicore.ScalarLoadOp):
                    needed.add(tensor)
                elif isinstance(op, aicore.Instruction):
                    (written if op.operands[0] is parameter else used).add(tensor)
        if written & needed and not any(tensor.element.is_float for tensor in written | used):
            tasks.add(index)
            needed |= used
    return tasks, needed
