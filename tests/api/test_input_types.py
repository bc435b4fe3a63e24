"""An input of another type is converted, unless that would change what a value means."""

import re

import ml_dtypes
import numpy as np
import pytest
from graphs import graph_model

import sfumato


def through(type, given):
    model = graph_model({"x": f"{type}[2]"}, f"%y = graph.reshape %x : {type}[2]")
    return model.evaluate({"x": given})["y"]


@pytest.mark.parametrize(
    ("type", "given", "expected"),
    [
        ("f32", np.array([0.1, -np.inf]), [np.float32(0.1), -np.inf]),
        ("f32", [1, 2**24], [1, 2**24]),
        ("f32", np.array([1.5, np.nan], ">f4"), [1.5, np.nan]),
        ("f32", np.array([1.5, 3], ml_dtypes.bfloat16), [1.5, 3]),
        ("f16", np.array([0.1, 65504], np.float32), [np.float16(0.1), 65504]),
        ("bf16", np.array([0.5, 2.0**100]), [0.5, 2.0**100]),
        ("i32", np.array([-(2**31), 2**31 - 1]), [-(2**31), 2**31 - 1]),
        ("i64", np.array([7, 65535], ">u2"), [7, 65535]),
        ("i64", np.array([True, False]), [1, 0]),
        ("i32", (3.0, -4.0), [3, -4]),
        ("bool", [0, 1], [False, True]),
    ],
)
def test_values_that_keep_their_meaning_are_converted(type, given, expected):
    np.testing.assert_array_equal(through(type, given), np.array(expected, np.float64))


@pytest.mark.parametrize(
    ("type", "given", "message"),
    [
        ("f32", [0, 1e39], "takes float32, which cannot hold its value 1e+39 at [1]"),
        ("f16", [2049, 0], "its value 2049 at [0]"),
        ("f32", [0, 2**60 + 1], f"its value {2**60 + 1}"),
        ("f8", [0, np.inf], "its value inf"),
        ("i32", [0, 2**31], "its value 2147483648"),
        ("i32", [0.5, 1], "its value 0.5"),
        ("i32", [np.nan, 1], "its value nan"),
        ("u8", np.array([-1, 1], np.int8), "its value -1"),
        ("i64", np.array([2**63, 1], np.uint64), f"its value {2**63}"),
        ("bool", [0, 2], "its value 2"),
        ("f32", [1j, 0], "has type complex128"),
        ("f32", ["1", "2"], "has type str"),
        ("f32", [[1], 2], "is not an array of numbers"),
    ],
)
def test_a_value_that_would_change_is_named(type, given, message):
    with pytest.raises(sfumato.InputError, match=f"input 'x' .*{re.escape(message)}"):
        through(type, given)


def test_a_run_takes_numpys_default_types():
    model = graph_model({"x": "f32[3]", "i": "i32[2]"}, "%y = graph.gather %x, %i axis 0 : f32[2]")
    y = sfumato.compile(model).run({"x": np.array([0.1, 0.2, 0.3]), "i": [2, 0]}).outputs["y"]
    assert (y.dtype, y.tolist()) == (np.float32, np.array([0.3, 0.1], np.float32).tolist())
