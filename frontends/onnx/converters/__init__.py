"""Converters for the standard ONNX operations, and the formulas that they share."""
