"""One HTML file that shows a run, and needs nothing else."""
