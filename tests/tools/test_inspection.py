"""The flags that `sfumato-opt` and `sfumato` share with mlir-opt."""

import re

import pytest
from paths import EXAMPLES

import sfumato
from sfumato.tools.universe import UNIVERSE

MODEL = EXAMPLES / "feed_forward.mlir"
BROKEN = """func.func @main(%x: !model.tensor<f32[4]>) {{
  {above}
  %y = graph.exp %x : f32[{size}] {beside}
  func.return
}}"""


def test_the_printed_pipeline_gives_the_same_program(command, tmp_path):
    (tmp_path / 'a "b".toml').write_text('base = "910b4"')
    options = "--dtype", "f16", "--dim", "tokens=8", "--disable", "early-start"
    done = command(
        "sfumato",
        "compile",
        MODEL,
        "-o",
        "m.mlir",
        "--target",
        'a "b".toml',
        *options,
        "--print-pipeline",
    )
    again = command("sfumato-opt", MODEL, "-p", done.stderr.strip())

    def kernels(text):
        return re.findall(r"(?ms)^  aicore.kernel .*?^  }$", text)

    assert len(kernels(again.stdout)) > 3
    assert kernels(again.stdout) == kernels((tmp_path / "m.mlir").read_text())


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    "words",
    [
        ("sfumato", "compile", MODEL),
        ("sfumato", "run", MODEL, "--dim", "tokens=2", "--time-only"),
        ("sfumato-opt", MODEL, "-p", "default-pipeline"),
    ],
)
def test_the_ir_after_a_pass_runs(command, tmp_path, words):
    done = command(*words, "--print-ir-after", "graph-fuse")
    assert done.stderr.count("graph.fusion") == 3
    assert "schedule" not in done.stderr
    (tmp_path / "fused.mlir").write_text(done.stderr)
    assert sfumato.compile(tmp_path / "fused.mlir").time({"tokens": 2}).launches == 1


def test_a_pass_that_does_not_run_is_refused():
    with pytest.raises(
        sfumato.InputError, match=r"after 'aicore-allocate', which is not in .*graph-fuse"
    ):
        sfumato.compile(MODEL, to="graph", print_ir_after="aicore-allocate")


def test_each_pass_is_timed(capsys):
    sfumato.compile(MODEL, time_passes=True)
    names = [line.split()[-1] for line in capsys.readouterr().err.splitlines()[1:]]
    assert names == [*(step.name for step in sfumato.lowering.default_pipeline()), "total"]


def test_the_list_of_passes(command):
    plugin = EXAMPLES / "tutorials/multiply_by_reciprocal.py"
    listed = command("sfumato-opt", "--list-passes", "--plugin", plugin).stdout
    assert set(re.findall(r"(?m)^\S+", listed)) == {*UNIVERSE.all_passes, "multiply-by-reciprocal"}
    assert "options: exact=true" in listed


@pytest.mark.parametrize(
    ("size", "above", "beside", "complaints"),
    [
        (5, "// expected-error @+1 {{gives the shape [4]}}", "", []),
        (5, "// expected-error@below {{gives}}", "", []),
        (5, "", "// expected-error {{gives}}", []),
        (5, "// expected-error-re @below {{[4], not [{{[0-9]+}}]}}", "", []),
        (4, "", "", []),
        (5, "", "", ["unexpected error: k.mlir:3:3"]),
        (4, "// expected-error @+1 {{gives}}", "", ['k.mlir:2: expected error "gives" was not']),
        (5, "// expected-error @+1 {{takes}}", "", ["unexpected", "not produced on line 3"]),
        (5, "// expected-error @+2 {{gives}}", "", ["unexpected", "not produced on line 4"]),
        (5, "// expected-note @+1 {{gives}}", "", ["unexpected", "expected note"]),
        (5, "// expected-error @+1 {{gives}}", "// expected-error {{gives}}", ["k.mlir:3: exp"]),
    ],
)
def test_each_expectation_is_checked(command, tmp_path, size, above, beside, complaints):
    (tmp_path / "k.mlir").write_text(BROKEN.format(size=size, above=above, beside=beside))
    done = command("sfumato-opt", "k.mlir", "--verify-diagnostics")
    assert done.returncode == (1 if complaints else 0)
    for complaint, line in zip(complaints, done.stderr.splitlines(), strict=True):
        assert complaint in line


def test_a_malformed_expectation_is_refused(command, tmp_path):
    text = BROKEN.format(size=4, above="// expected-error @+1 {gives}", beside="")
    (tmp_path / "k.mlir").write_text(text)
    done = command("sfumato-opt", "k.mlir", "--verify-diagnostics")
    assert (done.returncode, done.stderr[:16]) == (2, "error: k.mlir:2:")
