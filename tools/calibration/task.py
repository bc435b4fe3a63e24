"""A row of a profile: an operation, with the shapes, types and layouts of its operands."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain, repeat

Shape = tuple[int, ...]

FRACTAL_ROWS = 16
_DTYPES = {
    "float": "fp32",
    "float32": "fp32",
    "float16": "fp16",
    "half": "fp16",
    "bfloat16": "bf16",
}
_LAYOUTS = {"nz": "fractal_nz", "5hd": "nc1hwc0", "fz": "fractal_z"}
_NOT_RECORDED = ("", "n/a", "null", "undefined")
_OTHER_ENGINE = re.compile(r"cpu|dsa|dvpp|dma|memcpy")
_COMMUNICATION = re.compile(
    r"^hcom|^hccl|allreduce|allgather|reducescatter|allto?all|all2all|^moedistribute"
)


class Unsupported(Exception):
    """A row that cannot be simulated. The message says why, alike for rows of one kind."""


@dataclass(frozen=True)
class Operand:
    stored: Shape
    """The shape as recorded. A scalar and an absent operand both have none."""
    dtype: str
    layout: str = "nd"

    @property
    def is_fractal(self) -> bool:
        if self.layout == "fractal_nz":
            # Some versions record the plain shape of such a matrix.
            return len(self.stored) >= 4 and self.stored[-2] == FRACTAL_ROWS
        return (self.layout, len(self.stored)) in (("nc1hwc0", 5), ("fractal_z", 4))

    @property
    def shape(self) -> Shape:
        """The shape of a plain tensor with the same elements, padding included.

        NC1HWC0 gives `[n, h, w, channels]`, and FRACTAL_Z `[window * channels, filters]`.
        """
        if not self.is_fractal:
            return self.stored
        if self.layout == "nc1hwc0":
            batch, blocks, height, width, block = self.stored
            return (batch, height, width, blocks * block)
        *batch, column_blocks, row_blocks, rows, columns = self.stored
        matrix = (row_blocks * rows, column_blocks * columns)
        return (*batch, *matrix) if self.layout == "fractal_nz" else matrix[::-1]

    @property
    def count(self) -> int:
        return math.prod(self.stored)

    def __str__(self) -> str:
        layout = f":{self.layout}" if self.is_fractal or self.layout == "nhwc" else ""
        return f"{self.dtype}[{'x'.join(map(str, self.stored))}]{layout}"


@dataclass(frozen=True)
class Task:
    kind: str
    """The operation as the file spells it."""
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]

    def has(self, index: int) -> bool:
        """Whether an optional tensor is among the inputs."""
        return index < len(self.inputs) and bool(self.inputs[index].stored)

    def input(self, index: int, rank: int = 0) -> Operand:
        """The input at `index`, which must have at least `rank` axes."""
        self.expect(index < len(self.inputs) and len(self.inputs[index].shape) >= rank)
        return self.inputs[index]

    def output(self, index: int = 0, rank: int = 0) -> Operand:
        """The output at `index`, which must have at least `rank` axes."""
        self.expect(index < len(self.outputs) and len(self.outputs[index].shape) >= rank)
        return self.outputs[index]

    def expect(self, condition: bool) -> None:
        if not condition:
            raise self.misfit()

    def misfit(self) -> Unsupported:
        return Unsupported(f"the shapes of {self.kind} fit no known form of it")


def squashed(name: str) -> str:
    """A name without case and punctuation, in which its spellings agree."""
    return re.sub(r"[\W_]", "", name.lower())


def other_engine(kind: str, core: str) -> str | None:
    """What a task is, if it is not compute on the AI Cores. `core` is empty if unknown."""
    engine = squashed(core)
    if engine in ("hccl", "communication") or _COMMUNICATION.search(squashed(kind)):
        return "communication"
    return f"runs on {core}" if _OTHER_ENGINE.search(engine) else None


def task_of(kind: str, record: Mapping[str, str]) -> Task:
    task = Task(kind, _operands(record, "input"), _operands(record, "output"))
    if not task.inputs and not task.outputs:
        raise Unsupported("no shapes were recorded")
    if any(operand.count == 0 for operand in task.outputs[:1] or task.inputs[:1]):
        raise Unsupported(f"{kind} with nothing to do")
    return Task(kind, _empty_as_absent(task.inputs), _empty_as_absent(task.outputs))


def _empty_as_absent(operands: tuple[Operand, ...]) -> tuple[Operand, ...]:
    return tuple(x if x.count else Operand((), x.dtype) for x in operands)


def _parts(cell: str) -> list[str]:
    return [part.strip(" \t\"'[]()").lower() for part in cell.split(";")]


def _operands(record: Mapping[str, str], side: str) -> tuple[Operand, ...]:
    shapes = _parts(record[f"{side} shapes"])
    dtypes = [name.removeprefix("dt_") for name in _parts(record[f"{side} data types"])]
    if shapes == ["n/a"] or all(name in _NOT_RECORDED for name in dtypes):
        return ()
    layouts = [
        name.removeprefix("format_").partition(":")[0]
        for name in _parts(record.get(f"{side} formats", ""))
    ]
    # Trailing scalars may have no place in the list of shapes.
    shapes += [""] * (len(dtypes) - len(shapes))
    return tuple(
        Operand(_shape(shape), _DTYPES.get(dtype, dtype), _LAYOUTS.get(layout, layout or "nd"))
        for shape, dtype, layout in zip(
            shapes, chain(dtypes, repeat(dtypes[-1])), chain(layouts, repeat("")), strict=False
        )
    )


def _shape(text: str) -> Shape:
    sizes = [size.strip() for size in text.split(",") if size.strip()]
    if not all(map(str.isdecimal, sizes)):
        raise Unsupported("no shapes were recorded")
    return tuple(map(int, sizes))
