"""Gives an operation that was written in its custom form the properties of its generic form."""

import re
from collections.abc import Mapping, Sequence

from .literals import parse_integers

_DIMS = {"transpose": "permutation", "reverse": "dimensions"}
_DIM = {"iota": "iota_dimension", "dynamic_iota": "iota_dimension"}
_LISTS = {
    "dimensions": "dimensions",
    "sizes": "slice_sizes",
    "low": "edge_padding_low",
    "high": "edge_padding_high",
    "interior": "interior_padding",
}
_WINDOW = {
    "stride": "window_strides",
    "lhs_dilate": "lhs_dilation",
    "rhs_dilate": "rhs_dilation",
    "reverse": "window_reversal",
}
_FIRST_WORD = {
    "custom_call": "call_target_name",
    "composite": "name",
    "const_shape": "shape",
    "constant": "value",
}
_CMPI = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")


def _array(numbers: Sequence[int]) -> str:
    return f"array<i64: {', '.join(map(str, numbers))}>" if numbers else "array<i64>"


def generic_properties(
    name: str, clauses: Mapping[str, str], words: Sequence[str]
) -> dict[str, str]:
    """`clauses` were written as `key = text`, and `words` are whatever stood alone."""
    kind = name.partition(".")[2]
    found: dict[str, str] = {}
    dot: list[str] = []
    for key, text in clauses.items():
        if key == "dims":
            found[_DIMS.get(kind, "broadcast_dimensions")] = _array(parse_integers(text))
        elif key == "dim":
            found[_DIM.get(kind, "dimension")] = f"{text} : i64"
        elif key in _LISTS:
            found[_LISTS[key]] = _array(parse_integers(text))
        elif key in ("batching_dims", "contracting_dims"):
            for side, axes in zip(("lhs", "rhs"), text.split("x"), strict=True):
                dot.append(f"{side}_{key.removesuffix('dims')}dimensions = {axes.strip()}")
        elif key == "dim_numbers":
            found["dimension_numbers"] = f"#stablehlo.conv<{text}>"
        elif key == "window":
            found |= _window(text)
        elif key not in ("precision", "algorithm"):  # The cube's products are always exact.
            found[key] = text
    if kind == "dot_general":
        found["dot_dimension_numbers"] = f"#stablehlo.dot<{', '.join(dot)}>"
    return found | (_of_words(kind, words) if words else {})


def _window(text: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for key, value in re.findall(r"(\w+)\s*=\s*(\[(?:[^][]|\[[^][]*\])*\])", text):
        numbers = parse_integers(value)
        if key == "pad":
            found["padding"] = f"dense<{value}> : tensor<{len(numbers) // 2}x2xi64>"
        else:
            found[_WINDOW.get(key) or key] = _array(list(map(int, numbers)))
    return found


def _of_words(kind: str, words: Sequence[str]) -> dict[str, str]:
    first = words[0]
    if kind == "compare":
        found = {"comparison_direction": f"#stablehlo<comparison_direction {first}>"}
        if len(words) > 1:
            found["compare_type"] = f"#stablehlo<comparison_type {words[1]}>"
        return found
    if kind == "call":
        return {"callee": first}
    if kind == "cmpi":
        return {"predicate": f"{_CMPI.index(first)} : i64"}
    if kind == "slice":
        ranges = [
            [*map(int, part.split(":")), 1][:3] for part in first.strip("[]").split(",") if part
        ]
        columns = ([bounds[n] for bounds in ranges] for n in range(3))
        return dict(
            zip(("start_indices", "limit_indices", "strides"), map(_array, columns), strict=True)
        )
    if kind in _FIRST_WORD:
        return {_FIRST_WORD[kind]: f'"{first[1:]}"' if first.startswith("@") else first}
    return {}
