"""Random kernels give NumPy's values, on the 910B and on a chip that must split every block."""

from functools import partial

import pytest
from triton_kernels.random_programs import check_random_kernel

import sfumato

pytest.importorskip("triton")


@pytest.mark.quick_cases(8)
@pytest.mark.parametrize("seed", [*range(60), 510, 651, 735])
def test_a_random_kernel(seed, tmp_path, target_with):
    target = target_with(memory__ub_bytes=32768, memory__l0c_bytes=16384) if seed % 3 == 0 else None
    check_random_kernel(seed, tmp_path, partial(sfumato.simulate, target=target))
