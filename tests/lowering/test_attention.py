"""Flash, grouped-query, split and paged attention against float64 NumPy."""

import ml_dtypes
import numpy as np
import pytest
from graphs import attention, causal, graph_model, kernel_names, softmax, type_of
from onnx_models import normal, pipeline_with
from random_attention import check_attention

import sfumato
from sfumato.lowering import GraphToTilePass

TOLERANCES = {np.float32: 2e-5, np.float16: 3e-3, ml_dtypes.bfloat16: 3e-2}


def operands(batch, heads, kv_heads, queries, keys, size, width=None, dtype=np.float16):
    return {
        "q": normal(batch, heads, queries, size, dtype=dtype),
        "k": normal(batch, kv_heads, keys, size, dtype=dtype, seed=1),
        "v": normal(batch, kv_heads, keys, width or size, dtype=dtype, seed=2),
    }


def attention_model(inputs, keys="all", scale=0.125, result=None):
    names = ", ".join(f"%{name}" for name in inputs)
    result = result or type_of(
        np.empty((*inputs["q"].shape[:3], inputs["v"].shape[3]), inputs["q"].dtype)
    )
    return graph_model(inputs, f"%y = graph.attention {names} scale {scale} keys {keys} : {result}")


def tiled(queries, keys):
    return {"pipeline": pipeline_with(GraphToTilePass(attention_tile=(queries, keys)))}


def assert_close(result, expected):
    y = result.outputs["y"]
    tolerance = TOLERANCES[y.dtype.type]
    np.testing.assert_allclose(y.astype(np.float64), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("keys", ["all", "causal"])
@pytest.mark.parametrize(
    "shape",
    [
        (1, 1, 1, 1, 2, 1),
        (2, 3, 3, 33, 47, 24, 40),
        (1, 8, 2, 130, 130, 64),
        (1, 4, 1, 300, 1100, 128),
        (3, 32, 2, 4, 200, 32),
        (1, 40, 1, 40, 20, 16),
        (1, 2, 1, 17, 70, 576, 512),
    ],
)
@pytest.mark.quick_cases(4)
def test_shapes_with_tails_are_one_kernel(shape, keys):
    x = operands(*shape)
    result = sfumato.compile(attention_model(x, keys)).run(x)
    assert_close(result, attention(*x.values(), 0.125, keys == "all" or causal(*shape[3:5])))
    assert {name.removesuffix("_parts") for name in kernel_names(result.report)} == {
        "flash_attention"
    }


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
@pytest.mark.parametrize("disable", [[], ["double-buffer"], ["fusion", "superkernel"]])
@pytest.mark.quick_cases(2)
def test_types_and_switches(dtype, disable):
    x = operands(2, 4, 2, 150, 1200, 48, dtype=dtype)
    result = sfumato.compile(attention_model(x, "causal"), disable=disable).run(x)
    assert_close(result, attention(*x.values(), 0.125, causal(150, 1200)))


def test_one_program_serves_prefill_and_decode():
    types = {"q": "f16[b, 6, n, 32]", "k": "f16[b, 2, t, 32]", "v": "f16[b, 2, t, 32]"}
    program = sfumato.compile(attention_model(types, "causal", result="f16[b, 6, n, 32]"))
    for batch, queries, keys in [
        (1, 1, 1),
        (1, 1, 5000),
        (3, 2, 1025),
        (2, 300, 300),
        (1, 9, 4),
        (30, 1, 70),
    ]:
        x = operands(batch, 6, 2, queries, keys, 32)
        assert_close(program.run(x), attention(*x.values(), 0.125, causal(queries, keys)))


@pytest.mark.parametrize("shape", [(2, 1, 1, 90), (2, 1, 70, 90), (4, 70, 90), (70, 1)])
@pytest.mark.parametrize("kind", ["bool", "additive"])
@pytest.mark.quick_cases(2)
def test_masks_of_any_broadcast(kind, shape):
    x, bias = operands(2, 4, 2, 70, 90, 32), normal(*shape, dtype=np.float16)
    visible = bias > -0.5
    x["mask"] = visible if kind == "bool" else np.where(visible, bias, np.float16(-np.inf))
    result = sfumato.compile(attention_model(x, "causal"), **tiled(32, 32)).run(x)
    expected = attention(
        x["q"], x["k"], x["v"], 0.125, visible & causal(70, 90), bias * (kind != "bool")
    )
    assert_close(result, expected)


def test_large_scores_stay_finite():
    x = operands(1, 2, 2, 40, 100, 64)
    x["q"] *= 300
    result = sfumato.compile(attention_model(x, scale=40.0), **tiled(32, 32)).run(x)
    assert_close(result, attention(*x.values(), 40.0))


def test_a_nan_in_a_query_spoils_only_its_own_row():
    x = operands(1, 1, 1, 20, 50, 16)
    x["q"][0, 0, 3, 0] = np.nan
    y = sfumato.compile(attention_model(x), **tiled(16, 16)).run(x).outputs["y"]
    assert np.isnan(y).any(axis=3).ravel().tolist() == [row == 3 for row in range(20)]


def test_a_first_block_that_is_all_masked_leaves_no_nan():
    """vllm issue 48364: -inf less -inf in the online softmax."""
    x = operands(1, 1, 1, 1, 17, 16)
    x["v"][:, :, 16] = 5
    x["mask"] = np.array([-np.inf] * 16 + [0], np.float16)
    y = sfumato.compile(attention_model(x), **tiled(16, 16)).run(x).outputs["y"]
    assert (y == 5).all()


def test_a_causal_mask_skips_the_blocks_beyond_it():
    x = operands(1, 8, 2, 2048, 2048, 64)
    full, half = (sfumato.compile(attention_model(x, keys)).time() for keys in ("all", "causal"))
    assert half.macs < 0.53 * full.macs
    assert half.time_us < 0.75 * full.time_us


def test_the_workspace_does_not_grow_with_the_square_of_the_sequence():
    types = {"q": "f16[1, 8, n, 64]", "k": "f16[1, 2, n, 64]", "v": "f16[1, 2, n, 64]"}
    program = sfumato.compile(attention_model(types, "causal", result="f16[1, 8, n, 64]"))
    assert program.time({"n": 2048}).workspace_bytes == program.time({"n": 512}).workspace_bytes


def test_heads_that_share_keys_load_them_once():
    shared, own = (
        sfumato.compile(attention_model(operands(6, 16, n, 1, 512, 128))).time() for n in (4, 16)
    )
    assert shared.gm_bytes < 0.3 * own.gm_bytes


def test_a_long_context_is_split_between_the_cores():
    x = operands(1, 4, 1, 1, 9001, 128)
    result = sfumato.compile(attention_model(x)).run(x)
    assert_close(result, attention(*x.values(), 0.125))
    assert result.report.kernels[0].blocks > 8
    assert (
        result.report.time_us
        < 0.4 * sfumato.compile(attention_model(x), **tiled(16, 1024)).time().time_us
    )


S = "f32[2, 3, 50, 70]"
ROW = "f32[2, 3, 50, 1]"
DISTANCE = np.arange(70) - np.arange(50)[:, None]
POSITIONS = """
  %j = graph.iota : i32[70]
  %count = graph.iota : i32[50]
  %i = graph.reshape %count : i32[50, 1]
  %distance = graph.sub %j, %i : i32[50, 70]
  %never = graph.splat -inf : f32[]"""
SOFTMAX = f"%p = graph.softmax %t axis 3 : {S}"
VARIANTS = {
    "soft cap": (
        f"""%c = graph.splat 3.0 : f32[]
        %d = graph.div %s, %c : {S}
        %h = graph.tanh %d : {S}
        %t = graph.mul %h, %c : {S}
        {SOFTMAX}""",
        lambda s, x: softmax(np.tanh(s / 3) * 3),
    ),
    "sliding window": (
        f"""{POSITIONS}
        %back = graph.splat -9 : i32[]
        %ahead = graph.splat 3 : i32[]
        %recent = graph.less %back, %distance : bool[50, 70]
        %earlier = graph.less_equal %distance, %ahead : bool[50, 70]
        %both = graph.min %recent, %earlier : bool[50, 70]
        %t = graph.where %both, %s, %never : {S}
        {SOFTMAX}""",
        lambda s, x: softmax(np.where((DISTANCE > -9) & (DISTANCE <= 3), s, -np.inf)),
    ),
    "alibi": (
        f"""{POSITIONS}
        %far = graph.cast %distance : f32[50, 70]
        %bias = graph.mul %far, %head : f32[3, 50, 70]
        %t = graph.add %s, %bias : {S}
        {SOFTMAX}""",
        lambda s, x: softmax(s + DISTANCE * x["head"]),
    ),
    "a mask that is no line": (
        f"""{POSITIONS}
        %away = graph.abs %distance : i32[50, 70]
        %near = graph.less_equal %away, %i : bool[50, 70]
        %t = graph.where %near, %s, %never : {S}
        {SOFTMAX}""",
        lambda s, x: softmax(np.where(abs(DISTANCE) <= np.arange(50)[:, None], s, -np.inf)),
    ),
    "sinks": (
        f"""%m = graph.reduce %s kind max axis 3 : {ROW}
        %top = graph.max %m, %head : {ROW}
        %d = graph.sub %s, %top : {S}
        %e = graph.exp %d : {S}
        %l = graph.reduce %e kind sum axis 3 : {ROW}
        %ds = graph.sub %head, %top : {ROW}
        %es = graph.exp %ds : {ROW}
        %all = graph.add %l, %es : {ROW}
        %p = graph.div %e, %all : {S}""",
        lambda s, x: np.exp(s) / (np.exp(s).sum(3, keepdims=True) + np.exp(x["head"])),
    ),
    "dropout": (
        f"""%w = graph.softmax %s axis 3 : {S}
        %p = graph.mul %kept, %w : {S}""",
        lambda s, x: softmax(s) * x["kept"],
    ),
    "causal sigmoid": (
        f"""{POSITIONS}
        %zero = graph.splat 0 : i32[]
        %nothing = graph.splat 0.0 : f32[]
        %later = graph.less %zero, %distance : bool[50, 70]
        %g = graph.sigmoid %s : {S}
        %p = graph.where %later, %nothing, %g : {S}""",
        lambda s, x: np.where(DISTANCE > 0, 0, 1 / (1 + np.exp(-s))),
    ),
    "normalised squares": (
        f"""%g = graph.mul %s, %s : {S}
        %l = graph.reduce %g kind sum axis 3 : {ROW}
        %p = graph.div %g, %l : {S}""",
        lambda s, x: s**2 / (s**2).sum(3, keepdims=True),
    ),
}


def variant(body):
    x = operands(2, 3, 3, 50, 70, 8, dtype=np.float32)
    x |= {"head": normal(3, 1, 1) / 4, "kept": normal(50, 70), "gate": normal(2, 50, 3, 8)}
    model = graph_model(
        x,
        f"""%kt = graph.transpose %k order [0, 1, 3, 2] : f32[2, 3, 8, 70]
        %s = graph.matmul %q, %kt : {S}
        {body}
        %o = graph.matmul %p, %v : f32[2, 3, 50, 8]
        %heads_last = graph.transpose %o order [0, 2, 1, 3] : f32[2, 50, 3, 8]
        %y = graph.mul %heads_last, %gate : f32[2, 50, 3, 8]""",
    )
    return x, model, x["q"].astype(np.float64) @ x["k"].swapaxes(2, 3)


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.parametrize("tiles", [None, (32, 32)])
@pytest.mark.quick_cases(5)
def test_variants_spelt_in_primitives_are_one_kernel(name, tiles):
    body, weights = VARIANTS[name]
    x, model, scores = variant(body)
    result = sfumato.compile(model, **(tiled(*tiles) if tiles else {})).run(x)
    assert_close(result, (weights(scores, x) @ x["v"]).swapaxes(1, 2) * x["gate"])
    assert kernel_names(result.report) == ["flash_attention"]


def test_weights_that_one_pass_cannot_give_stay_in_separate_kernels():
    x, model, scores = variant(
        f"""%w = graph.softmax %s axis 3 : {S}
        %p = graph.sqrt %w : {S}"""
    )
    result = sfumato.compile(model).run(x)
    assert_close(result, (np.sqrt(softmax(scores)) @ x["v"]).swapaxes(1, 2) * x["gate"])
    assert "flash_attention" not in kernel_names(result.report)


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.quick_cases(3)
def test_random_attention(seed):
    check_attention(seed)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_the_rounding_of_a_few_weights_cancels(dtype):
    x = operands(2, 3, 3, 40, 6, 16, dtype=dtype)
    x["v"][:] = 1000
    y = sfumato.compile(attention_model(x, result="f32[2, 3, 40, 16]")).run(x).outputs["y"]
    np.testing.assert_allclose(y, 1000, rtol=1e-6)


def test_keys_are_split_from_513_on_where_the_join_is_there_anyway(examples):
    program = sfumato.compile(examples / "decode_attention.mlir", cores=24)
    whole, split = (program.time({"batch": 1, "cached": keys}).kernels for keys in (512, 513))
    assert len(whole) == len(split) == 2
    assert whole[0].blocks == 8 < split[0].blocks
