"""StableHLO's types and attributes. An attribute stays text until a converter asks for it."""

import importlib
import re
from typing import Any

import numpy as np
from xdsl.ir import Attribute, BuiltinAttribute, Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ...dialects.common.elements import Array
from ...errors import InputError

_DTYPES = {
    "i1": "bool",
    "i8": "int8",
    "ui8": "uint8",
    "i32": "int32",
    "i64": "int64",
    "index": "int64",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
}
_TENSOR = re.compile(r"tensor<((?:(?:\d+|\?)x)*)([^,]+)(?:,.*)?>")
_NUMBER = re.compile(r"[-+\w.]+")


@irdl_attr_definition
class Verbatim(Data[str], BuiltinAttribute):
    """An attribute as it was written.

    xDSL reads `dense<0xFF800000>` as a large number instead of -inf, and spells every splat out.
    """

    name = "verbatim"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        parser.raise_error("only the parser of StableHLO makes a verbatim attribute")

    def print_parameter(self, printer: Printer) -> None:
        self.print_builtin(printer)

    def print_builtin(self, printer: Printer) -> None:
        printer.print_string(self.data)


def text_of(attribute: Attribute) -> str:
    return attribute.data if isinstance(attribute, Verbatim) else str(attribute)


def parse_type(text: str) -> tuple[np.dtype[Any], list[int | None]]:
    """None stands for a dynamic size. A scalar type has no sizes."""
    match = _TENSOR.fullmatch(text)
    extents, element = match.groups() if match else ("", text)
    if element not in _DTYPES:
        raise InputError(f"the type {text} is not supported, only tensors of {', '.join(_DTYPES)}")
    importlib.import_module("ml_dtypes")  # It gives NumPy bfloat16.
    return np.dtype(_DTYPES[element]), [
        None if x == "?" else int(x) for x in extents.split("x")[:-1]
    ]


def parse_constant(text: str) -> tuple[Array, list[int]]:
    """The values and the shape of `dense<...> : type` or `3 : type`. A splat is one value."""
    literal, _, type = text.rpartition(":")
    dtype, extents = parse_type(type.strip() if literal else "i1")
    shape = [extent or 0 for extent in extents]
    body = (literal or text).strip().removeprefix("dense<").removesuffix(">")
    if body.startswith("dense_resource"):
        raise InputError(f"the file does not hold the values of {body}>")
    if body.startswith('"0x'):
        flat = _from_bytes(bytes.fromhex(body[3:-1]), dtype, int(np.prod(shape)))
    else:
        with np.errstate(over="ignore"):
            flat = np.array([_number(word, dtype) for word in _NUMBER.findall(body)], dtype)
    return flat.reshape(() if flat.size == 1 else shape), shape


def _from_bytes(data: bytes, dtype: np.dtype[Any], count: int) -> Array:
    if dtype.kind == "b" and len(data) != count:  # Some versions of MLIR pack eight to a byte.
        bits = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")
        return bits[: count if count <= len(bits) else 1].astype(bool)
    return np.frombuffer(data, dtype)


def _number(word: str, dtype: np.dtype[Any]) -> Any:
    if word in ("true", "false"):
        return word == "true"
    if dtype.kind in "biu":
        return int(word, 16 if "0x" in word else 10)
    if word.startswith("0x"):  # These are the bits of a float.
        return np.array(int(word, 16), f"uint{8 * dtype.itemsize}").view(dtype)
    return float(word)


def parse_integers(text: str) -> list[int]:
    """Those of `array<i64: 1, 2>`, `dense<[1, 2]> : type`, `[1, 2]` or `1 : i64`."""
    if text.startswith("dense"):
        values, shape = parse_constant(text)
        return np.broadcast_to(values, shape).astype(np.int64).reshape(-1).tolist()
    body = text.partition(":")[2 if text.startswith("array") else 0]
    words = re.findall(r"-?\d+|true|false", body)
    return [_number(word, np.dtype(np.int64)) for word in words]


def parse_fields(text: str) -> dict[str, list[int]]:
    """Those of a struct such as `#stablehlo.gather<offset_dims = [2], index_vector_dim = 2>`."""
    fields = re.findall(r"(\w+)\s*=\s*(\[[^]]*\]|\d+)", text)
    return {name: parse_integers(value) for name, value in fields}
