from collections.abc import Collection
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import IntAttr, ModuleOp
from xdsl.passes import ModulePass

from ...analysis.module_target import cube_cores_of, target_of
from ...analysis.superkernel.code_size import code_lines, icache_lines
from ...analysis.superkernel.sequence import Step, SuperKernel, superkernels
from ...dialects import aicore
from ...dialects.aicore import Unit
from ...dialects.aicore.barriers import KINDS, kinds_of
from ...dialects.aicore.hardware import LINE_BYTES, MAX_COPIES
from ...dialects.common.emitter import ceil_div
from ...errors import InputError
from ...targets import Target

_CHOICES = (1, 2, 4, 8, 16)


@dataclass(frozen=True)
class CodeReplicationPass(ModulePass):
    """Lay sub-kernels out several times, so that fewer cores queue for each line of their code.

        aicore.kernel vector @a   ->   aicore.kernel vector copies 4 @a

    Each copy must come from HBM once, so the count weighs the queue at each call against that.
    `copies` forces it for all sub-kernels.
    """

    name = "superkernel-code-replication"

    copies: int | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.copies is not None and not 1 <= self.copies <= MAX_COPIES:
            raise InputError(f"copies must be from 1 to {MAX_COPIES}, not {self.copies}")
        target = target_of(op)
        calls: dict[aicore.KernelOp, list[int]] = {}
        for merged in superkernels(op):
            cubes = cube_cores_of(op, target)
            is_staggered = True
            seen: set[aicore.KernelOp] = set()
            stays = _fits_icache({step.callee for step in merged.steps}, target)
            for step in merged.steps:
                is_staggered = is_staggered and not step.follows_barrier
                fetches = not (stays and step.callee in seen)
                # The launch starts cores one after another, so they do not queue until a barrier.
                together = (
                    _cores(merged, step, target, cubes) if fetches and not is_staggered else 0
                )
                calls.setdefault(step.callee, []).append(together)
                seen.add(step.callee)
        for kernel, cores in calls.items():
            copies = self.copies or _best_count(kernel, cores, target)
            kernel.copies = IntAttr(copies) if copies > 1 else None


def _fits_icache(kernels: Collection[aicore.KernelOp], target: Target) -> bool:
    return all(
        sum(code_lines(k, kind, target) for k in kernels if kind in kinds_of(k.unit.data))
        < icache_lines(kind, target)
        for kind in (*KINDS, Unit.COMBINED)
    )


def _cores(merged: SuperKernel, step: Step, target: Target, cubes: int) -> int:
    """Of the more numerous kind. A block count that only the launch knows is taken to be full."""
    sharers = target.chip.vector_cores_per_cube if Unit.VECTOR in step.kinds else 1
    if (blocks := merged.number(step.call.blocks)) is None:
        return cubes * sharers
    return blocks * (sharers if len(step.kinds) > 1 else 1)


def _best_count(kernel: aicore.KernelOp, calls: list[int], target: Target) -> int:
    lines = sum(code_lines(kernel, kind, target) for kind in kinds_of(kernel.unit.data))
    code_bytes = lines * target.icache.line_bytes
    bandwidth = target.bandwidth
    turn = target.cycles_of_ns(bandwidth.same_line_ns)
    streaming = code_bytes / target.bytes_per_cycle(bandwidth.hbm_read_gb_per_s)
    round_trips = code_bytes / LINE_BYTES / target.icache.requests_in_flight
    cold_fetch = round_trips * target.cycles_of_ns(bandwidth.hbm_latency_ns)

    def cycles(copies: int) -> float:
        # The cores leave the first request's queue in single file, so the later ones have none.
        queued = sum(max(ceil_div(cores, copies) - 1, 0) for cores in calls)
        # The slowest core gets its lines from L2, unless it is the first to ask for its copy.
        chance_to_be_first = min(copies / max(*calls, 1), 1)
        return queued * turn + copies * streaming + chance_to_be_first * cold_fetch

    return min(_CHOICES, key=cycles)
