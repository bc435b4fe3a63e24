"""The programs of measured collectives. Such a row has `chips` and `bytes` for its shape."""

from xdsl.dialects.builtin import ModuleOp

from ...api.compiler import compile
from ...frontends.loaded import Model
from ...frontends.mlir import new_context
from ...frontends.parser import UnicodeParser
from ...targets import Target
from .measurements import Measurement
from .task import Unsupported

_CHUNKS = {
    "all_reduce": (False, False),
    "all_gather": (False, True),
    "reduce_scatter": (True, False),
    "all_to_all": (False, False),
}
"""Whether the operand, and the result, have the row's bytes once for each chip."""
_VECTOR_CORE_BYTES = 2**21
_VECTOR_CORE_CHIPS = 8


def is_collective(row: Measurement) -> bool:
    return set(row.shape) == {"chips", "bytes"} and all(map(str.isdecimal, row.shape.values()))


def is_like_ours(row: Measurement) -> bool:
    """The vendor's library runs such all-reduces as we do: on vector cores, in one shot or two."""
    return (
        row.op == "all_reduce"
        and int(row.shape["bytes"]) <= _VECTOR_CORE_BYTES
        and int(row.shape["chips"]) <= _VECTOR_CORE_CHIPS
    )


def bytes_moved(row: Measurement) -> int:
    """About how many each chip reads."""
    is_for_each_chip = any(_CHUNKS.get(row.op, ()))
    return int(row.shape["bytes"]) * (int(row.shape["chips"]) if is_for_each_chip else 1)


def module_of(row: Measurement, target: Target) -> ModuleOp:
    """Only the bytes matter to the links, so an element is an f16 unless the row says fp32."""
    if row.op not in _CHUNKS:
        raise Unsupported(f"no graph for {row.op}")
    chips = int(row.shape["chips"])
    element, element_bytes = ("f32", 4) if row.dtype == "fp32" else ("f16", 2)
    count = int(row.shape["bytes"]) // element_bytes
    operand, result = (f"{element}[{count * (chips if x else 1)}]" for x in _CHUNKS[row.op])
    text = f"""
        func.func @main(%x: !model.tensor<{operand}>) -> !model.tensor<{result}> {{
          %y = graph.{row.op} %x among {chips} : {result}
          func.return %y : !model.tensor<{result}>
        }}"""
    module = UnicodeParser(new_context(), text, row.op).parse_module()
    return compile(Model(module, {}), target.name, chips=chips).module
