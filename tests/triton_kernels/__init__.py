"""Triton kernels for the tests of both compilers. Importing a module here needs Triton."""
