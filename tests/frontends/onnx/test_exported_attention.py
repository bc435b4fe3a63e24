"""Attention as exporters spell it, against onnxruntime."""

import numpy as np
import pytest
from graphs import causal, kernel_names
from onnx_models import make_model, node, normal, reference

import sfumato

LOWEST = np.finfo(np.float32).min


def sdpa(inputs, masking, constants, guard=True, kv_heads=2):
    """torch's export: heads are split off and repeated, and both operands carry the scale's root."""
    nodes = [
        *(node("Reshape", f"{x} split", f"{x}4") for x in "qkv"),
        *(node("Transpose", f"{x}4", f"{x}h", perm=[0, 2, 1, 3]) for x in "qkv"),
        *(node("Unsqueeze", f"{x}h two", f"{x}5") for x in "kv"),
        *(node("Expand", f"{x}5 repeats", f"{x}e") for x in "kv"),
        node("Shape", "qh", "heads"),
        *(node("Reshape", f"{x}e heads", f"{x}r") for x in "kv"),
        node("Transpose", "kr", "kt", perm=[0, 1, 3, 2]),
        node("Mul", "qh root", "qs"),
        node("Mul", "kt root", "ks"),
        node("MatMul", "qs ks", "scores"),
        *masking,
        node("Softmax", "masked", "p", axis=-1),
        node("IsNaN", "p", "nan"),
        node("Where", "nan zero p", "safe"),
        node("MatMul", f"{'safe' if guard else 'p'} vr", "o"),
        node("Transpose", "o", "ot", perm=[0, 2, 1, 3]),
        node("Reshape", "ot joined"),
    ]
    shared = {
        "split": np.array([0, 0, -1, 16]),
        "joined": np.array([0, 0, -1]),
        "two": np.array([2]),
        "repeats": np.array([1, 1, 8 // kv_heads, 1, 1]),
        "root": np.float32(0.5),
        "zero": np.float32(0),
    }
    return make_model(nodes, inputs, {**shared, **constants})


def tokens(batch, count):
    return {
        "q": normal(batch, count, 128),
        "k": normal(batch, count, 32),
        "v": normal(batch, count, 32, seed=1),
    }


def check(model, inputs, **options):
    result = sfumato.compile(model, **options).run(inputs)
    np.testing.assert_allclose(result.outputs["y"], reference(model, inputs)["y"], atol=2e-5)
    assert "flash_attention" in kernel_names(result.report)
    return result.report


def unmasked_macs(batch, count):
    return batch * 8 * count * count * 32


ADDED = [node("Add", "scores mask", "masked")]
PADDED = [
    node("And", "causal real", "both"),
    node("Where", "both zero fill", "mask"),
    *ADDED,
]


@pytest.mark.parametrize("guard", [True, False])
@pytest.mark.parametrize("fill", [-np.inf, LOWEST])
def test_rows_that_are_all_masked_get_what_onnxruntime_gives(fill, guard):
    """Zeros with the guard, NaN without it, and the mean of all the values if the mask is finite."""
    x = {**tokens(2, 70), "real": np.arange(70) >= np.array([0, 9]).reshape(2, 1, 1, 1)}
    model = sdpa(x, PADDED, {"causal": causal(70, 70), "fill": np.float32(fill)}, guard)
    check(model, x)


@pytest.mark.parametrize(
    ("masking", "mask"),
    [
        (ADDED, np.where(causal(700, 700), 0, LOWEST).astype(np.float32)[None, None]),
        (
            ADDED,
            np.where(causal(700, 700) & ~np.tri(700, k=-99, dtype=bool), 0, -np.inf).astype(
                np.float32
            ),
        ),
        ([node("Where", "mask never scores", "masked")], ~causal(700, 700)),
    ],
)
@pytest.mark.quick_cases(1)
def test_a_constant_band_is_never_loaded_and_its_outside_is_skipped(masking, mask):
    x = tokens(1, 700)
    model = sdpa(x, masking, {"mask": mask, "never": np.float32(-np.inf)})
    report = check(model, x)
    assert report.macs < 0.6 * unmasked_macs(1, 700)
    assert kernel_names(report)[-1] == "flash_attention"
    assert not sfumato.load(model).weights


@pytest.mark.slow
def test_a_causal_mask_that_is_built_from_ranges_serves_any_length():
    masking = [
        node("Gather", "heads place", "count"),
        node("Range", "first count one", "positions"),
        node("Unsqueeze", "positions last", "rows"),
        node("LessOrEqual", "positions rows", "causal"),
        *PADDED,
    ]
    types = {name: (np.float32, ["b", "n", x.shape[2]]) for name, x in tokens(1, 1).items()}
    constants = {
        "place": np.int64(2),
        "first": np.int64(0),
        "one": np.int64(1),
        "last": np.array([1]),
    }
    model = sdpa(
        {**types, "real": (bool, ["b", 1, 1, "n"])},
        masking,
        {**constants, "fill": np.float32(-np.inf)},
    )
    for count in (1, 33, 600):
        report = check(model, {**tokens(2, count), "real": normal(2, 1, 1, count) > -1})
    assert report.macs < 0.6 * unmasked_macs(2, 600)


DOCUMENTS = np.arange(800) // 170


@pytest.mark.parametrize("fill", [-np.inf, LOWEST])
@pytest.mark.parametrize(
    "visible", [causal(800, 800), DOCUMENTS[:, None] == DOCUMENTS, np.arange(800)[None] < 300]
)
@pytest.mark.quick_cases(1)
def test_what_a_mask_that_is_data_hides_is_skipped_too(visible, fill):
    x = {**tokens(1, 800), "mask": np.where(visible, normal(*visible.shape), np.float32(fill))}
    assert check(sdpa(x, ADDED, {}), x).macs < 0.6 * unmasked_macs(1, 800)


def test_a_finite_mask_over_a_whole_row_hides_nothing_of_it():
    visible = causal(800, 800) & (np.arange(800) >= 100)
    x = {**tokens(1, 800), "mask": np.where(visible, 0, LOWEST).astype(np.float32)}
    check(sdpa(x, ADDED, {}), x)


def test_a_bool_input_of_the_attention_operation_is_skipped():
    x = {name: normal(1, 8, 800, 16, seed=seed) for seed, name in enumerate("qkv")}
    x["mask"] = causal(800, 800)
    assert check(make_model([node("Attention", "q k v mask")], x), x).macs < 0.6 * unmasked_macs(
        1, 800
    )


def test_weights_that_are_an_output_too_are_stored():
    x = {"q": normal(2, 9, 8), "kt": normal(2, 8, 11), "v": normal(2, 11, 4)}
    nodes = [node("MatMul", "q kt", "s"), node("Softmax", "s", "p"), node("MatMul", "p v")]
    model = make_model(nodes, x, outputs=("y", "p"))
    outputs = sfumato.compile(model).run(x).outputs
    for name, expected in reference(model, x).items():
        np.testing.assert_allclose(outputs[name], expected, atol=1e-5)
