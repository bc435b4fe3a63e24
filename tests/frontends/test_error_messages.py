"""Errors in IR text, passes and files name their cause."""

import json
from pathlib import Path

import dask.system
import onnx
import pytest
from saved_files import scaling_model

import sfumato
from sfumato.api.studies.cluster import default_worker_count

REORDERING = """
from xdsl.dialects import func
from xdsl.passes import ModulePass

class Reorder(ModulePass):
    name = "reorder"

    def apply(self, ctx, op):
        block = next(x for x in op.ops if isinstance(x, func.FuncOp)).body.block
        first = block.first_op
        first.detach()
        block.insert_op_before(first, block.last_op)

def pipeline(steps):
    return [Reorder(), *steps]
"""


def test_a_pass_that_breaks_the_ir_is_named(run, examples):
    Path("p.py").write_text(REORDERING)
    Path("k.mlir").write_text((examples / "feed_forward.mlir").read_text())
    for line in ("compile k.mlir --plugin p.py -o o.mlir", "opt k.mlir --plugin p.py -p reorder"):
        status, said = run(line)
        assert status == 2
        assert "the pass 'reorder' left invalid IR" in said
        assert "graph.add uses a value before it is defined" in said


def test_a_parse_error_shows_its_line(run):
    Path("k.mlir").write_text(
        "func.func @main(%n: index) {\n  scf.for %k = 0 to %n step %n {\n  }\n}"
    )
    for line in ("run k.mlir", "opt k.mlir"):
        assert run(line)[1].splitlines() == [
            "error: k.mlir:2:16: expected a value here, not the number 0; define one first, as in `%c0 = arith.constant 0 : index`",
            "    scf.for %k = 0 to %n step %n {",
            "                 ^",
        ]


def test_a_printer_of_xdsl_that_cannot_take_the_ir(run, examples):
    status, said = run(f"opt {examples / 'softmax.mlir'} -t llvm")
    assert (status, said[:36]) == (2, "error: cannot print this IR as llvm:")


def edit_best(**choice):
    document = json.loads(Path("t.json").read_text())
    document["best"]["kernels"] = {"mul": choice}
    Path("t.json").write_text(json.dumps(document))


def test_an_edited_best_is_timed_as_a_trial(run):
    onnx.save(scaling_model(1), "m.onnx")
    tune = "tune m.onnx --trials 1 -o t.json"
    run(tune)
    edit_best(tile=[1, 8], cores=1)
    edited_us = sfumato.compile("m.onnx", tuning="t.json").time().time_us
    assert f"{edited_us:.2f} us simulated, kept as trial 2" in run(tune)[1]
    default, edited = json.loads(Path("t.json").read_text())["trials"]
    assert edited["choices"]["kernels"]["mul"]["tile"] == [1, 8]
    assert edited["time_us"] == edited_us > default["time_us"]
    for choice, cause in [
        ({"tile": [1, 2, 3]}, "cannot time its edited 'best'"),
        ({"tiles": [1, 8]}, "best.kernels.mul.tiles is unknown"),
        ({"cores": 0}, "best.kernels.mul.cores must be 1 or more"),
    ]:
        edit_best(**choice)
        before = Path("t.json").read_text()
        assert cause in run(tune)[1]
        assert Path("t.json").read_text() == before


@pytest.mark.parametrize(("quota", "jobs", "workers"), [(1, 32, 1), (5, 32, 5), (5, 3, 3)])
def test_workers_keep_to_the_processors_that_dask_may_use(monkeypatch, quota, jobs, workers):
    monkeypatch.setattr(dask.system, "CPU_COUNT", quota)
    assert default_worker_count(jobs) == workers
