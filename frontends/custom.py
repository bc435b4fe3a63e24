"""Operations of a user's own: a composite, a .mlir file, or a function that launches kernels."""

import difflib
import os
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias, cast

from ..dialects.graph import CompositeOp
from ..errors import InputError
from .loaded import Model

Definition: TypeAlias = type[CompositeOp] | str | os.PathLike[str] | Callable[..., object]
Definitions: TypeAlias = Mapping[str, Definition]
"""By ONNX type, which outside the standard domain is `DOMAIN.TYPE`."""


def check_definitions(definitions: Definitions) -> None:
    for name, given in cast(Mapping[str, object], definitions).items():
        is_file = str(given).lower().endswith(".mlir")
        if type(given).__module__.startswith("triton."):
            raise InputError(
                f"the operation '{name}' is a Triton kernel; give a function that launches it, "
                "as docs/triton.md shows"
            )
        is_function = callable(given) and not isinstance(given, type)
        if not (
            is_file or is_function or (isinstance(given, type) and issubclass(given, CompositeOp))
        ):
            raise InputError(
                f"the operation '{name}' must be a subclass of CompositeOp, a .mlir file or a "
                f"function, not {given!r}"
            )


class WithLibrary(dict[str, Definition]):
    """Definitions that the user named for one model, joined with those that plugins offer.

    A plugin serves many models, so a model need not use what is in its library.
    """

    def __init__(self, named: Definitions, library: Definitions):
        super().__init__({**library, **named})
        self.optional = library.keys() - named.keys()


def refuse_unused(definitions: Definitions, model: Model) -> None:
    """Refuse a definition that has no effect on the model, such as one with a misspelt name."""
    optional = definitions.optional if isinstance(definitions, WithLibrary) else set[str]()
    for name, given in definitions.items():
        if name in optional or name in model.node_types:
            continue
        # IR text uses a composite by the composite's own name, and so may an operation's file.
        if isinstance(given, type) and any(isinstance(op, given) for op in model.module.walk()):
            continue
        if model.source is None:
            raise InputError(
                f"the operation '{name}' is defined, but only an ONNX model has nodes to define"
            )
        similar = difflib.get_close_matches(name, sorted(model.node_types), n=1)
        hint = f"; did you mean '{similar[0]}'?" if similar else ""
        raise InputError(f"the operation '{name}' is defined, but the model has no such node{hint}")


def composites(definitions: Definitions) -> Sequence[type[CompositeOp]]:
    return list(dict.fromkeys(x for x in definitions.values() if isinstance(x, type)))
