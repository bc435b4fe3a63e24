"""Builds the forms of a convolution that use `graph.convolve`."""

from xdsl.dialects.builtin import IntAttr
from xdsl.ir import SSAValue

from ....analysis.graph.convolutions import Convolution, Windows
from ....analysis.planning.convolutions import Form, joined
from ....dialects import graph
from ....dialects.common import sizes
from ....dialects.common.emitter import aligned
from ....dialects.common.windows import channel_block
from ....dialects.graph.builder import GraphBuilder, element_of, shape_of
from ....dialects.graph.images import window_settings
from ....dialects.graph.primitives import with_size
from ....dialects.model import TensorType, WeightOp


def image_of(windows: Windows, build: GraphBuilder) -> SSAValue:
    return build.reshape(build.transpose(windows.source, windows.order), windows.image_shape)


def _with_zeros(x: SSAValue, axis: int, before: int, after: int, build: GraphBuilder) -> SSAValue:
    if not (before or after):
        return x

    def margin(count: int) -> list[SSAValue]:
        return [build.splat(0, element_of(x), with_size(shape_of(x), axis, count))] if count else []

    return build.concat([*margin(before), x, *margin(after)], axis)


def _windows_along_lines(windows: Windows, build: GraphBuilder) -> SSAValue:
    """An image with a pixel for each place along a line, whose channels are that window."""
    across = windows.across
    padded = _with_zeros(image_of(windows, build), 2, across.before, across.after, build)
    lines = windows.batch, windows.down.size, across.places
    type = TensorType.of(element_of(padded), (*lines, across.window, windows.channels))
    op = graph.WindowsOp([padded], type, axis=2, steps=[across.step], dilations=[across.dilation])
    return build.reshape(build.add(op), (*lines, across.window * windows.channels))


def _windows_along_columns(windows: Windows, build: GraphBuilder) -> SSAValue:
    """An image with a pixel for each place down a column, whose channels are that window.

    In a copy with the order line, channel, pixel, each such window is evenly spaced.
    """
    down = windows.down
    width = windows.across.size
    by_lines = build.transpose(image_of(windows, build), (0, 1, 3, 2))
    padded = _with_zeros(by_lines, 1, down.before, down.after, build)
    lines = windows.batch, down.places
    type = TensorType.of(element_of(padded), (*lines, down.window, windows.channels, width))
    op = graph.WindowsOp([padded], type, axis=1, steps=[down.step], dilations=[down.dilation])
    planes = build.reshape(build.add(op), (*lines, down.window * windows.channels, width))
    return build.transpose(planes, (0, 1, 3, 2))


def _by_columns(filters: SSAValue, windows: Windows, build: GraphBuilder) -> SSAValue:
    """The same filters, with a window's positions going down its columns first."""
    depth, outputs = shape_of(filters)
    sides = windows.down.window, windows.across.window, windows.channels, outputs
    turned = build.transpose(build.reshape(filters, sides), (1, 0, 2, 3))
    return build.reshape(turned, (depth, outputs))


def _in_channel_blocks(filters: SSAValue, positions: int, build: GraphBuilder) -> SSAValue:
    """A weight is rearranged when it is loaded, and any other tensor by a kernel."""
    *stack, depth, outputs = shape_of(filters)
    element = element_of(filters)
    block = channel_block(element)
    channels = sizes.evaluate(depth, {}) // positions
    whole = aligned(channels, block)
    shape = (*stack, whole * positions, outputs)
    weight = filters.owner
    if isinstance(weight, WeightOp) and weight.quantized is None and weight.positions is None:
        blocked = weight.loaded_as(TensorType.of(element, shape))
        blocked.positions = IntAttr(positions)
        blocked.result.name_hint = filters.name_hint
        return GraphBuilder(build.insert, weight.location).add(blocked)
    groups = sizes.product(stack)
    by_position = build.reshape(filters, (groups, positions, channels, outputs))
    padded = _with_zeros(by_position, 2, 0, whole - channels, build)
    blocks = build.reshape(padded, (groups, positions, whole // block, block, outputs))
    return build.reshape(build.transpose(blocks, (0, 2, 1, 3, 4)), shape)


def convolved(op: graph.MatmulOp, found: Convolution, form: Form, build: GraphBuilder) -> SSAValue:
    """The matmul's result, up to a reshape."""
    windows = found.windows
    down, across = windows.down, windows.across
    filters = op.rhs
    if form == "lines":
        image = _windows_along_lines(windows, build)
        across = joined(across)
    elif form == "columns":
        image = _windows_along_columns(windows, build)
        filters = _by_columns(filters, windows, build)
        down = joined(down)
    else:
        image = image_of(windows, build)
    image = build.cast(image, element_of(op.lhs))
    filters = _in_channel_blocks(filters, down.window * across.window, build)
    type = TensorType.of(op.type.element, windows.result_shape(found.groups * found.outputs))
    settings = window_settings((down, across))
    result = build.add(graph.ConvolveOp([image, filters], type, **settings))
    if found.groups == 1:
        return result
    by_group = build.reshape(result, (windows.places, found.groups, found.outputs))
    return build.transpose(by_group, (1, 0, 2))
