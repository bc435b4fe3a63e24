"""Launches of twenty-four kernels in the styles of public projects, with their references."""

from . import attention, indexing, losses, matmuls, norms, quantization

_TOPICS = (norms, losses, attention, matmuls, quantization, indexing)

CASES = [case for topic in _TOPICS for case in topic.CASES]
"""Small and ragged."""

REAL_SIZES = [case for topic in _TOPICS for case in topic.REAL_SIZES]
"""For benchmarks, with blocks that suit an Ascend 910B."""
