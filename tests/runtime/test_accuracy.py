"""A report says how far its time can be trusted."""

import json
import runpy
from dataclasses import replace
from pathlib import Path

import pytest
from paths import ROOT, STORED

import sfumato
from sfumato.runtime.reports.accuracy import describe_accuracy
from sfumato.targets import load_target
from sfumato.targets.validation import UnitErrors, load_validation


@pytest.fixture(scope="module")
def report(examples):
    return sfumato.compile(examples / "bias_gelu.mlir").time({"rows": 16})


def accuracy(report, kernels, target="910b2", barrier_wait_us=0.0):
    """For a run of these kernels, each a unit and a time, one after the other."""
    rows = [replace(report.kernels[0], unit=unit, time_us=us) for unit, us in kernels]
    time_us = sum(row.time_us for row in rows)
    run = replace(report, kernels=rows, time_us=time_us, barrier_wait_us=barrier_wait_us)
    return describe_accuracy(run, load_target(target))


def errors_of(unit):
    errors = load_validation().units[unit]
    return (
        f"On {errors.kernels} published {unit} kernels, the median error is "
        f"{errors.median_error:.1%} and the worst {errors.worst_error:.1%}."
    )


def test_each_kind_of_kernel_in_the_run_has_its_errors(report, target_with):
    kernels = [("vector", 50), ("cube", 50), ("vector", 50)]
    for target in ("910b1", "910b2", target_with()):
        assert accuracy(report, kernels, target) == [errors_of("cube"), errors_of("vector")]
    for target in ("910b3", "910b4"):
        assert accuracy(report, [("mix", 50)], target) == [
            errors_of("mix"),
            "The published kernels ran on 24-core parts, and this one has 20.",
        ]


def test_runs_unlike_the_published_ones_are_less_validated(report):
    published = "less validated: the published kernels last 39 us or more."
    assert report.accuracy == [errors_of("vector"), f"So short a run is {published}"]
    assert accuracy(report, [("cube", 5)] * 20, barrier_wait_us=30)[1:] == [
        f"A run of mostly short kernels is {published}",
        "Cores spend 30% of the run at barriers, which is less validated.",
    ]


def test_other_targets_are_not_calibrated(report, target_with):
    for target in ("310p", "950", target_with(chip__clock_mhz=1801)):
        assert accuracy(report, [("cube", 50)], target) == [
            "This target is not calibrated: only the built-in 910B chips are."
        ]


def test_a_fitted_target_names_its_rows(report):
    (sentence,) = accuracy(report, [("cube", 50)], STORED / "calibrated.toml")
    assert sentence.startswith("This target was fitted to your rows (910B4 in board.csv)")


def test_run_prints_and_saves_it(run, examples, report):
    _, output = run(f"run {examples}/bias_gelu.mlir --dim rows=16 --time-only --json r.json")
    assert all(sentence in output for sentence in report.accuracy)
    saved = json.loads(Path("r.json").read_text())
    assert (saved["accuracy"], saved["bottleneck"]) == (report.accuracy, report.bottleneck)


def test_the_fit_writes_its_errors_by_unit(tmp_path):
    write_validation = runpy.run_path(str(ROOT / "benchmarks/fit_clock.py"))["write_validation"]
    errors = {
        "pto_gemm/1536": -0.1,
        "pto_gemm/3072": 0.02,
        "gelu/alone": 0.03,
        "quant_group_matmul/four_slots": -0.04,
    }
    write_validation(errors, tmp_path / "v.toml")
    validation = load_validation(tmp_path / "v.toml")
    assert validation.shortest_us == 38.8
    assert validation.units == {
        "cube": UnitErrors(2, 0.06, 0.1),
        "mix": UnitErrors(1, 0.04, 0.04),
        "vector": UnitErrors(1, 0.03, 0.03),
    }
