"""Converters for matmuls with weights of 2, 4 or 8 bits, and for dynamically quantised ones."""

from dataclasses import dataclass

import numpy as np

from ....dialects import graph
from ....dialects.common.codes import LONGEST_GROUP, SHORTEST_GROUP, groups_per_byte, laid_out_codes
from ....dialects.common.elements import Array
from ....dialects.common.emitter import ceil_div
from ....dialects.model import TensorType
from ....errors import InputError
from ..converters.contractions import multiply
from ..converters.quantized import integer_product, quantized_dynamically
from ..node import Converter, Node
from ..refusals import Unsupported
from ..values import Value, dtype_of, element_of, is_constant

_F32 = np.dtype(np.float32)


@dataclass(frozen=True)
class _Blocks:
    """A weight with a row for each output. Each block of a row has a scale and a zero point."""

    codes: Array
    scales: Array
    zeros: Array
    size: int
    bits: int

    def dequantized(self) -> Array:
        blocks = [column // self.size for column in range(self.codes.shape[1])]
        steps = self.codes - self.zeros[:, blocks].astype(_F32)
        return steps * self.scales[:, blocks].astype(_F32)


def _unpacked(packed: Array, rows: int, bits: int) -> Array:
    """The lowest bits of a byte come first."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    return (packed.reshape(rows, -1, 1) >> shifts & np.uint8(2**bits - 1)).reshape(rows, -1)


def _blocks_of(node: Node) -> _Blocks:
    depth, outputs, size = (int(node.attribute(name)) for name in ("K", "N", "block_size"))
    bits = node.attributes.choice("bits", 4, 8, 2)
    node.attributes.choice("weight_prepacked", 0)
    # It lets onnxruntime round the left operand, and never obliges it to.
    node.attributes.ignore("accuracy_level")
    if node.optional(4) is not None:
        raise Unsupported("its g_idx is not supported")
    packed, scales, zeros = node[1], node[2], node.optional(3)
    if not (is_constant(packed) and is_constant(scales) and (zeros is None or is_constant(zeros))):
        raise Unsupported("its weights, scales and zero points must be constants")
    count = ceil_div(depth, size)
    if (packed.size * 8, scales.size) != (outputs * count * size * bits, outputs * count):
        raise InputError(f"its weights are not {outputs} rows of {count} blocks of {size}")
    if zeros is None:
        zeros = np.full((outputs, count), 2 ** (bits - 1), np.uint8)
    elif zeros.dtype == np.uint8:
        zeros = _unpacked(zeros, outputs, bits)[:, :count]
    codes = _unpacked(packed, outputs, bits)[:, :depth]
    return _Blocks(codes, scales.reshape(outputs, count), zeros.reshape(outputs, count), size, bits)


def _widened_on_chip(node: Node, blocks: _Blocks) -> Value | None:
    """None if `graph.widen_groups` cannot take these blocks."""
    values = node.values
    outputs, depth = blocks.codes.shape
    format = "u8" if blocks.bits == 8 else "u4"
    group = min(blocks.size, LONGEST_GROUP)
    while group >= SHORTEST_GROUP and depth % (group * groups_per_byte(format)):
        group //= 2
    if group < SHORTEST_GROUP or blocks.zeros.dtype != np.uint8:
        return None
    of_groups = [column // blocks.size for column in range(0, depth, group)]
    scales = blocks.scales if blocks.scales.dtype == np.float16 else blocks.scales.astype(_F32)
    arrays = [laid_out_codes(blocks.codes, format, group), scales[:, of_groups].T]
    if blocks.bits == 2 or node.optional(3) is not None:
        arrays.append(blocks.zeros[:, of_groups].T)
    type = TensorType.of(element_of(node[0]), (outputs, depth))
    return values.build.add(
        graph.WidenGroupsOp(list(map(values.tensor, arrays)), type, format=format)
    )


def _with_bias(node: Node, product: Value, index: int) -> Value:
    bias = node.optional(index)
    return product if bias is None else node.values.apply("add", product, bias)


def _matmul_of_few_bits(node: Node) -> Value:
    blocks = _blocks_of(node)
    weight = _widened_on_chip(node, blocks)
    if weight is None:
        weight = blocks.dequantized().astype(dtype_of(node[0]))
    return _with_bias(node, multiply(node, node[0], node.values.transpose(weight, [1, 0])), 5)


def _scaled_sums(node: Node, sums: Value, left_scale: Value, right_scale: Value) -> Value:
    values = node.values
    scale = values.apply("mul", left_scale, right_scale)
    return values.cast(values.apply("mul", values.cast(sums, _F32), scale), dtype_of(right_scale))


def _dynamic_matmul(node: Node) -> Value:
    left, scale, zero = quantized_dynamically(node.values, node[0])
    sums = integer_product(node, left, zero, node[1], node.optional(3))
    return _with_bias(node, _scaled_sums(node, sums, scale, node[2]), 4)


def _integer_matmul_to_float(node: Node) -> Value:
    sums = integer_product(node, node[0], node.optional(4), node[1], node.optional(5))
    return _with_bias(node, _scaled_sums(node, sums, node[2], node[3]), 6)


CONVERTERS: dict[str, Converter] = {
    "MatMulNBits": _matmul_of_few_bits,
    "DynamicQuantizeMatMul": _dynamic_matmul,
    "MatMulIntegerToFloat": _integer_matmul_to_float,
}
