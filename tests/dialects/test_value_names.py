import pytest
from xdsl.dialects.builtin import ModuleOp

from sfumato.dialects import model
from sfumato.dialects.common.elements import Element
from sfumato.dialects.common.value_names import name_of, set_name
from sfumato.frontends.mlir import parse

NAMES = ["y", "/layer.0/Add_output_0", "onnx::MatMul_12", "123", "a-b$c%41", "层 é", "x_1_2", "_7"]


@pytest.mark.parametrize("name", NAMES)
def test_a_name_survives_printing_and_parsing_even_if_two_values_have_it(name):
    ops = [model.AllocOp(model.TensorType.of(Element.F32, [1])) for _ in range(2)]
    for op in ops:
        set_name(op.result, name)
    parsed = parse(str(ModuleOp(ops)), "k.mlir")
    assert [name_of(op.result) for op in parsed.ops] == [name, name]
