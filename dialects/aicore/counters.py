"""Counters in global memory, with which any cores can wait for any others.

Each has a line of L2 to itself. All are 0 at the start of a launch, and must be 0 at its end.
"""

from typing import Self

from xdsl.ir import Operation
from xdsl.irdl import irdl_op_definition
from xdsl.parser import Parser
from xdsl.printer import Printer

from ..common.operations import item_at
from ..common.syntax import Item, expect_indices, parse_item, print_parts, require
from .hardware import COUNTER_IDS, MAX_COUNT
from .structure import require_in_kernel, unit_around
from .sync import SyncOp


class CounterOp(SyncOp):
    def __init__(self, id: Item):
        super().__init__([id])

    @property
    def register_writes(self) -> int:
        """The scalar operations around it, which find the counter or the expected count."""
        return 2

    def verify_(self) -> None:
        require_in_kernel(self)
        unit = unit_around(self)
        require(
            unit is not None and unit.is_core,
            f"{self.name} runs on an AI Core, not on the {unit}",
        )
        expect_indices(self, self.items)
        id = self.id
        require(
            not isinstance(id, int) or 0 <= id < COUNTER_IDS,
            f"counter ids go from 0 to {COUNTER_IDS - 1}, not {id}",
        )

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        parser.parse_keyword("id")
        return cls(parse_item(parser))

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " id ", self.id)


def _expect_count(what: str, count: Item) -> None:
    require(
        not isinstance(count, int) or 0 <= count <= MAX_COUNT,
        f"{what} must be from 0 to {MAX_COUNT}, not {count}",
    )


@irdl_op_definition
class RaiseCounterOp(CounterOp):
    """The scalar unit adds 1 to a counter with an atomic store, and waits for that.

    It does not wait for the other pipes. To announce their stores, put a `pipe_barrier all` first.

        aicore.raise_counter id 3
    """

    name = "aicore.raise_counter"


@irdl_op_definition
class ExpectCounterOp(CounterOp):
    """Adds to the number of raises that this core's waits for the counter ask for.

    Each core keeps that number for itself, from 0 at the start of the launch. So a counter can
    serve every layer of a model: it counts on, and so does the number.

        aicore.expect_counter id 3 raises 24
    """

    name = "aicore.expect_counter"
    raises = item_at(1)

    def __init__(self, id: Item, raises: Item):
        SyncOp.__init__(self, [id, raises])

    def verify_(self) -> None:
        super().verify_()
        _expect_count("the number of raises", self.raises)

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        parser.parse_keyword("id")
        id = parse_item(parser)
        parser.parse_keyword("raises")
        return cls(id, parse_item(parser))

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " id ", self.id, " raises ", self.raises)


@irdl_op_definition
class WaitCounterOp(CounterOp):
    """Polls a counter past the data cache until it has all the raises that this core expects.

    The core issues nothing meanwhile, but queued work goes on. If it expects none, it skips that.
    The count must single its raises out: each later raise must be ordered after all of them.

    After a poll that fails, it idles for `pause` cycles. Without that, many cores would ask for the
    line faster than L2 serves it, and hold up all else in its slice.

        aicore.wait_counter id 3 pause 120
    """

    name = "aicore.wait_counter"
    pause = item_at(1)

    def __init__(self, id: Item, pause: Item = 0):
        SyncOp.__init__(self, [id, pause])

    def verify_(self) -> None:
        super().verify_()
        _expect_count("a pause", self.pause)

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        parser.parse_keyword("id")
        id = parse_item(parser)
        return cls(id, parse_item(parser) if parser.parse_optional_keyword("pause") else 0)

    def print_syntax(self, printer: Printer) -> None:
        super().print_syntax(printer)
        if self.pause != 0:
            print_parts(printer, " pause ", self.pause)


@irdl_op_definition
class ResetCounterOp(CounterOp):
    """The scalar unit stores 0 to a counter, for the next launch, and waits for that.

    It must be ordered after all of this launch's raises of the counter, and all waits for it.

        aicore.reset_counter id 3
    """

    name = "aicore.reset_counter"


COUNTERS: list[type[Operation]] = [RaiseCounterOp, ExpectCounterOp, WaitCounterOp, ResetCounterOp]
