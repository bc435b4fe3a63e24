"""The fixed wait between two kernels must not be all that keeps a fusion together."""

import pytest

import sfumato


@pytest.mark.parametrize(
    ("name", "dims"),
    [
        ("layer_norm_gelu", {"batch": 1024}),
        ("add_rms_norm", {"tokens": 8192}),
        ("add_rms_norm", {"tokens": 100_000}),
    ],
)
def test_a_norm_of_a_large_tensor_stays_one_kernel(examples, name, dims):
    program = sfumato.compile(examples / f"{name}.mlir", dims=dims, to="graph")
    assert sum(op.name == "graph.fusion" for op in program.module.walk()) == 1
