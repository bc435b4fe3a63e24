"""`torch.compile(module, backend="sfumato")`.

Dynamo hands over an FX graph whose inputs are the call's tensors, the module's parameters and any
dynamic sizes. At the first call with given shapes and parameters, that graph is exported and
compiled, with the parameters as weights.
"""

import hashlib
import inspect
import sys
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..dialects.model import interface
from ..errors import InputError
from ..frontends.torch.dynamo import Call, Traced, sources_of, traced_model
from ..frontends.torch_tensors import array_of, imported, is_tensor
from .compiler import compile
from .program import Program

_KEPT_PROGRAMS = 8
_OPERATIONS_THAT_BREAK = ("Dynamic shape operator", "Data dependent operator")
"""How Dynamo's reason starts if it ends a graph to run an operation on tensors by itself."""
_RESUMED = "torch_dynamo_resume_in_"


def backend(
    graph: Any,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str = "",
) -> Callable[..., Sequence[Any]]:
    """It compiles nothing yet, since Dynamo would wrap an error of ours in one of its own."""
    return _CompiledGraph(graph, dict(options or {}), mode)


@dataclass(frozen=True)
class _Compiled:
    traced: Traced
    program: Program | None
    """None if the graph computes only sizes."""


class _CompiledGraph:
    def __init__(self, graph: Any, options: dict[str, Any], mode: str):
        self.graph = graph
        self.sources = sources_of(graph)
        self.on_report = options.pop("on_report", None)
        self.options = options
        self.mode = mode
        self.compiled: dict[object, _Compiled] = {}

    def __call__(self, *arguments: Any) -> Sequence[Any]:
        self._check_options()
        note = self._note_on_the_host()
        if note is not None:
            warnings.warn(note, stacklevel=2)
        call = Call(self.sources, arguments)
        compiled = self._compiled_for(call)
        if compiled.program is None:
            return compiled.traced.results([])
        ports = interface.inputs(interface.entry_function(compiled.program.module))
        inputs = {port.name: array_of(x) for port, x in zip(ports, call.inputs, strict=True)}
        result = compiled.program.run(inputs)
        report = result.report
        for text in report.warnings:
            warnings.warn(text, stacklevel=2)
        if self.on_report is not None:
            self.on_report(
                report if note is None else replace(report, warnings=[*report.warnings, note])
            )
        results = compiled.traced.results(list(result.outputs.values()))
        return _without_gradients(results, arguments)

    def _check_options(self) -> None:
        if self.mode:
            raise InputError(f"the mode '{self.mode}' is Inductor's; sfumato takes only options")
        known = [*list(inspect.signature(compile).parameters)[1:], "on_report"]
        if unknown := sorted(self.options.keys() - set(known)):
            raise InputError(f"unknown option '{unknown[0]}'; the options are {', '.join(known)}")

    def _compiled_for(self, call: Call) -> _Compiled:
        key = tuple(
            _key(x, is_weight)
            for x, is_weight in zip(call.arguments, call.are_weights, strict=True)
        )
        if key not in self.compiled:
            traced = traced_model(self.graph, call)
            if len(self.compiled) == _KEPT_PROGRAMS:
                del self.compiled[next(iter(self.compiled))]
            program = None if traced.model is None else compile(traced.model, **self.options)
            self.compiled[key] = _Compiled(traced, program)
        return self.compiled[key]

    def _note_on_the_host(self) -> str | None:
        """Says where PyTorch runs a part of the model itself, if it does."""
        reason = getattr(self.graph, "compile_subgraph_reason", None)
        if reason is not None and reason.graph_break:
            frame = reason.user_stack[-1]
            place = f"{frame.filename}:{frame.lineno}"
            cause = reason.reason.strip().splitlines()[0]
            if cause.startswith(_OPERATIONS_THAT_BREAK):
                raise InputError(
                    f"{place}, in {frame.name}: the size or the course of this operation depends "
                    f"on data, which the chip does not support\n  {frame.line}"
                )
            return _split_at(place, f" ({cause})")
        callers = _frames_of_the_model()
        if callers and callers[0].f_code.co_name.startswith(_RESUMED):
            line = callers[0].f_code.co_name.rpartition("_")[2]
            return _split_at(f"{callers[0].f_code.co_filename}:{line}", "")
        if len(callers) > 1:
            return _split_at(f"{callers[-1].f_code.co_filename}:{callers[-1].f_lineno}", "")
        return None


def _split_at(place: str, cause: str) -> str:
    return (
        f"{place}: PyTorch splits the model here{cause}. What lies between its graphs runs on the "
        "host, and is in no report; torch.compile(..., fullgraph=True) refuses that"
    )


def _frames_of_the_model() -> list[Any]:
    """The user's functions between `torch.compile`'s wrapper and this graph, from the inside out.

    If Dynamo has captured the whole model, there is one at most.
    """
    libraries = (Path(imported().__file__).parent, Path(__file__).parent)
    frames: list[Any] = []
    for frame, _ in traceback.walk_stack(sys._getframe()):  # pyright: ignore[reportPrivateUsage]
        if frame.f_code.co_name == "compile_wrapper":
            return frames
        if not any(Path(frame.f_code.co_filename).is_relative_to(path) for path in libraries):
            frames.append(frame)
    return []


def _key(argument: Any, is_weight: bool) -> object:
    """What a program is fixed to. A write through `.data` leaves no trace but the values."""
    if not is_tensor(argument):
        return argument
    digest = None
    if is_weight:
        digest = hashlib.sha256(np.ravel(array_of(argument)).view(np.uint8).data).digest()
    return argument.dtype, tuple(argument.shape), digest


def _without_gradients(results: list[Any], arguments: Sequence[Any]) -> list[Any]:
    """If PyTorch would record gradients, a backward pass must fail and not pass this graph by."""
    torch = imported()
    learning = [x for x in arguments if is_tensor(x) and x.requires_grad]
    if not (learning and torch.is_grad_enabled()):
        return results

    def forward(context: Any, *_: Any) -> tuple[Any, ...]:
        return tuple(results)

    def backward(context: Any, *_: Any) -> None:
        raise InputError("sfumato runs only the forward pass, so it has no gradients")

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function: Any = type("Simulated", (torch.autograd.Function,), methods)
    return list(function.apply(*learning))
