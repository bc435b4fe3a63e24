"""Hand-written aicore programs, for what the runtime computes and what it refuses."""

import ml_dtypes
import numpy as np
import pytest

import sfumato
from sfumato.dialects import aicore
from sfumato.dialects.common import scalars
from sfumato.dialects.common.elements import Element
from sfumato.runtime.checks import long_runs
from sfumato.runtime.engine import codes, instruction_set

X = np.arange(128, dtype=np.float32)
LOAD = "aicore.copy %a, %x bytes=512\n"
STORE = "aicore.copy %y, %a bytes=512\n"
DRAIN = "aicore.pipe_barrier all\n"


def flag(source, destination):
    return f"aicore.set_flag {source} -> {destination} id 0\naicore.wait_flag {source} -> {destination} id 0\n"


def kernel(body, blocks=1, x="f32[128]", y="f32[128]"):
    return f"""aicore.kernel vector @k(%x: !aicore.buffer<gm>, %y: !aicore.buffer<gm>) {{
%a = aicore.buffer ub 65536 at 0
%b = aicore.buffer ub 65536 at 65536
%id = aicore.block_id
%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%c20 = arith.constant 20 : index
{body}
}}
func.func @main(%x: !model.tensor<{x}>) -> !model.tensor<{y}> {{
  %y = model.alloc : {y}
  aicore.launch @k(%x, %y) blocks {blocks}
  func.return %y : !model.tensor<{y}>
}}"""


def test_codes_follow_the_dialects():
    assert [getattr(codes, p.name) for p in list(aicore.Pipe)[:-1]] == list(range(codes.PIPES))
    assert [getattr(codes, m.name) for m in aicore.Memory] == list(range(codes.MEMORIES))
    assert [getattr(codes, e.name) for e in Element] == list(range(len(Element)))
    assert [e.size_bytes for e in Element] == list(codes.ELEMENT_BYTES)
    assert list(scalars.BINARY).index("sge") == codes.GE
    assert [getattr(codes, mode.name) for mode in aicore.Rounding] == list(aicore.Rounding)


def test_every_instruction_has_an_opcode():
    operations = [op for op in aicore.AICore.operations if issubclass(op, aicore.Instruction)]
    assert {op.name.removeprefix("aicore.") for op in operations} <= set(instruction_set.OPCODES)


def test_a_wait_may_be_issued_before_its_set(from_text):
    body = f"aicore.wait_flag mte2 -> mte3 id 0\n{STORE}{LOAD}aicore.set_flag mte2 -> mte3 id 0"
    np.testing.assert_array_equal(from_text(kernel(body)).run({"x": X}).outputs["y"], X)


def test_order_is_transitive(from_text):
    body = LOAD + flag("mte2", "v") + flag("v", "s") + STORE
    np.testing.assert_array_equal(from_text(kernel(body)).run({"x": X}).outputs["y"], X)


def test_a_wrong_address_gives_a_wrong_answer(from_text):
    body = f"{LOAD}{DRAIN}aicore.copy %y, %a[32] bytes=512"
    y = from_text(kernel(body)).run({"x": X}, check=False).outputs["y"]
    np.testing.assert_array_equal(y, [*X[8:], *[np.nan] * 8])


def test_cores_may_write_neighbouring_bytes(from_text):
    body = f"{LOAD}{DRAIN}aicore.copy %y[%id], %a[64] bytes=1"
    y = from_text(kernel(body, blocks=5, x="u8[512]", y="u8[5]")).run(
        {"x": np.arange(512).astype(np.uint8)}
    )
    np.testing.assert_array_equal(y.outputs["y"], [64] * 5)


def test_an_unselected_undefined_lane_is_harmless(from_text):
    body = f"""{LOAD}{DRAIN}aicore.vcmp_eq f32 %b[1024], %a, %a count=128
        {DRAIN}aicore.vsel f32 %a, %a, %b, %b[1024] count=128\n{DRAIN}{STORE}"""
    np.testing.assert_array_equal(from_text(kernel(body)).run({"x": X}).outputs["y"], X)


LOOP = "scf.for %i = %c0 to %c20 step %c1 {{\n{}\n}}\n"
FAULTS = {
    "read after write": (
        LOAD + STORE,
        1,
        r"race on ub bytes 0 to 511\n.*k.mlir:8:1: aicore.copy on pipe mte2.* writes.*\n.*k.mlir:9:1",
    ),
    "one pipe": (LOAD + LOAD, 1, "aicore.pipe_barrier mte2 between them"),
    "two cores": (
        f"{LOAD}{DRAIN}aicore.copy %y[%id], %a bytes=2",
        2,
        "race on gm bytes 1 to 1 of output 'y'",
    ),
    "set too early": (
        f"aicore.set_flag mte2 -> mte3 id 0\n{LOAD}aicore.wait_flag mte2 -> mte3 id 0\n{STORE}",
        1,
        "race on ub",
    ),
    "full queue": (
        "aicore.wait_flag mte2 -> v id 0\n"
        + LOOP.format("aicore.pipe_barrier v\naicore.pipe_barrier v")
        + "aicore.set_flag mte2 -> v id 0",
        1,
        "deadlock",
    ),
    "set twice": (
        LOOP.format(flag("mte2", "v")),
        1,
        "may set id 0 again before it has been waited for",
    ),
    "left set": ("aicore.set_flag mte2 -> v id 3", 1, r"flag left set\n.*k.mlir:8:1"),
    "counter left raised": (
        "aicore.set_cross_flag mte3 mode 0 id 1",
        2,
        "raises id 1 on vector core 0",
    ),
    "counter overflow": (
        LOOP.format("aicore.set_cross_flag mte3 mode 0 id 1")
        + LOOP.format("aicore.wait_cross_flag id 1"),
        1,
        "can pass 15",
    ),
    "short-handed barrier": (
        "%first = arith.cmpi eq, %id, %c0 : index\nscf.if %first "
        "{\naicore.set_cross_flag mte3 mode 0 id 1\n}\naicore.wait_cross_flag id 1",
        2,
        "deadlock.*\n.*k.mlir:12:1: aicore.wait_cross_flag",
    ),
    "past a tensor": (
        "aicore.copy %a, %x[4] bytes=512",
        1,
        "covers bytes 4 to 515 of input 'x', which has 512",
    ),
    "past a buffer": (
        "aicore.copy %a[65280], %x bytes=512",
        1,
        "covers bytes 65280 to 65791 of its buffer in ub",
    ),
    "misaligned": ("aicore.copy %a[%c20], %x bytes=32", 1, "not aligned to 32 bytes"),
    "read-only": ("aicore.copy %x, %a bytes=32", 1, "writes to input 'x', which is read-only"),
    "field": (
        "%n = arith.muli %c20, %c20 : index\naicore.vdup f32 %a repeats=%n",
        1,
        "repeats of aicore.vdup is 400, but the field holds 0 to 255",
    ),
    "partial overlap": ("aicore.vabs f32 %a[32], %a count=128", 1, "overlaps bytes"),
    "never written": (
        f"{LOAD}{DRAIN}aicore.copy %y, %a bytes=508",
        1,
        r"element \[127\] of output 'y'.* is never written",
    ),
    "undefined through max": (
        f"{LOAD}{DRAIN}aicore.vmax i32 %a, %a, %b count=128\n{DRAIN}{STORE}",
        1,
        "never written\n.*k.mlir:10:1: aicore.vmax",
    ),
    "undefined scalar": (
        "%v = aicore.scalar_load i32 %y[8]",
        1,
        "gm bytes 8 to 11 of output 'y', which hold no defined value",
    ),
    "zero step": ("scf.for %i = %c0 to %c20 step %id {\n}", 1, "step is 0"),
    "division": ("%q = arith.divsi %c20, %id : index", 1, "k.mlir:8:1.*division by zero"),
}


@pytest.mark.parametrize(("body", "blocks", "message"), FAULTS.values(), ids=FAULTS)
def test_fault(from_text, body, blocks, message):
    with pytest.raises(sfumato.Fault, match=message):
        from_text(kernel(body, blocks)).run({"x": X})


@pytest.mark.parametrize(
    ("trips", "inner", "limit"),
    [
        (2**62, "", None),
        (2**62, "aicore.vdup f32 %a count=8", None),
        (10**8, LOOP.format("").replace("%c20", "%far").replace("%i", "%j"), None),
        (10**6, "", 10**6),
    ],
)
def test_an_endless_loop_is_stopped_and_named(from_text, monkeypatch, trips, inner, limit):
    if limit:
        monkeypatch.setattr(long_runs, "MAX_INSTRUCTIONS", limit)
    body = (
        f"%far = arith.constant {trips} : index\nscf.for %i = %c0 to %far step %c1 {{\n{inner}\n}}"
    )
    with pytest.raises(sfumato.InputError, match=r"k\.mlir:9:1: stopped in this loop"):
        from_text(kernel(body)).time()


@pytest.mark.parametrize(("name", "dtype"), [("f16", np.float16), ("bf16", ml_dtypes.bfloat16)])
def test_conversions_round_as_numpy_does(from_text, name, dtype):
    """Every 16-bit value, the ties between neighbours, and the floats next to each tie."""

    def convert(x, source, result):
        text = f"""func.func @main(%x: !model.tensor<{source}[{x.size}]>) -> !model.tensor<{result}[{x.size}]> {{
          %y = graph.cast %x : {result}[{x.size}]
          func.return %y : !model.tensor<{result}[{x.size}]>
        }}"""
        return from_text(text).run({"x": x}).outputs["y"].astype(np.float32)

    every = np.arange(2**16, dtype=np.uint16).view(dtype)
    with np.errstate(all="ignore"):
        wide = every.astype(np.float32)
        np.testing.assert_array_equal(convert(every, name, "f32"), wide)
        ties = np.append(wide[:-1] / 2 + wide[1:] / 2, np.float32([65520, 1e30]))
        x = np.concatenate([wide, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
        np.testing.assert_array_equal(convert(x, "f32", name), x.astype(dtype).astype(np.float32))


@pytest.mark.parametrize("kind", scalars.BINARY)
def test_scalar_code_agrees_with_the_host(from_text, kind):
    pairs = [(7, 2), (-7, 2), (7, -2), (-7, -2), (6, 3), (0, 5), (4, 4)]
    if kind == "shli":
        pairs = [(a, abs(b)) for a, b in pairs]
    body = ""
    for i, (a, b) in enumerate(pairs):
        body += f"%a{i} = arith.constant {a} : index\n%b{i} = arith.constant {b} : index\n"
        if kind in scalars.COMPARISONS:
            body += (
                f"%t{i} = arith.cmpi {kind}, %a{i}, %b{i} : index\n%r{i} = arith.select "
                f"%t{i}, %c1, %c0 : index\n"
            )
        else:
            body += f"%r{i} = arith.{kind} %a{i}, %b{i} : index\n"
        body += f"aicore.vdup i32 %a[{32 * i}] count=1 value=%r{i}\n"
    body += f"{DRAIN}aicore.copy %y, %a rows=7 bytes=4 dst_stride=4 src_stride=32"
    y = from_text(kernel(body, y="i32[7]")).run({"x": X}).outputs["y"]
    assert y.tolist() == [scalars.BINARY[kind](a, b) for a, b in pairs]
