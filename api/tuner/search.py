"""Searches with Optuna. Each kernel has a study of its own, so one trial teaches all of them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution

from ...lowering.pipeline import WITHIN_A_SUPERKERNEL
from ..tuning.choices import Choices, KernelChoice
from ..tuning.file import Trial
from ..tuning.tunables import Tunable

_RANDOM_TRIALS = 4
_SMALL_SHARE = 0.002
_SLOTS = (2, 3, 4, 1)
_COPIES = (0, 1, 2, 4, 8)
_FAILED = 3
"""A choice that does not fit counts as this many times the default's time."""
_ATTEMPTS = 12


class KernelSpace:
    def __init__(self, kernel: Tunable):
        self.kernel = kernel
        self.sides = kernel.sides
        fractions = (1 / 24, 1 / 12, 1 / 6, 1 / 4, 1 / 3, 1 / 2, 2 / 3, 5 / 6, 1)
        self.cores = sorted({max(round(kernel.cores * part), 1) for part in fractions})
        self.distributions: dict[str, BaseDistribution] = {
            "slots": CategoricalDistribution(_SLOTS),
            "cores": IntDistribution(0, len(self.cores) - 1),
            "own_cores": CategoricalDistribution((True, False)),
            "own_tile": CategoricalDistribution((True, False)),
            **{f"side{n}": IntDistribution(0, len(x) - 1) for n, x in enumerate(self.sides)},
        }

    def choice(self, point: Mapping[str, Any]) -> KernelChoice:
        tile = tuple(sides[int(point[f"side{n}"])] for n, sides in enumerate(self.sides))
        return KernelChoice(
            None if point["own_tile"] else tile or None,
            None if point["own_cores"] else self.cores[int(point["cores"])],
            None if point["slots"] == _SLOTS[0] else point["slots"],
        )

    def point(self, choice: KernelChoice) -> dict[str, Any]:
        def nearest(options: Sequence[int], value: int) -> int:
            return min(range(len(options)), key=lambda index: abs(options[index] - value))

        sides = zip(self.sides, choice.tile or self.kernel.tile, strict=False)
        return {
            "slots": choice.slots if choice.slots in _SLOTS else _SLOTS[0],
            "cores": nearest(self.cores, choice.cores or self.kernel.cores),
            "own_cores": choice.cores is None,
            "own_tile": choice.tile is None,
            **{f"side{n}": nearest(*pair) for n, pair in enumerate(sides)},
        }


def _new_study(seed: int) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return optuna.create_study(
        sampler=optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)
    )


class Search:
    """What it proposes follows from the trials so far alone, so a search that is resumed goes on as
    if it had never stopped."""

    def __init__(
        self, kernels: Sequence[Tunable], switches: Sequence[str], trials: Sequence[Trial]
    ):
        self.trials = trials
        self.default = trials[0]
        floor = _SMALL_SHARE * (self.default.time_us or 0.0)
        self.spaces = {
            k.name: KernelSpace(k) for k in kernels if self.default.kernels.get(k.name, 0) > floor
        }
        self.switches = [name for name in switches if name in WITHIN_A_SUPERKERNEL]

    def _scores(self, name: str) -> dict[KernelChoice, float]:
        """From the trials that leave the SuperKernel's options alone, which move every kernel."""
        failed = _FAILED * self.default.kernels[name]
        times: dict[KernelChoice, list[float]] = {}
        for trial in self.trials:
            if name in trial.refused:
                times.setdefault(trial.refused[name], []).append(failed)
            elif not (trial.choices.disable or trial.choices.copies):
                choice = trial.choices.kernels.get(name, KernelChoice())
                if trial.time_us is not None or choice not in times:
                    times.setdefault(choice, []).append(trial.kernels.get(name, failed))
        return {choice: sum(values) / len(values) for choice, values in times.items()}

    def _kernel_proposals(self, name: str, count: int) -> list[KernelChoice]:
        space = self.spaces[name]
        scores = self._scores(name)
        best = min(scores, key=scores.__getitem__)
        near = [x for x in dict.fromkeys(space.kernel.neighbours(best)) if x not in scores]
        found = near[: count - count // 4]
        study = _new_study(len(self.trials))
        for choice, score in scores.items():
            point = space.point(choice)
            spread = space.distributions
            study.add_trial(
                optuna.trial.create_trial(params=point, distributions=spread, value=score)
            )
        for _ in range(_ATTEMPTS * count):
            if len(found) < count:
                choice = space.choice(study.ask(space.distributions).params)
                if choice not in scores and choice not in found:
                    found.append(choice)
        return found + [best] * (count - len(found))

    def _joined(self) -> Choices:
        """Each kernel's best."""
        best = {n: min(s := self._scores(n), key=s.__getitem__) for n in self.spaces}
        return Choices({name: x for name, x in best.items() if x != KernelChoice()})

    def _superkernel_proposal(self) -> Choices | None:
        best = fastest(self.trials).choices
        spread: dict[str, BaseDistribution] = {
            name: CategoricalDistribution((True, False)) for name in self.switches
        }
        spread["copies"] = CategoricalDistribution(_COPIES)
        tried = {(trial.choices.disable, trial.choices.copies) for trial in self.trials}
        for name in self.switches:
            if (disable := tuple(sorted({*best.disable} ^ {name})), best.copies) not in tried:
                return replace(best, disable=disable)
        study = _new_study(len(self.trials))
        for trial in (trial for trial in self.trials if trial.time_us is not None):
            point: dict[str, Any] = {name: name in trial.choices.disable for name in self.switches}
            point["copies"] = trial.choices.copies if trial.choices.copies in _COPIES else 0
            study.add_trial(
                optuna.trial.create_trial(params=point, distributions=spread, value=trial.time_us)
            )
        for _ in range(_ATTEMPTS):
            point = study.ask(spread).params
            disable = tuple(sorted(name for name in self.switches if point[name]))
            if (disable, point["copies"] or None) not in tried:
                return replace(best, disable=disable, copies=point["copies"] or None)
        return None

    def propose(self, count: int, is_last: bool) -> list[Choices]:
        """Fewer if nothing new is left."""
        known = [trial.choices for trial in self.trials]
        found: list[Choices] = []

        def add(choices: Choices | None) -> None:
            if choices is not None and choices not in (*known, *found) and len(found) < count:
                found.append(choices)

        if is_last or len(self.trials) % (2 * count) > count:
            add(self._joined())
        if self.switches:
            add(self._superkernel_proposal())
        room = count - len(found)
        proposals = {name: self._kernel_proposals(name, room) for name in self.spaces}
        for index in range(room):
            own = {name: choices[index] for name, choices in proposals.items()}
            add(Choices({name: x for name, x in own.items() if x != KernelChoice()}))
        return found


def fastest(trials: Sequence[Trial]) -> Trial:
    """The earliest of equals, so the default wins a tie."""
    return min(trials, key=lambda trial: math.inf if trial.time_us is None else trial.time_us)
