"""Shorthands for the tests that launch Triton kernels."""

import numpy as np

import sfumato


def launch(kernel, grid, *args, **constexprs):
    report = sfumato.simulate(kernel)[grid](*args, **constexprs)
    assert report.race_check == "clean"
    return report


def floats(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def integers(low, high, *shape, dtype=np.int32, seed=0):
    return np.random.default_rng([seed, *shape]).integers(low, high, shape).astype(dtype)


def assert_close(actual, expected, tolerance=1e-5):
    """The tolerance is a fraction of the largest finite magnitude."""
    expected = np.asarray(expected, np.float64)
    allowed = tolerance * np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual.astype(np.float64), expected, rtol=0, atol=allowed)
