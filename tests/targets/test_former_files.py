"""Target files of 0.1.0 load, and their former keys keep their meaning.

stored/910b.toml is that release's own. Its writer for `calibrate -o` made stored/calibrated.toml.
"""

import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from paths import STORED

import sfumato
from sfumato.targets import load_target
from sfumato.targets.loader import constants_of, target_text
from sfumato.targets.migration import REPLACEMENTS, current_key

CHIP = "[chip]\ncube_cores = 24\nclock_mhz = 1800"


def chain(folder, *texts):
    """Each file is the base of the next, and 910b2 that of the first. Loads the last."""
    base = "910b2"
    for number, text in enumerate(texts):
        (folder / f"{number}.toml").write_text(f'base = "{base}"\n{text}')
        base = f"{number}.toml"
    return load_target(folder / base)


@pytest.mark.parametrize("name", ["910b.toml", "calibrated.toml"])
def test_a_whole_file_keeps_its_values_and_gets_the_new_defaults(tmp_path, name):
    text = (STORED / name).read_text()
    if name == "910b.toml":
        text = text.replace("[chip]", CHIP)
    (tmp_path / name).write_text(text)
    target = load_target(tmp_path / name)
    constants = constants_of(target)
    written = {
        f"{section}.{key}": entry["value"] if isinstance(entry, dict) else entry
        for section, entries in tomllib.loads(text).items()
        for key, entry in entries.items()
    }
    assert written.keys() >= REPLACEMENTS.keys()
    for key, value in written.items():
        now = constants[current_key(key)][0]
        if key not in REPLACEMENTS:
            assert now == value
        elif key.endswith("_cycles"):
            assert target.cycles_of_ns(now) == pytest.approx(value)
    defaults = constants_of(load_target("910b2"))
    for key in constants.keys() - set(map(current_key, written)):
        assert constants[key] == defaults[key]

    (tmp_path / "again.toml").write_text(target_text(target))
    assert constants_of(load_target(tmp_path / "again.toml")) == constants


def test_a_latency_keeps_its_cycles_at_the_last_files_clock(tmp_path):
    former = "bandwidth.hbm_latency_cycles = 360"
    assert chain(tmp_path, former).bandwidth.hbm_latency_ns == pytest.approx(200)
    slower = chain(tmp_path, former, "chip.clock_mhz = 900")
    assert slower.bandwidth.hbm_latency_ns == pytest.approx(400)


def test_the_last_file_of_a_chain_wins_with_either_key(tmp_path):
    former = "bandwidth.hbm_latency_cycles = 360"
    current = "bandwidth.hbm_latency_ns = 50"
    assert chain(tmp_path, former, current, "").bandwidth.hbm_latency_ns == 50
    assert chain(tmp_path, former, current, former).bandwidth.hbm_latency_ns == pytest.approx(200)


def test_the_releases_own_file_serves_as_a_base(tmp_path):
    shutil.copy(STORED / "910b.toml", tmp_path / "shared.toml")
    (tmp_path / "t.toml").write_text(f'base = "shared.toml"\n{CHIP}')
    transfer = load_target(tmp_path / "t.toml").transfer
    assert transfer.vector_requests_in_flight == load_target().transfer.vector_requests_in_flight
    assert transfer.cube_requests_in_flight == load_target().transfer.cube_requests_in_flight


STREAM = """aicore.kernel vector @k(%x: !aicore.buffer<gm>) {
  %ub = aicore.buffer ub 131072 at 0
  aicore.copy %ub, %x bytes=131072
}
func.func @main(%x: !model.tensor<f32[32768]>) {
  aicore.launch @k(%x) blocks 1
  func.return
}"""


@pytest.mark.parametrize("rate", [10, 20])
def test_half_the_former_miss_rate_takes_twice_as_long(from_text, target_with, rate):
    def loading_us(bytes_per_cycle):
        target = target_with(transfer__miss_bytes_per_cycle=bytes_per_cycle)
        report = from_text(STREAM, target=target).time()
        return report.pipes["mte2"] * report.time_us

    assert loading_us(rate / 2) == pytest.approx(2 * loading_us(rate), rel=0.1)


def test_a_miss_rate_without_latencies_is_not_held_to_one_request(target_with):
    target = target_with(
        transfer__miss_bytes_per_cycle=1e9,
        transfer__gm_to_ub_latency_cycles=0,
        bandwidth__hbm_latency_cycles=0,
    )
    assert load_target(target).transfer.vector_requests_in_flight == 1024


def test_a_bank_span_may_still_be_any_size(target_with):
    assert load_target(target_with(vector__bank_span_bytes=49184)).vector.bank_span_bytes == 49184


def test_stored_ir_may_name_a_former_file(tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    path = tmp_path / "model-aicore.mlir"
    board = tmp_path / "mine.toml"
    board.write_text('base = "910b2"\n[bandwidth]\nhbm_latency_cycles = 9000')
    x = {"x": np.ones((5, 16), np.float32)}
    before = sfumato.compile(path).run(x)
    path.write_text(path.read_text().replace('"910b2"', f'"{board}"'))
    after = sfumato.compile(path).run(x)
    np.testing.assert_array_equal(after.outputs["y"], before.outputs["y"])
    assert after.report.time_us > before.report.time_us + 4


def test_a_key_beside_its_replacement_is_refused(target_with):
    both = target_with(bandwidth__hbm_latency_cycles=1, bandwidth__hbm_latency_ns=1)
    with pytest.raises(sfumato.InputError, match="hbm_latency_ns; give only one of them"):
        load_target(both)


@pytest.mark.parametrize("former", REPLACEMENTS)
def test_a_sweep_refuses_a_former_key_with_its_replacement(run, former):
    shutil.copy(STORED / "attention.mlir", ".")
    message = f"error: --set: {former} has been replaced by {REPLACEMENTS[former]}\n"
    assert run(f"sweep attention.mlir --set {former}=1,2 -o t.csv") == (2, message)
    assert not Path("t.csv").exists()
