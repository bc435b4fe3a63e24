"""A module's entry function, and the attributes that describe it to the outside."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.hints import isa

from ..common import sizes
from ..common.diagnostics import InputError, error_at
from ..common.elements import Element, ElementAttr
from ..common.sizes import Shape, Size
from . import RequireOp, ShapeAttr, TensorType

NAME = "model.name"
"""On an input or output: the name that users know it by."""
GIVEN_AS = "model.given_as"
"""On an input or output: its element type outside the chip, where that differs from its storage."""
LIMIT = "model.limit"
"""On an input: whole numbers below this one are valid. Seeded random inputs keep to them."""
MINIMUM = "model.minimum"
"""On an input with a limit: the smallest value that is seeded, if that is not 0."""
EXAMPLE = "model.example"
"""On an integer input with a limit: seeded values are `distinct`, or the `largest` valid one."""
DEFAULT = "model.default"
"""On an input that may be left out: its first element, then the step along each axis, if any."""
ROLE = "model.role"
"""On an input: it is the `table`, `lengths`, `slots` or `positions` of a paged cache."""
UPDATES = "model.updates"
"""On an output: the name of the input that it is the next state of. Kernels may overwrite that."""
TRIP = "model.trip"
"""On the body of a `graph.loop`: the name of the dimension that counts its trips, from 1."""
WEIGHTS = "model.weights"
"""On the module: the safetensors file, relative to the folder of the .mlir file."""
TARGET = "model.target"
"""On the module: the name or path of the target that it is compiled for."""
CORES = "model.cores"
"""On the module: how many cube cores, with their vector cores, the program may use."""
CHIPS = "model.chips"
"""On the module: how many chips run it together."""
TP = "model.tp"
"""On the module: how many of those chips hold one copy of the model. By default all do."""
SHARED = "model.shared_dimension"
"""On the module: the dimension whose entries its copies share between them."""
WIDE_INTEGERS = "model.wide_integers"
"""On the module: its inputs of i64 may need all 64 bits. No kernel drops any without a fault."""
FIXED = "model.fixed"
"""On the module: the dimensions that were replaced by numbers at compile time."""
DEFAULTS = "model.defaults"
"""On the module: the size that each of these dimensions has unless it is given."""


@dataclass(frozen=True)
class Port:
    """An input or output of the model."""

    name: str
    type: TensorType
    given_as: Element
    limit: Size | None = None
    example: str | None = None
    updates: str | None = None
    default: Shape | None = None
    minimum: int = 0
    role: str | None = None

    def attributes(self) -> DictionaryAttr:
        entries: dict[str, Attribute] = {NAME: StringAttr(self.name)}
        if self.given_as != self.type.element:
            entries[GIVEN_AS] = ElementAttr(self.given_as)
        if (limit := self.limit) is not None:
            entries[LIMIT] = (
                IntegerAttr(limit, i64) if isinstance(limit, int) else ShapeAttr((limit,))
            )
        if self.minimum:
            entries[MINIMUM] = IntegerAttr(self.minimum, i64)
        if self.default is not None:
            entries[DEFAULT] = ShapeAttr(self.default)
        for key, text in ((EXAMPLE, self.example), (UPDATES, self.updates), (ROLE, self.role)):
            if text is not None:
                entries[key] = StringAttr(text)
        return DictionaryAttr(entries)


def is_loop_body(function: func.FuncOp) -> bool:
    return TRIP in function.attributes


def entry_function(module: ModuleOp) -> func.FuncOp:
    functions = [op for op in module.ops if isinstance(op, func.FuncOp) and not is_loop_body(op)]
    if len(functions) != 1:
        raise error_at(module, f"a model is exactly one func.func, but there are {len(functions)}")
    if len(functions[0].body.blocks) != 1:
        raise error_at(functions[0], "the function's body must be exactly one block")
    return functions[0]


def functions(module: ModuleOp) -> list[func.FuncOp]:
    """The functions that passes rewrite. A test file may hold several."""
    return [op for op in module.ops if isinstance(op, func.FuncOp) and len(op.body.blocks) == 1]


def returned(function: func.FuncOp) -> func.ReturnOp:
    terminator = function.body.block.last_op
    assert isinstance(terminator, func.ReturnOp)
    return terminator


def inputs(function: func.FuncOp, names: Mapping[SSAValue, str] | None = None) -> list[Port]:
    """`names` are for the values that have no `model.name`."""
    return _ports(function, function.body.block.args, function.arg_attrs, "input", names or {})


def outputs(function: func.FuncOp, names: Mapping[SSAValue, str] | None = None) -> list[Port]:
    return _ports(function, returned(function).operands, function.res_attrs, "output", names or {})


def states(function: func.FuncOp) -> list[SSAValue]:
    """The arguments that an output updates."""
    by_name = dict(
        zip((port.name for port in inputs(function)), function.body.block.args, strict=True)
    )
    updating = [port for port in outputs(function) if port.updates is not None]
    for port in updating:
        if port.updates not in by_name or by_name[port.updates].type != port.type:
            raise error_at(
                function,
                f"output '{port.name}' updates '{port.updates}', but no input of that name is "
                f"{port.type.short}",
            )
    return [by_name[port.updates or ""] for port in updating]


def set_ports(function: func.FuncOp, ins: Sequence[Port], outs: Sequence[Port]) -> None:
    function.function_type = FunctionType.from_lists([p.type for p in ins], [p.type for p in outs])
    function.arg_attrs = ArrayAttr(port.attributes() for port in ins) if ins else None
    function.res_attrs = ArrayAttr(port.attributes() for port in outs) if outs else None


def _ports(
    function: func.FuncOp,
    values: Sequence[SSAValue],
    attributes: ArrayAttr[DictionaryAttr] | None,
    kind: str,
    names: Mapping[SSAValue, str],
) -> list[Port]:
    ports: list[Port] = []
    for index, value in enumerate(values):
        if not isinstance(value.type, TensorType):
            raise error_at(function, f"{kind} {index} must be a !model.tensor, not {value.type}")
        entries: Mapping[str, Attribute] = attributes.data[index].data if attributes else {}
        default = entries.get(DEFAULT)
        if default is not None and not (
            isinstance(default, ShapeAttr) and len(default.data) in (1, 1 + len(value.type.shape))
        ):
            raise error_at(
                function,
                f"the {DEFAULT} of {kind} {index} must be a #model.shape of its first element, "
                "alone or with a step for each axis",
            )
        name = _text(entries.get(NAME))
        if name is None:
            name = names.get(value) or value.name_hint or f"{kind}{index}"
        given_as = entries.get(GIVEN_AS)
        port = Port(
            name,
            value.type,
            given_as.data if isinstance(given_as, ElementAttr) else value.type.element,
            limit=_size(entries.get(LIMIT)),
            example=_text(entries.get(EXAMPLE)),
            updates=_text(entries.get(UPDATES)),
            default=None if default is None else default.data,
            minimum=integer_of(entries.get(MINIMUM)) or 0,
            role=_text(entries.get(ROLE)),
        )
        if port.minimum and not (isinstance(port.limit, int) and port.minimum < port.limit):
            raise error_at(
                function, f"the {MINIMUM} of {kind} {index} needs a larger number as its {LIMIT}"
            )
        ports.append(port)
    counts = Counter(port.name for port in ports)
    if twice := next((name for name, count in counts.items() if count > 1), None):
        raise error_at(function, f"two {kind}s are named '{twice}'; set their {NAME} attributes")
    return ports


def integer_of(attribute: Attribute | None) -> int | None:
    return attribute.value.data if isa(attribute, IntegerAttr) else None


def _size(attribute: Attribute | None) -> Size | None:
    if isinstance(attribute, ShapeAttr) and attribute.data:
        return attribute.data[0]
    return integer_of(attribute)


def _text(attribute: Attribute | None) -> str | None:
    return attribute.data if isinstance(attribute, StringAttr) else None


def text_of(op: Operation, key: str) -> str | None:
    return _text(op.attributes.get(key))


def chip_counts(module: ModuleOp) -> tuple[int, int]:
    """All the chips, and those that hold one copy of the model."""
    chips = integer_of(module.attributes.get(CHIPS, IntegerAttr(1, i64))) or 0
    tp = integer_of(module.attributes.get(TP, IntegerAttr(chips, i64))) or 0
    if chips < 1 or tp < 1 or chips % tp:
        raise error_at(module, f"{CHIPS} must be a whole number from 1 up, which {TP} divides")
    return chips, tp


def fixed_dimensions(module: ModuleOp) -> dict[str, int]:
    fixed = module.attributes.get(FIXED)
    entries: Mapping[str, Attribute] = fixed.data if isinstance(fixed, DictionaryAttr) else {}
    return {name: n for name, entry in entries.items() if (n := integer_of(entry)) is not None}


def default_dimensions(module: ModuleOp) -> dict[str, Size]:
    defaults = module.attributes.get(DEFAULTS, DictionaryAttr({}))
    if not isinstance(defaults, DictionaryAttr):
        raise error_at(module, f"{DEFAULTS} must be a dictionary")
    found: dict[str, Size] = {}
    for name, entry in defaults.data.items():
        if not isinstance(entry, ShapeAttr) or len(entry.data) != 1:
            raise error_at(module, f"the default of '{name}' must be a #model.shape of one size")
        found[name] = entry.data[0]
    return found


def set_default_dimensions(module: ModuleOp, defaults: Mapping[str, Size]) -> None:
    module.attributes.pop(DEFAULTS, None)
    if defaults:
        entries = {name: ShapeAttr((size,)) for name, size in defaults.items()}
        module.attributes[DEFAULTS] = DictionaryAttr(entries)


def upper_bounds(function: func.FuncOp) -> dict[Size, int]:
    """What the model's requirements say of its sizes."""
    requirements = (op.bounds.data for op in function.body.ops if isinstance(op, RequireOp))
    return {size: limit for size, limit in requirements if isinstance(limit, int)}


def check_requirement(op: RequireOp, dimensions: Mapping[str, int]) -> None:
    low, high = op.bounds.data
    if sizes.evaluate(low, dimensions) > sizes.evaluate(high, dimensions):
        names = sorted(sizes.dimensions_of(low) | sizes.dimensions_of(high))
        given = " and ".join(f"{name} is {dimensions[name]}" for name in names)
        raise InputError(f"{op.reason.data} needs {low} <= {high}, but {given or 'it is not'}")
