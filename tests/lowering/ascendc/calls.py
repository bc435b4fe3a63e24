"""What each recorded call of the API means, by the vendor's documentation, as aicore operations."""

import itertools
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import UnitAttr

from sfumato.dialects import aicore
from sfumato.dialects.aicore import Pipe
from sfumato.dialects.common.elements import Element

PIPES = [Pipe.S, Pipe.V, Pipe.M, Pipe.MTE1, Pipe.MTE2, Pipe.MTE3, Pipe.FIX, Pipe.ALL]
_CYCLES_PER_TICK = 1800 // 50
_UNIT_FLAG_IDS = (6, 7)
"""Emitted code leaves these alone, so they can stand for the unit flags of two results."""
_NONE, _NEAREST, _TOWARDS_ZERO, _DOWN, _UP, _AWAY = range(6)
_ROUNDINGS = {
    _NEAREST: aicore.Rounding.NEAREST_EVEN,
    _TOWARDS_ZERO: aicore.Rounding.TO_ZERO,
    _DOWN: aicore.Rounding.DOWN,
    _UP: aicore.Rounding.UP,
    _AWAY: aicore.Rounding.NEAREST_AWAY,
}
_TO_WHOLE_NUMBERS = ["f32 f32", "f32 i32", "f32 i64", "f16 i32", "f16 i8", "f16 u8", "bf16 i32"]
_COMPARISONS = ("lt", "le", "eq", "ne", "gt", "ge")
_BITWISE = ("And", "Or", "Not")
_SHIFTS = {"ShiftLeft": "vshl", "ShiftRight": "vshr"}
_OF_SIZE = {1: Element.I8, 2: Element.F16, 4: Element.I32, 8: Element.I64}
_CAST_MODES = {
    **dict.fromkeys(["f16 f32", "bf16 f32", "i8 f16", "u8 f16", "i32 i64", "i64 i32"], _NONE),
    "i32 f16": _NONE,
    **dict.fromkeys(["f32 f16", "f32 bf16", "i32 f32", "i64 f32"], _NEAREST),
}


class Tensor(NamedTuple):
    memory: str
    type: str
    address: int
    bypass: int = 0

    @property
    def element(self):
        return Element.BF16 if self.type == "u16" else Element(self.type)


class ReadsComputedScalar(Exception):
    """The recorder computes no values, so it cannot follow a kernel that a kernel's result steers."""


def _counter_id(address):
    return address % 2**32 // 512


class Processor:
    """Appends the operations of one core or task to a block. Each call has a method of its name.

    `locate` gives the buffer and the offset of a Tensor.
    """

    def __init__(self, block, locate):
        self.add = block.add_op
        self.locate = locate
        self.mask = None
        self.counts = False
        self.scale = None
        self.atomic = None
        self.adds_scalars = False
        self.raised = None
        self.expected = {}
        self.filled = {}
        self.bits_address = None
        self.turned_floats = {}
        self.unit_flags = {}
        """For each result in L0C that has any: the pipe that may use it, and whether it must wait."""

    def issue(self, kind, elements, tensors, scalar=None, **fields):
        self.add(kind(elements, list(map(self.locate, tensors)), scalar, **fields))

    # Scalar accesses and synchronisation

    def InitSocState(self):
        self.mask = 128

    def Preload(self, code, length):
        """The record has no sub-kernels left to preload. A test looks at these lines itself."""

    def _load_from_gm(self, address, size):
        load = aicore.ScalarLoadOp(_OF_SIZE[size], *self.locate(Tensor("gm", "u8", address)))
        self.add(load)
        return load

    def LoadScalar(self, address, size):
        self._load_from_gm(address, size)

    def LoadCached(self, address, size):
        self._load_from_gm(address, size).cached = UnitAttr()

    def LoadUnknown(self, address, size):
        raise ReadsComputedScalar

    def StoreScalar(self, address, value, size):
        assert size == 4
        self.issue(aicore.ScalarStoreOp, [Element.I32], [Tensor("gm", "i32", address)], value=value)

    def LoadFromUb(self, address, size):
        self.add(aicore.ScalarLoadOp(_OF_SIZE[size], *self.locate(Tensor("ub", "u8", address))))

    def StoreToUb(self, address, value, size):
        self.filled[address] = value
        self.issue(
            aicore.ScalarStoreOp, [_OF_SIZE[size]], [Tensor("ub", "u8", address)], value=value
        )

    def Notify(self, address, value):
        assert value == 1
        self.add(aicore.NotifyOp(Pipe.S, address % 2**32 // 64))

    def WaitEvent(self, address):
        self.add(aicore.WaitEventOp(address % 2**32 // 64))

    def SetStoreAtomicConfig(self, type, operation):
        self.adds_scalars = (type, operation) == (4, 0)

    def CleanAndInvalid(self, tensor, lines):
        """An atomic store counts only once its line has left the data cache."""
        if self.raised == tensor.address:
            self.add(aicore.RaiseCounterOp(_counter_id(tensor.address)))
            self.raised = None

    def StoreAtomic(self, address, value):
        assert self.adds_scalars
        assert value == 1
        self.raised = address

    def WaitCounter(self, address, count, ticks):
        id = _counter_id(address)
        self.add(aicore.ExpectCounterOp(id, count - self.expected.get(id, 0)))
        self.expected[id] = count
        self.add(aicore.WaitCounterOp(id, ticks * _CYCLES_PER_TICK))

    def ResetCounter(self, address, value):
        assert value == 0
        self.add(aicore.ResetCounterOp(_counter_id(address)))

    def Prefetch(self, address, size):
        self.issue(aicore.PrefetchOp, [], [Tensor("gm", "u8", address)], bytes=size)

    def SetFlag(self, event, id):
        assert id not in _UNIT_FLAG_IDS
        self.add(aicore.SetFlagOp(PIPES[event // 8], PIPES[event % 8], id))

    def WaitFlag(self, event, id):
        self.add(aicore.WaitFlagOp(PIPES[event // 8], PIPES[event % 8], id))

    def PipeBarrier(self, pipe):
        if PIPES[pipe] is Pipe.ALL:
            self._settle_unit_flags()
        self.add(aicore.PipeBarrierOp(PIPES[pipe]))

    def CrossCoreSetFlag(self, mode, pipe, id):
        self.add(aicore.SetCrossFlagOp(PIPES[pipe], mode, id))

    def CrossCoreWaitFlag(self, id):
        self.add(aicore.WaitCrossFlagOp(id))

    # Copies. A gap is in bytes in global memory, and in blocks on the chip.

    def DataCopyPad(self, dst, src, count, length, src_gap, dst_gap, reserved, *padding):
        assert length % dst.element.size_bytes == 0
        types = []
        further = {}
        if padding and padding[0]:
            _, left, right, further["pad"] = padding
            assert (left, right * dst.element.size_bytes) == (0, -length % 32)
            types = [dst.element]
        elif self.atomic is not None and dst.memory == "gm":
            further["atomic"], type = self.atomic
            types = [Element(type)]

        def stride(tensor, gap):
            return length + gap if tensor.memory == "gm" else (-(-length // 32) + gap) * 32

        strides = stride(dst, dst_gap), stride(src, src_gap)
        self._copy(dst, src, count, length, *strides, types, **further)

    def SetAtomic(self, function, type):
        self.atomic = function, type

    def DisableDmaAtomic(self):
        self.atomic = None

    def CopyToL1(self, dst, src, count, length, src_gap, dst_gap):
        self._copy(dst, src, count, length * 32, (length + dst_gap) * 32, (length + src_gap) * 32)

    def _copy(self, dst, src, rows, size, dst_stride, src_stride, types=(), **further):
        strides = {"dst_stride": dst_stride, "src_stride": src_stride} if rows > 1 and size else {}
        bypass = dst.bypass | src.bypass
        self.issue(
            aicore.CopyOp,
            types,
            [dst, src],
            rows=rows,
            bytes=size,
            bypass=bypass,
            **strides,
            **further,
        )

    def Nd2Nz(self, dst, src, matrices, rows, columns, _, stride, pitch, row_step, __):
        assert (matrices, row_step) == (1, 1)
        sizes = {"rows": rows, "columns": columns, "stride": stride, "pitch": pitch}
        self.issue(aicore.Nd2NzOp, [dst.element], [dst, src], bypass=src.bypass, **sizes)

    def CopyToBias(self, dst, src, count, length, src_gap, dst_gap):
        assert count == 1
        values = length * 64 // src.element.size_bytes
        self.issue(aicore.LoadBiasOp, [src.element], [dst, src], count=values)

    # The cube

    def Fill(self, dst, repeats, units, gap, value):
        assert value == 0
        blocks = 1 if dst.memory == "l1" else 16
        sizes = {"blocks": units * blocks, "pitch": (units + gap) * blocks}
        self.issue(aicore.ClearOp, [], [dst], rows=repeats, **sizes)

    def _load(self, dst, src, rows, columns, pitch, turns):
        """L0A has rows of m along k, and L0B rows of n along k. `turns` if L1 has it otherwise."""
        transpose = int(turns == (dst.memory == "l0a"))
        if dst.memory == "l0a":
            self.turned_floats[dst.address] = turns and dst.type == "f32"
        sizes = {"rows": rows, "columns": columns, "pitch": pitch, "transpose": transpose}
        self.issue(aicore.LoadFractalsOp, [dst.element], [dst, src], **sizes)

    def LoadData2D(self, dst, src, start, repeats, stride, sid, gap, transposes, mode):
        assert (start, stride, gap, transposes, mode) == (0, 1, 0, 0, 0)
        assert dst.memory == "l0b"
        self._load(dst, src, 16 * repeats, 32 // dst.element.size_bytes, 16 * repeats, turns=False)

    def LoadData3D(self, dst, src, height, width, channels, columns, rows, transposes):
        assert height == 1
        assert columns == channels
        assert rows <= width
        turns = transposes or dst.memory == "l0b"
        assert not turns or dst.element.size_bytes > 1
        self._load(dst, src, rows, columns, width, turns)

    def LoadPatches(self, dst, src, height, width, channels, columns, rows, transposes, *rest):
        assert not transposes
        names = ["first_column", "first_row", "left", "right", "top", "bottom"]
        names += [f"{name}_{axis}" for name in ("step", "window", "dilation") for axis in "xy"]
        fields = dict(zip(names, rest, strict=True))
        fields |= {"height": height, "width": width, "channels": channels}
        self.turned_floats[dst.address] = False
        self.issue(
            aicore.LoadPatchesOp, [dst.element], [dst, src], rows=rows, columns=columns, **fields
        )

    def LoadDataWithTranspose(self, dst, src, start, repeats, stride, gap, fractal_gap):
        """Each repeat turns a square of 32 by 32 into two fractals."""
        assert start == 0
        assert dst.type == "i8"
        if repeats == 0:
            return
        if dst.memory == "l0a":
            assert (stride, gap, fractal_gap) == (1, 0, repeats - 1)
            self._load(dst, src, 32 * repeats, 32, 32 * repeats, turns=True)
        else:
            assert (gap, fractal_gap) == (1, 0)
            self._load(dst, src, 32, 32 * repeats, 32 * stride, turns=True)

    def Mmad(self, dst, left, right, m, n, k, unit_flag, pads_k, starts_at_zero, bias=None):
        assert m != 1
        assert not (bias and starts_at_zero)
        assert pads_k == self.turned_floats.get(left.address, False) or left.type != "f32"
        if unit_flag:
            self._acquire(dst.address, Pipe.M)
        init = int(bias is not None or starts_at_zero)
        operands = [dst, left, right, *([bias] if bias else [])]
        self.issue(aicore.MmadOp, [left.element], operands, m=m, n=n, k=k, init=init)
        if unit_flag == 3:
            self._hand_on(dst.address, Pipe.M, Pipe.FIX)

    def Fixpipe(self, dst, src, columns, rows, pitch, stride, relu, conversion, scale, unit_flag):
        modes = {("f32", "f16"): 1, ("f32", "bf16"): 2, ("i32", "f16"): 3}
        assert conversion == modes.get((src.type, dst.type), 0)
        if unit_flag:
            self._acquire(src.address, Pipe.FIX)
        scalar = float(np.uint32(scale).view(np.float32)) if conversion == 3 else None
        sizes = {"rows": rows, "columns": columns, "stride": stride, "pitch": pitch}
        types = [src.element, dst.element]
        self.issue(
            aicore.FixpipeOp, types, [dst, src], scalar, relu=relu, bypass=dst.bypass, **sizes
        )
        if unit_flag == 3:
            self._hand_on(src.address, Pipe.FIX, Pipe.M)

    def _flag_id(self, address):
        return _UNIT_FLAG_IDS[list(self.unit_flags).index(address)]

    def _acquire(self, address, pipe):
        owner, giver = self.unit_flags.setdefault(address, (Pipe.M, None))
        assert owner is pipe, f"{pipe} would wait for ever for a unit flag"
        if giver is not None:
            self.add(aicore.WaitFlagOp(giver, pipe, self._flag_id(address)))
        self.unit_flags[address] = pipe, None

    def _hand_on(self, address, giver, taker):
        flag = aicore.SetFlagOp(giver, taker, self._flag_id(address))
        flag.per_block = UnitAttr()
        self.add(flag)
        self.unit_flags[address] = taker, giver

    def _settle_unit_flags(self):
        for address in self.unit_flags:
            self._acquire(address, Pipe.M)
        self.unit_flags.clear()

    # The vector unit

    def SetMaskCount(self):
        self.counts = True

    def SetMaskNorm(self):
        self.counts = False

    def SetVectorMask(self, mask):
        self.mask = mask

    def SetDeqScale(self, scale):
        self.scale = scale

    def _vector(self, kind, types, tensors, repeats, operands, strides, scalar=None, **fields):
        """`strides` has the block stride of each of the named operands, then each repeat stride."""
        if isinstance(kind, str):
            kind = aicore.ARITHMETIC[kind]
        names = [f"{name}_{step}" for step in ("block", "repeat") for name in operands]
        fields |= dict(zip(names, strides, strict=True))
        if "repeats" not in fields:
            fields |= (
                {"count": self.mask} if self.counts else {"repeats": repeats, "lanes": self.mask}
            )
        self.issue(kind, types, tensors, scalar, **fields)

    def Binary(self, name, dst, a, b, repeats, *strides):
        kind, types = _arithmetic(name, dst)
        self._vector(kind, types, [dst, a, b], repeats, ("dst", "a", "b"), strides)

    def Unary(self, name, dst, a, repeats, *rest):
        kind, types = _arithmetic(name, dst)
        scalar = float(rest[4]) if rest[4:] else None
        self._vector(kind, types, [dst, a], repeats, ("dst", "a"), rest[:4], scalar)

    def Cast(self, dst, src, mode, repeats, *strides):
        pair = f"{src.type} {dst.type}"
        rounding = {"rounding": int(_ROUNDINGS[mode])} if pair in _TO_WHOLE_NUMBERS else {}
        assert rounding or mode == _CAST_MODES[pair]
        assert pair != "i32 f16" or self.scale == 1
        kind, types = aicore.VconvOp, [src.element, dst.element]
        if pair == "f32 f32":
            kind, types = "vround", [Element.F32]
        self._vector(kind, types, [dst, src], repeats, ("dst", "a"), strides, **rounding)

    def Duplicate(self, dst, bits, repeats, *strides):
        self.filled[dst.address] = bits
        self._vector(aicore.VdupOp, [dst.element], [dst], repeats, ("dst",), strides, bits=bits)

    def Copy(self, dst, src, repeats, *strides):
        if self.counts:
            # Here the count is that of one repeat, which steps from block to block.
            assert repeats == 1
            strides = (*strides[:2], *(8 * stride for stride in strides[:2]))
        self._vector("vcopy", [dst.element], [dst, src], repeats, ("dst", "a"), strides)

    def Compare(self, dst, a, b, mode, repeats, *strides):
        assert not self.counts
        name = f"vcmp_{_COMPARISONS[mode]}"
        of_sources = (*strides[1:3], *strides[4:])
        self.issue(
            aicore.ARITHMETIC[name],
            [a.element],
            [dst, a, b],
            repeats=repeats,
            **dict(zip(("a_block", "b_block", "a_repeat", "b_repeat"), of_sources, strict=True)),
        )

    def Compares(self, dst, a, scalar, mode, repeats, dst_block, block, dst_repeat, repeat):
        assert not self.counts
        kind = aicore.ARITHMETIC[f"vcmps_{_COMPARISONS[mode]}"]
        steps = {"repeats": repeats, "a_block": block, "a_repeat": repeat}
        self.issue(kind, [a.element], [dst, a], float(scalar), **steps)

    def GatherMask(self, dst, src, pattern, counts, lanes, block, repeats, stride, _):
        assert (counts, block) == (1, 1)
        if pattern == 7:
            sizes = {"rows": repeats, "columns": lanes, "src_stride": 32 * stride}
            self.issue(aicore.VpackOp, [dst.element], [dst, src], **sizes)
        else:
            assert repeats == 1
            kind = {1: aicore.VpickEvenOp, 2: aicore.VpickOddOp}[pattern]
            self.issue(kind, [dst.element], [dst, src], count=lanes // 2)

    def Gather(self, dst, src, offsets, base, count, entries):
        """The call does not say how long its table is, so all the rest of that tensor counts."""
        assert base == 0
        self.issue(
            aicore.VgatherOp, [dst.element], [dst, src, offsets], count=count, entries=entries
        )

    def SetCmpMask(self, src):
        self.bits_address = self.filled[src.address]
        self.issue(aicore.LoadMaskOp, [], [src])

    def Select(self, dst, a, b, repeats, *strides):
        tensors = [dst, a, b, Tensor("ub", "u8", self.bits_address)]
        self._vector(aicore.VselOp, [dst.element], tensors, repeats, ("dst", "a", "b"), strides)

    def ReduceRepeat(self, kind, dst, src, repeats, dst_step, block, repeat, order):
        assert dst_step == 1
        with_index = int(order == 0 and kind != 0)
        name = ("vcadd", "vcmax", "vcmin")[kind]
        self._vector(
            name, [dst.element], [dst, src], repeats, ("a",), (block, repeat), with_index=with_index
        )

    def Brcb(self, dst, src, repeats, block, repeat):
        assert (block, repeat) == (1, 8)
        assert not self.counts
        self.mask = 128
        self.issue(aicore.VbrcbOp, [dst.element], [dst, src], repeats=repeats)

    def TransDataTo5HD(self, type, dst_high, src_high, repeats, dst_step, src_step, *addresses):
        """Element j of source block i becomes element i of result j, which has 2 blocks at 32 bits."""
        element = Tensor("ub", type, 0).element
        if repeats == 0:
            return
        assert repeats > 1 or dst_step == src_step == 0
        halves = 2 if element.size_bytes == 4 else 1
        sources = addresses[16:]
        results = addresses[:16:halves]
        rows, src_stride = _even_steps(sources)
        columns, dst_stride = _even_steps(results)
        spare = set(results[columns:])
        assert len(spare) <= 1
        if halves == 2:
            is_short = sources[8:] == sources[:8] and addresses[1:16:2] == results
            assert is_short or addresses[1:16:2] == tuple(x + 32 for x in results)
        if repeats > 1 and src_step * 32 == 16 * src_stride and dst_step == halves and rows == 16:
            rows *= repeats
        elif repeats > 1:
            assert src_step == 1
            assert dst_step * 32 == len(results) * dst_stride
            assert not spare
            columns *= repeats
        tensors = [
            Tensor("ub", type, results[0] + 16 * dst_high),
            Tensor("ub", type, sources[0] + 16 * src_high),
        ]
        sizes = {
            "rows": rows,
            "columns": columns,
            "dst_stride": dst_stride,
            "src_stride": src_stride,
        }
        self.issue(aicore.VtransposeOp, [element], tensors, **sizes)


def _arithmetic(call, dst):
    """The instruction and its types. Only the bitwise calls take 16-bit integers."""
    assert (dst.type == "u16") == (call in _BITWISE)
    element = Element.F16 if call in _BITWISE else dst.element
    return _SHIFTS.get(call, f"v{call.lower()}"), [element]


def _even_steps(addresses):
    """How many of the first addresses rise in even steps, and that step."""
    step = addresses[1] - addresses[0]
    is_one = step <= 0 or (len(set(addresses[1:])) == 1 and len(addresses) > 2 and step > 8192)
    if is_one:
        return 1, 32
    steps = (b - a for a, b in itertools.pairwise(addresses))
    return 1 + len(list(itertools.takewhile(step.__eq__, steps))), step
