"""`dtype` is how floats are stored: it leaves integers, positions, angles and masks alone."""

import numpy as np
import onnx.parser
import pytest
from onnx import numpy_helper
from onnx_models import normal, reference

import sfumato
from sfumato.dialects import graph
from sfumato.dialects.common.elements import Element

LOWEST = np.finfo(np.float32).min
FREQUENCIES = (10000 ** -(np.arange(24) / 24)).astype(np.float32)
UNFUSED = {"disable": ["fusion"]}


def model_of(signature, body, **constants):
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 23]> g {signature} {{ {body} }}'
    )
    for name, array in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    return model


def check(model, inputs, atol=0.0, rtol=0.0, **options):
    outputs = sfumato.compile(model, **options).run(inputs).outputs
    for name, expected in reference(model, inputs).items():
        np.testing.assert_allclose(outputs[name], expected, rtol, atol, err_msg=name)


@pytest.mark.parametrize(
    ("dtype", "count", "options"), [("bf16", 1000, {}), ("f16", 4096, UNFUSED)]
)
def test_angles_of_a_named_range_are_not_rounded(dtype, count, options):
    model = model_of(
        "(bool[N] x) => (float[N, 24] y)",
        """s = Shape(x) n = Squeeze(s) r = Range(zero, n, one) p = Cast<to=1>(r)
        c = Unsqueeze(p, last) a = Mul(c, f) y = Cos(a)""",
        zero=0,
        one=1,
        last=[1],
        f=FREQUENCIES,
    )
    check(model, {"x": np.ones(count, bool)}, 0.004, dtype=dtype, **options)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("int64", {"dtype": "bf16"}),
        ("float", {"dtype": "bf16", **UNFUSED}),
        ("float", {"dtype": "f16", "target": "310p"}),
    ],
)
def test_angles_that_a_matmul_makes_of_an_input_are_not_rounded(kind, options):
    model = model_of(
        f"({kind}[N, 2] p) => (float[N, 48] y)",
        "c = Cast<to=1>(p) a = MatMul(c, f) b = Concat<axis=1>(a, a) y = Sin(b)",
        f=np.stack([FREQUENCIES, FREQUENCIES[::-1]]),
    )
    positions = np.arange(2980, 3020).reshape(-1, 2).astype(kind.replace("float", "float32"))
    check(model, {"p": positions}, 0.004, **options)


def test_quantisation_leaves_the_frequencies_of_angles_alone():
    model = model_of(
        "(float[N, 1] p) => (float[N, 8] y)",
        "a = MatMul(p, f) c = Cos(a) y = MatMul(c, w)",
        f=FREQUENCIES[None],
        w=normal(24, 8) / 5,
    )
    check(model, {"p": np.float32([[999], [2001]])}, 0.03, quantize="w8a16")


@pytest.mark.parametrize("options", [{"dtype": "f16"}, {"dtype": "bf16", **UNFUSED}])
def test_integers_are_the_same_under_every_dtype(options):
    model = model_of(
        """(int64[3] i, int64[3] d, float[3] x, float[5000] z, bool[N] m)
        => (int64[3] same, int64[3] quotient, int64[3] whole, int64[1] last, int64[1] best,
            bool[3] below, float[N] counted)""",
        """f = Cast<to=1>(i) g = Mul(f, one) same = Cast<to=7>(g) quotient = Div(i, d)
        h = Mul(x, scales) whole = Cast<to=7>(h)
        last = ArgMax<select_last_index=1>(z) best = ArgMax(x) below = Less(x, f)
        flags = Cast<to=1>(m) counted = CumSum(flags, axis)""",
        one=np.float32(1),
        scales=np.float32([1, 1.001, 3]),
        axis=0,
    )
    inputs = {
        "i": np.array([2049, 50257, 1000003]),
        "d": np.array([3, -11, 7]),
        "x": np.float32([2048.5, 50257, 50258]),
        "z": np.zeros(5000, np.float32),
        "m": np.ones(301, bool),
    }
    check(model, inputs, **options)


@pytest.mark.parametrize(("size", "options"), [("N", {}), (70000, UNFUSED)])
def test_a_sum_is_divided_by_its_exact_count(size, options):
    model = model_of(
        f"(float[{size}] x) => (float[1] y)",
        "t = ReduceSum<keepdims=0>(x) s = Shape(x) n = Cast<to=1>(s) y = Div(t, n)",
    )
    for value in (0.5, 2):
        check(model, {"x": np.full(70000, value, np.float32)}, dtype="f16", **options)


@pytest.mark.parametrize("options", [{"dtype": "f16"}, {"dtype": "bf16", **UNFUSED}])
def test_a_row_that_an_input_or_a_weight_masks_throughout_is_uniform(options):
    mask = np.where(normal(3, 8) > 0, LOWEST, normal(3, 8)).astype(np.float32)
    mask[1] = LOWEST
    model = model_of(
        "(float[3, 8] x, float[3, 8] mask) => (float[3, 8] y, float[3, 8] z)",
        "a = Add(x, mask) y = Softmax(a) b = Add(w, x) c = Div(b, two) z = Softmax(c)",
        w=mask,
        two=np.float32(2),
    )
    check(model, {"x": normal(3, 8), "mask": mask}, 0.004, **options)


def rotary_decoder():
    """One layer as transformers' Llama is exported, with its rotary table and its causal mask."""
    return model_of(
        "(int64[N] ids, int64[N] real) => (float[N, 32] logits, int64[N, 1] best)",
        """x = Gather(table, ids)
        s = Shape(ids) n = Squeeze(s) r = Range(zero, n, one) row = Unsqueeze(r, first)
        p = Cast<to=1>(row) a = MatMul(f, p) at = Transpose(a) both = Concat<axis=1>(at, at)
        cos = Cos(both) sin = Sin(both)
        q = MatMul(x, wq) low, high = Split<axis=1, num_outputs=2>(q) minus = Neg(high)
        half = Concat<axis=1>(minus, low) qc = Mul(q, cos) qs = Mul(half, sin) turned = Add(qc, qs)
        column = Transpose(row) causal = LessOrEqual(row, column) kept = Cast<to=9>(real)
        seen = And(causal, kept) mask = Where(seen, nothing, lowest)
        keys = Transpose(turned) scores = MatMul(turned, keys) masked = Add(scores, mask)
        probabilities = Softmax(masked) mixed = MatMul(probabilities, x) h = Add(x, mixed)
        logits = MatMul(h, head) best = ArgMax<axis=1>(logits)""",
        table=normal(32, 48),
        wq=normal(48, 48) / 20,
        head=normal(48, 32) / 7,
        f=FREQUENCIES[:, None],
        zero=0,
        one=1,
        first=[0],
        nothing=np.float32(0),
        lowest=LOWEST,
    )


@pytest.mark.slow
def test_an_exported_decoder_in_bf16_is_as_close_to_f32_at_its_last_tokens_as_at_its_first():
    model = rotary_decoder()
    inputs = {"ids": np.random.default_rng(0).integers(0, 32, 600), "real": np.ones(600, np.int64)}
    logits = sfumato.compile(model, dtype="bf16").run(inputs).outputs["logits"]
    errors = np.abs(logits - reference(model, inputs)["logits"])
    assert errors.max() < 0.08
    assert errors[-100:].mean() < 1.5 * errors[:100].mean()


def test_a_mask_an_embedding_and_an_argmax_leave_the_layers_in_16_bits():
    module = sfumato.load(rotary_decoder()).module.clone()
    sfumato.passes.SetStoragePass("bf16").apply(None, module)
    ops = list(module.walk())
    multiplied = [op.input_type().element for op in ops if isinstance(op, graph.MatmulOp)]
    assert multiplied == [Element.F32, *[Element.BF16] * 4]
    assert [op.type.element for op in ops if isinstance(op, graph.GatherOp)] == [Element.BF16]


@pytest.mark.parametrize("operation", ["MatMul", "Mul"])
def test_a_weight_that_would_overflow_is_refused_by_name(operation):
    weight = normal(32, 32)
    weight[3, 5] = -1e5
    model = model_of("(float[32, 32] x) => (float[32, 32] y)", f"y = {operation}(x, w)", w=weight)
    with pytest.raises(sfumato.InputError, match=r"'w' holds -100000, .* f16; use --dtype bf16"):
        sfumato.compile(model, dtype="f16").run({"x": normal(32, 32)})


@pytest.mark.parametrize(
    ("scheme", "target", "error"),
    [("w8a16", "910b2", 0.02), ("w8a8", "910b2", 0.03), ("fp8", "950", 0.1)],
)
def test_a_quantised_f32_model_takes_inputs_of_any_magnitude(scheme, target, error):
    weight = normal(32, 32)
    model = model_of("(float[5, 32] x) => (float[5, 32] y)", "y = MatMul(x, w)", w=weight)
    x = normal(5, 32) * np.float32([[1e5], [1e-9], [1], [1e30], [0]])
    y = sfumato.compile(model, target, quantize=scheme).run({"x": x}).outputs["y"]
    expected = x.astype(np.float64) @ weight
    assert (np.abs(y - expected).max(1) <= error * np.abs(expected).max(1)).all()
