"""The tuner, its file, and the choices that it may make."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from paths import STORED
from random_graphs import RandomGraph

import sfumato
from sfumato.api.compiling.plugins import Plugins
from sfumato.api.studies.cluster import Workers
from sfumato.api.studies.jobs import Bundle, Job
from sfumato.api.tuner.search import KernelSpace
from sfumato.api.tuner.trials import run_trial, survey
from sfumato.api.tuner.tune import search as search_on
from sfumato.api.tuner.tune import start
from sfumato.api.tuning.choices import Choices, KernelChoice
from sfumato.api.tuning.file import Subject
from sfumato.targets import load_target

DIMS = {"tokens": 24}


def search(source, path, trials, workers=None, dims=DIMS):
    model = sfumato.load(source)
    job = Job(Bundle.of(model, Plugins(), "910b2", None), "910b2")
    tuning = start(path, Subject.of(model, load_target(), None, None, None, (), None), job, dims)
    return search_on(path, tuning, job, trials, workers or Workers())


@pytest.fixture(scope="module")
def tuned(examples, tmp_path_factory):
    path = tmp_path_factory.mktemp("tuned") / "tuned.json"
    return search(examples / "feed_forward.mlir", path, 10), path


def test_a_tuned_program_is_faster_and_right(examples, tuned):
    (tuning, path), model = tuned, sfumato.load(examples / "feed_forward.mlir")
    assert tuning.default_us == sfumato.compile(model).time(DIMS).time_us
    program = sfumato.compile(model, tuning=path)
    assert program.time(DIMS).time_us == tuning.tuned_us < tuning.default_us
    fixed = sfumato.compile(model, tuning=path, dims=DIMS)
    assert fixed.time().time_us == pytest.approx(tuning.tuned_us, rel=0.02)  # Less scalar code.
    for tokens in (24, 1, 130):
        inputs = program.random_inputs({"tokens": tokens})
        (y,), (expected,) = program.run(inputs).outputs.values(), model.evaluate(inputs).values()
        np.testing.assert_allclose(y, expected, atol=2e-4)


@pytest.mark.slow
def test_an_interrupted_search_goes_on_as_if_it_had_not_stopped(examples, tuned, tmp_path):
    class Interrupted(Workers):
        left = 7

        def map(self, function, calls, on_progress=None):
            self.left -= len(calls)
            if self.left < 0:
                raise KeyboardInterrupt
            return super().map(function, calls)

    source, path, counted = examples / "feed_forward.mlir", tmp_path / "t.json", Interrupted()
    with pytest.raises(KeyboardInterrupt):
        search(source, path, 10, Interrupted())
    assert len(json.loads(path.read_text())["trials"]) == 5
    search(source, path, 10, counted)
    assert counted.left == 7 - 5 - 1
    assert path.read_text() == tuned[1].read_text()


def test_a_file_for_something_else_is_refused(examples, tuned, tmp_path, target_with):
    source, path = examples / "feed_forward.mlir", tuned[1]
    other = tmp_path / "other.mlir"
    other.write_text(source.read_text().replace("form tanh", "form erf"))
    for model, options, message in [
        (other, {}, "was tuned for another model"),
        (source, {"target": "910b4"}, "another target: 910b2, not 910b4"),
        (
            source,
            {"target": target_with(memory__ub_bytes=98304)},
            "another target: 910b2, not file",
        ),
        (source, {"dtype": "f16"}, "was tuned without --dtype"),
        (source, {"disable": ["fusion"]}, "was tuned with fusion on"),
    ]:
        with pytest.raises(sfumato.InputError, match=message):
            sfumato.compile(model, tuning=path, **options)
    before = path.read_bytes()
    with pytest.raises(sfumato.InputError, match=r"tuned with dims .*\n.*left as it is"):
        search(source, path, 12, dims={"tokens": 25})
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("changes", "is_same"),
    [
        ({"chip__clock_mhz": 900, "bandwidth__hbm_latency_ns": 1, "memory__l2_slices": 8}, True),
        ({"cube__f16_macs_per_cycle": 2048, "launch__base_us": 9}, True),
        ({"chip__cube_cores": 8}, False),
        ({"features__direct_paths": True}, False),
        ({"memory__l1_bytes": 262144}, False),
        ({"cube__f32_macs_per_cycle": 0}, False),
    ],
)
def test_a_target_file_is_compared_by_its_structure(target_with, changes, is_same):
    model = sfumato.load(STORED / "model.mlir")
    plain, changed = (
        Subject.of(model, load_target(path), None, None, None, (), None)
        for path in (target_with(), target_with(**changes))
    )
    assert (plain == changed) == is_same


def test_a_digest_of_the_first_release_passes_only_for_a_target_file():
    tuning = STORED / "tuned.json"
    program = sfumato.compile(STORED / "model.mlir", STORED / "board.toml", tuning=tuning)
    assert program.time({"rows": 40}).kernels[0].blocks <= 12
    with pytest.raises(sfumato.InputError, match="another target: file 4b39e2263b2af841, not 950"):
        sfumato.compile(STORED / "model.mlir", "950", tuning=tuning)


@pytest.mark.slow
def test_a_resumed_search_keeps_its_best_choices_but_no_stale_times(run):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    line = "tune model.mlir --target board.toml --dim rows=40 --trials 2 -o tuned.json"

    def resume():
        before = json.loads(Path("tuned.json").read_text())
        status, output = run(line)
        assert status == 0, output
        after = json.loads(Path("tuned.json").read_text())
        report = sfumato.compile("model.mlir", "board.toml", tuning="tuned.json").time({"rows": 40})
        assert after["tuned_us"] == report.time_us
        assert (
            after["default_us"]
            == sfumato.compile("model.mlir", "board.toml").time({"rows": 40}).time_us
        )
        assert before["best"] in [trial["choices"] for trial in after["trials"]]
        return output, after

    output, first = resume()
    assert "the search began again" in output
    assert (len(first["trials"]), first["target"][:17]) == (2, "file of structure")
    output, second = resume()
    assert "resumed after 2" in output
    assert second == first
    with Path("board.toml").open("a") as file:
        file.write("[launch]\nbase_us = 20\nmix_base_us = 20\n")
    output, third = resume()
    assert "resumed" not in output
    assert min(trial["time_us"] for trial in third["trials"]) > 20


def test_the_model_and_the_file_may_be_saved_again_elsewhere(examples, tuned, tmp_path):
    (tuning, path), source = tuned, examples / "feed_forward.mlir"
    for original, name, first in ((source, "m.mlir", "// Mine.\n"), (path, "t.json", "")):
        (tmp_path / name).write_text(first + original.read_text(), "utf-8-sig", newline="\r\n")
    program = sfumato.compile(tmp_path / "m.mlir", tuning=tmp_path / "t.json")
    assert program.time(DIMS).time_us == tuning.tuned_us


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "has version 2, and this sfumato reads 1"),
        ({"format": None}, "is not a tuning file"),
        ({"trials": []}, "must start with the default's time"),
        ({"dims": {"tokens": "8"}}, "dims.tokens needs a value of type int, not '8'"),
        (
            {"best": {"kernels": {"matmul": {"tile": [1.5]}}, "disable": []}},
            "best.kernels.matmul.tile",
        ),
        ({"best": {"kernels": {"matmul": {"tile": [16]}}, "disable": []}}, "has 3 sides, not 1"),
        (
            {"best": {"kernels": {"matmul": {"cores": -1}}, "disable": []}},
            "cores must be 1 or more",
        ),
        ({"best": {"kernels": {"gone": {"slots": 3}}, "disable": []}}, "names the kernel 'gone'"),
        ({"best": {"kernels": {}, "disable": ["speed"]}}, "cannot disable 'speed'"),
    ],
)
def test_a_damaged_file_is_refused_by_key(examples, tuned, tmp_path, change, message):
    (tmp_path / "t.json").write_text(json.dumps(json.loads(tuned[1].read_text()) | change))
    with pytest.raises(sfumato.InputError, match=message):
        sfumato.compile(examples / "feed_forward.mlir", tuning=tmp_path / "t.json")


def test_a_tile_that_does_not_fit_spoils_no_other_kernels_trial(examples):
    job = Job(
        Bundle.of(sfumato.load(examples / "feed_forward.mlir"), Plugins(), "910b2", None), "910b2"
    )
    huge, few = KernelChoice((1024, 1024, 1024)), KernelChoice(cores=2)
    trial = run_trial(job, DIMS, Choices({"matmul": huge, "reduce_sum_sqrt": few}))
    assert (trial.refused, trial.choices.kernels) == ({"matmul": huge}, {"reduce_sum_sqrt": few})
    assert sum(trial.kernels.values()) == pytest.approx(trial.time_us, rel=0.01)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("seed", range(20))
def test_any_choice_that_compiles_gives_right_values(seed):
    graph = RandomGraph(1000 + seed)
    model, dims = sfumato.load(graph.model), {"n": graph.symbolic} if graph.symbolic else {}
    job, kernels = Job(Bundle.of(model, Plugins(), "910b2", None), "910b2"), {}
    for kernel in survey(job, dims)[0]:
        space = KernelSpace(kernel)
        tile = tuple(map(graph.pick, space.sides)) if graph.rng.random() < 0.8 else None
        kernels[kernel.name] = KernelChoice(tile, graph.pick(space.cores), graph.pick((1, 2, 3, 4)))
    trial = run_trial(job, dims, Choices(kernels))
    choices = trial.choices if trial.time_us is not None else Choices()
    outputs = sfumato.compile(model, edit_pipeline=choices.applied_to).run(graph.inputs).outputs
    for name, expected in model.evaluate(graph.inputs).items():
        np.testing.assert_allclose(outputs[name], expected, atol=2e-5 * max(abs(expected).max(), 1))
