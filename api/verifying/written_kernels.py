"""Estimates the results of a kernel that was written in tile IR, and so has no graph."""

from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import tile
from ...dialects.common.elements import Array, Element
from ...dialects.evaluator import Evaluator, Launch, written_tensors
from ...dialects.tile.evaluator import run_launch
from .rounding import ROUNDOFF, Estimate, storage_error

_F32_ROUNDINGS = 64 * ROUNDOFF
"""The relative change of the inputs that stands in for all of a kernel's roundings in f32."""
_SAFETY = 4


def estimate_launch(evaluator: Evaluator, op: Launch) -> dict[SSAValue, Estimate]:
    """The kernel is evaluated twice, and the second time its inputs are off by about one rounding.

    How far that moves the elements of a row shows how sensitive they are to rounding.
    """
    nudge = max(float(storage_error(np.ones(()), _narrowest_intermediate(op))), _F32_ROUNDINGS)
    exact = evaluator.launch_arguments(op)
    generator = np.random.default_rng(0)
    by_identity = {id(argument): _nudged(argument, nudge, generator) for argument in exact}
    nudged = [by_identity[id(argument)] for argument in exact]
    for arguments in (exact, nudged):
        run_launch(op, arguments, evaluator.values[op.blocks], evaluator.vector_cores_per_cube)
    return {
        tensor: _estimate(exact[position], nudged[position], nudge)
        for tensor, position in written_tensors(op).items()
    }


def _nudged(argument: Any, nudge: float, generator: np.random.Generator) -> Any:
    if isinstance(argument, int):
        return argument
    if argument.dtype.kind != "f":
        return argument.copy()
    values: Array = argument
    return np.asarray(values * (1 + nudge * generator.standard_normal(values.shape)))


def _narrowest_intermediate(op: Launch) -> Element:
    """The narrowest float type of a tile that the kernel computes and then computes with."""
    kernel = op.find_kernel()
    assert kernel is not None
    computed = {
        inner.type.element
        for inner in kernel.walk()
        if isinstance(inner, tile.CastOp | tile.ElementwiseOp)
        and not all(_stores_to_a_tensor(use.operation) for use in inner.result.uses)
    }
    return next((e for e in (Element.F8, Element.BF16, Element.F16) if e in computed), Element.F32)


def _stores_to_a_tensor(op: object) -> bool:
    return isinstance(op, tile.StoreOp) and not isinstance(op.view.owner, tile.ScratchOp)


def _estimate(exact: Array, nudged: Array, nudge: float) -> Estimate:
    with np.errstate(all="ignore"):
        same = (exact == nudged) | ((exact != exact) & (nudged != nudged))
        moved = np.where(same, 0.0, np.abs(np.subtract(exact, nudged, dtype=np.float64)))
    if exact.dtype.kind != "f":
        return Estimate(exact, moved)
    # One element may by chance have hardly moved, so its row and the whole tensor count too.
    finite = moved[np.isfinite(moved)]
    typical = float(np.median(finite)) if finite.size else 0.0
    in_row = _SAFETY * (_largest_in_row(moved) + typical) + 2 * nudge * _largest_in_row(exact)
    return Estimate(exact, np.maximum(moved, in_row))


def _largest_in_row(values: Array) -> Array:
    magnitudes = np.where(np.isfinite(values), np.abs(values), 0)
    return magnitudes.max(axis=-1, keepdims=True, initial=0) if values.ndim else magnitudes
