"""ICache preload and code replication, on models that share their code and on one that does not."""

import itertools

from language_models import DECODE, SMOL

import sfumato
from sfumato.frontends.mlir import parse

ROWS = 192
WIDTHS = range(256, 768, 32)
COLUMNS = (["icache-preload", "code-replication"], ["icache-preload"], ["code-replication"], [])
"""The switches that are off in each."""


def widening_blocks():
    """Blocks of matmul, GELU and softmax. Each is wider than the last, so they share no code."""
    parameters = [f"%x0: !model.tensor<f16[{ROWS}, {WIDTHS[0]}]>"]
    lines = []
    for number, (width, wider) in enumerate(itertools.pairwise(WIDTHS)):
        type = f"f16[{ROWS}, {wider}]"
        parameters.append(f"%w{number}: !model.tensor<f16[{width}, {wider}]>")
        lines += [
            f"%p{number} = graph.matmul %x{number}, %w{number} : {type}",
            f"%g{number} = graph.gelu %p{number} form erf : {type}",
            f"%x{number + 1} = graph.softmax %g{number} axis 1 : {type}",
        ]
    result = f"!model.tensor<f16[{ROWS}, {WIDTHS[-1]}]>"
    lines.append(f"func.return %x{len(WIDTHS) - 1} : {result}")
    body = "\n".join(lines)
    text = f"func.func @main({', '.join(parameters)}) -> {result} {{\n{body}\n}}"
    return sfumato.Model(parse(text, "widening"), {})


def programs():
    yield "widening blocks", widening_blocks(), {}, None
    yield "SmolLM2, one token", sfumato.load(SMOL), {**DECODE, "past": 128}, "bf16"


def times(model, dims, dtype, disable):
    program = sfumato.compile(model, dtype=dtype, disable=disable)
    return " / ".join(f"{program.time(dims, cache).time_us:.1f}" for cache in ("cold", "warm"))


def main():
    print("| simulated us, cold / warm | early-start | neither | replication | preload | both |")
    print("|---|---|--:|--:|--:|--:|")
    for name, model, dims, dtype in programs():
        for early_start, off in (("on", []), ("off", ["early-start"])):
            cells = [times(model, dims, dtype, [*off, *others]) for others in COLUMNS]
            print(f"| {name} | {early_start} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
