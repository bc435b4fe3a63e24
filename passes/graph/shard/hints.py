"""Finds splits to suggest in the place of one that is refused."""

from collections.abc import Iterable

from xdsl.dialects import func

from ....analysis.graph.batches import batch_dimension, mixing_operation
from ....analysis.graph.mixtures import mixtures
from ....dialects.common import sizes
from ....dialects.model import WeightOp
from ....targets import Target
from .dense import uneven_cut

MOST_FOR_WEIGHTS = 0.9
"""The share of a chip's memory. The rest is left for the cache and the activations."""


def divisors(number: int) -> list[int]:
    return [n for n in range(number, 0, -1) if number % n == 0]


def working_splits(function: func.FuncOp, chips: int, target: Target) -> str:
    """Another tp on these chips, and the nearest numbers of chips that need no replicas."""
    experts = [mixture.experts for mixture in mixtures(function)]
    weights = [op.result.type for op in function.body.ops if isinstance(op, WeightOp)]
    all_bytes = sum(sizes.nominal(type.size_bytes) for type in weights)
    expert_bytes = sum(sizes.nominal(x.size_bytes) for x in weights if experts and x.shape[2:])
    batch = batch_dimension(function)
    can_share = batch is not None and mixing_operation(function, batch) is None

    def first_that_works(splits: Iterable[tuple[int, int]], room: float) -> list[str]:
        for count, tp in splits:
            fits = expert_bytes / count + (all_bytes - expert_bytes) / tp <= room
            is_allowed = (tp == count or can_share) and not any(n % count for n in experts)
            if fits and is_allowed and uneven_cut(function, tp) is None:
                return [f"--chips {count}" + (f" --tp {tp}" if tp < count else "")]
        return []

    def nearest(room: float) -> list[str]:
        powers_of_two = (2**n for n in range(chips.bit_length(), target.network.chips.bit_length()))
        return [
            *first_that_works(((chips, tp) for tp in divisors(chips)), room),
            *first_that_works(((n, n) for n in range(chips - 1, 0, -1)), room),
            *first_that_works(((n, n) for n in powers_of_two), room),
        ]

    if fitting := nearest(MOST_FOR_WEIGHTS * target.memory.gm_bytes):
        return f"{' or '.join(fitting)} would work"
    return f"{' or '.join(nearest(all_bytes))} would divide it; it may fit only if quantised"
