"""An aicore module, decoded once and ready to run on a target at any size."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ..dialects import aicore, model
from ..dialects.aicore.legality import Violation, violations
from ..dialects.common.diagnostics import InputError
from ..dialects.common.elements import Array, Element
from ..dialects.common.verification import verify
from ..dialects.model import binding, interface
from ..dialects.model.weights import laid_out_weight
from ..targets import Target
from . import chip
from .captures import Captures
from .decode import Code, decode
from .device import Device
from .extrapolation import extrapolated, find_repeats, shortened
from .global_memory import GlobalMemory
from .host import Schedule, Searches, Tensor, run_host
from .overflows import float_overflow_warnings, input_overflow_warnings
from .report import Report
from .reporting import make_report
from .routing import Routing, drawn_choices
from .seeded import MAX_SEEDED_BYTES, seeded_array
from .simulation import OnProgress, Simulation
from .steering import Steering, find_steering
from .tasks import list_tasks
from .timeline import Timeline

CACHE_STATES = ("cold", "warm")
_BALANCED = Routing()


class Executable:
    def __init__(self, module: ModuleOp, target: Target, weights: Mapping[str, Array]):
        verify(module)
        aicore.check_capacity(module, target)
        self.module = module
        self.target = target
        self.weights = weights
        self.function = interface.entry_function(module)
        self.code = decode(module, target)
        self._stored_weights: dict[model.WeightOp, Array] = {}
        self._searches: Searches = {}
        self._illegal_forms = _illegal_forms(module, target)

    def run(
        self,
        inputs: Mapping[str, Array],
        check: bool = True,
        cache: str = "cold",
        on_progress: OnProgress | None = None,
        dims: Mapping[str, int] | None = None,
        device: Device | None = None,
        timeline: Timeline | None = None,
        captures: Captures | None = None,
    ) -> tuple[dict[str, Array], Report]:
        """The states stay on a `device`. They are no outputs then, and need not be inputs."""
        ports = interface.outputs(self.function)
        kept = {port.updates for port in ports if device is not None and port.updates}
        remembered = None if device is None else device.remembered
        arrays, dimensions = binding.bind_inputs(self.module, inputs, dims, kept, remembered)
        schedule = run_host(self.function, dimensions, self._searches)
        tensors = {name: tensor for tensor, name in schedule.input_names.items()}
        memory = self._memory(schedule, device)
        with _room_for(memory):
            given = {tensors[name]: self._stored(x, tensors[name]) for name, x in arrays.items()}
            given |= self._weights_and_constants(schedule.tensors)
            memory.attach(given)
            if device is not None:
                device.expect_whole(kept - arrays.keys())
                for name in sorted(kept - arrays.keys()):
                    memory.attach_contents(tensors[name], device.state_of(name, tensors[name]))
            memory.back_writable(poison=True, check=check)
            if device and device.caches and device.state_address == memory.state_address:
                caches = device.caches.for_code(self.code)
                cache = "warm"
            else:
                caches = self._caches(cache, schedule, given)
            simulation = Simulation(
                self.target,
                self.code,
                memory,
                list_tasks(self.code, schedule),
                caches,
                check=check,
                on_progress=on_progress,
                device=device,
                timeline=timeline,
                captures=captures,
            )
        if captures is not None:
            captures.schedule = schedule
            captures.given = given
        if device is not None:
            device.half_written = kept
        simulation.run(schedule)
        outputs: dict[str, Array] = {}
        for port, tensor in zip(ports, schedule.outputs, strict=True):
            contents = memory.contents_of(tensor)
            if device is None or port.updates is None:
                simulation.check_defined(tensor)
                outputs[port.name] = contents.values.astype(port.given_as.dtype)
            else:
                is_in_place = tensor is tensors[port.updates]
                device.states[port.updates] = contents if is_in_place else contents.copy()
                device.caches = caches
                device.state_address = memory.state_address
        warnings = [*self._illegal_forms, *simulation.flag_warnings()]
        for name, array in arrays.items():
            warnings += input_overflow_warnings(tensors[name], array, given[tensors[name]])
        warnings += float_overflow_warnings(simulation.tasks, simulation.machine.tasks)
        report = replace(make_report(simulation, schedule, self.function, cache), warnings=warnings)
        if device is not None:
            device.remembered = binding.inputs_to_remember(self.module, arrays)
            device.half_written = set()
        return outputs, report

    def time(
        self,
        dimensions: Mapping[str, int],
        cache: str = "cold",
        on_progress: OnProgress | None = None,
        timeline: Timeline | None = None,
        inputs: Mapping[str, Array] | None = None,
        routing: Routing = _BALANCED,
        extrapolate: bool = False,
    ) -> Report:
        """Compute only what steers the program, from `inputs` or else from seeded ones."""
        arrays: dict[str, Array] = {}
        if inputs is None:
            dimensions = binding.bind_dimensions(self.module, dimensions)
        else:
            arrays, dimensions = binding.bind_inputs(self.module, inputs, dimensions)
        schedule = run_host(self.function, dimensions, self._searches)
        tensors = {name: tensor for tensor, name in schedule.input_names.items()}
        given = {tensors[name]: array for name, array in arrays.items()}
        if routing.skew and not schedule.choices:
            raise InputError("skew has no effect here, since the model has no router")
        tasks = list_tasks(self.code, schedule) if extrapolate else []
        # What a warm L2 holds depends on all the layers.
        repeats = find_repeats(tasks) if extrapolate and cache == "cold" else None
        outcome = None
        if repeats is None:
            caches = self._caches(cache, schedule, given, routing)
            simulation, assumptions = self._time(
                self.code, schedule, given, caches, routing, on_progress, timeline
            )
            if extrapolate:
                reason = "too few layers repeat" if cache == "cold" else "the run is warm"
                assumptions.append(f"nothing was extrapolated, since {reason}")
        else:
            short, omitted = shortened(schedule, tasks, repeats)
            code = decode(self.module, self.target, omitted)
            caches = chip.Caches.empty(self.target, code)
            simulation, assumptions = self._time(code, short, given, caches, routing, on_progress)
            outcome = extrapolated(simulation, tasks, repeats)
            assumptions.append(repeats.describe())
        return replace(
            make_report(simulation, schedule, self.function, cache, outcome),
            values="steering integers only",
            assumptions=assumptions,
            warnings=list(self._illegal_forms),
            code_bytes=self.code.size_bytes,
            extrapolated=repeats is not None,
        )

    def _memory(self, schedule: Schedule, device: Device | None = None) -> GlobalMemory:
        return GlobalMemory(
            schedule, self.target, self.code.scratch_bytes, self.code.size_bytes, device
        )

    def _time(
        self,
        code: Code,
        schedule: Schedule,
        given: Mapping[Tensor, Array],
        caches: chip.Caches,
        routing: Routing,
        on_progress: OnProgress | None = None,
        timeline: Timeline | None = None,
    ) -> tuple[Simulation, list[str]]:
        """The finished simulation, and what it had to assume."""
        memory = self._memory(schedule)
        tasks = list_tasks(code, schedule)
        steering = find_steering(
            tasks, lambda tensor: tensor in given or self._has_values(tensor), schedule.choices
        )
        seeded: list[Tensor] = []
        with _room_for(memory):
            arrays = self._weights_and_constants(steering.tensors)
            for tensor, port in zip(schedule.inputs, interface.inputs(self.function), strict=True):
                if tensor not in steering.tensors:
                    continue
                array = given.get(tensor)
                if array is None:
                    array = seeded_array(port, schedule.dimensions, routing.seed)
                    if port.default is None:
                        seeded.append(tensor)
                arrays[tensor] = self._stored(array, tensor)
            memory.attach(arrays)
            if steering.tasks or schedule.choices:
                memory.back_writable(poison=False, check=False)
            for tensor, limit in schedule.choices.items():
                memory.contents_of(tensor).values[...] = drawn_choices(routing, tensor.shape, limit)
        simulation = Simulation(
            self.target,
            code,
            memory,
            tasks,
            caches,
            steering.tasks,
            on_progress=on_progress,
            timeline=timeline,
        )
        simulation.run(schedule)
        routed = [routing.describe()] if schedule.choices else []
        return simulation, [*routed, *_assumptions(seeded, steering)]

    def _has_values(self, tensor: Tensor) -> bool:
        """Whether a timing run can get the tensor's values, or the memory to compute them in."""
        op = tensor.source.owner
        if not isinstance(op, model.WeightOp):
            return tensor.size_bytes <= MAX_SEEDED_BYTES
        try:
            return all(key in self.weights for key in op.keys)
        except InputError:  # Timing needs no weights file.
            return False

    def _caches(
        self,
        cache: str,
        schedule: Schedule,
        given: Mapping[Tensor, Array],
        routing: Routing = _BALANCED,
    ) -> chip.Caches:
        if cache not in CACHE_STATES:
            raise InputError(f"unknown cache state '{cache}'; use {' or '.join(CACHE_STATES)}")
        caches = chip.Caches.empty(self.target, self.code)
        if cache == "warm":
            self._time(self.code, schedule, given, caches, routing)
        return caches

    def _stored(self, array: Array, tensor: Tensor) -> Array:
        is_limited = interface.WIDE_INTEGERS not in self.module.attributes
        if tensor.element is Element.I64 and array.size and is_limited:
            extremes: Sequence[int] = int(array.min()), int(array.max())
            if wide := [value for value in extremes if not -(2**31) <= value < 2**31]:
                raise InputError(
                    f"{tensor.label} holds {wide[0]}, but the chip computes integers in 32 bits"
                )
        with np.errstate(over="ignore"):
            return np.asarray(array, tensor.element.dtype, order="C")

    def _weights_and_constants(self, tensors: Iterable[Tensor]) -> dict[Tensor, Array]:
        arrays: dict[Tensor, Array] = {}
        for tensor in tensors:
            op = tensor.source.owner
            if isinstance(op, model.ConstantOp):
                arrays[tensor] = self._stored(op.values.reshape(tensor.shape), tensor)
            elif isinstance(op, model.WeightOp):
                if op not in self._stored_weights:
                    self._stored_weights[op] = self._stored(
                        laid_out_weight(op, self.weights), tensor
                    )
                arrays[tensor] = self._stored_weights[op]
        return arrays


def _illegal_forms(module: ModuleOp, target: Target) -> list[str]:
    """A warning for each rule that the program breaks, at the first place where it does."""
    first: dict[str, Violation] = {}
    for violation in violations(module, target):
        first.setdefault(violation.rule, violation)
    return [violation.describe(target) for violation in first.values()]


def _assumptions(seeded: Sequence[Tensor], steering: Steering) -> list[str]:
    assumptions: list[str] = []
    if seeded:
        labels = ", ".join(tensor.label for tensor in seeded)
        assumptions.append(f"the time depends on the values of {labels}, which were seeded")
    if steering.missing:
        first, *others = steering.missing
        more = f" and {len(others)} more" if others else ""
        assumptions.append(
            f"the time depends on the values of {first.label}{more}, which are not at hand, "
            "so the indices and lengths that come from them were taken as 0"
        )
    return assumptions


@contextmanager
def _room_for(memory: GlobalMemory) -> Generator[None]:
    try:
        yield
    except MemoryError:
        raise InputError(
            f"this machine has no room for {memory.code_address} bytes of tensors; "
            "a run with --time-only needs only those that steer the program"
        ) from None
