"""Finds the tensors that scalar code loads from, and the tasks that produce them.

Scalar code decides addresses, trip counts and branches. So with these values a timing run takes the
same time as a run with all values.
"""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass

from ..program.host import Tensor
from ..program.tasks import Task


@dataclass(frozen=True)
class Steering:
    tasks: set[int]
    """The numbers of the tasks to compute."""
    tensors: set[Tensor]
    """The tensors that must have values."""
    missing: list[Tensor]
    """Inputs and weights that steer the program, but whose values are not at hand."""


def find_steering(
    tasks: Sequence[Task], has_values: Callable[[Tensor], bool], drawn: Container[Tensor] = ()
) -> Steering:
    """A task that needs a tensor without values is left out, so its results read as 0.

    The tensors in `drawn` get their values from a seed, so what writes them is not needed.
    """
    writers: dict[Tensor, list[int]] = {}
    for number, task in enumerate(tasks):
        for tensor in task.writes:
            writers.setdefault(tensor, []).append(number)
    pending = [tensor for task in tasks for tensor in task.steered_by]
    steering = Steering(set(), set(), [])

    def compute(number: int) -> None:
        touched = (*tasks[number].reads, *tasks[number].writes)
        absent = [other for other in touched if not has_values(other)]
        if not absent:
            steering.tasks.add(number)
        pending.extend(absent or touched)

    for number, task in enumerate(tasks):
        if task.steers_itself:
            compute(number)
    visited: set[Tensor] = set()
    while pending:
        tensor = pending.pop()
        if tensor in visited:
            continue
        visited.add(tensor)
        if not has_values(tensor):
            steering.missing.append(tensor)
            continue
        steering.tensors.add(tensor)
        for number in () if tensor in drawn else writers.get(tensor, ()):
            compute(number)
    return steering
