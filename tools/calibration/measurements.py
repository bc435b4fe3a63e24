"""Reads measured kernel times: a table of shapes, or one of msprof's summaries."""

import csv
import io
import json
import re
import statistics
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...api.storage.files import readable
from ...errors import InputError
from ...frontends.text_file import read_bytes
from .durations import decimal_mark, parse_duration
from .msprof import describe_task
from .task import Task, Unsupported, other_engine, squashed, task_of
from .tasks.catalogue import operation_named

MAX_FILE_BYTES = 2**30
_HEADER_LINES = 20
_DURATIONS = ("duration_us", "task duration(us)", "duration(us)")
_TIMES = ("_us", "(us)")
"""The endings of the columns whose cells show the file's decimal mark."""
_TYPE_COLUMNS = ("op type", "type")
_CORE_COLUMNS = ("accelerator core", "task type", "core type")
_PROFILE_COLUMNS = (
    *_DURATIONS[1:],
    *_TYPE_COLUMNS,
    *_CORE_COLUMNS,
    *(
        f"{side} {part}"
        for side in ("input", "output")
        for part in ("shapes", "data types", "formats")
    ),
)
_SPELLINGS = {
    re.sub(pattern, replacement, squashed(name)): name
    for name in _PROFILE_COLUMNS
    for pattern, replacement in (("^", ""), ("(?<!u)s$", ""), ("datatypes", "dtypes"))
    if name != "duration(us)"
}
"""A profile's columns, by the names that versions and exporters give them, without punctuation."""
_COLLECTIVE_COLUMNS = ("chips", "bytes")
_OPERAND_COLUMNS = ("dtype", "shape", "input shapes", "input data types")
_MICROSECONDS = ("us", "usec", "microsecond", "microseconds")
_OTHER_UNITS = ("ns", "nanoseconds", "ms", "milliseconds", "s", "seconds", "cycles")
_SUMMARY = re.compile(r"total|^sum\b|^summe|^gesamt|^average|^mean\b|^median|[\u5408\u603b]\u8ba1")


@dataclass(frozen=True)
class Measurement:
    line: int
    chip: str
    op: str
    dtype: str
    shape: Mapping[str, str]
    duration_us: float
    cube_cores: int | None = None
    timing: str = "device"
    cache: str = "unknown"
    has_label: bool = True
    """Whether the file itself gives `chip`. Otherwise that only tells sources apart."""
    folder: str | None = None
    """For a whole program: where `sfumato emit` wrote it."""
    digest: str = ""
    """Of the source of that program, if the row gives it."""
    task: Task | None = None
    """For a task of a profile that the table of shapes has no form for."""
    kind: str = ""
    """The operation as a profile spells it."""
    repeats_us: tuple[float, ...] = ()
    """The time of each of a profile's tasks with this shape. `duration_us` is their median."""

    @property
    def total_us(self) -> float:
        return sum(self.repeats_us) or self.duration_us

    def omitted(self, reason: str) -> "Omission":
        return Omission(self.kind or self.op, reason, self.total_us, len(self.repeats_us) or 1)

    @property
    def shape_text(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.shape.items())


@dataclass(frozen=True)
class Omission:
    """A row that is left out."""

    operation: str
    reason: str
    time_us: float
    tasks: int = 1
    is_compute: bool = True


@dataclass
class Measurements:
    rows: list[Measurement] = field(default_factory=list[Measurement])
    omissions: list[Omission] = field(default_factory=list[Omission])
    is_profile: bool = False

    @property
    def skipped(self) -> list[str]:
        """A reason for each row that is left out."""
        return [entry.reason for entry in self.omissions]


def read_measurements(path: Path) -> Measurements:
    found = Measurements()
    repeats: dict[object, list[Measurement]] = {}
    records = list(_records(path))
    mark = decimal_mark(
        cell for _, record in records for name, cell in record.items() if name.endswith(_TIMES)
    )
    for line, record in records:
        try:
            if _is_annotation(record):
                continue
            if "duration_us" in record:
                found.rows.append(_from_table(line, record, mark, path.parent))
                continue
            found.is_profile = True
            row = _from_msprof(line, record, mark, readable(path.stem))
            if isinstance(row, Omission):
                found.omissions.append(row)
            else:
                repeats.setdefault((row.op, row.dtype, row.shape_text), []).append(row)
        except ValueError as error:
            raise InputError(f"{path}:{line}: {error}") from None
    for rows in repeats.values():
        times = tuple(row.duration_us for row in rows)
        found.rows.append(replace(rows[0], duration_us=statistics.median(times), repeats_us=times))
    if not found.rows and not found.skipped:
        raise InputError(f"{path} has a header, but no measurements")
    return found


def _column_name(cell: str) -> str:
    # A micro sign has two code points, and in a file that is not UTF-8 it cannot be decoded.
    plain = re.sub("[\u00b5\u03bc\ufffd]", "u", cell.lower())
    name = " ".join(plain.split()).replace(" (", "(")
    return _SPELLINGS.get(squashed(name), name)


def _records(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows under the header, wherever that stands and whatever separates its cells."""
    data = read_bytes(path, MAX_FILE_BYTES)
    text = data.decode(json.detect_encoding(data), "replace")
    for delimiter in ",;\t|":
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        try:
            for cells in reader:
                header = [_column_name(cell) for cell in cells]
                if len(header) > 1 and not set(header).isdisjoint(_DURATIONS):
                    _expect_columns(path, header)
                    for row in reader:
                        if not any(map(str.strip, row)) or list(map(_column_name, row)) == header:
                            continue
                        yield reader.line_num, _record(f"{path}:{reader.line_num}", header, row)
                    return
                if reader.line_num >= _HEADER_LINES:
                    break
        except csv.Error as error:
            raise InputError(
                f"{path}:{reader.line_num}: this is not a valid CSV file: {error}"
            ) from None
    raise InputError(
        f"{path} has no header with a column duration_us, Task Duration(us) or Duration(us)"
    )


def _record(place: str, header: list[str], row: list[str]) -> dict[str, str]:
    cells = [cell.strip() for cell in row]
    if any(cells[len(header) :]):
        raise InputError(
            f"{place}: this row has {len(cells)} cells, but the header has {len(header)}; "
            "a cell that holds the separator needs quotes"
        )
    return dict(zip(header, cells + [""] * len(header), strict=False))


def _expect_columns(path: Path, header: list[str]) -> None:
    if "duration_us" in header:
        is_of_collectives = "shape" not in header and "bytes" in header
        needed = ["op", "dtype", *(_COLLECTIVE_COLUMNS if is_of_collectives else ["shape"])]
    else:
        kind = next((name for name in _TYPE_COLUMNS if name in header), _TYPE_COLUMNS[0])
        needed = [kind, "input shapes", "input data types", "output shapes", "output data types"]
    if missing := [name for name in needed if name not in header]:
        raise InputError(f"{path} has no column {', '.join(map(repr, missing))}")
    if twice := [name for name in (*needed, *_DURATIONS) if header.count(name) > 1]:
        raise InputError(f"{path} has two columns named '{twice[0]}'")


def _duration_cell(record: Mapping[str, str]) -> str:
    return next(record[name] for name in _DURATIONS if name in record)


def _is_annotation(record: Mapping[str, str]) -> bool:
    """Whether a row holds units, totals or a note, and so describes no kernel."""
    unit = _column_name(_duration_cell(record)).strip("[]()")
    if unit in _OTHER_UNITS:
        raise ValueError(f"this row gives the unit {unit}, but durations must be in microseconds")
    if unit in _MICROSECONDS:
        return True
    if any(record.get(name, "").strip("-") for name in _OPERAND_COLUMNS):
        return False
    op = next(record[name] for name in ("op", *_TYPE_COLUMNS) if name in record)
    return not op.strip("-") or not unit or _SUMMARY.search(op.lower()) is not None


def _choice(record: Mapping[str, str], column: str, *choices: str) -> str:
    value = record.get(column, "").lower() or choices[0]
    if value not in choices:
        raise ValueError(f"{column} is '{value}', but must be {' or '.join(choices)}")
    return value


def _shape_of_a_collective(record: Mapping[str, str]) -> str:
    entries: list[str] = []
    for column in _COLLECTIVE_COLUMNS:
        number = re.fullmatch(r"([1-9]\d{0,11})(?:[.,]0{0,2})?", record[column], re.ASCII)
        if number is None:
            raise ValueError(f"{column} is '{record[column]}', which is not a whole number above 0")
        entries.append(f"{column}={number[1]}")
    return " ".join(entries)


def _from_table(
    line: int, record: Mapping[str, str], mark: str | None, beside: Path
) -> Measurement:
    is_program = record["op"].lower() == "program"
    shape = record["shape"] if "shape" in record else _shape_of_a_collective(record)
    entries = [entry.partition("=") for entry in shape.lower().split()]
    if not (entries or is_program) or not all(key and value for key, _, value in entries):
        raise ValueError(f"the shape '{shape}' is not a list such as 'm=16 n=64 k=64'")
    cores = re.fullmatch(r"(\d*)(?:[.,]0*)?", record.get("cube_cores", ""))
    if cores is None:
        raise ValueError(f"cube_cores is '{record['cube_cores']}', which is not a whole number")
    return Measurement(
        line,
        record.get("chip") or "unnamed",
        record["op"].lower(),
        record["dtype"].lower(),
        {key: value for key, _, value in entries},
        parse_duration(record["duration_us"], mark),
        int(cores[1]) if cores[1] else None,
        _choice(record, "timing", "device", "host"),
        _choice(record, "cache", "unknown", "cold", "warm"),
        has_label=bool(record.get("chip")),
        folder=str(beside / record.get("folder", "")) if is_program else None,
        digest=record.get("digest", "").lower(),
    )


def _from_msprof(
    line: int, record: Mapping[str, str], mark: str | None, source: str
) -> Measurement | Omission:
    kind = next(record[name] for name in _TYPE_COLUMNS if name in record)
    core = next((record[name] for name in _CORE_COLUMNS if name in record), "")
    text = _duration_cell(record)
    if (engine := other_engine(kind, core)) is not None:
        return Omission(kind, engine, _time_or_zero(text, mark), is_compute=False)
    try:
        task = task_of(kind, record)
        op = operation_named(kind)
        if re.fullmatch(r"N/A|0+([.,]0*)?", text.upper()):
            raise Unsupported("no duration was recorded")
        sizes = describe_task(op, task)
    except Unsupported as reason:
        return Omission(kind, str(reason), _time_or_zero(text, mark))
    operands = {"in": ";".join(map(str, task.inputs)), "out": ";".join(map(str, task.outputs))}
    return Measurement(
        line,
        source,
        op,
        (*task.inputs, *task.outputs)[0].dtype,
        {key: str(value) for key, value in (sizes or operands).items()},
        parse_duration(text, mark),
        has_label=False,
        task=None if sizes else task,
        kind=kind,
    )


def _time_or_zero(text: str, mark: str | None) -> float:
    """The time of a task that is left out, where a bad cell need not stop the comparison."""
    try:
        return parse_duration(text, mark)
    except ValueError:
        return 0.0
