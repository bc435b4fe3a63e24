"""Tiles that count, and masks by position. The vector unit has an instruction for neither."""

from ...dialects import aicore
from ...dialects.aicore.hardware import BLOCK_BYTES, REPEAT_BYTES
from ...dialects.common.elements import Element
from ...dialects.common.emitter import Int, aligned, compute, maximum, minimum
from .overlay import fill_from_column
from .ub import Matrix, Ub

_LANES = REPEAT_BYTES // 4
_BLOCK_LANES = BLOCK_BYTES // 4
_FAR = 2**30


class Ramps:
    """Matrices that hold a step for each row plus a step for each column.

    Each is built once, at the start of the kernel, while the first loads are under way.
    """

    def __init__(self, ub: Ub):
        """`ub` emits at the kernel's start."""
        self.ub = ub
        self._built: dict[object, Matrix] = {}

    def of(self, element: Element, shape: tuple[int, int], steps: tuple[int, int]) -> Matrix:
        if (element, shape, steps) not in self._built:
            self._built[element, shape, steps] = self._build(element, shape, steps)
        return self._built[element, shape, steps]

    def of_number(self, number: float) -> Matrix:
        """One block of it."""
        if repr(number) not in self._built:
            self._built[repr(number)] = self.ub.fill(self.ub.blocks(Element.F32, 1, 1), number)
        return self._built[repr(number)]

    def _build(self, element: Element, shape: tuple[int, int], steps: tuple[int, int]) -> Matrix:
        """The first block by ever shorter fills, and then what there is, doubled."""
        ramp = self.ub.matrix(element, shape, shape)
        issue = self.ub.core.issue
        for lane in reversed(range(_BLOCK_LANES)):
            issue(aicore.VdupOp, [element], [ramp.at()], lane * steps[1], count=lane + 1)
        adds = aicore.ARITHMETIC["vadds"]
        done = _BLOCK_LANES
        while done < ramp.pitch:
            count = min(done, ramp.pitch - done)
            issue(adds, [element], [ramp.at(0, done), ramp.at()], done * steps[1], count=count)
            done *= 2
        done = 1
        while done < shape[0]:
            count = min(done, shape[0] - done) * ramp.pitch
            issue(adds, [element], [ramp.at(done), ramp.at()], done * steps[0], count=count)
            done *= 2
        return ramp


def mask(
    ub: Ub, ramps: Ramps, matrix: Matrix, steps: tuple[int, int], bound: Int, fill: float
) -> Matrix:
    """`tile.mask` in place, on those strips of 64 columns that it can change."""
    if steps == (0, 1):
        fill_from_column(ub, matrix, maximum(bound + 1, 0), fill)
        return matrix
    core = ub.core
    f32 = [Element.F32]
    (m, n) = matrix.extents
    height = matrix.shape[0] if matrix.takes_strips else 1
    tightest = bound - maximum(m - 1, 0) * max(steps[0], 0)
    start = 0
    stop = minimum(0 - tightest, n)
    if steps[1] == 1:
        first = maximum(tightest + 1, 0)
        start = core.select(compute("slt", first, n), first // _LANES * _LANES, n)
        stop = n
    if compute("slt", start, stop) == 0:
        return matrix
    ramp = ramps.of(Element.F32, (height, _LANES), steps)
    filler = ramps.of_number(fill)
    pitch = matrix.pitch_bytes // BLOCK_BYTES if height > 1 else 0
    with core.loop(start, stop, _LANES) as column, core.loop(0, m, height) as row:
        repeats = minimum(m - row, height)
        extent = {"repeats": repeats, "lanes": minimum(_LANES, n - column)}
        limit = ub.blocks(Element.F32, 1, 1)
        strip = matrix.at(row, column)
        bits = ub.matrix(Element.U8, (1, 1), (1, 1), aligned(height * _LANES // 8, BLOCK_BYTES))
        value = minimum(maximum(bound - row * steps[0] - column * steps[1], -_FAR), _FAR)
        core.issue(aicore.VdupOp, f32, [limit.at()], count=_BLOCK_LANES, value=value)
        compared = [bits.at(), ramp.at(), limit.at()]
        core.issue(
            aicore.ARITHMETIC["vcmp_le"],
            f32,
            compared,
            None,
            b_block=0,
            b_repeat=0,
            repeats=repeats,
        )
        strides = {"dst_repeat": pitch, "a_repeat": pitch, "b_block": 0, "b_repeat": 0}
        core.issue(
            aicore.VselOp, f32, [strip, strip, filler.at(), bits.at()], None, **strides, **extent
        )
    return matrix
