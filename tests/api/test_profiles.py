"""The trace, the table for msprof's readers, and the advice."""

import csv
import json
from collections import Counter, defaultdict

import numpy as np
import onnx
import pytest
from onnx_models import make_model, node, normal, pipeline_with

import sfumato
from sfumato.api.profiling.critical_path import critical_path
from sfumato.lowering import GraphToTilePass
from sfumato.runtime.report import cores_of
from sfumato.runtime.timeline import Timeline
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
    timeline = Timeline(limit)
    return program, sfumato.Profile(
        {}, program._executable.time(dims, timeline=timeline), timeline, {}
    )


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
            totals[core.split()[0], pipe] += event["dur"]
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
    waits = Counter(event["name"] for *_, event in spans)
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
    assert len(profile.advice) == 3


def test_profiling_keeps_the_values_and_the_race_check(examples):
    program = sfumato.compile(examples / "feed_forward.mlir")
    inputs = program.random_inputs({"tokens": 33})
    profile, result = program.profile(inputs), program.run(inputs)
    assert profile.report == result.report
    np.testing.assert_equal(profile.outputs, result.outputs)


def test_the_critical_path_on_paper():
    """A load, and a vector instruction that waits for it. A longer store is beside the path."""
    from sfumato.runtime.engine.records import Occupancy

    work = Occupancy.zeros(4)
    work["pipe"] = 0, 4, 5, 1
    work["issued"], work["start"] = (10, 14, 18, 22), (10, 14, 18, 314)
    work["end"], work["done"] = (22, 114, 250, 364), (22, 314, 250, 390)
    path = critical_path(work, since=0)
    assert (path.busy, path.latency, path.waiting) == ({0: 4, 4: 100, 1: 50}, 226, 10)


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


def elementwise(rows, columns=4096):
    return make_model(
        [node("Add", "x x", "s"), node("Exp", "s")], {"x": (np.float32, [rows, columns])}
    )


def adds(first, second, result, count=4096):
    return f"""aicore.kernel vector @k() {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %trips = arith.constant {2**20 // count} : index
      %a = aicore.buffer ub 16384 at {first}
      %b = aicore.buffer ub 16384 at {second}
      %c = aicore.buffer ub 16384 at {result}
      scf.for %i = %c0 to %trips step %c1 {{
        aicore.vadd f32 %c, %a, %b count={count}
      }}
    }}
    func.func @main() {{
      aicore.launch @k() blocks 1
      func.return
    }}"""


SQUARE = (np.float32, [1024, 1024])
MATMUL = make_model([node("MatMul", "a b")], {"a": SQUARE, "b": SQUARE})
TINY_TILES = pipeline_with(GraphToTilePass(vector_tile=(1, 16)))
SLOW = {
    "hbm": ("16-bit", (elementwise(4096), {}), (elementwise(4096), {"dtype": "f16"})),
    "cube": ("f16", (MATMUL, {}), (MATMUL, {"dtype": "f16"})),
    "scalar": ("larger tiles", (adds(0, 16640, 65536, 64), {}), (adds(0, 16640, 65536), {})),
    "latency": ("larger tiles", (elementwise(64), {"pipeline": TINY_TILES}), (elementwise(64), {})),
    "bank-conflicts": ("256 bytes", (adds(0, 16384, 32768), {}), (adds(0, 16640, 65536), {})),
    "no-double-buffering": (
        "double-buffer",
        (elementwise(256), {"cores": 2, "disable": ["double-buffer"]}),
        (elementwise(256), {"cores": 2}),
    ),
}


@pytest.mark.parametrize("bound", SLOW)
def test_a_slow_kernel_gets_advice_that_helps(from_text, bound):
    remedy, *versions = SLOW[bound]
    slow, mended = (
        (from_text if isinstance(model, str) else sfumato.compile)(model, **options).profile()
        for model, options in versions
    )
    (advice,) = slow.advice
    assert advice.bound == bound, advice
    assert remedy in advice.remedy
    assert f"{advice.share:.0%}" in advice.finding
    assert sum(advice.path.values()) == pytest.approx(1)
    assert mended.report.time_us < 0.75 * slow.report.time_us
    assert bound in ("hbm", "cube") or mended.advice[0].bound != bound
