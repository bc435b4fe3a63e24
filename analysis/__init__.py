"""Facts about IR, and the cost model. Nothing here edits IR.

The names below are for people who write passes, and docs/extending.md describes them.
"""

from .block_dependences import Dependence, dependences
from .estimates import CostModel
from .footprints import Footprint, footprint
from .iteration_spaces import IterationSpace, iteration_spaces
from .module_target import target_of

__all__ = [
    "CostModel",
    "Dependence",
    "Footprint",
    "IterationSpace",
    "dependences",
    "footprint",
    "iteration_spaces",
    "target_of",
]
