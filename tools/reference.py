"""Prints docs/reference.md, from the docstrings of the operations and passes."""

import inspect
import re
import sys
import textwrap
from typing import Any

from xdsl.ir import Dialect

from ..dialects import aicore, graph, model, tile
from ..dialects.aicore import instruction, transfers, vector
from ..dialects.common.syntax import ABSENT
from .opt.listing import options_of
from .universe import UNIVERSE

_DIALECTS: list[tuple[Dialect, list[Any]]] = [
    (model.Model, [model]),
    (graph.Graph, [graph, graph.ElementwiseOp, graph.CompositeOp, graph.ScheduleAttr]),
    (tile.Tile, [tile, tile.ElementwiseOp]),
    (aicore.AICore, [aicore, instruction, transfers, vector]),
]
_LABELS = {
    "ElementwiseOp": "An elementwise operation: ",
    "CompositeOp": "A composite: ",
    "ScheduleAttr": "### `#graph.schedule`\n\n",
}
_EXAMPLE = re.compile(r"\s+\S|%\w|(model|graph|tile|aicore|scf|builtin)\.\w+ ")


def _markdown(documented: Any) -> str:
    paragraphs = inspect.cleandoc(documented.__doc__ or "").split("\n\n")
    return "\n\n".join(
        f"```mlir\n{textwrap.dedent(text)}\n```" if index and _EXAMPLE.match(text) else text
        for index, text in enumerate(paragraphs)
    )


def _tables(op: type[aicore.Instruction]) -> str:
    def field(spec: instruction.Field) -> str:
        default = "" if spec.default in (None, ABSENT) else f", default {spec.default}"
        return f"`{spec.name}` ({spec.low} to {spec.high}{default})"

    roles = ", ".join(f"{role.name} in {' or '.join(role.memories)}" for role in op.ROLES)
    types = ", ".join(" to ".join(types) for types in op.TYPES)
    fields = ", ".join(map(field, op.FIELDS)) or "none"
    lines = [f"- Addresses: {roles}.", f"- Fields: {fields}."]
    return "\n".join(lines + ([f"- Types: {types}."] if types else []))


def reference() -> str:
    parts = ["# Reference", "`make docs` generates this page from the docstrings.", "## Passes"]
    for name, load in UNIVERSE.all_passes.items():
        step = load()
        parts += [f"### `{name}`", _markdown(step)]
        if options := [f"`{option}`" for option in options_of(step)]:
            parts.append(f"Options: {', '.join(options)}.")
    for dialect, introductions in _DIALECTS:
        parts.append(f"## The {dialect.name} dialect")
        for source in introductions:
            parts.append(_LABELS.get(source.__name__, "") + _markdown(source))
        for op in dialect.operations:
            parts += [f"### `{op.name}`", _markdown(op)]
            parts += [_tables(op)] if issubclass(op, aicore.Instruction) else []
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    sys.stdout.write(reference())
