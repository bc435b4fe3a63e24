from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from ..dialects import graph
from ..dialects.elements import Array
from .llama.checkpoint import Checkpoint


@dataclass(frozen=True)
class Model:
    """IR of any level, and the weights that it names."""

    module: ModuleOp
    weights: Mapping[str, Array]
    checkpoint: Checkpoint | None = None
    """Where a language model came from, which `generate` needs."""

    def evaluate(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """The outputs by the float64 NumPy evaluator, which takes the graph level only."""
        return graph.evaluate(self.module, inputs, self.weights)
