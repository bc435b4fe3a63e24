"""`sfumato.simulate`: arguments, decorators, caching, faults and refusals."""

import inspect
import re
import subprocess
import sys

import numpy as np
import pytest
from triton_kernels.launching import assert_close, floats, launch

import sfumato
from sfumato.api.simulating import compiling

triton = pytest.importorskip("triton")
tl = triton.language


def line_of(kernel, text):
    """The place in this file of the kernel's line that has this text."""
    lines, first = inspect.getsourcelines(kernel.fn)
    (number,) = [first + offset for offset, line in enumerate(lines) if text in line]
    return rf"test_simulate\.py:{number}:\d+"


@triton.jit
def double(x, y, n, step, BLOCK: tl.constexpr):
    i = tl.program_id(0) * step + tl.arange(0, BLOCK)
    values = tl.load(x + i, mask=i < n)
    tl.store(y + i, tl.exp(values), mask=i < n)


def test_overlapping_programs_are_a_fault():
    x = floats(256)
    y = np.zeros_like(x)
    with pytest.raises(sfumato.Fault) as fault:
        launch(double, (4,), x, y, 256, 60, 64)
    message = str(fault.value)
    assert len(re.findall(line_of(double, "tl.store"), message)) == 2
    assert len(set(re.findall(r"program \(\d, 0, 0\)", message))) == 2
    assert "'y'" in message
    assert not y.any()


def test_two_programs_race_although_one_core_runs_both():
    @triton.jit
    def kernel(y):
        tl.store(y + tl.program_id(0) % 48, 1.0)

    with pytest.raises(sfumato.Fault, match=r"(?s)program \(0, 0, 0\).*program \(48, 0, 0\)"):
        launch(kernel, (49,), np.zeros(48, np.float32))


def test_a_programs_own_load_does_not_hide_that_of_an_earlier_one_on_its_core():
    @triton.jit
    def kernel(x, y):
        program = tl.program_id(0)
        value = tl.load(x + program % 48)
        tl.store(y + program, value)
        if program == 96:
            tl.store(x, value + 1)

    with pytest.raises(sfumato.Fault, match=r"(?s)program \((0|48), 0, 0\).*program \(96, 0, 0\)"):
        launch(kernel, (97,), np.zeros(48, np.float32), np.zeros(97, np.float32))


@pytest.mark.parametrize(("short", "line"), [("x", "tl.load"), ("y", "tl.store")])
def test_an_access_outside_its_array_is_a_fault(short, line):
    arrays = {name: floats(250 if name == short else 256) for name in "xy"}
    before = arrays["y"].copy()
    with pytest.raises(sfumato.Fault) as fault:
        launch(double, (4,), *arrays.values(), 256, 64, 64)
    assert re.search(line_of(double, line), str(fault.value))
    assert "program (3, 0, 0)" in str(fault.value)
    assert f"'{short}'" in str(fault.value)
    np.testing.assert_array_equal(arrays["y"], before)


def test_an_integer_that_a_tile_cannot_hold_is_a_fault():
    @triton.jit
    def kernel(x, y, STEP: tl.constexpr):
        i = tl.arange(0, 16)
        tl.store(y + i, tl.load(x + i * STEP) + 1)

    for step in (1, 2):
        with pytest.raises(sfumato.Fault):
            launch(kernel, (1,), np.full(32, 2**40), np.zeros(16, np.int64), step)


@pytest.mark.parametrize("count", [20, None])
def test_a_shift_past_32_bits_is_a_fault(count):
    @triton.jit
    def kernel(x, y, COUNT: tl.constexpr):
        i = tl.arange(0, 16)
        tl.store(y + i, tl.load(x + i) << (i + 20 if COUNT is None else COUNT))

    with pytest.raises(sfumato.Fault):
        launch(kernel, (1,), np.full(16, 2**15), np.zeros(16, np.int64), count)


def test_a_scalar_keeps_all_64_bits():
    @triton.jit
    def kernel(seeds, y):
        tl.store(y, tl.load(seeds) >> 38)

    y = np.full(1, 2**50)
    launch(kernel, (1,), np.array([5 * 2**40]), y)
    assert y == 20


def test_a_second_launch_compiles_nothing_whatever_its_grid(monkeypatch):
    launch(double, (2,), floats(20), floats(20), 20, 16, 16)
    monkeypatch.setattr(compiling, "compile_kernel", lambda *args: pytest.fail("it compiled again"))
    x = floats(100_000 * 16)
    y = np.zeros_like(x)
    launch(double, (100_000,), x, y, x.size, 16, 16)
    assert_close(y, np.exp(x.astype(np.float64)))


def test_an_empty_grid_does_nothing():
    y = floats(16)
    launch(double, (0,), floats(0), y, 0, 16, 16)
    np.testing.assert_array_equal(y, floats(16))


def test_one_array_may_be_two_arguments():
    x = floats(64)
    launch(double, (1,), x[:32], x[16:], 32, 32, 32)
    assert_close(x[16:48], np.exp(floats(64)[:32]))


@triton.autotune([triton.Config({"BLOCK": size}) for size in (16, 4096, 64)], key=["n"])
@triton.heuristics({"IS_EVEN": lambda arguments: arguments["n"] % arguments["BLOCK"] == 0})
@triton.jit
def add_one(x, n, BLOCK: tl.constexpr, IS_EVEN: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = None if IS_EVEN else i < n
    tl.store(x + i, tl.load(x + i, mask=inside) + 1, mask=inside)


def test_simulated_time_picks_the_configuration_and_trials_change_nothing():
    x = np.zeros(200_000, np.float32)
    report = launch(add_one, lambda meta: (triton.cdiv(x.size, meta["BLOCK"]),), x, x.size)
    assert add_one.best_config.kwargs == {"BLOCK": 4096}
    assert report.time_us == min(add_one.configs_timings.values())
    assert (x == 1).all()


def test_only_a_launch_that_succeeds_keeps_what_a_hook_did():
    config = triton.Config({"BLOCK": 16}, pre_hook=lambda arguments: arguments["y"].fill(7))
    launcher = sfumato.simulate(triton.autotune([config], key=[])(double))
    y = np.zeros(20, np.float32)
    launcher[(1,)].time(floats(16), y, 16, 16)
    with pytest.raises(sfumato.Fault):
        launcher[(2,)](floats(16), y, 20, 16)
    assert not y.any()
    launcher[(1,)](floats(16), y, 16, 16)
    assert (y[16:] == 7).all()


@pytest.mark.slow
@pytest.mark.parametrize("imports", ["sfumato, triton", "triton, sfumato"])
def test_autotune_needs_no_device(imports, tmp_path):
    (tmp_path / "k.py").write_text(
        f"import {imports}\n@triton.autotune([triton.Config({{}})], [])\n@triton.jit\ndef k(): pass\n"
    )
    subprocess.run([sys.executable, tmp_path / "k.py"], check=True)


def test_the_profile_leads_back_to_the_python_line(tmp_path):
    x = floats(4096)
    profile = sfumato.simulate(double)[(4,)].profile(x, np.zeros_like(x), x.size, 1024, 1024)
    assert re.search(line_of(double, "def double"), profile.report.kernels[0].nodes[0])
    assert sum(profile.critical_path.values()) == pytest.approx(profile.report.time_us)
    assert "unknown" not in profile.critical_path
    assert all(advice.tried_us < profile.report.time_us for advice in profile.try_advice())
    profile.save_html(tmp_path / "page.html")
    profile.save_trace(tmp_path / "trace.json")
    for name in ("page.html", "trace.json"):
        assert re.search(line_of(double, "tl.store"), (tmp_path / name).read_text())


@triton.jit
def unsupported(x, KIND: tl.constexpr):
    i = tl.arange(0, 16)
    if KIND == "compare and swap":
        tl.atomic_cas(x, 0.0, 1.0)
    elif KIND == "old value":
        tl.store(x + 1, tl.atomic_add(x, 1.0))
    elif KIND == "float64":
        tl.store(x + i, tl.load(x + i).to(tl.float64) * 0.1)
    elif KIND == "other size":
        tl.store(x.to(tl.pointer_type(tl.float16)) + i, 0.0)
    else:
        tl.store(x + i, tl.arange(0, 8))


@pytest.mark.parametrize(
    ("kind", "line", "message"),
    [
        ("compare and swap", "atomic_cas", "tl.atomic_cas, which the chip does not have, is not"),
        ("old value", "atomic_add", "using the result of an atomic operation"),
        ("float64", "* 0.1", "float64, which the chip does not have, is not supported"),
        ("other size", "pointer_type", "a cast of a pointer to elements of another size"),
        ("mistake", "arange(0, 8)", "Triton refuses this"),
    ],
)
def test_a_refusal_names_the_construct_and_its_line(kind, line, message):
    with pytest.raises(sfumato.InputError, match=f"{line_of(unsupported, line)}: {message}"):
        launch(unsupported, (1,), floats(16), kind)


@pytest.mark.parametrize(
    ("grid", "x", "message"),
    [
        ((1,), np.zeros(16), "argument 'x' holds float64"),
        ((1,), [0.0] * 16, "argument 'x' is a list"),
        (1, floats(16), "a grid is a tuple of one to three sizes"),
        ((1.5,), floats(16), "the sizes of a grid are whole numbers"),
        ((2**20, 2**20), floats(16), "but the limit is"),
    ],
)
def test_bad_arguments_are_refused(grid, x, message):
    with pytest.raises(sfumato.InputError, match=message):
        launch(double, grid, x, floats(16), 16, 16, 16)


def test_a_misspelt_option_is_refused():
    arguments = floats(16), floats(16), 16, 16, 16
    launch(double, (1,), *arguments, num_warps=8, maxnreg=64)
    with pytest.raises(sfumato.InputError, match="'num_wraps' is neither a parameter"):
        launch(double, (1,), *arguments, num_wraps=8)
