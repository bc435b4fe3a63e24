from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeVar, cast

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerAttr, ModuleOp, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from ...analysis.graph.fusions import fusions_of, trace_fusion
from ...dialects import graph
from ...dialects.common import sizes
from ...dialects.common.diagnostics import error_at
from ...dialects.common.dimensions import parse_dimensions
from ...dialects.common.sizes import Size
from ...dialects.common.traversal import child_blocks, walk
from ...dialects.model import RequireOp, ShapeAttr, TensorType, binding, interface, tensor_type
from ...dialects.model.interface import Port
from ...errors import InputError
from .inline_fusions import inline

_Attribute = TypeVar("_Attribute", bound=Attribute)


@dataclass(frozen=True)
class FixDimensionsPass(ModulePass):
    """Replace named dimensions by numbers, as in `graph-fix-dimensions{dims="batch=2","seq=8"}`.

        graph.exp %x : f32[batch, n]   ->   graph.exp %x : f32[2, n]

    A `model.require` that is left with numbers only is checked at once and removed. A dimension
    whose default follows from the fixed ones is fixed too. A `graph.fusion` in which a tensor
    becomes empty is undone, so that `graph-fold` can remove that tensor.
    A fusion keeps its schedule, unless a size of 1 changes what the sides of its tile mean.
    """

    name = "graph-fix-dimensions"

    dims: tuple[str, ...] = ()

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        before = interface.fixed_dimensions(op)
        defaults = interface.default_dimensions(op)
        given = binding.check_dimension_values(op, parse_dimensions(self.dims))
        derived = {name: size for name, size in defaults.items() if not isinstance(size, int)}
        values = binding.with_defaults(derived, given)
        interface.set_default_dimensions(
            op,
            {n: sizes.substitute(size, values) for n, size in defaults.items() if n not in values},
        )

        for function in interface.functions(op):
            _fix(function, values)
        fixed = {name: IntegerAttr(value, i64) for name, value in {**before, **values}.items()}
        op.attributes[interface.FIXED] = DictionaryAttr(fixed)


def _fix(function: func.FuncOp, values: Mapping[str, int]) -> None:
    def fixed(port: Port) -> Port:
        return replace(
            port,
            type=_substituted(port.type, values),
            limit=port.limit and sizes.substitute(port.limit, values),
            default=port.default and _substituted(ShapeAttr(port.default), values).data,
        )

    inputs = interface.inputs(function)
    outputs = interface.outputs(function)
    scheduled = {x: _tile_meaning(x) for x in fusions_of(function) if x.schedule is not None}
    for inner in walk(function):
        if isinstance(inner, RequireOp) and all(
            isinstance(size, int) for size in _substituted(inner.bounds, values).data
        ):
            interface.check_requirement(inner, values)
            Rewriter.erase_op(inner)
            continue
        try:
            substitute_sizes(inner, values)
        except VerifyException as error:
            raise error_at(inner, str(error)) from None
    for fusion, meaning in scheduled.items():
        if _tile_meaning(fusion) != meaning:
            fusion.schedule = None
    for inner in list(function.body.ops):
        if isinstance(inner, graph.FusionOp) and _has_empty_tensor(inner):
            inline(inner)
    interface.set_ports(function, list(map(fixed, inputs)), list(map(fixed, outputs)))


def _tile_meaning(fusion: graph.FusionOp) -> list[tuple[str, bool, bool]] | None:
    """For each space: its kind, and whether a tile's rows and its columns are reduced."""
    try:
        traced = trace_fusion(fusion)
    except InputError:  # `graph-fuse` will group these operations anew.
        return None
    return [
        (space.kind, space.inner == roles.rows, space.inner == roles.columns)
        for space, roles in zip(traced.spaces, traced.roles, strict=True)
    ]


def _has_empty_tensor(fusion: graph.FusionOp) -> bool:
    values = (value for op in fusion.body.ops for value in (*op.operands, *op.results))
    return any(tensor_type(value).count == 0 for value in values)


def _substituted(attribute: _Attribute, dimensions: Mapping[str, Size]) -> _Attribute:
    if isinstance(attribute, TensorType):
        shape = _substituted(attribute.shape_attr, dimensions)
        return cast(_Attribute, TensorType(attribute.element_attr, shape))
    if isinstance(attribute, ShapeAttr):
        shape = ShapeAttr(tuple(sizes.substitute(size, dimensions) for size in attribute.data))
        return cast(_Attribute, shape)
    if isa(attribute, ArrayAttr[ShapeAttr]):
        return cast(_Attribute, ArrayAttr(_substituted(shape, dimensions) for shape in attribute))
    return attribute


def substitute_sizes(op: Operation, dimensions: Mapping[str, Size]) -> None:
    """In its properties, and in the types of the values that it defines."""
    op.properties = {key: _substituted(value, dimensions) for key, value in op.properties.items()}
    defined: list[SSAValue] = [a for block in child_blocks(op) for a in block.args]
    for value in (*defined, *op.results):
        if (type := _substituted(value.type, dimensions)) != value.type:
            Rewriter.replace_value_with_new_type(value, type)
