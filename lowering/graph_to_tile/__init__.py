"""Tiling: which core does which tile, in what order."""
