"""The tool's own speed, each figure beside its baseline in the same run."""

import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import sfumato
from sfumato.frontends.huggingface.repository import download
from sfumato.frontends.mlir import parse

EXAMPLES = Path(__file__).parents[1] / "examples"
SQUARE = "!model.tensor<f16[2048, 2048]>"
MATMUL = f"""func.func @main(%a: {SQUARE}, %b: {SQUARE}) -> {SQUARE} {{
  %y = graph.matmul %a, %b : f16[2048, 2048]
  func.return %y : {SQUARE}
}}"""


def seconds(work, repeats=1):
    """The median wall time."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def show(name, wall_s, baseline_s=None, baseline=""):
    against = f"{wall_s / baseline_s:5.1f} times {baseline}" if baseline_s else ""
    print(f"{name:44} {wall_s:7.3f} s  {against}", flush=True)


def minilm():
    import onnxruntime

    path, programs = download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), []
    show(
        "MiniLM: load and compile, with imports",
        seconds(lambda: programs.append(sfumato.compile(path))),
    )
    program, dims = programs[0], {"batch_size": 1, "sequence_length": 128}
    inputs, options = program.random_inputs(dims), onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    show("  first run, which loads the simulator", seconds(lambda: program.run(inputs)))
    baseline = seconds(lambda: session.run(None, inputs), 40), "one-thread onnxruntime"
    show("  values, check and time", seconds(lambda: program.run(inputs), 5), *baseline)
    show("  values and time", seconds(lambda: program.run(inputs, check=False), 5), *baseline)
    show("  time only", seconds(lambda: program.time(dims), 5), *baseline)
    with tempfile.TemporaryDirectory() as folder:
        show("  emit, with its sample", seconds(lambda: program.emit(folder, inputs), 3))


def matmul():
    program = sfumato.compile(sfumato.Model(parse(MATMUL, "matmul"), {}))
    inputs = program.random_inputs()
    a, b = (x.astype(np.float32) for x in inputs.values())
    program.run(inputs)
    baseline = seconds(lambda: a @ b, 5), "one-thread NumPy in f32"
    show(
        "2048 cubed in f16: values and time",
        seconds(lambda: program.run(inputs, False), 5),
        *baseline,
    )
    show("  with the check", seconds(lambda: program.run(inputs), 5), *baseline)


def commands():
    def wall(*command):
        return seconds(lambda: subprocess.run(command, check=True, capture_output=True), 5)

    folder = Path(sys.executable).parent
    baseline = wall(sys.executable, "-c", "import numpy"), "importing NumPy"
    show("sfumato --help", wall(folder / "sfumato", "--help"), *baseline)
    for name, passes in (("add_exp", "tile-expand-math"), ("bias_gelu", "graph-decompose")):
        command = folder / "sfumato-opt", EXAMPLES / f"{name}.mlir", "-p", passes
        show(f"sfumato-opt {name}.mlir", wall(*command), *baseline)


def stacked(layers):
    """That many feed-forward blocks in a row."""
    from onnx import TensorProto, helper, numpy_helper

    nodes, weights = [], {}
    for n in range(layers):
        shapes = {f"up{n}": (256, 1024), f"down{n}": (1024, 256), f"scale{n}": (256,)}
        weights |= {name: np.full(shape, 0.01, np.float32) for name, shape in shapes.items()}
        nodes += [
            helper.make_node("MatMul", [f"x{n}", f"up{n}"], [f"a{n}"]),
            helper.make_node("Gelu", [f"a{n}"], [f"b{n}"]),
            helper.make_node("MatMul", [f"b{n}", f"down{n}"], [f"c{n}"]),
            helper.make_node("Add", [f"c{n}", f"x{n}"], [f"d{n}"]),
            helper.make_node("LayerNormalization", [f"d{n}", f"scale{n}"], [f"x{n + 1}"]),
        ]
    ends = [
        [helper.make_tensor_value_info(f"x{n}", TensorProto.FLOAT, ["tokens", 256])]
        for n in (0, layers)
    ]
    tensors = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    return helper.make_model(helper.make_graph(nodes, "stack", *ends, tensors))


def one_size(layers, tokens):
    """In a process of its own, and without what starting up costs. It needs Linux."""

    def work(model, tokens):
        program = sfumato.compile(model)
        program.run(program.random_inputs({"tokens": tokens}))
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    before, start = work(stacked(1), 1), time.perf_counter()
    peak = work(stacked(layers), tokens)
    print(json.dumps([time.perf_counter() - start, peak - before]))


def scaling():
    for name, sizes in (("layers", ((20, 128), (200, 128))), ("tokens", ((1, 8192), (1, 81920)))):
        (small_s, small_kib), (large_s, large_kib) = (
            json.loads(subprocess.check_output([sys.executable, __file__, *map(str, size)]))
            for size in sizes
        )
        memory = f"a tenth, in {large_kib / small_kib:.1f} times the memory"
        show(
            f"{max(sizes[1]) if name == 'tokens' else sizes[1][0]} {name}: compile and run",
            large_s,
            small_s,
            memory,
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        if sys.argv[1:] and sys.argv[1].isdigit():
            one_size(*map(int, sys.argv[1:]))
        for part in (minilm, matmul, commands, scaling):
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                part()
