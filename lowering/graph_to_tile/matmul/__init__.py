"""Emits a matmul with its prologue and epilogue."""
