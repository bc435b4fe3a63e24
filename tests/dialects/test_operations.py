"""What holds for all operations, on the IR of real programs at each level."""

import numpy as np
import pytest
from paths import EXAMPLES, ROOT
from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.transforms.canonicalize import CanonicalizePass
from xdsl.transforms.common_subexpression_elimination import CommonSubexpressionElimination
from xdsl.transforms.dead_code_elimination import DeadCodeElimination

import sfumato
from sfumato.dialects.model import binding
from sfumato.frontends.mlir import parse

PROGRAMS = [
    ("feed_forward.mlir", {"tokens": 40}),
    ("paged_decode.mlir", None),
    ("causal_attention.mlir", {"batch": 1, "tokens": 70}),
    ("parallel_branches.mlir", None),
]


@pytest.mark.parametrize("dialect", ["graph", "tile", "aicore"])
def test_a_users_attribute_prints_and_parses_on_every_operation(dialect):
    module = parse((ROOT / f"tests/filecheck/dialects/{dialect}.mlir").read_text(), "all.mlir")
    ours = [op for op in module.walk() if op.dialect_name() in ("model", dialect)]
    for number, op in enumerate(ours):
        op.attributes["my.tag"] = IntegerAttr(number, i64)
    read_back = parse(str(module), "printed.mlir")
    tags = [
        op.attributes["my.tag"].value.data for op in read_back.walk() if "my.tag" in op.attributes
    ]
    assert tags == list(range(len(ours)))


def test_a_users_attribute_may_stand_before_the_type():
    module = parse("%c = graph.splat 1.0 {my.tag = 1} : f32[]", "k.mlir")
    assert module.body.block.first_op.attributes["my.tag"] == IntegerAttr(1, i64)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "dims"), PROGRAMS)
def test_xdsls_cleanups_keep_the_values_after_every_pass(name, dims):
    cleanups = [CanonicalizePass(), CommonSubexpressionElimination(), DeadCodeElimination()]
    plain = sfumato.compile(EXAMPLES / name)
    cleaned = sfumato.compile(
        EXAMPLES / name, edit_pipeline=lambda steps: [x for s in steps for x in (s, *cleanups)]
    )
    dims = dims or dict.fromkeys(binding.model_dimensions(plain.module), 4)
    inputs = plain.random_inputs(dims)
    outputs = cleaned.run(inputs).outputs
    for output, expected in plain.run(inputs).outputs.items():
        np.testing.assert_array_equal(outputs[output], expected)
