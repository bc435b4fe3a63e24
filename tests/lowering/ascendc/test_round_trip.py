"""Emitted source gives the bits and the time of the program that it was printed from."""

import re
import subprocess

import numpy as np
import onnx
import pytest
from graphs import graph_model
from llamas import write_checkpoint
from onnx_models import make_model, node, normal, parse, pipeline_with
from paths import ROOT
from random_kernels import INDICES, RandomKernel, random_inputs

import sfumato
from sfumato.dialects import aicore
from sfumato.passes import PlanConvolutionsPass, SetStoragePass
from sfumato.tests.fuzz.trial import draw_trial

from .calls import ReadsComputedScalar
from .record import lines_of

slow = pytest.mark.slow
MATMUL = """(float16[rows, 200] x, float16[200, 75] w, float16[75] b) => (float16[rows, 75] y) {
    p = MatMul(x, w)
    s = Add(p, b)
    y = Tanh(s)
}"""
SMALLER = {"4096": "192", "14336": "320", "512, 768": "20, 768", "32, ": "4, ", " 8, ": " 2, "}
"""A record has no loops, so the examples' sizes would make it slow to read."""


def example(name, folder, **options):
    text = (ROOT / "examples" / f"{name}.mlir").read_text()
    for size, smaller in SMALLER.items():
        text = text.replace(size, smaller)
    (folder / "example.mlir").write_text(text)
    return sfumato.compile(folder / "example.mlir", **options)


def assert_same_time(ratio):
    assert ratio == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        pytest.param("bias_gelu", [{"rows": 3}, {"rows": 500}], marks=slow),
        ("layer_norm_gelu", [{"batch": 1}, {"batch": 7}]),
        pytest.param("swiglu", [{"tokens": 1}, {"tokens": 150}], marks=slow),
        pytest.param(
            "causal_attention", [{"batch": 2, "tokens": 9}, {"batch": 1, "tokens": 200}], marks=slow
        ),
        pytest.param(
            "paged_attention",
            [{"batch": 1, "entries": 2, "blocks": 3}, {"batch": 3, "entries": 9, "blocks": 30}],
            marks=slow,
        ),
        ("paged_decode", [{"batch": 2, "entries": 6, "blocks": 14}]),
        pytest.param("softmax", [{"rows": 1}, {"rows": 3}], marks=slow),
        pytest.param("rope", [{"tokens": 1}, {"tokens": 30}], marks=slow),
    ],
)
def test_examples(trip_of, tmp_path, name, sizes):
    trip = trip_of(example(name, tmp_path))
    for dims in sizes:
        assert_same_time(trip.check(dims))


@pytest.mark.parametrize("dtype", ["f16", pytest.param("bf16", marks=slow), "f32"])
def test_a_matmul_with_tails_and_an_epilogue(trip_of, dtype):
    trip = trip_of(sfumato.compile(parse(MATMUL), dtype=dtype))
    for rows in (1, 333):
        assert_same_time(trip.check({"rows": rows}))


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("turned", ["", "a", "b", "ab"])
@pytest.mark.parametrize("type", ["float16", "float", "int8"])
def test_each_way_into_the_cube(trip_of, type, turned):
    a = "[150, 70]" if "a" in turned else "[70, 150]"
    b = "[43, 150]" if "b" in turned else "[150, 43]"
    left, right = ("Transpose" if side in turned else "Identity" for side in "ab")
    product, result = ("MatMulInteger", "int32") if type == "int8" else ("MatMul", type)
    model = parse(
        f"""({type}{a} a, {type}{b} b) => ({result}[70, 43] y) {{
            l = {left}(a)
            r = {right}(b)
            y = {product}(l, r)
        }}"""
    )
    assert_same_time(trip_of(sfumato.compile(model)).check())


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("shape", [(3, 70), (70, 3), (37, 21), (300, 17)], ids=str)
@pytest.mark.parametrize("type", [np.float32, np.float16, np.int8])
def test_transposes(trip_of, type, shape):
    inputs = {"x": np.random.default_rng(0).integers(-99, 99, shape).astype(type)}
    element = {np.float32: "f32", np.float16: "f16", np.int8: "i8"}[type]
    body = f"%y = graph.transpose %x order [1, 0] : {element}[{shape[1]}, {shape[0]}]"
    trip = trip_of(sfumato.compile(graph_model(inputs, body), cores=1))
    assert_same_time(trip.check(inputs=inputs))


@slow
def test_a_layer_of_minilm_as_a_superkernel(trip_of, minilm_path):
    model = onnx.load(minilm_path)
    model.graph.output[0].name = "/encoder/layer.0/output/LayerNorm/Add_1_output_0"
    program = sfumato.compile(model, dtype="f16")
    assert sum(isinstance(op, aicore.LaunchOp) for op in program.module.walk()) == 1
    trip = trip_of(program)
    for batch, tokens in ((1, 128), (3, 21)):
        assert_same_time(trip.check({"batch_size": batch, "sequence_length": tokens}))


@pytest.mark.slow
@pytest.mark.parametrize(
    "disable",
    [(), pytest.param("superkernel", marks=slow), pytest.param("tiling-sink", marks=slow)],
)
def test_layers_that_are_rolled_into_a_loop(trip_of, tmp_path, disable):
    write_checkpoint(tmp_path / "llama", num_hidden_layers=4)
    trip = trip_of(sfumato.compile(tmp_path / "llama", cores=2, disable=disable))
    assert_same_time(trip.check({"batch": 1, "seq": 1, "past": 5}))
    assert "++repeat" in (trip.emitted / "model.cpp").read_text()


@pytest.mark.parametrize(
    ("disable", "mark"), [([], "RaiseCounter"), (["counter-sync"], "own_copy")]
)
@pytest.mark.quick_cases(1)
def test_counters_and_recomputed_calls(trip_of, tmp_path, disable, mark):
    trip = trip_of(example("one_token", tmp_path, disable=disable))
    assert_same_time(trip.check({}))
    assert any(mark in path.read_text() for path in trip.emitted.rglob("*.asc"))


@slow
def test_a_tiling_on_the_host(trip_of, tmp_path):
    trip = trip_of(example("paged_decode", tmp_path, disable="tiling-sink"))
    assert_same_time(trip.check({"batch": 2, "entries": 6, "blocks": 14}))
    assert "plan.OnHost" in (trip.emitted / "model.cpp").read_text()


@slow
@pytest.mark.parametrize("seed", range(20))
def test_random_graphs(trip_of, seed):
    trial = draw_trial(seed)
    try:
        program = sfumato.compile(trial.model, dtype=trial.options.dtype, cores=2)
        assert_same_time(trip_of(program).check(inputs=trial.graph.feeds(0)))
    except ReadsComputedScalar:
        pytest.skip("an index is computed on the chip")


@slow
@pytest.mark.parametrize("seed", range(10))
def test_random_kernels(trip_of, from_text, seed):
    inputs = random_inputs(np.random.default_rng(seed))
    for name, size in zip(INDICES, (50, 0, 19, 65), strict=True):
        inputs[f"{name}_carrier"] = np.zeros(size + 1, np.int8)
    assert_same_time(trip_of(from_text(RandomKernel(seed).text)).check(inputs=inputs))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (r"AscendC::WaitFlag<AscendC::HardEvent::MTE2_MTE1>\((\w+)\);", ""),
        (r"HardEvent::MTE3_V>\(0\)", "HardEvent::MTE3_V>(5)"),
        (r"AscendC::CrossCoreWaitFlag\(.*\);", ""),
        (r"(in\d_l1)\[", r"\1[16 + "),
        (r"(Nd2NzParams\(1, \w+, \w+, 0,) 200", r"\1 199"),
        (r"i \+= AscendC::GetBlockNum\(\)", "i += 2"),
    ],
)
@pytest.mark.quick_cases(2)
def test_a_change_to_the_text_is_caught(trip_of, old, new):
    trip = trip_of(sfumato.compile(parse(MATMUL), cores=1))
    trip.emit({"rows": 700})
    kernels = trip.emitted / "kernels.asc"
    text, changes = re.subn(old, new, kernels.read_text())
    assert changes
    kernels.write_text(text)
    trip.build()
    try:
        found, _ = trip.read_back()
    except sfumato.Fault:
        return
    assert not trip.has_same_bits(found, trip.original()[0])


def test_indices_that_are_cached_and_also_an_output(trip_of):
    model = parse("""(float[50, 64] table, int32[40] ids) => (float[40, 64] y, int32[40] same) {
        y = Gather(table, ids)
        same = Identity(ids)
    }""")
    trip = trip_of(sfumato.compile(model, cores=1))
    assert_same_time(trip.check())
    assert any(name == "LoadCached" for name, _ in lines_of(trip.work))


@pytest.mark.slow
def test_each_core_preloads_its_own_copy(trip_of, tmp_path):
    trip = trip_of(example("feed_forward", tmp_path))
    trip.check({"tokens": 300})
    listing = subprocess.run(["nm", "-C", trip.executable], capture_output=True, text=True).stdout
    symbols = re.findall(r"(?m)^(\w+) . void sfumato::(\w+)::Run<(\d+)>", listing)
    copies = {int(address, 16): (kernel, int(copy)) for address, kernel, copy in symbols}
    seen = set()
    for name, arguments in lines_of(trip.work):
        if name == "core":
            core = arguments[1]
        elif name == "Preload":
            kernel, copy = copies[arguments[0]]
            assert copy == core % sum(other == kernel for other, _ in copies.values())
            seen.add(copy)
    assert len(seen) > 1


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("form", ["direct", "columns"])
@pytest.mark.parametrize("dtype", ["f16", "f32"])
def test_a_convolution_and_a_stencil(trip_of, dtype, form):
    nodes = [
        node("Conv", "x w", "c", pads=[1, 2, 0, 1], strides=[2, 1]),
        node("MaxPool", "c", kernel_shape=[3, 3], pads=[1] * 4),
    ]
    model = make_model(nodes, {"x": (np.float32, ["n", 5, 11, 9])}, {"w": normal(24, 5, 3, 3)})
    pipeline = [SetStoragePass(dtype), *pipeline_with(PlanConvolutionsPass(form))]
    trip = trip_of(sfumato.compile(model, pipeline=pipeline))
    for batch in (1, 3):
        assert_same_time(trip.check({"n": batch}))
    assert any("LoadPatches" in path.read_text() for path in trip.emitted.rglob("*.asc"))


def test_a_lookup(trip_of):
    inputs = {"x": normal(20, 17), "i": np.arange(3000).reshape(20, 150) % 34 - 17}
    trip = trip_of(sfumato.compile(make_model([node("GatherElements", "x i", axis=1)], inputs)))
    assert_same_time(trip.check(inputs=inputs))
    assert any("AscendC::Gather(" in path.read_text() for path in trip.emitted.rglob("*.asc"))


def test_a_loop_over_tensors(trip_of):
    model = parse("""(float[n, 8] x, float[8] s) => (float last, float all) {
      last, all = Scan(s, x) <num_scan_inputs = 1, body = g (float[8] old, float[8] row)
          => (float[8] new, float[8] y) {
        sum = Add(old, row)
        new = Tanh(sum)
        y = Neg(new)
      }>
    }""")
    trip = trip_of(sfumato.compile(model))
    for trips in (1, 4):
        assert_same_time(trip.check({"n": trips}))
