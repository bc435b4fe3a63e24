"""Writes small HIVM files, and launches them."""

import re

import numpy as np

import sfumato
from sfumato.frontends.hivm.file import load_hivm
from sfumato.targets import load_target

DRAIN = "hivm.hir.pipe_barrier[<PIPE_ALL>]"
_SPACES = {"gm": "gm", "ub": "ub", "l1": "cbuf", "l0c": "cc"}


def with_memrefs(text):
    """Writes out types such as `ub<8x64xf32>`."""

    def memref(match):
        return f"memref<{match[2]}, #hivm.address_space<{_SPACES[match[1]]}>>"

    return re.sub(r"\b(gm|ub|l1|l0c)<([^<>]*(?:<[^<>]*>)?)>", memref, text)


def function(arguments, body, core="AIV", name="k"):
    return with_memrefs(
        f"""func.func @{name}({arguments}, %nx: i32, %ny: i32, %nz: i32) attributes {{hivm.func_core_type = #hivm.func_core_type<{core}>}} {{
{body}
return
}}
"""
    )


def flag(source, destination):
    pipes = f"[<PIPE_{source}>, <PIPE_{destination}>, <EVENT_ID0>]"
    return f"hivm.hir.set_flag{pipes}\nhivm.hir.wait_flag{pipes}"


def launch(path, text, grid=(1,), target="910b2", **arguments):
    """Gives the arrays that were written, and the report."""
    path.write_text(text)
    given = {name: np.asarray(value) for name, value in arguments.items()}
    loaded = load_hivm(path, grid, given, load_target(target))
    result = sfumato.compile(loaded.model, target=target).run(loaded.inputs, dims=loaded.dims)
    return loaded.as_given(result.outputs), result.report


SCALE = function(
    "%x: gm<?xf32>, %y: gm<?xf32>, %n: i32, %factor: f32",
    f"""%zero = arith.constant 0 : i64
%block = hivm.hir.get_block_idx -> i64
%id = arith.index_cast %block : i64 to index
%length = arith.index_cast %n : i32 to index
%start = affine.apply affine_map<()[s0] -> (s0 * 64)>()[%id]
%count = affine.min affine_map<()[s0, s1] -> (64, s0 - s1)>()[%length, %start]
%whole = hivm.hir.pointer_cast(%zero) : ub<64xf32>
%part = memref.subview %whole[0] [%count] [1] : ub<64xf32> to ub<?xf32>
%from = memref.reinterpret_cast %x to offset: [%start], sizes: [%count], strides: [1] : gm<?xf32> to gm<?xf32, strided<[1], offset: ?>>
%to = memref.reinterpret_cast %y to offset: [%start], sizes: [%count], strides: [1] : gm<?xf32> to gm<?xf32, strided<[1], offset: ?>>
hivm.hir.load ins(%from : gm<?xf32, strided<[1], offset: ?>>) outs(%part : ub<?xf32>)
{flag("MTE2", "V")}
hivm.hir.vmul ins(%part, %factor : ub<?xf32>, f32) outs(%part : ub<?xf32>)
{flag("V", "MTE3")}
hivm.hir.store ins(%part : ub<?xf32>) outs(%to : gm<?xf32, strided<[1], offset: ?>>)""",
)
"""y = factor * x, with 64 elements for each program. Its load is on line 12."""
