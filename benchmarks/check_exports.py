"""Runs each NAME.onnx of a folder on NAME.npz, against onnxruntime."""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

import sfumato

TOLERANCE = 1e-4


def agrees(path):
    inputs = dict(np.load(path.with_suffix(".npz")))
    try:
        expected = onnxruntime.InferenceSession(path).run(None, inputs)
    except InvalidArgument:
        print(f"onnxruntime refuses {path.name}, so ONNX's own evaluator stands in")
        expected = ReferenceEvaluator(onnx.load(path)).run(None, inputs)
    try:
        result = sfumato.compile(path).run(inputs)
    except sfumato.InputError as error:
        print(error)
        return False
    pairs, report = zip(result.outputs.values(), expected, strict=True), result.report
    error = max(np.abs(found - wanted).max() / np.abs(wanted).max() for found, wanted in pairs)
    print(
        f"{path.stem:28} error {error:.1e}, launches {report.launches}, "
        f"{len(report.kernels)} kernels, {report.time_us:.0f} us simulated",
        flush=True,
    )
    return error < TOLERANCE


if __name__ == "__main__":
    verdicts = [agrees(path) for path in sorted(Path(sys.argv[1]).glob("*.onnx"))]
    print(f"{sum(verdicts)} of {len(verdicts)} agree")
    sys.exit(not (verdicts and all(verdicts)))
