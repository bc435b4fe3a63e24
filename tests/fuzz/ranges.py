"""An array from onnxruntime, with the range in which a right result can lie."""

from dataclasses import dataclass

import numpy as np

_WIDEST_SHARE = 0.25
_NEGLIGIBLE_WIDTH = 1e-5


class Rejected(Exception):
    """The step does not apply here, or its result could not be judged."""


def require(condition):
    if not np.all(condition):
        raise Rejected


def same(a, b):
    """For each element, whether the two are equal or both NaN."""
    return (a == b) | ((a != a) & (b != b))


@dataclass(frozen=True)
class Range:
    """Floats are held as f32. For all but finite floats, the three arrays are equal."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @staticmethod
    def exactly(value):
        return Range(value, value, value)

    @property
    def is_float(self):
        return self.value.dtype.kind == "f"

    @property
    def exact(self):
        """For each element, whether it has only one right value."""
        return same(self.low, self.high)

    @property
    def radius(self):
        farthest = np.maximum(self.high - self.value, self.value - self.low)
        return np.where(self.exact, np.float32(0), farthest)

    @property
    def magnitude(self):
        """The absolute values, with 0 for what is not finite."""
        return np.where(np.isfinite(self.value), np.abs(self.value), np.float32(0))

    @property
    def has_certain_sign(self):
        return self.exact | (self.low > 0) | (self.high < 0)

    def including(self, *others):
        """The range that also holds these arrays."""
        low = self.low
        high = self.high
        for other in others:
            is_finite = np.isfinite(other) & np.isfinite(self.value) & self.is_float
            require(is_finite | same(other, self.value))
            low = np.asarray(np.minimum(low, other), self.value.dtype)
            high = np.asarray(np.maximum(high, other), self.value.dtype)
        return Range(self.value, low, high)

    def widened(self, radius):
        radius = np.where(np.isfinite(self.value), radius, 0).astype(np.float32)
        return self.including(self.low - radius, self.high + radius)

    def rounded(self, dtype):
        arrays = (self.value, self.low, self.high)
        return Range(*(array.astype(dtype).astype(np.float32) for array in arrays))

    def perhaps_rounded(self, dtype):
        """A tensor is rounded if it goes to memory, and is not if it stays inside a kernel."""
        rounded = self.rounded(dtype)
        return self.including(rounded.low, rounded.high)

    def is_narrow(self):
        """Whether a wrong result would show: most elements are known to a part of themselves."""
        allowed = _WIDEST_SHARE * self.magnitude + _NEGLIGIBLE_WIDTH
        narrow = self.exact | (self.high - self.low <= allowed)
        return 2 * np.count_nonzero(narrow) >= narrow.size

    def holds(self, array):
        """For each element of the array, whether it is right."""
        return same(array, self.value) | ((self.low <= array) & (array <= self.high))
