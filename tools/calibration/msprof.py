"""Recovers an operation and its sizes from a row of msprof's op_summary or kernel_details."""

import math
import re
from collections.abc import Mapping, Sequence

Shape = list[int]
Description = Mapping[str, int | str]

_DTYPES = {"float": "fp32", "float32": "fp32", "float16": "fp16", "bfloat16": "bf16"}
_BY_ROWS = {
    "rmsnorm": "rms_norm",
    "addrmsnorm": "add_rms_norm",
    "layernorm": "layer_norm",
    "swiglu": "swiglu",
    "dynamicquant": "dynamic_quant",
}


class Unsupported(Exception):
    """A row that cannot be simulated. The message says why, alike for rows of one kind."""


def _parts(cell: str) -> list[str]:
    return [part.strip() for part in cell.strip('"').split(";")]


def _shapes(cell: str) -> list[Shape]:
    try:
        return [[int(size) for size in part.split(",") if size.strip()] for part in _parts(cell)]
    except ValueError:
        raise Unsupported("no shapes were recorded") from None


def _dtype(cell: str) -> str:
    name = _parts(cell)[0].lower().removeprefix("dt_")
    return _DTYPES.get(name, name)


def describe_task(kind: str, record: Mapping[str, str]) -> tuple[str, str, Description]:
    """The operation, its input's type and its sizes, as the table of shapes writes them."""
    inputs = _shapes(record["input shapes"])
    (result, *_) = _shapes(record["output shapes"])
    name = re.sub(r"(v\d+|d)$" if "Reduce" in kind else r"v\d+$", "", kind.lower())
    dtype = _dtype(record["input data types"])
    x = inputs[0]
    if "FRACTAL" in record.get("input formats", "").upper():
        raise Unsupported(f"{kind} on a fractal layout")
    count = math.prod(x)
    if name in ("matmul", "batchmatmul"):
        return "batch_matmul" if result[2:] else "matmul", dtype, _matmul(kind, inputs, result)
    if name in ("add", "mul", "maximum") and len(inputs) == 2:
        small, large = sorted(map(math.prod, inputs))
        if small in (1, large) and large == math.prod(result):
            return name, dtype, {"n": large, "nb": small}
    elif name in ("gelu", "sigmoid"):
        return name, dtype, {"n": count, **({"tanh": 1} if name == "gelu" else {})}
    elif name == "cast":
        return name, dtype, {"n": count, "to": _dtype(record["output data types"])}
    elif name in _BY_ROWS and x:
        return _BY_ROWS[name], dtype, {"rows": math.prod(x[:-1]), "cols": x[-1]}
    elif name == "softmax" and x:
        return name, dtype, {"rows": math.prod(x[:-1]), "cols": x[-1], "inner": 1}
    elif name == "gather" and len(x) == 2 and result[-1:] == x[1:]:
        return name, dtype, {"table": x[0], "rows": math.prod(result[:-1]), "cols": x[1]}
    elif name == "transpose" and len(set(x)) == len(x) and sorted(x) == sorted(result):
        return (
            name,
            dtype,
            {
                "dims": "x".join(map(str, x)),
                "perm": "x".join(str(x.index(size)) for size in result),
            },
        )
    elif name == "reducesum":
        return "reduce_sum", dtype, _reduction(kind, x, result)
    elif name not in ("gather", "transpose"):
        raise Unsupported(f"no graph for {kind}")
    raise Unsupported(f"the shapes of {kind} leave its axes open")


def _matmul(kind: str, inputs: Sequence[Shape], result: Shape) -> Description:
    """A square operand does not show whether it is transposed, and counts as not."""
    if len(inputs) >= 2 and min(map(len, (*inputs[:2], result))) >= 2:
        (m, n) = result[-2:]
        a = inputs[0][-2:]
        b = inputs[1][-2:]
        for ta, tb in ((0, 0), (0, 1), (1, 0), (1, 1)):
            if (a[ta], b[1 - tb]) == (m, n) and a[1 - ta] == b[tb]:
                batch = {"b": math.prod(result[:-2])} if result[2:] else {}
                return {
                    **batch,
                    "m": m,
                    "n": n,
                    "k": b[tb],
                    "ta": ta,
                    "tb": tb,
                    "bias": int(any(inputs[2:3])),
                }
    raise Unsupported(f"the shapes of {kind} leave its axes open")


def _reduction(kind: str, x: Shape, result: Shape) -> Description:
    def without_ones(shape: Shape) -> Shape:
        return [size for size in shape if size != 1]

    whole = without_ones(x)
    options = [
        {
            "rows": math.prod(whole[:start]),
            "cols": math.prod(whole[start:stop]),
            "inner": math.prod(whole[stop:]),
        }
        for start in range(len(whole))
        for stop in range(start + 1, len(whole) + 1)
        if whole[:start] + whole[stop:] == without_ones(result)
    ]
    if len(options) != 1:
        raise Unsupported(f"the shapes of {kind} leave its axes open")
    return options[0]
