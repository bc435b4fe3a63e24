"""Computes the values of a trace, and follows undefined bytes and overflows through it."""
