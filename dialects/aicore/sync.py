"""Flags and barriers. Nothing else orders two instructions, not even on one pipe."""

from typing import Self

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, Operation
from xdsl.irdl import irdl_op_definition, opt_prop_def, prop_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryWriteEffect

from ..common.operations import SlottedOp, item_at
from ..common.syntax import Item, expect_indices, parse_item, print_parts, require
from .hardware import CROSS_FLAG_IDS, FLAG_IDS, PIPES, Pipe, PipeAttr, Unit, has_flag
from .structure import require_in_kernel, unit_around

ALL_OF_KIND, BOTH_VECTORS, CUBE_AND_VECTORS, CUBE_AND_ONE_VECTOR = 0, 1, 2, 4
"""The modes of a cross-core flag."""


class SyncOp(SlottedOp):
    id = item_at(0)
    traits = traits_def(MemoryWriteEffect())

    def single_unit(self) -> Unit:
        require_in_kernel(self)
        unit = unit_around(self)
        require(unit is not Unit.MIX, f"in a mix kernel, {self.name} must be inside an aicore.on")
        assert unit is not None
        return unit

    def expect_id(self, count: int) -> None:
        expect_indices(self, self.items)
        id = self.id
        require(
            not isinstance(id, int) or 0 <= id < count,
            f"flag ids go from 0 to {count - 1}, not {id}",
        )


def _parse_id(parser: Parser) -> Item:
    parser.parse_keyword("id")
    return parse_item(parser)


class FlagOp(SyncOp):
    source = prop_def(PipeAttr)
    destination = prop_def(PipeAttr)

    def __init__(self, source: Pipe, destination: Pipe, id: Item):
        pipes: dict[str, Attribute] = {
            "source": PipeAttr(source),
            "destination": PipeAttr(destination),
        }
        super().__init__([id], properties=pipes)

    def is_between(self, a: Pipe, b: Pipe) -> bool:
        """In either direction."""
        return {self.source.data, self.destination.data} == {a, b}

    def verify_(self) -> None:
        unit = self.single_unit()
        source = self.source.data
        destination = self.destination.data
        require(
            has_flag(unit, source, destination),
            f"a {unit} core has no flag from {source} to {destination}",
        )
        self.expect_id(FLAG_IDS)

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        source = parser.parse_str_enum(Pipe)
        parser.parse_punctuation("->")
        return cls(source, parser.parse_str_enum(Pipe), _parse_id(parser))

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, f" {self.source.data} -> {self.destination.data} id ", self.id)


@irdl_op_definition
class SetFlagOp(FlagOp):
    """Sets a one-bit flag once all earlier work of the source pipe is complete. It blocks nothing.

    The previous set of this flag must have been waited for, and no flag may outlive a launch.

    Between `m` and `fix`, `per_block` stands for the chip's unit flag, a bit for each 512 bytes of
    L0C: the instruction after the wait follows the one before the set block by block.

        aicore.set_flag mte2 -> v id 0
    """

    name = "aicore.set_flag"
    per_block = opt_prop_def(UnitAttr)

    def verify_(self) -> None:
        super().verify_()
        require(
            self.per_block is None or self.is_between(Pipe.M, Pipe.FIX),
            "only a flag between m and fix can be per_block",
        )

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        op = super().parse_syntax(parser)
        op.per_block = UnitAttr() if parser.parse_optional_keyword("per_block") else None
        return op

    def print_syntax(self, printer: Printer) -> None:
        super().print_syntax(printer)
        printer.print_string("" if self.per_block is None else " per_block")


@irdl_op_definition
class WaitFlagOp(FlagOp):
    """Blocks the destination pipe until the flag is set, then clears it.

    aicore.wait_flag mte2 -> v id 0
    """

    name = "aicore.wait_flag"


@irdl_op_definition
class PipeBarrierOp(SyncOp):
    """Earlier instructions of the pipe complete before later ones start. `all` drains the core.

    aicore.pipe_barrier v
    """

    name = "aicore.pipe_barrier"
    pipe = prop_def(PipeAttr)

    def __init__(self, pipe: Pipe):
        super().__init__([], properties={"pipe": PipeAttr(pipe)})

    def verify_(self) -> None:
        if self.pipe.data is Pipe.ALL:
            require_in_kernel(self)
        else:
            unit = self.single_unit()
            require(
                self.pipe.data in PIPES[unit][1:],
                f"a {unit} core has no barrier for {self.pipe.data}",
            )

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        return cls(parser.parse_str_enum(Pipe))

    def print_syntax(self, printer: Printer) -> None:
        printer.print_string(f" {self.pipe.data}")


@irdl_op_definition
class SetCrossFlagOp(SyncOp):
    """Signals other cores once all earlier work of the pipe is complete.

    When every sender has signalled, each receiver's counter for the id goes up by 1, to at most 15.
    Mode 0 goes from all launched cores of this kind to each of them, and mode 1 from a group's
    vector cores to each of them. Mode 2 goes from a cube core to its vector cores, or back.
    Mode 4, on a target with `pipe_flags`, goes from a cube core to one vector core, or back. The
    cube core's ids 16 to 31 are then the second vector core's 0 to 15.

        aicore.set_cross_flag fix mode 2 id 0
    """

    name = "aicore.set_cross_flag"
    pipe = prop_def(PipeAttr)

    def __init__(self, pipe: Pipe, mode: int, id: Item):
        super().__init__([id, mode], properties={"pipe": PipeAttr(pipe)})

    @property
    def mode(self) -> int:
        return self.numbers[1]

    def verify_(self) -> None:
        unit = self.single_unit()
        require(self.pipe.data in PIPES[unit], f"a {unit} core cannot signal from {self.pipe.data}")
        modes = {Unit.VECTOR: (0, 1, 2, 4), Unit.CUBE: (0, 2, 4), Unit.COMBINED: (0,)}.get(unit, ())
        require(self.mode in modes, f"a {unit} core has no cross-core mode {self.mode}")
        self.expect_id(self.id_count)

    @property
    def id_count(self) -> int:
        is_wide = self.mode == CUBE_AND_ONE_VECTOR and unit_around(self) is Unit.CUBE
        return CROSS_FLAG_IDS * (1 + is_wide)

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        pipe = parser.parse_str_enum(Pipe)
        parser.parse_keyword("mode")
        return cls(pipe, parser.parse_integer(), _parse_id(parser))

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, f" {self.pipe.data} mode {self.mode} id ", self.id)


@irdl_op_definition
class WaitCrossFlagOp(SyncOp):
    """Stops issue to every pipe until the counter is above 0, then lowers it. Queued work goes on.

    On a target with `pipe_flags` it may name a pipe, and then blocks only that one. A cube core's
    wait for an id from 16 on names one, if only `s`.

        aicore.wait_cross_flag id 0
    """

    name = "aicore.wait_cross_flag"
    pipe = opt_prop_def(PipeAttr)

    def __init__(self, id: Item, pipe: Pipe | None = None):
        super().__init__([id], properties={} if pipe is None else {"pipe": PipeAttr(pipe)})

    @property
    def id_count(self) -> int:
        return CROSS_FLAG_IDS * (1 + (self.pipe is not None and unit_around(self) is Unit.CUBE))

    def verify_(self) -> None:
        unit = self.single_unit()
        if self.pipe is not None:
            require(self.pipe.data in PIPES[unit], f"a {unit} core has no pipe {self.pipe.data}")
        self.expect_id(self.id_count)

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        pipe = parser.parse_optional_keyword_in(list(map(str, Pipe)))
        return cls(_parse_id(parser), None if pipe is None else Pipe(pipe))

    def print_syntax(self, printer: Printer) -> None:
        pipe = "" if self.pipe is None else f" {self.pipe.data}"
        print_parts(printer, f"{pipe} id ", self.id)


SYNC: list[type[Operation]] = [
    SetFlagOp,
    WaitFlagOp,
    PipeBarrierOp,
    SetCrossFlagOp,
    WaitCrossFlagOp,
]
