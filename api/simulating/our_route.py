"""Compiles a Triton kernel with our own passes, in the largest tiles that fit the chip."""

import sys
from collections.abc import Generator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from ...analysis.cost.matmul import SUM_BYTES
from ...dialects.aicore import Memory
from ...errors import InputError
from ...frontends.loaded import Model
from ...frontends.triton.importing.kernel import BlockKernel, import_kernel
from ...frontends.triton.launch_module import launch_module
from ...frontends.triton.signature import Signature
from ...frontends.triton.tiling.kernel import TiledKernel, tile_kernel
from ...frontends.triton.tiling.windows import Limits
from ...frontends.triton.ttir import parse_generic, ttir_of
from ...passes.aicore.allocate import MemoryFull
from ...targets import Target
from ..compiler import compile
from ..program import Program

_MIN_ELEMENTS = 256
_MAX_NESTING = 20_000
"""An unrolled loop gives a long chain of expressions, which the tiling follows by recursion."""


@dataclass(frozen=True)
class Compiled:
    kernel: TiledKernel
    model: Model
    """The kernel with its launch, at the tile level."""
    program: Program


def compile_kernel(
    function: Any, signature: Signature, constants: Mapping[str, object], target: Target
) -> Compiled:
    ttir = parse_generic(ttir_of(function, signature, constants))
    name: str = function.fn.__name__
    try:
        with _deep_recursion():
            return _compile_to_fit(import_kernel(ttir, signature, name), signature, target)
    except RecursionError:
        raise InputError(
            f"{name} is too long once it is unrolled; use range in place of tl.static_range"
        ) from None


@contextmanager
def _deep_recursion() -> Generator[None]:
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(max(before, _MAX_NESTING))
    try:
        yield
    finally:
        sys.setrecursionlimit(before)


def _compile_to_fit(source: BlockKernel, signature: Signature, target: Target) -> Compiled:
    memory = target.memory
    limits = Limits(
        tile_elements=memory.ub_bytes // 12,  # Room for three tiles of f32.
        sum_elements=memory.l0c_bytes // SUM_BYTES,
        operand_bytes=memory.l1_bytes // 2,  # Room for double buffers.
    )
    cores = 1 if target.features.combined_core else target.chip.vector_cores_per_cube
    written = [array.name for array in source.written]
    while True:
        kernel = tile_kernel(source, signature, limits, cores)
        model = Model(launch_module(kernel.op, signature, written, kernel.parts), {})
        try:
            return Compiled(kernel, model, compile(model, target.name))
        except MemoryFull as full:
            limits = _halved(limits, full.memory)
            if min(limits.tile_elements, limits.sum_elements, limits.operand_bytes) < _MIN_ELEMENTS:
                raise


def _halved(limits: Limits, full: Memory) -> Limits:
    if full is Memory.UB:
        return replace(limits, tile_elements=limits.tile_elements // 2)
    if full is Memory.L1:
        return replace(limits, operand_bytes=limits.operand_bytes // 2)
    return replace(limits, sum_elements=limits.sum_elements // 2)
