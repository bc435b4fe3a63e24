"""The suite's whole models, with seeded weights."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx.parser
from onnx import numpy_helper
from xdsl.ir import SSAValue

from ...dialects.common import sizes
from ...dialects.common.elements import Array
from ...dialects.model import WeightOp
from ...frontends.building import ModelBuilder
from ...frontends.load import load
from ...frontends.loaded import Model
from .case import Case
from .kernels import random_weight

_CONFIGS = Path(__file__).with_name("configs")
_WIDTH = 128
_HEADS = 4
_CNN = """<ir_version: 10, opset_import: ["" : 18]>
cnn (float[batch, 3, 34, 30] image) => (float[batch, 10] scores) {
    stem = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (image, stem_w, stem_b)
    active = Relu (stem)
    pooled = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (active)
    wide = Conv <pads = [1, 1, 1, 1]> (pooled, wide_w)
    depthwise = Conv <pads = [1, 1, 1, 1], group = 32> (wide, depthwise_w)
    sum = Add (depthwise, pooled)
    block = Relu (sum)
    mean = GlobalAveragePool (block)
    flat = Flatten (mean)
    scores = Gemm <transB = 1> (flat, head_w)
}"""
_CNN_WEIGHTS = {
    "stem_w": (32, 3, 3, 3),
    "stem_b": (32,),
    "wide_w": (32, 32, 3, 3),
    "depthwise_w": (32, 1, 3, 3),
    "head_w": (10, 32),
}


def _encoder() -> Case:
    build = ModelBuilder()

    def dense(name: str, x: SSAValue, depth: int, columns: int) -> SSAValue:
        with build.node(name):
            product = build.matmul(x, random_weight(build, f"{name}.w", "f32", depth, columns))
            return build.apply("add", product, random_weight(build, f"{name}.b", "f32", columns))

    def add_and_norm(name: str, x: SSAValue, y: SSAValue) -> SSAValue:
        with build.node(name):
            scale, shift = (random_weight(build, f"{name}.{x}", "f32", _WIDTH) for x in "gb")
            return build.layer_norm(build.apply("add", x, y), scale, shift)

    def heads(x: SSAValue) -> SSAValue:
        split = build.reshape(x, ["batch", "tokens", _HEADS, _WIDTH // _HEADS])
        return build.transpose(split, [0, 2, 1, 3])

    x = build.input("x", "f32", ["batch", "tokens", _WIDTH])
    for layer in ("layer.0", "layer.1"):
        q, k, v = (heads(dense(f"{layer}.{name}", x, _WIDTH, _WIDTH)) for name in "qkv")
        seen = build.transpose(build.attention(q, k, v), [0, 2, 1, 3])
        seen = build.reshape(seen, ["batch", "tokens", _WIDTH])
        x = add_and_norm(f"{layer}.norm1", x, dense(f"{layer}.out", seen, _WIDTH, _WIDTH))
        hidden = build.gelu(dense(f"{layer}.up", x, _WIDTH, 4 * _WIDTH))
        x = add_and_norm(f"{layer}.norm2", x, dense(f"{layer}.down", hidden, 4 * _WIDTH, _WIDTH))
    return Case("encoder", build.finish(y=x), {"batch": 2, "tokens": 77})


def _seeded(random: np.random.Generator, shape: tuple[int, ...], depth: int) -> Array:
    values = random.standard_normal(shape, np.float32)
    return values / np.float32(depth**0.5) if len(shape) > 1 else 1 + values / 4


def _cnn() -> Case:
    proto: Any = onnx.parser.parse_model(_CNN)
    random = np.random.default_rng(0)
    for name, shape in _CNN_WEIGHTS.items():
        values = _seeded(random, shape, int(np.prod(shape[1:])))
        proto.graph.initializer.append(numpy_helper.from_array(values, name))
    return Case("CNN", load(proto), {"batch": 3})


def _decoder(config: str) -> Model:
    module = load(_CONFIGS / config / "config.json").module
    random = np.random.default_rng(0)
    weights: dict[str, Array] = {}
    for op in module.walk():
        if isinstance(op, WeightOp):
            type = op.result.type
            shape = tuple(sizes.evaluate(size, {}) for size in type.shape)
            weights[op.keys[0]] = _seeded(random, shape, shape[-1]).astype(type.element.dtype)
    return Model(module, weights)


def network_cases() -> Iterator[Case]:
    yield from (_encoder(), _cnn())
    llama = _decoder("llama")
    yield Case("Llama, prefill", llama, {"batch": 2, "seq": 45, "past": 0})
    yield Case("Llama, decode", llama, {"batch": 3, "seq": 1, "past": 140})
    yield Case("experts", _decoder("experts"), {"batch": 2, "seq": 9, "past": 3})
