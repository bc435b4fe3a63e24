"""Estimates how many ICache lines a sub-kernel's code takes on one kind of core."""

import math

from xdsl.dialects import arith, scf
from xdsl.ir import Block

from ...dialects import aicore
from ...dialects.aicore import Unit
from ...dialects.aicore.encoding import operand_words
from ...targets import Target


def icache_lines(kind: Unit, target: Target) -> int:
    icache = target.icache
    return (icache.vector_bytes if kind is Unit.VECTOR else icache.cube_bytes) // icache.line_bytes


def code_lines(kernel: aicore.KernelOp, kind: Unit, target: Target) -> int:
    return math.ceil(_code_bytes(kernel.body.block, kind, target) / target.icache.line_bytes) or 1


def _code_bytes(block: Block, kind: Unit, target: Target) -> int:
    icache = target.icache
    total = 0
    for op in block.ops:
        if isinstance(op, arith.ConstantOp | aicore.ProgramOp) or (
            isinstance(op, aicore.OnOp) and op.unit.data is not kind
        ):
            continue
        if isinstance(op, aicore.Instruction):
            words = operand_words(op) + op.register_writes
            total += icache.instruction_code_bytes + words * icache.scalar_code_bytes
        else:
            # A loop sets its counter and carried values, tests, counts and jumps back.
            words = 4 if isinstance(op, scf.ForOp) else 1
            total += (words + 2 * len(op.results) * bool(op.regions)) * icache.scalar_code_bytes
        total += sum(_code_bytes(b, kind, target) for region in op.regions for b in region.blocks)
    return total
