"""A run that computes only the values that steer the program.

Where chips are alike, it simulates chip 0 alone, and takes every peer to do as that one does. It
simulates them all for a race check, if a peer's values steer the program, or if chip 0 cannot end
that way.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from ...dialects import model
from ...dialects.common import sizes
from ...dialects.common.diagnostics import Fault, InputError
from ...dialects.common.elements import Array
from ...dialects.model import interface
from ...targets import Target
from ..checks.race_check import RaceCheck
from ..outcome import make_report
from ..program.decode import Code, decode
from ..program.host import Schedule, Tensor
from ..program.loading import Loader
from ..program.tasks import Task, list_tasks
from ..recording.recorder import Recorder
from ..reports.report import Report
from ..simulation import OnProgress, Simulation
from ..state import chip
from ..state.global_memory import GlobalMemory, Windows, room_for
from ..state.links import Links
from ..together import run_together
from .extrapolation import Repeats, extrapolated, find_repeats, shortened
from .routing import Routing, counts_of, drawn_choices, with_busiest_first
from .seeded import MAX_SEEDED_BYTES, seeded_array
from .steering import Steering, find_steering


class TimingRun:
    def __init__(
        self,
        target: Target,
        code: Code,
        loader: Loader,
        dimensions: Mapping[str, int],
        of_ranks: Sequence[Mapping[str, Array]] | None,
        routing: Routing,
        check: bool,
    ):
        """`of_ranks` are the inputs, if any are given, as `Layout.bind_inputs` returns them."""
        self.target = target
        self.code = code
        self.loader = loader
        self.layout = loader.layout
        self.dimensions = dimensions
        self.of_ranks = of_ranks
        self.routing = routing
        self.check = check
        self.schedule = loader.schedule(dimensions, 0)
        self.assumptions: list[str] = []

    def report(
        self,
        cache: str,
        extrapolate: bool,
        on_progress: OnProgress | None,
        recorder: Recorder | None,
    ) -> tuple[Report, list[Simulation]]:
        """The report of chip 0, and the finished simulation of each chip that had one."""
        schedule = self.schedule
        if self.routing.skew and not schedule.choices:
            raise InputError("skew has no effect here, since the model has no router")
        tasks = list_tasks(self.code, schedule) if extrapolate else []
        # What a warm L2 holds depends on all the layers.
        repeats = find_repeats(tasks) if extrapolate and cache == "cold" else None
        caches = self.warm_caches() if cache == "warm" else None
        simulations = self._simulate(caches, repeats, on_progress, recorder, self.check)
        outcome = None
        if repeats is not None:
            outcome = extrapolated(simulations[0], tasks, repeats)
            self.assumptions.append(repeats.describe())
        elif extrapolate:
            reason = "too few layers repeat" if cache == "cold" else "the run is warm"
            self.assumptions.append(f"nothing was extrapolated, since {reason}")
        report = replace(
            make_report(simulations[0], schedule, self.layout.function, cache, outcome),
            values="steering integers only",
            assumptions=self.assumptions,
            code_bytes=self.code.size_bytes,
            extrapolated=repeats is not None,
        )
        return report, simulations

    def warm_caches(self) -> chip.Caches:
        """What chip 0 holds after one run. All chips have their tensors at the same addresses."""
        return self._simulate(None, None, None, None, check=False)[0].caches

    def _simulate(
        self,
        caches: chip.Caches | None,
        repeats: Repeats | None,
        on_progress: OnProgress | None,
        recorder: Recorder | None,
        check: bool,
    ) -> list[Simulation]:
        chips = self.layout.chips
        if chips > 1 and not check and not self._is_steered_by_peers():
            with suppress(Fault):  # If it is a true one, the chips together show it again.
                return self._simulate_chips(1, caches, repeats, on_progress, recorder, check)
        return self._simulate_chips(chips, caches, repeats, on_progress, recorder, check)

    def _is_steered_by_peers(self) -> bool:
        tasks = list_tasks(self.code, self.schedule)
        steering = self._steering(self.schedule, tasks, self._given(self.schedule))
        return any(tensor.kind == "window" for tensor in steering.tensors)

    def _simulate_chips(
        self,
        count: int,
        caches: chip.Caches | None,
        repeats: Repeats | None,
        on_progress: OnProgress | None,
        recorder: Recorder | None,
        check: bool,
    ) -> list[Simulation]:
        code = self.code
        others = (self.loader.schedule(self.dimensions, number) for number in range(1, count))
        schedules = [self.schedule, *others]
        if repeats is not None:
            short = [shortened(x, list_tasks(code, x), repeats) for x in schedules]
            schedules = [schedule for schedule, _ in short]
            code = decode(self.layout.module, self.target, short[0][1])

        chips = self.layout.chips
        links = Links(chips, chip.core_count(self.target), simulates_all=count == chips)
        self.assumptions = [self.routing.describe()] if self.schedule.choices else []
        if count < chips:
            busiest = ", with the busiest experts of any," if self.schedule.choices else ","
            self.assumptions.append(
                f"the {chips} chips are alike, so one was simulated{busiest} and its peers were "
                "taken to do as it does"
            )
        windows: Windows = {}
        simulations: list[Simulation] = []
        race_check = None
        for schedule in schedules:
            tasks = list_tasks(code, schedule)
            memory, steering = self._memory(schedule, tasks, windows, stands_for_all=count < chips)
            if check and race_check is None:
                race_check = RaceCheck(self.target, code, memory, chips)
            is_first = schedule.chip == 0
            simulation = Simulation(
                self.target,
                code,
                memory,
                tasks,
                chip.Caches.empty(self.target, code) if caches is None else caches.copy(),
                links,
                schedule.chip,
                steering.tasks,
                race_check,
                on_progress=on_progress if is_first else None,
                recorder=recorder,
            )
            simulations.append(simulation)
        run_together(simulations, schedules)
        return simulations

    def _given(self, schedule: Schedule) -> dict[Tensor, Array]:
        if self.of_ranks is None:
            return {}
        arrays = self.layout.own_inputs(schedule.chip, self.of_ranks, self.dimensions)
        tensors = schedule.inputs_by_name
        return {tensors[name]: array for name, array in arrays.items()}

    def _steering(
        self, schedule: Schedule, tasks: Sequence[Task], given: Mapping[Tensor, Array]
    ) -> Steering:
        drawn = {*schedule.choices, *schedule.counts}
        return find_steering(tasks, lambda x: x in given or self._has_values(x), drawn)

    def _has_values(self, tensor: Tensor) -> bool:
        """Whether a timing run can get the tensor's values, or the memory to compute them in."""
        op = tensor.source.owner
        if not isinstance(op, model.WeightOp):
            return tensor.size_bytes <= MAX_SEEDED_BYTES
        try:
            return all(key in self.loader.weights for key in op.keys)
        except InputError:  # Timing needs no weights file.
            return False

    def _memory(
        self, schedule: Schedule, tasks: Sequence[Task], windows: Windows, stands_for_all: bool
    ) -> tuple[GlobalMemory, Steering]:
        """A chip's memory, with the values that steer it."""
        memory = GlobalMemory(schedule, self.target, self.code.scratch_bytes, self.code.size_bytes)
        given = self._given(schedule)
        steering = self._steering(schedule, tasks, given)
        seeded: list[Tensor] = []
        ports = interface.inputs(self.layout.function)
        with room_for(memory):
            arrays = self.loader.weights_and_constants(steering.tensors, schedule.chip)
            for tensor, port in zip(schedule.inputs, ports, strict=True):
                if tensor not in steering.tensors:
                    continue
                array = given.get(tensor)
                if array is None:
                    array = seeded_array(port, schedule.dimensions, self.routing.seed)
                    if port.default is None:
                        seeded.append(tensor)
                arrays[tensor] = self.loader.stored(array, tensor)
            memory.attach(arrays)
            if steering.tasks or schedule.choices or schedule.counts:
                memory.back_writable(poison=False, check=False)
            if any(tensor.kind == "window" for tensor in steering.tensors):
                memory.back_windows(windows, check=False)
            self._draw(memory, schedule, self.layout.chips if stands_for_all else 1)
        if schedule.chip == 0:
            self.assumptions += _assumptions(seeded, steering)
        return memory, steering

    def _draw(self, memory: GlobalMemory, schedule: Schedule, chips: int) -> None:
        """Chip 0 gets the busiest experts of so many chips."""
        for tensor, limit in schedule.choices.items():
            choices = drawn_choices(self.routing, tensor.shape, limit)
            memory.contents_of(tensor).values[...] = with_busiest_first(choices, limit, chips)
        for tensor, op in schedule.counts.items():
            rows, limit = tensor.shape
            shape = tuple(sizes.evaluate(size, schedule.dimensions) for size in op.choices.data)
            choices = drawn_choices(self.routing, (rows // op.among, *shape), limit)
            counts = counts_of(with_busiest_first(choices, limit, chips), limit)
            memory.contents_of(tensor).values[...] = counts.repeat(op.among, axis=0)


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
