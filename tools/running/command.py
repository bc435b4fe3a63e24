"""`sfumato run`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from ...api.compiling.fitting import StepBudget
from ...api.compiling.inspection import Inspection
from ...api.compiling.options import choose
from ...api.profiling.profile import Profile
from ...api.profiling.settings import RunSettings
from ...api.profiling.side_by_side import OtherRun, SideBySide, other_run, side_by_side
from ...api.program import Execution, Program, Result
from ...api.storage import files, npz
from ...api.tuning.file import read_tuning
from ...api.tuning.given import GivenChoices
from ...dialects.common.elements import Array
from ...dialects.model import interface
from ...errors import Fault, InputError
from ...frontends.hivm.file import HivmLaunch
from ..printing.advice import print_advice
from ..printing.side_by_side import print_side_by_side
from ..printing.summary import print_summary, print_warnings, standard_output
from ..progress import Status
from ..shared_options import Shared
from .baseline import Against, Baseline, measure, print_against
from .hivm import load_launch


@dataclass(frozen=True)
class Outputs:
    arrays: Path | None
    json: Path | None
    trace: Path | None
    html: Path | None
    csv: Path | None
    dump: Path | None
    advice: bool
    tries_advice: bool
    beside: Path | None

    @property
    def need_profile(self) -> bool:
        return any((self.trace, self.html, self.csv, self.advice, self.tries_advice))


@dataclass(frozen=True)
class Request:
    """What to run, and how."""

    source: str
    shared: Shared
    tuning: Path | None
    choices: GivenChoices
    reset: Sequence[str]
    dims: Mapping[str, int]
    inputs: Path | None
    grid: Sequence[int] | None
    """Given for a file of HIVM, and only for that."""
    time_only: bool
    check: bool
    verify: bool
    cache: str
    baseline: Baseline | None
    inspection: Inspection
    extrapolate: bool
    seed: int
    skew: float


def run(request: Request, outputs: Outputs) -> None:
    _check_request(request, outputs)
    cache = choose("cache state", request.cache, ("cold", "warm"))
    arrays = None if request.inputs is None else npz.read_arrays(request.inputs)
    tuned_dims = None if request.tuning is None else dict(read_tuning(request.tuning).dims)
    other = None if outputs.beside is None else other_run(outputs.beside)
    dims = request.dims
    if arrays is None and not dims:
        dims = tuned_dims or {}
    recorder = None
    if outputs.need_profile:
        from ...runtime.recording.recorder import Recorder  # numba is slow to import

        recorder = Recorder()
    profile = untried = comparison = None
    with files.together(), Status() as status:
        launch = _hivm_launch(request, arrays)
        if launch is None:
            model = request.shared.load(request.source, status)
        else:
            model = launch.model
            arrays = launch.inputs
            dims = launch.dims
        if model.checkpoint is not None and arrays is None:
            StepBudget(model, request.shared.checked).expect_room(dims)
        program = request.shared.compile(
            model,
            status,
            tuning=request.tuning,
            choices=request.choices,
            reset=request.reset,
            **asdict(request.inspection),
        )
        if arrays is None and not request.time_only:
            arrays = program.random_inputs(dims, request.seed)
        status.start_simulating()
        counting = status.counting("simulating kernel")
        if arrays is None or request.time_only:
            timed = program.time(
                dims,
                cache,
                counting,
                arrays,
                recorder,
                extrapolate=request.extrapolate,
                seed=request.seed,
                skew=request.skew,
            )
            execution = Execution(Result({}, timed))
        else:
            execution = program.execute(
                arrays, request.check, cache, counting, dims, request.verify, outputs.dump, recorder
            )
            if request.baseline is not None:
                comparison = _compare(request, program, execution.result, arrays, dims, status)
        report = execution.result.report
        if launch is not None:
            shaped = Result(launch.as_given(execution.result.outputs), report)
            execution = replace(execution, result=shaped)
        cited = program.citation(
            dims=report.dims,
            inputs=request.inputs,
            constants=request.shared.constants,
            operations=request.shared.operations,
            seed=request.seed,
            skew=request.skew,
            cache=cache,
            time_only=request.time_only,
            extrapolate=request.extrapolate,
            check=request.check and not request.time_only,
        )
        saved = {**cited, **report.to_dict()}
        if recorder is not None:
            status.say("profiling")
            settings = RunSettings(arrays, dims, cache, request.seed, request.skew)
            profile = program.profile_of(execution.result, recorder, settings, cited)
            if outputs.tries_advice:
                untried = profile.advice
                saved["untried_advice"] = [x.to_dict() for x in untried if x.is_by_hand]
                profile.try_advice(status.counting("trying advice"))
            _save_profile(outputs, Path(request.source).name, profile, other)
            saved["advice"] = [advice.to_dict() for advice in profile.advice]
        table = None if other is None else side_by_side(report, other)
        _save(outputs, saved, execution, comparison, table)

    console = standard_output()
    print_summary(report, console, execution.verification)
    if comparison is not None:
        print_against(comparison, console)
    if table is not None:
        print_side_by_side(table, console)
    if profile is not None:
        print_advice(profile, untried, console)
        if profile.note is not None and (outputs.trace or outputs.html):
            console.print(f"\nnote: {profile.note}", markup=False)
    if tuned_dims is not None and tuned_dims != report.dims:
        sizes = ", ".join(f"{name}={size}" for name, size in tuned_dims.items())
        console.print(
            f"\nnote: {request.tuning} was tuned for {sizes}, and may not help here", markup=False
        )
    print_warnings(report.warnings)
    if execution.mismatch is not None:
        raise execution.mismatch


def _hivm_launch(request: Request, arrays: Mapping[str, Array] | None) -> HivmLaunch | None:
    if request.grid is None:
        return None
    other_options = {
        "--dim": request.dims,
        "--tuning": request.tuning,
        "--verify": request.verify,
        "--error or --against": request.baseline,
    }
    return load_launch(request.source, request.grid, arrays, request.shared, other_options)


def _check_request(request: Request, outputs: Outputs) -> None:
    needs_values = {
        "--output": outputs.arrays is not None,
        "--dump": outputs.dump is not None,
        "--verify": request.verify,
    }
    timing = "--extrapolate" if request.extrapolate else "--time-only"
    for option, is_given in needs_values.items():
        if request.time_only and is_given:
            raise InputError(f"{timing} computes no values, so there is nothing for {option}")
    if request.time_only and request.baseline is not None:
        raise InputError(f"{timing} computes no values, so there is no error to report")
    if request.extrapolate and outputs.need_profile:
        raise InputError("a profile or advice needs every layer, so leave --extrapolate out")
    if request.skew and not request.time_only:
        raise InputError("with values, the model's router chooses; --skew needs --time-only")
    files.check_outputs(
        outputs.arrays, outputs.json, outputs.trace, outputs.html, outputs.csv, outputs.dump
    )
    files.protect(
        request.tuning, outputs.beside, request.baseline and Path(request.baseline.source)
    )


def _compare(
    request: Request,
    program: Program,
    result: Result,
    arrays: Mapping[str, Array],
    dims: Mapping[str, int],
    status: Status,
) -> Against:
    baseline = request.baseline
    shared = request.shared
    assert baseline is not None
    model = shared.load(baseline.source, status, is_baseline=True)
    # A plugin's passes are what is being judged, so the baseline does not get them.
    plain = shared.compile(
        model, status, dtype=baseline.dtype, quantize=None, kv_dtype=None, plugins=None
    )
    ports = interface.outputs(interface.entry_function(program.module))
    states = {port.name for port in ports if port.updates}
    try:
        expected = plain.run(arrays, False, request.cache.lower(), dims=dims)
    except InputError as error:
        raise InputError(f"in the run of {baseline.description}: {error}") from None
    except Fault as fault:
        raise fault.within(f"in the run of {baseline.description}") from None
    return measure(result, expected, baseline.description, states)


def _save_profile(outputs: Outputs, title: str, profile: Profile, other: OtherRun | None) -> None:
    if outputs.trace is not None:
        profile.save_trace(outputs.trace)
    if outputs.csv is not None:
        profile.save_csv(outputs.csv)
    if outputs.html is not None:
        profile.save_html(outputs.html, title, other)


def _save(
    outputs: Outputs,
    saved: dict[str, Any],
    execution: Execution,
    comparison: Against | None,
    table: SideBySide | None,
) -> None:
    if outputs.arrays is not None:
        npz.write_arrays(outputs.arrays, execution.result.outputs)
    if execution.verification is not None:
        saved["verified"] = asdict(execution.verification)
    if execution.mismatch is not None:
        saved["mismatch"] = str(execution.mismatch)
    if comparison is not None:
        saved["against"] = comparison.to_dict()
    if table is not None:
        saved["beside"] = table.to_dict()
    if outputs.json is not None:
        files.write_json(outputs.json, saved)
