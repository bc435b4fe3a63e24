"""No output replaces an input or a file that nobody named, and a set of files stays whole."""

import contextvars
import csv
import errno
import itertools
import json
import os
import resource
import signal
import stat
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from saved_files import contents, factor_of, scaling_model

import sfumato
from sfumato.api.storage import files
from sfumato.api.tuning.file import read_tuning
from sfumato.tools.exits import reporting_errors

MEASURED = "chip,op,dtype,shape,duration_us\n910B2,add,fp16,n=64 nb=1,2.5\n"


@pytest.fixture
def models(tmp_path):
    onnx.save(scaling_model(1), tmp_path / "m.onnx")
    onnx.save(scaling_model(100), tmp_path / "other.onnx")


@pytest.mark.usefixtures("models")
def test_no_command_replaces_an_input(run, tmp_path):
    onnx.save(
        scaling_model(1), "e.onnx", save_as_external_data=True, location="e.data", size_threshold=0
    )
    np.savez("in.npz", x=np.ones(64, np.float32))
    Path("base.toml").write_text('base = "910b2"')
    Path("t.toml").write_text('base = "base.toml"')
    Path("m.csv").write_text(MEASURED)
    Path("plugin.py").write_text("")
    Path("op.mlir").write_text("// An operation.")
    Path("tuned.json").write_text("{}")
    Path("llama").mkdir()
    for name in ("config.json", "tokenizer.json", "part.bin"):
        Path("llama", name).write_text("{}")
    Path("llama/model.safetensors.index.json").write_text('{"weight_map": {"w": "part.bin"}}')
    os.symlink("m.onnx", "link")
    os.link("m.onnx", "hard")
    assert run("compile m.onnx --target t.toml -o p.mlir")[0] == 0
    before = contents(tmp_path)
    for line in [
        "compile m.onnx -o m.onnx",
        "compile m.onnx -o llama/../m.onnx",
        "compile m.onnx -o link",
        "compile link -o hard",
        "compile e.onnx -o e.data",
        "compile p.mlir -o p.mlir",
        "compile m.onnx --tuning tuned.json -o tuned.json",
        "compile m.onnx --plugin plugin.py -o plugin.py",
        "compile m.onnx --operation Mul=op.mlir -o op.mlir",
        "compile m.onnx --constants in.npz -o in.npz",
        "run m.onnx --json m.onnx",
        "run m.onnx --inputs in.npz --output in.npz",
        "run m.onnx --against other.onnx --html other.onnx",
        "run m.onnx --target t.toml --trace base.toml",
        "run p.mlir --time-only --csv p.weights.safetensors",
        "run p.mlir --json t.toml",
        "run llama --time-only --json llama/part.bin",
        "generate llama --prompt a --json llama/tokenizer.json",
        "compare m.onnx --json m.onnx",
        "tune m.onnx -o m.onnx",
        "sweep m.onnx --target 950,t.toml -o t.toml",
        "conformance --target t.toml -o t.toml",
        "calibrate m.csv --json m.csv",
        "calibrate m.csv --target t.toml -o t.toml",
        "opt p.mlir -o p.mlir",
        "opt p.mlir -o p.weights.safetensors",
        "opt p.mlir -o base.toml",
        "opt p.mlir --plugin plugin.py -o plugin.py",
    ]:
        status, said = run(line)
        assert (status, "would replace the input" in said) == (2, True), f"{line}: {said}"
    assert "two outputs would go to" in run("calibrate m.csv -o x --json ./x")[1]
    assert contents(tmp_path) == before


@pytest.mark.usefixtures("models")
def test_a_program_does_not_replace_what_it_was_made_from(tmp_path, target_with):
    target = target_with()
    program = sfumato.compile(sfumato.load(tmp_path / "m.onnx"), target)
    sfumato.compile(scaling_model(1)).save(tmp_path / "p.mlir")
    stored = sfumato.compile(tmp_path / "p.mlir")
    before = contents(tmp_path)
    for save, path in [
        (program.save, tmp_path / "m.onnx"),
        (program.save, target),
        (stored.save, tmp_path / "p.mlir"),
        (stored.save, tmp_path / "p.weights.safetensors"),
    ]:
        with pytest.raises(sfumato.InputError, match="would replace the input"):
            save(path)
    assert contents(tmp_path) == before


@pytest.mark.usefixtures("models")
def test_weights_replace_only_their_own_earlier_file(run):
    Path("mine.weights.safetensors").write_text("mine")
    os.symlink("mine.weights.safetensors", "linked.weights.safetensors")
    run("compile m.onnx -o k.mlir")
    run("compile m.onnx -o moved.mlir")
    os.rename("moved.mlir", "elsewhere.mlir")
    for name in ("k.txt", "k", "mine.mlir", "linked.mlir", "moved.mlir"):
        assert run(f"compile other.onnx -o {name}")[0] == 0
    assert Path("mine.weights.safetensors").read_text() == "mine"
    assert factor_of("k.mlir") == factor_of("elsewhere.mlir") == 1
    assert factor_of("mine.mlir") == factor_of("linked.mlir") == factor_of("moved.mlir") == 100
    names = set(os.listdir())
    for name in ("k.mlir", "mine.mlir"):
        run(f"compile other.onnx -o {name}")
    assert set(os.listdir()) == names
    assert factor_of("k.mlir") == 100


@pytest.mark.usefixtures("models")
def test_a_plot_replaces_only_its_own_earlier_picture(run):
    Path("t.png").write_text("mine")
    for _ in range(2):
        assert "the plot is in t-2.png" in run("sweep m.onnx -o t.csv")[1]
    assert Path("t.png").read_text() == "mine"
    assert sorted(path.name for path in Path().glob("t*.png")) == ["t-2.png", "t.png"]


@pytest.mark.usefixtures("models")
def test_modes_and_links_are_kept(run):
    run("compile m.onnx -o p.mlir")
    Path("o.npz").touch()
    os.symlink("o.npz", "link.npz")
    modes = {"p.mlir": 0o640, "p.weights.safetensors": 0o604, "o.npz": 0o600}
    for name, mode in modes.items():
        os.chmod(name, mode)
    assert run("compile other.onnx -o p.mlir")[0] == run("run p.mlir -o link.npz")[0] == 0
    assert {name: stat.S_IMODE(os.stat(name).st_mode) for name in modes} == modes
    assert np.load("o.npz").files == ["y"]


@pytest.mark.usefixtures("models")
def test_odd_paths_work_or_are_named(run):
    os.symlink("loop", "loop")
    for name in ("n" * 250 + ".mlir", os.fsdecode(b"\xff.mlir")):
        assert run(f"compile m.onnx -o {name}")[0] == 0
        assert run(f"run {name} --html {name[:-5]}.html")[0] == 0
    for path, reason in (("loop", "symbolic links"), ("n" * 256, "too long")):
        for line in (
            f"run m.onnx -o {path}",
            f"run {path}.onnx/x.mlir",
            f"run m.onnx --inputs {path}",
        ):
            status, said = run(line.replace("loop.onnx", "loop"))
            assert (status, reason in said) == (2, True), f"{line}: {said}"


def test_a_table_with_other_letters_has_a_byte_order_mark(tmp_path):
    files.write_table(tmp_path / "t.csv", [{"name": "é层"}])
    assert (tmp_path / "t.csv").read_bytes() == "\ufeffname\r\né层\r\n".encode()


def test_a_rename_that_fails_undoes_the_others(tmp_path, monkeypatch):
    (tmp_path / "a").write_text("old")
    replace = os.replace

    def failing_for_c(source, destination):
        if destination.name == "c":
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, destination)

    def write_all():
        with files.together():
            for name in "abc":
                files.write_text(tmp_path / name, "new")

    monkeypatch.setattr(os, "replace", failing_for_c)
    with pytest.raises(sfumato.InputError, match="c: No space left"):
        write_all()
    assert contents(tmp_path) == {tmp_path / "a": b"old"}


def in_child(work):
    """Do the work in a copy of this process, and give its exit status or negated signal."""
    child = os.fork()
    if child == 0:
        status = 99
        try:
            status = work()
        finally:
            os._exit(status)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def test_a_file_is_written_although_the_reader_of_the_output_has_gone(tmp_path):
    def work():
        reading, writing = os.pipe()
        os.close(reading)
        sys.stdout = os.fdopen(writing, "w")
        with reporting_errors(), files.tracking():
            files.check_outputs(tmp_path / "f")
            print("a token", flush=True)
            files.write_text(tmp_path / "f", "whole")
        return 0

    assert in_child(work) == 0
    assert (tmp_path / "f").read_text() == "whole"


def killed_at(step, run, line):
    """Run a command, and kill it just before its nth change to the working folder."""

    def work():
        steps = itertools.count()
        folder = os.getcwd()

        def watch(event, arguments):
            is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
            if not is_write and event not in ("os.rename", "os.link", "os.remove", "os.chmod"):
                return
            if os.path.abspath(str(arguments[0])).startswith(folder) and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(watch)
        return run(line)[0]

    return in_child(work)


def with_room_for(size, run, line):
    """Run a command that can write no file of more than `size` bytes."""

    def work():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        return run(line)[0]

    return in_child(work)


def swept():
    assert Path("t.png").read_bytes().endswith(b"IEND\xaeB`\x82")
    return tuple(row["cores"] for row in csv.DictReader(Path("t.csv").read_text().splitlines()))


def tuned():
    assert json.loads(Path("t.json").read_text())["tuned_us"] > 0
    return len(read_tuning(Path("t.json")).trials)


REWRITES = [
    pytest.param("compile m.onnx -o p.mlir", "compile other.onnx -o p.mlir", lambda: factor_of("p.mlir"), 1, 100, id="compile"),
    pytest.param("tune m.onnx --trials 1 -o t.json", "tune m.onnx --trials 2 -o t.json", tuned, 1, 2, id="tune"),
    pytest.param("sweep m.onnx --cores 1 -o t.csv", "sweep m.onnx --cores 2 -o t.csv", swept, ("1",), ("2",), id="sweep", marks=pytest.mark.slow),
]  # fmt: skip


def restore(folder, saved):
    for path in contents(folder):
        path.unlink()
    for path, data in saved.items():
        path.write_bytes(data)


@pytest.mark.usefixtures("models")
@pytest.mark.parametrize(("first", "second", "read", "old", "new"), REWRITES)
def test_a_kill_at_any_write_leaves_the_old_files_or_the_new(
    run, tmp_path, first, second, read, old, new
):
    run(first)
    assert read() == old
    saved = contents(tmp_path)
    outcomes = []
    while killed_at(len(outcomes), run, second) == -signal.SIGKILL:
        outcomes.append(read())
        restore(tmp_path, saved)
    assert read() == new
    assert contents(tmp_path).keys() == saved.keys()
    assert set(outcomes) == {old, new}


@pytest.mark.slow
@pytest.mark.usefixtures("models")
def test_a_save_after_a_killed_one_is_as_safe_and_cleans_up(run, tmp_path):
    onnx.save(scaling_model(7), "third.onnx")
    run("compile m.onnx -o p.mlir")
    saved = contents(tmp_path)
    for step in itertools.count():
        restore(tmp_path, saved)
        killed_at(step, run, "compile other.onnx -o p.mlir")
        if factor_of("p.mlir") == 100:
            break
    between_the_renames = contents(tmp_path)
    assert len(between_the_renames) > len(saved)
    for step in itertools.count():
        restore(tmp_path, between_the_renames)
        status = killed_at(step, run, "compile third.onnx -o p.mlir")
        assert factor_of("p.mlir") in (100, 7)
        if status == 0:
            break
    assert contents(tmp_path).keys() == saved.keys()


@pytest.mark.usefixtures("models")
@pytest.mark.parametrize(("first", "second", "read", "old", "new"), REWRITES)
def test_a_full_disk_leaves_the_old_files(run, tmp_path, first, second, read, old, new):
    run(first)
    saved = contents(tmp_path)
    for size in (0, 400):  # The second lets the weights or the table through.
        assert with_room_for(size, run, second) == 2
        assert contents(tmp_path) == saved
    assert read() == old


def test_a_writer_leaves_the_temporary_files_of_another_alone(tmp_path):
    with files.together():
        files.write_text(tmp_path / "a", "first")
        files.write_text(tmp_path / "b", "first")
        contextvars.Context().run(files.write_text, tmp_path / "b", "second")
    assert contents(tmp_path) == {tmp_path / "a": b"first", tmp_path / "b": b"first"}
