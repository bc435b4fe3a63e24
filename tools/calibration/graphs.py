"""The graph that a row of the table of shapes describes."""

from collections.abc import Callable, Sequence
from functools import partial

from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.common.elements import Element
from ...dialects.common.emitter import ceil_div
from ...dialects.model import TensorType
from ...frontends.loaded import Model
from .kernel_builder import KernelBuilder, element_named
from .measurements import Measurement
from .task import Unsupported


class _Row(KernelBuilder):
    def __init__(self, row: Measurement):
        super().__init__()
        self.row = row
        self.element = element_named(row.dtype)

    def text(self, key: str) -> str:
        if key not in self.row.shape:
            raise ValueError(f"the shape of {self.row.op} lacks {key}")
        return self.row.shape[key]

    def numbers(self, key: str) -> list[int]:
        if not all(part.isdecimal() for part in self.text(key).split("x")):
            raise ValueError(f"{key} is '{self.text(key)}', which is not a whole number")
        return [int(part) for part in self.text(key).split("x")]

    def __getitem__(self, key: str) -> int:
        return self.numbers(key)[0]

    def flag(self, key: str) -> bool:
        return self.row.shape.get(key) == "1"

    def input(self, *shape: int | str, element: Element | None = None) -> SSAValue:
        sizes = [self[size] if isinstance(size, str) else size for size in shape]
        return self.argument(element or self.element, sizes)


def _matrix(
    r: _Row, rows: str, columns: str, transposed: str, element: Element | None = None
) -> SSAValue:
    batch = [r["b"]] if r.row.op == "batch_matmul" else []
    if not r.flag(transposed):
        return r.input(*batch, rows, columns, element=element)
    return r.transpose(
        r.input(*batch, columns, rows, element=element), [0, 2, 1] if batch else [1, 0]
    )


def _matmul(r: _Row) -> list[SSAValue]:
    product = r.matmul(_matrix(r, "m", "k", "ta"), _matrix(r, "k", "n", "tb"))
    return [r.apply("add", product, r.input("n")) if r.flag("bias") else product]


def _quant_matmul(r: _Row) -> list[SSAValue]:
    if r.flag("dynq"):
        a, row_scale = r.quantised_rows(r.input("m", "k", element=Element.BF16))
    else:
        a = r.input("m", "k")
        row_scale = r.input("m", 1, element=Element.F32)
    y = r.apply(
        "mul",
        r.cast(r.matmul(a, _matrix(r, "k", "n", "tb")), Element.F32),
        r.input("n", element=Element.F32),
    )
    y = r.apply("mul", y, row_scale) if r.flag("pertoken") else y
    y = r.apply("add", y, r.input("n", element=Element.F32)) if r.flag("bias") else y
    return [r.cast(y, element_named(r.text("out")))]


def _binary(function: str, r: _Row) -> list[SSAValue]:
    logical = "min" if function == "mul" else "max"
    return [
        r.apply(logical if r.element is Element.BOOL else function, r.input("n"), r.input("nb"))
    ]


def _add_rms_norm(r: _Row) -> list[SSAValue]:
    total = r.apply("add", r.input("rows", "cols"), r.input("rows", "cols"))
    return [r.composite(graph.RmsNormOp, total, r.input("cols"), epsilon=1e-6), total]


def _swiglu(r: _Row) -> list[SSAValue]:
    x = r.input("rows", "cols")
    half = r["cols"] // 2
    gate = r.slice(x, 1, 0, half)
    return [
        r.apply("mul", r.apply("mul", gate, r.apply("sigmoid", gate)), r.slice(x, 1, half, half))
    ]


def _rope(r: _Row) -> list[SSAValue]:
    x = r.input("tokens", "heads", "d")
    half = r["d"] // 2
    return [r.composite(graph.RopeOp, x, r.input("tokens", 1, half), r.input("tokens", 1, half))]


def _attention(r: _Row) -> list[SSAValue]:
    query = r.input("b", "hq", "sq", "d")
    key, value = (r.input("b", "hkv", "skv", "d") for _ in range(2))
    keys = "causal" if r.flag("causal") else "all"
    return [r.composite(graph.AttentionOp, query, key, value, scale=r["d"] ** -0.5, keys=keys)]


def _paged_attention(r: _Row) -> list[SSAValue]:
    query = r.input("b", "hq", "sq", "d")
    entries = ceil_div(r["skv"], max(r["page"], 1))
    caches = [r.input(r["b"] * entries, "page", "hkv", "d") for _ in range(2)]
    table = r.input("b", entries, element=Element.I32)
    lengths = r.input("b", element=Element.I32)
    r.lengths = lengths, r["skv"]
    operands = query, *caches, table, lengths
    return [r.composite(graph.PagedAttentionOp, *operands, scale=r["d"] ** -0.5)]


def _gather(r: _Row) -> list[SSAValue]:
    return [r.gather(r.input("table", "cols"), r.input("rows", element=Element.I64), 0)]


_GRAPHS: dict[str, Callable[[_Row], Sequence[SSAValue]]] = {
    "matmul": _matmul,
    "batch_matmul": _matmul,
    "quant_matmul": _quant_matmul,
    "add": partial(_binary, "add"),
    "mul": partial(_binary, "mul"),
    "maximum": partial(_binary, "max"),
    "cast": lambda r: [
        r.add(graph.CastOp([r.input("n")], TensorType.of(element_named(r.text("to")), [r["n"]])))
    ],
    "gelu": lambda r: [
        r.composite(graph.GeluOp, r.input("n"), form="tanh" if r.flag("tanh") else "erf")
    ],
    "sigmoid": lambda r: [r.apply("sigmoid", r.input("n"))],
    "rms_norm": lambda r: [
        r.composite(graph.RmsNormOp, r.input("rows", "cols"), r.input("cols"), epsilon=1e-6)
    ],
    "add_rms_norm": _add_rms_norm,
    "layer_norm": lambda r: [
        r.composite(
            graph.LayerNormOp,
            r.input("rows", "cols"),
            r.input("cols"),
            r.input("cols"),
            epsilon=1e-5,
        )
    ],
    "dynamic_quant": lambda r: r.quantised_rows(r.input("rows", "cols")),
    "swiglu": _swiglu,
    "softmax": lambda r: [r.composite(graph.SoftmaxOp, r.input("rows", "cols", "inner"), axis=1)],
    "reduce_sum": lambda r: [r.reduce("sum", r.input("rows", "cols", "inner"), 1)],
    "rope": _rope,
    "attention": _attention,
    "paged_attention": _paged_attention,
    "gather": _gather,
    "transpose": lambda r: [r.transpose(r.input(*r.numbers("dims")), r.numbers("perm"))],
}


def model_of(row: Measurement) -> Model:
    if row.op not in _GRAPHS:
        raise Unsupported(f"no graph for {row.op}")
    builder = _Row(row)
    return builder.model(_GRAPHS[row.op](builder))
