"""What kernels from Triton need of the runtime: scalars in UB, atomics, programs, while loops."""

import numpy as np
import pytest
from test_runtime import DRAIN, LOAD, STORE, X, flag, kernel

import sfumato
from sfumato.dialects import aicore

DOUBLE_THE_LAST = """%bits = aicore.scalar_load f32 %a[508]
%exponent = arith.constant 8388608 : index
%doubled = arith.addi %bits, %exponent : index
aicore.scalar_store f32 %a[4] value=%doubled
"""


def test_the_scalar_unit_reads_and_writes_ub(from_text):
    body = LOAD + flag("mte2", "s") + DOUBLE_THE_LAST + flag("s", "mte3") + STORE
    y = from_text(kernel(body)).run({"x": X}).outputs["y"]
    np.testing.assert_array_equal(y, [0, 254, *X[2:]])


@pytest.mark.parametrize(
    ("before", "after", "remedy"),
    [("", flag("s", "mte3"), "mte2 -> s"), (flag("mte2", "s"), flag("mte2", "mte3"), "s -> mte3")],
)
def test_scalar_accesses_to_ub_need_flags(from_text, before, after, remedy):
    with pytest.raises(sfumato.Fault, match=f"a flag {remedy}"):
        from_text(kernel(LOAD + before + DOUBLE_THE_LAST + after + STORE)).run({"x": X})


def test_the_scalar_unit_reads_scratch(from_text):
    to_scratch = "%s = aicore.buffer scratch 512 at 0\naicore.copy %s, %a bytes=512\n"
    body = LOAD + DRAIN + to_scratch + DRAIN + DOUBLE_THE_LAST.replace("%a[508]", "%s[508]")
    y = from_text(kernel(body + DRAIN + STORE)).run({"x": X}).outputs["y"]
    np.testing.assert_array_equal(y, [0, 254, *X[2:]])


def test_a_timing_run_computes_what_steers_it_from_ub(from_text):
    body = f"""{LOAD}{flag("mte2", "s")}%n = aicore.scalar_load i32 %a[4]
scf.for %i = %c0 to %n step %c1 {{
  aicore.vdup f32 %b scalar=1.0 count=16384
  aicore.pipe_barrier v
}}
{DRAIN}{STORE}"""
    program = from_text(kernel(body, x="i32[128]", y="i32[128]"))
    few, many = ({"x": np.full(128, trips, np.int32)} for trips in (2, 50))
    assert program.time(inputs=many).time_us == program.run(many).report.time_us
    assert program.time(inputs=many).time_us > 2 * program.time(inputs=few).time_us


def test_continue_if_ends_a_loop_after_the_trip(from_text):
    body = f"""%far = arith.constant 4611686018427387904 : index
%sum = scf.for %i = %c0 to %far step %c1 iter_args(%total = %c0) -> (index) {{
  %more = arith.cmpi slt, %i, %c20 : index
  aicore.continue_if %more
  %next = arith.addi %total, %i : index
  scf.yield %next : index
}}
aicore.vdup i32 %a count=128 value=%sum
{DRAIN}{STORE}"""
    assert from_text(kernel(body, y="i32[128]")).run({"x": X}).outputs["y"][0] == sum(range(21))


def test_bitwise_instructions_and_shifts(from_text):
    x = np.random.default_rng(0).integers(-(2**31), 2**31, 128, dtype=np.int32)
    steps = [
        "vshr i32 %b, %a scalar=7 count=128",
        "vnot f16 %b, %b count=256",
        "vshl i32 %b[512], %a scalar=9 count=128",
        "vor f16 %b, %b, %b[512] count=256",
        "vand f16 %a, %a, %b count=256",
    ]
    body = LOAD + DRAIN + "".join(f"aicore.{step}\n{DRAIN}" for step in steps) + STORE
    y = from_text(kernel(body, x="i32[128]", y="i32[128]")).run({"x": x}).outputs["y"]
    np.testing.assert_array_equal(y, x & (~(x >> 7) | x << 9))


def after_all_cores(body):
    """Core 0 stores x to y, and then each core runs the body with x plus its number in %b."""
    return f"""{LOAD}aicore.vdup f32 %b count=128 value=%id
{DRAIN}aicore.vadd f32 %b, %a, %b count=128
%is_first = arith.cmpi eq, %id, %c0 : index
scf.if %is_first {{
{STORE}}}
{DRAIN}aicore.set_cross_flag mte3 mode 0 id 11
aicore.wait_cross_flag id 11
{body}"""


@pytest.mark.parametrize(("atomic", "expected"), [(1, 5 * X + 6), (2, X + 3), (3, X)])
def test_atomic_stores_of_one_kind_do_not_race(from_text, atomic, expected):
    body = after_all_cores(f"aicore.copy f32 %y, %b bytes=512 atomic={atomic}")
    y = from_text(kernel(body, blocks=4)).run({"x": X}).outputs["y"]
    np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize("other", ["f32 %y, %b bytes=512 atomic=2", "%b[512], %y bytes=512"])
def test_an_atomic_store_races_with_any_other_access(from_text, other):
    body = after_all_cores(f"aicore.copy f32 %y, %b bytes=512 atomic=1\n{DRAIN}aicore.copy {other}")
    with pytest.raises(sfumato.Fault, match="race on gm"):
        from_text(kernel(body, blocks=2)).run({"x": X})


def test_two_programs_race_even_on_one_core(from_text):
    def stores(second):
        first = f"aicore.program 7 of [3, 2]\n{STORE}{DRAIN}"
        return kernel(f"{LOAD}{DRAIN}{first}aicore.program {second} of [3, 2]\n{STORE}")

    assert from_text(stores(7)).run({"x": X}).report.race_check == "clean"
    with pytest.raises(sfumato.Fault, match=r"(?s)program \(1, 0, 1\).*program \(2, 1, 0\)"):
        from_text(stores(5)).run({"x": X})


SPECIAL = np.array([1.5, -0.0, 3e38, -7.25, np.inf, np.nan, 1e-42, 65520], np.float32)


def on_each_pair(from_text, function, x, result):
    """The function of each element and the one that is 8 further on, or of the first alone."""
    operands = ", ".join(["%p", "%q"][: aicore.FloatFunction(function).operand_count])
    is_comparison = aicore.FloatFunction(function).is_comparison
    number = "arith.select %r, %c1, %c0 : index" if is_comparison else "arith.addi %r, %c0 : index"
    body = f"""{LOAD}{DRAIN}%four = arith.constant 4 : index
%end = arith.constant 256 : index
%eight = arith.constant 32 : index
scf.for %i = %c0 to %end step %four {{
  %j = arith.addi %i, %eight : index
  %p = aicore.scalar_load i32 %a[%i]
  %q = aicore.scalar_load i32 %a[%j]
  %r = aicore.scalar_float {function} {operands}
  %n = {number}
  aicore.scalar_store i32 %a[%i] value=%n
}}
{DRAIN}{STORE}"""
    program = from_text(kernel(body, x="i32[128]", y="i32[128]"))
    return program.run({"x": np.resize(x, 128).view(np.int32)}).outputs["y"][:64].view(result)


@pytest.mark.parametrize(
    ("function", "reference"),
    [
        ("add", np.add),
        ("sub", np.subtract),
        ("mul", np.multiply),
        ("div", np.divide),
        ("max", np.maximum),
        ("min", np.minimum),
        ("eq", np.equal),
        ("lt", np.less),
        ("le", np.less_equal),
        ("sqrt", lambda a, _: np.sqrt(a)),
    ],
)
def test_scalar_floats(from_text, function, reference):
    x = np.random.default_rng(0).choice(SPECIAL, 128)
    with np.errstate(all="ignore"):
        expected = reference(x[:64], x[8:72])
    result = np.int32 if expected.dtype == bool else np.float32
    np.testing.assert_array_equal(on_each_pair(from_text, function, x, result), expected)


def test_scalar_conversions(from_text):
    def converted(function, x, result):
        return on_each_pair(from_text, function, x, result)[: len(x)]

    integers = np.array([0, -3, 2**24 + 1, -(2**31)], np.int32)
    assert converted("from_integer", integers, np.float32).tolist() == [0, -3, 2**24, -(2**31)]
    floats = np.array([2.75, -2.75, np.nan, 1e9], np.float32)
    assert converted("to_integer", floats, np.int32).tolist() == [2, -2, 0, 10**9]
    with np.errstate(over="ignore"):
        halves = SPECIAL.astype(np.float16)
    bits = halves.view(np.int16).astype(np.int32)
    np.testing.assert_array_equal(converted("to_f16", SPECIAL, np.int32), bits)
    np.testing.assert_array_equal(converted("from_f16", bits, np.float32), halves)


def test_the_scalar_unit_stores_all_64_bits(from_text):
    body = f"""{LOAD}{DRAIN}%wide = aicore.scalar_load i64 %a[16]
aicore.scalar_store i64 %a value=%wide
{DRAIN}{STORE}"""
    assert from_text(kernel(body)).run({"x": X}).outputs["y"][:3].tolist() == [4, 5, 2]


def test_lenient_flags_make_only_an_unordered_set_a_warning(from_text):
    def run(body, lenient):
        text = kernel(LOAD + body + DRAIN + STORE)
        return from_text(text.replace("@k(", "lenient_flags @k(", lenient)).run({"x": X})

    alternating = 2 * flag("mte2", "v")
    with pytest.raises(sfumato.Fault, match="misused flag"):
        run(alternating, lenient=False)
    (warning,) = run(alternating, lenient=True).report.warnings
    assert "k.mlir:11:1: aicore.set_flag mte2 -> v" in warning
    assert not run(flag("mte2", "v"), lenient=True).report.warnings
    with pytest.raises(sfumato.Fault, match="misused flag"):
        run("".join(sorted(alternating.splitlines(keepends=True))), lenient=True)


def test_each_wait_gets_the_time_of_its_own_set(from_text):
    """The store still waits for its load when the second, late set of the flag is known."""

    def time_us(second_id):
        slow = 20 * "aicore.vdup f32 %b scalar=1.0 count=16384\n"
        body = f"""{LOAD}{flag("mte2", "mte3")}{flag("v", "mte3")}{STORE}{slow}
aicore.set_flag v -> mte3 id {second_id}
aicore.wait_flag v -> mte3 id {second_id}"""
        return from_text(kernel(body).replace("@k(", "lenient_flags @k(", 1)).time().time_us

    assert time_us(second_id=0) == time_us(second_id=1)
