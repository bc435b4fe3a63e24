"""Primitives that work with positions: counting, and reading and writing a cache by index."""

from typing import ClassVar

from xdsl.dialects.builtin import I64, IntegerAttr, StringAttr
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, opt_prop_def, prop_def

from ..common import sizes
from ..common.elements import Element
from ..common.operations import operand_at
from ..common.sizes import Size
from ..common.syntax import require
from ..model import ShapeAttr, TensorType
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
class LookupOp(GraphOp):
    """Each row's entries at that row's own indices, as `numpy.take_along_axis` on the last axis.

    The other axes broadcast. A negative index counts from the end; one outside the axis is a fault.
    A kernel holds the table's rows in UB, where the vector unit picks from them. So unlike a
    `graph.gather`, it may compute its indices itself.

        %y = graph.lookup %table, %indices : f16[8, 4096]
    """

    name = "graph.lookup"
    table = operand_at(0)
    indices = operand_at(1)
    ARITY: ClassVar = range(2, 3)

    def check(self) -> None:
        table = self.input_type(0)
        indices = self.input_type(1)
        expect_integers(self, "indices", indices)
        rows = broadcast_shape([table.shape[:-1], indices.shape[:-1]])
        require(
            len(table.shape) == len(indices.shape) > 0 and rows is not None,
            f"graph.lookup cannot take {indices.short} from {table.short}",
        )
        self.expect_shape((*(rows or ()), indices.shape[-1]))
        self.expect_kind(self.operands[:1])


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


class OverwritingOp(GraphOp):
    """Gives its first operand with a part replaced. Its kernel writes only that part, in place."""

    target = operand_at(0)

    @property
    def updates(self) -> SSAValue:
        return self.operands[-1]


@irdl_op_definition
class UpdateSliceOp(OverwritingOp):
    """The first operand, with the second in its place from `starts` on.

    The write happens in place under the same conditions as a `graph.scatter`.

        %new = graph.update_slice %steps, %step starts [trip, 0] : f32[length, 64]
    """

    name = "graph.update_slice"
    starts = prop_def(ShapeAttr)
    ARITY: ClassVar = range(2, 3)
    SETTINGS: ClassVar = {"starts": ShapeAttr}

    def check(self) -> None:
        whole = self.input_type(0)
        part = self.input_type(1)
        starts = self.starts.data
        require(
            len(whole.shape) == len(part.shape) == len(starts)
            and not any(
                sizes.surely_at_most(limit + 1, start + count) or sizes.surely_at_most(start, -1)
                for limit, start, count in zip(whole.shape, starts, part.shape, strict=True)
            ),
            f"graph.update_slice cannot put {part.short} at {sizes.format_shape(starts)} of "
            f"{whole.short}",
        )
        self.expect_shape(whole.shape)
        self.expect_kind(self.operands)


@irdl_op_definition
class ScatterOp(OverwritingOp):
    """The first operand, with rows of the third written to the slots that the second names.

    Slots count through the leading axes that a row does not span. A negative slot writes nothing,
    one past the end is a fault, and two equal ones are a race. The write happens in place if the
    old tensor is needed no more, and is no input or else one that an output `model.updates`.

    With `kind max`, each element of i32 keeps the largest of its old and its new values. Slots may
    then repeat.

        %new = graph.scatter %cache, %slots, %rows : f16[blocks, 128, 8, 128]
    """

    name = "graph.scatter"
    slots = operand_at(1)
    kind = opt_prop_def(StringAttr)
    ARITY: ClassVar = range(3, 4)
    SETTINGS: ClassVar = {"kind": str}
    OPTIONAL: ClassVar = ("kind",)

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
        require(
            self.kind is None or (self.kind.data, whole.element) == ("max", Element.I32),
            "the only kind of graph.scatter is max, for i32",
        )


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


INDEXED: list[type[GraphOp]] = [IotaOp, LookupOp, PagesOp, UpdateSliceOp, ScatterOp, SkipMaskedOp]
