"""Imports HIVM, the placed and synchronised IR of the vendor's compiler, as aicore.

- `toolchain` runs that compiler on a Triton kernel.
- `reading` parses its text.
- `kernel` converts a module. It walks the operations with the table in `operations`.
- `library` expands each operation that is a call of the vendor's op library.
"""
