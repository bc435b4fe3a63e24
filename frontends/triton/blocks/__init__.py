"""A Triton kernel as expressions over whole blocks, and the statements that use them.

An expression has no place in the program. It says what each element of a block is, so the tiling
can compute any window of it, at the point where that window is needed.
"""
