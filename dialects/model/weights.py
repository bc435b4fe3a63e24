"""From a stored array to what a `model.weight` describes: checked, quantised and packed."""

from collections.abc import Mapping

import numpy as np

from ..common import sizes
from ..common.codes import laid_out_codes
from ..common.diagnostics import error_at
from ..common.elements import QUANTIZED_RANGES, Array, Element
from ..common.windows import channel_block, in_channel_blocks
from . import Quantization, WeightOp
from .binding import concrete_shape

_MASKING = -1e9
"""In a tensor that is otherwise 0, this number or a lower one stands for -inf."""


def stored_arrays(op: WeightOp, weights: Mapping[str, Array]) -> dict[str, Array]:
    for key in op.keys:
        if key not in weights:
            raise error_at(op, f"there is no weight named '{key}'")
    return {key: weights[key] for key in op.keys}


def _joined_array(op: WeightOp, weights: Mapping[str, Array]) -> Array:
    stored = stored_arrays(op, weights)
    arrays = [stored[key] for key in op.keys]
    if len(arrays) == 1:
        return arrays[0]
    if len({array.dtype for array in arrays}) > 1:
        arrays = [array.astype(np.float64) for array in arrays]  # bf16 and f16 have no common type.
    try:
        return np.concatenate(arrays, op.axis)
    except ValueError:
        shapes = ", ".join(f"'{key}' {list(array.shape)}" for key, array in stored.items())
        raise error_at(op, f"cannot join these weights along axis {op.axis}: {shapes}") from None


def weight_array(op: WeightOp, weights: Mapping[str, Array]) -> Array:
    """The values that `op` names, not yet packed or converted to its element type."""
    array = _joined_array(op, weights)
    type = op.result.type
    stored = f"{array.dtype.name}{list(array.shape)}"
    is_float = array.dtype.kind not in "iub"
    if (how := op.quantization) is not None:
        if not is_float or array.ndim not in (2, 3):
            raise error_at(op, f"weight '{op.label}' is {stored}, not a matrix of floats")
        array = _quantized(op, array, how)
        is_float = type.element.is_float
    if op.positions is not None and array.ndim > 1 and array.shape[-2] % op.positions.data == 0:
        columns = array.swapaxes(-1, -2)
        windows = columns.reshape(*columns.shape[:-1], op.positions.data, -1)
        array = in_channel_blocks(windows, channel_block(type.element)).swapaxes(-1, -2)
    fits = (
        array.shape == type.shape
        if op.packed is None
        else array.size == sizes.product(op.packed.data)
    )
    if not fits or is_float != type.element.is_float:
        raise error_at(op, f"weight '{op.label}' is stored as {stored}, not {type.short}")
    return array


def _quantized(op: WeightOp, matrix: Array, how: Quantization) -> Array:
    if matrix.ndim == 3:  # One at a time, so that no whole stack is held in f32.
        return np.stack([_quantized(op, one, how) for one in matrix])
    rows = np.asarray(matrix.T if how.axis else matrix, np.float32)
    largest = np.maximum(rows.max(axis=1, initial=0), -rows.min(axis=1, initial=0))
    if not np.isfinite(largest).all():
        raise error_at(op, f"weight '{op.label}' is not finite, so it cannot be quantized")
    scales = np.maximum(largest / QUANTIZED_RANGES[how.element][1], np.finfo(np.float32).tiny)
    if how.part == "scales":
        return scales
    steps = rows / scales[:, None]
    if how.is_of_groups:
        return _in_four_bits(op, steps, how)
    return (steps if how.element.is_float else np.rint(steps, out=steps)).astype(how.element.dtype)


def _in_four_bits(op: WeightOp, rows: Array, how: Quantization) -> Array:
    shape = concrete_shape(op.result.type, {})
    groups = 2 * shape[-3] if how.part == "nibbles" else shape[-2]
    if not groups or rows.shape[1] % groups:
        raise error_at(op, f"the rows of weight '{op.label}' are not {groups} equal groups")
    grouped = rows.reshape(len(rows), groups, -1)
    highest = grouped.max(axis=2)
    lowest = grouped.min(axis=2)
    # The codes reach -8 but only 7, so the sign of the scale puts the extreme on the longer side.
    extremes: Array = np.choose(highest > -lowest, (lowest, highest))
    scales: Array = np.asarray(extremes / -8, np.float16)
    if how.part == "group_scales":
        return scales.T
    steps = np.rint(grouped / np.where(scales == 0, 1, scales)[..., None])
    codes = (np.clip(steps, -8, 7) + 8).astype(np.uint8)
    return laid_out_codes(codes.reshape(rows.shape), "u4", grouped.shape[2])


def _converted(op: WeightOp, array: Array) -> Array:
    """Floats in the type that `op` loads them as. One that would overflow is refused."""
    element = op.result.type.element
    if not element.is_float or array.dtype == element.dtype:
        return array
    with np.errstate(over="ignore", invalid="ignore"):
        converted = array.astype(element.dtype)
    if np.can_cast(array.dtype, element.dtype) or np.isfinite(converted).all():
        return converted
    lost = array[np.isfinite(array) & ~np.isfinite(converted)].astype(np.float64)
    if lost.size == 0:
        return converted
    is_mask = element is not Element.F8 and np.all((array == 0) | (array <= _MASKING))
    if is_mask:
        return converted
    largest = float(lost[np.abs(lost).argmax()])
    wider = [x for x in (Element.BF16, Element.F32) if np.isfinite(x.rounded(largest))]
    remedy = f"; use --dtype {' or '.join(wider)}" if wider else ""
    raise error_at(op, f"weight '{op.label}' holds {largest:g}, which overflows {element}{remedy}")


def laid_out_weight(op: WeightOp, weights: Mapping[str, Array]) -> Array:
    """The weight in the shape of the operation's result and, for floats, in its type."""
    array = _converted(op, weight_array(op, weights))
    type = op.result.type
    if op.packed is None:
        return array
    rows, columns = (sizes.evaluate(size, {}) for size in op.packed.data)
    blocks, height, width = concrete_shape(type, {})
    matrix = array.reshape(rows, columns) if op.transposed is None else array.reshape(columns, -1).T
    packed = np.zeros((blocks, height, width), type.element.dtype)
    whole = columns // width
    packed[:whole, :rows] = matrix[:, : whole * width].reshape(rows, whole, width).swapaxes(0, 1)
    packed[whole:, :rows, : columns - whole * width] = matrix[:, whole * width :]
    return packed
