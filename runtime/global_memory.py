"""Lays a run's tensors out in global memory, and backs them with arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..dialects.diagnostics import InputError
from ..dialects.elements import Array
from ..targets import Target
from .engine import codes as c
from .engine.records import Buffer
from .host import Schedule, Tensor


def host_address(array: Array) -> int:
    return array.ctypes.data


def poisoned(size_bytes: int) -> Array:
    return np.full(size_bytes, c.POISON, np.uint8)


def _lines(size_bytes: int) -> int:
    return -(-size_bytes // c.LINE) * c.LINE


class GlobalMemory:
    """What kernels may write comes first, so that the race check needs to cover only that."""

    def __init__(self, schedule: Schedule, target: Target, scratch_bytes: int, code_bytes: int):
        self.tensors = schedule.tensors
        self.index = {tensor: index for index, tensor in enumerate(self.tensors)}
        groups = target.chip.cube_cores
        self.table: Any = Buffer.zeros(len(self.tensors) + groups)
        self.first_scratch = len(self.tensors)
        self.labels = [t.label for t in self.tensors] + [
            f"the scratch of block {g}" for g in range(groups)
        ]
        end = max(
            (t.offset + _lines(t.size_bytes) for t in self.tensors if t.kind == "placed"), default=0
        )
        addresses = {t: t.offset for t in self.tensors if t.kind == "placed"}
        scratch = [end + group * _lines(scratch_bytes) for group in range(groups)]
        end += groups * _lines(scratch_bytes)
        for tensor in (t for t in self.tensors if t.kind == "own"):
            addresses[tensor], end = end, end + _lines(tensor.size_bytes)
        self.state_address = end
        for tensor in (t for t in self.tensors if t.kind == "state"):
            addresses[tensor], end = end, end + _lines(tensor.size_bytes)
        self.writable_bytes = end
        outputs = {tensor for tensor in schedule.outputs if tensor.kind == "own"}
        self.output_bytes = sum(tensor.size_bytes for tensor in outputs)
        self.workspace_bytes = self.state_address - sum(
            _lines(tensor.size_bytes) for tensor in outputs
        )
        for tensor in (t for t in self.tensors if t not in addresses):
            addresses[tensor], end = end, end + _lines(tensor.size_bytes)
        self.code_address = end
        if end + code_bytes > target.memory.gm_bytes:
            raise InputError(
                f"this run needs {end + code_bytes} bytes of global memory, "
                f"but {target.name} has {target.memory.gm_bytes}"
            )
        self.table["address"] = [*(addresses[tensor] for tensor in self.tensors), *scratch]
        self.table["size"] = [t.size_bytes for t in self.tensors] + [scratch_bytes] * groups
        self.table["writable"] = self.table["address"] < self.writable_bytes
        self._kept: list[Array] = []
        self._states: dict[Tensor, Array] = {}
        self._bytes = self._shadow = np.zeros(0, np.uint8)

    def attach(self, arrays: Mapping[Tensor, Array]) -> None:
        """Back inputs and weights. They are read in place, so a memory-mapped one stays on disk."""
        for tensor, array in arrays.items():
            if tensor.kind == "state":
                self._states[tensor] = array
            self._kept.append(array)
            self.table["host"][self.index[tensor]] = host_address(array)

    def back_writable(self, poison: bool, shadow: bool) -> None:
        writable = self.table["writable"] == 1
        try:
            self._bytes = (
                poisoned(self.writable_bytes) if poison else np.zeros(self.writable_bytes, np.uint8)
            )
            self._shadow = np.full(self.writable_bytes if shadow else 0, c.NEVER_WRITTEN, np.uint8)
        except MemoryError:
            raise InputError(
                f"this machine has no room for {self.writable_bytes} bytes of tensors; "
                "a run with --time-only needs none"
            ) from None
        self.table["host"][writable] = host_address(self._bytes) + self.table["address"][writable]
        for tensor, array in self._states.items():
            self.read(tensor)[...] = array
            self.shadow_of(tensor)[...] = c.DEFINED
        if shadow:
            self.table["shadow"][writable] = (
                host_address(self._shadow) + self.table["address"][writable]
            )

    def _range(self, tensor: Tensor) -> slice:
        start = int(self.table["address"][self.index[tensor]])
        return slice(start, start + tensor.size_bytes)

    def read(self, tensor: Tensor) -> Array:
        return self._bytes[self._range(tensor)].view(tensor.element.dtype).reshape(tensor.shape)

    def shadow_of(self, tensor: Tensor) -> Array:
        return self._shadow[self._range(tensor)]
