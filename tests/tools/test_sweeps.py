"""`sfumato sweep`, on a local cluster and on a scheduler with workers of its own."""

import csv
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import distributed
import pytest

import sfumato
from sfumato.api.studies import cluster

BIN = Path(sys.executable).parent
PLUGIN = """
import os, pathlib, time

def pipeline(passes):
    if "STALL" in os.environ:
        pathlib.Path("stalled").touch()
        time.sleep(600)
    return passes
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.fixture
def started(tmp_path):
    """Starts a command in a folder of its own."""
    processes = []

    def start(folder, name, *arguments, **environment):
        (tmp_path / folder).mkdir(exist_ok=True)
        process = subprocess.Popen(
            [BIN / name, *map(str, arguments)],
            cwd=tmp_path / folder,
            env={"PATH": str(BIN), "HOME": str(tmp_path), **environment},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        processes.append(process)
        return process

    yield start
    for process in processes:
        process.kill()
        process.wait()


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_local_table(
    examples, command, started, tmp_path, target_with
):
    (tmp_path / "stall.py").write_text(PLUGIN)
    chip, source = target_with(chip__cube_cores=4).name, examples / "bias_gelu.mlir"
    grid = [
        "sweep",
        source,
        "--dim",
        "rows=8,600,99999999999",
        "--target",
        f"910b4,{chip}",
        "--plugin",
        "stall.py",
    ]
    grid += ["--switch", "double-buffer", "--set", "bandwidth.hbm_read_gb_per_s=0.1x,1430"]
    local = command("sfumato", *grid, "-o", "local.csv")
    assert (local.returncode, local.stderr) == (0, "")
    assert (tmp_path / "local.png").read_bytes().startswith(b"\x89PNG")
    rows = list(csv.DictReader((tmp_path / "local.csv").open(newline="")))
    assert len(rows) == 24
    assert all(("global memory" in row["error"]) == (len(row["rows"]) > 3) for row in rows)
    slow = target_with(chip__cube_cores=4, bandwidth__hbm_read_gb_per_s=143)
    expected = sfumato.compile(source, slow, disable=["double-buffer"]).time({"rows": 600})
    (row,) = [x for x in rows if list(x.values())[:4] == ["600", chip, "off", "143.0"]]
    assert float(row["time_us"]) == pytest.approx(expected.time_us, abs=1e-6)

    port = free_port()
    address, quiet = f"tcp://127.0.0.1:{port}", ["--host", "127.0.0.1", "--no-dashboard"]
    started("s", "dask", "scheduler", "--port", port, "--dashboard-address", "127.0.0.1:0", *quiet)
    worker = ["dask", "worker", address, "--nthreads", 1, "--no-nanny", *quiet]
    doomed, _ = started("a", *worker, STALL="1"), started("b", *worker)
    with distributed.Client(address, timeout=120) as client:
        client.wait_for_workers(2, timeout=120)
    sweep = started(".", "sfumato", *grid, "--scheduler", address, "-o", "remote.csv")
    wait_for((tmp_path / "a/stalled").exists)
    assert sweep.poll() is None
    doomed.kill()
    assert sweep.wait(180) == 0
    assert (tmp_path / "remote.csv").read_bytes() == (tmp_path / "local.csv").read_bytes()


@pytest.mark.slow
def test_ctrl_c_ends_a_search_quietly_and_keeps_its_trials(examples, tmp_path):
    search = [BIN / "sfumato", "tune", examples / "feed_forward.mlir", "--dim", "tokens=8"]
    process = subprocess.Popen(
        [*search, "--trials", "9999", "--workers", "1", "-o", "t.json"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_for((tmp_path / "t.json").exists)
    os.killpg(process.pid, signal.SIGINT)
    assert b"Traceback" not in process.communicate(timeout=120)[1]
    assert process.returncode == 130
    assert [path.name for path in tmp_path.iterdir()] == ["t.json"]
    assert sfumato.compile(search[2], tuning=tmp_path / "t.json").time({"tokens": 8}).launches == 1


@pytest.mark.parametrize("kind", ["closed", "silent", "malformed"])
def test_a_scheduler_that_does_not_answer(monkeypatch, kind):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = {"closed": free_port(), "silent": server.getsockname()[1], "malformed": "x"}[kind]
        message = f"cannot reach the scheduler at 127.0.0.1:{port}"
        with pytest.raises(sfumato.InputError, match=message):
            cluster.connect(f"127.0.0.1:{port}", None, 1).__enter__()


def test_a_scheduler_without_workers(monkeypatch):
    monkeypatch.setattr(cluster, "PATIENCE_SECONDS", 0.3)
    empty = distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with empty, pytest.raises(sfumato.InputError, match="has had no worker"):
        cluster.connect(empty.scheduler_address, "auto", 1).__enter__()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"dim": ["rows"]}, "takes NAME=VALUE,VALUE"),
        ({"dim": ["rows=1,two"]}, "not 'rows=two'"),
        ({"set": ["memory.l2_byte=1"]}, "is memory.l2_bytes meant"),
        ({"switch": ["speed"]}, "the switches are"),
        ({"dim": [f"{name}={','.join(map(str, range(30)))}" for name in "abc"]}, "27000 points"),
    ],
)
def test_a_bad_grid_is_refused_before_any_work(run, examples, given, message):
    flags = " ".join(f"--{name} {value}" for name, values in given.items() for value in values)
    status, output = run(f"sweep {examples}/softmax.mlir {flags} -o t.csv")
    assert status == 2
    assert message in output
