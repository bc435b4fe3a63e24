"""`mmadL1`, which loads two matrices from L1 into L0 and multiplies them."""

from collections.abc import Callable
from dataclasses import dataclass

from ....dialects import aicore
from ....dialects.aicore import Memory, Pipe
from ....dialects.aicore.builder import ByteAddress
from ....dialects.aicore.hardware import (
    BIAS_BURST_BYTES,
    FRACTAL_ROWS,
    SELF_ORDERED_FRACTALS,
    SQUARE_SIDE,
)
from ....dialects.common.elements import Element
from ....dialects.common.emitter import Int, aligned, ceil_div, compute, minimum, round_up
from ..core import Converter, Core
from ..ir import Op, Unsupported
from ..views import View
from .cube import expect_fractals, refuse_unit_flags

_L0_BYTES = 65536
"""Of L0A, and of L0B. The library has this size built in."""
_NO_FLAG = -1


@dataclass(frozen=True)
class _Factor:
    """An operand in L1, with the flags that guard it."""

    view: View
    k_runs_down: bool
    loaded_id: Int
    free_id: Int

    @property
    def rows(self) -> Int:
        return self.view.sizes[1] * self.view.sizes[2]

    @property
    def side(self) -> Int:
        """Its padded size along m or n."""
        return self.view.sizes[0] * self.view.sizes[3] if self.k_runs_down else self.rows

    def address(self, depth: Int) -> ByteAddress:
        skipped = depth * (self.view.sizes[3] if self.k_runs_down else self.rows)
        return self.view.buffer, self.view.start_bytes + self.view.bytes_of(skipped)


class _Product:
    """Cuts k into parts, which take turns in the two halves of L0A and L0B."""

    def __init__(self, core: Core, op: Op):
        self.core = core
        a, b, init, m, k, n, *bias = op.group("ins")
        (self.sums,) = core.views(op, "outs")
        expect_fractals(self.sums, Memory.L0C)
        ids = [core.scalar(value) for value in op.group("sync_related_args")] or [_NO_FLAG] * 7
        a_loaded, b_loaded, a_free, b_free, self.earlier_products, *self.given_ids = ids
        self.a = _Factor(core.view(a), op.is_set("a_transpose"), a_loaded, a_free)
        self.b = _Factor(core.view(b), not op.is_set("b_transpose"), b_loaded, b_free)
        for factor in (self.a, self.b):
            expect_fractals(factor.view, Memory.L1)
        self.bias = core.view(bias[0]) if bias else None
        self.starts_afresh = core.scalar(init)
        self.m = core.scalar(m)
        self.k = core.scalar(k)
        self.n = core.scalar(n)
        self.element = self.a.view.element
        self.halves, self.part_depth = self._parts()

    def _parts(self) -> tuple[int, int]:
        """In how many pieces L0 is used, and how much of k fits into each."""
        if not (isinstance(self.a.side, int) and isinstance(self.b.side, int)):
            raise Unsupported("the sizes of its buffers must be constants")
        granule = max(self.a.view.block_length, FRACTAL_ROWS)
        row_bytes = aligned(max(self.a.side, self.b.side), granule) * self.element.size_bytes
        for halves in (2, 1):
            if depth := _L0_BYTES // halves // row_bytes // granule * granule:
                return halves, depth
        raise Unsupported("its operands do not fit L0")

    def issue(self) -> None:
        core = self.core
        has_work = core.all_of(compute("ne", size, 0) for size in (self.m, self.k, self.n))
        core.branch(has_work, self._multiply, self._only_pass_the_flags)

    def _flag(self, issue: Callable[[Pipe, Pipe, Int], None], *pipes: Pipe, id: Int) -> None:
        source, destination = pipes
        self.core.branch(compute("ne", id, _NO_FLAG), lambda: issue(source, destination, id))

    def _await_load(self, factor: _Factor) -> None:
        self._flag(self.core.wait_flag, Pipe.MTE2, Pipe.MTE1, id=factor.loaded_id)

    def _release(self, factor: _Factor) -> None:
        self._flag(self.core.set_flag, Pipe.MTE1, Pipe.MTE2, id=factor.free_id)

    def _only_pass_the_flags(self) -> None:
        for step in (self._await_load, self._release):
            step(self.a)
            step(self.b)

    def _multiply(self) -> None:
        """Without flags from the compiler, it ends by waiting until the cube has read all of L0."""
        core = self.core
        own_ids = [
            core.select(compute("eq", given, _NO_FLAG), own, _NO_FLAG)
            for own, given in enumerate(self.given_ids)
        ]
        for id in own_ids:
            self._flag(core.set_flag, Pipe.M, Pipe.MTE1, id=id)
        parts = ceil_div(self.k, self.part_depth)
        for part in core.trips(parts):
            self._multiply_a_part(part, parts)
        for id in own_ids:
            self._flag(core.wait_flag, Pipe.M, Pipe.MTE1, id=id)

    def _half_and_flag(self, part: Int, parts: Int) -> tuple[Int, Int]:
        """If the compiler counts the products, the halves keep alternating from one to the next."""
        core = self.core
        is_counted = compute("ne", self.earlier_products, _NO_FLAG)
        turn = core.select(is_counted, self.earlier_products * parts, 0) + part
        half = compute("andi", turn, 1) if self.halves == 2 else 0
        ids = [
            core.select(compute("eq", given, _NO_FLAG), own, given)
            for own, given in enumerate(self.given_ids)
        ]
        return half, half if ids == [0, 1] else core.select(compute("eq", half, 0), *ids)

    def _computed_columns(self) -> Int:
        """An operand that is turned on its way into L0 may need whole squares."""
        if self.element.size_bytes == 1:
            return round_up(self.n, SQUARE_SIDE if self.b.k_runs_down else FRACTAL_ROWS)
        if self.element is Element.F32 and self.a.k_runs_down:
            return round_up(self.n, FRACTAL_ROWS)
        return self.n

    def _multiply_a_part(self, part: Int, parts: Int) -> None:
        core = self.core
        half, id = self._half_and_flag(part, parts)
        start = part * self.part_depth
        depth = minimum(self.k - start, self.part_depth)
        is_first = compute("eq", part, 0)
        is_last = compute("eq", part + 1, parts)
        # The cube computes all the rows of the buffer, however few the operand has.
        m = self.sums.sizes[1] * self.sums.sizes[2]
        n = self._computed_columns()

        core.wait_flag(Pipe.M, Pipe.MTE1, id)
        operands: list[ByteAddress] = []
        for factor, memory, side in ((self.a, Memory.L0A, m), (self.b, Memory.L0B, n)):
            core.branch(is_first, lambda factor=factor: self._await_load(factor))
            operands.append((core.memory(memory, _L0_BYTES), half * (_L0_BYTES // 2)))
            self._load(factor, operands[-1], start, depth, side)
            core.branch(is_last, lambda factor=factor: self._release(factor))
        if self.bias is not None:
            operands.append(self._load_bias(self.bias))
        core.set_flag(Pipe.MTE1, Pipe.M, id)
        core.wait_flag(Pipe.MTE1, Pipe.M, id)
        init = core.select(is_first, self.starts_afresh, 0)
        addresses = [self.sums.address, *operands]
        core.issue(aicore.MmadOp, [self.element], addresses, m=m, n=n, k=depth, init=init)
        fractals = m // FRACTAL_ROWS * self.n // FRACTAL_ROWS
        core.branch(
            compute("slt", fractals, SELF_ORDERED_FRACTALS), lambda: core.pipe_barrier(Pipe.M)
        )
        core.set_flag(Pipe.M, Pipe.MTE1, id)

    def _load(self, factor: _Factor, goal: ByteAddress, start: Int, depth: Int, side: Int) -> None:
        rows, columns = (depth, side) if factor.k_runs_down else (side, depth)
        is_left = factor is self.a
        self.core.issue(
            aicore.LoadFractalsOp,
            [self.element],
            [goal, factor.address(start)],
            rows=rows,
            columns=columns,
            pitch=factor.rows,
            transpose=int(factor.k_runs_down == is_left),
        )

    def _load_bias(self, bias: View) -> ByteAddress:
        assert isinstance(self.b.side, int)
        count = aligned(self.b.side, BIAS_BURST_BYTES // bias.element.size_bytes)
        table = self.core.memory(Memory.BIAS, 4 * count), 0
        self.core.issue(aicore.LoadBiasOp, [bias.element], [table, bias.address], count=count)
        return table


def _mmad(core: Core, op: Op) -> None:
    refuse_unit_flags(op)
    if op.is_set("enable_HF32") or op.is_set("enable_I4"):
        raise Unsupported("the simulated cube has no HF32 and no i4")
    _Product(core, op).issue()


CONVERTERS: dict[str, Converter] = {"hivm.hir.mmadL1": _mmad}
