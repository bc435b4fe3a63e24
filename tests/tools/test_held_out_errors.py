"""The errors that `sfumato calibrate -o` reports on families that a fit has not seen."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from sfumato.targets import load_target
from sfumato.tools.calibration.comparison import compare
from sfumato.tools.calibration.measurements import Measurement
from sfumato.tools.calibration.validation import held_out


def measured(board):
    """Sums and transposes, with the times that they take on `board`, as simulated on a 910B2."""
    rows = [
        Measurement(0, "board", op, "fp16", shape, 1)
        for size in (64, 256, 1024)
        for op, shape in (
            ("add", {"n": str(size * size), "nb": "1"}),
            ("transpose", {"dims": f"2x{size}x{size}", "perm": "1x0x2"}),
        )
    ]
    made = compare(Path(), rows, board, [], lambda *_: None)
    rows = [replace(entry.row, duration_us=entry.simulated_us) for entry in made]
    return compare(Path(), rows, load_target("910b2"), [], lambda *_: None)


@pytest.mark.slow
def test_other_families_reveal_a_boards_constants(target_with):
    comparisons = measured(load_target(target_with(launch__base_us=2.5)))
    assert min(abs(entry.error) for entry in comparisons) > 0.1
    assert max(abs(entry.error) for entry in held_out(comparisons, {}, lambda *_: None)) < 0.08


def test_a_familys_own_times_do_not_reach_its_fit():
    comparisons = [
        replace(entry, row=replace(entry.row, duration_us=2 * entry.simulated_us))
        if entry.row.op == "add"
        else entry
        for entry in measured(load_target("910b2"))
    ]
    unseen = held_out(comparisons, {}, lambda *_: None)
    assert [entry.error for entry in unseen if entry.row.op == "add"] == pytest.approx([-0.5] * 3)
    assert all(entry.error > 0.3 for entry in unseen if entry.row.op == "transpose")


def test_both_errors_are_printed_and_named(command, tmp_path):
    lines = [
        "op,dtype,shape,duration_us",
        "add,fp16,n=64 nb=1,2",
        "softmax,fp16,rows=4 cols=8 inner=1,4",
    ]
    (tmp_path / "m.csv").write_text("\n".join(lines))
    arguments = ("sfumato", "calibrate", "m.csv", "--target=910b2", "-o", "t.toml")
    done = command(*arguments, "--json", "r.json")
    assert re.search(r"family +rows +before the fit +in-sample +held out", done.stdout)
    families = json.loads((tmp_path / "r.json").read_text())["families"]
    assert [entry["family"] for entry in families] == ["elementwise", "norm", "all"]
    assert families[-1]["held_out"] > families[-1]["in_sample"]
    assert "no held-out error" in command(*arguments, "--op=add").stdout
