"""Turns attention's sums into its results, at once or after joining a split context."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import SSAValue

from ....analysis.cost.attention import PARTIAL_ROWS
from ....analysis.graph.attention import Chain
from ....analysis.graph.space import Space
from ....dialects.common.elements import Element
from ....dialects.common.emitter import Int, bounds, compute
from ..frame import Frame
from ..kernel import KernelBuilder
from ..partial_reductions import across_rows, power, weighted_sum


@dataclass(frozen=True)
class PartialResult:
    """For some queries: the weighted values and the weights' total, both against `peak`."""

    values: SSAValue
    peak: SSAValue | None
    total: SSAValue | None


@dataclass(frozen=True)
class Results:
    kernel: KernelBuilder
    space: Space
    chain: Chain
    outer: Sequence[int]
    splits: Int

    def deliver(self, frame: Frame, sums: PartialResult, split: Int) -> None:
        """`frame` spans the sums' rows and columns."""
        is_whole = compute("eq", self.splits, 1) if bounds(self.splits)[0] <= 1 else 0
        self.kernel.body.branch(
            is_whole,
            lambda: self._finish(frame.at({}), sums),
            lambda: self._save(frame, sums, split),
        )

    def _finish(self, frame: Frame, sums: PartialResult) -> None:
        chain = self.chain
        f = frame.build.apply
        one = factor = frame.build.splat(1, Element.F32)
        total = sums.total
        if chain.powers is not None and sums.peak is not None:
            frame.values[chain.powers.peak] = sums.peak
            if chain.powers.shift != chain.powers.peak:
                factor = power(frame, sums.peak, frame.value(chain.powers.shift, Element.F32))
        if total is not None:
            scaled = total if factor is one else f("mul", total, factor)
            frame.values.update(dict.fromkeys(chain.totals, scaled))
        for function, node in chain.weights.factors:
            factor = f(function, factor, frame.value(node, Element.F32))
        values = sums.values if factor is one else f("mul", sums.values, factor)
        if chain.weights.drops_nan and total is not None:
            share = f("mul", total, factor)
            values = f("where", f("equal", share, share), values, frame.build.splat(0, Element.F32))
        frame.values[chain.product] = values
        frame.store_all(self.space.stores)

    def _entry(self, frame: Frame, split: Int) -> Int:
        """Partial sums lie as `[heads, splits, queries]`."""
        entry: Int = 0
        for axis in (*self.outer, self.chain.stack):
            entry = entry * self.kernel.size(self.space.extent(axis)) + frame.position.get(axis, 0)
        return (entry * self.splits + split) * self._queries + frame.position.get(
            self.chain.rows, 0
        )

    @property
    def _queries(self) -> Int:
        return self.kernel.size(self.space.extent(self.chain.rows))

    def _views(self, frame: Frame, entry: Int, step: Int) -> list[SSAValue]:
        """The values, the peaks and the totals of every `step`-th entry from this one on."""
        width = frame.shape[1]
        partials = self.kernel.partials
        columns = (
            partials(PARTIAL_ROWS * (width + k) + entry, (PARTIAL_ROWS, 1), (step, 1))
            for k in (0, 1)
        )
        return [partials(entry * width, (PARTIAL_ROWS, width), (step * width, 1)), *columns]

    def _save(self, frame: Frame, sums: PartialResult, split: Int) -> None:
        views = self._views(frame, self._entry(frame, split), 1)
        for value, view in zip((sums.values, sums.peak, sums.total), views, strict=True):
            if value is not None:
                frame.build.store(value, view, (0, 0))

    def join(self, max_splits: int) -> None:
        """The second kernel, with one work item for each query."""
        kernel = self.kernel
        space = self.space
        chain = self.chain
        axes = [*self.outer, chain.stack, chain.rows]
        width = kernel.size(space.extent(chain.columns))
        assert isinstance(width, int)
        height = self.splits if isinstance(self.splits, int) else max_splits

        def join_each() -> None:
            with kernel.body.grid(
                [kernel.size(space.extent(axis)) for axis in axes], [1] * len(axes)
            ) as at:
                position = dict(zip(axes, at, strict=True))
                frame = Frame(
                    kernel, space, (chain.rows, chain.columns), (1, width), (1, width), position
                )
                views = self._views(frame, self._entry(frame, 0), self._queries)
                fold = across_rows(frame)

                def read(index: int, columns: int) -> SSAValue:
                    return frame.build.load(
                        views[index], (0, 0), (height, columns), (self.splits, columns)
                    )

                parts = [read(0, width), *([read(2, 1)] if chain.totals else [])]
                peak = None
                if chain.powers is None:
                    joined = [fold("sum", [part]) for part in parts]
                else:
                    peaks = read(1, 1)
                    peak = fold("max", [peaks])
                    factors = [power(frame, peaks, peak)]
                    joined = [weighted_sum(frame, [part], factors, fold) for part in parts]
                self._finish(
                    frame, PartialResult(joined[0], peak, joined[1] if chain.totals else None)
                )

        kernel.body.branch(compute("sgt", self.splits, 1), join_each)
