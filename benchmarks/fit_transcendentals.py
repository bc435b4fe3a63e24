"""Fits the polynomials of passes/tile/expand_math/, then measures each function as compiled."""

import math

import numpy as np

import sfumato
from sfumato.frontends.mlir import parse


def fit(function, limit, top_degree, bottom_degree):
    """Minimax in relative error, by iteratively reweighted least squares. Q is monic."""
    x = limit * np.sin(np.linspace(1e-3, math.pi / 2, 4000))
    y, t = function(x) / x, (x / limit) ** 2
    top, bottom = np.vander(t, top_degree + 1), np.vander(t, bottom_degree + 1)
    weights, q = np.ones_like(x), np.ones_like(x)
    for _ in range(400):
        scale = np.sqrt(weights) / (y * q)
        system = np.hstack([top, -y[:, None] * bottom[:, :-1]]) * scale[:, None]
        solution = np.linalg.lstsq(system, y * scale, rcond=None)[0]
        p, b = solution[: top_degree + 1], np.append(solution[top_degree + 1 :], 1.0)
        q = bottom @ b
        weights *= np.abs(top @ p / q / y - 1) + 1e-12
        weights /= weights.sum()
    p = p / limit ** (2 * np.arange(top_degree, -1, -1))
    b = b / limit ** (2 * np.arange(bottom_degree, -1, -1))
    return np.float32(p / b[0]), np.float32(b / b[0])


def fit_logistic(limit, degree):
    """P such that 1 + erf(x) is 2 / (1 + exp(x P(x^2))), minimax in absolute error."""
    x = np.linspace(1e-3, limit, 4000)
    tail = np.vectorize(math.erfc)(x)
    y, slope = np.log(tail / (2 - tail)) / x, x * tail * (2 - tail)
    powers, weights = np.vander((x / limit) ** 2, degree + 1), np.ones_like(x)
    for _ in range(400):
        scale = np.sqrt(weights) * slope
        p = np.linalg.lstsq(powers * scale[:, None], y * scale, rcond=None)[0]
        weights *= np.abs(powers @ p - y) * slope + 1e-15
        weights /= weights.sum()
    return np.float32(p / limit ** (2 * np.arange(degree, -1, -1)))


def normal_tail(x):
    return np.vectorize(math.erfc)(np.asarray(x, np.float64) / math.sqrt(2)) / 2


def fit_tail(limit, degree):
    """P such that GELU(x) is relu(x) - |x| exp(P(|x|)), minimax in absolute error. A small weight
    on the tail itself keeps the relative error near 0 down."""
    x = np.linspace(0, limit, 8000)
    tail = normal_tail(x)
    y, slope = np.log(tail), (x + 0.1) * tail
    powers, weights = np.vander(x, degree + 1), np.ones_like(x)
    for _ in range(400):
        scale = np.sqrt(weights) * slope
        p = np.linalg.lstsq(powers * scale[:, None], y * scale, rcond=None)[0]
        weights *= np.abs(powers @ p - y) * slope + 1e-15
        weights /= weights.sum()
    return np.float32(p)


def gelu_tanh(x):
    return x / (1 + np.exp(-2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


COMPILED = {
    "erf %x": (np.vectorize(math.erf), 12),
    "tanh %x": (np.tanh, 12),
    "sigmoid %x": (lambda x: 1 / (1 + np.exp(-x)), 80),
    "gelu %x form erf": (lambda x: x * normal_tail(-x), 12),
    "gelu %x form tanh": (gelu_tanh, 12),
    "sin %x": (np.sin, 1e30),
    "cos %x": (np.cos, 1e30),
}


def measure():
    """On the simulated chip, in f32, against float64."""
    count = 400_000
    type = f"!model.tensor<f32[{count}]>"
    for operation, (exact, limit) in COMPILED.items():
        text = f"""func.func @main(%x: {type}) -> {type} {{
          %y = graph.{operation} : f32[{count}]
          func.return %y : {type}
        }}"""
        x = np.linspace(-limit, limit, count, dtype=np.float32)
        program = sfumato.compile(sfumato.Model(parse(text, operation), {}))
        expected = exact(x.astype(np.float64))
        error = np.abs(program.run({"x": x}).outputs["y"] - expected)
        steps = sum(op.name.startswith("aicore.v") for op in program.module.walk())
        print(
            f"{operation:18} up to {limit:g}: {steps} instructions, absolute {error.max():.1e}, "
            f"relative {(error / np.abs(expected).clip(1e-30)).max():.1e}"
        )


def main():
    limit, x = 7.0, np.linspace(-12, 12, 400_001, dtype=np.float32)
    p, size = fit_tail(limit, 6), np.minimum(np.abs(x), limit)
    error = np.abs(np.maximum(x, 0) - size * np.exp(np.polyval(p, size)) - x * normal_tail(-x))
    print(f"TAIL_LIMIT = {limit}  # largest absolute error {error.max():.1e}")
    print(f"TAIL_P = ({', '.join(map(str, p))})")

    limit, x = 4.0, np.linspace(-8, 8, 400_001, dtype=np.float32)
    p = fit_logistic(limit, 6)
    with np.errstate(over="ignore"):
        approximate = 2 / (1 + np.exp(x * np.polyval(p, np.minimum(x * x, limit**2))))
    error = np.abs(approximate - np.vectorize(math.erfc)(-x.astype(np.float64))).max()
    print(f"LOGISTIC_LIMIT = {limit}  # largest absolute error {error:.1e}")
    print(f"LOGISTIC_P = ({', '.join(map(str, p))})")

    cases = (("ERF", np.vectorize(math.erf), 3.925, 5, 5), ("TANH", np.tanh, 9.0, 4, 4))
    for name, function, limit, *degrees in cases:
        p, q = fit(function, limit, *degrees)
        # Clamp where f32 gives exactly 1, so that a large x in x (1 + erf x) leaves no residue.
        near = np.float32(np.round(limit - np.arange(200) / 1000, 3))
        limit = near[np.polyval(p, near * near) * near / np.polyval(q, near * near) == 1][0]
        exact = np.linspace(1e-6, 12, 400_001, dtype=np.float32)
        x = np.minimum(exact, np.float32(limit))
        approximate = np.polyval(p, x * x) * x / np.polyval(q, x * x)
        error = np.abs(approximate / function(exact.astype(np.float64)) - 1).max()
        print(f"{name}_LIMIT = {limit!s}  # largest relative error {error:.1e}")
        print(f"{name}_P = ({', '.join(map(str, p))})")
        print(f"{name}_Q = ({', '.join(map(str, q))})")


if __name__ == "__main__":
    main()
    measure()
