"""The suite's small models. Their sizes are awkward, so that every tile and loop has a tail."""

from collections.abc import Iterator

import numpy as np
from xdsl.ir import SSAValue

from ...dialects.common.functions import FUNCTIONS
from ...frontends.building import ModelBuilder
from .case import Case


def random_weight(build: ModelBuilder, name: str, type: str, *shape: int) -> SSAValue:
    """A matrix keeps the scale of what it multiplies, and a vector is near 1."""
    values = np.random.default_rng(list(name.encode())).standard_normal(shape)
    values = values / np.sqrt(shape[0]) if len(shape) > 1 else 1 + values / 4
    return build.weight(name, values.astype({"f16": np.float16}.get(type, np.float32)))


def _functions() -> Case:
    """Each elementwise function by itself."""
    build = ModelBuilder()
    x, y = (build.input(name, "f32", ["rows", 333]) for name in "xy")
    outputs: dict[str, SSAValue] = {}
    for name, function in FUNCTIONS.items():
        if name != "where":
            outputs[name] = build.apply(name, *(x, y)[: function.arity])
    outputs["where"] = build.apply("where", outputs["less"], x, y)
    return Case("functions", build.finish(**outputs), {"rows": 37})


def _identities() -> Case:
    """What a simplifier is tempted by. Several of its rules do not hold for NaN or infinity."""
    build = ModelBuilder()
    f = build.apply
    x, y = (build.input(name, "f32", [19, 130]) for name in "xy")
    is_less = f("less", x, y)
    outputs = {
        "times_zero": f("mul", x, 0.0),
        "times_two": f("mul", x, 2.0),
        "plus_zero": f("add", x, 0.0),
        "minus_itself": f("sub", x, x),
        "over_itself": f("div", x, x),
        "over_three": f("div", x, 3.0),
        "equal_to_itself": f("equal", x, x),
        "not_less": f("equal", is_less, False),
        "larger": f("where", is_less, y, x),
        "positive_part": f("max", x, 0.0),
        "clipped": f("min", f("max", y, -1.0), 1.0),
        "negated_twice": f("neg", f("neg", y)),
        "exp_of_log": f("exp", f("log", y)),
        "root_of_square": f("sqrt", f("mul", x, x)),
        "added_and_removed": f("sub", f("add", x, y), y),
        "scaled_twice": f("mul", f("mul", y, 0.5), 3.0),
        "narrowed": build.cast(build.cast(x, "f16"), "f32"),
    }
    return Case("identities", build.finish(**outputs))


def _reductions() -> Case:
    build = ModelBuilder()
    x = build.input("x", "f32", [67, 1031])
    kinds = ("sum", "max", "min")
    outputs = {f"{kind}{axis}": build.reduce(kind, x, axis) for kind in kinds for axis in (0, 1)}
    return Case("reductions", build.finish(**outputs))


def _movement() -> Case:
    build = ModelBuilder()
    table = build.input("table", "f32", [211, 72])
    rows = build.gather(table, build.input("ids", "i32", ["tokens"]), 0)
    halves = [build.slice(rows, 1, 36, 36), build.apply("neg", build.slice(rows, 1, 0, 36))]
    counts = build.apply("add", build.input("counts", "i32", [45]), 7)
    turned = build.transpose(build.reshape(table, [211, 8, 9]), [2, 0, 1])
    model = build.finish(rotated=build.concat(halves, 1), turned=turned, counts=counts)
    return Case("movement", model, {"tokens": 53})


def _bias_gelu() -> Case:
    """Each core has several tiles, so that its buffers are used again."""
    build = ModelBuilder()
    x = build.input("x", "f32", ["rows", 1000])
    y = build.gelu(build.apply("add", x, random_weight(build, "bias", "f32", 1000)), "tanh")
    return Case("bias and GELU", build.finish(y=y), {"rows": 1501})


def _norm_and_softmax() -> Case:
    build = ModelBuilder()
    x, skip = (build.input(name, "f16", ["rows", 777]) for name in ("x", "skip"))
    normal = build.rms_norm(build.apply("add", x, skip), random_weight(build, "gain", "f16", 777))
    return Case("norm and softmax", build.finish(y=normal, p=build.softmax(skip)), {"rows": 301})


def _matmul(rows: int, depth: int, columns: int) -> Case:
    build = ModelBuilder()
    x = build.input("x", "f16", [rows, depth])
    product = build.matmul(x, random_weight(build, "w", "f16", depth, columns))
    y = build.apply("relu", build.apply("add", product, random_weight(build, "b", "f16", columns)))
    return Case(f"matmul {rows} x {depth} x {columns}", build.finish(y=y))


def _attention() -> Case:
    build = ModelBuilder()
    q, k, v = (build.input(name, "f16", [2, 4, "tokens", 64]) for name in "qkv")
    return Case("attention", build.finish(y=build.attention(q, k, v, causal=True)), {"tokens": 300})


def kernel_cases() -> Iterator[Case]:
    yield from (_functions(), _identities(), _reductions(), _movement())
    yield from (_bias_gelu(), _norm_and_softmax(), _matmul(515, 1000, 777), _matmul(3, 2048, 1111))
    yield _attention()
