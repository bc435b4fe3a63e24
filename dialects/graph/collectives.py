"""The operations in which the chips of a group exchange tensors. Each chip of it must run them."""

from collections.abc import Sequence
from typing import ClassVar, Self, cast

import numpy as np
from xdsl.dialects.builtin import I64, IntegerAttr, i64
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import irdl_op_definition, opt_prop_def, result_def, traits_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from ..common.diagnostics import error_at
from ..common.elements import Array, Element
from ..common.operations import operand_at
from ..common.sizes import Shape, format_shape
from ..common.syntax import parse_operands, print_operands, require
from ..model import InGroups, TensorType, parse_result_type, tensor_type
from ..model.chips import parse_setting
from .primitives import same_kind


class CollectiveOp(InGroups):
    """It is a kernel of its own, and so joins no fusion."""

    inputs = var_operand_def(TensorType)
    result = result_def(TensorType)
    two_shot_from = opt_prop_def(IntegerAttr[I64])
    traits = traits_def(Pure())
    source = operand_at(0)

    OPERANDS: ClassVar[int] = 1

    def __init__(self, inputs: Sequence[SSAValue], type: TensorType, among: int):
        properties = {"group": IntegerAttr(among, i64)}
        Operation.__init__(self, operands=inputs, result_types=[type], properties=properties)

    @property
    def type(self) -> TensorType:
        return cast(TensorType, self.results[0].type)

    def input_type(self, index: int = 0) -> TensorType:
        return tensor_type(self.operands[index])

    def check(self) -> None:
        """The operation's own rules."""

    def evaluate(self, rank: int, rows: int, *operands: Sequence[Array]) -> Array:
        """The result on one chip, whose first axis has so many `rows`. Each operand is given for
        every chip of the group."""
        raise NotImplementedError

    def verify_(self) -> None:
        super().verify_()
        require(self.among > 1, f"{self.name} needs a group of at least 2 chips")
        count = len(self.operands)
        require(
            count == self.OPERANDS, f"{self.name} has {count} operands, but needs {self.OPERANDS}"
        )
        require(
            same_kind(self.input_type().element, self.type.element),
            f"{self.name} cannot turn {self.input_type().element} into {self.type.element}",
        )
        require(
            self.two_shot_from is None or isinstance(self, AllReduceOp),
            f"{self.name} has no two_shot_from",
        )
        self.check()

    def expect_shape(self, shape: Shape) -> None:
        require(
            self.type.shape == shape,
            f"{self.name} gives the shape {format_shape(shape)}, "
            f"not {format_shape(self.type.shape)}",
        )

    def expect_chunks(self, whole: TensorType, chunk: TensorType) -> None:
        larger = "result" if isinstance(self, AllGatherOp) else "operand"
        require(
            bool(chunk.shape) and whole.shape == (chunk.shape[0] * self.among, *chunk.shape[1:]),
            f"{self.name} cannot make {self.type.short} from {self.input_type().short}: the first "
            f"axis of its {larger} must be {self.among} times the other's",
        )

    def expect_summable(self) -> None:
        element = self.type.element
        require(
            element in (Element.F32, Element.F16, Element.BF16, Element.I32),
            f"{self.name} sums f32, f16, bf16 or i32, not {element}",
        )

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        inputs = parse_operands(parser)
        among = parse_setting(parser, "among")
        limit = parser.parse_integer() if parser.parse_optional_keyword("two_shot_from") else None
        op = cls(inputs, parse_result_type(parser), among)
        op.two_shot_from = None if limit is None else IntegerAttr(limit, i64)
        return op

    def print_syntax(self, printer: Printer) -> None:
        print_operands(printer, self.operands)
        limit = self.two_shot_from
        two_shot = "" if limit is None else f" two_shot_from {limit.value.data}"
        printer.print_string(f" among {self.among}{two_shot} : {self.type.short}")


@irdl_op_definition
class AllReduceOp(CollectiveOp):
    """The sum of the chips' operands. It is taken in one fixed order, so all get the same bits.

    In one shot, each chip reads and sums every operand. In two, each sums only its share, and then
    reads the others' sums. That is done from `two_shot_from` elements on, if the chips divide them.

        %y = graph.all_reduce %x among 8 two_shot_from 16384 : f16[tokens, 4096]
    """

    name = "graph.all_reduce"

    def check(self) -> None:
        self.expect_summable()
        self.expect_shape(self.input_type().shape)

    def evaluate(self, rank: int, rows: int, *operands: Sequence[Array]) -> Array:
        return np.sum(operands[0], axis=0)


@irdl_op_definition
class AllGatherOp(CollectiveOp):
    """The chips' operands, joined along the first axis in the order of their ranks.

    %y = graph.all_gather %x among 8 : f16[8*tokens, 512]
    """

    name = "graph.all_gather"

    def check(self) -> None:
        self.expect_chunks(self.type, self.input_type())

    def evaluate(self, rank: int, rows: int, *operands: Sequence[Array]) -> Array:
        return np.concatenate(operands[0])


@irdl_op_definition
class ReduceScatterOp(CollectiveOp):
    """The chips' operands are summed and cut along the first axis. Rank r gets part r.

    %y = graph.reduce_scatter %x among 8 : f16[tokens, 4096]
    """

    name = "graph.reduce_scatter"

    def check(self) -> None:
        self.expect_summable()
        self.expect_chunks(self.input_type(), self.type)

    def evaluate(self, rank: int, rows: int, *operands: Sequence[Array]) -> Array:
        return np.split(np.sum(operands[0], axis=0), self.among)[rank]


@irdl_op_definition
class AllToAllOp(CollectiveOp):
    """Each operand is cut along the first axis. Rank r gets every chip's part r, joined again.

    %y = graph.all_to_all %x among 8 : f16[8*tokens, 512]
    """

    name = "graph.all_to_all"

    def check(self) -> None:
        self.expect_shape(self.input_type().shape)
        first = self.type.shape[0] if self.type.shape else 1
        require(
            first // self.among * self.among == first and bool(self.type.shape),
            f"graph.all_to_all cannot cut {self.type.short} into {self.among} parts; "
            f"give its first axis a size such as {self.among}*n",
        )

    def evaluate(self, rank: int, rows: int, *operands: Sequence[Array]) -> Array:
        return np.concatenate([np.split(x, self.among)[rank] for x in operands[0]])


class RowsOp(CollectiveOp):
    """Moves runs of rows between chips. Rows of the result that it does not fill are undefined."""

    def check(self) -> None:
        rows = self.input_type()
        require(
            len(rows.shape) == len(self.type.shape) == 2
            and rows.shape[1] == self.type.shape[1]
            and rows.element == self.type.element,
            f"{self.name} cannot make {self.type.short} from rows of {rows.short}",
        )

    def filled(self, rows: int, like: Array, runs: Sequence[tuple[int, Array]]) -> Array:
        """Each run of rows at its place."""
        result = np.full((rows, like.shape[1]), np.nan if self.type.element.is_float else 0)
        for place, run in runs:
            if not 0 <= place <= rows - len(run):
                raise error_at(self, f"{self.name} needs more than the {rows} rows of its result")
            result[place : place + len(run)] = run
        return result


class ExpertsOp(RowsOp):
    """Its second operand, i32 `[replicas, experts]`, counts each replica's rows for each expert.

    Equal runs of the experts lie on the chips in turn, and equal runs of the chips are replicas.
    """

    counts = operand_at(1)
    OPERANDS: ClassVar = 2

    @property
    def counts_shape(self) -> tuple[int, int]:
        return cast(tuple[int, int], self.input_type(1).shape)

    def check(self) -> None:
        super().check()
        counts = self.input_type(1)
        shape = [size for size in counts.shape if isinstance(size, int) and size > 0]
        require(
            counts.element is Element.I32
            and len(shape) == len(counts.shape) == 2
            and self.among % shape[0] == shape[1] % self.among == 0,
            f"{self.name} needs i32 counts [replicas, experts], where the replicas divide the "
            f"{self.among} chips and those the experts; not {counts.short}",
        )


@irdl_op_definition
class DispatchOp(ExpertsOp):
    """Brings each expert its rows. Each chip of a replica has its rows, sorted by expert.

    The result has the rows of this chip's experts, sorted by expert and then by replica.

        %own = graph.dispatch %sorted, %counts among 32 : f16[256*tokens, 7168]
    """

    name = "graph.dispatch"

    def evaluate(self, rank: int, rows: int, *operands: Sequence[Array]) -> Array:
        of_chips, counts = operands[0], operands[1][rank]
        replicas, experts = self.counts_shape
        tp = self.among // replicas
        sources = [of_chips[replica * tp + rank % tp] for replica in range(replicas)]
        by_expert = [np.split(x, own.cumsum()) for x, own in zip(sources, counts, strict=True)]
        own = range(rank * experts // self.among, (rank + 1) * experts // self.among)
        gathered = np.concatenate([runs[expert] for expert in own for runs in by_expert])
        return self.filled(rows, of_chips[0], [(0, gathered)])


@irdl_op_definition
class CombineOp(ExpertsOp):
    """The reverse of `graph.dispatch`: each replica gets its rows back, sorted by expert.

    %sorted = graph.combine %results, %counts among 32 : f16[8*tokens, 7168]
    """

    name = "graph.combine"

    def evaluate(self, rank: int, rows: int, *operands: Sequence[Array]) -> Array:
        of_chips, counts = operands[0], operands[1][rank]
        replicas, _ = self.counts_shape
        replica = rank // (self.among // replicas)
        runs: list[Array] = []
        for results, own in zip(of_chips, np.split(counts, self.among, axis=1), strict=True):
            runs += np.split(results, own.T.cumsum())[:-1][replica::replicas]
        return self.filled(rows, of_chips[0], [(0, np.concatenate(runs))])


@irdl_op_definition
class FetchRowsOp(RowsOp):
    """Copies runs of rows from the chips' first operands. It is what dispatch and combine become.

    The second, i32 `[runs, 4]`, has for each run a rank, its first row there, its first row in the
    result and its length. The third, i32 `[]`, says how many rows this chip offers.

        %y = graph.fetch_rows %x, %runs, %offered among 32 : f16[256*tokens, 7168]
    """

    name = "graph.fetch_rows"
    OPERANDS: ClassVar = 3

    def check(self) -> None:
        super().check()
        runs, offered = self.input_type(1), self.input_type(2)
        require(
            runs.element is Element.I32
            and runs.shape[1:] == (4,)
            and isinstance(runs.shape[0], int)
            and offered == TensorType.of(Element.I32, ()),
            f"graph.fetch_rows needs a fixed number of i32 runs [runs, 4] and an i32[], not "
            f"{runs.short} and {offered.short}",
        )

    def evaluate(self, rank: int, rows: int, *operands: Sequence[Array]) -> Array:
        of_chips, runs, offered = operands
        pieces: list[tuple[int, Array]] = []
        for peer, first, place, length in runs[rank].tolist():
            if not (0 <= peer < self.among and 0 <= first <= offered[peer] - length):
                raise error_at(self, f"rank {peer} does not offer {length} rows from {first} on")
            pieces.append((place, of_chips[int(peer)][first : first + length]))
        return self.filled(rows, of_chips[0], pieces)


COLLECTIVES: list[type[CollectiveOp]] = [
    AllReduceOp,
    AllGatherOp,
    ReduceScatterOp,
    AllToAllOp,
    DispatchOp,
    CombineOp,
    FetchRowsOp,
]
