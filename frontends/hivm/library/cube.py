"""The transfers of a cube core: `nd2nz` and `load` into L1, and `fixpipe` out of L0C.

A matrix in L1 or L0C has four axes: column blocks, fractals, a fractal's rows, and its columns.
"""

from dataclasses import replace

from ....dialects import aicore
from ....dialects.aicore import Memory
from ....dialects.aicore.hardware import (
    BLOCK_BYTES,
    MAX_ND2NZ_STRIDE,
)
from ....dialects.common.elements import Element
from ....dialects.common.emitter import Int, compute, divisor
from ..core import Converter, Core
from ..ir import Op, Unsupported
from ..views import View

_STORED_AS = {"NO_QUANT": None, "F322F16": Element.F16, "F322BF16": Element.BF16}


def expect_fractals(view: View, memory: Memory) -> None:
    if view.memory is not memory or view.rank != 4:
        raise Unsupported(f"it needs a matrix of fractals in {memory}")


def _expect_rows(view: View) -> None:
    if not view.memory.is_global or view.rank != 2:
        raise Unsupported("it needs a matrix in global memory")
    if view.sizes[1] != 1 and view.strides[1] != 1:
        raise Unsupported("the rows of its matrix in global memory must be dense")


def _pitch(matrix: View) -> Int:
    """The rows from one column block to the next."""
    return matrix.strides[0] // matrix.strides[2]


def refuse_unit_flags(op: Op) -> None:
    if op.group("unit_flag_cond") or "unit_flag_mode" in (*op.groups, *op.attributes):
        raise Unsupported("it uses unit flags; compile without unit_flag=True")


def _nd2nz(core: Core, op: Op) -> None:
    (source,) = core.views(op, "ins")
    (result,) = core.views(op, "outs")
    _expect_rows(source)
    expect_fractals(result, Memory.L1)
    if op.is_set("init_out_buffer"):
        raise Unsupported("it also fills its buffer")
    rows, columns = source.sizes
    stride = source.strides[0]

    def load(row: Int, count: Int, stride: Int) -> None:
        destination = result.buffer, result.start_bytes + row * BLOCK_BYTES
        core.issue(
            aicore.Nd2NzOp,
            [source.element],
            [destination, source.part(0, row, 1).address],
            rows=count,
            columns=columns,
            stride=stride,
            pitch=_pitch(result),
        )

    def row_by_row() -> None:
        with core.loop(0, rows) as row:
            load(row, 1, 1)

    core.branch(compute("slt", stride, MAX_ND2NZ_STRIDE), lambda: load(0, rows, stride), row_by_row)


def load_row(core: Core, op: Op) -> None:
    """A `load` into L1, as of a bias. The library would read a ragged last block whole."""
    (source,) = core.views(op, "ins")
    (result,) = core.views(op, "outs")
    if source.rank != 1 or source.strides != (1,) or not source.memory.is_global:
        raise Unsupported("into L1, it loads only one dense row of global memory")
    addresses = [result.address, source.address]
    size_bytes = source.bytes_of(source.sizes[0])
    if divisor(size_bytes) % BLOCK_BYTES == 0:
        core.issue(aicore.CopyOp, [], addresses, bytes=size_bytes)
    else:
        sizes = {"rows": 1, "columns": size_bytes, "stride": 1, "pitch": 1}
        core.issue(aicore.Nd2NzOp, [Element.I8], addresses, None, **sizes)


def _fixpipe(core: Core, op: Op) -> None:
    (source,) = core.views(op, "ins")
    (result,) = core.views(op, "outs")
    expect_fractals(source, Memory.L0C)
    _expect_rows(result)
    refuse_unit_flags(op)
    conversion = op.word("pre_quant", "NO_QUANT")
    relu = op.word("pre_relu", "NO_RELU")
    if conversion not in _STORED_AS or op.group("quant_scale"):
        raise Unsupported(f"it converts by {conversion}")
    if relu not in ("NO_RELU", "NORMAL_RELU"):
        raise Unsupported(f"it applies {relu}")
    is_row_major = op.is_set("enable_nz2nd") or op.word("dma_mode") == "nz2nd"
    if not is_row_major or op.is_set("channel_split"):
        raise Unsupported("it stores in another layout than rows")
    # The compiler gives it the place of the product, but a fault is about the store.
    pointer = op.group("outs")[0].owner
    if result.memory is Memory.GM and pointer is not None and pointer.origin is not None:
        core.location = replace(op, origin=pointer.origin).location
    rows, columns = result.sizes
    core.issue(
        aicore.FixpipeOp,
        [source.element, _STORED_AS[conversion] or source.element],
        [result.address, source.address],
        rows=rows,
        columns=columns,
        stride=result.strides[0],
        pitch=_pitch(source),
        relu=int(relu == "NORMAL_RELU"),
    )


CONVERTERS: dict[str, Converter] = {
    "hivm.hir.nd2nz": _nd2nz,
    "hivm.hir.fixpipe": _fixpipe,
}
