"""Runs a script with the package as it was at some commit, in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def tree_at(commit, folder):
    """A folder that holds the package `sfumato`. Without a commit, that is this checkout."""
    tree = Path(folder) / (commit or "now")
    tree.mkdir()
    if commit is None:
        (tree / "sfumato").symlink_to(ROOT)
        return tree
    (tree / "sfumato").mkdir()
    archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", tree / "sfumato"], input=archive, check=True)
    return tree


def output_of(script, tree, *arguments):
    command = [sys.executable, "-c", script, *arguments]
    environment = {**os.environ, "PYTHONPATH": str(tree)}
    return subprocess.check_output(command, cwd=tree, env=environment, text=True)
