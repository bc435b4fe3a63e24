"""Plans attention: its tile, and which core takes which queries and which of their keys."""

import math
from dataclasses import dataclass
from typing import Literal

from ...dialects import graph
from ...dialects.common.emitter import (
    Int,
    bounds,
    ceil_div,
    compute,
    known,
    maximum,
    minimum,
    product,
    round_up,
)
from ...errors import InputError
from ..cost.attention import (
    MIN_SPLIT_KEYS,
    PARTIAL_ROWS,
    SPLITS,
    AttentionTiling,
    SplitCost,
    cycles_per_key,
)
from ..cost.prices import further_kernel_cycles
from ..graph.axis_roles import Roles
from ..graph.space import Node, Space
from .attention_tiles import AttentionTileFinder
from .machine import Machine
from .planner import known_or_auto

_MIN_HEIGHT = 32
_BYPASS_GRAIN = 64
"""Rows that are no multiple of this share too many sectors, which each would fetch anew."""


@dataclass(frozen=True)
class AttentionPlan:
    """A schedule as a launch uses it. Each `Int` is a host value."""

    tiling: AttentionTiling
    row_step: Int
    splits: Int | None
    """None if a tiling kernel works them out, from the lengths of a paged cache."""
    cost: SplitCost
    heads_in_l2: Int
    blocks: Int


class AttentionPlanner:
    def __init__(self, machine: Machine, space: Space, roles: Roles):
        assert roles.chain is not None
        assert space.inner is not None
        self.machine = machine
        self.space = space
        self.chain = roles.chain
        self.outer = roles.outer
        self.needs_both_kinds_of_core = True
        self.key_axis = space.inner
        self.finder = AttentionTileFinder(machine, space, roles.chain)
        host = machine.host
        self.heads = product(host.size(space.extents[axis]) for axis in roles.outer)
        self.queries = host.size(space.extent(roles.rows))
        self.length = host.size(space.extent(self.key_axis))

    def choose(self) -> graph.Schedule:
        # Splitting takes room in UB, so it may call for another tile.
        plan = self._plan(self.finder.best(is_split=False), "auto", "auto")
        if plan.splits != 1:
            plan = self._plan(self.finder.best(is_split=True), "auto", "auto")
        bypasses = self._would_bypass(plan)
        l2 = "auto" if not isinstance(bypasses, int) else "bypass" if bypasses else "keep"
        splits = "auto" if plan.splits is None else known_or_auto(plan.splits)
        step = "whole" if plan.row_step == plan.tiling.rows else "auto"
        return graph.Schedule("attention", (plan.tiling.height, plan.tiling.keys), step, splits, l2)

    def check(self, schedule: graph.Schedule) -> None:
        if schedule.splits != "auto" and schedule.splits > max(SPLITS):
            raise InputError(f"attention has at most {max(SPLITS)} splits, not {schedule.splits}")
        # A tile with one column is taken to be the same for all the keys.
        if schedule.tile[1] == 1 and self.finder.shape.keys != 1:
            raise InputError("a tile of attention needs at least 2 keys")
        self.finder.within(schedule, is_split=schedule.splits != 1)

    def blocks(self, schedule: graph.Schedule) -> int:
        return known(self.plan(schedule).blocks)

    def cycles(self, schedule: graph.Schedule) -> float:
        """Every key counts, although the kernel may skip those that a mask hides."""
        plan = self.plan(schedule)
        cost = plan.cost
        splits = plan.splits or cost.best(self.length, self.length, cost.items)
        cycles = known(cost.attending_cycles(cost.items, self.length, known(splits)))
        if splits == 1:
            return cycles
        further = further_kernel_cycles(self.machine.target, known(cost.cubes), hops=3)
        return cycles + known(cost.joining_cycles()) + further

    def plan(self, schedule: graph.Schedule) -> AttentionPlan:
        tiling = self.finder.within(schedule, is_split=schedule.splits != 1)
        return self._plan(tiling, schedule.step, schedule.splits)

    def bypasses_l2(self, schedule: graph.Schedule, plan: AttentionPlan) -> Int:
        """On the host: 1 if the keys and values bypass L2."""
        if schedule.l2 == "auto":
            return self._would_bypass(plan)
        return int(schedule.l2 == "bypass")

    def lengths(self) -> Node | None:
        """The load of a paged cache's lengths, if it takes a whole tensor."""
        pages = self.space.of_kind("pages")
        if not pages:
            return None
        load = self.space.nodes[self.space.nodes[pages[0]].arguments[0]]
        strides = [stride for _, stride in load.access.terms]
        return load if load.access.offset == 0 and strides in ([], [1]) else None

    def _plan(
        self, tiling: AttentionTiling, step: str, wanted_splits: int | Literal["auto"]
    ) -> AttentionPlan:
        target = self.machine.target
        cores = self.machine.working_cubes
        shape = self.finder.shape
        groups = self.heads * ceil_div(self.finder.group, tiling.stack)
        row_step = self._even_rows(tiling, groups) if step == "auto" else tiling.rows
        items = groups * ceil_div(self.queries, row_step)

        head_bytes = self.length * (shape.depth + shape.width) * shape.element_bytes
        heads_in_l2 = maximum(target.memory.l2_bytes // 4 // maximum(head_bytes, 1), 1)
        height = min(int(bounds(row_step)[0]), shape.queries or 1) * tiling.stack
        all_queries = self.heads * self.finder.group * self.queries
        per_key = round(cycles_per_key(target, shape, height))
        cost = SplitCost(target, per_key, items, all_queries, cores)
        splits = self._splits(cost, wanted_splits)
        blocks = maximum(minimum(items * (splits or max(SPLITS)), cores), 1)
        return AttentionPlan(tiling, row_step, splits, cost, heads_in_l2, blocks)

    def _even_rows(self, tiling: AttentionTiling, groups: Int) -> Int:
        """Rows for as many tiles as fill the last wave, unless they would get too short."""
        cores = self.machine.working_cubes
        tiles = ceil_div(self.queries, tiling.rows)
        wanted = maximum(tiles, ceil_div(tiles * groups, cores) * cores // maximum(groups, 1), 1)
        even = maximum(ceil_div(self.queries, wanted), ceil_div(_MIN_HEIGHT, tiling.stack))
        return minimum(round_up(even, tiling.part_rows), tiling.rows)

    def _splits(self, cost: SplitCost, wanted: int | Literal["auto"]) -> Int | None:
        if wanted == 1:
            return 1
        if wanted != "auto":
            return maximum(minimum(PARTIAL_ROWS // maximum(cost.queries, 1), wanted), 1)
        keys = self.finder.shape.keys
        is_short = keys is not None and keys <= MIN_SPLIT_KEYS
        if is_short or 2 * bounds(cost.queries)[0] > PARTIAL_ROWS:
            return 1
        if self.lengths() is not None:
            return None
        return cost.best(self.length, self.length, cost.items)

    def _would_bypass(self, plan: AttentionPlan) -> Int:
        """Keys and values bypass L2 if they are read once, and would not stay there anyway."""
        shape = self.finder.shape
        grain = math.gcd(shape.depth, shape.width) * shape.element_bytes
        if self.finder.group > plan.tiling.stack or grain % _BYPASS_GRAIN:
            return 0
        nodes = self.space.nodes
        if nodes[self.chain.key].source == nodes[self.chain.value].source:
            return 0
        is_read_once = compute("sle", self.queries, plan.row_step)
        return self.machine.host.select(is_read_once, self.machine.overflows_l2(), 0)
