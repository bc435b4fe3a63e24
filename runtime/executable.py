"""An aicore module, decoded once and ready to run on a target at any size."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp

from ..dialects import aicore
from ..dialects.aicore.legality import Violation, violations
from ..dialects.common.diagnostics import InputError
from ..dialects.common.elements import Array
from ..dialects.common.verification import verify
from ..dialects.model import binding, interface
from ..dialects.model.layout import Layout, shared_dimensions
from ..dialects.model.memory import MemoryReport
from ..targets import Target
from .captures import Captures
from .checks.overflows import float_overflow_warnings, input_overflow_warnings
from .checks.race_check import RaceCheck
from .outcome import make_report
from .program.decode import decode
from .program.host import Schedule, Tensor
from .program.loading import Loader
from .program.tasks import list_tasks
from .recording.recorder import Recorder
from .reports.accuracy import describe_accuracy
from .reports.report import Report
from .simulation import OnProgress, Simulation
from .state import chip
from .state.device import Device, KeptOnChip
from .state.global_memory import GlobalMemory, Windows, room_for
from .state.links import Links
from .time_only.routing import Routing
from .time_only.timing_run import TimingRun
from .together import run_together

CACHE_STATES = ("cold", "warm")
_BALANCED = Routing()


class Executable:
    def __init__(
        self,
        module: ModuleOp,
        target: Target,
        weights: Mapping[str, Array],
        warnings: Iterable[str] = (),
    ):
        """Every report repeats the `warnings`."""
        verify(module)
        aicore.check_capacity(module, target)
        self.module = module
        self.target = target
        self.weights = weights
        self.function = interface.entry_function(module)
        self.layout = Layout(module)
        target.expect_network_of(self.layout.chips)
        self.code = decode(module, target)
        self._loader = Loader(self.layout, weights)
        self._warnings = [*warnings, *_illegal_forms(module, target)]

    def run(
        self,
        inputs: Mapping[str, Array],
        check: bool = True,
        cache: str = "cold",
        on_progress: OnProgress | None = None,
        dims: Mapping[str, int] | None = None,
        device: Device | None = None,
        recorder: Recorder | None = None,
        captures: Captures | None = None,
    ) -> tuple[dict[str, Array], Report]:
        """The states stay on a `device`. They are no outputs then, and need not be inputs.

        The progress and the captures are those of chip 0.
        """
        _expect_cache_state(cache)
        layout = self.layout
        ports = interface.outputs(self.function)
        kept = {port.updates for port in ports if device is not None and port.updates}
        remembered = None if device is None else device.remembered
        of_ranks, dimensions = layout.bind_inputs(inputs, dims, kept, remembered)
        staying = kept - of_ranks[0].keys()
        if device is not None:
            self._expect_usable(device, staying, dimensions)

        links = Links(layout.chips, chip.core_count(self.target), simulates_all=True)
        windows: Windows = {}
        race_check = warmed = None
        schedules: list[Schedule] = []
        simulations: list[Simulation] = []
        warnings = list(self._warnings)
        for number in range(layout.chips):
            on_chip = None if device is None else device.chips[number]
            schedule = self._loader.schedule(dimensions, number)
            memory = self._memory(schedule, on_chip)
            if check and race_check is None:
                race_check = RaceCheck(self.target, self.code, memory, layout.chips)
            arrays = layout.own_inputs(number, of_ranks, dimensions)
            tensors = schedule.inputs_by_name
            with room_for(memory):
                given = self._attach(memory, schedule, arrays, on_chip, staying)
                memory.back_writable(poison=True, check=check)
                memory.back_windows(windows, check)
                if on_chip and on_chip.caches and on_chip.state_address == memory.state_address:
                    caches = on_chip.caches.for_code(self.code)
                    cache = "warm"
                elif cache == "warm":
                    warmed = warmed or self._timing_run(dimensions, of_ranks).warm_caches()
                    caches = warmed.copy()
                else:
                    caches = chip.Caches.empty(self.target, self.code)
                is_first = number == 0
                simulation = Simulation(
                    self.target,
                    self.code,
                    memory,
                    list_tasks(self.code, schedule),
                    caches,
                    links,
                    number,
                    race_check=race_check,
                    on_progress=on_progress if is_first else None,
                    room=None if on_chip is None else on_chip.on_chip,
                    recorder=recorder,
                    captures=captures if is_first else None,
                )
            if captures is not None and is_first:
                captures.schedule = schedule
                captures.given = given
            for name, array in arrays.items():
                warnings += input_overflow_warnings(tensors[name], array, given[tensors[name]])
            schedules.append(schedule)
            simulations.append(simulation)

        if device is not None:
            device.half_written = kept
        run_together(simulations, schedules)
        outputs = self._outputs(simulations, schedules, dimensions, device)
        warnings += simulations[0].flag_warnings()
        for simulation in simulations:
            warnings += float_overflow_warnings(simulation.tasks, simulation.machine.tasks)
        if device is not None:
            device.dimensions = dimensions
            device.remembered = binding.inputs_to_remember(self.module, of_ranks[0])
            device.half_written = set()
        report = make_report(simulations[0], schedules[0], self.function, cache)
        report = replace(report, warnings=list(dict.fromkeys(warnings)))
        return outputs, self._of_all_chips(report, simulations, dimensions)

    def _expect_usable(
        self, device: Device, staying: Collection[str], dimensions: Mapping[str, int]
    ) -> None:
        device.expect_whole(staying)
        steps = self.layout.state_steps
        if staying and device.dimensions and steps(device.dimensions) != steps(dimensions):
            names = sorted(shared_dimensions(self.function, self.layout.batch or ""))
            before, now = (
                ", ".join(f"{name}={sizes[name]}" for name in names)
                for sizes in (device.dimensions, dimensions)
            )
            raise InputError(
                f"the replicas have shared this session's states for {before}, and would share "
                f"them differently for {now}; keep those sizes, or start a new session"
            )

    def _memory(self, schedule: Schedule, on_chip: KeptOnChip | None) -> GlobalMemory:
        code = self.code
        state_address = 0 if on_chip is None else on_chip.state_address
        return GlobalMemory(
            schedule, self.target, code.scratch_bytes, code.size_bytes, state_address, bool(on_chip)
        )

    def _attach(
        self,
        memory: GlobalMemory,
        schedule: Schedule,
        arrays: Mapping[str, Array],
        on_chip: KeptOnChip | None,
        staying: Collection[str],
    ) -> dict[Tensor, Array]:
        """Returns the inputs and weights, as the chip stores them."""
        tensors = schedule.inputs_by_name
        given = {tensors[name]: self._loader.stored(x, tensors[name]) for name, x in arrays.items()}
        given |= self._loader.weights_and_constants(schedule.tensors, schedule.chip)
        memory.attach(given)
        if on_chip is not None:
            for name in sorted(staying):
                memory.attach_contents(tensors[name], on_chip.state_of(name, tensors[name]))
        return given

    def _outputs(
        self,
        simulations: Sequence[Simulation],
        schedules: Sequence[Schedule],
        dimensions: Mapping[str, int],
        device: Device | None,
    ) -> dict[str, Array]:
        """The states go to the `device`, if there is one."""
        outputs: dict[str, Array] = {}
        for position, port in enumerate(interface.outputs(self.function)):
            of_chips: list[Array] = []
            for simulation, schedule in zip(simulations, schedules, strict=True):
                tensor = schedule.outputs[position]
                contents = simulation.memory.contents_of(tensor)
                if device is None or port.updates is None:
                    simulation.check_defined(tensor)
                    of_chips.append(contents.values)
                    continue
                on_chip = device.chips[schedule.chip]
                is_in_place = tensor is schedule.inputs_by_name[port.updates]
                on_chip.states[port.updates] = contents if is_in_place else contents.copy()
                on_chip.caches = simulation.caches
                on_chip.state_address = simulation.memory.state_address
            if of_chips:
                joined = self.layout.joined(port, of_chips, dimensions)
                outputs[port.name] = joined.astype(port.given_as.dtype)
        return outputs

    def states_on(self, device: Device) -> dict[str, Array]:
        chips = [device.chips[number] for number in range(self.layout.chips)]
        device.expect_whole(chips[0].states)
        states: dict[str, Array] = {}
        for port in interface.outputs(self.function):
            if port.updates is not None and port.updates in chips[0].states:
                own = [on_chip.states[port.updates].defined_values() for on_chip in chips]
                states[port.updates] = self.layout.joined(port, own, device.dimensions)
        return states

    def time(
        self,
        dimensions: Mapping[str, int],
        cache: str = "cold",
        on_progress: OnProgress | None = None,
        recorder: Recorder | None = None,
        inputs: Mapping[str, Array] | None = None,
        routing: Routing = _BALANCED,
        extrapolate: bool = False,
        check: bool = False,
    ) -> Report:
        """Compute only what steers the program, from `inputs` or else from seeded ones."""
        _expect_cache_state(cache)
        of_ranks = None
        if inputs is None:
            dimensions = binding.bind_dimensions(self.module, dimensions)
        else:
            of_ranks, dimensions = self.layout.bind_inputs(inputs, dimensions)
        run = self._timing_run(dimensions, of_ranks, routing, check)
        report, simulations = run.report(cache, extrapolate, on_progress, recorder)
        report = replace(report, warnings=[*self._warnings, *simulations[0].flag_warnings()])
        return self._of_all_chips(report, simulations, dimensions)

    def memory_for(self, dimensions: Mapping[str, int]) -> MemoryReport:
        """What a run would need, even if the chip has less."""
        schedule = self._loader.schedule(binding.bind_dimensions(self.module, dimensions), 0)
        code = self.code
        return GlobalMemory(
            schedule, self.target, code.scratch_bytes, code.size_bytes, must_fit=False
        ).report

    def _timing_run(
        self,
        dimensions: Mapping[str, int],
        of_ranks: Sequence[Mapping[str, Array]] | None,
        routing: Routing = _BALANCED,
        check: bool = False,
    ) -> TimingRun:
        return TimingRun(self.target, self.code, self._loader, dimensions, of_ranks, routing, check)

    def _of_all_chips(
        self, report: Report, simulations: Sequence[Simulation], dimensions: Mapping[str, int]
    ) -> Report:
        """From the report of chip 0. The run lasts until the slowest chip has ended."""
        later_cycles = max(x.cycles for x in simulations) - simulations[0].cycles
        report = replace(
            report,
            time_us=report.time_us + later_cycles / self.target.chip.clock_mhz,
            dims=dict(dimensions),
            chips=self.layout.chips,
            tp=self.layout.tp,
            simulated_chips=len(simulations),
        )
        return replace(report, accuracy=describe_accuracy(report, self.target))


def _expect_cache_state(cache: str) -> None:
    if cache not in CACHE_STATES:
        raise InputError(f"unknown cache state '{cache}'; use {' or '.join(CACHE_STATES)}")


def _illegal_forms(module: ModuleOp, target: Target) -> list[str]:
    """A warning for each rule that the program breaks, at the first place where it does."""
    first: dict[str, Violation] = {}
    for violation in violations(module, target):
        first.setdefault(violation.rule, violation)
    return [violation.describe(target) for violation in first.values()]
