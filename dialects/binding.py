"""Matches what a user gives for a run (arrays, dimensions, weights) with the model's interface."""

from collections.abc import Mapping, Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute

from . import interface, sizes
from .diagnostics import InputError, error_at
from .elements import Array, Element
from .interface import Port
from .model import RequireOp, ShapeAttr, TensorType, WeightOp


def model_dimensions(module: ModuleOp) -> list[str]:
    """Every named dimension that the entry function mentions."""
    function = interface.entry_function(module)
    attributes: list[Attribute] = list(function.body.block.arg_types)
    for op in function.walk():
        attributes += [*op.result_types, *op.properties.values()]
    shapes = [a.shape_attr if isinstance(a, TensorType) else a for a in attributes]
    used = {size for shape in shapes if isinstance(shape, ShapeAttr) for size in shape.data}
    return sorted({name for size in used for name in sizes.dimensions_of(size)})


def check_dimension_values(given: Mapping[str, object], known: Sequence[str]) -> dict[str, int]:
    values: dict[str, int] = {}
    for name, value in given.items():
        if name not in known:
            has = f"its dimensions are {', '.join(known)}" if known else "its sizes are all fixed"
            raise InputError(f"the model has no dimension '{name}'; {has}")
        if not isinstance(value, int | np.integer) or isinstance(value, bool) or value < 1:
            raise InputError(f"dimension '{name}' must be a whole number from 1 up, not {value}")
        values[name] = int(value)  # pyright: ignore[reportUnknownArgumentType]
    return values


def check_fixed(fixed: Mapping[str, int], given: Mapping[str, int]) -> None:
    for name, value in fixed.items():
        if given.get(name, value) != value:
            raise InputError(f"the program was compiled for {name}={value}, not {given[name]}")


def bind_dimensions(module: ModuleOp, given: Mapping[str, int]) -> dict[str, int]:
    """Check that `given` is a complete and permitted choice of the model's dimensions."""
    fixed, needed = interface.fixed_dimensions(module), model_dimensions(module)
    dimensions = check_dimension_values(given, sorted({*needed, *fixed}))
    check_fixed(fixed, dimensions)
    if missing := [name for name in needed if name not in dimensions]:
        example = " ".join(f"--dim {name}=N" for name in missing)
        raise InputError(f"no size was given for {', '.join(missing)}; add {example}")
    for op in interface.entry_function(module).body.ops:
        if isinstance(op, RequireOp):
            interface.check_requirement(op, dimensions)
    return dimensions


def bind_inputs(
    module: ModuleOp, arrays: Mapping[str, Array], given: Mapping[str, int] | None = None
) -> tuple[list[Array], dict[str, int]]:
    """The arrays in argument order, and the dimensions that their shapes imply."""
    ports = interface.inputs(interface.entry_function(module))
    names = [port.name for port in ports]
    problems = [f"the model has no input '{name}'" for name in arrays if name not in names]
    problems += [f"input '{name}' is missing" for name in names if name not in arrays]
    if problems:
        raise InputError(f"{'; '.join(problems)}. Its inputs are: {', '.join(names) or 'none'}")
    ordered = [np.asarray(arrays[name]) for name in names]
    dimensions = dict(given or {})
    for port, array in zip(ports, ordered, strict=True):
        # An .npz file cannot hold bf16, so f32 stands in for it.
        stand_in = Element.F32 if port.given_as is Element.BF16 else port.given_as
        if Element.of(array.dtype) not in (port.given_as, port.type.element, stand_in):
            raise InputError(
                f"input '{port.name}' has type {array.dtype.name}, "
                f"but the model takes {port.given_as.dtype.name}"
            )
        if array.ndim != len(port.type.shape):
            raise _wrong_shape(port, array, {})
        for size, extent in zip(port.type.shape, array.shape, strict=True):
            if (name := sizes.dimension_name(size)) is not None:
                if extent == 0:
                    raise InputError(f"input '{port.name}' is empty: {name} must be at least 1")
                dimensions.setdefault(name, extent)
    dimensions = bind_dimensions(module, dimensions)
    for port, array in zip(ports, ordered, strict=True):
        if array.shape != concrete_shape(port.type, dimensions):
            raise _wrong_shape(port, array, dimensions)
    return ordered, dimensions


def _wrong_shape(port: Port, array: Array, dimensions: Mapping[str, int]) -> InputError:
    names = {name for size in port.type.shape for name in sizes.dimensions_of(size)}
    values = ", ".join(f"{name}={value}" for name, value in dimensions.items() if name in names)
    return InputError(
        f"input '{port.name}' has shape {list(array.shape)}, but the model takes "
        f"{sizes.format_shape(port.type.shape)}{f' with {values}' if values else ''}"
    )


def concrete_shape(type: TensorType, dimensions: Mapping[str, int]) -> tuple[int, ...]:
    shape = tuple(sizes.evaluate(size, dimensions) for size in type.shape)
    if any(size < 0 for size in shape):
        raise InputError(f"{type.short} has the negative size {min(shape)} in this run")
    return shape


def weight_array(op: WeightOp, weights: Mapping[str, Array]) -> Array:
    """The stored array that `op` names, not yet converted to its element type."""
    if op.key.data not in weights:
        raise error_at(op, f"there is no weight named '{op.key.data}'")
    array, type = weights[op.key.data], op.result.type
    stored_as_float = array.dtype.kind not in "iub"
    fits = (
        array.shape == type.shape
        if op.packed is None
        else array.size == sizes.product(op.packed.data)
    )
    if not fits or stored_as_float != type.element.is_float:
        stored = f"{array.dtype.name}{list(array.shape)}"
        raise error_at(op, f"weight '{op.key.data}' is stored as {stored}, not {type.short}")
    return array


def laid_out_weight(op: WeightOp, weights: Mapping[str, Array]) -> Array:
    """The weight in the shape of the operation's result."""
    array, type = weight_array(op, weights), op.result.type
    if op.packed is None:
        return array
    rows, columns = (sizes.evaluate(size, {}) for size in op.packed.data)
    blocks, height, width = concrete_shape(type, {})
    padded = np.zeros((height, blocks * width), type.element.dtype)
    with np.errstate(over="ignore"):
        padded[:rows, :columns] = (
            array.reshape(rows, columns)
            if op.transposed is None
            else array.reshape(columns, rows).T
        )
    return padded.reshape(height, blocks, width).transpose(1, 0, 2)
