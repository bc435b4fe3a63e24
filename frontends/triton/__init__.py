"""Turns a Triton kernel into a tile kernel. docs/triton.md describes the steps."""
