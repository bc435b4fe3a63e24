"""Compiles and times the kernel of each measured row."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.exceptions import VerifyException

from ...api.compiler import compile
from ...errors import InputError
from ...lowering import default_pipeline
from ...passes.graph.choose_cores import ChooseCoresPass
from ...runtime.executable import Executable
from ...targets import Target
from . import collectives, emitted, tutorial
from .chips import target_for
from .graphs import model_of
from .measurements import Measurement, Omission
from .task import Unsupported
from .tasks.catalogue import model_of_task


@dataclass(frozen=True)
class Comparison:
    row: Measurement
    module: ModuleOp
    target: Target
    simulated_us: float

    @property
    def error(self) -> float:
        return self.simulated_us / self.row.duration_us - 1


def _target_at(path: Path, row: Measurement) -> Target:
    try:
        return target_for(row)
    except InputError as error:
        raise InputError(f"{path}:{row.line}: {error}") from None


def _module(row: Measurement, target: Target) -> ModuleOp:
    if row.folder is not None:
        return emitted.program_of(Path(row.folder), row.digest)
    if collectives.is_collective(row):
        return collectives.module_of(row, target)
    if "case" not in row.shape:
        fewer = row.cube_cores is not None and 0 < row.cube_cores < target.chip.cube_cores
        cores = row.cube_cores if fewer else None
        # A kernel that is measured by itself has nothing prefetched, and takes all its cores.
        # Where a row includes quantising its input, that was a launch of its own.
        off = "superkernel" if row.shape.get("dynq") == "1" else "weight-prefetch"
        steps = default_pipeline(target.name, [off], cores)
        steps.remove(ChooseCoresPass())
        model = model_of(row) if row.task is None else model_of_task(row.op, row.task)
        return compile(model, target.name, cores=cores, pipeline=steps).module
    case, *sizes = (int(row.shape.get(key, "0")) for key in ("case", "m", "n", "k"))
    if row.op == "add":
        return tutorial.add_kernel(case, math.isqrt(sizes[1]), math.isqrt(sizes[1]))
    return tutorial.matmul_kernel(case, *sizes)


def simulate(row: Measurement, module: ModuleOp, target: Target) -> float:
    """The time that the row's own method of measuring would show."""
    inputs, dims = None, {}
    if row.folder is not None:
        inputs, dims = emitted.sample_of(Path(row.folder), module, row.shape)
    # Collectives are measured in a loop over the same buffers.
    is_warm = row.cache == "warm" or (row.cache == "unknown" and collectives.is_collective(row))
    cache = "warm" if is_warm else "cold"
    report = Executable(module, target, {}).time(dims, cache, inputs=inputs)
    return report.time_us + (target.launch.replay_us if row.timing == "host" else 0)


def compare(
    path: Path,
    rows: Sequence[Measurement],
    target: Target | None,
    omissions: list[Omission],
    on_row: Callable[[int, int], None],
) -> list[Comparison]:
    """Adds to `omissions` each row that it leaves out."""
    comparisons: list[Comparison] = []
    chips = [target or _target_at(path, row) for row in rows]
    for index, (row, chip) in enumerate(zip(rows, chips, strict=True)):
        on_row(index, len(rows))
        try:
            module = _module(row, chip)
            simulated_us = simulate(row, module, chip)
        except Unsupported as reason:
            omissions.append(row.omitted(str(reason)))
        except (InputError, VerifyException) as error:
            cause = str(error).removeprefix("<unknown>: ")
            omissions.append(row.omitted(f"{row.op} on {row.dtype}: {cause}"))
        except ValueError as error:
            raise InputError(f"{path}:{row.line}: {error}") from None
        else:
            if simulated_us:
                comparisons.append(Comparison(row, module, chip, simulated_us))
            else:
                omissions.append(row.omitted(f"{row.op} with nothing to do"))
    return comparisons
