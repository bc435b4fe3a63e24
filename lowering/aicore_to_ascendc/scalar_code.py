"""Prints `arith` and `scf` as C++. The printers for each kind of processor add their operations."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager

from xdsl.dialects import arith, scf
from xdsl.ir import Block, Operation, SSAValue

from ...dialects import aicore
from ...dialects.aicore.structure import unit_around
from ...dialects.common import scalars
from ...dialects.common.control import early_exit
from ...dialects.common.diagnostics import error_at
from ...dialects.common.elements import Element
from ...dialects.common.kernels import InvocationBase
from ...dialects.common.syntax import Item
from ...dialects.common.traversal import walk
from ...dialects.common.value_names import name_of
from .expressions import Expression, binary, choice, literal
from .rolling import Statement, hole
from .text import INDENT, Names, call, comment, identifier

_MAX_INLINED_LENGTH = 48
_COUNTERS = "ijk"

Lines = list["str | Lines"]
"""An inner list is a place where lines can still be added later."""


class ScalarCode:
    """Prints one function. A value that is used once is written out where it is used."""

    def __init__(self) -> None:
        self.names = Names()
        self.values: dict[SSAValue, Expression] = {}
        self._lines: Lines = []
        self._margin = ""
        self._loop_depth = 0
        self._counters: dict[aicore.RotateOp, str] = {}
        self._goes_on: dict[Operation, str] = {}

    def print_special(self, op: Operation) -> None:
        """Print an operation that only some processors have."""
        raise error_at(op, f"there is no Ascend C for {op.name} in this place")

    def purpose(self, value: SSAValue) -> str:
        return purpose(value)

    def get(self, item: Item) -> Expression:
        return literal(item) if isinstance(item, int) else self.values[item]

    def line(self, text: str) -> None:
        self._lines.append(self._margin + text)

    def issue(self, function: str, *arguments: object) -> None:
        self.line(f"{call(function, *arguments)};")

    def reserve_lines(self) -> tuple[Lines, str]:
        """A place for lines that are not known yet, and the margin that they need."""
        later: Lines = []
        self._lines.append(later)
        return later, self._margin

    @contextmanager
    def inside(self, head: str) -> Generator[None]:
        self.line(f"{head} {{".lstrip())
        self._margin += INDENT
        with self.names.scope():
            yield
        self._margin = self._margin.removesuffix(INDENT)
        self.line("}")

    def statements(self, ops: Sequence[Operation]) -> list[Statement]:
        """One for each of the operations that prints anything, after what was printed before."""
        for rotate in (x for op in ops for x in walk(op) if isinstance(x, aicore.RotateOp)):
            self._counters[rotate] = self.names.new("rotation")
            self.line(f"Rotation<{rotate.period}> {self._counters[rotate]};")
        printed: list[tuple[Lines, list[str]]] = [(self._lines, [])]
        for op in ops:
            self._lines = []
            self.print_op(op)
            nodes = op.node_names if isinstance(op, InvocationBase) else []
            printed.append((self._lines, comment("", nodes)))
        self._lines = []
        statements = (Statement(list(_flattened(lines)), note) for lines, note in printed)
        return [statement for statement in statements if statement.lines]

    def print_block(self, block: Block) -> None:
        for op in block.ops:
            self.print_op(op)

    def print_op(self, op: Operation) -> None:
        if (number := scalars.constant_value(op)) is not None:
            self.values[op.results[0]] = literal(number)
        elif (kind := scalars.binary_kind(op)) is not None:
            self.define(op.results[0], binary(kind, *map(self.get, op.operands)))
        elif isinstance(op, arith.SelectOp) and not isinstance(op.result.type, aicore.BufferType):
            self.define(op.result, choice(*map(self.get, op.operands)))
        elif isinstance(op, scf.ForOp):
            self._print_loop(op)
        elif isinstance(op, scf.IfOp):
            self._print_branch(op)
        elif isinstance(op, aicore.DisjointOp):
            self.print_block(op.body.block)
        elif isinstance(op, aicore.RotateOp):
            self.declare(op.result, f"{self._counters[op]}.Next()")
        elif isinstance(op, aicore.IndexCheck):
            function = "WrapIndex" if isinstance(op, aicore.WrapIndexOp) else "CheckIndex"
            self.declare(op.result, call(function, *map(self.get, op.items)))
        elif isinstance(op, aicore.ContinueIfOp):
            self.line(f"const bool {self._goes_on[op]} = {self.get(op.condition)};")
        elif not isinstance(op, scf.YieldOp | aicore.ProgramOp):
            self.print_special(op)

    def print_scalar_access(self, op: aicore.ScalarLoadOp | aicore.ScalarStoreOp) -> None:
        """Each kind of processor has its own `LoadScalar` and `StoreScalar` in support/."""
        if isinstance(op, aicore.ScalarLoadOp):
            address = self.get(op.buffer) + self.get(op.offset)
            function = _load_function(op)
            self.declare(op.result, call(f"{function}<{_integer_type(op.element.data)}>", address))
        else:
            address = self.get(op.destination) + self.get(op.addresses[0][1])
            is_local = aicore.memory_of(op.destination) is aicore.Memory.UB
            value = call(_integer_type(op.types[0]), self.get(op.fields["value"]))
            self.issue("StoreToUb" if is_local else "StoreScalar", address, value)

    def print_event(self, op: aicore.NotifyOp | aicore.WaitEventOp, *arguments: str) -> None:
        function = "Notify" if isinstance(op, aicore.NotifyOp) else "WaitEvent"
        # Each layer has events of its own, so an id must not keep layers from being rolled.
        self.issue(function, *arguments, hole(op.id) if isinstance(op.id, int) else self.get(op.id))

    def define(self, value: SSAValue, expression: Expression) -> None:
        """`expression` has no effect, so it may be evaluated later or not at all."""
        users = [use.operation for use in value.uses]
        is_used_once_here = len(users) == 1 and users[0].parent is _block_of(value)
        is_short = len(expression.text) <= _MAX_INLINED_LENGTH
        if not users or expression.is_simple or (is_used_once_here and is_short):
            self.values[value] = expression
        else:
            self.declare(value, expression)

    def declare(self, value: SSAValue, initial: object, type: str = "const int64_t") -> str:
        name = self.names.new(identifier(name_of(value) or self.purpose(value)))
        self.values[value] = Expression(name)
        self.line(f"{type} {name} = {initial};")
        return name

    def _print_loop(self, op: scf.ForOp) -> None:
        counter, *carried = op.body.block.args
        for inner, result, initial in zip(carried, op.results, op.iter_args, strict=True):
            self.declare(result, self.get(initial), "int64_t")
            self.values[inner] = self.values[result]
        with self.names.scope():
            stem = name_of(counter) or _COUNTERS[self._loop_depth % len(_COUNTERS)]
            name = self.names.new(identifier(stem))
            self.values[counter] = Expression(name)
            test = binary("slt", self.values[counter], self.get(op.ub))
            head = (
                f"for (int64_t {name} = {self.get(op.lb)}; {test}; {name} += {self.get(op.step)})"
            )
            self._loop_depth += 1
            exit = early_exit(op)
            if exit is not None:
                self._goes_on[exit] = self.names.new("goes_on")
            with self.inside(head):
                self._print_body(op.body.block, op.results)
                if exit is not None:
                    self.line(f"if (!{self._goes_on[exit]}) break;")
            self._loop_depth -= 1

    def _print_branch(self, op: scf.IfOp) -> None:
        for result in op.results:
            self.declare(result, 0, "int64_t")
        with self.inside(f"if ({self.get(op.cond)})"):
            self._print_body(op.true_region.block, op.results)
        for block in op.false_region.blocks:
            if op.results or len(block.ops) > 1:
                self._lines.pop()
                with self.inside("} else"):
                    self._print_body(block, op.results)

    def _print_body(self, block: Block, results: Sequence[SSAValue]) -> None:
        self.print_block(block)
        if not results or block.last_op is None:
            return
        variables = [self.values[result].text for result in results]
        texts = [self.get(value).text for value in block.last_op.operands]
        # All are assigned at once, so a new value must not see a variable that has changed.
        for position, text in enumerate(texts):
            if any(variable in text for variable in variables[:position]):
                texts[position] = self.names.new(f"next_{variables[position]}")
                self.line(f"const int64_t {texts[position]} = {text};")
        for variable, text in zip(variables, texts, strict=True):
            if text != variable:
                self.line(f"{variable} = {text};")


def _load_function(load: aicore.ScalarLoadOp) -> str:
    if load.reads_ub:
        return "LoadFromUb"
    # A task has only one way to read global memory.
    unit = unit_around(load)
    is_on_a_core = unit is not None and unit.is_core
    return "LoadCached" if load.cached is not None and is_on_a_core else "LoadScalar"


def _integer_type(element: Element) -> str:
    """The scalar unit holds a float as its bits."""
    sign = "u" if element in (Element.U8, Element.BOOL) else ""
    return f"{sign}int{8 * element.size_bytes}_t"


def _flattened(lines: Lines) -> Iterator[str]:
    for line in lines:
        yield from [line] if isinstance(line, str) else _flattened(line)


def _block_of(value: SSAValue) -> Block | None:
    return value.owner if isinstance(value.owner, Block) else value.owner.parent


def purpose(value: SSAValue) -> str:
    """A name for a value that has none, from how it is used."""
    for use in value.uses:
        op = use.operation
        if isinstance(op, aicore.Instruction):
            return next((name for name, item in op.fields.items() if item is value), "offset")
        if isinstance(op, aicore.SyncOp):
            return "flag_id"
        if isinstance(op, scf.IfOp):
            return "condition"
        if isinstance(op, scf.ForOp) and use.index < 3:
            return ("start", "stop", "step")[use.index]
        if isinstance(op, InvocationBase) and op.blocks is value:
            return "block_count"
    return "t"
