"""An RMS norm in Triton, which the scripts beside it launch."""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def rms_norm(x, gain, y, rows, columns, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    r = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    c = tl.arange(0, BLOCK)[None, :]
    inside = (r < rows) & (c < columns)
    block = tl.load(x + r * columns + c, mask=inside, other=0.0)
    scale = tl.rsqrt(tl.sum(block * block, axis=1, keep_dims=True) / columns + 1e-6)
    gains = tl.load(gain + c, mask=c < columns)
    tl.store(y + r * columns + c, block * scale * gains, mask=inside)


def grid(meta):
    return (triton.cdiv(meta["rows"], meta["ROWS"]),)


random = np.random.default_rng(0)
x = random.standard_normal((16384, 120), np.float32)
gain = random.standard_normal(120, np.float32)
y = np.zeros_like(x)
arguments = x, gain, y, *x.shape
