"""The expansions of the vendor's operations, on shapes that take each of their paths."""

import math
import re

import numpy as np
import pytest
from hivm_text import DRAIN, flag, function

import sfumato

DTYPES = {"f32": np.float32, "f16": np.float16, "i32": np.int32, "i64": np.int64, "i8": np.int8}
BUFFER_BYTES = 32768
_OPERAND = re.compile(r"(\w):([\dx]+)x(\w+)(?:/(\d+))?(?:\+(\d+))?")


class Operand:
    """`a:4x20xf32/24+1` is buffer a as a matrix whose rows are 24 apart, from its element 1 on."""

    def __init__(self, match):
        self.name, shape, self.type, pitch, offset = match.groups()
        self.shape = [int(size) for size in shape.split("x")]
        self.offset = int(offset or 0)
        padded = [*self.shape[:-1], int(pitch or self.shape[-1])]
        self.strides = [math.prod(padded[axis + 1 :]) for axis in range(len(padded))]
        self.memref = f"ub<{shape}x{self.type}, strided<{self.strides}, offset: {self.offset}>>"

    def within(self, memory):
        """Its elements in the bytes of its buffer."""
        if self.type == "i1":
            return np.unpackbits(memory.view(np.uint8), bitorder="little")[: self.shape[0]]
        flat = memory.view(DTYPES[self.type])[self.offset :]
        strides = [stride * flat.itemsize for stride in self.strides]
        return np.lib.stride_tricks.as_strided(flat, self.shape, strides)

    def definition(self, address):
        length = BUFFER_BYTES * 8 // int(self.type[1:])
        whole = f"ub<{length}x{self.type}>"
        return f"""%{self.name}_at = arith.constant {address} : i64
%{self.name}_whole = hivm.hir.pointer_cast(%{self.name}_at) : {whole}
%{self.name} = memref.reinterpret_cast %{self.name}_whole to offset: [{self.offset}], sizes: {self.shape}, strides: {self.strides} : {whole} to {self.memref}"""


@pytest.fixture
def run_operation(run_hivm):
    """Gives each operand before the operation and after it. `%s` is the f32 3, and `%i` the i32 3."""

    def run(operation):
        operands = [Operand(match) for match in _OPERAND.finditer(operation)]
        memory = np.zeros((len(operands), BUFFER_BYTES), np.int8)
        rng = np.random.default_rng(0)
        for operand, buffer in zip(operands, memory, strict=True):
            values = buffer.view(DTYPES.get(operand.type, np.int8))
            values[:] = rng.integers(-9, 9, values.size)
        everything = f"ub<{memory.size}xi8>"
        body = "\n".join(
            [
                *(x.definition(number * BUFFER_BYTES) for number, x in enumerate(operands)),
                f"%all = hivm.hir.pointer_cast(%{operands[0].name}_at) : {everything}",
                f"%far = memref.reinterpret_cast %m to offset: [0], sizes: [{memory.size}], strides: [1] : gm<?xi8> to gm<{memory.size}xi8>",
                "%s = arith.constant 3.0 : f32\n%i = arith.constant 3 : i32",
                "%wide = arith.constant 4294967298 : i64\n%byte = arith.constant -1 : i8",
                f"hivm.hir.load ins(%far : gm<{memory.size}xi8>) outs(%all : {everything})",
                flag("MTE2", "V"),
                "hivm.hir." + _OPERAND.sub(r"%\1", operation),
                flag("V", "MTE3"),
                f"hivm.hir.store ins(%all : {everything}) outs(%far : gm<{memory.size}xi8>)",
            ]
        )
        outputs, _ = run_hivm(function("%m: gm<?xi8>", body), m=memory)
        before = {x.name: x.within(row) for x, row in zip(operands, memory, strict=True)}
        after = {x.name: x.within(row) for x, row in zip(operands, outputs["m"], strict=True)}
        return before, after

    return run


def interleaved(a, b):
    return np.stack([a, b], axis=-1).ravel()


TEMP = "temp_buffer(t:8192xf32)"
OPERATIONS = {
    f"vdiv ins(%s, a:100xf32) outs(y:100xf32) {TEMP}": lambda a: np.float32(3) / a,
    "vadd ins(a:300x8xf32, b:1x8xf32) outs(y:300x8xf32) broadcast = [0]": np.add,
    "vsub ins(a:2x2100xf32/2104, b:1x2100xf32) outs(y:2x2100xf32/2104) broadcast = [0]": np.subtract,
    f"vmax ins(a:11x1xi32, b:1x72xi32) outs(y:11x72xi32) {TEMP} broadcast = [0, 1]": np.maximum,
    f"vmul ins(a:3x9x16xf32, b:3x9x1xf32) outs(y:3x9x16xf32) {TEMP} broadcast = [2]": np.multiply,
    f"vor ins(a:4x16xi32, b:4x1xi32/8) outs(y:4x16xi32) {TEMP} broadcast = [1]": np.bitwise_or,
    "vmin ins(a:5x3xf16+1, b:5x3xf16) outs(y:5x3xf16)": np.minimum,
    "vmul ins(a:20xi64, b:20xi64) outs(y:20xi64)": np.multiply,
    "vshr ins(a:70xi32, %i) outs(y:70xi32) round : true": lambda a: a >> 3,
    "vbrc ins(%byte) outs(y:37xi8)": lambda: -1,
    "vbrc ins(%wide) outs(y:3x6xi64/8)": lambda: 2**32 + 2,
    "vbrc ins(a:1xf16) outs(y:200xf16) broadcast_dims = [0]": lambda a: a,
    "vbrc ins(a:16x1xf32) outs(y:16x8xf32) broadcast_dims = [1]": lambda a: a,
    f"vbrc ins(a:9x1xf32) outs(y:9x100xf32/104) {TEMP} broadcast_dims = [1]": lambda a: a,
    f"vbrc ins(a:9x1xf16) outs(y:9x3xf16) {TEMP} broadcast_dims = [1]": lambda a: a,
    "vbrc ins(a:5x1xi8) outs(y:5x64xi8) broadcast_dims = [1]": lambda a: a,
    "vbrc ins(a:1x5xf32) outs(y:7x5xf32) broadcast_dims = [0]": lambda a: a,
    "vbrc ins(a:3x1x16xi64) outs(y:3x4x16xi64) broadcast_dims = [1]": lambda a: a,
    "copy ins(a:33xi8) outs(y:33xi8)": lambda a: a,
    "vcast ins(a:5x40xf32/48) outs(y:5x40xf16/64)": lambda a: a,
    "vcast ins(a:9xi32+1) outs(y:9xf32)": lambda a: a,
    f"vcast ins(a:100xi1) outs(y:100xf16) {TEMP}": lambda a: a,
    f"vcast ins(a:2x40xi32) outs(y:2x40xi8/64) {TEMP} round_mode = <truncwithoverflow>": lambda a: a,
    "vcmp ins(a:150xf32, b:150xf32) outs(y:150xi1) compare_mode = <ge>": np.greater_equal,
    "vcmp ins(%s, a:77xf32) outs(y:77xi1) compare_mode = <lt>": lambda a: a > 3,
    "vcmp ins(a:80xi32, b:80xi32) outs(y:80xi1) compare_mode = <le>": np.less_equal,
    f"vsel ins(a:150xi1, %s, b:150xf32) outs(y:150xf32) {TEMP}": lambda a, b: np.where(a, 3, b),
    "vsel ins(a:20xi1, b:20xi64, c:20xi64) outs(y:20xi64)": np.where,
    f"vreduce <min> ins(a:1000xf32) outs(y:1xf32) {TEMP} reduce_dims = [0]": np.min,
    f"vreduce <sum> ins(a:1000xf32) outs(y:1xf32+3) {TEMP} reduce_dims = [0]": np.sum,
    f"vreduce <sum> ins(a:3x100xf32/104) outs(y:3x1xf32/8) {TEMP} reduce_dims = [1]": lambda a: a.sum(1)[:, None],
    "vreduce <max> ins(a:2x150x16xf16) outs(y:2x150x1xf16) reduce_dims = [2]": lambda a: a.max(2)[..., None],
    f"vreduce <sum> ins(a:3x200xi32) outs(y:3x1xi32) {TEMP} reduce_dims = [1]": lambda a: a.sum(1)[:, None],
    f"vreduce <sum> ins(a:2x11x16xf32) outs(y:2x1x16xf32) {TEMP} reduce_dims = [1]": lambda a: a.sum(1)[:, None],
    f"vreduce <prod> ins(a:3x16xf32) outs(y:1x16xf32) {TEMP} reduce_dims = [0]": lambda a: a.prod(0),
    "vreduce <xori> ins(a:4x5xi32) outs(y:1x5xi32) reduce_dims = [0]": np.bitwise_xor.reduce,
    "vreduce <max_with_index_left> ins(a:700xf16) outs(v:1xf16, y:1xi32) reduce_dims = [0]": np.argmax,
    "vreduce <min_with_index_left> ins(a:9x24xf32) outs(v:9x1xf32, y:9x1xi32) reduce_dims = [1]": lambda a: a.argmin(1)[:, None],
    "vreduce <max_with_index_right> ins(a:40x8xi32) outs(v:1x8xi32, y:1x8xi32) reduce_dims = [0]": lambda a: 39 - a[::-1].argmax(0),
    "vcumsum ins(a:12x16xf32) outs(y:12x16xf32) cum_dims = [0] reverse = true": lambda a: a[::-1].cumsum(0)[::-1],
    "varange offset[%i] strides[%i] outs(y:100xi32)": lambda: 3 + 3 * np.arange(100),
    "vtranspose ins(a:20x40xf16/48) outs(y:40x20xf16/32) permutation = [1, 0]": np.transpose,
    "vtranspose ins(a:16x3x8xf32) outs(y:8x3x16xf32) permutation = [2, 1, 0]": np.transpose,
    "vtranspose ins(a:2x3x8xf32) outs(y:3x2x8xf32) permutation = [1, 0, 2]": lambda a: a.swapaxes(0, 1),
    "vtranspose ins(a:3x5xi64) outs(y:5x3xi64) permutation = [1, 0]": np.transpose,
    "vflip ins(a:3x10xf32) outs(y:3x10xf32) flip_axis = 1": np.fliplr,
    "vdeinterleave ins(a:100xf16) outs(y:50xf16) index_mode = <CHANNEL_1>": lambda a: a[1::2],
    "vdeinterleave ins(a:80xf32) outs(y:10xf32) channel_num = 8 index_mode = <CHANNEL_0>": lambda a: a[::8],
    f"vinterleave ins(a:100xf32, b:100xf32) outs(y:200xf32) {TEMP}": interleaved,
}  # fmt: skip


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda text: text[:40])
def test_an_operation_agrees_with_numpy(run_operation, operation):
    before, after = run_operation(operation)
    with np.errstate(divide="ignore"):
        expected = OPERATIONS[operation](*(before[name] for name in "abc" if name in before))
    np.testing.assert_array_equal(after["y"], np.broadcast_to(expected, after["y"].shape))


@pytest.mark.parametrize(
    ("operation", "reason"),
    [
        ("vexp ins(a:9xf32+1) outs(y:9xf32)", "its operands are not aligned"),
        ("vadd ins(a:64xi16, b:64xi16) outs(y:64xi16)", "cannot compute on i16"),
        ("vcast ins(a:8xf32) outs(y:8xf16) round_mode = <odd>", "by the mode 'odd'"),
        ("vdiv ins(a:8xf32, %s) outs(y:8xf32)", "it needs a temp_buffer"),
        ("vabs ins(a:8x8xf32) outs(y:8x8xf32) transpose = [1, 0]", "it transposes its operands"),
    ],
)
def test_what_cannot_be_expanded_is_refused(run_operation, operation, reason):
    with pytest.raises(sfumato.InputError, match=rf"k.mlir:\d+:1: this hivm.hir.*{reason}"):
        run_operation(operation)


@pytest.mark.parametrize("start", [0, 3, 19])
@pytest.mark.parametrize("step", [1, 2])
def test_a_load_pads_on_both_sides(run_hivm, start, step):
    """Only the run shows whether the copy engine can do it. Scalar code pads only the left."""
    moved = "11xf32, strided<[?], offset: ?>"
    body = f"""%at = arith.constant 0 : i64
%zero = arith.constant 0.0 : f32
%pad = arith.constant 7.0 : f32
%all = hivm.hir.pointer_cast(%at) : ub<40xf32>
%part = memref.subview %all[%start] [11] [1] : ub<40xf32> to ub<{moved}>
%from = memref.reinterpret_cast %x to offset: [0], sizes: [11], strides: [%step] : gm<?xf32> to gm<{moved}>
%to = memref.reinterpret_cast %x to offset: [0], sizes: [40], strides: [1] : gm<?xf32> to gm<40xf32>
hivm.hir.vbrc ins(%zero : f32) outs(%all : ub<40xf32>)
{flag("V", "MTE2")}
hivm.hir.load ins(%from : gm<{moved}>) outs(%part : ub<{moved}>) pad_mode = <PadValue> pad_value = %pad : f32 left_padding_num = %start : index
{flag("MTE2", "MTE3")}
hivm.hir.store ins(%all : ub<40xf32>) outs(%to : gm<40xf32>)"""
    x = np.arange(100, 140, dtype=np.float32)
    text = function("%x: gm<?xf32>, %start: index, %step: index", body)
    outputs, _ = run_hivm(text, x=x, start=start, step=step)
    right = -(start + 11) % 8 if step == 1 else 0
    padded = [*[7] * start, *x[::step][:11], *[7] * right]
    assert outputs["x"].tolist() == padded + [0] * (40 - len(padded))


def matrix(name, argument, rows, columns, type="f16"):
    return f"%{name} = memref.reinterpret_cast %{argument} to offset: [0], sizes: [{rows}, {columns}], strides: [{columns}, 1] : gm<?x{type}> to gm<{rows}x{columns}x{type}>"


@pytest.mark.parametrize("turned", ["", "a_transpose", "b_transpose"])
def test_a_product_that_is_too_deep_for_l0(run_hivm, turned):
    """It takes three parts, and sets and waits for the flags that it is given."""
    m, k, n = 128, 304, 48
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-3, 4, shape).astype(np.float16) for shape in ((m, k), (k, n)))
    stored = {
        "a": a.T if turned == "a_transpose" else a,
        "b": b.T if turned == "b_transpose" else b,
    }
    lines = ["%none = arith.constant -1 : i64", "%true = arith.constant true"]
    lines += [f"%c{number} = arith.constant {number} : i64" for number in (0, 1, 2**17)]
    lines += [
        f"%{name} = arith.constant {size} : index"
        for name, size in zip("mkn", (m, k, n), strict=True)
    ]
    for id, (name, array) in enumerate(stored.items()):
        rows, columns = array.shape
        lines += [
            matrix(f"{name}_gm", name, rows, columns),
            f"%{name}_l1 = hivm.hir.pointer_cast(%c{id * 2**17}) : l1<{columns // 16}x{rows // 16}x16x16xf16>",
            f"hivm.hir.nd2nz {{dst_continuous}} ins(%{name}_gm) outs(%{name}_l1)",
            f"hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID{id}>]",
        ]
    lines += [
        f"%sums = hivm.hir.pointer_cast(%c0) : l0c<{n // 16}x{m // 16}x16x16xf32>",
        f"hivm.hir.mmadL1 {{{turned}}} ins(%a_l1, %b_l1, %true, %m, %k, %n) outs(%sums) sync_related_args(%c0, %c1, %c1, %none, %c1, %none, %none)",
        "hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID1>]",
        flag("M", "FIX"),
        matrix("y_gm", "y", m, n, "f32"),
        "hivm.hir.fixpipe {enable_nz2nd} ins(%sums) outs(%y_gm)",
        DRAIN,
    ]
    text = function("%a: gm<?xf16>, %b: gm<?xf16>, %y: gm<?xf32>", "\n".join(lines), core="AIC")
    outputs, _ = run_hivm(text, y=np.zeros((m, n), np.float32), **stored)
    np.testing.assert_array_equal(outputs["y"], a.astype(np.float32) @ b)
