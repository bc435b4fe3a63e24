"""Exports the models that tests/frontends/stablehlo keeps. It needs jax and flax, but not sfumato.

Each gets NAME.mlir, as JAX prints it, and NAME.npz with JAX's own results at two batch sizes.
"""

import re
import sys
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


class Mlp(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.gelu(nn.Dense(64)(x))
        x = nn.relu(nn.Dense(48)(x))
        return nn.softmax(nn.Dense(10)(x))


class Block(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = x + nn.MultiHeadDotProductAttention(num_heads=2)(nn.LayerNorm()(x))
        hidden = nn.gelu(nn.Dense(64)(nn.LayerNorm()(x)), approximate=False)
        return x + nn.Dense(32)(hidden)


class Cnn(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.max_pool(nn.relu(nn.Conv(16, (3, 3))(x)), (2, 2), (2, 2))
        x = nn.relu(nn.Conv(16, (3, 3), strides=2)(x))
        x = nn.avg_pool(x, (2, 2), (2, 2))
        return nn.Dense(10)(x.reshape(x.shape[0], -1))


class Decoder(nn.Module):
    """Written with jax.numpy where Flax has no layer, and with two symbolic sizes."""

    @nn.compact
    def __call__(self, ids):
        x = nn.Embed(50, 32)(ids)
        batch, tokens = ids.shape
        angles = jnp.arange(tokens)[:, None, None] * 0.7 ** jnp.arange(8)
        q, k, v = jnp.split(nn.Dense(96)(nn.RMSNorm()(x)).reshape(batch, tokens, 6, 16), 3, axis=2)

        def rotate(x):
            low, high = x[..., :8], x[..., 8:]
            cos, sin = jnp.cos(angles), jnp.sin(angles)
            return jnp.concatenate([low * cos - high * sin, high * cos + low * sin], -1)

        seen = jax.nn.dot_product_attention(rotate(q), rotate(k), v, is_causal=True)
        x = x + seen.reshape(batch, tokens, 32)
        x = (x - x.mean(-1, keepdims=True)) / jnp.sqrt(x.var(-1, keepdims=True) + 1e-5)
        logits = nn.Dense(50)(nn.silu(x))[:, -1]
        return jax.nn.log_softmax(logits), jnp.argmax(logits, -1)


class Operations(nn.Module):
    """The operations that the other models lack."""

    @nn.compact
    def __call__(self, x):
        whole = (x * 9).astype(jnp.int32)
        rows = jnp.abs(whole[:, 0, :3]) % 6
        image = x[..., None]
        scanned = lax.scan(lambda a, b: (a * 0.5 + b, a), x[:, 0], x.transpose(1, 0, 2))
        return (
            jnp.floor(x * 3) + jnp.ceil(x) + jnp.round(x * 4) + jnp.sign(x) + lax.round(x * 2),
            jnp.log1p(x * x) + jnp.expm1(x) + jnp.abs(x) ** 1.5 + lax.erfc(x) + jnp.tan(x / 4),
            jnp.where((x > 0) & ~(x > 1) | (x < -1), jnp.clip(x, -0.5, 0.5), x % 0.75),
            whole // 4 + lax.rem(whole, 3) + jnp.minimum(whole, 2),
            jnp.pad(x[:, ::-1, 1::2], ((0, 0), (1, 2), (0, 1)), constant_values=3.0),
            lax.pad(x, 0.0, ((0, 0, 0), (-1, 0, 1), (0, -2, 0))),
            jnp.cumsum(x, 2) + x.min((1, 2), keepdims=True) + (x > 0).any(1, keepdims=True),
            jnp.take_along_axis(x[:, 0], rows, 1),
            x[0][rows] + x[:, jnp.array([0, 2, 5]), :],
            lax.dynamic_slice_in_dim(x, rows[0, 0], 3, 2),
            lax.dynamic_update_slice_in_dim(x, x[:, :2] * 2, rows[0, 1], 1),
            lax.top_k(x, 3)[0],
            jnp.argmin(x, 1),
            nn.ConvTranspose(4, (3, 3), (2, 2))(image),
            nn.Conv(4, (3,), kernel_dilation=2, feature_group_count=2)(x),
            scanned[0] + scanned[1].sum(0),
            lax.cond(x.sum() > 0, jnp.sin, jnp.cos, x),
            jnp.einsum("bij,bkj->kbi", x, x.astype(jnp.bfloat16).astype(jnp.float32)),
        )


MODELS = {
    "mlp": (Mlp(), "batch, 32", [(1, 32), (7, 32)]),
    "block": (Block(), "batch, 16, 32", [(1, 16, 32), (3, 16, 32)]),
    "cnn": (Cnn(), "batch, 16, 16, 3", [(1, 16, 16, 3), (3, 16, 16, 3)]),
    "decoder": (Decoder(), "batch, tokens", [(1, 5), (3, 12)]),
    "operations": (Operations(), "batch, 6, 8", [(1, 6, 8), (3, 6, 8)]),
}


def export(name, folder):
    model, symbolic, shapes = MODELS[name]
    random = np.random.default_rng(0)
    inputs = [
        random.integers(50, size=shape, dtype=np.int32)
        if name == "decoder"
        else random.standard_normal(shape, np.float32)
        for shape in shapes
    ]
    # Flax starts biases at 0 and scales at 1, which would hide a mistake with either.
    parameters = jax.tree.map(
        lambda x: x + 0.1 * random.standard_normal(x.shape, np.float32),
        model.init(jax.random.key(0), inputs[0]),
    )
    function = jax.jit(lambda x: model.apply(parameters, x))
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape(symbolic), inputs[0].dtype)
    text = jax.export.export(function)(shape).mlir_module()
    (folder / f"{name}.mlir").write_text(re.sub(r'"/[^"]*/([^"/]*\.py)"', r'"\1"', text))
    arrays = {}
    for case, x in enumerate(inputs):
        arrays[f"{case}/x"] = x
        arrays |= {f"{case}/{n}": y for n, y in enumerate(jax.tree.leaves(function(x)))}
    if name in ("mlp", "block", "cnn"):
        for path, value in jax.tree.leaves_with_path(parameters["params"]):
            arrays[".".join(key.key for key in path)] = value
    np.savez_compressed(folder / f"{name}.npz", **arrays)


if __name__ == "__main__":
    for name in sys.argv[2:] or MODELS:
        export(name, Path(sys.argv[1]))
