"""Compiling makes many small objects that live long, and Python's collector would keep walking
them all. Collecting less often saves a third of the time."""

import gc
from collections.abc import Generator
from contextlib import contextmanager

_ALLOCATIONS_BETWEEN_COLLECTIONS = 1_000_000


@contextmanager
def collecting_seldom() -> Generator[None]:
    usual = gc.get_threshold()
    gc.set_threshold(usual[0] and max(usual[0], _ALLOCATIONS_BETWEEN_COLLECTIONS), *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@contextmanager
def until_exit() -> Generator[None]:
    """For a command, which also need not collect anything on its way out."""
    try:
        with collecting_seldom():
            yield
    finally:
        gc.freeze()
