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

    A `model.require` that is left with numbers only is checked at once and removed.
    """

    name = "graph-fix-dimensions"

    dims: tuple[str, ...] = ()

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        before = interface.fixed_dimensions(op)
        known = sorted({*binding.model_dimensions(op), *before})
        values = binding.check_dimension_values(dict(map(parse_dimension, self.dims)), known)
        binding.check_fixed(before, values)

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
                        p, type=fix(p.type), limit=p.limit and sizes.substitute(p.limit, values)
                    )
                    for p in side
                ]
                for side in ports
            ),
        )
        fixed = {name: IntegerAttr(value, i64) for name, value in {**before, **values}.items()}
        op.attributes[interface.FIXED] = DictionaryAttr(fixed)
