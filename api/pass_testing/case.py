from collections.abc import Mapping
from dataclasses import dataclass, field

from ...frontends.loaded import Model


@dataclass(frozen=True)
class Case:
    """A model, and the sizes to run it at."""

    name: str
    model: Model
    dims: Mapping[str, int] = field(default_factory=dict[str, int])
