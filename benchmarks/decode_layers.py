"""A stack of decode layers of Llama-3-8B's shape, at batch 1, with each group of mechanisms."""

import sfumato
from sfumato.frontends.mlir import parse

HIDDEN, WIDE, HEADS, KV_HEADS, SIZE, BLOCK = 4096, 14336, 32, 8, 128, 128
OURS = ["dataflow-sync", "weight-prefetch"]


def layer(n, blocks):
    row, cache = f"bf16[1, {HIDDEN}]", f"bf16[{blocks}, {BLOCK}, {KV_HEADS}, {SIZE}]"

    def project(name, source, rows, columns):
        return f"""
      %{name}_w{n} = model.weight "{name}{n}" : bf16[{rows}, {columns}]
      %{name}{n} = graph.matmul %{source}{n}, %{name}_w{n} : bf16[1, {columns}]"""

    def norm(name, source):
        return f"""
      %{name}_w{n} = model.weight "{name}{n}" : bf16[{HIDDEN}]
      %{name}{n} = graph.rms_norm %{source}{n}, %{name}_w{n} epsilon 1.0e-05 : {row}"""

    queries, keys = f"bf16[1, {HEADS}, 1, {SIZE}]", f"bf16[1, {KV_HEADS}, {SIZE}]"
    return f"""{norm("a", "x")}{project("q", "a", HIDDEN, HIDDEN)}
      {project("k", "a", HIDDEN, KV_HEADS * SIZE)}{project("v", "a", HIDDEN, KV_HEADS * SIZE)}
      %qh{n} = graph.reshape %q{n} : {queries}
      %kh{n} = graph.reshape %k{n} : {keys}
      %vh{n} = graph.reshape %v{n} : {keys}
      %qr{n} = graph.rope %qh{n}, %cos, %sin : {queries}
      %kr{n} = graph.rope %kh{n}, %cos, %sin : {keys}
      %new_keys{n} = graph.scatter %keys{n}, %slots, %kr{n} : {cache}
      %new_values{n} = graph.scatter %values{n}, %slots, %vh{n} : {cache}
      %heads{n} = graph.paged_attention %qr{n}, %new_keys{n}, %new_values{n}, %table, %lengths
          scale 0.088 : {queries}
      %joined{n} = graph.reshape %heads{n} : {row}{project("o", "joined", HIDDEN, HIDDEN)}
      %h{n} = graph.add %x{n}, %o{n} : {row}{norm("b", "h")}
      {project("gate", "b", HIDDEN, WIDE)}{project("up", "b", HIDDEN, WIDE)}
      %wide{n} = graph.swiglu %gate{n}, %up{n} : bf16[1, {WIDE}]
      {project("down", "wide", WIDE, HIDDEN)}
      %x{n + 1} = graph.add %h{n}, %down{n} : {row}"""


def decode_layers(layers=4, past=1024):
    blocks = past // BLOCK
    row = f"!model.tensor<bf16[1, {HIDDEN}]>"
    cache = f"!model.tensor<bf16[{blocks}, {BLOCK}, {KV_HEADS}, {SIZE}]>"
    states = [f"{kind}{n}" for n in range(layers) for kind in ("keys", "values")]
    arguments = [
        f"%x0: {row}",
        *(f"%{name}: !model.tensor<bf16[{SIZE // 2}]>" for name in ("cos", "sin")),
        "%slots: !model.tensor<i32[1]>",
        f"%table: !model.tensor<i32[1, {blocks}]> "
        f'{{model.limit = {blocks}, model.example = "distinct"}}',
        f'%lengths: !model.tensor<i32[1]> {{model.limit = {past + 1}, model.example = "largest"}}',
        *(f'%{name}: {cache} {{model.name = "{name}"}}' for name in states),
    ]
    results = [row, *(f'{cache} {{model.updates = "{name}"}}' for name in states)]
    text = f"""func.func @main({", ".join(arguments)}) -> ({", ".join(results)}) {{
      {"".join(layer(n, blocks) for n in range(layers))}
      func.return %x{layers}, {", ".join(f"%new_{name}" for name in states)}
          : {", ".join([row, *[cache] * len(states)])}
    }}"""
    return sfumato.Model(parse(text.encode(), "decode"), {})


def main():
    model = decode_layers()
    separate = sfumato.compile(model, disable=["superkernel"]).time().time_us
    print(f"{'separate launches':24} {separate:8.1f} us simulated")
    for name, off in (("the vendor's mechanisms", OURS), ("all mechanisms", [])):
        report = sfumato.compile(model, disable=off).time()
        gain, bound = separate / report.time_us - 1, report.time_us / report.bound_us
        print(f"{name:24} {report.time_us:8.1f} us, gain {gain:.1%}, {bound:.2f} times the bound")


if __name__ == "__main__":
    main()
