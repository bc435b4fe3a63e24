"""Stand-ins for a model's tensors, on which a custom operation launches its Triton kernels.

The operation is a Python function, written like the wrapper that calls a kernel on torch tensors.
It runs once, while the model is loaded. Each launch on stand-ins then becomes a `tile.launch`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation, SSAValue

from ...dialects import tile
from ...dialects.common import sizes
from ...dialects.common.elements import Element
from ...dialects.common.kernels import unused_symbol
from ...dialects.common.sizes import Shape, Size, Symbolic
from ...dialects.common.syntax import Item
from ...dialects.model import AllocOp, SizeOp, TensorType, tensor_type
from ...errors import InputError


@dataclass
class Recorder:
    """Adds the launches of one node to a model."""

    module: ModuleOp
    insert: Callable[[Operation], object]
    node_name: str
    names: dict[tile.KernelOp, str] = field(default_factory=dict[tile.KernelOp, str])
    """The kernels that the module has a copy of. Nodes of one type share this."""

    def launch(
        self, kernel: tile.KernelOp, arguments: Sequence[SSAValue | Size], blocks: Size
    ) -> None:
        if kernel not in self.names:
            self.names[kernel] = unused_symbol(self.module, kernel.sym_name.data)
            copy = kernel.clone()
            copy.sym_name = StringAttr(self.names[kernel])
            self.module.body.block.add_op(copy)
        items = list(map(self._item, arguments))
        launch = tile.LaunchOp(self.names[kernel], items, self._item(blocks), [self.node_name])
        launch.location = kernel.location
        self.insert(launch)

    def _item(self, value: SSAValue | Size) -> Item:
        if not isinstance(value, Symbolic):
            return value
        size = SizeOp(value)
        self.insert(size)
        return size.result


@dataclass(frozen=True, eq=False)
class ModelTensor:
    """It is contiguous. A named size is symbolic, and takes `+`, `-`, `*` and `//`."""

    recorder: Recorder = field(repr=False)
    value: SSAValue = field(repr=False)
    shape: Shape
    is_input: bool = True

    @property
    def dtype(self) -> np.dtype[Any]:
        return tensor_type(self.value).element.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def numel(self) -> Size:
        return sizes.product(self.shape)

    def stride(self, axis: int | None = None) -> Size | Shape:
        """In elements, as torch has them."""
        strides = sizes.row_major_strides(self.shape)
        return strides if axis is None else strides[axis]

    def reshape(self, *shape: Size | Sequence[Size]) -> ModelTensor:
        """The same memory. One size may be -1."""
        wanted = _as_shape(shape)
        known = sizes.product(size for size in wanted if size != -1)
        rest = sizes.exact_quotient(self.numel(), known)
        if rest is None or wanted.count(-1) > 1 or (-1 not in wanted and rest != 1):
            raise InputError(
                f"cannot reshape {sizes.format_shape(self.shape)} to {sizes.format_shape(wanted)}"
            )
        return replace(self, shape=tuple(rest if size == -1 else size for size in wanted))

    def new_empty(self, *shape: Size | Sequence[Size], dtype: Any = None) -> ModelTensor:
        """A tensor for a kernel to fill. `dtype` is NumPy's, and defaults to this tensor's."""
        wanted = np.dtype(self.dtype if dtype is None else dtype)
        element = Element.of(wanted)
        if element is None:
            raise InputError(f"the chip has no tensors of {wanted.name}")
        alloc = AllocOp(TensorType.of(element, _as_shape(shape)))
        self.recorder.insert(alloc)
        return ModelTensor(self.recorder, alloc.result, _as_shape(shape), is_input=False)


def _as_shape(given: Sequence[Size | Sequence[Size]]) -> Shape:
    """Like torch, this takes the sizes one by one or as one sequence."""
    is_sequence = len(given) == 1 and isinstance(given[0], Sequence)
    return tuple(cast(Sequence[Size], given[0] if is_sequence else given))


class Examples:
    """Arrays and numbers in the place of stand-ins and symbolic sizes, to compile and tune with."""

    def __init__(self) -> None:
        self._arrays: dict[SSAValue, object] = {}

    def of(self, value: object) -> object:
        if isinstance(value, Symbolic):
            # An argument of 1 would be compiled in.
            return max(sizes.nominal(value), 2)
        if not isinstance(value, ModelTensor):
            return value
        zeros = np.zeros(max(sizes.nominal(value.numel()), 1), value.dtype)
        return self._arrays.setdefault(value.value, zeros)
