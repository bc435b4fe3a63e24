"""Paged attention and the cache write, which tensor values steer."""

import numpy as np
import pytest
from graphs import attention, causal, graph_model, kernel_names, type_of
from onnx_models import normal, pipeline_with

import sfumato
from sfumato.lowering import GraphToTilePass


def paged_model(x):
    body = (
        f"%y = graph.paged_attention %q, %k, %v, %table, %lengths scale 0.125 : {type_of(x['q'])}"
    )
    return graph_model(x, body)


def scattered(lengths, block, heads=4, kv_heads=2, queries=1, size=32):
    """Inputs whose unused entries are invalid and whose unused slots are NaN, and the answer."""
    counts = [-(-length // block) for length in lengths]
    order = iter(np.random.default_rng(0).permutation(sum(counts) + 2))
    table = np.full((len(lengths), max(counts) + 1), -1, np.int32)
    caches = np.full((2, sum(counts) + 2, block, kv_heads, size), np.nan, np.float16)
    q = normal(len(lengths), heads, queries, size, dtype=np.float16)
    expected = np.zeros(q.shape)
    for row, length in enumerate(lengths):
        table[row, : counts[row]] = [next(order) for _ in range(counts[row])]
        tokens, at = (
            normal(2, length, kv_heads, size, dtype=np.float16, seed=row),
            np.arange(length),
        )
        caches[:, table[row, at // block], at % block] = tokens
        if length:
            k, v = tokens.swapaxes(1, 2)[:, None]
            expected[row] = attention(q[row, None], k, v, 0.125, causal(queries, length))[0]
    lengths = np.array(lengths, np.int32)
    return {"q": q, "k": caches[0], "v": caches[1], "table": table, "lengths": lengths}, expected


@pytest.mark.parametrize(
    ("lengths", "block", "queries"),
    [
        ([1, 16, 17, 33, 0], 16, 1),
        ([2100, 127, 129], 128, 1),
        ([5000], 16, 1),
        ([70, 3, 1100], 48, 5),
        ([600, 200], 512, 200),
        ([9, 4], 1, 2),
    ],
)
@pytest.mark.quick_cases(2)
def test_each_sequence_has_its_own_blocks_and_length(lengths, block, queries):
    x, expected = scattered(lengths, block, queries=queries)
    model = paged_model(x)
    y = sfumato.compile(model).run(x).outputs["y"]
    np.testing.assert_allclose(y, expected, atol=3e-3, rtol=3e-3)
    np.testing.assert_allclose(model.evaluate(x)["y"], expected, atol=1e-9)


def test_one_program_serves_any_batch_cache_and_table():
    types = {
        "q": "f16[b, 4, n, 32]",
        **dict.fromkeys("kv", "f16[blocks, 16, 2, 32]"),
        "table": "i32[b, entries]",
        "lengths": "i32[b]",
    }
    program = sfumato.compile(paged_model(types))
    for lengths, queries in [([1], 1), ([40, 3000], 1), ([100, 90, 300], 90)]:
        x, expected = scattered(lengths, 16, queries=queries)
        np.testing.assert_allclose(program.run(x).outputs["y"], expected, atol=3e-3, rtol=3e-3)
    short, long = (program.time({"b": 2, "n": 1, "blocks": 64, "entries": n}) for n in (2, 20))
    assert long.macs == 10 * short.macs == 2 * 4 * 320 * 64


@pytest.mark.parametrize("length", [1, 16, 17, 33])
def test_a_loop_over_further_blocks_may_be_empty(length):
    """PTOAS issue 533: the only wait for a load lay in a loop that ran zero times."""
    x, _ = scattered([33], 16)
    x["lengths"][:], x["v"][:] = length, 3
    pipeline = pipeline_with(GraphToTilePass(attention_tile=(16, 16)))
    result = sfumato.compile(paged_model(x), pipeline=pipeline).run(x)
    np.testing.assert_allclose(result.outputs["y"], 3, rtol=1e-3)
    assert result.report.race_check == "clean"


def test_the_unwritten_end_of_the_last_block_is_not_read():
    """vllm pull request 47305: 0 times NaN is NaN."""
    k, v = np.full((2, 4, 16, 1, 16), np.nan, np.float16)
    k[3], k[1, 0] = 1, 1
    v[3], v[1, 0] = np.arange(16)[:, None, None], 16
    x = {"q": np.zeros((1, 1, 1, 16), np.float16), "k": k, "v": v}
    x |= {"table": np.array([[3, 1]], np.int32), "lengths": np.array([17], np.int32)}
    assert (sfumato.compile(paged_model(x)).run(x).outputs["y"] == 8).all()


@pytest.mark.parametrize("entry", [7, -1, 2**20])
def test_an_entry_outside_the_cache_is_a_fault_that_names_it(entry):
    x, _ = scattered([20, 40], 16)
    x["table"][1, 2] = entry
    message = rf"test.mlir:2.*index {entry} is outside an axis of size 7; it is entry \[1, 2\] of input 'table'"
    with pytest.raises(sfumato.Fault, match=message):
        sfumato.compile(paged_model(x)).run(x)


@pytest.mark.parametrize("length", [65, -1])
def test_a_length_that_the_table_cannot_hold_is_a_fault(length):
    x, _ = scattered([20, 40], 16)
    x["lengths"][0] = length
    with pytest.raises(sfumato.Fault, match=rf"index {length} .* entry \[0\] of input 'lengths'"):
        sfumato.compile(paged_model(x)).run(x)


def test_pages_outside_an_attention_are_refused():
    x, _ = scattered([20], 16)
    model = graph_model(x, "%y = graph.pages %k, %table, %lengths : f16[1, 48, 2, 32]")
    with pytest.raises(sfumato.InputError, match=r"test.mlir:2.*only give the keys or values"):
        sfumato.compile(model)


STATE = {"y": ', model.updates = "cache"'}


def write_model(x, attributes=STATE):
    return graph_model(
        x, f"%y = graph.scatter %cache, %slots, %rows : {type_of(x['cache'])}", "y", attributes
    )


def test_a_padding_slot_writes_nothing():
    """vllm-ascend pull request 7506: slot -1 was used as an offset."""
    x = {"cache": np.zeros((2, 16, 64), np.float16), "slots": np.array([5, 6], np.int32)}
    x["rows"] = np.repeat(np.array([[1], [9]], np.float16), 64, axis=1)
    program = sfumato.compile(write_model(x))
    expected = np.zeros((32, 64))
    expected[5] = 1
    y = program.run({**x, "slots": np.array([5, -1], np.int32)}).outputs["y"]
    np.testing.assert_array_equal(y.reshape(32, 64), expected)


@pytest.mark.parametrize("attributes", [STATE, None])
@pytest.mark.parametrize(
    ("slots", "row"), [((70,), (2, 33)), ((3, 5), ()), ((1,), (5000,)), ((), (8,))]
)
def test_a_write_changes_only_its_slots_and_never_the_callers_array(slots, row, attributes):
    chosen = np.random.default_rng(0).permutation(90)[: int(np.prod(slots))].reshape(slots)
    x = {"cache": normal(9, 10, *row), "slots": chosen, "rows": normal(*slots, *row, seed=1)}
    expected = x["cache"].copy()
    expected[chosen // 10, chosen % 10] = x["rows"]
    model = write_model(x, attributes)
    result = sfumato.compile(model).run(x)
    np.testing.assert_array_equal(result.outputs["y"], expected)
    np.testing.assert_array_equal(model.evaluate(x)["y"], expected)
    np.testing.assert_array_equal(x["cache"], normal(9, 10, *row))
    assert (result.report.gm_bytes < x["cache"].nbytes * 2) == (attributes is STATE)


def test_a_state_that_is_read_after_the_write_is_copied():
    x = {"cache": normal(4, 8), "slots": np.array([2]), "rows": normal(1, 8)}
    body = """%y = graph.scatter %cache, %slots, %rows : f32[4, 8]
              %change = graph.sub %y, %cache : f32[4, 8]"""
    change = sfumato.compile(graph_model(x, body, "y change", STATE)).run(x).outputs["change"]
    np.testing.assert_array_equal(change[2], x["rows"][0] - x["cache"][2])


@pytest.mark.parametrize(
    ("slots", "message"),
    [
        ([1, 4], r"index 4 is outside an axis of size 4; it is entry \[1\] of input 'slots'"),
        ([2, 2], "race on gm"),
    ],
)
def test_bad_slots_are_faults(slots, message):
    x = {"cache": normal(4, 8), "slots": np.array(slots), "rows": normal(2, 8)}
    with pytest.raises(sfumato.Fault, match=message):
        sfumato.compile(write_model(x)).run(x)


def test_decoding_sees_what_it_has_just_written(examples):
    model = sfumato.load(examples / "paged_decode.mlir")
    program, generator = sfumato.compile(model), np.random.default_rng(0)
    x = program.random_inputs({"batch": 2, "blocks": 4, "entries": 2})
    x["lengths"] = np.array([129, 7], np.int32)
    x["slots"] = np.array([x["table"][0, 1] * 128, x["table"][1, 0] * 128 + 6], np.int32)
    x["value"] = generator.uniform(500, 600, x["value"].shape).astype(np.float16)
    result, expected = program.run(x), model.evaluate(x)
    for name, array in expected.items():
        np.testing.assert_allclose(result.outputs[name], array, rtol=4e-3, atol=4e-3)
    assert result.report.launches == 1
    assert "copy" not in kernel_names(result.report)


@pytest.mark.parametrize("stop", [sfumato.Fault, KeyboardInterrupt])
def test_a_session_does_not_go_on_from_a_run_that_stopped(examples, stop):
    program = sfumato.compile(examples / "paged_decode.mlir", disable=["superkernel"])
    dims = {"batch": 1, "entries": 1, "blocks": 1}
    everything = program.random_inputs(dims)
    step = {name: x for name, x in everything.items() if name not in ("keys", "values")}
    session = program.session()
    expected = session.run(everything).outputs["y"]

    def interrupt(done, total):
        if stop is KeyboardInterrupt:
            raise KeyboardInterrupt

    with pytest.raises(stop):
        session.run(step | {"table": np.int32([[5]])}, dims, interrupt)
    with pytest.raises(sfumato.InputError, match="may have left 'keys' half written"):
        session.run(step, dims)
    np.testing.assert_array_equal(session.run(everything).outputs["y"], expected)


def test_a_state_that_comes_from_unwritten_bytes_shows_no_values(from_text):
    session = from_text("""
    func.func @main(%sum: !model.tensor<i32[4]>, %x: !model.tensor<i32[4]>) -> (!model.tensor<i32[4]> {model.updates = "sum"}) {
      %next = graph.add %sum, %x : i32[4]
      func.return %next : !model.tensor<i32[4]>
    }""").session()
    session.run({"x": np.int32([1, 2, 3, 4])})
    assert session.states["sum"].tolist() == [-1] * 4
