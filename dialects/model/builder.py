"""Builds the scalar code that the host runs before a launch."""

import math
from collections.abc import Callable, Mapping

from xdsl.ir import Operation

from ..common import sizes
from ..common.emitter import Emitter, Int
from .facts import SizeOp

_USEFUL_DIVISORS = (512, 32, 16, 1)


class HostBuilder(Emitter):
    """With `dims`, every size is a number, so a formula over sizes leaves no IR."""

    def __init__(
        self, insert: Callable[[Operation], object], dims: Mapping[str, int] | None = None
    ):
        super().__init__(insert)
        self._dims = dims

    def size(self, size: sizes.Size) -> Int:
        """A tensor's size as a run-time value."""
        if isinstance(size, int):
            return size
        if self._dims is not None:
            return sizes.evaluate(size, self._dims)
        low = 1 if sizes.surely_at_most(1, size) else 0
        multiple = next(m for m in _USEFUL_DIVISORS if sizes.exact_quotient(size, m) is not None)
        return self.shared(size, 0, lambda: SizeOp(size), low, math.inf, multiple)

    def signed(self, number: sizes.Size) -> Int:
        """An expression in the dimensions that is no size, and may be negative."""
        if isinstance(number, int) or self._dims is not None or sizes.surely_at_most(0, number):
            return self.size(number)
        return self.shared(("signed", number), 0, lambda: SizeOp(number))
