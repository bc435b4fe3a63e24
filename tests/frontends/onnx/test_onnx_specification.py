"""Corners of ONNX's specification, against onnxruntime or NumPy."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx_models import assert_evaluates, assert_runs, make_model, node, normal, parse

import sfumato
from sfumato.frontends.custom import WithLibrary, refuse_unused
from sfumato.frontends.onnx.external_data import external_files

INT64_MAX = 2**63 - 1
SPECIAL = np.float32([-np.inf, -2, -0.0, 0, 0.25, 2, np.inf, np.nan])


def vectors(*lengths):
    return [{"x": normal(n)} for n in lengths]


@pytest.mark.parametrize(
    "body",
    [
        "a = Sub(n, ten) y = Div(a, four)",
        "a = Sub(ten, n) b = Neg(four) y = Div(a, b)",
        "a = Sub(n, ten) b = Div(a, four) y = Div(b, four)",
        "a = Sub(n, ten) b = Sub(n, four) c = Add(b, b) d = Add(c, one) y = Div(a, d)",
        "a = Sub(n, ten) y = Mod(a, four)",
        "b = Neg(four) y = Mod(n, b)",
        "a = Sub(n, ten) y = Mod<fmod = 1>(a, four)",
        "a = Neg(n) b = Div(a, four) c = Neg(b) y = Slice(x, zero, c)",
        "a = Sub(n, ten) y = Slice(x, a, end)",
        "a = Sub(one, n) y = Slice(x, zero, a)",
        "y = Slice(x, zero, end, zero, end)",
        "a = Min(n, end) y = Slice(x, one, a)",
        "a = Sub(n, ten) b = Abs(a) y = ConstantOfShape(b)",
        "a = Concat<axis = 0>(n, four) b = ReduceMax(a) y = ConstantOfShape(b)",
        "a = Sub(n, ten) y = Pow(a, four)",
        "y = Cast<to = 6>(n)",
        "a = Cast<to = 6>(n) b = Concat<axis = 0>(a, a) c = Gather(b, one) y = Mul(c, c)",
        "a = Cast<to = 6>(n) b = Squeeze(a) c = Sub(b, b) d = Div(b, b) y = Range(c, b, d)",
        "a = Cast<to = 11>(n) b = Sqrt(a) c = Ceil(b) y = Cast<to = 7>(c)",
    ],
)
@pytest.mark.filterwarnings("error")
def test_arithmetic_on_named_sizes(body):
    numbers = {"zero": 0, "one": 1, "four": 4, "ten": 10, "end": INT64_MAX}
    constants = ", ".join(f"int64[1] {name} = {{{value}}}" for name, value in numbers.items())
    model = parse(f"(float[n] x) => (y) <{constants}> {{ n = Shape(x) {body} }}")
    assert_evaluates(model, *vectors(1, 3, 7, 10, 29))


def test_a_truncated_quotient_of_sizes_needs_no_second_compilation(tmp_path):
    model = parse("""(float[n] x) => (y) <int64 ten = {10}, int64 four = {4}>
        { n = Shape(x) a = Sub(n, ten) y = Div(a, four) }""")
    sfumato.compile(model).save(tmp_path / "p.mlir")
    program = sfumato.compile(tmp_path / "p.mlir")
    assert [program.run(inputs).outputs["y"][0] for inputs in vectors(3, 9, 19)] == [-1, 0, 2]


def test_squeeze_without_axes_drops_a_named_size_of_one():
    model = parse("(float[N, 3, 1] x) => (y) { y = Squeeze(x) }")
    assert_runs(model, {"x": normal(1, 3, 1)}, {"x": normal(2, 3, 1)})


def test_a_model_that_is_valid_only_where_an_assumption_fails():
    model = parse(
        "(float[N, 3] x, float[2] w) => (y) { a = Squeeze(x) y = Concat<axis = 0>(a, w) }"
    )
    assert_evaluates(model, {"x": normal(1, 3), "w": normal(2)})
    model = parse("(float[n] x) => (y) { a = Concat<axis = 0>(x, x) y = Add(a, x) }")
    assert_evaluates(model, *vectors(1))


def test_a_computed_size_of_a_reshape_may_be_minus_one_or_zero():
    model = parse("""(float[n] x) => (y) <int64[1] four = {4}, int64[1] one = {1}>
        { n = Shape(x) a = Sub(n, four) s = Concat<axis = 0>(a, one) y = Reshape(x, s) }""")
    assert_evaluates(model, *vectors(3, 4))
    with pytest.raises(sfumato.InputError, match=r"Reshape.*9 and 5 do not agree"):
        sfumato.load(model).evaluate({"x": normal(9)})


def test_an_input_may_replace_its_initializer():
    model = parse("""(float[2] x, float[k] w) => (y) <float[2] w = {1, 2}>
        { y = Concat<axis = 0>(x, w) }""")
    x = normal(2)
    assert_runs(model, {"x": x, "w": normal(3)}, {"x": x}, {"x": x, "w": normal(3, seed=1)})
    bound = sfumato.load(model).bind({"w": np.float32([7])})
    assert bound.evaluate({"x": x})["y"][2:] == [7]


def test_a_shape_may_replace_its_initializer():
    model = parse("(float[6] x, int64[2] s) => (y) <int64[2] s = {2, 3}> { y = Reshape(x, s) }")
    assert_evaluates(model, {"x": normal(6)}, {"x": normal(6), "s": np.array([6, 1])})


@pytest.mark.parametrize("names", [("?", "?"), ("-1", "-1"), (None, "x_0")])
def test_unnamed_sizes_are_independent(names):
    inputs = {"x": (np.float32, [names[0]]), "w": (np.float32, [names[1]])}
    model = make_model([node("Concat", "x w", axis=0)], inputs)
    assert_evaluates(model, {"x": normal(2), "w": normal(3)})


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_tensors(indices):
    sparse = helper.make_sparse_tensor(
        numpy_helper.from_array(np.float32([3, 4]), "w"),
        numpy_helper.from_array(np.array(indices)),
        [2, 3],
    )
    nodes = [node("Constant", "", "c", sparse_value=sparse), node("Sum", "x w c")]
    model = make_model(nodes, {"x": normal(2, 3)})
    model.graph.sparse_initializer.append(sparse)
    y = sfumato.load(model).evaluate({"x": np.zeros((2, 3), np.float32)})["y"]
    np.testing.assert_array_equal(y, [[0, 6, 0], [0, 0, 8]])


def test_functions_have_defaults_optional_inputs_and_their_own_opset():
    model = parse("""(float[2, 4] x) => (y, z, w, v)
        { y = my.f(x) z = my.f<a = 0.25>(x) w = my.outer(x) v = my.old(x) }
        <domain: "my", opset_import: ["" : 17]>
        f<a: float = 0.5> (x, top) => (y) { t = LeakyRelu<alpha: float = @a>(x) y = Clip(t, , top) }
        <domain: "my", opset_import: ["" : 18, "my" : 1]>
        outer<b> (x) => (y) { t = my.f<a: float = @b>(x) y = Elu<alpha: float = @b>(t) }
        <domain: "my", opset_import: ["" : 11]>
        old (x) => (y) { y = ReduceSum<axes = [1]>(x) }""")
    found = sfumato.load(model).evaluate({"x": np.full((2, 4), -2, np.float32)})
    firsts = [found[name][0, 0] for name in "yzwv"]
    np.testing.assert_allclose(firsts, [-1, -0.5, np.expm1(-1), -8], rtol=1e-6)


def test_a_function_binds_attributes_and_names_in_its_subgraphs():
    model = parse("""(float[4] x) => (y) { t = my.f<a = 0.25>(x) y = my.f(t) }
        <domain: "my", opset_import: ["" : 18]>
        f<a: float = 0.5> (p) => (q) {
          c = Constant<value = bool {1}>()
          q = If(c)<then_branch = a () => (t) { t = LeakyRelu<alpha: float = @a>(p) },
                    else_branch = b () => (u) { u = Neg(p) }> }""")
    assert sfumato.load(model).evaluate({"x": np.full(4, -8, np.float32)})["y"][0] == -1


@pytest.mark.parametrize(
    ("one", "name"),
    [
        (node("Relu", "x", slope=0.1), "slope"),
        (node("Add", "x x", broadcast=1), "broadcast"),
        (node("Gelu", "x", approximate="sigmoid"), "approximate"),
        (node("DepthToSpace", "x", blocksize=1, mode="RCD"), "mode"),
        (node("MaxPool", "x", kernel_shape=[1, 1], auto_pad="SAME"), "auto_pad"),
        (node("Conv", "x x", kernel_shape=[1, 1]), "kernel_shape"),
        (node("LayerNormalization", "x x", stash_type=16), "stash_type"),
        (node("BatchNormalization", "x x x x x", training_mode=1), "training_mode"),
        (node("Split", "x", num_outputs=2), "num_outputs"),
        (node("Mod", "x x", fmod=2), "fmod"),
    ],
)
def test_an_attribute_that_is_not_implemented_is_refused_by_name(one, name):
    with pytest.raises(sfumato.InputError, match=f"node .*attribute '{name}'"):
        sfumato.load(make_model([one], {"x": normal(2, 2, 2, 2)}))


def test_a_constant_is_not_folded_through_a_type_that_numpy_converts_otherwise():
    model = parse("() => (y) <float c = {1000}> { a = Cast<to = 17>(c) y = Cast<to = 1>(a) }", 21)
    with pytest.raises(sfumato.InputError, match="float8_e4m3fn is not supported"):
        sfumato.load(model)


@pytest.mark.parametrize(
    ("operation", "opset"),
    [
        ("Clip", 10),
        ("Clip<min = 1.0>", 10),
        ("Clip", 13),
        ("LeakyRelu", 18),
        ("LeakyRelu<alpha = -3.0>", 18),
        ("Shrink<lambd = -1.0, bias = 3.0>", 18),
        ("Sign", 18),
        ("Sinh", 18),
        ("Asinh", 18),
    ],
)
def test_infinities_and_the_sign_of_zero(operation, opset):
    model = parse(f"(float[8] x) => (y, z) {{ y = {operation}(x) z = Reciprocal(y) }}", opset)
    assert_evaluates(model, {"x": SPECIAL})


@pytest.mark.parametrize("sizes", [("3", "1"), ("k", "1"), ("k", "m"), ("3", "m")])
@pytest.mark.parametrize("opset", [23, 24])
def test_an_attention_mask_whose_last_axis_is_one(sizes, opset):
    """It broadcasts in opset 23, and is padded with -inf from opset 24 on."""
    keys, last = sizes
    inputs = f"float[1, 1, 2, 4] q, float[1, 1, {keys}, 4] k, float[2, {last}] m"
    model = parse(f"({inputs}) => (y) {{ y = Attention(q, k, k, m) }}", opset)
    given = {"q": normal(1, 1, 2, 4), "k": normal(1, 1, 3, 4), "m": normal(2, 1)}
    rest = np.tile(given["m"], 2) if opset == 23 else np.full((2, 2), -np.inf, np.float32)
    whole = {**given, "m": np.concatenate([given["m"], rest], axis=1)}
    (expected,) = ReferenceEvaluator(model).run(None, whole)
    np.testing.assert_allclose(sfumato.load(model).evaluate(given)["y"], expected, atol=1e-6)


def test_an_index_outside_its_axis_is_reported_with_that_axis():
    inputs = {"x": normal(5, 3), "i": np.array([[7, 0, -1]])}
    program = sfumato.compile(make_model([node("GatherElements", "x i")], inputs))
    with pytest.raises(sfumato.Fault, match=r"index 7 .* size 5"):
        program.run(inputs)
    assert program.random_inputs()["i"].max() < 5


def test_external_data_in_the_hubs_cache(tmp_path):
    model = make_model([node("MatMul", "x w")], {"x": normal(2, 40)}, {"w": normal(40, 40)})
    blobs = tmp_path / "blobs"
    snapshot = tmp_path / "snapshots" / "revision"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    path = snapshot / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="model.onnx_data")
    for blob, name in (("a1", "model.onnx"), ("b2", "model.onnx_data")):
        (snapshot / name).rename(blobs / blob)
        (snapshot / name).symlink_to(f"../../blobs/{blob}")
    assert external_files(path) == ["model.onnx_data"]
    loaded = sfumato.load(path)
    np.testing.assert_array_equal(loaded.weights["w"], normal(40, 40))
    assert loaded.files == (path, snapshot / "model.onnx_data")

    (blobs / "b2").rename(tmp_path / "elsewhere")
    (blobs / "b2").symlink_to("../elsewhere")
    with pytest.raises(sfumato.InputError, match="leaves the model's folder"):
        sfumato.load(path)


def test_a_definition_that_no_node_uses_is_refused():
    model = sfumato.load(make_model([node("Neg", "x")], {"x": normal(2)}))
    refuse_unused(WithLibrary({}, {"Nope": "k.mlir"}), model)
    with pytest.raises(sfumato.InputError, match=r"'Negg' is defined.*did you mean 'Neg'"):
        refuse_unused({"Negg": "k.mlir"}, model)


def test_a_file_cannot_stand_for_nodes_whose_attributes_differ(tmp_path):
    (tmp_path / "k.mlir").write_text("""
        func.func @main(%x: !model.tensor<f32[2]>) -> !model.tensor<f32[2]> {
          %y = graph.neg %x : f32[2]
          func.return %y : !model.tensor<f32[2]>
        }""")
    text = "(float[2] x) => (y) {{ t = my.K<a = 1>(x) y = my.K<a = {}>(t) }}"
    operations = {"my.K": tmp_path / "k.mlir"}
    model = sfumato.load(parse(text.format(1)), operations)
    np.testing.assert_array_equal(model.evaluate({"x": normal(2)})["y"], normal(2))
    with pytest.raises(sfumato.InputError, match="attribute 'a' differs"):
        sfumato.load(parse(text.format(2)), operations)
