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
        for task in launch.beside:
            yield code.kernels[task.op.callee.root_reference.data], task.arguments


def find_steering(code: Code, schedule: Schedule) -> tuple[set[int], set[Tensor]]:
    """The tasks to compute and the tensors that they need.

    A task with a float tensor is never among them, so an index that comes from floats reads as 0.
    """
    needed: set[Tensor] = set()
    candidates: dict[int, tuple[set[Tensor], set[Tensor]]] = {}
    for index, (kernel, arguments) in enumerate(_tasks(code, schedule)):
        written: set[Tensor] = set()
        used: set[Tensor] = set()
        for parameter, tensor in zip(kernel.op.body.block.args, arguments, strict=True):
            for op in (
                (use.operation for use in parameter.uses) if isinstance(tensor, Tensor) else ()
            ):
                assert isinstance(tensor, Tensor)
                if isinstance(op, aicore.ScalarLoadOp):
                    needed.add(tensor)
                elif isinstance(op, aicore.Instruction) and not isinstance(op, aicore.PrefetchOp):
                    (written if op.operands[0] is parameter else used).add(tensor)
        if not any(tensor.element.is_float for tensor in written | used):
            candidates[index] = written, used
    tasks: set[int] = set()
    while more := [
        i for i, (written, _) in candidates.items() if i not in tasks and written & needed
    ]:
        tasks.update(more)
        needed.update(*(candidates[index][1] for index in more))
    return tasks, needed
