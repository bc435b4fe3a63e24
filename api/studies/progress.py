"""How a study says what it is doing."""

from collections.abc import Callable

OnProgress = Callable[[int, int], None]
"""Is told how many parts of the work are done, and how many there are."""
