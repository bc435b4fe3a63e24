"""What `sfumato-opt --list-passes` prints."""

import dataclasses
import inspect
from collections.abc import Iterable

from xdsl.passes import ModulePass


def list_passes(steps: Iterable[type[ModulePass]]) -> str:
    lines: list[str] = []
    for step in sorted(steps, key=lambda step: step.name):
        summary = inspect.cleandoc(step.__doc__ or "").split("\n\n")[0]
        lines.append(f"{step.name:<30} {' '.join(summary.split())}")
        if options := options_of(step):
            lines.append(f"{'':<30} options: {', '.join(options)}")
    return "\n".join(lines)


def options_of(step: type[ModulePass]) -> list[str]:
    """Each option's name, with its default if that is a number, a word or a truth value."""
    options: list[str] = []
    for option in dataclasses.fields(step):
        name = option.name.replace("_", "-")
        default: object = option.default
        has_default = isinstance(default, int | float | str)
        options.append(f"{name}={str(default).lower()}" if has_default else name)
    return options
