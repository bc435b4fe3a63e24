"""Small ONNX models whose time once fell off a cliff, for benchmarks/cliffs.py."""

import sys
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from onnx_models import make_model, node, normal, parse

F32 = np.float32
I64 = np.int64


@dataclass(frozen=True)
class Case:
    model: object
    dims: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)


def relative_bias():
    nodes = [node("Gather", "table i", "rows"), node("Transpose", "rows", perm=[2, 0, 1])]
    model = make_model(nodes, {"i": (I64, [512, 512])}, {"table": normal(32, 8)})
    return Case(model, options={"dtype": "f16"})


def gather_along_rows():
    inputs = {"x": (F32, [4, 200, 16]), "i": (I64, [4, 200, 200])}
    return Case(make_model([node("GatherElements", "x i", axis=-1)], inputs))


MASK = """
  shape = Shape(padding)
  batch = Gather(shape, zero)
  tokens = Gather(shape, one)
  rows = Range(zero, batch, one)
  places = Range(zero, tokens, one)
  row = Unsqueeze(rows, last_three)
  query = Unsqueeze(places, but_third)
  key = Unsqueeze(places, first_three)
  causal = LessOrEqual(key, query)
  batch_list = Unsqueeze(batch, first)
  token_list = Unsqueeze(tokens, first)
  square = Concat<axis = 0>(batch_list, single, token_list, token_list)
  all_rows = Expand(row, square)
  all_keys = Expand(key, square)
  row_index = Unsqueeze(all_rows, last)
  key_index = Unsqueeze(all_keys, last)
  index = Concat<axis = -1>(row_index, key_index)
  present = Cast<to = 9>(padding)
  unpadded = GatherND(present, index)
  visible = And(causal, unpadded)
  mask = Where(visible, open, shut)
"""
ATTENTION = """
  keys = Transpose<perm = [0, 1, 3, 2]>(k)
  scores = MatMul(q, keys)
  masked = Add(scores, mask)
  weights = Softmax<axis = -1>(masked)
  y = MatMul(weights, v)
"""
CONSTANTS = """<int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, int64[1] last = {-1},
  int64[1] single = {1}, int64[3] last_three = {1, 2, 3}, int64[3] but_third = {0, 1, 3},
  int64[3] first_three = {0, 1, 2}, float open = {0.0}, float shut = {-3.4028235e38}>"""
OPERANDS = ", ".join(f"float[batch, 4, tokens, 32] {name}" for name in "qkv")
PADDING = "int64[batch, tokens] padding"
PROMPT = {"batch": 1, "tokens": 1200}


def causal_mask():
    return Case(parse(f"({PADDING}) => (float mask) {CONSTANTS} {{{MASK}}}"), PROMPT)


def attention_with_a_given_mask():
    mask = "float[batch, 1, tokens, tokens] mask"
    return Case(parse(f"({OPERANDS}, {mask}) => (float y) {{{ATTENTION}}}"), PROMPT)


def causal_mask_and_attention():
    text = f"({PADDING}, {OPERANDS}) => (float y) {CONSTANTS} {{{MASK}{ATTENTION}}}"
    return Case(parse(text), PROMPT)


def mobilenet_stem():
    nodes = [node("Pad", "x pads", "padded"), node("Conv", "padded w", strides=[2, 2])]
    constants = {"pads": np.array([0, 0, 0, 0, 0, 0, 1, 1]), "w": normal(32, 3, 3, 3)}
    return Case(make_model(nodes, {"x": (F32, ["n", 3, 96, 96])}, constants), {"n": 1})


def reduction(op, dtype, count):
    return Case(make_model([node(op, "x")], {"x": (dtype, [count])}))


def transposed_between_matmuls():
    nodes = [node("MatMul", "a b", "p"), node("Transpose", "p", "t", perm=[2, 0, 1])]
    inputs = {"a": (F32, [5000, 3, 1]), "b": (F32, [5000, 1, 3]), "c": (F32, [3, 3, 1])}
    return Case(make_model([*nodes, node("MatMul", "t c")], inputs))


def tiny_matmuls_with_a_sum():
    inputs = {"a": (F32, [64, 31, 24, 1]), "b": (F32, [64, 31, 1, 1]), "c": (F32, [64, 31, 24, 1])}
    model = make_model([node("MatMul", "a b", "p"), node("Add", "p c")], inputs)
    return Case(model, options={"cores": 3})


def mean_of_a_transpose():
    nodes = [node("Transpose", "x", "t", perm=[2, 0, 1]), node("ReduceMean", "t axes")]
    model = make_model(nodes, {"x": (F32, [4, 511, 2])}, {"axes": np.array([1])})
    return Case(model, options={"cores": 1})


def comparison_of_short_rows():
    inputs = {"a": (F32, [17, "N", "M", "K"]), "b": (F32, [1, "N", "M", 1])}
    return Case(make_model([node("GreaterOrEqual", "a b")], inputs), {"N": 255, "M": 15, "K": 3})


CASES = {
    "T5's relative bias": relative_bias(),
    "DeBERTa's gather along rows": gather_along_rows(),
    "causal mask": causal_mask(),
    "attention with a given mask": attention_with_a_given_mask(),
    "causal mask and attention": causal_mask_and_attention(),
    "MobileNet's stem": mobilenet_stem(),
    "i32 maximum of 18288": reduction("ReduceMax", np.int32, 18288),
    "f32 maximum of 18288": reduction("ReduceMax", F32, 18288),
    "i64 sum of 8192": reduction("ReduceSum", I64, 8192),
    "f32 sum of 8192": reduction("ReduceSum", F32, 8192),
    "transposed between matmuls": transposed_between_matmuls(),
    "tiny matmuls with a sum": tiny_matmuls_with_a_sum(),
    "mean of a transpose": mean_of_a_transpose(),
    "comparison of short rows": comparison_of_short_rows(),
}


def concat_of(count):
    inputs = {f"x{number}": (F32, [4, 16]) for number in range(count)}
    return make_model([node("Concat", " ".join(inputs), axis=1)], inputs)


def loop_of(trips):
    return parse(f"""(float[{trips}, 64] x, float[64] s) => (float last, float all)
    <int64 trips = {{{trips}}}> {{
      last, all = Loop(trips, , s) <body = g (int64 i, bool c, float[64] old)
          => (bool c2, float[64] new, float[64] y) {{
        c2 = Identity(c)
        row = Gather(x, i)
        sum = Add(old, row)
        new = Tanh(sum)
        y = Identity(new)
      }}>
    }}""")
