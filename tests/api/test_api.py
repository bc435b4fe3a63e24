"""The Python interface, and what its options and its report mean."""

from dataclasses import dataclass

import numpy as np
import pytest
from onnx_models import make_model, node, normal, reference, run
from xdsl.passes import ModulePass

import sfumato

DIMS = {"tokens": 200}


@pytest.fixture(scope="module")
def model(examples):
    return sfumato.load(examples / "feed_forward.mlir")


def test_timing_alone_gives_the_same_report(model):
    program = sfumato.compile(model)
    full, alone = (
        program.run(program.random_inputs(DIMS)).report.to_dict(),
        program.time(DIMS).to_dict(),
    )
    assert {key for key in full if full[key] != alone[key]} == {"race_check", "values"}


def test_the_report_adds_up(model):
    report = sfumato.compile(model, dtype="f16").time(DIMS)
    assert report.macs == 2 * 200 * 256 * 1024
    assert report.cube_utilization == pytest.approx(
        report.macs / (24 * 4096 * 1800 * report.time_us)
    )
    assert report.bound_us == pytest.approx(2 * (200 * 256 + 2 * 256 * 1024 + 1024 + 512) / 1430e3)
    assert report.gm_bytes == sum(kernel.gm_bytes for kernel in report.kernels) > report.hbm_bytes
    assert [kernel.unit for kernel in report.kernels] == ["mix", "cube", "vector"]
    assert all(0 <= share <= 1 for share in report.pipes.values())


def test_a_warm_cache_spares_hbm(model):
    program = sfumato.compile(model, disable=["weight-prefetch"])
    cold, warm = program.time(DIMS), program.time(DIMS, cache="warm")
    assert warm.hbm_bytes == 0 < cold.hbm_bytes
    assert warm.bound_us <= warm.time_us < cold.time_us


@pytest.mark.parametrize("switch", ["fusion", "double-buffer", "superkernel"])
@pytest.mark.quick_cases(1)
def test_each_switch_gains_and_keeps_the_values(model, switch):
    programs = [sfumato.compile(model, cores=2, disable=off) for off in ([], [switch])]
    inputs = programs[0].random_inputs(DIMS)
    on, off = (program.run(inputs) for program in programs)
    np.testing.assert_allclose(on.outputs["y"], off.outputs["y"], atol=1e-4)
    assert on.report.time_us < off.report.time_us
    assert off.report.launches == (3 if switch == "superkernel" else 1)
    assert len(off.report.kernels) == (6 if switch == "fusion" else 3)


@pytest.mark.parametrize(
    ("nodes", "unit"),
    [
        ([node("Relu", "x", "r"), node("MatMul", "r w")], "mix"),
        ([node("Exp", "w", "r"), node("MatMul", "x r", "p"), node("Tanh", "p")], "mix"),
        ([node("MatMul", "x w", "p"), node("Add", "p b", "s"), node("Relu", "s")], "cube"),
        ([node("MatMul", "x w", "p"), node("Transpose", "p")], "cube"),
        ([node("Transpose", "x", "t"), node("MatMul", "t x")], "cube"),
        ([node("LayerNormalization", "w b", "n"), node("Gelu", "n")], "vector"),
    ],
)
def test_these_are_one_kernel(nodes, unit):
    inputs = {"x": normal(300, 70) / 8, "w": normal(70, 90) / 8, "b": normal(90)}
    model = make_model(nodes, inputs)
    result = run(model, inputs)
    np.testing.assert_allclose(result.outputs["y"], reference(model, inputs)["y"], atol=1e-5)
    assert [kernel.unit for kernel in result.report.kernels] == [unit]


def test_intermediates_share_memory():
    nodes = [node("Softmax", f"t{i}", f"t{i + 1}", axis=i % 2) for i in range(8)]
    model = make_model(nodes, {"t0": (np.float32, ["n", 128])}, outputs=["t8"])
    assert sfumato.compile(model).time({"n": 2000}).workspace_bytes < 2.1 * 2000 * 128 * 4


def test_a_pass_of_ones_own(model):
    seen = []

    @dataclass(frozen=True)
    class Look(ModulePass):
        name = "look"

        def apply(self, ctx, op):
            seen.extend(inner.name for inner in op.walk())

    before = str(model.module)
    program = sfumato.compile(
        model, pipeline=[*sfumato.lowering.default_pipeline(target="910b4"), Look()]
    )
    assert "aicore.mmad" in seen
    assert program.time(DIMS).target == "910b4"
    assert str(model.module) == before


def test_fixed_dimensions(model):
    program = sfumato.compile(model, dims={"tokens": 7})
    assert "model.size" not in str(program.module)
    assert program.time().time_us == program.time({"tokens": 7}).time_us
    with pytest.raises(sfumato.InputError, match="compiled for tokens=7, not 8"):
        program.time({"tokens": 8})


def test_locations_survive_lowering(examples, tmp_path):
    sfumato.compile(examples / "feed_forward.mlir").save(tmp_path / "k.mlir", locations=True)
    lines = (tmp_path / "k.mlir").read_text().splitlines()
    assert 'feed_forward.mlir":14:3)' in next(line for line in lines if "aicore.vexp" in line)
    assert sfumato.compile(tmp_path / "k.mlir").time(DIMS).launches == 1


def test_a_chip_with_half_the_memories(model, target_with):
    halves = {
        "memory__ub_bytes": 98304,
        "memory__l1_bytes": 262144,
        "memory__l0c_bytes": 65536,
        "memory__l0a_bytes": 32768,
    }
    program = sfumato.compile(model, target=target_with(**halves))
    inputs = program.random_inputs(DIMS)
    np.testing.assert_allclose(
        program.run(inputs).outputs["y"], model.evaluate(inputs)["y"], atol=1e-4
    )


def test_a_run_too_large_for_the_chip_is_refused(model):
    with pytest.raises(
        sfumato.InputError, match=r"667\.6 GiB of global memory, but 910b2 has 64\.0 GiB"
    ):
        sfumato.compile(model).time({"tokens": 10**8})


def test_a_pipeline_that_is_no_list_of_passes_is_refused(examples):
    with pytest.raises(
        sfumato.InputError, match=r"edits the pipeline must return a list .* has None"
    ):
        sfumato.compile(examples / "softmax.mlir", edit_pipeline=lambda steps: None)
    with pytest.raises(sfumato.InputError, match="pipeline must be a list of passes"):
        sfumato.compile(examples / "softmax.mlir", pipeline=[sfumato.passes.FusePass])
