"""The values of mmad and fixpipe. Each sum runs through k in order, whatever the tiling."""

from typing import Any

import numpy as np

from .. import codes as c
from ..jit import (
    as_f32,
    as_i32,
    as_i64,
    cgutils,
    compiled,
    extending,
    fill_bytes,
    intrinsic,
    llvm,
    move_bytes,
    numba,
)
from ..records import Instruction, Site
from ..spans import round_up, useful_rows
from .formats import read_floats, write_floats
from .overflows import flag_narrowed_floats, mark_lanes

SUM_ROW = 16 * 4
"""The bytes of one row of a column block in L0C."""
_EXACT_I8_FRACTALS = 32
"""f32 holds a sum of 1024 products of i8 exactly."""
_LLVM_ROW = llvm.VectorType(llvm.FloatType(), 16)


def _define_row_type() -> Any:
    def model(manager: Any, kind: Any) -> Any:
        return extending.models.PrimitiveModel(manager, kind, _LLVM_ROW)

    extending.register_model(RowType)(model)
    return RowType("sixteen_floats")


class RowType(numba.types.Type):
    """Sixteen floats in vector registers, which numba would not keep there by itself."""


def _generate_load(builder: Any, address: Any) -> Any:
    return builder.load(builder.inttoptr(address, _LLVM_ROW.as_pointer()), align=4)


def _generate_store(builder: Any, address: Any, row: Any) -> None:
    builder.store(row, builder.inttoptr(address, _LLVM_ROW.as_pointer()), align=4)


def _generate_multiply_add(builder: Any, factor: Any, row: Any, total: Any) -> Any:
    first = builder.insert_element(llvm.Constant(_LLVM_ROW, None), factor, llvm.IntType(32)(0))
    spread = builder.shuffle_vector(
        first, first, llvm.Constant(llvm.VectorType(llvm.IntType(32), 16), None)
    )
    signature = llvm.FunctionType(_LLVM_ROW, [_LLVM_ROW] * 3)
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.fmuladd.v16f32")
    return builder.call(function, [spread, row, total])


_ROW = _define_row_type()
_load_row = intrinsic(_ROW, (numba.int64,), _generate_load)
_store_row = intrinsic(numba.void, (numba.int64, _ROW), _generate_store)
_multiply_add = intrinsic(_ROW, (numba.float32, _ROW, _ROW), _generate_multiply_add)


@compiled
def _four_rows(sums: int, a: int, b: int, b_step: int, fractals: int, width: int) -> None:
    s0 = _load_row(sums)
    s1 = _load_row(sums + SUM_ROW)
    s2 = _load_row(sums + 2 * SUM_ROW)
    s3 = _load_row(sums + 3 * SUM_ROW)
    for fractal in range(fractals):
        left = as_f32(a + fractal * width * SUM_ROW)
        right = b + fractal * b_step
        for k in range(width):
            row = _load_row(right + k * SUM_ROW)
            s0 = _multiply_add(left[k], row, s0)
            s1 = _multiply_add(left[k + width], row, s1)
            s2 = _multiply_add(left[k + 2 * width], row, s2)
            s3 = _multiply_add(left[k + 3 * width], row, s3)
    _store_row(sums, s0)
    _store_row(sums + SUM_ROW, s1)
    _store_row(sums + 2 * SUM_ROW, s2)
    _store_row(sums + 3 * SUM_ROW, s3)


@compiled
def multiply(
    site: Site, instruction: Instruction, sums: int, a: int, b: int, bias: int, work: int
) -> None:
    """Rows of C past m, which the chip fills with rubbish, are mostly left as they are."""
    fields = instruction.fields
    width = c.BLOCK // c.ELEMENT_BYTES[site.element]
    rows = round_up(useful_rows(instruction), 4)
    pitch = round_up(fields[c.ROWS], c.FRACTAL_ROWS)
    blocks = round_up(fields[c.COLUMNS], 16) // 16
    fractals = round_up(fields[c.DEPTH], width) // width
    fractal_bytes = width * SUM_ROW
    partial = work
    widened = work + 4 * SUM_ROW
    if site.element != c.F32:
        read_floats(widened, a, site.element, pitch * fractals * width)
        a = widened
        widened += pitch * fractals * width * 4
    for block in range(blocks):
        column = sums + block * pitch * SUM_ROW
        if fields[c.SWITCH] and bias:
            for row in range(rows):
                move_bytes(column + row * SUM_ROW, bias + block * SUM_ROW, SUM_ROW)
        elif fields[c.SWITCH]:
            fill_bytes(column, 0, rows * SUM_ROW)
        for fractal in range(fractals):
            source = b + (fractal * blocks + block) * c.FRACTAL
            read_floats(widened + fractal * fractal_bytes, source, site.element, width * 16)
        for row in range(0, rows, 4):
            left = a + row // 16 * fractals * fractal_bytes + row % 16 * width * 4
            if site.element != c.I8:
                _four_rows(column + row * SUM_ROW, left, widened, fractal_bytes, fractals, width)
                continue
            for first in range(0, fractals, _EXACT_I8_FRACTALS):
                fill_bytes(partial, 0, 4 * SUM_ROW)
                count = min(fractals - first, _EXACT_I8_FRACTALS)
                skip = first * fractal_bytes
                _four_rows(partial, left + skip, widened + skip, fractal_bytes, count, width)
                for i in range(4 * 16):
                    as_i32(column + row * SUM_ROW)[i] += np.int32(as_f32(partial)[i])


@compiled
def store_sums(
    site: Site, instruction: Instruction, hosts: int, work: int, finds_overflows: bool
) -> bool:
    """`hosts` is as for a vector instruction. Returns whether it marked an overflow."""
    to = as_i64(hosts)[0]
    sums = as_i64(hosts)[1]
    shadow = as_i64(hosts)[c.OPERANDS]
    result = instruction.spans[0]
    source = instruction.spans[1]
    columns = instruction.fields[c.COLUMNS]
    relu = instruction.fields[c.SWITCH]
    floats = as_f32(work)
    integers = as_i32(work)
    flags = work + source.rows * SUM_ROW
    overflowed = False
    for row in range(result.rows):
        for block in range(source.rows):
            move_bytes(
                work + block * SUM_ROW, sums + block * source.stride + row * SUM_ROW, SUM_ROW
            )
        if site.result_element == c.I32:
            for i in range(columns):
                as_i32(to + row * result.stride)[i] = max(integers[i], 0) if relu else integers[i]
            continue
        if site.element == c.I32:
            for i in range(columns):
                floats[i] = integers[i]
        if site.has_scalar:
            scale = np.float32(site.scalar)
            for i in range(columns):
                floats[i] *= scale
        if relu:
            for i in range(columns):
                floats[i] = 0 if floats[i] < 0 else floats[i]
        write_floats(to + row * result.stride, work, site.result_element, columns)
        if finds_overflows:
            mark = flag_narrowed_floats(flags, work, site.result_element, columns)
            if mark != c.DEFINED:
                size = c.ELEMENT_BYTES[site.result_element]
                mark_lanes(result, shadow, row, columns, size, flags, columns, mark)
                overflowed = True
    return overflowed
