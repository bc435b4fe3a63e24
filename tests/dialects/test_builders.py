"""Kernels that the builders make run, and give what NumPy gives."""

import numpy as np

import sfumato
from sfumato.dialects import aicore, tile
from sfumato.dialects.model import Element
from sfumato.frontends.mlir import parse

X = np.random.default_rng(0).normal(size=(10, 64)).astype(np.float32)
HOST = """func.func @main(%x: !model.tensor<f32[10, 64]> {{model.name = "x"}}) -> (!model.tensor<f32[10, 64]> {{model.name = "y"}}) {{
  %y = model.alloc : f32[10, 64]
  {}.launch @k(%x, %y) blocks 1
  func.return %y : !model.tensor<f32[10, 64]>
}}"""


def result_of(module):
    return sfumato.compile(sfumato.Model(module, {})).run({"x": X}).outputs["y"]


def test_the_tile_builder():
    module = parse(
        "tile.kernel @k(%x: !tile.ptr<f32>, %y: !tile.ptr<f32>) {}" + HOST.format("tile"), "k"
    )
    block = module.body.block.first_op.body.block
    build = tile.TileBuilder(block.add_op)
    source, destination = (build.view(pointer, 0, (10, 64), (64, 1)) for pointer in block.args)
    with build.grid([10], [4]) as (row,):
        x = build.load(source, (row, 0), (4, 64))
        centred = build.apply("sub", x, build.reduce("max", x, axis=1))
        build.store(build.apply("mul", centred, 0.5), destination, (row, 0))
    np.testing.assert_array_equal(result_of(module), (X - X.max(1, keepdims=True)) / 2)


def test_the_aicore_builder():
    module = parse(
        "aicore.kernel vector @k(%x: !aicore.buffer<gm>, %y: !aicore.buffer<gm>) {}"
        + HOST.format("aicore"),
        "k",
    )
    block = module.body.block.first_op.body.block
    x, y = block.args
    build = aicore.AICoreBuilder(block.add_op)
    ub = build.emit(aicore.BufferOp(aicore.Memory.UB, 256, address=0)).result
    with build.loop(0, 10) as row:
        build.issue(aicore.CopyOp, [], [(ub, 0), (x, row * 256)], bytes=256)
        build.set_flag(aicore.Pipe.MTE2, aicore.Pipe.V, 0)
        build.wait_flag(aicore.Pipe.MTE2, aicore.Pipe.V, 0)
        build.issue(aicore.ARITHMETIC["vabs"], [Element.F32], [(ub, 0), (ub, 0)], count=64)
        build.pipe_barrier(aicore.Pipe.ALL)
        build.issue(aicore.CopyOp, [], [(y, row * 256), (ub, 0)], bytes=256)
        build.pipe_barrier(aicore.Pipe.ALL)
    np.testing.assert_array_equal(result_of(module), np.abs(X))
