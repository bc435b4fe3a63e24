"""The lines that a stencil's tile loads."""

from ...dialects.common.windows import WindowAxis


def phases(across: WindowAxis) -> dict[int, list[tuple[int, int]]]:
    """A line is loaded once for each remainder that a window's positions leave by the step.

    For each remainder, this gives its positions, each with the row at which it starts in the load.
    """
    found: dict[int, list[tuple[int, int]]] = {}
    for position in range(across.window):
        row, remainder = divmod(position * across.dilation, across.step)
        found.setdefault(remainder, []).append((position, row))
    return found


def halo(positions: list[tuple[int, int]]) -> int:
    """How many more rows a phase loads than its tile has."""
    return max(row for _, row in positions)
