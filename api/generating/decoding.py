"""A batch of sequences on a language model's paged cache, which stays on the simulated chip."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ...dialects.common.emitter import ceil_div
from ...dialects.model import interface
from ...frontends.huggingface.step import BLOCK_TOKENS
from ..program import Program, Result


def blocks_for(tokens: int) -> int:
    return ceil_div(tokens, BLOCK_TOKENS)


def replicas_of(program: Program) -> int:
    chips, tp = interface.chip_counts(program.module)
    return chips // tp


class Batch:
    """A sequence takes the next free block whenever it has filled its last one.

    A replica has its own part of the cache, and finds its sequences by their rows. So with several
    replicas, each sequence has an equal share of the blocks, and keeps its row when it has ended.
    """

    def __init__(self, program: Program, count: int, blocks: int, check: bool):
        self.session = program.session(check)
        self.blocks = blocks
        self.keeps_rows = replicas_of(program) > 1
        self.free = [iter(range(blocks))] * count
        if self.keeps_rows:
            share = blocks // count
            self.free = [iter(range(n * share, (n + 1) * share)) for n in range(count)]
        self.lengths = [0] * count
        self.tables = [list[int]() for _ in range(count)]

    def step(
        self,
        fed: Mapping[int, Sequence[int]],
        on_progress: Callable[[int, int], None] | None = None,
    ) -> Result:
        """One launch, with a row for each sequence that is fed tokens.

        Shorter rows are padded on the left. Their padding has the slot -1, so it is never cached.
        """
        seq = max(map(len, fed.values()))
        numbers = list(range(len(self.tables)) if self.keeps_rows else fed)
        rows = [numbers.index(number) for number in fed]
        ids = np.zeros((len(numbers), seq), np.int64)
        positions = np.zeros((len(numbers), seq), np.int32)
        slots = np.full_like(positions, -1)
        for row, (number, tokens) in zip(rows, fed.items(), strict=True):
            own = self.lengths[number] + np.arange(len(tokens))
            table = self.tables[number]
            self.lengths[number] += len(tokens)
            table += [
                next(self.free[number]) for _ in range(len(table), blocks_for(self.lengths[number]))
            ]
            ids[row, -len(tokens) :] = tokens
            positions[row, -len(tokens) :] = own
            block, within = np.divmod(own, BLOCK_TOKENS)
            slots[row, -len(tokens) :] = np.take(table, block) * BLOCK_TOKENS + within
        tables = [self.tables[number] for number in numbers]
        entries = max(map(len, tables))
        lengths = [self.lengths[number] for number in numbers]
        inputs = {
            "input_ids": ids,
            "positions": positions,
            "slots": slots,
            "block_table": np.array([t + [-1] * (entries - len(t)) for t in tables], np.int32),
            "lengths": np.array(lengths, np.int32),
        }
        dims = {"past": max(lengths) - seq, "blocks": self.blocks}
        result = self.session.run(inputs, dims, on_progress)
        return Result({name: x[rows] for name, x in result.outputs.items()}, result.report)
