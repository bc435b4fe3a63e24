"""Finds what is plainly wrong with a kernel, and the edit that would mend it."""

import math
from collections.abc import Iterator

from ....analysis.graph.fusions import fusions_of
from ....dialects import aicore
from ....dialects.common.emitter import aligned
from ....dialects.model import interface
from ....passes.aicore.allocate import movable_buffers
from ....passes.aicore.double_buffer import DoubleBufferPass
from ....runtime.engine import codes as c
from ...compiling.options import level_of
from ...tuning.choices import KernelChoice, tile_text
from ...tuning.tunables import Tunable
from .edits import Edit, choose_flag
from .subject import Kernel, Subject
from .suggestion import Suggestion
from .switches import can_turn_on, own_passes_left_out

_FAR_OFF = 4
"""A tile is poor if its sides differ from the cost model's by this factor, all taken together."""
_EXTRA_LINES = 1.15
_MOST_PADDING = 1.125
_WORTH_MENDING = 0.15

_Mend = tuple[str, Edit | None]
"""A remedy in words, and its edit. There is no edit if the user must change the source."""


def mistakes(subject: Subject, kernel: Kernel) -> Iterator[Suggestion]:
    poor_tile = _poor_tile(subject, kernel)
    # A poor tile may be why the slots do not fit, or why its rows are unaligned.
    rules = [_few_cores] if poor_tile else [_few_cores, _one_slot, _bank_conflicts, _unaligned_rows]
    yield from filter(None, [poor_tile, *(rule(subject, kernel) for rule in rules)])


def most_gain_us(subject: Subject, kernel: Kernel) -> float:
    """Its time and the waits around it, less what the cubes need for its useful work."""
    chip = subject.target.chip
    floor_us = kernel.total("cube_cycles") / chip.cube_cores / chip.clock_mhz
    # Each run has a gap before it and one after it.
    share = min(2 * len(kernel.runs) / len(subject.report.kernels), 1.0)
    around_us = share * subject.report.between_kernels_us
    return min(max(kernel.time_us + around_us - floor_us, 0.0), subject.room_us)


def schedule_text(kernel: Kernel) -> str:
    cores = f"{kernel.diagnosis.used_cores} of {kernel.diagnosis.max_cores} cores"
    tunable = kernel.tunable
    if tunable is None or tunable.schedule is None:
        return f"It runs on {cores}."
    tile = tile_text(tunable.schedule.tile)
    shrunk = tuple(map(min, tunable.tile, tunable.schedule.tile))
    if tunable.schedule.step == "auto" and shrunk != tunable.schedule.tile:
        tile = f"at most {tile}, and about {tile_text(shrunk)} at these sizes"
    return f"Its tile is {tile}, on {cores}."


def _undoing(subject: Subject, tunable: Tunable, key: str) -> tuple[str, Edit] | None:
    """Takes away whatever set the kernel's `tile`, `cores` or `slots`, if the user did."""
    recipe = subject.recipe
    if recipe is None:
        return None
    chosen = recipe.options.get("choices", {})
    if key in chosen.get(tunable.name, {}):
        rest = {name: value for name, value in chosen[tunable.name].items() if name != key}
        others = {name: own for name, own in {**chosen, tunable.name: rest}.items() if own}
        return f"Take the {key} of {tunable.name} out of --choose.", Edit({"choices": others})
    if recipe.tuning and getattr(recipe.tuning.best.kernels.get(tunable.name), key, None):
        return None if subject.is_tuned else ("Leave --tuning out.", Edit({"tuning": None}))
    given = (x for function in interface.functions(recipe.source) for x in fusions_of(function))
    is_stored = any(tunable.schedule in fusion.schedules for fusion in given)
    if key != "slots" and is_stored and "schedules" not in recipe.options.get("reset", ()):
        return "Drop the file's own schedules with --reset schedules.", Edit(
            {"reset": ["schedules"]}
        )
    if key == "slots" and not any(
        entry.startswith(f"{tunable.name}=")
        for step in subject.stages.steps
        if step.name == DoubleBufferPass.name
        for entry in vars(step)["slots"]
    ):
        return None
    return own_passes_left_out(subject)


def _gain_of(subject: Subject, kernel: Kernel, edit: Edit | None) -> float:
    """The ceiling is the whole program's if the edit changes more than this kernel's choices."""
    is_for_all = edit is not None and bool(edit.keywords.keys() - {"choices"})
    return subject.room_us if is_for_all else most_gain_us(subject, kernel)


def _poor_tile(subject: Subject, kernel: Kernel) -> Suggestion | None:
    tunable = kernel.tunable
    if tunable is None or tunable.schedule is None:
        return None
    schedule = tunable.schedule
    distance = 1.0
    for side, preferred, extent in zip(
        schedule.tile, tunable.preferred, tunable.extents, strict=False
    ):
        ratio = max(min(side, extent), 1) / max(min(preferred, extent), 1)
        # Each launch shrinks a tile whose step is `auto`, so that one can only be too small.
        distance *= max(1 / ratio, ratio if schedule.step == "whole" else 1.0)
    undoing = _undoing(subject, tunable, "tile") if distance >= _FAR_OFF else None
    if undoing is None:
        return None
    remedy, edit = undoing
    is_small = math.prod(schedule.tile) < math.prod(tunable.preferred)
    evidence = (
        f"Its tile is {tile_text(schedule.tile)}, where the cost model takes "
        f"{tile_text(tunable.preferred)}."
    )
    remedy += f" That gives {'larger' if is_small else 'other'} tiles."
    loss_us = most_gain_us(subject, kernel) * (1 - 1 / math.sqrt(distance))
    gain_us = _gain_of(subject, kernel, edit)
    return Suggestion("poor-tile", kernel, evidence, remedy, edit, loss_us, gain_us)


def _few_cores(subject: Subject, kernel: Kernel) -> Suggestion | None:
    diagnosis = kernel.diagnosis
    used, maximum = diagnosis.used_cores, diagnosis.max_cores
    if not 0 < 4 * used <= 3 * maximum or diagnosis.finding.bound == "hbm":
        return None
    mend = _lifting_the_limit(subject, kernel) or _more_blocks(subject, kernel)
    if mend is None:
        return None
    remedy, edit = mend
    evidence = f"It uses too few cores: {used} of {maximum}."
    loss_us = kernel.time_us * (1 - used / maximum)
    gain_us = _gain_of(subject, kernel, edit)
    return Suggestion("few-cores", kernel, evidence, remedy, edit, loss_us, gain_us)


def _lifting_the_limit(subject: Subject, kernel: Kernel) -> _Mend | None:
    """None unless the whole program's limit on cores holds the kernel back."""
    diagnosis = kernel.diagnosis
    limit = subject.options.get("cores")
    chip = subject.target.chip
    source = subject.recipe and subject.recipe.source
    stored = source and interface.integer_of(source.attributes.get(interface.CORES))
    # A limit counts cube cores, but the kernel may run on vector cores.
    allowed = (limit or stored or chip.cube_cores) * diagnosis.max_cores / chip.cube_cores
    uses_half_of_them = allowed / 2 <= diagnosis.used_cores
    if allowed >= diagnosis.max_cores or not uses_half_of_them:
        return None
    if limit and not stored:
        return "Leave --cores out.", Edit({"cores": None})
    if subject.stages.graph is not None:
        remedy = f"Its file limits the cores, so give --cores {chip.cube_cores}."
        return remedy, Edit({"cores": chip.cube_cores})
    return "Compile it again from its source, without --cores.", None


def _more_blocks(subject: Subject, kernel: Kernel) -> _Mend | None:
    """A remedy that changes this kernel alone, if there is one."""
    tunable = kernel.tunable
    if tunable is None:
        is_given_as_aicore = subject.stages.tile is None
        could_gain = is_given_as_aicore and _could_use_more_blocks(kernel)
        # There is no edit, since only its author knows if it is right on any number of blocks.
        return ("Launch it on more blocks.", None) if could_gain else None
    if tunable.schedule is not None:
        is_limited = tunable.schedule.cores == kernel.diagnosis.used_cores
        return _undoing(subject, tunable, "cores") if is_limited else None
    if "cores" in subject.options.get("choices", {}).get(tunable.name, {}):
        return _undoing(subject, tunable, "cores")
    is_triton_launch = kernel.typical.counters["grid"][0] > 0
    if is_triton_launch:
        return "Launch more programs, each with a smaller block.", None
    choice = KernelChoice(cores=tunable.cores)
    return f"Add {choose_flag(tunable.name, choice)}.", Edit(choices={tunable.name: choice})


def _could_use_more_blocks(kernel: Kernel) -> bool:
    diagnosis = kernel.diagnosis
    reads_the_count = any(isinstance(op, aicore.BlockCountOp) for op in kernel.typical.op.walk())
    has_room = 2 * diagnosis.used_cores <= diagnosis.max_cores
    return reads_the_count and has_room and diagnosis.finding.bound != "waiting"


def _one_slot(subject: Subject, kernel: Kernel) -> Suggestion | None:
    """`switches.py` has the case that no kernel gets a second slot."""
    tunable = kernel.tunable
    share = kernel.diagnosis.idle_share
    if not share or can_turn_on(subject, "double-buffer"):
        return None
    is_said = kernel.diagnosis.finding.bound == "no-double-buffering"
    evidence = "" if is_said else "Its buffers have one slot."
    undoing = tunable and _undoing(subject, tunable, "slots")
    if not undoing and share < _WORTH_MENDING:
        return None
    if undoing:
        remedy, edit = undoing
    elif tunable and tunable.tile and subject.stages.graph is not None:
        choice = next(tunable.neighbours(KernelChoice()))
        if choice.tile is None:
            return None
        remedy = f"Make room for two slots with {choose_flag(tunable.name, choice)}."
        edit = Edit(choices={tunable.name: choice})
    else:
        remedy, edit = "Give the loop's buffers two slots, with an aicore.rotate.", None
    gain_us = _gain_of(subject, kernel, edit)
    return Suggestion("one-slot", kernel, evidence, remedy, edit, share * kernel.time_us, gain_us)


def _bank_conflicts(subject: Subject, kernel: Kernel) -> Suggestion | None:
    diagnosis = kernel.diagnosis
    recipe = subject.recipe
    # The compiler's own addresses are already the best that its allocator finds.
    is_given = recipe is not None and level_of(recipe.source) == "aicore"
    if diagnosis.finding.bound != "bank-conflicts" or not is_given:
        return None
    remedy, edit = diagnosis.finding.by_hand, None
    if movable_buffers(kernel.typical.op) and "addresses" not in subject.options.get("reset", ()):
        remedy = f"Let the allocator place its buffers, with --reset addresses. By hand: {remedy}"
        edit = Edit({"reset": ["addresses"]})
    loss_us = diagnosis.bank_share * kernel.time_us
    gain_us = _gain_of(subject, kernel, edit)
    return Suggestion("bank-conflicts", kernel, "", remedy, edit, loss_us, gain_us)


def _unaligned_rows(subject: Subject, kernel: Kernel) -> Suggestion | None:
    excess = kernel.total("gm_lines") / max(kernel.total("aligned_lines"), 1)
    moving = sum(kernel.diagnosis.path.get(name, 0.0) for name in ("mte2", "mte3", "fix"))
    loss_us = kernel.time_us * moving * (1 - 1 / max(excess, 1.0))
    if excess < _EXTRA_LINES or loss_us < kernel.time_us * _WORTH_MENDING / 2:
        return None
    evidence = (
        f"Its rows are unaligned: they touch {excess:.2f} times as many lines of {c.LINE} bytes "
        "as aligned rows would."
    )
    remedy, edit = f"Pad its tensors' rows to a multiple of {c.LINE} bytes.", None
    tunable = kernel.tunable
    undoing = tunable and _undoing(subject, tunable, "tile")
    if padded := _padded_dimensions(subject):
        sizes = " ".join(f"--dim {name}={size}" for name, size in padded.items())
        remedy, edit = f"Pad the inputs' rows, as {sizes} does.", Edit(dims=padded)
        remedy += " You must choose padding that leaves your results alone."
    elif tunable and undoing and tunable.tile != tunable.preferred:
        remedy, edit = undoing
    gain_us = most_gain_us(subject, kernel) if edit is None else subject.room_us
    return Suggestion("unaligned-rows", kernel, evidence, remedy, edit, loss_us, gain_us)


def _padded_dimensions(subject: Subject) -> dict[str, int]:
    """Each named length of the inputs' rows, rounded up as far as costs little."""
    if subject.recipe is None:
        return {}
    padded: dict[str, int] = {}
    for port in interface.inputs(interface.entry_function(subject.recipe.source)):
        name = str(port.type.shape[-1]) if len(port.type.shape) > 1 else ""
        size = subject.report.dims.get(name)
        if size is None or not port.type.element.is_float:
            continue
        candidates = (aligned(size, step) for step in (256, 128, 64, 32, 16))
        longer = next((x for x in candidates if x <= size * _MOST_PADDING), size)
        if longer != size:
            padded[name] = longer
    return padded
