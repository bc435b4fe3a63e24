"""Operations of a user's own: a composite, or a .mlir file whose function stands for a node."""

import os
from collections.abc import Mapping, Sequence
from typing import TypeAlias, cast

from ..dialects.graph import CompositeOp
from ..errors import InputError

Definition: TypeAlias = type[CompositeOp] | str | os.PathLike[str]
Definitions: TypeAlias = Mapping[str, Definition]
"""By ONNX type, which outside the standard domain is `DOMAIN.TYPE`."""


def check_definitions(definitions: Definitions) -> None:
    for name, given in cast(Mapping[str, object], definitions).items():
        is_file = str(given).lower().endswith(".mlir")
        if not (is_file or (isinstance(given, type) and issubclass(given, CompositeOp))):
            raise InputError(
                f"the operation '{name}' must be a subclass of CompositeOp or a .mlir file, "
                f"not {given!r}"
            )


def composites(definitions: Definitions) -> Sequence[type[CompositeOp]]:
    return list(dict.fromkeys(x for x in definitions.values() if isinstance(x, type)))
