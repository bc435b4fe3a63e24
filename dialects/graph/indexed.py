"""Primitives that work with positions: counting, and reading and writing a cache by index."""

from typing import ClassVar

from xdsl.dialects.builtin import I64, IntegerAttr
from xdsl.irdl import irdl_op_definition, opt_prop_def, prop_def

from ..common import sizes
from ..common.elements import Element
from ..common.operations import operand_at
from ..common.sizes import Size
from ..common.syntax import require
from ..model import TensorType
from .primitives import GraphOp, broadcast_shape, with_size


def expect_integers(op: GraphOp, what: str, type: TensorType) -> None:
    require(
        type.element in (Element.I32, Element.I64),
        f"{op.name} needs i32 or i64 {what}, not {type.element}",
    )


@irdl_op_definition
class IotaOp(GraphOp):
    """0, 1, 2 and so on. Masks that are built from it take no memory, and attention skips them.

    %positions = graph.iota : i32[seq]
    """

    name = "graph.iota"
    ARITY: ClassVar = range(1)

    def check(self) -> None:
        expect_integers(self, "results", self.type)
        require(len(self.type.shape) == 1, f"graph.iota has rank 1, not {len(self.type.shape)}")


@irdl_op_definition
class PagesOp(GraphOp):
    """Each sequence's tokens, out of a cache `[blocks, block size, ...]`.

    Token t of sequence s is row `t % block size` of block `table[s, t // block size]`, or 0 from
    `lengths[s]` on. A length that the table cannot hold is a fault, and so is an entry outside the
    cache, unless it lies past the length. It compiles only as the keys or values of an attention
    that masks those zeros, which is how `graph.paged_attention` uses it. With `axis 2`, the cache
    is `[blocks, heads, block size, ...]`, and the result has its tokens on that axis too.

        %keys = graph.pages %cache, %table, %lengths : f16[batch, 2048, 8, 128]
    """

    name = "graph.pages"
    cache = operand_at(0)
    table = operand_at(1)
    lengths = operand_at(2)
    axis = opt_prop_def(IntegerAttr[I64])
    ARITY: ClassVar = range(3, 4)
    SETTINGS: ClassVar = {"axis": int}
    OPTIONAL: ClassVar = ("axis",)

    @property
    def token_axis(self) -> int:
        return 1 if self.axis is None else self.axis.value.data

    def check(self) -> None:
        cache, table, lengths = map(self.input_type, range(3))
        axis = self.token_axis
        require(axis in (1, 2), "the tokens of graph.pages are on axis 1 or 2")
        check_paging(self, cache, table, lengths, axis)
        self.expect_shape(paged_shape(cache, table, axis))
        self.expect_kind(self.operands[:1])


def paged_shape(cache: TensorType, table: TensorType, axis: int) -> sizes.Shape:
    sequences, entries = table.shape
    return with_size((sequences, *cache.shape[1:]), axis, entries * cache.shape[axis])


def check_paging(
    op: GraphOp, cache: TensorType, table: TensorType, lengths: TensorType, axis: int
) -> None:
    expect_integers(op, "entries in its table", table)
    expect_integers(op, "lengths", lengths)
    require(
        len(cache.shape) > axis + 1 and isinstance(size := cache.shape[axis], int) and size > 0,
        f"{op.name} needs a cache [blocks, block size, ...] with a fixed block size, "
        f"not {cache.short}",
    )
    require(
        len(table.shape) == 2 and lengths.shape == table.shape[:1],
        f"{op.name} needs a table [sequences, entries] and one length for each sequence, "
        f"not {table.short} and {lengths.short}",
    )


@irdl_op_definition
class ScatterOp(GraphOp):
    """The first operand, with rows of the third written to the slots that the second names.

    Slots count through the leading axes that a row does not span. A negative slot writes nothing,
    one past the end is a fault, and two equal ones are a race. The write happens in place if the
    old tensor is needed no more, and is no input or else one that an output `model.updates`.

        %new = graph.scatter %cache, %slots, %rows : f16[blocks, 128, 8, 128]
    """

    name = "graph.scatter"
    target = operand_at(0)
    slots = operand_at(1)
    updates = operand_at(2)
    ARITY: ClassVar = range(3, 4)

    @property
    def row_shape(self) -> sizes.Shape:
        return self.input_type(2).shape[len(self.input_type(1).shape) :]

    @property
    def slot_count(self) -> Size:
        return sizes.product(self.type.shape[: len(self.type.shape) - len(self.row_shape)])

    def check(self) -> None:
        whole, slots, rows = map(self.input_type, range(3))
        expect_integers(self, "slots", slots)
        leading = len(whole.shape) - len(self.row_shape)
        require(
            leading > 0 and rows.shape == (*slots.shape, *whole.shape[leading:]),
            f"graph.scatter cannot write {rows.short} to the slots {slots.short} of {whole.short}",
        )
        self.expect_shape(whole.shape)
        self.expect_kind(self.operands[::2])


@irdl_op_definition
class SkipMaskedOp(GraphOp):
    """Gives its first operand, and promises that some of it vanishes in a softmax of each row.

    The second operand is `[..., groups, 2]`. It counts such entries at the start and at the end of
    the last axis, for each group of `rows` rows or, if there is one group, for all of them.
    Attention does not compute them. The operation also promises that the scores are moderate, so
    that a mask of positions hides its keys even if it is added or finite. A negative count
    withdraws all such promises about these scores. `graph-plan-attention` derives the counts.

        %hinted = graph.skip_masked %scores, %ends rows 32 : f32[batch, 8, seq, seq]
    """

    name = "graph.skip_masked"
    rows = prop_def(IntegerAttr[I64])
    scores = operand_at(0)
    ends = operand_at(1)
    ARITY: ClassVar = range(2, 3)
    SETTINGS: ClassVar = {"rows": int}

    def check(self) -> None:
        shape = self.input_type().shape
        ends = self.input_type(1)
        rows = self.rows.value.data
        expect_integers(self, "counts", ends)
        require(
            rows > 0
            and min(len(shape), len(ends.shape)) >= 2
            and ends.shape[-2:] in ((1, 2), ((shape[-2] + rows - 1) // rows, 2))
            and broadcast_shape([shape[:-2], ends.shape[:-2]]) == shape[:-2],
            f"graph.skip_masked cannot take {ends.short} for groups of {rows} rows of "
            f"{self.input_type().short}",
        )
        self.expect_shape(shape)
        self.expect_kind(self.operands[:1])


INDEXED: list[type[GraphOp]] = [IotaOp, PagesOp, ScatterOp, SkipMaskedOp]
