"""Counters, their bands and recomputed calls keep the values, and their faults are found."""

import re
from functools import cache

import numpy as np
import pytest
from graphs import graph_model
from llamas import reference_logits, write_checkpoint
from onnx_models import normal

import sfumato

BLOCK = """%n{0} = graph.rms_norm %x{0}, %scale epsilon 1.0e-05 : f32[{rows}, 256]
           %x{1} = graph.matmul %n{0}, %w : f32[{rows}, 256]"""


@cache
def chain(rows):
    """Four times a norm and a matmul. `rows` may be a name."""
    body = "\n".join(BLOCK.format(n, n + 1, rows=rows) for n in range(4))
    return graph_model(
        {"x0": f"f32[{rows}, 256]", "scale": "f32[256]", "w": "f32[256, 256]"}, body, "x4"
    )


def chain_inputs(rows):
    return {"x0": normal(rows, 256), "scale": normal(256, seed=1), "w": normal(256, 256) / 16}


def chain_reference(inputs):
    x, scale, w = (array.astype(np.float64) for array in inputs.values())
    for _ in range(4):
        x = x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * scale @ w
    return x


def check_chain(program, rows):
    result = program.run(chain_inputs(rows))
    assert result.report.race_check == "clean"
    expected = chain_reference(chain_inputs(rows))
    np.testing.assert_allclose(result.outputs["x4"], expected, atol=2e-4)
    return result


def test_one_program_counts_rightly_at_every_size():
    counting, meeting = (sfumato.compile(chain("n"), disable=off) for off in ([], ["counter-sync"]))
    assert "raise_counter" in str(counting.module)
    for rows in (1, 17, 200):
        with_counters, with_barriers = (check_chain(x, rows) for x in (counting, meeting))
        np.testing.assert_array_equal(with_counters.outputs["x4"], with_barriers.outputs["x4"])
        assert with_counters.report.time_us < with_barriers.report.time_us


def test_a_block_that_waits_only_for_its_band_reads_the_right_rows():
    program = sfumato.compile(chain(384), cores=24)
    assert re.search(r"raise_counter id %", str(program.module))
    check_chain(program, 384)


@pytest.mark.parametrize(("target", "rows"), [("910b2", 1), ("910b2", 5), ("310p", 1)])
@pytest.mark.quick_cases(1)
def test_recomputed_norms_give_the_same_bits_sooner(target, rows):
    copying, waiting = (
        sfumato.compile(chain(rows), target, dtype="f16", disable=["counter-sync", *off])
        for off in ([], ["recompute"])
    )
    assert ".own_copy" in str(copying.module)
    inputs = chain_inputs(rows)
    copied, waited = (program.run(inputs) for program in (copying, waiting))
    np.testing.assert_array_equal(copied.outputs["x4"], waited.outputs["x4"])
    np.testing.assert_allclose(copied.outputs["x4"], chain_reference(inputs), atol=0.05)
    assert copied.report.time_us < waited.report.time_us


def test_a_session_runs_many_steps(tmp_path):
    config, tensors = write_checkpoint(tmp_path)
    program = sfumato.compile(tmp_path, dtype="f32")
    assert "raise_counter" in str(program.module)
    ids = np.random.default_rng(0).integers(101, size=12)
    expected = reference_logits(config, tensors, ids)
    session = program.session()
    for past, token in enumerate(ids):
        result = session.run({"input_ids": np.array([[token]])}, dims={"past": past})
        np.testing.assert_allclose(result.outputs["logits"].ravel(), expected[past], atol=1e-4)


def test_a_second_launch_finds_its_counters_at_zero(from_text):
    lines = str(sfumato.compile(chain(17)).module).splitlines()
    launch = find(lines, "aicore.launch @superkernel")
    lines.insert(launch, lines[launch])
    assert check_chain(from_text("\n".join(lines)), 17).report.launches == 2


def find(lines, text, start=0):
    return next(at for at in range(start, len(lines)) if re.search(text, lines[at]))


def fault_of(from_text, change):
    """The message for the changed program, and the lines that it names."""
    program = sfumato.compile(chain("n"), cores=8, disable=["early-start"])
    lines = str(program.module).splitlines()
    change(lines)
    with pytest.raises(sfumato.Fault) as caught:
        from_text("\n".join(lines)).run(chain_inputs(64))
    message = str(caught.value)
    return message, [lines[int(line) - 1] for line in re.findall(r"k\.mlir:(\d+):\d+", message)]


def change_count(lines, operation):
    at = find(lines, "expect_counter")
    count = lines[at].split()[-1]
    lines[at] = (
        f"%unit = arith.constant 1 : index %changed = arith.{operation} {count}, %unit : index "
        + lines[at].removesuffix(count)
        + "%changed"
    )


def test_a_count_that_is_one_too_low_leaves_a_read_uncovered(from_text):
    message, named = fault_of(from_text, lambda lines: change_count(lines, "subi"))
    assert re.match("race on gm|misused counter", message)
    assert len(named) == 2
    assert "the wait expects every raise" in message or "expect all the raises" in message


def test_a_count_that_is_one_too_high_is_a_deadlock(from_text):
    message, named = fault_of(from_text, lambda lines: change_count(lines, "addi"))
    expected, reached = map(
        int, re.search(r"to reach (\d+), but it stays at (\d+)", message).groups()
    )
    assert message.startswith("deadlock")
    assert expected == reached + 1
    assert "aicore.wait_counter" in named[0]


def test_a_raise_ahead_of_its_store_is_a_race(from_text):
    def hoist(lines):
        call = find(lines, "aicore.call")
        lines.insert(find(lines, "expect_counter", call), lines.pop(call))

    message, (store, load) = fault_of(from_text, hoist)
    assert message.startswith("race on gm")
    assert "aicore.copy" in store + load
    assert "aicore.nd2nz" in store + load


def test_a_raise_that_does_not_drain_the_pipes_is_a_race(from_text):
    message, named = fault_of(from_text, lambda lines: lines.pop(find(lines, "raise_counter") - 1))
    assert message.startswith("race on gm")
    assert "drains its pipes before the raise" in message
    assert len(named) == 2


def test_a_missing_reset_names_the_counters_last_raise(from_text):
    message, (named,) = fault_of(from_text, lambda lines: lines.pop(find(lines, "reset_counter")))
    assert message.startswith("counter not reset")
    assert "aicore.raise_counter" in named


def test_a_reset_that_may_overtake_a_wait_is_a_fault(from_text):
    def reset_early(lines):
        at = find(lines, r"wait_counter id \d")
        lines.insert(at + 1, re.sub(r"wait_counter (id \d+).*", r"reset_counter \1", lines[at]))

    message, named = fault_of(from_text, reset_early)
    assert re.match("misused counter|deadlock", message)
    assert "_counter" in named[0]


def test_the_example_that_counts_by_hand(examples):
    x = normal(512)
    np.testing.assert_array_equal(
        sfumato.compile(examples / "counters.mlir").run({"x": x}).outputs["y"], x
    )


@pytest.mark.slow
def test_a_wait_of_one_pipe_does_not_cover_the_loads_of_another(tmp_path):
    """On a 950 an epilogue loads its scales while its vector pipe still waits for the cube."""
    write_checkpoint(tmp_path, hidden_size=64)
    programs = (
        sfumato.compile(tmp_path, "950", quantize="fp8", disable=off)
        for off in ([], ["counter-sync"])
    )
    ids = np.arange(40).reshape(1, 40)
    counted, met = (program.run({"input_ids": ids}).outputs["logits"] for program in programs)
    np.testing.assert_array_equal(counted, met)
