"""If, Loop, Scan and the recurrent layers, against onnxruntime."""

import numpy as np
import pytest
from onnx_models import (
    assert_close,
    assert_computes,
    assert_imports,
    make_model,
    node,
    normal,
    parse,
    reference,
)

import sfumato

STEPS = """(float[n, 8] x, float[8] h0) => (float h, float ys)
<int64 zero = {0}, bool go = {1}> {
  shape = Shape(x)
  trips = Gather(shape, zero)
  h, ys = Loop(trips, go, h0) <body = step (int64 i, bool c, float[8] old) => (bool c2, float[8] new, float[8] y) {
    row = Gather(x, i)
    sum = Add(old, row)
    new = Tanh(sum)
    number = Cast<to = 1>(i)
    y = Mul(new, number)
    c2 = Identity(c)
  }>
}"""


def steps(n):
    return {"x": normal(n, 8), "h0": normal(8)}


def text_of(model, **options):
    return str(sfumato.compile(model, **options).module)


def test_one_program_runs_a_loop_for_any_count():
    model = parse(STEPS)
    assert str(sfumato.load(model).module).count("graph.loop") == 1
    assert_computes(model, steps(1), steps(2), steps(7))


def test_a_loop_is_not_unrolled():
    short, long = (text_of(parse(STEPS), dims={"n": n}) for n in (10, 1000))
    assert short.count("aicore.call") == long.count("aicore.call") == 2


def test_a_loop_with_no_trips_gives_what_it_started_with():
    outputs = sfumato.compile(parse(STEPS)).run(steps(0)).outputs
    np.testing.assert_array_equal(outputs["h"], normal(8))
    assert outputs["ys"].shape == (0, 8)


@pytest.mark.parametrize("level", ["graph", "tile", "aicore"])
def test_a_loop_is_saved_and_read_at_every_level(command, tmp_path, level):
    model = parse(STEPS)
    (tmp_path / "loop.onnx").write_bytes(model.SerializeToString())
    command(
        "sfumato", "compile", tmp_path / "loop.onnx", "--to", level, "-o", tmp_path / "loop.mlir"
    )
    loaded = sfumato.load(tmp_path / "loop.mlir")
    expected = reference(model, steps(4))
    assert_close(sfumato.compile(loaded).run(steps(4)).outputs, expected)
    if level != "aicore":
        assert_close(loaded.evaluate(steps(4)), expected)


def test_a_loop_passes_verification_and_takes_a_dtype():
    program = sfumato.compile(parse(STEPS), dtype="f16")
    assert_close(
        program.run(steps(5), verify=True).outputs, reference(parse(STEPS), steps(5)), 2e-3
    )


def test_carried_tensors_may_swap_and_repeat():
    model = parse("""(float[300] a, float[300] b) => (float x, float y, float z) <int64 m = {5}> {
      x, y, z = Loop(m, , a, b, a) <body = g (int64 i, bool c, float[300] p, float[300] q, float[300] r)
          => (bool c2, float[300] p2, float[300] q2, float[300] r2) {
        c2 = Identity(c)
        p2 = Identity(q)
        q2 = Add(p, r)
        r2 = Identity(q2)
      }>
    }""")
    assert_computes(model, {"a": normal(300), "b": normal(300, seed=1)})


def test_loops_nest():
    model = parse("""(float[n, m, 4] x, float[4] s) => (float last, float all) {
      last, all = Scan(s, x) <num_scan_inputs = 1, body = outer (float[4] a, float[m, 4] rows)
          => (float[4] a2, float[m, 4] ys) {
        a2, ys = Scan(a, rows) <num_scan_inputs = 1, scan_input_directions = [1],
            body = inner (float[4] b, float[4] row) => (float[4] b2, float[4] y) {
          sum = Add(b, row)
          b2 = Sigmoid(sum)
          y = Neg(b2)
        }>
      }>
    }""")
    assert str(sfumato.load(model).module).count("graph.loop") == 2
    assert_computes(model, {"x": normal(3, 2, 4), "s": normal(4)})


def test_a_scan_takes_any_axes_and_directions():
    model = parse("""(float[4, n] x, float[4] s) => (float last, float all) {
      last, all = Scan(s, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [-1],
          scan_output_directions = [1], body = g (float[4] a, float[4] b) => (float[4] a2, float[4] y) {
        a2 = Add(a, b)
        y = Identity(a)
      }>
    }""")
    assert_computes(model, {"x": normal(4, 6), "s": normal(4)})


def test_a_loop_whose_shapes_grow_is_unrolled():
    model = parse("""(float[2] a) => (float y) <int64 m = {3}> {
      y = Loop(m, , a) <body = g (int64 i, bool c, float[k] p) => (bool c2, float[k2] p2) {
        c2 = Identity(c)
        p2 = Concat<axis = 0>(p, a)
      }>
    }""")
    assert_computes(model, {"a": normal(2)})


def test_a_loop_that_data_ends_is_refused():
    model = parse("""(float[300] a) => (float y) <int64 m = {9}, bool go = {1}, float big = {9.0}> {
      y = Loop(m, go, a) <body = g (int64 i, bool c, float[300] p) => (bool c2, float[300] p2) {
        p2 = Add(p, p)
        top = ReduceMax<keepdims = 0>(p2)
        c2 = Less(top, big)
      }>
    }""")
    with pytest.raises(sfumato.InputError, match=r"its condition must be known .* depends on data"):
        sfumato.load(model)


BRANCH = """(float[n, 300] x) => (float y) <int64 zero = {0}, int64 two = {2}, float none = {0.0}> {
  shape = Shape(x)
  rows = Gather(shape, zero)
  is_long = Greater(rows, two)
  total = ReduceSum<keepdims = 0>(x)
  is_positive = Greater(total, none)
  y = If(CONDITION) <then_branch = a () => (float t) { t = Relu(x) }, else_branch = b () => (float e) { e = Neg(x) }>
}"""


@pytest.mark.parametrize("condition", ["is_long", "is_positive"])
def test_a_branch_follows_the_sizes_or_the_data(condition):
    runs = [{"x": normal(n, 300) + shift} for n, shift in ((1, 1), (4, -1))]
    assert_computes(parse(BRANCH.replace("CONDITION", condition)), *runs)


def recurrent(kind, directions=1, extra="", declared=None, **attributes):
    gates = {"RNN": 1, "GRU": 3, "LSTM": 4}[kind]
    constants = {
        "w": normal(directions, gates * 6, 5) / 2,
        "r": normal(directions, gates * 6, 6) / 2,
        "b": normal(directions, gates * 12),
        "p": normal(directions, 18),
    }
    inputs = {"x": normal(4, 3, 5)}
    if extra:
        inputs["lengths"] = np.array([4, 1, 2], np.int32)
        inputs["h0"] = normal(directions, 3, 6)
    outputs = ["y", "h", "c"][: 3 if kind == "LSTM" else 2]
    layer = node(kind, f"x w r b {extra}", " ".join(outputs), hidden_size=6, **attributes)
    return make_model([layer], declared or inputs, constants, outputs), inputs


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
def test_recurrent_layers_with_lengths_of_their_own(direction):
    count = 2 if direction == "bidirectional" else 1
    assert_imports(*recurrent("RNN", count, "lengths h0", direction=direction))
    assert_imports(*recurrent("LSTM", count, "lengths h0 h0 p", direction=direction, clip=0.7))
    assert_imports(*recurrent("LSTM", count, "lengths h0", direction=direction, input_forget=1))
    for order in (0, 1):
        settings = {"direction": direction, "linear_before_reset": order}
        assert_imports(*recurrent("GRU", count, "lengths h0", **settings))


def test_activations_take_their_parameters_in_turn():
    settings = {"activation_alpha": [0.3, 0.1], "activation_beta": [0.4]}
    assert_imports(
        *recurrent("LSTM", activations=["HardSigmoid", "LeakyRelu", "Softsign"], **settings)
    )


@pytest.mark.parametrize("kind", ["GRU", "LSTM"])
def test_a_recurrent_layer_runs_with_named_sizes(kind):
    declared = {"x": (np.float32, ["steps", "batch", 5])}
    model, inputs = recurrent(kind, 2, declared=declared, direction="bidirectional")
    assert_computes(model, inputs, {"x": normal(1, 20, 5)})


def test_one_message_lists_every_refused_node():
    model = parse("""(float[300] x, int64[300] n) => (float a, float b, float c, float d)
    <int64 zero = {0}, int64 one = {1}> {
      [count] longest = ReduceMax<keepdims = 0>(n)
      [first] a = Range(zero, longest, one)
      [found] places = NonZero(x)
      [largest] last = ReduceMax<keepdims = 0>(places)
      [second] b = Range(zero, last, one)
      [fine] c = Relu(x)
      [noise] d = RandomNormalLike(x)
    }""")
    with pytest.raises(sfumato.InputError) as refusal:
        sfumato.load(model)
    assert str(refusal.value).splitlines() == [
        "these operations are not supported (with their nodes):",
        "  NonZero: 'found'",
        "  RandomNormalLike: 'noise'",
        "these nodes are refused:",
        "  node 'first' (Range): its input 1 must be known at compile time, but depends on data",
        "  node 'second' (Range): its input 1 must be known at compile time, but depends on data",
    ]


def test_a_shape_may_come_from_any_operation_on_constants():
    model = parse("""(float[2, 3] x) => (float y) <int64[2] steps = {1, 1}, int64 axis = {0}> {
      repeats = CumSum(steps, axis)
      y = Tile(x, repeats)
    }""")
    assert_computes(model, {"x": normal(2, 3)})


def test_an_index_that_is_not_linear_in_the_trip():
    """The index is 0 on all trips but one, where it counts from the end."""
    model = parse("""(float[3, 8] x, float s) => (float y)
    <int64 m = {5}, int64 one = {1}, int64 two = {2}, int64 four = {4}> {
      y = Loop(m, , s) <body = g (int64 i, bool c, float old) => (bool c2, float new) {
        c2 = Identity(c)
        a = Sub(i, one)
        b = Sub(i, two)
        d = Sub(i, four)
        ia = Mul(i, a)
        bd = Mul(b, d)
        index = Mul(ia, bd)
        row = Gather(x, one)
        picked = Gather(row, index)
        new = Add(old, picked)
      }>
    }""")
    assert_computes(model, {"x": normal(3, 8), "s": np.zeros((), np.float32)})


def test_a_condition_may_end_a_loop_long_before_its_count():
    model = parse("""(float[4] s) => (float y) <int64 m = {5000}, int64 three = {3}, bool go = {1}> {
      y = Loop(m, go, s) <body = g (int64 i, bool c, float[4] old) => (bool c2, float[4] new) {
        c2 = Less(i, three)
        new = Tanh(old)
      }>
    }""")
    assert_computes(model, {"s": normal(4)})


def test_the_lengths_of_sequences_are_checked():
    def rnn(lengths):
        inputs = {"x": normal(3, 2, 4), "lengths": np.int32(lengths)}
        weights = {"w": normal(1, 5, 4), "r": normal(1, 5, 5)}
        model = make_model([node("RNN", "x w r _ lengths", hidden_size=5)], inputs, weights)
        return sfumato.compile(model).run(inputs)

    with pytest.raises(sfumato.InputError, match="the sizes 2 and 3 do not agree"):
        rnn([1, 2, 3])
    with pytest.raises(sfumato.Fault, match="index 9 is outside"):
        rnn([1, 9])


def test_the_kernels_in_a_loop_are_tuned(run, tmp_path):
    (tmp_path / "loop.onnx").write_bytes(parse(STEPS).SerializeToString())
    status, output = run("tune loop.onnx --dim n=4 --trials 4 -o t.json")
    assert status == 0, output
    assert "tanh" in (tmp_path / "t.json").read_text()
    assert_computes(parse(STEPS), steps(5), tuning="t.json")
