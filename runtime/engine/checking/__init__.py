"""Checks a trace for races."""
