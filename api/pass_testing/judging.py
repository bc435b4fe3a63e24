"""Compiles one case with and without the plugins, and compares the two programs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...dialects import aicore
from ...dialects.common.elements import Array, Element
from ...dialects.model import TensorType
from ...errors import Fault, InputError
from ...runtime.reports.report import Report
from ..compiler import compile
from ..compiling.options import level_of
from ..compiling.plugins import blaming_plugins
from ..program import Program
from ..studies.setup import Setup
from .case import Case
from .values import WITH_INFINITIES, difference, input_sets

RIGHT = "right"
UNCHANGED = "unchanged"
REFUSED = "refused"
SKIPPED = "skipped"


@dataclass(frozen=True)
class Verdict:
    kind: str
    """`right`, `unchanged`, `skipped`, `refused`, or the kind of a Fault."""
    message: str = ""
    plain: Report | None = None
    edited: Report | None = None
    changed_kernels: list[str] = field(default_factory=list[str])

    @property
    def has_failed(self) -> bool:
        return self.kind not in (RIGHT, UNCHANGED, SKIPPED)


def judge(case: Case, setup: Setup) -> Verdict:
    """An error without the plugins is raised, since it is not theirs."""
    without: dict[str, Any] = setup.keywords | {"plugins": None}
    plain = compile(case.model, **without)
    seeded = plain.random_inputs(case.dims)
    try:
        with blaming_plugins():
            edited = compile(case.model, **setup.keywords)
    except InputError as error:
        return Verdict(REFUSED, f"in its compilation: {error}")
    if str(edited.module) == str(plain.module):
        report = plain.time(case.dims, inputs=seeded)
        return Verdict(UNCHANGED, "", report, report)

    changed = _changed_kernels(plain, edited)
    reports: list[Report] = []
    for title, inputs in input_sets(seeded):
        try:
            before = plain.run(inputs, dims=case.dims, check=not reports)
        except Fault:
            if not reports:
                raise
            continue  # The model itself does not take these values, as when it casts them.
        try:
            after = edited.run(inputs, dims=case.dims)
        except Fault as fault:
            return Verdict(fault.kind, f"on {title}: {fault}", changed_kernels=changed)
        except InputError as error:
            return Verdict(REFUSED, f"on {title}: {error}", changed_kernels=changed)
        reports = reports or [before.report, after.report]
        if wrong := _wrong_output(
            case, plain, inputs, before.outputs, after.outputs, title == WITH_INFINITIES
        ):
            return Verdict("wrong value", f"on {title}: {wrong}", changed_kernels=changed)
    return Verdict(RIGHT, "", reports[0], reports[1], changed)


def _wrong_output(
    case: Case,
    plain: Program,
    inputs: Mapping[str, Array],
    before: Mapping[str, Array],
    after: Mapping[str, Array],
    has_infinities: bool,
) -> str | None:
    has_evaluator = level_of(case.model.module) != "aicore"
    expected = case.model.evaluate(inputs, case.dims) if has_evaluator else before
    types = (value.type for op in plain.module.walk() for value in (*op.results, *op.operands))
    elements = {type.element for type in types if isinstance(type, TensorType)} | {Element.F32}
    # Rounding to f8 shows in the error without the plugin, and would excuse almost anything here.
    epsilon = max(x.float_limits.epsilon for x in elements - {Element.F8} if x.is_float)
    for name in before:
        if name not in after:
            return f"output '{name}' is gone"
        if name == "next_token" and "logits" in after:
            # Rounding may decide a near tie, so the token is held to the program's own scores.
            if not _are_best(after[name], after["logits"], epsilon):
                return "output 'next_token' is not the token with the largest logit"
            continue
        if found := difference(
            name, after[name], before[name], expected[name], epsilon, has_infinities
        ):
            return found
    return None


def _are_best(tokens: Array, logits: Array, epsilon: float) -> bool:
    if tokens.min(initial=0) < 0 or tokens.max(initial=0) >= logits.shape[-1]:
        return False
    chosen = np.take_along_axis(logits, tokens[..., None], -1)[..., 0]
    best = logits.max(-1)
    with np.errstate(invalid="ignore"):
        return not (best - chosen > epsilon * np.abs(best)).any()


def _changed_kernels(plain: Program, edited: Program) -> list[str]:
    """By the names that reports give them. One that is new has a +, and one that is gone a -."""

    def kernels(program: Program) -> dict[str, aicore.KernelOp]:
        return {
            op.sym_name.data: op for op in program.module.ops if isinstance(op, aicore.KernelOp)
        }

    before = kernels(plain)
    after = kernels(edited)
    old_names, new_names = ({op.reported_name for op in x.values()} for x in (before, after))
    changed = {
        op.reported_name
        for symbol, op in after.items()
        if symbol not in before or str(op) != str(before[symbol])
    }
    # The kernel that calls the others, and its prefetches, change along with any of them.
    own = {op.reported_name for op in after.values() if not _surrounds_others(op)}
    if changed & own:
        changed &= own
    return [
        *sorted(changed & old_names),
        *(f"+{name}" for name in sorted(new_names - old_names)),
        *(f"-{name}" for name in sorted(old_names - new_names)),
    ]


def _surrounds_others(kernel: aicore.KernelOp) -> bool:
    return any(isinstance(op, aicore.CallOp | aicore.PrefetchOp) for op in kernel.walk())
