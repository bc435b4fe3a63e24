"""`sfumato run`."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..dialects import binding, interface
from ..errors import InputError
from . import files, npz
from .against import measure, print_against
from .compiler import choose
from .options import Shared
from .program import Result
from .progress import Status
from .summary import print_advice, print_summary, standard_output
from .tuning.file import read_tuning


@dataclass(frozen=True)
class Outputs:
    arrays: Path | None
    json: Path | None
    trace: Path | None
    html: Path | None
    csv: Path | None
    advice: bool

    @property
    def need_profile(self) -> bool:
        return any((self.trace, self.html, self.csv, self.advice))


def run(
    source: str,
    shared: Shared,
    tuning: Path | None,
    dims: Mapping[str, int],
    inputs: Path | None,
    time_only: bool,
    check: bool,
    cache: str,
    baseline: str | None,
    outputs: Outputs,
) -> None:
    """`baseline` is a model to compare the outputs with, which runs without quantisation."""
    if time_only and outputs.arrays is not None:
        raise InputError("--time-only computes no values, so there is nothing for --output")
    if time_only and baseline is not None:
        raise InputError("--time-only computes no values, so there is no error to report")
    files.check_outputs(outputs.arrays, outputs.json, outputs.trace, outputs.html, outputs.csv)
    files.protect(tuning, None if baseline is None else Path(baseline))
    cache = choose("cache state", cache, ("cold", "warm"))
    arrays = npz.read_arrays(inputs) if inputs is not None else None
    saved: dict[str, Any] = {}
    profile = comparison = None
    with files.together(), Status() as status:
        model = loaded = shared.load(source, status)
        tuned_dims = dict(read_tuning(tuning).dims) if tuning is not None else None
        if arrays is not None and time_only:
            model = model.settled(given := arrays, dims)
            arrays = loaded.inputs_left(model, given)
            dims = binding.bind_inputs(model.module, arrays, dims)[1]
        elif arrays is None:
            dims = dims or tuned_dims or {}
        program = shared.compile(model, status, tuning=tuning)
        if arrays is None and not time_only:
            arrays = program.random_inputs(dims)
        status.start_simulating()
        arrays, counting = None if time_only else arrays, status.counting("simulating kernel")
        if outputs.need_profile:
            profile = program.profile(arrays, dims, check, cache, counting)
            result = Result(profile.outputs, profile.report)
        elif arrays is None:
            result = Result({}, program.time(dims, cache, counting))
        else:
            result = program.run(arrays, check, cache, counting, dims)
        if outputs.arrays is not None:
            npz.write_arrays(outputs.arrays, result.outputs)
        if baseline is not None and arrays is not None:
            other = shared.load(baseline, status, is_baseline=True)
            plain = shared.compile(other, status, quantize=None)
            ports = interface.outputs(interface.entry_function(program.module))
            comparison = measure(
                result,
                plain.run(arrays, False, cache, dims=dims),
                "the unquantised model" if baseline == source else baseline,
                {port.name for port in ports if port.updates},
            )
            saved["against"] = comparison.to_dict()
        if profile is not None:
            status.say("writing the profile")
            for path, save in (
                (outputs.trace, profile.save_trace),
                (outputs.csv, profile.save_csv),
            ):
                if path is not None:
                    save(path)
            if outputs.html is not None:
                profile.save_html(outputs.html, Path(source).name)
            saved["advice"] = [asdict(advice) for advice in profile.advice]
        if outputs.json is not None:
            report = result.report.to_dict() | saved
            files.write_text(outputs.json, json.dumps(report, indent=2) + "\n")
    console = standard_output()
    print_summary(result.report, console)
    if comparison is not None:
        print_against(comparison, console)
    if profile is not None:
        print_advice(profile.advice, profile.report, console)
        if profile.note is not None and (outputs.trace or outputs.html):
            console.print(f"\nnote: {profile.note}", markup=False)
    if tuned_dims is not None and tuned_dims != result.report.dims:
        sizes = ", ".join(f"{name}={size}" for name, size in tuned_dims.items())
        console.print(
            f"\nnote: {tuning} was tuned for {sizes}, and may not help here", markup=False
        )
