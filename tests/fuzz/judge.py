"""Compiles and runs a trial. Any exception from here is a failure of sfumato."""

from contextlib import nullcontext

import numpy as np
from onnx_models import pipeline_with

import sfumato
from sfumato.dialects.common.verification import verify
from sfumato.passes import InsertSyncPass
from sfumato.targets import load_target


class WrongResult(AssertionError):
    pass


def judge(trial, folder, compiling=nullcontext):
    """Returns how the trial ended. `compiling` gives a context around each use of the compiler."""
    graph = trial.graph
    options = trial.options
    dims = graph.dims(trial.runs[0]) if options.fixes_dims else None
    model = sfumato.load(trial.model)
    is_saved = options.saved_level is not None and _can_be_saved(trial, model)
    try:
        with compiling():
            if is_saved:
                program = _compile_in_two_steps(model, options, dims, folder / "saved.mlir")
            else:
                program = _compile(model, options, dims=dims)
        for run in trial.runs:
            # A run compiles again for sizes that the program does not serve.
            with compiling():
                result = program.run(graph.feeds(run), verify=True)
            check_outputs(trial, run, result.outputs)
            _check_report(result.report)
    except (sfumato.InputError, sfumato.Fault) as error:
        if graph.may_overflow and "32" in str(error):
            return "stopped at an integer beyond 32 bits"
        if is_saved and _names_another_target(error, options):
            return "refused for another target"
        raise
    return "right"


def _can_be_saved(trial, model):
    """Saved IR is not compiled again, as an ONNX model is for the cases in docs/onnx.md."""
    return all(model.suits(trial.graph.feeds(run), {}) for run in range(trial.graph.run_count))


def _compile(model, options, **more):
    pipeline = pipeline_with(
        InsertSyncPass(options.flag_ids),
        target=options.target,
        cores=options.cores,
        disable=options.disable,
    )
    program = sfumato.compile(model, dtype=options.dtype, pipeline=pipeline, **more)
    verify(program.module)
    return program


def _compile_in_two_steps(model, options, dims, path):
    _compile(model, options, to=options.saved_level).save(path)
    return sfumato.compile(path, target=options.later_target, dims=dims)


def _names_another_target(error, options):
    if not isinstance(error, sfumato.InputError) or options.later_target == options.target:
        return False
    return load_target(options.later_target).name in str(error)


def _check_report(report):
    if report.race_check != "clean" or report.bound_us > report.time_us:
        raise WrongResult(f"the report cannot be right: {report}")


def check_outputs(trial, run, outputs):
    for tensor in trial.outputs:
        expected = tensor.runs[run]
        got = outputs[tensor.name]
        place = f"{tensor.name} in run {run}"
        if (got.dtype, got.shape) != (tensor.dtype, expected.value.shape):
            wanted = f"{tensor.dtype}{list(expected.value.shape)}"
            raise WrongResult(f"{place} is {got.dtype}{list(got.shape)}, not {wanted}")
        is_right = expected.holds(got)
        if expected.is_float and tensor.has_signed_zeros:
            is_zero = expected.exact & (expected.value == 0)
            is_right &= ~is_zero | (np.signbit(got) == np.signbit(expected.value))
        if not is_right.all():
            at = tuple(np.argwhere(~is_right)[0].tolist())
            raise WrongResult(
                f"{place} has {np.count_nonzero(~is_right)} wrong elements of {got.size}; "
                f"at {list(at)} it is {got[at]}, where onnxruntime has {expected.value[at]} "
                f"and rounding allows {expected.low[at]} to {expected.high[at]}"
            )
