"""What `--verify` and the search for overflows add to the wall time of a run of MiniLM."""

import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import patch

from threadpoolctl import threadpool_limits

import sfumato
from sfumato.frontends.huggingface.repository import download
from sfumato.runtime.state import chip

DIMS = {"batch_size": 1, "sequence_length": 128}
ROUNDS = 15


def without_the_search():
    """Users cannot turn the search off, so this does it behind the runtime's back."""
    memories = chip.OnChipMemories

    def not_searching(target, machine, check, finds_overflows, *others):
        return memories(target, machine, check, False, *others)

    return patch.object(chip, "OnChipMemories", not_searching)


def least_seconds(jobs, rounds):
    """The jobs take turns. Other load on the machine only adds time, so each job's least counts."""
    times = [[] for _ in jobs]
    for _ in range(rounds):
        for job, own_times in zip(jobs, times, strict=True):
            start = time.perf_counter()
            job()
            own_times.append(time.perf_counter() - start)
    return [min(own_times) for own_times in times]


def measure(path, dtype):
    program = sfumato.compile(path, dtype=dtype)
    inputs = program.random_inputs(DIMS)

    def plain():
        program.run(inputs)

    def unsearched():
        with without_the_search():
            program.run(inputs)

    def verified():
        program.run(inputs, verify=True)

    verified()
    plain_s, unsearched_s, verified_s = least_seconds([plain, unsearched, verified], ROUNDS)

    command = [Path(sys.executable).with_name("sfumato"), "run", path, "--dtype", dtype]
    command += [f"--dim={name}={size}" for name, size in DIMS.items()]
    command_s, verified_command_s = least_seconds(
        [
            lambda: subprocess.run(command, check=True, capture_output=True),
            lambda: subprocess.run([*command, "--verify"], check=True, capture_output=True),
        ],
        rounds=1,
    )
    print(
        f"| {dtype} | {plain_s:.2f} | {verified_s / plain_s:.1f} "
        f"| {verified_command_s / command_s:.1f} | {plain_s / unsearched_s - 1:.0%} |",
        flush=True,
    )


if __name__ == "__main__":
    print("| dtype | run, s | verified run, times | verified command, times | search adds |")
    print("|---|--:|--:|--:|--:|")
    with threadpool_limits(1):
        for dtype in ("f32", "f16", "bf16"):
            measure(download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), dtype)
