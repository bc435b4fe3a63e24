"""What `sfumato run` prints of a profile."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from ..summary import print_rows, print_table

if TYPE_CHECKING:
    from ...api.profiling.advising.advice import Advice
    from ...api.profiling.profile import Profile

_SLOW_SHARE = 0.03
_TOTALS_SHOWN = 8


def print_advice(profile: Profile, was_tried: bool, console: Console) -> None:
    total_us = profile.report.time_us
    if not total_us:
        return
    _print_path(profile, console)
    if was_tried and not profile.advice:
        console.print("\nNo edit that was tried gains anything.")
    for number, advice in enumerate(profile.advice):
        if number == 0 or advice.options is not None or advice.time_us >= _SLOW_SHARE * total_us:
            runs = f" in {advice.runs} runs" if advice.runs > 1 else ""
            console.print()
            console.print(Text(f"{advice.kernel}, {advice.time_us:.2f} simulated us{runs}"))
            print_rows(_rows(advice, total_us), console)
            if advice.tried_us is not None and advice.flags is not None:
                # On a line of its own and never folded, so that it can be copied.
                console.print(Text(f"  flags  {shlex.join(advice.flags)}"), soft_wrap=True)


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


def _rows(advice: Advice, total_us: float) -> dict[str, str]:
    gain = f"at most {advice.max_gain_us:.2f} us"
    if advice.tried_us is not None:
        gain_us = total_us - advice.tried_us
        gain = f"{gain_us:.2f} us ({gain_us / total_us:.1%}): it took {advice.tried_us:.2f} us"
    bound = f"{advice.bound}: {advice.finding}" if advice.path else advice.finding
    return {"  bound": bound, "  try": advice.remedy, "  gain": gain}
