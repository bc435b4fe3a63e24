"""Reading HIVM text, and `sfumato run` on it. These need none of the vendor's packages."""

import random
import re

import numpy as np
import pytest
from hivm_text import SCALE, flag, function, with_memrefs

import sfumato
from sfumato.frontends.hivm.file import load_hivm
from sfumato.targets import load_target

X = np.arange(150, dtype=np.float32).reshape(3, 50)
ARGUMENTS = {"x": X, "y": np.zeros_like(X), "n": 150, "factor": -0.5}

GENERIC = with_memrefs(
    """#twice = affine_map<()[s0] -> (s0 * 2)>
"builtin.module"() ({
  "func.func"() <{arg_attrs = [{hacc.arg_type = #hacc.arg_type<ffts_base_address>}, {}, {}, {}, {}], function_type = (i64, gm<?xf32>, i32, i32, i32) -> (), sym_name = "k"}> ({
  ^bb0(%ffts: i64, %x: gm<?xf32>, %nx: i32, %ny: i32, %nz: i32):
    %0 = "arith.constant"() <{value = 0 : i64}> : () -> i64
    %1 = "arith.constant"() <{value = 0xFF800000 : f32}> : () -> f32
    %2 = "arith.index_cast"(%nx) : (i32) -> index
    %3 = "affine.apply"(%2) <{map = #twice}> : (index) -> index
    %4 = "hivm.hir.pointer_cast"(%0) <{operandSegmentSizes = array<i32: 1, 0>}> : (i64) -> ub<3xf32>
    "hivm.hir.vbrc"(%1, %4) <{broadcast_dims = array<i64>}> : (f32, ub<3xf32>) -> ()
    "hivm.hir.pipe_barrier"() <{pipe = #hivm.pipe<PIPE_ALL>}> : () -> ()
    %5 = "memref.reinterpret_cast"(%x, %3) <{operandSegmentSizes = array<i32: 1, 1, 0, 0>, static_offsets = array<i64: -9223372036854775808>, static_sizes = array<i64: 3>, static_strides = array<i64: 1>}> : (gm<?xf32>, index) -> gm<3xf32, strided<[1], offset: ?>>
    "hivm.hir.store"(%4, %5) : (ub<3xf32>, gm<3xf32, strided<[1], offset: ?>>) -> () loc(#store)
    "func.return"() : () -> ()
  }) {hivm.func_core_type = #hivm.func_core_type<AIV>} : () -> ()
}) : () -> ()
#store = loc("kern\\C3\\A9l.py":7:4)
"""
)


@pytest.fixture
def files(tmp_path):
    (tmp_path / "k.mlir").write_text(SCALE)
    np.savez(tmp_path / "in.npz", **ARGUMENTS)
    return tmp_path


def test_the_command_saves_what_the_kernel_writes(run, files):
    status, output = run("run k.mlir --grid 3 --inputs in.npz -o out.npz")
    assert status == 0, output
    saved = np.load(files / "out.npz")
    assert saved.files == ["y"]
    np.testing.assert_array_equal(saved["y"], -0.5 * X)


def test_arguments_may_come_in_order(run, files):
    np.savez(files / "in.npz", *ARGUMENTS.values())
    assert run("run k.mlir --grid 2,1,1 --inputs in.npz -o out.npz")[0] == 0
    np.testing.assert_array_equal(np.load(files / "out.npz")["y"], np.where(X < 128, -0.5 * X, 0))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows(run, files, encoding):
    (files / "k.mlir").write_bytes(SCALE.replace("\n", "\r\n").encode(encoding))
    assert run("run k.mlir --grid 3 --inputs in.npz -o out.npz")[0] == 0
    np.testing.assert_array_equal(np.load(files / "out.npz")["y"], -0.5 * X)


@pytest.mark.parametrize(
    ("words", "changes", "message"),
    [
        ("--inputs in.npz", {}, "k.mlir holds the vendor's HIVM; launch it with"),
        ("--grid 3", {}, "takes x (an array of f32), y (an array of f32), n (one i32), factor"),
        ("--grid 3x4 --inputs in.npz", {}, "--grid takes one to three sizes"),
        ("--grid 3 --inputs in.npz --verify", {}, "--verify does not apply to HIVM"),
        ("--grid 3 --inputs in.npz --target 310p", {}, "only for a 910B, not 310p"),
        ("--grid 3 --inputs in.npz", {"x": X.astype(float)}, "'x': it must hold float32, not"),
        ("--grid 3 --inputs in.npz", {"n": 1.5}, "'n': it must be one i32, not float64"),
        ("--grid 3 --inputs in.npz", {"n": 2**32}, "'n': 4294967296 does not fit an i32"),
    ],
)
def test_the_command_says_what_is_wrong(run, files, words, changes, message):
    np.savez(files / "in.npz", **ARGUMENTS | changes)
    status, output = run(f"run k.mlir {words}")
    assert status != 0
    assert message in " ".join(output.split())


def test_only_hivm_takes_a_grid(run, examples):
    status, output = run(f"run {examples / 'softmax.mlir'} --grid 3")
    assert status != 0
    assert "holds no HIVM" in " ".join(output.split())


def test_the_generic_form(run_hivm):
    outputs, _ = run_hivm(GENERIC, x=np.zeros(6, np.float32))
    assert outputs["x"].tolist() == [0, 0, -np.inf, -np.inf, -np.inf, 0]


def test_a_fault_names_the_line_of_hivm_and_that_of_python(run_hivm):
    with pytest.raises(sfumato.Fault, match=r"k.mlir:13:5 \(from kernél.py:7:4\): aicore.copy"):
        run_hivm(GENERIC, x=np.zeros(4, np.float32))


def test_the_compilers_messages_may_stay_around_a_dump(run_hivm):
    text = f"[ERROR] Cannot find `hivmc`\n// -----// IR Dump //----- //\n{SCALE}\n[ERROR] Failed\n"
    outputs, _ = run_hivm(text, grid=[3], **ARGUMENTS)
    np.testing.assert_array_equal(outputs["y"], -0.5 * X)


def test_cores_take_the_programs_of_a_large_grid_in_turn(run_hivm):
    x = np.arange(64 * 200 - 7, dtype=np.float32)
    outputs, report = run_hivm(SCALE, grid=[10, 5, 4], x=x, y=0 * x, n=x.size, factor=2)
    np.testing.assert_array_equal(outputs["y"], 2 * x)
    assert report.race_check == "clean"


def test_program_ids_count_the_last_axis_fastest(run_hivm):
    with pytest.raises(sfumato.Fault, match=r"(?s)k.mlir:12:1.*program \(0, 1, 0\).*input 'x'"):
        run_hivm(SCALE, grid=[1, 2, 2], **ARGUMENTS | {"n": 256})


def test_a_missing_flag_is_a_race(run_hivm):
    with pytest.raises(sfumato.Fault, match=r"(?s)race.*k.mlir:12:1.*k.mlir:13:1.*mte2 -> v"):
        run_hivm(SCALE.replace(flag("MTE2", "V") + "\n", ""), grid=[3], **ARGUMENTS)


def test_a_flag_that_is_used_twice_in_a_row_only_warns(run_hivm):
    text = SCALE.replace(flag("MTE2", "V"), 2 * (flag("MTE2", "V") + "\n"))
    _, report = run_hivm(text, grid=[3], **ARGUMENTS)
    (warning,) = report.warnings
    assert "k.mlir:15:1: aicore.set_flag mte2 -> v" in warning


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("hir.vmul", "hir.vsort", "k.mlir:15:1: the vendor's hivm.hir.vsort is not supported"),
        (
            "ins(%part, %factor",
            "ins(%part, %other",
            "k.mlir:15:26: expected a value that is defined",
        ),
        ("ins(%part, %factor", "ins(%part", "k.mlir:15:1: this hivm.hir.vmul has wrong operands"),
        ("constant 0 :", "constant 8 :", "its address must be a constant multiple of 32"),
        ("(s0 * 64)>", "(s0 * 64>", "k.mlir:6:52: this '>' closes no bracket of its kind"),
        ("%ny: i32, %nz: i32", "%ny: i32, %nz: i64", "the last three arguments must be the grid's"),
        ("<AIV>", "<MIX>", "hivm.func_core_type must be AIC or AIV"),
        ("PIPE_MTE2", "PIPE_MTE1", "k.mlir:13:1: a vector core has no flag from mte1 to v"),
    ],
)
def test_broken_text_is_refused_with_its_place(run_hivm, old, new, message):
    with pytest.raises(sfumato.InputError, match=re.escape(message)):
        run_hivm(SCALE.replace(old, new), **ARGUMENTS)


def test_a_kernel_with_its_own_loop_needs_its_cores(run_hivm):
    body = """%block = hivm.hir.get_block_idx -> i64
%first = arith.trunci %block : i64 to i32
%step = arith.constant 48 : i32
scf.for %program = %first to %nx step %step : i32 {
} {autoblockify.subloop}"""
    chip = '#dlti.target_system_spec<#dlti.dl_entry<"VECTOR_CORE_COUNT", 48 : i32>>'
    text = (
        f"module attributes {{dlti.target_system_spec = {chip}}} {{\n{function('%n: i32', body)}}}"
    )
    with pytest.raises(sfumato.InputError, match="compiled for 48 vector blocks, but 910b3 has 40"):
        run_hivm(text, target="910b3", n=0)


@pytest.mark.parametrize(
    ("text", "arguments"), [(SCALE, ARGUMENTS), (GENERIC, {"x": X})], ids=["custom", "generic"]
)
def test_damaged_text_is_imported_or_refused(tmp_path, text, arguments):
    rng = random.Random(0)
    tokens = re.findall(r"[%#\w.]+|\s+|.", text)
    given = {name: np.asarray(value) for name, value in arguments.items()}
    refused = 0
    for _ in range(150):
        damaged = list(tokens)
        damaged[rng.randrange(len(tokens))] = rng.choice(["", rng.choice(tokens)])
        (tmp_path / "k.mlir").write_text("".join(damaged))
        try:
            load_hivm(tmp_path / "k.mlir", [1], given, load_target("910b2"))
        except sfumato.InputError:
            refused += 1
    assert refused > 50
