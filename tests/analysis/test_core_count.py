"""A small model leaves cores out, where they would cost more in barriers than they gain."""

from functools import cache

import numpy as np
import pytest
from onnx_models import make_model, node, normal, reference

import sfumato


@cache
def layers():
    nodes = [
        step
        for n in range(3)
        for step in (node("MatMul", f"x{n} w", f"p{n}"), node("Softmax", f"p{n}", f"x{n + 1}"))
    ]
    return make_model(nodes, {"x0": (np.float32, ["rows", 256])}, {"w": normal(256, 256)}, ["x3"])


def widest(report):
    return max(kernel.blocks for kernel in report.kernels if kernel.unit == "cube")


@pytest.mark.parametrize("target", ["910b2", "950"])
@pytest.mark.quick_cases(1)
def test_each_launch_takes_the_cores_that_its_sizes_are_worth(target):
    cores = sfumato.targets.load_target(target).chip.cube_cores
    chosen, full = (sfumato.compile(layers(), target, cores=n) for n in (None, cores))
    few, many = {"rows": 32}, {"rows": 9216}
    assert widest(chosen.time(few)) < widest(full.time(few))
    assert chosen.time(few).time_us < full.time(few).time_us
    assert widest(chosen.time(many)) == cores
    assert chosen.time(many).time_us == pytest.approx(full.time(many).time_us, rel=0.01)


def test_the_count_keeps_the_values():
    chosen, full = (sfumato.compile(layers(), cores=n) for n in (None, 24))
    for rows in (1, 64, 333, 700):
        x = {"x0": normal(rows, 256)}
        result = chosen.run(x)
        assert result.report.race_check == "clean"
        np.testing.assert_allclose(result.outputs["x3"], reference(layers(), x)["x3"], atol=1e-4)
        np.testing.assert_array_equal(result.outputs["x3"], full.run(x).outputs["x3"])


def test_cores_that_cost_nothing_all_work(target_with):
    free = target_with(sync__all_core_signal_us=0, launch__mix_per_block_us=0)
    few = {"rows": 64}
    assert widest(sfumato.compile(layers(), free).time(few)) == widest(
        sfumato.compile(layers(), free, cores=24).time(few)
    )
