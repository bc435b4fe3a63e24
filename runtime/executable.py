"""An aicore module, decoded once and ready to run on a target at any size."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ..dialects import aicore, binding, interface, model
from ..dialects.aicore.streams import ON_HOST
from ..dialects.diagnostics import InputError
from ..dialects.elements import Array, Element
from ..dialects.verification import verify
from ..dialects.weights import laid_out_weight
from ..targets import Target
from . import chip, report
from .decode import decode
from .device import Device
from .engine import codes as c
from .global_memory import GlobalMemory
from .host import Schedule, Searches, Tensor, run_host
from .report import Report
from .seeded import seeded_array
from .simulation import OnProgress, Simulation, task_labels
from .steering import find_steering
from .timeline import Timeline

CACHE_STATES = ("cold", "warm")


class Executable:
    def __init__(self, module: ModuleOp, target: Target, weights: Mapping[str, Array]):
        verify(module)
        aicore.check_capacity(module, target)
        self.module, self.target, self.weights = module, target, weights
        self.function = interface.entry_function(module)
        self.code = decode(module, target)
        self._stored_weights: dict[object, Array] = {}
        self._searches: Searches = {}

    def run(
        self,
        inputs: Mapping[str, Array],
        check: bool = True,
        cache: str = "cold",
        on_progress: OnProgress | None = None,
        dims: Mapping[str, int] | None = None,
        device: Device | None = None,
        timeline: Timeline | None = None,
    ) -> tuple[dict[str, Array], Report]:
        """The states stay on a `device`. They are no outputs then, and need not be inputs."""
        ports = interface.outputs(self.function)
        kept = {port.updates for port in ports if device is not None and port.updates}
        arrays, dimensions = binding.bind_inputs(self.module, inputs, dims, kept)
        schedule = run_host(self.function, dimensions, self._searches)
        memory, names = (
            self._memory(schedule, device),
            [p.name for p in interface.inputs(self.function)],
        )
        tensors = dict(zip(names, schedule.inputs, strict=True))
        with _room_for(memory):
            given = self._read_only(schedule.tensors, {tensors[n]: x for n, x in arrays.items()})
            memory.attach(given)
            for name in sorted(kept - arrays.keys()):
                assert device is not None
                memory.attach_contents(tensors[name], device.state_of(name, tensors[name]))
            memory.back_writable(poison=True, shadow=check)
        l2 = device.l2 if device and device.state_address == memory.state_address else None
        l2, cache = (self._l2(cache, schedule, given), cache) if l2 is None else (l2, "warm")
        labels = task_labels(self.code, schedule)
        simulation = Simulation(
            self.target,
            self.code,
            memory,
            labels,
            l2,
            range(len(labels)),
            check,
            on_progress,
            device,
            timeline,
        )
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
                device.l2, device.state_address = l2, memory.state_address
        return outputs, self._report(simulation, schedule, dimensions, cache, with_values=True)

    def time(
        self,
        dimensions: Mapping[str, int],
        cache: str = "cold",
        on_progress: OnProgress | None = None,
        timeline: Timeline | None = None,
    ) -> Report:
        dimensions = binding.bind_dimensions(self.module, dimensions)
        schedule = run_host(self.function, dimensions, self._searches)
        l2 = self._l2(cache, schedule, None)
        simulation = self._time(schedule, None, l2, on_progress, timeline)
        return self._report(simulation, schedule, dimensions, cache, with_values=False)

    def _memory(self, schedule: Schedule, device: Device | None = None) -> GlobalMemory:
        return GlobalMemory(
            schedule, self.target, self.code.scratch_bytes, self.code.size_bytes, device
        )

    def _time(
        self,
        schedule: Schedule,
        given: Mapping[Tensor, Array] | None,
        l2: Array,
        on_progress: OnProgress | None = None,
        timeline: Timeline | None = None,
    ) -> Simulation:
        memory = self._memory(schedule)
        tasks, needed = find_steering(self.code, schedule)
        if given is None:
            generator = np.random.default_rng(0)
            ports = zip(schedule.inputs, interface.inputs(self.function), strict=True)
            seeded = {
                t: seeded_array(port, schedule.dimensions, generator)
                for t, port in ports
                if t in needed
            }
            given = self._read_only(needed, seeded, missing_as_zeros=True)
        memory.attach(given)
        if tasks:
            with _room_for(memory):
                memory.back_writable(poison=False, shadow=False)
        labels = task_labels(self.code, schedule)
        simulation = Simulation(
            self.target, self.code, memory, labels, l2, tasks, False, on_progress, None, timeline
        )
        simulation.run(schedule)
        return simulation

    def _l2(self, cache: str, schedule: Schedule, given: Mapping[Tensor, Array] | None) -> Array:
        if cache not in CACHE_STATES:
            raise InputError(f"unknown cache state '{cache}'; use {' or '.join(CACHE_STATES)}")
        l2 = chip.empty_l2(self.target)
        if cache == "warm":
            self._time(schedule, given, l2)
        return l2

    def _read_only(
        self,
        tensors: Iterable[Tensor],
        inputs: Mapping[Tensor, Array],
        missing_as_zeros: bool = False,
    ) -> dict[Tensor, Array]:
        arrays = {tensor: _stored(array, tensor) for tensor, array in inputs.items()}
        for tensor in tensors:
            op = tensor.source.owner
            if isinstance(op, model.ConstantOp):
                arrays[tensor] = _stored(op.values.reshape(tensor.shape), tensor)
            elif (
                isinstance(op, model.WeightOp)
                and missing_as_zeros
                and op.key.data not in self.weights
            ):
                arrays[tensor] = np.zeros(tensor.shape, tensor.element.dtype)
            elif isinstance(op, model.WeightOp):
                if op not in self._stored_weights:
                    self._stored_weights[op] = _stored(laid_out_weight(op, self.weights), tensor)
                arrays[tensor] = self._stored_weights[op]
        return arrays

    def _report(
        self,
        simulation: Simulation,
        schedule: Schedule,
        dimensions: Mapping[str, int],
        cache: str,
        with_values: bool,
    ) -> Report:
        target, machine, tasks = self.target, simulation.machine, simulation.machine.tasks
        time_us = simulation.cycles / target.chip.clock_mhz
        cube_us = float(tasks["cube_cycles"].sum()) / target.chip.cube_cores / target.chip.clock_mhz
        read_bytes = int(machine.progress["compulsory_lines"][0]) * c.LINE
        hbm_us = report.hbm_bound_us(
            target, read_bytes, simulation.memory.output_bytes, cache == "warm"
        )

        def total(name: str) -> int:
            return int(tasks[name].sum())

        def mean_us(name: str) -> float:
            return (
                float(tasks[name].sum())
                / max(sum(simulation.most_cores), 1)
                / target.chip.clock_mhz
            )

        rows = report.kernel_rows(tasks, task_labels(self.code, schedule), target)
        in_order = [x.op for x in schedule.launches if isinstance(x.op, aicore.TaskOp)]
        return Report(
            time_us=time_us,
            bound_us=max(cube_us, hbm_us),
            launches=len(schedule.launches) - len(in_order),
            instructions=total("instructions"),
            gm_bytes=total("gm_bytes"),
            hbm_bytes=total("hbm_bytes"),
            workspace_bytes=simulation.memory.workspace_bytes,
            cube_utilization=cube_us / time_us if time_us else 0.0,
            icache_misses=total("icache_misses"),
            pipes=report.busy_shares(
                tasks["busy"].sum(axis=0), simulation.cycles, simulation.most_cores
            ),
            kernels=[row for row in rows if aicore.Unit(row.unit).is_core],
            bound_by="cube" if cube_us > hbm_us else "hbm",
            macs=total("macs"),
            flag_sets=total("sets"),
            pipe_barriers=total("barriers"),
            target=target.name,
            cache=cache,
            dims=dict(dimensions),
            race_check="clean" if simulation.checker is not None else "skipped",
            values="all" if with_values else "steering integers only",
            tasks=[row for row in rows if not aicore.Unit(row.unit).is_core],
            barrier_wait_us=mean_us("barrier_wait"),
            fetch_wait_us=mean_us("fetch_wait"),
            hbm_idle_us=max(
                time_us - float(tasks["hbm_cycles"].sum()) / target.chip.clock_mhz, 0.0
            ),
            host_trips=sum(task.timing.data == ON_HOST for task in in_order),
            code_bytes=self.code.size_bytes,
        )


@contextmanager
def _room_for(memory: GlobalMemory) -> Generator[None]:
    try:
        yield
    except MemoryError:
        raise InputError(
            f"this machine has no room for {memory.code_address} bytes of tensors; "
            "a run with --time-only needs none"
        ) from None


def _stored(array: Array, tensor: Tensor) -> Array:
    if tensor.element is Element.I64 and array.size:
        extremes: Sequence[int] = int(array.min()), int(array.max())
        if wide := [value for value in extremes if not -(2**31) <= value < 2**31]:
            raise InputError(
                f"{tensor.label} holds {wide[0]}, but the chip computes integers in 32 bits"
            )
    with np.errstate(over="ignore"):
        return np.asarray(array, tensor.element.dtype, order="C")
