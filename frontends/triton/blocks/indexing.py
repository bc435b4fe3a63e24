"""Expressions that take the elements of a block from other positions."""

import math
from collections.abc import Mapping, Sequence

from .builder import BlockBuilder
from .nodes import Apply, Node, Range, Read, Rearranged, Shape

_MAX_REPEATED_SWEEPS = 4
"""A longer chain goes through memory once, in the place of being computed again."""


def shape_of(sizes: Sequence[int]) -> dict[int, int]:
    return {axis - len(sizes): size for axis, size in enumerate(sizes) if size > 1}


def strides_of(shape: Shape) -> dict[int, int]:
    """Those of a block that lies in memory with the last axis fastest."""
    return {axis: math.prod(shape[x] for x in shape if x > axis) for axis in shape}


def positions(build: BlockBuilder, shape: Shape) -> dict[int, Node]:
    return {axis: build.range(axis, size) for axis, size in shape.items()}


def address_of(build: BlockBuilder, shape: Shape, indices: Mapping[int, Node]) -> Node:
    strides = strides_of(shape)
    return build.total(build.apply("mul", indices[axis], strides[axis]) for axis in shape)


def gathered(build: BlockBuilder, node: Node, indices: Mapping[int, Node], margin: int = 0) -> Node:
    """The elements at these indices, by way of memory unless they follow from their positions."""
    if node.is_positional:
        return taken(build, node, indices)
    return build.reload(node, address_of(build, node.shape, indices), build.truth(True), margin)


def taken(build: BlockBuilder, node: Node, indices: Mapping[int, Node]) -> Node:
    """The elements at these indices, computed there as far as that is possible."""
    if not node.shape:
        return node

    def make() -> Node:
        if isinstance(node, Range):
            return indices[next(iter(node.shape))]
        if node.sweeps > _MAX_REPEATED_SWEEPS:
            return gathered(build, node, indices)
        if isinstance(node, Rearranged):
            inner = {axis: indices[place] for axis, place in node.places.items()}
            return taken(build, node.operands[0], inner)
        if isinstance(node, Apply | Read):
            indexed = (node.address, node.mask) if isinstance(node, Read) else node.operands
            return build.with_operands(node, [taken(build, x, indices) for x in indexed])
        return gathered(build, node, indices)

    return build.once(("taken", node, *(indices[axis] for axis in node.shape)), make)


def reshaped(build: BlockBuilder, node: Node, old: Shape, new: Shape) -> Node:
    if list(old.values()) == list(new.values()):
        return build.rearranged(node, dict(zip(old, new, strict=True)))
    old_strides = strides_of(old)
    new_strides = strides_of(new)
    if set(old_strides.values()) <= set(new_strides.values()):
        # Each old axis is only cut into several, so its index is a plain sum of theirs.
        indices = {
            axis: build.total(
                build.apply("mul", build.range(part, new[part]), new_strides[part] // stride)
                for part in new
                if stride <= new_strides[part] < stride * old[axis]
            )
            for axis, stride in old_strides.items()
        }
        return taken(build, node, indices)
    number = address_of(build, new, positions(build, new))
    if not node.is_positional:
        return build.reload(build.broadcast(node, old), number, build.truth(True))
    indices = {
        axis: build.apply("rem", build.apply("div", number, stride), old[axis])
        for axis, stride in old_strides.items()
    }
    return taken(build, node, indices)
