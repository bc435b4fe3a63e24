"""Graphs for the tasks of a profile, built from the shapes of their operands."""
