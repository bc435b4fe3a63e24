"""Lists the runs of kernels that a schedule leads to, with the tensors that each touches."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import SSAValue

from ...dialects.aicore import Unit
from ...dialects.common.kernels import InvocationBase
from ..reports.report import TaskLabel
from .decode import Code, Kernel
from .host import Launch, Schedule, Tensor


@dataclass(frozen=True)
class Task:
    """One run of a kernel, launched or called."""

    label: TaskLabel
    reads: tuple[Tensor, ...]
    writes: tuple[Tensor, ...]
    steered_by: tuple[Tensor, ...]
    """The tensors that its scalar code loads from. They are not among `reads`."""
    steers_itself: bool
    """Whether its scalar code also loads what it has computed."""
    op: InvocationBase
    arguments: Sequence[int | Tensor | None]
    """None for one that scalar code on the chip works out."""


def list_tasks(code: Code, schedule: Schedule) -> list[Task]:
    """In the engine's order: each launch, the calls in its kernel, then the tasks beside it."""
    tasks: list[Task] = []
    for launch in schedule.launches:
        kernel = code.kernel_of(launch.op)
        tasks.append(_task(kernel, launch.op, launch.blocks, launch.arguments))
        tasks += _called_tasks(code, kernel, launch)
        for side in launch.beside:
            tasks.append(_task(code.kernel_of(side.op), side.op, side.blocks, side.arguments))
    return tasks


def _called_tasks(code: Code, kernel: Kernel, launch: Launch) -> list[Task]:
    given: dict[int | SSAValue, int | Tensor] = dict(
        zip(kernel.op.body.block.args, launch.arguments, strict=True)
    )
    tasks: list[Task] = []
    for call in kernel.calls:
        blocks = given.get(call.blocks, call.blocks)
        if not isinstance(blocks, int):
            blocks = launch.blocks  # Scalar code on the chip works the count out.
        arguments = [x if isinstance(x, int) else given.get(x) for x in call.arguments]
        tasks.append(_task(code.kernel_of(call), call, blocks, arguments))
    return tasks


def _task(
    kernel: Kernel, op: InvocationBase, blocks: int, arguments: Sequence[int | Tensor | None]
) -> Task:
    def tensors_at(positions: Sequence[int]) -> tuple[Tensor, ...]:
        chosen = (arguments[position] for position in positions)
        return tuple(dict.fromkeys(x for x in chosen if isinstance(x, Tensor)))

    has_a_window = any(isinstance(x, Tensor) and x.kind == "window" for x in arguments)
    label = TaskLabel(
        kernel.op.reported_name,
        op.node_names,
        str(kernel.op.unit.data),
        blocks,
        bool(kernel.calls),
        kernel.op.sym_name.data,
        kernel.waits_for_peers or (has_a_window and kernel.op.unit.data is Unit.VECTOR),
    )
    uses = kernel.parameter_uses
    return Task(
        label,
        tensors_at(uses.read),
        tensors_at(uses.written),
        tensors_at(uses.steering),
        uses.steers_itself,
        op,
        arguments,
    )
