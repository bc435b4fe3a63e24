from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import DictionaryAttr, IntegerAttr, ModuleOp, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...dialects import binding, interface, sizes
from ...dialects.model import RequireOp, ShapeAttr, TensorType
from ...errors import InputError
from ..editing import child_blocks, erase


def parse_dimension(text: str) -> tuple[str, int]:
    name, _, value = text.rpartition("=")
    try:
        if name.strip():
            return name.strip(), int(value)
    except ValueError:
        pass
    raise InputError(f"a dimension is given as NAME=N with a whole number N, not '{text}'")


@dataclass(frozen=True)
class FixDimensionsPass(ModulePass):
    """Replace named dimensions by numbers, as in `graph-fix-dimensions{dims="batch=2","seq=8"}`.

        graph.exp %x : f32[batch, n]   ->   graph.exp %x : f32[2, n]

    A `model.require` that is left with numbers only is checked at once and removed. A dimension
    whose default follows from the fixed ones is fixed too.
    """

    name = "graph-fix-dimensions"

    dims: tuple[str, ...] = ()

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        before, defaults = interface.fixed_dimensions(op), interface.default_dimensions(op)
        given = binding.check_dimension_values(op, dict(map(parse_dimension, self.dims)))
        derived = {name: size for name, size in defaults.items() if not isinstance(size, int)}
        values = binding.with_defaults(derived, given)
        interface.set_default_dimensions(
            op,
            {n: sizes.substitute(size, values) for n, size in defaults.items() if n not in values},
        )

        def fix(attribute: Attribute) -> Attribute:
            if isinstance(attribute, TensorType):
                return TensorType(attribute.element_attr, fix_shape(attribute.shape_attr))
            return fix_shape(attribute) if isinstance(attribute, ShapeAttr) else attribute

        def fix_shape(shape: ShapeAttr) -> ShapeAttr:
            return ShapeAttr(tuple(sizes.substitute(size, values) for size in shape.data))

        function = interface.entry_function(op)
        ports = interface.inputs(function), interface.outputs(function)
        for inner in list(function.walk()):
            if isinstance(inner, RequireOp) and all(
                isinstance(size, int) for size in fix_shape(inner.bounds).data
            ):
                interface.check_requirement(inner, values)
                erase(inner)
                continue
            inner.properties = {key: fix(value) for key, value in inner.properties.items()}
            defined: list[SSAValue] = [a for block in child_blocks(inner) for a in block.args]
            for value in (*defined, *inner.results):
                if (type := fix(value.type)) != value.type:
                    Rewriter.replace_value_with_new_type(value, type)
        interface.set_ports(
            function,
            *(
                [
                    replace(
                        p,
                        type=fix(p.type),
                        limit=p.limit and sizes.substitute(p.limit, values),
                        default=p.default and fix_shape(ShapeAttr(p.default)).data,
                    )
                    for p in side
                ]
                for side in ports
            ),
        )
        fixed = {name: IntegerAttr(value, i64) for name, value in {**before, **values}.items()}
        op.attributes[interface.FIXED] = DictionaryAttr(fixed)
