"""Widens weights that are stored as short codes, with a scale for each group of them."""

from typing import ClassVar

import numpy as np
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, prop_def

from ..common.codes import LONGEST_GROUP, SHORTEST_GROUP, USUAL_ZEROS, decoded, groups_per_byte
from ..common.elements import Array, Element
from ..common.operations import operand_at
from ..common.syntax import require
from .primitives import GraphOp


@irdl_op_definition
class WidenGroupsOp(GraphOp):
    """Matrices `[..., n, k]` from their codes: (code - zero point) * scale.

    Each row is cut into groups of 32, 64 or 128. The codes are u8 `[..., groups, n, group]`, so
    that a tile's lie together. The format `u4` has half as many: each even group is in the low bits
    of its bytes, and the next in the high ones. `u8` and `e4m3` have a byte for each weight, and
    e4m3's NaN is not allowed. The scales are f16 or f32 `[..., groups, n]`. The zero points are u8
    of that shape, and without them 8 or 128. `e4m3` has none.

    It compiles only as a matmul's operand, whose kernel widens each tile on its way to the cube.

        %w = graph.widen_groups %codes, %scales, %zeros format u4 : f16[4096, 14336]
    """

    name = "graph.widen_groups"
    format = prop_def(StringAttr)
    codes = operand_at(0)
    scales = operand_at(1)
    ARITY: ClassVar = range(2, 4)
    SETTINGS: ClassVar = {"format": str}

    @property
    def zeros(self) -> SSAValue | None:
        return self.operands[2] if len(self.operands) > 2 else None

    @property
    def group(self) -> int:
        size = self.input_type().shape[-1]
        assert isinstance(size, int)
        return size

    def check(self) -> None:
        format = self.format.data
        codes = self.input_type(0)
        scales = self.input_type(1)
        require(format in USUAL_ZEROS, "the format of graph.widen_groups is u4, u8 or e4m3")
        require(
            codes.element is Element.U8
            and len(codes.shape) >= 3
            and all(isinstance(size, int) for size in codes.shape)
            and self.group in (SHORTEST_GROUP, 64, LONGEST_GROUP),
            f"graph.widen_groups needs u8 codes of a fixed size, in groups of 32, 64 or 128; "
            f"not {codes.short} in the format {format}",
        )
        *stack, runs, rows, _ = list(codes.shape)
        groups = runs * groups_per_byte(format)
        require(
            scales.shape == (*stack, groups, rows) and scales.element in (Element.F16, Element.F32),
            f"graph.widen_groups needs an f16 or f32 scale for each group, not {scales.short}",
        )
        if self.zeros is not None:
            zeros = self.input_type(2)
            require(
                (zeros.element, zeros.shape) == (Element.U8, scales.shape) and format != "e4m3",
                f"graph.widen_groups cannot take the zero points {zeros.short} for {format} codes "
                f"with the scales {scales.short}",
            )
        self.expect_shape((*stack, rows, groups * self.group))
        require(
            self.type.element in (Element.F16, Element.BF16, Element.F32),
            f"graph.widen_groups gives f16, bf16 or f32, not {self.type.element}",
        )

    def evaluate(self, codes: Array, scales: Array, zeros: Array | None = None) -> Array:
        format = self.format.data
        if format == "u4":
            codes = np.stack([codes & 15, codes >> 4], axis=-3).reshape(*scales.shape, -1)
        steps = decoded(codes, format) - (
            USUAL_ZEROS[format] if zeros is None else zeros[..., None]
        )
        by_row = np.swapaxes(steps * scales[..., None], -2, -3)
        return by_row.reshape(*by_row.shape[:-2], -1)
