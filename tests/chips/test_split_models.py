"""Whole models on several chips: their values, the commands, and the splits that are refused."""

import csv
import json
import re

import families
import llamas
import numpy as np
import pytest
from paths import ROOT

import sfumato

CONFIGS = ROOT / "examples/configs"
IDS = np.random.default_rng(0).integers(0, 67, (3, 5))


def checkpoint(folder, name):
    """With sizes that eight chips divide."""
    config = {**families.CONFIGS[name], "num_attention_heads": 8, "intermediate_size": 128}
    if name.startswith("deepseek"):
        config |= {"num_key_value_heads": 8, "n_routed_experts": 16}
    return families.save_checkpoint(folder / name, config, families.random_tensors(config))


@pytest.mark.slow
@pytest.mark.parametrize(("chips", "tp"), [(2, 2), (4, 1), (4, 4), (8, 2), (8, 8)])
@pytest.mark.parametrize("name", ["qwen3", "qwen3_moe", "deepseek_v3"])
def test_several_chips_give_the_logits_of_one(tmp_path, name, chips, tp):
    model = sfumato.load(checkpoint(tmp_path, name))
    expected = sfumato.compile(model).run({"input_ids": IDS}, check=False).outputs
    result = sfumato.compile(model, chips=chips, tp=tp).run({"input_ids": IDS})
    np.testing.assert_allclose(result.outputs["logits"], expected["logits"], atol=1e-4)
    assert result.outputs.keys() == expected.keys()
    report = result.report
    assert (report.race_check, report.launches, report.chips, report.tp) == ("clean", 1, chips, tp)


@pytest.mark.parametrize(
    "options",
    [
        {"quantize": "w8a16", "dtype": "f16"},
        {"quantize": "w8a8", "dtype": "f16", "tp": 1},
        {"quantize": "w8a8", "dtype": "f16"},
        {"disable": ["superkernel"], "tp": 2},
        {"disable": ["fusion", "counter-sync"], "tp": 2},
        {"dims": {"batch": 3, "seq": 5, "past": 0}, "tp": 2},
        {"target": "a3", "dtype": "f16"},
    ],
    ids=str,
)
@pytest.mark.slow
def test_a_split_goes_with_the_other_options(tmp_path, options):
    model = sfumato.load(checkpoint(tmp_path, "qwen3_moe"))
    alone = {key: value for key, value in options.items() if key != "tp"}
    exact = model.evaluate({"input_ids": IDS})["logits"]
    one, four = (
        sfumato.compile(model, **x).run({"input_ids": IDS})
        for x in (alone, {**options, "chips": 4})
    )
    # A chip rounds and quantises its own parts, so its errors are others, but no larger.
    error_of_one, error_of_four = (np.abs(x.outputs["logits"] - exact).max() for x in (one, four))
    assert error_of_four < 2 * error_of_one + 1e-5
    assert four.report.warnings == []


@pytest.mark.parametrize("tp", [1, 2])
@pytest.mark.quick_cases(1)
def test_generation_keeps_each_chips_cache(tmp_path, tp):
    config, tensors = llamas.write_checkpoint(tmp_path)
    prompts = [[5, 6, 7, 8], [9], [1, 2]]
    generation = sfumato.generate(tmp_path, prompts, 3, chips=2 * tp, tp=tp, dtype="f32")
    for prompt, found in zip(prompts, generation.sequences, strict=True):
        ids = list(prompt)
        for _ in range(3):
            ids.append(int(llamas.reference_logits(config, tensors, ids)[-1].argmax()))
        assert found.token_ids == ids[len(prompt) :]


@pytest.mark.slow
def test_a_split_program_is_saved_whole(tmp_path):
    config, tensors = llamas.write_checkpoint(tmp_path)
    sfumato.compile(tmp_path, chips=2).save(tmp_path / "saved.mlir")
    result = sfumato.compile(tmp_path / "saved.mlir").run({"input_ids": IDS[:1]})
    expected = llamas.reference_logits(config, tensors, IDS[0])[-1]
    np.testing.assert_allclose(result.outputs["logits"][0], expected, atol=1e-4)
    with pytest.raises(sfumato.InputError, match="compiled for --chips 2 --tp 2"):
        sfumato.compile(tmp_path / "saved.mlir", chips=4)


def test_the_commands_take_chips(run, examples, tmp_path):
    model = f"{examples}/swiglu.mlir --dim tokens=1"
    status, output = run(f"run {model} --chips 4 --time-only --json r.json --html p.html")
    assert status == 0, output
    assert "4, as 1 replica of 4; one was simulated" in output
    report = json.loads((tmp_path / "r.json").read_text())
    matrix_bytes = 3 * 2 * 4096 * 14336
    assert matrix_bytes / 4 < report["memory"]["total"] < matrix_bytes / 3
    assert 0 < report["exposed_communication_us"] < report["time_us"]

    assert run(f"sweep {model} --chips 1,4,16 --no-check -o t.csv")[0] == 0
    with (tmp_path / "t.csv").open(encoding="utf-8-sig") as table:
        one, four, sixteen = csv.DictReader(table)
    assert float(four["time_us"]) == pytest.approx(report["time_us"], rel=1e-3)
    assert float(four["time_us"]) < 0.4 * float(one["time_us"])
    assert "at most 8 chips" in sixteen["error"]


@pytest.mark.slow
def test_compare_takes_chips(run, examples):
    status, output = run(
        f"compare {examples}/swiglu.mlir --dim tokens=1 --chips 2 --no-sensitivity"
    )
    assert status == 0, output
    assert re.search(r"overlap-collectives .* exposed_communication_us", output)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("llama-3.2-1b --chips 3", r"--tp 3 does not divide the 8192 .*\n.*--chips 2 or --chips 4"),
        ("llama-3.2-1b --chips 8 --tp 3", r"--tp 3 does not divide --chips 8\n.*--tp 8, 4, 2, 1"),
        ("llama-3.2-1b --chips 0", "must be 1 or more"),
        ("llama-3.2-1b --chips 16", r"at most 8 chips, not 16\n.*--chips 8, --target a3"),
        ("deepseek-v2-lite --chips 6", r"6 chips cannot share 64 experts evenly\n.*--chips 4"),
        pytest.param(
            "llama-3-70b --chips 2",
            r"66\.7 GiB of global memory on each of 2 chips.*\n.*--chips 4 --tp 4 \(34",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_bad_split_is_refused_with_one_that_works(run, line, message):
    status, output = run(f"run {CONFIGS}/{line} --time-only")
    assert status == 2
    assert re.search(message, output), output


def test_replicas_refuse_a_batch_whose_entries_mix(from_text):
    text = """
    func.func @main(%x: !model.tensor<f32[n, 8]>) -> !model.tensor<f32[n, 8]> {
      %y = graph.softmax %x axis 0 : f32[n, 8]
      func.return %y : !model.tensor<f32[n, 8]>
    }"""
    with pytest.raises(sfumato.InputError, match=r"cannot share 'n', since graph\.softmax mixes"):
        from_text(text, chips=2, tp=1)


def test_what_needs_one_chip_says_so(examples, tmp_path):
    program = sfumato.compile(examples / "softmax.mlir", chips=2, tp=1)
    with pytest.raises(sfumato.InputError, match="2 chips cannot be emitted"):
        program.emit(tmp_path / "out")
    with pytest.raises(sfumato.InputError, match="2 chips cannot be verified"):
        program.run({}, verify=True)


def test_an_output_that_feeds_another_matmul_is_cut_once(from_text):
    text = """
    func.func @main(%x: !model.tensor<f32[4, 32]>, %u: !model.tensor<f32[32, 64]>,
                    %d: !model.tensor<f32[64, 32]>)
        -> (!model.tensor<f32[4, 64]>, !model.tensor<f32[4, 32]>) {
      %h = graph.matmul %x, %u : f32[4, 64]
      %y = graph.matmul %h, %d : f32[4, 32]
      func.return %h, %y : !model.tensor<f32[4, 64]>, !model.tensor<f32[4, 32]>
    }"""
    generator = np.random.default_rng(0)
    x, u, d = (generator.normal(size=shape) for shape in ((4, 32), (32, 64), (64, 32)))
    outputs = from_text(text, chips=2).run({"x": x, "u": u, "d": d}).outputs
    np.testing.assert_allclose(outputs["h"], x @ u, atol=1e-4)
    np.testing.assert_allclose(outputs["y"], x @ u @ d, atol=1e-3)
