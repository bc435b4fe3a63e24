"""`load` and `store`, between global memory and UB."""

from dataclasses import dataclass, replace

from ....dialects import aicore
from ....dialects.aicore import Memory, Pipe
from ....dialects.aicore.hardware import BLOCK_BYTES, MAX_COPY_ROWS
from ....dialects.common.elements import Element
from ....dialects.common.emitter import Int, compute, minimum, round_up
from ....dialects.common.functions import ATOMIC_ELEMENTS, ATOMICS
from ..core import Converter, Core
from ..ir import Op, Unsupported
from ..views import View
from . import cube, fills
from .copies import copy_by_scalar
from .sweeps import has_aligned_rows, starts_at_a_block


def _in_rows_of_one(view: View) -> View:
    return replace(view, sizes=(*view.sizes, 1), strides=(*view.strides, 1))


@dataclass(frozen=True)
class _Transfer:
    core: Core
    is_load: bool
    pad: Int | None = None
    atomic: int = 0

    @property
    def pipe(self) -> Pipe:
        return Pipe.MTE2 if self.is_load else Pipe.MTE3

    def move(self, local: View, far: View) -> None:
        """A copy needs dense rows that start at blocks of UB. A row may be a single element."""
        core = self.core
        local = local.with_rank(1)
        far = far.with_rank(1)
        is_dense = 1 if far.sizes[-1] == 1 else compute("eq", far.strides[-1], 1)

        def element_by_element() -> None:
            single = [_in_rows_of_one(view) for view in (local, far)]
            suits = core.all_of([has_aligned_rows(core, single[0]), starts_at_a_block(local)])
            core.branch(suits, lambda: self._copy(*single), lambda: self._by_scalar(local, far))

        suits = core.all_of([has_aligned_rows(core, local), is_dense])
        if self.atomic and suits != 1:
            self._atomic_elements(local, far, suits)
            return
        core.branch(suits, lambda: self._dense_rows(local, far), element_by_element)

    def _atomic_elements(self, local: View, far: View, has_dense_rows: Int) -> None:
        """Scalar code has no atomic stores. The library would skip the store in silence."""
        single = [_in_rows_of_one(view) for view in (local, far)]
        if has_dense_rows == 0 and has_aligned_rows(self.core, single[0]) != 1:
            raise Unsupported("it is atomic, but its rows are not dense or not aligned")
        # If this turns out to be misaligned, the run stops with a Fault.
        single[0] = replace(single[0], strides=tuple(map(self._in_a_register, single[0].strides)))
        self.core.branch(
            has_dense_rows, lambda: self._copy(local, far), lambda: self._copy(*single)
        )

    def _in_a_register(self, number: Int) -> Int:
        return self.core.index(self.core.value(number))

    def _dense_rows(self, local: View, far: View) -> None:
        """Scalar code moves the part of each row that lies before its first whole block."""
        core = self.core
        columns = far.sizes[-1]
        if starts_at_a_block(local) == 1 or self.atomic:
            self._copy(local, far)
            return
        gap_bytes = compute("andi", 0 - local.start_bytes, BLOCK_BYTES - 1)
        head = minimum(gap_bytes // local.bytes_of(1), columns)
        heads = [view.part(-1, 0, head) for view in (local, far)]
        rests = [view.part(-1, head, columns - head) for view in (local, far)]
        core.branch(compute("sgt", head, 0), lambda: self._by_scalar(*heads))
        core.branch(compute("slt", head, columns), lambda: self._copy(*rests))

    def _by_scalar(self, local: View, far: View) -> None:
        core = self.core
        with core.scalar_code_for(self.pipe):
            copy_by_scalar(core, *((local, far) if self.is_load else (far, local)))

    def _copy(self, local: View, far: View) -> None:
        core = self.core
        axes = far.with_rank(2).axes_by_length()
        local = local.with_rank(2).with_axes(axes)
        far = far.with_rank(2).with_axes(axes)
        result, source = (local, far) if self.is_load else (far, local)
        *outer, rows, columns = far.sizes
        types, fields = self._types_and_fields(local)
        if rows != 1:
            fields["dst_stride"] = result.bytes_of(result.strides[-2])
            fields["src_stride"] = source.bytes_of(source.strides[-2])
        has_few_rows = compute("sle", rows, MAX_COPY_ROWS) == 1
        for position in core.positions(outer):
            for row in [0] if has_few_rows else core.trips(rows, MAX_COPY_ROWS):
                addresses = [x.at(position).part(0, row, 1).address for x in (result, source)]
                count = minimum(rows - row, MAX_COPY_ROWS)
                size_bytes = far.bytes_of(columns)
                core.issue(
                    aicore.CopyOp, types, addresses, None, rows=count, bytes=size_bytes, **fields
                )
        if self.pad is not None and not types:
            rest = local.part(-1, columns, round_up(columns, local.block_length) - columns)
            with core.scalar_code_for(self.pipe):
                fills.fill_by_scalar(core, rest, self.pad)

    def _types_and_fields(self, local: View) -> tuple[list[Element], dict[str, Int]]:
        if self.atomic:
            return [local.element], {"atomic": self.atomic}
        if self.pad is None:
            return [], {}
        if local.width < 64:
            return [Element.I8 if local.width == 8 else local.moved_as], {"pad": self.pad}
        if fills.has_equal_halves(self.pad):
            return [Element.I32], {"pad": self.core.wrap(self.pad, 32)}
        return [], {}


def _operands(core: Core, op: Op, local_group: str, far_group: str) -> tuple[View, View]:
    (local,) = core.views(op, local_group)
    (far,) = core.views(op, far_group)
    if local.memory is not Memory.UB or not far.memory.is_global:
        raise Unsupported(f"it moves data between {far.memory} and {local.memory}")
    if local.rank != far.rank or local.width != far.width:
        raise Unsupported("its operands differ in rank or type")
    if local.width == 1:
        return local.as_lanes("i8"), far.as_lanes("i8")
    return local, far


def _pad_on_the_left(core: Core, local: View, count: Int, value: Int) -> None:
    """The padding lies before the start of the view."""
    rest = count % local.block_length
    blocks = local.part(-1, 0 - count, count - rest)

    def fill_whole_blocks() -> None:
        # The library has only a barrier here, which leaves this fill unordered with later stores.
        core.hand_over(Pipe.MTE2, Pipe.V)
        core.pipe_barrier(Pipe.V)
        fills.fill(core, blocks, value)
        core.hand_over(Pipe.V, Pipe.MTE2)
        core.pipe_barrier(Pipe.V)

    def fill_the_rest() -> None:
        with core.scalar_code_for(Pipe.MTE2):
            fills.fill_by_scalar(core, local.part(-1, 0 - rest, rest), value)

    core.branch(compute("sge", count, local.block_length), fill_whole_blocks)
    core.branch(compute("sgt", rest, 0), fill_the_rest)


def _load(core: Core, op: Op) -> None:
    if core.views(op, "outs")[0].memory is Memory.L1:
        cube.load_row(core, op)
        return
    local, far = _operands(core, op, "outs", "ins")
    mode = op.word("pad_mode", "PadNull")
    if mode == "PadFirstElem" or op.is_set("init_out_buffer") or op.group("right_padding_num"):
        raise Unsupported("it pads in another way than by a value up to the end of a block")
    pad = core.scalar(op.group("pad_value")[0]) if mode == "PadValue" else None

    def pad_on_the_left(count: Int) -> None:
        has_elements = core.all_of(compute("sgt", size, 0) for size in far.sizes)
        core.branch(has_elements, lambda: _pad_on_the_left(core, local, count, pad or 0))

    for count in map(core.scalar, op.group("left_padding_num")):
        if count != 0:
            pad_on_the_left(count)
    _Transfer(core, is_load=True, pad=pad).move(local, far)


def _store(core: Core, op: Op) -> None:
    local, far = _operands(core, op, "ins", "outs")
    kind = op.word("atomic_kind", "none")
    if kind == "none":
        _Transfer(core, is_load=False).move(local, far)
        return
    if kind not in ATOMICS or local.element not in ATOMIC_ELEMENTS:
        raise Unsupported(f"the simulated chip has no atomic {kind} of {local.type}")
    core.pipe_barrier(Pipe.MTE3)
    _Transfer(core, is_load=False, atomic=1 + ATOMICS.index(kind)).move(local, far)
    core.pipe_barrier(Pipe.MTE3)


CONVERTERS: dict[str, Converter] = {"hivm.hir.load": _load, "hivm.hir.store": _store}
