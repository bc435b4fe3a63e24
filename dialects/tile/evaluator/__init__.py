"""Evaluates tile kernels with NumPy in float64: the specification of the dialect.

It knows nothing of buffers, pipes or instructions, so it is an oracle for the lowering.
"""

from .launch import run_launch

__all__ = ["run_launch"]
