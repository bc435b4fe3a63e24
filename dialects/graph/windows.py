"""The view out of which convolutions and pooling are made."""

from typing import ClassVar

from xdsl.dialects.builtin import DenseArrayBase, IntegerType
from xdsl.irdl import irdl_op_definition, prop_def

from ..common import sizes
from ..common.sizes import Shape
from ..common.syntax import require
from .primitives import AlongAxis, ViewOp


@irdl_op_definition
class WindowsOp(ViewOp, AlongAxis):
    """Sliding windows over as many axes, from `axis` on, as there are `steps`.

    Those axes become the windows' places, followed by the positions in a window. Along each,
    position k of window i is element `i * step + k * dilation`. Windows stay inside the operand.

        %w = graph.windows %x axis 1 steps [2, 2] dilations [1, 1] : f32[batch, 4, 4, 3, 3, 64]
    """

    name = "graph.windows"
    steps = prop_def(DenseArrayBase[IntegerType])
    dilations = prop_def(DenseArrayBase[IntegerType])
    SETTINGS: ClassVar = {"axis": int, "steps": list, "dilations": list}

    @property
    def factors(self) -> tuple[int, ...]:
        return (*self.steps.get_values(), *self.dilations.get_values())

    def strides(self, of_operand: Shape) -> Shape:
        """The result's, given the operand's."""
        first = self.along
        end = self.along + len(self.steps)
        own = zip(2 * of_operand[first:end], self.factors, strict=True)
        return (*of_operand[:first], *(a * b for a, b in own), *of_operand[end:])

    def check(self) -> None:
        whole = self.input_type().shape
        shape = self.type.shape
        count = len(self.steps)
        first = self.expect_axis(self.along)
        end = self.along + count
        require(
            len(self.dilations) == count > 0
            and min(self.factors) > 0
            and end <= len(whole) == len(shape) - count
            and (*shape[:first], *shape[end + count :]) == (*whole[:first], *whole[end:]),
            "graph.windows needs a positive step and dilation, and two result axes, for each of "
            "its axes, and keeps the others",
        )
        for n, limit in enumerate(whole[first:end]):
            places = shape[first + n]
            positions = shape[end + n]
            last = (places - 1) * self.factors[n] + (positions - 1) * self.factors[count + n]
            require(
                0 in (places, positions) or sizes.surely_at_most(last + 1, limit),
                f"graph.windows reaches element {last} of an axis of size {limit}",
            )
