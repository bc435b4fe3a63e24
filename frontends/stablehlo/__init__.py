"""StableHLO, as JAX and torch-mlir write it.

`parser` reads the text into unregistered operations. `importer` walks those, and a converter for
each builds graph operations with the ONNX frontend's `Values`, which folds arithmetic on shapes.
"""
