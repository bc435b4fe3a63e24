"""Says which unit computes an integer, and which expressions can be cut into tiles for free."""

from ..blocks.builder import number_of
from ..blocks.nodes import (
    INTEGER,
    LARGE_CONSTANT,
    Apply,
    Dot,
    Load,
    Node,
    Reduce,
    Variable,
    is_applied,
)
from .context import Context
from .held import InTile
from .scalar_code import is_scalar_code

_NOT_ON_THE_VECTOR_UNIT = ("div", "rem", "wide_shl")


class Routing:
    def __init__(self) -> None:
        self._needs_scalar_unit: dict[Node, bool] = {}
        self._needs_a_tile: dict[Node, bool] = {}

    def is_for_the_scalar_unit(self, node: Node, has_several_elements: bool) -> bool:
        if not is_scalar_code(node):
            return False
        if self._must_be_scalar(node):
            return True
        return not has_several_elements and not self._reads_a_tile(node)

    def _reads_a_tile(self, node: Node) -> bool:
        if node not in self._needs_a_tile:
            reads = (
                [self._reads_a_tile(x) for x in node.operands] if is_scalar_code(node) else [True]
            )
            self._needs_a_tile[node] = any(reads) and not isinstance(node, Load)
        return self._needs_a_tile[node]

    def is_better_read_from_a_tile(self, node: Node) -> bool:
        """A choice between tiles shows no strides, so scalar code should read only its result."""
        is_choice = (
            is_applied(node, "where") and bool(node.shape) and not self._must_be_scalar(node)
        )
        return is_choice and self._reads_a_tile(node)

    def _must_be_scalar(self, node: Node) -> bool:
        """The vector unit lacks the function, or its 32 bits would overflow."""
        if node not in self._needs_scalar_unit:
            self._needs_scalar_unit[node] = (
                isinstance(node, Apply)
                and is_scalar_code(node)
                and (
                    _lacks_an_instruction(node)
                    # It saves a pass over the elements, and the operand may need more than 32 bits.
                    or any(x.shape == node.shape and self._must_be_scalar(x) for x in node.operands)
                )
            )
        return self._needs_scalar_unit[node]

    @staticmethod
    def is_streamed(node: Node, context: Context) -> bool:
        """Whether it is elementwise on the cube's results, so that smaller tiles cost nothing."""
        pending = [node]
        seen = {node}
        for inner in pending:
            is_in_a_tile = isinstance(inner, Variable) and isinstance(context.held[inner], InTile)
            if inner.shape and (is_in_a_tile or isinstance(inner, Reduce)):
                return False
            if inner.shape and not isinstance(inner, Dot):
                pending += [x for x in inner.operands if x not in seen]
                seen.update(inner.operands)
        return any(isinstance(x, Dot) or x in context.axes.sums for x in seen)


def _lacks_an_instruction(node: Apply) -> bool:
    numbers = [number_of(x) or 0 for x in node.operands if x.element is INTEGER]
    if node.function in _NOT_ON_THE_VECTOR_UNIT or not all(-(2**31) <= x < 2**31 for x in numbers):
        return True
    if node.function in ("shl", "shr"):
        return not 0 <= numbers[1] < 32
    is_hash = node.function == "mul" and any(abs(x) >= LARGE_CONSTANT for x in numbers)
    return is_hash
