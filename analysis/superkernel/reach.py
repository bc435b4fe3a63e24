"""How far apart the cores are that must be ordered between two sub-kernels."""

from collections.abc import Hashable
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


_Runs: TypeAlias = dict[tuple[Hashable, bool], list[tuple[int, int, int, int]]]
"""For each address space and for whether it is written: start, stop, core and group."""


class Reaches:
    def __init__(self, merged: SuperKernel, sharers: int):
        self.merged = merged
        self.sharers = sharers
        self.footprints = {step: merged.footprint(step) for step in merged.steps}
        self._regions: dict[Hashable, list[ByteRuns] | None] = {}

    def between(self, earlier: Step, later: Step) -> Reach:
        a = self.footprints[earlier]
        b = self.footprints[later]
        pairs = [(x, y) for x in a.touched for y in b.touched if x in a.writes or y in b.writes]
        contested = {x for pair in pairs if may_share_bytes(*pair) for x in pair}
        # Mix kernels share their group's scratch, and the flags that hand it over.
        minimum = Reach.GROUP if len(earlier.kinds) == len(later.kinds) == 2 else Reach.CORE
        try:
            # Two groups are enough to show most dependences that cross the chip.
            for groups in (2, None) if contested else ():
                runs = (self._runs(step, contested, groups) for step in (earlier, later))
                if (found := _farthest(*runs)) is Reach.CHIP or groups is None:
                    return max(found, minimum)
        except Unknown:
            return Reach.CHIP
        return minimum

    def _runs(self, step: Step, tensors: set[SSAValue], groups: int | None) -> _Runs:
        merged = self.merged
        runs: dict[tuple[Hashable, bool], list[tuple[int, int, int, int]]] = {}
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
                owner = 2 * on_chip + (kind is Unit.VECTOR), on_chip // sharers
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


def _farthest(earlier: _Runs, later: _Runs) -> Reach:
    reach = Reach.CORE
    for (space, writes), runs in earlier.items():
        others = [*later.get((space, True), ()), *(later.get((space, False), ()) if writes else ())]
        if others and _meet_across(np.array(sorted(runs)), np.array(others), 3):
            return Reach.CHIP
        if others and _meet_across(np.array(sorted(runs)), np.array(others), 2):
            reach = Reach.GROUP
    return reach


def _meet_across(runs: Array, others: Array, column: int) -> bool:
    """Whether two runs overlap that have different owners in this column."""
    for owner in np.unique(runs[:, column]):
        own = runs[runs[:, column] == owner]
        foreign = others[others[:, column] != owner]
        last = np.searchsorted(own[:, 0], foreign[:, 1]) - 1
        if ((last >= 0) & (np.maximum.accumulate(own[:, 1])[last] > foreign[:, 0])).any():
            return True
    return False
