"""Faults that other NPU compilers have had, each with the public report that it comes from."""

import numpy as np
import pytest
from onnx_models import make_model, node, pipeline_with, run

import sfumato
from sfumato.lowering import GraphToTilePass
from sfumato.passes import FusePass, InsertSyncPass


def matmul(a, b, tile=(), after=(), **options):
    inputs = {"a": a, "b": b}
    nodes = [node("MatMul", "a b", "c" if after else "y"), *after]
    return run(
        make_model(nodes, inputs),
        inputs,
        pipeline=pipeline_with(
            FusePass(cost_model=False), GraphToTilePass(matmul_tile=tile), **options
        ),
    )


@pytest.mark.parametrize(
    ("m", "k", "n", "tile"),
    [(64, 200, 128, ()), (64, 200, 128, (64, 128, 64)), (1, 17, 1, (16, 16, 16)), (1, 17, 1, ())],
)
def test_the_padding_of_k_holds_zeros(m, k, n, tile):
    """tile-ai/tilelang-ascend#1723"""
    result = matmul(np.ones((m, k), np.float16), np.ones((k, n), np.float16), tile)
    np.testing.assert_array_equal(result.outputs["y"], np.full((m, n), k))


@pytest.mark.parametrize("shape", [(4, 126), (2, 4)])
@pytest.mark.parametrize("addend_shape", ["scalar", "row"])
def test_rows_that_are_no_multiple_of_32_bytes(shape, addend_shape):
    """tile-ai/tilelang-ascend#1304. A store past the output would be a fault."""
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    one = np.ones(shape[1] if addend_shape == "row" else (), np.float32)
    model = make_model([node("Add", "x one")], {"x": x}, {"one": one})
    result = run(
        model, {"x": x}, pipeline=pipeline_with(GraphToTilePass(vector_tile=(1, shape[1])))
    )
    np.testing.assert_array_equal(result.outputs["y"], x + 1)
    assert result.report.kernels[0].blocks == shape[0]


def test_tails_do_not_enter_reductions():
    """tile-ai/tilelang-ascend#1480"""

    def output(operation, x, **constants):
        return run(make_model([operation], {"x": x}, constants), {"x": x}).outputs["y"]

    np.testing.assert_allclose(output(node("Softmax", "x"), np.zeros((1, 10), np.float32)), 0.1)
    assert output(node("ReduceMax", "x"), np.full(3, -1, np.float32)) == -1
    x = np.zeros((2, 513), np.float32)
    x[:, -1] = 1
    normed = output(
        node("RMSNormalization", "x gamma", epsilon=1e-5), x, gamma=np.ones(513, np.float32)
    )
    np.testing.assert_allclose(normed, x * 22.5916, rtol=1e-5)


ZERO_TRIPS = """
tile.kernel @k(%v: !tile.ptr<f32>, %y: !tile.ptr<f32>, %n: index) {
  %c16 = arith.constant 16 : index
  %vs = tile.view %v[0] shape [%n, 8] strides [8, 1]
  %ys = tile.view %y[0] shape [1, 8] strides [8, 1]
  tile.grid () to [] step [] {
    %first = tile.load %vs[0, 0] : f32[16, 8]
    %zero = tile.splat 0.0 : f32[1, 8]
    %rest = scf.for %at = %c16 to %n step %c16 iter_args(%sum = %zero) -> (!tile.tile<f32[1, 8]>) {
      %block = tile.load %vs[%at, 0] : f32[16, 8]
      %part = tile.reduce sum %block : f32[1, 8]
      %next = tile.add %sum, %part : f32[1, 8]
      scf.yield %next : !tile.tile<f32[1, 8]>
    }
    %head = tile.reduce sum %first : f32[1, 8]
    %total = tile.add %head, %rest : f32[1, 8]
    tile.store %total, %ys[0, 0]
  }
}
func.func @main(%v: !model.tensor<f32[n, 8]>) -> !model.tensor<f32[1, 8]> {
  %n = model.size [n]
  %y = model.alloc : f32[1, 8]
  tile.launch @k(%v, %y, %n) blocks 1
  func.return %y : !model.tensor<f32[1, 8]>
}
"""


@pytest.mark.parametrize("length", [1, 16, 17, 33, 49])
def test_a_load_is_waited_for_when_the_loop_after_it_is_empty(from_text, length):
    """hw-native-sys/PTOAS#533"""
    result = from_text(ZERO_TRIPS).run({"v": np.full((length, 8), 3, np.float32)})
    np.testing.assert_array_equal(result.outputs["y"], np.full((1, 8), 3 * length))


def test_many_steps_of_k_do_not_deadlock():
    """hw-native-sys/PTOAS#118"""
    result = matmul(np.ones((32, 256), np.float32), np.ones((256, 32), np.float32), (32, 32, 32))
    np.testing.assert_array_equal(result.outputs["y"], np.full((32, 32), 256))


@pytest.mark.parametrize("pool", ["pair", "source"])
@pytest.mark.parametrize("ids", [None, 2, 1, 0])
def test_running_out_of_flag_ids(target_with, ids, pool):
    """hw-native-sys/PTOAS#118. A flag that is left set would be a fault."""
    inputs = {f"x{i}": np.full(65536, i, np.float32) for i in range(1, 13)}
    model = make_model([node("Sum", " ".join(inputs))], inputs)
    pipeline = pipeline_with(InsertSyncPass(ids), cores=1, target=target_with(sync__flag_pool=pool))
    program = sfumato.compile(model, pipeline=pipeline)
    result = program.run(inputs)
    np.testing.assert_array_equal(result.outputs["y"], np.full(65536, 78))
    assert len(result.report.kernels) == 1
    assert "slot" in str(program.module)
    assert ids is None or f" id {ids}\n" not in str(program.module)


@pytest.mark.parametrize("rows", [64, 1024])
def test_the_cube_cannot_run_ahead_of_slow_vector_cores(target_with, rows):
    """tile-ai/tilelang-ascend#1809. The abs keeps the ReLU from riding on the fixpipe."""
    a = np.repeat(np.arange(rows, dtype=np.float16)[:, None], 16, axis=1)
    slow = target_with(vector__repeat_cycles=100, vector__latency_cycles=2600)
    after = [node("Abs", "c", "d"), node("Relu", "d")]
    result = matmul(a, np.ones((16, 16), np.float16), (16, 16, 16), after, target=slow, cores=1)
    np.testing.assert_array_equal(result.outputs["y"], 16 * a)
    assert result.report.kernels[0].unit == "mix"


def test_a_buffer_filled_before_a_loop_lives_through_it():
    """tile-ai/tilelang-ascend#1156"""
    inputs = {"x": np.zeros((8, 64), np.float32), "b": np.arange(64, dtype=np.float32)}
    model = make_model([node("Exp", "x", "e"), node("Mul", "e b", "p"), node("Add", "p x")], inputs)
    result = run(
        model, inputs, pipeline=pipeline_with(GraphToTilePass(vector_tile=(2, 64)), cores=1)
    )
    np.testing.assert_array_equal(result.outputs["y"], np.tile(inputs["b"], (8, 1)))
    assert result.report.gm_bytes == 2 * 8 * 64 * 4 + 2 * 64 * 4  # b once on each vector core


VOCABULARY = """
func.func @main(%x: !model.tensor<bf16[1, 151936]>) -> !model.tensor<f32[1, 151936]> {
  %y = graph.softmax %x axis 1 : f32[1, 151936]
  func.return %y : !model.tensor<f32[1, 151936]>
}
"""


def test_softmax_over_a_vocabulary(from_text):
    """triton-lang/triton-ascend#2246"""
    result = from_text(VOCABULARY).run({"x": np.zeros((1, 151936), np.float32)})
    np.testing.assert_allclose(result.outputs["y"], 6.5817e-6, rtol=1e-5)


def test_an_unrolled_softmax_reuses_its_buffers(from_text):
    """triton-lang/triton-ascend#2246: 38 tiles in each of two passes, 2.4 MB if none were reused."""
    starts = range(0, 151936, 4096)
    load = (
        "%{0}{1} = tile.load %xs[0, {1}] : bf16[1, 4096]\n%{0}w{1} = tile.cast %{0}{1} : "
        "f32[1, 4096]\n%{0}e{1} = tile.exp %{0}w{1} : f32[1, 4096]\n"
    )
    sums = "".join(
        load.format("a", at) + f"%p{at} = tile.reduce sum %ae{at} : f32[1, 1]\n"
        f"%s{at + 4096} = tile.add %s{at}, %p{at} : f32[1, 1]\n"
        for at in starts
    )
    stores = "".join(
        load.format("b", at) + f"%q{at} = tile.div %be{at}, %s{starts[-1] + 4096} : f32[1, 4096]\n"
        f"tile.store %q{at}, %ys[0, {at}]\n"
        for at in starts
    )
    program = from_text(f"""
        tile.kernel @k(%x: !tile.ptr<bf16>, %y: !tile.ptr<f32>) {{
          %xs = tile.view %x[0] shape [1, 151936] strides [1, 1]
          %ys = tile.view %y[0] shape [1, 151936] strides [1, 1]
          %s0 = tile.splat 0.0 : f32[1, 1]
          {sums}{stores}
        }}
        func.func @main(%x: !model.tensor<bf16[151936]>) -> !model.tensor<f32[151936]> {{
          %y = model.alloc : f32[151936]
          tile.launch @k(%x, %y) blocks 1
          func.return %y : !model.tensor<f32[151936]>
        }}""")
    np.testing.assert_allclose(
        program.run({"x": np.zeros(151936, np.float32)}).outputs["y"], 6.5817e-6, rtol=1e-5
    )


def test_a_forced_tile_that_cannot_fit_names_the_numbers(from_text):
    """triton-lang/triton-ascend#2246"""
    message = r"k.mlir:3:3: .* needs at least 303872 bytes .* of ub, but the core has 196608 bytes"
    with pytest.raises(sfumato.InputError, match=message):
        from_text(VOCABULARY, pipeline=pipeline_with(GraphToTilePass(vector_tile=(1, 151936))))


@pytest.mark.parametrize("packed", [True, False])
def test_a_gap_too_wide_for_its_field(packed):
    """hw-native-sys/pto-isa#317: column blocks of W lie 65536 blocks further apart than a tile."""
    w = np.ones((65664, 32), np.float16)
    w[:, 16:] = 2
    x = np.ones((1, 32), np.float16)
    # As the left operand, W is packed with its long side down the column blocks.
    nodes = [node("Transpose", "x", "column"), node("MatMul", "w column")]
    tiling = GraphToTilePass(matmul_tile=(128, 16, 32), pack_weights=packed)
    program = sfumato.compile(make_model(nodes, {"x": x}, {"w": w}), pipeline=pipeline_with(tiling))
    np.testing.assert_array_equal(program.run({"x": x}).outputs["y"], np.full((65664, 1), 48))
    assert ("packed [65664, 32]" in str(program.module)) == packed
    nodes = [node("Gemm", "x w", transB=1)]
    np.testing.assert_array_equal(
        run(make_model(nodes, {"x": x}, {"w": w}), {"x": x}).outputs["y"], np.full((1, 65664), 48)
    )


def test_rows_further_apart_than_nd2nz_can_step():
    a, b = np.ones((3, 2), np.float16), np.ones((2, 65600), np.float16)
    b[1] = np.arange(65600) % 7
    np.testing.assert_array_equal(matmul(a, b, (16, 256, 16)).outputs["y"], a @ b)


@pytest.mark.parametrize("disable", [(), ("fusion",)])
@pytest.mark.parametrize(("width", "value"), [(16, 300), (576, 11)])
def test_squares_are_summed_in_f32(width, value, disable):
    """nntrainer/nntrainer#3935"""
    x = np.full((1, width), value, np.float16)
    model = make_model(
        [node("RMSNormalization", "x gamma")], {"x": x}, {"gamma": np.ones(width, np.float16)}
    )
    np.testing.assert_array_equal(
        run(model, {"x": x}, disable=disable).outputs["y"], np.ones_like(x)
    )


def test_addresses_do_not_wrap_at_32_bits():
    """https://github.com/fla-org/flash-linear-attention/pull/1216"""
    table = np.zeros((524289, 4096), np.float16)  # Only the pages that are written take memory.
    table[524288], table[262144] = 7, 5
    inputs = {"table": table, "rows": np.int32([524288, 262144, 0])}
    y = run(make_model([node("Gather", "table rows")], inputs), inputs).outputs["y"]
    np.testing.assert_array_equal(y, np.repeat([[7], [5], [0]], 4096, axis=1))


def test_each_cores_argmax_reaches_the_output():
    """https://github.com/hw-native-sys/PTOAS/issues/915"""
    inputs = {"x": np.eye(16, dtype=np.float32)}
    model = make_model([node("ArgMax", "x", axis=1, keepdims=0)], inputs)
    for tile in ((), (1, 16), (16, 1)):
        result = run(model, inputs, pipeline=pipeline_with(GraphToTilePass(vector_tile=tile)))
        np.testing.assert_array_equal(result.outputs["y"], np.arange(16))


@pytest.mark.parametrize("stride", [4, 64])
def test_scalar_stores_of_two_cores_to_one_line_are_a_race(from_text, stride):
    """https://github.com/hw-native-sys/PTOAS/issues/915"""
    program = from_text(f"""aicore.kernel vector @k(%y: !aicore.buffer<gm>) {{
      %id = aicore.block_id
      %stride = arith.constant {stride} : index
      %at = arith.muli %id, %stride : index
      aicore.scalar_store i32 %y[%at] value=%id
    }}
    func.func @main() {{
      %y = model.alloc : i32[256]
      aicore.launch @k(%y) blocks 16
      func.return
    }}""")
    if stride == 64:
        assert program.run({}).report.race_check == "clean"
    else:
        with pytest.raises(sfumato.Fault, match="race on gm"):
            program.run({})
