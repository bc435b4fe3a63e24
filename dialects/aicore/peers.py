"""Counters between chips.

Each core has one for every other chip, which only the core of the same number there raises. They
count on through all the launches of a run, and each raise must have been waited for by its end.
"""

from typing import Self

from xdsl.ir import Operation, SSAValue
from xdsl.irdl import irdl_op_definition
from xdsl.parser import Parser
from xdsl.printer import Printer

from ..common.operations import item_at, operand_at
from ..common.syntax import Item, expect_indices, parse_item, parse_operand, print_parts, require
from .hardware import BufferType, Memory, memory_of
from .sync import SyncOp


class PeerOp(SyncOp):
    """It names the window that it guards, so that passes keep it in order with its transfers."""

    window = operand_at(0)
    chip = item_at(1)

    def __init__(self, window: SSAValue, chip: Item):
        super().__init__([window, chip])

    def verify_(self) -> None:
        unit = self.single_unit()
        require(unit.is_core, f"{self.name} runs on an AI Core, not on the {unit}")
        is_buffer = bool(self.operands) and isinstance(self.window.type, BufferType)
        require(
            is_buffer and memory_of(self.window) is Memory.GM,
            f"{self.name} needs a window in global memory",
        )
        expect_indices(self, [self.chip])

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        window = parse_operand(parser)
        parser.parse_keyword("chip")
        return cls(window, parse_item(parser))

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.window, " chip ", self.chip)


@irdl_op_definition
class RaisePeerOp(PeerOp):
    """Sends a raise to the core of the same number on that chip, and goes on before it arrives.

    It does not wait for the other pipes. To announce their stores, put a `pipe_barrier all` first.

        aicore.raise_peer %window chip 3
    """

    name = "aicore.raise_peer"


@irdl_op_definition
class WaitPeerOp(PeerOp):
    """Polls until the next raise from the core of the same number on that chip has arrived.

    The core issues nothing meanwhile, but queued work goes on.

        aicore.wait_peer %window chip 3
    """

    name = "aicore.wait_peer"


PEERS: list[type[Operation]] = [RaisePeerOp, WaitPeerOp]
