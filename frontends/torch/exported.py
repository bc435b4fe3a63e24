"""Converts a `torch.export.ExportedProgram`, and keeps its modules' names and its sizes' ranges."""

import logging
import re
import traceback
import warnings
from collections import Counter
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import numpy as np

from ...dialects.common import sizes
from ...dialects.common.kernels import unused_name
from ...dialects.common.sizes import Shape
from ...errors import InputError, first_line_of
from ..custom import Definitions
from ..loaded import Model
from ..onnx.functions import SOURCE_LINE
from ..onnx.reader import import_proto
from ..torch_tensors import imported
from .guards import Bound, bounds_of_guard, size_of_formula, size_of_source
from .origins import Origin, origin_of

_OPSET = 23
"""From this one on, attention and the RMS norm stay one node each."""
_FX_NAME = "pkg.torch.onnx.name_scopes"
"""The exporter's note on each node. It is a list that ends with the name of the FX node."""


def import_object(source: Any, operations: Definitions, example_inputs: Any) -> Model:
    torch = imported()
    if isinstance(source, torch.nn.Module):
        if example_inputs is None:
            raise InputError(
                "a torch.nn.Module has no shapes until it is traced; give example_inputs=(x, ...) "
                "to load, or load torch.export.export(module, (x, ...))"
            )
        source = exported(source, example_inputs)
    if not isinstance(source, torch.export.ExportedProgram):
        raise InputError(
            f"a PyTorch model is a Module or an ExportedProgram, not a {type(source).__name__}"
        )
    spec = source.call_spec.out_spec
    keys = spec.context if spec.num_leaves == spec.num_children else None
    return import_exported(source, operations, keys, getattr(source, "_guards_code", ()))


def exported(module: Any, example_inputs: Any) -> Any:
    """With the fixed shapes of the examples, which are a tensor, a tuple or a dict of keywords."""
    torch = imported()
    if isinstance(example_inputs, Mapping):
        arguments, keywords = (), dict(cast(Mapping[str, Any], example_inputs))
    elif isinstance(example_inputs, tuple | list):
        arguments, keywords = tuple(cast(Sequence[Any], example_inputs)), {}
    elif isinstance(example_inputs, torch.Tensor):
        arguments, keywords = (example_inputs,), {}
    else:
        raise InputError(
            "example_inputs must be a tensor, a tuple of arguments, or a dict of keywords"
        )
    try:
        with _quiet(), torch.no_grad():
            return torch.export.export(module, arguments, keywords)
    except Exception as error:  # Tracing runs the module, which may raise anything.
        raise _refusal(error, "torch.export cannot trace") from error


def import_exported(
    program: Any,
    operations: Definitions,
    output_keys: object = None,
    guards: Iterable[str] = (),
    files: Sequence[Path] = (),
) -> Model:
    """`output_keys` name the outputs, if they are a list with a string for each."""
    torch = imported()
    imported("onnxscript")
    with _quiet():
        try:
            converted = torch.onnx.export(
                program, dynamo=True, opset_version=_OPSET, optimize=False, verbose=False
            )
        except torch.onnx.OnnxExporterError as error:
            raise _refusal(error, "there is no conversion for") from None
        _refuse_mutations(converted.exported_program)
        origins = _origins_by_value(converted)
        converted.optimize()
    graph = converted.model.graph
    _name_inputs(graph, program)
    _name_nodes(graph, origins)
    _name_outputs(graph, program, output_keys)
    bounds = _name_dimensions(graph, program, guards)

    # The weights go around protobuf, which holds only 2 GiB.
    weights = {name: np.array(x.const_value.numpy()) for name, x in graph.initializers.items()}
    graph.initializers.clear()
    return import_proto(converted.model_proto, operations, files, weights, bounds)


@contextmanager
def _quiet() -> Generator[None]:
    """The exporter warns of its own deprecations, and of packages that it could use."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logger.setLevel(level)


def _refusal(error: BaseException, failure: str) -> InputError:
    """torch's errors do not carry the node that they are about, but their tracebacks do."""
    node = None
    while True:
        for frame, _ in traceback.walk_tb(error.__traceback__):
            for value in (frame.f_locals.get("node"), frame.f_locals.get("n")):
                is_node = isinstance(value, imported().fx.Node)
                if is_node and cast(Any, value).op.startswith("call_"):
                    node = value
        if error.__cause__ is None:
            break
        error = error.__cause__
    if "transformers.cache_utils" in str(error):
        return InputError(
            f"{failure} this model, since it returns a cache object\n"
            'hint: give example_inputs={"input_ids": ids, "use_cache": False}'
        )
    if node is None:
        return InputError(f"{failure} this model: {first_line_of(error)}")
    origin = origin_of(node)
    return InputError(
        f"{_place(origin)}: {failure} {origin.operation}\nnote: {first_line_of(error)}"
    )


def _place(origin: Origin) -> str:
    return f"node '{origin.name}'" + (f" at {origin.line}" if origin.line else "")


def _refuse_mutations(program: Any) -> None:
    """The exporter would drop them without a word."""
    nodes = {node.name: node for node in program.graph.nodes}
    for spec in program.graph_signature.output_specs:
        if spec.kind.name.endswith("MUTATION"):
            is_input = spec.kind.name == "USER_INPUT_MUTATION"
            hint = "use the form that is not in place" if is_input else "call eval() on the module"
            raise InputError(
                f"{_place(origin_of(nodes[spec.arg.name]))}: it changes '{spec.target}' in place, "
                f"but a program changes neither its inputs nor its weights\nhint: {hint}"
            )


def _origins_by_value(converted: Any) -> dict[str, Origin]:
    """The optimiser replaces nodes, but keeps the names of their results."""
    of_fx = {node.name: origin_of(node) for node in converted.exported_program.graph.nodes}
    origins: dict[str, Origin] = {}
    for node in converted.model.graph:
        fx_name = node.metadata_props.get(_FX_NAME, "").rstrip("']").rpartition("'")[2]
        if fx_name in of_fx:
            origins |= {value.name: of_fx[fx_name] for value in node.outputs}
    # The optimiser folds a batch norm into the convolution before it, which should keep its name.
    for node in converted.model.graph:
        conv = node.inputs[0].producer() if node.op_type == "BatchNormalization" else None
        if conv is not None and conv.op_type == "Conv" and conv.outputs[0].name in origins:
            origins[node.outputs[0].name] = origins[conv.outputs[0].name]
    return origins


def _name_inputs(graph: Any, program: Any) -> None:
    """The exporter traces again, and may then call them otherwise."""
    specs = [x for x in program.graph_signature.input_specs if x.kind.name == "USER_INPUT"]
    names = [spec.arg.name for spec in specs if not hasattr(spec.arg, "value")]
    for value, name in zip(graph.inputs, names, strict=True):
        value.name = name


def _name_nodes(graph: Any, origins: Mapping[str, Origin]) -> None:
    """A node that the optimiser added belongs to the first node that uses it."""
    found: dict[Any, Origin] = {}
    for node in reversed(graph):
        own = (origins[value.name] for value in node.outputs if value.name in origins)
        inherited = (found[user] for user in node.successors() if user in found)
        found[node] = next(own, None) or next(inherited, Origin("", node.op_type, ""))
    counts = Counter[str]()
    taken = {value.name for value in (*graph.inputs, *graph.initializers.values())}
    for node in graph:
        origin = found[node]
        count = counts[origin.name]
        counts[origin.name] += 1
        node.name = f"{origin.name}_{count}" if count else origin.name
        node.metadata_props.clear()
        node.metadata_props[SOURCE_LINE] = origin.line
        for value in (value for value in node.outputs if value.name):
            value.name = unused_name(node.name, taken)
            taken.add(value.name)


def _name_outputs(graph: Any, program: Any, keys: Any) -> None:
    specs = [x for x in program.graph_signature.output_specs if x.kind.name == "USER_OUTPUT"]
    names = cast(list[object], keys) if isinstance(keys, list) else []
    if len(names) != len(specs) or not all(isinstance(name, str) for name in names):
        names = [f"output{number}" for number in range(len(specs))]
    # An output that is None, or a Python number, is no part of the graph.
    names = [x for x, spec in zip(names, specs, strict=True) if not hasattr(spec.arg, "value")]
    values = [*graph.inputs, *graph.initializers.values(), *(x for n in graph for x in n.outputs)]
    taken = {value.name for value in values}
    for value, name in zip(graph.outputs, names, strict=False):
        value.name = unused_name(str(name), taken - {value.name})
        taken.add(value.name)


def _name_dimensions(graph: Any, program: Any, guards: Iterable[str]) -> list[Bound]:
    """Give each dynamic size of the inputs its name, and return the bounds on those sizes."""
    ir = imported("onnxscript").ir
    given = _names_of_symbols(graph, program)
    names: dict[str, str] = {}
    shapes: dict[str, Shape] = {}
    for value in graph.inputs:
        for axis, size in enumerate(value.shape):
            if not isinstance(size, int):
                names.setdefault(size.value, given.get(size.value, f"{value.name}_{axis}"))
        shape = [size if isinstance(size, int) else names[size.value] for size in value.shape]
        value.shape = ir.Shape(shape)
        shapes[value.name] = tuple(x if isinstance(x, int) else sizes.dimension(x) for x in shape)

    bounds = [bound for guard in guards for bound in bounds_of_guard(guard, shapes)]
    bounds += _bounds_of_derived_dimensions(names)
    for symbol, limits in program.range_constraints.items():
        if str(symbol) in names:
            size = sizes.dimension(names[str(symbol)])
            # torch gives 2 as the least size where the user gave none, and itself accepts 1.
            if limits.lower > 2:
                bounds.append((int(limits.lower), size))
            if limits.upper < 2**31:
                bounds.append((size, int(limits.upper)))
    return bounds


def _bounds_of_derived_dimensions(names: Mapping[str, str]) -> list[Bound]:
    """An axis such as `2*s77` has a name of its own, which each run must keep to that formula."""
    symbols = {text: sizes.dimension(name) for text, name in names.items() if text.isidentifier()}
    bounds: list[Bound] = []
    for formula, name in names.items():
        size = sizes.dimension(name)
        for symbol in set(re.findall(r"[a-z]+\d+", formula)) - symbols.keys():
            # No axis has the symbol alone, but torch allows only formulas that are linear in it.
            offset, first = (size_of_formula(formula, {symbol: value}) for value in (0, 1))
            if offset is not None and first is not None:
                symbols[symbol] = (size - offset) // (first - offset)
        if (expected := size_of_formula(formula, symbols)) is not None:
            bounds += sizes.bounds_of_comparison("EQ", size, expected)
    return bounds


def _names_of_symbols(graph: Any, program: Any) -> dict[str, str]:
    """The names of the user's `Dim` objects. A program has them until it is saved."""
    shapes = {
        value.name: tuple(
            x if isinstance(x, int) else sizes.dimension(x.value) for x in value.shape
        )
        for value in graph.inputs
    }
    examples = (node.meta.get("val") for node in program.graph.find_nodes(op="placeholder"))
    mode: Any = next((x.fake_mode for x in examples if hasattr(x, "fake_mode")), None)
    given: dict[str, str] = {}
    if mode is not None and mode.shape_env is not None:
        for source, name in mode.shape_env.source_name_to_debug_name.items():
            size = size_of_source(source, shapes)
            symbol = None if size is None else sizes.dimension_name(size)
            if symbol is not None and name.isidentifier():
                given[symbol] = name
    return given
