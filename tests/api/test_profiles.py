"""The trace, the table for msprof's readers, the totals and the critical path."""

import csv
import json
import re
from collections import Counter, defaultdict

import families
import numpy as np
import onnx
import pytest
from onnx_models import make_model, node, normal
from paths import ROOT
from random_graphs import RandomGraph

import sfumato
from sfumato.api.profiling.settings import RunSettings
from sfumato.runtime.recording.recorder import Recorder
from sfumato.runtime.reports.report import cores_of
from sfumato.targets import load_target

CASES = {
    "one kernel": ("bias_gelu", {"rows": 700}, {}),
    "a SuperKernel": ("feed_forward", {"tokens": 100}, {"dtype": "f16"}),
    "separate launches": ("feed_forward", {"tokens": 9}, {"disable": ["superkernel"]}),
    "side tasks": ("paged_decode", {"batch": 2, "entries": 2, "blocks": 4}, {}),
    "combined cores": ("feed_forward", {"tokens": 40}, {"dtype": "f16", "target": "310p"}),
    "direct paths": ("feed_forward", {"tokens": 40}, {"dtype": "f16", "target": "950"}),
}


def profiled(examples, case, limit=None):
    name, dims, options = CASES[case]
    program = sfumato.compile(examples / f"{name}.mlir", **options)
    if limit is None:
        return program, program.profile(dims=dims)
    return program, recorded(program, dims, limit=limit)


def recorded(program, dims, **limits):
    recorder = Recorder(**limits)
    result = sfumato.Result({}, program.time(dims, recorder=recorder))
    return program.profile_of(result, recorder, RunSettings(None, dims, "cold"), {})


def checked_trace(path):
    """Holds a trace to the Trace Event Format. Returns its spans, tracks' names and arrows."""
    trace = json.loads(path.read_text(), parse_constant=pytest.fail)
    assert trace["displayTimeUnit"] in ("ms", "ns")
    names, stacks, opened, spans, arrows, now = {}, defaultdict(list), {}, [], [], 0
    for event in trace["traceEvents"]:
        phase, track = event["ph"], (event["pid"], event["tid"])
        assert [type(x) for x in (event["name"], *track)] == [str, int, int]
        if phase == "M":
            kind, _, key = event["name"].partition("_")
            assert kind in ("process", "thread")
            assert list(event["args"]) == [key]
            names[kind, key, event["pid"] if kind == "process" else track] = event["args"][key]
            continue
        where = names["process", "name", event["pid"]], names["thread", "name", track]
        start, stack = round(event["ts"] * 1000), stacks[track]
        if phase == "X":
            end = start + round(event["dur"] * 1000)
            assert 0 <= start <= end
            while stack and stack[-1][1] <= start:
                stack.pop()
            assert not stack or (end == start <= stack[-1][1]), "only a set or wait lies in a span"
            assert not stack or stack[-1][0] <= start
            stack.append((start, end, event))
            spans.append((*where, event))
        elif phase == "i":
            assert event["s"] in "gpt"
        else:
            assert stack[-1][0] == start == stack[-1][1], "an arrow binds to the span around it"
            assert start >= now
            now, key = start, (event["cat"], event["name"], event["id"])
            if phase == "s":
                assert key not in opened
                opened[key] = (*where, stack[-1][2]["name"])
            else:
                assert (phase, event["bp"]) == ("f", "e")
                arrows.append((opened.pop(key), (*where, stack[-1][2]["name"])))
    assert not opened
    return trace, spans, arrows


def busy_shares(spans, report):
    target = load_target(report.target)
    counts = np.max([cores_of(k.unit, k.blocks, target) for k in report.kernels], axis=0)
    totals, cores = Counter(), defaultdict(set)
    for core, pipe, event in spans:
        if event["cat"] in ("busy", "summary") and " " in core:
            totals[core.split()[0], pipe.partition(",")[0]] += event["dur"]
            cores[core.split()[0]].add(core)
    assert sum(map(len, cores.values())) >= counts.sum()
    return {
        pipe: max(totals[kind, pipe] / len(own) for kind, own in cores.items()) / report.time_us
        for pipe in report.pipes
    }


@pytest.mark.parametrize("case", CASES)
@pytest.mark.quick_cases(2)
def test_a_trace_is_valid_and_adds_up_to_the_report(examples, tmp_path, case):
    program, profile = profiled(examples, case)
    report = profile.report
    assert report == program.time(CASES[case][1]), "recording changes nothing"
    profile.save_trace(tmp_path / "t.json")
    _, spans, arrows = checked_trace(tmp_path / "t.json")
    assert profile.note is None
    assert busy_shares(spans, report) == pytest.approx(report.pipes, rel=0.01, abs=2e-4)
    kernels = sorted((e["name"], e["dur"]) for *_, e in spans if e["cat"] == "kernel")
    rows = sorted((row.name, row.time_us) for row in report.kernels + report.tasks)
    assert [dur for _, dur in kernels] == pytest.approx([time for _, time in rows], abs=1e-3)
    kinds = Counter((source[2], wait[2]) for source, wait in arrows)
    assert kinds["set_flag", "wait_flag"] == report.flag_sets
    assert all(a[0] == b[0] and a[1] != b[1] for a, b in arrows if a[2] == "set_flag")
    waits = Counter(event["name"] for *_, event in spans if event["cat"] == "sync")
    assert kinds["set_cross_flag", "wait_cross_flag"] >= waits["wait_cross_flag"]
    assert kinds["notify", "wait_event"] == waits["wait_event"]


@pytest.mark.parametrize("limit", [400, 4000])
def test_a_long_run_is_summarised_says_so_and_still_adds_up(examples, tmp_path, limit):
    _, profile = profiled(examples, "a SuperKernel", limit)
    profile.save_trace(tmp_path / "t.json")
    trace, spans, _ = checked_trace(tmp_path / "t.json")
    assert "summarised" in profile.note
    assert trace["otherData"]["note"] == profile.note
    assert sum(event["cat"] in ("busy", "sync") for *_, event in spans) <= limit
    assert busy_shares(spans, profile.report) == pytest.approx(profile.report.pipes, abs=1e-3)
    ends = defaultdict(float)
    for core, _, event in spans:
        ends[core] = max(ends[core], event["ts"] + event["dur"])
    _, whole = profiled(examples, "a SuperKernel")
    whole.save_trace(tmp_path / "whole.json")
    for core, _, event in checked_trace(tmp_path / "whole.json")[1]:
        if event["cat"] == "busy":
            assert event["ts"] + event["dur"] <= ends[core] + 0.002, "no core seems to end early"
    assert profile.critical_path == pytest.approx(whole.critical_path)


def test_profiling_keeps_the_values_and_the_race_check(examples):
    program = sfumato.compile(examples / "feed_forward.mlir")
    inputs = program.random_inputs({"tokens": 33})
    profile, result = program.profile(inputs), program.run(inputs)
    assert profile.report == result.report
    np.testing.assert_equal(profile.outputs, result.outputs)


LOAD_THEN_EXP = """aicore.kernel vector @k(%x: !aicore.buffer<gm>, %y: !aicore.buffer<gm>) {
  %t = aicore.buffer ub 32768 at 0
  %u = aicore.buffer ub 32768 at 65536
  aicore.copy %t, %x bytes=32768
  aicore.set_flag mte2 -> v id 0
  aicore.wait_flag mte2 -> v id 0
  aicore.vexp f32 %u, %t count=8192
  aicore.set_flag v -> mte3 id 0
  aicore.wait_flag v -> mte3 id 0
  aicore.copy %y, %u bytes=32768
}
func.func @main(%x: !model.tensor<f32[8192]>) -> !model.tensor<f32[8192]> {
  %y = model.alloc : f32[8192]
  aicore.launch @k(%x, %y) blocks 1
  func.return %y : !model.tensor<f32[8192]>
}"""


def test_a_chain_is_its_own_critical_path_and_each_wait_names_what_ended_it(from_text, tmp_path):
    profile = from_text(LOAD_THEN_EXP).profile()
    (row,) = profile.report.kernels
    path = profile.critical_path
    busy_us = sum(row.pipes[pipe] for pipe in ("mte2", "v", "mte3")) * row.time_us
    assert path["mte2"] + path["v"] + path["mte3"] + path["latency"] == pytest.approx(
        busy_us, rel=0.02
    )
    profile.save_trace(tmp_path / "t.json")
    enders = {
        pipe: event["args"]["ended by"]
        for _, pipe, event in checked_trace(tmp_path / "t.json")[1]
        if "ended by" in event["args"]
    }
    for pipe, instruction, line in (("v", "copy", 4), ("mte3", "vexp", 7)):
        ender = enders[f"{pipe}, waits"]
        assert (ender["core"], ender["instruction"]) == ("vector 0", instruction)
        assert f".mlir:{line}:" in ender["place"]


def assert_true_to_the_report(profile, path):
    report = profile.report
    for totals in (profile.by_kernel, profile.by_layer):
        assert sum(total.path_us for total in totals) == pytest.approx(report.time_us)
        assert sum(total.runs for total in totals) == len(report.kernels + report.tasks)
        for count in ("instructions", "gm_bytes", "hbm_bytes", "link_bytes", "macs"):
            assert sum(getattr(total, count) for total in totals) == getattr(report, count)
    assert profile.critical_path.get("unknown", 0) <= 0.01 * report.time_us

    profile.save_trace(path)
    _, spans, arrows = checked_trace(path)
    on_path = sum(event["dur"] for *_, event in spans if event["cat"] == "path")
    assert on_path == pytest.approx(report.time_us, abs=0.002)
    runs = [event for core, _, event in spans if re.match("(chip 0: )?kernels", core)]
    nodes_of = {event["args"]["run"]: event["args"]["nodes"] for event in runs}
    named = 0
    for *_, event in spans:
        for args in (event["args"], event["args"].get("ended by", {})):
            nodes = re.findall("node '(.*?)'", args.get("place", ""))
            if nodes and nodes_of.get(args["run"]):
                assert set(nodes) <= set(nodes_of[args["run"]]), event
                named += 1
    return named, arrows


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.quick_cases(4)
def test_the_views_of_a_random_graph_add_up_and_name_their_own_nodes(tmp_path, seed):
    graph = RandomGraph(seed)
    disable = [[], ["fusion"], ["superkernel"], ["counter-sync", "early-start"]][seed % 4]
    profile = sfumato.compile(graph.model, disable=disable).profile(graph.inputs)
    assert_true_to_the_report(profile, tmp_path / "t.json")
    assert all(advice.max_gain_us >= 0 for advice in profile.advice)


def test_layers_that_share_their_kernels_keep_their_own_names(minilm_path, tmp_path):
    program = sfumato.compile(minilm_path, dtype="f16")
    dims = {"batch_size": 1, "sequence_length": 128}
    profile = program.profile(dims=dims)
    assert assert_true_to_the_report(profile, tmp_path / "t.json")[0] > 3000
    layers = [total.name for total in profile.by_layer]
    assert {f"/encoder/layer.{n}" for n in range(6)} | {"prefetch", "between kernels"} <= {*layers}
    assert {"barrier", "counter", "launch"} <= profile.critical_path.keys()
    in_batches = recorded(program, dims, batch=30_000)
    assert in_batches.critical_path == pytest.approx(profile.critical_path)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(("name", "chips"), [("experts", 2), ("llama", 1)])
def test_a_step_of_a_language_model_is_explained(tmp_path, name, chips):
    program = sfumato.compile(ROOT / "api/pass_testing/configs" / name, chips=chips)
    profile = program.profile(dims={"batch": 2, "seq": 1, "past": 9})
    assert assert_true_to_the_report(profile, tmp_path / "t.json")[0] > 100
    assert ("link" in profile.critical_path) == (chips > 1)


@pytest.mark.slow
def test_an_arrow_leads_from_one_chip_to_another(tmp_path):
    model = families.save_checkpoint(
        tmp_path / "m", config := families.CONFIGS["qwen3_moe"], families.random_tensors(config)
    )
    profile = sfumato.compile(model, chips=2).profile({"input_ids": np.array([[1, 5, 9]])})
    _, arrows = assert_true_to_the_report(profile, tmp_path / "t.json")
    over_links = [(source, wait) for source, wait in arrows if wait[2] == "wait_peer"]
    assert over_links
    assert all(a[2] == "raise_peer" and a[0][:6] != b[0][:6] for a, b in over_links)


def test_two_runs_side_by_side(run, examples, tmp_path):
    model = f"run {examples}/feed_forward.mlir --dim tokens=64 --time-only"
    assert run(f"{model} --disable fusion --json unfused.json")[0] == 0
    code, output = run(f"{model} --beside unfused.json --json fused.json")
    assert code == 0
    assert re.search(r"\(was .*runs \d+ to \d+", output)
    fused, unfused = (
        json.loads((tmp_path / f"{x}.json").read_text()) for x in ("fused", "unfused")
    )
    changes = fused["beside"]["changes"]
    assert sum(change["time_us"] for change in changes) == pytest.approx(fused["time_us"])
    assert sum(change["other_us"] for change in changes) == pytest.approx(unfused["time_us"])

    program = sfumato.compile(examples / "feed_forward.mlir")
    profile = program.profile(dims={"tokens": 64})
    assert {(x.gain_us, x.why) for x in profile.beside(tmp_path / "fused.json").changes} == {
        (0, "")
    }
    name = profile.report.kernels[0].name
    slowed = sfumato.compile(examples / "feed_forward.mlir", choices={name: {"cores": 1}})
    largest = profile.beside(slowed.time({"tokens": 64})).changes[0]
    assert largest.kernels == [name]
    assert largest.gain_us > 0
    assert "blocks 1 to" in largest.why

    (tmp_path / "other.json").write_text('{"kernels": [3]}')
    code, output = run(f"{model} --beside other.json")
    assert (code, "other.json is not a report" in output) == (2, True)
    assert run(f"{model} --beside fused.json --json fused.json")[0] == 2


def test_the_table_has_msprofs_columns(examples, tmp_path):
    _, profile = profiled(examples, "separate launches")
    profile.save_csv(tmp_path / "t.csv")
    rows = list(csv.DictReader((tmp_path / "t.csv").open(newline="")))
    assert [row["Task Type"] for row in rows] == ["MIX_AIC", "AI_CORE", "AI_VECTOR_CORE"]
    for row, kernel in zip(rows, profile.report.kernels, strict=True):
        assert float(row["Task Duration(us)"]) == pytest.approx(kernel.time_us, abs=1e-6)
        assert int(row["Block Num"]) == kernel.blocks
        for column, pipe in (("aic_mac", "m"), ("aiv_vec", "v"), ("aic_fixpipe", "fix")):
            ratio, busy = float(row[f"{column}_ratio"]), float(row[f"{column}_time(us)"])
            assert (ratio, busy / kernel.time_us) == pytest.approx(
                [kernel.pipes[pipe]] * 2, abs=1e-5
            )
    assert float(rows[1]["Task Wait Time(us)"]) == pytest.approx(load_target().launch.gap_us)


def test_odd_names_stay_text_in_the_trace_and_the_table(command, tmp_path):
    names = ["</script><b>", "=1+1", 'a,"b"\nc']
    nodes = [
        node("MatMul", f"{a} w", b, name=n) for a, b, n in zip("xab", "aby", names, strict=True)
    ]
    onnx.save(make_model(nodes, {"x": normal(4, 16)}, {"w": normal(16, 16)}), tmp_path / "m.onnx")
    done = command(
        "sfumato", "run", "m.onnx", "--trace", "t.json", "--csv", "t.csv", "--json", "r.json"
    )
    assert done.returncode == 0, done.stderr
    _, spans, _ = checked_trace(tmp_path / "t.json")
    found = [
        e["args"]["nodes"] for *_, e in spans if e["cat"] == "kernel" and e["name"] != "prefetch"
    ]
    assert found == [[name] for name in names]
    rows = list(csv.DictReader((tmp_path / "t.csv").open(newline="")))
    for column in ("Op Name", "Nodes"):
        assert [row[column] for row in rows] == [names[0], "'=1+1", names[2]]
    assert json.loads((tmp_path / "r.json").read_text())["advice"][0]["remedy"]
    same = command("sfumato", "run", "m.onnx", "--trace", "t.json", "--json", "t.json")
    assert (same.returncode, same.stderr) == (2, "error: two outputs would go to t.json\n")
