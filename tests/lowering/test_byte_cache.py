"""Paged attention on a cache of i8, and on one cache that holds both keys and values."""

import numpy as np
import pytest
from graphs import attention, causal, graph_model

import sfumato

BLOCK = 128


def step_model(heads, kv_heads, size, width, is_shared, window=""):
    cache = f"f32[blocks, {BLOCK}, {kv_heads}, {size}]"
    rows = f"f32[b, s, {kv_heads}, {size}]"
    inputs = {"q": f"f32[b, {heads}, s, {size}]", "slots": "i32[b, s]", "table": "i32[b, entries]"}
    inputs |= {"lengths": "i32[b]", "k": rows, "keys": cache}
    body = f"%new_keys = graph.scatter %keys, %slots, %k : {cache}\n"
    states = {"new_keys": ', model.updates = "keys"'}
    if not is_shared:
        inputs |= {"v": rows, "values": cache}
        body += f"%new_values = graph.scatter %values, %slots, %v : {cache}\n"
        states["new_values"] = ', model.updates = "values"'
    operands = f"%q, %new_keys, %{list(states)[-1]}, %table, %lengths"
    body += (
        f"%y = graph.paged_attention {operands} scale 0.1 {window} : f32[b, {heads}, s, {width}]"
    )
    return graph_model(inputs, body, " ".join(["y", *states]), states)


def rounded_rows(x):
    scales = np.abs(x).max(-1, keepdims=True) / np.float32(127)
    return np.rint(x / scales) * scales.astype(np.float64)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("heads", "kv_heads", "size", "width", "is_shared", "kv_dtype", "target"),
    [
        (4, 2, 64, 64, False, "i8", "950"),
        (4, 2, 64, 64, False, "i8", "910b2"),
        (3, 3, 24, 24, False, "i8", "910b2"),
        (32, 1, 96, 64, True, "i8", "910b2"),
        (40, 1, 96, 64, True, None, "910b2"),
        (4, 1, 576, 512, True, "i8", "910b2"),
    ],
)
def test_a_prefill_and_a_step_agree_with_numpy(
    heads, kv_heads, size, width, is_shared, kv_dtype, target
):
    """The step's context is long enough to be split, and its first key draws most attention."""
    model = step_model(heads, kv_heads, size, width, is_shared)
    session = sfumato.compile(model, kv_dtype=kv_dtype, target=target).session()
    generator = np.random.default_rng(0)
    length = 700
    q = generator.standard_normal((2, heads, length, size), np.float32) + 1
    k, v = generator.standard_normal((2, 2, length, kv_heads, size), np.float32)
    k[:, 0] = 64 / size
    table = generator.permutation(12).reshape(2, 6)
    slots = table[:, np.arange(length) // BLOCK] * BLOCK + np.arange(length) % BLOCK

    exact = rounded_rows if kv_dtype else np.float64
    keys, values = (
        np.repeat(exact(x).swapaxes(1, 2), heads // kv_heads, 1) for x in (k, k if is_shared else v)
    )
    expected = attention(exact(q), keys, values[..., :width], 0.1, causal(length, length))
    for new in (slice(0, length - 1), slice(length - 1, length)):
        inputs = {"q": q[:, :, new], "k": k[:, new], "slots": slots[:, new], "table": table}
        inputs |= {"lengths": np.full(2, new.stop)} | ({} if is_shared else {"v": v[:, new]})
        found = session.run(inputs, {"blocks": 12}).outputs["y"]
        np.testing.assert_allclose(found, expected[:, :, new], atol=5e-3 if kv_dtype else 1e-4)


@pytest.mark.slow
def test_bytes_speed_a_long_step_up():
    model = step_model(32, 8, 128, 128, is_shared=False)
    dims = {"b": 8, "s": 1, "entries": 16, "blocks": 128}
    wide, narrow = (
        sfumato.compile(model, dtype="bf16", kv_dtype=kv_dtype).time(dims)
        for kv_dtype in (None, "i8")
    )
    assert narrow.hbm_bytes < 0.55 * wide.hbm_bytes
    assert narrow.time_us < wide.time_us


def test_other_types_and_models_without_a_cache_are_refused():
    model = graph_model({"x": "f32[4]"}, "%y = graph.exp %x : f32[4]")
    with pytest.raises(sfumato.InputError, match="the model has no paged attention"):
        sfumato.compile(model, kv_dtype="i8")
    with pytest.raises(sfumato.InputError, match="cannot store the cache as 'f8'; use i8"):
        sfumato.compile(model, kv_dtype="f8")
