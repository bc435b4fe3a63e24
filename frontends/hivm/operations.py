"""The table of all the operations that can be imported."""

from . import affine, control_flow, grid, memrefs, scalar_operations, synchronisation
from .core import Converter, Core
from .ir import Op
from .library import (
    broadcasts,
    casts,
    copies,
    cube,
    elementwise,
    masks,
    matmul,
    rearrangements,
    reductions,
    sequences,
    transfers,
)

_WITHOUT_EFFECT = (
    "annotation.mark",
    # An aicore instruction has its own mask, and a mix launch sets up the cross-core flags.
    "hivm.hir.set_mask_norm",
    "hivm.hir.set_ffts_base_addr",
    # Only read-only tensors go through the data cache here, so there is nothing to flush.
    "hivm.hir.dcci",
)


def _skip(core: Core, op: Op) -> None:
    pass


CONVERTERS: dict[str, Converter] = {
    **dict.fromkeys(_WITHOUT_EFFECT, _skip),
    **affine.CONVERTERS,
    **control_flow.CONVERTERS,
    **grid.CONVERTERS,
    **memrefs.CONVERTERS,
    **scalar_operations.CONVERTERS,
    **synchronisation.CONVERTERS,
    **broadcasts.CONVERTERS,
    **casts.CONVERTERS,
    **copies.CONVERTERS,
    **cube.CONVERTERS,
    **elementwise.CONVERTERS,
    **masks.CONVERTERS,
    **matmul.CONVERTERS,
    **rearrangements.CONVERTERS,
    **reductions.CONVERTERS,
    **sequences.CONVERTERS,
    **transfers.CONVERTERS,
}
