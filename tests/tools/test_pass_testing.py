"""`sfumato test-pass` catches planted faults, and passes a correct pass."""

import json
import shlex

import faulty_passes
import numpy as np
import pytest

import sfumato
from sfumato.api.pass_testing import judge_pass, kernels
from sfumato.api.pass_testing.case import Case
from sfumato.api.pass_testing.random_graphs import random_case
from sfumato.api.pass_testing.reducing import operations_of
from sfumato.api.pass_testing.values import difference

PLANTED = {
    "WRONG_OPERATION": ("wrong value", lambda: [kernels._bias_gelu(), random_case(1)]),
    "WRONG_TAIL": ("wrong value", lambda: [kernels._reductions()]),
    "DROPPED_FLAG": ("race", lambda: [kernels._bias_gelu()]),
    "DROPPED_BARRIER": ("race", lambda: [random_case(3)]),
    "WRONG_ON_NAN": ("wrong value", lambda: [random_case(2)]),
}
"""Each fault's verdict, and a part of the suite that shows it."""


@pytest.mark.parametrize("name", PLANTED)
@pytest.mark.parametrize("is_whole", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_planted_fault_is_caught_and_reduced(run, tmp_path, monkeypatch, name, is_whole):
    kind, part = PLANTED[name]
    if not is_whole:
        monkeypatch.setattr(judge_pass, "_suite", lambda *_: part())
    (tmp_path / "mine.py").write_text(getattr(faulty_passes, name))
    status, output = run("test-pass --plugin mine.py --json r.json")
    assert status == 1, output
    report = json.loads((tmp_path / "r.json").read_text())
    assert (report["passed"], report["geometric_mean"]) == (False, None)
    assert all(row["time_with_us"] is None for row in report["rows"] if row["verdict"] == kind)

    (small,) = (
        tmp_path / row["reduced"]
        for row in report["rows"]
        if row["reduced"] and row["verdict"] == kind
    )
    assert len(operations_of(Case("", sfumato.load(small)))) <= 5
    line = small.read_text().splitlines()[0].removeprefix("// RUN: sfumato ")
    assert run(shlex.join(shlex.split(line.replace("%s", small.name))))[0] == 1


@pytest.mark.parametrize("is_whole", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_correct_pass_passes(tmp_path, is_whole):
    (tmp_path / "mine.py").write_text(faulty_passes.CORRECT)
    models = [] if is_whole else [kernels._identities().model, kernels._reductions().model]
    results = sfumato.judge_pass(tmp_path / "mine.py", models, output=tmp_path)
    assert results["passed"]
    assert {row["verdict"] for row in results} == {"right", "unchanged"}
    assert all(bool(row["changed_kernels"]) == (row["verdict"] == "right") for row in results)
    speed_ups = [row["time_without_us"] / row["time_with_us"] for row in results]
    assert results["geometric_mean"] == pytest.approx(np.exp(np.log(speed_ups).mean()))
    assert not list(tmp_path.glob("*.mlir"))


@pytest.mark.slow
@pytest.mark.parametrize("switch", ["graph-fuse", "graph-plan-matmuls", "aicore-double-buffer"])
def test_other_kernels_with_other_roundings_are_right(switch):
    def edit(steps):
        if switch == "graph-fuse":
            return sfumato.lowering.default_pipeline(disable=["fusion"])
        return [step for step in steps if step.name != switch]

    results = sfumato.judge_pass(edit, seed=100)
    assert [row for row in results if row["verdict"] not in ("right", "unchanged")] == []


def test_a_plugin_that_changes_nothing_is_told_so(run, examples, tmp_path):
    (tmp_path / "idle.py").write_text("def pipeline(passes):\n    return passes\n")
    (tmp_path / "empty.py").write_text("")
    status, output = run(f"test-pass {examples}/softmax.mlir --dim rows=2 --plugin idle.py")
    assert (status, "nothing was tested" in output) == (0, True)
    status, output = run("test-pass --plugin empty.py")
    assert (status, "no plugin defines pipeline(passes)" in output) == (2, True)


def test_one_huge_element_excuses_no_other():
    expected = np.ones(1000)
    expected[0] = 1e9
    actual = expected.astype(np.float32)
    actual[5] = 1.01
    assert "element [5] is 1.01" in difference(
        "y", actual, expected.astype(np.float32), expected, 1e-7, False
    )
