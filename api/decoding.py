"""A batch of sequences on a language model's paged cache, which stays on the simulated chip."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ..dialects.common.emitter import ceil_div
from ..frontends.huggingface.step import BLOCK_TOKENS
from .program import Program, Result


def blocks_for(tokens: int) -> int:
    return ceil_div(tokens, BLOCK_TOKENS)


class Batch:
    """A sequence takes the next free block whenever it has filled its last one."""

    def __init__(self, program: Program, count: int, blocks: int, check: bool):
        self.session = program.session(check)
        self.blocks = blocks
        self.free = iter(range(blocks))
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
        ids = np.zeros((len(fed), seq), np.int64)
        positions = np.zeros((len(fed), seq), np.int32)
        slots = np.full_like(positions, -1)
        for row, (number, tokens) in enumerate(fed.items()):
            own = self.lengths[number] + np.arange(len(tokens))
            table = self.tables[number]
            self.lengths[number] += len(tokens)
            table += [next(self.free) for _ in range(len(table), blocks_for(self.lengths[number]))]
            ids[row, -len(tokens) :] = tokens
            positions[row, -len(tokens) :] = own
            block, within = np.divmod(own, BLOCK_TOKENS)
            slots[row, -len(tokens) :] = np.take(table, block) * BLOCK_TOKENS + within
        tables = [self.tables[number] for number in fed]
        entries = max(map(len, tables))
        lengths = [self.lengths[number] for number in fed]
        inputs = {
            "input_ids": ids,
            "positions": positions,
            "slots": slots,
            "block_table": np.array([t + [-1] * (entries - len(t)) for t in tables], np.int32),
            "lengths": np.array(lengths, np.int32),
        }
        dims = {"past": max(lengths) - seq, "blocks": self.blocks}
        return self.session.run(inputs, dims, on_progress)
