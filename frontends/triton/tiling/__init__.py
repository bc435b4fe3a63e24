"""Turns block expressions and statements into a kernel of the tile dialect.

Each statement asks for its values a window at a time. A window of an expression is computed once,
in the outermost block of the kernel that can hold it. So the same rule shares subexpressions, moves
them out of loops, and splits the blocks that are too large.
"""
