"""The compiled hot loops. They allocate nothing: all their state is in the records they are given.

`sequencer` runs the cores in simulated time and writes a trace, which `races` and `values` read.
"""
