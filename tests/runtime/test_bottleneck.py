"""A report says what bounds the run."""

import csv
import re
from pathlib import Path
from typing import get_args

import pytest

from sfumato.runtime.reports.report import Bottleneck
from sfumato.runtime.reports.summary import _BOTTLENECKS
from sfumato.targets.loader import KEY_TYPES

FEW_REQUESTS = 32
"""Given here, so that the tests do not depend on the fitted number."""


def matmul(m, n, k):
    a, b, y = (f"!model.tensor<f16{shape}>" for shape in ([m, k], [k, n], [m, n]))
    return f"""func.func @main(%a: {a}, %b: {b}) -> {y} {{
      %y = graph.matmul %a, %b : f16[{m}, {n}]
      func.return %y : {y}
    }}"""


STREAMING = matmul(16, 10240, 4096)


def faster_910b4(folder, factor, requests=FEW_REQUESTS):
    path = folder / f"hbm{factor}-{requests}.toml"
    path.write_text(
        f'base = "910b4"\nbandwidth.hbm_read_gb_per_s = {745 * factor}\n'
        f"bandwidth.hbm_write_gb_per_s = {457 * factor}\n"
        f"transfer.cube_requests_in_flight = {requests}"
    )
    return path


def test_a_faster_hbm_helps_until_the_requests_in_flight_run_out(from_text, tmp_path):
    profiles = [
        from_text(STREAMING, target=faster_910b4(tmp_path, factor)).profile()
        for factor in (1, 2, 4, 8)
    ]
    once, twice, fourfold, eightfold = (profile.report for profile in profiles)
    assert twice.time_us < 0.85 * once.time_us
    assert eightfold.time_us > 0.9 * fourfold.time_us
    assert (once.bottleneck, profiles[0].advice[0].bound) == ("hbm", "hbm")
    assert once.bottleneck_share > 0.85
    assert fourfold.bottleneck == eightfold.bottleneck == "requests-in-flight"
    (advice,) = profiles[-1].advice
    assert advice.bound == "requests-in-flight"
    assert f"{advice.share:.0%}" in advice.finding
    assert "transfer.cube_requests_in_flight" in advice.remedy

    more = from_text(STREAMING, target=faster_910b4(tmp_path, 8, requests=256)).time()
    assert more.time_us < 0.75 * eightfold.time_us
    assert more.bottleneck != "requests-in-flight"


@pytest.mark.parametrize(
    ("bottleneck", "changes"),
    [
        ("hbm", {"bandwidth__hbm_read_gb_per_s": 50}),
        ("l2", {"bandwidth__l2_gb_per_s": 200}),
        ("m", {"cube__f16_macs_per_cycle": 256}),
        ("mte1", {"transfer__l1_to_l0a_bytes_per_cycle": 8}),
        ("mte2", {"transfer__nd2nz_bytes_per_cycle": 4, "transfer__gm_to_l1_bytes_per_cycle": 4}),
        ("fix", {"transfer__l0c_to_gm_bytes_per_cycle": 0.25}),
        ("waiting", {"launch__base_us": 500}),
    ],
)
def test_a_slowed_resource_becomes_the_bottleneck(from_text, target_with, bottleneck, changes):
    report = from_text(matmul(1024, 1024, 1024), target=target_with(**changes)).time()
    assert report.bottleneck == bottleneck
    assert 0.5 < report.bottleneck_share <= 1


def test_loads_that_hide_behind_the_cube_are_not_the_bottleneck(from_text):
    assert from_text(matmul(4096, 4096, 4096)).time().bottleneck == "m"


def test_run_and_sweep_show_it(run, tmp_path):
    Path("m.mlir").write_text(STREAMING)
    _, output = run(f"run m.mlir --time-only --target {faster_910b4(tmp_path, 8)}")
    assert re.search(r"bottleneck +requests-in-flight: HBM has room, .* \d+% of the time", output)
    assert "depends on transfer.cube_requests_in_flight" in output

    target = faster_910b4(tmp_path, 1)
    _, output = run(
        f"sweep m.mlir --target {target} --set bandwidth.hbm_read_gb_per_s=1x,8x -o t.csv"
    )
    assert re.search(r"hbm \d+% +clean *\n.*requests-in-flight \d+%", output)
    rows = csv.DictReader(Path("t.csv").read_text().splitlines())
    assert [row["bottleneck"] for row in rows] == ["hbm", "requests-in-flight"]


def test_each_bottleneck_has_a_sentence_with_constants_that_exist():
    assert set(_BOTTLENECKS) == set(get_args(Bottleneck))
    for _, constants in _BOTTLENECKS.values():
        for name in re.findall(r"\w+\.[\w*]+", constants):
            pattern = name.replace("*", ".*").replace("TYPE", "f16")
            assert any(re.fullmatch(pattern, key) for key in KEY_TYPES), name
