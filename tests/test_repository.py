"""The package and the generated docs keep up with the code."""

import importlib
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest
from paths import ROOT

import sfumato
from sfumato.targets import BUILT_IN, load_target
from sfumato.tools.reference import reference
from sfumato.tools.universe import UNIVERSE

FOLDERS = (
    "analysis",
    "api",
    "dialects",
    "frontends",
    "lowering",
    "passes",
    "runtime",
    "targets",
    "tools",
)


def test_the_package_list_is_complete():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {
        path.parent.relative_to(ROOT) for name in FOLDERS for path in (ROOT / name).rglob("*.py")
    }
    assert set(listed) == {"sfumato", *(".".join(("sfumato", *folder.parts)) for folder in found)}


@pytest.mark.slow
def test_a_wheel_works_outside_the_checkout(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build")
    )
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, source],
        check=True,
        capture_output=True,
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    script = (
        "import sfumato, sys; sfumato.compile(sys.argv[1], target='910b4'); "
        "from sfumato.tools.calibration import tutorial; tutorial.add_kernel(1, 8, 8); "
        "print(sfumato.lowering.__file__)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, ROOT / "examples/feed_forward.mlir"],
        cwd=tmp_path / "site",
        capture_output=True,
        text=True,
    )
    assert done.stdout.startswith(str(tmp_path)), done.stderr


def test_every_pass_is_registered_and_has_a_lit_test():
    exported = [
        getattr(m, name)
        for m in (sfumato.passes, sfumato.lowering)
        for name in m.__all__
        if name.endswith("Pass")
    ]
    registered = {name: load() for name, load in UNIVERSE.all_passes.items()}
    assert all(step.name == name for name, step in registered.items())
    assert set(exported) == {
        step
        for name, step in registered.items()
        if name not in ("default-pipeline", "convert-stablehlo-to-graph")
    }
    tested = {path.stem for path in (ROOT / "tests/filecheck").rglob("*.mlir")}
    assert set(UNIVERSE.all_passes) <= tested


def test_the_reference_is_current():
    assert (ROOT / "docs/reference.md").read_text() == reference(), "run `make docs`"


def test_every_measured_constant_names_its_source():
    for name in BUILT_IN:
        for key, origin in load_target(name).provenance.items():
            assert origin.source or origin.basis == "assumed", key


def test_the_public_names_exist():
    rows = re.findall(
        r"(?m)^\| `(sfumato[.a-z]*)` \| (.*) \|$", (ROOT / "docs/using.md").read_text()
    )
    listed = {module: set(re.findall(r"`(\w+)`", names)) for module, names in rows}
    for module, names in listed.items():
        assert names <= set(importlib.import_module(module).__all__)
    for module in (sfumato.passes, sfumato.lowering, sfumato.analysis):
        assert listed[module.__name__] == set(module.__all__)


def test_the_docs_link_to_files_that_exist():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\((?!http)([-\w./]+)[)#]", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name}: {link}"
