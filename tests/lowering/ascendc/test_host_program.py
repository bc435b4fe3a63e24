"""The host program compares and prints, and `calibrate` reads what it prints."""

import csv
import json

import numpy as np
import pytest
from onnx_models import parse

import sfumato
from sfumato.dialects.model import interface

MODEL = """(float[n, 8] x) => (float[n, 8] y, int64[n] best) {
    y = Log(x)
    best = ArgMax<axis = 1, keepdims = 0>(x)
}"""
X = np.array([[1, 2, 3, 0, -1, 5, 1e-3, 4], [9, 8, 7, 6, 5, 4, 3, 2]], np.float32)


@pytest.fixture
def trip(trip_of, request):
    trip = trip_of(sfumato.compile(parse(MODEL), dtype=getattr(request, "param", "f16")))
    trip.emit(inputs={"x": X})
    trip.build()
    return trip


def run_with(trip, results):
    """The recorder hands these bytes to the host program, as if the chip had computed them."""
    for number, result in enumerate(results):
        (trip.work / f"result_{number}.bin").write_bytes(result)
    return trip.run_host()


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("trip", ["bf16", "f16", "f32"], indirect=True)
def test_it_tells_right_outputs_from_wrong_ones(trip):
    (logarithms, best), _ = trip.read_back()
    dtype = interface.outputs(interface.entry_function(trip.program.module))[0].type.element.dtype
    assert run_with(trip, [logarithms, best]).returncode == 0

    def with_element(index, change):
        values = np.frombuffer(logarithms, dtype).copy()
        values[index] = change(float(values[index]))
        return run_with(trip, [values.tobytes(), best])

    assert with_element(1, lambda x: x + 0.004).returncode == 0
    for index, change in (
        (1, lambda x: x + 0.5),
        (1, lambda x: np.nan),
        (3, abs),
        (4, lambda x: 0),
    ):
        done = with_element(index, change)
        assert (done.returncode, done.stdout) == (1, "")
        assert 'output "y" DIFFERS' in done.stderr
    assert 'output "best" DIFFERS' in run_with(trip, [logarithms, bytes(len(best))]).stderr


def test_calibrate_reads_its_times(trip, run, tmp_path):
    done = run_with(trip, trip.read_back()[0])
    (row,) = csv.DictReader(done.stdout.splitlines())
    assert (row["shape"], row["duration_us"]) == ("n=2", "25.00")
    (tmp_path / "measured.csv").write_text(done.stdout)
    assert run("calibrate measured.csv --json rows.json")[0] == 0
    (entry,) = json.loads((tmp_path / "rows.json").read_text())["rows"]
    assert entry["simulated_us"] == pytest.approx(float(row["simulated_us"]), abs=0.01)

    (tmp_path / "measured.csv").write_text(done.stdout.replace("n=2", "n=3"))
    status, text = run("calibrate measured.csv")
    assert status == 2
    assert "measured.csv:2: the sample in" in text

    (tmp_path / "measured.csv").write_text(done.stdout)
    sfumato.compile(parse(MODEL), disable="fusion").emit(trip.emitted, {"x": X})
    assert "another program than" in " ".join(run("calibrate measured.csv")[1].split())


def test_it_refuses_data_that_is_not_its_own(trip):
    listing = trip.emitted / "data.txt"
    (trip.emitted / "inputs.bin").write_bytes(b"short")
    assert "inputs.bin is missing, or shorter" in trip.run_host().stderr
    listing.write_text(listing.read_text().replace("program ", "program 0"))
    done = trip.run_host()
    assert done.returncode == 2
    assert "belongs to another program" in done.stderr
