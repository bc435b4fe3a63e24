"""Random size expressions against plain integers."""

import operator

import numpy as np
import pytest
from xdsl.parser import Parser

from sfumato.dialects.common import sizes
from sfumato.frontends.mlir import new_context

NAMES = ("a", "a_b", "b c")
OPERATIONS = [(op, op) for op in (operator.add, operator.sub, operator.mul, operator.mul)]
OPERATIONS += [(sizes.minimum, min), (sizes.maximum, max), (lambda a, _: a // 3,) * 2]


def random_size(rng, points, depth):
    """A size, and its value at each point."""
    if depth == 0 and rng.random() < 0.3:
        return (number := int(rng.integers(-2, 5))), [number] * len(points)
    if depth == 0:
        return sizes.dimension(name := NAMES[rng.integers(3)]), [point[name] for point in points]
    on_sizes, on_numbers = OPERATIONS[rng.integers(len(OPERATIONS))]
    (a, xs), (b, ys) = (random_size(rng, points, int(rng.integers(depth))) for _ in range(2))
    return on_sizes(a, b), list(map(on_numbers, xs, ys))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.quick_cases(1)
def test_sizes_compute_print_and_reason_as_integers_do(seed):
    rng = np.random.default_rng(seed)
    points = [
        dict(zip(NAMES, rng.integers(1, top, 3).tolist(), strict=True)) for top in (2, 3, 4, 9, 99)
    ]
    for _ in range(40):
        (a, xs), (b, ys) = (random_size(rng, points, 3) for _ in range(2))
        assert [sizes.evaluate(a, point) for point in points] == xs
        assert sizes.parse(Parser(new_context(), str(a))) == a
        assert a + b - b == a
        assert not sizes.surely_at_most(a, b) or all(map(operator.le, xs, ys))
        if (quotient := sizes.exact_quotient(a, b)) is not None:
            assert [sizes.evaluate(quotient * b, point) for point in points] == xs
