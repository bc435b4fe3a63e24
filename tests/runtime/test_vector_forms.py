"""Run-time scalars, roundings, indices of extremes, picks and padded loads."""

import numpy as np
import pytest
from test_runtime import DRAIN, LOAD, STORE, X, kernel

import sfumato

HALVES = (X - 64) / 2


def run(from_text, *steps, x=X, result=np.float32):
    """The first 512 bytes of %a, which holds x before the steps."""
    body = LOAD + DRAIN + "".join(f"{step}\n{DRAIN}" for step in steps) + STORE
    program = from_text(kernel(body, x="i32[128]", y="i32[128]"))
    return program.run({"x": x.view(np.int32)}).outputs["y"].view(result)


@pytest.mark.parametrize(
    ("name", "type"), [("f32", np.float32), ("f16", np.float16), ("i32", np.int32)]
)
def test_a_scalar_may_come_from_a_register(from_text, name, type):
    x = np.resize(np.array([5, -3, 7], type), 512 // np.dtype(type).itemsize)
    load = f"%s = aicore.scalar_load {name} %a[{x.itemsize}]"
    multiply = f"aicore.vmuls {name} %a, %a count={x.size} bits=%s"
    np.testing.assert_array_equal(run(from_text, load, multiply, x=x, result=type), x * -3)


def test_vdup_keeps_the_bits_of_a_nan(from_text):
    assert set(run(from_text, "aicore.vdup f16 %a count=256 bits=-2", result=np.int16)) == {-2}


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("eq", np.equal),
        ("ne", np.not_equal),
        ("lt", np.less),
        ("le", np.less_equal),
        ("gt", np.greater),
        ("ge", np.greater_equal),
    ],
)
def test_comparisons_with_a_scalar(from_text, name, reference):
    x = np.where(X == 9, np.nan, X)
    steps = (
        f"aicore.vcmps_{name} f32 %b, %a scalar=70.0 count=128",
        "aicore.vcopy i32 %a, %b count=4",
    )
    bits = np.unpackbits(run(from_text, *steps, x=x, result=np.uint8)[:16], bitorder="little")
    np.testing.assert_array_equal(bits, reference(x, 70))


@pytest.mark.parametrize(
    ("rounding", "reference"),
    list(enumerate([np.trunc, np.rint, np.floor, np.ceil, lambda x: np.trunc(x + np.sign(x) / 2)])),
)
def test_roundings(from_text, rounding, reference):
    fields = f"%a, %a count=128 rounding={rounding}"
    floats = run(from_text, f"aicore.vround f32 {fields}", x=HALVES)
    integers = run(from_text, f"aicore.vconv f32 to i32 {fields}", x=HALVES, result=np.int32)
    np.testing.assert_array_equal([floats, integers], 2 * [reference(HALVES)])


@pytest.mark.parametrize(("name", "reference"), [("vcmax", np.argmax), ("vcmin", np.argmin)])
def test_an_extreme_comes_with_its_first_lane(from_text, name, reference):
    x = np.random.default_rng(0).integers(0, 9, (2, 64)).astype(np.float32)
    steps = f"aicore.{name} f32 %b, %a repeats=2 with_index=1", "aicore.vcopy i32 %a, %b count=4"
    y = run(from_text, *steps, x=x.ravel())
    lanes = reference(x, axis=1)
    np.testing.assert_array_equal(y[:4:2], x[[0, 1], lanes])
    np.testing.assert_array_equal(y[1:4:2].view(np.int32), lanes)


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("vpick_odd f32 %b, %a count=12", X[1:24:2]),
        ("vpack f32 %b, %a rows=4 columns=3 src_stride=64", X.reshape(8, 16)[:4, :3].ravel()),
    ],
)
def test_picks(from_text, step, expected):
    y = run(from_text, f"aicore.{step}", "aicore.vcopy f32 %a, %b count=12")
    np.testing.assert_array_equal(y[:12], expected)


def test_a_load_pads_the_last_block_of_each_row(from_text):
    load = "aicore.copy i32 %b, %x rows=2 bytes=12 dst_stride=32 src_stride=12 pad=-1"
    x = np.arange(128, dtype=np.int32)
    y = run(from_text, load, "aicore.vcopy i32 %a, %b count=16", x=x, result=np.int32)
    assert y[:17].tolist() == [0, 1, 2, *5 * [-1], 3, 4, 5, *5 * [-1], 16]


def test_each_byte_of_a_flipped_mask_keeps_its_own_doubt(from_text):
    """Only the first 8 lanes of %b are written, so only the first byte of the mask is defined."""

    def select(count):
        return run(
            from_text,
            "aicore.vdup f32 %b scalar=1.0 count=8",
            "aicore.vcmp_lt f32 %b[1024], %a, %b",
            "aicore.vnot f16 %b[1024], %b[1024] count=4",
            f"aicore.vsel f32 %a, %a, %a, %b[1024] count={count}",
        )

    np.testing.assert_array_equal(select(8), X)
    with pytest.raises(sfumato.Fault, match="undefined result"):
        select(16)


def test_an_integer_overflows_only_where_the_kernel_allows_it(from_text):
    x = np.arange(128, dtype=np.int32)
    body = f"{LOAD}{DRAIN}aicore.vmuls i32 %a, %a count=128 bits=2000000000\n{DRAIN}{STORE}"
    text = kernel(body, x="i32[128]", y="i32[128]")
    with pytest.raises(sfumato.Fault, match="integer overflow"):
        from_text(text).run({"x": x})
    wrapping = from_text(text.replace("@k(", "wrapping_integers @k(", 1))
    np.testing.assert_array_equal(wrapping.run({"x": x}).outputs["y"], x * 2000000000)


def test_a_sum_may_go_to_the_middle_of_a_block(from_text):
    y = run(from_text, "aicore.vcadd f32 %a[4], %a[256]")
    assert y[:3].tolist() == [0, X[64:].sum(), 2]
