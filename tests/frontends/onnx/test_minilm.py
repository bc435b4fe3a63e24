"""A real model, against onnxruntime."""

import numpy as np
import onnxruntime
import pytest
from minilm_inputs import PARIS, batch_of

import sfumato


@pytest.fixture(scope="module")
def programs(minilm_path):
    model = sfumato.load(minilm_path)
    return {dtype: sfumato.compile(model, dtype=dtype) for dtype in ("f32", "f16")}


@pytest.fixture(scope="module")
def session(minilm_path):
    return onnxruntime.InferenceSession(minilm_path)


@pytest.mark.parametrize("dtype", ["f32", "f16"])
@pytest.mark.parametrize("lengths", [[1], [1] * 50, [17, 3, 0], [128], [129, 64], [512]], ids=str)
@pytest.mark.slow
def test_one_program_serves_every_size(programs, session, dtype, lengths):
    inputs = batch_of(lengths)
    result, (expected,) = programs[dtype].run(inputs), session.run(None, inputs)
    actual = result.outputs["last_hidden_state"]
    assert actual.dtype == np.float32
    assert np.abs(actual - expected).max() <= (
        0.02 if dtype == "f16" else 1e-4 * np.abs(expected).max()
    )
    assert (result.report.launches, result.report.race_check) == (1, "clean")


@pytest.mark.slow
def test_f16_without_fusion_keeps_the_mask_and_epsilon(minilm_path, session):
    inputs = batch_of([9, 4, 0])
    result = sfumato.compile(minilm_path, dtype="f16", disable=["fusion"]).run(inputs)
    assert np.abs(result.outputs["last_hidden_state"] - session.run(None, inputs)[0]).max() <= 0.02
    assert len(result.report.kernels) > 250


def test_the_reference_embedding(programs):
    ids = np.array([PARIS])
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
    pooled = programs["f32"].run(inputs).outputs["last_hidden_state"][0].mean(axis=0)
    expected = [0.10326, 0.03042, 0.02910, -0.03732]
    np.testing.assert_allclose((pooled / np.linalg.norm(pooled))[:4], expected, atol=1e-5)


def test_layers_share_kernels_and_memory(programs):
    report = programs["f32"].time({"batch_size": 1, "sequence_length": 128})
    assert len({kernel.name for kernel in report.kernels}) <= 12 < len(report.kernels)
    assert [kernel.name for kernel in report.kernels].count("flash_attention") == 6
    longer = programs["f32"].time({"batch_size": 1, "sequence_length": 256})
    # Beside the fixed scratch, a few tensors of one layer are alive at a time, and no scores.
    assert longer.workspace_bytes - report.workspace_bytes < 3 * 128 * 1536 * 4


def test_a_length_past_the_positions_is_refused(programs):
    with pytest.raises(
        sfumato.InputError, match="sequence_length <= 512, but sequence_length is 513"
    ):
        programs["f32"].run(batch_of([513]))


def test_a_token_outside_the_vocabulary_is_a_fault(programs):
    inputs = batch_of([4])
    inputs["input_ids"][0, 2] = 30522
    with pytest.raises(sfumato.Fault, match=r"word_embeddings/Gather.*index 30522 is outside"):
        programs["f32"].run(inputs)


@pytest.mark.parametrize("level", ["graph", "tile", "aicore"])
@pytest.mark.slow
def test_every_level_prints_parses_and_runs(minilm_path, programs, command, tmp_path, level):
    sfumato.compile(minilm_path, to=level).save(tmp_path / "m.mlir")
    assert command("sfumato-opt", "m.mlir").stdout == (tmp_path / "m.mlir").read_text()
    inputs = batch_of([11, 5])
    np.savez(tmp_path / "in.npz", **inputs)
    assert (
        command("sfumato", "run", "m.mlir", "--inputs", "in.npz", "--output", "out.npz").returncode
        == 0
    )
    expected = programs["f32"].run(inputs).outputs["last_hidden_state"]
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["last_hidden_state"], expected)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
def test_every_kernel_agrees_with_the_evaluator(minilm_path, dtype):
    result = sfumato.compile(minilm_path, dtype=dtype).run(batch_of([128, 40]), verify=True)
    assert result.report.warnings == []


@pytest.mark.slow
@pytest.mark.parametrize("level", ["tile", "aicore"])
def test_a_wrong_scale_of_the_scores_is_traced_to_the_first_attention(minilm_path, tmp_path, level):
    sfumato.compile(minilm_path, dtype="f16", to=level).save(tmp_path / "m.mlir")
    text = (tmp_path / "m.mlir").read_text()
    (tmp_path / "m.mlir").write_text(text.replace("0.17677", "0.18677"))
    with pytest.raises(sfumato.Fault, match=r"kernel 'flash_attention'.*layer.0/attention"):
        sfumato.compile(tmp_path / "m.mlir").run(batch_of([40]), verify=True)
