"""Legal forms give the values of the forms that they replace, and old forms still run."""

import numpy as np
import pytest
from graphs import graph_model
from onnx_models import make_model, node
from paths import STORED

import sfumato
from sfumato.dialects.common.elements import Element

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("columns", [10, 16, 100])
def test_one_row_with_a_bias_and_a_scale(columns):
    inputs = {"x": normal(1, 40), "w": normal(40, columns), "b": normal(columns)}
    body = f"""%p = graph.matmul %x, %w : f32[1, {columns}]
               %q = graph.add %p, %b : f32[1, {columns}]
               %s = graph.splat 0.3 : f32[]
               %y = graph.mul %q, %s : f32[1, {columns}]"""
    steps = [x for x in sfumato.lowering.default_pipeline() if x.name != "graph-plan-matmuls"]
    result = sfumato.compile(graph_model(inputs, body), pipeline=steps).run(inputs)
    expected = (inputs["x"].astype(np.float64) @ inputs["w"] + inputs["b"]) * 0.3
    np.testing.assert_allclose(result.outputs["y"], expected, atol=1e-5)
    assert result.report.macs == 40 * columns
    assert result.report.warnings == []


@pytest.mark.parametrize("count", [1, 10, 65, 16200])
def test_a_comparison_of_any_count(count):
    inputs = {"a": normal(count)}
    model = graph_model(
        inputs, f"%b = graph.splat 0.25 : f32[]\n%y = graph.less %a, %b : bool[{count}]"
    )
    steps = sfumato.lowering.default_pipeline()
    steps.insert(
        steps.index(sfumato.passes.AlignPartitionsPass()),
        sfumato.passes.SetSchedulesPass(vector_tile=(1, count)),
    )
    result = sfumato.compile(model, pipeline=steps).run(inputs)
    np.testing.assert_array_equal(result.outputs["y"], inputs["a"] < 0.25)


@pytest.mark.parametrize("target", ["910b2", "950", "310p"])
def test_a_sum_over_nothing_is_zero(from_text, target):
    program = from_text(
        """tile.kernel @k(%x: !tile.ptr<f16>, %k: !tile.ptr<i32>, %y: !tile.ptr<f32>) {
          %c0 = arith.constant 0 : index
          %c32 = arith.constant 32 : index
          %counts = tile.view %k[0] shape [1, 1] strides [1, 1]
          %stop = tile.index %counts[0, 0]
          %from = tile.view %x[0] shape [32, 32] strides [32, 1]
          %to = tile.view %y[0] shape [32, 32] strides [32, 1]
          %zero = tile.splat 0.0 : f32[32, 32]
          %sums = scf.for %i = %c0 to %stop step %c32 iter_args(%s = %zero) -> (!tile.tile<f32[32, 32]>) {
            %a = tile.load %from[0, 0] : f16[32, 32]
            %t = tile.matmul %a, %a, %s : f32[32, 32]
            scf.yield %t : !tile.tile<f32[32, 32]>
          }
          tile.store %sums, %to[0, 0]
        }
        func.func @main(%x: !model.tensor<f16[32, 32]>, %k: !model.tensor<i32[1]>) -> !model.tensor<f32[32, 32]> {
          %y = model.alloc : f32[32, 32]
          tile.launch @k(%x, %k, %y) blocks 1
          func.return %y : !model.tensor<f32[32, 32]>
        }""",
        target=target,
    )
    for trips in (0, 2):
        inputs = {"x": np.ones((32, 32), np.float16), "k": np.array([32 * trips], np.int32)}
        np.testing.assert_array_equal(
            program.run(inputs).outputs["y"], np.full((32, 32), 32 * trips)
        )


def test_stored_ir_is_migrated_where_it_can_be():
    assert "id 7" in (STORED / "model-aicore.mlir").read_text()
    text = str(sfumato.compile(STORED / "model-aicore.mlir").module)
    assert "id 7" not in text
    assert "useful_m" in text


def test_a_form_that_is_not_legal_runs_with_a_warning(from_text):
    program = from_text(
        """aicore.kernel vector @k() {
          %t = aicore.buffer ub 512 at 0
          aicore.vcmp_eq f32 %t[256], %t, %t count=10
        }
        func.func @main() {
          aicore.launch @k() blocks 1
          func.return
        }"""
    )
    for report in (program.run({}).report, program.time()):
        (warning,) = report.warnings
        assert "k.mlir:3:11: aicore.vcmp_eq is not legal on 910b2" in warning
        assert warning.endswith("[whole-repeats]")


@pytest.mark.parametrize("target", ["910b2", "950", "310p"])
def test_a_written_kernel_may_scale_a_whole_l0c(from_text, target):
    program = from_text(
        """tile.kernel @k(%x: !tile.ptr<f16>, %w: !tile.ptr<f16>, %y: !tile.ptr<f16>) {
          %left = tile.view %x[0] shape [201, 32] strides [32, 1]
          %right = tile.view %w[0] shape [32, 250] strides [250, 1]
          %to = tile.view %y[0] shape [201, 250] strides [250, 1]
          tile.grid (%i) to [201] step [128] {
            %a = tile.load %left[%i, 0] : f16[128, 32]
            %b = tile.load %right[0, 0] : f16[32, 256]
            %zero = tile.splat 0.0 : f32[128, 256]
            %sums = tile.matmul %a, %b, %zero : f32[128, 256]
            %factor = tile.splat -0.3 : f32[1, 1]
            %scaled = tile.mul %sums, %factor : f32[128, 256]
            %positive = tile.relu %scaled : f32[128, 256]
            %narrow = tile.cast %positive : f16[128, 256]
            tile.store %narrow, %to[%i, 0]
          }
        }
        func.func @main(%x: !model.tensor<f16[201, 32]>, %w: !model.tensor<f16[32, 250]>) -> !model.tensor<f16[201, 250]> {
          %y = model.alloc : f16[201, 250]
          tile.launch @k(%x, %w, %y) blocks 2
          func.return %y : !model.tensor<f16[201, 250]>
        }""",
        target=target,
    )
    inputs = program.random_inputs()
    expected = np.maximum(inputs["x"].astype(np.float64) @ inputs["w"] * -0.3, 0)
    np.testing.assert_allclose(program.run(inputs).outputs["y"], expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("columns", [1, 3, 15, 16, 33, 47])
@pytest.mark.parametrize("type", [np.int8, np.float16, np.int32])
@pytest.mark.quick_cases(6)
def test_cores_that_store_only_whole_blocks_leave_their_neighbours_alone(from_text, type, columns):
    element = Element.of(np.dtype(type))
    program = from_text(
        f"""tile.kernel @k(%x: !tile.ptr<{element}>, %y: !tile.ptr<{element}>) {{
          %from = tile.view %x[0] shape [19, 97] strides [97, 1]
          %to = tile.view %y[0] shape [19, 97] strides [97, 1]
          tile.grid (%i, %j) to [19, 97] step [11, {columns}] {{
            %t = tile.load %from[%i, %j] : {element}[11, {columns}]
            tile.store %t, %to[%i, %j]
          }}
        }}
        func.func @main(%x: !model.tensor<{element}[19, 97]>) -> !model.tensor<{element}[19, 97]> {{
          %y = model.alloc : {element}[19, 97]
          tile.launch @k(%x, %y) blocks 8
          func.return %y : !model.tensor<{element}[19, 97]>
        }}""",
        target="310p",
    )
    x = RNG.integers(-128, 128, (19, 97)).astype(type)
    result = program.run({"x": x})
    np.testing.assert_array_equal(result.outputs["y"], x)
    assert result.report.warnings == []
    assert "aicore.add_block" in str(program.module)


@pytest.mark.parametrize("shape", [(300, 40), (3, 9000)], ids=str)
def test_extremes_on_a_chip_that_stores_their_indices(shape):
    x = normal(*shape)
    model = make_model([node("ReduceMax", "x axes")], {"x": x}, {"axes": np.array([1])})
    program = sfumato.compile(model, target="310p", cores=1)
    np.testing.assert_array_equal(program.run({"x": x}).outputs["y"], x.max(1, keepdims=True))
    assert "with_index=1" in str(program.module)
