"""A timing run takes the time of a run with values, and no compilation beats its lower bound."""

import json

import numpy as np
import pytest
from onnx_models import make_model, node, normal, parse

import sfumato


def test_given_inputs_steer_a_timing_run(command, examples, tmp_path):
    program = sfumato.compile(examples / "paged_attention.mlir")
    inputs = program.random_inputs({"batch": 4, "entries": 8, "blocks": 32})
    inputs["lengths"][:] = 10
    np.savez(tmp_path / "in.npz", **inputs)
    program.save(tmp_path / "p.mlir")
    line = "run p.mlir --inputs in.npz --time-only --json r.json"
    assert command("sfumato", *line.split()).returncode == 0
    timed = json.loads((tmp_path / "r.json").read_text())
    assert (timed["time_us"], timed["assumptions"]) == (program.run(inputs).report.time_us, [])
    seeded = program.time(timed["dims"])
    assert seeded.time_us > 1.2 * timed["time_us"]
    assert "input 'lengths'" in seeded.assumptions[0]


def test_a_constant_mask_steers_a_timing_run():
    blocks = np.arange(1024) // 256
    mask = np.where(blocks[:, None] == blocks, 0, -np.inf).astype(np.float32)
    nodes = [
        node("MatMul", "q k", "scores"),
        node("Add", "scores mask", "masked"),
        node("Softmax", "masked", "p"),
        node("MatMul", "p v"),
    ]
    inputs = {"q": normal(8, 1024, 16), "k": normal(8, 16, 1024), "v": normal(8, 1024, 16)}
    program = sfumato.compile(make_model(nodes, inputs, {"mask": mask}), dtype="f16")
    timed = program.time()
    assert timed.time_us == program.run(inputs, check=False).report.time_us
    assert timed.macs < 0.5 * 2 * 8 * 1024 * 1024 * 16


def test_an_index_that_comes_from_floats_is_computed():
    model = parse("""(float[64, 8] scores, float[8, 4096] table) => (float[64, 4096] y) {
        chosen = ArgMax<axis = 1, keepdims = 0>(scores)
        y = Gather(table, chosen)
    }""")
    program = sfumato.compile(model)
    timed = program.time()
    with_values = program.run(program.random_inputs()).report
    assert (timed.time_us, timed.hbm_bytes) == (with_values.time_us, with_values.hbm_bytes)


WINDOW = """
func.func @main(%q: !model.tensor<f16[8, n, 64]>, %k: !model.tensor<f16[8, 64, n]>, %v: !model.tensor<f16[8, n, 64]>) -> !model.tensor<f16[8, n, 64]> {
  %scores = graph.matmul %q, %k : f32[8, n, n]
  %key = graph.iota : i32[n]
  %query = graph.reshape %key : i32[n, 1]
  %distance = graph.sub %query, %key : i32[n, n]
  %width = graph.splat 64 : i32[]
  %hidden = graph.splat -inf : f32[]
  %is_near = graph.less %distance, %width : bool[n, n]
  %is_past = graph.less_equal %key, %query : bool[n, n]
  %near = graph.where %is_near, %scores, %hidden : f32[8, n, n]
  %seen = graph.where %is_past, %near, %hidden : f32[8, n, n]
  %p = graph.softmax %seen axis 2 : f16[8, n, n]
  %y = graph.matmul %p, %v : f16[8, n, 64]
  func.return %y : !model.tensor<f16[8, n, 64]>
}"""


@pytest.mark.parametrize("fixed", [None, {"n": 2048}])
@pytest.mark.quick_cases(1)
def test_masked_work_counts_neither_for_the_bound_nor_as_useful(from_text, fixed):
    fused, unfused = (
        from_text(WINDOW, disable=off, dims=fixed).time({"n": 2048}) for off in ([], ["fusion"])
    )
    assert unfused.macs > 4 * fused.macs
    assert unfused.bound_us == pytest.approx(fused.bound_us)
    assert unfused.bound_us <= fused.time_us
    pairs = sum(min(row + 1, 64) for row in range(2048))
    useful_us = 8 * pairs * 2 * 64 / (24 * 4096 * 1800)
    for report in (fused, unfused):
        assert report.cube_utilization * report.time_us == pytest.approx(useful_us)


def test_a_huge_matmul_is_stopped_at_once():
    model = parse(
        """(float16[n, n] a, float16[n, n] b) => (float16[n, n] y) { y = MatMul(a, b) }"""
    )
    target = sfumato.targets.load_target("910b2")
    assert target.memory.gm_bytes > 3 * 2 * 100_000**2
    with pytest.raises(sfumato.InputError, match="stopped in this loop"):
        sfumato.compile(model).time({"n": 100_000})


def test_a_long_loop_around_short_ones_is_stopped_at_once(from_text):
    program = from_text("""
    tile.kernel @k(%x: !tile.ptr<f32>, %y: !tile.ptr<f32>) {
      %xs = tile.view %x[0] shape [8, 512] strides [512, 1]
      %ys = tile.view %y[0] shape [8, 512] strides [512, 1]
      tile.grid (%trip) to [214000000] step [1] {
        %in = tile.load %xs[0, 0] : f32[8, 512]
        %peak = tile.reduce max %in : f32[8, 1]
        %shifted = tile.sub %in, %peak : f32[8, 512]
        %out = tile.exp %shifted : f32[8, 512]
        tile.store %out, %ys[0, 0]
      }
    }
    func.func @main(%x: !model.tensor<f32[8, 512]>) -> !model.tensor<f32[8, 512]> {
      %y = model.alloc : f32[8, 512]
      tile.launch @k(%x, %y) blocks 1
      func.return %y : !model.tensor<f32[8, 512]>
    }""")
    with pytest.raises(sfumato.InputError, match=r"k.mlir:5.*stopped in this loop"):
        program.time()
