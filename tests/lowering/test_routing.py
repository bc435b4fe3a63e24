"""Top-k, sorting by group and the grouped matmul, against NumPy."""

import numpy as np
import pytest
from graphs import graph_model

import sfumato

EXPERTS, CHOSEN, DEPTH, WIDTH = 12, 3, 64, 48


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def awkward_scores(*shape):
    """Many ties, both infinities and NaN."""
    choices = np.array([-np.inf, -1, -0.0, 0, 0.5, 2, np.inf, np.nan], np.float32)
    return np.random.default_rng(3).choice(choices, shape)


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("kind", ["largest", "smallest"])
@pytest.mark.parametrize(
    ("shape", "axis", "count"),
    [((5, 12), 1, 3), ((3, 130), 1, 130), ((7, 3, 5), 0, 2), ((2, 1500), 1, 4), ((1,), 0, 1)],
)
def test_top_k_takes_the_earlier_of_equal_elements(kind, shape, axis, count):
    x = awkward_scores(*shape)
    kept = [count if a == axis else size for a, size in enumerate(shape)]
    body = f"""%i = graph.top_k %x kind {kind} axis {axis} : i32{kept}
      %y = graph.pick %x, %i axis {axis} : f32{kept}"""
    outputs = sfumato.compile(graph_model({"x": x}, body, "i y")).run({"x": x}).outputs
    keys = np.where(np.isnan(x), np.inf, x)
    order = np.argsort(-keys if kind == "largest" else keys, axis, kind="stable")
    expected = np.take(order, range(count), axis)
    np.testing.assert_array_equal(outputs["i"], expected)
    np.testing.assert_array_equal(outputs["y"], np.take_along_axis(x, expected, axis))


def test_top_k_refuses_a_row_that_turns_out_too_short():
    model = graph_model({"x": "f32[n]"}, "%y = graph.top_k %x kind largest axis 0 : i32[3]")
    program = sfumato.compile(model)
    assert program.run({"x": np.float32([1, 3, 2, 0])}).outputs["y"].tolist() == [1, 2, 0]
    with pytest.raises(sfumato.InputError, match=r"graph\.top_k needs 3 <= n, but n is 2"):
        program.run({"x": np.float32([1, 3])})


def test_sorting_is_stable_where_a_row_repeats_a_group():
    body = """%y = graph.sorted_places %g groups 5 : i32[n, 4]
      %s = graph.group_sizes %g : i32[5]"""
    program = sfumato.compile(graph_model({"g": "i32[n, 4]"}, body, "y s"))
    for rows in (1, 70):
        groups = np.random.default_rng(rows).choice([0, 1, 4], (rows, 4)).astype(np.int32)
        outputs = program.run({"g": groups}).outputs
        places = np.argsort(np.argsort(groups.ravel(), kind="stable"))
        assert outputs["y"].ravel().tolist() == places.tolist()
        assert outputs["s"].tolist() == np.bincount(groups.ravel(), minlength=5).tolist()
    with pytest.raises(sfumato.Fault, match="index 5 is outside an axis of size 5"):
        program.run({"g": np.int32([[0, 5, 1, 1]])})


def mixture(element="f32", experts=EXPERTS, chosen=CHOSEN, depth=DEPTH, width=WIDTH):
    rows = f"{chosen}*t"
    body = f"""%w = model.weight "w" : {element}[{experts}, {width}, {depth}]
      %c = graph.top_k %s kind largest axis 1 : i32[t, {chosen}]
      model.choices %c below {experts}
      %p = graph.sorted_places %c groups {experts} : i32[t, {chosen}]
      %n = graph.group_sizes %c : i32[{experts}]
      %r = graph.place_rows %x, %p : {element}[{rows}, {depth}]
      %m = graph.transpose %w order [0, 2, 1] : {element}[{experts}, {depth}, {width}]
      %z = graph.grouped_matmul %r, %m, %n : f32[{rows}, {width}]
      %y = graph.gather %z, %p axis 0 : f32[t, {chosen}, {width}]"""
    model = graph_model({"x": f"{element}[t, {depth}]", "s": f"f32[t, {experts}]"}, body)
    return sfumato.Model(model.module, {"w": normal(experts, width, depth, seed=1)})


def expected_products(model, x, scores):
    choices = np.argsort(-scores, 1, kind="stable")[:, :CHOSEN]
    return np.einsum("tcnk,tk->tcn", model.weights["w"].astype(np.float64)[choices], x)


@pytest.fixture(scope="module")
def program():
    return sfumato.compile(mixture())


ROUTINGS = {
    "one token": normal(1, EXPERTS),
    "spread": normal(37, EXPERTS),
    "all tied": np.zeros((5, EXPERTS), np.float32),
    "all on the last experts, in several runs": np.tile(np.arange(12, dtype=np.float32), (300, 1)),
    "exactly one run each": np.tile(normal(EXPERTS), (128, 1)),
    "one expert gets none": normal(90, EXPERTS) - 99 * np.eye(EXPERTS, dtype=np.float32)[4],
}


@pytest.mark.parametrize("name", ROUTINGS)
def test_each_token_meets_its_own_experts(program, name):
    scores = ROUTINGS[name]
    x = normal(len(scores), DEPTH, seed=2)
    result = program.run({"x": x, "s": scores}, verify=True)
    assert result.report.launches == 1
    np.testing.assert_allclose(
        result.outputs["y"], expected_products(mixture(), x, scores), atol=1e-4
    )


def test_a_token_has_the_same_bits_in_any_batch(program):
    x, scores = normal(200, DEPTH), normal(200, EXPERTS, seed=4)
    together = program.run({"x": x, "s": scores}).outputs["y"]
    alone = program.run({"x": x[150:151], "s": scores[150:151]}).outputs["y"]
    np.testing.assert_array_equal(alone, together[150:151])


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"dims": {"t": 9}}, 1e-6),
        ({"disable": ["fusion", "superkernel"]}, 1e-6),
        ({"target": "310p", "dtype": "f16"}, 2e-3),
        ({"target": "950", "dtype": "bf16"}, 1e-2),
        ({"quantize": "w8a16"}, 1e-2),
        ({"quantize": "w8a8"}, 2e-2),
        ({"quantize": "w4a16"}, 0.12),
        ({"quantize": "fp8", "target": "950"}, 6e-2),
    ],
    ids=str,
)
def test_other_compilations_agree(options, error):
    model = mixture()
    x, scores = normal(9, DEPTH), normal(9, EXPERTS, seed=5)
    found = sfumato.compile(model, **options).run({"x": x, "s": scores}, verify=True).outputs["y"]
    expected = expected_products(model, x, scores)
    assert np.linalg.norm(found - expected) < error * np.linalg.norm(expected)


@pytest.fixture(scope="module")
def large():
    return sfumato.compile(mixture("f16", experts=32, chosen=2, depth=1024, width=768))


def grouped_kernel(report):
    (kernel,) = (kernel for kernel in report.kernels if "grouped_matmul" in kernel.name)
    return kernel


def test_only_the_chosen_experts_are_read(large):
    matrix_bytes = 2 * 1024 * 768
    for tokens, skew, experts in ((1, 0, 2), (256, 0, 32), (256, 100, 2)):
        report = large.time({"t": tokens}, skew=skew)
        assert report.hbm_bytes == pytest.approx(experts * matrix_bytes, abs=0.8 * matrix_bytes)


def test_work_spreads_over_the_cores_when_few_experts_have_it_all(large):
    assert grouped_kernel(large.time({"t": 1536}, skew=100)).pipes["m"] > 0.6


def test_a_timing_run_draws_its_routing_from_the_seed(large):
    first, again, other = (large.time({"t": 40}, seed=seed) for seed in (1, 1, 2))
    assert first.time_us == again.time_us != other.time_us
    assert "as a balanced router would, from the seed 1" in first.assumptions[0]


@pytest.mark.parametrize("bad", [{"skew": -1}, {"skew": "2"}, {"seed": 1.5}, {"seed": -1}], ids=str)
def test_a_bad_routing_is_refused(large, bad):
    with pytest.raises(sfumato.InputError, match=f"{next(iter(bad))} must be"):
        large.time({"t": 1}, **bad)


@pytest.mark.parametrize(("height", "is_transposed"), [(1, False), (5, True)])
def test_gathered_matrices_are_multiplied_where_they_lie(height, is_transposed):
    gathered = "%e = graph.gather %w, %i axis 0 : f32[n, 128, 128]"
    if is_transposed:
        gathered = """%g = graph.gather %w, %i axis 0 : f32[n, 128, 128]
          %e = graph.transpose %g order [0, 2, 1] : f32[n, 128, 128]"""
    types = {"x": f"f32[n, {height}, 128]", "i": "i64[n]", "w": "f32[6, 128, 128]"}
    model = graph_model(types, f"{gathered}\n%y = graph.matmul %x, %e : f32[n, {height}, 128]")
    program = sfumato.compile(model)
    inputs = {"x": normal(30, height, 128), "i": np.tile([2, -1, 2], 10), "w": normal(6, 128, 128)}
    result = program.run(inputs)
    matrices = inputs["w"].astype(np.float64)[inputs["i"]]
    expected = inputs["x"] @ (matrices.swapaxes(1, 2) if is_transposed else matrices)
    np.testing.assert_allclose(result.outputs["y"], expected, atol=1e-4)
    assert grouped_kernel(result.report).hbm_bytes < 3 * inputs["w"][0].nbytes
    for outside in (6, -7):
        with pytest.raises(sfumato.Fault, match="outside an axis of size 6"):
            program.run({**inputs, "i": np.full(30, outside)})
