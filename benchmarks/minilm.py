"""The tool's own speed on MiniLM, beside one-thread onnxruntime in the same run."""

import resource
import statistics
import sys
import time

import numpy as np
import onnxruntime

import sfumato
from sfumato.frontends.repository import download


def seconds(work, repeats=1):
    """The median wall time, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


def main():
    path = download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    compile_s, program = seconds(lambda: sfumato.compile(sfumato.load(path)))
    dims = {"batch_size": 1, "sequence_length": 128}
    inputs = program.random_inputs(dims)
    first_s, _ = seconds(lambda: program.run(inputs))
    run_s, result = seconds(lambda: program.run(inputs), 5)
    unchecked_s, _ = seconds(lambda: program.run(inputs, check=False), 5)
    time_s, _ = seconds(lambda: program.time(dims), 5)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    baseline_s, (expected,) = seconds(lambda: session.run(None, inputs), 40)
    error = np.abs(result.outputs["last_hidden_state"] - expected).max() / np.abs(expected).max()

    print(f"load and compile, with imports  {compile_s:7.2f} s")
    print(f"onnxruntime, one thread         {baseline_s:7.3f} s")
    for name, wall_s in (
        ("first run, with start-up", first_s),
        ("values, check and time", run_s),
        ("values and time", unchecked_s),
        ("time only", time_s),
    ):
        print(f"{name:31} {wall_s:7.2f} s  {wall_s / baseline_s:5.1f} x onnxruntime")
    print(f"peak memory                     {peak / 1e9:7.2f} GB")
    print(f"error against onnxruntime       {error:7.1e} of the largest output")
    print(f"simulated time, f32, 1 x 128    {result.report.time_us:7.1f} us")


if __name__ == "__main__":
    main()
