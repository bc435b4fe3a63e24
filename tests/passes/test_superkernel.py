"""The SuperKernel's mechanisms keep the values, are checked, and gain only what they hide."""

import itertools
import json
import random
import re
from functools import cache

import numpy as np
import pytest
from graphs import graph_model, kernel_names
from onnx_models import make_model, node, normal, pipeline_with
from random_graphs import RandomGraph

import sfumato
from sfumato.lowering.pipeline import WITHIN_A_SUPERKERNEL
from sfumato.passes import CodeReplicationPass, UnitFlagsPass

MECHANISMS = (*WITHIN_A_SUPERKERNEL, "tiling-sink")


@cache
def mixed_graph():
    """Cube, vector and mix kernels, independent branches, and lengths that the chip computes."""
    x = {
        "x": normal(2, 64),
        **{name: normal(64, 64, seed=seed) / 8 for seed, name in enumerate(("wq", "wg", "wo"))},
        "cache": normal(40, 16, 1, 32),
        "table": np.arange(80, dtype=np.int32).reshape(2, 40) % 40,
        "past": np.array([600, 30], np.int32),
    }
    body = """%one = graph.splat 1 : i32[]
      %lengths = graph.add %past, %one : i32[2]
      %q = graph.matmul %x, %wq : f32[2, 64]
      %g = graph.matmul %x, %wg : f32[2, 64]
      %gate = graph.softmax %g axis 1 : f32[2, 64]
      %heads = graph.reshape %q : f32[2, 2, 1, 32]
      %a = graph.paged_attention %heads, %cache, %cache, %table, %lengths scale 0.2 : f32[2, 2, 1, 32]
      %rows = graph.reshape %a : f32[2, 64]
      %o = graph.matmul %rows, %wo : f32[2, 64]
      %y = graph.mul %o, %gate : f32[2, 64]"""
    return graph_model(x, body), x


@cache
def lowered(steps):
    return sfumato.Model(sfumato.compile(mixed_graph()[0], pipeline=steps).module, {})


def mixed_result(off):
    steps = sfumato.lowering.default_pipeline(disable=off, cores=4)
    split = steps.index(UnitFlagsPass()) + 1
    return sfumato.compile(lowered(tuple(steps[:split])), pipeline=steps[split:]).run(
        mixed_graph()[1]
    )


def test_every_pair_of_switches_gives_the_same_bits_and_no_race():
    # Each switch is off in three of five runs, and no two in the same three. With a run that has
    # all on, each pair is then on and off in all four ways.
    runs_of = dict(zip(MECHANISMS, itertools.combinations(range(5), 3), strict=False))
    assert len(runs_of) == len(MECHANISMS)
    check_switches([[x for x in MECHANISMS if run in runs_of[x]] for run in range(6)])


@pytest.mark.slow
@pytest.mark.parametrize("count", range(len(MECHANISMS) + 1))
def test_every_subset_gives_the_same_bits_and_no_race(count):
    check_switches(itertools.combinations(MECHANISMS, count))


def check_switches(subsets):
    model, x = mixed_graph()
    expected = mixed_result(["superkernel", "tiling-sink"]).outputs["y"]
    np.testing.assert_allclose(expected, model.evaluate(x)["y"], atol=1e-6)
    for off in subsets:
        result = mixed_result(off)
        np.testing.assert_array_equal(result.outputs["y"], expected, str(off))
        assert result.report.race_check == "clean"
        assert (result.report.launches, result.report.host_trips) == (
            (2, 1) if "tiling-sink" in off else (1, 0)
        )


@pytest.mark.parametrize("seed", range(1000, 1025))
@pytest.mark.quick_cases(2)
def test_random_subsets_on_random_graphs(seed):
    check_subsets(seed)


def check_subsets(seed):
    graph, choose = RandomGraph(seed), random.Random(seed)
    model, inputs = graph.model, graph.inputs
    fusion = choose.choice([[], ["fusion"]])
    expected = sfumato.compile(model, disable=[*fusion, "superkernel"]).run(inputs).outputs
    off = [switch for switch in MECHANISMS if choose.random() < 0.25]
    outputs = sfumato.compile(model, disable=[*fusion, *off]).run(inputs).outputs
    for name, array in expected.items():
        np.testing.assert_array_equal(outputs[name], array)


def mutated(from_text, change, *off, model=None):
    program = sfumato.compile(model or mixed_graph()[0], disable=off, cores=4)
    text, x = str(program.module), program.random_inputs() if model else mixed_graph()[1]
    lines = text.splitlines()
    change(lines, next(i for i, line in enumerate(lines) if "mix @superkernel" in line))
    assert lines != text.splitlines()
    with pytest.raises(sfumato.Fault) as caught:
        from_text("\n".join(lines)).run(x)
    message = str(caught.value)
    named = re.findall(r"k\.mlir:(\d+):\d+: (aicore\.\w+)", message)
    assert named
    assert all(operation in lines[int(line) - 1] for line, operation in named)
    return message


def find(lines, start, text):
    return next(i for i in range(start, len(lines)) if text in lines[i])


def test_an_early_start_set_ahead_of_the_last_store_is_a_race(from_text, examples):
    def hoist(lines, entry):
        call = [i for i in range(entry, len(lines)) if "aicore.call @matmul" in lines[i]][-2]
        signal = lines.pop(find(lines, call, "set_cross_flag fix mode 0"))
        lines.insert(call, f"aicore.on cube {{ {signal} }}")

    message = mutated(from_text, hoist, model=examples / "parallel_branches.mlir")
    assert message.startswith("race on gm")
    assert "aicore.fixpipe" in message


@pytest.mark.parametrize("on_aicpu", [False, True])
@pytest.mark.quick_cases(1)
def test_a_dropped_wait_is_a_race_with_the_aicpu(from_text, on_aicpu):
    def drop(lines, entry):
        del lines[find(lines, find(lines, 0, "aicpu @") if on_aicpu else entry, "wait_event")]

    message = mutated(from_text, drop)
    assert re.search("race on gm|hold no defined value", message)
    assert "of the aicpu" in message


def test_a_dropped_notify_is_a_deadlock(from_text):
    message = mutated(from_text, lambda lines, entry: lines.pop(find(lines, entry, "notify s")))
    assert re.search(
        r"deadlock.*aicore.wait_event on pipe s of the aicpu waits for id 0", message, re.S
    )


def test_an_event_that_every_core_sets_is_a_fault(from_text):
    message = mutated(
        from_text,
        lambda lines, entry: lines.insert(entry + 1, "aicore.on cube { aicore.notify s id 9 }"),
    )
    assert re.match(r"misused event\n.* sets id 9, which .* has set already", message)


def test_a_barrier_that_one_core_skips_is_a_deadlock_that_names_the_core(from_text):
    def skip(lines, entry):
        at = find(lines, entry, "set_cross_flag fix mode 0")
        lines[at] = (
            "%own = aicore.block_id\n%absent = arith.constant 2 : index\n"
            "%joins = arith.cmpi ne, %own, %absent : index\nscf.if %joins {"
        ).replace("\n", " ") + f" {lines[at]} }}"

    message = mutated(from_text, skip, "early-start", "counter-sync")
    assert "aicore.wait_cross_flag" in message
    assert "cube core 2 did not join the barrier on id 11" in message


FAST = 10**9
NO_BARRIERS = {"sync__cross_core_latency_us": 0, "sync__all_core_signal_us": 0}
NO_MEETINGS = {**NO_BARRIERS, "launch__mix_per_block_us": 0}
"""A barrier also waits for the last core to start."""
NO_MISSES = {
    "bandwidth__hbm_read_gb_per_s": FAST,
    "bandwidth__hbm_latency_cycles": 0,
    "transfer__miss_bytes_per_cycle": FAST,
    "transfer__nd2nz_miss_bytes_per_cycle": FAST,
}
NO_FETCHES = {
    **NO_MISSES,
    "icache__fill_bytes_per_cycle": FAST,
    "scalar__load_latency_cycles": 0,
    "transfer__request_cycles": 0,
    "bandwidth__same_line_cycles": 0,
    "bandwidth__l2_gb_per_s": FAST,
}
NO_QUEUES = {
    "bandwidth__same_line_ns": 0,
    "bandwidth__same_miss_ns": 0,
    "bandwidth__l2_gb_per_s": FAST,
    "bandwidth__hbm_latency_growth": 0,  # Otherwise a fetch still waits behind other misses.
}
CHAIN = ("feed_forward", {"tokens": 128}, "f16")
BRANCHES = ("parallel_branches", {}, None)
ONE_TOKEN = ("one_token", {}, None)
PAGED = ("paged_attention", {"batch": 4, "entries": 8, "blocks": 32}, None)
NO_SET_UP = {"scalar__operation_cycles": 0, "scalar__issue_cycles": 0, **NO_FETCHES}
NO_LOADS = {
    f"transfer__{p}_{k}": v
    for p in ("gm_to_ub", "gm_to_l1", "nd2nz")
    for k, v in (("bytes_per_cycle", FAST), ("latency_cycles", 0))
}
NO_STORES = {
    "transfer__min_gm_cycles": 0,
    "transfer__ub_to_gm_latency_ns": 0,
    "transfer__ub_to_gm_bytes_per_cycle": FAST,
}
HIDDEN_COSTS = {
    "scoped-sync": (BRANCHES, NO_BARRIERS),
    "early-start": (CHAIN, {**NO_SET_UP, **NO_LOADS}),
    "icache-preload": (CHAIN, NO_FETCHES),
    "code-replication": (("paged_decode", PAGED[1], None), NO_QUEUES),
    "weight-prefetch": (CHAIN, {**NO_MISSES, "streams__task_start_us": 0}),
    "tiling-sink": (
        PAGED,
        {"streams__host_trip_us": 0, "streams__task_start_us": 0, "streams__event_latency_us": 0},
    ),
    "counter-sync": (ONE_TOKEN, NO_MEETINGS),
    "recompute": (ONE_TOKEN, NO_MEETINGS),
    # It also places narrow kernels side by side, which hides the latency of one behind another.
    "dataflow-sync": (
        ("paged_decode", PAGED[1], None),
        {**NO_MEETINGS, **NO_SET_UP, **NO_LOADS, **NO_STORES},
    ),
}


@pytest.mark.parametrize("switch", MECHANISMS)
@pytest.mark.quick_cases(1)
def test_a_gain_vanishes_with_the_cost_that_it_hides(examples, target_with, switch):
    (name, dims, dtype), free = HIDDEN_COSTS[switch]
    others = set(WITHIN_A_SUPERKERNEL) - {switch}
    # Cold, the cores that a narrower barrier lets go early only wait for their code.
    cache = "warm" if switch == "scoped-sync" else "cold"
    programs = [
        sfumato.compile(examples / f"{name}.mlir", dtype=dtype, disable=off, cores=24)
        for off in ({switch, *others}, others)
    ]

    def gain_us(target):
        """The same two programs, so that no pass can react to the target."""
        without, with_it = (
            sfumato.compile(sfumato.Model(p.module, {}), target).time(dims, cache) for p in programs
        )
        return without.time_us - with_it.time_us

    real = gain_us("910b2")
    assert real > 0.01
    assert gain_us(target_with(**free)) < 0.1 * real


@pytest.mark.slow
def test_each_copy_is_fetched_once_and_the_chosen_count_is_near_the_best(examples):
    def report(copies):
        pipeline = pipeline_with(
            CodeReplicationPass(copies), disable=["icache-preload", "early-start"]
        )
        program = sfumato.compile(examples / "feed_forward.mlir", dtype="f16", pipeline=pipeline)
        return program.time({"tokens": 512})

    forced = [report(n) for n in (1, 2, 4, 8, 48)]
    assert [r.hbm_bytes for r in forced] == sorted({r.hbm_bytes for r in forced})
    assert report(None).time_us <= 1.01 * min(r.time_us for r in forced)


def entry_of(program):
    text = str(program.module)
    return text[text.index("@superkernel") : text.index("func.func")]


def test_independent_cube_and_vector_kernels_run_side_by_side(examples):
    kernels = sfumato.compile(examples / "parallel_branches.mlir").time().kernels
    norm = next(kernel for kernel in kernels if kernel.unit == "vector")
    assert norm.start_us < kernels[0].start_us + kernels[0].time_us


def test_a_core_that_reads_its_own_output_needs_no_barrier():
    x = {"x": normal(200, 1000), "scale": normal(1000)}
    body = """%e = graph.exp %x : f32[200, 1000]
              %n = graph.rms_norm %e, %scale epsilon 1.0e-05 : f32[200, 1000]
              %y = graph.neg %n : f32[200, 1000]"""
    program = sfumato.compile(graph_model(x, body, "y e n"), disable=["fusion"])
    result = program.run(x)
    assert len(result.report.kernels) == 3
    assert entry_of(program).count("set_cross_flag") == 0
    np.testing.assert_allclose(
        result.outputs["y"], graph_model(x, body).evaluate(x)["y"], rtol=1e-5
    )


def test_ragged_lengths_change_the_tiling_on_the_aicpu(examples):
    program = sfumato.compile(examples / "paged_attention.mlir", cores=6)
    x = program.random_inputs({"batch": 3, "entries": 64, "blocks": 64})
    joins = []
    for lengths in ([700] * 3, [8000, 10, 10]):
        report = program.run({**x, "lengths": np.array(lengths, np.int32)}).report
        assert [task.unit for task in report.tasks if task.unit == "aicpu"] == ["aicpu"]
        joins.append(report.kernels[1].gm_bytes > 10_000)
    assert joins == [False, True]


def layers():
    nodes = [
        onnx_node
        for n in range(3)
        for onnx_node in (
            node("MatMul", f"x{n} w", f"m{n}", name=f"layer.{n}/matmul"),
            node("LayerNormalization", f"m{n} scale", f"x{n + 1}", name=f"layer.{n}/norm"),
        )
    ]
    x = {"x0": normal(32, 64), "w": normal(64, 64)}
    return make_model(
        nodes, {"x0": (np.float32, ["n", 64]), "w": x["w"]}, {"scale": normal(64)}, outputs=["x3"]
    ), x


@pytest.mark.parametrize(
    ("scopes", "launches"),
    [([], 1), (["layer.1/*"], 5), (["layer.0/*", "layer.1/*|layer.2/*"], 2), (["*norm"], 2)],
)
@pytest.mark.quick_cases(2)
def test_scopes_mark_the_superkernels(scopes, launches):
    model, x = layers()
    result = sfumato.compile(model, superkernels=scopes).run(x)
    assert result.report.launches == launches
    assert len(kernel_names(result.report)) == 6
    np.testing.assert_array_equal(
        result.outputs["x3"], sfumato.compile(model, disable=["superkernel"]).run(x).outputs["x3"]
    )


def test_a_scope_that_matches_nothing_is_refused():
    with pytest.raises(
        sfumato.InputError, match=r"matches 'block.1/\*'; there are nodes such as 'layer.0/matmul'"
    ):
        sfumato.compile(layers()[0], superkernels=["block.1/*"])


@pytest.mark.slow
def test_compiled_text_with_streams_parses_back_and_runs_the_same(from_text):
    model, x = mixed_graph()
    program = sfumato.compile(model, cores=4)
    again = from_text(str(program.module))
    assert again.run(x).report == program.run(x).report
    assert {task.unit for task in again.time().tasks} == {"aicpu", "sdma"}
    with pytest.raises(sfumato.InputError, match="too late to disable early-start"):
        from_text(str(program.module), disable=["early-start"])


@pytest.mark.slow
def test_compare_explains_each_switch(command, examples, tmp_path):
    done = command("sfumato", "compare", examples / "parallel_branches.mlir", "--json", "c.json")
    saved = json.loads((tmp_path / "c.json").read_text())
    rows = {row["switch"]: row for row in saved["switches"]}
    assert list(rows) == [x for x in sfumato.lowering.SWITCHES if x != "overlap-collectives"]
    for switch in ("fusion", "superkernel", "dataflow-sync"):
        without = sfumato.compile(examples / "parallel_branches.mlir", disable=[switch]).time()
        assert rows[switch]["time_off_us"] == without.time_us
        assert rows[switch]["gain"] == without.time_us / saved["time_us"] - 1
    signal = rows["superkernel"]["sensitivities"][1]
    assert signal["gain_halved"] > rows["superkernel"]["gain"] > signal["gain_doubled"]
    assert re.search(r"dataflow-sync +[\d.]+ +\+[\d.]+% .*barrier_wait_us", done.stdout)
    assert "simulated" in done.stdout
