"""Matches what a user gives for a run (arrays and dimensions) with the model's interface."""

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute

from ..common import sizes
from ..common.diagnostics import InputError
from ..common.elements import Array
from ..common.sizes import Size
from ..common.traversal import walk
from . import MAX_ELEMENTS, RequireOp, ShapeAttr, TensorType, interface
from .conversion import as_input
from .interface import Port
from .paging import Paging

_NAMES_SHOWN = 12


def model_dimensions(module: ModuleOp) -> list[str]:
    """Every named dimension that the entry function or a default mentions."""
    function = interface.entry_function(module)
    defaults = interface.default_dimensions(module)
    attributes: list[Attribute] = list(function.body.block.arg_types)
    for op in walk(function):
        attributes += [*op.result_types, *op.properties.values()]
    shapes = [a.shape_attr if isinstance(a, TensorType) else a for a in attributes]
    used = {size for shape in shapes if isinstance(shape, ShapeAttr) for size in shape.data}
    used.update(defaults.values(), *(port.default or () for port in interface.inputs(function)))
    return sorted({name for size in used for name in sizes.dimensions_of(size)} | set(defaults))


def check_dimension_values(module: ModuleOp, given: Mapping[str, object]) -> dict[str, int]:
    """Only a count whose default is 0, such as that of cached tokens, may be 0."""
    fixed = interface.fixed_dimensions(module)
    values: dict[str, int] = {}
    known = sorted({*model_dimensions(module), *fixed})
    usual = {**interface.default_dimensions(module), **fixed}
    for name, value in given.items():
        if name not in known:
            has = f"its dimensions are {', '.join(known)}" if known else "its sizes are all fixed"
            raise InputError(f"the model has no dimension '{name}'; {has}")
        minimum = int(usual.get(name) != 0)
        if not isinstance(value, int | np.integer) or isinstance(value, bool) or value < minimum:
            raise InputError(
                f"dimension '{name}' must be a whole number from {minimum} up, not {value}"
            )
        if value > MAX_ELEMENTS:
            raise InputError(f"dimension '{name}' is {value}, over the limit of {MAX_ELEMENTS}")
        values[name] = int(value)  # pyright: ignore[reportUnknownArgumentType]
    _check_fixed(fixed, values)
    return values


def with_defaults(defaults: Mapping[str, Size], given: Mapping[str, int]) -> dict[str, int]:
    """`given`, and the defaults that follow from it."""
    found = {
        name: value
        for name, size in defaults.items()
        if name not in given and isinstance(value := sizes.substitute(size, given), int)
    }
    return with_defaults(defaults, {**given, **found}) if found else dict(given)


def _check_fixed(fixed: Mapping[str, int], given: Mapping[str, int]) -> None:
    for name, value in fixed.items():
        if given.get(name, value) != value:
            raise InputError(f"the program was compiled for {name}={value}, not {given[name]}")


def bind_dimensions(module: ModuleOp, given: Mapping[str, int]) -> dict[str, int]:
    """Check that `given` is a complete and permitted choice of the model's dimensions."""
    defaults = interface.default_dimensions(module)
    dimensions = with_defaults(defaults, check_dimension_values(module, given))
    if missing := [name for name in model_dimensions(module) if name not in dimensions]:
        missing = [name for name in missing if name not in defaults] or missing
        example = " ".join(f"--dim {name}=N" for name in missing)
        raise InputError(f"no size was given for {', '.join(missing)}; add {example}")
    for op in interface.entry_function(module).body.ops:
        if isinstance(op, RequireOp):
            interface.check_requirement(op, dimensions)
    return dimensions


def bind_inputs(
    module: ModuleOp,
    arrays: Mapping[str, Array],
    given: Mapping[str, int] | None = None,
    elsewhere: Collection[str] = (),
    earlier: Mapping[str, Array] | None = None,
) -> tuple[dict[str, Array], dict[str, int]]:
    """The arrays in argument order, and the dimensions that their shapes imply.

    An input that is left out gets its default, unless the caller has it `elsewhere`. `earlier` is
    what `inputs_to_remember` gave for the run that left those inputs there.
    """
    function = interface.entry_function(module)
    ports = interface.inputs(function)
    _check_names(ports, arrays, elsewhere)
    ports = [port for port in ports if port.name in arrays or port.name not in elsewhere]
    present = {port: as_input(port, arrays[port.name]) for port in ports if port.name in arrays}

    dimensions = dict(given or {})
    for port, array in present.items():
        if array.ndim != len(port.type.shape):
            raise wrong_shape(port, array, {})
        for size, extent in zip(port.type.shape, array.shape, strict=True):
            if (name := sizes.dimension_name(size)) is not None:
                if extent == 0 and interface.default_dimensions(module).get(name) != 0:
                    raise InputError(f"input '{port.name}' is empty: {name} must be at least 1")
                dimensions.setdefault(name, extent)
    dimensions = bind_dimensions(module, dimensions)
    for port, array in present.items():
        if array.shape != concrete_shape(port.type, dimensions):
            raise wrong_shape(port, array, dimensions)

    bound = {
        port.name: present[port] if port in present else default_array(port, dimensions)
        for port in ports
    }
    if (paging := Paging.of(function)) is not None:
        # A cache that is given anew owes nothing to the runs before.
        keeps_cache = any(name not in arrays for name in elsewhere)
        remembered = (earlier or {}) if keeps_cache else {}
        bound |= paging.defaults(bound, arrays.keys(), dimensions, remembered)
    return bound, dimensions


def inputs_to_remember(module: ModuleOp, bound: Mapping[str, Array]) -> dict[str, Array]:
    """Copies of the inputs that say where a run has put things in its states."""
    paging = Paging.of(interface.entry_function(module))
    if paging is None:
        return {}
    return {paging.table.name: bound[paging.table.name].copy()}


def _check_names(ports: Sequence[Port], given: Collection[str], elsewhere: Collection[str]) -> None:
    names = [port.name for port in ports]
    problems = [f"the model has no input '{name}'" for name in given if name not in names]
    for port in ports:
        if port.default is None and port.name not in given and port.name not in elsewhere:
            problems.append(f"input '{port.name}' is missing")
    if problems:
        listed = ", ".join(names[:_NAMES_SHOWN])
        if len(names) > _NAMES_SHOWN:
            listed += ", ..."
        raise InputError(f"{'; '.join(problems)}. Its inputs are: {listed or 'none'}")


def default_array(port: Port, dimensions: Mapping[str, int]) -> Array:
    """What an input is if it is left out. It takes no memory along axes without a step."""
    shape = concrete_shape(port.type, dimensions)
    first, *steps = (sizes.evaluate(size, dimensions) for size in port.default or (0,))
    values = np.array(first)
    for axis, step in enumerate(steps):
        if step:
            values = values + step * np.arange(shape[axis]).reshape(
                -1, *[1] * len(shape[axis + 1 :])
            )
    return np.broadcast_to(values.astype(port.given_as.dtype), shape)


def wrong_shape(port: Port, array: Array, dimensions: Mapping[str, int]) -> InputError:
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
    if math.prod(shape) > MAX_ELEMENTS:
        raise InputError(f"{type.short} is over the limit of {MAX_ELEMENTS} elements in this run")
    return shape
