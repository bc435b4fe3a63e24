"""The kernels of the vendor's two tuning tutorials, as aicore IR with the same tiles and buffers.

They follow the descriptions in add_high_performance and matmul_high_performance of
cannmirror/asc-devkit. A row with `case=` runs these, so it tests the simulator alone.
"""

from dataclasses import dataclass
from typing import Self

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass

from ... import passes
from ...dialects import aicore
from ...dialects.aicore import Memory, Pipe, Unit
from ...dialects.aicore.builder import AICoreBuilder, ByteAddress
from ...dialects.common.elements import Element
from ...dialects.common.emitter import Int, ceil_div, compute, item, minimum, round_up
from ...frontends.mlir import new_context, parse
from .msprof import Unsupported

_F16 = [Element.F16]
_TILING_WORDS = 50
"""The size of the structure that a kernel without constant tiling first copies from GM."""


class _Kernel(AICoreBuilder):
    def __init__(self) -> None:
        self.body = Block(arg_types=[aicore.BufferType.of(Memory.GM)] * 4)
        super().__init__(self.body.add_op)
        self.block_id = self.index(self.emit(aicore.BlockIdOp()).result, 0)

    def slot(self, count: int) -> Int:
        return (
            self.index(self.emit(aicore.RotateOp(count)).result, 0, count - 1) if count > 1 else 0
        )

    def slotted(self, memory: Memory, size_bytes: int, slot: Int) -> SSAValue:
        op = (
            aicore.BufferOp(memory, size_bytes)
            if isinstance(slot, int)
            else aicore.BufferOp(memory, size_bytes, slot.value)
        )
        return self.emit(op).result

    def set(self, source: Pipe, destination: Pipe, id: Int) -> Self:
        self.emit(aicore.SetFlagOp(source, destination, item(id)))
        return self

    def wait(self, source: Pipe, destination: Pipe, id: Int) -> None:
        self.emit(aicore.WaitFlagOp(source, destination, item(id)))

    def module(
        self, unit: Unit, blocks: int, counts: tuple[int, ...], *steps: ModulePass
    ) -> ModuleOp:
        a, b, y = (f"f16[{count}]" for count in counts)
        host = f"""func.func @main(%a: !model.tensor<{a}>, %b: !model.tensor<{b}>)
            -> !model.tensor<{y}> {{
          %tiling = model.constant {[0] * _TILING_WORDS} : i32[{_TILING_WORDS}]
          %y = model.alloc : {y}
          aicore.launch @tutorial(%a, %b, %y, %tiling) blocks {blocks}
          func.return %y : !model.tensor<{y}>
        }}"""
        module = parse(host, "tutorial")
        module.body.block.add_op(aicore.KernelOp("tutorial", self.body, unit=aicore.UnitAttr(unit)))
        for step in steps:
            step.apply(new_context(), module)
        return module


@dataclass(frozen=True)
class _AddCase:
    cores: int
    tile: int
    addresses: tuple[tuple[int, int, int], ...]
    """Of x, y and z, for each slot."""
    bypass: int = 0


_ONE_SLOT = ((0, 32768, 65536),)
_TWO_SLOTS = ((0, 32768, 65536), (98304, 131072, 163840))
_ADD_CASES = {
    1: _AddCase(1, 4096, _ONE_SLOT),
    2: _AddCase(48, 4096, _ONE_SLOT),
    3: _AddCase(48, 16384, _ONE_SLOT),
    4: _AddCase(48, 16384, _TWO_SLOTS),
    5: _AddCase(48, 16384, _TWO_SLOTS, bypass=1),
    6: _AddCase(48, 16256, ((0, 32512, 131072), (65536, 98048, 163584)), bypass=1),
}


def add_kernel(number: int, rows: int, columns: int) -> ModuleOp:
    if number not in _ADD_CASES:
        raise Unsupported(f"no kernel for case {number} of the add tutorial")
    case = _ADD_CASES[number]
    k = _Kernel()
    x, y, z, _ = k.body.args
    ub = k.emit(aicore.BufferOp(Memory.UB, 196608, address=0)).result
    slots = len(case.addresses)
    share, extra = divmod(rows, case.cores)
    start, stop = (
        (core * share + minimum(core, extra)) * columns for core in (k.block_id, k.block_id + 1)
    )
    # The pipes' busy times add up to the whole in cases 2 and 3: there a load waits for the store.
    reuse = (
        [(Pipe.MTE3, Pipe.MTE2)] if number in (2, 3) else [(Pipe.V, Pipe.MTE2), (Pipe.MTE3, Pipe.V)]
    )
    tokens = [(*pipes, id) for pipes in reuse for id in range(slots)]
    for token in tokens:
        k.set(*token)
    with k.loop(start, stop, case.tile) as at:
        slot = k.slot(slots)
        count = minimum(case.tile, stop - at)
        a, b, c = (
            (ub, ping + slot * (pong - ping))
            for ping, pong in zip(case.addresses[0], case.addresses[-1], strict=True)
        )
        k.wait(*reuse[0], slot)
        for into, source in ((a, x), (b, y)):
            k.issue(
                aicore.CopyOp, [], [into, (source, at * 2)], bytes=count * 2, bypass=case.bypass
            )
        k.set(Pipe.MTE2, Pipe.V, slot).wait(Pipe.MTE2, Pipe.V, slot)
        for pipes in reuse[1:]:
            k.wait(*pipes, slot)
        k.issue(aicore.ARITHMETIC["vadd"], _F16, [c, a, b], count=count)
        k.set(Pipe.V, Pipe.MTE3, slot).wait(Pipe.V, Pipe.MTE3, slot)
        k.issue(aicore.CopyOp, [], [(z, at * 2), c], bytes=count * 2)
        for pipes in reuse:
            k.set(*pipes, slot)
    for token in tokens:
        k.wait(*token)
    return k.module(Unit.VECTOR, case.cores, (rows * columns,) * 3)


@dataclass(frozen=True)
class _MatmulCase:
    grid: tuple[int, int]
    depths: tuple[int, int] = (64, 64)
    """How much of k one load of A, and one of B, brings into L1."""
    l1_slots: int = 1
    halves: int = 1
    constant_tiling: bool = False
    unit_flag: bool = False
    base: tuple[int, int] = (128, 256)


_MATMUL_CASES = {
    0: _MatmulCase((1, 1), base=(64, 64)),
    1: _MatmulCase((1, 1)),
    2: _MatmulCase((2, 12)),
    3: _MatmulCase((4, 6)),
    4: _MatmulCase((4, 6), (128, 128), 2),
    5: _MatmulCase((4, 6), (512, 256), 2),
    6: _MatmulCase((4, 6), (512, 256), 2, halves=2),
    7: _MatmulCase((4, 6), (512, 256), 2, halves=2, constant_tiling=True),
    8: _MatmulCase((4, 6), (512, 256), 2, halves=2, constant_tiling=True, unit_flag=True),
}


def matmul_kernel(number: int, m: int, n: int, depth: int) -> ModuleOp:
    """C = A x B, with B stored as [n, k]."""
    if number not in _MATMUL_CASES or m % 1024 or depth % 512:
        raise Unsupported(f"no kernel for case {number} of the matmul tutorial at this size")
    case = _MATMUL_CASES[number]
    k = _Kernel()
    c, tiling = k.body.args[2:]
    for word in range(0 if case.constant_tiling else _TILING_WORDS // 2):
        k.emit(aicore.ScalarLoadOp(Element.I64, tiling, 8 * word))
    (down, across) = case.grid
    (base_m, base_n) = case.base
    own_m = m // case.halves // down
    own_n = ceil_div(n, across)
    own_n = own_n if number == 2 else round_up(own_n, base_n)
    first_m = compute("remsi", k.block_id, down) * own_m
    first_n = k.block_id // down * own_n
    last_n = minimum(first_n + own_n, n)
    with (
        k.loop(0, m, m // case.halves) as half,
        k.loop(first_n, last_n, base_n) as j,
        k.loop(0, own_m, base_m) as row,
    ):
        i = half + first_m + row
        width = minimum(base_n, last_n - j)
        sums = k.buffer(Memory.L0C, base_m * base_n * 4)
        _multiply_tile(k, case, sums, (i, j), width, depth)
        k.issue(
            aicore.FixpipeOp,
            [Element.F32, Element.F16],
            [(c, (i * n + j) * 2), (sums, 0)],
            rows=base_m,
            columns=width,
            stride=n,
            pitch=base_m,
        )
    steps = [
        passes.AllocatePass(),
        passes.InsertSyncPass(),
        *[passes.UnitFlagsPass()] * case.unit_flag,
    ]
    return k.module(Unit.CUBE, down * across, (m * depth, n * depth, m * n), *steps)


def _multiply_tile(
    k: _Kernel, case: _MatmulCase, sums: SSAValue, at: tuple[Int, Int], width: Int, depth: int
) -> None:
    (base_m, base_n) = case.base
    (a_depth, b_depth) = case.depths

    def load(side: int, rows: Int, start: Int, into: ByteAddress) -> None:
        source = (k.body.args[side], (at[side] * depth + start) * 2)
        k.issue(
            aicore.Nd2NzOp,
            _F16,
            [into, source],
            rows=rows,
            columns=case.depths[side],
            stride=depth,
            pitch=case.base[side],
        )

    # With one slot the busy times of mte2 and mte1 add up to the whole, so A and B go as one.
    together = case.l1_slots == 1
    a_bytes = base_m * a_depth * 2
    b_bytes = base_n * b_depth * 2
    with k.loop(0, depth, a_depth) as a_start:
        a_slot = k.slot(case.l1_slots)
        a = k.slotted(Memory.L1, a_bytes + b_bytes * together, a_slot)
        if not together:
            load(0, base_m, a_start, (a, 0))
        with k.loop(0, a_depth, b_depth) as b_start:
            b_slot = a_slot if a_depth == b_depth else k.slot(case.l1_slots)
            b, b_offset = (a, a_bytes) if together else (k.slotted(Memory.L1, b_bytes, b_slot), 0)
            with k.disjoint():
                if together:
                    load(0, base_m, a_start, (a, 0))
                load(1, width, a_start + b_start, (b, b_offset))
            with k.loop(0, b_depth, 64) as step:
                slot = k.slot(2)
                left = k.slotted(Memory.L0A, base_m * 128, slot)
                right = k.slotted(Memory.L0B, base_n * 128, slot)
                k.issue(
                    aicore.LoadFractalsOp,
                    _F16,
                    [(left, 0), (a, (b_start + step) * base_m * 2)],
                    rows=base_m,
                    columns=64,
                    pitch=base_m,
                )
                k.issue(
                    aicore.LoadFractalsOp,
                    _F16,
                    [(right, 0), (b, b_offset + step * base_n * 2)],
                    rows=width,
                    columns=64,
                    pitch=base_n,
                    transpose=1,
                )
                init = k.select(compute("eq", a_start + b_start + step, 0), 1, 0)
                k.issue(
                    aicore.MmadOp,
                    _F16,
                    [(sums, 0), (left, 0), (right, 0)],
                    m=base_m,
                    n=width,
                    k=64,
                    init=init,
                )
