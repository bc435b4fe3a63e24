"""Primitives that read the windows of an image without a copy of them."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from xdsl.dialects.builtin import DenseArrayBase, IntegerType, StringAttr
from xdsl.irdl import irdl_op_definition, prop_def

from ..common import sizes
from ..common.elements import Array
from ..common.emitter import aligned
from ..common.functions import reduction_identity
from ..common.syntax import require
from ..common.windows import WindowAxis, channel_block, in_channel_blocks, windows_of
from .primitives import GraphOp, ProductOp, Setting

_SETTINGS: dict[str, type] = dict.fromkeys(("window", "steps", "dilations", "pads"), list)


def window_settings(axes: Sequence[WindowAxis]) -> dict[str, Setting]:
    return {
        "window": [axis.window for axis in axes],
        "steps": [axis.step for axis in axes],
        "dilations": [axis.dilation for axis in axes],
        "pads": [axis.before for axis in axes],
    }


class ImageOp(GraphOp):
    """Its first operand and its result are `[batch, height, width, channels]`."""

    window = prop_def(DenseArrayBase[IntegerType])
    steps = prop_def(DenseArrayBase[IntegerType])
    dilations = prop_def(DenseArrayBase[IntegerType])
    pads = prop_def(DenseArrayBase[IntegerType])

    @property
    def axes(self) -> tuple[WindowAxis, WindowAxis]:
        """Down the image, and across it."""
        settings = [x.get_values() for x in (self.window, self.steps, self.dilations, self.pads)]

        def axis(number: int) -> WindowAxis:
            size = sizes.evaluate(self.input_type().shape[1 + number], {})
            places = sizes.evaluate(self.type.shape[1 + number], {})
            window, step, dilation, before = (values[number] for values in settings)
            return WindowAxis(size, window, step, dilation, before, places)

        return axis(0), axis(1)

    @property
    def channels(self) -> int:
        return sizes.evaluate(self.input_type().shape[-1], {})

    @property
    def positions(self) -> int:
        """Of a window."""
        height, width = self.window.get_values()
        return height * width

    def check_images(self) -> None:
        image = self.input_type().shape
        result = self.type.shape
        require(
            len(image) == len(result) == 4
            and image[0] == result[0]
            and all(isinstance(size, int) and size > 0 for size in (*image[1:], *result[1:])),
            f"{self.name} takes and gives [batch, height, width, channels], of which only the "
            "batch may have a name or be 0",
        )
        factors = self.window, self.steps, self.dilations
        require(
            all(len(values) == 2 for values in (*factors, self.pads))
            and all(min(values.get_values()) > 0 for values in factors)
            and min(self.pads.get_values()) >= 0,
            f"{self.name} needs a positive window, step and dilation, and a pad from 0 up, for "
            "the height and for the width",
        )
        require(
            all(max(axis.before, axis.after) < axis.reach for axis in self.axes),
            f"a window of {self.name} lies wholly in the padding",
        )


@irdl_op_definition
class ConvolveOp(ImageOp, ProductOp):
    """A convolution on the cube, whose image-to-column load forms the windows and their padding.

    `pads` counts the zeros above and to the left of the image. The result's size says how many lie
    on the other sides. The filters are a matrix with a column for each channel of the result. Its
    rows go through the image's channels in blocks of 32 bytes, then a window's positions, then the
    channels of a block. `model.weight` with `positions` loads them so. A stack of such matrices
    makes a grouped convolution, in which each takes its own share of the image's channels.

        %y = graph.convolve %x, %filters window [3, 3] steps [1, 1] dilations [1, 1] pads [1, 1]
            : f16[batch, 56, 56, 64]
    """

    name = "graph.convolve"
    ARITY: ClassVar = range(2, 3)
    SETTINGS: ClassVar = _SETTINGS

    @property
    def block(self) -> int:
        """The channels in a block."""
        return channel_block(self.input_type().element)

    @property
    def groups(self) -> int:
        return sizes.nominal(sizes.product(self.input_type(1).shape[:-2]))

    def check(self) -> None:
        self.check_images()
        self.expect_cube_types(self.type.element)
        groups = max(self.groups, 1)
        outputs = self.type.shape[-1]
        require(
            self.channels % groups == 0 and outputs // groups * groups == outputs,
            f"graph.convolve cannot share its channels among {groups} groups",
        )
        matrix = aligned(self.channels // groups, self.block) * self.positions, outputs // groups
        wanted = (groups, *matrix) if groups > 1 else matrix
        require(
            self.input_type(1).shape == wanted,
            f"graph.convolve needs filters of {sizes.format_shape(wanted)}, not "
            f"{sizes.format_shape(self.input_type(1).shape)}",
        )

    def patches(self, image: Array) -> Array:
        """`[groups, places, k]`: the left operand of the matmul that it amounts to."""
        windows = windows_of(image, self.axes, 0)
        by_group = windows.reshape(-1, self.positions, self.groups, self.channels // self.groups)
        return in_channel_blocks(by_group.transpose(2, 0, 1, 3), self.block)

    def as_image(self, product: Array) -> Array:
        """From the result of that matmul."""
        return product.swapaxes(0, 1).reshape(-1, *map(sizes.nominal, self.type.shape[1:]))


@irdl_op_definition
class StencilOp(ImageOp):
    """The `sum` or `max` of each window, channel by channel: pooling, or a depthwise convolution.

    A sum may have weights `[positions, channels]`. The padding is as for `graph.convolve`, and
    adds nothing. A kernel loads each line of the image once for all the positions along it.

        %y = graph.stencil %x, %weights kind sum window [3, 3] steps [2, 2] dilations [1, 1]
            pads [1, 1] : f16[batch, 56, 56, 96]
    """

    name = "graph.stencil"
    kind = prop_def(StringAttr)
    ARITY: ClassVar = range(1, 3)
    SETTINGS: ClassVar = {"kind": str, **_SETTINGS}

    def check(self) -> None:
        self.check_images()
        self.expect_shape((*self.type.shape[:-1], self.channels))
        self.expect_kind(self.operands)
        require(self.kind.data in ("sum", "max"), "the kind of graph.stencil is sum or max")
        require(
            self.type.element.is_float and self.type.element.size_bytes > 1 and self.channels > 1,
            "graph.stencil needs two channels or more, of f16, bf16 or f32",
        )
        wanted = self.positions, self.channels
        require(
            len(self.operands) == 1
            or (self.kind.data == "sum" and self.input_type(1).shape == wanted),
            f"only a sum has weights, and those must be {sizes.format_shape(wanted)}",
        )

    def evaluate(self, image: Array, weights: Array | None = None) -> Array:
        kind = self.kind.data
        windows = windows_of(image, self.axes, reduction_identity(kind, self.type.element))
        if kind == "max":
            return np.max(windows, axis=-2)
        return np.sum(windows if weights is None else windows * weights, axis=-2)


IMAGES: list[type[GraphOp]] = [ConvolveOp, StencilOp]
