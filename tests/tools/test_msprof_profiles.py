"""What `sfumato calibrate` makes of the tasks in msprof's files."""

import json
import random
import re
from pathlib import Path

import numpy as np
import pytest
from onnx_models import normal
from xdsl.utils.exceptions import VerifyException

import sfumato
from sfumato.dialects import graph
from sfumato.targets import load_target
from sfumato.tools.calibration.comparison import compare
from sfumato.tools.calibration.measurements import read_measurements
from sfumato.tools.calibration.task import Operand, Task, Unsupported
from sfumato.tools.calibration.tasks import catalogue

HEADER = (
    "Type,Accelerator Core,Duration(us),Input Shapes,Input Data Types,Input Formats,"
    "Output Shapes,Output Data Types,Output Formats"
)
TYPES = {"h": "FLOAT16", "f": "FLOAT", "i": "INT32", "l": "INT64", "q": "INT8", "b": "BOOL"}
LAYOUTS = {"": "ND", "c": "NCHW", "n": "FRACTAL_NZ", "5": "NC1HWC0", "z": "FRACTAL_Z"}


def line(task, time_us=5, core="AI_CORE"):
    """`Add f4,8 h8 > f4,8`: each operand is a type, sizes and perhaps `:layout`."""
    kind, _, operands = task.partition(" ")
    cells = [kind, core, str(time_us)]
    for side in operands.split(">"):
        parts = [re.fullmatch(r"(\w)([\d,]*):?(\w?)", text).groups() for text in side.split()]
        cells += [
            '"""' + ";".join(sizes for _, sizes, _ in parts) + '"""' if parts else "N/A",
            ";".join(TYPES[type] for type, _, _ in parts) or "N/A",
            ";".join(LAYOUTS[layout] for _, _, layout in parts) or "N/A",
        ]
    return ",".join(cells)


def read(tmp_path, *lines, header=HEADER):
    (tmp_path / "p.csv").write_text("\n".join([header, *lines]))
    return read_measurements(tmp_path / "p.csv")


def model_of(tmp_path, task):
    (row,) = read(tmp_path, line(task)).rows
    return catalogue.model_of_task(row.op, row.task)


def evaluate(model, *arrays):
    inputs = {f"t{index}": np.asarray(array, np.float32) for index, array in enumerate(arrays)}
    return list(model.evaluate(inputs).values())


IMAGE = "h2,2,6,6,16:5"
CHANNELS = " f1,2,1,1,16:5"
STATISTICS = "f1,4,32,8 f1,4,32,8"
TASKS = [
    "Add f4,8 h4,8 > f4,8",
    "Mul h4,1,8 h3,1 > h4,3,8",
    "RealDiv i4,8 f > f4,8",
    "SelectV2 b4,8 h4,8 h > h4,8",
    "MaskedFill h4,8 b8 h > h4,8",
    "LogicalOr b9 b9 > b9",
    "NotEqual l9 l > b9",
    "AddN h9 h9 h9 > h9",
    "BiasAdd h2,3,4,4:c h3 > h2,3,4,4:c",
    "Tril f8,8 > f8,8",
    "Range i i i > l9",
    "AscendQuantV2 h4,8 h8 h8 > q4,8",
    "GeluGrad h4,8 h4,8 h4,8 > h4,8",
    "SwiGluGrad h4,16 h4,32 > h4,32",
    "GeGluV2 h4,32 > h4,16",
    "RotaryMul h4,2,32 h4,1,32 h4,1,32 > h4,2,32",
    "ApplyRotaryPosEmb h4,2,32 h4,1,32 h4,1,32 h4,1,32 > h4,2,32 h4,1,32",
    "ApplyAdamW f9 f9 f9 f f f f f f f f9 > f9 f9 f9",
    "ApplyAdamWV2 f9 f9 f9 f9 l1 >",
    "ApplyMomentum f9 f9 f f9 f > f9",
    "ForeachAddList f4,8 f3 f4,8 f3 f > f32 f3",
    "ForeachNorm f4,8 f3 f > f1 f1",
    "ReduceMeanD h4,8,5 > h8",
    "ReduceSum f8,8 l1 > f8",
    "ReduceAny b8,8 l1 > b8",
    "LpNormV2 f99 > f",
    "ArgMaxWithValue f4,9 > i4 f4",
    "SoftmaxGrad h4,8 h4,8 > h4,8",
    "ScaledMaskedSoftmax h2,8,8 b1,8,8 > h2,8,8",
    "ScaledMaskedSoftmaxGrad h2,8,8 h2,8,8 b1,8,8 > h2,8,8",
    "LogSoftmaxV2 f4,8 > f4,8",
    "LogSoftmaxGrad f4,8 f4,8 > f4,8",
    "AddRmsNormBias h4,8 h4,8 h8 h8 > h4,8 f4,1 h4,8",
    "AddLayerNorm h4,8 h4,8 h8 h8 > h4,8 f4,1 f4,1 h4,8",
    "RmsNormGrad h4,8 h4,8 f4,1 h8 > h4,8 f8",
    "LayerNormGradV3 h4,8 h4,8 f4,1 f4,1 h8 > h4,8 f8 f8",
    "LayerNormXBackpropV3 h4,8 h4,8 f4,1 f4,1 h8 > h4,8 f4,8",
    "LayerNormBetaGammaBackpropV2 h4,8 f4,8 > f8 f8",
    f"BNTrainingReduce {IMAGE} >{CHANNELS * 2}",
    "BNTrainingUpdate f2,3,4,4:c f3 f3 f3 f3 f3 f3 > f2,3,4,4:c f3 f3 f3 f3",
    f"BNTrainingUpdateGrad {IMAGE} {IMAGE}{CHANNELS * 2} >{CHANNELS * 2}",
    f"BNTrainingReduceGrad {IMAGE} {IMAGE}{CHANNELS * 5} > {IMAGE}",
    "ZerosLike f9 > f9",
    "Fill l1 b > b9",
    "TensorMove f4,8 > f4,8",
    "StridedSliceD f4,8 > f4",
    "PadV3 f4,8 l4 f > f6,9",
    "ConcatD h4,8 h4,0 h4,3 > h4,11",
    "Pack h4,8 h4,8 > h4,2,8",
    "SplitVD h4,8 > h4,3 h4,5",
    "Tile h4,2,8 l3 > h4,2,16",
    "BroadcastTo i1 l1 > i4",
    "Transpose h8,8 l2 > h8,8",
    "Transpose h1,8,1,3 l4 > h8,1,1,3",
    "GatherV2 h3,9,8 i5 l1 > h3,5,8",
    "TransData h20,40 > h3,2,16,16:n",
    "TransData h3,2,16,16:n > h20,40",
    f"TransData {IMAGE} > h2,20,6,6:c",
    "TransData h9,2,16,16:z > h20,3,3,3:c",
    "BatchMatMulV2 h3,8,32 h32,16 > h3,8,16",
    "GemmV2 h8,32 h32,16 h h f8,16 > f8,16",
    "QuantBatchMatmulV3 q8,64 q2,4,16,32:n f64 f i64 f8 > h8,64",
    "WeightQuantBatchMatmulV2 h8,64 q64,32 h2,32 h2,32 > h8,32",
    "GroupedMatmul h30,32 h4,32,16 f l f h h l4 > h30,16",
    "GroupedMatmul q30,32 q4,32,16 i f4,16 f h h l4 f30 > h30,16",
    "GroupedMatmul h64,32 h64,16 f l f h h l4 > h4,32,16",
    f"FlashAttentionScore h32,1,64 h32,1,32 h32,1,32 h q h b32,32 > {STATISTICS} h h32,1,64",
    f"FlashAttentionScoreGrad h1,4,32,16 h1,2,32,16 h1,2,32,16 h1,4,32,16 {STATISTICS} h "
    "h1,4,32,16 > h1,4,32,16 h1,2,32,16 h1,2,32,16",
    "PromptFlashAttention h1,32,4,16 h1,32,2,16 h1,32,2,16 > h1,32,4,16",
    f"Conv2D {IMAGE} h18,1,16,16:z h16 > h2,1,3,3,16:5",
    "Conv2D h2,3,8,8:c h5,3,3,3:c > h2,5,8,8:c",
    f"Conv2DBackpropInput i4 h18,1,16,16:z h2,1,3,3,16:5 > {IMAGE}",
    f"Conv2DBackpropFilter {IMAGE} i4 h2,1,6,6,16:5 > f18,1,16,16:z",
    f"MaxPoolV3 {IMAGE} > h2,2,3,3,16:5",
    "AvgPoolV2 h2,3,7,7:c > h2,3,1,1:c",
]


@pytest.mark.parametrize("task", TASKS)
def test_a_task_compiles_and_is_timed(tmp_path, task):
    found = read(tmp_path, line(task))
    compared = compare(Path(), found.rows, load_target(), found.omissions, lambda *_: None)
    assert found.skipped == []
    assert compared[0].simulated_us > load_target().launch.base_us


def test_every_function_of_like_operands_has_a_graph():
    tested = {catalogue.operation_named(task.split()[0]) for task in TASKS}
    x = Operand((4, 8), "fp16")
    for op in catalogue.RECIPES.keys() - tested - {"swiglu"}:
        if catalogue.family_of(op) in ("elementwise", "optimiser") and op != "apply_adam":
            catalogue.model_of_task(op, Task(op, (x, x, x), (x,))).module.verify()


def test_damaged_shapes_are_left_out_and_never_crash(tmp_path):
    generator = random.Random(0)

    def damaged(match):
        if generator.random() > 0.1:
            return match[0]
        return generator.choice(["0", "1", "2", "7", "64", "", f"{match[0]},3"])

    lines = []
    for task in TASKS * 25:
        kind, _, operands = task.partition(" ")
        kept = [text for text in operands.split() if text == ">" or generator.random() > 0.05]
        lines.append(line(f"{kind} " + re.sub(r"(?<![:\d])\d+", damaged, " ".join(kept))))
    for row in read(tmp_path, *lines).rows:
        try:
            if row.task is not None:
                catalogue.model_of_task(row.op, row.task)
        except (Unsupported, VerifyException, sfumato.InputError):
            pass


def slope(function, x, direction):
    return (function(x + 1e-5 * direction) - function(x - 1e-5 * direction)) / 2e-5


def check_gradient(gradient, function, x, dy):
    direction = normal(*x.shape, seed=9).astype(np.float64)
    expected = (slope(function, x.astype(np.float64), direction) * dy).sum()
    assert (gradient.reshape(x.shape) * direction).sum() == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize(
    ("kind", "function"),
    [
        ("SiluGrad", lambda x: x / (1 + np.exp(-x))),
        ("FastGeluGrad", lambda x: x / (1 + np.exp(-1.702 * x))),
        ("GeluGrad", lambda x: x / 2 * (1 + np.tanh(0.79788456 * (x + 0.044715 * x**3)))),
    ],
)
def test_an_activations_gradient_is_right(tmp_path, kind, function):
    dy, x = normal(2, 64)
    (dx,) = evaluate(model_of(tmp_path, f"{kind} f64 f64 > f64"), dy, x)
    check_gradient(dx, function, x, dy)


def test_the_gradient_of_causal_attention_is_right_in_bands(tmp_path):
    tokens = 1024
    query, dy = normal(2, 1, 2, tokens, 4)
    key, value = normal(2, 1, 1, tokens, 4, seed=1)

    def powers(query, key):
        return np.tril(np.exp(query @ key.swapaxes(2, 3) / 8))

    def attend(query, key, value):
        return powers(query, key) @ value / powers(query, key).sum(3, keepdims=True)

    wide = f"f1,2,{tokens},4"
    narrow = f"f1,1,{tokens},4"
    statistics = f"f1,2,{tokens},8"
    model = model_of(
        tmp_path,
        f"FlashAttentionScoreGrad {wide} {narrow} {narrow} {wide} b2048,2048 {statistics} "
        f"{statistics} f {wide} > {wide} {narrow} {narrow}",
    )
    total = powers(query, key).sum(3, keepdims=True).repeat(8, 3)
    y = attend(query, key, value)
    d_query, d_key, d_value = evaluate(model, query, dy, y, key, value, 0 * total, total)
    check_gradient(d_query, lambda x: attend(x, key, value), query, dy)
    check_gradient(d_key, lambda x: attend(query, x, value), key, dy)
    check_gradient(d_value, lambda x: attend(query, key, x), value, dy)


def test_trans_data_pads_and_rearranges(tmp_path):
    x = normal(2, 3, 5, 5)
    padded = np.pad(x, ((0, 14), (0, 5), (0, 0), (0, 0)))
    (image,) = evaluate(model_of(tmp_path, "TransData f2,3,5,5:c > f2,1,5,5,8:5"), x)
    np.testing.assert_array_equal(image.ravel(), padded[:2].transpose(0, 2, 3, 1).ravel())
    (filters,) = evaluate(model_of(tmp_path, "TransData f2,3,5,5:c > f25,1,16,8:z"), x)
    np.testing.assert_array_equal(filters.ravel(), padded.transpose(2, 3, 0, 1).ravel())
    matrix = normal(32, 24)
    (fractals,) = evaluate(model_of(tmp_path, "TransData f32,24 > f3,2,16,8:n"), matrix)
    np.testing.assert_array_equal(fractals, matrix.reshape(2, 16, 3, 8).transpose(2, 0, 1, 3))


def test_a_convolutions_window_and_stride_follow_from_its_shapes(tmp_path):
    model = model_of(tmp_path, "Conv2D h1,1,224,224,16:5 h49,4,16,16:z > h1,4,112,112,16:5")
    (windows,) = (op for op in model.module.walk() if isinstance(op, graph.WindowsOp))
    assert windows.type.shape == (1, 112, 112, 7, 7, 16)
    assert windows.steps.get_values() == (2, 2)


def test_a_fractal_matrix_loses_its_padding(tmp_path):
    (row,) = read(tmp_path, line("MatMulV2 h5,1000 h63,3,16,16:n > h5,40")).rows
    assert row.shape_text == "m=5 n=40 k=1000 ta=0 tb=1 bias=0"


@pytest.mark.parametrize(
    ("task", "reason"),
    [
        ("MatMul h8,9 h8,7 > h3,7", "the shapes of MatMul fit no known form of it"),
        (f"Conv2D {IMAGE} h18,1,16,16:z > {IMAGE}", "no graph for Conv2D in groups"),
        (
            "FusedInferAttentionScore h4,8,16 h9,16,32 h9,16,32 h q l4 l4 > h4,8,16",
            "the work of FusedInferAttentionScore depends on lengths that are not recorded",
        ),
        ("Add f0 f0 > f0", "Add with nothing to do"),
    ],
)
def test_open_shapes_are_not_guessed(tmp_path, task, reason):
    found = read(tmp_path, line(task))
    compare(Path(), found.rows, load_target(), found.omissions, lambda *_: None)
    assert found.skipped == [reason]


def test_other_spellings_of_columns_and_cells(tmp_path):
    header = (
        "op_type,task_type,task_duration(us),input_shape,input_dtypes,input_formats,"
        "output_shape,output_data_type,output_formats"
    )
    cells = 'Relu,AIV,5,"[2,1,4,4,16]",DT_FLOAT16,FORMAT_NC1HWC0:1,"2,1,4,4,16",half,NC1HWC0'
    (row,) = read(tmp_path, cells, header=header).rows
    assert row == read(tmp_path, line("Relu h2,1,4,4,16:5 > h2,1,4,4,16:5")).rows[0]


def test_the_share_of_time_counts_repeats_and_only_compute(command, tmp_path):
    read(
        tmp_path,
        *(line("Relu f64 > f64", time_us) for time_us in (10, 20, 30)),
        line("Exp f64 > f64", 15),
        line("Sort f64 > f64 i64", 25),
        line("Relu f64 > f64", 500, "AI_CPU"),
        line("hcom_allReduce_ >", 700, "HCCL"),
        line("MoeDistributeDispatchV2 h4,8 > h4,8", 200, "MIX_AIV"),
    )
    done = command("sfumato", "calibrate", "p.csv", "--target=910b2", "--json", "r.json")
    assert "Kept 75.0% of the compute time: 75 of 100 us" in done.stdout
    assert re.search(r"Sort +1 +25.0% +no graph for Sort", done.stdout)
    assert "2 tasks, 900 us: communication" in done.stdout
    assert "1 task, 500 us: runs on AI_CPU" in done.stdout
    document = json.loads((tmp_path / "r.json").read_text())
    assert document["coverage"]["kept_share"] == 0.75
    assert document["skipped"][0] == "no graph for Sort"
    done = command("sfumato", "calibrate", "p.csv", "--target=910b2", "--op=relu")
    assert re.search(r"Exp +1 +15.0% +not selected", done.stdout)
