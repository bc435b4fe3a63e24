"""What a run measured, what bounds it, and how far to trust it."""
