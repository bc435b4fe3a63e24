"""Keeps a copy of all that each kernel stores, since later kernels reuse the memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..dialects.common.elements import Array
from ..dialects.common.value_names import name_of
from .engine import codes as c
from .engine.records import Capture
from .program.host import Schedule, Tensor
from .program.tasks import Task
from .state.global_memory import GlobalMemory, host_address


@dataclass(frozen=True)
class Stores:
    """What one task stored to one tensor, byte by byte."""

    task: Task
    tensor: Tensor
    data: Array
    written: Array


class Captures:
    """Give one to a run, and read the tensors from it afterwards."""

    def __init__(self) -> None:
        self.stores: list[Stores] = []
        """In the order of the program."""
        self.schedule = Schedule({})
        self.given: dict[Tensor, Array] = {}
        """The inputs and weights, as the chip stores them."""

    def start(self, tasks: Sequence[Task], records: Any, memory: GlobalMemory) -> Array:
        """Tell the engine's task records where the copies go, and return the table of those."""
        table: Any = Capture.zeros(sum(len(task.writes) for task in tasks))
        for task, record in zip(tasks, records, strict=True):
            record["first_capture"] = len(self.stores)
            record["captures"] = len(task.writes)
            for tensor in task.writes:
                data = np.zeros(tensor.size_bytes, np.uint8)
                written = np.zeros(tensor.size_bytes, np.bool_)
                entry = memory.index[tensor], host_address(data), host_address(written)
                table[len(self.stores)] = entry
                self.stores.append(Stores(task, tensor, data, written))
        return table

    def writers(self) -> dict[Tensor, list[Stores]]:
        found: dict[Tensor, list[Stores]] = {}
        for stores in self.stores:
            found.setdefault(stores.tensor, []).append(stores)
        return found

    def values_after(self, tensor: Tensor, stores: Sequence[Stores]) -> Array:
        """The tensor after these stores. What none of them wrote is NaN, or -1 for integers."""
        if tensor in self.given:
            data = self.given[tensor].reshape(-1).view(np.uint8).copy()
        else:
            data = np.full(tensor.size_bytes, c.POISON, np.uint8)
        for part in stores:
            np.copyto(data, part.data, where=part.written)
        return data.view(tensor.element.dtype).reshape(tensor.shape)

    def by_name(self) -> dict[str, Array]:
        """The inputs, then each tensor that a kernel wrote, as its last writer left it."""
        names = {tensor: name_of(tensor.source) for tensor in self.schedule.tensors}
        names.update(self.schedule.output_names)
        arrays = {name: self.given[t] for t, name in self.schedule.input_names.items()}
        for tensor, stores in self.writers().items():
            name = stem = names[tensor] or f"{stores[-1].task.label.name}.result"
            number = 1
            while name in arrays:
                number += 1
                name = f"{stem}.{number}"
            arrays[name] = self.values_after(tensor, stores)
        return arrays
