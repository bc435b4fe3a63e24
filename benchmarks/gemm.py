"""Generated matmuls on a simulated 910B2, and the wall time of timing one beside NumPy's."""

import time

import numpy as np
from threadpoolctl import threadpool_limits

import sfumato
from sfumato.frontends.mlir import parse


def matmul(m, n, k, right="input", gelu=False):
    """`right` is how B arrives: as an `input` [k, n], `transposed` [n, k], or a packed `weight`."""
    a, b, y = (f"f16[{rows}, {columns}]" for rows, columns in ((m, k), (k, n), (m, n)))
    given = {"input": b, "transposed": f"f16[{n}, {k}]", "weight": "f16[1]"}[right]
    operand = {
        "input": f"graph.reshape %given : {b}",
        "transposed": f"graph.transpose %given order [1, 0] : {b}",
        "weight": f'model.weight "b" : {b}',
    }[right]
    text = f"""func.func @main(%a: !model.tensor<{a}>, %given: !model.tensor<{given}>,
                               %bias: !model.tensor<f16[{n}]>) -> !model.tensor<{y}> {{
      %b = {operand}
      %product = graph.matmul %a, %b : {y}
      %sum = graph.add %product, %bias : {y}
      %gelu = graph.gelu %sum form erf : {y}
      func.return %{"gelu" if gelu else "product"} : !model.tensor<{y}>
    }}"""
    return sfumato.Model(parse(text, "gemm"), {})


def report(model, cache, **options):
    return sfumato.compile(model, **options).time(cache=cache)


def main():
    print("B arrives as                      input  transposed   weight")
    rows = {
        name: []
        for name in (
            "4096^3 warm, cube utilization",
            "4096^3 warm, 24 cores against 1",
            "4096^3 warm, bias and GELU add",
            "4001x4097x4099 warm, utilization",
            "1x14336x4096 cold, time / bound",
        )
    }
    for right in ("input", "transposed", "weight"):
        square = report(matmul(4096, 4096, 4096, right), "warm")
        thin = report(matmul(1, 14336, 4096, right), "cold")
        figures = (
            square.cube_utilization,
            report(matmul(4096, 4096, 4096, right), "warm", cores=1).time_us / square.time_us,
            report(matmul(4096, 4096, 4096, right, gelu=True), "warm").time_us / square.time_us - 1,
            report(matmul(4001, 4097, 4099, right), "warm").cube_utilization,
            thin.time_us / thin.bound_us,
        )
        for row, figure in zip(rows.values(), figures, strict=True):
            row.append(figure)
    for name, row in rows.items():
        print(f"{name:32}", *(f"{figure:9.3f}" for figure in row))

    program, a = sfumato.compile(matmul(6144, 6144, 6144)), np.ones((6144, 6144), np.float32)
    start = time.perf_counter()
    program.time()
    timing_s, start = time.perf_counter() - start, time.perf_counter()
    with threadpool_limits(1):
        a @ a
    numpy_s = time.perf_counter() - start
    print(
        f"timing 6144^3 takes {timing_s:.2f} s, {timing_s / numpy_s:.2f} of one-thread "
        f"NumPy's {numpy_s:.2f} s"
    )


if __name__ == "__main__":
    main()
