"""What bounds a kernel, the edits that are suggested, and trying them."""

import json
import shlex

import numpy as np
import pytest
from onnx_models import make_model, node, normal, pipeline_with
from paths import ROOT
from slowed_programs import SLOWED, adds, elementwise, judged

import sfumato
from sfumato.lowering import GraphToTilePass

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


@pytest.mark.parametrize("name", SLOWED)
@pytest.mark.quick_cases(5)
def test_the_first_advice_names_the_cause_and_wins_the_loss_back(name):
    outcome = judged(SLOWED[name])
    assert outcome.slow_us > 1.1 * outcome.good_us
    assert outcome.first.cause == SLOWED[name].cause, outcome.first
    assert outcome.won_back >= 0.8
    assert outcome.slow_us - outcome.best.tried_us <= outcome.first.max_gain_us
    assert outcome.repeated_us == outcome.best.tried_us


def test_the_flags_of_tried_advice_give_its_time_again(run, examples, tmp_path):
    model = f"run {examples}/feed_forward.mlir"
    code, output = run(f"{model} --dim tokens=100 --dtype f16 --advice --try --json tried.json")
    assert code == 0, output
    report = json.loads((tmp_path / "tried.json").read_text())
    assert report["advice"]
    for advice in report["advice"]:
        assert advice["tried_us"] < report["time_us"]
        flags = shlex.join(advice["flags"])
        assert flags in output
        assert run(f"{model} {flags} --json again.json")[0] == 0
        assert json.loads((tmp_path / "again.json").read_text())["time_us"] == advice["tried_us"]


def remedies(model, dims=None, **options):
    advice = sfumato.compile(model, **options).profile(dims=dims).advice
    return " ".join(entry.remedy for entry in advice)


def test_advice_names_nothing_that_the_program_does_already_or_lacks():
    weights = {"w": normal(4096, 4096, dtype=np.float16)}
    matmul = make_model([node("MatMul", "x w")], {"x": (np.float16, [1, 4096])}, weights)
    assert "--quantize w8a16" in remedies(matmul)
    assert "--dtype" not in remedies(matmul)
    assert "uanti" not in remedies(matmul, quantize="w8a8")
    assert "uanti" not in remedies(elementwise(4096), dtype="f16")
    one_kernel = remedies(
        ROOT / "examples/add_rms_norm.mlir", {"tokens": 64}, disable="superkernel"
    )
    assert "tune" in one_kernel
    assert not any(word in one_kernel.lower() for word in ("gelu", "superkernel", "--cores"))


def test_an_edit_that_races_is_not_kept():
    def without_flags_if_on_all_cores(passes):
        is_limited = passes[0].cores is not None
        return [step for step in passes if is_limited or step.name != "aicore-insert-sync"]

    program = sfumato.compile(elementwise(256), cores=2, plugins=without_flags_if_on_all_cores)
    profile = program.profile()
    assert profile.advice[0].cause == "few-cores"
    assert all(advice.options.get("cores") == 2 for advice in profile.try_advice())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--choose gelu", "--choose takes KERNEL:tile=AxB,cores=N,slots=N, not 'gelu'"),
        ("--choose k:rows=2", "k has no choice 'rows'"),
        ("--choose k:cores=0", "needs a positive whole number, not 0"),
        ("--choose k:cores=2", "names the kernel 'k', but there are only"),
        ("--choose k:slots=3 --disable double-buffer", "a choice of slots needs double-buffer"),
        ("--reset tiles", "unknown reset 'tiles'; use schedules, addresses"),
    ],
)
def test_a_bad_choice_is_refused(run, examples, flags, message):
    code, output = run(f"run {examples}/bias_gelu.mlir --dim rows=8 {flags}")
    assert (code, message in output) == (2, True), output


def test_choices_come_too_late_for_lowered_ir(from_text):
    for options in ({"choices": {"k": {"cores": 2}}}, {"reset": "schedules"}):
        with pytest.raises(sfumato.InputError, match="too late"):
            from_text(adds(0, 16640, 65536), **options)


def test_each_kernel_that_a_limit_holds_back_is_told_so(examples):
    program = sfumato.compile(examples / "feed_forward.mlir", dtype="f16", cores=2)
    profile = program.profile(dims={"tokens": 256})
    assert [advice.cause for advice in profile.advice] == ["few-cores"] * 3
    assert [advice.options for advice in profile.try_advice()] == [{"dtype": "f16"}]


def test_an_edit_that_outdates_a_tuning_file_leaves_it_out(tmp_path):
    model = elementwise(4096)
    sfumato.tune(model, trials=1, output=tmp_path / "t.json")
    (advice,) = sfumato.compile(model, tuning=tmp_path / "t.json").profile().advice
    assert advice.options == {"dtype": "f16"}


def test_a_switch_that_an_earlier_pipeline_left_out_is_found():
    pipeline = "default-pipeline{disable=double-buffer},default-pipeline"
    program = sfumato.compile(ROOT / "examples/bias_gelu.mlir", pipeline=pipeline)
    (advice,) = program.profile(dims={"rows": 4096}).advice
    assert "The switch double-buffer is off." in advice.finding
    assert (advice.remedy, advice.options) == ("Use the default pipeline.", {})
