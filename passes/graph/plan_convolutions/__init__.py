from dataclasses import dataclass
from functools import cache, partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ....analysis.graph.convolutions import Stencil, match_convolution, match_stencil
from ....analysis.graph.stencils import halo, phases
from ....analysis.module_target import cube_cores_of, target_of
from ....analysis.planning.convolutions import Form, Layer, cheapest_form
from ....dialects import graph
from ....dialects.common.editing import inserter_before, remove_dead_code, replace_by
from ....dialects.graph.builder import GraphBuilder, element_of
from ....dialects.graph.images import window_settings
from ....dialects.model import TensorType, interface, is_plain_weight
from .rewrites import convolved, image_of

_FEWEST_CHANNELS = 2
_WIDEST_STENCIL = 32
"""The positions along a line are unrolled."""
_LONGEST_HALO = 64


@dataclass(frozen=True)
class PlanConvolutionsPass(ModulePass):
    """Let kernels read an image's windows where it lies, without a padded copy or one of windows.

        graph.concat (zeros), graph.windows, graph.matmul   ->   graph.convolve
        graph.concat (zeros), graph.windows, graph.reduce   ->   graph.stencil

    It takes windows over one or two axes of fixed sizes, with the channels last. Margins of zeros,
    or of -inf for a maximum, become the new operation's padding. For a convolution, the cost model
    chooses among four forms, and `form` forces one:

    - `direct`: the cube's image-to-column load forms the windows.
    - `lines`: a copy joins the positions along each line into channels, and the cube's load does
      the rest. That suits an image of a few channels, which would leave its blocks mostly empty.
    - `columns`: the same with the positions down each column. It suits such an image if its
      channels come first, since the copy that puts them last can do the joining.
    - `copied`: it stays as it is. That suits small images, since a tile then spans several.

    A forced form that the chip cannot run gives `copied`. A named batch is tried at 1, 8 and 64.
    A stencil needs 2 channels or more, of two bytes or more. Along a line, its window may have 32
    positions, which reach at most 64 steps ahead. Pooling along one axis whose windows need no
    padding stays a reduction.
    """

    name = "graph-plan-convolutions"

    form: Form | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op)
        choose = cache(partial(cheapest_form, target, cube_cores_of(op, target), self.form))
        for function in interface.functions(op):
            for inner in list(function.body.ops):
                build = GraphBuilder(inserter_before(inner), inner.location)
                result = None
                if isinstance(inner, graph.MatmulOp) and (found := match_convolution(inner)):
                    layer = Layer.of(found, element_of(inner.lhs), is_plain_weight(inner.rhs))
                    if (form := choose(layer)) != "copied":
                        result = convolved(inner, found, form, build)
                elif isinstance(inner, graph.ReduceOp) and (stencil := match_stencil(inner)):
                    result = _as_stencil(inner, stencil, build)
                if result is not None:
                    assert isinstance(inner, graph.GraphOp)
                    replace_by(inner, build.add(graph.ReshapeOp([result], inner.type)))
            remove_dead_code(function.body.block)


def _as_stencil(op: graph.ReduceOp, stencil: Stencil, build: GraphBuilder) -> SSAValue | None:
    windows = stencil.windows
    is_plain_reduction = windows.down.size == 1 and not windows.is_padded
    if (
        windows.channels < _FEWEST_CHANNELS
        or windows.across.window > _WIDEST_STENCIL
        or max(map(halo, phases(windows.across).values())) > _LONGEST_HALO
        or element_of(windows.source).size_bytes == 1
        or (is_plain_reduction and stencil.weights is None)
    ):
        return None
    operands = [image_of(windows, build)]
    if stencil.weights is not None:
        operands.append(build.reshape(stencil.weights, (windows.positions, windows.channels)))
    type = TensorType.of(op.type.element, windows.result_shape(windows.channels))
    settings = window_settings((windows.down, windows.across))
    return build.add(graph.StencilOp(operands, type, kind=op.kind.data, **settings))
