"""Lets a tensor pass through float64, which the chip lacks, if nothing computes with it there.

float64 holds every number that the chip can. So such a tensor keeps its own type, and the cast
back converts from that.
"""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.graph import GraphBuilder
from ...dialects.model import tensor_type
from .refusals import BeyondChip

_ONLY_READ = ("Cast", "Shape", "Size")
_ONLY_MOVE = (
    "Expand",
    "Flatten",
    "Gather",
    "Identity",
    "Reshape",
    "Slice",
    "Split",
    "Squeeze",
    "Transpose",
    "Unsqueeze",
)
REFUSAL = "the chip has no float64, so such a tensor can only be rearranged and cast back"


class Doubles:
    def __init__(self, build: GraphBuilder):
        self._build = build
        self._tensors: set[SSAValue] = set()

    def __contains__(self, value: object) -> bool:
        return isinstance(value, SSAValue) and value in self._tensors

    def of(self, x: SSAValue) -> SSAValue:
        """A view of `x` that the model takes for float64."""
        double = self.plain(x)
        self._tensors.add(double)
        return double

    def plain(self, x: SSAValue) -> SSAValue:
        """A view of `x` that the model takes for what it is."""
        return self._build.add(graph.ReshapeOp([x], tensor_type(x)))

    def pass_through(self, kind: str, inputs: Sequence[object]) -> bool:
        """Whether the results of such a node are float64 too. A node that computes is refused."""
        if kind in _ONLY_READ or not any(x in self for x in inputs):
            return False
        if kind not in _ONLY_MOVE:
            raise BeyondChip(REFUSAL)
        return True
