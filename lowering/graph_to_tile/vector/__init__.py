"""Emits elementwise work and reductions."""
