"""A Fault says what kind it is and where, as fields."""

import pickle
import re

import numpy as np
import pytest

import sfumato
from sfumato.dialects import aicore


def without(program, *kinds):
    module = program.module.clone()
    for op in [op for op in module.walk() if isinstance(op, kinds)]:
        op.parent_block().erase_op(op)
    return sfumato.compile(sfumato.Model(module, program.weights), pipeline=[])


@pytest.mark.parametrize(
    ("dropped", "kind", "count"),
    [
        ((aicore.SetFlagOp, aicore.WaitFlagOp), "race", 2),
        ((aicore.SetFlagOp,), "deadlock", None),
    ],
)
@pytest.mark.parametrize("with_values", [True, False])
def test_a_fault_has_its_kind_and_places(examples, dropped, kind, count, with_values):
    program = without(sfumato.compile(examples / "bias_gelu.mlir"), *dropped)
    dims = {"rows": 64}
    inputs = program.random_inputs(dims)
    with pytest.raises(sfumato.Fault) as caught:
        program.run(inputs) if with_values else program.time(dims, check=True)
    fault = pickle.loads(pickle.dumps(caught.value))  # As it comes back from a worker.
    assert fault.kind == kind
    assert list(fault.places) == re.findall(r"(?m)^(\S+:\d+:\d+): aicore", str(fault))
    assert len(fault.places) == count if count else fault.places


def test_a_bad_index_names_its_node():
    build = sfumato.ModelBuilder()
    table = build.input("table", "f32", [10, 64])
    rows = build.input("rows", "i32", [2])
    with build.node("lookup"):
        model = build.finish(y=build.gather(table, rows, 0))
    with pytest.raises(sfumato.Fault) as caught:
        sfumato.compile(model).run({"table": np.zeros((10, 64)), "rows": np.array([1, 10])})
    assert (caught.value.kind, caught.value.places) == ("bad index", ("node 'lookup'",))


def test_a_checked_timing_run_has_the_same_time(examples):
    program = sfumato.compile(examples / "feed_forward.mlir")
    plain = program.time({"tokens": 40})
    checked = program.time({"tokens": 40}, check=True)
    assert (plain.race_check, checked.race_check) == ("skipped", "clean")
    assert checked.time_us == plain.time_us
