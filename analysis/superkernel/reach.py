"""How far apart the cores are that must be ordered between two sub-kernels."""

from collections.abc import Hashable, Iterator
from enum import IntEnum
from typing import TypeAlias

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import model
from ...dialects.aicore import Unit
from ...dialects.common.elements import Array
from ...dialects.common.scalars import constant_of
from ..footprints import may_share_bytes
from .byte_ranges import ByteRuns, Unknown, regions_of
from .sequence import Step, SuperKernel


class Reach(IntEnum):
    CORE = 0
    """No core needs another's work."""
    GROUP = 1
    CHIP = 2


_Runs: TypeAlias = dict[tuple[Hashable, bool], list[tuple[int, int, int, int, int]]]
"""For each address space and for whether it is written: runs of bytes, with these columns."""
_START, _STOP, _CORE, _GROUP, _BLOCK = range(5)


class Reaches:
    def __init__(self, merged: SuperKernel, sharers: int):
        self.merged = merged
        self.sharers = sharers
        self.footprints = {step: merged.footprint(step) for step in merged.steps}
        self._regions: dict[Hashable, list[ByteRuns] | None] = {}

    def between(self, earlier: Step, later: Step) -> Reach:
        contested = self._contested(earlier, later)
        minimum = Reach.GROUP if _share_scratch(earlier, later) else Reach.CORE
        try:
            # Two groups are enough to show most dependences that cross the chip.
            for groups in (2, None) if contested else ():
                runs = (self._runs(step, contested, groups) for step in (earlier, later))
                if (found := _farthest(*runs)) is Reach.CHIP or groups is None:
                    return max(found, minimum)
        except Unknown:
            return Reach.CHIP
        return minimum

    def waiting_blocks(self, earlier: Step, later: Step) -> list[int] | None:
        """For each block of `earlier`, a bit for each block of `later` that must come after it.

        It is None if the regions are not known.
        """
        contested = self._contested(earlier, later)
        count = self.merged.number(earlier.call.blocks) or 0
        try:
            runs = [self._runs(step, contested, None) for step in (earlier, later)]
        except Unknown:
            return None
        masks = [0] * count
        for own, others in _in_conflict(*runs):
            for block in np.unique(own[:, _BLOCK]):
                meeting = others[_overlaps(own[own[:, _BLOCK] == block], others)]
                masks[block] |= sum(1 << int(other) for other in np.unique(meeting[:, _BLOCK]))
        if _share_scratch(earlier, later):
            if earlier.call.first_block != later.call.first_block:
                return None
            for block in range(min(count, self.merged.number(later.call.blocks) or 0)):
                masks[block] |= 1 << block
        return masks

    def _contested(self, earlier: Step, later: Step) -> set[SSAValue]:
        a = self.footprints[earlier]
        b = self.footprints[later]
        pairs = [(x, y) for x in a.touched for y in b.touched if x in a.writes or y in b.writes]
        return {x for pair in pairs if may_share_bytes(*pair) for x in pair}

    def _runs(self, step: Step, tensors: set[SSAValue], groups: int | None) -> _Runs:
        merged = self.merged
        runs: _Runs = {}
        blocks = merged.number(step.call.blocks)
        first = merged.number(step.call.first_block)
        if blocks is None or first is None:
            raise Unknown
        given = [merged.outside.get(x, x) for x in step.call.arguments]
        for kind in step.kinds:
            sharers = self.sharers if kind is Unit.VECTOR else 1
            in_block = sharers if len(step.kinds) == 2 else 1
            for core in range(blocks * in_block)[: groups and groups * sharers]:
                on_chip = first * in_block + core
                owner = 2 * on_chip + (kind is Unit.VECTOR), on_chip // sharers, core // in_block
                for region in self._regions_of(
                    step, kind, (core // in_block, blocks, core % in_block)
                ):
                    if (
                        isinstance(tensor := given[region.parameter], SSAValue)
                        and tensor in tensors
                    ):
                        space, base = _place_of(tensor)
                        found = runs.setdefault((space, region.writes), [])
                        found += [
                            (base + start, base + stop, *owner) for start, stop in region.runs()
                        ]
        return runs

    def _regions_of(self, step: Step, kind: Unit, place: tuple[int, int, int]) -> list[ByteRuns]:
        arguments = tuple(map(self.merged.number, step.call.arguments))
        key = step.callee, arguments, kind, place
        if key not in self._regions:
            self._regions[key] = None
            self._regions[key] = regions_of(step.callee, arguments, kind, place)
        if (regions := self._regions[key]) is None:
            raise Unknown
        return regions


def _place_of(tensor: SSAValue) -> tuple[Hashable, int]:
    if not isinstance(tensor.owner, model.PlaceOp):
        return tensor, 0
    if (offset := constant_of(tensor.owner.offset)) is None:
        raise Unknown
    return "workspace", offset


def _share_scratch(earlier: Step, later: Step) -> bool:
    """Mix kernels share their group's scratch, and the flags that hand it over."""
    return len(earlier.kinds) == len(later.kinds) == 2


def _in_conflict(earlier: _Runs, later: _Runs) -> Iterator[tuple[Array, Array]]:
    """Sorted runs of the earlier call, each with those of the later one that may not pass them."""
    for (space, writes), runs in earlier.items():
        others = [*later.get((space, True), ()), *(later.get((space, False), ()) if writes else ())]
        if runs and others:
            yield np.array(sorted(runs)), np.array(others)


def _farthest(earlier: _Runs, later: _Runs) -> Reach:
    reach = Reach.CORE
    for runs, others in _in_conflict(earlier, later):
        if _meet_across(runs, others, _GROUP):
            return Reach.CHIP
        if _meet_across(runs, others, _CORE):
            reach = Reach.GROUP
    return reach


def _meet_across(runs: Array, others: Array, column: int) -> bool:
    """Whether two runs overlap that have different owners in this column."""
    return any(
        _overlaps(runs[runs[:, column] == owner], others[others[:, column] != owner]).any()
        for owner in np.unique(runs[:, column])
    )


def _overlaps(runs: Array, others: Array) -> Array:
    """For each of `others`, whether it meets one of `runs`, which are sorted."""
    last = np.searchsorted(runs[:, _START], others[:, _STOP]) - 1
    return (last >= 0) & (np.maximum.accumulate(runs[:, _STOP])[last] > others[:, _START])
