"""Runs the cores in simulated time, and leaves a trace of their instructions."""
