"""What `sfumato run` prints of a profile."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from .summary import print_rows, print_table

if TYPE_CHECKING:
    from ...api.profiling.advising.advice import Advice
    from ...api.profiling.profile import Profile

_SLOW_SHARE = 0.03
_TOTALS_SHOWN = 8


def print_advice(profile: Profile, untried: Sequence[Advice] | None, console: Console) -> None:
    """If the advice has been tried, `untried` is what it was before."""
    total_us = profile.report.time_us
    if not total_us:
        return
    _print_path(profile, console)
    improved = {advice.kernel for advice in profile.advice}
    for advice in _worth_printing(untried or (), total_us):
        if advice.is_by_hand:
            rows = {"  bound": _bound(advice), "  try": f"{advice.remedy} (By hand, so not tried.)"}
            _print_piece(advice, rows, console)
        elif advice.kernel not in improved:
            _print_piece(advice, {"  bound": _bound(advice)}, console)
    if untried is not None and not profile.advice:
        console.print("\n--try found no option that gains.")
    for advice in _worth_printing(profile.advice, total_us):
        rows = {
            "  bound": _bound(advice),
            "  try": advice.remedy,
            "  gain": _gain(advice, total_us),
        }
        _print_piece(advice, rows, console)
        if advice.tried_us is not None and advice.flags is not None:
            # On a line of its own and never folded, so that it can be copied.
            console.print(Text(f"  flags  {shlex.join(advice.flags) or '(none)'}"), soft_wrap=True)


def _worth_printing(pieces: Sequence[Advice], total_us: float) -> Iterator[Advice]:
    seen: list[object] = []
    for number, advice in enumerate(pieces):
        is_new = (advice.options, advice.dims) not in seen and advice.options is not None
        if number == 0 or is_new or advice.time_us >= _SLOW_SHARE * total_us:
            yield advice
        seen.append((advice.options, advice.dims))


def _print_piece(advice: Advice, rows: dict[str, str], console: Console) -> None:
    runs = f" in {advice.runs} runs" if advice.runs > 1 else ""
    console.print()
    console.print(Text(f"{advice.kernel}, {advice.time_us:.2f} simulated us{runs}"))
    print_rows(rows, console)


def _print_path(profile: Profile, console: Console) -> None:
    def causes(times: dict[str, float]) -> str:
        whole = sum(times.values())
        ranked = sorted(times.items(), key=lambda entry: -entry[1])[:4]
        return ", ".join(f"{name} {x / whole:.0%}" for name, x in ranked if x >= 0.05 * whole)

    shown = [total for total in profile.by_kernel[:_TOTALS_SHOWN] if total.path_us]
    rows = [(x.name, str(x.runs or ""), f"{x.path_us:.2f}", causes(x.causes)) for x in shown]
    rows.append(("all", "", f"{profile.report.time_us:.2f}", causes(profile.critical_path)))
    console.print()
    headings = {"critical path": False, "runs": True, "simulated us": True, "spent on": False}
    print_table(headings, rows, console)


def _bound(advice: Advice) -> str:
    return f"{advice.bound}: {advice.finding}"


def _gain(advice: Advice, total_us: float) -> str:
    if advice.tried_us is None:
        ceiling = f"at most {advice.max_gain_us:.2f} us"
        if advice.max_gain_us > advice.time_us:
            return f"{ceiling}, with time outside this kernel"
        return ceiling
    gain_us = total_us - advice.tried_us
    return f"{gain_us:.2f} us ({gain_us / total_us:.1%}): it took {advice.tried_us:.2f} us"
