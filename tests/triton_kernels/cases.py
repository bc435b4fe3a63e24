"""Launches of the kernels in basic.py, each with its reference in float64."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import basic

Arguments = dict[str, Any]


@dataclass(frozen=True)
class Case:
    name: str
    kernel: Any
    grid: tuple[int, ...]
    make_arguments: Callable[[np.random.Generator], Arguments]
    """Gives the arrays and scalars by name, in the kernel's order."""
    constexprs: Mapping[str, object]
    reference: Callable[..., Mapping[str, np.ndarray]]
    """Takes the arguments by name, with floats as float64. Gives the arrays that are written."""
    tolerance: float
    """The largest error, as a fraction of the largest expected magnitude."""

    def __str__(self) -> str:
        return self.name

    def arguments(self, seed: int = 0) -> Arguments:
        return self.make_arguments(np.random.default_rng(seed))

    def expected(self, arguments: Arguments) -> Mapping[str, np.ndarray]:
        """Call this before the launch, which changes the arrays."""
        return self.reference(**{name: _widened(value) for name, value in arguments.items()})

    def check(self, launcher: Any) -> Any:
        """Launch with `sfumato.simulate(self.kernel, ...)`, compare, and return the report."""
        arguments = self.arguments()
        expected = self.expected(arguments)
        report = launcher[self.grid](**arguments, **self.constexprs)
        for name, values in expected.items():
            allowed = self.tolerance * np.abs(values[np.isfinite(values)]).max(initial=0)
            actual = _widened(arguments[name])
            np.testing.assert_allclose(actual, values, rtol=0, atol=allowed, err_msg=name)
        return report


def _widened(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    return value.copy() if value.dtype.kind in "iub" else value.astype(np.float64)


def normal(rng: np.random.Generator, shape: Any, dtype: Any = np.float16) -> np.ndarray:
    return rng.standard_normal(shape, np.float32).astype(dtype)


def ceil_div(a: int, b: int) -> int:
    return (a + b - 1) // b


def softmax_of(x: np.ndarray) -> np.ndarray:
    exponentials = np.exp(x - x.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


def silu_of(x: np.ndarray) -> np.ndarray:
    return x / (1 + np.exp(-x))


def vector_add(n: int, block: int) -> Case:
    def arguments(rng: np.random.Generator) -> Arguments:
        x = normal(rng, n, np.float32)
        y = normal(rng, n, np.float32)
        return {"x": x, "y": y, "out": np.zeros_like(x), "n": n}

    def reference(x, y, **_):
        return {"out": x + y}

    grid = (ceil_div(n, block),)
    return Case("vector_add", basic.vector_add, grid, arguments, {"BLOCK": block}, reference, 1e-6)


def swiglu_loop(programs: int, steps: int, block: int) -> Case:
    def arguments(rng: np.random.Generator) -> Arguments:
        g = normal(rng, programs * steps * block)
        return {"g": g, "u": normal(rng, g.shape), "out": np.zeros_like(g)}

    def reference(g, u, **_):
        return {"out": silu_of(g) * u}

    constexprs = {"STEPS": steps, "BLOCK": block}
    return Case(
        "swiglu_loop", basic.swiglu_loop, (programs,), arguments, constexprs, reference, 1e-3
    )


def softmax(programs: int, rows: int, columns: int, block: int) -> Case:
    def arguments(rng: np.random.Generator) -> Arguments:
        x = normal(rng, (rows, columns), np.float32)
        return {"x": x, "out": np.zeros_like(x), "rows": rows, "cols": columns}

    def reference(x, **_):
        return {"out": softmax_of(x)}

    return Case("softmax", basic.softmax, (programs,), arguments, {"BLOCK": block}, reference, 1e-5)


def layer_norm(programs: int, rows: int, columns: int) -> Case:
    def arguments(rng: np.random.Generator) -> Arguments:
        x = normal(rng, (programs * rows, columns))
        w = normal(rng, columns)
        b = normal(rng, columns)
        return {"x": x, "w": w, "b": b, "out": np.zeros_like(x)}

    def reference(x, w, b, **_):
        centred = x - x.mean(axis=1, keepdims=True)
        return {"out": centred / np.sqrt(x.var(axis=1, keepdims=True) + 1e-5) * w + b}

    constexprs = {"R": rows, "N": columns}
    return Case("layer_norm", basic.layer_norm, (programs,), arguments, constexprs, reference, 1e-3)


def embedding(programs: int, tokens_each: int, vocabulary: int, width: int) -> Case:
    def arguments(rng: np.random.Generator) -> Arguments:
        ids = rng.integers(0, vocabulary, programs * tokens_each, dtype=np.int32)
        table = normal(rng, (vocabulary, width))
        return {"ids": ids, "table": table, "out": np.zeros((ids.size, width), np.float16)}

    def reference(ids, table, **_):
        return {"out": table[ids]}

    constexprs = {"PER": tokens_each, "N": width}
    return Case("embedding", basic.embedding, (programs,), arguments, constexprs, reference, 0)


def causal_mask(size: int) -> Case:
    def arguments(rng: np.random.Generator) -> Arguments:
        x = normal(rng, (size, size), np.float32)
        return {"x": x, "out": np.zeros_like(x)}

    def reference(x, **_):
        return {"out": np.where(np.tri(size, dtype=bool), x.T, -1e4)}

    return Case("causal_mask", basic.causal_mask, (1,), arguments, {"N": size}, reference, 0)


def matmul(name: str, m: int, n: int, k: int, blocks: tuple[int, int, int]) -> Case:
    """`name` is `matmul` or `matmul_silu`."""
    block_m, block_n, block_k = blocks

    def arguments(rng: np.random.Generator) -> Arguments:
        b = (normal(rng, (k, n), np.float32) / np.sqrt(k)).astype(np.float16)
        return {"a": normal(rng, (m, k)), "b": b, "c": np.zeros((m, n), np.float16)}

    def reference(a, b, **_):
        return {"c": silu_of(a @ b) if name == "matmul_silu" else a @ b}

    grid = (m // block_m * (n // block_n),)
    constexprs = {"N": n, "K": k, "BM": block_m, "BN": block_n, "BK": block_k}
    return Case(name, getattr(basic, name), grid, arguments, constexprs, reference, 1e-3)


def attention(name: str, queries: int, keys: int, depth: int, blocks: tuple[int, int]) -> Case:
    """`name` is `flash_attention` or `flash_attention_nan`."""
    block_m, block_n = blocks

    def arguments(rng: np.random.Generator) -> Arguments:
        q = normal(rng, (queries, depth))
        k = normal(rng, (keys, depth))
        v = normal(rng, (keys, depth))
        return {"q": q, "k": k, "v": v, "out": np.zeros_like(q)}

    def reference(q, k, v, **_):
        return {"out": softmax_of(q @ k.T * 0.125) @ v}

    grid = (queries // block_m,)
    constexprs = {"S": keys, "D": depth, "BM": block_m, "BN": block_n}
    return Case(name, getattr(basic, name), grid, arguments, constexprs, reference, 2e-3)


CASES = [
    vector_add(n=53_003, block=1024),
    swiglu_loop(programs=3, steps=4, block=2048),
    softmax(programs=3, rows=11, columns=781, block=1024),
    layer_norm(programs=3, rows=8, columns=512),
    embedding(programs=3, tokens_each=4, vocabulary=101, width=256),
    causal_mask(size=64),
    matmul("matmul", m=384, n=256, k=512, blocks=(128, 128, 128)),
    matmul("matmul_silu", m=384, n=256, k=512, blocks=(128, 128, 128)),
    attention("flash_attention", queries=192, keys=256, depth=64, blocks=(64, 64)),
    attention("flash_attention_nan", queries=192, keys=256, depth=64, blocks=(64, 64)),
]
"""Small, and ragged where the kernel has a mask."""

REAL_SIZES = [
    vector_add(n=16_000_000, block=4096),
    swiglu_loop(programs=1024, steps=4, block=4096),
    softmax(programs=48, rows=4096, columns=4000, block=4096),
    layer_norm(programs=2048, rows=2, columns=4096),
    embedding(programs=256, tokens_each=16, vocabulary=32_000, width=1024),
    causal_mask(size=64),
    matmul("matmul", m=4096, n=4096, k=4096, blocks=(128, 256, 256)),
    matmul("matmul_silu", m=4096, n=4096, k=4096, blocks=(128, 128, 256)),
    attention("flash_attention", queries=8192, keys=4096, depth=64, blocks=(64, 128)),
    attention("flash_attention_nan", queries=8192, keys=4096, depth=64, blocks=(64, 128)),
]
"""For benchmarks."""
