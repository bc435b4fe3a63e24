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

from . import sizes
from .diagnostics import InputError, error_at
from .elements import Element, ElementAttr
from .model import RequireOp, TensorType

NAME = "model.name"
"""On an input or output: the name that users know it by."""
GIVEN_AS = "model.given_as"
"""On an input or output: its element type outside the chip, where that differs from its storage."""
LIMIT = "model.limit"
"""On an integer input: values below this one are valid. Seeded random inputs keep to it."""
WEIGHTS = "model.weights"
"""On the module: the safetensors file, relative to the folder of the .mlir file."""
TARGET = "model.target"
"""On the module: the name or path of the target that it is compiled for."""
CORES = "model.cores"
"""On the module: how many cube cores, with their vector cores, the program may use."""
FIXED = "model.fixed"
"""On the module: the dimensions that were replaced by numbers at compile time."""


@dataclass(frozen=True)
class Port:
    """An input or output of the model."""

    name: str
    type: TensorType
    given_as: Element
    limit: int | None = None

    def attributes(self) -> DictionaryAttr:
        entries: dict[str, Attribute] = {NAME: StringAttr(self.name)}
        if self.given_as != self.type.element:
            entries[GIVEN_AS] = ElementAttr(self.given_as)
        if self.limit is not None:
            entries[LIMIT] = IntegerAttr(self.limit, i64)
        return DictionaryAttr(entries)


def entry_function(module: ModuleOp) -> func.FuncOp:
    functions = [op for op in module.ops if isinstance(op, func.FuncOp)]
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
        name, given_as = entries.get(NAME), entries.get(GIVEN_AS)
        ports.append(
            Port(
                name.data
                if isinstance(name, StringAttr)
                else names.get(value) or value.name_hint or f"{kind}{index}",
                value.type,
                given_as.data if isinstance(given_as, ElementAttr) else value.type.element,
                integer_of(entries.get(LIMIT)),
            )
        )
    counts = Counter(port.name for port in ports)
    if twice := next((name for name, count in counts.items() if count > 1), None):
        raise error_at(function, f"two {kind}s are named '{twice}'; set their {NAME} attributes")
    return ports


def integer_of(attribute: Attribute | None) -> int | None:
    return attribute.value.data if isa(attribute, IntegerAttr) else None


def text_of(op: Operation, key: str) -> str | None:
    attribute = op.attributes.get(key)
    return attribute.data if isinstance(attribute, StringAttr) else None


def fixed_dimensions(module: ModuleOp) -> dict[str, int]:
    fixed = module.attributes.get(FIXED)
    entries: Mapping[str, Attribute] = fixed.data if isinstance(fixed, DictionaryAttr) else {}
    return {name: n for name, entry in entries.items() if (n := integer_of(entry)) is not None}


def check_requirement(op: RequireOp, dimensions: Mapping[str, int]) -> None:
    low, high = op.bounds.data
    if sizes.evaluate(low, dimensions) > sizes.evaluate(high, dimensions):
        names = sorted(sizes.dimensions_of(low) | sizes.dimensions_of(high))
        given = " and ".join(f"{name} is {dimensions[name]}" for name in names)
        raise InputError(f"{op.reason.data} needs {low} <= {high}, but {given or 'it is not'}")
