"""Refuses early a language model that the chip cannot hold, and says what it could."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property

from xdsl.dialects.builtin import ModuleOp

from ... import passes
from ...analysis.module_target import target_of
from ...dialects.common import sizes
from ...dialects.common.diagnostics import gibibytes
from ...dialects.common.elements import Element
from ...dialects.common.emitter import ceil_div
from ...dialects.model import WeightOp, binding, interface
from ...dialects.model.layout import Layout
from ...dialects.model.memory import MemoryReport, does_not_fit
from ...errors import InputError
from ...frontends.loaded import Model
from ...frontends.mlir import new_context
from ...passes.graph.shard.hints import MOST_FOR_WEIGHTS
from ...targets import BUILT_IN, Target, load_target
from .options import Options
from .pipeline import passes_for, target_for

WORKSPACE_SHARE = 0.005
_LAYER = re.compile(r"model\.layers\.(\d+)\.")
_LARGEST_NETWORK = "a3"


def expect_weights_fit(module: ModuleOp, model: Model, options: Options) -> None:
    """A run would refuse them too, but only after a long compilation."""
    needed = _weight_bytes(module)
    target = target_of(module)
    room = target.memory.gm_bytes
    if needed <= room:
        return
    remedies: list[str] = []
    chips, _ = interface.chip_counts(module)
    if smaller := _smaller_form(model, options, target):
        remedies.append(smaller)
    if split := _larger_split(model, options, target, needed):
        remedies.append(split)
    larger = [name for name in BUILT_IN if load_target(name).memory.gm_bytes >= needed]
    if larger:
        remedies.append(f"--target {' or '.join(larger)}")
    if layers := _layers_that_fit(module, room):
        remedies.append(f"its first {layers} layers, by num_hidden_layers in config.json")
    remedies.append(f"a target file with {ceil_div(needed, room)} times the memory.gm_bytes")
    hints = [f"what would fit: {'; '.join(remedies)}"]
    if options.dtype is None and _is_f32(model):
        hints.append("floats are stored as f32, since config.json names no other type")
    where = "" if chips == 1 else f" on each of {chips} chips"
    raise InputError(
        f"the model's weights need {gibibytes(needed)} of global memory{where}, "
        f"but {target.name} has {gibibytes(room)}\nhint: " + "\nhint: ".join(hints)
    )


def _weights(module: ModuleOp) -> Iterator[tuple[str, int]]:
    for op in module.walk():
        if isinstance(op, WeightOp):
            yield op.label, sizes.evaluate(op.result.type.size_bytes, {})


def _weight_bytes(module: ModuleOp) -> int:
    return sum(size_bytes for _, size_bytes in _weights(module))


def _as_stored(model: Model, options: Options) -> ModuleOp:
    """A copy in which the weights and the states have the sizes that they have on one chip."""
    module = model.module.clone()
    for step in passes_for(module, options):
        if isinstance(step, passes.DecomposePass):
            break
        step.apply(new_context(), module)
    return module


def _bytes_with(model: Model, options: Options) -> int | None:
    """Of one chip's weights, or None if the options are refused."""
    try:
        return _weight_bytes(_as_stored(model, options))
    except InputError:
        return None


class StepBudget:
    """Says whether a step fits from the sizes of its tensors, which takes no compilation.

    Only a compilation tells the workspace, so `WORKSPACE_SHARE` of the memory stands for that.
    """

    def __init__(self, model: Model, options: Options):
        self._model = model
        self._options = options
        self._target = load_target(target_for(model.module, options))

    @cached_property
    def _stored(self) -> ModuleOp:
        return _as_stored(self._model, self._options)

    def excess(self, dims: Mapping[str, int]) -> MemoryReport | None:
        """What the step needs, if that is more than the chip has."""
        options = self._options
        memory = self._memory(self._model.module, dims)
        if options.dtype or options.quantize or options.kv_dtype or options.chips:
            # The passes that change the sizes take seconds, which a small step is spared.
            growth = 2 if options.dtype == "f32" else 1
            if growth * memory.total / (options.tp or options.chips or 1) <= memory.capacity:
                return None
            memory = self._memory(self._stored, dims)
        return memory if memory.total > memory.capacity else None

    def expect_room(self, dims: Mapping[str, int]) -> None:
        """If even the weights do not fit, `compile` has the more helpful message."""
        module = self._model.module
        needed = set(binding.model_dimensions(module)) - interface.default_dimensions(module).keys()
        if not needed <= dims.keys():
            return  # The run asks for them, after any refusal of the options.
        memory = self.excess(dims)
        if memory is not None and memory.weights <= memory.capacity:
            raise does_not_fit(memory, self._target.name)

    def _memory(self, module: ModuleOp, dims: Mapping[str, int]) -> MemoryReport:
        function = interface.entry_function(module)
        own = Layout(module).own_dimensions(binding.bind_dimensions(module, dims))
        outputs = interface.outputs(function)
        ports = [*interface.inputs(function), *(x for x in outputs if x.updates is None)]
        updated = {port.updates for port in outputs}
        sized = [(port.name, sizes.evaluate(port.type.size_bytes, own)) for port in ports]
        states = sum(size for name, size in sized if name in updated)
        other = sum(size for name, size in sized if name not in updated)
        weights = _weight_bytes(module)
        capacity = self._target.memory.gm_bytes
        workspace = int(WORKSPACE_SHARE * capacity)
        return MemoryReport(
            weights, states, workspace, other, weights + states + workspace + other, capacity
        )


def _larger_split(model: Model, options: Options, target: Target, needed: int) -> str | None:
    """The flags for the fewest chips, as a power of two, that leave room for a cache."""
    tp = options.tp or options.chips or 1
    for name in dict.fromkeys((target.name, _LARGEST_NETWORK)):
        chip = target if name == target.name else load_target(name)
        on_chip = options if chip is target else replace(options, target=name)
        room = MOST_FOR_WEIGHTS * chip.memory.gm_bytes
        counts = (2**n for n in range(1, chip.network.chips.bit_length()))
        for chips in (n for n in counts if n * room >= needed * tp):
            for own_tp in (chips >> n for n in range(chips.bit_length())):
                size_bytes = _bytes_with(model, replace(on_chip, chips=chips, tp=own_tp))
                if size_bytes is None:
                    continue
                if size_bytes > room:
                    break
                other = "" if chip is target else f"--target {name} "
                return f"{other}--chips {chips} --tp {own_tp} ({gibibytes(size_bytes)} on each)"
    return None


def _smaller_form(model: Model, options: Options, target: Target) -> str | None:
    """The flags for the least lossy way of storing the weights that fits, if any does."""
    dtype = options.dtype if options.dtype in ("f16", "bf16") else "f16"
    is_wide = options.dtype == "f32" or (options.dtype is None and _is_f32(model))
    narrower = ["--dtype bf16 or f16"] if is_wide else []
    for scheme in (None, "w8a16", "w4a16"):
        needed = _bytes_with(model, replace(options, dtype=dtype, quantize=scheme))
        if needed is not None and needed <= target.memory.gm_bytes:
            flags = narrower if scheme is None else [*narrower, f"--quantize {scheme}"]
            return f"{' with '.join(flags)} ({gibibytes(needed)})"
    return None


def _is_f32(model: Model) -> bool:
    return model.checkpoint is not None and model.checkpoint.decoder.element is Element.F32


def _layers_that_fit(module: ModuleOp, room: int) -> int:
    by_layer: dict[int, int] = {}
    for key, size_bytes in _weights(module):
        if layer := _LAYER.match(key):
            by_layer[int(layer[1])] = by_layer.get(int(layer[1]), 0) + size_bytes
        else:
            room -= size_bytes
    for layer in sorted(by_layer):
        room -= by_layer[layer]
        if room < 0:
            return layer
    return len(by_layer)
