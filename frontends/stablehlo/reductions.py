"""Converters for reductions over axes and over windows, and for top-k."""

import math

import numpy as np

from ...dialects.common import sizes
from ...dialects.common.windows import WindowAxis, most_places
from ...errors import InputError
from ..onnx.converters.images import pooled
from ..onnx.importer import CONVERTERS as ONNX_CONVERTERS
from ..onnx.values import dtype_of, fixed, is_float, shape_of
from .operation import Converter, Site, Tensor, name_of_op

_KINDS = {
    "add": "Sum",
    "maximum": "Max",
    "or": "Max",
    "minimum": "Min",
    "and": "Min",
    "multiply": "Prod",
}
_JOINS = {"Sum": "add", "Max": "max", "Min": "min", "Prod": "mul"}


def _kind(site: Site) -> str:
    block = site.op.regions[0].block
    joining, *rest = block.ops
    kind = _KINDS.get(name_of_op(joining).removeprefix("stablehlo."))
    is_plain = (
        len(rest) == 1
        and set(joining.operands) == set(block.args)
        and list(rest[0].operands) == list(joining.results)
    )
    is_logical = name_of_op(joining).endswith((".and", ".or"))
    is_bool = dtype_of(site[0].value).kind == "b"
    if kind is None or not is_plain or (is_logical and not is_bool):
        raise InputError("its body must be one addition, product, minimum, maximum, `and` or `or`")
    return "Max" if is_bool and kind == "Sum" else kind


def _starts_from_nothing(kind: str, initial: Tensor) -> bool:
    dtype = dtype_of(initial.value)
    if kind in ("Sum", "Prod"):
        return initial.number == (kind == "Prod")
    if dtype.kind == "b":
        return initial.number == (kind == "Min")
    lowest, highest = (
        (-math.inf, math.inf)
        if is_float(initial.value)
        else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    )
    return initial.number == (lowest if kind == "Max" else highest)


def _reduce(site: Site) -> Tensor | list[Tensor]:
    if len(site.operands) > 2:
        return _position_of_extreme(site)
    values = site.values
    kind = _kind(site)
    x = site.whole(site[0])
    if site.result_type()[0] != np.float64:  # The body may have a wider type than the operand.
        x = values.cast(x, site.result_type()[0])
    axes = site.integers("dimensions")
    if axes:
        x = site.onnx(f"Reduce{kind}", x, np.array(axes), keepdims=0)
    if not _starts_from_nothing(kind, site[1]):
        x = values.apply(_JOINS[kind], x, values.cast(site[1].value, dtype_of(x)))
    return Tensor.of(x)


def _position_of_extreme(site: Site) -> list[Tensor]:
    """An argmax or an argmin is a reduction of values together with their positions."""
    axes = site.integers("dimensions")
    if len(site.operands) != 4 or [site[1].iota_axis] != axes:
        raise InputError(
            "a reduction of several tensors is supported only as an argmax or an argmin"
        )
    x = site.whole(site[0])
    value_type = dtype_of(x)
    index_type = dtype_of(site[1].value)

    def winner(first: tuple[int, int], second: tuple[int, int]) -> int:
        """Which position the body keeps, of two pairs of a value and a position."""
        typed = zip((*first, *second), (value_type, index_type) * 2, strict=True)
        arguments = [Tensor.of(np.array(number, dtype)) for number, dtype in typed]
        return site.run_region(site.op.regions[0], arguments)[1].number

    # The body is tried on values at the positions 3 and 5: each the larger once, then two ties.
    pairs = [((1, 3), (0, 5)), ((0, 3), (1, 5)), ((1, 3), (1, 5)), ((1, 5), (1, 3))]
    outcomes = [winner(*pair) for pair in pairs]
    kinds: dict[tuple[int, ...], str] = {(3, 5, 3, 3): "Max", (5, 3, 3, 3): "Min"}
    kind = kinds.get(tuple(outcomes))
    if kind is None or not _starts_from_nothing(kind, site[2]):
        raise InputError("its body keeps neither the first largest value nor the first smallest")
    extreme = site.onnx(f"Reduce{kind}", x, np.array(axes), keepdims=0)
    position = site.onnx(f"Arg{kind}", x, axis=axes[0], keepdims=0)
    return [Tensor.of(extreme), Tensor.of(site.values.cast(position, index_type))]


def _reduce_window(site: Site) -> Tensor:
    values = site.values
    kind = _kind(site) if len(site.operands) == 2 else None
    if kind not in ("Sum", "Max") or not _starts_from_nothing(kind, site[1]):
        raise InputError("a window is supported for a sum from 0, and for a maximum from -inf")
    x = site.whole(site[0])
    shape = site[0].shape
    ones = [1] * len(shape)
    windows = site.integers("window_dimensions")
    steps = site.integers("window_strides", ones)
    dilations = site.integers("window_dilations", ones)
    flat_pads = site.integers("padding", [0] * 2 * len(shape))
    pads = list(zip(flat_pads[::2], flat_pads[1::2], strict=True))
    if site.integers("base_dilations", ones) != ones or min(flat_pads, default=0) < 0:
        raise InputError("base dilations and negative padding are not supported")
    moving = [n for n in range(len(shape)) if (windows[n], steps[n], pads[n]) != (1, 1, (0, 0))]
    if not moving:
        return site[0]

    first = moving[0]
    spans_the_axis = windows[first] == shape[first] and steps[first] == dilations[first] == 1
    if (
        kind == "Sum"
        and len(moving) == 1
        and spans_the_axis
        and sorted(pads[first]) == [0, windows[first] - 1]
    ):
        return Tensor.of(site.onnx("CumSum", x, np.array(first), reverse=int(pads[first][1] > 0)))

    def axis(n: int) -> WindowAxis:
        size = fixed(shape[n])
        places = most_places(size + sum(pads[n]), windows[n], steps[n], dilations[n])
        return WindowAxis(size, windows[n], steps[n], dilations[n], pads[n][0], places)

    dtype = dtype_of(x)
    if not is_float(x):
        raise InputError("it is supported on floats")
    if first >= 2 and moving[-1] == len(shape) - 1:
        axes = [axis(n) for n in range(2, len(shape))]
        return Tensor.of(
            values.channels_first(
                values.cast(pooled(values, kind.lower(), values.channels_last(x), axes), dtype)
            )
        )
    # Pooling takes `[batch, places..., channels]`.
    stop = moving[-1] + 1
    axes = [axis(n) for n in range(first, stop)]
    image = values.reshape(
        x, (sizes.product(shape[:first]), *shape[first:stop], sizes.product(shape[stop:]))
    )
    result = values.cast(pooled(values, kind.lower(), image, axes), dtype)
    return Tensor.of(
        values.reshape(result, (*shape[:first], *shape_of(result)[1:-1], *shape[stop:]))
    )


def _top_k(site: Site) -> list[Tensor]:
    count = site.integers("k") if site.has("k") else site.fields("composite_attributes")("k")
    best = ONNX_CONVERTERS["TopK"](site.node(site.whole(site[0]), np.array(count), outputs=2))
    assert isinstance(best, list)
    return [Tensor.of(best[0]), Tensor.of(site.values.cast(best[1], site.result_type(1)[0]))]


CONVERTERS: dict[str, Converter] = {
    "stablehlo.reduce": _reduce,
    "stablehlo.reduce_window": _reduce_window,
    "chlo.top_k": _top_k,
}
