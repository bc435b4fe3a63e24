"""Reads measured kernel times: a table of shapes, or one of msprof's summaries."""

import csv
import io
import math
import re
import statistics
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...errors import InputError
from ...frontends.mlir import read_bytes
from .msprof import Unsupported, describe_task

MAX_FILE_BYTES = 2**30
_HEADER_LINES = 20
_DURATIONS = ("duration_us", "task duration(us)", "duration(us)")
_TYPE_COLUMNS = ("op type", "type")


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

    @property
    def shape_text(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.shape.items())


@dataclass
class Measurements:
    rows: list[Measurement] = field(default_factory=list[Measurement])
    skipped: list[str] = field(default_factory=list[str])
    """A reason for each row that is left out."""


def read_measurements(path: Path) -> Measurements:
    found = Measurements()
    repeats: dict[object, list[Measurement]] = {}
    for line, record in _records(path):
        try:
            if "duration_us" in record:
                found.rows.append(_from_table(line, record))
            else:
                row = _from_msprof(line, record, path.stem)
                repeats.setdefault((row.op, row.dtype, row.shape_text), []).append(row)
        except Unsupported as reason:
            found.skipped.append(str(reason))
        except ValueError as error:
            raise InputError(f"{path}:{line}: {error}") from None
    for rows in repeats.values():
        found.rows.append(
            replace(rows[0], duration_us=statistics.median(r.duration_us for r in rows))
        )
    if not found.rows and not found.skipped:
        raise InputError(f"{path} has a header, but no measurements")
    return found


def _decode(data: bytes) -> str:
    if data[:2] in (b"\xff\xfe", b"\xfe\xff"):
        return data.decode("utf-16", "replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def _column_name(cell: str) -> str:
    return " ".join(cell.lower().replace("\u00b5", "u").replace("\u03bc", "u").split()).replace(
        " (", "("
    )


def _records(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows under the header, wherever that stands and whatever separates its cells."""
    text = _decode(read_bytes(path, MAX_FILE_BYTES))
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
                        if (
                            any(cell.strip() for cell in row)
                            and list(map(_column_name, row)) != header
                        ):
                            values = [cell.strip() for cell in row] + [""] * len(header)
                            yield reader.line_num, dict(zip(header, values, strict=False))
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


def _expect_columns(path: Path, header: list[str]) -> None:
    if "duration_us" in header:
        needed = ["op", "dtype", "shape"]
    else:
        kind = next((name for name in _TYPE_COLUMNS if name in header), _TYPE_COLUMNS[0])
        needed = [kind, "input shapes", "input data types", "output shapes", "output data types"]
    if missing := [name for name in needed if name not in header]:
        raise InputError(f"{path} has no column {', '.join(map(repr, missing))}")


def _duration(text: str) -> float:
    """The last of `.` and `,` is the decimal mark."""
    compact = re.sub(r"[\s']", "", text)
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", compact):
        raise ValueError(f"the duration '{text}' is ambiguous; write it with a decimal point")
    mark = max(".,", key=compact.rfind)
    try:
        value = float(compact.replace("," if mark == "." else ".", "").replace(",", "."))
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise ValueError(f"the duration '{text}' is not a positive number")
    return value


def _choice(record: Mapping[str, str], column: str, *choices: str) -> str:
    value = record.get(column, "").lower() or choices[0]
    if value not in choices:
        raise ValueError(f"{column} is '{value}', but must be {' or '.join(choices)}")
    return value


def _from_table(line: int, record: Mapping[str, str]) -> Measurement:
    entries = [entry.partition("=") for entry in record["shape"].lower().split()]
    if not entries or not all(key and value for key, _, value in entries):
        raise ValueError(f"the shape '{record['shape']}' is not a list such as 'm=16 n=64 k=64'")
    cores = re.fullmatch(r"(\d*)(?:[.,]0*)?", record.get("cube_cores", ""))
    if cores is None:
        raise ValueError(f"cube_cores is '{record['cube_cores']}', which is not a whole number")
    return Measurement(
        line,
        record.get("chip") or "unnamed",
        record["op"].lower(),
        record["dtype"].lower(),
        {key: value for key, _, value in entries},
        _duration(record["duration_us"]),
        int(cores[1]) if cores[1] else None,
        _choice(record, "timing", "device", "host"),
        _choice(record, "cache", "unknown", "cold", "warm"),
    )


def _from_msprof(line: int, record: Mapping[str, str], chip: str) -> Measurement:
    kind = next(record[name] for name in _TYPE_COLUMNS if name in record)
    op, dtype, shape = describe_task(kind, record)
    text = next(record[name] for name in _DURATIONS if name in record)
    if text.upper() == "N/A":
        raise Unsupported("no duration was recorded")
    duration = _duration(text)
    return Measurement(
        line, chip, op, dtype, {key: str(value) for key, value in shape.items()}, duration
    )
