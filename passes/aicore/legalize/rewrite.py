"""What every expansion needs: a builder before the old instruction, and its operands as `Int`s."""

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from ....analysis.aicore.buffer_layout import SPARE_UB_BYTES
from ....dialects import aicore
from ....dialects.aicore.builder import AICoreBuilder, ByteAddress
from ....dialects.common.editing import inserter_before
from ....dialects.common.emitter import Int, bounds, divisor
from ....dialects.common.scalar_facts import ScalarFacts
from ....dialects.common.syntax import Item
from ....dialects.common.traversal import walk
from ....targets import Target


class Rewrite:
    def __init__(
        self,
        op: Operation,
        target: Target,
        facts: ScalarFacts,
        spare_addresses: dict[aicore.KernelOp, int | None],
    ):
        self.op = op
        self._spare_addresses = spare_addresses
        self.target = target
        self.facts = facts
        self.core = AICoreBuilder(inserter_before(op), op.location)
        self.fields: dict[str, Int] = {}
        self.addresses: list[ByteAddress] = []
        if isinstance(op, aicore.Instruction):
            self.fields = {name: self.adopt(x) for name, x in op.given_fields.items()}
            self.addresses = [(buffer, self.adopt(offset)) for buffer, offset in op.addresses]

    def adopt(self, item: Item) -> Int:
        known = self.facts.of(item)
        if isinstance(item, int) or isinstance(known, int):
            return known
        return self.core.index(item, *bounds(known), divisor(known))

    def issue_piece(self, to_offset: Int = 0, from_offset: Int = 0, **fields: Int) -> None:
        """The old instruction with other fields, and this many bytes into its first two buffers."""
        op = self.op
        assert isinstance(op, aicore.Instruction)
        (to, to_start), (source, start), *others = self.addresses
        addresses = [(to, to_start + to_offset), (source, start + from_offset), *others]
        piece = self.core.issue(type(op), op.types, addresses, None, **(self.fields | fields))
        piece.attributes.update(op.attributes)

    def erase(self) -> None:
        Rewriter.erase_op(self.op)

    @property
    def kernel(self) -> aicore.KernelOp:
        kernel = self.op
        while not isinstance(kernel, aicore.KernelOp):
            kernel = kernel.parent_op()
            assert kernel is not None
        return kernel

    def buffers_in(self, memory: aicore.Memory) -> list[aicore.BufferOp]:
        """All those of the kernel."""
        buffers = (op for op in walk(self.kernel) if isinstance(op, aicore.BufferOp))
        return [op for op in buffers if op.memory is memory]

    def spare_address(self) -> int | None:
        """The start of SPARE_UB_BYTES that none of the kernel's own buffers has, if there are any.

        All expansions in a kernel share them, so it is found before the first adds a buffer there.
        """
        if self.kernel not in self._spare_addresses:
            self._spare_addresses[self.kernel] = self._highest_gap()
        return self._spare_addresses[self.kernel]

    def spare_buffer(self, address: int, size_bytes: int) -> SSAValue:
        buffer = self.core.emit(aicore.BufferOp(aicore.Memory.UB, size_bytes, address=address))
        buffer.result.name_hint = "spare_"
        return buffer.result

    def _highest_gap(self) -> int | None:
        buffers = self.buffers_in(aicore.Memory.UB)
        if any(op.address is None for op in buffers):
            return None
        start = self.target.capacity_bytes(aicore.Memory.UB) - SPARE_UB_BYTES
        for op in sorted(buffers, key=lambda op: -(op.address or 0) - op.total_bytes):
            if (op.address or 0) + op.total_bytes > start:
                start = min(start, (op.address or 0) - SPARE_UB_BYTES)
        return start if start >= 0 else None
