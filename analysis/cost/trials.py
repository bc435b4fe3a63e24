"""Choices that must be made once, although the sizes that decide them have names."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from ...dialects.common import sizes
from ...dialects.common.sizes import Size

Dimensions = Mapping[str, int]


def trial_dimensions(named: Iterable[Size], values: Sequence[int]) -> list[Dimensions]:
    """Each trial gives all the dimensions one of the values. Fixed sizes need only one trial."""
    names = sorted({name for size in named for name in sizes.dimensions_of(size)})
    return [dict.fromkeys(names, value) for value in (values if names else values[:1])]


def least_regret(
    costs: Callable[[Dimensions], Sequence[float]], trials: Sequence[Dimensions]
) -> int:
    """The position of the option that loses least against the best one, on average."""
    regrets: list[list[float]] = []
    for dimensions in trials:
        own = costs(dimensions)
        regrets.append([cost / min(own) for cost in own])
    totals = [sum(column) for column in zip(*regrets, strict=True)]
    return totals.index(min(totals))
