"""Which of a Triton kernel's scalar loads go through the data cache, on both routes."""

import numpy as np
import pytest

import sfumato
from sfumato.dialects import aicore

triton = pytest.importorskip("triton")
tl = triton.language


@triton.jit
def pick_row(index, rows, out):
    columns = tl.arange(0, 16)
    row = tl.load(index)
    tl.store(out + 16 + columns, tl.load(rows + row * 16 + columns))


@pytest.mark.parametrize("compiler", ["sfumato", pytest.param("vendor", marks=pytest.mark.slow)])
@pytest.mark.parametrize("stores_to_the_index", [False, True])
def test_only_an_array_without_stores_is_cached(compiler, stores_to_the_index):
    if compiler == "vendor":
        pytest.importorskip("ascendnpuir")
    rows = np.arange(64, dtype=np.int32)
    index = np.full(32, 2, np.int32)
    out = index if stores_to_the_index else np.zeros(32, np.int32)
    launch = sfumato.simulate(pick_row, compiler=compiler)[(1,)]
    ops = launch.compile(index, rows, out).module.walk()
    loads = [op for op in ops if isinstance(op, aicore.ScalarLoadOp) and not op.reads_own_results]
    assert {load.cached is None for load in loads} == {stores_to_the_index}
    launch(index, rows, out)
    np.testing.assert_array_equal(out[16:], rows[32:48])
