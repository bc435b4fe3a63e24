"""Works out the inputs of a paged cache that a run leaves out, from those that it gives.

Attention reads token t of a sequence from the block that the table names for t, and takes the new
tokens to be the last of `lengths`. That settles where their keys must be written.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
from xdsl.dialects import func

from ..common import sizes
from ..common.diagnostics import InputError, error_at
from ..common.elements import Array, Element
from ..common.sizes import Size
from . import interface
from .interface import Port

_ROLES = ("lengths", "positions", "slots", "table")
_PADDING = -1


@dataclass(frozen=True)
class Paging:
    """The inputs that have a `model.role`, and the shape of the cache that they address."""

    table: Port
    lengths: Port
    slots: Port
    positions: Port
    blocks: Size
    block_tokens: Size

    @staticmethod
    def of(function: func.FuncOp) -> "Paging | None":
        ports = [port for port in interface.inputs(function) if port.role is not None]
        if not ports:
            return None
        by_role = {str(port.role): port for port in ports}
        states = [port.type for port in interface.outputs(function) if port.updates]
        has_each_role = tuple(sorted(str(port.role) for port in ports)) == _ROLES
        if (
            not has_each_role
            or not _shapes_agree(by_role)
            or not states
            or len(states[0].shape) < 2
        ):
            raise error_at(
                function,
                f"{interface.ROLE} needs one integer input each for the table [batch, entries], "
                "the lengths [batch], the slots [batch, seq] and the positions [batch, seq], and "
                "a state [blocks, block size, ...]",
            )
        cache = states[0]
        has_heads_first = cache.element is Element.I8 and len(cache.shape) == 4
        block_tokens = cache.shape[2 if has_heads_first else 1]
        return Paging(**by_role, blocks=cache.shape[0], block_tokens=block_tokens)

    def defaults(
        self,
        bound: Mapping[str, Array],
        given: Collection[str],
        dimensions: Mapping[str, int],
        earlier: Mapping[str, Array],
    ) -> dict[str, Array]:
        """The table, slots and positions that are not `given`, in place of those in `bound`."""
        blocks = sizes.evaluate(self.blocks, dimensions)
        block_tokens = max(sizes.evaluate(self.block_tokens, dimensions), 1)
        lengths = bound[self.lengths.name].astype(np.int64)
        seq = int(bound[self.slots.name].shape[1])
        cached = lengths - seq
        tokens = cached[:, None] + np.arange(seq)

        table = bound[self.table.name]
        if self.table.name not in given:
            first_tokens = np.arange(int(table.shape[1])) * block_tokens
            is_needed = first_tokens < lengths[:, None]
            is_filled = first_tokens < cached[:, None]
            if self.table.name in earlier and is_filled.any():
                table = self._continued(earlier[self.table.name], table, is_filled, blocks)
            if not _is_inside(table[is_needed], blocks).all():
                raise InputError(
                    f"a cache of {blocks} blocks has no room for the default '{self.table.name}' "
                    f"of {list(table.shape)}; give a larger cache, or a table of your own"
                )
        arrays = {
            self.table: table,
            self.slots: _slots(table, tokens, blocks, block_tokens),
            self.positions: np.maximum(tokens, 0),
        }
        return {
            port.name: array.astype(port.given_as.dtype)
            for port, array in arrays.items()
            if port.name not in given
        }

    def within(
        self,
        arrays: Mapping[str, Array],
        sequences: range,
        blocks: range,
        dimensions: Mapping[str, int],
    ) -> dict[str, Array]:
        """The table, slots and lengths for a cache that has only these blocks of the whole.

        The arrays have a row for each of the `sequences`. Any further rows are made empty.
        """
        block_tokens = sizes.evaluate(self.block_tokens, dimensions)
        lengths = arrays[self.lengths.name].copy()
        slots = arrays[self.slots.name].copy()
        lengths[len(sequences) :] = 0
        slots[len(sequences) :] = _PADDING
        table = arrays[self.table.name]
        starts = np.array(range(table.shape[1]), np.int64) * block_tokens
        is_read = starts < lengths[:, None]
        is_written = slots >= 0
        for port, used, own in (
            (self.table, is_read, table),
            (self.slots, is_written, slots // block_tokens),
        ):
            for row, column in np.argwhere(used & ~_is_inside(own - blocks.start, len(blocks)))[:1]:
                raise InputError(
                    f"'{port.name}' gives sequence {sequences[row]} the block {own[row, column]}, "
                    f"but its replica has the blocks {blocks.start} to {blocks.stop - 1}\n"
                    "hint: keep each sequence in its replica's part of the default table"
                )
        return {
            self.lengths.name: lengths,
            self.table.name: np.where(is_read, table - blocks.start, 0).astype(table.dtype),
            self.slots.name: np.where(is_written, slots - blocks.start * block_tokens, slots),
        }

    def _continued(self, earlier: Array, usual: Array, is_filled: Array, blocks: int) -> Array:
        """A table in which the cached tokens stay where the `earlier` table put them."""
        if is_filled[len(earlier) :].any():
            raise InputError(
                f"this run continues {len(usual)} sequences, but the session's last run had "
                f"{len(earlier)}; give '{self.table.name}' to say where their tokens are"
            )
        table = np.full(usual.shape, _PADDING, np.int64)
        rows, entries = np.minimum(earlier.shape, usual.shape)
        table[:rows, :entries] = earlier[:rows, :entries]
        is_open = ~is_filled | ~_is_inside(table, blocks)

        # Sequences that have left the batch keep their blocks, since a table may name them again.
        taken = np.union1d(table[~is_open], earlier[len(usual) :])
        if not np.isin(usual[is_open], taken).any() and _is_inside(usual[is_open], blocks).all():
            return np.where(is_open, usual, table)
        wanted = int(is_open.sum())
        free = np.setdiff1d(np.arange(min(blocks, len(taken) + wanted)), taken)[:wanted]
        table[is_open] = np.pad(free, (0, wanted - len(free)), constant_values=_PADDING)
        return table


def _shapes_agree(by_role: Mapping[str, Port]) -> bool:
    table = by_role["table"].type.shape
    slots = by_role["slots"].type.shape
    return (
        not any(port.type.element.is_float for port in by_role.values())
        and len(table) == len(slots) == 2
        and by_role["lengths"].type.shape == table[:1] == slots[:1]
        and by_role["positions"].type.shape == slots
    )


def _is_inside(indices: Array, limit: int) -> Array:
    return (indices >= 0) & (indices < limit)


def _slots(table: Array, tokens: Array, blocks: int, block_tokens: int) -> Array:
    """A token with no valid block is not written. Attention then names the entry or the length."""
    entries, within = np.divmod(tokens, block_tokens)
    has_entry = _is_inside(entries, table.shape[1])
    rows = np.nonzero(has_entry)[0]
    block = np.full(tokens.shape, _PADDING, np.int64)
    block[has_entry] = table[rows, entries[has_entry]]
    return np.where(_is_inside(block, blocks), block * block_tokens + within, _PADDING)
