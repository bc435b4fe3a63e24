"""`compare`, `sweep` and `tune` from Python, their verdicts on races, and their citations."""

import csv
import json
import shutil
from importlib.metadata import version

import faulty_passes
import pandas as pd
import pytest

import sfumato

DIMS = {"rows": 48}


@pytest.fixture
def model(examples, tmp_path):
    (tmp_path / "racy.py").write_text(faulty_passes.DROPPED_PIPE_BARRIER)
    (tmp_path / "fine.py").write_text(faulty_passes.CORRECT)
    return shutil.copy(examples / "bias_gelu.mlir", tmp_path / "m.mlir")


def test_compare_gives_a_frame_and_what_the_command_writes(model, run, tmp_path):
    results = sfumato.compare(model, DIMS, sensitivity=False, disable=["superkernel"])
    frame = pd.DataFrame(results).set_index("switch")
    unfused = sfumato.compile(model, disable=["superkernel", "fusion"]).time(DIMS)
    assert frame.loc["fusion", "time_off_us"] == unfused.time_us
    assert set(frame["race_check"]) == {"clean"}
    run("compare m.mlir --dim rows=48 --no-sensitivity --disable superkernel --json c.json")
    assert json.loads((tmp_path / "c.json").read_text()) == json.loads(
        json.dumps(results.to_dict())
    )


def test_a_sweep_has_models_plugins_and_constants_as_axes(model, examples, tmp_path):
    other = examples / "add_rms_norm.mlir"
    results = sfumato.sweep(
        [model, other],
        {"rows": [8, 48], "tokens": 4},
        plugin=[None, tmp_path / "racy.py"],
        set={"chip.clock_mhz": ["0.5x", 1800]},
        plot=tmp_path / "plot.svg",
    )
    frame = pd.DataFrame(results)
    assert len(frame) == (2 + 1) * 2 * 2
    assert frame["time_us"].dtype == float
    plain = frame[frame["plugin"] == "none"]
    racy = frame[frame["plugin"] != "none"]
    assert set(plain["race_check"]) == {"clean"}
    assert set(racy["race_check"]) == {"race"}
    assert racy["time_us"].isna().all()
    slow = plain[(plain["model"] == other.name) & (plain["chip.clock_mhz"] == 900)]
    expected = sfumato.compile(other, {"chip.clock_mhz": 900}).time({"tokens": 4})
    assert slow["time_us"].tolist() == [expected.time_us]
    assert "<svg" in (tmp_path / "plot.svg").read_text()


def test_the_command_sweeps_a_list_of_plugins_and_applies_a_single_one(model, run, tmp_path):
    assert run("sweep m.mlir --dim rows=8 --plugin none,fine.py,racy.py -o t.csv")[0] == 0
    rows = list(csv.DictReader((tmp_path / "t.csv").open(newline="")))
    verdicts = [(row["plugin"], row["race_check"], bool(row["time_us"])) for row in rows]
    assert verdicts == [
        ("none", "clean", True),
        ("fine.py", "clean", True),
        ("racy.py", "race", False),
    ]
    assert run("sweep m.mlir --dim rows=8 --plugin fine.py --plugin racy.py -o u.csv")[0] == 1


def test_a_dimension_that_no_model_has_is_refused(model):
    with pytest.raises(sfumato.InputError, match="no dimension 'batch'"):
        sfumato.sweep([model, model], {"batch": [1, 2]})


@pytest.mark.parametrize("line", ["compare", "tune -o out.json", "sweep -o out.csv"])
def test_no_command_ranks_a_racy_program(model, run, tmp_path, line):
    status, output = run(f"{line} m.mlir --dim rows=48 --plugin racy.py")
    assert status == 1
    assert output.startswith("fault: race on ub")
    assert not list(tmp_path.glob("out.*"))


def test_a_trial_that_races_is_never_the_best(model, tmp_path):
    source = faulty_passes.DROPPED_PIPE_BARRIER.replace(
        "        for op in ops_named",
        "        launch = ops_named(module, 'aicore.kernel')[0]\n"
        "        FIRST.setdefault('text', str(launch))\n"
        "        if str(launch) == FIRST['text']:\n"
        "            return\n"
        "        for op in ops_named",
    )
    (tmp_path / "later.py").write_text(f"FIRST = {{}}\n{source}")
    results = sfumato.tune(model, DIMS, trials=5, plugins=[tmp_path / "later.py"])
    frame = pd.DataFrame(results)
    assert frame[frame["race_check"] == "race"]["time_us"].isna().tolist()[:2] == [True, True]
    assert frame[frame["is_best"]]["race_check"].tolist() == ["clean"]


def test_tune_writes_the_file_that_it_returns(model, tmp_path):
    results = sfumato.tune(model, DIMS, trials=3, output=tmp_path / "t.json")
    assert json.loads((tmp_path / "t.json").read_text()) == json.loads(
        json.dumps(results.to_dict())
    )
    tuned = sfumato.compile(model, tuning=tmp_path / "t.json").time(DIMS)
    assert tuned.time_us == results["tuned_us"] == min(row["time_us"] for row in results)
    assert results["made_by"]["target_digest"] == tuned.target_digest


def test_json_files_say_what_made_them(model, run, tmp_path):
    assert run("--version") == (0, f"sfumato {version('sfumato')}\n")
    run("run m.mlir --dim rows=8 --dtype f16 --plugin fine.py --json r.json --trace t.json")
    run("run m.mlir --dim rows=8 --target 910b4 --json other.json")
    report, trace, other = (
        json.loads((tmp_path / f"{x}.json").read_text()) for x in ("r", "t", "other")
    )
    for document in (report, trace):
        assert document["version"] == sfumato.__version__ == version("sfumato")
        options = document["options"]
        assert (options["model"], options["dtype"], options["dims"]) == (
            "m.mlir",
            "f16",
            {"rows": 8},
        )
        assert options["plugins"][0]["name"] == "fine.py"
    assert report["target_digest"] == trace["target_digest"] != other["target_digest"]


def test_a_notebook_shows_tables_in_which_names_stay_text():
    build = sfumato.ModelBuilder()
    with build.node("<img src=x>"):
        model = build.finish(y=build.apply("exp", build.input("x", "f32", [64])))
    report = sfumato.compile(model).time()
    for page in (
        report._repr_html_(),
        sfumato.sweep({"<img src=x>": model, "b": model})._repr_html_(),
    ):
        assert "&lt;img src=x&gt;" in page
        assert "<img" not in page
    assert f"{report.time_us:.2f} us" in report._repr_html_()
