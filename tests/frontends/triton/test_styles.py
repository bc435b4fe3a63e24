"""Whole kernels, through our route and through the tile dialect's evaluator."""

import numpy as np
import pytest

import sfumato

triton = pytest.importorskip("triton")

from triton_kernels import cases, operation_cases, styles  # noqa: E402

from sfumato.frontends.triton.ttir import is_ascend_triton  # noqa: E402

CASES = [*cases.CASES, *styles.CASES]


@pytest.fixture(params=CASES, ids=str)
def case(request):
    if request.param.name == "causal_attention" and not is_ascend_triton():
        pytest.skip("upstream Triton has dropped block pointers")
    return request.param


def test_it_agrees_with_numpy_and_has_no_race(case):
    assert case.check(sfumato.simulate(case.kernel)).race_check == "clean"


@pytest.mark.skipif(not is_ascend_triton(), reason="some use the vendor's library")
@pytest.mark.quick_cases(6)
@pytest.mark.parametrize("other", operation_cases.OPERATION_CASES, ids=str)
def test_the_cases_of_the_vendors_route_agree_through_ours(other):
    assert other.check(sfumato.simulate(other.kernel)).race_check == "clean"


@pytest.mark.quick_cases(6)
def test_it_is_split_to_fit_a_chip_with_small_memories(case, target_with):
    target = target_with(memory__ub_bytes=32768, memory__l1_bytes=65536, memory__l0c_bytes=16384)
    assert case.check(sfumato.simulate(case.kernel, target=target)).race_check == "clean"


@pytest.mark.quick_cases(4)
@pytest.mark.parametrize("target", ["310p", "950"])
def test_it_runs_on_the_other_chips(case, target):
    arrays = [x for x in case.arguments().values() if isinstance(x, np.ndarray)]
    if target == "310p" and any(x.dtype.name == "bfloat16" for x in arrays):
        pytest.skip("the 310P has no bf16")
    if target == "310p" and case.name == "embedding_bag_backward":
        pytest.skip("the 310P has no atomic store of less than a block")
    assert case.check(sfumato.simulate(case.kernel, target=target)).race_check == "clean"


@pytest.mark.quick_cases(12)
def test_its_tile_ir_prints_parses_and_evaluates(case, tmp_path):
    arguments = case.arguments()
    expected = case.expected(arguments)
    launch = sfumato.simulate(case.kernel)[case.grid]
    (tmp_path / "k.mlir").write_text(str(launch.model(**arguments, **case.constexprs).module))
    inputs, dims = launch.inputs(**arguments, **case.constexprs)
    outputs = sfumato.load(tmp_path / "k.mlir").evaluate(inputs, dims)
    assert len(outputs) == len(expected)
    for name, actual in zip([x for x in arguments if x in expected], outputs.values(), strict=True):
        wanted = np.asarray(expected[name], np.float64).ravel()
        allowed = case.tolerance * np.abs(wanted[np.isfinite(wanted)]).max()
        np.testing.assert_allclose(actual.astype(np.float64), wanted, rtol=0, atol=allowed)
