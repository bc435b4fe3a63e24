"""The operations that onnxruntime's optimiser and quantisers write, against onnxruntime."""

import numpy as np
import pytest
from onnx_models import assert_computes, assert_imports, make_model, node, normal

import sfumato

LENGTHS = np.array([5, 2], np.int32)


def fused(op, inputs, constants=None, operands=None, outputs="y", **attributes):
    operands = operands or " ".join([*inputs, *(constants or {})])
    own = node(op, operands, outputs, domain="com.microsoft", **attributes)
    return make_model([own], inputs, constants, outputs.replace("_", "").split()), inputs


@pytest.mark.parametrize("op", ["BiasGelu", "FastGelu"])
def test_gelu_with_a_bias(op):
    assert_imports(*fused(op, {"x": normal(2, 5, 8)}, {"b": normal(8)}))


def test_gelu_and_the_simplified_norm():
    inputs = {"x": normal(2, 5, 8)}
    assert_imports(*fused("Gelu", inputs))
    norm = node("SimplifiedLayerNormalization", "x s", axis=-1, epsilon=0.1)
    assert_imports(make_model([norm], inputs, {"s": normal(8)}), inputs)


def test_an_integer_matmul_that_gives_floats():
    rng = np.random.default_rng(0)
    inputs = {"a": rng.integers(0, 128, (5, 40), np.uint8)}
    scales = {"a_scale": np.float32([0.1]), "b_scale": np.abs(normal(6))}
    zeros = {"a_zero": np.uint8([60]), "b_zero": np.zeros(6, np.int8)}
    constants = {"b": rng.integers(-64, 64, (40, 6), np.int8), **scales, **zeros, "bias": normal(6)}
    assert_computes(*fused("MatMulIntegerToFloat", inputs, constants))


def test_fused_matmuls_and_convolutions():
    assert_imports(*fused("QuickGelu", {"x": normal(9)}, alpha=1.3))
    operands = {"a": normal(4, 2, 3), "b": normal(2, 5, 4)}
    assert_imports(*fused("FusedMatMul", operands, transA=1, transB=1, transBatchA=1, alpha=0.5))
    settings = {"activation": "LeakyRelu", "activation_alpha": 0.2}
    assert_imports(*fused("FusedGemm", {"a": normal(3, 4), "b": normal(4, 5)}, **settings))
    image = {
        "x": normal(1, 3, 6, 6),
        "w": normal(4, 3, 3, 3),
        "b": normal(4),
        "z": normal(1, 4, 4, 4),
    }
    assert_imports(*fused("FusedConv", image, activation="Clip", activation_params=[0.0, 2.0]))


@pytest.mark.parametrize("op", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
def test_skip_norms(op):
    constants = {"gamma": normal(8), "beta": normal(8, seed=1), "bias": normal(8, seed=2)}
    if "Simplified" in op:
        del constants["beta"]
    inputs = {"x": normal(2, 5, 8), "skip": normal(2, 5, 8, seed=1)}
    assert_imports(*fused(op, inputs, constants, outputs="y _ _ sum", epsilon=0.1))


def test_the_embedding_norm_counts_its_mask():
    ids = np.arange(10, dtype=np.int32).reshape(2, 5)
    inputs = {"ids": ids, "kinds": ids % 2, "mask": (ids % 5 < LENGTHS[:, None]).astype(np.int32)}
    tables = {"words": normal(10, 8), "places": normal(7, 8), "segments": normal(2, 8)}
    constants = {**tables, "gamma": normal(8), "beta": normal(8, seed=1)}
    operands = "ids kinds words places segments gamma beta mask"
    assert_computes(*fused("EmbedLayerNormalization", inputs, constants, operands, "y lengths sum"))


MASKS = {
    "ends": LENGTHS,
    "ends and starts": np.array([5, 4, 0, 2], np.int32),
    "keys": (np.arange(5) < LENGTHS[:, None]).astype(np.int32),
    "pairs": np.broadcast_to(np.tri(5, dtype=np.int32), (2, 5, 5)).copy(),
}


@pytest.mark.parametrize(("mask", "unidirectional"), [*((x, 0) for x in MASKS), ("keys", 1)])
def test_attention_with_each_kind_of_mask(mask, unidirectional):
    inputs = {"x": normal(2, 5, 8), "mask": MASKS[mask], "added": normal(2, 2, 5, 5)}
    constants = {"w": normal(8, 28) / 3, "b": normal(28)}
    settings = {"num_heads": 2, "qkv_hidden_sizes": [8, 8, 12], "unidirectional": unidirectional}
    assert_imports(*fused("Attention", inputs, constants, "x w b mask _ added", **settings))


def test_attention_with_a_past():
    inputs = {"x": normal(2, 3, 8), "past": normal(2, 2, 2, 4, 4)}
    constants = {"w": normal(8, 24) / 3, "b": normal(24)}
    settings = {"num_heads": 2, "unidirectional": 1}
    assert_computes(*fused("Attention", inputs, constants, "x w b _ past", "y present", **settings))


def test_multi_head_attention():
    inputs = {"q": normal(2, 3, 8), "k": normal(2, 5, 8), "v": normal(2, 5, 12), "b": normal(28)}
    assert_imports(*fused("MultiHeadAttention", {**inputs, "mask": MASKS["keys"]}, num_heads=2))
    ready = {"q": normal(2, 3, 8), "k": normal(2, 2, 5, 4), "v": normal(2, 2, 5, 4, seed=1)}
    assert_imports(*fused("MultiHeadAttention", ready, num_heads=2, scale=0.3))
    steps = {name: normal(2, 3, 8, seed=seed) for seed, name in enumerate("qkv")}
    steps |= {"pk": normal(2, 2, 4, 4), "pv": normal(2, 2, 4, 4, seed=1)}
    settings = {"num_heads": 2, "unidirectional": 1}
    operands = "q k v _ _ _ pk pv"
    assert_computes(
        *fused("MultiHeadAttention", steps, None, operands, "y keys values", **settings)
    )


def angles(half):
    return {"cos": np.cos(normal(20, half)), "sin": np.sin(normal(20, half))}


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(interleaved):
    for x, settings in (
        (normal(2, 3, 16), {}),
        (normal(2, 2, 3, 8), {}),
        (normal(2, 3, 32), {"num_heads": 2, "rotary_embedding_dim": 8}),
    ):
        for positions in (np.array([4]), np.array([[0, 1, 2], [9, 7, 5]])):
            inputs = {"x": x, "positions": positions}
            assert_imports(
                *fused("RotaryEmbedding", inputs, angles(4), interleaved=interleaved, **settings)
            )


def grouped(tokens, cached, lengths, total, is_packed=False, **attributes):
    batch = len(lengths)
    inputs = {"q": normal(batch, tokens, 128 if is_packed else 64)}
    if not is_packed:
        inputs |= {"k": normal(batch, tokens, 32), "v": normal(batch, tokens, 32, seed=1)}
    inputs |= {"pk": normal(batch, 2, cached, 16), "pv": normal(batch, 2, cached, 16, seed=1)}
    inputs |= {"last": np.array(lengths, np.int32) - 1, "total": np.array(total, np.int32)}
    operands = f"q {'_ _' if is_packed else 'k v'} pk pv last total"
    operands += " cos sin" if attributes.get("do_rotary") else ""
    heads = {"num_heads": 4, "kv_num_heads": 2}
    return fused(
        "GroupQueryAttention", inputs, angles(8), operands, "y keys values", **heads, **attributes
    )


@pytest.mark.parametrize(
    "settings",
    [{}, {"do_rotary": 1}, {"local_window_size": 3}, {"softcap": 2.0, "is_packed": True}],
    ids=str,
)
def test_group_query_attention(settings):
    assert_imports(*grouped(5, 0, [5, 5], 5, **settings))
    assert_imports(*grouped(1, 6, [7, 3], 7, **settings))
    assert_imports(*grouped(3, 12, [8], 8, **settings))


def test_group_query_attention_runs():
    assert_computes(*grouped(1, 6, [7, 3], 7, do_rotary=1, rotary_interleaved=1))


def few_bits(depth, block, bits=4, has_zeros=True):
    rng = np.random.default_rng(0)
    blocks = -(-depth // block)
    constants = {
        "codes": rng.integers(0, 256, (24, blocks, block * bits // 8), np.uint8),
        "scales": normal(24, blocks) / 9,
    }
    if has_zeros:
        constants["zeros"] = rng.integers(0, 256, (24, -(-blocks * bits // 8)), np.uint8)
    settings = {"K": depth, "N": 24, "bits": bits, "block_size": block}
    return fused("MatMulNBits", {"x": normal(2, 3, depth)}, constants, **settings)


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(
    ("depth", "block", "bits", "stays_narrow"),
    [
        (384, 128, 4, True),
        (512, 256, 4, True),
        (64, 32, 8, True),
        (64, 16, 4, False),
        (70, 32, 4, False),
    ],
)
def test_weights_of_few_bits(depth, block, bits, stays_narrow, has_zeros):
    model, inputs = few_bits(depth, block, bits, has_zeros)
    assert ("graph.widen_groups" in str(sfumato.load(model).module)) == stays_narrow
    assert_imports(model, inputs)


def test_four_bits_are_widened_on_the_chip():
    assert_computes(*few_bits(384, 128))


def test_a_dynamically_quantised_matmul():
    weights = np.random.default_rng(0).integers(-60, 60, (16, 8), np.int8)
    constants = {"w": weights, "scale": normal(8), "zero": np.zeros(8, np.int8), "b": normal(8)}
    assert_imports(*fused("DynamicQuantizeMatMul", {"x": normal(3, 16)}, constants))


def test_an_input_that_is_not_implemented_is_refused_by_name():
    inputs = {"q": normal(1, 3, 8), "k": normal(1, 3, 8), "v": normal(1, 3, 8), "n": np.int32(1)}
    model, _ = fused("MultiHeadAttention", inputs, None, "q k v _ _ _ _ _ n", num_heads=2)
    with pytest.raises(sfumato.InputError, match="its input past_sequence_length is not supported"):
        sfumato.load(model)
