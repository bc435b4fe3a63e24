"""Seeded inputs are valid indices, however an input reaches one."""

import numpy as np
import onnx.parser
import pytest
from graphs import graph_model

import sfumato
from sfumato.dialects.model import interface
from sfumato.runtime.time_only.seeded import seeded_inputs


def onnx_model(inputs, body):
    text = f'<ir_version: 9, opset_import: ["": 18]> g ({inputs}) => (y) {{ {body} }}'
    return sfumato.load(onnx.parser.parse_model(text))


def constant(name, value, type="int64"):
    return f"{name} = Constant<value = {type} {{{value}}}>()\n"


GATHER = "\ny = Gather(x, k)"
CASES = {
    "elements of one row": ("float[1,3] x, int64[1,3] i", "y = GatherElements(x, i)", (0, 0)),
    "elements": ("float[5,3] x, int64[40,3] i", "y = GatherElements(x, i)", (0, 4)),
    "elements of named rows": ("float[N,3] x, int64[40,3] i", "y = GatherElements(x, i)", (0, 0)),
    "elements along named rows": ("float[N,7] x, int32[N,40] i", "y = GatherElements<axis=1>(x, i)", (0, 6)),
    "several axes": ("float[4,3] x, int64[40,2] i", "y = GatherND(x, i)", (0, 2)),
    "an offset": ("float[8] x, int64[90] i", constant("c", 5) + "k = Add(i, c)" + GATHER, (0, 2)),
    "an offset past the end": ("float[2] x, int64[90] i", constant("c", 100) + "k = Sub(i, c)" + GATHER, (100, 101)),
    "a factor": ("float[10] x, int64[90] i", constant("c", 4) + "k = Mul(i, c)" + GATHER, (0, 2)),
    "a choice": ("float[3] x, bool[90] i", constant("a", 1) + constant("b", 9) + "k = Where(i, a, b)" + GATHER, (1, 1)),
    "a sum": ("float[9] x, int64[90,4] i", "a = Constant<value_ints=[1]>()\nk = ReduceSum(i, a)" + GATHER, (0, 2)),
    "a concatenation": ("float[4] x, int64[90] i", "k = Concat<axis=0>(i, i)" + GATHER, (0, 3)),
    "a narrow type": ("float[300] x, int8[900] i", constant("c", 200) + "w = Cast<to=7>(i)\nk = Add(w, c)" + GATHER, (0, 99)),
    "floats": ("float[3] x, float[90] i", "k = Cast<to=7>(i)" + GATHER, (0, 2)),
    "clipped": ("float[3] x, int64[90] i", constant("a", 0) + constant("b", 2) + "k = Clip(i, a, b)" + GATHER, (0, 1)),
    "a mask that counts positions": ("float[512] x, int64[N] i", constant("a", 0) + "k = CumSum(i, a)" + GATHER, (0, 1)),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_seeded_values_fill_the_valid_range(case):
    inputs, body, expected = CASES[case]
    model = onnx_model(inputs, body)
    for dims in [{"N": 1}, {"N": 30}] if "N" in inputs else [{}]:
        seeded = seeded_inputs(model.module, dims)
        model.evaluate(seeded)  # It refuses an index outside its axis.
    assert (seeded["i"].min(), seeded["i"].max()) == expected


def test_two_inputs_share_an_axis():
    model = onnx_model("float[10] x, int64[200] i, int64[200] j", "k = Add(i, j)" + GATHER)
    seeded = seeded_inputs(model.module, {})
    assert seeded["i"].max() + seeded["j"].max() == 9
    assert min(seeded["i"].max(), seeded["j"].max()) > 0


def test_floats_that_cannot_leave_the_axis_stay_normal():
    model = onnx_model("float[3] x, float[90] i", "t = Tanh(i)\nk = Cast<to=7>(t)" + GATHER)
    assert len(np.unique(seeded_inputs(model.module, {})["i"])) == 90


def test_computed_slots_are_distinct_and_valid():
    body = """%two = graph.splat 2.0 : i32[]
              %slots = graph.mul %i, %two : i32[4]
              %y = graph.scatter %cache, %slots, %rows : f32[8, 3]"""
    model = graph_model({"cache": "f32[8, 3]", "i": "i32[4]", "rows": "f32[4, 3]"}, body)
    assert sorted(seeded_inputs(model.module, {})["i"]) == [0, 1, 2, 3]


def test_a_range_survives_saving(tmp_path):
    inputs, body, _ = CASES["an offset past the end"]
    sfumato.compile(onnx_model(inputs, body)).save(tmp_path / "p.mlir")
    program = sfumato.compile(tmp_path / "p.mlir")
    port = interface.inputs(interface.entry_function(program.module))[1]
    assert (port.minimum, port.limit) == (100, 102)
    assert program.time().time_us == program.run(program.random_inputs()).report.time_us
