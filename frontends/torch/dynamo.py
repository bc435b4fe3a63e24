"""Turns a graph from Dynamo into a model, for the shapes and the parameters of one call."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...dialects.common.elements import Array
from ...dialects.common.kernels import unused_name
from ..loaded import Model
from ..torch_tensors import imported, is_tensor, tensor_of
from .exported import exported, import_exported
from .fast_paths import spelt_out
from .origins import ANNOTATION, dotted_path, origin_of


@dataclass(frozen=True)
class Source:
    """Where Dynamo takes one input of its graph from."""

    path: str
    """Such as `fc.weight`."""
    is_of_a_module: bool
    is_number: bool
    """A Python float that changes between calls arrives as a tensor, whose item the graph reads."""


def sources_of(graph: Any) -> list[Source]:
    sources: list[Source] = []
    for node in graph.graph.find_nodes(op="placeholder"):
        argument = node.meta["grapharg"]
        text = argument.source.name
        is_of_a_module = "._parameters[" in text or "._buffers[" in text
        sources.append(Source(dotted_path(text), is_of_a_module, argument.pass_arg_as_tensor))
    return sources


@dataclass(frozen=True)
class Call:
    sources: Sequence[Source]
    arguments: Sequence[Any]

    @property
    def are_weights(self) -> list[bool]:
        return [source.is_of_a_module or source.is_number for source in self.sources]

    @property
    def input_positions(self) -> list[int]:
        pairs = enumerate(zip(self.arguments, self.are_weights, strict=True))
        return [at for at, (argument, is_weight) in pairs if is_tensor(argument) and not is_weight]

    @property
    def inputs(self) -> list[Any]:
        return [self.arguments[position] for position in self.input_positions]


@dataclass(frozen=True)
class Traced:
    model: Model | None
    """None if no result is a tensor."""
    numbers: dict[int, Any]
    """The results that are no tensors, by their positions."""

    def results(self, outputs: Sequence[Array]) -> list[Any]:
        tensors = map(tensor_of, outputs)
        count = len(outputs) + len(self.numbers)
        return [self.numbers[at] if at in self.numbers else next(tensors) for at in range(count)]


@dataclass(frozen=True)
class _Number:
    value: float

    def item(self) -> float:
        return self.value


def traced_model(graph: Any, call: Call) -> Traced:
    torch = imported()
    module = torch.nn.Module()
    arguments = list(call.arguments)
    buffers: dict[int, str] = {}
    for position, source in enumerate(call.sources):
        if source.is_number:
            arguments[position] = _Number(arguments[position].item())
        elif source.is_of_a_module and is_tensor(arguments[position]):
            buffers[position] = unused_name(
                source.path.replace(".", "/"), {*buffers.values(), *dir(module)}
            )
            module.register_buffer(buffers[position], arguments[position].detach())
    numbers: dict[int, Any] = {}

    def forward(self: Any, *inputs: Any) -> tuple[Any, ...]:
        given = dict(zip(call.input_positions, inputs, strict=True))
        given |= {position: getattr(self, name) for position, name in buffers.items()}
        results = _run_with_origins(graph, [given.get(at, x) for at, x in enumerate(arguments)])
        numbers.update((at, x) for at, x in enumerate(results) if not is_tensor(x))
        return tuple(filter(is_tensor, results))

    module.__class__ = type("Graph", (torch.nn.Module,), {"forward": forward})
    program = exported(module, tuple(tensor.detach().clone() for tensor in call.inputs))
    if not program.graph_signature.user_outputs and not any(map(_writes, program.graph.nodes)):
        return Traced(None, numbers)
    return Traced(import_exported(program, {}), numbers)


def _writes(node: Any) -> bool:
    schema = getattr(node.target, "_schema", None)
    return schema is not None and schema.is_mutable


def _run_with_origins(graph: Any, arguments: Sequence[Any]) -> Sequence[Any]:
    """A trace of this would otherwise put every operation in the root module, at this line."""
    fx = imported("torch.fx")
    fx_traceback = imported("torch.fx.traceback")
    interpreter = fx.Interpreter(graph)
    run_node = interpreter.run_node

    def annotated(node: Any) -> Any:
        origin = origin_of(node)
        with fx_traceback.annotate({ANNOTATION: (origin.module, origin.line)}):
            return run_node(node)

    def call_function(function: Any, positional: Any, keywords: Any) -> Any:
        return spelt_out(function)(*positional, **keywords)

    interpreter.run_node = annotated
    interpreter.call_function = call_function
    with fx_traceback.preserve_node_meta():
        return interpreter.run(*arguments)
