"""What every expansion needs: a builder before the old instruction, and its operands as `Int`s."""

from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from ....dialects import aicore
from ....dialects.aicore.builder import AICoreBuilder, ByteAddress
from ....dialects.common.editing import inserter_before
from ....dialects.common.emitter import Int, bounds, divisor
from ....dialects.common.scalar_facts import ScalarFacts
from ....dialects.common.syntax import ABSENT, Item
from ....dialects.common.traversal import walk
from ....targets import Target


class Rewrite:
    def __init__(self, op: Operation, target: Target, facts: ScalarFacts):
        self.op = op
        self.target = target
        self.facts = facts
        self.core = AICoreBuilder(inserter_before(op), op.location)
        self.fields: dict[str, Int] = {}
        self.addresses: list[ByteAddress] = []
        if isinstance(op, aicore.Instruction):
            self.fields = {name: self.adopt(x) for name, x in op.fields.items() if x != ABSENT}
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

    def buffers_in(self, memory: aicore.Memory) -> list[aicore.BufferOp]:
        """All those of the kernel."""
        kernel = self.op
        while not isinstance(kernel, aicore.KernelOp):
            kernel = kernel.parent_op()
            assert kernel is not None
        return [
            op for op in walk(kernel) if isinstance(op, aicore.BufferOp) and op.memory is memory
        ]
