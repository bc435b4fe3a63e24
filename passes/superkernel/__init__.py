"""Rewrites that join kernels into one launch, one mechanism a pass."""
