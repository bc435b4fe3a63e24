"""Rewrites within the aicore level."""
