"""Facts about the calls of a SuperKernel."""
