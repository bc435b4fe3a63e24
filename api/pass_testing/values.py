"""The inputs that a case runs on, and whether its outputs are right."""

from collections.abc import Iterator, Mapping

import numpy as np

from ...dialects.common.elements import Array, Element

WITH_INFINITIES = "inputs with infinities and zeros"
_TIMES_THE_PLAIN_ERROR = 4
_F32_ERROR = 2e-5
_NARROW_ROUNDINGS = 2
"""An output may be off by so many roundings of the program's narrowest type."""


def _is_float(array: Array) -> bool:
    element = Element.of(array.dtype)
    return element is not None and element.is_float


def input_sets(seeded: Mapping[str, Array]) -> Iterator[tuple[str, dict[str, Array]]]:
    """The seeded inputs, and then copies with a few special values in each input of floats."""
    yield "seeded inputs", dict(seeded)
    if not any(map(_is_float, seeded.values())):
        return
    specials = {"inputs with NaN": [np.nan], WITH_INFINITIES: [np.inf, -np.inf, 0.0, -0.0]}
    for title, numbers in specials.items():
        inputs = dict(seeded)
        for name, array in seeded.items():
            if _is_float(array) and array.size:
                # Most rows stay ordinary, since one such value spoils all of a sum.
                count = max(array.size // (4 * max(array.shape[-1:], default=1)), len(numbers))
                places = np.random.default_rng(list(name.encode())).integers(array.size, size=count)
                inputs[name] = array.copy()
                inputs[name].reshape(-1)[places] = np.resize(numbers, count)
        yield title, inputs


def difference(
    name: str, actual: Array, plain: Array, expected: Array, epsilon: float, has_infinities: bool
) -> str | None:
    """Says how an output is wrong, if it is.

    `plain` is the output without the plugin, and `expected` is the evaluator's. An element is right
    if it is near either. `epsilon` is that of the narrowest float type in the program.
    """
    if actual.shape != expected.shape or actual.dtype != plain.dtype:
        wanted = f"{plain.dtype}{list(expected.shape)}"
        return f"output '{name}' is {actual.dtype}{list(actual.shape)}, not {wanted}"
    is_float = _is_float(actual)
    actual, plain, expected = (x.astype(np.float64) for x in (actual, plain, expected))
    allowed = 0.0
    both = np.isfinite(plain) & np.isfinite(expected)
    if is_float and both.any():
        # A few huge elements, such as quotients by almost 0, must not excuse all the others.
        magnitudes = np.maximum(
            np.abs(np.where(both, expected, 0)), np.quantile(np.abs(expected[both]), 0.99)
        )
        errors = np.abs(plain[both] - expected[both]) / np.maximum(magnitudes[both], 1e-30)
        floor = max(_F32_ERROR, _NARROW_ROUNDINGS * epsilon)
        allowed = (_TIMES_THE_PLAIN_ERROR * errors.max() + floor) * magnitudes

    def agrees(other: Array) -> Array:
        with np.errstate(invalid="ignore"):
            is_near = (actual == other) | (np.abs(actual - other) <= allowed)
        if has_infinities:  # The order of a sum decides between an infinity and NaN.
            return (
                is_near
                | (np.isnan(actual) & ~np.isfinite(other))
                | (np.isnan(other) & np.isinf(actual))
            )
        return is_near | (np.isnan(actual) & np.isnan(other))

    wrong = ~(agrees(expected) | agrees(plain))
    if not wrong.any():
        return None
    first = tuple(int(index) for index in np.argwhere(wrong)[0])
    return (
        f"{np.count_nonzero(wrong)} of the {wrong.size} elements of output '{name}' are wrong: "
        f"element {list(first)} is {actual[first]:.7g}, but should be {expected[first]:.7g}"
    )
