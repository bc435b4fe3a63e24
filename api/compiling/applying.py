"""Applies passes, so that broken IR is blamed on the pass that broke it."""

import time
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import DiagnosticException

from ...analysis.module_target import recording_assumptions
from ...dialects.common.verification import verify
from ...errors import InputError, first_line_of
from .inspection import Inspection


class PipelinePass(ModulePass):
    """A pass that stands for a list of passes."""

    @abstractmethod
    def expand(self, module: ModuleOp) -> list[ModulePass]: ...

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        PassRunner(ctx).run([self], op)


def _verify_unless_built_in(step: ModulePass, module: ModuleOp) -> None:
    """The next pass would trip over broken IR, with a message that misses the cause.

    Verifying is slow on a large model, so the built-in passes are left to their tests.
    """
    if not type(step).__module__.startswith("sfumato."):
        verify_after(step, module)


@dataclass(frozen=True)
class PassRunner:
    context: Context
    inspection: Inspection = field(default_factory=Inspection)
    before_pass: Callable[[ModulePass, ModuleOp], None] = lambda step, module: None
    after_pass: Callable[[ModulePass, ModuleOp], None] = _verify_unless_built_in

    def run(self, steps: Sequence[ModulePass], module: ModuleOp) -> None:
        pending = deque(steps)
        applied: list[ModulePass] = []
        seconds: list[tuple[str, float]] = []
        # What a pipeline stands for depends on the IR that the passes before it leave.
        while any(isinstance(step, PipelinePass) for step in pending):
            step = pending.popleft()
            if isinstance(step, PipelinePass):
                pending.extendleft(reversed(step.expand(module)))
            else:
                applied.append(step)
                seconds.append((step.name, self._apply(step, module)))
        self.inspection.show_pipeline([*applied, *pending])
        for step in pending:
            seconds.append((step.name, self._apply(step, module)))
        self.inspection.show_times(seconds)

    def _apply(self, step: ModulePass, module: ModuleOp) -> float:
        """Returns the seconds that the pass itself took."""
        self.before_pass(step, module)
        with recording_assumptions(module):
            start = time.perf_counter()
            _apply_blaming_xdsl(step, self.context, module)
            spent = time.perf_counter() - start
        if self.inspection.wants_ir_after(step):
            self.inspection.show_ir(step, module)
        self.after_pass(step, module)
        return spent


def _apply_blaming_xdsl(step: ModulePass, context: Context, module: ModuleOp) -> None:
    """xDSL's own passes fail in many ways on IR that they were not written for."""
    try:
        step.apply(context, module)
    except (InputError, DiagnosticException):
        raise
    except Exception as error:
        if not type(step).__module__.startswith("xdsl."):
            raise
        raise InputError(f"xDSL's pass '{step.name}' failed: {first_line_of(error)}") from None


def verify_after(step: ModulePass, module: ModuleOp) -> None:
    try:
        verify(module)
    except InputError as error:
        raise InputError(f"the pass '{step.name}' left invalid IR: {error}") from None
