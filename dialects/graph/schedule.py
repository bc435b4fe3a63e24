"""The attribute that says how a fusion becomes a kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ..common.syntax import parse_integers

TILE_SIDES = {"vector": 2, "matmul": 3, "attention": 2}
Tile = tuple[int, ...]


@dataclass(frozen=True)
class Schedule:
    """The fields of a `ScheduleAttr`, which describes them."""

    kind: str
    tile: Tile
    step: Literal["whole", "auto"] = "whole"
    splits: int | Literal["auto"] = 1
    l2: Literal["keep", "bypass", "auto"] = "auto"
    cores: int | Literal["auto"] = "auto"
    short_rows: tuple[Tile, ...] = ()
    stagger: int | Literal["auto"] = 1
    tall_tiles: tuple[Tile, ...] = ()

    def broken_rule(self) -> str | None:
        if self.kind not in TILE_SIDES:
            return f"a schedule's kind is vector, matmul or attention, not {self.kind}"
        sides = TILE_SIDES[self.kind]
        for tile in (self.tile, *self.short_rows, *self.tall_tiles):
            if len(tile) != sides:
                return f"a {self.kind} tile has {sides} sides, not {len(tile)}"
            if not all(isinstance(side, int) and 0 < side < 2**31 for side in list[object](tile)):
                return f"a tile's sides must be positive whole numbers, not {list(tile)}"
        counts = {"splits": self.splits, "cores": self.cores, "stagger": self.stagger}
        for name, count in counts.items():
            if count != "auto" and not (type(count) is int and 0 < count < 2**31):
                return f"{name} must be auto or a positive whole number, not {count}"
        if self.step not in ("whole", "auto"):
            return f"step must be whole or auto, not {self.step}"
        if self.l2 not in ("keep", "bypass", "auto"):
            return f"l2 must be keep, bypass or auto, not {self.l2}"
        if self.kind == "matmul" and (self.splits != 1 or self.l2 == "bypass"):
            return "a matmul neither bypasses L2 nor has splits; graph-plan-matmuls splits its k"
        if self.short_rows and self.kind == "attention":
            return "attention has no short_rows"
        if self.stagger != 1 and self.kind != "matmul":
            return "only a matmul schedule has a stagger"
        if self.tall_tiles and (self.kind, self.step) != ("matmul", "auto"):
            return "only a matmul schedule whose step is auto has tall_tiles"
        return None


@irdl_attr_definition
class ScheduleAttr(Data[Schedule]):
    """How a fusion is cut into tiles, and how those are shared among the cores.

        #graph.schedule<vector, tile = [8, 512], step = whole, splits = 1, l2 = keep, cores = auto>

    The kind is `vector`, `matmul` or `attention`, and must suit the fusion. Only `tile` must be
    given. A field that is `auto` is worked out for each launch, from its sizes.

    - `tile`: rows and columns, or a matmul's m, n and k, or attention's queries and keys.
    - `step`: `whole` takes that tile as it is. `auto` takes it as the largest, and shrinks it until
      the work spreads evenly over the cores. The default is `whole`.
    - `splits`: at most this many cores share a long row, or the keys of a query. The default is 1.
      Attention takes up to 24. A vector kernel needs a reduction that outruns its tile.
    - `l2`: `keep` sends every transfer through L2. `bypass` does not, for a vector kernel's whole
      tiles and attention's keys and values. `auto` bypasses L2 where the data would not stay there,
      and for a grouped matmul's matrix that only one run reads.
    - `cores`: at most this many vector cores or, with a matmul, cube cores. `auto` leaves the count
      to the function's `graph.working_cores`.
    - `short_rows`: further tiles for rows of a named length. A launch takes the first that holds a
      whole row, and `tile` if none does. A matmul takes the first that holds all its rows, as it
      is.
    - `tall_tiles`: further largest tiles of a matmul, each with more rows than the one before. A
      launch takes the cheapest. Otherwise one row more than `tile` holds would load the right
      operand twice.
    - `stagger`: a matmul's tiles start their sums at this many places along k, and wrap around.
      Cores that share an operand then do not ask for the same lines at once. The default is 1.
    """

    name = "graph.schedule"

    @classmethod
    def of(cls, kind: str, tile: Tile | list[int], **fields: Any) -> Self:
        return cls(Schedule(kind, tuple(tile), **fields))

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Schedule:
        start = parser.pos
        fields: dict[str, Any] = {}
        with parser.in_angle_brackets():
            kind = _parse_word(parser, "a kind of schedule")
            while parser.parse_optional_punctuation(","):
                name_at = parser.pos
                name = _parse_word(parser, "a field of the schedule")
                if name not in _FIELDS or name in fields:
                    parser.raise_error(f"a schedule has {', '.join(_FIELDS)} once each", name_at)
                parser.parse_punctuation("=")
                fields[name] = _parse_field(parser, name)
        if "tile" not in fields:
            parser.raise_error("a schedule needs a tile", start)
        schedule = Schedule(kind, **fields)
        if (rule := schedule.broken_rule()) is not None:
            parser.raise_error(rule, start)
        return schedule

    def print_parameter(self, printer: Printer) -> None:
        schedule = self.data
        parts = [schedule.kind, f"tile = {list(schedule.tile)}", f"step = {schedule.step}"]
        if schedule.kind != "matmul":
            parts += [f"splits = {schedule.splits}", f"l2 = {schedule.l2}"]
        elif schedule.l2 != "auto":
            parts.append(f"l2 = {schedule.l2}")
        parts.append(f"cores = {schedule.cores}")
        if schedule.tall_tiles:
            parts.append(f"tall_tiles = {[list(tile) for tile in schedule.tall_tiles]}")
        if schedule.short_rows:
            parts.append(f"short_rows = {[list(tile) for tile in schedule.short_rows]}")
        if schedule.stagger != 1:
            parts.append(f"stagger = {schedule.stagger}")
        printer.print_string(f"<{', '.join(parts)}>")


_FIELDS = ("tile", "step", "splits", "l2", "cores", "short_rows", "stagger", "tall_tiles")


def _parse_word(parser: AttrParser, what: str) -> str:
    return parser.expect(parser.parse_optional_identifier, f"expected {what}")


def _parse_field(parser: AttrParser, name: str) -> object:
    def parse_tile() -> Tile:
        return tuple(parse_integers(parser))

    if name == "tile":
        return parse_tile()
    if name in ("short_rows", "tall_tiles"):
        return tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parse_tile))
    number = parser.parse_optional_integer(allow_boolean=False)
    return _parse_word(parser, "a word or a number") if number is None else number


Schedules = Schedule | ScheduleAttr | Sequence[Schedule]
"""One schedule for a whole fusion, or one for each part of its concat."""


def as_schedules(given: Schedules) -> list[Schedule]:
    if isinstance(given, ScheduleAttr):
        return [given.data]
    return [given] if isinstance(given, Schedule) else list(given)
