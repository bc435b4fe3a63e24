"""Lays a run's tensors out in global memory, and backs them with arrays."""

from collections.abc import Generator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from ...dialects.common.diagnostics import InputError
from ...dialects.common.elements import Array
from ...dialects.common.emitter import aligned
from ...dialects.model.memory import MemoryReport, does_not_fit
from ...targets import Target
from ..engine import codes as c
from ..engine.records import Buffer
from ..program.host import Schedule, Tensor
from .device import Contents

Windows = dict[tuple[int, int], Contents]
"""By a window's place among the tensors, and the first chip of its group."""


def host_address(array: Array) -> int:
    return array.ctypes.data


def _lines(size_bytes: int) -> int:
    return aligned(size_bytes, c.LINE)


class GlobalMemory:
    """What kernels may write comes first, so that the race check needs to cover only that."""

    def __init__(
        self,
        schedule: Schedule,
        target: Target,
        scratch_bytes: int,
        code_bytes: int,
        state_address: int = 0,
        is_kept: bool = False,
        must_fit: bool = True,
    ):
        """States start at `state_address` or above. With `is_kept`, they stay for a further run."""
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
        outputs = {tensor for tensor in schedule.outputs if tensor.kind == "own"}
        self.output_bytes = sum(tensor.size_bytes for tensor in outputs)
        self.workspace_bytes = end - sum(_lines(tensor.size_bytes) for tensor in outputs)
        self._own_bytes = end
        windows = [tensor for tensor in self.tensors if tensor.kind == "window"]
        for tensor in windows:
            addresses[tensor], end = end, end + _lines(tensor.size_bytes)
        elsewhere = sum(t.size_bytes - t.size_bytes // t.shape[0] for t in windows)
        self.state_address = end = max(end, state_address)
        for tensor in (t for t in self.tensors if t.kind == "state"):
            addresses[tensor], end = end, end + _lines(tensor.size_bytes)
        self.writable_bytes = end
        # On a device the inputs come last, since their sizes change from run to run.
        rest = (t for t in self.tensors if t not in addresses)
        for tensor in sorted(rest, key=lambda t: is_kept and t.kind == "input"):
            addresses[tensor], end = end, end + _lines(tensor.size_bytes)
        self.code_address = end
        self.report = self._report(end + code_bytes - elsewhere, target)
        if must_fit and self.report.total > self.report.capacity:
            raise does_not_fit(self.report, target.name)
        self.table["address"] = [*(addresses[tensor] for tensor in self.tensors), *scratch]
        self.table["size"] = [t.size_bytes for t in self.tensors] + [scratch_bytes] * groups
        self.table["writable"] = self.table["address"] < self.writable_bytes
        self.table["first_chip"] = schedule.chip
        for tensor in windows:
            chips = tensor.shape[0]
            self.table["first_chip"][self.index[tensor]] -= schedule.chip % chips
            self.table["part_bytes"][self.index[tensor]] = tensor.size_bytes // chips
        self._attached: dict[Tensor, Contents] = {}
        self._state_shadows: list[Array] = []
        self._bytes = self._shadow = np.zeros(0, np.uint8)

    def _report(self, total: int, target: Target) -> MemoryReport:
        weights = sum(t.size_bytes for t in self.tensors if t.kind == "weight")
        states = sum(t.size_bytes for t in self.tensors if t.kind == "state")
        other = total - weights - states - self.workspace_bytes
        return MemoryReport(
            weights, states, self.workspace_bytes, other, total, target.memory.gm_bytes
        )

    def attach(self, arrays: Mapping[Tensor, Array]) -> None:
        """Back inputs and weights. They are read in place, but a state is copied."""
        for tensor, array in arrays.items():
            contents = Contents(array)
            self.attach_contents(tensor, contents.copy() if tensor.kind == "state" else contents)

    def attach_contents(self, tensor: Tensor, contents: Contents) -> None:
        self._attached[tensor] = contents
        self.table["host"][self.index[tensor]] = host_address(contents.values)

    def back_writable(self, poison: bool, check: bool) -> None:
        """Allocate the tensors that kernels write, and a shadow with a status for each byte.

        A status says whether the byte was never written, or comes from an overflow. Without
        `check`, all bytes count as written. With `poison`, they start as NaN.
        """
        size = self._own_bytes
        own = np.array([t.kind in ("own", "placed") for t in self.tensors], bool)
        # The table's last rows are the groups' scratch.
        own = np.pad(own, (0, len(self.table) - len(own)), constant_values=True)
        self._bytes = np.full(size, c.POISON, np.uint8) if poison else np.zeros(size, np.uint8)
        self._shadow = (
            np.full(size, c.NEVER_WRITTEN, np.uint8) if check else np.zeros(size, np.uint8)
        )
        self.table["host"][own] = host_address(self._bytes) + self.table["address"][own]
        self.table["shadow"][own] = host_address(self._shadow) + self.table["address"][own]
        for tensor, contents in self._attached.items():
            if tensor.kind == "state":
                shadow = contents.shadow if check else np.zeros(tensor.size_bytes, np.uint8)
                self._state_shadows.append(shadow)
                self.table["shadow"][self.index[tensor]] = host_address(shadow)

    def back_windows(self, shared: Windows, check: bool) -> None:
        """The first chip of a group allocates its windows in `shared`, for the others too."""
        for tensor in (tensor for tensor in self.tensors if tensor.kind == "window"):
            row = self.table[self.index[tensor]]
            key = self.index[tensor], int(row["first_chip"])
            if key not in shared:
                size = tensor.size_bytes
                if check:
                    fills = (np.full(size, x, np.uint8) for x in (c.POISON, c.NEVER_WRITTEN))
                else:
                    fills = (np.zeros(size, np.uint8) for _ in range(2))
                shared[key] = Contents.of_bytes(tensor, *fills)
            self.attach_contents(tensor, shared[key])
            row["shadow"] = host_address(shared[key].shadow)

    def contents_of(self, tensor: Tensor) -> Contents:
        if tensor in self._attached:
            return self._attached[tensor]
        start = int(self.table["address"][self.index[tensor]])
        own = slice(start, start + tensor.size_bytes)
        return Contents.of_bytes(tensor, self._bytes[own], self._shadow[own])


@contextmanager
def room_for(memory: GlobalMemory) -> Generator[None]:
    try:
        yield
    except MemoryError:
        raise InputError(
            f"this machine has no room for {memory.code_address} bytes of tensors; "
            "a run with --time-only needs only those that steer the program"
        ) from None
