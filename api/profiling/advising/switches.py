"""Finds the optimisations that a program was compiled without, and that have work to do in it."""

from collections.abc import Iterator

from ....lowering.pipeline import SWITCHES, WITHIN_A_SUPERKERNEL, default_pipeline
from ....runtime.recording.entries import BARRIER, CODE, COUNTER, LAUNCH
from ..totals import path_causes
from .edits import Edit
from .subject import Subject
from .suggestion import Suggestion


def switches_that_are_off(subject: Subject) -> Iterator[Suggestion]:
    off = [name for name in SWITCHES if _is_off(subject, name)]
    if "superkernel" in off:
        off = [name for name in off if name not in WITHIN_A_SUPERKERNEL]
    for name in off:
        undoing = _undoing(subject, name)
        if undoing is None:
            continue
        remedy, edit = undoing
        if name == "double-buffer":
            yield from _one_slot(subject, remedy, edit)
            continue
        loss_us, evidence = _loss_without(subject, name)
        if loss_us > 0:
            evidence = f"The switch {name} is off, and {evidence}."
            yield Suggestion("switch-off", None, evidence, remedy, edit, loss_us, subject.room_us)


def cheaper_launches(subject: Subject) -> Iterator[Suggestion]:
    """Guesses for a program that is mostly launched, which are made only if they can be timed."""
    report = subject.report
    time_us = float(path_causes(subject.recorder)[LAUNCH])
    options = subject.options
    if subject.stages.graph is None or "pipeline" in options:
        return
    if not subject.kernels or 3 * time_us < report.time_us:
        return
    evidence = f"Launches take {time_us:.2f} us."

    def guess(remedy: str, **keywords: object) -> Suggestion:
        return Suggestion("schedule", None, evidence, remedy, Edit(keywords), 0.0, subject.room_us)

    if report.launches < len(report.kernels):
        disabled = sorted([*options.get("disable", ()), "superkernel"])
        yield guess("Launch each kernel alone, with --disable superkernel.", disable=disabled)
    used = max(x.diagnosis.used_cores / x.diagnosis.max_cores for x in subject.kernels)
    if cores := int(used * subject.target.chip.cube_cores / 2):
        yield guess(f"Start fewer cores, with --cores {cores}.", cores=cores)


def can_turn_on(subject: Subject, name: str) -> bool:
    """Whether the switch is off, and an edit of the options would turn it on."""
    return _is_off(subject, name) and _undoing(subject, name) is not None


def _is_off(subject: Subject, name: str) -> bool:
    """A pipeline of the user's own has a switch off if it has none of that switch's passes."""
    if subject.stages.tile is None:
        return False  # A program that was given as aicore IR has no switches.
    if name in subject.options.get("disable", ()):
        return True
    with_it, without = ({*map(type, default_pipeline(disable=x))} for x in ((), [name]))
    own = with_it - without
    return bool(own) and own.isdisjoint(map(type, subject.stages.steps))


def _undoing(subject: Subject, name: str) -> tuple[str, Edit] | None:
    options = subject.options
    disabled = options.get("disable", ())
    if name in disabled:
        rest = [other for other in disabled if other != name]
        return f"Take {name} out of --disable.", Edit({"disable": rest})
    if "fusion" in disabled:
        return None  # Several passes go with it.
    tuning = subject.recipe and subject.recipe.tuning
    if tuning and name in {*tuning.best.disable, *tuning.switches_off}:
        return None if subject.is_tuned else ("Leave --tuning out.", Edit({"tuning": None}))
    return own_passes_left_out(subject)


def own_passes_left_out(subject: Subject) -> tuple[str, Edit] | None:
    if "pipeline" in subject.options:
        return "Use the default pipeline.", Edit({"pipeline": None})
    if subject.recipe is not None and subject.recipe.has_optional_plugins:
        return "Leave --plugin out.", Edit({"plugins": None})
    return None


def _one_slot(subject: Subject, remedy: str, edit: Edit) -> Iterator[Suggestion]:
    evidence = "The switch double-buffer is off."
    for kernel in subject.kernels:
        if loss_us := kernel.diagnosis.idle_share * kernel.time_us:
            yield Suggestion("one-slot", kernel, evidence, remedy, edit, loss_us, subject.room_us)


def _loss_without(subject: Subject, name: str) -> tuple[float, str]:
    """The time that the switch works on. It is 0 if the program has nothing for it."""
    report = subject.report
    causes = path_causes(subject.recorder)
    runs = len(report.kernels)
    is_merged = report.launches < runs
    if name == "superkernel":
        time_us = float(causes[LAUNCH])
        return time_us * (runs > 1), f"{report.launches} launches take {time_us:.2f} us"
    if name in ("fusion", "join-matmuls", "kernel-forms"):
        matmuls = sum(row.macs > 0 for row in report.kernels)
        has_work = {"fusion": runs > 1, "join-matmuls": matmuls > 1}.get(name, runs > 1)
        # The other two change only a few kinds of kernel, so they rank lower.
        weight = 1 if name == "fusion" else 1 / 4
        evidence = f"{runs} kernels move {report.gm_bytes / 1e6:.1f} MB"
        return subject.room_us * weight * has_work, evidence
    if name == "overlap-collectives":
        time_us = report.exposed_communication_us
        return time_us, f"nothing hides {time_us:.2f} us of communication"
    if name == "tiling-sink":
        time_us = report.host_trips * subject.target.streams.host_trip_us
        return time_us, f"trips to the host take {time_us:.2f} us"
    if name == "weight-prefetch":
        has_weights = report.memory.weights > 0
        hbm_us = report.time_us - report.hbm_idle_us
        evidence = f"HBM idles for {report.hbm_idle_us:.2f} us"
        return min(hbm_us, report.hbm_idle_us) * is_merged * has_weights, evidence
    if name in ("icache-preload", "code-replication"):
        time_us = float(causes[CODE])
        return time_us * is_merged, f"waits for code take {time_us:.2f} us"
    time_us = float(causes[BARRIER] + causes[COUNTER])
    return time_us * is_merged, f"barriers and counters take {time_us:.2f} us"
