"""The published kernels are real programs: at a small size they are right, legal and free of races."""

import subprocess
import sys

import numpy as np
import pytest
from onnx_models import normal
from paths import ROOT

from sfumato.tools.calibration.published import FOLDER, cases


def each_case(family):
    chosen = [case for case in cases().values() if case.family == family]
    return pytest.mark.parametrize("case", chosen, ids=lambda case: case.name)


def run(case, **inputs):
    result = case.program().run(inputs)
    assert result.report.race_check == "clean"
    assert result.report.warnings == []
    (output,) = result.outputs.values()
    return output


def halves(*shape, seed=0):
    return normal(*shape, dtype=np.float16, seed=seed)


@each_case("bank_conflict_ub")
def test_the_repeated_add(case):
    x = normal(4096, seed=0)
    y = normal(4096, seed=1)
    z = run(case.resized(adds=2), x=x, y=y)
    if case.dims.get("broadcast"):
        x = np.tile(x[:512].reshape(64, 8), 8).ravel()
    is_in_place = case.dims["y_at"] == case.dims["z_at"]
    np.testing.assert_array_equal(z, x + (x + y) if is_in_place else x + y)


@each_case("quant_group_matmul")
def test_the_grouped_matmul(case):
    """The groups differ in size, and the first one's items do not go evenly round the blocks."""
    group_rows = np.array([128, 0, 256])
    n = 2048
    random = np.random.default_rng(0)
    x = random.integers(-8, 8, (384, 1024), np.int8)
    w = random.integers(-8, 8, (3, 1024, n), np.int8)
    column_scales = random.uniform(0.01, 0.05, (3, n)).astype(np.float32)
    row_scales = random.uniform(0.01, 0.05, 384).astype(np.float32)
    y = run(
        case.resized(groups=3, m=128, n=n, blocks=3),
        x=x,
        w=w.reshape(3, 1024, n // 32, 32).transpose(0, 2, 1, 3),
        column_scales=column_scales,
        row_scales=row_scales,
        group_rows=group_rows,
    )
    parts = np.split(x.astype(np.float64), group_rows.cumsum()[:-1])
    products = [part @ w[group] * column_scales[group] for group, part in enumerate(parts)]
    scaled = np.concatenate(products) * row_scales[:, None]
    np.testing.assert_allclose(y, scaled / (1 + np.exp(-1.702 * scaled)), rtol=1e-3, atol=1e-6)


def test_the_pto_gemm():
    a = halves(512, 768)
    b = halves(1024, 768, seed=1)
    c = run(cases()["pto_gemm/1536"].resized(m=512, n=1024, k=768, down=2, across=2), a=a, b=b)
    np.testing.assert_allclose(c, a.astype(np.float64) @ b.T.astype(np.float64), atol=1e-3)


@each_case("data_copy")
def test_the_copies_read_each_tile_in_their_order(case):
    cores = 3
    bands = min(case.dims.get("bands", 1), cores)
    tile_rows = min(case.dims["tile_rows"], 16)
    tile_columns = min(case.dims["tile_columns"], 256)
    x = halves(cores * 2 * tile_rows, 2 * tile_columns)
    small = case.resized(rows=len(x), columns=2 * tile_columns, cores=cores, bands=bands, keep=1)
    small = small.resized(tile_rows=tile_rows, tile_columns=tile_columns)
    if case.file == "data_copy_l1.mlir":
        kept = run(small, x=x, identity=np.eye(16, dtype=np.float16))
        run_length = 16
    else:
        kept = run(small, x=x)
        run_length = tile_columns
    in_tiles = x.reshape(cores, 2, tile_rows, -1, run_length).transpose(0, 1, 3, 2, 4)
    first_bands = np.zeros(cores, int) if case.dims.get("in_step") else np.arange(cores)
    order = (first_bands[:, None] + np.arange(bands)) % cores
    np.testing.assert_array_equal(kept, in_tiles[order].ravel())


@each_case("bank_conflict_nd2nz")
def test_the_conversion_to_nz(case):
    x = halves(400, 512)
    z = run(case.resized(rows=400, columns=512, down=2, across=2), x=x)
    np.testing.assert_array_equal(z, x.reshape(400, 32, 16).transpose(1, 0, 2))


@each_case("gelu")
def test_the_gelu(case):
    x = normal(13, 8192)
    y = run(case.resized(rows=13, down=2), x=x)
    x = x.astype(np.float64)
    expected = x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
    np.testing.assert_allclose(y, expected, atol=1e-5)


@each_case("add_tutorial")
def test_the_add_tutorial(case):
    x = halves(100, 20000)
    y = halves(100, 20000, seed=1)
    np.testing.assert_array_equal(run(case.resized(rows=100, columns=20000), x=x, y=y), x + y)


@each_case("matmul_tutorial")
def test_the_matmul_tutorial(case):
    """The last tile of a row is narrow enough for its mmads to need barriers."""
    a = halves(1024, 1024)
    b = halves(524, 1024, seed=1)
    c = run(case.resized(m=1024, n=524, k=1024), a=a, b=b)
    expected = a.astype(np.float64) @ b.T.astype(np.float64)
    np.testing.assert_allclose(c, expected, rtol=1e-3, atol=1e-3)


def test_only_the_last_matmul_has_unit_flags():
    assert "per_block" in str(cases()["matmul_tutorial/8"].program().module)
    assert "per_block" not in str(cases()["matmul_tutorial/7"].program().module)


def test_the_manifest_agrees_with_itself_and_its_folder():
    assert {case.file for case in cases().values()} == {path.name for path in FOLDER.glob("*.mlir")}
    for case in cases().values():
        assert all(0 < busy_us < case.time_us for busy_us in case.busy_us.values())
        for name in case.improves_on:
            assert case.time_us < cases()[f"{case.family}/{name}"].time_us


def test_a_baseline_leaves_the_time_of_the_loop():
    case = cases()["bank_conflict_ub/none"]
    assert case.resized(adds=10).simulate().time_us == pytest.approx(
        case.simulate().time_us / 100, rel=0.02
    )


def test_busy_times_are_means_over_the_cores_at_work():
    small = {"groups": 1, "m": 256, "n": 1024, "blocks": 24}
    one = cases()["quant_group_matmul/one_vector"].resized(**small).simulate().busy_us
    two = cases()["quant_group_matmul/two_vectors"].resized(**small).simulate().busy_us
    assert one["aiv_vec"] == pytest.approx(2 * two["aiv_vec"])
    assert one["aic_mac"] == pytest.approx(two["aic_mac"])


def test_the_benchmark_prints_cases_pipes_and_steps():
    command = [sys.executable, ROOT / "benchmarks/published.py", "bank_conflict_nd2nz/*"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "bank_conflict_nd2nz/pitch_144 -> pitch_145" in printed
    assert "aiv_mte3" in printed
    assert "of 1 steps" in printed
