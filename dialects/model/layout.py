"""Deals a run's weights, inputs and sizes out to the chips, and joins their outputs.

The `tp` neighbouring chips that hold one copy of the model are a *replica*. Each replica takes an
equal run of the batch, and the blocks of a paged cache that the default table gives to that run.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from ..common import sizes
from ..common.diagnostics import InputError, error_at
from ..common.elements import Array
from ..common.emitter import ceil_div
from . import binding, interface
from .chips import InGroups, SplitOp
from .conversion import as_input
from .interface import Port
from .paging import Paging
from .types import TensorType


@dataclass(frozen=True)
class Split:
    axis: int
    parts: int
    among: int

    def part_number(self, chip: int) -> int:
        return chip % self.among // (self.among // self.parts)

    def part(self, array: Array, chip: int, label: str) -> Array:
        if array.ndim <= self.axis or array.shape[self.axis] % self.parts:
            raise InputError(
                f"{label} has the shape {list(array.shape)}, which cannot be cut into "
                f"{self.parts} parts along axis {self.axis}"
            )
        return np.split(array, self.parts, self.axis)[self.part_number(chip)]

    def whole(self, of_ranks: Sequence[Array]) -> Array:
        return np.concatenate(of_ranks[: self.among : self.among // self.parts], self.axis)


class ChipWeights(Mapping[str, Array]):
    """The weights as one chip loads them."""

    def __init__(self, whole: Mapping[str, Array], splits: Mapping[str, Split], chip: int):
        self.whole = whole
        self.splits = splits
        self.chip = chip

    def __getitem__(self, key: str) -> Array:
        if key not in self.splits:
            return self.whole[key]
        return self.splits[key].part(self.whole[key], self.chip, f"weight '{key}'")

    def __contains__(self, key: object) -> bool:
        return key in self.whole

    def __iter__(self) -> Iterator[str]:
        return iter(self.whole)

    def __len__(self) -> int:
        return len(self.whole)

    def part_numbers(self, keys: Sequence[str]) -> tuple[int, ...]:
        """Chips for which these are equal load the same arrays."""
        return tuple(self.splits[key].part_number(self.chip) for key in keys if key in self.splits)


@dataclass(frozen=True)
class _Share:
    """How the replicas share a dimension. Replica r takes `size` entries from `r * step` on."""

    whole: int
    step: int
    size: int


class Layout:
    def __init__(self, module: ModuleOp):
        self.module = module
        self.function = interface.entry_function(module)
        self.chips, self.tp = interface.chip_counts(module)
        self.replicas = self.chips // self.tp
        self.batch = interface.text_of(module, interface.SHARED) if self.replicas > 1 else None
        self._splits: dict[str, dict[str, Split]] = {"weight": {}, "input": {}, "output": {}}
        for op in self.function.body.ops:
            if isinstance(op, InGroups):
                self._add(op)

    def _add(self, op: InGroups) -> None:
        op.expect_groups_in(self.chips)
        if not isinstance(op, SplitOp):
            return
        kind = op.kind.data
        split = Split(op.axis.value.data, op.parts.value.data, op.among)
        if self._splits[kind].setdefault(op.key.data, split) != split:
            raise error_at(op, f"the {kind} '{op.key.data}' is split in another way already")
        if kind == "weight":
            return
        ports = (interface.inputs if kind == "input" else interface.outputs)(self.function)
        types = {port.name: port.type for port in ports}
        name = op.key.data
        if name not in types:
            raise error_at(op, f"the model has no {kind} '{name}'; it has {', '.join(types)}")
        if split.axis >= len(types[name].shape):
            raise error_at(op, f"'{name}' is {types[name].short}, with no axis {split.axis}")
        if self.tp % op.among:
            raise error_at(
                op,
                f"'{name}' is split among {op.among} chips, but a replica has {self.tp}\n"
                "hint: leave --tp out",
            )

    def weights_of(self, chip: int, weights: Mapping[str, Array]) -> ChipWeights:
        return ChipWeights(weights, self._splits["weight"], chip)

    def whole_inputs(self) -> list[Port]:
        """The inputs as a user gives them."""
        ports = interface.inputs(self.function)
        for at, port in enumerate(ports):
            if (split := self._splits["input"].get(port.name)) is not None:
                shape = list(port.type.shape)
                shape[split.axis] *= split.parts
                ports[at] = replace(port, type=TensorType.of(port.type.element, shape))
        return ports

    def bind_inputs(
        self,
        given: Mapping[str, Array],
        dims: Mapping[str, int] | None,
        elsewhere: Collection[str] = (),
        earlier: Mapping[str, Array] | None = None,
    ) -> tuple[list[dict[str, Array]], dict[str, int]]:
        """As `binding.bind_inputs`, with the arrays of each rank. They have the whole batch."""
        parts = [dict(given) for _ in range(self.tp)]
        split_ports = [x for x in self.whole_inputs() if x.name in self._splits["input"]]
        for port in (port for port in split_ports if port.name in given):
            split = self._splits["input"][port.name]
            array = as_input(port, given[port.name])
            wanted = port.type.shape[split.axis]
            if isinstance(wanted, int) and array.shape[split.axis :][:1] != (wanted,):
                raise binding.wrong_shape(port, array, {})
            for rank, own in enumerate(parts):
                own[port.name] = split.part(array, rank, f"input '{port.name}'")
        bound, dimensions = binding.bind_inputs(self.module, parts[0], dims, elsewhere, earlier)
        own_parts = [port.name for port in split_ports if port.name in given]
        return [bound | {name: own[name] for name in own_parts} for own in parts], dimensions

    def _shares(self, dimensions: Mapping[str, int]) -> dict[str, _Share]:
        if self.batch is None or self.batch not in dimensions:
            return {}
        batch = dimensions[self.batch]
        own = ceil_div(batch, self.replicas)
        shares = {self.batch: _Share(batch, own, own)}
        paging = Paging.of(self.function)
        if paging is not None and (name := sizes.dimension_name(paging.blocks)) is not None:
            blocks = dimensions[name]
            entries = sizes.evaluate(paging.table.type.shape[1], dimensions)
            step = own * max(blocks // batch, entries)
            shares[name] = _Share(blocks, step, max(step, blocks - (self.replicas - 1) * step))
        return shares

    def state_steps(self, dimensions: Mapping[str, int]) -> list[int]:
        """Runs for which these are equal give each replica the same entries of the states."""
        ports = (port for port in interface.outputs(self.function) if port.updates)
        names = {sizes.dimension_name(size) for port in ports for size in port.type.shape}
        return [share.step for name, share in self._shares(dimensions).items() if name in names]

    def own_dimensions(self, dimensions: Mapping[str, int]) -> dict[str, int]:
        """The sizes with which each chip runs."""
        return {**dimensions, **{name: x.size for name, x in self._shares(dimensions).items()}}

    def own_inputs(
        self, chip: int, of_ranks: Sequence[Mapping[str, Array]], dimensions: Mapping[str, int]
    ) -> dict[str, Array]:
        replica, rank = divmod(chip, self.tp)
        arrays = dict(of_ranks[rank])
        shares = self._shares(dimensions)
        if not shares:
            return arrays
        for port in (port for port in interface.inputs(self.function) if port.name in arrays):
            for axis, share in _shared_axes(port, shares):
                # Past the end, a replica repeats the last entry.
                entries = replica * share.step + np.arange(share.size)
                arrays[port.name] = arrays[port.name].take(entries, axis, mode="clip")
        if (paging := Paging.of(self.function)) is not None and len(shares) > 1:
            batch = shares[self.batch or ""]
            blocks = shares[sizes.dimension_name(paging.blocks) or ""]
            is_last = replica == self.replicas - 1
            first = replica * blocks.step
            own_blocks = range(
                first, min(first + (blocks.size if is_last else blocks.step), blocks.whole)
            )
            sequences = range(replica * batch.step, min((replica + 1) * batch.step, batch.whole))
            arrays |= paging.within(arrays, sequences, own_blocks, dimensions)
        return arrays

    def joined(self, port: Port, of_chips: Sequence[Array], dimensions: Mapping[str, int]) -> Array:
        """An output as a user gets it."""
        split = self._splits["output"].get(port.name)
        replicas = [of_chips[first : first + self.tp] for first in range(0, self.chips, self.tp)]
        arrays = [ranks[0] if split is None else split.whole(ranks) for ranks in replicas]
        for axis, share in _shared_axes(port, self._shares(dimensions)):
            *others, last = arrays
            own = [array.take(range(share.step), axis) for array in others]
            return np.concatenate([*own, last], axis).take(range(share.whole), axis)
        return arrays[0]


def shared_dimensions(function: func.FuncOp, batch: str) -> set[str]:
    """Those that differ between the whole model and a replica."""
    paging = Paging.of(function)
    return {batch, *(sizes.dimensions_of(paging.blocks) if paging else ())}


def _shared_axes(port: Port, shares: Mapping[str, _Share]) -> Iterator[tuple[int, _Share]]:
    for axis, size in enumerate(port.type.shape):
        if (name := sizes.dimension_name(size)) in shares:
            yield axis, shares[name or ""]
