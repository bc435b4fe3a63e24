"""Turns the operations of TTIR into block expressions and statements."""
