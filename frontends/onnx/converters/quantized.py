"""Converters for models that arrive quantised."""

import numpy as np
from xdsl.ir import SSAValue

from ....dialects import graph
from ....dialects.common import sizes
from ....dialects.common.elements import Element
from ....dialects.graph.primitives import broadcast_shape
from ....dialects.model import TensorType
from ....errors import InputError
from ..node import Converter, Node, dtype_for
from ..values import BYTES, Value, Values, element_for, element_of, fixed, shape_of
from . import images
from .contractions import multiply


def _scaled(
    values: Values,
    kind: type[graph.GraphOp],
    element: Element,
    x: Value,
    scale: Value | None,
    zero: Value | None,
) -> Value:
    assert scale is not None
    given = [x, scale] + ([] if zero is None or _is_zero(zero) else [zero])
    if (turned := values.with_channels_last(given)) is not None:
        x, scale, *zeros = turned
        return values.channels_first(
            _scaled(values, kind, element, x, scale, next(iter(zeros), None))
        )
    tensors = [values.tensor(operand) for operand in values.align(given)]
    shape = broadcast_shape([shape_of(tensor) for tensor in tensors]) or ()
    return values.build.add(kind(tensors, TensorType.of(element, shape)))


def _is_zero(value: Value) -> bool:
    return not isinstance(value, SSAValue) and not value.any()


def _spread(node: Node, parameter: Value | None) -> Value | None:
    """A scale or zero point for the tensor, for an axis or for blocks, so that it broadcasts."""
    if parameter is None:
        return None
    values = node.values
    shape = shape_of(node[0])
    own = shape_of(parameter)
    if sizes.product(own) == 1:
        node.attributes.ignore("axis", "block_size")  # One number serves the whole tensor.
        return values.reshape(parameter, ())
    axis = node.axis(1)
    block = node.attributes.get("block_size", 0)
    if not block:
        return values.reshape(parameter, (*own, *(1,) * len(shape[axis + 1 :])))
    before = own[: axis + 1]
    after = own[axis + 1 :]
    repeated = values.broadcast(
        values.reshape(parameter, (*before, 1, *after)), (*before, block, *after)
    )
    whole = values.reshape(repeated, (*own[:axis], own[axis] * block, *after))
    return values.slice(whole, axis, 0, shape[axis], 1)


def _output_element(node: Node, otherwise: Element) -> Element:
    number = node.attributes.get("output_dtype", 0)
    return element_for(dtype_for(number)) if number else otherwise


def _quantize(node: Node) -> Value:
    x = node[0]
    zero = node.optional(2)
    element = _output_element(node, Element.U8 if zero is None else element_of(zero))
    if element not in BYTES:
        raise InputError(f"it can give int8 or uint8, not {element}")
    node.attributes.ignore("saturate")  # It is for 8-bit floats, and integers always saturate.
    values = node.values
    x = x if element_of(x).is_float else values.cast(x, Element.F32.dtype)
    scale = _spread(node, node[1])
    assert scale is not None
    code = node.attributes.get("precision", 0)
    if code and (narrow := dtype_for(code)).itemsize < 4:
        quotient = values.apply("div", values.cast(x, narrow), values.cast(scale, narrow))
        # Kernels divide in f32, and only a cast rounds the quotient.
        x = values.cast(values.cast(quotient, Element.F32.dtype), narrow)
        scale = np.ones((), narrow)
    return _scaled(values, graph.QuantizeOp, element, x, scale, _spread(node, zero))


def _dequantize(node: Node) -> Value:
    element = _output_element(node, element_of(node[1]))
    zero = _spread(node, node.optional(2))
    return _scaled(node.values, graph.DequantizeOp, element, node[0], _spread(node, node[1]), zero)


def quantized_dynamically(values: Values, x: Value) -> list[Value]:
    """The tensor as u8, its scale and its zero point."""
    if values.has_channels_last(x):
        image, *parameters = quantized_dynamically(values, values.channels_last(x))
        return [values.channels_first(image), *parameters]
    f = values.build.apply
    axes = range(len(shape_of(x)))
    low, high = (
        f(kind, values.tensor(values.reshape(values.reduce(kind, x, axes), ())), 0.0)
        for kind in ("min", "max")
    )
    scale = f("where", f("equal", high, low), 1.0, f("div", f("sub", high, low), 255.0))
    zero = _scaled(values, graph.QuantizeOp, Element.U8, f("neg", low), scale, None)
    return [_scaled(values, graph.QuantizeOp, Element.U8, x, scale, zero), scale, zero]


def _signed(values: Values, x: Value, zero: Value | None) -> tuple[Value, Value]:
    """The same differences between values and zero point, with the values as i8."""
    if element_of(x) not in BYTES:
        raise InputError(f"it multiplies int8 or uint8, not {element_of(x)}")
    zero = np.array(0, np.int32) if zero is None else values.cast(zero, Element.I32.dtype)
    if element_of(x) is Element.I8:
        return x, zero
    # The vector unit has no 8-bit arithmetic, and f32 is exact here.
    lowered = values.apply("sub", values.cast(x, Element.F32.dtype), np.array(128, np.float32))
    return values.cast(lowered, Element.I8.dtype), values.apply(
        "sub", zero, np.array(128, np.int32)
    )


def _sums(values: Values, x: Value, axis: int) -> Value:
    if not isinstance(x, SSAValue):
        return x.sum(axis, np.int32, keepdims=True)
    return values.reduce("sum", values.cast(x, Element.I32.dtype), [axis % len(shape_of(x))])


def _for_rows(values: Values, parameter: Value) -> Value:
    shape = shape_of(parameter)
    return values.reshape(parameter, (*shape, 1)) if len(shape) == 1 else parameter


def integer_product(
    node: Node, a: Value, a_zero: Value | None, b: Value, b_zero: Value | None
) -> Value:
    """(A - a)(B - b) is AB - a (column sums of B - k b) - (row sums of A) b, exactly."""
    values = node.values
    left = shape_of(a)
    right = shape_of(b)
    (a, a_zero) = _signed(values, a, a_zero)
    (b, b_zero) = _signed(values, b, b_zero)
    if _is_zero(a_zero) and _is_zero(b_zero):
        return multiply(node, a, b)
    a = a if left[1:] else values.reshape(a, (1, *left))
    b = b if right[1:] else values.reshape(b, (*right, 1))
    f = values.apply
    product = multiply(node, a, b)
    if not _is_zero(a_zero):
        depth = left[-1]
        k = (
            np.array(depth, np.int32)
            if isinstance(depth, int)
            else values.build.size(depth, Element.I32)
        )
        columns = f("sub", _sums(values, b, -2), f("mul", b_zero, k))
        product = f("sub", product, f("mul", _for_rows(values, a_zero), columns))
    if not _is_zero(b_zero):
        product = f("sub", product, f("mul", _sums(values, a, -1), b_zero))
    # An operand that is a vector gives the result no axis.
    *shape, rows, width = shape_of(product)
    if len(left) > 1:
        shape.append(rows)
    if len(right) > 1:
        shape.append(width)
    return values.reshape(product, shape)


def _integer_convolution(
    node: Node, x_zero: Value | None, weight: Value, weight_zero: Value | None
) -> tuple[Value, list[images.PaddedAxis]]:
    """`[places, outputs]`, by the same identity. The padding is the input's zero point."""
    values = node.values
    f = values.apply
    groups = images.groups_of(node, weight)
    axes = images.window_axes(node, images.filter_window(node, weight))
    image, x_zero = _signed(values, values.channels_last(node[0]), x_zero)
    weight, weight_zero = _signed(values, weight, weight_zero)
    x_zero = values.reshape(x_zero, ())
    fill = values.cast(values.cast(x_zero, Element.F32.dtype), Element.I8.dtype)
    sums = images.convolve(node, image, weight, axes, groups, fill)
    places, outputs = shape_of(sums)
    depth = sizes.product(shape_of(weight)[1:])
    if not _is_zero(x_zero):
        totals = values.reshape(
            _sums(values, values.reshape(weight, (outputs, depth)), 1), [outputs]
        )
        totals = f("sub", totals, f("mul", weight_zero, np.array(depth, np.int32)))
        sums = f("sub", sums, f("mul", x_zero, totals))
    if not _is_zero(weight_zero):
        # A filter of ones sums each window, once for each group.
        ones = np.ones((groups, *map(fixed, shape_of(weight)[1:])), np.int8)
        totals = images.convolve(node, image, ones, axes, groups, fill)
        zeros = values.broadcast(values.reshape(weight_zero, shape_of(weight_zero)[:1]), [outputs])
        by_group = values.reshape(zeros, (groups, outputs // groups))
        excess = f("mul", values.reshape(totals, (places, groups, 1)), by_group)
        sums = f("sub", sums, values.reshape(excess, (places, outputs)))
    return sums, axes


def _convolve_integers(node: Node) -> Value:
    return images.as_image(
        node, *_integer_convolution(node, node.optional(2), node[1], node.optional(3))
    )


def _quantized_convolution(node: Node) -> Value:
    values = node.values
    f = values.apply
    sums, axes = _integer_convolution(node, node[2], node[3], node[5])
    if (bias := node.optional(8)) is not None:
        sums = f("add", sums, bias)
    factor = f("div", f("mul", node[1], node[4]), node[6])
    steps = f("mul", values.cast(sums, Element.F32.dtype), factor)
    one = np.array(1, np.float32)
    result = _scaled(values, graph.QuantizeOp, element_of(node[7]), steps, one, node[7])
    return images.as_image(node, result, axes)


def _quantized_matmul(node: Node) -> Value:
    values = node.values
    f = node.values.apply
    sums = integer_product(node, node[0], node[2], node[3], node[5])
    a_scale, b_scale, y_scale = (values.cast(node[i], Element.F32.dtype) for i in (1, 4, 6))
    a_scale = (
        values.reshape(a_scale, ()) if shape_of(a_scale) == (1,) else _for_rows(values, a_scale)
    )
    steps = f(
        "mul", values.cast(sums, Element.F32.dtype), f("div", f("mul", a_scale, b_scale), y_scale)
    )
    return _scaled(
        values, graph.QuantizeOp, element_of(node[7]), steps, np.array(1, np.float32), node[7]
    )


CONVERTERS: dict[str, Converter] = {
    "QuantizeLinear": _quantize,
    "DequantizeLinear": _dequantize,
    "DynamicQuantizeLinear": lambda node: quantized_dynamically(node.values, node[0]),
    "MatMulInteger": lambda node: integer_product(
        node, node[0], node.optional(2), node[1], node.optional(3)
    ),
    "ConvInteger": _convolve_integers,
    "QLinearConv": _quantized_convolution,
    "QLinearMatMul": _quantized_matmul,
}
