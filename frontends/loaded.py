import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from ..dialects import graph
from ..dialects.elements import Array
from .llama.checkpoint import Checkpoint


def digest_of(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]


@dataclass(frozen=True)
class Model:
    """IR of any level, and the weights that it names."""

    module: ModuleOp
    weights: Mapping[str, Array]
    checkpoint: Checkpoint | None = None
    """Where a language model came from, which `generate` needs."""
    source_digest: str | None = None
    """Of what the user gave, without the weights' values. Unlike the IR, it outlasts a release."""

    @property
    def fingerprint(self) -> str:
        return self.source_digest or digest_of(str(self.module).encode())

    def evaluate(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """The outputs by the float64 NumPy evaluator, which takes the graph level only."""
        return graph.evaluate(self.module, inputs, self.weights)
