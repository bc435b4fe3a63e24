"""Runs a kernel that has a `tile.vector_core`, and so scalar code that differs between the cores.

Each vector core gets an interpreter and a thread. Wherever the cube may take part, they wait for
each other after every access to memory, so each sees what all have stored.
"""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
from xdsl.ir import Block, Operation

from ...common.interpreter import Step
from ..compute import MatmulOp
from ..memory import LoadOp, StoreOp, WorkspaceOp
from ..pieces import StorePartOp
from ..structure import VectorCoreOp
from .kernel import KernelInterpreter
from .views import Memory, fresh_memory


@dataclass
class _Shared:
    barrier: threading.Barrier
    workspaces: dict[Operation, Memory] = field(default_factory=dict[Operation, Memory])


class _CoreInterpreter(KernelInterpreter):
    def __init__(self, body: Block, blocks: int, number: int, shared: _Shared):
        super().__init__(body, blocks, 1)
        self.number = number
        self.shared = shared

    def prepare(self, op: Operation) -> Step:
        if isinstance(op, VectorCoreOp):
            op.expect_count(self.shared.barrier.parties)
            return self.assigning(op, lambda: self.number)
        if isinstance(op, WorkspaceOp):
            memory = self.shared.workspaces.setdefault(op, fresh_memory(op, op.element, op.count))
            return self.assigning(op, lambda: memory)
        step = super().prepare(op)
        may_access = op.regions or isinstance(op, LoadOp | StoreOp | StorePartOp)
        assert op.parent is not None
        if not may_access or not any(isinstance(x, MatmulOp) for x in op.parent.walk()):
            return step

        def step_together() -> None:
            step()
            self.shared.barrier.wait()

        return step_together


def run_on_each_core(
    body: Block, blocks: int, vector_cores: int, arguments: Sequence[int | Memory]
) -> None:
    shared = _Shared(threading.Barrier(vector_cores))

    def run(number: int) -> None:
        try:
            with np.errstate(all="ignore"):
                _CoreInterpreter(body, blocks, number, shared).run_blocks(arguments)
        except threading.BrokenBarrierError:
            pass  # Another core has failed, and reports why.
        except BaseException:
            shared.barrier.abort()
            raise

    with ThreadPoolExecutor(vector_cores) as threads:
        list(threads.map(run, range(vector_cores)))
