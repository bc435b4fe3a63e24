"""Checkpoints in GPTQ, AWQ and fp8, against the same model with its weights written out."""

import re

import ml_dtypes
import numpy as np
import pytest
from families import CONFIGS, PROMPT, random_tensors, save_checkpoint

import sfumato

SIZES = {"hidden_size": 128, "intermediate_size": 192, "moe_intermediate_size": 64}
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 32}
AWQ = {"quant_method": "awq", "bits": 4, "group_size": 64, "version": "GEMM", "zero_point": True}
FP8 = {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [48, 64]}


def words(codes, bits):
    """Packs each row, from the lowest bit of its first word on."""
    rows = []
    for row in codes.tolist():
        stream = sum(code << bits * place for place, code in enumerate(row))
        rows.append(np.frombuffer(stream.to_bytes(len(row) * bits // 8, "little"), "<i4"))
    return np.array(rows)


def in_integers(matrix, settings, generator):
    outputs, depth = matrix.shape
    bits = settings["bits"]
    size = depth if settings["group_size"] == -1 else settings["group_size"]
    groups = np.arange(depth) // size
    if settings.get("desc_act"):
        groups = generator.permutation(groups)
    shape = groups.max() + 1, outputs
    scales = (generator.uniform(0.4, 0.8, shape) / 2**bits).astype(np.float16)
    zeros = generator.integers(2 ** (bits - 1) - 1, 2 ** (bits - 1) + 2, shape)
    codes = np.clip(np.rint(matrix.T / scales[groups]) + zeros[groups], 0, 2**bits - 1).astype(int)
    floats = ((codes - zeros[groups]) * scales[groups].astype(np.float32)).T
    if settings["quant_method"] == "awq":
        order = np.add.outer(np.arange(0, outputs, 8), [0, 2, 4, 6, 1, 3, 5, 7]).ravel()
        packed = {"qweight": words(codes[:, order], 4), "qzeros": words(zeros[:, order], 4)}
        return floats, {**packed, "scales": scales}
    stored_zeros = zeros - (settings.get("checkpoint_format") != "gptq_v2")
    packed = {"qweight": words(codes.T, bits).T, "qzeros": words(stored_zeros, bits)}
    return floats, {**packed, "scales": scales, "g_idx": groups.astype(np.int32)}


def in_fp8(matrix, settings, generator):
    rows, columns = (
        np.arange(n) // side
        for n, side in zip(matrix.shape, settings["weight_block_size"], strict=True)
    )
    scales = generator.uniform(0.01, 0.5, (rows[-1] + 1, columns[-1] + 1)).astype(np.float32)
    each = scales[rows][:, columns]
    codes = (matrix / each).astype(ml_dtypes.float8_e4m3fn)
    return codes.astype(np.float32) * each, {"weight": codes, "weight_scale_inv": scales}


def write_both(folder, name, settings, change=None):
    config = CONFIGS[name] | SIZES
    floats = random_tensors(config)
    stored = dict(floats)
    generator = np.random.default_rng(0)
    skipped = tuple(settings.get("modules_to_not_convert", ()))
    for key in [key for key in floats if re.search(r"_proj\w*\.weight", key)]:
        module = key.removesuffix(".weight")
        if not module.endswith(skipped):
            quantize = in_fp8 if settings["quant_method"] == "fp8" else in_integers
            matrix, parts = quantize(stored.pop(key), settings, generator)
            floats[key] = np.ascontiguousarray(matrix, np.float32)
            stored |= {f"{module}.{kind}": np.ascontiguousarray(x) for kind, x in parts.items()}
    stored |= change or {}
    quantized = save_checkpoint(
        folder / "codes", config | {"quantization_config": settings}, stored
    )
    return quantized, save_checkpoint(folder / "floats", config, floats)


INPUTS = {"input_ids": np.array([PROMPT])}
CASES = {
    "gptq": ("qwen3_moe", GPTQ),
    "gptq in another order": ("qwen3_moe", GPTQ | {"desc_act": True}),
    "gptq v2 of 8 bits": ("qwen3", GPTQ | {"bits": 8, "checkpoint_format": "gptq_v2"}),
    "gptq of 3 bits for whole rows": ("qwen3", GPTQ | {"bits": 3, "group_size": -1}),
    "gptq of 2 bits in tiny groups": ("qwen3", GPTQ | {"bits": 2, "group_size": 16}),
    "awq": ("qwen3_moe", AWQ | {"modules_to_not_convert": ["o_proj"]}),
    "fp8": ("deepseek_v3", FP8),
}


@pytest.mark.parametrize("case", CASES)
def test_the_graph_means_the_dequantised_model(tmp_path, case):
    found, expected = (
        sfumato.load(folder).evaluate(INPUTS)["logits"]
        for folder in write_both(tmp_path, *CASES[case])
    )
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("case", "options", "error"),
    [
        ("fp8", {}, 1e-4),
        ("gptq", {}, 1e-4),
        ("gptq in another order", {}, 1e-4),
        ("gptq v2 of 8 bits", {"dtype": "bf16"}, 0.3),
        ("gptq of 3 bits for whole rows", {"disable": ["fusion"]}, 1e-4),
        ("awq", {"dtype": "f16", "target": "310p"}, 0.05),
        ("awq", {"dtype": "f16", "quantize": "w8a8"}, 0.5),
        ("fp8", {"dtype": "f16", "target": "950"}, 0.05),
    ],
    ids=str,
)
def test_the_chip_widens_the_stored_codes(tmp_path, case, options, error):
    codes, floats = write_both(tmp_path, *CASES[case])
    result = sfumato.compile(codes, **options).run(INPUTS, verify=True)
    assert any("codes" in kernel.name for kernel in result.report.kernels)
    expected = sfumato.load(floats).evaluate(INPUTS)["logits"]
    np.testing.assert_allclose(result.outputs["logits"], expected, atol=error)


def test_a_bias_of_zeros_is_passed_over_and_any_other_refused(tmp_path):
    key = "model.layers.0.mlp.up_proj.bias"
    codes, _ = write_both(tmp_path, "qwen3", GPTQ, {key: np.zeros(192, np.float16)})
    assert sfumato.load(codes).weights.check() == []
    codes, _ = write_both(tmp_path, "qwen3", GPTQ, {key: np.ones(192, np.float16)})
    with pytest.raises(sfumato.InputError, match=f"has the tensor '{key}'"):
        sfumato.load(codes).weights.check()


def test_groups_that_contradict_the_config_are_refused(tmp_path):
    key = "model.layers.0.mlp.up_proj.g_idx"
    codes, _ = write_both(tmp_path, "qwen3", GPTQ, {key: np.arange(128, dtype=np.int32) % 4})
    with pytest.raises(sfumato.InputError, match=f"'{key}' does not agree with the group_size"):
        sfumato.load(codes).evaluate(INPUTS)


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"quant_method": "bitsandbytes"}, "quant_method"),
        (GPTQ | {"bits": 5}, "bits"),
        (GPTQ | {"checkpoint_format": "marlin"}, "checkpoint_format"),
        (GPTQ | {"dynamic": {"-:.*gate": {}}}, "dynamic"),
        (AWQ | {"version": "gemv"}, "version"),
        (AWQ | {"modules_to_not_convert": ["("]}, "modules_to_not_convert"),
        (FP8 | {"activation_scheme": "static"}, "activation_scheme"),
        (FP8 | {"weight_block_size": None}, "weight_block_size"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_another_format_is_refused_by_name(tmp_path, settings, key):
    folder = save_checkpoint(tmp_path, CONFIGS["qwen3"] | {"quantization_config": settings}, {})
    with pytest.raises(sfumato.InputError, match=f"quantization_config.{key} is"):
        sfumato.load(folder)
