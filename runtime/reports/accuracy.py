"""Says how far a run's simulated time can be trusted."""

from ...targets import Target
from ...targets.validation import UnitErrors, fitted_rows, is_built_in_910b, load_validation
from .report import Report

_PUBLISHED_CUBE_CORES = 24
_MOSTLY = 0.5
_MUCH_AT_BARRIERS = 0.2


def describe_accuracy(report: Report, target: Target) -> list[str]:
    sentences = _of_one_chip(report, target)
    if report.link_bytes:
        sentences.append("The links rest on few measurements, of the vendor's own collectives.")
    return sentences


def _of_one_chip(report: Report, target: Target) -> list[str]:
    if not is_built_in_910b(target):
        if rows := fitted_rows(target):
            return [
                f"This target was fitted to your rows ({'; '.join(rows)}), and is not validated "
                "on published kernels."
            ]
        return ["This target is not calibrated: only the built-in 910B chips are."]

    validation = load_validation()
    units = sorted({kernel.unit for kernel in report.kernels})
    sentences = [_errors_of(unit, validation.units.get(unit)) for unit in units]
    if target.chip.cube_cores != _PUBLISHED_CUBE_CORES:
        sentences.append(
            f"The published kernels ran on {_PUBLISHED_CUBE_CORES}-core parts, and this one has "
            f"{target.chip.cube_cores}."
        )
    return sentences + _differences_from_published(report, validation.shortest_us)


def _errors_of(unit: str, errors: UnitErrors | None) -> str:
    if errors is None:
        return f"No published {unit} kernel has been compared."
    noun = "kernel" if errors.kernels == 1 else "kernels"
    return (
        f"On {errors.kernels} published {unit} {noun}, the median error is "
        f"{errors.median_error:.1%} and the worst {errors.worst_error:.1%}."
    )


def _differences_from_published(report: Report, shortest_us: float) -> list[str]:
    sentences: list[str] = []
    published = f"the published kernels last {shortest_us:.0f} us or more"
    times_us = [kernel.time_us for kernel in report.kernels]
    in_short_kernels_us = sum(time_us for time_us in times_us if time_us < shortest_us)
    if report.time_us < shortest_us:
        sentences.append(f"So short a run is less validated: {published}.")
    elif in_short_kernels_us > _MOSTLY * sum(times_us):
        sentences.append(f"A run of mostly short kernels is less validated: {published}.")
    if report.barrier_wait_us > _MUCH_AT_BARRIERS * report.time_us:
        share = report.barrier_wait_us / report.time_us
        sentences.append(
            f"Cores spend {share:.0%} of the run at barriers, which is less validated."
        )
    return sentences
