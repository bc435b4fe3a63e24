"""Random graphs, targets and switches against the float64 evaluator, with the race check on."""

import os

import numpy as np
import pytest
from fuzz.judge import judge
from fuzz.trial import draw_trial
from onnx_models import assert_runs, normal, parse, pipeline_with, reference
from random_graphs import RandomGraph

import sfumato
from sfumato.dialects.common.verification import verify
from sfumato.lowering.pipeline import SWITCHES
from sfumato.passes import InsertSyncPass
from sfumato.targets import BUILT_IN

SEEDS = range(*map(int, os.environ.get("GRAPH_SEEDS", "0,120").split(",")))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.quick_cases(10)
def test_compiled_graph_agrees_with_the_evaluator(seed, target_with):
    small_chip = target_with(
        memory__ub_bytes=98304, memory__l1_bytes=262144, memory__l0b_bytes=32768
    )
    graph = RandomGraph(seed)
    rng = graph.rng
    options = {
        "target": graph.pick((*BUILT_IN, small_chip)),
        "cores": graph.pick((None, None, 1, 3)),
        "disable": [name for name in SWITCHES if rng.random() < 0.2],
    }
    dtype, sync = (
        graph.pick((None, None, None, "f16", "bf16")),
        InsertSyncPass(graph.pick((None, None, 2, 1))),
    )
    dtype = "f16" if options["target"] == "310p" else dtype
    model = sfumato.load(graph.model)
    inputs = graph.inputs
    program = sfumato.compile(model, dtype=dtype, pipeline=pipeline_with(sync, **options))
    verify(program.module)
    result = program.run(inputs)
    tolerance = {None: 2e-5, "f16": 1e-2, "bf16": 8e-2}[dtype]
    assert result.report.race_check == "clean"
    assert result.report.bound_us <= result.report.time_us
    assert result.report.launches <= 1 or "superkernel" in options["disable"]
    for name, expected in model.evaluate(inputs).items():
        scale = max(np.abs(expected).max(), 1)
        np.testing.assert_allclose(result.outputs[name], expected, rtol=0, atol=tolerance * scale)


@pytest.mark.parametrize("seed", range(40))
def test_evaluator_agrees_with_onnxruntime(seed):
    graph = RandomGraph(seed)
    evaluated = sfumato.load(graph.model).evaluate(graph.inputs)
    for name, expected in reference(graph.model, graph.inputs).items():
        np.testing.assert_allclose(evaluated[name], expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "seed", [*range(200), 551, 649, 679, 755, 1218, 1647, 1817, 2366, 2747, 3353]
)
@pytest.mark.quick_cases(16)
def test_every_element_is_within_rounding_of_onnxruntime(seed, tmp_path):
    judge(draw_trial(seed), tmp_path)


def test_a_matrix_times_its_own_transpose():
    model = parse("""(float[3, 1, 512] x) => (float[3, 1, 1] y) {
        a = Relu(x)
        t = Transpose<perm = [0, 2, 1]>(a)
        y = MatMul(a, t)
    }""")
    assert_runs(model, {"x": normal(3, 1, 512)})


def test_fusion_finishes_on_nested_gathers_of_strided_views():
    model = parse("""(float[5, N, 2, 12, N] x, float[2, 1, 1] b, int64[2, K] i, int64[3, 1] j, bool[1] c) => (float[1] y)
    <int64[2] starts = {1, 1}, int64[2] ends = {4, 100}, int64[2] axes = {0, 4}, int64[1] last = {3},
     int64[2] from = {-1, 0}, int64[2] to = {-100, 100}, int64[2] along = {0, 1}, int64[2] steps = {-1, 2}> {
        part = Slice(x, starts, ends, axes)
        norm = ReduceL1(part, last)
        sum = Add(norm, b)
        picked = Gather<axis = 2>(sum, i)
        v = Slice(picked, from, to, along, steps)
        rows = GatherND(v, j)
        y = Where(c, v, rows)
    }""")
    inputs = {
        "x": normal(5, 7, 2, 12, 7),
        "b": normal(2, 1, 1),
        "i": np.array([[0, 1, 1], [1, 0, -1]]),
        "j": np.array([[2], [0], [1]]),
        "c": np.array([False]),
    }
    assert_runs(model, inputs)
