"""What `sfumato.analysis` tells a pass."""

import pytest
from paths import EXAMPLES

import sfumato
from sfumato import analysis
from sfumato.dialects import aicore, graph, tile
from sfumato.dialects.aicore import Pipe
from sfumato.frontends.mlir import parse

FEED_FORWARD = EXAMPLES / "feed_forward.mlir"


def all_of(kind, module):
    return [op for op in module.walk() if isinstance(op, kind)]


def test_iteration_spaces():
    module = sfumato.compile(FEED_FORWARD, to="graph", dims={"tokens": 24}).module
    spaces = [x for op in all_of(graph.FusionOp, module) for x in analysis.iteration_spaces(op)]
    assert [(space.kind, space.extents, space.reduced) for space in spaces] == [
        ("matmul", (24, 1024, 256), 256),
        ("matmul", (24, 256, 1024), 1024),
        ("vector", (24, 256), 256),
    ]


@pytest.mark.parametrize(
    ("name", "dims"),
    [
        ("bias_gelu.mlir", {"rows": 16}),
        ("add_rms_norm.mlir", {"tokens": 512}),
        ("feed_forward.mlir", {"tokens": 256}),
        ("decode_attention.mlir", {"batch": 4, "cached": 2048}),
    ],
)
def test_an_estimate_is_within_a_factor_of_two(name, dims):
    module = sfumato.compile(EXAMPLES / name, to="graph").module
    costs = analysis.CostModel(module, dims)
    estimated = sum(map(costs.time_us, all_of(graph.FusionOp, module)))
    simulated = sfumato.compile(EXAMPLES / name, disable=["superkernel"]).time(dims).time_us
    assert simulated / 2 < estimated < simulated * 2


def test_the_cost_model_judges_schedules():
    module = sfumato.compile(FEED_FORWARD, to="graph", dims={"tokens": 512}).module
    fusion = all_of(graph.FusionOp, module)[0]
    costs = analysis.CostModel(module)
    assert costs.choice(fusion) == fusion.schedules
    assert costs.time_us(fusion, graph.Schedule("matmul", (16, 16, 16))) > 3 * costs.time_us(fusion)
    assert costs.refusal(fusion, fusion.schedules[0]) is None
    assert "1048576 bytes" in costs.refusal(fusion, graph.Schedule("matmul", (512, 512, 16)))


def test_an_estimate_needs_the_named_sizes():
    module = sfumato.compile(FEED_FORWARD, to="graph").module
    with pytest.raises(sfumato.InputError, match="tokens"):
        analysis.CostModel(module).time_us(all_of(graph.FusionOp, module)[0])


def test_a_launch_reads_and_writes_what_its_kernel_does():
    module = sfumato.compile(EXAMPLES / "bias_gelu.mlir", to="tile").module
    (launch,) = all_of(tile.LaunchOp, module)
    x, bias, y = launch.arguments[:3]
    assert analysis.footprint(launch) == analysis.Footprint({x, bias}, {y})
    (store,) = all_of(tile.StoreOp, module)
    assert analysis.footprint(store) == analysis.Footprint(
        set(), {launch.find_kernel().body.block.args[2]}
    )


@pytest.mark.parametrize(("level", "kind"), [("graph", graph.FusionOp), ("tile", tile.LaunchOp)])
def test_dependences_between_kernels(level, kind):
    first, second, third = all_of(kind, sfumato.compile(FEED_FORWARD, to=level).module)
    found = analysis.dependences(first.parent)
    assert found == [analysis.Dependence(first, second, 0), analysis.Dependence(second, third, 0)]


def test_dependences_between_instructions():
    module = parse(
        """aicore.kernel vector @k(%x: !aicore.buffer<gm>, %n: index) {
          scf.for %i = %n to %n step %n {
            %a = aicore.buffer ub 256 at 0
            %b = aicore.buffer ub 256 at 256
            aicore.copy %a, %x bytes=256
            aicore.vexp f32 %b, %a count=64
          }
        }""",
        "k.mlir",
    )
    load, exp = all_of(aicore.Instruction, module)
    assert set(analysis.dependences(load.parent)) == {
        analysis.Dependence(load, exp, 0, Pipe.MTE2, Pipe.V),
        analysis.Dependence(exp, load, 1, Pipe.V, Pipe.MTE2),
        analysis.Dependence(load, load, 1, Pipe.MTE2, Pipe.MTE2),
        analysis.Dependence(exp, exp, 1, Pipe.V, Pipe.V),
    }
    assert analysis.footprint(exp) == analysis.Footprint({load.destination}, {exp.destination})


def test_tensors_that_share_the_workspace_conflict():
    module = parse(
        """tile.kernel @fill(%p: !tile.ptr<f32>) {
          %v = tile.view %p[0] shape [1, 128] strides [128, 1]
          %t = tile.splat 1.0 : f32[1, 128]
          tile.store %t, %v[0, 0]
        }
        func.func @main() {
          %c0 = arith.constant 0 : index
          %c512 = arith.constant 512 : index
          %a = model.place %c0 : f32[128]
          %b = model.place %c512 : f32[128]
          %c = model.place %c0 : f32[128]
          tile.launch @fill(%a) blocks 1
          tile.launch @fill(%b) blocks 1
          tile.launch @fill(%c) blocks 1
          func.return
        }""",
        "k.mlir",
    )
    first, _, third = all_of(tile.LaunchOp, module)
    assert analysis.dependences(first.parent) == [analysis.Dependence(first, third, 0)]


def test_a_fused_scatter_writes_its_target():
    module = sfumato.compile(EXAMPLES / "paged_decode.mlir", to="graph").module
    fusion = all_of(graph.ScatterOp, module)[0].parent_op()
    assert len(analysis.footprint(fusion).writes & set(fusion.operands)) == 1


@pytest.mark.parametrize("name", ["bias_gelu.mlir", "add_rms_norm.mlir"])
def test_a_schedule_that_the_cost_model_takes_compiles(name):
    module = sfumato.compile(EXAMPLES / name, to="graph").module
    (fusion,) = all_of(graph.FusionOp, module)
    costs = analysis.CostModel(module)
    schedules = [graph.Schedule("vector", (rows, 1024)) for rows in range(1, 96)]
    taken = [schedule for schedule in schedules if costs.refusal(fusion, schedule) is None]
    assert 1 < len(taken) < len(schedules)
    fusion.set_schedules(taken[-1])
    assert all_of(aicore.KernelOp, sfumato.compile(sfumato.Model(module, {})).module)
