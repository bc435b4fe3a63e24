"""The global memory that a run needs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields

from ..common.diagnostics import InputError, gibibytes


@dataclass(frozen=True)
class MemoryReport(Mapping[str, int]):
    """Bytes on one chip. Each is an attribute and also a key."""

    weights: int
    states: int
    workspace: int
    other: int
    """Inputs, outputs, code, and the windows that peers use."""
    total: int
    capacity: int

    def __getitem__(self, key: str) -> int:
        return vars(self)[key]

    def __iter__(self) -> Iterator[str]:
        return (field.name for field in fields(self))

    def __len__(self) -> int:
        return len(fields(self))

    @property
    def parts(self) -> str:
        """The parts that matter at this scale, for a message."""
        sizes = {"weights": self.weights, "states": self.states, "workspace": self.workspace}
        sizes["inputs, outputs and code"] = self.other
        shown = (name for name, size in sizes.items() if size >= self.total / 1000)
        return ", ".join(f"{name} {gibibytes(sizes[name])}" for name in shown)


def does_not_fit(memory: MemoryReport, target_name: str) -> InputError:
    needed = gibibytes(memory.total)
    excess = memory.total - memory.capacity
    lines = [
        f"this run needs {needed} of global memory, but {target_name} has "
        f"{gibibytes(memory.capacity)}, which is {gibibytes(excess)} too little",
        f"note: {memory.parts}",
    ]
    if excess < memory.states:
        share = (memory.states - excess) * 100 // memory.states
        lines.append(
            f"hint: {share}% of its cache and other states would fit; use a smaller batch or "
            "context, --kv-dtype i8, --quantize, or more --chips"
        )
    return InputError("\n".join(lines))
