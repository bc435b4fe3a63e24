"""Scalar loads through the data cache give the same values, and never read what kernels write."""

import numpy as np
import pytest
from onnx_models import parse
from paths import ROOT

import sfumato
from sfumato.dialects import aicore
from sfumato.lowering import TileToAICorePass
from sfumato.passes import CacheScalarLoadsPass

LOOKUP = """(float[50, 64] table, int32[40] ids) => (float[40, 64] y) {
    y = Gather(table, ids)
}"""
TWO_LOOKUPS = """(float[50, 64] table, int32[40] ids) => (float[40, 64] y, float[40, 64] z) {
    y = Gather(table, ids)
    others = Neg(ids)
    z = Gather(table, others)
}"""
STALE = """aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %n = aicore.scalar_load i32 %x[0] cached
  aicore.scalar_store i32 %x[4] value=%n
}
func.func @main(%x: !model.tensor<i32[8]> {model.name = "x"})
    -> (!model.tensor<i32[8]> {model.name = "y", model.updates = "x"}) {
  aicore.launch @k(%x) blocks 1
  func.return %x : !model.tensor<i32[8]>
}"""
TABLE = np.arange(50 * 64, dtype=np.float32).reshape(50, 64)
IDS = np.random.default_rng(0).integers(0, 50, 40, np.int32)


def are_cached(program):
    """For the loads from global memory."""
    loads = (op for op in program.module.walk() if isinstance(op, aicore.ScalarLoadOp))
    return {load.cached is not None for load in loads if not load.reads_own_results}


def without_the_pass(steps):
    return [step for step in steps if not isinstance(step, CacheScalarLoadsPass)]


def test_a_lookup_gives_the_same_values_sooner():
    before = sfumato.compile(parse(LOOKUP), cores=1, edit_pipeline=without_the_pass)
    after = sfumato.compile(parse(LOOKUP), cores=1)
    assert are_cached(before) == {False}
    assert are_cached(after) == {True}
    # The second run must not see the first one's indices.
    for ids in (IDS, IDS[::-1].copy()):
        slow, fast = (program.run({"table": TABLE, "ids": ids}) for program in (before, after))
        np.testing.assert_array_equal(slow.outputs["y"], TABLE[ids])
        np.testing.assert_array_equal(fast.outputs["y"], TABLE[ids])
        assert fast.report.time_us < slow.report.time_us


@pytest.mark.parametrize("disable", [["fusion"], ["fusion", "superkernel"]])
def test_indices_that_a_kernel_computes_bypass_the_cache(disable):
    program = sfumato.compile(parse(TWO_LOOKUPS), disable=disable)
    assert False in are_cached(program)
    outputs = program.run({"table": TABLE, "ids": IDS}).outputs
    np.testing.assert_array_equal(outputs["y"], TABLE[IDS])
    np.testing.assert_array_equal(outputs["z"], TABLE[-IDS])


def test_the_passes_that_copy_and_move_loads_keep_the_mark():
    def mark_early(steps):
        steps = without_the_pass(steps)
        steps.insert(steps.index(TileToAICorePass()) + 1, CacheScalarLoadsPass())
        return steps

    path = ROOT / "examples" / "paged_decode.mlir"
    early = sfumato.compile(path, edit_pipeline=mark_early)
    assert True in are_cached(early)
    assert str(early.module) == str(sfumato.compile(path).module)


def test_a_cached_load_of_a_writable_tensor_is_a_fault(from_text):
    with pytest.raises(sfumato.Fault) as caught:
        from_text(STALE).run({"x": np.arange(8, dtype=np.int32)})
    assert "k.mlir:2" in str(caught.value)
    assert (
        "it reads input 'x' through the data cache, which does not see what kernels write there; "
        "remove `cached`"
    ) in str(caught.value)


def test_aicore_ir_keeps_its_own_choice(from_text):
    read_only = STALE.replace(', model.updates = "x"', "").replace("aicore.scalar_store", "//")
    assert are_cached(from_text(read_only)) == {True}
    assert are_cached(from_text(read_only.replace(" cached", ""))) == {False}
