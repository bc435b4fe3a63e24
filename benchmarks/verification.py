"""What `--verify` and the search for overflows add to the wall time of a run of MiniLM.

The search cannot be turned off, so it is measured in a copy of the package without it. That copy
builds its own simulator, which takes a minute.
"""
