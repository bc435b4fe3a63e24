"""Seeded attentions: shapes, layouts, types, masks, tiles and switches, against float64 NumPy."""

import random

import ml_dtypes
import numpy as np
from graphs import attention, causal, graph_model
from onnx_models import normal, pipeline_with

import sfumato
from sfumato.lowering import GraphToTilePass

TYPES = {"f32": (np.float32, 5e-5), "f16": (np.float16, 4e-3), "bf16": (ml_dtypes.bfloat16, 4e-2)}
LAYOUTS = [(0, 1, 2, 3), (0, 2, 1, 3), (2, 0, 1, 3), (0, 1, 3, 2)]


def check_attention(seed):
    pick = random.Random(seed).choice
    element, kv_heads = pick(list(TYPES)), pick([1, 1, 2, 3])
    dtype, tolerance = TYPES[element]
    size = {
        "b": pick([1, 1, 2, 5]),
        "h": kv_heads * pick([1, 1, 2, 3, 7, 35]),
        "g": kv_heads,
        "n": pick([1, 1, 2, 7, 16, 33, 130]),
        "t": pick([1, 2, 15, 64, 65, 257, 600, 1100]),
        "d": pick([1, 8, 20, 64, 128, 200]),
        "e": pick([1, 8, 20, 64, 128, 200]),
    }
    named = [axis for axis in "bnt" if pick([True, False, False])]

    def type_text(element, axes):
        return f"{element}[{', '.join(a if a in named else str(size.get(a, 1)) for a in axes)}]"

    arrays, inputs, types, lines = {}, {}, {}, []
    for name, axes in (("q", "bhnd"), ("k", "bgtd"), ("v", "bgte")):
        order = pick(LAYOUTS)
        arrays[name] = normal(*(size[axis] for axis in axes), dtype=dtype, seed=ord(name))
        inputs[name] = np.ascontiguousarray(arrays[name].transpose(order))
        types[name] = type_text(element, [axes[axis] for axis in order])
        back = np.argsort(order).tolist()
        lines.append(
            f"%{name}s = graph.transpose %{name} order {back} : {type_text(element, axes)}"
        )
    keys, kind = pick(["all", "causal"]), pick([None, None, "bool", element])
    visible, bias = keys == "all" or causal(size["n"], size["t"]), 0.0
    if kind:
        axes = [pick([axis, "1"]) for axis in "bhn"] + ["t"]
        values = normal(*(size.get(axis, 1) for axis in axes), dtype=dtype)
        shown = (values > -1) & (np.arange(size["t"]) < pick([40, 400, 4000]))
        inputs["mask"] = shown if kind == "bool" else np.where(shown, values, dtype(-np.inf))
        types["mask"], visible = type_text(kind, axes), visible & shown
        bias = values.astype(np.float64) * (kind != "bool")
    operands = f"%qs, %ks, %vs{', %mask' if kind else ''}"
    lines.append(
        f"%o = graph.attention {operands} scale 0.1 keys {keys} : {type_text(element, 'bhne')}"
    )
    order = pick(LAYOUTS)
    result = type_text(element, ["bhne"[axis] for axis in order])
    lines.append(f"%y = graph.transpose %o order {list(order)} : {result}")
    tiles = GraphToTilePass(attention_tile=pick([(), (), (), (16, 16), (48, 100)]))
    off = pick([[], [], [], ["double-buffer"], ["fusion"], ["superkernel"]])
    pipeline = pipeline_with(tiles, disable=off, cores=pick([None, None, 1, 5]))
    program = sfumato.compile(graph_model(types, "\n".join(lines)), pipeline=pipeline)
    expected = attention(*arrays.values(), 0.1, visible, bias).transpose(order)
    y = program.run(inputs).outputs["y"].astype(np.float64)
    np.testing.assert_allclose(y, expected, rtol=tolerance, atol=tolerance)
