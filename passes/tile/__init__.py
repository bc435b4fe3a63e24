"""Rewrites within the tile level."""
