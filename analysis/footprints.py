"""Which of its arguments a kernel reads and writes, at the tile or the aicore level."""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.ir import SSAValue

from ..dialects import aicore, tile
from ..dialects.common.kernels import InvocationBase, KernelBase


@dataclass(frozen=True)
class Footprint:
    reads: frozenset[SSAValue]
    writes: frozenset[SSAValue]

    @property
    def touched(self) -> frozenset[SSAValue]:
        return self.reads | self.writes

    def conflicts_with(self, other: "Footprint") -> bool:
        return bool(self.writes & other.touched or self.reads & other.writes)


def _accesses(value: SSAValue) -> Iterator[bool]:
    """For each access through a pointer, a view or a buffer: whether it writes."""
    for use in value.uses:
        op = use.operation
        if isinstance(op, tile.ViewOp | tile.PackedViewOp | tile.UncachedOp):
            yield from _accesses(op.result)
        elif isinstance(op, tile.StoreOp | tile.ScatterOp | tile.StoreIndexOp):
            yield op.view is value
        elif isinstance(op, aicore.Instruction):
            yield use.index == 0 and op.WRITES
        else:
            yield isinstance(op, aicore.CallOp)


class Footprints:
    """Remembers each kernel, since many launches share one."""

    def __init__(self) -> None:
        self._kernels: dict[str, tuple[KernelBase, list[set[bool]]]] = {}

    def _entry(self, op: InvocationBase) -> tuple[KernelBase, list[set[bool]]]:
        name = op.callee.root_reference.data
        if name not in self._kernels:
            kernel = op.find_kernel()
            assert kernel is not None
            is_memory = tile.PointerType | aicore.BufferType
            parameters = kernel.body.block.args
            self._kernels[name] = (
                kernel,
                [set(_accesses(p)) if isinstance(p.type, is_memory) else set() for p in parameters],
            )
        return self._kernels[name]

    def kernel(self, op: InvocationBase) -> KernelBase:
        return self._entry(op)[0]

    def of(self, op: InvocationBase) -> Footprint:
        pairs = list(zip(op.arguments, self._entry(op)[1], strict=True))
        reads, writes = (
            frozenset(x for x, kinds in pairs if not isinstance(x, int) and side in kinds)
            for side in (False, True)
        )
        return Footprint(reads, writes)
