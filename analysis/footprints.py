"""What an operation reads and writes, at any level."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from ..dialects import aicore, graph, model, tile
from ..dialects.common.kernels import InvocationBase, KernelBase
from ..dialects.common.scalars import constant_of
from ..dialects.common.traversal import child_blocks, users_through
from .graph.fusions import scatter_target

_MEMORY = (tile.PointerType, tile.ViewType, aicore.BufferType)
_MAKES_A_VIEW = (tile.ViewOp, tile.PackedViewOp, tile.UncachedOp)
_READS_VIEWS = (
    tile.LoadOp,
    tile.GatherOp,
    tile.IndexOp,
    tile.PieceOp,
    tile.PatchesOp,
    tile.PaddedLoadOp,
)


@dataclass(frozen=True)
class Footprint:
    """Tensors on the host, pointers or scratch views in a tile kernel, and buffers on a core."""

    reads: frozenset[SSAValue]
    writes: frozenset[SSAValue]

    @property
    def touched(self) -> frozenset[SSAValue]:
        return self.reads | self.writes

    def conflicts_with(self, other: "Footprint") -> bool:
        return bool(self.writes & other.touched or self.reads & other.writes)

    def may_conflict_with(self, other: "Footprint") -> bool:
        """For tensors on the host. It also counts two that may share bytes of the workspace."""
        pairs = (self.writes, other.touched), (self.reads, other.writes)
        return any(may_share_bytes(x, y) for own, theirs in pairs for x in own for y in theirs)


class Footprints:
    """Caches each kernel's footprint, since many launches share one. Discard it after an edit."""

    def __init__(self) -> None:
        self._kernels: dict[str, KernelBase] = {}
        self._of_kernels: dict[KernelBase, Footprint] = {}

    def kernel(self, op: InvocationBase) -> KernelBase:
        name = op.callee.root_reference.data
        if name not in self._kernels:
            kernel = op.find_kernel()
            assert kernel is not None
            self._kernels[name] = kernel
        return self._kernels[name]

    def of(self, op: Operation) -> Footprint:
        if isinstance(op, InvocationBase):
            return self._of_invocation(op)
        if isinstance(op, graph.FusionOp) and (overwritten := scatter_target(op)) is not None:
            return Footprint(frozenset(op.operands), frozenset([*op.results, overwritten]))
        if isinstance(op, graph.GraphOp | graph.FusionOp | graph.CollectiveOp):
            return Footprint(frozenset(op.operands), frozenset(op.results))
        if isinstance(op, aicore.Instruction):
            written = () if op.written_buffer is None else (op.written_buffer,)
            reads = op.buffers if op.adds_to_destination else op.read_buffers
            return Footprint(frozenset(reads), frozenset(written))
        if isinstance(op, aicore.ScalarLoadOp):
            return Footprint(frozenset([op.buffer]), frozenset())
        if isinstance(op, tile.StoreOp | tile.ScatterOp | tile.StoreIndexOp):
            destination, *read = map(_memory_of, _views(op))
            if isinstance(op, tile.ScatterOp) and op.atomic_max is not None:
                read.append(destination)
            return Footprint(frozenset(read), frozenset([destination]))
        if isinstance(op, tile.StorePartOp):
            memory = frozenset([_memory_of(op.view)])
            return Footprint(frozenset() if op.function is None else memory, memory)
        if isinstance(op, _READS_VIEWS):
            return Footprint(frozenset(map(_memory_of, _views(op))), frozenset())
        if isinstance(op, _MAKES_A_VIEW):
            return Footprint(frozenset(), frozenset())
        # A loop or a branch may pass a memory on under another name, for any use.
        passed_on = frozenset(_memory_of(x) for x in op.operands if isinstance(x.type, _MEMORY))
        nested = [self.of(inner) for block in child_blocks(op) for inner in block.ops]
        return _union([Footprint(passed_on, passed_on), *nested])

    def _of_parameters(self, kernel: KernelBase) -> Footprint:
        if kernel not in self._of_kernels:
            accesses = {
                user
                for parameter in kernel.body.block.args
                if isinstance(parameter.type, _MEMORY)
                for user in users_through(parameter, lambda op: isinstance(op, _MAKES_A_VIEW))
            }
            self._of_kernels[kernel] = _union(list(map(self.of, accesses)))
        return self._of_kernels[kernel]

    def _of_invocation(self, op: InvocationBase) -> Footprint:
        kernel = self.kernel(op)
        inside = self._of_parameters(kernel)
        reads: set[SSAValue] = set()
        writes: set[SSAValue] = set()
        for parameter, argument in zip(kernel.body.block.args, op.arguments, strict=True):
            if isinstance(argument, int):
                continue
            if parameter in inside.reads:
                reads.add(argument)
            if parameter in inside.writes:
                writes.add(argument)
        return Footprint(frozenset(reads), frozenset(writes))


def footprint(op: Operation) -> Footprint:
    """What the operation reads and writes, with all that is nested in it or that it launches."""
    return Footprints().of(op)


def _union(parts: Sequence[Footprint]) -> Footprint:
    return Footprint(
        frozenset(value for part in parts for value in part.reads),
        frozenset(value for part in parts for value in part.writes),
    )


def _views(op: Operation) -> list[SSAValue]:
    return [value for value in op.operands if isinstance(value.type, tile.ViewType)]


def _memory_of(view: SSAValue) -> SSAValue:
    """The pointer, or the scratch, that a view is a window on."""
    while isinstance(view.owner, _MAKES_A_VIEW):
        view = view.owner.operands[0]
    return view


def may_share_bytes(a: SSAValue, b: SSAValue) -> bool:
    """Two tensors can share bytes only if `tile-plan-memory` has placed both in the workspace."""
    if a is b:
        return True
    if not (isinstance(a.owner, model.PlaceOp) and isinstance(b.owner, model.PlaceOp)):
        return False
    ranges: list[tuple[int, int]] = []
    for place in (a.owner, b.owner):
        start = constant_of(place.offset)
        size = place.result.type.size_bytes
        if start is not None and isinstance(size, int):
            ranges.append((start, start + size))
    if len(ranges) == 2:
        return ranges[0][0] < ranges[1][1] and ranges[1][0] < ranges[0][1]
    # The addresses depend on the sizes, but tensors that are live together never share bytes.
    first = a.owner.steps
    second = b.owner.steps
    are_live_together = first and second and first[0] <= second[1] and second[0] <= first[1]
    return not are_live_together
