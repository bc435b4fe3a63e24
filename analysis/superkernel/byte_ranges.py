"""The bytes of global memory that each core of a sub-kernel touches, by its scalar code."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects import arith, scf
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from ...dialects import aicore
from ...dialects.aicore import Unit
from ...dialects.common import scalars
from ...dialects.common.scalars import constant_of
from ...dialects.common.syntax import Item

_MAX_STEPS = 1500
"""For each core. A kernel that runs longer than this hardly notices a barrier."""
_BEYOND_REGIONS = (aicore.ScalarLoadOp, aicore.ContinueIfOp, aicore.PeerOp)
"""With these, what a core touches depends on values, or includes what other chips touch."""


class Unknown(Exception):
    """The addresses depend on data or on the launch, or there are too many."""


@dataclass(frozen=True)
class ByteRuns:
    """`rows` runs of `size` bytes, `stride` apart, in the tensor of one parameter."""

    parameter: int
    writes: bool
    start: int
    rows: int
    stride: int
    size: int

    def runs(self) -> Iterator[tuple[int, int]]:
        if self.stride == self.size:
            yield self.start, self.start + self.rows * self.size
        else:
            starts = (self.start + row * self.stride for row in range(self.rows))
            yield from ((start, start + self.size) for start in starts)


def regions_of(
    kernel: aicore.KernelOp,
    arguments: Sequence[int | None],
    kind: Unit,
    place: tuple[int, int, int],
) -> list[ByteRuns]:
    """`place` is the block, the block count and the sub-block."""
    core = _Core(
        kind,
        dict(zip((aicore.BlockIdOp, aicore.BlockCountOp, aicore.SubBlockIdOp), place, strict=True)),
    )
    core.values.update(
        (p, x) for p, x in zip(kernel.body.block.args, arguments, strict=True) if x is not None
    )
    core.run(kernel.body.block)
    return core.regions


class _Core:
    def __init__(self, kind: Unit, identities: dict[type[Operation], int]):
        self.kind = kind
        self.identities = identities
        self.steps = 0
        self.values: dict[SSAValue, int] = {}
        self.regions: list[ByteRuns] = []

    def get(self, item: Item) -> int:
        if not isinstance(item, int) and item not in self.values:
            raise Unknown
        return item if isinstance(item, int) else self.values[item]

    def run(self, block: Block) -> list[int]:
        for op in block.ops:
            self.steps += 1
            if self.steps > _MAX_STEPS or isinstance(op, _BEYOND_REGIONS):
                raise Unknown
            if isinstance(op, scf.YieldOp):
                return list(map(self.get, op.operands))
            if isinstance(op, aicore.Instruction):
                self.record(op)
            elif not isinstance(op, aicore.SyncOp | aicore.BufferOp):
                self.values.update(zip(op.results, self.execute(op), strict=False))
        return []

    def execute(self, op: Operation) -> Sequence[int]:
        if not op.regions and not all(operand in self.values for operand in op.operands):
            return []
        if (kind := scalars.binary_kind(op)) is not None:
            a, b = map(self.get, op.operands)
            return [scalars.BINARY[kind](a, b)] if b or kind not in scalars.DIVISIONS else []
        if isinstance(op, arith.ConstantOp):
            return [constant_of(op.result) or 0]
        if isinstance(op, arith.SelectOp):
            return [self.get(op.lhs if self.get(op.cond) else op.rhs)]
        if isinstance(op, scf.IfOp):
            return [
                x for block in op.regions[not self.get(op.cond)].blocks for x in self.run(block)
            ]
        if isinstance(op, scf.ForOp):
            start, stop, step, *carried = map(self.get, op.operands)
            for counter in range(start, stop, max(step, 1)):
                self.values.update(zip(op.body.block.args, (counter, *carried), strict=True))
                carried = self.run(op.body.block)
            return carried
        if isinstance(op, aicore.DisjointOp) or (
            isinstance(op, aicore.OnOp) and op.unit.data is self.kind
        ):
            return self.run(op.body.block)
        # A slot picks flags and on-chip buffers. An address made from one is unknown.
        return [self.identities[type(op)]] if type(op) in self.identities else []

    def record(self, op: aicore.Instruction) -> None:
        for index, (buffer, offset) in enumerate(op.addresses if self.kind.has(op.unit) else ()):
            if isinstance(buffer, BlockArgument):
                fields = op.fields
                if isinstance(op, aicore.CopyOp):
                    names = ("src_stride" if index else "dst_stride", "bytes")
                    scale = 1
                else:
                    names = ("stride", "columns")
                    scale = op.types[-1].size_bytes
                stride, size = (self.get(fields[name]) * scale for name in names)
                region = ByteRuns(
                    buffer.index,
                    index == 0,
                    self.get(offset),
                    self.get(fields["rows"]),
                    stride,
                    size,
                )
                if size > 0:
                    self.regions.append(region)
