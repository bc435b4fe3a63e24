"""Matrix products. The cube loads plain operands itself, and the vector cores hand it the rest."""

from collections.abc import Sequence
from dataclasses import replace

from xdsl.ir import SSAValue

from ....dialects import aicore
from ....dialects.common.elements import Element
from ....dialects.common.emitter import Int, compute
from ..blocks.nodes import (
    INTEGER,
    Dot,
    Load,
    Node,
    Reduce,
    Scope,
    Variable,
    conjuncts,
    is_applied,
    reachable,
)
from ..blocks.statements import Store
from .accesses import Access, strides_for
from .context import Context
from .held import InWorkspace, OnCube, shared_workspace
from .windows import Span, Window, largest_divisor, restricted, wide_sizes

_MAX_SIDE = 512
_MIN_DEPTH = 16
_ROWS, _COLUMNS = range(2)
_POINT = Span(0, 1)


def _matrix_shape(window: Window) -> tuple[int, int]:
    return window.get(-2, _POINT).size, window.get(-1, _POINT).size


def _matrix_axes(window: Window) -> tuple[int | None, int | None]:
    wide = wide_sizes(window)
    return -2 if -2 in wide else None, -1 if -1 in wide else None


def _stored_element(operand: Node) -> Element:
    return Element.I8 if operand.element is INTEGER else operand.element


class Cube:
    def __init__(self, context: Context):
        self.context = context
        self.emit = context.emit

    def share_of(self, node: Node | Store) -> dict[int, Span]:
        return self.context.share_of(node, of_one_core=False)

    def _result_sizes(self, window: Window) -> dict[int, int]:
        rows, columns = _matrix_shape(window)
        columns = largest_divisor(columns, _MAX_SIDE)
        rows = largest_divisor(
            rows, min(self.context.limits.sum_elements // max(columns, 16), _MAX_SIDE)
        )
        return {axis: {-2: rows, -1: columns}.get(axis, 1) for axis in wide_sizes(window)}

    def fits(self, dot: Dot) -> bool:
        share = self.share_of(dot)
        return self._result_sizes(share) == wide_sizes(share)

    def can_carry(self, dot: Dot, scope: Scope) -> bool:
        """Whether a loop's sums can stay in L0C. All its trips must add to the same elements."""
        for operand, summed in zip(dot.operands, (-1, -2), strict=True):
            if isinstance(operand, Load):
                conditions = conjuncts(self.context.accesses.simplified(operand).mask)
                cutting = (x for x in conditions if x.shape.keys() - {summed})
                if any(x.scope.depth >= scope.depth for x in cutting):
                    return False
        return self.fits(dot)

    def zeros(self, dot: Dot, window: Window) -> SSAValue:
        return self.emit.splat(0, dot.element, _matrix_shape(window))

    def multiply(self, dot: Dot, window: Window, sums: SSAValue, may_be_cut: bool = True) -> OnCube:
        """Add a window of the product to the sums. With `may_be_cut`, masks shorten the result."""
        a, b = dot.operands
        length = a.shape.get(-1, 1)
        bytes_each = sum(_matrix_shape(window)) * _stored_element(a).size_bytes
        step = largest_divisor(
            length, max(self.context.limits.operand_bytes // bytes_each, _MIN_DEPTH)
        )
        extents: dict[int, Int] = {}

        def add(start: Int, carried: Sequence[SSAValue]) -> list[SSAValue]:
            span = Span(start, step)
            of_a = {**window, -1: span}
            of_b = {**window, -2: span}
            if isinstance(b, Load) and not isinstance(a, Load):
                # Load b first, so that it need not wait for the vector cores to compute a.
                self._staged(a)
                self._operand(b, of_b, _ROWS, may_be_cut)
            left, left_extents = self._operand(a, of_a, _COLUMNS, may_be_cut)
            right, right_extents = self._operand(b, of_b, _ROWS, may_be_cut)
            extents[-2] = left_extents[_ROWS]
            extents[-1] = right_extents[_COLUMNS]
            self.emit.location = dot.location
            return [self.emit.matmul(left, right, carried[0])]

        (result,) = self.emit.carry(0, length, step, [sums], add)
        sizes = wide_sizes(window)
        return OnCube(
            result, window, {x: extents[x] for x in extents if extents[x] != sizes.get(x, 1)}
        )

    def _operand(
        self, node: Node, window: Window, summed_side: int, may_be_cut: bool
    ) -> tuple[SSAValue, Sequence[Int]]:
        """The load into L1, and how many of its rows and columns are not masked out."""
        context = self.context
        own = restricted(window, node.shape)
        shape = _matrix_shape(own)
        axes = _matrix_axes(own)
        access = self._plain_access(node, own)
        kept_side = 1 - summed_side
        if (
            access
            and not may_be_cut
            and access.shape(axes, context, summed_side)[kept_side] != shape[kept_side]
        ):
            access = None
        staged = self._staged(node) if access is None else None

        def load() -> tuple[SSAValue, Sequence[Int]]:
            extents: Sequence[Int] = shape
            if staged is not None:
                view = staged.view(context, own, axes)
            else:
                assert access is not None
                extents = access.shape(axes, context, summed_side)
                view = self._view(access, extents)
            return self.emit.load(view, [0, 0], shape), extents

        return context.once(("operand", summed_side, access is None), node, own, load)

    def _view(self, access: Access, extents: Sequence[Int]) -> SSAValue:
        address = self.context.accesses.addresses(access, access.window)
        strides = strides_for(address, _matrix_axes(access.window))
        return self.context.view(access.pointer, address.value, extents, strides)

    def _plain_access(self, node: Node, window: Window) -> Access | None:
        """None unless the cube can load the node as it lies in its array."""
        if not isinstance(node, Load) or node.memory.element is not _stored_element(node):
            return None
        if node.other != 0 and conjuncts(node.mask):
            return None
        accesses = self.context.accesses
        access = accesses.describe(accesses.simplified(node), window)
        address = accesses.addresses(access, window)
        strides = strides_for(address, _matrix_axes(window))
        return access if not address.runs and 1 in strides and 0 not in strides else None

    def _staged(self, node: Node) -> InWorkspace:
        context = self.context
        share = self.share_of(node)

        def stage() -> InWorkspace:
            workspace = shared_workspace(context, _stored_element(node), share)
            window = self._window_to_stage(node)
            if window is None:
                is_first = compute("eq", context.core, 0)
                self.emit.branch(is_first, lambda: context.tiles.write(node, workspace, share))
            else:
                context.tiles.write(node, workspace, window)
            return workspace

        return context.once("staged", node, share, stage)

    def _window_to_stage(self, node: Node) -> Window | None:
        """What this vector core writes, or None if the first one writes it all."""
        context = self.context
        window = context.share_of(node)
        if context.is_shared_by_cores(node):
            return window
        is_held = any(isinstance(x, Variable | Dot | Reduce) and x.shape for x in reachable([node]))
        axis, size = next(iter(wide_sizes(window).items()), (0, 1))
        if is_held or size % context.cores or size == 1:
            return None
        size //= context.cores
        return {**window, axis: Span(window[axis].start + context.core * size, size)}

    def handed_over(self, node: Dot | Variable) -> InWorkspace:
        """Moves a product, or a loop's sums, to where the vector cores can load it."""
        context = self.context
        share = self.share_of(node)

        def store(workspace: InWorkspace, sums: OnCube) -> None:
            view = workspace.view(context, sums.window, _matrix_axes(sums.window))
            self.emit.store(sums.value, view, [0, 0])

        def hand_over() -> InWorkspace:
            if isinstance(node, Dot) and not self.fits(node):
                return self._in_several_steps(node)
            sums = self._sums(node)
            workspace = shared_workspace(context, node.element, share)
            store(workspace, sums)
            return replace(workspace, extents=sums.extents)

        return context.once("handed over", node, share, hand_over)

    def _in_several_steps(self, dot: Dot) -> InWorkspace:
        """Each step must fill its window, so a masked operand goes by the vector cores."""
        context = self.context
        share = self.share_of(dot)
        workspace = shared_workspace(context, dot.element, share)
        with context.each_window(share, self._result_sizes(share)) as window:
            sums = self.multiply(dot, window, self.zeros(dot, window), may_be_cut=False)
            self.emit.store(
                sums.value, workspace.view(context, window, _matrix_axes(window)), [0, 0]
            )
        return workspace

    def _sums(self, node: Node) -> OnCube:
        if isinstance(node, Dot):
            share = self.share_of(node)
            return self.multiply(node, share, self.zeros(node, share))
        held = self.context.held[node]
        assert isinstance(held, OnCube)
        return held

    def store_directly(self, store: Store) -> bool:
        """Let the cube store its own result, if the vector cores would only convert it."""
        context = self.context
        node = store.value.operands[0] if is_applied(store.value, "cast") else store.value
        is_product = isinstance(node, Dot) and self.fits(node)
        if not (is_product or isinstance(context.held.get(node), OnCube)):
            return False
        is_whole = node.shape == store.shape and all(
            x in context.axes.of(store).values() for x in context.parts
        )
        if not is_whole or (node.element, store.memory.element) not in aicore.FixpipeOp.TYPES:
            return False
        share = self.share_of(store)
        access = context.accesses.describe(store, share)
        address = context.accesses.addresses(access, share)
        axes = _matrix_axes(share)
        if address.runs or strides_for(address, axes)[1] != 1:
            return False
        sums = self._sums(node)
        if any(access.extents.get(x) is not extent for x, extent in sums.extents.items()):
            return False
        self.emit.location = store.location
        value = self.emit.cast(sums.value, store.memory.element)
        self.emit.store(value, self._view(access, access.shape(axes, context)), [0, 0])
        return True
