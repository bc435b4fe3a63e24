"""Triton kernels through the vendor's compiler."""

# ruff: noqa: E402

import re
import subprocess
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

triton = pytest.importorskip("triton")
pytest.importorskip("ascendnpuir")

import triton.language as tl
from triton_kernels import basic
from triton_kernels.cases import (
    CASES,
    causal_mask,
    embedding,
    layer_norm,
    matmul,
    softmax,
    swiglu_loop,
    vector_add,
)
from triton_kernels.operation_cases import OPERATION_CASES

import sfumato
from sfumato.dialects import aicore
from sfumato.frontends.hivm.functions import Functions, own_arguments
from sfumato.frontends.hivm.reading.parser import parse_module

pytestmark = pytest.mark.slow

MORE_PROGRAMS_THAN_CORES = [
    vector_add(n=200_003, block=1024),
    softmax(programs=50, rows=333, columns=200, block=256),
    matmul("matmul", m=640, n=512, k=128, blocks=(64, 64, 64)),
    matmul("matmul_silu", m=1024, n=512, k=128, blocks=(64, 64, 64)),
]


def vendor(kernel, **options):
    return sfumato.simulate(kernel, compiler="vendor", **options)


def line_of(kernel, text):
    """The place, as messages give it, of the kernel's line that holds this text."""
    code = kernel.fn.__code__
    lines = Path(code.co_filename).read_text().splitlines()
    number = next(n for n in range(code.co_firstlineno, len(lines)) if text in lines[n]) + 1
    return re.escape(f"{Path(code.co_filename).name}:{number}:")


@pytest.mark.parametrize("case", [*CASES, *OPERATION_CASES], ids=str)
def test_a_kernel_agrees_with_numpy(case):
    assert case.check(vendor(case.kernel)).race_check == "clean"


@pytest.mark.parametrize("case", MORE_PROGRAMS_THAN_CORES, ids=str)
@pytest.mark.parametrize("target", ["910b2", "910b3"])
def test_the_vendors_loop_over_the_programs_is_no_slower_than_ours(case, target):
    launcher = vendor(case.kernel, target=target)
    in_turn = replace(case, constexprs={**case.constexprs, "all_blocks_parallel": False})
    assert case.check(launcher).time_us < 1.02 * in_turn.check(launcher).time_us


def test_one_program_serves_every_grid():
    x = np.zeros(8, np.float32)
    launcher = vendor(basic.vector_add)
    small, large = (launcher[(n,)].compile(x, x, x, 8, BLOCK=64) for n in (100, 100_000))
    assert small is large


class Compiled:
    """The HIVM of a case, which a test may edit and launch as a file."""

    def __init__(self, case, run_hivm):
        self.case = case
        self.run_hivm = run_hivm
        self.text = vendor(case.kernel)[case.grid].hivm(**case.arguments(), **case.constexprs)

    def launch(self, text):
        values = own_arguments(Functions.of(parse_module(text, "")).first)
        pairs = zip(values, self.case.arguments().values(), strict=True)
        return self.run_hivm(text, self.case.grid, **{value.name: x for value, x in pairs})


@pytest.mark.parametrize("case", [*CASES, *OPERATION_CASES], ids=str)
def test_the_generic_form_runs_as_the_custom_one(run_hivm, case):
    compiled = Compiled(case, run_hivm)
    tool = Path(find_spec("ascendnpuir").origin).parent / "bin" / "bishengir-opt"
    words = [tool, "--mlir-print-op-generic", "--mlir-print-local-scope"]
    generic = subprocess.run(words, input=compiled.text, capture_output=True, text=True, check=True)
    outputs, report = compiled.launch(compiled.text)
    generic_outputs, generic_report = compiled.launch(generic.stdout)
    np.testing.assert_equal(list(generic_outputs.values()), list(outputs.values()))
    assert generic_report.time_us == report.time_us


def kinds_of_sync(text):
    """For each kind, a pattern for all its lines. A flag's sets and waits are one kind."""
    pairs = set(re.findall(r"_flag\[(<\w+>, <\w+>)", text))
    kinds = {pair: rf"hivm\.hir\.(set|wait)_flag\[{pair}.*" for pair in pairs}
    for pipe in set(re.findall(r"pipe_barrier\[(<\w+>)", text)) - {"<PIPE_ALL>"}:
        kinds[pipe] = rf"hivm\.hir\.pipe_barrier\[{pipe}.*"
    for sender, receiver in (("CUBE", "VECTOR"), ("VECTOR", "CUBE")):
        if f"sync_block_set[<{sender}>" in text:
            kinds[sender] = rf"hivm\.hir\.sync_block_(set\[<{sender}>|wait\[<{receiver}>).*"
    return {re.sub(r"<|>|PIPE_", "", kind): pattern for kind, pattern in kinds.items()}


STORE_BARRIER = {"MTE3"}


@pytest.mark.parametrize(
    ("cases", "redundant"),
    [
        (MORE_PROGRAMS_THAN_CORES[:1], STORE_BARRIER),
        ([swiglu_loop(programs=3, steps=4, block=256)], STORE_BARRIER),
        ([softmax(2, 9, columns, 256) for columns in (200, 256)], STORE_BARRIER | {"S, V"}),
        ([layer_norm(programs=150, rows=8, columns=128)], STORE_BARRIER | {"V, MTE2"}),
        ([embedding(programs=3, tokens_each=4, vocabulary=9, width=64)], STORE_BARRIER),
        ([causal_mask(size=64)], set()),
        (MORE_PROGRAMS_THAN_CORES[2:3], set()),
        (MORE_PROGRAMS_THAN_CORES[3:], set()),
        (CASES[8:9], set()),
        (CASES[9:], set()),
    ],
    ids=map(str, CASES),
)
def test_deleting_a_kind_of_flag_is_reported_with_its_place(run_hivm, cases, redundant):
    """docs/vendor-route.md says why the `redundant` kinds order nothing that needs it."""
    kinds = set()
    reported = set()
    for case in cases:
        compiled = Compiled(case, run_hivm)
        for kind, pattern in kinds_of_sync(compiled.text).items():
            kinds.add(kind)
            try:
                compiled.launch(re.sub(pattern, "", compiled.text))
            except sfumato.Fault as fault:
                if re.search(r"k\.mlir:\d+:\d+ \(from .*basic\.py:\d+", str(fault)):
                    reported.add(kind)
    assert kinds - reported == redundant


@triton.jit
def overlapping(x, out, STEP: tl.constexpr):
    i = tl.program_id(1) * STEP + tl.arange(0, 64)
    tl.store(out + i, tl.load(x + i) + 1)


@pytest.mark.parametrize("all_blocks_parallel", [True, False])
def test_two_programs_that_write_the_same_bytes(all_blocks_parallel):
    x = np.ones(200, np.float32)
    out = np.zeros_like(x)
    line = line_of(overlapping, "tl.store")
    with pytest.raises(sfumato.Fault) as caught:
        vendor(overlapping)[1, 2](x, out, STEP=60, all_blocks_parallel=all_blocks_parallel)
    message = str(caught.value)
    assert "race on gm bytes 240 to 255 of input 'out'" in message
    for y in (0, 1):
        assert re.search(rf"{line}.* in program \(0, {y}, 0\) writes", message)
    assert not out.any()


@pytest.mark.parametrize(("short", "access"), [("y", "tl.load"), ("out", "tl.store")])
def test_an_access_outside_an_array(short, access):
    arrays = {name: np.full(9000 - (name == short), 5, np.float32) for name in ("x", "y", "out")}
    place = line_of(basic.vector_add, access)
    with pytest.raises(sfumato.Fault, match=rf"{place}.*program \(140, 0, 0\).*input '{short}'"):
        vendor(basic.vector_add)[(141,)](**arrays, n=9000, BLOCK=64)
    assert (arrays["out"] == 5).all()


@pytest.mark.parametrize("name", ["matmul", "matmul_silu"])
def test_a_product_that_is_stored_outside_its_array(name):
    case = matmul(name, m=1024, n=512, k=64, blocks=(64, 64, 64))
    arguments = case.arguments()
    arguments["c"] = arguments["c"].ravel()[:-1]
    place = line_of(case.kernel, "tl.store")
    with pytest.raises(sfumato.Fault, match=rf"{place}.*program \(127, 0, 0\).*input 'c'"):
        vendor(case.kernel)[case.grid](**arguments, **case.constexprs)


def test_arrays_may_overlap():
    memory = np.arange(300, dtype=np.float32)
    vendor(basic.vector_add)[(2,)](memory[:100], memory[3:103], memory[150:250], 100, BLOCK=64)
    np.testing.assert_array_equal(memory[150:250], 2 * np.arange(100) + 3)


@triton.jit
def sorts(x, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(x + i, tl.sort(tl.load(x + i)))


def test_an_operation_that_is_not_supported():
    place = line_of(sorts, "tl.sort")
    with pytest.raises(
        sfumato.InputError, match=rf"{place}\d+: the vendor's hivm.hir.vsort is not"
    ):
        vendor(sorts)[(1,)](np.zeros(64, np.float32), BLOCK=64)


def test_a_kernel_that_the_vendor_refuses():
    x = np.zeros(8, np.float32)
    with pytest.raises(sfumato.InputError, match=r"basic.py:\d+:\d+: the vendor's .* ub overflow"):
        vendor(basic.vector_add)[(1,)](x, x, x, 8, BLOCK=2**16)


def test_an_option_of_the_backend_reaches_the_compiler():
    case = CASES[0]

    def flags(**options):
        program = vendor(case.kernel)[case.grid].compile(
            **case.arguments(), **case.constexprs, **options
        )
        return sum(isinstance(op, aicore.SetFlagOp) for op in program.module.walk())

    assert flags(multibuffer=False) < flags()


def test_without_the_compiler_it_says_what_to_install(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    x = np.zeros(8, np.float32)
    with pytest.raises(sfumato.InputError, match=r"pip install 'sfumato\[triton\]'"):
        vendor(basic.vector_add)[(1,)](x, x, x, 8, BLOCK=8)
