"""Draws one seed's graph, and the options that it is compiled with."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from sfumato.lowering.pipeline import SWITCHES
from sfumato.targets import BUILT_IN
from sfumato.tests.fuzz import float_steps, integer_steps, number_steps, size_steps, view_steps
from sfumato.tests.fuzz.builder import Builder, Tensor

_TARGETS = (*BUILT_IN, str(Path(__file__).with_name("small_chip.toml")))
_FOR_ANY_TYPE = (*view_steps.STEPS, *size_steps.STEPS)
_STEPS_BY_KIND = {
    "f": (*_FOR_ANY_TYPE, *number_steps.STEPS, *float_steps.STEPS),
    "i": (*_FOR_ANY_TYPE, *number_steps.STEPS, *integer_steps.INTEGER_STEPS),
    "b": (*_FOR_ANY_TYPE, *3 * integer_steps.BOOL_STEPS),
}
_MAX_PRINTED_ELEMENTS = 16


@dataclass(frozen=True)
class Options:
    target: str
    dtype: str | None
    cores: int | None
    disable: list[str]
    flag_ids: int | None
    fixes_dims: bool
    """Whether the last compilation fixes the named sizes, so that only one run is made."""
    saved_level: str | None
    """The level at which the program is saved, before it is loaded for `later_target`."""
    later_target: str


@dataclass(frozen=True)
class Trial:
    graph: Builder
    outputs: list[Tensor]
    model: onnx.ModelProto
    options: Options
    runs: list[int]

    def describe(self):
        """The options, the sizes and the graph's text, which shows large constants as inputs."""
        shown = onnx.ModelProto()
        shown.CopyFrom(self.model)
        for constant in list(shown.graph.initializer):
            if math.prod(constant.dims) > _MAX_PRINTED_ELEMENTS:
                described = constant.name, constant.data_type, constant.dims
                shown.graph.input.append(onnx.helper.make_tensor_value_info(*described))
                shown.graph.initializer.remove(constant)
        sizes = {run: self.graph.dims(run) for run in self.runs}
        return f"{self.options}\nsizes of each run: {sizes}\n{onnx.printer.to_text(shown.graph)}"


def draw_trial(seed):
    rng = np.random.default_rng(seed)
    options = _draw_options(rng)
    special_values = []
    if rng.random() < 0.25:
        special_values = [math.inf, -math.inf, math.nan, -0.0, 0.0]
    run_count = 3 if rng.random() < 0.5 else 1
    graph = Builder(rng, run_count, options.dtype, special_values)
    while not graph.results:
        graph.attempt(_first_input)
    step_count = graph.between(2, 9)
    while len(graph.results) <= step_count:
        x = graph.results[-1] if graph.chance(0.8) else graph.pick(graph.results)
        graph.attempt(graph.pick(_STEPS_BY_KIND[x.dtype.kind]), x)
    read = {name for node in graph.nodes for name in node.input}
    outputs = [x for x in graph.results[1:] if x.name not in read or graph.chance(0.2)]
    runs = [graph.between(0, run_count - 1)] if options.fixes_dims else list(range(run_count))
    return Trial(graph, outputs, graph.model(outputs), options, runs)


def _first_input(graph):
    shape = [graph.size() for _ in range(graph.pick((1, 2, 2, 3, 3, 4, 4, 5)))]
    dtype = graph.pick((*7 * [np.float32], np.float16, np.int32, np.int64))
    return graph.operand(shape, dtype, as_input=True)


def _draw_options(rng):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    target = pick(*_TARGETS)
    dtype = pick(None, None, None, None, "f32", "f16", "f16", "bf16", "bf16")
    return Options(
        target=target,
        # Its cube multiplies no other floats.
        dtype="f16" if target == "310p" else dtype,
        cores=pick(None, None, 1, 3),
        disable=[name for name in SWITCHES if rng.random() < 0.2],
        flag_ids=pick(None, None, 2, 1),
        fixes_dims=rng.random() < 0.2,
        saved_level=pick(*7 * [None], "graph", "tile", "aicore"),
        later_target=pick(target, pick(*_TARGETS), pick(*_TARGETS)),
    )
