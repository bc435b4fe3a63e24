"""Gathers from a table in UB, and integer reductions, against onnxruntime."""

import numpy as np
import pytest
from onnx_models import assert_runs, make_model, node, normal

import sfumato


def indices(limit, *shape, dtype=np.int64):
    return np.random.default_rng(0).integers(-limit, limit, shape).astype(dtype)


def along_rows(x, i, shape=None):
    inputs = {"x": (x.dtype, shape or x.shape), "i": i}
    return make_model([node("GatherElements", "x i", axis=-1)], inputs), {"x": x, "i": i}


def test_a_small_table_is_picked_from_in_ub():
    inputs = {"i": indices(32, 70, 90)}
    nodes = [node("Gather", "table i", "rows"), node("Transpose", "rows", perm=[2, 0, 1])]
    model = make_model(nodes, inputs, {"table": normal(32, 8)})
    assert "aicore.vgather" in str(sfumato.compile(model).module)
    assert_runs(model, inputs)


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("target", ["910b2", "310p", "950"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int32, np.int8, np.bool_])
def test_each_type_is_gathered_along_rows(dtype, target):
    x = (normal(3, 20, 17) * 9).astype(dtype)
    assert_runs(*along_rows(x, indices(17, 3, 20, 150, dtype=np.int32)), target=target)


def test_a_row_of_a_named_length_is_taken_in_parts():
    model, long = along_rows(normal(3, 5000), indices(5000, 3, 700), [3, "n"])
    assert_runs(model, long, {"x": normal(3, 9), "i": indices(9, 3, 700)})


def test_wide_integers_keep_all_their_bits():
    x = np.arange(-20, 20).reshape(2, 20) * 2**25
    assert_runs(*along_rows(x, indices(20, 2, 300)))


@pytest.mark.parametrize("index", [17, -18])
def test_an_index_outside_its_row_is_a_fault(index):
    model, inputs = along_rows(normal(20, 17), indices(17, 20, 150))
    inputs["i"][3, 7] = index
    with pytest.raises(sfumato.Fault, match=f"index {index} is outside an axis of size 17"):
        sfumato.compile(model).run(inputs)


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("op", ["ReduceMax", "ReduceMin", "ReduceSum"])
def test_integers_are_reduced_exactly_and_about_as_fast_as_floats(op, dtype):
    x = np.random.default_rng(0).integers(-(2**16), 2**16, 18288).astype(dtype)
    x[:2] = 2**24 + 1, -(2**24) - 3
    model = make_model([node(op, "x")], {"x": x})
    assert_runs(model, {"x": x})
    floats = make_model([node(op, "x")], {"x": x.astype(np.float32)})
    assert sfumato.compile(model).time().time_us < 3 * sfumato.compile(floats).time().time_us
