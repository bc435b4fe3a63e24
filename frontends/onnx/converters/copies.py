"""Converters for the operations that repeat, pad or interleave their input."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from ....dialects.common.elements import Array
from ....dialects.common.sizes import Size
from ....errors import InputError
from ..node import Converter, Node, wrap_axis
from ..values import Value, element_of, expect_small, fixed, known_sizes, shape_of


def _pad(node: Node) -> Value:
    values = node.values
    x = node[0]
    rank = len(shape_of(node[0]))
    pads = node.integers(1, "pads") or []
    mode = node.attributes.choice("mode", "constant", "reflect", "edge", "wrap")
    axes = [wrap_axis(axis, rank) for axis in node.integers(3) or range(rank)]
    if len(pads) != 2 * len(axes):
        raise InputError(f"it cannot pad {len(axes)} axes by {pads}")
    fill = node.optional(2)
    fill = np.array(node.attributes.get("value", 0), element_of(x).dtype) if fill is None else fill
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        cut_first = max(-before, 0)
        cut_last = max(-after, 0)
        before = max(before, 0)
        after = max(after, 0)
        if mode == "constant":  # A cut may reach into what the other end adds.
            x = values.padded(x, axis, before, after, values.reshape(fill, []))
        values.require(cut_first + cut_last, shape_of(x)[axis])
        x = values.slice(x, axis, cut_first, shape_of(x)[axis] - cut_first - cut_last, 1)
        if mode != "constant" and (before or after):
            size = fixed(shape_of(x)[axis])
            expect_small([before + size + after])
            sources: Array = cast(Any, np).pad(np.arange(size), (before, after), mode)
            ends = sources[:before], sources[before + size :]
            first, last = (values.gather(x, part, axis) for part in ends)
            x = values.concat([first, x, last], axis)
    return x


def _tile(node: Node) -> Value:
    values = node.values
    shape = shape_of(node[0])
    repeats = node.sizes(1) or []
    if len(repeats) != len(shape) or any(isinstance(n, int) and n < 0 for n in repeats):
        raise InputError(f"it cannot repeat {len(shape)} axes {repeats} times")
    pairs = list(zip(repeats, shape, strict=True))
    spread = values.reshape(node[0], [size for _, own in pairs for size in (1, own)])
    repeated = values.broadcast(spread, [size for pair in pairs for size in pair])
    return values.reshape(repeated, [times * own for times, own in pairs])


def _shuffled(
    node: Node, split: Sequence[Size], order: Sequence[int], shape: Sequence[Size]
) -> Value:
    values = node.values
    return values.reshape(values.transpose(values.reshape(node[0], split), order), shape)


def _has_channels_outermost(node: Node) -> bool:
    return node.attributes.choice("mode", "DCR", "CRD") == "CRD"


def _depth_to_space(node: Node) -> Value:
    side = node.attribute("blocksize")
    (batch, depth, height, width) = shape_of(node[0])
    depth = fixed(depth) // side**2
    result = (batch, depth, height * side, width * side)
    if _has_channels_outermost(node):
        return _shuffled(
            node, (batch, depth, side, side, height, width), (0, 1, 4, 2, 5, 3), result
        )
    return _shuffled(node, (batch, side, side, depth, height, width), (0, 3, 4, 1, 5, 2), result)


def _space_to_depth(node: Node) -> Value:
    side = node.attribute("blocksize")
    (batch, depth, *plane) = shape_of(node[0])
    height, width = (fixed(size) // side for size in plane)
    order = (0, 1, 3, 5, 2, 4) if _has_channels_outermost(node) else (0, 3, 5, 1, 2, 4)
    split = (batch, depth, height, side, width, side)
    return _shuffled(node, split, order, (batch, depth * side**2, height, width))


def _one_hot(node: Node) -> Value:
    values = node.values
    f = node.values.apply
    shape = list(shape_of(node[0]))
    (depth,) = node.sizes(1) or [0]
    axis = wrap_axis(node.attributes.get("axis", -1), len(shape) + 1)
    depth = int(depth) if isinstance(depth, float) else depth
    index = values.cast(
        values.reshape(node[0], [*shape[:axis], 1, *shape[axis:]]), np.dtype(np.int64)
    )
    index = values.tensor(index)
    if node.opset >= 11:  # Before that, a negative index selects nothing.
        zero = known_sizes(0)
        index = f("add", index, f("where", f("less", index, zero), known_sizes(depth), zero))
    positions = values.positions((*shape[:axis], depth, *shape[axis:]), axis, on_chip=True)
    off, on = (values.reshape(values.slice(node[2], 0, n, 1, 1), []) for n in (0, 1))
    return f("where", f("equal", index, positions), on, off)


CONVERTERS: dict[str, Converter] = {
    "Pad": _pad,
    "Tile": _tile,
    "DepthToSpace": _depth_to_space,
    "SpaceToDepth": _space_to_depth,
    "OneHot": _one_hot,
}
