"""What a worker does for a plan: find the batches that fit, and time a step."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from ...dialects.model.memory import MemoryReport, does_not_fit
from ...errors import InputError
from ..compiling.fitting import StepBudget
from ..compiling.options import Options
from ..generating.decoding import replicas_of
from ..studies.jobs import Job, can_be_checked
from .workload import Step, Workload

MAX_BATCH = 2**16
_LONG_RUN_BYTES = 2**33
"""A step that moves more than about this is extrapolated from a few of its layers."""
_TOKENS_FOR_EACH_READ = 256
"""Roughly, a prefill reads its weights from L2 once for each so many tokens."""


@dataclass(frozen=True)
class Survey:
    """The memory of one way to deploy the model."""

    replicas: int = 1
    largest_batch: int = 0
    memory: Mapping[int, MemoryReport] = field(default_factory=dict[int, MemoryReport])
    """By batch."""
    error: str = ""


def survey(job: Job, workload: Workload, batches: Sequence[int]) -> Survey:
    try:
        return _survey(job, workload, batches)
    except InputError as error:
        return Survey(error=job.message_of(error))


def _survey(job: Job, workload: Workload, batches: Sequence[int]) -> Survey:
    given = {name: value for name, value in job.options.items() if name != "plugins"}
    given["target"] = str(given["target"])
    options = Options.checked(**given, dims=None, to="aicore")
    budget = StepBudget(job.model, options)
    if (excess := budget.excess(Step(1, 1, 0).dims)) is not None:
        raise does_not_fit(excess, "the chip")
    program = job.program
    replicas = replicas_of(program)

    @cache
    def memory(batch: int) -> MemoryReport:
        """`run` refuses what the budget does, so the plan must too."""
        steps = workload.largest_steps(batch, replicas)
        needs = (budget.excess(dims) or program.memory(dims) for dims in steps)
        return max(needs, key=lambda report: report.total)

    largest = _largest_batch(memory)
    own = {batch: memory(batch) for batch in {*batches, largest} - {0}}
    return Survey(replicas, largest, own)


def _largest_batch(memory: Callable[[int], MemoryReport]) -> int:
    """Memory grows almost in a line, so interpolation needs few tries, each of which is slow."""
    capacity = memory(1).capacity
    if memory(1).total > capacity:
        return 0
    low, high = 1, MAX_BATCH + 1
    other = 16
    while high - low > 1:
        slope = (memory(other).total - memory(low).total) / (other - low)
        guess = low + int((capacity - memory(low).total) / max(slope, 1))
        guess = min(max(guess, low + 1), high - 1)
        if memory(guess).total <= capacity:
            other, low = low, guess
        else:
            other = high = guess
    return low


@dataclass(frozen=True)
class StepTime:
    time_us: float = 0.0
    is_extrapolated: bool = False
    error: str = ""


def time_step(job: Job, step: Step, extrapolate: bool) -> StepTime:
    memory = job.program.memory(step.dims)
    reads = max(step.batch * step.seq / _TOKENS_FOR_EACH_READ, 1)
    is_long = memory.weights * reads + memory.states > _LONG_RUN_BYTES
    # Our own passes are tested, but a plugin's must not win by a race.
    check = job.plugins.edits_the_pipeline and can_be_checked(job.chips or job.tp)
    try:
        report = job.program.time(step.dims, extrapolate=extrapolate and is_long, check=check)
    except InputError as error:
        return StepTime(error=job.message_of(error))
    return StepTime(report.time_us, report.extrapolated)
