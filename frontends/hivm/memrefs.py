"""Converts the operations that make a view, and the scalar loads and stores."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from ...dialects.aicore import Memory
from ...dialects.common.emitter import Int, bounds, ceil_div, divisor, product
from .core import Converter, Core
from .ir import MemRefType, Op, Unsupported, integers_in
from .views import View, dense_strides, width_of

_MEMORIES = {"ub": Memory.UB, "cbuf": Memory.L1, "cc": Memory.L0C}


def end_of_ub(function: Op) -> int:
    """The first address above all that the function places in UB at constant addresses."""
    ends = [0]
    for op in function.walk():
        if op.name == "hivm.hir.pointer_cast":
            # A broken one is refused in its turn, with its place.
            with suppress(Unsupported, ValueError, IndexError):
                type = MemRefType.of(op.results[0].type)
                address = op.operands[0].owner
                if type.space == "ub" and address is not None:
                    ends.append(int(address.word("value"), 0) + _size_bytes(type))
    return max(ends)


def _size_bytes(type: MemRefType) -> int:
    sizes = [size for size in type.shape if size is not None]
    if len(sizes) < len(type.shape):
        raise Unsupported("the size of a buffer must be a constant")
    return ceil_div(math.prod(sizes) * width_of(type.element), 8)


def _sizes(type: MemRefType, dynamic_sizes: Iterator[Int]) -> list[Int]:
    given = list(dynamic_sizes)
    return [given.pop(0) if size is None else size for size in type.shape]


def _pointer_cast(core: Core, op: Op) -> None:
    type = MemRefType.of(op.results[0].type)
    if type.space not in _MEMORIES:
        raise Unsupported(f"it turns a number into a pointer to {type.space}")
    memory = _MEMORIES[type.space]
    size_bytes = _size_bytes(type)
    if len(op.operands) > 1:
        raise Unsupported("it has several addresses; take the IR before convert-hivm-to-std")
    address = core.scalar(op.operands[0])
    if not isinstance(address, int) or address < 0 or divisor(address) % memory.alignment_bytes:
        raise Unsupported(f"its address must be a constant multiple of {memory.alignment_bytes}")
    buffer = core.memory(memory, address + size_bytes)
    sizes = tuple(_sizes(type, iter(())))
    core.define(op.results[0], View(buffer, type.element, address, 0, sizes, dense_strides(sizes)))


def _numbers(core: Core, op: Op, group: str) -> tuple[Int, ...]:
    return tuple(map(core.scalar, op.groups[group]))


def _reinterpret_cast(core: Core, op: Op) -> None:
    (offset,) = _numbers(core, op, "offsets")
    sizes = _numbers(core, op, "sizes")
    strides = _numbers(core, op, "strides")
    source = core.view(op.operands[0])
    core.define(op.results[0], replace(source, offset=offset, sizes=sizes, strides=strides))


def _subview(core: Core, op: Op) -> None:
    view = core.view(op.operands[0])
    sizes = _numbers(core, op, "sizes")
    for axis, (start, size) in enumerate(zip(_numbers(core, op, "offsets"), sizes, strict=True)):
        view = view.part(axis, start, size)
    steps = zip(view.strides, _numbers(core, op, "strides"), strict=True)
    view = replace(view, strides=tuple(stride * step for stride, step in steps))
    shape = MemRefType.of(op.results[0].type).shape
    core.define(op.results[0], view.with_axes(_kept_axes(op, shape)))


def _kept_axes(op: Op, shape: Sequence[int | None]) -> list[int]:
    """A subview may drop axes of size 1. Which of several does not matter, except for the last."""
    written = [size if isinstance(size, int) else None for size in op.groups["sizes"]]
    kept: list[int] = []
    for axis in reversed(range(len(written))):
        if len(kept) < len(shape) and written[axis] == shape[-1 - len(kept)]:
            kept.append(axis)
        elif written[axis] != 1:
            raise ValueError
    return kept[::-1]


def _view(core: Core, op: Op) -> None:
    source, shift, *dynamic_sizes = op.operands
    type = MemRefType.of(op.results[0].type)
    sizes = _sizes(type, map(core.scalar, dynamic_sizes))
    core.define(op.results[0], core.view(source).recast(type.element, sizes, core.scalar(shift)))


def _cast(core: Core, op: Op) -> None:
    view = core.view(op.operands[0])
    element = MemRefType.of(op.results[0].type).element
    if width_of(element) != view.width:
        raise Unsupported(f"{view.type} and {element} differ in width")
    core.define(op.results[0], replace(view, type=element))


def _axis_groups(op: Op) -> list[list[int]]:
    return [integers_in(x) for x in re.findall(r"\[([^][]+)\]", op.attributes["reassociation"])]


def _collapse_shape(core: Core, op: Op) -> None:
    view = core.view(op.operands[0])
    sizes: list[Int] = []
    strides: list[Int] = []
    for axes in _axis_groups(op):
        sizes.append(product(view.sizes[axis] for axis in axes))
        # The stride of an axis of size 1 means nothing.
        longer = [axis for axis in axes if bounds(view.sizes[axis]) != (1, 1)]
        strides.append(view.strides[(longer or axes)[-1]])
    core.define(op.results[0], replace(view, sizes=tuple(sizes), strides=tuple(strides)))


def _expand_shape(core: Core, op: Op) -> None:
    source, *dynamic_sizes = op.operands
    view = core.view(source)
    sizes = _sizes(MemRefType.of(op.results[0].type), map(core.scalar, dynamic_sizes))
    strides: list[Int] = [1] * len(sizes)
    for axes, stride in zip(_axis_groups(op), view.strides, strict=True):
        for axis, inner in zip(axes, dense_strides([sizes[x] for x in axes]), strict=True):
            strides[axis] = inner * stride
    core.define(op.results[0], replace(view, sizes=tuple(sizes), strides=tuple(strides)))


def _extract_strided_metadata(core: Core, op: Op) -> None:
    view = core.view(op.operands[0])
    base = replace(view, offset=0, sizes=(), strides=())
    meanings = base, view.offset, *view.sizes, *view.strides
    for result, meaning in zip(op.results, meanings, strict=True):
        core.define(result, meaning)


def _dim(core: Core, op: Op) -> None:
    source, axis = op.operands
    number = core.scalar(axis)
    if not isinstance(number, int):
        raise Unsupported("its axis must be a constant")
    core.define(op.results[0], core.view(source).sizes[number])


def _element(core: Core, op: Op, position: int) -> View:
    """The operands from `position` on are a memref and its indices."""
    memref, *indices = op.operands[position:]
    view = core.view(memref)
    for axis, index in zip(range(view.rank), indices, strict=True):
        view = view.part(axis, core.scalar(index), 1)
    return view


def _load(core: Core, op: Op) -> None:
    core.define(op.results[0], core.load(_element(core, op, 0)))


def _store(core: Core, op: Op) -> None:
    core.store(_element(core, op, 1), core.raw(op.operands[0]))


CONVERTERS: dict[str, Converter] = {
    "hivm.hir.pointer_cast": _pointer_cast,
    "hivm.hir.bitcast": _cast,
    "memref.cast": _cast,
    "memref.reinterpret_cast": _reinterpret_cast,
    "memref.subview": _subview,
    "memref.view": _view,
    "memref.collapse_shape": _collapse_shape,
    "memref.expand_shape": _expand_shape,
    "memref.extract_strided_metadata": _extract_strided_metadata,
    "memref.dim": _dim,
    "memref.load": _load,
    "memref.store": _store,
}
