"""The wall time of `plan` and `test-pass`, and how well a plan agrees with `run`.

It prints the figures of docs/planning.md and docs/testing-a-pass.md. `plan` or `test-pass` as an
argument runs only that part.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"
CONFIG = EXAMPLES / "configs/llama-3-8b"
PROMPT, NEW = 1024, 128


def sfumato(*words):
    """The command's exit status, its wall time and its errors."""
    start = time.perf_counter()
    program = Path(sys.executable).with_name("sfumato")
    done = subprocess.run([program, *map(str, words)], capture_output=True, text=True)
    print(done.stdout if words[0] != "run" else "", end="")
    return done.returncode, time.perf_counter() - start, done.stderr


def run(folder, batch, seq, past, mode="--time-only"):
    dims = [
        f"--dim={name}={size}" for name, size in (("batch", batch), ("seq", seq), ("past", past))
    ]
    status, seconds, errors = sfumato("run", CONFIG, mode, *dims, "--json", folder / "r.json")
    return errors if status else json.loads((folder / "r.json").read_text())["time_us"], seconds


def plan(folder):
    sizes = ["--prompt-tokens", PROMPT, "--new-tokens", NEW, "--max-us-per-token", 30000]
    _, seconds, errors = sfumato("plan", CONFIG, *sizes, "--json", folder / "p.json")
    print(f"{errors}plan took {seconds:.0f} s")
    rows = {row["batch"]: row for row in json.loads((folder / "p.json").read_text())["rows"]}
    for batch in (1, 64):
        error = rows[batch]["time_per_token_us"] / run(folder, batch, 1, PROMPT + NEW // 2)[0] - 1
        print(f"time for each token at batch {batch}: {error:+.2%} from run --time-only")
    error = rows[1]["time_to_first_token_us"] / run(folder, 1, PROMPT, 0)[0] - 1
    print(f"time to the first token at batch 1: {error:+.2%} from run --time-only")
    largest = rows[1]["largest_batch"]
    for batch in (largest, largest + 1):
        outcome, seconds = run(folder, batch, 1, PROMPT + NEW - 1, "--extrapolate")
        print(f"batch {batch}, after {seconds:.1f} s: {outcome}")


def test_pass(folder):
    plugin = EXAMPLES / "tutorials/multiply_by_reciprocal.py"
    status, seconds, errors = sfumato("test-pass", "--plugin", plugin, "-o", folder)
    print(f"{errors}test-pass took {seconds:.0f} s, and exited with {status}")


if __name__ == "__main__":
    for name, part in {"plan": plan, "test-pass": test_pass}.items():
        if name in (sys.argv[1:] or [name]):
            with tempfile.TemporaryDirectory() as folder:
                part(Path(folder))
