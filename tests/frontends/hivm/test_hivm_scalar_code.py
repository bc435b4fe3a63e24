"""The scalar operations and the control flow of HIVM."""

import ml_dtypes
import numpy as np
import pytest
from hivm_text import DRAIN, function

DTYPES = {"i32": np.int32, "i64": np.int64, "f32": np.float32, "f16": np.float16}


@pytest.fixture
def result_of(run_hivm):
    """Runs lines that compute %r from the arguments %a and %b."""

    def run(lines, type, a, b, result=None):
        result = result or type
        body = f"""%c0 = arith.constant 0 : index
{lines}
%first = memref.reinterpret_cast %y to offset: [0], sizes: [1], strides: [1] : gm<?x{result}> to gm<1x{result}>
memref.store %r, %first[%c0] : gm<1x{result}>"""
        text = function(f"%y: gm<?x{result}>, %a: {type}, %b: {type}", body)
        outputs, _ = run_hivm(text, y=np.zeros(1, DTYPES[result]), a=a, b=b)
        return outputs["y"].item()

    return run


@pytest.mark.parametrize(
    ("name", "type", "a", "b", "expected"),
    [
        ("divsi", "i32", -7, 2, -3),
        ("floordivsi", "i32", -7, 2, -4),
        ("remui", "i32", -1, 10, (2**32 - 1) % 10),
        ("maxui", "i32", -1, 5, -1),
        ("shrui", "i32", -8, 1, 2**31 - 4),
        ("shrui", "i64", -8, 60, 15),
        ("shli", "i32", 3, 31, -(2**31)),
        ("muli", "i64", 2**33, -3, -3 * 2**33),
        ("divf", "f32", 1, 3, np.float32(1 / 3)),
        ("addf", "f16", 2048, 1, 2048),
        ("maxnumf", "f32", np.nan, -2, -2),
        ("minimumf", "f32", 4, -2, -2),
    ],
)
def test_arithmetic(result_of, name, type, a, b, expected):
    assert result_of(f"%r = arith.{name} %a, %b : {type}", type, a, b) == expected


def test_an_i32_wraps_before_it_is_widened(result_of):
    lines = "%p = arith.muli %a, %b : i32\n%r = arith.extsi %p : i32 to i64"
    assert result_of(lines, "i32", 70_000, 70_000, "i64") == 70_000**2 - 2**32


def test_bf16_rounds_to_even(result_of):
    lines = "%h = arith.truncf %a : f32 to bf16\n%r = arith.extf %h : bf16 to f32"
    for number in (257.0, -259.0, 0.1):
        assert result_of(lines, "f32", number, 0) == float(ml_dtypes.bfloat16(number))


@pytest.mark.parametrize(
    ("comparison", "type", "a", "b", "expected"),
    [
        ("cmpi ult", "i32", 1, -1, 1),
        ("cmpi slt", "i32", 1, -1, 0),
        ("cmpf ogt", "f32", 2, 1, 1),
        ("cmpf oge", "f32", np.nan, 1, 0),
        ("cmpf uge", "f32", np.nan, 1, 1),
        ("cmpf one", "f32", np.nan, 1, 0),
        ("cmpf une", "f16", 1, 1, 0),
    ],
)
def test_comparisons(result_of, comparison, type, a, b, expected):
    lines = f"%c = arith.{comparison}, %a, %b : {type}\n%r = arith.extui %c : i1 to i32"
    assert result_of(lines, type, a, b, "i32") == expected


def test_an_affine_map_may_divide_by_a_symbol(result_of):
    lines = """%i = arith.index_cast %a : i32 to index
%j = arith.index_cast %b : i32 to index
%k = affine.apply affine_map<(d0)[s0] -> ((-d0 floordiv s0) * 100 + (-d0 mod s0) * 10 + d0 ceildiv 4)>(%i)[%j]
%r = arith.index_cast %k : index to i32"""
    assert result_of(lines, "i32", 7, 3) == -3 * 100 + 2 * 10 + 2


def test_a_while_loop_gives_what_its_test_passed_on(result_of):
    lines = """%zero = arith.constant 0 : i32
%g:2 = scf.while (%p = %a, %q = %b) : (i32, i32) -> (i32, i32) {
  %more = arith.cmpi ne, %q, %zero : i32
  scf.condition(%more) %q, %p : i32, i32
} do {
^bb0(%divisor: i32, %dividend: i32):
  %rest = arith.remsi %dividend, %divisor : i32
  scf.yield %divisor, %rest : i32, i32
}
%r = arith.addi %g#1, %g#0 : i32"""
    assert result_of(lines, "i32", 1071, 462) == 21


def test_loops_and_branches_pass_memrefs_on(result_of):
    """Each trip adds 1 to one of two buffers, and swaps them."""
    lines = f"""%zero = arith.constant 0 : i32
%one = arith.constant 1 : i32
%at0 = arith.constant 0 : i64
%at32 = arith.constant 32 : i64
%u = hivm.hir.pointer_cast(%at0) : ub<1xi32>
%v = hivm.hir.pointer_cast(%at32) : ub<1xi32>
memref.store %zero, %u[%c0] : ub<1xi32>
memref.store %zero, %v[%c0] : ub<1xi32>
%last:2 = scf.for %i = %zero to %a step %one iter_args(%p = %u, %q = %v) -> (ub<1xi32>, ub<1xi32>) : i32 {{
  {DRAIN}
  hivm.hir.vadd ins(%p, %one : ub<1xi32>, i32)
    outs(%p : ub<1xi32>)
  scf.yield %q, %p : ub<1xi32>, ub<1xi32>
}}
%wants_first = arith.cmpi eq, %b, %zero : i32
%chosen = scf.if %wants_first -> (ub<1xi32>) {{
  scf.yield %last#0 : ub<1xi32>
}} else {{
  scf.yield %last#1 : ub<1xi32>
}}
{DRAIN}
%r = memref.load %chosen[%c0] : ub<1xi32>"""
    assert [result_of(lines, "i32", 7, position) for position in (0, 1)] == [3, 4]
