"""Programs that fusion, or a size, could make far slower than they need be. Times are simulated."""

import numpy as np
import pytest
from llamas import write_checkpoint
from onnx_models import assert_computes, make_model, node, normal, pipeline_with

import sfumato
from sfumato.dialects import graph
from sfumato.passes import FusePass


def us(model, dims=None, **options):
    return sfumato.compile(model, **options).time(dims).time_us


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize(
    ("nodes", "shapes", "cores"),
    [
        (
            [
                node("MatMul", "a b", "p"),
                node("Transpose", "p", "t", perm=[2, 0, 1]),
                node("MatMul", "t c"),
            ],
            [(1000, 3, 1), (1000, 1, 3), (3, 3, 1)],
            None,
        ),
        (
            [node("MatMul", "a b", "p"), node("Add", "p c")],
            [(8, 31, 24, 1), (8, 31, 1, 1), (8, 31, 24, 1)],
            3,
        ),
        (
            [node("Transpose", "a", "t", perm=[2, 0, 1]), node("Softmax", "t", axis=1)],
            [(4, 511, 2)],
            1,
        ),
    ],
)
def test_fusion_stops_where_it_would_be_slower(nodes, shapes, cores):
    inputs = {name: normal(*shape) for name, shape in zip("abc", shapes, strict=False)}
    model = make_model(nodes, inputs)
    chosen = assert_computes(model, inputs, cores=cores).time_us
    assert chosen < 1.25 * us(model, cores=cores, disable="fusion")
    assert chosen < us(model, pipeline=pipeline_with(FusePass(cost_model=False), cores=cores))


def test_short_rows_of_a_named_length_cost_about_what_fixed_ones_do():
    inputs = {"a": (np.float32, [17, "n", "k"]), "b": (np.float32, [1, "n", 1])}
    model = make_model([node("GreaterOrEqual", "a b")], inputs)
    runs = [{"a": normal(17, n, k), "b": normal(1, n, 1, seed=1)} for n, k in ((5, 33), (2000, 3))]
    named = assert_computes(model, *runs).time_us
    assert named < 1.25 * sfumato.compile(model, dims={"n": 2000, "k": 3}).time().time_us


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int32])
@pytest.mark.parametrize("channels", [3, 7])
def test_short_rows_leave_as_one_run(channels, dtype):
    inputs = {"x": (normal(2, channels, 301) * 99).astype(dtype)}
    model = make_model([node("Transpose", "x", perm=[0, 2, 1])], inputs)
    program = sfumato.compile(model)
    assert "aicore.vpack" in str(program.module)
    np.testing.assert_array_equal(program.run(inputs).outputs["y"], inputs["x"].transpose(0, 2, 1))


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.int64, np.float16])
def test_a_long_table_is_looked_up_in_parts(dtype):
    entries = 16384
    rng = np.random.default_rng(0)
    table = rng.integers(-100, 100, (2, entries)).astype(dtype)
    inputs = {"x": table, "at": rng.integers(-entries, entries, (2, 700))}
    model = make_model([node("GatherElements", "x at", axis=1)], inputs)
    result = sfumato.compile(model).run(inputs)
    np.testing.assert_array_equal(result.outputs["y"], np.take_along_axis(table, inputs["at"], 1))


def test_positions_with_a_named_stride_are_computed_and_not_listed():
    inputs = {"x": normal(33, 17, 5), "at": np.arange(33 * 17).reshape(33, 17, 1) % 5}
    declared = {"x": (np.float32, [33, 17, "n"]), "at": (np.int64, [33, 17, 1])}
    model = make_model([node("GatherND", "x at", batch_dims=2)], declared)
    assert len(list(sfumato.load(model).module.walk())) < 300
    assert_computes(model, inputs)


def test_a_concat_of_many_inputs():
    inputs = {f"x{number}": normal(3, 1 + number % 5, seed=number) for number in range(70)}
    assert_computes(make_model([node("Concat", " ".join(inputs), axis=1)], inputs), inputs)


@pytest.mark.slow
def test_tall_tiles_pass_verification(tmp_path):
    write_checkpoint(tmp_path / "llama", num_hidden_layers=1, intermediate_size=2048)
    program = sfumato.compile(tmp_path / "llama", dtype="bf16", cores=2)
    chosen = sfumato.compile(tmp_path / "llama", dtype="bf16", cores=2, to="graph").module
    fusions = [op for op in chosen.walk() if isinstance(op, graph.FusionOp)]
    assert any(schedule.tall_tiles for op in fusions for schedule in op.schedules)
    for tokens in (130, 200):
        inputs = program.random_inputs({"batch": 1, "seq": tokens, "past": 0})
        assert program.run(inputs, verify=True).report.launches == 1


def test_gathered_matrices_on_the_left_are_not_copied():
    inputs = {"ids": np.array([3, 0, -1, 3, 1]), "x": normal(5, 128, 2)}
    nodes = [node("Gather", "stack ids", "chosen"), node("MatMul", "chosen x")]
    report = assert_computes(make_model(nodes, inputs, {"stack": normal(4, 160, 128)}), inputs)
    assert any("grouped_matmul" in kernel.name for kernel in report.kernels)
