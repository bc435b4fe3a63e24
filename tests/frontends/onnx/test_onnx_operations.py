"""Each ONNX operation through the whole compiler, against onnxruntime."""

import re
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx_models import make_model, node, normal, reference, run

import sfumato
from sfumato.frontends.onnx.importer import CONVERTERS

X, ROW, COLUMN = normal(3, 5, 70), normal(70), normal(5, 1)
POSITIVE, INTEGERS, FLAGS = np.abs(X) + 0.1, (X * 9).astype(np.int64), X > 0
IMAGE = normal(2, 8, 11, 9)
WIDE = np.random.default_rng(0).integers(-(2**31), 2**31, (40, 12), np.int32)
WIDE[:4] = np.int32([[2**31 - 1], [1 - 2**31], [2**30 - 1], [0]])
DIVISORS = np.int32(
    [1, -1, 2, 3, -7, 1000, 65537, -(2**24) - 1, 2**30, 2**30 - 1, 2**31 - 1, 1 - 2**31]
)


def branch(op):
    return helper.make_graph(
        [node(op, "x1", "z")], op, [], [helper.make_empty_tensor_value_info("z")]
    )


def ints(*values):
    return np.array(values, np.int64)


def case(op, inputs, constants=(), opset=23, outputs="y", **attributes):
    given = {f"x{i}": array for i, array in enumerate(inputs)}
    fixed = {f"c{i}": array for i, array in enumerate(constants)}
    nodes = [
        node(op, " ".join([*given, *fixed][: 1 if op == "If" else None]), outputs, **attributes)
    ]
    return pytest.param(make_model(nodes, given, fixed, outputs.split(), opset), given, id=op)


CASES = [
    *(
        case(op, [X])
        for op in (
            "Neg",
            "Abs",
            "Relu",
            "Exp",
            "Erf",
            "Tanh",
            "Sigmoid",
            "Gelu",
            "LeakyRelu",
            "Identity",
            "Shape",
            "Size",
            "Transpose",
        )
    ),
    *(case(op, [POSITIVE]) for op in ("Log", "Sqrt", "Reciprocal")),
    *(
        case(op, [X, other])
        for op in ("Add", "Sub", "Mul", "Div", "Max", "Min", "Sum")
        for other in (ROW, COLUMN)
    ),
    *(case(op, [INTEGERS, INTEGERS[0]]) for op in ("Add", "Sub", "Mul", "Max", "Min")),
    *(
        case(op, [x, x[0]])
        for op in ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
        for x in (X, INTEGERS)
    ),
    *(case(op, [FLAGS, FLAGS[0]]) for op in ("And", "Or")),
    *(
        case(f"Reduce{kind}", [X], [axes], keepdims=keep)
        for kind in ("Sum", "Mean", "Max", "Min")
        for axes, keep in ((ints(-1), 1), (ints(0, 2), 0))
    ),
    *(case("Pow", [X], [np.float32(exponent)]) for exponent in (0, 1, 2, 3, -2)),
    *(
        case("Cast", [x], to=to)
        for x in (X * 9, INTEGERS, FLAGS)
        for to in (
            TensorProto.FLOAT,
            TensorProto.FLOAT16,
            TensorProto.INT32,
            TensorProto.INT64,
            TensorProto.BOOL,
        )
    ),
    *(case("Transpose", [x], perm=[0, 2, 1]) for x in (X.astype(np.float16), INTEGERS, FLAGS)),
    case("Abs", [INTEGERS]),
    case("ReduceSum", [INTEGERS], [ints(2)]),
    case("ReduceMean", [X], opset=11, axes=[1]),
    case("ReduceSum", [X]),
    case("Not", [FLAGS]),
    case("IsNaN", [np.where(FLAGS, X, np.float32("nan"))]),
    case("Where", [FLAGS[0], X, ROW]),
    case("Where", [FLAGS, INTEGERS], [np.int64(7)]),
    case("Clip", [X], [np.float32(-0.5), np.float32(1)]),
    case("Pow", [POSITIVE, ROW]),
    case("Pow", [X, np.round(ROW)]),
    case("Gelu", [X * 30], approximate="tanh"),
    case("Gelu", [X * 3000]),
    case("Softmax", [X], axis=1),
    case("Softmax", [X], opset=11, axis=1),
    case("Softmax", [normal(700, 3)], axis=0),
    case("LayerNormalization", [X, ROW, ROW]),
    case("LayerNormalization", [X, X[0]], axis=1),
    case("LayerNormalization", [normal(2, 60001) + 5, normal(60001)]),
    case("RMSNormalization", [X, ROW]),
    case("MatMul", [X, ROW]),
    case("MatMul", [COLUMN[:, 0], X]),
    case("MatMul", [normal(2, 1, 5, 7), normal(3, 7, 4)]),
    case("Gemm", [normal(7, 5), normal(9, 7), normal(9)], transA=1, transB=1, alpha=0.5, beta=2.0),
    case("MatMulInteger", [(X * 40).astype(np.int8), (normal(70, 33) * 40).astype(np.int8)]),
    case("Round", [np.round(X * 8) / 2]),
    case("QuantizeLinear", [np.round(X * 400) / 2], [np.float32(1), np.int8(-3)]),
    case("QuantizeLinear", [X], [np.abs(normal(5)) / 50, np.arange(5, dtype=np.uint8)]),
    case(
        "DequantizeLinear",
        [(X * 40).astype(np.int8)],
        [normal(70), np.arange(70, dtype=np.int8)],
        axis=-1,
    ),
    case("DequantizeLinear", [(X * 40).astype(np.int8)], [normal(3, 5, 5)], axis=2, block_size=16),
    case("DynamicQuantizeLinear", [X], outputs="y s z"),
    case("DynamicQuantizeLinear", [0 * X], outputs="y s z"),
    case(
        "QLinearMatMul",
        [(X * 30 + 128).astype(np.uint8)],
        [
            np.float32(0.02),
            np.uint8(120),
            (normal(70, 9) * 40).astype(np.int8),
            np.abs(normal(9)) / 99,
            np.arange(9, dtype=np.int8),
            np.float32(0.1),
            np.uint8(100),
        ],
    ),
    case("Gather", [X, ints(4, -1, 0)], axis=1),
    case("Gather", [INTEGERS, ints(69, -70)], axis=2),
    case("Gather", [X], [np.int64(-1)], axis=1),
    case("Reshape", [X], [ints(0, -1, 7)]),
    case("Flatten", [X], axis=2),
    case("Unsqueeze", [X], [ints(0, -1)]),
    case("Squeeze", [COLUMN]),
    case("Expand", [COLUMN], [ints(2, 1, 9)]),
    case("Slice", [X], [ints(1, -3), ints(2**63 - 1, 2), ints(1, 2), ints(2, -4)]),
    case("Slice", [X], [ints(9), ints(9)]),
    case("Split", [X], outputs="y z", axis=1, num_outputs=2),
    case("Concat", [X, X[:, :2], X[:, :0]], axis=1),
    case("Sin", [X * 3000]),
    case("Cos", [X * 3000]),
    case("Trilu", [X]),
    case("Trilu", [X], [np.int64(-2)], upper=0),
    case("GatherElements", [X[0], np.array([[3, -1, 0], [69, 2, 2]])], axis=1),
    case("GatherND", [X, np.array([[[1, 2]], [[-1, 0]]])]),
    case("GatherND", [X[:2], np.array([[1], [-2]])], batch_dims=1),
    case(
        "Attention",
        [normal(2, 4, 5, 8), normal(2, 2, 5, 8), normal(2, 2, 5, 8, seed=1)],
        is_causal=1,
    ),
    case(
        "Attention",
        [normal(2, 5, 24), normal(2, 9, 8), normal(2, 9, 6), normal(5, 9)],
        q_num_heads=3,
        kv_num_heads=1,
        softcap=2.0,
    ),
    case(
        "Attention",
        [
            *(normal(1, 2, 3, 8, seed=n) for n in range(3)),
            normal(3, 7) > -1,
            normal(1, 2, 4, 8),
            normal(1, 2, 4, 8, seed=1),
        ],
        outputs="y k v",
        scale=0.5,
    ),
    case("RotaryEmbedding", [normal(2, 3, 5, 8), normal(2, 5, 4), normal(2, 5, 4, seed=1)]),
    case(
        "RotaryEmbedding",
        [normal(1, 2, 16), normal(9, 2), normal(9, 2, seed=1), np.array([[8, 3]])],
        num_heads=2,
        interleaved=1,
        rotary_embedding_dim=4,
    ),
    *(
        case(op, [X * 3])
        for op in [
            "Floor",
            "Ceil",
            "Sign",
            "Softplus",
            "Softsign",
            "Mish",
            "Elu",
            "Celu",
            "Selu",
            "HardSigmoid",
            "HardSwish",
            "ThresholdedRelu",
            "Shrink",
            "Atan",
            "Sinh",
            "Cosh",
            "Asinh",
            "Hardmax",
            "LogSoftmax",
            "Dropout",
            "LpNormalization",
            "GlobalMaxPool",
            "GlobalAveragePool",
        ]
    ),
    *(case(op, [np.tanh(X) * 0.99]) for op in ("Tan", "Asin", "Acos", "Atanh")),
    *(case(op, [WIDE, DIVISORS]) for op in ("Div", "Mod")),
    *(
        case(f"Reduce{kind}", [POSITIVE], [ints(0, 1)])
        for kind in ("Prod", "L1", "L2", "LogSum", "LogSumExp", "SumSquare")
    ),
    *(
        case(op, [x], axis=axis, select_last_index=last)
        for op in ("ArgMax", "ArgMin")
        for x, axis, last in ((X, 2, 0), (np.round(X), 1, 1), (INTEGERS.astype(np.int32), 2, 0))
    ),
    *(
        case("CumSum", [x], [np.int64(axis)], exclusive=flag, reverse=flag)
        for x, axis, flag in ((X, 2, 0), (INTEGERS, 1, 1), (X, -1, 1))
    ),
    *(
        case("Pad", [X], [ints(0, 2, 3, 1, 0, 4)], mode=mode)
        for mode in ("constant", "reflect", "edge", "wrap")
    ),
    *(
        case(
            "Einsum", [normal(*shape, seed=n) for n, shape in enumerate(shapes)], equation=equation
        )
        for equation, *shapes in (
            ("bhqd,bhkd->bhqk", (2, 3, 5, 8), (2, 3, 7, 8)),
            ("...ij,jk,kl", (2, 3, 4), (4, 5), (5, 2)),
            ("i,j->ji", (3,), (70,)),
            ("abc,cbd->d", (3, 4, 5), (5, 4, 6)),
            ("...ii->...i", (2, 5, 5)),
        )
    ),
    case("TopK", [X], [ints(4)], outputs="y places"),
    case("TopK", [np.round(X)], [ints(3)], outputs="y places", axis=1, largest=0),
    case("Acosh", [POSITIVE + 1]),
    case("Swish", [X], opset=24),
    case("Mean", [X, ROW, COLUMN]),
    case("Xor", [FLAGS, FLAGS[0]]),
    case("IsInf", [np.where(FLAGS, X, np.float32("inf")) * ROW], detect_negative=0),
    case("PRelu", [X, ROW]),
    case("Mod", [WIDE // 3, DIVISORS], fmod=1),
    case("Pow", [INTEGERS % 7 - 3, INTEGERS[0] % 11]),
    case("CastLike", [X * 9, INTEGERS]),
    case("ReduceMean", [INTEGERS], [ints(2)]),
    case("LayerNormalization", [X, ROW], outputs="y mean inverse"),
    case("Pad", [X], [ints(-1, 2), np.float32(7), ints(1)]),
    case("Tile", [X], [ints(2, 1, 3)]),
    case("OneHot", [INTEGERS[0] % 9 - 4], [np.int64(5), np.float32([2, 3])], axis=1),
    case("DepthToSpace", [IMAGE], blocksize=2, mode="CRD"),
    case("SpaceToDepth", [IMAGE[:, :, :10, :8]], blocksize=2),
    case("Conv", [IMAGE], [normal(20, 8, 3, 3) / 8, normal(20)], pads=[1, 1, 1, 1]),
    case("Conv", [IMAGE, normal(6, 8, 3, 2) / 8], strides=[2, 3], auto_pad="SAME_LOWER"),
    case("Conv", [IMAGE], [normal(6, 4, 2, 3) / 4], group=2, dilations=[3, 1], pads=[0, 2, 1, 0]),
    case("Conv", [IMAGE], [normal(8, 1, 3, 3)], group=8, strides=[2, 2]),
    case("Conv", [IMAGE], [normal(5, 8, 1, 1)], strides=[2, 2]),
    case("Conv", [X], [normal(4, 5, 7) / 5], pads=[6, 0]),
    case("MaxPool", [IMAGE], kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1], ceil_mode=1),
    case(
        "AveragePool", [IMAGE], kernel_shape=[2, 3], strides=[2, 2], pads=[1, 0, 0, 2], ceil_mode=1
    ),
    case("AveragePool", [IMAGE], kernel_shape=[3, 3], pads=[1, 1, 1, 1], count_include_pad=1),
    case(
        "BatchNormalization", [IMAGE], [*(normal(8, seed=n) for n in range(3)), POSITIVE[0, 0, :8]]
    ),
    case("InstanceNormalization", [IMAGE], [normal(8), normal(8, seed=1)]),
    case("GroupNormalization", [IMAGE], [normal(8), normal(8, seed=1)], num_groups=2),
    case("If", [np.array(False), X], then_branch=branch("Neg"), else_branch=branch("Exp")),
    case("Constant", [], value_floats=[1.0, 2.5]),
    case("ConstantOfShape", [], [ints(70, 90)]),
    case("Range", [], [np.int64(3), np.int64(99), np.int64(4)]),
]


@pytest.mark.parametrize(("model", "inputs"), CASES)
@pytest.mark.quick_cases(55)
def test_operation(model, inputs):
    outputs = run(model, inputs).outputs
    for name, expected in reference(model, inputs).items():
        assert (outputs[name].dtype, outputs[name].shape) == (expected.dtype, expected.shape)
        rtol = 2e-5 * (expected.dtype.kind == "f")
        np.testing.assert_allclose(outputs[name], expected, rtol=rtol, atol=1e-5)


NEAR_ZERO = {"Log1p": np.log1p, "Expm1": np.expm1}


@pytest.mark.parametrize("op", NEAR_ZERO)
def test_functions_that_keep_their_digits_near_zero(op):
    """onnxruntime lacks them. They come in the bodies of ONNX's own functions."""
    inputs = {"x": np.float32([1e-20, -1e-7, 1e-3, -0.4, 0.9, 7])}
    found = run(make_model([node(op, "x")], inputs), inputs).outputs["y"]
    np.testing.assert_allclose(found, NEAR_ZERO[op](inputs["x"].astype(np.float64)), rtol=2e-6)


def test_every_converter_has_a_case():
    """The operations with many forms have files of their own."""
    others = ("resampling", "scatters", "branches_and_loops", "microsoft")
    text = "".join(Path(__file__).with_name(f"test_{name}.py").read_text() for name in others)
    named = set(re.findall(r"\w+", text))
    elsewhere = {name for name in CONVERTERS if name.removeprefix("com.microsoft.") in named}
    elsewhere |= set(NEAR_ZERO)
    assert set(CONVERTERS) - elsewhere <= {entry.id for entry in CASES} <= set(CONVERTERS)


def test_shape_arithmetic_folds_and_can_reach_a_kernel():
    nodes = [
        node("Shape", "x", "shape"),
        node("Gather", "shape zero", "n"),
        node("Mul", "n two", "twice"),
        node("Concat", "twice minus_one", "wanted", axis=0),
        node("Reshape", "x wanted", "folded"),
        node("Slice", "folded two end zero", "rest"),
        node("Cast", "n", "count", to=TensorProto.FLOAT),
        node("Div", "rest count"),
    ]
    constants = {"zero": ints(0), "two": ints(2), "minus_one": ints(-1), "end": ints(2**63 - 1)}
    model = make_model(nodes, {"x": (np.float32, ["a batch", 6])}, constants)
    program = sfumato.compile(model)
    for rows in (1, 2, 333):
        result, expected = (
            program.run({"x": normal(rows, 6)}),
            reference(model, {"x": normal(rows, 6)}),
        )
        np.testing.assert_allclose(result.outputs["y"], expected["y"], rtol=1e-6)
        assert len(result.report.kernels) == 1


@pytest.mark.parametrize("length", [1, 128, 129, 512, 513, 2048, 2049, 70001])
@pytest.mark.quick_cases(2)
def test_a_symbolic_row_takes_the_variant_that_fits(length):
    model = make_model([node("Softmax", "x")], {"x": (np.float32, ["rows", "length"])})
    inputs = {"x": normal(3, length) * 5}
    np.testing.assert_allclose(
        run(model, inputs).outputs["y"], reference(model, inputs)["y"], rtol=3e-5
    )


def test_dimensions_that_must_agree_are_checked_at_launch():
    program = sfumato.compile(
        make_model([node("Add", "a b")], {"a": (np.float32, ["n"]), "b": (np.float32, [None])})
    )
    np.testing.assert_array_equal(program.run({"a": ROW, "b": ROW}).outputs["y"], 2 * ROW)
    with pytest.raises(sfumato.InputError, match="but b_0 is 3 and n is 70"):
        program.run({"a": ROW, "b": ROW[:3]})


def test_indices_computed_on_the_chip_steer_a_gather():
    inputs = {"table": normal(50, 20), "ids": ints(3, 40, 7)}
    model = make_model(
        [node("Add", "ids one", "next"), node("Gather", "table next")], inputs, {"one": ints(1)}
    )
    program = sfumato.compile(model)
    np.testing.assert_array_equal(program.run(inputs).outputs["y"], inputs["table"][[4, 41, 8]])
    assert program.time().instructions == program.run(inputs).report.instructions


def test_integers_beyond_32_bits_are_refused():
    with pytest.raises(sfumato.InputError, match="input 'x' holds 4294967296"):
        run(make_model([node("Neg", "x")], {"x": ints(0)}), {"x": ints(2**32)})
